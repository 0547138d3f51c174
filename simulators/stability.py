"""The longest time step at which an explicit PD law stays well damped."""

import math

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.mechanism import Mechanism

# Semi-implicit Euler on M·a = -kp·q - kd·v is stable while every eigenvalue of
# M⁻¹·(h·kd + h²·kp/2) is under 2. Past 1 the velocity starts to flip sign at each step.
SMOOTH = 1.0
# Short of 2, since only some of the poses are checked.
STABLE = 1.7


class StabilityLimit:
    """For one mechanism and one set of gains, over some (n, joints) poses."""

    def __init__(
        self,
        mechanism: Mechanism,
        poses: Floats,
        armature: Floats,
        masses: Floats,
        kp: Floats,
        kd: Floats,
    ) -> None:
        matrices = mass_and_gravity(mechanism, poses, masses)[0] + np.diag(armature)
        self._inverse = np.linalg.pinv(matrices, hermitian=True)
        self._kp = kp + np.array([max(joint.stiffness, 0) for joint in mechanism.joints])
        self._kd = kd

    def strain(self, timestep: float) -> float:
        """The largest eigenvalue above."""
        # kp is weighted 4-fold: an oscillation is stable at 3 steps a cycle but not accurate.
        root = np.sqrt(timestep * self._kd + 2 * timestep**2 * self._kp)
        return float(np.linalg.eigvalsh(root[:, None] * self._inverse * root).max())

    def smooth_step(self, longest: float) -> float:
        """The longest whole fraction of `longest` that is smooth."""
        parts = 1
        while (strain := self.strain(longest / parts)) > SMOOTH:
            parts = max(parts + 1, int(parts * math.sqrt(strain)))
        return longest / parts
