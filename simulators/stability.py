"""The longest time step at which an explicit PD law stays well damped."""

import math
from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.actuators.gearing import on_joints, rotor_inertias, split_gains
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.actuators.transmission import is_flexible, rotor_inertia
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

# Semi-implicit Euler on M·a = -kp·q - kd·v is stable while every eigenvalue of
# M⁻¹·(h·kd + h²·kp/2) is under 2. Past 1 the velocity starts to flip sign at each step.
SMOOTH = 1.0
# Short of 2, since only some of the poses are checked.
STABLE = 1.7
MIN_TIMESTEP = 1e-5


def link_masses(mechanism: Mechanism, poses: Floats, values: LaneValues) -> Floats:
    """The mass matrix at each pose without any armature, under one lane's values."""
    if not mechanism.joints:
        return np.empty((len(poses), 0, 0))
    return mass_and_gravity(mechanism, poses, lane_inertials(mechanism, values))[0]


class StabilityLimit:
    """Finds the worst of several cases, each with its own poses, parameters and gains."""

    def __init__(self) -> None:
        # Mass matrices, the rows along which forces act, and by row the explicit stiffness and
        # damping, and the implicit kd.
        self._cases: list[tuple[Floats, ...]] = []

    def add(
        self, mechanism: Mechanism, masses: Floats, values: LaneValues, kp: Floats, kd: Floats
    ) -> None:
        """Add one lane's case: its `link_masses`, its values, and its motors' gains in SI."""
        if not mechanism.joints:
            return
        values = on_joints(mechanism, values)
        rotor, flexible = rotor_inertia(values)[0], is_flexible(values)[0]
        links = masses + np.diag(values["armature"][0] - rotor)
        links += rotor_inertias(mechanism, values["motor_armature"])
        # A series spring strains both of its ends at once, hence the factor of 2.
        has_spring = np.isfinite(values["series_stiffness"][0])
        stiffness = 2 * np.where(has_spring, values["series_stiffness"][0], 0)
        damping = 2 * has_spring * values["series_damping"][0]
        springs = np.maximum(mechanism.springs[0], 0)
        implicit = kd * values["implicit_kd"][0]
        (kp, kd, implicit), of_motors = split_gains(
            mechanism, np.array([kp, kd - implicit, implicit])
        )
        of_motors[1] += values["motor_damping"][0]
        kd = kd + values["damping"][0] * (values["mujoco.implicit_damping"][0] < 0.5)
        stiffnesses = springs + np.where(flexible, stiffness, kp)
        of_joints = stiffnesses, np.where(flexible, damping, kd), implicit * ~flexible
        rows = np.vstack([joints := np.eye(len(kp)), mechanism.motor_ratios])
        self._cases.append((links, rows, *np.hstack([of_joints, of_motors])))
        if flexible.any():
            rotors = np.diag(np.where(flexible, np.maximum(rotor, 1e-12), 1))
            self._cases.append(
                (rotors, joints, flexible * (kp + stiffness), flexible * (kd + damping), implicit)
            )

    def max_eigenvalue(self, timestep: float) -> float:
        """The eigenvalue that `STABLE` bounds. An implicit kd counts as an inertia of step × kd."""
        largest = 0.0
        for mass, rows, kp, kd, implicit in self._cases:
            inertia = mass + rows.T * (timestep * implicit) @ rows
            inverse = rows @ np.linalg.pinv(inertia, hermitian=True) @ rows.T
            # kp is weighted 4-fold: an oscillation is stable at 3 steps a cycle but not accurate.
            root = np.sqrt(timestep * kd + 2 * timestep**2 * kp)
            largest = max(largest, float(np.linalg.eigvalsh(root[:, None] * inverse * root).max()))
        return largest

    def allows(self, step: float, own: float | None, stock: Callable[[], "StabilityLimit"]) -> bool:
        """Whether a step is stable, or is the file's `own` and no worse than under `stock`."""
        largest = self.max_eigenvalue(step)
        return largest <= STABLE or (step == own and largest <= stock().max_eigenvalue(step))

    def smooth_step(self, longest: float) -> float:
        """The longest whole fraction of `longest` that is smooth."""
        parts = 1
        while (largest := self.max_eigenvalue(longest / parts)) > SMOOTH:
            parts = max(parts + 1, int(parts * math.sqrt(largest)))
        return longest / parts


def model_timestep(mechanism: Mechanism, has_implicit_kd: bool, own_servos: Flags) -> float | None:
    """The file's time step if the file runs as written, since its author has tuned it for that."""
    integrates_alike = has_implicit_kd or not mechanism.is_implicit
    runs_as_written = mechanism.actuators and own_servos.all() and integrates_alike
    return mechanism.timestep if runs_as_written and not mechanism.coupled_motors else None


def is_too_stiff(layout: ParameterLayout, known: Parameters, kd: Floats) -> bool:
    """Whether this explicit kd would need about the shortest step there is.

    No fitted value counts, so that all of a fit's candidates, and later its result, run alike.
    """
    if layout.motor != PD or not kd.any():
        return False
    mechanism, limit = layout.mechanism, StabilityLimit()
    values = layout.unpack(layout.resolve(known)[None])
    masses = link_masses(mechanism, mechanism.reference_pose[None], values)
    limit.add(mechanism, masses, values, 0 * kd, kd)
    return limit.max_eigenvalue(2 * MIN_TIMESTEP) > SMOOTH
