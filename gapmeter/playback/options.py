"""What the user can choose about a replay."""

from dataclasses import dataclass

from gapmeter.core.arguments import bad_value, check_positive
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.spelling import option
from gapmeter.simulators.stability import MIN_TIMESTEP

MAX_WORKERS = 256
MAX_TIMESTEP = 0.1
POSITION, TORQUE, BOTH = SIGNALS = "position", "torque", "both"


@dataclass(frozen=True)
class ReplayOptions:
    """Times are in seconds; `start` and `end` count from each run's first stamp.

    A `signal` of None is the position, until `with_signal` has looked at the runs.
    """

    sim: str = "mujoco"
    window: float | None = None
    horizon: float | None = None
    start: float | None = None
    end: float | None = None
    joints: tuple[str, ...] = ()
    kp: float | None = None
    kd: float | None = None
    timestep: float | None = None
    workers: int | None = None
    scheduler: str | None = None
    signal: str | None = None
    cutoff: float | None = None
    frames: tuple[str, ...] = ()
    hung: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("window", "horizon", "end", "cutoff"):
            check_positive(name, getattr(self, name))
        for name in ("start", "kp", "kd"):
            check_positive(name, getattr(self, name), or_zero=True)
        if self.start is not None and self.end is not None and self.end <= self.start:
            raise InputError(
                option("end"), f"{self.end} is not after {option('start')}", "Give a later time"
            )
        if self.signal not in (None, *SIGNALS):
            cure = suggest(str(self.signal), SIGNALS)
            raise InputError(option("signal"), f"{self.signal!r} is not known", cure)
        check_timestep("timestep", self.timestep)
        check_workers(self.workers, self.scheduler)


def check_timestep(name: str, step: float | None) -> None:
    check_positive(name, step)
    if step is not None and not MIN_TIMESTEP <= step <= MAX_TIMESTEP:
        raise bad_value(name, f"{step:g} s", f"Keep it from {MIN_TIMESTEP} to {MAX_TIMESTEP}")


def check_workers(workers: int | None, scheduler: str | None) -> None:
    check_positive("workers", workers)
    if (workers or 0) > MAX_WORKERS:
        raise InputError(option("workers"), f"over the limit of {MAX_WORKERS}", "Use one a core")
    if scheduler is not None and not str(scheduler).strip():
        raise InputError(option("scheduler"), "is empty", "Give an address, or leave it out")
