"""Reads an MJCF's own actuators: as numbers for the actuator law, or as left to MuJoCo."""

import math
from collections.abc import Collection

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.loading.scene import undo_defaults
from gapmeter.simulators.model.mechanism import Actuator, Drive
from gapmeter.simulators.model.mujoco_models import (
    ON_JOINTS,
    is_on,
    is_switched_on,
    moved_dofs,
    plain_joints,
)

_Dyn, _Gain, _Bias = mujoco.mjtDyn, mujoco.mjtGain, mujoco.mjtBias
_NO_RANGE = (-math.inf, math.inf)
# A new actuator takes these from the file's defaults, which must have no say.
_INHERITED = (
    *("gainprm", "gaintype", "biasprm", "dyntype", "gear", "damping", "armature", "group"),
    *("actdim", "actlimited", "actrange", "ctrlrange", "ctrlspec", "inheritrange"),
    *("delay", "nsample"),
)


def has_damping_ratio(spec: mujoco.MjSpec) -> bool:
    """Until it is compiled, a servo holds its `dampratio` as a positive number in place of −kv."""
    return any(a.biastype == _Bias.mjBIAS_AFFINE and a.biasprm[2] > 0 for a in spec.actuators)


def resolve_damping_ratios(spec: mujoco.MjSpec) -> None:
    """MuJoCo derives kv from the inertia that a joint feels, which holding the base changes."""
    if has_damping_ratio(spec):
        for actuator, bias in zip(spec.actuators, spec.compile().actuator_biasprm, strict=True):
            actuator.biasprm[2] = bias[2]


def describe_actuators(model: mujoco.MjModel) -> tuple[Actuator, ...]:
    """The actuators that are switched on and move a hinge or a slider."""
    places = {int(model.jnt_dofadr[joint]): i for i, joint in enumerate(plain_joints(model))}
    actuators = []
    for index, dofs in enumerate(moved_dofs(model)):
        joints = tuple(places[dof] for dof in dofs if dof in places)
        if not (joints and is_switched_on(model, index)):
            continue
        is_on_joint = model.actuator_trntype[index] in ON_JOINTS
        command, scale = _command(model, index) if is_on_joint else (None, 1.0)
        is_native = not (is_on_joint and _fit_the_law(model, model.actuator_trnid[index, 0]))
        actuators.append(
            Actuator(
                index=index,
                name=model.actuator(index).name,
                joints=joints,
                command=command,
                scale=scale,
                control_range=_control_range(model, index),
                delay=_delay(model, index),
                is_native=is_native,
                has_gains=_is_affine(model, index) and bool(_bias(model, index)[1:].any()),
            )
        )
    return tuple(actuators)


def describe_drive(model: mujoco.MjModel, joint: int) -> Drive:
    """Sum a joint's actuators into one PD law, or give only their range if they do not fit one."""
    actuators = _switched_on(model, joint)
    ranges = [_torque_range(model, actuator) for actuator in actuators]
    own_range = np.sum(ranges, axis=0) if ranges else np.array(_NO_RANGE)
    torque = own_range
    if model.jnt_actfrclimited[joint]:
        torque = np.clip(torque, *model.jnt_actfrcrange[joint])
    if not _fit_the_law(model, joint):
        return Drive(*torque.tolist())
    gears = model.actuator_gear[actuators, 0]
    biases = np.array([_bias(model, actuator) for actuator in actuators]).reshape(-1, 3)
    kp, kd = -(gears**2) @ biases[:, 1:]
    # The law adds the bias after its limit, and MuJoCo before.
    bias = float(gears @ biases[:, 0])
    filtered = [a for a in actuators if model.actuator_dyntype[a] != _Dyn.mjDYN_NONE.value]
    return Drive(
        lowest_torque=float(torque[0] - bias),
        highest_torque=float(torque[1] - bias),
        kp=float(kp) if kp > 0 else None,
        kd=float(kd) if kd > 0 else None,
        delay=max((_delay(model, actuator) for actuator in actuators), default=0.0),
        bias=bias,
        target_filter=float(model.actuator_dynprm[filtered, 0].sum()),
        own_range=tuple((own_range - bias).tolist()),
        filters_late=not model.actuator_actearly[filtered].all(),
    )


def actuators_on(model: mujoco.MjModel, joint: int) -> list[int]:
    is_direct = np.isin(model.actuator_trntype, ON_JOINTS)
    actuators: list[int] = np.flatnonzero(
        is_direct & (model.actuator_trnid[:, 0] == joint)
    ).tolist()
    return actuators


def _switched_on(model: mujoco.MjModel, joint: int) -> list[int]:
    return [actuator for actuator in actuators_on(model, joint) if is_switched_on(model, actuator)]


def _fit_the_law(model: mujoco.MjModel, joint: int) -> bool:
    """Whether all of a joint's actuators add up to one PD law with one limit and one delay."""
    actuators = _switched_on(model, joint)
    commands = {_command(model, actuator)[0] for actuator in actuators}
    return (
        all(_is_plain(model, actuator) for actuator in actuators)
        and len(commands) == len(actuators)
        and len({_delay(model, actuator) for actuator in actuators}) <= 1
        and (len(actuators) == 1 or not model.actuator_forcelimited[actuators].any())
    )


def _is_plain(model: mujoco.MjModel, index: int) -> bool:
    """Whether it is a motor or a servo with constant gains, and at most a filter on its target."""
    is_filtered = (
        model.actuator_dyntype[index] == _Dyn.mjDYN_FILTEREXACT.value
        and _command(model, index)[0] == "target"
        and not model.actuator_actlimited[index]
    )
    return bool(
        _is_affine(model, index)
        and (model.actuator_dyntype[index] == _Dyn.mjDYN_NONE.value or is_filtered)
        and (_bias(model, index)[1:] <= 0).all()
        and model.actuator_gainprm[index, 0] * model.actuator_gear[index, 0] != 0
        and not model.actuator_dampingpoly[index].any()
    )


def _is_affine(model: mujoco.MjModel, index: int) -> bool:
    return bool(
        model.actuator_gaintype[index] == _Gain.mjGAIN_FIXED.value
        and model.actuator_biastype[index] in (_Bias.mjBIAS_NONE.value, _Bias.mjBIAS_AFFINE.value)
        and model.actuator_plugin[index] < 0
    )


def _bias(model: mujoco.MjModel, index: int) -> Floats:
    is_affine = model.actuator_biastype[index] == _Bias.mjBIAS_AFFINE.value
    bias: Floats = model.actuator_biasprm[index, :3] * is_affine
    return bias


def _command(model: mujoco.MjModel, index: int) -> tuple[str, float]:
    """The joint's command that its control stands for, and the control for one SI unit of that."""
    gain, gear = model.actuator_gainprm[index, 0], model.actuator_gear[index, 0]
    if not (_is_affine(model, index) and gain and gear):
        return "target", float(gear)
    _, stiffness, damping = -_bias(model, index)
    integrates = model.actuator_dyntype[index] == _Dyn.mjDYN_INTEGRATOR.value
    if stiffness:
        return "target_velocity" if integrates else "target", float(gear * stiffness / gain)
    if damping:
        return "target_velocity", float(gear * damping / gain)
    return "feedforward", float(1 / (gear * gain))


def _control_range(model: mujoco.MjModel, index: int) -> tuple[float, float]:
    control = model.actuator_ctrladr[index]
    clamps = model.actuator_ctrlnum[index] and is_on(model, mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    if not (clamps and model.actuator_ctrllimited[control]):
        return _NO_RANGE
    low, high = model.actuator_ctrlrange[control].tolist()
    return low, high


def _delay(model: mujoco.MjModel, index: int) -> float:
    """With no interpolation, MuJoCo reads a whole number of steps back."""
    samples, interpolation = model.actuator_history[index]
    steps = model.actuator_delay[index] / model.opt.timestep
    if not interpolation and (steps % 1 > 1e-9 or steps > samples):
        return float(min(math.ceil(steps - 1e-9), samples) * model.opt.timestep)
    return float(min(model.actuator_delay[index], samples * model.opt.timestep))


def _torque_range(model: mujoco.MjModel, index: int) -> Floats:
    force = np.array(_NO_RANGE)
    is_motor = _is_affine(model, index) and not _bias(model, index).any()
    gain, gear = model.actuator_gainprm[index, 0], model.actuator_gear[index, 0]
    if is_motor and gain and model.actuator_dyntype[index] != _Dyn.mjDYN_INTEGRATOR.value:
        force = np.sort(np.multiply(_control_range(model, index), gain))
    if model.actuator_forcelimited[index]:
        force = np.clip(force, *model.actuator_forcerange[index])
    return np.sort(force * gear) if gear else np.zeros(2)


def use_blank_servos(spec: mujoco.MjSpec, kept: Collection[int]) -> None:
    """Replace the actuators, except those at the places `kept`, with one idle servo per joint.

    The engine sets each up to give control + biasprm[1] × position + biasprm[2] × velocity, within
    its force range. They come after the kept actuators.
    """
    for index, actuator in enumerate(spec.actuators):
        if index not in kept:
            spec.delete(actuator)
            continue
        actuator.delay = actuator.nsample = 0  # Its control comes already delayed.
        if actuator.trntype.value in ON_JOINTS:
            actuator.armature = actuator.damping[0] = 0  # The joint's parameters hold these.
    empty = mujoco.MjSpec()
    plain = empty.add_actuator()
    for joint in (joint for joint in spec.joints if joint.type != mujoco.mjtJoint.mjJNT_BALL):
        servo = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        undo_defaults(servo, plain, _INHERITED)
        servo.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        servo.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        servo.forcelimited, servo.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, (-1, 1)
