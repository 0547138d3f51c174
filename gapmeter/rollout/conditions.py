"""The conditions of trials: a number or a distribution under each name."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.settings import MAX_DEPTH, Section
from gapmeter.core.spelling import option
from gapmeter.simulators.parameters.kinds import MAX_DELAY
from gapmeter.simulators.parameters.layout import ParameterLayout

NOISY_SENSORS = ("position", "velocity", "linear_velocity", "angular_velocity", "gravity")
COMMAND = ("command.forward", "command.left", "command.yaw")
OBJECT = ("object.x", "object.y", "object.yaw")
# The built-in conditions that are offsets on parameters.
LOADS = ("latency", "payload")
SETTING = "policy."
ACTION_SCALE = f"{SETTING}action_scale"
PARAMETER_GROUPS = ("joint.", "actuator.", "link.", "contact.", "engine.", "*")
VALUE, FACTOR, OFFSET = "value", "factor", "offset"
SIGNS = {FACTOR: "*=", OFFSET: "+="}
_DISTRIBUTION_KEYS = ("value", "low", "high", "mean", "std", "as", "each")
_ASSIGNMENT = re.compile(r"\s*(.*?[^.\s])\s*([*+]?)=(.*)")
_DECIMAL_COMMA = re.compile(r"\d,0\d")
_MAX_MAGNITUDE = 1e3


class BuiltInCondition(NamedTuple):
    """A condition that is not a model parameter. A default of NaN is computed for each trial."""

    unit: str
    default: float = 0.0
    lowest: float = 0.0
    highest: float = _MAX_MAGNITUDE


BUILT_IN = {
    "latency": BuiltInCondition("s", highest=MAX_DELAY),
    "payload": BuiltInCondition("kg", highest=1e5),
    "slope": BuiltInCondition("rad", 0, -math.pi / 2, math.pi / 2),
    "push": BuiltInCondition("m/s"),
    "push_interval": BuiltInCondition("s", 2, 0.01),
    "start.position": BuiltInCondition("rad"),
    "start.velocity": BuiltInCondition("m/s, rad/s"),
    "start.x": BuiltInCondition("m", 0, -_MAX_MAGNITUDE),
    "start.y": BuiltInCondition("m", 0, -_MAX_MAGNITUDE),
    "start.yaw": BuiltInCondition("rad", 0, -_MAX_MAGNITUDE),
    "start.height": BuiltInCondition("m", math.nan, -_MAX_MAGNITUDE),
    **{
        name: BuiltInCondition("rad" if "yaw" in name else "m", 0, -_MAX_MAGNITUDE)
        for name in OBJECT
    },
    **{
        name: BuiltInCondition("rad/s" if "yaw" in name else "m/s", 0, -_MAX_MAGNITUDE)
        for name in COMMAND
    },
    **{f"noise.{name}": BuiltInCondition("") for name in NOISY_SENSORS},
    "noise.scale": BuiltInCondition("", 1),
    **{f"{SETTING}{name}_scale": BuiltInCondition("", 1) for name in ("kp", "kd")},
}


@dataclass(frozen=True)
class Distribution:
    """Uniform from `low` to `high`; with a `std`, normal and cut off at those.

    Attributes:
        mode: Whether a draw is the value itself, or a factor or an offset on the nominal one.
        each: Whether every parameter that a glob matches gets a draw of its own.
    """

    low: float
    high: float
    mean: float = 0.0
    std: float | None = None
    mode: str = VALUE
    each: bool = False
    where: str = "conditions"

    @property
    def is_fixed(self) -> bool:
        return self.low == self.high

    @property
    def center(self) -> float:
        return (self.low + self.high) / 2 if self.std is None else self.mean

    @property
    def stated(self) -> tuple[float, float]:
        """The ends of a uniform distribution, or twice the mean of a normal one."""
        return (self.low, self.high) if self.std is None else (self.mean, self.mean)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        if self.std is None:
            return random.uniform(self.low, self.high, count)
        from scipy.special import ndtr, ndtri

        ends = ndtr((np.array([self.low, self.high]) - self.mean) / self.std)
        draws: Floats = self.mean + self.std * ndtri(random.uniform(ends[0], ends[1], count))
        return np.clip(draws, self.low, self.high)


Conditions = Mapping[str, Distribution]


def fixed(value: float, mode: str = VALUE, where: str = "conditions") -> Distribution:
    return Distribution(value, value, mode=mode, where=where)


def parse_conditions(section: Section, prefix: str = "", depth: int = 0) -> dict[str, Distribution]:
    """Nested tables and dotted names read alike. As in params.toml, exact names follow globs."""
    if depth > MAX_DEPTH:
        raise section.error("", f"nested more than {MAX_DEPTH} deep", "Write full names as keys")
    conditions: dict[str, Distribution] = {}
    for key, value in section.entries.items():
        if isinstance(value, dict) and not any(k.lower() in _DISTRIBUTION_KEYS for k in value):
            found = parse_conditions(section.section(key), f"{prefix}{key}.", depth + 1)
        else:
            (name, mode), distribution = split_mode(prefix + key), _distribution(section, key)
            if VALUE not in (mode, distribution.mode) and mode != distribution.mode:
                raise section.error(key, "is both a factor and an offset", "Take out `as`")
            mode = distribution.mode if mode == VALUE else mode
            found = {canonical_name(name): replace(distribution, mode=mode)}
        for name in found.keys() & conditions.keys():
            raise section.error(name, "given twice", "Keep one")
        conditions |= found
    return dict(sorted(conditions.items(), key=lambda item: not _is_value_of_glob(*item)))


def override(earlier: Conditions, later: Conditions) -> dict[str, Distribution]:
    """Replace earlier conditions by later ones of the same name. The later ones come last."""
    for name, distribution in later.items():
        is_stated = name in earlier and earlier[name].mode == VALUE
        if is_stated and distribution.mode != VALUE and not is_parameter(name):
            problem = f"would act on the default of {name}, not on {earlier[name].where}"
            raise InputError(distribution.where, problem, f"Give the value itself, as {name}=...")
    return {name: own for name, own in earlier.items() if name not in later} | dict(later)


def is_parameter(name: str) -> bool:
    """Whether a condition names model parameters, and not a built-in or a policy's setting."""
    return name not in BUILT_IN and not name.startswith(SETTING)


def is_replayable(name: str) -> bool:
    """Whether a condition acts on the model, so that a replay can show it."""
    return is_parameter(name) or name in LOADS


def unit_of(layout: ParameterLayout, name: str) -> str:
    if is_parameter(name):
        return layout.parameters[layout.matching(name, name)[0]].unit
    return BUILT_IN[name].unit if name in BUILT_IN else ""


def default_setting(name: str) -> float:
    return float(name == ACTION_SCALE)


def parse_assignment(text: str, where: str) -> tuple[str, list[Distribution]]:
    """Parse `NAME=1,2` or `NAME=LOW:HIGH`. `*=` gives factors and `+=` gives offsets."""
    match = _ASSIGNMENT.fullmatch(text)
    cure = "Write it as latency=0.02, contact.friction=0.4:1 or 'link.*.mass*=1.1', in SI"
    if match is None:
        raise InputError(where, "has no NAME=VALUE", cure)
    if "," in match[3] and ":" in match[3]:
        cure = "Give one range, with a point in its decimals, as in 0.01:0.04"
        raise InputError(where, "has a comma in a range", cure)
    if _DECIMAL_COMMA.search(match[3]):
        cure = "Write decimals with a point, as in 0.01,0.02"
        raise InputError(where, "seems to have a decimal comma", cure)
    mode, distributions = {"": VALUE, "*": FACTOR, "+": OFFSET}[match[2]], []
    for item in match[3].split(","):
        try:
            ends = [float(end) for end in item.split(":", 1)]
        except ValueError:
            raise InputError(where, f"{item.strip()!r} is not a number", cure) from None
        if not np.isfinite(ends).all():
            raise InputError(where, f"{item.strip()} is no range of finite numbers", cure)
        if ends[0] > ends[-1]:
            raise InputError(where, "runs from high to low", f"Write {ends[1]:g}:{ends[0]:g}")
        distributions.append(Distribution(ends[0], ends[-1], mode=mode, where=where))
    return canonical_name(match[1]), distributions


def parse_ranges(texts: Iterable[str]) -> dict[str, Distribution]:
    """Parse the texts of `vary`: each is `NAME=LOW:HIGH`, perhaps of factors or offsets."""
    ranges: dict[str, Distribution] = {}
    for text in texts:
        name, (distribution, *others) = parse_assignment(text, option("vary", text))
        if others or distribution.is_fixed:
            cure = "Write it as latency=0:0.04, with decimal points"
            raise InputError(distribution.where, "is no range from LOW to HIGH", cure)
        if name in ranges:
            raise InputError(distribution.where, f"{name} is varied twice", "Keep one")
        ranges[name] = distribution
    return ranges


def split_mode(key: str) -> tuple[str, str]:
    """The name in a key, and whether its numbers are values, factors or offsets."""
    for mode, sign in SIGNS.items():
        if key.endswith(sign):
            return key.removesuffix(sign).rstrip(), mode
    return key, VALUE


def canonical_name(name: str) -> str:
    folded = name.strip().lower().replace("-", "_")
    return folded if folded in BUILT_IN else name.strip()


def _is_value_of_glob(name: str, distribution: Distribution) -> bool:
    return distribution.mode == VALUE and any(sign in name for sign in "*?[")


def _distribution(parent: Section, key: str) -> Distribution:
    where, value = parent.error(key, "", "").where, parent.entries[key]
    if isinstance(value, list):
        low, high = parent.numbers(key, 2, ())
        own = Distribution(low, high, where=where)
    elif isinstance(value, dict):
        own = _table_distribution(parent.section(key).allowing(*_DISTRIBUTION_KEYS), where)
    else:
        own = fixed(parent.number(key, finite=False), where=where)
    if own.low > own.high:
        raise parent.error(key, f"{own.low:g} is above {own.high:g}", "Swap the two")
    return own


def _table_distribution(table: Section, where: str) -> Distribution:
    mode = table.choice("as", (VALUE, FACTOR, OFFSET)) if "as" in table else VALUE
    each, is_normal = table.flag("each", False), "mean" in table or "std" in table
    if "value" in table:
        table.allowing("value", "as", "each")
        return fixed(table.number("value"), mode, where)
    if not is_normal:
        return Distribution(table.number("low"), table.number("high"), 0.0, None, mode, each, where)
    mean, std = table.number("mean"), table.number("std")
    low, high = table.number("low", -math.inf), table.number("high", math.inf)
    if std < 0 or not low <= mean <= high:
        raise table.error("", "is no normal distribution", "Give low ≤ mean ≤ high and std ≥ 0")
    if not std:
        return fixed(mean, mode, where)
    return Distribution(low, high, mean, std, mode, each, where)
