"""One default fit on each public set's train runs, scored on its holdout: the docs' main table."""

import argparse
import json
import math
import tempfile
from pathlib import Path

import gapmeter

from harness import Measured, print_header, print_quote, print_row, run_gapmeter

# The figure by which each set is usually scored, and the only option that it needs.
SETS = {
    "go2-chirps": ("RMSE", []),
    "go2-repeats": ("RMSE", []),
    "so101": ("RMSE, five arm joints", []),
    "double-pendulum": ("RMSE, 1 s windows", ["--window", "1"]),
    "sts3032": ("MAE", []),
    "lerobot-biped": ("RMSE", []),
    "go1-walk": ("RMSE, 0.5 s windows", ["--window", "0.5"]),
}


def figure(gap: dict, kind: str) -> float:
    if "arm" in kind:
        arm = [joint["rmse"] for name, joint in gap["joints"].items() if name != "gripper"]
        return math.sqrt(sum(rmse**2 for rmse in arm) / len(arm))
    return gap["mae" if kind == "MAE" else "rmse"]


def print_headline(measured: Measured) -> None:
    before, after = (measured.output["holdout"][when] for when in ("before", "after"))
    print_quote(
        f"cuts the holdout RMSE from {before['rmse']:.3f} to {after['rmse']:.4f} rad and Δ from "
        f"{before['delta']:.2f} to {after['delta']:.2f} rad, in under "
        f"~~{10 * math.ceil(measured.seconds / 10)} seconds"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=SETS)
    parser.add_argument("--out", type=Path, help="keep the sets, fits and reports here")
    arguments = parser.parse_args()
    print_header("set", "figure, rad", "stock → fitted", "Δ", "terms kept", "time", "memory")
    fits = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            kind, options = SETS[name]
            folder = (arguments.out or Path(scratch)) / name
            robot = gapmeter.get_dataset(name, folder)
            splits = [folder / "train", "--holdout", folder / "holdout"]
            measured = run_gapmeter("fit", robot, *splits, "--out", folder / "fitted", *options)
            fits[name] = measured
            (folder / "fitted/fit.json").write_text(json.dumps(measured.output))
            before, after = (measured.output["holdout"][when] for when in ("before", "after"))
            print_row(
                name,
                kind,
                f"{figure(before, kind):.3g} → {figure(after, kind):.3g}",
                f"{before['delta']:.2g} → {after['delta']:.2g}",
                ", ".join(term["term"] for term in measured.output["terms"] if term["kept"])
                or "none",
                f"~~{measured.seconds:.0f} s",
                f"~{measured.peak_megabytes:.0f} MB",
            )
    if "go2-chirps" in fits:
        print_headline(fits["go2-chirps"])


if __name__ == "__main__":
    main()
