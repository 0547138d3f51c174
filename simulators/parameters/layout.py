"""Physical parameters under engine-neutral names, and their place in one flat vector."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.simulators.actuators.controllers import Controllers, controllers_of
from gapmeter.simulators.actuators.gearing import on_joints
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.actuators.transmission import is_flexible
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.fit_context import FitContext
from gapmeter.simulators.parameters.kinds import (
    BEFORE_THE_TORQUE,
    KINDS,
    MOTOR_KINDS,
    PAIR_KINDS,
    Kind,
    joint_kinds,
    kinds_with,
)
from gapmeter.simulators.parameters.learned_residual import Networks, as_rows


@dataclass(frozen=True)
class Parameter:
    """One entry of the vector. `joint` is the joint that it acts on, or that carries its link.

    For a motor, it is the joint whose slot the motor takes.
    `nominal` is NaN if the user must state a value. `unlimited` allows infinity, for "no limit".
    """

    name: str
    kind: str
    unit: str
    nominal: float
    joint: int
    lowest: float
    highest: float
    unlimited: bool
    group: str


@dataclass(frozen=True)
class Parameters:
    """Values in SI by name or glob, such as `joint.*.damping`. All else stays as in the model.

    Attributes:
        timestep: The step in seconds at which the values were fitted. It is used again, because
            fitted values absorb some of the integrator's error.
        source: Where they came from, for messages.
        fitted_under: A fit's model, gains and motor model. Its own attributes are not public.
        implies_solver: Whether they were fitted under the solver settings that format 1 implies.
        learned_residual: By joint, the network that a fit added on top of the values.
    """

    values: Mapping[str, float] = field(default_factory=dict)
    timestep: float | None = None
    source: str = field(default="parameters", compare=False)
    fitted_under: FitContext | None = field(default=None, repr=False, metadata={"json": False})
    implies_solver: bool = field(default=False, repr=False, compare=False, metadata={"json": False})
    learned_residual: Networks = field(default_factory=dict, repr=False, metadata={"json": False})

    def __post_init__(self) -> None:
        if not isinstance(self.values, Mapping):
            cure = "Give a dict of values by name; a file's path goes straight to `params`"
            raise InputError("Parameters", f"got a {type(self.values).__name__}", cure)


class ParameterLayout:
    """All the parameters of one mechanism and motor model, in a fixed order.

    `stock` holds the model's values, overlaid with those that robot.toml states, at `stated`.
    """

    def __init__(
        self, mechanism: Mechanism, motor: MotorModel = PD, stated: Parameters | None = None
    ) -> None:
        self.mechanism, self.motor, self._given = mechanism, motor, controllers_of(mechanism)
        self.parameters = [
            p for kind in kinds_with(motor).values() for p in _of_kind(kind, mechanism)
        ]
        self.index = {parameter.name: index for index, parameter in enumerate(self.parameters)}
        self.of_kind: dict[str, list[int]] = {
            kind: [] for kind in (*joint_kinds(motor), *MOTOR_KINDS, *PAIR_KINDS)
        }
        for index, parameter in enumerate(self.parameters):
            self.of_kind.setdefault(parameter.kind, []).append(index)
        nominal = np.array([parameter.nominal for parameter in self.parameters])
        self.stock = self._overlaid(nominal, stated or Parameters())
        self.stated = self.places_of(stated or Parameters())

    def matching(self, pattern: str, where: str) -> list[int]:
        """The places of the parameters that a name or glob selects. It must select some."""
        names = [pattern] if pattern in self.index else select(pattern, self.index)
        if not names and pattern.lower() == "payload":
            cure = "Add it to the mass of the base's link, under link.NAME.mass"
            raise InputError(where, "'payload' is a condition of trials, and no parameter", cure)
        for joint in () if names else self.mechanism.locked.positions:
            kinds = (kind for kind in kinds_with(self.motor).values() if kind.is_per_joint)
            if select(pattern, (f"{kind.owner}.{joint}.{kind.name}" for kind in kinds)):
                problem = f"{pattern!r} belongs to {joint}, which is locked"
                raise InputError(where, problem, "Leave it out, or unlock the joint in robot.toml")
        if not names:
            owner, _, kind = pattern.rpartition(".")
            globs = dict.fromkeys(_as_glob(name) for name in self.index)
            alike = globs if "*" in pattern or not owner else self.index
            kind = "delay" if kind.lower() in ("latency", "lag") else kind
            of_that_kind = [glob for glob in globs if glob.endswith(f".{kind}")]
            if of_that_kind and (not owner or owner.endswith(".*")):
                pattern_meant = of_that_kind[0]
            else:
                pattern_meant = pattern if owner else f"joint.*.{kind}"
            raise InputError(
                where,
                f"{pattern!r} matches no parameter of {self.mechanism.source}",
                suggest(pattern_meant, alike),
            )
        return [self.index[name] for name in names]

    def places_of(self, parameters: Parameters) -> set[int]:
        return {i for glob in parameters.values for i in self.matching(glob, parameters.source)}

    def resolve(self, parameters: Parameters) -> Floats:
        """The full vector: stock values, overlaid with the globs in order and then exact names.

        Only if there is a learned residual do its numbers follow, joint after joint.
        """
        vector = self._overlaid(self.stock, parameters)
        for index in np.flatnonzero(np.isnan(vector)):
            raise InputError(
                self.mechanism.source,
                f"the {self.motor.name} motor model needs {self.parameters[index].name}",
                "State it under [parameters] in robot.toml",
            )
        self.check_together(vector, parameters.source)
        if networks := parameters.learned_residual:
            return np.append(vector, as_rows(networks, self.mechanism, parameters.source))
        return vector

    def check_together(self, vector: Floats, where: str) -> None:
        """Refuse values that are each possible, but not with the others."""
        values = on_joints(self.mechanism, self.unpack(vector[None]))
        self._check_inertias(values, where)
        self._check_speed_limits(values, where)
        for index in np.flatnonzero(values["lower_limit"] > values["upper_limit"]):
            name = self.mechanism.joint_names[index]
            raise InputError(where, f"joint {name}'s lower limit is above its upper", "Swap them")
        if self.mechanism.shapes:
            _check_contact(self.mechanism, values, where)

    def check(self, index: int, value: float, where: str) -> None:
        parameter = self.parameters[index]
        allowed = parameter.lowest <= value <= parameter.highest
        if not allowed or (math.isinf(value) and not parameter.unlimited):
            span = f"{parameter.lowest:g} to {parameter.highest:g} {parameter.unit}".strip()
            raise InputError(
                where, f"{value} is outside {span}", "Give a physical value in SI units"
            )

    def unpack(self, vectors: Floats, controllers: Controllers | None = None) -> LaneValues:
        """Split (lanes, parameters) into one array per kind, and add the controllers' flags."""
        lanes = np.zeros((len(vectors), 1))
        values = {kind: vectors.take(indices, axis=1) for kind, indices in self.of_kind.items()}
        tail, joints = vectors[:, len(self.parameters) :], len(self.mechanism.joints)
        values["network"] = tail.reshape(len(vectors), joints, tail.shape[1] // max(joints, 1))
        own = (controllers or self._given).items()  # A servo's own filter adds to the parameter.
        values |= {kind: values.get(kind, lanes) + row for kind, row in own}
        if (is_measured := values["measured_torque"] > 0).any():
            # The controller and the motor's limits have already acted on a measured torque.
            idle = {kind: KINDS[kind].default for kind in BEFORE_THE_TORQUE}
            for kind, value in (idle | {"strength": values["effort_scale"]}).items():
                values[kind] = np.where(is_measured, value, values[kind])
        if (follows := values["following"] > 0).any():
            for kind in joint_kinds(PD):
                if kind != "encoder_offset":  # The path is one of readings.
                    values[kind] = np.where(follows, KINDS[kind].default, values[kind])
            values["armature"] = values["armature"] + values["following"]
            values["network"] = values["network"] * ~follows[..., None]
        return values

    def _overlaid(self, base: Floats, parameters: Parameters) -> Floats:
        vector = base.copy()
        for pattern in sorted(parameters.values, key=lambda pattern: pattern in self.index):
            for index in self.matching(pattern, parameters.source):
                value = parameters.values[pattern]
                self.check(index, value, f"{parameters.source}, {pattern}")
                vector[index] = value
        return vector

    def _check_speed_limits(self, values: LaneValues, where: str) -> None:
        is_boundless = np.isinf(values["stall_torque"]) & np.isinf(values["torque_limit"])
        for index in np.flatnonzero(is_boundless & np.isfinite(values["no_load_speed"])):
            name = self.mechanism.joint_names[index]
            problem = f"joint {name} has a no-load speed, but no torque to fall from"
            raise InputError(where, problem, f"Give actuator.{name}.stall_torque")

    def _check_inertias(self, values: LaneValues, where: str) -> None:
        nominal = np.array([link.inertial.mass for link in self.mechanism.links])
        carriers = np.array(self.mechanism.carriers)
        for place, name in enumerate(self.mechanism.bodies):
            if not values["mass"][
                0, (carriers < 0) & np.equal(self.mechanism.floaters, place)
            ].any():
                raise InputError(where, f"leaves {name} no mass", "Give its link a mass")
        for index, joint in enumerate(self.mechanism.joints):
            if nominal[carriers == index].any() and not values["mass"][0, carriers == index].any():
                raise InputError(
                    where, f"leaves joint {joint.name} no mass to move", "Give its link a mass"
                )
            if is_flexible(values)[0, index] and self.mechanism.is_coupled[index]:
                raise InputError(
                    where,
                    f"joint {joint.name} has backlash or a series spring, and a coupled motor",
                    "Take those out, as they cannot be simulated together",
                )
            if is_flexible(values)[0, index] and values["armature"][0, index] == 0:
                raise InputError(
                    where,
                    f"joint {joint.name} has backlash or a series spring, but no rotor inertia",
                    f"Give joint.{joint.name}.armature",
                )


def _of_kind(kind: Kind, mechanism: Mechanism) -> Iterator[Parameter]:
    """A kind's parameters, in the order of the joints or links."""

    def parameter(owner: str, part: object, joint: int, unit: str = kind.unit) -> Parameter:
        default = mechanism.settings.get(kind.key, kind.default)
        nominal = float(kind.from_model(part) if kind.from_model else default)
        name, unlimited = f"{owner}.{kind.name}", math.isinf(kind.default)
        return Parameter(name, kind.key, unit, nominal, joint, *kind.limits, unlimited, kind.group)

    if kind.is_per_joint:
        for index, joint in enumerate(mechanism.joints):
            yield parameter(f"{kind.owner}.{joint.name}", joint, index, kind.unit_on(joint))
    elif kind.owner == "motor":
        for motor in mechanism.motors:
            yield parameter(f"motor.{motor.name}", motor, motor.joint)
    elif kind.owner == "pair":
        for pair in mechanism.contact_pairs:
            yield parameter(f"contact.{pair.name}", pair, -1)
    elif kind.owner == "link":
        for link, carrier in zip(mechanism.links, mechanism.carriers, strict=True):
            yield parameter(f"link.{link.name}", link, carrier)
    else:  # A model with no contacts has these too, and a fit says that they have no effect.
        yield parameter(kind.owner, mechanism, -1)


def _check_contact(mechanism: Mechanism, values: LaneValues, where: str) -> None:
    for place in np.flatnonzero(np.isinf(values["pair_stiffness"]) & (values["pair_damping"] > 0)):
        name = f"contact.{mechanism.contact_pairs[place].name}"
        raise InputError(where, f"{name}.damping needs a spring", f"Give {name}.stiffness too")
    is_rigid = np.isinf(values["contact_stiffness"]).all()
    if is_rigid and values["contact_damping"].any():
        raise InputError(where, "contact.damping needs a spring", "Give contact.stiffness too")
    if not is_rigid and values["contact_restitution"].any():
        raise InputError(
            where,
            "a contact with a stiffness bounces as its damping lets it, so it has no restitution",
            "Give either contact.restitution, or contact.stiffness and contact.damping",
        )


def _as_glob(name: str) -> str:
    group, *middle, kind = name.split(".")
    return f"{group}.*.{kind}" if middle and group != "engine" else name
