"""Reduces a robot and its parameters to what an export target can carry, and names the rest."""

import math
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing, select
from gapmeter.features.export.result import Dropped
from gapmeter.simulators.actuators.controllers import Controllers
from gapmeter.simulators.actuators.motors import PD, VOLTAGE_SERVO, effective_gains
from gapmeter.simulators.export.exported_model import Gains
from gapmeter.simulators.export.targets import Target
from gapmeter.simulators.model.mechanism import CONTACTS, EQUALITIES, FREE_BODIES, Mechanism
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.kinds import CONTACT, KINDS
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

_GAIN_KINDS = {"kp_scale", "kd_scale", "kp_step", "kd_step", "strength"}
_MIN_MEMORY = 1e-9


@dataclass(frozen=True)
class Reduction:
    """A robot under the PD motor model, and parameters for it that the target holds in full."""

    robot: Robot
    parameters: Parameters
    kinds: frozenset[str]
    dropped: list[Dropped]
    notes: list[str]


def reduce_to_target(
    robot: Robot, vector: Floats, gains: Mapping[str, Gains], target: Target, timestep: float
) -> Reduction:
    mechanism = robot.mechanism
    dropped: list[Dropped] = []
    notes: list[str] = []
    if target.name == "urdf":
        mechanism, dropped, notes = _without_mjcf_extras(mechanism)
    if not target.lopsided_torque:
        mechanism, lopsided = _with_even_torque_ranges(mechanism)
        dropped += lopsided
    layout, kinds = ParameterLayout(mechanism), target.kinds
    values = {kind: row.copy() for kind, row in robot.layout.unpack(vector[None]).items()}
    if robot.layout.motor == VOLTAGE_SERVO:
        dropped += _fold_voltage_servo(values, mechanism, timestep)
        notes.append("the voltage servo is folded into gains, a torque limit and joint damping")
    elif robot.layout.motor != PD:
        _linearise_motor(values, robot, gains)
        dropped.append(Dropped(f"the {robot.layout.motor.name} motor model, beyond its slopes"))
    if robot.layout.motor != PD and not target.has_actuators:
        kinds |= _GAIN_KINDS  # Logged gains mean nothing in SI without these.
        factors = listing(f"{f:.4g}" for f in (values["kp_scale"] * values["strength"])[0])
        notes.append(f"your controller's kp must be the logged one times about {factors}")

    reduced: dict[str, float] = {}
    for kind, indices in layout.of_kind.items():
        row, kept, what = KINDS[kind], values[kind][0], kind
        if kind not in kinds:  # A joint loses even the model's value, as no field can hold it.
            kept = np.full(len(indices), row.default) if row.is_per_joint else layout.stock[indices]
        if kind == "delay" and target.whole_steps:
            kept, what = np.round(kept / timestep) * timestep, "delay beyond whole steps"
        names = [layout.parameters[index].name for index in indices]
        lost = ~np.isclose(kept, values[kind][0], rtol=1e-12, atol=0)
        if lost.any() and (mechanism.shapes or row.group != CONTACT):
            dropped.append(Dropped(what, tuple(_owner(names[i]) for i in np.flatnonzero(lost))))
        differs = np.flatnonzero(kept != layout.stock[indices])
        reduced |= {names[place]: float(kept[place]) for place in differs}
    rules = tuple(
        rule
        for rule in robot.conditions
        if (names := select(rule.parameter, layout.index))
        and all(layout.parameters[layout.index[name]].kind in kinds for name in names)
    )
    carrier = replace(robot, layout=layout, conditions=rules)
    return Reduction(carrier, Parameters(reduced, timestep), kinds, dropped, notes)


def around_natives(
    reduction: Reduction, gains: Mapping[str, Gains], controllers: Controllers
) -> Reduction:
    """Without the terms that only a servo of the export's own could hold."""
    layout, values = reduction.robot.layout, dict(reduction.parameters.values)
    names, lost = layout.mechanism.joint_names, dict[str, list[str]]()
    for own in compress(layout.mechanism.native_actuators, controllers["native_on"]):
        joint = names[own.joints[0]]
        kinds = ["torque_bias", "torque_limit"] * (joint not in gains)
        for kind in kinds + ["encoder_offset"] * bool(own.command):
            if values.pop(f"actuator.{joint}.{kind}", None) is not None:
                lost.setdefault(kind, []).append(joint)
    dropped = [Dropped(kind, tuple(joints)) for kind, joints in lost.items()]
    parameters = replace(reduction.parameters, values=values)
    return replace(reduction, parameters=parameters, dropped=reduction.dropped + dropped)


def with_lag_for_delay(
    reduction: Reduction, gains: Mapping[str, Gains], controllers: Controllers, timestep: float
) -> Reduction:
    """A keyframe can set a filter's state but no delay buffer, whose zeros would kick a servo.

    So each target gets a first-order filter that makes it as late on average as it was.
    """
    layout, values = reduction.robot.layout, dict(reduction.parameters.values)
    lane = layout.unpack(layout.resolve(reduction.parameters)[None], controllers)
    kept = compress(layout.mechanism.native_actuators, controllers["native_on"])
    leaders, changed = {own.joints[0] for own in kept}, []
    for index, joint in enumerate(layout.mechanism.joint_names):
        is_target = joint in gains and gains[joint].command == "target"
        if not (lane["delay"][0, index] and (is_target or index in leaders)):
            continue
        seconds = lane["target_filter"][0, index]
        steps = lane["delay"][0, index] / timestep
        steps += 1 / -math.expm1(-timestep / seconds) if seconds else 0
        values[f"actuator.{joint}.delay"] = 0.0
        if is_target and steps >= 0.5:  # A filter's output is at least a step late.
            seconds = -timestep / math.log(max(1 - 1 / steps, _MIN_MEMORY))
            values[f"actuator.{joint}.target_filter"] = (
                seconds - controllers["target_filter"][index]
            )
        changed.append(joint)
    what = "an exact delay, which kicks from a keyframe; a lag as long stands in"
    return replace(
        reduction,
        parameters=replace(reduction.parameters, values=values),
        kinds=reduction.kinds - {"delay"} if changed else reduction.kinds,
        dropped=reduction.dropped + [Dropped(what, tuple(changed))] * bool(changed),
    )


def beyond_gains(mechanism: Mechanism, controllers: Controllers) -> list[Dropped]:
    """What the model's own actuators do that a target with only gains cannot."""
    natives = list(compress(mechanism.native_actuators, controllers["native_on"]))
    own = [a for a in mechanism.actuators if controllers["own_servo"][a.joints[0]]]
    clipped = [a for a in own if a.has_gains and not a.is_native and a.control_range[1] < math.inf]
    filtered = [a for a in own if controllers["target_filter"][a.joints[0]]]
    return [
        Dropped(what, tuple(mechanism.joint_names[a.joints[0]] for a in actuators))
        for what, actuators in (
            ("the model's own actuator", natives),
            ("the range of the model's own servo", clipped),
            ("the filter of the model's own servo", filtered),
        )
        if actuators
    ]


def without_short_delays(
    layout: ParameterLayout, parameters: Parameters, timestep: float
) -> tuple[Parameters, list[Dropped]]:
    """Each delay under one step becomes none or one step, whichever is nearer."""
    vector = layout.resolve(parameters)
    rounded = {
        layout.parameters[index].name: round(vector[index] / timestep) * timestep
        for index in layout.of_kind["delay"]
        if 0 < vector[index] < timestep
    }
    dropped = [Dropped("delay under one step", tuple(map(_owner, rounded)))] * bool(rounded)
    return replace(parameters, values={**parameters.values, **rounded}), dropped


def _fold_voltage_servo(
    values: dict[str, Floats], mechanism: Mechanism, timestep: float
) -> list[Dropped]:
    """The duty cycle is a clipped PD law, and back-EMF is damping that the clip does not touch."""
    torque_a_volt = values["torque_constant"] / values["resistance"]
    full_torque = torque_a_volt * values["supply_voltage"]
    stall = full_torque * values["max_duty"]
    # These two clip the sum of both parts, which reaches twice the stall torque.
    current_limit = values["max_current"] * values["torque_constant"]
    binding = {"max_current": current_limit, "torque_limit": values["torque_limit"]}
    dropped = [
        Dropped(f"{kind} at speed", tuple(np.array(mechanism.joint_names)[binds].tolist()))
        for kind, limit in binding.items()
        if (binds := (limit < 2 * stall)[0]).any()
    ]
    values["torque_limit"] = np.minimum(stall, np.minimum(values["torque_limit"], current_limit))
    values["kp_scale"] *= full_torque * values["duty_gain"]
    values["kd_scale"] *= full_torque * values["duty_gain"]
    back_emf = values["strength"] * torque_a_volt * values["torque_constant"]
    values["damping"] += back_emf
    # Joint damping is implicit and back-EMF explicit. They differ by this much inertia.
    values["armature"] = np.maximum(values["armature"] - timestep * back_emf, 0)
    return dropped


def _linearise_motor(values: dict[str, Floats], robot: Robot, gains: Mapping[str, Gains]) -> None:
    unit = Gains("target", 1.0, 1.0)
    chosen = [gains.get(name, unit) for name in robot.mechanism.joint_names]
    kp, kd = np.array([[(item.kp, item.kd) for item in chosen]]).transpose(2, 0, 1)
    stiffness, damping = effective_gains(robot.layout.motor, kp, kd, values)
    passive = effective_gains(robot.layout.motor, kp, 0 * kd, values)[1]
    for kind, slope, gain in (("kp_scale", stiffness, kp), ("kd_scale", damping - passive, kd)):
        told = gain * values["strength"]
        np.divide(np.maximum(slope, 0), told, out=values[kind], where=told > 0)
    values["damping"] += passive


def _without_mjcf_extras(mechanism: Mechanism) -> tuple[Mechanism, list[Dropped], list[str]]:
    """Springs are taken out, so that the gap shows their cost."""
    model = pickle.loads(mechanism.mujoco_model)
    model.jnt_stiffness[:] = 0
    joints = tuple(replace(joint, stiffness=0.0) for joint in mechanism.joints)
    sprung = tuple(joint.name for joint in mechanism.joints if joint.stiffness)
    all_mimics = model.neq == len(mechanism.couplings)
    carried = (FREE_BODIES, CONTACTS, *[EQUALITIES] * all_mimics)
    features = [name for name in mechanism.features if name not in carried]
    note = f"URDF has no {listing(features)}; they are left out of the file, but not of its gap"
    plain = replace(mechanism, joints=joints, mujoco_model=pickle.dumps(model))
    return plain, [Dropped("joint spring", sprung)] * bool(sprung), [note] * bool(features)


def _with_even_torque_ranges(mechanism: Mechanism) -> tuple[Mechanism, list[Dropped]]:
    joints, lopsided = [], []
    for joint in mechanism.joints:
        limit = joint.drive.torque_limit
        drive = replace(joint.drive, lowest_torque=-limit, highest_torque=limit)
        joints.append(replace(joint, drive=drive))
        if not math.isclose(-joint.drive.lowest_torque, joint.drive.highest_torque):
            lopsided.append(joint.name)
    dropped = [Dropped("lopsided torque range", tuple(lopsided))] * bool(lopsided)
    return replace(mechanism, joints=tuple(joints)), dropped


def _owner(parameter: str) -> str:
    return parameter.partition(".")[2].rpartition(".")[0] or parameter
