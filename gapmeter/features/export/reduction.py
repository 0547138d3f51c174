"""Reduces a robot and its parameters to what an export target can carry, and names the rest."""

import math
import pickle
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing, select
from gapmeter.features.export.actuation import Actuation
from gapmeter.features.export.result import Dropped
from gapmeter.playback.joint_channels import actuator_targets
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import BASE_QUANTITIES, Recording, split_channel
from gapmeter.simulators.actuators.controllers import Controllers
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, VOLTAGE_SERVO, effective_gains
from gapmeter.simulators.export.exported_model import Gains
from gapmeter.simulators.export.targets import Target
from gapmeter.simulators.model.mechanism import CONTACTS, EQUALITIES, FREE_BODIES, Mechanism
from gapmeter.simulators.model.robot import ConditionRule, Robot
from gapmeter.simulators.parameters.kinds import CONTACT, KINDS
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

_GAIN_KINDS = {"kp_scale", "kd_scale", "kp_step", "kd_step", "strength"}
_EXTRA_COMMANDS = ("target_velocity", "feedforward")
_MIN_MEMORY = 1e-9


@dataclass
class Reduction:
    """A robot under the PD motor model, and parameter values for it that the target holds in full.

    Attributes:
        robot: Its conditions are those on which the runs differ, and that the target can carry.
        kinds: The kinds of parameter that the file will hold.
        conditions_vary: Whether the runs differ in any condition, of which a file holds one value.
    """

    robot: Robot
    values: dict[str, float]
    kinds: frozenset[str]
    dropped: list[Dropped]
    notes: list[str]
    conditions_vary: bool


def reduce_to_target(
    robot: Robot,
    parameters: Parameters,
    target: Target,
    actuation: Actuation,
    replayer: Replayer | None,
) -> Reduction:
    """The runs of `replayer` give the conditions, such as a load, that the file is to hold."""
    vector, varying = _under_conditions(robot, robot.layout.resolve(parameters), replayer)
    mechanism, kinds, notes = robot.mechanism, target.kinds, list[str]()
    dropped = [Dropped(f"condition {rule.condition}", (rule.parameter,)) for rule in varying]
    if target.name == "urdf":
        mechanism, springs, notes = _without_mjcf_extras(mechanism)
        dropped += springs
    if not target.asymmetric_torque:
        mechanism, asymmetric = _with_symmetric_torque_ranges(mechanism)
        dropped += asymmetric
    values = {kind: row.copy() for kind, row in robot.layout.unpack(vector[None]).items()}
    if robot.layout.motor == VOLTAGE_SERVO:
        dropped += _fold_voltage_servo(values, mechanism, actuation.timestep)
        notes.append("the voltage servo is folded into gains, a torque limit and joint damping")
    elif robot.layout.motor != PD:
        _linearise_motor(values, robot, actuation.gains)
        dropped.append(Dropped(f"the {robot.layout.motor.name} motor model, beyond its slopes"))
    if robot.layout.motor != PD and not target.has_actuators:
        kinds |= _GAIN_KINDS  # Logged gains mean nothing in SI without these.
        factors = listing(f"{f:.4g}" for f in (values["kp_scale"] * values["strength"])[0])
        notes.append(f"your controller's kp must be the logged one times about {factors}")

    layout = ParameterLayout(mechanism)
    delay_step = actuation.timestep if target.whole_steps else None
    carried, lost = _carried_values(layout, values, kinds, delay_step)
    rules = tuple(
        rule
        for rule in varying
        if (names := select(rule.parameter, layout.index))
        and all(layout.parameters[layout.index[name]].kind in kinds for name in names)
    )
    reduced = replace(robot, layout=layout, conditions=rules)
    reduction = Reduction(reduced, carried, kinds, dropped + lost, notes, bool(varying))
    if target.keeps_actuators:
        _drop_around_native_actuators(reduction, actuation)
    return reduction


def _carried_values(
    layout: ParameterLayout, values: LaneValues, kinds: Collection[str], delay_step: float | None
) -> tuple[dict[str, float], list[Dropped]]:
    """The values that differ from the model's once only `kinds` are kept, and what that loses."""
    carried: dict[str, float] = {}
    dropped = []
    for key, indices in layout.of_kind.items():
        kind, kept, what = KINDS[key], values[key][0], key
        if key not in kinds:  # A joint loses even the model's value, as no field can hold it.
            kept = (
                np.full(len(indices), kind.default) if kind.is_per_joint else layout.stock[indices]
            )
        if key == "delay" and delay_step:
            kept, what = np.round(kept / delay_step) * delay_step, "delay beyond whole steps"
        names = [layout.parameters[index].name for index in indices]
        is_lost = ~np.isclose(kept, values[key][0], rtol=1e-12, atol=0)
        # Where nothing touches, nothing of the contact is lost.
        if is_lost.any() and (layout.mechanism.shapes or kind.group != CONTACT):
            dropped.append(Dropped(what, tuple(map(_owner, compress(names, is_lost)))))
        differs = np.flatnonzero(kept != layout.stock[indices])
        carried |= {names[place]: float(kept[place]) for place in differs}
    return carried, dropped


def _drop_around_native_actuators(reduction: Reduction, actuation: Actuation) -> None:
    """Takes out the terms that only a servo written by the export could hold."""
    mechanism, lost = reduction.robot.mechanism, dict[str, list[str]]()
    for own in compress(mechanism.native_actuators, actuation.controllers["native_on"]):
        joint = mechanism.joint_names[own.joints[0]]
        kinds = ["torque_bias", "torque_limit"] * (joint not in actuation.gains)
        for kind in kinds + ["encoder_offset"] * bool(own.command):
            if reduction.values.pop(f"actuator.{joint}.{kind}", None) is not None:
                lost.setdefault(kind, []).append(joint)
    reduction.dropped += [Dropped(kind, tuple(joints)) for kind, joints in lost.items()]


def replace_delays_with_filters(reduction: Reduction, actuation: Actuation) -> None:
    """A keyframe can set a filter's state but no delay buffer, whose zeros would kick a servo.

    So each target gets a first-order filter that makes it as late on average as it was.
    """
    gains, controllers, timestep = actuation.gains, actuation.controllers, actuation.timestep
    layout, values = reduction.robot.layout, reduction.values
    lane = layout.unpack(layout.resolve(Parameters(values))[None], controllers)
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
    if changed:
        what = "an exact delay, which kicks from a keyframe; a lag as long stands in"
        reduction.dropped.append(Dropped(what, tuple(changed)))
        reduction.kinds -= {"delay"}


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
    """Round each delay of under one step to none or to one step."""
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
    torque_per_volt = values["torque_constant"] / values["resistance"]
    full_torque = torque_per_volt * values["supply_voltage"]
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
    back_emf = values["strength"] * torque_per_volt * values["torque_constant"]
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
        given = gain * values["strength"]
        np.divide(np.maximum(slope, 0), given, out=values[kind], where=given > 0)
    values["damping"] += passive


def _without_mjcf_extras(mechanism: Mechanism) -> tuple[Mechanism, list[Dropped], list[str]]:
    """Take out the springs, which a URDF lacks, so that the gap shows their cost."""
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


def _with_symmetric_torque_ranges(mechanism: Mechanism) -> tuple[Mechanism, list[Dropped]]:
    joints, asymmetric = [], []
    for joint in mechanism.joints:
        limit = joint.drive.torque_limit
        drive = replace(joint.drive, lowest_torque=-limit, highest_torque=limit)
        joints.append(replace(joint, drive=drive))
        if not math.isclose(-joint.drive.lowest_torque, joint.drive.highest_torque):
            asymmetric.append(joint.name)
    dropped = [Dropped("asymmetric torque range", tuple(asymmetric))] * bool(asymmetric)
    return replace(mechanism, joints=tuple(joints)), dropped


def _owner(parameter: str) -> str:
    return parameter.partition(".")[2].rpartition(".")[0] or parameter


def _under_conditions(
    robot: Robot, vector: Floats, replayer: Replayer | None
) -> tuple[Floats, tuple[ConditionRule, ...]]:
    """The vector with the conditions on which all the runs agree, and the rules of the others."""
    vector, varying = vector.copy(), {}
    for rule in robot.conditions:
        for index in robot.layout.matching(rule.parameter, robot.source):
            stated = {run.track.conditioned[index] for run in replayer.runs} if replayer else set()
            if len(stated) == 1:
                vector[index] = stated.pop()
            else:
                varying[rule] = True
    return vector, tuple(varying)


def with_one_command(
    replayers: dict[str, Replayer], actuation: Actuation
) -> tuple[dict[str, Sequence[Recording]], list[Dropped]]:
    """The runs as the file's `ctrl` can replay them: one command a joint, or the model's own."""
    gains, controllers = actuation.gains, actuation.controllers
    splits: dict[str, Sequence[Recording]] = {}
    lost: dict[str, dict[str, None]] = {}
    for split, replayer in replayers.items():
        recordings, mechanism = [], replayer.mechanism
        taken = {(joint, own.command) for joint, own in gains.items()} | {
            (mechanism.joint_names[own.joints[0]], own.command)
            for own in mechanism.actuators
            if controllers["own_servo"][own.joints[0]]
        }
        for run in replayer.runs:
            channels = {
                name: channel
                for name, channel in run.recording.channels.items()
                if split_channel(name)[1] in BASE_QUANTITIES
            }
            natives = actuator_targets(run.recording, mechanism)
            channels |= {f"{own.name}.target": channel for own, channel in natives.items()}
            for joint, logged in zip(mechanism.joint_names, run.channels, strict=True):
                for quantity, channel in logged.items():
                    is_extra = quantity in _EXTRA_COMMANDS and joint in gains
                    if is_extra and (joint, quantity) not in taken and channel.values.any():
                        lost.setdefault(quantity, {})[joint] = None
                        channel = replace(channel, values=np.zeros_like(channel.values))
                    channels[f"{joint}.{quantity}"] = channel
            recordings.append(replace(run.recording, channels=channels))
        splits[split] = recordings
    return splits, [Dropped(f"the {name} command", tuple(joints)) for name, joints in lost.items()]
