"""Solver settings, which are parameters called `engine.<name>.<setting>`.

Each engine reads its own and passes over the others'. See docs/contact.md.
"""

import math
from typing import NamedTuple


class Setting(NamedTuple):
    """`default` is for a URDF. An MJCF has its own value for each of MuJoCo's."""

    default: float
    lowest: float = 0.0
    highest: float = math.inf
    unit: str = ""


SETTINGS = {
    # MuJoCo's own pyramidal cone and impratio of 1 let a loaded foot creep.
    "mujoco.elliptic_cone": Setting(1, 0, 1),
    "mujoco.impratio": Setting(100, 1e-3),
    "mujoco.noslip_iterations": Setting(0, 0, 1000),
    # These five can undo what makes MuJoCo agree with the other engines.
    "mujoco.solver_iterations": Setting(100, 1, 100_000),
    "mujoco.line_search_iterations": Setting(50, 1, 100_000),
    "mujoco.implicit_damping": Setting(1, 0, 1),
    "mujoco.hard_contact": Setting(1, 0, 1),
    "mujoco.sticking_friction": Setting(1, 0, 1),
    # PyBullet's own are 0.04, 1, 50 and 1e-7. Heavy rotors on light links need the iterations.
    "pybullet.link_damping": Setting(0, unit="1/s"),
    "pybullet.inertia_from_shapes": Setting(0, 0, 1),
    "pybullet.solver_iterations": Setting(2000, 1, 100_000),
    "pybullet.solver_tolerance": Setting(1e-8, unit="m²/s²"),
}
