"""A fit as tables of plain text."""

from collections.abc import Mapping

from gapmeter.features.gap.report import engine_name, number
from gapmeter.report.tables import TextTable, figure_text
from gapmeter.sysid.results import BeforeAfter, Fit, FittedParameter, TermTrial

GRID_KEY = "± is the 95% interval; * ended on a bound; ? not determined by these runs"


def fit_table(fit: Fit) -> TextTable:
    splits = {"train": fit.train} | (
        {"set aside" if fit.set_aside else "holdout": fit.holdout} if fit.holdout else {}
    )
    return before_after_table("Before and after", splits)


def engine_table(engines: Mapping[str, BeforeAfter]) -> TextTable:
    named = {engine_name(name): pair for name, pair in engines.items()}
    return before_after_table("Synthetic holdout run in each engine", named)


def before_after_table(title: str, pairs: Mapping[str, BeforeAfter]) -> TextTable:
    whole = next(iter(pairs.values())).after
    if whole.parts:
        pairs = {
            f"{label}: {name}, {part.unit}": BeforeAfter(pair.before.all_parts[name], part)
            for label, pair in pairs.items()
            for name, part in pair.after.all_parts.items()
        }
    rows: list[tuple[str, ...]] = [
        (
            label,
            *(
                f"{figure_text(pair.before, figure)} → {figure_text(pair.after, figure)}"
                for figure in ("rmse", "delta", "p99")
            ),
        )
        for label, pair in pairs.items()
    ]
    title = title if whole.parts else f"{title}, {whole.unit}"
    return TextTable(title, ("", "RMSE", "Δ", "99% of rows"), rows, range(1, 4))


def parameter_table(fit: Fit) -> TextTable:
    """In full, with tied parameters on one row."""
    rows: list[tuple[str, ...]] = [
        (
            name,
            number(parameter.start),
            number(parameter.value),
            _interval(parameter),
            f"{number(parameter.bounds[0])} to {number(parameter.bounds[1])}",
            parameter.unit,
            _remark(parameter),
        )
        for name, parameter in _untied(fit).items()
    ]
    header = ("parameter", "before", "after", "95% interval", "searched", "unit", "")
    return TextTable("Parameters", header, rows, range(1, 5))


def parameter_grids(fit: Fit, hidden: Mapping[str, float] | None = None) -> list[TextTable]:
    """Compact: a row a joint and a column a kind, then whatever belongs to no single joint."""
    by_joint: dict[str, dict[str, str]] = {}
    units: dict[str, set[str]] = {}
    others: list[tuple[str, ...]] = []
    first_names = {item.tied_as or name: name for name, item in reversed(fit.parameters.items())}
    for label, parameter in _untied(fit).items():
        text = _grid_cell(parameter, with_interval=hidden is None)
        if hidden is not None and first_names[label] in hidden:
            text += f" ({number(hidden[first_names[label]])})"
        group, _, rest = label.partition(".")
        joint, _, kind = rest.rpartition(".")
        if group in ("joint", "actuator") and not parameter.tied_as:
            by_joint.setdefault(joint, {})[kind] = text
            units.setdefault(kind, set()).add(parameter.unit)
        else:
            others.append((label, text, parameter.unit))
    title = "Fitted values" if hidden is None else "Found values (hidden ones in brackets)"
    header = ("joint", *(f"{kind}\n{', '.join(sorted(unit))}" for kind, unit in units.items()))
    rows = [(joint, *(cells.get(kind, "") for kind in units)) for joint, cells in by_joint.items()]
    grid = TextTable(title, header, rows, range(1, len(header)))
    rest_table = TextTable(
        "" if rows else title, ("parameter", "value", "unit"), others, range(1, 2)
    )
    return [table for table in (grid, rest_table) if table.rows]


def _untied(fit: Fit) -> dict[str, FittedParameter]:
    return {parameter.tied_as or name: parameter for name, parameter in fit.parameters.items()}


def _remark(parameter: FittedParameter) -> str:
    if parameter.no_effect:
        return "no effect"
    return f"on its {parameter.on_bound} bound" if parameter.on_bound else ""


def _grid_cell(parameter: FittedParameter, with_interval: bool) -> str:
    text = number(parameter.value)
    if (
        with_interval
        and parameter.identifiable
        and parameter.low is not None
        and parameter.high is not None
    ):
        text += f" ±{max(parameter.high - parameter.value, parameter.value - parameter.low):.2g}"
    return text + "*" * bool(parameter.on_bound) + "?" * (parameter.identifiable is False)


def _interval(parameter: FittedParameter) -> str:
    if parameter.identifiable is False:
        return "not determined"
    return "–" if parameter.low is None else f"{number(parameter.low)} to {number(parameter.high)}"


def term_tables(fit: Fit) -> list[TextTable]:
    rows: list[tuple[str, ...]] = [
        (
            trial.term,
            "" if trial.after is None else number(trial.after),
            "" if trial.after is None else f"{trial.after / trial.before - 1:+.0%}",
            _term_verdict(trial),
        )
        for trial in fit.terms
    ]
    if not rows:
        return []
    rows.insert(0, ("the plain model", number(fit.terms[0].before), "", ""))
    header = ("term added", "validation loss", "change", "")
    return [TextTable("Model choice", header, rows, range(1, 3))]


def _term_verdict(trial: TermTrial) -> str:
    if trial.kept:
        return "kept"
    if trial.unstable:
        return "unstable"
    return (
        "too little gain" if trial.after is not None and trial.after < trial.before else "no gain"
    )


def correlation_tables(fit: Fit) -> list[TextTable]:
    rows: list[tuple[str, ...]] = [
        (pair.first, pair.second, f"{pair.value:+.3f}") for pair in fit.correlations
    ]
    header = ("parameter", "with", "correlation")
    return [TextTable("Values that trade off", header, rows, range(2, 3))] if rows else []
