"""Fits the real Go2 logs in several ways and prints the table of docs/results.md.

Usage: python benchmarks/fit_go2.py [--urdf go2_description.urdf]
"""

import argparse
import tempfile
from pathlib import Path

import gapmeter

from harness import print_header, print_row, run_gapmeter

SETS = ("go2-chirps", "go2-repeats")


def engine_distance(robot: Path, runs: Path, params: Path) -> float:
    """RMSE between MuJoCo's replay and PyBullet's, at the step stored with the parameters."""
    in_mujoco = gapmeter.replay(robot, runs, params=params, base="fixed")
    return gapmeter.gap(robot, in_mujoco, params=params, base="fixed", sim="pybullet").rmse


def fit_and_print(label: str, robot: Path, data: Path, options: list[str], peer: float) -> float:
    """Returns the seconds taken. `peer` is those of the default fit on go2-chirps."""
    out = data / "fitted"
    splits = [data / "train", "--holdout", data / "holdout"]
    measured = run_gapmeter("fit", robot, *splits, "--base", "fixed", "--out", out, *options)
    before, after = (measured.output["holdout"][when] for when in ("before", "after"))
    print_row(
        data.name,
        label,
        f"{before['rmse']:.4f} → {after['rmse']:.4f}",
        f"{before['delta']:.3f} → {after['delta']:.3f}",
        f"{engine_distance(robot, data / 'holdout', out / 'params.toml'):.0e}",
        f"{measured.seconds:.0f} s ({measured.seconds / (peer or measured.seconds):.1f}×)",
        f"{measured.peak_megabytes:.0f} MB",
    )
    return measured.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--urdf", type=Path, help="go2_description.urdf from unitree_ros")
    urdf = parser.parse_args().urdf
    print_header("set", "fit", "RMSE", "Δ", "MuJoCo to PyBullet", "time", "memory")
    with tempfile.TemporaryDirectory() as folder:
        robots = [gapmeter.get_dataset(name, Path(folder) / name) for name in SETS]
        cases = [("default", robot, robot.parent, []) for robot in robots]
        cases += [("default, URDF", urdf, robot.parent, []) for robot in robots if urdf]
        for options in (["--sim", "pybullet"], ["--no-polish"], ["--no-search"]):
            cases.append((f"`{' '.join(options)}`", robots[0], robots[0].parent, options))
        peer = 0.0
        for case in cases:
            seconds = fit_and_print(*case, peer)
            peer = peer or seconds


if __name__ == "__main__":
    main()
