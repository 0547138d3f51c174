"""Whether a default fit names what was planted in seeded synthetic robots, and nothing else."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gapmeter

from harness import print_header, print_quote, print_row
from synthetic_robots import KINDS, log, plant, random_robot


@dataclass(frozen=True)
class Study:
    """`covered` says, for each planted value that was given an interval, whether that holds it."""

    planted: set[str]
    named: set[str]
    covered: dict[str, bool]
    errors: dict[str, float]


def study(seed: int, is_planted: bool) -> Study:
    random = np.random.default_rng([seed, is_planted])
    robot = random_robot(random)
    for kind in random.choice(KINDS, random.integers(1, 4) * is_planted, replace=False):
        plant(robot, str(kind), random)
    runs = []
    for name, seconds in (("train", 15), ("holdout", 2)):
        columns = log(robot, seconds, random)
        time = columns.pop("time")
        channels = {key: gapmeter.Channel(time, values) for key, values in columns.items()}
        runs.append(gapmeter.Recording(name, channels, simulated=True))
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "robot.xml")
        model.write_text(robot.xml)
        fit = gapmeter.fit(model, runs[0], holdout=runs[1], workers=1)
    named = {change.term.partition(" (")[0] for change in fit.verdict.changes}
    # A value that all joints share counts once.
    found = {
        own.tied_as or name: (own, robot.truth[name])
        for name, own in fit.parameters.items()
        if name in robot.truth and own.low is not None
    }
    covered = {name: own.low <= true <= own.high for name, (own, true) in found.items()}
    errors = {name: abs(own.value / true - 1) for name, (own, true) in found.items()}
    verdict = "" if named == robot.planted else f"named {sorted(named)}"
    print(
        f"seed {seed}: {len(robot.types)} joints, {sorted(robot.planted)} {verdict}",
        f"[{sum(covered.values())} of {len(covered)} covered]",
        file=sys.stderr,
    )
    return Study(robot.planted, named, covered, errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.robots)
    with ProcessPoolExecutor() as pool:
        planted = list(pool.map(study, seeds, [True] * len(seeds)))
        sound = list(pool.map(study, seeds, [False] * len(seeds)))
    covered = [holds for own in planted for holds in own.covered.values()]
    errors = [error for own in planted for error in own.errors.values()]
    print_header("synthetic robots", "result")
    for label, studies in (("exactly the planted kinds", planted), ("no change", sound)):
        right = sum(own.named == own.planted for own in studies)
        planting = "One to three differences" if studies is planted else "Nothing planted"
        print_row(f"{planting}: the verdict names {label}", f"{right} of {len(studies)}")
    print_row(
        "95% intervals that hold the planted value", f"{np.mean(covered):.1%} of {len(covered)}"
    )
    print_row("Median error of the planted values", f"{np.median(errors):.1%}")
    exact = sum(own.named == own.planted for own in planted)
    print_quote(f"planted differences, the fit names exactly those in {exact} of {len(planted)}")
    print_header("kind", "planted", "missed", "named wrongly")
    every = [*planted, *sound]
    for kind in dict.fromkeys([*KINDS, *sorted(name for own in every for name in own.named)]):
        cases = [(kind in own.planted, kind in own.named) for own in every]
        missed, wrong = cases.count((True, False)), cases.count((False, True))
        print_row(kind, missed + cases.count((True, True)), missed, wrong)


if __name__ == "__main__":
    main()
