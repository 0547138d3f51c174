"""Wires the law's stages together and holds their state: delay, controller, motor, transmission,
sensor. A stage that no lane needs is skipped."""

import math

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators import law
from gapmeter.simulators.actuators.delay_line import DelayLine, history_steps
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.actuators.sensor import Sensor, true_position
from gapmeter.simulators.actuators.transmission import Transmission, is_flexible, rotor_inertia
from gapmeter.simulators.mechanism import Mechanism

LOAD_FRICTIONS = (
    "load_friction",
    "load_stribeck",
    "motor_load_friction",
    "external_load_friction",
    "motor_load_stribeck",
    "external_load_stribeck",
    "motor_quadratic",
    "external_quadratic",
)
# A rate-limited target is run through this much of the earlier commands, to start mid-ramp.
_SLEW_SECONDS = 0.5
_HUGE = 1e100


def earlier_steps(values: LaneValues, timestep: float) -> int:
    """How many steps of the commands before a start the chain can use."""
    slews = np.isfinite(values["target_rate_limit"]).any()
    return max(history_steps(values["delay"], timestep), _slew_steps(timestep) if slews else 0)


def _slew_steps(timestep: float) -> int:
    return math.ceil(_SLEW_SECONDS / timestep)


class ActuatorChain:
    """The actuators of one batch, from a sensed start state (lanes, joints)."""

    def __init__(
        self,
        mechanism: Mechanism,
        motor: MotorModel,
        values: LaneValues,
        reading: Floats,
        velocity: Floats,
        earlier: Commands,
        timestep: float,
    ) -> None:
        self._motor, self._values = motor, values
        self.start_position = true_position(reading, velocity, values)
        self.sensor = Sensor(values, reading, velocity, timestep)
        self.needs_external = any(values[kind].any() for kind in LOAD_FRICTIONS)
        self._varies_friction = self.needs_external or bool(values["stribeck_friction"].any())
        self._range = _torque_range(mechanism, values["torque_limit"])
        self._stall = _stall_torque(values)

        self._most_slew = values["target_rate_limit"] * timestep
        recent = earlier.target[-_slew_steps(timestep) :]
        self._target = recent[0]
        targets = np.concatenate([earlier.target[: -len(recent)], self._slew(recent)])
        self._delay_line = DelayLine(values["delay"], timestep, earlier._replace(target=targets))

        flexible = is_flexible(values)
        self._transmission = None
        if flexible.any():
            self._transmission = Transmission(values, self.start_position, velocity, timestep)
        # What is on a rotor of its own is not the engine's to simulate.
        self.engine_values = {
            **values,
            "armature": values["armature"] - rotor_inertia(values),
            "damping": values["damping"] * ~flexible,
        }

    def receive(self, commands: Commands) -> Commands:
        """Some steps of commands as the controller will see them."""
        values = self._values
        late = self._delay_line.pass_through(commands._replace(target=self._slew(commands.target)))
        gains = {}
        for name, gain in (("kp", late.kp), ("kd", late.kd)):
            step, scale = values[f"{name}_step"], values[f"{name}_scale"]
            gain = law.stepped(gain, step) if step.any() else gain
            gains[name] = gain if (scale == 1).all() else gain * scale
        return late._replace(**gains)

    def act(
        self, command: Commands, position: Floats, velocity: Floats, external: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """For one step: the motor's torque, the torque on the link, and its friction budget.

        The engine's solver spends that budget, so that friction stops a joint but never
        reverses it. `external` is the torque of gravity and of the mechanism's own motion.
        """
        transmission = self._transmission
        if transmission is None:
            torque = self._motor_torque(command, velocity)
            return torque, torque, self._friction(velocity, torque, external)
        flexible = transmission.flexible
        coupling = transmission.torque(position, velocity)
        speed = np.where(flexible, transmission.velocity, velocity)
        torque = self._motor_torque(command, speed)
        friction = self._friction(speed, torque, np.where(flexible, -coupling, external))
        transmission.turn_rotor(torque - coupling, friction)
        return torque, np.where(flexible, coupling, torque), friction * ~flexible

    def sense(self, position: Floats, velocity: Floats) -> None:
        """Take in the links' state after a step."""
        if self._transmission is not None:
            position, velocity = self._transmission.at_encoder(position, velocity)
        self.sensor.read(position, velocity)

    def _motor_torque(self, command: Commands, speed: Floats) -> Floats:
        values, sensor = self._values, self.sensor
        demand = self._motor.torque(command, sensor.position, sensor.velocity, values)
        limits = self._range
        if self._stall is not None:
            limits = law.speed_limited(*limits, speed, self._stall, values["no_load_speed"])
        torque = values["strength"] * law.clipped(demand, *limits)
        return command.enabled * (torque + values["torque_bias"])

    def _friction(self, speed: Floats, torque: Floats, external: Floats) -> Floats:
        if not self._varies_friction:
            return self._values["friction"]
        return law.friction_budget(speed, torque, external, self._values)

    def _slew(self, targets: Floats) -> Floats:
        if not np.isfinite(self._most_slew).any():
            return targets
        slewed = np.empty_like(targets)
        for step, target in enumerate(targets):
            self._target = slewed[step] = law.slewed(self._target, target, self._most_slew)
        return slewed


def _torque_range(mechanism: Mechanism, limit: Floats) -> tuple[Floats, Floats]:
    """A model's range may be lopsided. The limit parameter scales it as a whole."""
    shares = np.array(
        [
            (drive.lowest_torque / drive.torque_limit, drive.highest_torque / drive.torque_limit)
            if 0 < drive.torque_limit < math.inf
            else (-1.0, 1.0)
            for drive in (joint.drive for joint in mechanism.joints)
        ]
    ).reshape(-1, 2)
    limit = np.minimum(limit, _HUGE)
    return shares[:, 0] * limit, shares[:, 1] * limit


def _stall_torque(values: LaneValues) -> Floats | None:
    """None if speed limits no lane. With no stall torque stated, the torque limit stands in."""
    stall, slopes = values["stall_torque"], np.isfinite(values["no_load_speed"])
    if not (slopes.any() or np.isfinite(stall).any()):
        return None
    return np.minimum(np.where(np.isinf(stall) & slopes, values["torque_limit"], stall), _HUGE)
