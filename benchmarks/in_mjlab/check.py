"""Runs exports in real mjlab on a CPU, and exits with 1 if one differs from gapmeter.

mjlab pins another MuJoCo, so it needs an environment of its own. Name its Python with --python, or
one is made in build/. The first run compiles MuJoCo Warp's kernels, which takes some minutes.
"""

import argparse
import fnmatch
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w
from scipy import stats

import gapmeter
from gapmeter.playback.fit_transfer import restore
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.controllers import controllers_of
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.export.event_terms import Range, mjlab_events
from gapmeter.simulators.parameters.file import read_parameters

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests/support"), str(ROOT / "benchmarks")]
from every_term import (  # noqa: E402
    IN_THE_ACTUATOR,
    VARYING_FRICTION,
    engine_replay,
    seeded_networks,
    waves,
)
from export_rigs import two_link_mjcf  # noqa: E402

from harness import print_header, print_row  # noqa: E402

MJLAB, TOLERANCE, POLICY_PERIOD = "mjlab==1.6.1", 0.002, 0.02
# How much of a run is also replayed on other forms of the model.
OTHER_MODELS_SECONDS = 2
# A hung robot's logs do not show its masses, so these stand for a fit that found some.
GO2_LINKS = {
    "link.*_calf.mass": 0.36,
    "link.*_calf.payload_z": -0.07,
    "link.*_thigh.mass": 1.3,
    "link.*_thigh.com_z": -0.05,
    "link.*_thigh.stretch_z": 1.3,
}
RANGES = {
    "joint.FL_calf_joint.friction": {"mean": 1.1, "std": 0.2, "low": 0.9, "high": 1.5},
    "joint.*_hip_joint.armature": {"low": 0.002, "high": 0.006, "each": True},
    "joint.RR_thigh_joint.damping": [0.01, 0.05],
    "actuator.*.delay": {"mean": 0.007, "std": 0.001, "low": 0.005, "high": 0.009},
    "actuator.FR_hip_joint.torque_bias": [-0.2, 0.1],
    "actuator.FR_calf_joint.encoder_offset": [-0.03, 0.02],
    "link.base.mass": [6.0, 9.0],
    "link.FL_thigh.com_y": [-0.03, -0.01],
    "contact.friction": [0.4, 0.9],
}


class Case(NamedTuple):
    """`error` takes the job's result. Those of cases with one name are reported together."""

    name: str
    job: dict[str, Any]
    error: Callable[[Any], float]
    limit: float = TOLERANCE


def largest_difference(expected: np.ndarray, gains: Any, result: dict[str, Any]) -> float:
    stated = [result["metadata"][f"joint_{gain}"] for gain in ("stiffness", "damping")]
    assert np.allclose(stated, np.reshape(gains, (2, -1))), "an ONNX export gets other gains"
    return float(np.nan_to_num(np.abs(result["positions"] - expected), nan=np.inf).max())


def fitted(name: str, folder: Path, fits: Path | None) -> tuple[Any, Any]:
    robot = gapmeter.get_dataset(name, folder / name)
    if fits is None:
        gapmeter.fit(robot, folder / name / "train", out=folder / "fits" / name)
    params = read_parameters((fits or folder / "fits") / name / "params.toml")
    return gapmeter.load_robot(folder / name / "robot.toml"), params


def holdout_cases(
    name: str, robot: Any, params: Any, folder: Path, seconds: float
) -> Iterator[Case]:
    """Each environment takes a run's targets, from the logged state at its start.

    Runs with the same gains and conditions share an export, and are stepped together.
    """
    groups: dict[Any, list[Any]] = {}
    runs = gapmeter.load_runs(Path(robot.source).parent / "holdout", robot=robot)
    with Replayer(robot, runs, ReplayOptions()) as replayer:
        for run in replayer.runs:
            gains = [run.track.command(gain).values.max(axis=0) for gain in ("kp", "kd")]
            key = tuple(map(tuple, gains)), tuple(run.track.conditioned.items())
            groups.setdefault(key, []).append(run)
    step = params.timestep
    for number, ((gains, _), group) in enumerate(groups.items()):
        repeat = max(round(np.median(np.diff(group[0].track.time)) / step), 1)
        longest = max(np.ptp(run.track.time) for run in group)
        clock = np.arange(0, min(longest, seconds), repeat * step)
        starts, targets = [], []
        for run in group:
            time = run.track.time
            states = run.track.position, np.gradient(run.track.position, time, axis=0)
            starts.append([own[0] for own in states])
            targets.append(run.track.command("target").at(time[0] + clock))
        start, targets = np.swapaxes(starts, 0, 1), np.swapaxes(targets, 0, 1)
        own = restore(robot, params, None).parameters
        vector = group[0].track.under_conditions(robot.layout.resolve(own))
        values = robot.layout.unpack(np.tile(vector, (len(starts), 1)), group[0].track.controllers)
        expected = engine_replay(robot, values, start, targets, gains, repeat, step)
        export = partial(gapmeter.export, robot, [group[0].recording], params=params)
        module = export(to="mjlab", out=folder / f"{robot_name(robot)}_{number}.py")
        assert not (module.dropped or module.refitted)
        job = {"module": str(module.file), "model": robot.mechanism.source, "period": repeat * step}
        job |= {"q": start[0], "v": start[1], "targets": targets}
        yield Case(f"{name}, holdout commands", job, partial(largest_difference, expected, gains))
        first = clock < OTHER_MODELS_SECONDS
        job = job | {"targets": targets[first]}
        error = partial(largest_difference, expected[first], gains)
        if number == 0:
            mjcf = export(to="mjcf", out=folder / f"{robot_name(robot)}.xml").file
            yield Case(f"{name}, on its MJCF export", job | {"model": str(mjcf)}, error)
        if number == 0 and robot.mechanism.actuators:
            bare = job | {"without_actuators": True}
            yield Case(f"{name}, on a model with no actuators", bare, error)


def robot_name(robot: Any) -> str:
    return Path(robot.mechanism.source).stem


def arm_cases(folder: Path) -> Iterator[Case]:
    """Half of the environments are reset part way, and must then move as new ones do."""
    servos = "".join(
        f'<position name="{name}" joint="{name}" kp="40" kv="3" ctrlrange="-0.3 0.3" '
        'forcerange="-4 6" timeconst="0.01"/>'
        for name in ("j1", "j2")
    )
    own_servos = f'<option integrator="implicitfast"/><actuator>{servos}</actuator>'
    own_servos += '<sensor><actuatorfrc name="torque" actuator="j1"/></sensor>'
    links = {"link.forearm.mass": 0.7, "link.arm.shear_xz": 0.3, "joint.j2.upper_limit": 0.25}
    every = IN_THE_ACTUATOR | VARYING_FRICTION | links
    few = {"joint.*.friction": 0.1, "actuator.*.delay": 0.0124, "actuator.*.kd_scale": 1.3}
    for name, more, values, gains in (
        ("every term and a learned residual", "", every, {"kp": 10, "kd": 0.3}),
        ("the model's own implicit servos", own_servos, few, {}),
    ):
        source = folder / f"arm_{len(gains)}.xml"
        source.write_text(two_link_mjcf(more, j1='range="-120 120"'))
        robot = gapmeter.load_robot(source)
        networks = seeded_networks(robot.mechanism) if gains else {}
        params = gapmeter.Parameters(values, 0.002, learned_residual=networks)
        module = gapmeter.export(
            robot, params=params, to="mjlab", out=source.with_suffix(".py"), **gains
        )
        assert not module.dropped
        vectors = np.tile(robot.layout.resolve(params), (4, 1))
        lanes = robot.layout.unpack(vectors, controllers_of(robot.mechanism, not gains))
        start, targets = (np.full((4, 2), 0.2), np.zeros((4, 2))), waves(60, 4, 2, POLICY_PERIOD)
        passed, used = (targets, (10, 0.3)) if gains else (targets.clip(-0.3, 0.3), (40, 3))
        replay = partial(engine_replay, robot, lanes, start, gains=used, repeat=10, timestep=0.002)
        expected = replay(passed)
        expected[29, 1::2], expected[30:, 1::2] = 0.2, replay(passed[30:])[:, 1::2]
        job = {"module": str(module.file), "model": str(source), "period": POLICY_PERIOD}
        job |= {"q": start[0], "v": start[1], "targets": targets, "restart": 30}
        yield Case(f"synthetic arm, {name}", job, partial(largest_difference, expected, used))


def standing_cases(robot: Any, params: Any, folder: Path) -> Iterator[Case]:
    """The Go2 bends its legs on a floor, which loads their friction. Then its ranges are drawn."""
    robot, gains, height = robot.with_base("free"), (25, 1.5), 0.29
    values = {"contact.friction": 0.7, "contact.stiffness": 2e4, "contact.damping": 300}
    params = replace(params, values={**params.values, **values, "joint.*.load_friction": 0.1})
    export = partial(gapmeter.export, robot, params=params, to="mjlab", kp=gains[0], kd=gains[1])
    pose = np.tile([0, 0.9, -1.8], (2, 4))
    targets = pose + 0.3 * waves(40, 2, 1, POLICY_PERIOD) * np.tile([0, 1, -2], 4)
    lanes = robot.layout.unpack(np.tile(robot.layout.resolve(params), (2, 1)))
    base = Bodies(np.tile([0, 0, height, 1, 0, 0, 0], (2, 1, 1)), np.zeros((2, 1, 6)))
    repeat = round(POLICY_PERIOD / params.timestep)
    start = pose, 0 * pose
    expected = engine_replay(robot, lanes, start, targets, gains, repeat, params.timestep, base)
    job = {"model": robot.mechanism.source, "period": POLICY_PERIOD, "height": height}
    standing = job | {"module": str(export(out=folder / "standing.py").file)}
    standing |= {"q": pose, "v": 0 * pose, "targets": targets}
    name = "Go2 on a floor, synthetic contact and commands"
    yield Case(name, standing, partial(largest_difference, expected, gains))

    (folder / "ranges.toml").write_text(tomli_w.dumps({"conditions": RANGES}))
    module = export(out=folder / "varied.py", ranges=folder / "ranges.toml").file
    job |= {"module": str(module), "envs": 1000, "period": params.timestep, "height": 1}
    # Of a thousand true draws, the distance is over this once in a thousand times.
    limit = float(stats.kstwo.isf(1e-3, job["envs"]))
    yield Case("ranges, Kolmogorov distance", job, partial(distance, RANGES), limit)
    stock = {
        "joint.FL_calf_joint.friction": Range(1, 0.2),
        "joint.FL_hip_joint.damping": Range(1, 1),
    }
    stock |= {"joint.RL_hip_joint.armature": Range(0.02, 0.01), "link.base.com_y": Range(0, 0.02)}
    stock |= {"link.base.mass": Range(7, 1), "contact.friction": Range(0.6, 0.2)}
    (folder / "events.py").write_text(mjlab_events(stock).text)
    job = job | {"events": str(folder / "events.py")}
    ranges = {name: list(own.values) for name, own in stock.items()}
    yield Case("randomize's event terms on top, the same", job, partial(distance, ranges), limit)


def distance(ranges: dict[str, Any], held: dict[str, np.ndarray]) -> float:
    """The furthest that a parameter's draws are from its distribution."""
    distances = []
    for pattern, own in ranges.items():
        own = own if isinstance(own, dict) else {"low": own[0], "high": own[1]}
        law = stats.uniform(own["low"], own["high"] - own["low"])
        if "std" in own:
            ends = ((own[end] - own["mean"]) / own["std"] for end in ("low", "high"))
            law = stats.truncnorm(*ends, own["mean"], own["std"])
        draws = np.array([held[name] for name in fnmatch.filter(held, pattern)])
        is_shared = np.ptp(draws, axis=0).max() == 0
        assert len(draws) == 1 or is_shared != own.get("each", False), pattern
        assert own["low"] - 1e-6 <= draws.min() and draws.max() <= own["high"] + 1e-6, pattern
        distances += [stats.kstest(row, law.cdf).statistic for row in draws]
    return max(distances)


def mjlab_python() -> Path:
    python = ROOT / "build/mjlab/bin/python"
    if not python.with_name("train").exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", MJLAB], check=True)
    return python


def in_mjlab(python: Path, jobs: list[dict[str, Any]], folder: Path) -> list[Any]:
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    command = [python, "-I", Path(__file__).with_name("tasks.py"), folder / "jobs", folder / "done"]
    quiet = {"WANDB_MODE": "disabled", "MJLAB_WARP_QUIET": "1"}
    subprocess.run(command, check=True, env=os.environ | quiet, stdout=subprocess.DEVNULL)
    return pickle.loads((folder / "done").read_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, help=f"of an environment with {MJLAB}")
    parser.add_argument("--fits", type=Path, help="has SET/params.toml, which saves fitting")
    parser.add_argument("--seconds", type=float, default=np.inf, help="cuts the runs short")
    parser.add_argument("--only", nargs="+", choices=("go2", "servo", "arm", "floor"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        go2, params = fitted("go2-chirps", folder, options.fits)
        params = replace(params, values={**params.values, **GO2_LINKS})
        servo = fitted("sts3032", folder, options.fits)
        parts = {
            "go2": holdout_cases("Go2", go2, params, folder, options.seconds),
            "servo": holdout_cases("sts3032", *servo, folder, options.seconds),
            "arm": arm_cases(folder),
            "floor": standing_cases(go2, params, folder),
        }
        cases = [case for name in options.only or parts for case in parts[name]]
        results = in_mjlab(options.python or mjlab_python(), [own.job for own in cases], folder)
    errors: dict[tuple[str, float], list[float]] = {}
    for case, result in zip(cases, results, strict=True):
        errors.setdefault((case.name, case.limit), []).append(case.error(result))
    print_header("case", "largest difference", "limit")
    for (name, limit), own in errors.items():
        print_row(name, f"{max(own):.2g}", f"{limit:.2g}")
    return int(any(max(own) > limit for (_, limit), own in errors.items()))


if __name__ == "__main__":
    sys.exit(main())
