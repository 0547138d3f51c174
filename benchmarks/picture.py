"""Draws the README's picture: one leg of go2-chirps, before and after the default fit."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import gapmeter
from gapmeter.features.gap.plots import trace_plot

ONE_LEG = slice(0, 3)


def draw(folder: Path) -> bytes:
    robot, holdout, runs = gapmeter.get_dataset("go2-chirps", folder), folder / "holdout", {}
    fit = gapmeter.fit(robot, folder / "train", holdout=holdout)
    for label, params in (("before", None), ("after", fit.params)):
        gap = gapmeter.gap(robot, holdout, params=params)
        run = max(gap.runs, key=lambda item: item.rmse)  # The worst run, not the prettiest.
        traces = run.traces
        one_leg = replace(
            traces,
            joints=traces.joints[ONE_LEG],
            measured=traces.measured[:, ONE_LEG],
            simulated=traces.simulated[:, ONE_LEG],
        )
        runs[label] = replace(run, traces=one_leg)
    assert runs["before"].name == runs["after"].name
    return trace_plot(runs, dict.fromkeys(gap.joints, "rad"), close_up=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("png", type=Path)
    png = parser.parse_args().png
    with tempfile.TemporaryDirectory() as scratch:
        png.write_bytes(draw(Path(scratch)))


if __name__ == "__main__":
    main()
