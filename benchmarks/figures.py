"""Runs the benchmarks, and checks the docs' figures against what they print.

The exit code is 1 if a figure does not match, or a script fails.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from pages import Difference, Printed, Review

ROOT = Path(__file__).resolve().parents[1]
PAGES = "README.md", "docs/**/*.md", "examples/*/README.md"
QUICK_SECONDS = 60
# Two pictures match if no more than this share of their pixels differ visibly.
PIXEL_SHARE, VISIBLE = 0.001, 32
# AVX-512 rounds differently, and a search or a contact then takes another path.
AVX2_ONLY = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_CBWR": "COMPATIBLE",
}


@dataclass(frozen=True)
class Job:
    """`seconds` is its rough time on one core. It runs in the folder of kept outputs."""

    script: str
    part: str
    seconds: int
    options: tuple[str, ...] = ()
    picture: str = ""

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.script, self.part)))


PICTURE_SECONDS = {
    "go2-fit": 20,
    "logs": 10,
    "gap": 10,
    "fit": 10,
    "arms": 10,
    "contact": 10,
    "compare": 10,
    "trials": 20,
    "barkour": 10,
    "ablate": 60,
    "randomize": 40,
    "flow": 50,
}
JOBS = [
    Job("ablations", "go2-chirps", 50),
    Job("ablations", "so101", 130),
    Job("ablations", "go1-policy", 100),
    Job("arm_torques", "real", 20),
    Job("arm_torques", "speed", 120),
    Job("arm_torques", "intervals", 130),
    Job("assembly", "strategies", 60),
    Job("assembly", "cases", 150),
    Job("assembly", "calibration", 120),
    Job("assembly", "coverage", 1300),
    Job("assembly", "cost", 30),
    Job("assembly", "picture", 10, picture="assembly.png"),
    Job("barkour_example", "scores", 300),
    Job("barkour_example", "tolerances", 200),
    Job("barkour_example", "stand-in", 650),
    Job("barkour_go1", "", 120),
    Job("bound_coverage", "", 10),
    Job("changed_robots", "synthetic", 240),
    Job("changed_robots", "go2", 50),
    Job("compare_engines", "go2-chirps", 70),
    Job("compare_engines", "tx40", 40),
    Job("compare_engines", "cube-toss", 260),
    Job("compare_engines", "cube-fits", 2400),
    Job("cube_impacts", "", 10),
    Job("cube_published", "", 30),
    Job("effort_checks", "", 50),
    Job("engine_cost", "", 80),
    Job("excitation", "plain", 180),
    Job("excitation", "bias", 200),
    Job("excitation", "costs", 140),
    Job("exports", "", 30),
    Job("false_findings", "", 100),
    Job("fit_datasets", "go2-chirps", 20),
    Job("fit_datasets", "go2-repeats", 20),
    Job("fit_datasets", "so101", 40),
    Job("fit_datasets", "double-pendulum", 10),
    Job("fit_datasets", "sts3032", 40),
    Job("fit_datasets", "lerobot-biped", 20),
    Job("fit_datasets", "go1-walk", 40),
    Job("fit_go2", "", 100),
    Job("fit_lerobot", "", 40),
    Job("flow_coverage", "", 150),
    Job("g1_policy", "", 60),
    Job("go1_engines", "engines", 500),
    Job("go1_engines", "settings", 200),
    Job("go1_engines", "distances", 50),
    Job("go1_prediction", "", 300),
    Job("import_large", "", 480),
    Job("intervals", "synthetic", 50),
    Job("intervals", "go2", 20),
    Job("laikago", "retargeting", 10),
    Job("laikago", "walk", 170),
    Job("laikago", "clips", 900, picture="laikago.png"),
    Job("laikago", "study", 1500, ("--out", "laikago")),
    Job("learned_residual", "", 270),
    Job("light_start", "", 260),
    Job("long_log", "", 150),
    Job("menagerie", "", 60),
    *(Job("picture", name, own, picture=f"{name}.png") for name, own in PICTURE_SECONDS.items()),
    Job("payloads", "", 150),
    Job("planted_differences", "", 1000),
    Job("planted_faults", "", 50),
    Job("preflight_auroc", "", 560),
    Job("randomization", "synthetic", 90),
    Job("randomization", "go2-chirps", 50),
    Job("randomization", "cube-toss", 300),
    Job("record_loop", "", 620, ("--watchdog", "2")),
    Job("replay_speed", "", 100),
    Job("report_page", "", 30, picture="report.png"),
    Job("scaling", "", 300),
    Job("success_coverage", "", 60),
    Job("trial_speed", "", 100),
    Job("versus_release", "", 420),
    Job("versus_sysid", "", 300),
    Job("walking", "recovery", 240),
    Job("walking", "gaps", 10),
    Job("walking", "scaling", 60),
]


def run(job: Job, folder: Path) -> None:
    """Only a script that ends well leaves an output."""
    print(f"{job.name}: about {duration(job.seconds)}", end="", flush=True)
    script, began = ROOT / "benchmarks" / f"{job.script}.py", time.monotonic()
    command = [sys.executable, script, *filter(None, (job.part, job.picture, *job.options))]
    environment = os.environ | (AVX2_ONLY if platform.machine() == "x86_64" else {})
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
    print(f", took {duration(time.monotonic() - began)}", flush=True)
    if done.returncode == 0:
        output(job, folder).write_bytes(done.stdout)


def output(job: Job, folder: Path) -> Path:
    return folder / f"{job.name}.md"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def pictures_match(first: Path, second: Path) -> bool:
    import numpy as np
    from PIL import Image

    a, b = (np.asarray(Image.open(path).convert("RGB"), int) for path in (first, second))
    return a.shape == b.shape and np.mean(np.abs(a - b).max(axis=2) > VISIBLE) <= PIXEL_SHARE


def review_pages(jobs: list[Job], folder: Path, write: bool, with_times: bool) -> Review:
    printed: dict[str, Printed] = {}
    for job in jobs:
        is_whole = all(other in jobs for other in JOBS if other.script == job.script)
        own = printed.setdefault(job.script, Printed(is_whole=is_whole))
        own.add(output(job, folder).read_text("utf-8"))
    review = Review(printed, with_times)
    for page in (page for pattern in PAGES for page in sorted(ROOT.glob(pattern))):
        text = page.read_text("utf-8")
        fresh = review.refreshed(page.relative_to(ROOT).as_posix(), text)
        if write and fresh != text:
            page.write_text(fresh, "utf-8")
    return review


def review_pictures(jobs: list[Job], folder: Path, write: bool) -> list[Difference]:
    differences = []
    for name in (job.picture for job in jobs if job.picture):
        stated = ROOT / "docs/images" / name
        if not (stated.exists() and pictures_match(stated, folder / name)):
            differences.append(Difference(f"docs/images/{name}", "all", "one picture", "another"))
            if write:
                shutil.copyfile(folder / name, stated)
    return differences


def check(jobs: list[Job], folder: Path, arguments: argparse.Namespace) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    for job in jobs:
        if not (arguments.no_run or output(job, folder).exists()):
            run(job, folder)
    done = [job for job in jobs if output(job, folder).exists()]
    review = review_pages(done, folder, arguments.write, arguments.times)
    differences = review.differences + review.unplaced()
    differences += review_pictures(done, folder, arguments.write)
    mismatches = 0
    for item in sorted(differences, key=lambda item: item.fails):
        is_repaired = arguments.write and item.can_be_written
        label = ("written" if is_repaired else "MISMATCH") if item.fails else "tolerated"
        mismatches += label == "MISMATCH"
        print(f"{label}: {item.page}, {item.place}")
        print(f"    stated: {item.stated or 'nothing'}\n    fresh:  {item.fresh or 'nothing'}")
    if missing := [job.name for job in jobs if job not in done]:
        print("Not run:" if arguments.no_run else "FAILED:", ", ".join(missing))
    print(f"{len(done)} jobs, {review.figures_checked} figures checked, {mismatches} mismatches.")
    return bool(done) and not mismatches and (arguments.no_run or not missing)


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="scripts or jobs; by default all")
    for flag, meaning in {
        "--list": "name the jobs and their times on one core, and run nothing",
        "--quick": f"only the jobs of up to {QUICK_SECONDS} s",
        "--write": "put the fresh figures in the docs",
        "--times": "with --write, also the times, speeds and memory that are within tolerance",
        "--no-run": "with --keep, check only the outputs that are there",
    }.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="store outputs, and reuse them")
    arguments = parser.parse_args(words)
    if arguments.no_run and not arguments.keep:
        parser.error("--no-run needs --keep")
    if arguments.times and not arguments.write:
        parser.error("--times needs --write")
    names = {Path(name).name.removesuffix(".py") for name in arguments.names}
    if unknown := names - {name for job in JOBS for name in (job.script, job.name)}:
        parser.error(f"no job is named {', '.join(sorted(unknown))}; see --list")
    jobs = [job for job in JOBS if not names or names & {job.script, job.name}]
    jobs = [job for job in jobs if not arguments.quick or job.seconds <= QUICK_SECONDS]
    if arguments.list:
        for job in jobs:
            print(f"{job.name:32}{duration(job.seconds):>8}")
        print(f"{'in all':32}{duration(sum(job.seconds for job in jobs)):>8}")
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if check(jobs, arguments.keep or Path(scratch), arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
