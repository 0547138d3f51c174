"""The conditions of trials: a number or a distribution under each name. See docs/trials.md."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.settings import MAX_DEPTH, Section
from gapmeter.simulators.parameters.kinds import MAX_DELAY

NOISY = ("position", "velocity", "linear_velocity", "angular_velocity", "gravity")
COMMAND = ("command.forward", "command.left", "command.yaw")
SETTING = "policy."
ACTION_SCALE = f"{SETTING}action_scale"
PARAMETER_GROUPS = ("joint.", "actuator.", "link.", "contact.", "engine.", "*")
VALUE, FACTOR, OFFSET = "value", "factor", "offset"
_SIGNS = {FACTOR: "*=", OFFSET: "+="}
_SPREAD_KEYS = ("value", "low", "high", "mean", "std", "as", "each")
_ASSIGNMENT = re.compile(r"\s*(.*?[^.\s])\s*([*+]?)=(.*)")
_DECIMAL_COMMA = re.compile(r"\d,0\d")
_MOST = 1e3


class Named(NamedTuple):
    """A condition that is no parameter of the model. With a default of NaN it is worked out."""

    unit: str
    default: float = 0.0
    lowest: float = 0.0
    highest: float = _MOST


NAMED = {
    "latency": Named("s", highest=MAX_DELAY),
    "payload": Named("kg", highest=1e5),
    "slope": Named("rad", 0, -math.pi / 2, math.pi / 2),
    "push": Named("m/s"),
    "push_interval": Named("s", 2, 0.01),
    "start.position": Named("rad"),
    "start.velocity": Named("m/s, rad/s"),
    "start.x": Named("m", 0, -_MOST),
    "start.y": Named("m", 0, -_MOST),
    "start.yaw": Named("rad", 0, -_MOST),
    "start.height": Named("m", math.nan, -_MOST),
    **{name: Named("rad/s" if "yaw" in name else "m/s", 0, -_MOST) for name in COMMAND},
    **{f"noise.{name}": Named("") for name in NOISY},
    "noise.scale": Named("", 1),
    **{f"{SETTING}{name}_scale": Named("", 1) for name in ("kp", "kd")},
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
        if isinstance(value, dict) and not any(k.lower() in _SPREAD_KEYS for k in value):
            found = parse_conditions(section.section(key), f"{prefix}{key}.", depth + 1)
        else:
            (name, mode), spread = split_mode(prefix + key), _spread(section, key)
            if VALUE not in (mode, spread.mode) and mode != spread.mode:
                raise section.error(key, "is both a factor and an offset", "Take out `as`")
            found = {canonical(name): spread if mode == VALUE else replace(spread, mode=mode)}
        for name in found.keys() & conditions.keys():
            raise section.error(name, "given twice", "Keep one")
        conditions |= found
    return dict(sorted(conditions.items(), key=lambda item: not _is_value_of_glob(*item)))


def overlaid(earlier: Conditions, later: Conditions) -> dict[str, Distribution]:
    """Those of the same name are replaced, and the later ones come last."""
    for name, spread in later.items():
        is_stated = name in earlier and earlier[name].mode == VALUE
        if is_stated and spread.mode != VALUE and is_named(name):
            problem = f"would act on the default of {name}, not on {earlier[name].where}"
            raise InputError(spread.where, problem, f"Give the value itself, as {name}=...")
    return {name: own for name, own in earlier.items() if name not in later} | dict(later)


def is_named(name: str) -> bool:
    """Whether it is no parameter of the model."""
    return name in NAMED or name.startswith(SETTING)


def unstated_setting(name: str) -> float:
    return float(name == ACTION_SCALE)


def parse_assignment(text: str, option: str) -> tuple[str, list[Distribution]]:
    """`NAME=1,2` or `NAME=LOW:HIGH`; `*=` gives factors and `+=` offsets."""
    where, match = f"{option} {text}", _ASSIGNMENT.fullmatch(text)
    cure = "Write it as latency=0.02, contact.friction=0.4:1 or 'link.*.mass*=1.1', in SI"
    if match is None:
        raise InputError(where, "has no NAME=VALUE", cure)
    if "," in match[3] and ":" in match[3]:
        cure = "Give one range, with a point in its decimals, as in 0.01:0.04"
        raise InputError(where, "has a comma in a range", cure)
    if _DECIMAL_COMMA.search(match[3]):
        cure = "Write decimals with a point, as in 0.01,0.02"
        raise InputError(where, "seems to have a decimal comma", cure)
    mode, spreads = {"": VALUE, "*": FACTOR, "+": OFFSET}[match[2]], []
    for item in match[3].split(","):
        try:
            ends = [float(end) for end in item.split(":", 1)]
        except ValueError:
            raise InputError(where, f"{item.strip()!r} is not a number", cure) from None
        if not np.isfinite(ends).all():
            raise InputError(where, f"{item.strip()} is no range of finite numbers", cure)
        if ends[0] > ends[-1]:
            raise InputError(where, "runs from high to low", f"Write {ends[1]:g}:{ends[0]:g}")
        spreads.append(Distribution(ends[0], ends[-1], mode=mode, where=where))
    return canonical(match[1]), spreads


def parse_ranges(texts: Iterable[str]) -> dict[str, Distribution]:
    """Of `--vary`: each `NAME=LOW:HIGH`, perhaps of factors or offsets."""
    ranges: dict[str, Distribution] = {}
    for name, (spread, *others) in (parse_assignment(text, "--vary") for text in texts):
        if others or spread.is_fixed:
            cure = "Write it as latency=0:0.04, with decimal points"
            raise InputError(spread.where, "is no range from LOW to HIGH", cure)
        if name in ranges:
            raise InputError(spread.where, f"{name} is varied twice", "Keep one")
        ranges[name] = spread
    return ranges


def parse_value_ranges(
    texts: Iterable[str], *, scaling_parameters: bool = False
) -> dict[str, tuple[float, float]]:
    """The key of a factor or an offset on parameters ends in its sign, as "link.*.mass*=" does."""
    ranges = parse_ranges(texts)
    for name, spread in ranges.items():
        if spread.mode != VALUE and (is_named(name) or not scaling_parameters):
            cure = "Give the values themselves, as in latency=0:0.04"
            raise InputError(spread.where, "factors or offsets cannot be searched here", cure)
    return {name + _SIGNS.get(own.mode, ""): (own.low, own.high) for name, own in ranges.items()}


def split_mode(key: str) -> tuple[str, str]:
    """The name in a key, and whether its numbers are values, factors or offsets."""
    for mode, sign in _SIGNS.items():
        if key.endswith(sign):
            return key.removesuffix(sign).rstrip(), mode
    return key, VALUE


def canonical(name: str) -> str:
    folded = name.strip().lower().replace("-", "_")
    return folded if folded in NAMED else name.strip()


def _is_value_of_glob(name: str, spread: Distribution) -> bool:
    return spread.mode == VALUE and any(sign in name for sign in "*?[")


def _spread(parent: Section, key: str) -> Distribution:
    where, value = parent.error(key, "", "").where, parent.entries[key]
    if isinstance(value, list):
        low, high = parent.numbers(key, 2, ())
        spread = Distribution(low, high, where=where)
    elif isinstance(value, dict):
        spread = _table_spread(parent.section(key).allowing(*_SPREAD_KEYS), where)
    else:
        spread = fixed(parent.number(key, finite=False), where=where)
    if spread.low > spread.high:
        raise parent.error(key, f"{spread.low:g} is above {spread.high:g}", "Swap the two")
    return spread


def _table_spread(table: Section, where: str) -> Distribution:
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
    return (
        Distribution(low, high, mean, std, mode, each, where) if std else fixed(mean, mode, where)
    )
