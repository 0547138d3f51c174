"""How often `inspect` finds fault with a sound synthetic log, and what it says of the real sets.

The models and the real logs are read from GAPMETER_DATA.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import gapmeter

from harness import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import other_sets
import own_logs
import rigs
import sound_logs

CATALOG = ("go2-chirps", "go2-repeats", "so101", "sts3032", "double-pendulum", "go1-walk")
HELD, EACH_MODEL, GAITS = 200, 3, 20
GO1_TASK = """min_duration = 6
[conditions]
command.forward = [0, 1.2]
command.left = [-0.4, 0.4]
payload = [0, 8]
latency = [0, 0.02]
"""
Logs = Iterator[tuple[Path, gapmeter.Recording]]


def held_limbs(data: Path, scratch: Path, first: int) -> Logs:
    for seed in range(first, first + HELD):
        text, log = sound_logs.held_robot(seed)
        yield rigs.write(scratch, "limbs.xml", text), rigs.recording(log, f"seed {seed}")


def menagerie(data: Path, scratch: Path, first: int) -> Logs:
    for seed, name in enumerate(own_logs.MENAGERIE * EACH_MODEL, first):
        if log := sound_logs.own_servos(path := data / "menagerie" / name, seed):
            robot = f'model = "{path.as_posix()}"\nbase = "fixed"'
            yield rigs.write(scratch, "held.toml", robot), rigs.recording(log, f"{name} {seed}")


def g1_gaits(data: Path, scratch: Path, first: int) -> Logs:
    for seed in range(first, first + GAITS):
        text, log = sound_logs.g1_gait(data / "g1-policy", seed, 2 + seed % 9)
        yield rigs.write(scratch, "g1.xml", text), rigs.recording(log, f"G1 {seed}")


def go1_gaits(data: Path, scratch: Path, first: int) -> Logs:
    robot, task = (
        gapmeter.get_dataset("go1-policy", scratch),
        rigs.write(scratch, "t.toml", GO1_TASK),
    )
    policy = scratch / "policy.toml"
    result = gapmeter.trials(robot, policy, task=task, trials=GAITS, seed=first, keep=True)
    yield from ((robot, trial.recording) for trial in result.cases[0].trials)


def faults(robot: Path, runs: object) -> list[gapmeter.Finding]:
    """An idle joint is rightly called unexcited."""
    return [f for f in gapmeter.inspect(runs, robot=robot).findings if f.kind != "unexcited"]


def print_synthetic(data: Path, scratch: Path, first: int) -> None:
    print_header("sound synthetic logs", "logs", "with a finding", "stopped")
    for label, logs in {
        "held limbs under PD": held_limbs,
        "Menagerie models on their own servos": menagerie,
        "a G1's RL gait": g1_gaits,
        "a Go1's RL gait": go1_gaits,
    }.items():
        found = [faults(robot, run) for robot, run in logs(data, scratch, first)]
        for finding in (finding for own in found for finding in own):
            print(finding.runs[0], finding.kind, finding.stops, finding.message, file=sys.stderr)
        stopped = sum(any(finding.stops for finding in own) for own in found)
        print_row(label, len(found), sum(map(bool, found)), stopped)


def print_real(data: Path, scratch: Path) -> None:
    sets = {name: other_sets.lay_out(name, data, scratch) for name in other_sets.SETS}
    for name in CATALOG:
        robot = gapmeter.get_dataset(name, scratch / name)
        sets[name] = robot, sorted(robot.parent.glob("*/*.h5"))
    print_header("real set", "runs", "runs with a finding, by kind", "runs stopped")
    for name, (robot, logs) in sorted(sets.items()):
        found = faults(robot, logs)
        kinds = Counter(kind for kind, _ in {(f.kind, run) for f in found for run in f.runs})
        for finding in found:
            print(name, finding.runs, finding.kind, finding.message, file=sys.stderr)
        told = ", ".join(f"{kind} {number}" for kind, number in sorted(kinds.items())) or "none"
        print_row(name, len(logs), told, len({run for f in found if f.stops for run in f.runs}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=10_000, help="the first; tests use lower ones")
    data = Path(os.environ["GAPMETER_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        print_synthetic(data, Path(scratch), parser.parse_args().seed)
        print_real(data, Path(scratch))


if __name__ == "__main__":
    main()
