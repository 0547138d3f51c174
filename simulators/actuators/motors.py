"""Motor models: how a command and a reading become a torque. See docs/reference/parameters.md."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.simulators.actuators.law import Commands, LaneValues, clipped, pd

_PROBE = 1e-7


@dataclass(frozen=True)
class MotorParameter:
    """A motor model's own parameter, which is named `actuator.<joint>.<name>`.

    Attributes:
        default: None if robot.toml or a parameter file must state it.
        bounds: The range that a fit searches. None is a factor of 4 either way.
        fitted: Whether a fit frees it by default.
    """

    default: float | None
    bounds: tuple[float, float] | None = None
    unit: str = ""
    fitted: bool = True

    def __post_init__(self) -> None:
        if not (self.default is None or _is_number(self.default)):
            raise InputError(
                "MotorParameter", f"has a default of {self.default!r}", "Give a number or None"
            )
        if self.bounds is not None and not _is_range(self.bounds):
            raise InputError(
                "MotorParameter",
                f"has bounds of {self.bounds!r}",
                "Give two finite numbers as (low, high), or None",
            )


@dataclass(frozen=True)
class MotorModel:
    """`torque(command, position, velocity, parameters)` takes and returns (lanes, joints) arrays.

    It must be a pure function, element by element. Delay, gain scales, limits, bias and friction
    are applied around it.
    """

    name: str
    torque: Callable[[Commands, Floats, Floats, LaneValues], Floats]
    parameters: Mapping[str, MotorParameter] = field(default_factory=dict)

    def __post_init__(self) -> None:
        where, example = f"MotorModel {self.name!r}", "gapmeter.MotorParameter(1.0, bounds=(0, 5))"
        if not callable(self.torque):
            cure = "Pass a function torque(command, position, velocity, parameters) after the name"
            raise InputError(where, f"its torque is a {type(self.torque).__name__}", cure)
        if not isinstance(self.parameters, Mapping):
            problem = f"its parameters are a {type(self.parameters).__name__}"
            raise InputError(where, problem, f'Give a dict, such as {{"gain": {example}}}')
        for name, parameter in self.parameters.items():
            if not isinstance(parameter, MotorParameter):
                problem = f"its parameter {name!r} is a {type(parameter).__name__}"
                raise InputError(where, problem, f"Wrap it, as in {example}")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not math.isnan(value)


def _is_range(bounds: object) -> bool:
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        return False
    return all(map(_is_number, bounds)) and bool(-math.inf < bounds[0] < bounds[1] < math.inf)


def pd_torque(command: Commands, position: Floats, velocity: Floats, _: LaneValues) -> Floats:
    return pd(command, position, velocity) + command.feedforward


def servo_torque(command: Commands, position: Floats, velocity: Floats, p: LaneValues) -> Floats:
    """A DC motor behind a PWM bridge, whose gains are the firmware's register values."""
    back_emf = p["torque_constant"] * velocity
    voltage = p["supply_voltage"] * p["duty_gain"] * pd(command, position, velocity)
    drop = p["resistance"] * p["max_current"]
    voltage = clipped(voltage, back_emf - drop, back_emf + drop)
    limit = p["supply_voltage"] * p["max_duty"]
    current = (clipped(voltage, -limit, limit) - back_emf) / p["resistance"]
    return p["torque_constant"] * current + command.feedforward


PD = MotorModel("pd", pd_torque)
VOLTAGE_SERVO = MotorModel(
    "voltage",
    servo_torque,
    {
        "torque_constant": MotorParameter(None, unit="N·m/A"),
        "resistance": MotorParameter(None, unit="Ω"),
        "duty_gain": MotorParameter(None, unit="1/rad"),
        "supply_voltage": MotorParameter(None, unit="V", fitted=False),
        "max_duty": MotorParameter(1.0, (0.1, 1.0), fitted=False),
        "max_current": MotorParameter(math.inf, (0.01, 100.0), "A", fitted=False),
    },
)
MOTORS = {motor.name: motor for motor in (PD, VOLTAGE_SERVO)}


def effective_gains(
    motor: MotorModel, kp: Floats, kd: Floats, values: LaneValues
) -> tuple[Floats, Floats]:
    """The stiffness and damping in SI that logged gains amount to, for a joint at its target."""
    zero = np.zeros_like(values["strength"])
    command = Commands(zero, zero, kp * values["kp_scale"], kd * values["kd_scale"], zero, zero + 1)

    def slope(position: float, velocity: float) -> Floats:
        moved = motor.torque(command, zero + position, zero + velocity, values)
        change = moved - motor.torque(command, zero, zero, values)
        return np.maximum(-change / _PROBE, 0) * values["strength"]

    return slope(_PROBE, 0), slope(0, _PROBE)
