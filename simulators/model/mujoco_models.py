"""What the loader, the MuJoCo engine and a user's own MjModel all need of a compiled model."""

import mujoco

from gapmeter.simulators.model.mechanism import Mechanism

ON_JOINTS = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
# Those that `opt.disableactuator` can switch off.
ACTUATOR_GROUPS = range(31)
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


def let_parameters_act(model: mujoco.MjModel) -> None:
    """What a file switches off is zero in the Mechanism, so a parameter can still set it."""
    off = int(model.opt.disableflags)
    if off & _Off.mjDSBL_CONSTRAINT.value:
        off |= _Off.mjDSBL_LIMIT.value | _Off.mjDSBL_EQUALITY.value | _Off.mjDSBL_CONTACT.value
    for flag in (
        _Off.mjDSBL_CONSTRAINT,
        _Off.mjDSBL_FRICTIONLOSS,
        _Off.mjDSBL_DAMPER,
        _Off.mjDSBL_EULERDAMP,
        _Off.mjDSBL_GRAVITY,
    ):
        off &= ~flag.value
    model.opt.disableflags = off


def links_of_bodies(mechanism: Mechanism, model: mujoco.MjModel) -> dict[int, list[int]]:
    """The links that each body was fused from, its own first. A URDF's fixed links are fused."""
    bodies: list[int] = []
    links: dict[int, list[int]] = {}
    unnamed = (body for body in range(1, model.nbody) if not model.body(body).name)
    for index, link in enumerate(mechanism.links):
        body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, link.name)
        body = next(unnamed, -1) if body < 0 else body
        bodies.append(body if body >= 0 or link.parent < 0 else bodies[link.parent])
        if bodies[-1] > 0:
            links.setdefault(bodies[-1], []).append(index)
    return links
