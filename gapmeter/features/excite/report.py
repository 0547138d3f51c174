"""The report of a planned motion."""

import math
from functools import partial
from statistics import fmean, geometric_mean

from gapmeter.features.excite.dry_run import DryRun
from gapmeter.features.excite.plots import period_plot
from gapmeter.features.excite.result import Excitation, NearestGap, PeriodicMotion
from gapmeter.report.blocks import Plot, Report, Table


def report(result: Excitation) -> Report:
    if result.periodic:
        return _periodic_report(result, result.periodic)
    dry_run = result.dry_run
    return Report(
        "Planned motion",
        _verdict(result),
        blocks=[dry_run_table(dry_run)],
        notes=dry_run.notes,
        synthetic=True,
    )


def dry_run_table(dry_run: DryRun) -> Table:
    rows = [
        (
            name,
            *(_span(use.low, use.high), _span(use.low_limit, use.high_limit)),
            *map(_size, (use.speed, use.speed_limit, use.torque, use.torque_limit)),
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


def _periodic_report(result: Excitation, motion: PeriodicMotion) -> Report:
    dry_run, errors = result.dry_run, result.errors
    worst = max(errors, key=lambda name: errors[name])
    box = zip("xyz", motion.low_corner, motion.high_corner, strict=True)
    return Report(
        "Planned motion",
        f"Predicted errors of {len(errors)} base parameters are typically "
        f"{geometric_mean(errors.values()):.0%} of a random motion's, and at most "
        f"{errors[worst]:.0%} ({worst}).",
        [
            f"The regressor's condition number is {motion.condition:.3g}, against "
            f"{motion.unoptimised_condition:.3g}.",
            f"The plan takes {dry_run.seconds:g} s at {dry_run.rate:g} Hz, and repeats every "
            f"{motion.period:.4g} s, with {motion.harmonics} harmonics up to "
            f"{motion.harmonics / motion.period:.3g} Hz.",
            *(_gap(own, motion) for own in (motion.self_gap, motion.floor_gap) if own),
            "Keep this space free, and the links' thickness around it: "
            f"{', '.join(f'{axis} {_span(low, high)}' for axis, low, high in box)} m.",
        ],
        [
            _shares_table(dry_run),
            Plot("One period, as the model predicts it", partial(period_plot, motion, dry_run)),
        ],
        dry_run.notes,
        synthetic=True,
    )


def _gap(own: NearestGap, motion: PeriodicMotion) -> str:
    return (
        f"By {motion.clearance_by}, {own.between[0]} stays at least {100 * own.gap:.1f} cm from "
        f"{own.between[1]}, where it must keep {100 * own.needed:.1f}."
    )


def _shares_table(dry_run: DryRun) -> Table:
    def share(peak: float | None, limit: float | None) -> str:
        if peak is None or limit is None or math.isinf(limit):
            return _size(peak or 0)
        return f"{peak / limit:.0%} of {limit:.3g}"

    rows = [
        (
            name,
            *(_span(use.low, use.high), _span(use.low_limit, use.high_limit)),
            share(use.speed, use.speed_limit),
            share(use.acceleration, use.acceleration_limit),
            share(use.torque, use.torque_limit),
        )
        for name, use in dry_run.joints.items()
    ]
    header = "joint", "position", "limit", "speed", "acceleration", "torque"
    return Table("Peaks and limits, in SI units", header, rows, range(1, len(header)))


def _span(low: float, high: float) -> str:
    return f"{low:.2f} to {high:.2f}" if math.isfinite(high - low) else "none"


def _size(value: float) -> str:
    return f"{value:.3g}" if math.isfinite(value) else "none"
