"""How often `inspect` names a fault planted in the real Go2 and SO-101 logs, and nothing else."""

import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import gapmeter

from harness import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import planting

SETS = ("go2-chirps", "go2-repeats", "so101")
JOINTS_A_RUN, PAIRS_A_RUN = 3, 6
MIN_TRAVEL = 0.15


def named(run: gapmeter.Recording, robot: gapmeter.Robot) -> set[tuple[str, str]]:
    findings = gapmeter.inspect(run, robot=robot).findings
    return {(f.kind, name.rpartition(".")[0]) for f in findings for name in f.channels}


def cases(run: gapmeter.Recording, random: np.random.Generator):
    """Each fault's name, its kind, the joints that it is in, and the faulty run."""
    targets = {name: run.channels[f"{name}.target"].values for name in planting.joints(run)}
    moving = [name for name, values in targets.items() if np.ptp(values) > MIN_TRAVEL]
    for fault, (kind, change, quantities) in planting.ONE_JOINT.items():
        for joint in random.permutation(moving)[:JOINTS_A_RUN]:
            if f"{joint}.{quantities[0]}" in run.channels:
                yield fault, kind, [joint], planting.changed(run, joint, change, *quantities)
    pairs = [pair for pair in itertools.combinations(targets, 2) if set(pair) & set(moving)]
    twins = [(a, b) for a, b in pairs if np.abs(targets[a] - targets[b]).max() < 0.01]
    others = [pair for pair in pairs if pair not in twins]
    if f"{moving[0]}.velocity" not in run.channels:
        twins = []  # Nothing in such a log tells them apart.
    for fault, chosen in (("two positions swapped", others), ("swapped, on one command", twins)):
        for pair in random.permutation(chosen)[:PAIRS_A_RUN]:
            yield fault, "swapped", list(pair), planting.swapped(run, *pair)


def main() -> None:
    tried, right, extra = Counter(), Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name in SETS:
            robot = gapmeter.load_robot(gapmeter.get_dataset(name, f"{folder}/{name}"))
            random = np.random.default_rng(1)
            for run in gapmeter.load_runs(f"{folder}/{name}/holdout"):
                clean = named(run, robot)
                for fault, kind, joints, faulty in cases(run, random):
                    found, wanted = named(faulty, robot), {(kind, joint) for joint in joints}
                    tried[fault, name] += 1
                    right[fault, name] += wanted <= found
                    extra[name] += any(k != "unexcited" for k, _ in found - clean - wanted)
    print_header("planted", *SETS)
    for fault in dict.fromkeys(fault for fault, _ in tried):
        keys = [(fault, name) for name in SETS]
        print_row(fault, *(f"{right[key]} of {tried[key]}" if tried[key] else "–" for key in keys))
    totals = [sum(n for (_, name), n in tried.items() if name == which) for which in SETS]
    print_row(
        "another finding too", *(f"{extra[s]} of {n}" for s, n in zip(SETS, totals, strict=True))
    )


if __name__ == "__main__":
    main()
