"""What a writer is given: a mechanism, the values to write, and each driven joint's servo."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues, stepped
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.loading.mends import Mends
from gapmeter.simulators.mechanism import Inertial, Link, Mechanism
from gapmeter.simulators.rotations import principal_axes


@dataclass(frozen=True)
class Gains:
    """As the controller is told them. `command` is target, target_velocity or feedforward."""

    command: str
    kp: float
    kd: float


@dataclass(frozen=True)
class Servo:
    """torque = clip(gain·command − kp·position − kd·velocity + bias, lowest, highest), in SI."""

    command: str
    gain: float
    kp: float
    kd: float
    bias: float
    lowest: float
    highest: float
    delay: float


@dataclass(frozen=True, eq=False)
class Blueprint:
    """`values` are of one lane under the PD motor model, and `gains` are by joint name.

    `measured` names the joints on which the reported gap is scored.
    """

    mechanism: Mechanism
    mends: Mends
    values: LaneValues
    gains: dict[str, Gains]
    timestep: float
    measured: frozenset[str] = frozenset()

    @property
    def replayed_joints(self) -> frozenset[str]:
        """Those that must move in the file as they do in gapmeter."""
        return self.measured.union(self.gains)

    def value(self, kind: str, joint: int) -> float:
        return float(self.values[kind][0, joint])

    @cached_property
    def inertials(self) -> list[Inertial]:
        return lane_inertials(self.mechanism, self.values)

    @cached_property
    def servos(self) -> dict[str, Servo]:
        names = self.mechanism.joint_names
        return {name: self._servo(names.index(name), gains) for name, gains in self.gains.items()}

    def is_mended(self, link: Link, stated_inertia: Floats | None) -> bool:
        """Whether robot.toml replaces the inertia that the file states for this link."""
        if link.name in self.mends.inertias:
            return True
        if stated_inertia is None or not self.mends.repair_inertias:
            return False
        least, middle, most = np.linalg.eigvalsh(stated_inertia)
        return bool(most > least + middle)

    def _servo(self, joint: int, gains: Gains) -> Servo:
        strength, bias = self.value("strength", joint), self.value("torque_bias", joint)
        kp, kd = (
            float(stepped(np.array(gain), self.values[f"{name}_step"][0, joint]))
            * self.value(f"{name}_scale", joint)
            * strength
            for name, gain in (("kp", gains.kp), ("kd", gains.kd))
        )
        drive, limit = self.mechanism.joints[joint].drive, self.value("torque_limit", joint)
        low, high = -limit, limit
        if 0 < drive.torque_limit < math.inf and math.isfinite(limit):
            scale = limit / drive.torque_limit
            low, high = drive.lowest_torque * scale, drive.highest_torque * scale
        if math.isfinite(limit):  # The law adds its bias after the limit, so the limit moves by it.
            low, high = strength * low + bias, strength * high + bias
        gain = {"target": kp, "target_velocity": kd, "feedforward": strength}[gains.command]
        return Servo(gains.command, gain, kp, kd, bias, low, high, self.value("delay", joint))


def in_frame(inertial: Inertial, position: Floats, rotation: Floats) -> Inertial:
    center = rotation.T @ (inertial.center - position)
    return Inertial(inertial.mass, center, rotation.T @ inertial.inertia @ rotation)


def possible_moments(inertia: Floats) -> tuple[Floats, Floats]:
    """Principal moments and axes. Rounding must not push a flat body's past what can exist."""
    moments, axes = principal_axes(inertia)
    moments[2] = min(moments[2], moments[0] + moments[1])
    return moments, axes


def changes_mass_only(link: Link, inertial: Inertial) -> bool:
    same_center = np.allclose(inertial.center, link.inertial.center, rtol=0, atol=1e-13)
    return same_center and np.allclose(inertial.inertia, link.inertial.inertia, 1e-11, 1e-16)
