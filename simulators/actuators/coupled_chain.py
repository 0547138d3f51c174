"""The law where it acts on coupled motors, for callers that deal only in joints."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.chain import ActuatorChain
from gapmeter.simulators.actuators.gearing import drive_commands, times
from gapmeter.simulators.actuators.law import Commands, LaneValues, friction_budget
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.model.mechanism import Mechanism


def chain_for(mechanism: Mechanism) -> type[ActuatorChain]:
    return CoupledChain if mechanism.coupled_drives else ActuatorChain


class CoupledChain(ActuatorChain):
    """Runs the law in the coordinates of `Mechanism.drive_matrix`.

    Received commands, `implicit_damping` and the `LinearLaw` stay in those. An encoder's offset
    and the terms of dry friction remain the joints'.
    """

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
        self._matrix, self._inverse = mechanism.drive_matrix, mechanism.drive_inverse
        self._offset = values["encoder_offset"]
        angles = values.keys() & {"encoder_offset", "history"}
        values = {**values, **{key: times(self._matrix, values[key]) for key in angles}}
        start = *self._at_drives(reading, velocity), drive_commands(mechanism, earlier)
        super().__init__(mechanism, motor, values, *start, timestep)
        self.start_position = times(self._inverse, self.start_position)

    @property
    def reading(self) -> tuple[Floats, Floats]:
        position, velocity = super().reading
        return times(self._inverse, position), times(self._inverse, velocity)

    def receive(self, commands: Commands) -> Commands:
        return super().receive(drive_commands(self._mechanism, commands))

    def act(
        self, command: Commands, position: Floats, velocity: Floats, external: Floats
    ) -> tuple[Floats, Floats, Floats]:
        *torques, friction = super().act(command, *self._at_drives(position, velocity), external)
        effort, torque = (times(self._matrix.T, own) for own in torques)
        if self.needs.varying_friction:
            budget = friction_budget(velocity, effort, external, self._drive)
            budget = np.maximum(budget + self._drive["_added_friction"], 0)
            friction = np.where(self._mechanism.is_coupled, budget, friction)
        return effort, torque, friction

    def sense(self, position: Floats, velocity: Floats) -> None:
        super().sense(*self._at_drives(position, velocity))

    def as_read(self, position: Floats) -> Floats:
        return position + self._offset

    def _at_drives(self, position: Floats, velocity: Floats) -> tuple[Floats, Floats]:
        return times(self._matrix, position), times(self._matrix, velocity)
