"""Reads the JSON logs of Rhoban's BAM: one servo, called `servo` here, on a test bench."""

import json
import math
import re
from pathlib import Path

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, open_text, read_text
from gapmeter.recordings.readers.limits import refusing_damage
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.recording import Condition

MAX_BYTES = 256 * MEGABYTE
_COLUMNS = {
    "timestamp": "timestamp",
    "position": "servo.position",
    "speed": "servo.velocity",
    "goal_position": "servo.target",
    "torque_enable": "servo.enabled",
}


def may_be_bam(path: Path) -> bool:
    """As against other JSON, such as settings. A damaged log counts, so that its error says so."""
    if not path.is_file():
        return False
    if not path.stat().st_size:
        return True
    with open_text(path, max_bytes=2**63) as file:
        head = file.read(MEGABYTE).lower()
    return bool(re.search(r'"\s*entries\s*"', head)) or not head.strip()


def read_bam(path: Path, request: Request) -> list[Table]:
    """The values beside `entries`, such as the mass and the gain, are the run's conditions."""
    with refusing_damage(path, "not valid JSON", "Correct it, or save it again"):
        document = json.loads(
            read_text(path, MAX_BYTES), object_pairs_hook=_folded, parse_int=float
        )
    entries = document.get("entries") if isinstance(document, dict) else None
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise InputError(path, "not a BAM log, which has a list of `entries`", "Export a plain CSV")
    columns = {
        column: np.array(
            [_number(entry.get(key), path, row, key) for row, entry in enumerate(entries)]
        )
        for key, column in _COLUMNS.items()
        if any(key in entry for entry in entries)
    }
    conditions: dict[str, Condition] = {
        key: _as_number(value) for key, value in document.items() if isinstance(value, Condition)
    }
    if "timestamp" not in columns:
        raise InputError(path, "its entries have no `timestamp`", "Check that it is a BAM log")
    channels = {name: name for name in columns if name != "timestamp"}
    return [Table(path, columns, conditions=conditions, clock="timestamp", channels=channels)]


def _folded(pairs: list[tuple[str, object]]) -> dict[str, object]:
    return {key.strip().lower(): value for key, value in pairs}


def _as_number(value: Condition) -> Condition:
    """Numbers and flags that were saved in quotes."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return {"true": True, "false": False}.get(value.lower(), value)


def _number(value: object, path: Path, row: int, key: str) -> float:
    if value is None:
        return math.nan
    number = _as_number(value) if isinstance(value, Condition) else None
    if number is None or isinstance(number, str):
        raise InputError(
            f"{path}, entry {row}, {key}", f"{value!r:.40} is not a number", "Correct it"
        )
    return float(number)
