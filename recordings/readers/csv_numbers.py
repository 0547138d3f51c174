"""Numbers as people and spreadsheets write them."""

import math
import re

_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "-", "\\n"}
_TRUTH = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}(?!\d))")
_COMMA_THOUSANDS = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d*")
_POINT_THOUSANDS = re.compile(r"[+-]?\d{1,3}(\.\d{3})+,\d*")


def parse_number(cell: str) -> float | None:
    """A cell's value, NaN if it marks a missing one, None if it is not a number.

    A lone comma is read as a decimal comma: `decimal_mark` lets the caller check that guess.
    """
    text = cell.strip().strip("'").lower().replace("\u2212", "-")
    if text in _MISSING:
        return math.nan
    if text in _TRUTH:
        return _TRUTH[text]
    text = _SPACED_THOUSANDS.sub("", text)
    if _COMMA_THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    elif _POINT_THOUSANDS.fullmatch(text):
        text = text.replace(".", "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def decimal_mark(cell: str) -> str:
    """The last point or comma in a number, or nothing."""
    place = max(cell.rfind("."), cell.rfind(","))
    return cell[place] if place >= 0 else ""
