"""What a batch of trials did, at the policy's rate, and its channels."""

from collections.abc import Iterator, Mapping

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.recordings.recording import ANGULAR, LINEAR, MEASURED, POSITION, QUATERNION, Channel
from gapmeter.simulators.model.mechanism import Mechanism


class History:
    """`rows` is (steps, lanes, channels). A row holds a state and the command given in it."""

    def __init__(self, mechanism: Mechanism, action: str, steps: int, lanes: int) -> None:
        commanded = dict.fromkeys((action, "target"))
        groups = {
            **{q: (mechanism.joint_names, (q,)) for q in (*MEASURED, *commanded)},
            "pose": (tuple(mechanism.bodies), (*POSITION, *QUATERNION)),
            "twist": (tuple(mechanism.bodies), (*LINEAR, *ANGULAR)),
        }
        names: list[str] = []
        self._spans = {}
        for group, (owners, quantities) in groups.items():
            first = len(names)
            names += [f"{owner}.{quantity}" for owner in owners for quantity in quantities]
            self._spans[group] = slice(first, len(names))
        self._columns = {name: column for column, name in enumerate(names)}
        self.rows = np.zeros((steps + 1, lanes, len(names)))

    def write(self, step: int, **groups: Floats) -> None:
        row = self.rows[step]
        for group, values in groups.items():
            row[:, self._spans[group]] = values.reshape(len(row), -1)

    def of_lane(self, lane: int, stamps: Floats) -> Mapping[str, Channel]:
        return _Channels(self._columns, stamps, self.rows[: len(stamps), lane])

    def end_to_end(self, steps: slice, lanes: Ints) -> tuple[Mapping[str, Channel], Floats]:
        """Join some rows of many lanes into one run with dummy stamps, to judge them at once."""
        table = self.rows[steps][:, lanes].reshape(-1, len(self._columns))
        stamps = np.arange(len(table), dtype=float)
        return _Channels(self._columns, stamps, table), stamps


class _Channels(Mapping[str, Channel]):
    """Channels are made on demand, since a task reads few of them."""

    def __init__(self, columns: Mapping[str, int], stamps: Floats, table: Floats) -> None:
        self._columns, self._stamps, self._table = columns, stamps, table

    def __getitem__(self, name: str) -> Channel:
        return Channel(self._stamps, self._table[:, self._columns[name]].copy())

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
