"""What `barkour_run` returns."""

from dataclasses import dataclass, field

from gapmeter.recordings.recording import Recording
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.tasks.barkour import BarkourScore


@dataclass(frozen=True)
class BarkourTrial:
    """`gave_up` has the time at which the navigator left each obstacle that it was stuck at."""

    number: int
    result: BarkourScore
    ending: str
    fell: bool
    gave_up: dict[str, float]
    conditions: dict[str, float]
    recording: Recording = field(repr=False, compare=False, metadata={"json": False})


@dataclass(frozen=True)
class BarkourCase:
    """One engine. `score` is the mean, and `done` counts the runs that did each obstacle."""

    simulator: str
    score: float
    worst: float
    best: float
    runs: int
    falls: int
    done: dict[str, int]
    trials: tuple[BarkourTrial, ...] = field(repr=False)


@dataclass(frozen=True)
class BarkourRuns:
    """Simulated runs. Trial n has the same start and conditions in every engine.

    `mechanism` is the robot on the course, for a page.
    """

    policy: str
    model: str
    speed: float
    skipped: tuple[str, ...]
    seed: int
    cases: tuple[BarkourCase, ...]
    notes: tuple[str, ...]
    mechanism: Mechanism | None = field(
        default=None, repr=False, compare=False, metadata={"json": False}
    )
