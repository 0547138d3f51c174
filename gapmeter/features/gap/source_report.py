"""The part of a gap's report that says where the gap comes from."""

from collections.abc import Sequence

from gapmeter.core.names import count, listing
from gapmeter.metrics.results import Gap, Source, Sources, Suspect
from gapmeter.report.blocks import Block, Bullets, Section, Table
from gapmeter.report.wording import and_list, has_driven_windows, number, on_part, percent, seconds

SOURCE_NAMES = {
    "noise": "sensor noise",
    "repeats": "run-to-run scatter",
    "start": "the start state",
    "timestep": "the time step",
    "model": "the model",
}
_MAX_PAIRS = 12
_SOURCE_TEXT = (
    "Each source is the gap that it would give alone, and is drawn on the Δ(T) plot. Noise is "
    "estimated from the log. The start is varied within what the log leaves open, and the step is "
    "shortened. The model's part is what the best of those replays still misses beyond the rest."
)
_SUSPECT_TEXT = (
    "Each row changed only those values, on a sample of short windows. One kind can stand in for "
    "another, so these are leads. A fit tells them apart."
)
_FAULTS = {"more": "too little", "less": "too much", "other": "a wrong"}
_KIND_NAMES = {"kp_scale": "servo stiffness", "mass": "link mass"}
_DRIVEN_FACT = "Noise in the measured torque that drives a window counts under the model."


def source_section(gap: Gap) -> Section:
    blocks: list[Block] = []
    if sources := gap.sources:
        facts = source_verdict(gap) + _facts(sources) + [_DRIVEN_FACT] * has_driven_windows(gap)
        blocks = [Bullets(facts), _source_table(gap, sources), _repeat_table(sources)]
    return Section("Where the gap comes from", blocks, _SOURCE_TEXT)


def suspect_section(gap: Gap) -> Section:
    rows = [(suspect_name(own), percent(own.share)) for own in gap.suspects or ()]
    table = Table(
        "", ("the model may have", "squared error that mending it removes"), rows, range(1, 2)
    )
    return Section("Suspects", [table], _SUSPECT_TEXT, only="page")


def suspect_name(suspect: Suspect) -> str:
    """What is wrong with the model, as in "too little armature and damping"."""
    by_direction: dict[str, list[str]] = {}
    for kind, direction in suspect.kinds.items():
        by_direction.setdefault(direction, []).append(_KIND_NAMES.get(kind, kind.replace("_", " ")))
    return ", with ".join(
        f"{_FAULTS[way]} {and_list(kinds)}" for way, kinds in by_direction.items()
    )


def named_sources(sources: Sources) -> dict[str, Source]:
    return {name: getattr(sources, name) for name in SOURCE_NAMES if getattr(sources, name)}


def source_verdict(gap: Gap) -> list[str]:
    """A sentence for each part, if the sources were measured."""
    return [
        _main_source(part.sources, on_part(name, gap))
        for name, part in gap.all_parts.items()
        if part.sources
    ]


def _main_source(sources: Sources, on: str) -> str:
    name, rmse = SOURCE_NAMES[sources.main], named_sources(sources)[sources.main].rmse
    opening = f"The main source of the gap{on} is"
    if sources.total.rmse is None:
        still = "still diverges" if sources.short_step_rmse is None else "does not diverge"
        return f"{opening} {name}: at {_step(sources)} the replay {still}."
    carried = sources.start.rmse
    if sources.main == "noise" and (carried is None or carried > (rmse or 0)):
        name, rmse = f"{name} in the start state", carried
    size = f"which alone gives an RMSE of {number(rmse, sources.unit)}"
    if rmse is None:
        size = "as starts within its uncertainty diverge"
    return f"{opening} {name}, {size}."


def _facts(sources: Sources) -> list[str]:
    facts, unit = [], sources.unit
    if sources.repeats:
        pairs = sources.pairs
        facts.append(
            f"Runs that repeat the same commands differ by {_span([p.raw for p in pairs])} {unit} "
            f"RMS ({count(len(pairs), 'pair')}), and their targets by "
            f"{_span([p.targets for p in pairs])}. Once each run's own replay accounts for its "
            f"commands and their timing, {_span([p.net for p in pairs])} {unit} is left, so one "
            f"run scatters by {number(sources.repeats.rmse, unit)}."
        )
    else:
        facts.append("No two runs repeat the same commands, so the scatter of runs is unknown.")
    if sources.odd_starts:
        places = listing(f"{item.run} at {seconds(item.time)}" for item in sources.odd_starts)
        facts.append(f"The start state disagrees with the rows that follow it in {places}.")
    if sources.short_step_rmse is not None and sources.total.rmse is not None:
        corrected = " and with those starts corrected" * bool(sources.odd_starts)
        old, new = number(sources.total.rmse), number(sources.short_step_rmse)
        change = f"stays at {old}" if old == new else f"goes from {old} to {new}"
        facts.append(f"At {_step(sources)}{corrected}, the RMSE {change} {unit}.")
    if sources.share < 1:
        facts.append(
            f"To bound the cost, the sources cover {100 * sources.share:.2g}% of the replayed "
            "time, drawn to include the worst run or window, or the beginning of a long one."
        )
    return facts


def _source_table(gap: Gap, sources: Sources) -> Table:
    columns = ({"joints": sources} if gap.channels else {}) | sources.parts
    header = [
        f"{name} {figure}, {item.unit}" if len(columns) > 1 else f"{figure}, {item.unit}"
        for name, item in columns.items()
        for figure in ("RMSE", "Δ")
    ]
    rows = [
        (label, *(cell for item in columns.values() for cell in _cells(getattr(item, name))))
        for name, label in (SOURCE_NAMES | {"total": "the whole gap"}).items()
    ]
    title = "Sources (need not add up)"
    return Table(title, ("source", *header), rows, range(1, len(header) + 1))


def _repeat_table(sources: Sources) -> Table:
    rows = [
        (pair.repeat, pair.original, number(pair.raw), number(pair.targets), number(pair.net))
        for pair in sources.pairs[:_MAX_PAIRS]
    ]
    header = ("run", "repeats", "measured", "targets", "left after the replays")
    return Table(
        f"RMS differences of repeats, {sources.unit}", header, rows, range(2, 5), only="page"
    )


def _cells(source: Source | None) -> tuple[str, str]:
    if source is not None and source.rmse is None:
        return "diverged", "diverged"
    return (number(source.rmse), number(source.delta)) if source else ("–", "–")


def _step(sources: Sources) -> str:
    return f"a step of {1e3 * sources.short_step:.3g} ms"


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.2g}" for value in (min(values), max(values))))
