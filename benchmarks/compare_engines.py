"""`gapmeter compare` on the hung Go2, the TX40 and the cube: the docs' tables of engines."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gapmeter
from gapmeter.metrics.results import JOINTS
from gapmeter.report.wording import engine_name

from cube_metric import DRAKE, HEADER, authors_metric
from cube_published import authors_start
from harness import print_header, print_quote, print_row, run_gapmeter, scientific

ENGINES = {name: engine_name(name) for name in ("mujoco", "pybullet", "dart", "physx", "warp")}
FITTED_IN = ("mujoco", "pybullet", "dart")


def change(rounds: list[dict], engine: str, part: str, figure: str = "rmse") -> str:
    return " → ".join(f"{own['engines'][engine]['parts'][part][figure]:#.3g}" for own in rounds)


def cost(of_round: dict, engine: str) -> str:
    ratio = of_round["engines"][engine]["cost"] / of_round["engines"]["mujoco"]["cost"]
    return "1×" if engine == "mujoco" else f"~{ratio:.2g}×"


def from_mujoco(of_round: dict, engine: str, part: str, figure: str = "rmse") -> str:
    if engine == "mujoco":
        return ""
    for distance in of_round["distances"]:
        if {distance["first"], distance["second"]} == {"mujoco", engine}:
            return scientific(distance["parts"][part][figure], 1)
    raise KeyError(engine)


def stock_and_fitted(name: str, folder: Path) -> list[dict]:
    """Every engine on the holdout: stock, and with the values of one fit in MuJoCo."""
    robot, holdout, fit = gapmeter.get_dataset(name, folder), folder / "holdout", folder / "fitted"
    if not (fit / "params.toml").exists():
        run_gapmeter("fit", robot, folder / "train", "--holdout", holdout, "--out", fit)
    return [
        run_gapmeter("compare", robot, holdout, *options).output["stock"]
        for options in ([], ["--params", fit / "params.toml"])
    ]


def joints(name: str, title: str, folder: Path) -> None:
    rounds = stock_and_fitted(name, folder)
    print_header(title, "RMSE, rad", "RMSE from MuJoCo", "Δ from MuJoCo", "cost over MuJoCo's")
    for engine, label in ENGINES.items():
        distances = (from_mujoco(rounds[1], engine, JOINTS, own) for own in ("rmse", "delta"))
        print_row(label, change(rounds, engine, JOINTS), *distances, cost(rounds[1], engine))


def tossed_cube(folder: Path) -> None:
    rounds = stock_and_fitted("cube-toss", folder)
    print_header("MuJoCo's fit in", "position RMSE, m", "rotation RMSE, rad", "cost over MuJoCo's")
    for engine, name in ENGINES.items():
        errors = (change(rounds, engine, part) for part in rounds[0]["rankings"])
        print_row(name, *errors, cost(rounds[1], engine))


def cube_fits(folder: Path) -> None:
    robot, out = gapmeter.get_dataset("cube-toss", folder), folder / "compared"
    splits = [folder / "train", "--holdout", folder / "holdout", "--out", out]
    sims = [word for engine in FITTED_IN for word in ("--sim", engine)]
    comparison = run_gapmeter("compare", robot, *splits, *sims, "--fit").output
    rounds = [comparison["fitted"]]
    print_header("fitted in", "position RMSE, m", "rotation RMSE, rad", "friction", "inertia")
    for engine in FITTED_IN:
        fitted = comparison["fits"][engine]["parameters"]
        [inertia] = (own["value"] for key, own in fitted.items() if key.endswith("inertia_scale"))
        print_row(
            ENGINES[engine],
            *(change(rounds, engine, part) for part in rounds[0]["rankings"]),
            f"{fitted['contact.friction']['value']:.3f}",
            f"{inertia:.2f}×",
        )
    print_authors_metric(folder)


def print_authors_metric(folder: Path) -> None:
    splits = [
        [authors_start(toss) for toss in gapmeter.load_runs(folder / split)]
        for split in ("train", "holdout")
    ]
    holdout = {}
    print_header(*HEADER)
    for engine in FITTED_IN:
        options = {"sim": engine, "params": folder / "compared" / engine / "params.toml"}
        scores = [authors_metric(gapmeter.gap(folder / "robot.toml", s, **options)) for s in splits]
        holdout[engine] = scores[1]
        whole = np.average(scores, axis=0, weights=list(map(len, splits)))
        cells = (f"{percent:.1f} / {angle:.1f}" for percent, angle in (scores[1], whole))
        print_row(f"{ENGINES[engine]}, fitted here", *cells)
    print_quote(
        "On {} held-out cube tosses it reaches {:.1f}% and {:.1f}°, where the best published "
        "figures, on all 550, are {}% and {}°".format(len(splits[1]), *holdout["mujoco"], *DRAKE)
    )


def main() -> None:
    sets = {
        "go2-chirps": partial(joints, "go2-chirps", "hung Go2"),
        "tx40": partial(joints, "tx40", "TX40"),
        "cube-toss": tossed_cube,
        "cube-fits": cube_fits,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sets)
    parser.add_argument("--out", type=Path, help="keep the sets, fits and reports here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            sets[name]((arguments.out or Path(scratch)) / name)


if __name__ == "__main__":
    main()
