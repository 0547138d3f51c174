"""The figures of examples/barkour/README.md, with that example's committed weights."""

import argparse
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import gapmeter
from gapmeter.report.wording import engine_name

from harness import print_header, print_row

EXAMPLE = Path(__file__).parents[1] / "examples/barkour"
POLICIES = ("specialists", "transformer")
# No training and no choice of a route used this seed.
SEED = 2027
RUNS = {"mujoco": 30, "warp": 10, "physx": 10, "pybullet": 10, "dart": 10}
STAND_IN_RUNS, TUNING_STEPS = 20, 3e6


def cells(case) -> list:
    done = (case.done[name] for name in ("a-frame", "broad-jump", "end-table"))
    return [case.runs, f"{case.score:.2f}", *done, case.falls]


def print_scores(_: Path) -> None:
    print_header("simulated", "runs", "mean score", "A-frame", "jump", "end table", "falls")
    for policy in POLICIES:
        for sim, runs in RUNS.items():
            files = EXAMPLE / "robot.toml", EXAMPLE / f"{policy}.toml"
            [case] = gapmeter.barkour_run(*files, sim=sim, trials=runs, seed=SEED).cases
            print_row(f"{policy} in {engine_name(sim)}", *cells(case))


def print_tolerances(_: Path) -> None:
    """The factors at some value of which either skill fails."""
    ablate = import_module("what_matters").ablate
    results = [ablate(skill).closed_loop for skill in ("jump", "slope")]
    by_skill = [{own.factor: own for own in result.factors} for result in results]

    def limits(own) -> str:
        ends = zip(("under", "over"), (own.low, own.high), strict=True)
        words = [f"{side} {x.tolerated:.2g}" for side, x in ends if x.fails_at is not None]
        return ", ".join(words) or "never"

    print_header("factor", "unit", "nominal", "the jump fails", "the slope fails")
    for name, first in by_skill[0].items():
        if set(row := [limits(own[name]) for own in by_skill]) != {"never"}:
            print_row(f"`{name}`", first.unit, f"{first.nominal:.2g}", *row)


def print_stand_in(folder: Path) -> None:
    stand_in, weights, tuned = import_module("stand_in"), EXAMPLE / "weights", folder / "tuned"
    params = folder / "fit/params.toml"
    if not params.exists():
        stand_in.fit(params.parent)
    shutil.copytree(weights, tuned, dirs_exist_ok=True)
    options = ["--start", weights / "jump.onnx", "--params", params, "--out", tuned]
    command = [sys.executable, EXAMPLE / "train.py", "jump", *options, "--steps", TUNING_STEPS]
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    print_header("hidden values in", "runs", "mean score", "A-frame", "jump", "end table", "falls")
    for sim in ("mujoco", "physx"):
        for name, own in {"as trained": weights, "jump retrained on the fit": tuned}.items():
            case = stand_in.score(own, STAND_IN_RUNS, seed=SEED, sim=sim)
            print_row(f"{engine_name(sim)}, {name}", *cells(case))


def main() -> None:
    parts = {"scores": print_scores, "tolerances": print_tolerances, "stand-in": print_stand_in}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("barkour-study"))
    arguments = parser.parse_args()
    sys.path.insert(0, str(EXAMPLE))
    parts[arguments.part](arguments.out)


if __name__ == "__main__":
    main()
