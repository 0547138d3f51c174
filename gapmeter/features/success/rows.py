"""One outcome, from cells as people type them or values as programs hold them."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from gapmeter.core.errors import InputError
from gapmeter.recordings.readers.csv.numbers import parse_number

REQUIRED = ("policy", "source", "success")
COLUMNS = (*REQUIRED, "condition")
MAX_OUTCOMES = 1_000_000
_MAX_NAME_LENGTH = 200
_SUCCESSES = "1 true t yes y success successful succeeded pass passed ok wahr vrai ✓ ✔"
_FAILURES = "0 false f no n failure unsuccessful fail failed falsch faux ✗ ✘"
_WORDS = dict.fromkeys(_SUCCESSES.split(), True) | dict.fromkeys(_FAILURES.split(), False)
# How programs write an empty cell. A policy or a condition may well be called "none".
_MISSING = {"", "nan", "<na>", "#n/a", "null"}
# Colour codes, and marks that take no room.
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\ufeff]")
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")


class Outcome(NamedTuple):
    """One trial's outcome. `condition` is empty if it has none."""

    policy: str
    source: str
    success: bool
    condition: str


def parse_outcome(row: Mapping[str, object], where: str) -> Outcome:
    policy, source = (_name(row.get(column), column, where) for column in REQUIRED[:2])
    success = as_success(row.get("success"))
    if success is None:
        raise _not_an_outcome(as_text(row.get("success")), where)
    return Outcome(policy, source, success, as_condition(row.get("condition")))


def as_text(value: object) -> str:
    text = "" if value is None else unicodedata.normalize("NFC", _UNSEEN.sub("", str(value)))
    text = " ".join(text.split()).strip("' ")
    return "" if text.casefold() in _MISSING else text


def as_condition(value: object) -> str:
    """A column with a hole turns 7 into 7.0, and the two must still pair."""
    text = as_text(value).casefold()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def as_success(value: object) -> bool | None:
    text = as_text(value).casefold()
    if text in _WORDS:
        return _WORDS[text]
    number = parse_number(text)
    return bool(number) if number in (0, 1) else None


def _name(value: object, column: str, where: str) -> str:
    name = as_text(value)
    if not name:
        raise InputError(where, f"has no {column}", "Fill it in on every row, or remove the row")
    if len(name) > _MAX_NAME_LENGTH:
        problem = f"its {column} is over {_MAX_NAME_LENGTH} characters long"
        raise InputError(where, problem, "Shorten it, or close a quote that was left open")
    return name


def _not_an_outcome(text: str, where: str) -> InputError:
    if not text:
        return InputError(where, "success is blank", "Write 1 or 0, or remove the row")
    problem = f"success is {text[:40]!r}"
    number = parse_number(text.rstrip("%"))
    if number is None or not math.isfinite(number):
        return InputError(where, problem, "Write 1 or 0, true or false, yes or no, or pass or fail")
    cure = "Give each trial a row with 1 or 0; a share or a total does not tell how sure it is"
    return InputError(where, problem, cure)
