"""gapmeter beside `mujoco.sysid` on go2-chirps: the search alone, then the whole job.

The peer gets one thread, which is its cheapest in CPU time. gapmeter runs as it does by default.
"""

import argparse
import tempfile
from pathlib import Path

import gapmeter

from harness import Measured, print_header, print_row, run_gapmeter, run_python

HERE = Path(__file__).parent
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def print_searches(peer: dict, ours: dict) -> None:
    print_header("search alone", "parameters", "CPU", "peer's CPU over it", "holdout RMSE, rad")
    for name, result in (("mujoco.sysid", peer), ("gapmeter", ours)):
        cpu = result["search_cpu_seconds"]
        ratio = f"{peer['search_cpu_seconds'] / cpu:.0f}×"
        print_row(name, result["parameters"], f"{cpu:.1f} s", ratio, f"{result['holdout_rmse']:.5f}")


def print_jobs(peer: Measured, fits: dict[str, Measured]) -> None:
    print_header("whole job", "CPU", "share of the peer's", "wall", "memory", "holdout RMSE, rad")
    extra = peer.output["history_cpu_seconds"]  # No user would score every iterate.
    rows = [("mujoco.sysid", peer, extra, peer.output["holdout_rmse"])]
    rows += [(name, fit, 0, fit.output["holdout"]["after"]["rmse"]) for name, fit in fits.items()]
    for name, job, aside, error in rows:
        cpu = job.cpu_seconds - aside
        share = f"{cpu / (peer.cpu_seconds - extra):.2f}"
        wall, memory = f"{job.seconds - aside:.0f} s", f"{job.peak_megabytes:.0f} MB"
        print_row(name, f"{cpu:.1f} s", share, wall, memory, f"{error:.5f}")


def print_histories(peer: dict, ours: dict) -> None:
    print_header("holdout RMSE against CPU time", "")
    for name, result in (("mujoco.sysid", peer), ("gapmeter", ours)):
        steps = (f"{error:.4f} at {seconds:.2f} s" for seconds, error in result["history"])
        print_row(name, ", ".join(steps))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch, "go2"), {"NUMBA_CACHE_DIR": f"{scratch}/cache"}
        robot = gapmeter.get_dataset("go2-chirps", folder)
        fit = "fit", robot, folder / "train", "--holdout", folder / "holdout", "--out", folder / "fit"
        fits = {"gapmeter, first run": run_gapmeter(*fit, **cache)}
        peer = run_python(HERE / "peer_sysid.py", folder, "--history", "--threads", 1, **ONE_THREAD)
        search = run_python(HERE / "baseline_search.py", folder, **cache)
        fits["gapmeter"] = run_gapmeter(*fit, **cache)
    print_searches(peer.output, search.output)
    print()
    print_jobs(peer, fits)
    print()
    print_histories(peer.output, search.output)


if __name__ == "__main__":
    main()
