"""Every parameter of a mechanism: its name, unit, stock value and physical range."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from gapmeter.core.errors import InputError
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.link_inertia import CENTER, SHEAR, STRETCH, local_center
from gapmeter.simulators.model.mechanism import Link, Mechanism
from gapmeter.simulators.parameters.engine_settings import SETTINGS

MAX_DELAY = 2.0
INF = math.inf
_ABOVE_ZERO = 1e-12
_SLIDER_UNITS = (("kg·m²", "kg"), ("N·m", "N"), ("rad", "m"))


@dataclass(frozen=True)
class Parameter:
    """One entry of the vector. `joint` is the joint that it acts on, or that carries its link.

    `nominal` is NaN if the user must state a value. `unlimited` allows infinity, for "no limit".
    """

    name: str
    kind: str
    unit: str
    nominal: float
    joint: int
    lowest: float = 0.0
    highest: float = INF
    unlimited: bool = False


class _Kind(NamedTuple):
    unit: str
    nominal: float | Callable[[Any], float]
    lowest: float = 0.0
    highest: float = INF


def _center(axis: int, link: Link) -> float:
    return float(local_center(link)[axis])


_JOINT_KINDS = {
    "armature": _Kind("kg·m²", lambda joint: joint.armature),
    "damping": _Kind("N·m·s/rad", lambda joint: joint.damping),
    "friction": _Kind("N·m", lambda joint: joint.friction),
    "stribeck_friction": _Kind("N·m", 0),
    "stribeck_speed": _Kind("rad/s", 0.2, _ABOVE_ZERO),
    "stribeck_exponent": _Kind("", 1.5, _ABOVE_ZERO, 20),
    "load_friction": _Kind("", 0),
    "load_stribeck": _Kind("", 0),
    "motor_load_friction": _Kind("", 0),
    "external_load_friction": _Kind("", 0),
    "motor_load_stribeck": _Kind("", 0),
    "external_load_stribeck": _Kind("", 0),
    "motor_quadratic": _Kind("1/(N·m)", 0),
    "external_quadratic": _Kind("1/(N·m)", 0),
}
_ACTUATOR_KINDS = {
    "delay": _Kind("s", lambda joint: joint.drive.delay, 0, MAX_DELAY),
    "torque_bias": _Kind("N·m", lambda joint: joint.drive.bias, -INF),
    "torque_limit": _Kind("N·m", lambda joint: joint.drive.torque_limit),
    "encoder_offset": _Kind("rad", 0, -INF),
    "kp_scale": _Kind("", 1),
    "kd_scale": _Kind("", 1),
    "kp_step": _Kind("N·m/rad", 0),
    "kd_step": _Kind("N·m·s/rad", 0),
    "strength": _Kind("", 1),
    "stall_torque": _Kind("N·m", INF, _ABOVE_ZERO),
    "no_load_speed": _Kind("rad/s", INF, _ABOVE_ZERO),
    "target_rate_limit": _Kind("rad/s", INF, _ABOVE_ZERO),
    "target_filter": _Kind("s", 0, 0, MAX_DELAY),
    "velocity_filter": _Kind("s", 0, 0, MAX_DELAY),
    "sensor_delay": _Kind("s", 0, 0, MAX_DELAY),
    "backlash": _Kind("rad", 0),
    "series_stiffness": _Kind("N·m/rad", INF, _ABOVE_ZERO),
    "series_damping": _Kind("N·m·s/rad", 0),
    "output_encoder": _Kind("", 0, 0, 1),
}
_LINK_KINDS = {
    "mass": _Kind("kg", lambda link: link.inertial.mass),
    **{name: _Kind("m", partial(_center, axis), -INF) for axis, name in enumerate(CENTER)},
    "inertia_scale": _Kind("", 1, _ABOVE_ZERO),
    **dict.fromkeys(STRETCH, _Kind("", 1, _ABOVE_ZERO)),
    **dict.fromkeys(SHEAR, _Kind("", 0, -INF)),
}
_CONTACT_KINDS = {
    "friction": _Kind("", lambda mechanism: mechanism.contact_friction),
    "stiffness": _Kind("N/m", INF, _ABOVE_ZERO),
    "damping": _Kind("N·s/m", 0),
    "restitution": _Kind("", 0, 0, 1),
}


def joint_kinds(motor: MotorModel) -> list[str]:
    return [*_JOINT_KINDS, *_ACTUATOR_KINDS, *motor.parameters]


def list_parameters(mechanism: Mechanism, motor: MotorModel) -> Iterator[Parameter]:
    """Kind by kind, and within a kind in the order of the joints or links."""
    for group, kinds in (("joint", _JOINT_KINDS), ("actuator", _ACTUATOR_KINDS | _own(motor))):
        for name, kind in kinds.items():
            for index, joint in enumerate(mechanism.joints):
                unit = kind.unit
                for hinge_unit, slider_unit in _SLIDER_UNITS if joint.slides else ():
                    unit = unit.replace(hinge_unit, slider_unit)
                yield _parameter(
                    f"{group}.{joint.name}", name, kind._replace(unit=unit), joint, index
                )
    for name, kind in _LINK_KINDS.items():
        for link, carrier in zip(mechanism.links, mechanism.carriers, strict=True):
            yield _parameter(f"link.{link.name}", name, kind, link, carrier)
    # Where nothing touches, every engine honours any value, and a fit says that it has no effect.
    for name, kind in _CONTACT_KINDS.items():
        yield replace(_parameter("contact", name, kind, mechanism, -1), kind=f"contact_{name}")
    for name, (default, lowest, highest, unit) in SETTINGS.items():
        yield Parameter(
            f"engine.{name}", name, unit, mechanism.settings.get(name, default), -1, lowest, highest
        )


def _parameter(owner: str, name: str, kind: _Kind, part: object, joint: int) -> Parameter:
    nominal = float(kind.nominal(part) if callable(kind.nominal) else kind.nominal)
    unlimited = name == "torque_limit" or nominal == INF
    limits = kind.lowest, kind.highest
    return Parameter(f"{owner}.{name}", name, kind.unit, nominal, joint, *limits, unlimited)


def _own(motor: MotorModel) -> dict[str, _Kind]:
    kinds = {}
    for name, parameter in motor.parameters.items():
        if name in _JOINT_KINDS | _ACTUATOR_KINDS | _LINK_KINDS or not name.isidentifier():
            raise InputError(
                f"motor model {motor.name}", f"cannot call a parameter {name!r}", "Rename it"
            )
        default = math.nan if parameter.default is None else parameter.default
        is_positive = parameter.bounds[0] > 0 if parameter.bounds else not default <= 0
        kinds[name] = _Kind(parameter.unit, default, _ABOVE_ZERO if is_positive else -INF)
    return kinds
