"""`gapmeter ablate` on two public sets of logs: the tables of docs/ablate.md."""

import argparse
import tempfile
from pathlib import Path

import gapmeter

from harness import print_header, print_row, run_gapmeter

LOGS = ("go2-chirps", "so101")


def open_loop(name: str, folder: Path) -> None:
    robot = gapmeter.get_dataset(name, folder)
    measured = run_gapmeter("ablate", robot, folder / "train", "--holdout", folder / "holdout")
    study = measured.output["open_loop"]
    actions = {item["group"]: item["action"] for item in measured.output["advice"]}
    print(
        f"\n{name}: {study['stock']['rmse']:.3g} → {study['full']['rmse']:.3g} rad, "
        f"{measured.cpu_seconds:.0f} s of CPU\n"
    )
    print_header("group", "without", "rise (95%)", "alone", "advice")
    for item in (item for item in study["groups"] if not item["untested"]):
        rise = item["rise"]
        interval = f" ({rise['low']:.2g} to {rise['high']:.2g})" if item["fitted"] else ""
        print_row(
            item["group"],
            f"{item['without']['rmse']:.3g}",
            f"{rise['size']:.2g}{interval}",
            f"{item['alone']['rmse']:.3g}",
            actions[item["group"]],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=LOGS)
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().names:
            open_loop(name, Path(scratch) / name)


if __name__ == "__main__":
    main()
