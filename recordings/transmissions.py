"""Gears and couplings between motors and joints: the [[transmission]] tables of robot.toml."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.errors import suggest
from gapmeter.core.names import count
from gapmeter.core.settings import Section

_SIDES = ("joint", "motor")
# What a table may state of each motor's controller, in the motor's own units.
_CONTROLLER_KEYS = ("kp", "kd", "torque_limit")
# Past this condition number, of rows that are scaled alike, motors do not tell their joints apart.
_SINGULAR = 1e6


@dataclass(frozen=True)
class Transmission:
    """motor angles = `ratios` @ joint angles. Each motor takes the slot of the joint in its place.

    Attributes:
        logs_motors: Whether a log's channels for these joints are really their motors'.
        controls_motors: Whether gains and limits act on the motors, and not on the joints.
        kp: By motor, in its own units; empty if it is not stated. Likewise the next two.
    """

    joints: tuple[str, ...]
    motors: tuple[str, ...]
    ratios: tuple[tuple[float, ...], ...]
    logs_motors: bool = False
    controls_motors: bool = False
    kp: tuple[float, ...] = ()
    kd: tuple[float, ...] = ()
    torque_limit: tuple[float, ...] = ()

    def at_joints(self, key: str) -> dict[str, float]:
        """A stated "kp", "kd" or "torque_limit", as the joint in each motor's slot feels it."""
        factors = np.abs(np.diagonal(self.ratios)) ** (1 if key == "torque_limit" else 2)
        stated = zip(self.joints, getattr(self, key), factors.tolist(), strict=False)
        return {joint: value * factor for joint, value, factor in stated}


def parse_transmissions(
    file: Section, model_joints: Collection[str] | None = None
) -> tuple[Transmission, ...]:
    """Joint names are checked against the model's, if there is a model."""
    found: list[Transmission] = []
    for section in file.sections("transmission"):
        table = section.allowing("joints", "motors", "ratios", "log", "control", *_CONTROLLER_KEYS)
        found.append(_parse(table, model_joints))
        for key, cure in (
            ("joints", "List each joint once, with all that it is coupled to in one table"),
            ("motors", "Give each motor a name of its own"),
        ):
            names = [name for transmission in found for name in getattr(transmission, key)]
            for name in (name for name in names if names.count(name) > 1):
                raise table.error(key, f"{name} is named twice among the transmissions", cure)
    return tuple(found)


def _parse(table: Section, model_joints: Collection[str] | None) -> Transmission:
    joints = table.texts("joints")
    if not joints:
        raise table.error("", "'joints' is missing", 'List them, as in joints = ["wrist", "hand"]')
    for joint in joints:
        if model_joints is not None and joint not in model_joints:
            cure = suggest(joint, model_joints)
            raise table.error("joints", f"the model has no joint {joint!r}", cure)
    motors = table.texts("motors") or joints
    if len(motors) != len(joints) or not all(motors):
        problem = f"is not {count(len(joints), 'name')}"
        raise table.error("motors", problem, "Give one for each of `joints`")
    stated = {key: _by_motor(table, key, len(joints)) for key in _CONTROLLER_KEYS if key in table}
    for key in (key for key, values in stated.items() if min(values) < 0):
        raise table.error(key, f"{min(stated[key])} is negative", "Give zero or more")
    logs_motors = "log" in table and table.choice("log", _SIDES) == "motor"
    controls_motors = logs_motors or bool(stated)
    if "control" in table:
        controls_motors = table.choice("control", _SIDES) == "motor"
    if stated and not controls_motors:
        problem = 'is a motor\'s, but the table has control = "joint"'
        raise table.error(next(iter(stated)), problem, "State a joint's outside this table")
    ratios = _ratios(table, joints)
    return Transmission(joints, motors, ratios, logs_motors, controls_motors, **stated)


def _by_motor(table: Section, key: str, motors: int) -> tuple[float, ...]:
    """One number stands for all."""
    if isinstance(table.entries.get(key), list):
        return table.numbers(key, motors, ())
    return (table.number(key),) * motors


def _ratios(table: Section, joints: Sequence[str]) -> tuple[tuple[float, ...], ...]:
    rows, size = table.entries.get("ratios"), len(joints)
    if isinstance(rows, list) and any(isinstance(row, list) for row in rows):
        if len(rows) != size or any(not isinstance(r, list) or len(r) != size for r in rows):
            cure = "Give a row for each motor, with a number for each of `joints`"
            raise table.error("ratios", f"is not {count(size, 'row')} of {size}", cure)
        each = (replace(table, entries={"ratios": row}) for row in rows)
        matrix = np.array([row.numbers("ratios", size, ()) for row in each])
    else:
        matrix = np.diag(_by_motor(table, "ratios", size))
    largest = np.abs(matrix).max(axis=1, keepdims=True)
    if not largest.all() or np.linalg.cond(matrix / largest) > _SINGULAR:
        problem = "is singular, so the motors' angles do not fix the joints'"
        raise table.error("ratios", problem, "Look for a zero, a repeated row or a lost minus sign")
    for place in np.flatnonzero(np.abs(matrix.diagonal()) * _SINGULAR < largest[:, 0]).tolist():
        problem = f"motor {place + 1} does not turn with {joints[place]}, which is in its place"
        raise table.error("ratios", problem, "List the joints in the order of their motors")
    return tuple(map(tuple, matrix.tolist()))
