"""How the robot differs from its model, with the evidence."""

from collections import defaultdict

from gapmeter.core.names import count
from gapmeter.features.fit.link_report import link_change
from gapmeter.report.blocks import Bullets, Section
from gapmeter.report.wording import number
from gapmeter.sysid.results import Change, Fit, FittedParameter

_EXPLANATION = (
    "A change is listed if the error on blocks left out of the fit rises without it, and if its "
    "values have clearly left those that the fit started from."
)
# A mass and its centre are four kinds. The shape of an inertia says little in a sentence.
_MAX_NAMED, _MAX_KINDS = 3, 4


def verdict_section(fit: Fit) -> Section:
    verdict, values = fit.verdict, fit.parameters
    points = [] if verdict.is_provisional else [_change(change, fit) for change in verdict.changes]
    points += [
        f"Unlike its mates: {item.parameter} is {number(item.value, values[item.parameter].unit)}, "
        f"against {number(item.usual)} for {count(len(item.mates), 'like part')}."
        for item in verdict.outliers
    ]
    return Section("How the robot differs from its model", [Bullets(points)], _EXPLANATION)


def _change(change: Change, fit: Fit) -> str:
    by_kind: dict[str, dict[str, FittedParameter]] = defaultdict(dict)
    for name in change.parameters:
        own = fit.parameters[name]
        by_kind[name.rpartition(".")[2]][own.tied_as or name] = own
    kinds = list(by_kind.items())
    values = "; ".join(_values(kind, named) for kind, named in kinds[:_MAX_KINDS])
    if rest := sum(len(named) for _, named in kinds[_MAX_KINDS:]):
        values += f"; and {count(rest, 'more value')}"
    if len(change.parameters) > _MAX_NAMED:
        values = link_change({name: fit.parameters[name] for name in change.parameters}) or values
    text = f"{change.term[0].upper()}{change.term[1:]}: {values}."
    first = fit.parameters[change.parameters[0]]
    if change.parameters[0].endswith(".mass") and len(by_kind) == 1 and first.value < first.start:
        text = f"Less mass than the model has: {values}."
    if change.loss_without and change.loss_with:
        ratio = change.loss_without / change.loss_with
        rise = (
            f"{float(f'{ratio:.3g}'):g} times as large" if ratio >= 2 else f"{ratio - 1:.0%} larger"
        )
        text += f" Without it, the validation error is {rise}."
    return text


def _values(kind: str, named: dict[str, FittedParameter]) -> str:
    every = list(named.values())
    if len(every) <= _MAX_NAMED:
        return ", ".join(
            f"{name} {number(own.start)} → {number(own.value, own.unit)}"
            for name, own in named.items()
        )
    before, after = (
        value_range([own.start for own in every]),
        value_range([own.value for own in every]),
    )
    units = " or ".join(sorted({own.unit for own in every}))
    return f"{len(every)} values of {kind} go from {before} to {after} {units}".rstrip()


def value_range(values: list[float]) -> str:
    return " … ".join(dict.fromkeys(map(number, (min(values), max(values)))))
