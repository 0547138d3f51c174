"""A success criterion, read from a TOML file that holds no code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.settings import Section, read_settings

BARKOUR = "barkour"
_UPSIDE_DOWN = 3.2
_BOUNDS = ("above", "below")
_KEYS_BY_KIND = {
    "always": _BOUNDS,
    "finally": (*_BOUNDS, "seconds"),
    "held": (*_BOUNDS, "seconds"),
    "mean": _BOUNDS,
    "tracking": ("within", "reference"),
    BARKOUR: ("above", "touched"),
}


@dataclass(frozen=True)
class Point:
    """An offset in metres, in the frame of a link or site."""

    link: str
    offset: tuple[float, ...]


@dataclass(frozen=True)
class Rule:
    """Bounds on every channel that a glob matches, or on its distance from a reference.

    Attributes:
        after: Seconds at the start of a run that the rule ignores.
        reference: For tracking, a channel or a constant. None is the joint's own command.
        touched: For a Barkour score, what to assume of the jump board if a run does not show it.
    """

    where: str
    kind: str
    channel: str
    above: float = -math.inf
    below: float = math.inf
    seconds: float = 0.0
    after: float = 0.0
    reference: str | float | None = None
    touched: bool | None = None

    def allows(self, values: Floats) -> Flags:
        return (self.above <= values) & (values <= self.below)


@dataclass(frozen=True)
class Task:
    """A run succeeds if it lasts long enough and keeps every rule. `conditions` are for trials."""

    source: str
    name: str
    min_duration: float
    points: Mapping[str, Point]
    rules: tuple[Rule, ...]
    conditions: Section = field(default_factory=lambda: Section("", "conditions", {}))


def read_task(path: Path) -> Task:
    file = read_settings(path).allowing("name", "min_duration", "points", "rule", "conditions")
    rules = tuple(_parse_rule(section) for section in file.sections("rule"))
    if not rules and "min_duration" not in file:
        raise file.error("", "states no rule", "Add a [[rule]] or a min_duration")
    points = file.section("points")
    return Task(
        source=str(path),
        name=file.text("name", path.stem),
        min_duration=_not_negative(file, "min_duration", 0.0),
        points={name: _parse_point(points.section(name)) for name in points.entries},
        rules=rules,
        conditions=file.section("conditions"),
    )


def _parse_point(section: Section) -> Point:
    section = section.allowing("link", "offset")
    return Point(section.text("link"), section.numbers("offset", 3, (0.0, 0.0, 0.0)))


def _parse_rule(section: Section) -> Rule:
    common = ("kind", "channel", "after")
    any_kind = {key for keys in _KEYS_BY_KIND.values() for key in keys}
    kind = section.allowing(*common, *any_kind).choice("kind", _KEYS_BY_KIND)
    if kind == BARKOUR:
        return _parse_barkour(section.allowing("kind", *_KEYS_BY_KIND[kind]))
    section = section.allowing(*common, *_KEYS_BY_KIND[kind])
    where, channel = f"{section.source}, {section.name}", section.text("channel")
    after = _not_negative(section, "after", 0.0)
    if kind == "tracking":
        within = _not_negative(section, "within", None)
        is_channel = isinstance(section.entries.get("reference"), str)
        reference = (
            section.text("reference") if is_channel else section.optional_number("reference")
        )
        return Rule(where, kind, channel, -within, within, after=after, reference=reference)
    above, below = section.number("above", -math.inf), section.number("below", math.inf)
    if math.isinf(above) and math.isinf(below):
        raise section.error("", "has no bound", "Add `above`, `below` or both")
    if above > below:
        raise section.error("", f"nothing is above {above} and below {below}", "Swap the two")
    if channel.endswith(".tilt") and any(_UPSIDE_DOWN < end < math.inf for end in (above, below)):
        raise section.error("", "bounds a tilt beyond π, which none reaches", "Give it in radians")
    seconds = _not_negative(section, "seconds", None if kind == "held" else 0.0)
    return Rule(where, kind, channel, above, below, seconds, after)


def _parse_barkour(section: Section) -> Rule:
    above = section.number("above")
    if above > 1:
        raise section.error("above", f"no score reaches {above:g}", "Give 1 or less")
    touched = section.flag("touched", False) if "touched" in section else None
    return Rule(f"{section.source}, {section.name}", BARKOUR, "base.x", above, touched=touched)


def _not_negative(section: Section, key: str, default: float | None) -> float:
    value = section.number(key, default)
    if value < 0:
        raise section.error(key, f"{value} is negative", "Give zero or more")
    return value
