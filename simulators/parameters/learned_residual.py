"""A learned residual as plain numbers: in `Parameters`, in a file, and after a parameter vector."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tomli_w

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.settings import Section
from gapmeter.simulators.actuators.network import WIDTH, idle_rows, layers_of
from gapmeter.simulators.model.mechanism import Mechanism

TABLE = "learned_residual"
_MAX_UNITS = 256
# Within these, single precision neither overflows nor divides by zero.
_SMALLEST_SCALE, _LARGEST = 1e-9, 1e9
_CURE = f"Fit again, or delete the tables [{TABLE}] to use the physical values alone"


@dataclass(frozen=True)
class JointNetwork:
    """One joint's network. docs/reference/parameters.md has its formula.

    Attributes:
        limit: The bound on the torque that it adds, and on its change of the dry friction.
        center: The position that counts as zero. `scales` then divide the inputs.
        hidden: For each hidden unit, its bias and its weights. Likewise `output`, for those two.
    """

    limit: float
    center: float
    scales: tuple[float, ...]
    hidden: tuple[tuple[float, ...], ...]
    output: tuple[tuple[float, ...], ...]


Networks = Mapping[str, JointNetwork]


def as_rows(networks: Networks, mechanism: Mechanism, source: str) -> Floats:
    """(joints, numbers), in which a joint with no network adds nothing."""
    names = mechanism.joint_names
    rows = idle_rows(len(names), max(len(own.hidden) for own in networks.values()))
    for name, own in networks.items():
        if name not in names:
            problem = f"has a learned residual for joint {name!r}, which {mechanism.source} lacks"
            raise InputError(source, problem, "Use the robot that it was fitted on")
        layers, units = layers_of(rows[names.index(name)]), len(own.hidden)
        layers.limit[...], layers.center[...], layers.scales[:] = own.limit, own.center, own.scales
        layers.hidden[:units] = np.reshape(own.hidden, (units, 1 + WIDTH))
        layers.output[:, : 1 + WIDTH + units] = own.output
    return rows


def from_rows(rows: Floats, joints: Sequence[str]) -> dict[str, JointNetwork]:
    """For the joints with a limit, and rounded to the digits that a file holds."""
    rounded = np.reshape([float(f"{number:.5g}") for number in rows.flat], rows.shape)
    return {
        name: JointNetwork(
            float(own.limit),
            float(own.center),
            tuple(own.scales.tolist()),
            tuple(map(tuple, own.hidden.tolist())),
            tuple(map(tuple, own.output.tolist())),
        )
        for name, own in zip(joints, map(layers_of, rounded), strict=True)
        if own.limit
    }


def network_tables(networks: Networks) -> dict[str, dict[str, Any]]:
    return {name: asdict(own) for name, own in networks.items()}


def networks_text(networks: Networks) -> str:
    """As TOML, with a line for each unit."""
    text = ""
    for name, own in networks.items():
        text += "\n" + tomli_w.dumps({TABLE: {name: {"limit": own.limit, "center": own.center}}})
        text += f"scales = {list(own.scales)}\n"
        for key, rows in (("hidden", own.hidden), ("output", own.output)):
            text += f"{key} = [\n" + "".join(f"    {list(row)},\n" for row in rows) + "]\n"
    return text


def read_networks(file: Section) -> dict[str, JointNetwork]:
    table = file.section(TABLE)
    return {name: _read_network(table.section(name)) for name in table.entries}


def _read_network(table: Section) -> JointNetwork:
    table = table.allowing("limit", "center", "scales", "hidden", "output")

    def numbers(key: str, value: object, count: int, low: float = -_LARGEST) -> tuple[float, ...]:
        if not isinstance(value, list) or len(value) != count:
            raise table.error(key, f"is missing, or lacks a list of {count} numbers", _CURE)
        for item in value:
            if type(item) not in (int, float) or not low <= item <= _LARGEST:
                raise table.error(key, f"needs numbers from {low:g} to {_LARGEST:g}", _CURE)
        return tuple(map(float, value))

    def matrix(key: str, counts: range, width: int) -> tuple[tuple[float, ...], ...]:
        rows = table.entries.get(key)
        if not isinstance(rows, list) or len(rows) not in counts:
            raise table.error(key, "is missing, or has a wrong number of rows", _CURE)
        return tuple(numbers(key, row, width) for row in rows)

    hidden = matrix("hidden", range(_MAX_UNITS + 1), 1 + WIDTH)
    return JointNetwork(
        numbers("limit", [table.entries.get("limit")], 1, 0)[0],
        numbers("center", [table.entries.get("center")], 1)[0],
        numbers("scales", table.entries.get("scales"), WIDTH, _SMALLEST_SCALE),
        hidden,
        matrix("output", range(2, 3), 1 + WIDTH + len(hidden)),
    )
