"""Writes the [log] table of a draft."""

import re

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.features.init.candidates import ColumnGroup
from gapmeter.features.init.clock_guess import ClockGuess, guess_clock
from gapmeter.features.init.log_guess import LogGuess
from gapmeter.features.init.scale_guess import Scaling
from gapmeter.features.init.toml_text import Document, Value
from gapmeter.recordings.recording import JOINT_QUANTITIES

_GAINS_IN_NAME = re.compile(r"(?<![a-z])(k?p)\d+(?:\.\d+)?([_-]?k?d)\d", re.IGNORECASE)
_MEANINGS = {
    "position": "the measured position",
    "velocity": "the measured velocity",
    "effort": "the measured torque",
    "target": "the commanded position",
    "target_velocity": "the commanded velocity",
    "feedforward": "the commanded torque",
    "kp": "the stiffness, in SI",
    "kd": "the damping gain, in SI",
    "enabled": "whether the motor is on",
}


def gains_in_name(guess: LogGuess) -> str:
    match = _GAINS_IN_NAME.search(guess.sample.paths[0].stem)
    return f"*{match[1]}{{kp}}{match[2]}{{kd}}*" if match and "kp" not in guess.groups else ""


def write_log_table(document: Document, guess: LogGuess, rate: float | None) -> None:
    document.table("log")
    own_clocks = {}
    if rate:
        document.entry("rate", rate)
    elif not all(group.table.clock for group in guess.groups.values()):
        own_clocks = _write_clock(document, guess)
    for text in guess.match.guesses:
        document.guess(text)
    document.entry("joints", guess.match.joints)
    if _renames(guess):
        document.entry("names", guess.labels)
    if pattern := gains_in_name(guess):
        document.guess("the file's name gives the gains, in SI")
        document.entry("file_name", pattern)
    for group, reason in guess.ambiguous:
        document.guess(f"{group.title} is left out, as {reason}")
    if guess.ambiguous:
        names = (f.array or name for f, _ in guess.ambiguous for name in f.columns.values())
        document.entry("ignore", list(dict.fromkeys(names)))

    document.table("log.columns")
    for quantity in (name for name in JOINT_QUANTITIES if name in guess.groups):
        _write_quantity(document, guess, guess.groups[quantity], own_clocks.get(quantity))
    for group, _ in guess.ambiguous:
        if group.quantity in ("torque", "feedforward"):
            document.comment(f"To use {group.title}, switch on one: measured, or commanded.")
            for quantity in ("effort", "feedforward"):
                document.entry(quantity, _columns(guess, group), is_off=True)


def _write_clock(document: Document, guess: LogGuess) -> dict[str, ClockGuess]:
    """Returns the clocks of the quantities that have their own."""
    clocks = {
        quantity: clock
        for quantity, group in guess.groups.items()
        if (clock := guess_clock(group.table, next(iter(group.columns.values()))))
    }
    if not clocks:
        problem = "no column looks like rising time stamps"
        cure = f"Give its rows a second with {option('rate')}"
        raise InputError(guess.sample.paths[0], problem, cure)
    common = clocks.get("position") or next(iter(clocks.values()))
    if common.why:
        document.guess(f"{common.column} is the clock, {common.why}")
    document.entry("time", _clock_value(common))
    return {name: clock for name, clock in clocks.items() if clock.column != common.column}


def _write_quantity(
    document: Document, guess: LogGuess, group: ColumnGroup, clock: ClockGuess | None
) -> None:
    quantity, entry = group.quantity, dict[str, Value]()
    if not group.is_stated:
        others = [other.title for other in guess.rejected if other.quantity == quantity]
        instead = f", rather than {listing(others)}" if others else ""
        document.guess(f"{group.title} is {_MEANINGS[quantity]}, by its name{instead}")
        entry["column"] = _columns(guess, group)
    if group.table.path in guess.sample.sides:
        entry["file"] = guess.sample.sides[group.table.path][1]
    if clock:
        document.guess(f"{quantity}: stamped by {clock.column}, from the same zero as the others")
        entry["time"] = _clock_value(clock)
    for reason in guess.reasons.get(quantity, ()):
        document.guess(f"{quantity}: {reason}")
    if chosen := entry | _scaling_fields(guess.scalings.get(quantity, [])):
        document.entry(quantity, chosen["column"] if list(chosen) == ["column"] else chosen)
    if alternative := guess.alternatives.get(quantity):
        document.comment(f"If {alternative.when}, use this line in place of the one above.")
        document.entry(quantity, entry | _scaling_fields(alternative.scalings), is_off=True)


def _scaling_fields(scalings: list[Scaling]) -> dict[str, Value]:
    fields = dict[str, Value]()
    for key in ("unit", "scale", "offset"):
        values = [getattr(scaling, key) for scaling in scalings]
        if set(values) - {getattr(Scaling(), key)}:
            fields[key] = values[0] if len(set(values)) == 1 else values
    return fields


def _renames(guess: LogGuess) -> bool:
    is_stated = any(group.is_stated for group in guess.groups.values())
    return is_stated and guess.labels != guess.match.joints


def _columns(guess: LogGuess, group: ColumnGroup) -> str | list[str]:
    """As one name with a field in it, where that gives them all."""
    if group.array and len(group.columns) == len(guess.labels):
        return group.array
    columns = [group.columns.get(label, "") for label in guess.labels]
    if len(columns) == 1:
        return columns[0]
    fields = {
        "{joint}": guess.labels if _renames(guess) else guess.match.joints,
        "{index}": [str(place) for place in range(len(columns))],
        "{number}": [str(place + 1) for place in range(len(columns))],
    }
    for field, texts in fields.items():
        head, _, tail = columns[0].rpartition(texts[0] or "\0")
        if columns == [f"{head}{text}{tail}" for text in texts]:
            return f"{head}{field}{tail}"
    return columns


def _clock_value(clock: ClockGuess) -> Value:
    return {"column": clock.column, "unit": clock.unit} if clock.unit else clock.column
