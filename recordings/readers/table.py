"""What every reader returns: one table for each clock of a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gapmeter.arrays import Floats, Ints
from gapmeter.errors import InputError
from gapmeter.recordings.recording import Condition


@dataclass(frozen=True, eq=False)
class Table:
    """Named arrays, with rows along the first axis and NaN for a missing value.

    Attributes:
        units: The unit that the file states for a column, if any.
        faults: Why a column cannot be used. Raised only if a mapping asks for that column.
        lines: For text files, each row's line number.
    """

    path: Path
    columns: Mapping[str, Floats]
    units: Mapping[str, str] = field(default_factory=dict)
    faults: Mapping[str, InputError] = field(default_factory=dict)
    lines: Ints | None = None
    notes: tuple[str, ...] = ()
    conditions: Mapping[str, Condition] = field(default_factory=dict)

    def place(self, row: int) -> str:
        """How the user finds a row in the file."""
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs from it in letter case."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if column.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def read(self, name: str) -> Floats:
        if name in self.faults:
            raise self.faults[name]
        return self.columns[name]
