"""Decides where each joint's commands and gains come from, and says so."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.notes import Note, reworded
from gapmeter.core.spelling import command, option
from gapmeter.playback.joint_channels import JointChannels, actuator_targets, is_commanded
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.start_state import rest_position
from gapmeter.playback.zero_order_hold import HeldCommands
from gapmeter.recordings.recording import COMMANDED, GAINS, Channel, Recording
from gapmeter.simulators.actuators.controllers import command_ranges
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.model.mechanism import Actuator, Joint, Mechanism
from gapmeter.simulators.model.robot import Robot

Sources = dict[str, Channel | float]
# By place in `Mechanism.native_actuators`, for those that run, in their own units.
Controls = dict[int, Channel | float]
FREE_SWING = "free_swing"  # The kind of a note.


class CommandSources:
    """`by_joint` holds, for each joint, a channel or a constant for every command field.

    `natives` are the model's actuators that MuJoCo runs itself in this run. The joints in
    `following` take no command, and nor do those that robot.toml lets follow the log.
    """

    def __init__(
        self,
        channels: JointChannels,
        robot: Robot,
        options: ReplayOptions,
        run: str,
        natives: Sequence[Actuator] = (),
        following: Collection[str] = (),
    ) -> None:
        self._robot, self._options, self._run, self._natives = robot, options, run, natives
        self._following = {*robot.following, *following}
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self.own_servos: set[str] = set()
        self.by_joint = [self._sources(index, logged) for index, logged in enumerate(channels)]
        self._check_coupled_targets()
        if any(map(is_commanded, channels)) or natives or not channels:
            self.notes = [
                reworded(text, f"{text}: {listing(joints)}")
                for text, joints in self._remarks.items()
            ]
        else:
            self.notes = [
                Note(
                    "the log holds no commands (<joint>.target, .target_velocity or .feedforward), "
                    "so it is replayed as a free swing with the motors off",
                    FREE_SWING,
                )
            ]

    def _sources(self, index: int, logged: dict[str, Channel]) -> Sources:
        joint = self._robot.mechanism.joints[index]
        sources: Sources = dict.fromkeys(COMMANDED, 0.0)
        if joint.name in self._following:
            return sources
        if "kp" in logged and logged["kp"].values.any() and "target" not in logged:
            raise InputError(
                self._run,
                f"{joint.name} has a kp but no target",
                f"Add the column {joint.name}.target, or check its spelling",
            )
        movers = [actuator for actuator in self._natives if index in actuator.joints]
        if movers and (not is_commanded(logged) or any(actuator.command for actuator in movers)):
            self._remarks["driven by the model's own actuators"].append(joint.name)
            leads = [actuator for actuator in movers if actuator.joints[0] == index]
            self.own_servos |= {joint.name for actuator in leads if actuator.has_gains}
            return sources | {"enabled": float(bool(leads))}
        if not is_commanded(logged):
            if index in self._robot.mechanism.couplings:
                return sources
            if "position" in logged or joint.drive.kp is None:
                self._remarks["no command, so swinging freely"].append(joint.name)
                return sources
            self._remarks["not in the log, so held by the model's own servo"].append(joint.name)
            own = {"kp": joint.drive.kp, "kd": joint.drive.kd or 0}
            hold = {gain: self._robot.servos.get((joint.name, gain), own[gain]) for gain in own}
            return sources | hold | {"target": rest_position(joint), "enabled": 1.0}
        sources["enabled"] = 1.0
        sources |= {field: logged[field] for field in COMMANDED if field in logged}
        self._check_ranges(joint, logged)
        if "target" in logged:
            sources["kp"] = self._gain("kp", joint, logged)
        if "target" in logged or "target_velocity" in logged:
            sources["kd"] = self._gain("kd", joint, logged)
        return sources

    def _gain(self, gain: str, joint: Joint, logged: dict[str, Channel]) -> Channel | float:
        """The log's, else the option's, else robot.toml's, else the model's own servo's."""
        given: float | None = getattr(self._options, gain)
        stated: float | None = getattr(self._robot, gain).get(joint.name)
        if gain in logged:
            if given is not None:
                remark = f"{option(gain)} is not used where the log has {gain}"
                self._remarks[Note(remark, "unused_option")].append(joint.name)
            return logged[gain]
        for value in (given, stated):
            if value is not None:
                return value
        if (own := self._robot.servo_gain(joint, gain)) is not None:
            self.own_servos.add(joint.name)
            whose = "the fit's" if lacks_servo(joint, gain) else "the model's own"
            self._remarks[f"no {gain} in the log, so {whose} is used"].append(joint.name)
            return own
        if gain == "kd" and "target" in logged and self._robot.layout.motor != PD:
            return 0.0  # Such firmware often has no such term, and the motor model its own damping.
        index = self._robot.mechanism.joints.index(joint)
        problem = f"{joint.name} has a target but no {gain}"
        cure = f"Pass {option('kp')} and {option('kd')}"
        for actuator in self._robot.mechanism.native_actuators:
            if index in actuator.joints and not actuator.command:
                cure += f", or log its actuator's command as {actuator.name}.target"
                raise InputError(self._run, f"{problem}, and no servo of its own", cure)
        cure += (
            f" (0 if the controller has none), add the column {joint.name}.{gain}, "
            "give [gains] in robot.toml, or use an MJCF that has its own servos"
        )
        if "target" in logged and self._robot.layout.motor == PD:
            cure += f". If nobody knows them, {command('fit')} finds them"
        raise InputError(self._run, problem, cure)

    def _check_coupled_targets(self) -> None:
        mechanism = self._robot.mechanism
        has_target = np.array([own["kp"] != 0 for own in self.by_joint])
        for slot, motor in mechanism.coupled_drives.items():
            for joint in np.flatnonzero(has_target[slot] * ~has_target * motor.ratios).tolist():
                name = mechanism.joint_names[joint]
                if not isinstance(self.by_joint[joint]["target"], Channel):
                    problem = f"motor {motor.name} has a kp, and needs the target of {name} too"
                    raise InputError(self._run, problem, f"Add the column {name}.target")

    def _check_ranges(self, joint: Joint, logged: dict[str, Channel]) -> None:
        for field, highest in (("kp", 1e9), ("kd", 1e9), ("enabled", 1)):
            if field in logged:
                values = logged[field].values
                for value in values[(values < 0) | (values > highest)][:1]:
                    problem = f"{joint.name}.{field} holds {value:g}"
                    raise InputError(self._run, problem, f"Keep it between 0 and {highest:g}")


def missing_gains(
    channels: JointChannels, robot: Robot, options: ReplayOptions
) -> list[tuple[str, str]]:
    """The joint and "kp" or "kd" wherever a target needs a gain in SI that nothing gives."""
    mechanism = robot.mechanism
    by_mujoco = {index for actuator in mechanism.native_actuators for index in actuator.joints}
    return [
        (joint.name, gain)
        for index, (joint, logged) in enumerate(zip(mechanism.joints, channels, strict=True))
        if "target" in logged and index not in by_mujoco and robot.layout.motor == PD
        for gain in GAINS
        if gain not in logged and joint.name not in getattr(robot, gain)
        if getattr(options, gain) is None and robot.servo_gain(joint, gain) is None
    ]


def lacks_servo(joint: Joint, gain: str) -> bool:
    """Whether the model has no value of its own for that gain. A servo with no kv has a kd of 0."""
    return joint.drive.kp is None and getattr(joint.drive, gain) is None


def model_controlled_joints(channels: JointChannels, robot: Robot, options: ReplayOptions) -> Flags:
    """The joints that keep the model's controller, as neither log nor user gives them gains."""

    def is_replaced(name: str, logged: dict[str, Channel]) -> bool:
        takes_gains = bool(logged.keys() & {"target", "target_velocity"})
        is_told = any(getattr(options, g) is not None or name in getattr(robot, g) for g in GAINS)
        has_motor_model = is_commanded(logged) and robot.layout.motor != PD
        return bool(logged.keys() & GAINS) or (takes_gains and is_told) or has_motor_model

    return ~np.array(list(map(is_replaced, robot.mechanism.joint_names, channels)), bool)


def native_controls(
    recording: Recording, channels: JointChannels, mechanism: Mechanism, own: Flags
) -> Controls:
    """One with no command gets a control of 0, as in MuJoCo, unless its joints swing freely or
    follow another controller."""
    named, natives = actuator_targets(recording, mechanism), mechanism.native_actuators
    controls: Controls = {}
    is_left_to_file = [not logged for logged in channels]
    for actuator in mechanism.actuators:
        first = actuator.joints[0]
        control = named.get(actuator)
        logged = channels[first].get(actuator.command or "")
        if control is None and own[first] and logged:
            control = replace(logged, values=logged.values * actuator.scale)
        if control is not None and actuator.is_native:
            controls[natives.index(actuator)] = control
        for joint in actuator.joints:
            is_left_to_file[joint] |= control is not None and bool(own[joint])
    for place, actuator in enumerate(natives):
        if all(is_left_to_file[joint] for joint in actuator.joints):
            controls.setdefault(place, 0.0)
    return controls


def within_range(held: HeldCommands, field: str, mechanism: Mechanism, own: Flags) -> HeldCommands:
    low, high = command_ranges(mechanism, field, own)
    if np.isinf(low).all() and np.isinf(high).all():
        return held
    return HeldCommands(held.time, np.clip(held.values, low, high))
