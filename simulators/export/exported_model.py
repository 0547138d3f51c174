"""What a writer is given: a mechanism, the values to write, and each driven joint's servo."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.drive_state import starting_integral
from gapmeter.simulators.actuators.gearing import times
from gapmeter.simulators.actuators.law import LaneValues, stepped
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.loading.load import parsed_model
from gapmeter.simulators.loading.repairs import Repairs
from gapmeter.simulators.model.inertial import Inertial
from gapmeter.simulators.model.mechanism import Actuator, Link, Mechanism, Motor
from gapmeter.simulators.parameters.stops import joint_stops


@dataclass(frozen=True)
class Gains:
    """A controller's gains before any scale. `command` is target, target_velocity or feedforward.

    `span` has the lowest and the highest of that command in the runs, if there are any.
    """

    command: str
    kp: float
    kd: float
    span: tuple[float, ...] = ()


class Control(NamedTuple):
    """An actuator's control for one SI unit of its command, and that command's range."""

    scale: float = 1.0
    lowest: float = -math.inf
    highest: float = math.inf


class Ranges(NamedTuple):
    """What a trainer is to draw, and what it cannot: its `RANGES` and `NOT_CARRIED`."""

    drawn: dict[str, dict[str, Any]]
    not_carried: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Servo:
    """torque = clip(gain·command − kp·position − kd·velocity + bias, lowest, highest), in SI.

    Two more terms may be inside the clip: ki·∫ error dt, which stays within ±`integral_limit`, and
    the share `gravity_compensation` of the torque that holds up the model file's links.
    """

    command: str
    gain: float
    kp: float
    kd: float
    bias: float
    lowest: float
    highest: float
    delay: float
    target_filter: float
    ki: float = 0.0
    integral_limit: float = math.inf
    gravity_compensation: float = 0.0
    filters_late: bool = False


@dataclass(frozen=True, eq=False)
class ExportedModel:
    """The robot as the file is to hold it.

    `values` are one lane's under the `motor` model, and include the controllers, which say where
    the model's own actuators stay. `gains` are by joint name. `folded_tendons` are those of coupled
    motors, whose values the joints have taken over.
    """

    mechanism: Mechanism
    repairs: Repairs
    values: LaneValues
    gains: dict[str, Gains]
    timestep: float
    motor: MotorModel = PD
    ranges: Ranges = field(default_factory=lambda: Ranges({}, {}))
    folded_tendons: tuple[str, ...] = ()

    @cached_property
    def offsets(self) -> dict[str, float]:
        offsets = self.values["encoder_offset"][0].tolist()
        return dict(zip(self.mechanism.joint_names, offsets, strict=True))

    @cached_property
    def stops(self) -> Floats:
        """(joints, 2), in true positions."""
        stops: Floats = joint_stops(self.values)[0]
        return stops

    def moves_stops(self, joint: int) -> bool:
        return bool((self.stops[joint] != self.mechanism.joint_limits[joint]).any())

    @cached_property
    def kept_actuators(self) -> list[Actuator]:
        """The model's actuators that go on working beside the exported servos."""
        natives = compress(self.mechanism.native_actuators, self.values["native_on"][0])
        servos = [self.same_actuator(joint) for joint in self.gains]
        own = (a for a in self.mechanism.actuators if self.value("own_servo", a.joints[0]))
        own = (a for a in own if a.joints[0] not in self.mechanism.coupled_drives)
        return [*natives, *(a for a in own if not a.is_native and a not in servos)]

    def coupled_drive(self, joint: str) -> Motor | None:
        """The motor that the servo in this joint's slot drives, if that is not the joint itself."""
        return self.mechanism.coupled_drives.get(self.mechanism.joint_names.index(joint))

    def same_actuator(self, joint: str) -> Actuator | None:
        """The model's actuator on a driven joint, if it takes the same command as the servo."""
        if self.coupled_drive(joint):
            return None
        wanted = (self.mechanism.joint_names.index(joint),), self.gains[joint].command
        alike = (a for a in self.mechanism.actuators if (a.joints, a.command) == wanted)
        return next((a for a in alike if a.has_gains or not a.is_native), None)

    def control(self, joint: str) -> Control:
        """The servo's control. Under given gains its range grows to hold the runs' commands."""
        if motor := self.coupled_drive(joint):
            is_torque = self.gains[joint].command == "feedforward"
            return Control(1 / motor.ratio if is_torque else motor.ratio)
        if (same := self.same_actuator(joint)) is None:
            return Control()
        ends = [end / same.scale for end in same.control_range]
        ends += () if self.value("own_servo", same.joints[0]) else self.gains[joint].span
        return Control(same.scale, min(ends), max(ends))

    def actuator_range(self, joint: str, shares_limit: bool) -> tuple[float, float]:
        """The servo's torque range, less what the model leaves to the joint's own limit.

        With `shares_limit`, that limit also bounds gravity compensation, so it must stay.
        """
        index, servo = self.mechanism.joint_names.index(joint), self.servos[joint]
        if servo.gravity_compensation:
            return -math.inf, math.inf
        drive, limit = self.mechanism.joints[index].drive, self.value("torque_limit", index)
        stays = shares_limit or self.value("own_servo", index)
        is_limited = -math.inf < servo.lowest < servo.highest and drive.torque_limit > 0
        is_same = drive.own_range == (drive.lowest_torque, drive.highest_torque)
        if is_same or self.mechanism.shares_drive[index] or not (stays and is_limited):
            return servo.lowest, servo.highest
        factor = self.value("strength", index) * limit / drive.torque_limit
        return drive.own_range[0] * factor + servo.bias, drive.own_range[1] * factor + servo.bias

    def integral_states(self, reading: Floats) -> dict[str, float]:
        """By joint, the `act` with which a servo that has an integral term starts in a pose."""
        matrix = self.mechanism.drive_matrix
        values = {**self.values, "encoder_offset": times(matrix, self.values["encoder_offset"])}
        torques = starting_integral(self.mechanism, values, times(matrix, reading[None]))[0]
        return {
            name: float(
                torques[index] * self.control(name).scale / self.value("integral_gain", index)
            )
            for index, name in enumerate(self.mechanism.joint_names)
            if name in self.servos and self.servos[name].ki
        }

    def gain_factors(self, joint: int) -> Floats:
        """The factors on the bias, stiffness and damping of a model's actuator on this joint."""
        scales = [1, self.value("kp_scale", joint), self.value("kd_scale", joint)]
        return np.multiply(scales, self.value("strength", joint), dtype=np.float64)

    def value(self, kind: str, joint: int) -> float:
        return float(self.values[kind][0, joint])

    @cached_property
    def inertials(self) -> list[Inertial]:
        return lane_inertials(self.mechanism, self.values)

    @cached_property
    def servos(self) -> dict[str, Servo]:
        names = self.mechanism.joint_names
        return {name: self._servo(names.index(name), gains) for name, gains in self.gains.items()}

    @cached_property
    def _repaired_links(self) -> set[str]:
        with parsed_model(Path(self.mechanism.source), self.repairs) as parsed:
            return parsed.repaired

    def changes_inertia(self, link: Link, inertial: Inertial) -> bool:
        """Whether the file must get a new centre or inertia for a link, and not only a mass."""
        same_center = np.allclose(inertial.center, link.inertial.center, rtol=0, atol=1e-13)
        same_inertia = np.allclose(inertial.inertia, link.inertial.inertia, 1e-11, 1e-16)
        return link.name in self._repaired_links or not (same_center and same_inertia)

    def _servo(self, joint: int, gains: Gains) -> Servo:
        strength, bias = self.value("strength", joint), self.value("torque_bias", joint)
        kp, kd = (
            float(stepped(np.array(gain), self.values[f"{name}_step"][0, joint]))
            * self.value(f"{name}_scale", joint)
            * strength
            for name, gain in (("kp", gains.kp), ("kd", gains.kd))
        )
        drive, limit = self.mechanism.joints[joint].drive, self.value("torque_limit", joint)
        low, high = -limit, limit
        if 0 < drive.torque_limit < math.inf and math.isfinite(limit):
            scale = limit / drive.torque_limit
            low, high = drive.lowest_torque * scale, drive.highest_torque * scale
        if math.isfinite(limit):  # The law adds its bias after the limit, so the limit moves by it.
            low, high = strength * low + bias, strength * high + bias
        gain = {"target": kp, "target_velocity": kd, "feedforward": strength}[gains.command]
        lag = self.value("target_filter", joint) * (gains.command == "target")
        ki = strength * self.value("integral_gain", joint) * (kp > 0)
        delay, is_late = self.value("delay", joint), bool(self.value("filters_late", joint))
        if lag and not is_late and delay >= self.timestep:  # The same, with a shorter buffer.
            delay, is_late = delay - self.timestep, True
        return Servo(
            *(gains.command, gain, kp, kd, bias, low, high, delay, lag),
            ki=ki,
            filters_late=is_late,
            integral_limit=strength * self.value("integral_limit", joint) if ki else math.inf,
            gravity_compensation=strength * self.value("gravity_compensation", joint),
        )
