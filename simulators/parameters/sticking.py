"""The solver settings under which MuJoCo's dry friction sticks instead of creeping."""

import pickle
from functools import lru_cache

import mujoco
import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import KINDS as LINK_KINDS
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.mechanism import Mechanism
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
STICKING_SETTINGS = (
    _defaults("sticking_friction") | CONVERGED_SOLVER | _defaults("implicit_damping")
)


def creeping_joints(model: mujoco.MjModel) -> Flags:
    """Whether each degree of freedom has MuJoCo's default friction softness, which creeps."""
    return _is_default(model.dof_solimp, model.dof_solref)


def creeping_tendons(model: mujoco.MjModel) -> Flags:
    return _is_default(model.tendon_solimp_fri, model.tendon_solref_fri)


def _is_default(solimp: Floats, solref: Floats) -> Flags:
    default_impedance = (solimp[:, :2] == DEFAULT_IMPEDANCE).all(axis=1)
    creeping: Flags = default_impedance & (solref == DEFAULT_SOLREF).all(axis=1)
    return creeping


def creep(mechanism: Mechanism, values: LaneValues, timestep: float) -> tuple[Floats, Floats]:
    """MuJoCo's soft dry friction, as two arrays of (lanes, joints).

    They are the speed that a unit of impulse gives a joint which friction holds, and the share of
    its speed that the joint loses in a step. Where friction sticks, they are 0 and 1.
    """
    armature, creeps = values["armature"], values["mujoco.sticking_friction"] < 0.5
    if not (creeps.any() and values["friction"].any()):
        return np.zeros_like(armature), np.ones_like(armature)
    is_soft, pose = _soft_joints(mechanism), mechanism.reference_pose[None]
    bodies = np.hstack([values[kind] for kind in LINK_KINDS])
    _, lanes, like = np.unique(bodies, axis=0, return_index=True, return_inverse=True)
    inertials = (lane_inertials(mechanism, values, lane) for lane in lanes)
    links = np.array([mass_and_gravity(mechanism, pose, own)[0][0] for own in inertials])[like]
    mobility = np.linalg.pinv(links + armature[..., None] * np.eye(len(is_soft)), hermitian=True)
    give = mobility.diagonal(axis1=1, axis2=2) * (1 / DEFAULT_IMPEDANCE[0] - 1)
    drag = 2 * timestep / (DEFAULT_IMPEDANCE[1] * max(DEFAULT_SOLREF[0], 2 * timestep))
    return np.where(creeps & is_soft, give, 0.0), np.where(creeps & is_soft, drag, 1.0)


@lru_cache(maxsize=4)
def _soft_joints(mechanism: Mechanism) -> Flags:
    model = pickle.loads(mechanism.mujoco_model)
    return creeping_joints(model)[[model.joint(name).dofadr[0] for name in mechanism.joint_names]]


def sticking_settings(layout: ParameterLayout) -> dict[str, float]:
    """The parameters to raise for sticking. It blows up in a solver that a file stops early."""
    return {n: float(v) for n, v in STICKING_SETTINGS.items() if layout.stock[layout.index[n]] < v}
