"""Reads outcomes from rows, with cells as people type them, and from a CSV file of such rows."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, open_text, read_text
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.recordings.readers.csv.layout import (
    BLANKS,
    MAX_LINES_ABOVE_HEADER,
    Layout,
    is_comment,
    name_and_unit,
    possible_layouts,
)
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
MAX_BYTES = 64 * MEGABYTE
_HEAD_CHARACTERS = 100_000
# `trials` writes the reason for each failure.
_IGNORED = ("failure", "")


class Outcome(NamedTuple):
    """One trial's outcome. `condition` is empty if it has none."""

    policy: str
    source: str
    success: bool
    condition: str


def parse_outcome(row: Mapping[str, object], where: str) -> Outcome:
    policy, source = (_name(row.get(column), column, where) for column in REQUIRED[:2])
    if (success := as_success(text := as_text(row.get("success")))) is not None:
        return Outcome(policy, source, success, as_condition(row.get("condition")))
    if not text:
        raise InputError(where, "success is blank", "Write 1 or 0, or remove the row")
    cure = "Write 1 or 0, true or false, yes or no, or pass or fail"
    if (number := parse_number(text.rstrip("%"))) is not None and math.isfinite(number):
        cure = "Give each trial a row with 1 or 0; a share or a total does not tell how sure it is"
    raise InputError(where, f"success is {text[:40]!r}", cure)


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


def is_table(path: Path) -> bool:
    """As against a log. One that lacks a column still is, so that its message names the column."""
    with open_text(path, max_bytes=2**63) as file:
        names = _header(file.read(_HEAD_CHARACTERS)).names
    is_log = any(name.endswith(".position") for name in names)
    return not is_log and len(set(REQUIRED) & set(names)) >= 2


def read_table(path: Path) -> tuple[list[Outcome], list[str]]:
    """The outcomes, and notes."""
    text = read_text(path, MAX_BYTES)
    if text.count("\n") > MAX_OUTCOMES + MAX_LINES_ABOVE_HEADER:
        raise InputError(path, f"has over {MAX_OUTCOMES:,} rows", "Split it by policy")
    layout = _header(text[:_HEAD_CHARACTERS])
    _check_header(path, layout)
    outcomes = [
        outcome
        for number, cells in _rows(path, text, layout)
        if (outcome := _outcome(cells, layout.names, f"{path}, line {number}"))
    ]
    if not outcomes:
        raise InputError(path, "has no rows under its header", "Add a row for each trial")
    unused = [name for name in layout.names if name not in (*COLUMNS, *_IGNORED)]
    return outcomes, [f"{path.name}: unused columns: {listing(unused)}"] if unused else []


def _header(head: str) -> Layout:
    """The first line with the most of the known names. Blanks part a title too, so come last."""
    found = possible_layouts(head.split("\n"), REQUIRED)
    layouts = [Layout(",", [], [], 0), *(replace(own, names=_folded(own.names)) for own in found)]

    def merit(layout: Layout) -> tuple[bool, int]:
        required = len(set(REQUIRED) & set(layout.names))
        return required > 1 and layout.separator != BLANKS, required

    return max(layouts, key=merit)


def _folded(names: Iterable[str]) -> list[str]:
    return [name.rstrip("?:* ").casefold() for name in names]


def _check_header(path: Path, layout: Layout) -> None:
    where = f"{path}, line {layout.body_start}"
    lacking = [name for name in REQUIRED if name not in layout.names]
    if len(lacking) == len(REQUIRED):
        raise InputError(
            path,
            "has no header with the columns policy, source and success",
            f"Add one; or, if this is a log, judge it with {option('robot')} and {option('task')}",
        )
    if lacking:
        raise InputError(
            where,
            f"has no column {' or '.join(map(repr, lacking))}, only {listing(layout.names, 8)}",
            "Name the columns policy, source (real, or a simulator's name) and success",
        )
    for name in COLUMNS:
        if layout.names.count(name) > 1:
            raise InputError(where, f"has the column {name!r} twice", "Rename or remove one")


def _rows(path: Path, text: str, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of its first line."""
    lines: Iterator[str] = islice(io.StringIO(text.rstrip("\x1a\0")), layout.body_start, None)
    if layout.separator == BLANKS:
        lines = (line.replace("\t", " ").strip() for line in lines)
    # Unless it is strict, a quote that is left open swallows the rows after it.
    reader = csv.reader(
        (_unpadded(line, layout.separator) for line in lines),
        delimiter=layout.separator,
        skipinitialspace=True,
        strict=True,
    )
    number = layout.body_start + 1
    try:
        for cells in reader:
            yield number, cells
            number = layout.body_start + reader.line_num + 1
    except csv.Error as error:
        where = f"{path}, line {number}"
        raise InputError(where, f"not valid CSV ({error})", "Check its quotes") from None


def _unpadded(line: str, mark: str) -> str:
    """A strict reader allows no blank after a closing quote."""
    return mark.join(cell.rstrip() for cell in line.split(mark)) + "\n" if '"' in line else line


def _outcome(cells: list[str], names: list[str], where: str) -> Outcome | None:
    """None for an empty row, a comment or the header again."""
    if not any(cell.strip() for cell in cells):
        return None
    row = dict(zip(names, cells, strict=False))
    is_outcome = as_success(row.get("success")) is not None
    if is_comment(cells[0]):
        if not is_outcome:
            return None
        problem = f"starts with {cells[0][:20]!r}, so it may be a trial or a comment"
        raise InputError(where, problem, "Remove the mark to count it, or else the row")
    may_be_header = "source" in "".join(cells).casefold()
    as_names = _folded(name_and_unit(cell)[0] for cell in cells) if may_be_header else []
    if set(REQUIRED) <= set(as_names):
        if [name for name in as_names if name] != [name for name in names if name]:
            raise InputError(where, "is a second header, unlike the first", "Split the file there")
        return None
    if any(cell.strip() for cell in cells[len(names) :]):
        problem = f"{len(cells)} cells under a header of {len(names)}"
        raise InputError(where, problem, "Put a cell that holds the separator in quotes")
    return parse_outcome(row, where)
