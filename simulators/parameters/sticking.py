"""The solver settings under which MuJoCo's dry friction sticks instead of creeping."""

import mujoco

from gapmeter.core.arrays import Flags
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.layout import ParameterLayout

STICKING = "engine.mujoco.sticking_friction"
STICKING_IMPEDANCE = 0.9999
DEFAULT_SOLREF = (0.02, 1.0)
DEFAULT_IMPEDANCE = (0.9, 0.95)


def _defaults(*names: str) -> dict[str, float]:
    return {f"engine.mujoco.{name}": KINDS[f"mujoco.{name}"].default for name in names}


# The fewest iterations at which MuJoCo's solver counts as converged.
CONVERGED_SOLVER = _defaults("solver_iterations", "line_search_iterations")


def creeping_joints(model: mujoco.MjModel) -> Flags:
    """Whether each degree of freedom has MuJoCo's default friction softness, which creeps."""
    default_impedance = (model.dof_solimp[:, :2] == DEFAULT_IMPEDANCE).all(axis=1)
    creeping: Flags = default_impedance & (model.dof_solref == DEFAULT_SOLREF).all(axis=1)
    return creeping


def sticking_settings(layout: ParameterLayout) -> dict[str, float]:
    """The parameters to raise for sticking. It blows up in a solver that a file stops early."""
    minimum = _defaults("sticking_friction") | CONVERGED_SOLVER | _defaults("implicit_damping")
    return {name: float(v) for name, v in minimum.items() if layout.stock[layout.index[name]] < v}
