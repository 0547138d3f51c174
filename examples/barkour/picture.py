"""Draws one simulated run from the side: over the A-frame, and over the board."""

import argparse
from pathlib import Path

import mujoco
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import gapmeter

HERE = Path(__file__).parent
RAMP_FOOT, RAMP_END = 4.0 - 1.55j, 1.15 - 3.55j
BASE = ("x", "y", "z", "qw", "qx", "qy", "qz")


def skeletons(run: gapmeter.Recording) -> np.ndarray:
    """(rows, legs, 3, 3): each leg's hip, knee and foot in the world."""
    model = mujoco.MjModel.from_xml_path(str(HERE / "go1.xml"))
    data, legs, rows = mujoco.MjData(model), ("FR", "RR", "FL", "RL"), []
    names = [f"base.{part}" for part in BASE]
    names += [f"{model.joint(joint).name}.position" for joint in range(1, model.njnt)]
    for data.qpos[:] in np.column_stack([run.channels[name].values for name in names]):
        mujoco.mj_kinematics(model, data)
        parts = [(f"{leg}_thigh", f"{leg}_knee", f"{leg}_foot") for leg in legs]
        rows.append(
            np.array([[data.body(a).xpos, *(data.site(x).xpos for x in b)] for a, *b in parts])
        )
    return np.array(rows)


def draw(axes, points: np.ndarray, start: complex, end: complex, every: int) -> None:
    """The poses between two places, x + iy, against the distance from the first."""
    seen = (points[..., :2] @ [1, 1j] - start) * abs(end - start) / (end - start)
    middle = seen[:, :, 0].mean(axis=1)
    is_shown = (middle.real > -0.4) & (middle.real < abs(end - start) + 0.4)
    rows = np.flatnonzero(is_shown & (abs(middle.imag) < 0.3))[::every]
    for row, colour in zip(
        rows, colormaps["viridis"](np.linspace(0, 0.85, len(rows))), strict=True
    ):
        x, z = seen[row].real, points[row, ..., 2]
        axes.plot(x[:2, 0], z[:2, 0], color=colour, linewidth=7, solid_capstyle="round")
        axes.plot(x[:2].T, z[:2].T, color=colour, linewidth=1.8)
        axes.plot(x[2:].T, z[2:].T, color=colour, linewidth=1.8, alpha=0.4)
    axes.axhline(0, color="0.3", linewidth=1)
    axes.set(aspect="equal", ylabel="height, m")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", type=Path)
    parser.add_argument("png", type=Path)
    arguments = parser.parse_args()
    [trial] = gapmeter.barkour_run(HERE / "robot.toml", arguments.policy, trials=1).cases[0].trials
    points, length = skeletons(trial.recording), abs(RAMP_END - RAMP_FOOT)
    figure = Figure((10, 6), layout="constrained")
    ramp, board = figure.subplots(2, height_ratios=(1.5, 1))
    draw(ramp, points, RAMP_FOOT, RAMP_END, 22)
    ramp.fill([0, length / 2, length], [0, length / 2 * np.tan(np.pi / 6), 0], color="0.88")
    ramp.set_title(
        f"A simulated run that scores {trial.result.score:.2f}: the A-frame, every 0.44 s"
    )
    draw(board, points, 2.0 - 4.5j, 3.4 - 4.5j, 9)
    board.plot([0.5, 1], [0, 0], color="tab:red", linewidth=5, solid_capstyle="butt")
    board.set(title="The broad jump, every 0.18 s, with the board in red", xlabel="distance, m")
    figure.savefig(arguments.png, dpi=90)


if __name__ == "__main__":
    main()
