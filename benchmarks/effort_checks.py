"""How often `inspect` finds fault with sound synthetic torques, and names a planted sign or scale.

The Menagerie arms are read from GAPMETER_DATA.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gapmeter

from harness import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import own_logs
import planting
import rigs
import sound_arms

FACTORS = {"negated": -1, "÷ 10": 0.1, "÷ 100": 0.01, "× 10": 10, "× 1000": 1000}


def arms(first: int, count: int, scratch: Path) -> Iterator[tuple[Path, gapmeter.Recording]]:
    """Every other one is from the Menagerie."""
    for seed in range(first, first + count):
        if seed % 2:
            text, log = sound_arms.drawn_arm(seed)
            path = rigs.write(scratch, "arm.urdf" if text.startswith("<robot") else "arm.xml", text)
        else:
            name = sound_arms.MODELS[seed // 2 % len(sound_arms.MODELS)]
            path = Path(os.environ["GAPMETER_DATA"], "menagerie", name)
            model = own_logs.held_model(path)
            log = sound_arms.torque_log(model, np.random.default_rng(seed))
        yield path, rigs.recording(log, f"{path.stem} {seed}")


def faults(robot: gapmeter.Robot, run: gapmeter.Recording) -> list[gapmeter.Finding]:
    return [f for f in gapmeter.inspect(run, robot=robot).findings if f.kind != "unexcited"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=50_000, help="the first; tests use lower ones")
    parser.add_argument("--sound", type=int, default=400, help="logs")
    parser.add_argument("--planted", type=int, default=50, help="of those, to plant faults in")
    options, counts = parser.parse_args(), Counter[object]()
    with tempfile.TemporaryDirectory() as scratch:
        for number, (path, run) in enumerate(arms(options.seed, options.sound, Path(scratch))):
            robot = gapmeter.load_robot(path)
            for finding in (found := faults(robot, run)):
                print(run.name, finding.kind, finding.message, file=sys.stderr)
            counts["sound"] += bool(found)
            spans = {j: np.ptp(run.channels[f"{j}.position"].values) for j in planting.joints(run)}
            moving = [joint for joint, span in spans.items() if span > 0.1]
            if number >= options.planted or not moving:
                continue
            counts["planted"] += 1
            one = moving[np.random.default_rng(number).integers(len(moving))]
            for label, factor in FACTORS.items():
                for scope, joints in (("one", [one]), ("all", moving)):
                    wrong = run
                    for joint in joints:
                        wrong = planting.changed(
                            wrong, joint, lambda v, _, k=factor: k * v, "effort"
                        )
                    kind = "sign" if factor < 0 else "units"
                    named = {(f.kind, name) for f in faults(robot, wrong) for name in f.channels}
                    right = {(kind, f"{joint}.effort") for joint in joints}
                    counts[label, scope] += bool(named & right)
                    counts[label, "wrong"] += bool(named - right)
    print_header("sound synthetic arms", "with a finding")
    print_row(options.sound, counts["sound"])
    print_header("effort", "found in one joint", "found if in all", "with a wrong finding too")
    for label in FACTORS:
        found_in = (f"{counts[label, scope]} of {counts['planted']}" for scope in ("one", "all"))
        print_row(label, *found_in, f"{counts[label, 'wrong']} of {2 * counts['planted']}")


if __name__ == "__main__":
    main()
