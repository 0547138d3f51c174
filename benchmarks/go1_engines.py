"""The Go1 policy's success against latency, floor friction and payload, by engine and setting."""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

import gapmeter

from harness import print_header, print_row

ENGINES = ("mujoco", "pybullet", "dart")
SWEEP = {
    "latency": (0.032, 0.036, 0.04),
    "contact.friction": (0.15, 0.1, 0.05),
    "payload": (20, 22, 24),
}
NEAR_FAILURE = {"latency": (0.032,), "contact.friction": (0.05,), "payload": (20,)}
# The `engine.mujoco.*` settings that take MuJoCo from the training file to the other engines.
RIGID = {
    "a converged solver": {"solver_iterations": 100, "line_search_iterations": 50},
    "elliptic cone": {"elliptic_cone": 1, "impratio": 100},
    "hard contact": {"hard_contact": 1},
    "implicit damping": {"implicit_damping": 1},
    "sticking dry friction": {"sticking_friction": 1},
}
MUJOCO_RUNS_FACTOR = 5
SHORT_TASK = """format_version = 1
name = "set off"
min_duration = 0.5

[conditions]
command.forward = 1.0
latency = 0.02
start = { height = 0.30, position = 0.05, velocity = 0.5 }
"""
SPRING = {"contact.stiffness": 2e4, "contact.damping": 100}
RunTrials = Callable[..., gapmeter.Trials]


def labels(sweep: dict[str, tuple[float, ...]]) -> list[str]:
    forms = {"latency": "latency {ms:g} ms", "contact.friction": "friction {value:g}"}
    return [
        forms.get(name, "payload {value:g} kg").format(value=value, ms=1000 * value)
        for name, values in sweep.items()
        for value in sorted(values)
    ]


def rates(cases: Iterable[Any]) -> list[str]:
    return [f"{100 * c.rate:.0f} ({100 * c.low:.0f}–{100 * c.high:.0f})" for c in cases]


def as_params(*settings: dict[str, float]) -> dict[str, float]:
    return {f"engine.mujoco.{name}": value for own in settings for name, value in own.items()}


def print_engines(trials: RunTrials, runs: int) -> None:
    def cases(conditions: dict[str, float]) -> list[Any]:
        run = partial(trials, trials=runs, conditions=conditions)
        return [*run(sim=ENGINES).cases, *run(params=as_params(*RIGID.values())).cases]

    print_header("success, %", *ENGINES, "mujoco made rigid")
    plain = cases({})
    print_row("no change", *rates(plain))
    print_row("its speed, m/s", *(f"{case.measures['mean base.forward']:.3f}" for case in plain))
    for name, values in SWEEP.items():
        for value in values:
            print_row(*labels({name: (value,)}), *rates(cases({name: value})))


def print_settings(trials: RunTrials, runs: int) -> None:
    """The first row is the file itself, and each after it changes one more setting."""
    print_header("success, %", *labels(NEAR_FAILURE))
    params: dict[str, float] = {}
    for label, settings in [("stock", {}), *RIGID.items()]:
        params |= as_params(settings)
        result = trials(params=params, sweep=NEAR_FAILURE, trials=MUJOCO_RUNS_FACTOR * runs)
        print_row("+ " * bool(settings) + label, *rates(result.cases))


def print_distances(trials: RunTrials, runs: int) -> None:
    def angles(sim: str, step: float, has_spring: bool) -> np.ndarray:
        params = as_params(*RIGID.values()) | (SPRING if has_spring else {})
        case = trials(sim=sim, trials=runs, keep=True, timestep=step, params=params).cases[0]
        channels = [item for trial in case.trials for item in trial.recording.channels.items()]
        return np.array([own.values for name, own in channels if name.endswith("joint.position")])

    pairs = list(combinations(ENGINES, 2))
    print_header("RMS joint angle, rad", *("–".join(pair) for pair in pairs))
    for label, (step, has_spring) in {
        "a step of 4 ms": (0.004, False),
        "1 ms": (0.001, False),
        "1 ms, one contact spring": (0.001, True),
    }.items():
        sims = [sim for sim in ENGINES if not (sim == "dart" and has_spring)]
        own = {sim: angles(sim, step, has_spring) for sim in sims}
        cells = [
            f"{np.sqrt(np.mean((own[a] - own[b]) ** 2)):.3f}" if b in own else "" for a, b in pairs
        ]
        print_row(label, *cells)


def main() -> None:
    tables = {"engines": print_engines, "settings": print_settings, "distances": print_distances}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trials", type=int, default=20, help="the settings get five times as many"
    )
    parser.add_argument("--workers", type=int)
    parser.add_argument("tables", nargs="*", default=tables, help=", ".join(tables))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        robot, folder = gapmeter.get_dataset("go1-policy", scratch), Path(scratch)
        (folder / "short.toml").write_text(SHORT_TASK)
        trials = partial(gapmeter.trials, robot, folder / "policy.toml", workers=arguments.workers)
        for name in arguments.tables:
            task = folder / ("short.toml" if name == "distances" else "walk.toml")
            tables[name](partial(trials, task=task), arguments.trials)


if __name__ == "__main__":
    main()
