"""A hash of a model and its runs, by which a checkpoint knows that it still applies."""

import pickle
from importlib.metadata import version

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.law import Commands
from gapmeter.sysid.checkpoint import digest

_LANES = 256
# Errors and speeds from an encoder's step to a runaway, since a search meets them all.
_SIZES = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)


def fingerprint(replayer: Replayer) -> str:
    """It changes with anything but the parameters and the engine that could change a replay."""
    mechanism = replayer.mechanism
    parts: list[object] = [version("gapmeter"), replayer.weights, _motor_fingerprint(replayer)]
    parts += [mechanism.mujoco_model, mechanism.gravity, pickle.dumps(mechanism.joints)]
    for track in (run.track for run in replayer.runs):
        parts += [track.time, track.position, track.pose, track.conditioned]
        parts += track.controllers.values()
        for held in filter(None, (*track.commands, track.controls)):
            parts += [held.time, held.values]
    return digest(*parts)


def _motor_fingerprint(replayer: Replayer) -> str:
    """Of its torques at seeded states and values, as a closure or a global can change those."""
    layout, random = replayer.layout, np.random.default_rng(0)
    logged = np.concatenate([_commands(replayer, run) for run in range(len(replayer.runs))], axis=1)
    results: list[object] = []
    for size in _SIZES:
        commands = Commands(*logged[:, random.integers(logged.shape[1], size=_LANES)])
        error, velocity = random.normal(0, size, (2, *commands.target.shape))
        vectors = np.nan_to_num(layout.stock, nan=1.0, posinf=np.inf)
        values = dict(layout.unpack(vectors * 4 ** random.uniform(-1, 1, (_LANES, len(vectors)))))
        for name, parameter in layout.motor.parameters.items():
            if parameter.bounds:
                values[name] = random.uniform(*parameter.bounds, error.shape)
        try:
            with np.errstate(all="ignore"):
                torque = layout.motor.torque(commands, commands.target + error, velocity, values)
            results.append(np.asarray(torque))
        except Exception as refusal:  # A user's table may not reach as far as these states.
            results.append(type(refusal).__name__)
    return digest(*results)


def _commands(replayer: Replayer, run: int) -> Floats:
    track = replayer.runs[run].track
    times = np.linspace(track.time[0], track.time[-1], _LANES)
    return np.array([held.at(times) for held in track.commands])
