"""A comparison as tables of plain text."""

from gapmeter.core.names import count
from gapmeter.features.compare.report import any_gap
from gapmeter.features.compare.result import Audit, Comparison, Transfer
from gapmeter.features.gap.report import NORM_NAMES, engine_name, number, part_name, rate, seconds
from gapmeter.metrics.ranking import Difference
from gapmeter.report.tables import TextTable, kind_of_runs

Row = tuple[str, ...]

_QUANTITY_NAMES = {"friction": "dry friction", "contact_friction": "contact friction"}


def gap_tables(result: Comparison) -> list[TextTable]:
    """One for each part, with the engines in the order of the last round."""
    gap, last, tables = any_gap(result), result.fitted or result.stock, []
    for part, ranking in last.rankings.items():
        header = ["rank", "engine"]
        for label in result.evaluations:
            header += [f"{label} {name}" if result.fitted else name for name in ("RMSE", "Δ")]
        rows: list[Row] = []
        for standing in ranking.order:
            errors = [
                item.engines[standing.simulator].parts[part] for item in result.evaluations.values()
            ]
            figures = [_figure(value) for own in errors for value in (own.rmse, own.delta)]
            rows.append((str(standing.rank), engine_name(standing.simulator), *figures))
        norm = f", {NORM_NAMES[gap.norm]}" if gap.all_parts[part].joints else ""
        title = f"Gap of {part_name(part)}, {ranking.unit} (T = {seconds(gap.horizon)}{norm})"
        tables.append(TextTable(title, tuple(header), rows, range(2, len(header))))
    return tables


def cost_table(result: Comparison) -> TextTable:
    header = ["engine"]
    for label in result.evaluations:
        header += [f"{label} {name}" if result.fitted else name for name in ("step, ms", "cost")]
    rows: list[Row] = []
    for name in result.simulators:
        row = [engine_name(name)]
        for engine in (item.engines[name] for item in result.evaluations.values()):
            row += [f"{1e3 * engine.gap.timestep:.3g}", f"{engine.cost:.2g}"]
        if fit := result.fits.get(name):
            row += [str(fit.evaluations), f"{fit.elapsed:.0f}"]
        rows.append(tuple(row))
    header += ["evaluations", "fit, s"] if result.fits else []
    title = "Cost, in CPU seconds of one core for a simulated second"
    return TextTable(title, tuple(header), rows, range(1, len(header)))


def success_tables(result: Comparison) -> list[TextTable]:
    task = any_gap(result).success
    if task is None:
        return []
    logged = kind_of_runs(any_gap(result))
    rows: list[Row] = [(logged, rate(task.real), "")]
    for label, item in result.evaluations.items():
        for name, engine in item.engines.items():
            if own := engine.gap.success:
                who = engine_name(name) + f", {label}" * bool(result.fitted)
                rows.append((who, rate(own.simulated), rate(own.agreement)))
    header = ("", "runs that succeed (95% interval)", f"same outcome as the {logged} run")
    return [TextTable(f"Task: {task.task}", header, rows)]


def difference_tables(result: Comparison) -> list[TextTable]:
    """The last round's first."""
    tables = []
    for label, item in reversed(result.evaluations.items()):
        rows: list[Row] = [
            (f"{part}, {ranking.unit}", *_difference(pair))
            for part, ranking in item.rankings.items()
            for pair in ranking.pairs
        ]
        leading = next(iter(item.rankings.values()))
        title = (
            f"Differences in RMSE, {label}, paired over {count(leading.count, leading.evidence)}"
        )
        header = ("part", "ahead", "behind", "by", "95% interval", "outcome")
        tables += [TextTable(title, header, rows, range(3, 5))] if rows else []
    return tables


def distance_tables(result: Comparison) -> list[TextTable]:
    header = ["part", "between"]
    for label in result.evaluations:
        header += [f"{label} {name}" if result.fitted else name for name in ("RMSE", "Δ")]
    rows: list[Row] = []
    for part, ranking in result.stock.rankings.items():
        for same in zip(*(item.distances for item in result.evaluations.values()), strict=True):
            errors = [distance.parts[part] for distance in same]
            pair = f"{engine_name(same[0].first)} and {engine_name(same[0].second)}"
            figures = [_figure(value) for own in errors for value in (own.rmse, own.delta)]
            rows.append((f"{part}, {ranking.unit}", pair, *figures))
    table = TextTable("Distance between engines", tuple(header), rows, range(2, len(header)))
    return [table] if rows else []


def transfer_tables(result: Comparison) -> list[TextTable]:
    names = result.simulators
    if not result.transfer or len(names) == 1:
        return []
    cells = {(cell.fitted_in, cell.run_in): cell for cell in result.transfer}
    rows: list[Row] = [
        (
            f"{part}, {ranking.unit}",
            engine_name(source),
            *(_transferred(cells[source, target], part) for target in names),
        )
        for part, ranking in result.stock.rankings.items()
        for source in names
    ]
    header = ("part", "fitted in", *(f"run in {engine_name(name)}" for name in names))
    title = "Transfer: the RMSE of each fit in each engine"
    return [TextTable(title, header, rows, range(2, len(header)))]


def audit_table(result: Comparison) -> TextTable:
    audits = [engine.audit for engine in result.stock.engines.values()]
    quantities = dict.fromkeys(name for audit in audits if audit for name in audit.quantities)
    rows: list[Row] = [
        (_QUANTITY_NAMES.get(name, name), *(_tally(audit, name) for audit in audits))
        for name in quantities
    ]
    header = ("quantity", *map(engine_name, result.simulators))
    return TextTable("Values loaded as in the model, stock", header, rows)


def mismatch_tables(result: Comparison) -> list[TextTable]:
    rows: list[Row] = [
        (
            engine_name(name) + f", {label}" * bool(result.fitted),
            _QUANTITY_NAMES.get(miss.quantity, miss.quantity),
            miss.name,
            f"{miss.model:.6g}",
            f"{miss.loaded:.6g}",
            miss.unit,
        )
        for label, item in result.evaluations.items()
        for name, engine in item.engines.items()
        for miss in (engine.audit.mismatches if engine.audit else ())
    ]
    header = ("engine", "quantity", "of", "model", "loaded", "unit")
    table = TextTable("Loaded differently from the model", header, rows, range(3, 5))
    return [table] if rows else []


def _figure(value: float | None) -> str:
    return "diverged" if value is None else number(value)


def _difference(pair: Difference) -> Row:
    interval = "–" if pair.low is None else f"{pair.low:.2g} to {pair.high:.2g}"
    names = engine_name(pair.ahead), engine_name(pair.behind)
    return (*names, number(pair.difference), interval, pair.outcome)


def _transferred(cell: Transfer, part: str) -> str:
    return "refused" if cell.refused else _figure(cell.parts[part].rmse)


def _tally(audit: Audit | None, quantity: str) -> str:
    if audit is None:
        return "–"
    tally = audit.quantities[quantity]
    inside = tally.agree + tally.differ
    said = [f"{tally.agree} of {inside}"] * bool(inside)
    return ", ".join(said + [f"{tally.outside} applied by gapmeter"] * bool(tally.outside))
