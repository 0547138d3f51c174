"""What `record` returns."""

from dataclasses import dataclass
from pathlib import Path

from gapmeter.features.excite.dry_run import DryRun
from gapmeter.features.record.ticker import Timing


@dataclass(frozen=True)
class RecordedTrial:
    """`file` is None if it ended before the plan began, and `fault` None if nothing went wrong.

    Attributes:
        outcome: By the task or the operator. False if a fault cut the plan short; None if unknown.
        lost: Readings that came garbled or did not come.
    """

    file: Path | None
    fault: str | None
    outcome: bool | None
    timing: Timing
    lost: int
    simulated: bool


@dataclass(frozen=True)
class Recorded:
    """`fault` is what ended the recording in a safe stop, if anything did."""

    driver: str
    dry_run: DryRun
    trials: tuple[RecordedTrial, ...]
    fault: str | None
