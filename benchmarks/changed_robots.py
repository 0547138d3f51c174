"""Whether `diff` flags a worn joint, and nothing else: on synthetic robots, and on a real Go2."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import mujoco
import numpy as np

import gapmeter

from harness import print_header, print_row
from synthetic_robots import KINDS, log, plant, random_robot

MAX_JOINTS, SECONDS, UNCHANGED_FITS, WEAR = 6, 10, 3, 1.3
STICKS = '<default><joint solimpfriction="0.9999 0.9999" solreffriction="0.002 1"/></default>'


def fits_of(seed: int) -> tuple[list[gapmeter.Fit], gapmeter.Fit, str]:
    """Several of one robot, one after a friction has risen, and that friction's name.

    Each has a motion and noise of its own.
    """
    random = np.random.default_rng(seed)
    while len((robot := random_robot(random)).types) > MAX_JOINTS:
        pass
    stock = mujoco.MjModel.from_xml_string(model := robot.xml).dof_frictionloss
    kinds = random.choice(KINDS, random.integers(4), replace=False).tolist()
    for kind in dict.fromkeys(kinds + ["friction"] * (not stock.any())):
        plant(robot, kind, random)
    if random.random() < 0.5:  # As real friction does, while the model's own creeps.
        robot.xml = model.replace("<worldbody>", STICKS + "<worldbody>")
    name = f"joint.j{(joint := random.integers(len(stock)))}.friction"
    worn = replace(robot, truth=robot.truth | {name: WEAR * robot.truth.get(name, stock[joint])})
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "robot.xml")).write_text(model)
        fits = []
        for own in [robot] * UNCHANGED_FITS + [worn]:
            train, holdout = (_recording(log(own, time, random)) for time in (SECONDS, 1))
            fits.append(gapmeter.fit(file, train, holdout=holdout, workers=1))
    return fits[:-1], fits[-1], name


def _recording(columns: dict[str, np.ndarray]) -> gapmeter.Recording:
    time = columns.pop("time")
    channels = {key: gapmeter.Channel(time, values) for key, values in columns.items()}
    return gapmeter.Recording(f"{len(time)} rows", channels, simulated=True)


def study(seed: int) -> tuple[list[gapmeter.FitDiff], list[gapmeter.FitDiff], str]:
    before, after, name = fits_of(seed)
    same = [gapmeter.diff(*pair) for pair in combinations(before, 2)]
    worn = [gapmeter.diff(own, after) for own in before]
    found = [(own.verdict, *own.moved, *own.unjudged) for own in (*same, *worn)]
    print(f"seed {seed}, {name}: {found}", file=sys.stderr)
    return same, worn, name


def synthetic(seeds: range) -> None:
    with ProcessPoolExecutor() as pool:
        studies = list(pool.map(study, seeds))
    same = [own for pairs, _, _ in studies for own in pairs]
    worn = [(own, name) for _, pairs, name in studies for own in pairs]
    flagged = [own for own, name in worn if own.verdict == "changed" and name in own.moved]
    values = [own.parameters[name] for own, name in worn]
    unseen = [
        own.unseen / own.old.value if own.unseen and own.old.value else np.inf for own in values
    ]

    def share(label: str, cases: list[bool], total: int) -> None:
        print_row(label, f"{sum(cases)} of {total} ({sum(cases) / total:.0%})")

    print_header("pairs of fits", "result")
    for verdict in ("unchanged", "unclear", "changed"):
        share(
            f"No change: the verdict is {verdict}", [x.verdict == verdict for x in same], len(same)
        )
    share("30% more friction: that friction is flagged", [True for _ in flagged], len(worn))
    share("30% more friction: it alone is flagged", [len(x.moved) == 1 for x in flagged], len(worn))
    missed = [own.verdict == "unchanged" for own, _ in worn]
    share("30% more friction: the verdict is unchanged", missed, len(worn))
    pairs = zip(worn, unseen, strict=True)
    clear = [name in own.moved for (own, name), size in pairs if size <= WEAR - 1]
    share("Flagged, where the output says that 30% would be", clear, len(clear))
    print_row("Median change of that friction that could go unseen", f"{np.median(unseen):.0%}")


def go2() -> None:
    """Each run is fitted alone. This studies the comparison, and is no holdout score."""
    with tempfile.TemporaryDirectory() as folder:
        robot = gapmeter.get_dataset("go2-repeats", folder)
        runs = gapmeter.load_runs([f"{folder}/train", f"{folder}/holdout"])
        fits = [gapmeter.fit(robot, run) for run in runs]
    pairs = [gapmeter.diff(*pair) for pair in combinations(fits, 2)]
    verdicts = [own.verdict for own in pairs]
    unseen = [
        own.unseen / own.old.value
        for pair in pairs
        for name, own in pair.parameters.items()
        if name.endswith(".friction") and own.unseen
    ]
    print_header(
        "Go2 pairs", "unchanged", "unclear", "changed", "median unseen change of a friction"
    )
    counts = map(verdicts.count, ("unchanged", "unclear", "changed"))
    print_row(len(pairs), *counts, f"{np.median(unseen):.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("synthetic", "go2"))
    parser.add_argument("--robots", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    given = parser.parse_args()
    if given.study == "go2":
        go2()
    else:
        synthetic(range(given.first_seed, given.first_seed + given.robots))
