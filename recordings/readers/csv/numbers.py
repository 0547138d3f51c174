"""Numbers as people and spreadsheets write them."""

import math
import re
from datetime import UTC, datetime

_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "-", "\\n"}
_TRUTH = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}(?!\d))")
_COMMA_THOUSANDS = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d*")
_POINT_THOUSANDS = re.compile(r"[+-]?\d{1,3}(\.\d{3})+,\d*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:", re.IGNORECASE)
_LIST = re.compile(r"\[(.*)\]|\((.*,.*)\)", re.DOTALL)


def parse_number(cell: str) -> float | None:
    """A cell's value, NaN if it marks a missing one, None if it is not a number.

    An ISO date gives Unix time. A lone comma is read as a decimal comma: `decimal_mark` lets the
    caller check that guess.
    """
    text = cell.strip().strip("'").lower().replace("\u2212", "-")
    if text in _MISSING:
        return math.nan
    if text in _TRUTH:
        return _TRUTH[text]
    if _ISO_DATE.match(text):
        return _unix_time(text.upper())
    text = _SPACED_THOUSANDS.sub("", text)
    if _COMMA_THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    elif _POINT_THOUSANDS.fullmatch(text):
        text = text.replace(".", "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def parse_list(cell: str) -> list[float] | None:
    """The numbers of a cell such as `[0.1, 0.2]` or `[0.1 0.2]`."""
    match = _LIST.fullmatch(cell.strip())
    if match is None:
        return None
    try:
        return [float(item) for item in (match[1] or match[2] or "").replace(",", " ").split()]
    except ValueError:
        return None


def _unix_time(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def decimal_mark(cell: str) -> str:
    """The last point or comma in a number, or nothing."""
    if ":" in cell:
        return ""
    place = max(cell.rfind("."), cell.rfind(","))
    return cell[place] if place >= 0 else ""
