"""Two fits side by side, for people."""

from collections.abc import Iterable
from functools import partial

from gapmeter.core.names import count, listing
from gapmeter.features.diff.plots import values_plot
from gapmeter.features.diff.result import (
    CHANGED,
    FALSE_ALARMS,
    UNCHANGED,
    FitDiff,
    Reading,
    Side,
    ValueDiff,
)
from gapmeter.report.blocks import Alert, Plot, Report, Section, Table
from gapmeter.report.wording import count_runs, engine_name, number, span

_MAX_PANELS = 12
_MARGINS = (
    "A value has moved if the fits differ by more than its margin. The margins come from both "
    f"fits' intervals, widened so that chance flags one in at most {FALSE_ALARMS:.0%} of pairs."
)
_UNSEEN = "A true change of these sizes would be flagged nine times in ten."


def report(result: FitDiff) -> Report:
    values, kinds = result.parameters, _by_kind(result)
    shown = dict(list(kinds.items())[:_MAX_PANELS])
    plot = Plot(
        "Each value and its 95% interval. A dotted one is open.", partial(values_plot, shown)
    )
    has_margins = any(own.margin is not None for own in values.values())
    moved = _table(
        "Values that moved" if result.verdict == CHANGED else "Values that differ",
        result,
        result.moved,
    )
    return Report(
        "Two fits",
        _verdict(result),
        [*_caveat(result), *_facts(result)],
        [
            Alert("Why they cannot tell", result.obstacles, False) if result.obstacles else None,
            moved,
            Section("What could have gone unseen", [_unseen_table(kinds)], _UNSEEN),
            Section("Side by side", [plot if shown else None]),
            Section(
                "All values",
                [_table("", result, values)],
                _MARGINS,
                only="page" if has_margins else None,
            ),
        ],
        synthetic=result.old.synthetic or result.new.synthetic,
    )


def _caveat(result: FitDiff) -> list[str]:
    lacking = [own.name for own in (result.old, result.new) if own.lacks_physics]
    if not (lacking and result.moved):
        return []
    return [
        f"The model lacks some physics in {' and '.join(lacking)}. So a value may have moved only "
        "because the motions differ, or stand in for another change."
    ]


def _verdict(result: FitDiff) -> str:
    compared = sum(own.margin is not None for own in result.parameters.values())
    if result.verdict == UNCHANGED:
        return f"No change was seen in the {count(compared, 'value')} that both fits determine."
    if result.verdict == CHANGED:
        name, others = result.moved[0], len(result.moved) - 1
        own = result.parameters[name]
        more = f", and {count(others, 'more value')} moved" * bool(others)
        old, new = (x.value if x else None for x in (own.old, own.new))
        return f"The robot changed: {name} went from {span(old, new, own.unit)}{more}."
    said = "These fits cannot tell whether the robot changed."
    if result.moved:
        return f"{said} They differ in {listing(result.moved, 2)}, but so may fits of one robot."
    return said


def _facts(result: FitDiff) -> list[str]:
    facts = [f"Old: {_described(result.old)}.", f"New: {_described(result.new)}."]
    for label, side in (("old", result.old), ("new", result.new)):
        if judged := [term for term in side.own_terms if term not in result.unjudged]:
            allowed = " The other values' margins allow for that." * (not result.obstacles)
            facts.append(f"Only the {label} fit has {listing(judged, 8)}.{allowed}")
        if unjudged := [term for term in side.own_terms if term in result.unjudged]:
            facts.append(
                f"Only the {label} fit has {listing(unjudged, 8)}. That may be a change, or the "
                "other fit may have explained the same effect with other values. To tell, fit "
                "longer runs of the same motion."
            )
    open_ = [name for name, own in result.parameters.items() if own.margin is None]
    if 0 < len(open_) < len(result.parameters):
        facts.append(f"Not determined by both fits, so any change is unseen: {listing(open_)}.")
    return facts


def _described(side: Side) -> str:
    if side.runs is None or side.simulator is None:
        return side.name
    step = f" at {1e3 * side.timestep:.3g} ms" if side.timestep else ""
    runs = count_runs(side.runs, side.synthetic)
    return f"{side.name}, from {runs} in {engine_name(side.simulator)}{step}"


def _by_kind(result: FitDiff) -> dict[str, dict[str, ValueDiff]]:
    """Then by part. A slider's kinds are apart from a hinge's, and those that moved come first."""
    found: dict[tuple[str, str], dict[str, ValueDiff]] = {}
    for name, own in result.parameters.items():
        owner, _, kind = name.rpartition(".")
        group, _, part = owner.partition(".")
        kind = kind if group in ("joint", "actuator") else f"{group} {kind}"
        part = "all" if part in ("", "*") else part
        found.setdefault((kind.replace("_", " "), own.unit), {})[part] = own
    kinds: dict[str, dict[str, ValueDiff]] = {}
    for (kind, unit), parts in sorted(found.items(), key=lambda item: _rank(item[1])):
        kinds[f"{kind} in {unit}" if kind in kinds else kind] = parts
    return kinds


def _rank(parts: dict[str, ValueDiff]) -> tuple[bool, int]:
    return not any(own.moved for own in parts.values()), -len(parts)


def _table(title: str, result: FitDiff, names: Iterable[str]) -> Table:
    rows = [
        [name, _reading(own.old), _reading(own.new), _change(own), number(own.margin), own.unit]
        for name, own in ((name, result.parameters[name]) for name in names)
    ]
    return Table(title, ["parameter", "old", "new", "change", "margin", "unit"], rows, range(1, 5))


def _reading(own: Reading | None) -> str:
    if own is None or own.low is None or own.high is None:
        return number(own.value if own else None)
    return f"{number(own.value)} ± {max(own.high - own.value, own.value - own.low):.2g}"


def _change(own: ValueDiff) -> str:
    if not (own.old and own.new):
        return "–"
    change = own.new.value - own.old.value
    share = f" ({change / own.old.value:+z.0%})" if _is_positive(own.old) and change else ""
    return f"{change:+.3g}{share}" if change else "0"


def _is_positive(own: Reading) -> bool:
    """Clearly so. A share of anything else would mean nothing."""
    return bool(own.low and own.low > own.value / 2 > 0)


def _unseen_table(kinds: dict[str, dict[str, ValueDiff]]) -> Table:
    rows = []
    for kind, parts in kinds.items():
        if sizes := sorted((x.unseen, part) for part, x in parts.items() if x.unseen is not None):
            usual, worst = (parts[part] for _, part in (sizes[(len(sizes) - 1) // 2], sizes[-1]))
            rows.append([kind, _size(usual), _size(worst), sizes[-1][1]])
    header = ["kind", "median", "largest", "largest in"]
    return Table("Smaller changes than these may have gone unseen", header, rows, range(1, 3))


def _size(own: ValueDiff) -> str:
    if own.unseen and own.old and _is_positive(own.old):
        return f"{number(own.unseen, own.unit)} ({own.unseen / own.old.value:.0%})"
    return number(own.unseen, own.unit)
