"""Errors and interval coverage of `payload` on synthetic seven-joint arms, one for each seed."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import gapmeter

from harness import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from seven_joint_arm import PAYLOAD, Arm, urdf

SEEDS = 24
# N·m/A.
CONSTANTS = np.array([40, 25, 12, 8, 3, 1, 2])


def compared(robot: Path, seed: int, in_amperes: bool) -> dict[str, tuple[float, list[bool]]]:
    """By figure: its error, and whether each of its determined intervals holds the truth."""
    arm, (mass, center, inertia) = Arm(seed), PAYLOAD
    constants = CONSTANTS if in_amperes else 1
    loaded, bare = (arm.run("synthetic", own, constants=constants) for own in (PAYLOAD, None))
    found = gapmeter.payload(robot, loaded, without=bare, mass=mass if in_amperes else None)
    entries = inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    rows = {
        "mass, %": ([found.mass] * (not in_amperes), [mass], 100 / mass),
        "centre, mm": (found.center.values(), center, 1e3),
        "inertia, g·m²": (found.inertia.values(), entries, 1e3),
        "torque constants, %": (found.torque_constants.values(), CONSTANTS, 100 / CONSTANTS),
    }
    results = {}
    for name, (figures, truth, factor) in rows.items():
        if figures:
            errors = np.abs(np.subtract([own.value for own in figures], truth)) * factor
            pairs = zip(figures, truth, strict=True)
            holds = [own.low <= true <= own.high for own, true in pairs if own.low is not None]
            results[name] = (np.linalg.norm if name.startswith("centre") else max)(errors), holds
    return results


def main() -> None:
    print_header("figure", "median error", "largest error", "intervals that hold the truth")
    with tempfile.TemporaryDirectory() as folder:
        (robot := Path(folder, "arm.urdf")).write_text(urdf())
        for case, in_amperes in (("logs in N·m", False), ("logs in A, mass given", True)):
            studies = [compared(robot, seed, in_amperes) for seed in range(SEEDS)]
            for name in studies[0]:
                errors, holds = zip(*(study[name] for study in studies), strict=True)
                held = f"{sum(map(sum, holds))} of {sum(map(len, holds))}"
                print_row(f"{case}: {name}", f"{np.median(errors):.2g}", f"{max(errors):.2g}", held)


if __name__ == "__main__":
    main()
