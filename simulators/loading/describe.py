"""Reads a compiled MuJoCo model into the Mechanism's engine-neutral parts."""

import mujoco
import numpy as np

from gapmeter.simulators.loading.actuators import actuators_on, describe_drive
from gapmeter.simulators.model.mechanism import (
    BALL_JOINTS,
    EQUALITIES,
    GRAVCOMP,
    Frame,
    Joint,
    Link,
)
from gapmeter.simulators.model.mujoco_models import is_on, plain_joints, read_inertial

_Off = mujoco.mjtDisableBit


def describe_links(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[Link, ...]:
    return tuple(
        Link(
            name=model.body(body).name,
            parent=int(model.body_parentid[body]) - 1,
            position=data.xpos[body].copy(),
            rotation=data.xmat[body].reshape(3, 3).copy(),
            inertial=read_inertial(model, data, body),
        )
        for body in range(1, model.nbody)
    )


def describe_frames(
    model: mujoco.MjModel, data: mujoco.MjData, links: tuple[Link, ...]
) -> dict[str, Frame]:
    sites = {
        model.site(site).name: Frame(
            int(model.site_bodyid[site]) - 1,
            data.site_xpos[site].copy(),
            data.site_xmat[site].reshape(3, 3).copy(),
        )
        for site in range(model.nsite)
        if model.site(site).name and model.site_bodyid[site] > 0
    }
    return sites | {
        link.name: Frame(index, link.position, link.rotation) for index, link in enumerate(links)
    }


def describe_joints(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[Joint, ...]:
    joints, dofs = [], model.jnt_dofadr[plain_joints(model)].tolist()
    for index in plain_joints(model):
        actuators = actuators_on(model, index)
        dof, place = model.jnt_dofadr[index], model.jnt_qposadr[index]
        # An actuator's own armature and damping act on the joint through its gear.
        geared = model.actuator_gear[actuators, 0] ** 2
        armature = model.dof_armature[dof] + geared @ model.actuator_armature[actuators]
        damping = model.dof_damping[dof] + geared @ model.actuator_damping[actuators]
        limited = model.jnt_limited[index] and is_on(model, _Off.mjDSBL_LIMIT)
        low, high = model.jnt_range[index]
        joints.append(
            Joint(
                name=model.joint(index).name,
                link=int(model.jnt_bodyid[index]) - 1,
                parent=_parent(model, dof, dofs),
                slides=bool(model.jnt_type[index] == mujoco.mjtJoint.mjJNT_SLIDE.value),
                anchor=data.xanchor[index].copy(),
                axis=data.xaxis[index].copy(),
                reference=float(model.qpos0[place]),
                limits=(float(low), float(high)) if limited else None,
                armature=float(armature),
                damping=float(damping) * is_on(model, _Off.mjDSBL_DAMPER),
                friction=float(model.dof_frictionloss[dof])
                * is_on(model, _Off.mjDSBL_FRICTIONLOSS),
                stiffness=float(model.jnt_stiffness[index]) * is_on(model, _Off.mjDSBL_SPRING),
                spring_reference=float(model.qpos_spring[place]),
                drive=describe_drive(model, index),
            )
        )
    return tuple(joints)


def describe_gravity(model: mujoco.MjModel) -> tuple[float, ...]:
    return tuple(float(g) * is_on(model, _Off.mjDSBL_GRAVITY) for g in model.opt.gravity)


def describe_couplings(model: mujoco.MjModel) -> dict[int, tuple[int, float, float]]:
    """The linear part of each joint equality, which is all of a URDF's <mimic>."""
    couplings, joints = {}, plain_joints(model)
    is_joint = model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value
    for index in np.flatnonzero(is_joint & (model.eq_obj2id >= 0) & (model.eq_active0 != 0)):
        follower, leader = int(model.eq_obj1id[index]), int(model.eq_obj2id[index])
        offset, factor = model.eq_data[index, :2]
        offset += model.qpos0[model.jnt_qposadr[[follower, leader]]] @ [1, -factor]
        couplings[joints.index(follower)] = joints.index(leader), float(offset), float(factor)
    return couplings


def describe_features(model: mujoco.MjModel) -> dict[str, str]:
    """What moves the model besides its tree, each with an example that the user can look up."""
    features = {}
    if model.ntendon:
        features["tendons"] = model.tendon(0).name or "the first <tendon>"
    if model.neq:
        coupled = model.eq_type[0] == mujoco.mjtEq.mjEQ_JOINT.value
        example = model.joint(model.eq_obj1id[0]).name if coupled else model.equality(0).name
        features[EQUALITIES] = example or "the first <equality>"
    if (is_ball := model.jnt_type == mujoco.mjtJoint.mjJNT_BALL.value).any():
        features[BALL_JOINTS] = model.joint(is_ball.argmax()).name
    if model.body_gravcomp.any():
        features[GRAVCOMP] = model.body(model.body_gravcomp.argmax()).name
    if model.opt.density or model.opt.viscosity:
        features["fluid forces"] = "<option>"
    nonlinear = model.dof_dampingpoly.any(axis=1)[model.jnt_dofadr]
    nonlinear |= model.jnt_stiffnesspoly.any(axis=1)
    if nonlinear.any():
        features["nonlinear springs or dampers"] = model.joint(nonlinear.argmax()).name
    if model.actuator_dampingpoly.any():
        features["nonlinear springs or dampers"] = "an actuator's damping"
    if model.nplastic:
        features["yielding springs"] = "springyield"
    if model.nflex:
        features["flexes"] = "<deformable> or <flexcomp>"
    if model.nplugin:
        features["plugins"] = "<extension>"
    return features


def _parent(model: mujoco.MjModel, dof: int, dofs: list[int]) -> int:
    """The nearest hinge or slider towards the world. A ball joint counts as welded."""
    while (dof := int(model.dof_parentid[dof])) >= 0:
        if dof in dofs:
            return dofs.index(dof)
    return -1
