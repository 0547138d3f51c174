"""A summary of some runs, with what is wrong in them."""

from dataclasses import dataclass, field

from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Condition, Recording


@dataclass(frozen=True)
class ChannelSummary:
    """`rate` is in samples a second, and None for one value that holds throughout."""

    samples: int
    rate: float | None
    min: float
    max: float


@dataclass(frozen=True)
class RunSummary:
    name: str
    source: str
    duration: float
    synthetic: bool
    conditions: dict[str, Condition]
    channels: dict[str, ChannelSummary] = field(repr=False)
    notes: tuple[str, ...]
    recording: Recording = field(repr=False, compare=False, metadata={"json": False})


@dataclass(frozen=True)
class Inspection:
    """`model` is None if the runs were checked against themselves alone."""

    findings: tuple[Finding, ...]
    runs: tuple[RunSummary, ...] = field(repr=False)
    model: str | None
