"""The longest time step at which an explicit PD law stays well damped."""

import math

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.transmission import is_flexible, rotor_inertia
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.mechanism import Mechanism

# Semi-implicit Euler on M·a = -kp·q - kd·v is stable while every eigenvalue of
# M⁻¹·(h·kd + h²·kp/2) is under 2. Past 1 the velocity starts to flip sign at each step.
SMOOTH = 1.0
# Short of 2, since only some of the poses are checked.
STABLE = 1.7


class StabilityLimit:
    """The worst of some cases, each with its own poses, parameters and gains."""

    def __init__(self) -> None:
        self._cases: list[tuple[Floats, Floats, Floats]] = []

    def add(
        self, mechanism: Mechanism, poses: Floats, values: LaneValues, kp: Floats, kd: Floats
    ) -> None:
        """`values` are of one lane, and `kp` and `kd` its motors' gains in SI."""
        if not mechanism.joints:
            return
        rotor, flexible = rotor_inertia(values)[0], is_flexible(values)[0]
        links = mass_and_gravity(mechanism, poses, lane_inertials(mechanism, values))[0]
        links += np.diag(values["armature"][0] - rotor)
        # A series spring strains both of its ends at once, hence the factor of 2.
        has_spring = np.isfinite(values["series_stiffness"][0])
        stiffness = 2 * np.where(has_spring, values["series_stiffness"][0], 0)
        damping = 2 * has_spring * values["series_damping"][0]
        springs = np.array([max(joint.stiffness, 0) for joint in mechanism.joints])
        self._cases.append(
            (
                np.asarray(np.linalg.pinv(links, hermitian=True), float),
                springs + np.where(flexible, stiffness, kp),
                np.where(flexible, damping, kd),
            )
        )
        if flexible.any():
            inverse = np.diag(flexible / np.maximum(rotor, 1e-12))
            self._cases.append((inverse, kp + stiffness, kd + damping))

    def strain(self, timestep: float) -> float:
        """The largest eigenvalue above."""
        largest = 0.0
        for inverse, kp, kd in self._cases:
            # kp is weighted 4-fold: an oscillation is stable at 3 steps a cycle but not accurate.
            root = np.sqrt(timestep * kd + 2 * timestep**2 * kp)
            largest = max(largest, float(np.linalg.eigvalsh(root[:, None] * inverse * root).max()))
        return largest

    def smooth_step(self, longest: float) -> float:
        """The longest whole fraction of `longest` that is smooth."""
        parts = 1
        while (strain := self.strain(longest / parts)) > SMOOTH:
            parts = max(parts + 1, int(parts * math.sqrt(strain)))
        return longest / parts
