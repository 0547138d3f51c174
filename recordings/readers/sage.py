"""Reads a run of the SAGE project: a folder of commands, states and joint names."""

import csv
from pathlib import Path

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, read_text
from gapmeter.recordings.readers.table import Request, Table
from gapmeter.recordings.steps import usual_step

MAX_BYTES = 1024 * MEGABYTE
STATES, COMMANDS, JOINTS = "state_motor.csv", "control.csv", "joint_list.txt"
# `torques` is left out: on hobby servos it is an estimate from the current, with no sign.
_QUANTITIES = {
    STATES: {"positions": "position", "velocities": "velocity"},
    COMMANDS: {"positions": "target"},
}
_CLOCK = "timestamp"
# Hardware runs are stamped in microseconds. A step this long cannot be in seconds.
_MIN_MICROSECOND_STEP = 10


def is_sage_run(folder: Path) -> bool:
    return (folder / STATES).is_file()


def read_sage(folder: Path, request: Request) -> list[Table]:
    joints = read_text(folder / JOINTS, MEGABYTE).split()
    return [_read(folder / name, joints) for name in (STATES, COMMANDS)]


def _read(path: Path, joints: list[str]) -> Table:
    reader = csv.DictReader(read_text(path, MAX_BYTES).splitlines(), skipinitialspace=True)
    stamps, lines = [], []
    vectors: dict[str, list[list[float]]] = {key: [] for key in _QUANTITIES[path.name]}
    try:
        for row in reader:
            if not any(row.values()):
                continue
            stamps.append(float(row[_CLOCK]))
            lines.append(reader.line_num)
            for key, rows in vectors.items():
                rows.append([float(cell) for cell in row[key].strip("[] ").split(",")])
                if len(rows[-1]) != len(joints):
                    raise ValueError(f"{len(rows[-1])} {key} for the {len(joints)} in {JOINTS}")
    except (KeyError, ValueError, TypeError, AttributeError, csv.Error) as error:
        raise InputError(
            f"{path}, line {reader.line_num}",
            f"not a row of a SAGE log ({error})",
            f"Give it a timestamp and bracketed lists of {' and '.join(vectors)}",
        ) from None
    columns = {_CLOCK: np.array(stamps)}
    for key, rows in vectors.items():
        array = np.array(rows).reshape(-1, len(joints))
        quantity = _QUANTITIES[path.name][key]
        columns |= {f"{joint}.{quantity}": array[:, index] for index, joint in enumerate(joints)}
    in_microseconds = usual_step(columns[_CLOCK]) >= _MIN_MICROSECOND_STEP
    units = {_CLOCK: "us" if in_microseconds else "s"}
    channels = {name: name for name in columns if name != _CLOCK}
    return Table(path, columns, units, lines=np.array(lines), clock=_CLOCK, channels=channels)
