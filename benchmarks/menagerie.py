"""Each MuJoCo Menagerie model with position servos, replayed on a synthetic log of itself.

The models are read from the folder `menagerie` under GAPMETER_DATA. Their meshes are not needed.
"""

import os
import statistics
import sys
from pathlib import Path

import gapmeter

from harness import print_header, print_row, scientific

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import own_logs
import rigs

ENGINES = {"MuJoCo": "mujoco", "PyBullet": "pybullet", "DART": "dart"}
CLOSE = 0.001


def delta(path: Path, run: gapmeter.Recording, sim: str) -> float | None:
    """None if the engine refuses the model."""
    try:
        return gapmeter.gap(path, run, base="fixed", sim=sim).delta
    except gapmeter.InputError:
        return None


def main() -> None:
    paths = [Path(os.environ["GAPMETER_DATA"], "menagerie", name) for name in own_logs.MENAGERIE]
    runs = [rigs.recording(own_logs.own_log(own_logs.held_model(path))) for path in paths]
    print_header(f"of {len(paths)} models", "run", f"Δ under {CLOSE} rad", "median Δ", "largest Δ")
    for name, sim in ENGINES.items():
        found = [delta(path, run, sim) for path, run in zip(paths, runs, strict=True)]
        deltas = [value for value in found if value is not None]
        # Below this, a figure is rounding, which differs between machines.
        figures = (max(figure(deltas), 1e-6) for figure in (statistics.median, max))
        cells = [f"{'under ' * (value == 1e-6)}{scientific(value, 1)}" for value in figures]
        print_row(name, len(deltas), sum(value < CLOSE for value in deltas), *cells)


if __name__ == "__main__":
    main()
