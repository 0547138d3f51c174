"""The so101 runs as LeRobot data sets, in degrees and percent, through `init` and `fit`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from fit_datasets import SETS, figure

import gapmeter

from harness import print_quote, run_gapmeter

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from lerobot_sets import write_lerobot

RATE = 50
JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
GRIPPER_RANGE = -0.1745, 1.7453


def as_lerobot_logs(run: gapmeter.Recording, quantity: str) -> np.ndarray:
    *arm, gripper = (run.channels[f"{joint}.{quantity}"].values for joint in JOINTS)
    percent = 100 * (gripper - GRIPPER_RANGE[0]) / np.ptp(GRIPPER_RANGE)
    return np.column_stack([*np.degrees(arm), percent])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = gapmeter.get_dataset("so101", scratch).parent
        for part in ("train", "holdout"):
            episodes = [
                (as_lerobot_logs(run, "position"), as_lerobot_logs(run, "target"))
                for run in gapmeter.load_runs(folder / part)
            ]
            names = [f"{joint}.pos" for joint in JOINTS]
            write_lerobot(folder / f"lerobot-{part}", "v3.0", episodes, names, RATE)
        robot, train = folder / "drafted.toml", folder / "lerobot-train"
        run_gapmeter("init", folder / "model/so101_new_calib.xml", train, "--out", robot)
        holdout = "--holdout", folder / "lerobot-holdout"
        fit = run_gapmeter("fit", robot, train, *holdout, "--out", folder / "fitted").output
    gaps = [fit["holdout"][when] for when in ("before", "after")]
    errors = " → ".join(f"{figure(gap, SETS['so101'][0]):.3g}" for gap in gaps)
    deltas = " → ".join(f"{gap['delta']:.2g}" for gap in gaps)
    print_quote(f"go through `init` and `fit` to {errors} and Δ {deltas}")


if __name__ == "__main__":
    main()
