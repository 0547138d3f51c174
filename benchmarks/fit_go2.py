"""Fits go2-chirps in other ways than the default, and sets each beside the first one given."""

import argparse
import tempfile
from pathlib import Path

import gapmeter

from harness import print_header, print_row, run_gapmeter

WAYS = {
    "plain": ["--no-model-choice"],
    "pybullet": ["--sim", "pybullet"],
    "nevergrad": ["--no-polish"],
    "least-squares": ["--no-search", "--no-model-choice"],
}


def engine_distance(robot: Path, runs: Path, params: Path) -> float:
    """RMSE between MuJoCo's replay and PyBullet's, at the step stored with the parameters."""
    in_mujoco = gapmeter.replay(robot, runs, params=params, base="fixed")
    return gapmeter.gap(robot, in_mujoco, params=params, base="fixed", sim="pybullet").rmse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=WAYS, help=", ".join(WAYS))
    parser.add_argument("--model", type=Path, help="another model, such as go2_description.urdf")
    arguments = parser.parse_args()
    print_header("options", "RMSE", "Δ", "MuJoCo to PyBullet", "time", "memory")
    with tempfile.TemporaryDirectory() as scratch:
        folder, first = Path(scratch), 0.0
        robot = gapmeter.get_dataset("go2-chirps", folder)
        robot = arguments.model or robot
        common = [folder / "train", "--holdout", folder / "holdout", "--base", "fixed"]
        for way in arguments.ways:
            measured = run_gapmeter("fit", robot, *common, "--out", folder / way, *WAYS[way])
            before, after = (measured.output["holdout"][when] for when in ("before", "after"))
            first = first or measured.seconds
            print_row(
                f"`{' '.join(WAYS[way])}`",
                f"{before['rmse']:.4f} → {after['rmse']:.4f}",
                f"{before['delta']:.2f} → {after['delta']:.3f}",
                f"{engine_distance(robot, folder / 'holdout', folder / way / 'params.toml'):.0e}",
                f"{measured.seconds:.0f} s ({measured.seconds / first:.1f}×)",
                f"{measured.peak_megabytes:.0f} MB",
            )


if __name__ == "__main__":
    main()
