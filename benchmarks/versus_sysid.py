"""gapmeter beside `mujoco.sysid` on go2-chirps: the search alone, then the whole job.

The peer runs under the model's own integrator and under `implicitfast`, on one thread, which is its
cheapest in CPU time. Ratios are to the cheaper of the two. gapmeter runs as it does by default.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import gapmeter

from harness import Measured, print_header, print_row, run_gapmeter, run_python

HERE = Path(__file__).parent


def run_peer(folder: Path, *options: str) -> Measured:
    """Less the time for scoring every iterate, which no user would do."""
    arguments = HERE / "peer_sysid.py", folder, "--history", "--threads", 1, *options
    job = run_python(*arguments, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    extra = job.output["history_cpu_seconds"]
    return replace(job, seconds=job.seconds - extra, cpu_seconds=job.cpu_seconds - extra)


def print_searches(peers: dict[str, Measured], ours: Measured) -> None:
    searches = {name: job.output for name, job in (peers | {"gapmeter": ours}).items()}
    cheapest = min(job.output["search_cpu_seconds"] for job in peers.values())
    print_header("search", "parameters", "CPU", "speed", "train RMSE", "holdout RMSE")
    for name, result in searches.items():
        cpu = result["search_cpu_seconds"]
        errors = (f"{result[f'{part}_rmse']:.5f}" for part in ("train", "holdout"))
        print_row(name, result["parameters"], f"{cpu:.1f} s", f"{cheapest / cpu:.1f}×", *errors)
    print()
    print_header("search", "holdout RMSE against CPU time")
    for name, result in searches.items():
        print_row(name, ", ".join(f"{error:.4f} at {at:.1f} s" for at, error in result["history"]))


def print_jobs(peers: dict[str, Measured], fits: dict[str, Measured]) -> None:
    cheapest = min(job.cpu_seconds for job in peers.values())
    print_header("whole job", "CPU", "share", "wall", "memory", "holdout RMSE")
    for name, job in (peers | fits).items():
        output, cpu = job.output, job.cpu_seconds
        error = output["holdout_rmse"] if name in peers else output["holdout"]["after"]["rmse"]
        costs = f"{cpu:.1f} s", f"{cpu / cheapest:.2f}", f"{job.seconds:.0f} s"
        print_row(name, *costs, f"{job.peak_megabytes:.0f} MB", f"{error:.5f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch, "go2"), {"NUMBA_CACHE_DIR": f"{scratch}/cache"}
        robot = gapmeter.get_dataset("go2-chirps", folder)
        fit = "fit", robot, folder / "train", "--holdout", folder / "holdout", "--out", scratch
        first = run_gapmeter(*fit, **cache)
        peers = {"mujoco.sysid, Euler": run_peer(folder)}
        search = run_python(HERE / "baseline_search.py", folder, **cache)
        fits = {"gapmeter": run_gapmeter(*fit, **cache), "gapmeter, first run": first}
        peers["mujoco.sysid, implicitfast"] = run_peer(folder, "--implicit")
    print_searches(peers, search)
    print()
    print_jobs(peers, fits)


if __name__ == "__main__":
    main()
