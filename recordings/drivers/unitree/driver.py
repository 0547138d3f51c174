"""A Unitree Go2, through its low-level DDS interface."""

from __future__ import annotations

import socket
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.extras import require
from gapmeter.recordings.drivers.driver import Command, Driver, DriverFault, Reading
from gapmeter.recordings.drivers.unitree.messages import LOW_COMMAND, LOW_STATE, Message, checksum
from gapmeter.recordings.drivers.unitree.settings import MAX_KD, read_unitree_settings, where
from gapmeter.recordings.drivers.unitree.states import StateStream

if TYPE_CHECKING:
    from gapmeter.recordings.drivers.unitree.link import Link

MOTORS = tuple(
    f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")
)
CONNECT_SECONDS, RELEASE_SECONDS = 5.0, 15.0
# In N·m. A standing Go2's knees push with 4.6 or more, and a calf's own weight needs under 1.
_CARRYING_TORQUE = 2.5
_LISTEN_SECONDS = 0.5
_STATES_TO_CONNECT = 10
_STOP_REPEATS = 10
_MAX_TORQUES = np.tile([23.7, 23.7, 45.43], 4)
_MAX_KP, _MAX_SPEED, _MAX_ANGLE = 100.0, 30.0, 2 * np.pi
_HEAD, _LOW_LEVEL, _SERVO_MODE = (0xFE, 0xEF), 0xFF, 0x01
_NO_POSITION, _NO_VELOCITY = 2.146e9, 16000.0
# In the order of a Command.
_COMMAND_FIELDS = ("q", "dq", "kp", "kd", "tau")
_IMU_CHANNELS = tuple(f"base.{name}" for name in ("qw", "qx", "qy", "qz", "wx", "wy", "wz"))
# Bits of `bit_flag`. A sound robot sets others, such as that for a remote which is off.
_BOARD_FAULTS = {0x80: "its motors have stopped answering", 0x02: "its current protection tripped"}
# A temperature is a byte for -100 to 150 °C.
_MAX_TEMPERATURE = 150
_OTHER_CONTROLLER = f"something else is sending commands on {LOW_COMMAND.topic}"


class UnitreeDriver(Driver):
    """Its safe state is damping on all twelve motors, which those outside the model always get."""

    top_rate = 500.0

    def __init__(self, joints: Sequence[str], settings: Mapping[str, Any]) -> None:
        super().__init__(joints, settings)
        self._options = read_unitree_settings(settings)
        self.is_hardware = not self._options.on_loopback  # Only a simulator answers there.
        self._motors = np.array(_motor_numbers(self.joints), dtype=int)
        require("cyclonedds", "unitree", where())
        # In the order of a Command.
        self._limits = np.empty((5, len(self.joints)))
        self._limits[:4] = [[_MAX_ANGLE], [_MAX_SPEED], [_MAX_KP], [MAX_KD]]
        self._limits[4] = _MAX_TORQUES[self._motors]
        self._floors = -self._limits * [[1], [1], [0], [0], [1]]
        self._message = _damping(self._options.stop_damping)
        self._stop_wire = _with_checksum(self._message)
        self._states = StateStream(self._options.verify_crc)
        self._latest = LOW_STATE.blank()
        self._link: Link | None = None
        self._driving = False

    def check(self, plan: Command, motor: str) -> None:
        if motor != "pd":
            raise InputError(
                where(),
                f"a Go2's motors take PD gains in SI units, and this robot's motor is {motor!r}",
                'Set motor = "pd" in robot.toml',
            )
        if problem := self._excess(np.stack(np.broadcast_arrays(*plan), axis=-2)):
            raise InputError(where(), problem, "Plan a gentler motion, with gains in SI units")

    def open(self) -> None:
        from gapmeter.recordings.drivers.unitree.link import Link

        interfaces = [name for _, name in socket.if_nameindex()]
        if self._options.interface not in interfaces:
            raise InputError(
                f"{where()}, driver.interface",
                f"this machine has no interface {self._options.interface!r}",
                suggest(self._options.interface, interfaces),
            )
        link = Link(self._options)
        self._states = StateStream(self._options.verify_crc)
        try:
            has_other_controller = self._listen(link)
            _await_listener(link)
            if self._release_mode(link):
                link.heard_other_controller()  # Those were the mode's own commands.
                has_other_controller = self._listen(link)
            if has_other_controller:
                cure = "End any other controller, such as one on the robot's own computer"
                raise InputError(where(), _OTHER_CONTROLLER, cure)
        except BaseException:
            link.close()
            raise
        self._states.lost = 0
        # Only now may `stop` send anything: damping would fell a robot that its own mode holds up.
        self._link = link

    def read(self) -> Reading | None:
        link = self._connected()
        if link.heard_other_controller():
            if not self._driving:
                # Nothing of ours needs stopping, so leave the robot to it.
                self.close()
            raise DriverFault(_OTHER_CONTROLLER)
        state = self._newest_state(link)
        self.lost = self._states.lost
        if state is None:
            return None
        motors, imu = state["motor_state"], state["imu_state"]
        self._watch_temperature(motors)
        if self._options.stop_on_flags:
            _watch_flags(state)
        measured = np.array([motors[key][self._motors] for key in ("q", "dq", "tau_est")], float)
        if not np.isfinite(measured).all():
            raise DriverFault("the robot reports a joint state that is not a number")
        base = imu["quaternion"].tolist() + imu["gyroscope"].tolist()
        position, velocity, effort = measured
        others = dict(zip(_IMU_CHANNELS, base, strict=True))
        return Reading(self._states.time, position, velocity, effort, others)

    def write(self, command: Command) -> Command:
        link = self._connected()
        values = np.array(command, float)
        if problem := self._excess(values):
            raise DriverFault(problem)
        rounded = values.astype(np.float32)
        motors = self._message["motor_cmd"]
        for field, row in zip(_COMMAND_FIELDS, rounded, strict=True):
            motors[field][self._motors] = row
        self._driving = True
        link.send(_with_checksum(self._message))
        return Command(*rounded.astype(float))

    def stop(self) -> None:
        if self._link is None:
            return
        faults = []
        for _ in range(_STOP_REPEATS):
            try:
                self._link.send(self._stop_wire)
            except DriverFault as fault:
                faults.append(fault)
            time.sleep(1 / self.top_rate)
        if len(faults) == _STOP_REPEATS:
            raise DriverFault(f"the robot was NOT stopped, so cut its power: {faults[-1]}")
        self._driving = False

    def close(self) -> None:
        if self._link is None:
            return
        try:
            if self._driving:
                self.stop()
        finally:
            self._link.close()
            self._link = None

    def _connected(self) -> Link:
        if self._link is None:
            raise DriverFault("the link to the robot is not open")
        return self._link

    def _excess(self, values: Any) -> str | None:
        """What is beyond a Go2 in these (..., the parts of a Command, joints) values, if any."""
        sane = (values >= self._floors) & (values <= self._limits)
        if sane.all():
            return None
        place = tuple(np.argwhere(~sane)[0])
        part, joint = place[-2:]
        return (
            f"{self.joints[joint]} is given a {Command._fields[part]} of {values[place]:g}, and a "
            f"Go2 takes {self._floors[part, joint] + 0:g} to {self._limits[part, joint]:g}"
        )

    def _newest_state(self, link: Link) -> Message | None:
        arrivals = link.take_states()
        now = time.monotonic()
        if len(arrivals) == link.backlog:
            self._states.ignore_next_gap()
        newest = None
        for wire, sent in arrivals:
            state = self._states.accept(wire, sent, now)
            newest = newest if state is None else state
        self._latest = self._latest if newest is None else newest
        return newest

    def _watch_temperature(self, motors: Message) -> None:
        temperatures = motors["temperature"][: len(MOTORS)].astype(int)
        temperatures[temperatures > _MAX_TEMPERATURE] -= 256
        hottest = int(temperatures.argmax())
        if temperatures[hottest] > self._options.max_temperature:
            raise DriverFault(
                f"the motor of {MOTORS[hottest]} is at {temperatures[hottest]} °C, above "
                f"max_temperature ({self._options.max_temperature:g} °C)"
            )

    def _listen(self, link: Link) -> bool:
        """Wait for sound states, and a while more. True if anything else sends commands."""
        deadline, enough = (
            time.monotonic() + CONNECT_SECONDS,
            self._states.accepted + _STATES_TO_CONNECT,
        )
        found = has_other_controller = False
        while time.monotonic() < deadline:
            self._newest_state(link)
            has_other_controller |= link.heard_other_controller()
            if not found and self._states.accepted >= enough:
                found, deadline = True, time.monotonic() + _LISTEN_SECONDS
            # Short, as the soonest arrival sets the clocks.
            time.sleep(0.0005)
        if not found:
            raise InputError(where(), *self._why_not_found())
        return has_other_controller

    def _release_mode(self, link: Link) -> bool:
        """Turn off whichever of the robot's own controllers is on. True if one was."""
        if not (self._options.needs_switcher or link.switcher.is_there()):
            return False
        deadline, released = time.monotonic() + RELEASE_SECONDS, None
        while (mode := link.switcher.mode(RELEASE_SECONDS / 15)) != "":
            if time.monotonic() > deadline:
                raise InputError(where(), *_why_not_released(mode or released))
            if mode is not None:
                self._refuse_to_drop(link, mode)
                link.switcher.release(RELEASE_SECONDS / 3)
                released = mode
            time.sleep(RELEASE_SECONDS / 30)
        return released is not None

    def _refuse_to_drop(self, link: Link, mode: str) -> None:
        self._listen(link)
        knees = self._latest["motor_state"]["tau_est"][2 : len(MOTORS) : 3]
        if not knees.mean() < _CARRYING_TORQUE:
            raise InputError(
                where(),
                f"the robot stands under its own mode {mode!r}, and would fall without it",
                "Lay it down with the remote, or hang it up",
            )

    def _why_not_found(self) -> tuple[str, str]:
        if self._states.bad_checksums:
            return (
                "the robot's states fail their checksum",
                "If it is a simulator that does not fill that in, set verify_crc = false",
            )
        if self._states.repeats:
            return "the tick of the robot's states does not advance", "Restart the robot"
        return (
            f"no Go2 is sending {LOW_STATE.topic} on {self._options.interface}, in domain "
            f"{self._options.domain}",
            "Check the power, the cable, the firewall, and that the interface has an address in "
            "the robot's subnet",
        )


def _why_not_released(mode: str | None) -> tuple[str, str]:
    if mode is None:
        return (
            "the robot's motion switcher does not say whether one of its own modes is in control",
            "Restart the robot. If it has no motion switcher, as a simulator has none, turn its "
            "motion service off yourself and set needs_switcher = false",
        )
    return (
        f"the robot does not release its own mode {mode!r}",
        "Turn its motion service off in Unitree's app",
    )


def _watch_flags(state: Message) -> None:
    """The board sends the states, so they stay sound and new when a motor fails."""
    for bit, problem in _BOARD_FAULTS.items():
        if int(state["bit_flag"]) & bit:
            raise DriverFault(f"the robot reports that {problem}")
    errors = state["motor_state"]["reserve"][: len(MOTORS), 0]
    for motor in np.flatnonzero(errors):
        raise DriverFault(f"the motor of {MOTORS[motor]} reports error flags {errors[motor]:#x}")


def _await_listener(link: Link) -> None:
    deadline = time.monotonic() + CONNECT_SECONDS
    while not link.is_heard():
        if time.monotonic() > deadline:
            raise InputError(
                where(),
                f"the robot sends its state, but nothing listens on {LOW_COMMAND.topic}",
                "Check that this Go2 allows low-level control",
            )
        time.sleep(0.01)


def _motor_numbers(joints: Sequence[str]) -> list[int]:
    by_name = {_plain(name): number for number, name in enumerate(MOTORS)}
    taken: dict[int, str] = {}
    for joint in joints:
        number = by_name.get(_plain(joint))
        if number is None:
            raise InputError(
                where(),
                f"a Go2 has no joint {joint!r}",
                f"Give the model's joints Unitree's names. {suggest(joint, MOTORS)}",
            )
        if number in taken:
            raise InputError(
                where(), f"{taken[number]!r} and {joint!r} name the same motor", "Rename one"
            )
        taken[number] = joint
    return list(taken)


def _plain(joint: str) -> str:
    return joint.casefold().removesuffix("_joint")


def _damping(kd: float) -> Message:
    message = LOW_COMMAND.blank()
    message["head"], message["level_flag"] = _HEAD, _LOW_LEVEL
    message["motor_cmd"]["mode"] = _SERVO_MODE
    fitted, spare = np.split(message["motor_cmd"], [len(MOTORS)])
    fitted["kd"] = kd
    spare["q"], spare["dq"] = _NO_POSITION, _NO_VELOCITY
    return message


def _with_checksum(message: Message) -> bytes:
    message["crc"] = checksum(message)
    return LOW_COMMAND.encode(message)
