"""All that a fit knows of how far its values could be off, and intervals.toml, which keeps that.

It is what a later fit is compared with. See docs/guides/diff.md.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import tomli_w

from gapmeter.core.files import write_text
from gapmeter.core.settings import FORMAT_VERSION, Section, read_settings
from gapmeter.simulators.parameters.file import toml_line

INTERVALS_FILE = "intervals.toml"
CREEPING = "creeping friction"


@dataclass(frozen=True)
class Interval:
    """A value and its 95% interval. An end that the runs do not place is infinite.

    Attributes:
        left_out: Whether it belongs to a further term that the fit tried and did not keep. The
            interval then holds the values that the runs would allow.
    """

    value: float
    low: float = -math.inf
    high: float = math.inf
    unit: str = ""
    tied_as: str = ""
    left_out: bool = False

    @property
    def is_known(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)


@dataclass(frozen=True)
class KeptTerm:
    """`shifts` has how far each other value would move without it, or is None if unknown."""

    parameters: tuple[str, ...]
    shifts: Mapping[str, float] | None


@dataclass(frozen=True)
class Basis:
    """How a fit was made.

    Attributes:
        degrees_of_freedom: Of the Student's t behind the intervals.
        covers_step: Whether they include the time step's own error.
        cut_short: Whether the budget ran out.
        lacks_physics: Whether the error left has a pattern, for which the values may stand in.
    """

    simulator: str
    signal: str
    runs: int
    synthetic: bool
    degrees_of_freedom: float
    covers_step: bool
    cut_short: bool
    lacks_physics: bool = False


@dataclass(frozen=True)
class Intervals:
    basis: Basis
    values: Mapping[str, Interval]
    terms: Mapping[str, KeptTerm]


def write_intervals(intervals: Intervals, path: Path) -> None:
    plain = asdict(Interval(math.nan))
    head = {"format_version": FORMAT_VERSION, "basis": asdict(intervals.basis)}
    lines = ["# The intervals of params.toml, for `gapmeter diff`. Keep the two together."]
    lines += [tomli_w.dumps(head), "[values]"]
    for name, own in intervals.values.items():
        lines.append(toml_line(name, {k: v for k, v in asdict(own).items() if v != plain[k]}))
    terms = {
        label: {key: item for key, item in asdict(own).items() if item is not None}
        for label, own in intervals.terms.items()
    }
    write_text(path, "\n".join([*lines, "", tomli_w.dumps({"terms": terms})]))


def read_intervals(path: Path) -> Intervals:
    file = read_settings(path).allowing("basis", "values", "terms")
    values, terms = file.section("values"), file.section("terms")
    return Intervals(
        _read_basis(file.section("basis")),
        {name: _read_interval(values.section(name)) for name in values.entries},
        {label: _read_term(terms.section(label)) for label in terms.entries},
    )


def _read_basis(table: Section) -> Basis:
    table = table.allowing(*(item.name for item in fields(Basis)))
    if (freedom := table.number("degrees_of_freedom", finite=False)) < 1:
        raise table.error("degrees_of_freedom", "is under 1", "Fit again")
    return Basis(
        table.text("simulator"),
        table.text("signal"),
        int(table.number("runs")),
        table.flag("synthetic", False),
        freedom,
        table.flag("covers_step", False),
        table.flag("cut_short", False),
        table.flag("lacks_physics", False),
    )


def _read_interval(entry: Section) -> Interval:
    entry = entry.allowing(*(item.name for item in fields(Interval)))
    own = Interval(
        entry.number("value"),
        entry.number("low", -math.inf),
        entry.number("high", math.inf),
        entry.text("unit", ""),
        entry.text("tied_as", ""),
        entry.flag("left_out", False),
    )
    if not own.low <= own.value <= own.high:
        raise entry.error("value", "is outside its interval", "Fit again")
    return own


def _read_term(entry: Section) -> KeptTerm:
    entry = entry.allowing("parameters", "shifts")
    table = entry.section("shifts")
    shifts = {name: table.number(name) for name in table.entries}
    return KeptTerm(entry.texts("parameters"), shifts if "shifts" in entry else None)
