"""The usual residual: replayed positions less logged ones, also called the output error."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.playback.deviation import is_measured
from gapmeter.playback.losses import Loss
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep
from gapmeter.simulators.actuators.law import Commands
from gapmeter.sysid.checkpoint import digest
from gapmeter.sysid.residuals.residual import CORRELATION_SECONDS, Blocks

# A motor model is fingerprinted at this many states of each size, from an encoder's step to a
# runaway, since a search meets them all.
_STATES, _SIZES = 256, (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)


def stable_timestep(replayer: Replayer, vector: Floats, preferred: float | None) -> float:
    """Zero for a candidate that is too stiff for any step."""
    try:
        return choose_timestep(replayer, vector, preferred)[0]
    except InputError:
        return 0.0


@dataclass(frozen=True, eq=False)
class TrajectoryResidual:
    """A `Residual` whose signals are the joints, and then six for each floating body.

    Attributes:
        min_timestep: A candidate that is stable only at a shorter step is not feasible.
        fingerprint: Of the model and the runs. Only a fit with a checkpoint needs one.
    """

    replayer: Replayer
    segments: Sequence[Segment]
    timestep: float
    min_timestep: float = 0.0
    fingerprint: str = ""
    can_tip = True

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks([run.track.time for run in self.replayer.runs], self.replayer.segments)

    @cached_property
    def independent_samples(self) -> float:
        runs = self.replayer.runs
        seconds = sum(part.duration * runs[part.run].scored.sum() for part in self.segments)
        return max(float(seconds) / CORRELATION_SECONDS, 1.0)

    @property
    def resolution(self) -> float:
        return self.replayer.engine.resolution

    @property
    def key(self) -> str:
        places = [(part.run, part.start, part.rows) for part in self.segments]
        starts = [np.r_[part.position, part.velocity, part.twist.ravel()] for part in self.segments]
        engine = self.replayer.engine.__name__
        return digest(self.fingerprint, engine, self.timestep, places, np.array(starts))

    def on(self, segments: Sequence[Segment]) -> Self:
        return replace(self, segments=segments)

    def observed(self, vector: Floats) -> Self:
        """From the start states that a walking robot has under that vector."""
        return self.on(self.replayer.observed(vector, self.segments, self.timestep))

    def refined(self) -> Self:
        return replace(self, timestep=self.timestep / 2)

    def cost(self, segments: Sequence[Segment] | None = None) -> float:
        seconds = sum(part.duration for part in segments or self.segments)
        return self.replayer.cost(seconds / self.timestep)

    def errors(self, vectors: Floats, stride: int = 1) -> Floats:
        return self.replayer.errors(vectors, self.segments, self.timestep, stride)

    def losses(self, vectors: Floats, loss: Loss) -> Floats:
        return self.replayer.lane_losses(vectors, self.segments, self.timestep, loss)

    def measured(self, segment: Segment) -> Flags:
        rows = slice(segment.rows.start, segment.rows.stop)
        return is_measured(self.replayer.runs[segment.run].track, rows)

    def sparsity(self, groups: Sequence[Sequence[int]]) -> Flags:
        """Limbs on a fixed base cannot affect each other. A floating body is affected by all."""
        limbs, parameters = np.array(self.replayer.mechanism.limbs), self.replayer.layout.parameters
        limbs = np.append(limbs, [0] * (len(self.replayer.weights) - len(limbs)))
        joints = ([parameters[index].joint for index in group] for group in groups)
        return np.array(
            [np.isin(limbs, limbs[own] if min(own, default=-1) >= 0 else limbs) for own in joints]
        )

    def is_feasible(self, vector: Floats) -> bool:
        """Friction or a torque limit can keep a candidate from diverging though it is unstable."""
        step = stable_timestep(self.replayer, vector, self.timestep)
        return step > 0 and step >= self.min_timestep


def fingerprint(replayer: Replayer) -> str:
    """A hash of the model and the runs, by which a checkpoint knows that it still applies."""
    mechanism = replayer.mechanism
    parts: list[object] = [version("gapmeter"), replayer.weights, _motor_fingerprint(replayer)]
    parts += [mechanism.mujoco_model, mechanism.gravity, pickle.dumps(mechanism.joints)]
    parts += map(pickle.dumps, mechanism.motors)
    for track in (run.track for run in replayer.runs):
        parts += [track.time, track.position, track.pose, track.conditioned]
        parts += [*track.controllers.values(), track.swing and track.swing.states]
        for held in filter(None, (*track.applied, track.controls)):
            parts += [held.time, held.values]
    return digest(*parts)


def _motor_fingerprint(replayer: Replayer) -> str:
    """Of its torques at seeded states and values, as a closure or a global can change those."""
    layout, random = replayer.layout, np.random.default_rng(0)
    logged = np.concatenate([_commands(replayer, run) for run in range(len(replayer.runs))], axis=1)
    results: list[object] = []
    for size in _SIZES:
        commands = Commands(*logged[:, random.integers(logged.shape[1], size=_STATES)])
        error, velocity = random.normal(0, size, (2, *commands.target.shape))
        vectors = np.nan_to_num(layout.stock, nan=1.0, posinf=np.inf, neginf=-np.inf)
        values = dict(layout.unpack(vectors * 4 ** random.uniform(-1, 1, (_STATES, len(vectors)))))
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
    times = np.linspace(track.time[0], track.time[-1], _STATES)
    return np.array([held.at(times) for held in track.commands])
