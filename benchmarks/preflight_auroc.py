"""`preflight` on simulated Go1s, against the trial that each then runs: see docs/results.md."""

import argparse
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from flow_coverage import RANGES, widen_go1
from scipy.spatial.transform import Rotation
from scipy.stats import bootstrap, mannwhitneyu

import gapmeter

from harness import print_header, print_quote, print_row

# Each robot also differs from the model in ways that neither the flow nor the check knows of.
HIDDEN = {
    "joint.*.friction": ("factor", 0.8, 1.2),
    "joint.*.damping": ("factor", 0.9, 1.1),
    "link.trunk.com_x": ("offset", -0.01, 0.01),
}
# The Go1's file stops its solver after one iteration, which makes it shake as no robot does.
CONVERGED = {"engine.mujoco.solver_iterations": 100, "engine.mujoco.line_search_iterations": 50}
# The log's noise, as deviations in SI.
NOISE = {"position": 0.002, "velocity": 0.1}
NOISE |= dict.fromkeys(("x", "y", "z"), 0.001)
NOISE |= dict.fromkeys(("vx", "vy", "vz"), 0.02) | dict.fromkeys(("wx", "wy", "wz"), 0.03)
TURN_NOISE = 0.003
QUATERNION = [f"base.q{axis}" for axis in "xyzw"]
SHORT_TASK = """min_duration = 2
[conditions]
command.forward = 0.5
start = { height = 0.30, position = 0.05 }
[conditions.noise]
position = 0.03
velocity = 1.5
linear_velocity = 0.1
angular_velocity = 0.2
gravity = 0.05
"""


@dataclass(frozen=True)
class Case:
    truth: dict[str, float]
    success: bool
    tilt: float
    height: float
    check: gapmeter.Preflight
    cpu_seconds: float

    @property
    def fell(self) -> bool:
        """In the short run, by the rules of walk.toml."""
        return self.tilt > 1.047 or self.height < 0.15


def as_logged(run: gapmeter.Recording, random: np.random.Generator) -> gapmeter.Recording:
    """With noise, and without the torques, the conditions and the outcome."""
    values = {
        name: own.values + random.normal(0, NOISE.get(name.split(".")[-1], 0), len(own.values))
        for name, own in run.channels.items()
        if not name.endswith(".effort")
    }
    turns = orientations(run)
    turns *= Rotation.from_rotvec(random.normal(0, TURN_NOISE, (len(turns), 3)))
    values |= dict(zip(QUATERNION, turns.as_quat().T, strict=True))
    channels = {name: gapmeter.Channel(run.channels[name].time, v) for name, v in values.items()}
    return gapmeter.Recording("short", channels, simulated=True)


def orientations(run: gapmeter.Recording) -> Rotation:
    return Rotation.from_quat(np.column_stack([run.channels[name].values for name in QUATERNION]))


def study(folder: Path, flow: Path, robots: int, seed: int) -> list[Case]:
    robot = gapmeter.load_robot(folder / "robot.toml")
    policy, cases = gapmeter.load_policy(folder / "policy.toml"), []
    (folder / "short.toml").write_text(SHORT_TASK)
    for number in range(robots):
        random = np.random.default_rng([seed, number])
        truth = {name: random.uniform(*ends) for name, ends in RANGES.items()}
        hidden = {
            n: {"value": random.uniform(a, b), "as": how} for n, (how, a, b) in HIDDEN.items()
        }
        short, judged = (
            gapmeter.trials(
                robot,
                policy,
                task=folder / task,
                conditions=truth | hidden,
                params=CONVERGED,
                trials=1,
                keep=True,
                seed=int(random.integers(1, 2**31)),
                workers=1,
            )
            .cases[0]
            .trials[0]
            for task in ("short.toml", "walk.toml")
        )
        log, began = as_logged(short.recording, random), time.process_time()
        check = gapmeter.preflight(robot, log, flow=flow, allow="all", workers=1)
        seconds = time.process_time() - began
        tilt = np.arccos(orientations(log).as_matrix()[:, 2, 2].min())
        height = log.channels["base.z"].values.min()
        cases.append(Case(truth, judged.success, tilt, height, check, seconds))
    return cases


def auroc(good: np.ndarray, bad: np.ndarray, axis: int = -1) -> np.ndarray:
    u = mannwhitneyu(good, bad, axis=axis, method="asymptotic").statistic
    return u / good.shape[axis] / bad.shape[axis]


def auroc_text(cases: list[Case], score) -> str:
    groups = [np.array([score(c) for c in cases if c.success == own]) for own in (True, False)]
    found = bootstrap(groups, auroc, n_resamples=2000, method="percentile", random_state=0)
    return "{:.3f} ({:.3f} to {:.3f})".format(auroc(*groups), *found.confidence_interval)


def report(cases: list[Case]) -> None:
    upright = [case for case in cases if not case.fell]
    print_quote(
        f"which {sum(not c.success for c in cases)} robots fail. Of all {len(cases)}, "
        f"{len(upright)} stay up in the short run, and {sum(not c.success for c in upright)} of "
        f"those fail. A check takes ~~{np.median([c.cpu_seconds for c in cases]):.1f} s"
    )
    print_header("score", "AUROC (95%), all", "those that stay up in the short run")
    scores = {
        "`chance`": lambda c: c.check.chance or 0,
        "`chance`, but zero at an `edge`": lambda c: (
            (c.check.chance or 0) * (c.check.reason != "edge")
        ),
        "for comparison: whether it fell in the short run": lambda c: float(not c.fell),
        "its largest tilt there": lambda c: -c.tilt,
        "its lowest height there": lambda c: c.height,
    }
    for name, score in scores.items():
        print_row(name, auroc_text(cases, score), auroc_text(upright, score))
    print_header("verdict and reason", "robots that succeed", "that fail")
    counts = Counter((c.check.verdict, c.check.reason, c.success) for c in cases)
    for key in sorted({key[:2] for key in counts}):
        print_row("{}, `{}`".format(*key), counts[*key, True], counts[*key, False])
    print_header("condition", "median error", "its likely range holds the truth")
    for name in RANGES:
        pairs = [(c.check.parameters[name], c.truth[name]) for c in cases]
        error = np.median([abs(own.value - truth) for own, truth in pairs])
        held = np.mean([own.low <= truth <= own.high for own, truth in pairs])
        print_row(f"`{name}`", f"{error:.2g} {pairs[0][0].unit}".strip(), f"{held:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, flow = Path(scratch) / "go1", Path(scratch) / "flow"
        gapmeter.get_dataset("go1-policy", folder)
        widen_go1(folder, flow, CONVERGED)
        report(study(folder, flow, given.robots, given.seed))


if __name__ == "__main__":
    main()
