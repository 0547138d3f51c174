"""The default fit of go1-walk beside that of release 0.1.0, which is built from the git history."""

import subprocess
import sys
import tempfile
from pathlib import Path

import gapmeter

from harness import print_header, print_quote, print_row, run_python

RELEASE = "f026f31"


def installed_release(scratch: Path) -> Path:
    """It shares this environment's dependencies."""
    archive, target = scratch / "release.tar.gz", scratch / "release"
    repository = Path(__file__).parents[1]
    subprocess.run(["git", "-C", repository, "archive", "-o", archive, RELEASE], check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target]
    subprocess.run([*install, archive], check=True)
    return target


def main() -> None:
    print_header("version", "holdout RMSE, rad", "values with intervals", "CPU time", "memory")
    with tempfile.TemporaryDirectory() as folder:
        scratch, seconds = Path(folder), []
        robot = gapmeter.get_dataset("go1-walk", scratch / "go1")
        runs = [robot.parent / "train", "--holdout", robot.parent / "holdout"]
        versions = {"0.1.0": {"PYTHONPATH": str(installed_release(scratch))}, "this one": {}}
        for name, environment in versions.items():
            options = ["--window", 0.5, "--workers", 1, "--out", scratch / name, "--json"]
            fit = run_python("-P", "-m", "gapmeter", "fit", robot, *runs, *options, **environment)
            values = fit.output["parameters"].values()
            print_row(
                name,
                f"{fit.output['holdout']['after']['rmse']:.4f}",
                f"{sum(own['low'] is not None for own in values)} of {len(values)}",
                f"~~{fit.cpu_seconds:.0f} s",
                f"~{fit.peak_megabytes:.0f} MB",
            )
            seconds.append(fit.cpu_seconds)
    print_quote(f"takes ~{seconds[1] / seconds[0]:.0%} of that release's CPU time")


if __name__ == "__main__":
    main()
