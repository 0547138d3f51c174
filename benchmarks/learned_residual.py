"""A fit with a learned residual on each held public set: what the networks add on the holdout."""

import argparse
import tempfile
from pathlib import Path

import gapmeter

from harness import print_header, print_row, run_gapmeter

SETS = {
    "go2-chirps": [],
    "go2-repeats": [],
    "so101": [],
    "double-pendulum": ["--window", "1"],
    "sts3032": [],
    "lerobot-biped": [],
}


def change(before: float, after: float) -> str:
    return f"{before:.3g} → {after:.3g} ({after / before - 1:+.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=SETS)
    parser.add_argument("--out", type=Path, help="keep the sets, fits and reports here")
    arguments = parser.parse_args()
    print_header("set", "validation RMSE, rad", "kept", "holdout RMSE, rad", "torque", "CPU time")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            folder = (arguments.out or Path(scratch)) / name
            robot = gapmeter.get_dataset(name, folder)
            splits = [folder / "train", "--holdout", folder / "holdout"]
            options = ["--learn-residual", "--out", folder / "learned", *SETS[name]]
            measured = run_gapmeter("fit", robot, *splits, *options)
            learned = measured.output["learned_residual"]
            holdout, torque = f"{measured.output['holdout']['after']['rmse']:.3g}", "–"
            if learned["kept"]:
                gaps = learned["holdout"]
                holdout = change(gaps["before"]["rmse"], gaps["after"]["rmse"])
                added, motor = (
                    sum(joint[key] ** 2 for joint in learned["joints"].values()) ** 0.5
                    for key in ("torque", "motor_torque")
                )
                torque = f"{added / motor:.0%}"
            print_row(
                name,
                change(learned["validation_without"], learned["validation_with"]),
                "yes" if learned["kept"] else "no",
                holdout,
                torque,
                f"~~{measured.cpu_seconds:.0f} s",
            )


if __name__ == "__main__":
    main()
