"""Writes the [log] table of a draft."""

import re

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.features.init.candidates import Family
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
    return f"*{match[1]}{{kp}}{match[2]}{{kd}}*" if match and "kp" not in guess.families else ""


def write_log_table(document: Document, guess: LogGuess, rate: float | None) -> None:
    document.table("log")
    own_clocks = {}
    if rate:
        document.entry("rate", rate)
    elif not all(family.table.clock for family in guess.families.values()):
        own_clocks = _write_clock(document, guess)
    for text in guess.match.guesses:
        document.guess(text)
    document.entry("joints", guess.match.joints)
    if _renames(guess):
        document.entry("names", guess.labels)
    if pattern := gains_in_name(guess):
        document.guess("the file's name gives the gains, in SI")
        document.entry("file_name", pattern)
    for family, reason in guess.set_aside:
        document.guess(f"{family.title} is left out, as {reason}")
    if guess.set_aside:
        names = (f.array or name for f, _ in guess.set_aside for name in f.columns.values())
        document.entry("ignore", list(dict.fromkeys(names)))

    document.table("log.columns")
    for quantity in (name for name in JOINT_QUANTITIES if name in guess.families):
        _write_quantity(document, guess, guess.families[quantity], own_clocks.get(quantity))
    for family, _ in guess.set_aside:
        if family.quantity in ("torque", "feedforward"):
            document.comment(f"To use {family.title}, switch on one: measured, or commanded.")
            for quantity in ("effort", "feedforward"):
                document.entry(quantity, _columns(guess, family), is_off=True)


def _write_clock(document: Document, guess: LogGuess) -> dict[str, ClockGuess]:
    """Returns the clocks of the quantities that have their own."""
    clocks = {
        quantity: clock
        for quantity, family in guess.families.items()
        if (clock := guess_clock(family.table, next(iter(family.columns.values()))))
    }
    if not clocks:
        problem = "no column looks like rising time stamps"
        raise InputError(guess.sample.paths[0], problem, "Give its rows a second with --rate")
    common = clocks.get("position") or next(iter(clocks.values()))
    if common.why:
        document.guess(f"{common.column} is the clock, {common.why}")
    document.entry("time", _clock_value(common))
    return {name: clock for name, clock in clocks.items() if clock.column != common.column}


def _write_quantity(
    document: Document, guess: LogGuess, family: Family, clock: ClockGuess | None
) -> None:
    quantity, entry = family.quantity, dict[str, Value]()
    if not family.is_stated:
        rivals = [other.title for other in guess.rivals if other.quantity == quantity]
        instead = f", rather than {listing(rivals)}" if rivals else ""
        document.guess(f"{family.title} is {_MEANINGS[quantity]}, by its name{instead}")
        entry["column"] = _columns(guess, family)
    if family.table.path in guess.sample.sides:
        entry["file"] = guess.sample.sides[family.table.path][1]
    if clock:
        document.guess(f"{quantity}: stamped by {clock.column}, from the same zero as the others")
        entry["time"] = _clock_value(clock)
    for reason in guess.reasons.get(quantity, ()):
        document.guess(f"{quantity}: {reason}")
    if chosen := entry | _scaling_fields(guess.scalings.get(quantity, [])):
        document.entry(quantity, chosen["column"] if list(chosen) == ["column"] else chosen)
    if offer := guess.offers.get(quantity):
        document.comment(f"If {offer.when}, use this line in place of the one above.")
        document.entry(quantity, entry | _scaling_fields(offer.scalings), is_off=True)


def _scaling_fields(scalings: list[Scaling]) -> dict[str, Value]:
    fields = dict[str, Value]()
    for key in ("unit", "scale", "offset"):
        values = [getattr(scaling, key) for scaling in scalings]
        if set(values) - {getattr(Scaling(), key)}:
            fields[key] = values[0] if len(set(values)) == 1 else values
    return fields


def _renames(guess: LogGuess) -> bool:
    is_stated = any(family.is_stated for family in guess.families.values())
    return is_stated and guess.labels != guess.match.joints


def _columns(guess: LogGuess, family: Family) -> str | list[str]:
    """As one name with a field in it, where that gives them all."""
    if family.array and len(family.columns) == len(guess.labels):
        return family.array
    columns = [family.columns.get(label, "") for label in guess.labels]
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
