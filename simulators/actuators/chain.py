"""Runs the law in NumPy: delay, controller, motor, transmission, sensor."""

from typing import NamedTuple, Self

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.simulators.actuators import network, wiring
from gapmeter.simulators.actuators.delay_line import (
    DelayLine,
    SensorLine,
    earlier_steps,
    history_steps,
    latest,
    steady,
    throughout,
)
from gapmeter.simulators.actuators.drive_state import (
    Needs,
    needs_by_lane,
    needs_of,
    starting_drive,
    true_position,
)
from gapmeter.simulators.actuators.gearing import drive_holding_torque
from gapmeter.simulators.actuators.law import Commands, LaneValues, pd
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.model.mechanism import Mechanism

# These leave the torque linear in the joint's state.
_LINEAR_STAGES = ("target_shaping", "gain_steps", "implicit_kd", "following")


class LinearLaw(NamedTuple):
    """torque = clip(offset − stiffness × position − damping × velocity, lowest, highest).

    Each is (steps, lanes, joints). Any but `offset` may have one step, which then holds throughout.
    """

    offset: Floats
    stiffness: Floats
    damping: Floats
    lowest: Floats
    highest: Floats


def is_linear(motor: MotorModel, values: LaneValues) -> Flags:
    """For each lane, whether the law reduces to a `LinearLaw` and a constant friction."""
    others = needs_by_lane(values)[:, ~np.isin(Needs._fields, _LINEAR_STAGES)]
    return np.asarray(~others.any(axis=1) & (motor == PD))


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
        self._mechanism, self._motor, self._timestep = mechanism, motor, timestep
        self.needs, self._values = needs_of(values), values
        self._drive = starting_drive(mechanism, values, reading, velocity, timestep)
        self.start_position = true_position(reading, velocity, values)
        self._memory = dict.fromkeys(network.MEMORY, np.zeros_like(reading))
        lag = values["sensor_delay"]
        self._sensor_line = SensorLine(self.start_position, velocity, lag, timestep)

        earlier = latest(earlier, earlier_steps(values, timestep))
        depth = history_steps(values["delay"], timestep)
        before = Commands(*(field[:depth] for field in earlier))
        self._delay_line = DelayLine(values["delay"], timestep, before)
        if self.needs.target_shaping:
            ramp = self._delay_line.pass_through(Commands(*(field[depth:] for field in earlier)))
            self._drive |= dict.fromkeys(("_slewed", "_filtered", "_lagged"), ramp.target[0])
            self._shaped(ramp.target)

    @property
    def reading(self) -> tuple[Floats, Floats]:
        """The position and velocity that the controller and the log see."""
        return self._drive["_reading"], self._drive["_read_velocity"]

    @property
    def implicit_damping(self) -> Floats:
        """After `act`, how fast the torque falls with speed at joints whose kd is implicit."""
        return self._drive["_implicit_damping"]

    def restart(self, lanes: Ints, fresh: Self) -> None:
        """Give some lanes the state that they have in a new chain with the same values."""
        for own, new in ((self._drive, fresh._drive), (self._memory, fresh._memory)):
            for key in own.keys() - self._values.keys():
                own[key] = own[key].copy()
                own[key][lanes] = new[key][lanes]
        self._delay_line.restart(lanes, fresh._delay_line)
        self._sensor_line.restart(lanes, fresh._sensor_line)

    def receive(self, commands: Commands) -> Commands:
        """Delay, shape and scale some steps of commands, as the controller will see them."""
        late = self._delay_line.pass_through(commands)
        if self.needs.target_shaping:
            late = late._replace(target=self._shaped(late.target))
        late = wiring.with_real_gains(Commands(*map(steady, late)), self._drive, self.needs)
        return Commands(*(throughout(field, len(commands.target)) for field in late))

    def act(
        self, command: Commands, position: Floats, velocity: Floats, external: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Run the law for one step. See `wiring.act` for what is returned."""
        drive, needs, timestep = self._drive, self.needs, self._timestep
        if needs.firmware:
            command = wiring.past_deadband(command, drive)
        demand = self._motor.torque(command, drive["_reading"], drive["_read_velocity"], drive)
        if needs.following:
            demand = wiring.following_demand(demand, command, drive)
        if needs.firmware:
            holding = (
                drive_holding_torque(self._mechanism, position) if needs.gravity else 0 * position
            )
            demand = wiring.firmware_demand(demand, command, holding, drive, timestep)
        if needs.network:
            state = drive["_reading"], velocity, wiring.motor_torque(demand, command, drive)
            inputs = np.stack(network.signals(command, *state, self._memory, timestep), axis=-1)
            added = network.outputs(network.layers_of(drive["network"]), inputs)
            drive["_added_torque"], drive["_added_friction"] = added
        return wiring.act(demand, command, position, velocity, external, drive, needs, timestep)

    def preview(
        self, command: Commands, position: Floats, velocity: Floats, external: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """As `act`, but it leaves the law's state as it was."""
        state = dict(self._drive), dict(self._memory)
        result = self.act(command, position, velocity, external)
        self._drive, self._memory = state
        return result

    def sense(self, position: Floats, velocity: Floats) -> None:
        """Take in the links' state after a step."""
        position, velocity = wiring.at_encoder(position, velocity, self._drive, self.needs)
        if self.needs.sensor_delay:
            position, velocity = self._sensor_line.pass_through(position, velocity)
        wiring.read(position, velocity.copy(), self._drive, self.needs)

    def as_linear(self, commands: Commands) -> LinearLaw:
        """The law under received commands. It is valid only for lanes that are `is_linear`."""
        drive, steps = self._drive, len(commands.target)
        commands = Commands(*map(steady, commands))
        gain, bias = commands.enabled * drive["strength"], commands.enabled * drive["torque_bias"]
        at_zero = pd(commands, drive["encoder_offset"], np.zeros(1)) + commands.feedforward
        return LinearLaw(
            throughout(gain * at_zero + bias, steps),
            gain * commands.kp,
            gain * commands.kd,
            gain * drive["_lowest_torque"] + bias,
            gain * drive["_highest_torque"] + bias,
        )

    def as_read(self, position: Floats) -> Floats:
        """What the encoder shows at a true position, in lanes that are `is_linear`."""
        return position + self._drive["encoder_offset"]

    def _shaped(self, targets: Floats) -> Floats:
        return np.array([wiring.shape_target(target, self._drive) for target in targets])
