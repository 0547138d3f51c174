"""Results as tables of plain text, which the terminal and the page each draw their own way."""

from collections.abc import Mapping
from dataclasses import dataclass

from gapmeter.metrics.results import Figures, Gap
from gapmeter.reports.sentences import engine_name, number, rate, seconds
from gapmeter.sysid.results import BeforeAfter, Fit, FittedParameter
from gapmeter.tasks.success import Success


@dataclass(frozen=True)
class TextTable:
    """`numeric` lists the columns that align to the right."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    numeric: range = range(0)


def run_table(gap: Gap) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            run.name + " (synthetic)" * (run.synthetic and "synthetic" not in run.name),
            _figure(run, "delta"),
            number(run.p99),
            number(run.rmse),
            seconds(run.worst.time if run.worst else run.diverged_at or 0),
        )
        for run in gap.runs
    ]
    return TextTable(
        f"By run, {gap.unit}", ("run", "Δ", "99%", "RMSE", "worst at"), rows, range(1, 5)
    )


def joint_table(gap: Gap) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (name, number(joint.rmse), number(joint.max), joint.unit)
        for name, joint in gap.joints.items()
    ]
    return TextTable("By joint", ("joint", "RMSE", "largest", "unit"), rows, range(1, 3))


def success_tables(success: Success) -> list[TextTable]:
    rates: list[tuple[str, ...]] = [
        ("real runs succeed", rate(success.real)),
        ("replays succeed", rate(success.simulated)),
        ("the two agree", rate(success.agreement)),
    ]
    outcomes: list[tuple[str, ...]] = [
        (run.name, _outcome(run.real_failure), _outcome(run.simulated_failure))
        for run in success.runs
    ]
    return [
        TextTable(f"Task: {success.task}", ("", "runs (95% Wilson interval)"), rates),
        TextTable("Outcome by run", ("run", "real", "replay"), outcomes),
    ]


def fit_table(fit: Fit) -> TextTable:
    splits = {"train": fit.train} | ({"holdout": fit.holdout} if fit.holdout else {})
    return before_after_table("Before and after", splits)


def engine_table(engines: Mapping[str, BeforeAfter]) -> TextTable:
    named = {engine_name(name): pair for name, pair in engines.items()}
    return before_after_table("Synthetic holdout run in each engine", named)


def before_after_table(title: str, pairs: Mapping[str, BeforeAfter]) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            label,
            *(
                f"{_figure(pair.before, figure)} → {_figure(pair.after, figure)}"
                for figure in ("rmse", "delta", "p99")
            ),
        )
        for label, pair in pairs.items()
    ]
    unit = next(iter(pairs.values())).after.unit
    return TextTable(f"{title}, {unit}", ("", "RMSE", "Δ", "99% of rows"), rows, range(1, 4))


def parameter_table(fit: Fit) -> TextTable:
    """In full, with tied parameters on one row."""
    rows: list[tuple[str, ...]] = [
        (
            name,
            number(parameter.start),
            number(parameter.value),
            f"{number(parameter.bounds[0])} to {number(parameter.bounds[1])}",
            parameter.unit,
            _remark(parameter),
        )
        for name, parameter in _untied(fit).items()
    ]
    header = ("parameter", "before", "after", "searched", "unit", "")
    return TextTable("Parameters", header, rows, range(1, 4))


def parameter_grids(fit: Fit, hidden: Mapping[str, float] | None = None) -> list[TextTable]:
    """Compact: a row a joint and a column a kind, then whatever belongs to no single joint."""
    by_joint: dict[str, dict[str, str]] = {}
    units: dict[str, set[str]] = {}
    others: list[tuple[str, ...]] = []
    first_names = {item.tied_as or name: name for name, item in reversed(fit.parameters.items())}
    for label, parameter in _untied(fit).items():
        text = number(parameter.value) + "*" * bool(parameter.on_bound or parameter.no_effect)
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


def _figure(figures: Figures, name: str) -> str:
    return number(getattr(figures, name)) if figures.diverged_at is None else "diverged"


def _outcome(failure: str | None) -> str:
    return "success" if failure is None else f"failure: {failure}"
