"""What `record` shows as it goes: a line for each trial, and its fault."""

from gapmeter.core.notes import kind_of
from gapmeter.features.record.result import RecordedTrial
from gapmeter.features.record.trial import STOP_FAILED


def fault_line(fault: str) -> str:
    return fault if kind_of(fault) == STOP_FAILED else f"safe stop: {fault}"


def trial_line(trial: RecordedTrial) -> str:
    if trial.file is None:
        return "Nothing was recorded."
    timing = trial.timing
    outcome = {None: "", True: "; a success", False: "; a failure"}[trial.outcome]
    jitter = (1e3 * late for late in (timing.jitter_median, timing.jitter_p99, timing.jitter_max))
    return (
        f"Wrote {trial.file}{' (synthetic)' * trial.simulated}: {timing.ticks} ticks, "
        f"{timing.missed} missed, {trial.lost} readings lost; "
        + "jitter {:.2f} ms, 99% under {:.2f}, at most {:.2f}".format(*jitter)
        + outcome
    )
