"""Backlash and series elasticity: a rotor that moves apart from its link, outside the engine."""

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.simulators.actuators.law import LaneValues, coupling_torque, rotor_velocity

_LEAST_INERTIA = 1e-9


def is_flexible(values: LaneValues) -> Flags:
    flexible: Flags = np.isfinite(values["series_stiffness"]) | (values["backlash"] > 0)
    return flexible


def rotor_inertia(values: LaneValues) -> Floats:
    """The part of the armature that is on the motor's side; zero for a rigid joint.

    Backlash with no stated stiffness leaves half on the link, so that its teeth can be hard
    however light the link is.
    """
    share = np.where(np.isfinite(values["series_stiffness"]), 1.0, 0.5) * is_flexible(values)
    inertia: Floats = share * values["armature"]
    return inertia


class Transmission:
    """For the flexible joints of a batch. It starts unstrained, in the middle of its play."""

    def __init__(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        self.flexible = is_flexible(values)
        self._values, self._timestep = values, timestep
        self._inertia = np.maximum(rotor_inertia(values), _LEAST_INERTIA)
        self._sensed = self.flexible & (values["output_encoder"] == 0)
        # Hard teeth are as stiff and as damped as this step can carry between the two halves.
        stated = np.isfinite(values["series_stiffness"])
        reduced = self._inertia / 2
        self._stiffness = np.where(stated, values["series_stiffness"], reduced / (4 * timestep**2))
        self._damping = np.where(stated, values["series_damping"], reduced / (2 * timestep))
        self.position, self.velocity = position.copy(), velocity.copy()

    def torque(self, position: Floats, velocity: Floats) -> Floats:
        """On the link."""
        twist, rate = self.position - position, self.velocity - velocity
        return coupling_torque(
            twist, rate, self._values["backlash"], self._stiffness, self._damping
        )

    def turn_rotor(self, torque: Floats, friction: Floats) -> None:
        damping, step = self._values["damping"], self._timestep
        speed = rotor_velocity(self.velocity, torque, self._inertia, damping, friction, step)
        self.velocity = np.where(self.flexible, speed, 0)
        self.position = self.position + step * self.velocity

    def at_encoder(self, position: Floats, velocity: Floats) -> tuple[Floats, Floats]:
        return (
            np.where(self._sensed, self.position, position),
            np.where(self._sensed, self.velocity, velocity),
        )
