"""The cube's corners, inertia and centre of mass from its train tosses, with no simulation.

Across an impact on one corner, the spin changes by lever × Δv × mass / inertia.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import gapmeter
from gapmeter.recordings.recording import POSITION, QUATERNION

from cube_metric import CUBE_WIDTH
from cube_published import GRAVITY, RATE
from harness import print_header, print_quote, print_row

HALF, INERTIA_A_KILOGRAM = CUBE_WIDTH / 2, 0.00081 / 0.37
SIGNS, UP = np.array(list(itertools.product((-1, 1), repeat=3))), np.array([0, 0, 1])
# The source's script can turn the cube's axes about x by a random number of quarter turns.
RELABELLINGS = Rotation.from_rotvec(np.outer(np.arange(4) * np.pi / 2, [1, 0, 0])).as_matrix()
FLIGHT_ROWS, SETTLED_ROW = 8, 45


def poses(toss: gapmeter.Recording) -> tuple[np.ndarray, Rotation, np.ndarray]:
    """The path, the orientations, and the height of each sharp corner."""
    path, quaternions = (
        np.column_stack([toss.channels[f"base.{name}"].values for name in names])
        for names in (POSITION, QUATERNION)
    )
    turns = Rotation.from_quat(quaternions, scalar_first=True)
    return path, turns, path[:, 2:] + turns.as_matrix()[:, 2] @ SIGNS.T * HALF


def inset(tosses: list[tuple]) -> float:
    """How far inside the sharp corners the levers end, from the height at each tilt in contact."""
    reaches, depths = [], []
    for path, _, heights in tosses:
        lowest = heights.min(axis=1)
        reach = (path[:, 2] - lowest) / HALF
        stays = (lowest < 0) & (np.abs(np.gradient(lowest)) * RATE < 0.02) & (reach > 1.05)
        stays[:SETTLED_ROW] = False
        reaches += list(reach[stays])
        depths += list(-lowest[stays])
    return float(np.polyfit(reaches, depths, 1)[0])


def first_impact(path: np.ndarray, turns: Rotation, heights: np.ndarray) -> tuple | None:
    """Δv, Δω, the axes and the corner's direction, if one corner lands between two flights."""
    row = int((heights.min(axis=1) < 0).argmax())
    corner = heights[row].argmin()
    others = np.delete(heights, corner, axis=1).min(axis=1)
    is_free = (others > 0.001) & (heights[:, corner] > -0.002)
    rows_after = min(int(is_free[row + 2 :].argmin()), FLIGHT_ROWS)
    if row < FLIGHT_ROWS or rows_after < 3 or others[row - 2 : row + 2].min() < 0.002:
        return None
    time = (np.arange(len(path)) - row) / RATE
    level = path + np.outer(GRAVITY * time**2 / 2, UP)
    flights = np.arange(row - FLIGHT_ROWS, row - 1), row + 2 + np.arange(rows_after)
    before, after = (np.polyfit(time[rows], level[rows], 1) for rows in flights)
    spins = [(turns[r[-1]] * turns[r[0]].inv()).as_rotvec() / np.ptp(time[r]) for r in flights]
    instant = (before[1, 2] - after[1, 2]) / (after[0, 2] - before[0, 2])
    axes = Rotation.from_rotvec(spins[0] * (instant - time[row - 2])) * turns[row - 2]
    return after[0] - before[0], spins[1] - spins[0], axes.as_matrix(), axes.apply(SIGNS[corner])


def balance(impacts: list[tuple], rounding: float, centers: np.ndarray) -> tuple[float, ...]:
    """The inertia's scale, the centre's offset in mm, and the RMS error left in Δω.

    Each impact takes the best of `centers`, which map the offset into its body axes.
    """
    jumps, spins, axes, corners = map(np.array, zip(*impacts, strict=True))

    def errors(values: np.ndarray) -> np.ndarray:
        center = np.einsum("nij,kj->kni", axes, centers @ values[1:] / 1000)
        lever = corners * (HALF - rounding) - rounding * UP - center
        torque = np.cross(lever, jumps + np.cross(spins, center))
        each = torque / (values[0] * INERTIA_A_KILOGRAM) - spins
        return each[(each**2).sum(axis=2).argmin(axis=0), np.arange(len(spins))].ravel()

    fit = least_squares(errors, [1.0, 0, 1, 1], loss="soft_l1", f_scale=0.3)
    return fit.x[0], np.linalg.norm(centers[0] @ fit.x[1:]), np.sqrt(np.mean(fit.fun**2))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        robot = gapmeter.get_dataset("cube-toss", Path(scratch) / "cube-toss")
        tosses = [poses(toss) for toss in gapmeter.load_runs(robot.parent / "train")]
    impacts = [impact for toss in tosses if (impact := first_impact(*toss))]
    rounding, centred = inset(tosses), np.zeros((1, 3, 3))
    print_quote(f"its corners act as if rounded to {1000 * rounding:.1f} mm")
    print_quote(f"In {len(impacts)} tosses one corner lands between two flights")
    print_header("corners", "centre of mass", "inertia", "offset, mm", "error in spin, rad/s")
    for corners, center, *model in (
        ("sharp", "in the middle", 0, centred),
        ("rounded", "in the middle", rounding, centred),
        ("rounded", "one offset for all tosses", rounding, RELABELLINGS[:1]),
        ("rounded", "one offset, turned for each toss", rounding, RELABELLINGS),
    ):
        scale, offset, error = balance(impacts, *model)
        print_row(corners, center, f"{scale:.2f}×", f"{offset:.1f}", f"{error:.2f}")


if __name__ == "__main__":
    main()
