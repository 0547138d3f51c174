"""The report of an export."""

from gapmeter.core.names import count, listing
from gapmeter.features.export.result import Export
from gapmeter.metrics.results import Gap
from gapmeter.report.blocks import Report, Table
from gapmeter.report.wording import (
    driven_windows,
    engine_name,
    figure_text,
    has_driven_windows,
    number,
)
from gapmeter.simulators.export.targets import TARGETS
from gapmeter.simulators.export.verification import SAME_MOTION


def report(export: Export) -> Report:
    tables = [_torque_table(export), _gap_table(export)]
    return Report("Export", _verdict(export), _facts(export), tables, export.notes)


def _verdict(export: Export) -> str:
    title, engine = TARGETS[export.format].title, TARGETS[export.format].engine
    if not export.run_in_target:
        return f"Wrote {export.file} for {title}. {TARGETS[export.format].unchecked}"
    loads = f"Wrote {export.file}, which loads in plain {engine}"
    if export.plain_difference is None:
        return f"{loads}."
    if export.plain_difference > SAME_MOTION:
        return f"{loads} but DOES NOT MOVE there as it does in gapmeter: see the notes."
    return f"{loads} and, in a brief replay, moves there as it does in gapmeter."


def _facts(export: Export) -> list[str]:
    title = TARGETS[export.format].title
    dropped = "".join(f"\n  {item.in_words()}" for item in export.dropped)
    facts = [f"{title} cannot carry:{dropped}" if dropped else f"{title} carries the whole model."]
    if motors := [name for name, own in export.actuators.items() if own.command == "feedforward"]:
        joints = "All its actuators are"
        if len(motors) < len(export.actuators):
            joints = f"The actuators of {listing(motors)} are"
        facts.append(f"{joints} torque motors: they take a torque, and hold no position.")
    if export.ranges:
        facts.append(f"Each environment draws its robot from {count(len(export.ranges), 'range')}.")
    if export.refitted:
        facts.append("What it can carry was refitted on the runs.")
    if not (export.train or export.holdout):
        facts.append("No runs were given, so the exported model's gap was not measured.")
    return facts


def _gaps(export: Export) -> list[tuple[str, str, Gap]]:
    return [
        (split + " (synthetic)" * gap.synthetic, model, gap)
        for split, cost in (("train", export.train), ("holdout", export.holdout))
        if cost
        for model, gap in (("full", cost.full), ("exported", cost.exported))
    ]


def _torque_table(export: Export) -> Table:
    rows = [
        (split, model, number(gap.effort.rmse), gap.effort.unit)
        for split, model, gap in _gaps(export)
        if gap.effort
    ]
    title = "Torque error, by inverse dynamics"
    return Table(title, ("runs", "model", "RMSE", "unit"), rows, range(2, 3))


def _gap_table(export: Export) -> Table | None:
    if not (gaps := _gaps(export)):
        return None
    rows = [
        (
            split,
            model,
            name,
            number(part.delta),
            figure_text(part, "rmse"),
            part.unit,
        )
        for split, model, gap in gaps
        for name, part in gap.all_parts.items()
    ]
    title = f"Gap as gapmeter replays it in {engine_name(gaps[0][2].simulator)}"
    title += f", in {driven_windows(gaps[0][2])}" * has_driven_windows(gaps[0][2])
    return Table(title, ("runs", "model", "part", "Δ", "RMSE", "unit"), rows, range(3, 5))
