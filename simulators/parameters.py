"""Physical parameters under engine-neutral names, and their place in one flat vector."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.errors import InputError, suggest
from gapmeter.names import select
from gapmeter.simulators.mechanism import Joint, Mechanism

MAX_DELAY = 2.0


@dataclass(frozen=True)
class Parameters:
    """Values in SI by name or glob, such as `joint.*.damping`. All else stays as in the model.

    Attributes:
        timestep: The step in seconds at which the values were fitted. It is used again, because
            fitted values absorb some of the integrator's error.
        source: Where they came from, for messages.
    """

    values: Mapping[str, float] = field(default_factory=dict)
    timestep: float | None = None
    source: str = field(default="parameters", compare=False)


class LaneValues(NamedTuple):
    """Every parameter of a batch: (lanes, joints) each, and (lanes, links) for the masses."""

    armature: Floats
    damping: Floats
    friction: Floats
    delay: Floats
    torque_bias: Floats
    torque_limit: Floats
    encoder_offset: Floats
    kp_scale: Floats
    kd_scale: Floats
    mass: Floats


@dataclass(frozen=True)
class Parameter:
    """One entry of the vector. `joint` is the joint that it acts on, or that carries its link."""

    name: str
    kind: str
    unit: str
    nominal: float
    joint: int
    lowest: float = 0.0
    highest: float = math.inf


class _JointKind(NamedTuple):
    group: str
    hinge_unit: str
    slider_unit: str
    nominal: Callable[[Joint], float]
    lowest: float = 0.0
    highest: float = math.inf


def torque_limit(joint: Joint) -> float:
    return max(-joint.drive.lowest_torque, joint.drive.highest_torque)


_JOINT_KINDS = {
    "armature": _JointKind("joint", "kg·m²", "kg", lambda joint: joint.armature),
    "damping": _JointKind("joint", "N·m·s/rad", "N·s/m", lambda joint: joint.damping),
    "friction": _JointKind("joint", "N·m", "N", lambda joint: joint.friction),
    "delay": _JointKind("actuator", "s", "s", lambda joint: joint.drive.delay, 0, MAX_DELAY),
    "torque_bias": _JointKind("actuator", "N·m", "N", lambda _: 0.0, -math.inf),
    "torque_limit": _JointKind("actuator", "N·m", "N", torque_limit),
    "encoder_offset": _JointKind("actuator", "rad", "m", lambda _: 0.0, -math.inf),
    "kp_scale": _JointKind("actuator", "", "", lambda _: 1.0),
    "kd_scale": _JointKind("actuator", "", "", lambda _: 1.0),
}


class ParameterLayout:
    """All the parameters of one mechanism, in a fixed order."""

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism = mechanism
        self.parameters = [
            Parameter(
                f"{kind.group}.{joint.name}.{name}",
                name,
                kind.slider_unit if joint.slides else kind.hinge_unit,
                kind.nominal(joint),
                index,
                kind.lowest,
                kind.highest,
            )
            for name, kind in _JOINT_KINDS.items()
            for index, joint in enumerate(mechanism.joints)
        ]
        self.parameters += [
            Parameter(f"link.{link.name}.mass", "mass", "kg", link.inertial.mass, carrier)
            for link, carrier in zip(mechanism.links, mechanism.carriers, strict=True)
        ]
        # A held robot touches nothing, so every engine honours any value, and a fit says so.
        self.parameters.append(Parameter("contact.friction", "contact_friction", "", 1.0, -1))
        self.index = {parameter.name: index for index, parameter in enumerate(self.parameters)}

    def matching(self, pattern: str, where: str) -> list[int]:
        names = select(pattern, self.index)
        if not names:
            owner, _, kind = pattern.rpartition(".")
            alike = [*self.index, *{_as_glob(name) for name in self.index}]
            raise InputError(
                where,
                f"{pattern!r} matches no parameter of {self.mechanism.source}",
                suggest(pattern if owner else f"joint.*.{kind}", alike),
            )
        return [self.index[name] for name in names]

    def resolve(self, parameters: Parameters) -> Floats:
        """The model's values, then the globs in order, then the exact names."""
        vector = np.array([parameter.nominal for parameter in self.parameters])
        for pattern in sorted(parameters.values, key=lambda pattern: pattern in self.index):
            for index in self.matching(pattern, parameters.source):
                value = parameters.values[pattern]
                self.check(index, value, f"{parameters.source}, {pattern}")
                vector[index] = value
        self._check_moving_masses(vector, parameters.source)
        return vector

    def check(self, index: int, value: float, where: str) -> None:
        parameter = self.parameters[index]
        may_be_infinite = parameter.kind == "torque_limit"
        if not (parameter.lowest <= value <= parameter.highest) or (
            math.isinf(value) and not may_be_infinite
        ):
            raise InputError(
                where,
                f"{value} is outside {parameter.lowest} to {parameter.highest} {parameter.unit}",
                "Give a physical value in SI units",
            )

    def unpack(self, vectors: Floats) -> LaneValues:
        """(lanes, parameters) as one array a kind."""
        kinds = np.array([parameter.kind for parameter in self.parameters])
        return LaneValues(
            *(np.ascontiguousarray(vectors[:, kinds == kind]) for kind in LaneValues._fields)
        )

    def _check_moving_masses(self, vector: Floats, where: str) -> None:
        masses = self.unpack(vector[None]).mass[0]
        nominal = np.array([link.inertial.mass for link in self.mechanism.links])
        carriers = np.array(self.mechanism.carriers)
        for index, joint in enumerate(self.mechanism.joints):
            if nominal[carriers == index].any() and not masses[carriers == index].any():
                raise InputError(
                    where, f"leaves joint {joint.name} no mass to move", "Give its link a mass"
                )


def _as_glob(name: str) -> str:
    group, *middle, kind = name.split(".")
    return f"{group}.*.{kind}" if middle else name
