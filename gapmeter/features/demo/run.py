"""The demo: measure a synthetic robot's gap in both engines, fit, and compare with the truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tomli_w

from gapmeter.core.files import Output
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.features.advice import Call
from gapmeter.features.demo.result import Demonstration
from gapmeter.features.fit.next_steps import with_next_steps
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.simulated_runs import simulate_runs
from gapmeter.recordings.recording import Channel, Recording
from gapmeter.recordings.sources import read_runs
from gapmeter.recordings.store import write_recording
from gapmeter.simulators.model.robot import Robot, read_robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import BeforeAfter

_MAX_EVALUATIONS = 400
_HEADER = "# Synthetic: PyBullet's Laikago (model by Erwin Coumans, after Unitree), hung up.\n"
_SECONDS, _RATE = 5.0, 200
_POSITION_NOISE, _VELOCITY_NOISE = 1e-3, 2e-2
# Finer than the replay's step, and in the other engine than the fit, as a robot would be.
_TIMESTEP = 5e-4
_DELAY = 0.0123
_HIDDEN_RANGES = {
    "joint.{}.armature": (0.01, 0.04),
    "joint.{}.damping": (0.1, 0.5),
    "joint.{}.friction": (0.1, 0.6),
    "actuator.{}.torque_bias": (-0.3, 0.3),
}
# Folder, name, top frequency in Hz, kp, kd.
_SWEEPS = (
    ("train", "synthetic_slow", 2.0, 40.0, 1.0),
    ("train", "synthetic_fast", 6.0, 40.0, 1.0),
    ("holdout", "synthetic_unseen", 4.0, 60.0, 1.5),
)


def demonstrate(out: Path, output: Output, report: OnProgress) -> Demonstration:
    report(Progress("synthesise", 0.0))
    files = [out / folder / f"{name}.h5" for folder, name, *_ in _SWEEPS]
    output.check(out / "robot.toml", *files)
    robot, stock = _write_robot(out / "robot.toml", output), Parameters()
    hidden, runs = _synthetic_runs(robot)
    with output.folder(out) as staged:
        for file, run in zip(files, runs, strict=True):
            write_recording(run, staged / file.relative_to(out))
    *train_runs, holdout_run = read_runs(files, robot.mapping)
    with (
        Replayer(robot, train_runs, ReplayOptions()) as train,
        Replayer(robot, [holdout_run], ReplayOptions()) as holdout,
    ):
        options = FitOptions(choose_model=False, max_evaluations=_MAX_EVALUATIONS)
        fit = fit_parameters(train, holdout, stock, options, report)
        paths = {"robot": "robot.toml", "runs": "train", "holdout": "holdout", "out": ""}
        fit = with_next_steps(fit, train, Call({key: str(out / x) for key, x in paths.items()}))
    with Replayer(robot, [holdout_run], ReplayOptions(sim="pybullet")) as other:
        in_pybullet = BeforeAfter(measure_gap(other, stock), measure_gap(other, fit.params))
    assert fit.holdout is not None
    engines = {"mujoco": fit.holdout, "pybullet": in_pybullet}
    return Demonstration(engines, fit, hidden)


def _synthetic_runs(robot: Robot) -> tuple[dict[str, float], list[Recording]]:
    """Hidden parameters, and the noisy runs of a robot that has them."""
    random = np.random.default_rng(0)
    joints = robot.mechanism.joint_names
    hidden = {
        pattern.format(joint): round(float(random.uniform(*limits)), 4)
        for pattern, limits in _HIDDEN_RANGES.items()
        for joint in joints
    } | {f"actuator.{joint}.delay": _DELAY for joint in joints}
    plans = [_sweep(name, joints, top, kp, kd) for _, name, top, kp, kd in _SWEEPS]
    with Replayer(robot, plans, ReplayOptions(sim="pybullet")) as replayer:
        runs = simulate_runs(replayer, replayer.layout.resolve(Parameters(hidden)), _TIMESTEP)
    return hidden, [_with_noise(run, random) for run, _ in runs]


def _write_robot(path: Path, output: Output) -> Robot:
    import pybullet_data

    model = Path(pybullet_data.getDataPath()) / "laikago" / "laikago_toes_zup.urdf"
    settings = {"format_version": 1, "model": str(model), "base": "fixed"}
    output.write_text(path, _HEADER + tomli_w.dumps(settings))
    return read_robot(path)


def _sweep(name: str, joints: tuple[str, ...], top: float, kp: float, kd: float) -> Recording:
    time = np.arange(int(_SECONDS * _RATE) + 1) / _RATE
    phase = 2 * np.pi * (0.2 * time + (top - 0.2) * time**2 / (2 * _SECONDS))
    channels = {}
    for index, joint in enumerate(joints):
        # Each joint has its own phase, so that they do not all move as one.
        target = 0.3 * np.sin(phase + index)
        channels[f"{joint}.target"] = channels[f"{joint}.position"] = Channel(time, target)
        channels[f"{joint}.kp"] = Channel(time[:1], np.array([kp]))
        channels[f"{joint}.kd"] = Channel(time[:1], np.array([kd]))
    return Recording(name, channels)


def _with_noise(recording: Recording, random: np.random.Generator) -> Recording:
    channels = dict(recording.channels)
    for suffix, deviation in ((".position", _POSITION_NOISE), (".velocity", _VELOCITY_NOISE)):
        for name, channel in recording.channels.items():
            if name.endswith(suffix):
                noise = random.normal(0, deviation, len(channel.time))
                channels[name] = Channel(channel.time, channel.values + noise)
    return replace(recording, channels=channels, source="synthetic: the gapmeter demo")
