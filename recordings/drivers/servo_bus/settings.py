"""The `[driver]` table of a servo bus. See docs/reference/drivers.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import suggest
from gapmeter.core.names import listing
from gapmeter.core.settings import Section

COUNTS_PER_TURN = 4096
RADIANS_PER_COUNT = 2 * math.pi / COUNTS_PER_TURN
MAX_ID = 252
USB_LATENCY = 0.004


@dataclass(frozen=True)
class BusSettings:
    """Where the servos are, and how their counts map to the model's joints."""

    port: str
    baud: int
    latency: float
    joints: tuple[str, ...]
    ids: tuple[int, ...]
    zeros: Floats
    signs: Floats
    goes_limp: bool

    def name(self, index: int | np.integer) -> str:
        return f"servo {self.ids[index]} ({self.joints[index]})"

    def counts(self, angles: Floats) -> Floats:
        return np.rint(self.zeros + self.signs * angles / RADIANS_PER_COUNT)

    def angles(self, counts: Floats) -> Floats:
        return self.signs * (counts - self.zeros) * RADIANS_PER_COUNT


def read_bus_settings(table: Section, joints: Sequence[str], bauds: Sequence[int]) -> BusSettings:
    """The first of `bauds` is the default."""
    table = table.allowing("port", "baud", "latency", "ids", "zeros", "signs", "on_stop")
    if "port" not in table or not table.text("port").strip():
        raise table.error("port", "is missing", 'Name the adapter, as in port = "/dev/ttyACM0"')
    baud = table.number("baud", bauds[0])
    if baud not in bauds:
        cure = f"Use one of: {listing(sorted(bauds), most=12)}"
        raise table.error("baud", f"these servos do not run at {baud:.0f}", cure)
    latency = table.number("latency", USB_LATENCY)
    if not 0 < latency <= 0.1:
        raise table.error("latency", f"{latency:g} is out of range", "Give seconds, up to 0.1")
    ids = _by_joint(table, "ids", joints, None)
    if not set(ids) <= set(range(MAX_ID + 1)) or len(set(ids)) < len(ids):
        cure = f"Give each joint a whole number of its own, from 0 to {MAX_ID}"
        raise table.error("ids", f"{table.entries['ids']} cannot be the servos' ids", cure)
    zeros = _by_joint(table, "zeros", joints, COUNTS_PER_TURN // 2)
    signs = _by_joint(table, "signs", joints, 1)
    if not set(signs) <= {1, -1}:
        cure = "Give 1 where the count grows with the model's angle, and -1 elsewhere"
        raise table.error("signs", f"{table.entries['signs']} are not all signs", cure)
    return BusSettings(
        port=table.text("port"),
        baud=int(baud),
        latency=latency,
        joints=tuple(joints),
        ids=tuple(int(number) for number in ids),
        zeros=np.array(zeros),
        signs=np.array(signs),
        goes_limp="on_stop" in table and table.choice("on_stop", ("hold", "limp")) == "limp",
    )


def _by_joint(
    table: Section, key: str, joints: Sequence[str], default: float | None
) -> tuple[float, ...]:
    """A table by joint name, a list in the joints' order, or a bare number for a single joint."""
    if key not in table and default is None:
        cure = f"List a number for each of {listing(joints, most=12)}, or give a table by name"
        raise table.error(key, "is missing", cure)
    value = table.entries.get(key, {})
    if isinstance(value, int | float) and len(joints) == 1:
        return (table.number(key),)
    if not isinstance(value, dict):
        return table.numbers(key, len(joints), ())
    named = table.section(key)
    for name in value:
        if name not in joints:
            raise named.error(name, "is not a driven joint", suggest(name, joints))
    return tuple(float(named.number(joint, default)) for joint in joints)
