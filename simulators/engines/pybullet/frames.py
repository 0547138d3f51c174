"""Converts between floating links' own frames and PyBullet's, which are their principal axes."""

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.model.mechanism import Mechanism

# Row i is the quaternion w, x, y, z for PyBullet's i-th component of x, y, z, w.
_FROM_PYBULLET = np.eye(4)[[1, 2, 3, 0]]


class InertialFrames:
    """A PyBullet state is 13 numbers: position, quaternion x, y, z, w, and two world velocities.

    It is read at every step, so that conversion is a few matrix products. Quaternions are rows,
    (lanes, bodies, 1, 4), so that no lane's rounding depends on the number of lanes.
    """

    def __init__(self, mechanism: Mechanism, at_reference: Floats) -> None:
        """`at_reference` is PyBullet's state at the reference pose, (lanes, bodies, 13)."""
        links = [mechanism.links[link] for link in mechanism.bodies.values()]
        own = np.array([quaternions.from_matrix(link.rotation) for link in links])
        to_origin = np.array([link.position for link in links]) - at_reference[..., :3]
        self._arm = quaternions.rotate(quaternions.inverse(own), to_origin)[..., None]
        self._cross_arm = np.cross(np.eye(3), self._arm.mT).mT
        principal = at_reference[..., 3:7] @ _FROM_PYBULLET
        turn = quaternions.multiply(quaternions.inverse(principal), own)
        self._to_own = quaternions.multiply(_FROM_PYBULLET, turn[..., None, :])
        self._last = own[None, :, None]

    def states(self, bodies: Bodies) -> Floats:
        own = self._last = quaternions.normalised(bodies.pose[..., None, 3:])
        rotation, spin = quaternions.to_matrix(own)[..., 0, :, :], bodies.twist[..., 3:, None]
        parts = (
            bodies.pose[..., :3, None] - rotation @ self._arm,
            self._to_own @ own.mT,
            bodies.twist[..., :3, None] - rotation @ (self._cross_arm @ spin),
            rotation @ spin,
        )
        return np.concatenate(parts, axis=-2)[..., 0]

    def bodies(self, states: Floats) -> Bodies:
        own = states[..., None, 3:7] @ self._to_own
        own *= np.copysign(1, own @ self._last.mT)  # PyBullet's sign jumps about.
        self._last = own
        rotation = quaternions.to_matrix(own)[..., 0, :, :]
        spin = rotation.mT @ states[..., 10:, None]
        position = states[..., :3, None] + rotation @ self._arm
        velocity = states[..., 7:10, None] + rotation @ (self._cross_arm @ spin)
        whole = np.concatenate([position, own.mT, velocity, spin], axis=-2)
        return Bodies(whole[..., :7, 0], whole[..., 7:, 0])
