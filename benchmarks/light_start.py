"""`make demo` in a fresh clone, beside that of release 0.1.0. pip has no cache for either."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_header, print_quote, print_row
from versus_release import RELEASE


def first_demo(commit: str, folder: Path) -> tuple[float, float]:
    """The seconds that it takes, and the gigabytes in .venv."""
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], folder], check=True)
    subprocess.run(["git", "-C", folder, "checkout", "--quiet", commit], check=True)
    environment = {name: own for name, own in os.environ.items() if name != "PYTHONPATH"}
    began, make = time.perf_counter(), ["make", "demo", f"PYTHON={sys.executable}"]
    environment["PIP_NO_CACHE_DIR"] = "1"
    subprocess.run(make, cwd=folder, env=environment, stdout=sys.stderr, check=True)
    seconds = time.perf_counter() - began
    return seconds, sum(path.lstat().st_size for path in (folder / ".venv").rglob("*")) / 1e9


def main() -> None:
    print_header("`make demo` of", "installs", "takes")
    times = []
    for name, commit in {"0.1.0": RELEASE, "this version": "HEAD"}.items():
        with tempfile.TemporaryDirectory() as scratch:
            seconds, gigabytes = first_demo(commit, Path(scratch, "clone"))
        print_row(name, f"~{gigabytes:.2f} GB", f"~~{seconds:.0f} s")
        times.append(seconds)
    print_quote(f"takes ~{times[1] / times[0]:.0%} of that release's time")


if __name__ == "__main__":
    main()
