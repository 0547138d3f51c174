"""A plan's dry run and a recording's trials, in words and tables."""

import math
from statistics import fmean

from gapmeter.core.notes import kind_of
from gapmeter.features.excite.dry_run import DryRun
from gapmeter.features.excite.result import Excitation
from gapmeter.features.record.result import RecordedTrial
from gapmeter.features.record.trial import STOP_FAILED
from gapmeter.report.tables import TextTable


def dry_run_table(dry_run: DryRun) -> TextTable:
    def span(low: float, high: float) -> str:
        return f"{low:.2f} to {high:.2f}" if math.isfinite(high - low) else "none"

    def size(value: float) -> str:
        return f"{value:.3g}" if math.isfinite(value) else "none"

    rows = [
        (
            name,
            *(span(use.low, use.high), span(use.low_limit, use.high_limit)),
            *map(size, (use.speed, use.speed_limit, use.torque, use.torque_limit)),
        )
        for name, use in dry_run.joints.items()
    ]
    title = f"In simulation, {dry_run.seconds:g} s at {dry_run.rate:g} Hz, in SI units"
    header = "joint", "position", "limit", "speed", "limit", "torque", "limit"
    return TextTable(title, header, rows, range(1, len(header)))


def design_verdict(result: Excitation) -> str:
    errors = result.errors
    if not fmean(errors.values()) < 1:
        return "Nothing better than a chirp was found, so the plan is one."
    worst = max(errors, key=lambda name: errors[name])
    return (
        f"Predicted errors of {len(errors)} parameters are on average {fmean(errors.values()):.0%} "
        f"of a chirp's, and at most {errors[worst]:.0%} ({worst})."
    )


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
