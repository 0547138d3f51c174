"""Coupled motors' armature, damping and friction, for engines that have those only on joints."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.gearing import rotor_inertias, split_gains, times
from gapmeter.simulators.actuators.law import LaneValues, clipped
from gapmeter.simulators.kinematics import holding_torque, mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.mechanism import Mechanism

APPROXIMATION = (
    "has no coupled motors, so their armature and dry friction act partly as torques, which feel "
    "an impact some steps late"
)
# What an older mass matrix gets wrong is made up with all else that the prediction lacks.
_STEPS_A_MASS_MATRIX = 20
# This much give decides how a motor and its joints share a load when all of them stick.
_GIVE = 1e-6


class CoupledMotors:
    """The engine gives each joint `armature` more, and `added_to` makes up the rest as a torque.

    That armature is no less than the rotors' in any direction. Each step is predicted on the true
    mass matrix, which gives the motors' friction, and the torque that pays back the excess. What
    the engine did otherwise, as under a contact, goes into the next prediction. So the engine
    decides the motion, and the excess keeps that loop stable however light the links are.
    """

    def __init__(
        self, mechanism: Mechanism, values: LaneValues, velocity: Floats, timestep: float
    ) -> None:
        self._mechanism, self._values, self._timestep = mechanism, values, timestep
        self._inertials = [lane_inertials(mechanism, values, i) for i in range(len(velocity))]
        self._coupled = [motor.is_coupled for motor in mechanism.motors]
        self._ratios = mechanism.motor_ratios[self._coupled]
        # The directions of dry friction, and the end of its range at which each is, or 0.
        self._rows = np.vstack([self._ratios, np.eye(len(mechanism.joints))])
        self._sides: Floats = -np.sign(times(self._rows, velocity))
        self._expected, self._steps = velocity.copy(), 0
        self.armature = _dominating(rotor_inertias(mechanism, values["motor_armature"]))
        self.damp(np.zeros_like(velocity))

    def damp(self, damping: Floats) -> Floats:
        """From the law's implicit kd to the damping that the engine's joints must take of it."""
        step, values = self._timestep, self._values
        of_joints, of_motors = split_gains(self._mechanism, damping)
        rotors = rotor_inertias(self._mechanism, values["motor_armature"] + step * of_motors)
        diagonal, identity = _dominating(rotors), np.eye(damping.shape[1])
        own = values["armature"] + step * (values["damping"] + of_joints)
        self._excess = diagonal[..., None] * identity - rotors
        self._rotors, self._is_stale = rotors + own[..., None] * identity, True
        return of_joints + (diagonal - self.armature) / step

    def added_to(
        self, torque: Floats, friction: Floats, position: Floats, velocity: Floats
    ) -> Floats:
        """Call it once before each step, with the torque and dry friction that the joints get."""
        step, values, ratios = self._timestep, self._values, self._ratios
        holding = holding_torque(self._mechanism, position)
        if self._steps % _STEPS_A_MASS_MATRIX == 0:
            lanes = zip(position[:, None], self._inertials, strict=True)
            loads = [mass_and_gravity(self._mechanism, *lane) for lane in lanes]
            self._links, gravity = map(np.concatenate, zip(*loads, strict=True))
            self._is_stale = True
            if self._steps == 0:
                self._unforeseen: Floats = gravity + holding
        if self._is_stale:
            self._invert()
        self._unforeseen += _each(self._mass, velocity - self._expected) / step

        drag = values["motor_damping"][:, self._coupled] * times(ratios, velocity)
        torque = torque - times(ratios.T, drag)
        others = self._unforeseen - holding - values["damping"] * velocity
        free = velocity + step * _each(self._mobility, torque + others)
        grip = step * np.hstack([values["motor_friction"][:, self._coupled], friction])
        impulse = self._friction(times(self._rows, free), grip)
        self._expected = free + _each(self._mobility, times(self._rows.T, impulse))
        self._steps += 1
        of_motors = times(ratios.T, impulse[:, : len(ratios)])
        return torque + (of_motors + _each(self._excess, self._expected - velocity)) / step

    def _invert(self) -> None:
        self._mass: Floats = self._links + self._rotors
        self._mobility = np.linalg.inv(self._mass).astype(float)
        self._response = self._rows @ self._mobility @ self._rows.T
        self._response *= 1 + _GIVE * np.eye(len(self._rows))
        self._is_stale = False

    def _friction(self, free: Floats, grip: Floats) -> Floats:
        """The impulses within ±`grip` that stop each row, or else oppose it in full.

        From the last step's answer, the first row that is wrong changes until none is (Murty).
        """
        identity = np.eye(len(self._rows))
        for _ in range(4 * len(identity)):
            slips = (self._sides != 0) | (grip == 0)
            matrix = np.where(slips[..., None], identity, self._response)
            known = np.where(slips, self._sides * grip, -free)
            impulse = np.linalg.solve(matrix, known[..., None])[..., 0].astype(float)
            speed = free + _each(self._response, impulse)
            is_wrong = np.where(slips, self._sides * speed > 0, abs(impulse) > grip)
            if not is_wrong.any():
                break
            is_first = is_wrong & (is_wrong.cumsum(axis=1) == 1)
            self._sides = np.where(is_first, np.sign(impulse) * ~slips, self._sides)
        return clipped(impulse, -grip, grip)


def _dominating(inertias: Floats) -> Floats:
    """A diagonal that is no less in any direction: Gershgorin's bound, after scaling to ones."""
    roots = np.sqrt(inertias.diagonal(axis1=1, axis2=2))
    diagonal: Floats = roots * _each(abs(inertias), 1 / np.where(roots, roots, 1))
    return diagonal


def _each(matrices: Floats, vectors: Floats) -> Floats:
    """Each lane's matrix @ its vector."""
    product: Floats = np.einsum("lij,lj->li", matrices, vectors)
    return product
