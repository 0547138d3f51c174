"""The report of a planned motion."""

import math
from statistics import fmean

from gapmeter.features.excite.dry_run import DryRun
from gapmeter.features.excite.result import Excitation
from gapmeter.report.blocks import Report, Table


def report(result: Excitation) -> Report:
    dry_run = result.dry_run
    return Report(
        "Planned motion",
        _verdict(result),
        blocks=[dry_run_table(dry_run)],
        notes=dry_run.notes,
        synthetic=True,
    )


def dry_run_table(dry_run: DryRun) -> Table:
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
    return Table(title, header, rows, range(1, len(header)))


def _verdict(result: Excitation) -> str:
    if not (errors := result.errors):
        return f"The plan takes {result.dry_run.seconds:g} s."
    if not fmean(errors.values()) < 1:
        return "Nothing better than a chirp was found, so the plan is one."
    worst = max(errors, key=lambda name: errors[name])
    return (
        f"Predicted errors of {len(errors)} parameters are on average {fmean(errors.values()):.0%} "
        f"of a chirp's, and at most {errors[worst]:.0%} ({worst})."
    )
