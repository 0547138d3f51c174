"""Draws the README's picture from a go2-chirps folder that fit_datasets.py --out has kept."""

import argparse
from dataclasses import replace
from pathlib import Path

import gapmeter
from gapmeter.reports.plots import trace_plot

ONE_LEG = slice(0, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("png", type=Path)
    arguments = parser.parse_args()
    folder, runs = arguments.folder, {}
    for label, params in (("before", None), ("after", folder / "fitted/params.toml")):
        gap = gapmeter.gap(folder / "robot.toml", folder / "holdout", params=params)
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
    arguments.png.write_bytes(trace_plot(runs, dict.fromkeys(gap.joints, "rad"), close_up=True))


if __name__ == "__main__":
    main()
