"""A trial as a strip of stick figures, each over the pose that the clip has then."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from judging import states_of
from laikago_model import Floats, Legs
from reference import RATE, Reference, heading_of

_MOMENTS = 8
# From the world to the page: seen from ahead and to the right, and a little from above.
_VIEW = Rotation.from_euler("zx", [-25, -70], degrees=True).as_matrix()[:2].T
_CLIP, _RUN = {"color": "0.72", "lw": 5}, {"color": "tab:blue", "lw": 1.8}


def _sticks(legs: Legs, position: Floats, quaternion: Floats, angles: Floats) -> list[Floats]:
    turn, points = Rotation.from_quat(quaternion, scalar_first=True), legs.skeleton(angles)
    return [(position + turn.apply(line)) @ _VIEW for line in (*points, points[[0, 1, 3, 2, 0], 0])]


def draw(run: Any, reference: Reference, path: Path) -> None:
    state, legs = states_of(run), Legs()
    steps, pose = np.arange(len(state.pose)), state.pose[:, 0]
    now, figure = reference.at(steps), Figure((10, 5.6), layout="constrained")
    grid = figure.add_gridspec(3, _MOMENTS // 2)
    for place, step in enumerate(np.linspace(0, steps[-1], _MOMENTS + 2)[1:-1].astype(int)):
        axes, under = figure.add_subplot(grid[place]), now.position[step] * [1, 1, 0]
        floor = 0.4 * np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]]) @ _VIEW
        axes.fill(*floor.T, color="0.95")
        for style, (position, *rest) in (
            (_CLIP, (now.position[step], now.quaternion[step], now.angles[step])),
            (_RUN, (pose[step, :3], pose[step, 3:], state.position[step])),
        ):
            for line in _sticks(legs, position - under, *rest):
                axes.plot(*line.T, solid_capstyle="round", **style)
        axes.set(xlim=(-0.65, 0.65), ylim=(-0.2, 0.65), aspect=1, title=f"{step / RATE:.1f} s")
        axes.set_axis_off()
    headings = now.heading, heading_of(Rotation.from_quat(pose[:, 3:], scalar_first=True))
    curves = {
        "height, m": (now.position[:, 2], pose[:, 2]),
        "heading, rad": tuple(map(np.unwrap, headings)),
    }
    for place, (label, (wanted, own)) in enumerate(curves.items()):
        axes = figure.add_subplot(grid[2, 2 * place : 2 * place + 2], xlabel="s", ylabel=label)
        axes.plot(steps / RATE, wanted, label="clip", **_CLIP)
        axes.plot(steps / RATE, own, label="simulated run", **_RUN)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)
