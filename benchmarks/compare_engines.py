"""`gapmeter compare --fit` on the hung Go2 and on the cube: the docs' three-engine tables."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import gapmeter

from cube_metric import authors_metric
from cube_published import authors_start
from harness import print_header, print_row, run_gapmeter

# On the Go2 model choice keeps no term, so it is spared the slow engines.
SETS = {"go2-chirps": ["--no-model-choice"], "cube-toss": []}


def engine_table(name: str, comparison: dict) -> None:
    stock, fitted = comparison["stock"]["engines"], comparison["fitted"]["engines"]
    parts = next(iter(stock.values()))["parts"]
    titles = [f"{part} RMSE, {figures['unit']}" for part, figures in parts.items()]
    print_header(name, *titles, "cost over MuJoCo's", "its fit's time over MuJoCo's")
    for engine, after in fitted.items():
        changes = (
            f"{stock[engine]['parts'][part]['rmse']:.3g} → {after['parts'][part]['rmse']:.3g}"
            for part in parts
        )
        seconds = [comparison["fits"][which]["seconds"] for which in (engine, "mujoco")]
        cost = after["cost"] / fitted["mujoco"]["cost"]
        print_row(engine, *changes, f"{cost:.1f}×", f"{seconds[0] / seconds[1]:.1f}×")
    print(f"\nWinner: {comparison['winner'] or 'no clear one'}\n")
    print_header("fitted in, run in", *fitted)
    for source in fitted:
        row = [cell for cell in comparison["transfer"] if cell["fitted_in"] == source]
        print_row(
            source, *(" / ".join(f"{x['rmse']:.3g}" for x in c["parts"].values()) for c in row)
        )
    print()


def cube_table(folder: Path, engines: list[str]) -> None:
    splits = [
        [authors_start(toss) for toss in gapmeter.load_runs(folder / split)]
        for split in ("train", "holdout")
    ]
    print_header("authors' metric, % / °", "110 holdout tosses", "all 550")
    for engine in engines:
        options = {"sim": engine, "params": folder / "compared" / engine / "params.toml"}
        scores = [authors_metric(gapmeter.gap(folder / "robot.toml", s, **options)) for s in splits]
        whole = np.average(scores, axis=0, weights=list(map(len, splits)))
        print_row(
            engine, *(f"{percent:.1f} / {angle:.1f}" for percent, angle in (scores[1], whole))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=SETS)
    parser.add_argument("--out", type=Path, help="keep the sets, fits and reports here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            folder = (arguments.out or Path(scratch)) / name
            robot, out = gapmeter.get_dataset(name, folder), folder / "compared"
            splits = [folder / "train", "--holdout", folder / "holdout"]
            result = run_gapmeter(
                "compare", robot, *splits, "--fit", "--out", out, *SETS[name]
            ).output
            (out / "comparison.json").write_text(json.dumps(result))
            engine_table(name, result)
            if name == "cube-toss":
                cube_table(folder, result["simulators"])


if __name__ == "__main__":
    main()
