"""What the loader, the MuJoCo engine and a user's own MjModel all need of a compiled model."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.simulators.model.inertial import Inertial, principal_axes
from gapmeter.simulators.model.mechanism import Link, Mechanism, fused_links

ON_JOINTS = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
# Those that `opt.disableactuator` can switch off.
ACTUATOR_GROUPS = range(31)
# The fields of `model.opt` that are the parameters `engine.mujoco.<value>`.
SOLVER_OPTIONS = {
    "cone": "elliptic_cone",
    "impratio": "impratio",
    "noslip_iterations": "noslip_iterations",
    "iterations": "solver_iterations",
    "ls_iterations": "line_search_iterations",
}
_Off = mujoco.mjtDisableBit


def is_switched_on(model: mujoco.MjModel, actuator: int) -> bool:
    group = int(model.actuator_group[actuator])
    return not (group in ACTUATOR_GROUPS and model.opt.disableactuator >> group & 1)


def is_on(model: mujoco.MjModel, flag: mujoco.mjtDisableBit) -> bool:
    off = int(model.opt.disableflags)
    is_constraint = flag in (_Off.mjDSBL_LIMIT, _Off.mjDSBL_FRICTIONLOSS)
    return not (off & flag.value or (is_constraint and off & _Off.mjDSBL_CONSTRAINT.value))


def plain_joints(model: mujoco.MjModel) -> list[int]:
    """The hinges and sliders, which are a Mechanism's joints, in its order."""
    kinds = mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value
    return [joint for joint in range(model.njnt) if model.jnt_type[joint] in kinds]


def enable_fitted_physics(model: mujoco.MjModel) -> None:
    """Switch on what parameters act through. What the file had off is zero in the Mechanism."""
    off = int(model.opt.disableflags)
    if off & _Off.mjDSBL_CONSTRAINT.value:
        off |= _Off.mjDSBL_LIMIT.value | _Off.mjDSBL_EQUALITY.value | _Off.mjDSBL_CONTACT.value
    for name in ("CONSTRAINT", "FRICTIONLOSS", "DAMPER", "EULERDAMP", "GRAVITY"):
        off &= ~getattr(_Off, f"mjDSBL_{name}").value
    model.opt.disableflags = off


def joint_addresses(mechanism: Mechanism, model: mujoco.MjModel) -> tuple[Ints, Ints]:
    """Where the mechanism's joints are in the model's `qpos`, and in its `qvel`."""
    joints = [model.joint(name).id for name in mechanism.joint_names]
    return model.jnt_qposadr[joints], model.jnt_dofadr[joints]


def enable_limits(model: mujoco.MjModel) -> None:
    """Let a joint be given a stop, and keep off the limits that the file's flag turned off."""
    if not is_on(model, _Off.mjDSBL_LIMIT):
        model.jnt_limited[:], model.tendon_limited[:] = 0, 0
        model.opt.disableflags &= ~_Off.mjDSBL_LIMIT.value


def joint_ranges(model: mujoco.MjModel) -> Floats:
    """The range of each hinge and slider, (joints, 2), infinite where it has none."""
    joints = plain_joints(model)
    return np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf])


def links_of_bodies(mechanism: Mechanism, model: mujoco.MjModel) -> dict[int, list[int]]:
    """The links that each body stands for, its own first."""
    named = {model.body(body).name: body for body in range(1, model.nbody)}
    unnamed = (body for body in range(1, model.nbody) if not model.body(body).name)
    bodies = [named.get(link.name) or next(unnamed, None) for link in mechanism.links]
    return fused_links(mechanism, bodies)


def body_inertial(link: Link, inertial: Inertial) -> dict[str, Any]:
    """An inertial in world axes as the fields `body_<key>` of the link's body."""
    moments, axes = principal_axes(inertial.inertia)
    moments[2] = min(moments[2], moments[0] + moments[1])  # Rounding can push a flat body past it.
    center, orientation = link.rotation.T @ (inertial.center - link.position), np.empty(4)
    mujoco.mju_mat2Quat(orientation, (link.rotation.T @ axes).ravel())
    return {"mass": inertial.mass, "inertia": moments, "ipos": center, "iquat": orientation}


def read_inertial(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> Inertial:
    """A body's inertial in world axes, at the pose of `data`."""
    axes, mass = data.ximat[body].reshape(3, 3), float(model.body_mass[body])
    # MuJoCo leaves a massless body's centre anywhere. A payload belongs at its origin.
    center = data.xipos[body] if mass else data.xpos[body]
    return Inertial(mass, center.copy(), axes @ np.diag(model.body_inertia[body]) @ axes.T)


def colliding_geoms_of(model: mujoco.MjModel, body: int) -> list[int]:
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    geoms: list[int] = np.flatnonzero(collides & (model.geom_bodyid == body)).tolist()
    return geoms


def pair_row(model: mujoco.MjModel, first: int, second: int) -> int | None:
    """Which of the model's <pair>s has these two geoms."""
    one, other = model.pair_geom1, model.pair_geom2
    rows = np.flatnonzero((one == first) & (other == second) | (one == second) & (other == first))
    return int(rows[0]) if len(rows) else None


def moved_dofs(model: mujoco.MjModel) -> Iterator[list[int]]:
    """The degrees of freedom that each actuator moves.

    A lever arm may happen to be zero in the file's own pose, so they are found near that pose.
    """
    data = mujoco.MjData(model)
    mujoco.mj_integratePos(model, data.qpos, np.sin(1.0 + np.arange(model.nv)), 0.01)
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
        stage(model, data)
    for first, count in zip(model.actuator_outadr, model.actuator_outnum, strict=True):
        rows = zip(data.moment_rowadr[first:][:count], data.moment_rownnz[first:], strict=False)
        yield list(dict.fromkeys(int(dof) for at, n in rows for dof in data.moment_colind[at:][:n]))


def bodies_beyond(model: mujoco.MjModel) -> Floats:
    """(dofs, bodies): 1 where that degree of freedom moves that body."""
    is_within = np.eye(model.nbody)
    for body in range(model.nbody - 1, 0, -1):
        is_within[model.body_parentid[body]] += is_within[body]
    beyond: Floats = is_within[model.dof_bodyid]
    return beyond


def contact_torque(beyond: Floats, cdof: Floats, cfrc_ext: Floats) -> Floats:
    """What contacts and closed chains exert at each degree of freedom, for any number of lanes.

    `qfrc_constraint` would not do, as it also has the joint's own friction and limit.
    """
    torque: Floats = np.vecdot(cdof, beyond @ cfrc_ext)
    return torque
