"""The report of a comparison of engines."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from gapmeter.core.extras import how_to_install
from gapmeter.core.names import count, listing
from gapmeter.features.compare.plots import engines_plot
from gapmeter.features.compare.result import Audit, Comparison, Evaluation, Transfer
from gapmeter.features.fit.report import search_packages
from gapmeter.features.gap.frame_report import frame_table
from gapmeter.metrics.ranking import DIVERGED, MIN_UNITS, NEGLIGIBLE, UNCLEAR, Errors, Ranking
from gapmeter.metrics.results import EffortGap, Gap
from gapmeter.playback.options import TORQUE
from gapmeter.report.blocks import Plot, Report, Section, Table
from gapmeter.report.wording import (
    NORM_NAMES,
    and_list,
    count_runs,
    driven_windows,
    engine_name,
    engine_package,
    fault_facts,
    has_driven_windows,
    interval,
    kind_of_runs,
    number,
    number_or_diverged,
    part_name,
    rate,
    run_names,
    seconds,
    torque_method,
    what_drives,
)

_QUANTITY_NAMES = {"friction": "dry friction", "contact_friction": "contact friction"}
_DELTA_TEXT = (
    "{} drive each engine open loop from the same measured state. Δ(T) is the largest distance "
    "from the measured positions up to time T. A cross marks a divergence."
)
_RANKING_TEXT = (
    "Each interval is widened for the number of pairs, so that all those of one part hold together "
    "at 95%. A lead is clear if its interval is above zero and it is large enough to matter."
)
_DISTANCE_TEXT = (
    "One engine's replay measured against another's, as the gap measures it against the log. Where "
    "this is far below the gap, changing the engine will not close the gap."
)
_TRANSFER_TEXT = (
    "Parameters that are physical do about as well in another engine. Those that do much worse "
    "there have absorbed something of the engine that they were fitted in."
)
_AUDIT_TEXT = "These values were read back from each engine after its first step."


def report(result: Comparison) -> Report:
    curves = [
        Plot(
            f"Δ(T) of {part_name(part)} against the horizon T", partial(engines_plot, result, part)
        )
        for part in result.stock.rankings
    ]
    differences = [_difference_table(label, item) for label, item in result.evaluations.items()]
    last, earlier = differences[-1], (replace(table, only="page") for table in differences[:-1])
    audit = [_audit_table(result), _mismatch_table(result)]
    gaps = {
        f"{label} {engine_name(name)}": engine.gap
        for label, item in result.evaluations.items()
        for name, engine in item.engines.items()
    }
    blocks = [
        _torque_table(result),
        *_gap_tables(result),
        frame_table(gaps),
        _success_table(result),
        Section("Δ(T)", curves, _DELTA_TEXT.format(what_drives(_any_gap(result)).capitalize())),
        Section("Ranking", [last, *earlier], _RANKING_TEXT),
        Section("Transfer", [_transfer_table(result)], _TRANSFER_TEXT),
        Section("Distance between engines", [_distance_table(result)], _DISTANCE_TEXT),
        Section("Cost", [_cost_table(result)]),
        Section("What each engine loaded", audit, _AUDIT_TEXT),
    ]
    searched_with = (name for fit in result.fits.values() for name in search_packages(fit))
    return Report(
        "Engine comparison",
        _verdict(result),
        _facts(result),
        blocks,
        [*_approximations(result), *result.notes],
        synthetic=_any_gap(result).synthetic,
        settings=_settings(result),
        packages=[*map(engine_package, result.simulators), *searched_with],
    )


def _any_gap(result: Comparison) -> Gap:
    """For what all the engines' gaps share, such as the runs and the horizon."""
    return next(iter(result.stock.engines.values())).gap


def _settings(result: Comparison) -> dict[str, object]:
    gap = _any_gap(result)
    options = (f"{name}={value!r}" for name, value in gap.options.items() if name != "sim")
    settings: dict[str, object] = {
        "model": gap.model,
        "engines": ", ".join(result.simulators),
        "norm and horizon": f"{gap.norm}, {seconds(gap.horizon)}",
        "options": ", ".join(options),
        "scored on": run_names(gap),
    }
    if gap.effort:
        settings["signal"] = gap.signal
    if fit := next(iter(result.fits.values()), None):
        settings["fitted on"] = run_names(fit.train.after)
        settings["search"] = f"seed {fit.seed}, {fit.loss} loss"
    return settings


def _verdict(result: Comparison) -> str:
    gap, last = _any_gap(result), result.fitted or result.stock
    runs = count_runs(len(gap.runs), gap.synthetic)
    setting = f"On {runs}"
    if result.fitted:
        unseen = f"{'synthetic ' * gap.synthetic}data set aside" if result.set_aside else runs
        setting = f"After each engine's own fit, on {unseen} that no fit saw"
    caveat = " This ranks the fits as much as the engines." * bool(result.outfitted)
    setting += f", in {driven_windows(gap)}" * has_driven_windows(gap)
    sentences = [f"{setting}, {_overall_outcome(last)}.{_other_parts(last)}{caveat}"]
    sentences.insert(0 if gap.signal == TORQUE else 1, _torque_sentence(result))
    return " ".join(filter(None, sentences))


def _torque_sentence(result: Comparison) -> str:
    if (stock := _any_gap(result).effort) is None:
        return ""
    figures = number(stock.rmse, stock.unit)
    if fitted := [effort.rmse for effort in _fitted_efforts(result).values()]:
        after = " to ".join(dict.fromkeys(number(end(fitted)) for end in (min, max)))
        figures += f" before the fits and {after} {stock.unit} after"
    return (
        f"The torque RMSE is {figures}. It ranks no engine, as the predicted torque is "
        f"{torque_method(stock)}, and so is the same in all."
    )


def _fitted_efforts(result: Comparison) -> dict[str, EffortGap]:
    engines = result.fitted.engines if result.fitted else {}
    return {name: own.gap.effort for name, own in engines.items() if own.gap.effort}


def _torque_table(result: Comparison) -> Table | None:
    """A column for each set of values. Fits that agree share one."""
    if (stock := _any_gap(result).effort) is None:
        return None

    def column(effort: EffortGap) -> tuple[str, ...]:
        return (*(number(joint.rmse) for joint in effort.joints.values()), number(effort.rmse))

    fits: dict[tuple[str, ...], list[str]] = {}
    for name, effort in _fitted_efforts(result).items():
        fits.setdefault(column(effort), []).append(name)
    titles = ["fitted" if len(fits) == 1 else f"fitted in {_names(own)}" for own in fits.values()]
    units = [*(joint.unit for joint in stock.joints.values()), stock.unit]
    rows = list(zip([*stock.joints, "all"], column(stock), *fits, units, strict=True))
    header = ("joint", "stock", *titles, "unit")
    return Table("Torque RMSE, in any engine", header, rows, range(1, len(header) - 1))


def _facts(result: Comparison) -> list[str]:
    gap, absent = _any_gap(result), result.not_installed
    lines = [f"Not installed: {_names(absent)}. {how_to_install(*absent)}"] if absent else []
    lines += [
        f"{engine_name(name)} was left out. {why}"
        for name, why in result.skipped.items()
        if name not in absent
    ]
    lines += [
        f"{engine_name(name)} does far better with {engine_name(source)}'s fit than with its own, "
        "which may need more budget or more runs."
        for name, source in result.outfitted.items()
    ]
    if result.fitted:
        lines.append(
            f"Before the fits, {_overall_outcome(result.stock)}.{_other_parts(result.stock)}"
        )
        fitted_on = next(iter(result.fits.values())).train.after.runs
        aside = f", with {result.set_aside} set aside for all engines" if result.set_aside else ""
        names = listing(run.name for run in fitted_on)
        lines.append(f"The fits used {count(len(fitted_on), 'run')} ({names}){aside}.")
    if source := gap.options.get("params"):
        lines.append(f"Stock here means the model with the values of {source}.")
    return [*lines, *fault_facts(result.findings), _audit_fact(result)]


def _audit_fact(result: Comparison) -> str:
    audits = [
        (name, engine.audit)
        for item in result.evaluations.values()
        for name, engine in item.engines.items()
    ]
    silent = dict.fromkeys(name for name, audit in audits if audit is None)
    wrong = dict.fromkeys(name for name, audit in audits if audit and audit.mismatches)
    right = [name for name in result.simulators if name not in silent and name not in wrong]
    clauses = {
        "loaded values that differ from the model's": wrong,
        "loaded the model's values": right,
        "cannot say what was loaded": silent,
    }
    said = [f"{_names(names)} {text}" for text, names in clauses.items() if names]
    return f"Audit: {'; '.join(said)}."


def _approximations(result: Comparison) -> list[str]:
    stated: dict[tuple[str, str], str] = {}
    for label, item in result.evaluations.items():
        for name, engine in item.engines.items():
            for text in engine.approximations:
                stated.setdefault((name, text), ", fitted" * (label == "fitted"))
    lines = [f"{name}{which}: {text}" for (name, text), which in stated.items()]
    for cell in result.transfer:
        texts = [cell.refused] if cell.refused else cell.approximations
        new = [text for text in texts if (cell.run_in, text) not in stated]
        lines += [f"{cell.run_in}, with {cell.fitted_in}'s fit: {text}" for text in new]
    return lines


def _overall_outcome(item: Evaluation) -> str:
    part, leading = next(iter(item.rankings.items()))
    if leading.winner and not item.winner:
        other, pair = next(
            (other, pair)
            for other, ranking in item.rankings.items()
            for pair in ranking.pairs
            if pair.behind == leading.winner and pair.outcome not in (NEGLIGIBLE, UNCLEAR)
        )
        return (
            f"there is no clear winner: {engine_name(leading.winner)} is closest on "
            f"{part_name(part)}, but {engine_name(pair.ahead)} beats it on {part_name(other)}"
        )
    return _outcome(leading, f" on {part_name(part)}")


def _other_parts(item: Evaluation) -> str:
    others = list(item.rankings.items())[1:]
    return "".join(f" On {part_name(part)}, {_outcome(ranking, '')}." for part, ranking in others)


def _outcome(ranking: Ranking, on_part: str) -> str:
    best, *others = ranking.order
    name, rmse = engine_name(best.simulator), number(best.rmse, ranking.unit)
    if best.rmse is None:
        return f"{_names(item.simulator for item in ranking.order)} diverged, so none wins"
    if not others:
        return f"only {name} ran, with an RMSE of {rmse}{on_part}, so there is nothing to rank"
    lost = [item.simulator for item in others if item.rmse is None]
    diverged = f"; {_names(lost)} diverged" if lost else ""
    pairs = [p for p in ranking.pairs if p.ahead == best.simulator and p.outcome != DIVERGED]
    if ranking.winner:
        behind_it = [
            f"{number(item.rmse)} for {engine_name(item.simulator)}"
            for item in others
            if item.rmse is not None
        ]
        against = f", against {' and '.join(behind_it)}" if behind_it else ""
        return f"{name} is closest, with an RMSE of {rmse}{on_part}{against}{diverged}"
    caveat = "may be chance" if ranking.count >= MIN_UNITS else "rests on too little data"
    reasons = [
        f"over {_names(behind)} {text}"
        for outcome, text in ((NEGLIGIBLE, "is negligible"), (UNCLEAR, caveat))
        if (behind := [pair.behind for pair in pairs if pair.outcome == outcome])
    ]
    return (
        f"there is no clear winner: {name} has an RMSE of {rmse}{on_part}, and its lead "
        f"{', and '.join(reasons)}{diverged}"
    )


def _names(simulators: Iterable[str]) -> str:
    return and_list(map(engine_name, simulators))


def _columns(result: Comparison, *names: str) -> list[str]:
    """Headers for some figures of each evaluation: before the fits, and after."""
    return [
        f"{label} {name}" if result.fitted else name
        for label in result.evaluations
        for name in names
    ]


def _error_cells(errors: Iterable[Errors]) -> list[str]:
    return [number_or_diverged(value) for own in errors for value in (own.rmse, own.delta)]


def _gap_tables(result: Comparison) -> Iterator[Table]:
    """One for each part, with the engines in the order of the last evaluation."""
    gap, header = _any_gap(result), ("rank", "engine", *_columns(result, "RMSE", "Δ"))
    for part, ranking in (result.fitted or result.stock).rankings.items():
        rows = []
        for standing in ranking.order:
            name = standing.simulator
            errors = (item.engines[name].parts[part] for item in result.evaluations.values())
            rows.append((str(standing.rank), engine_name(name), *_error_cells(errors)))
        norm = f", {NORM_NAMES[gap.norm]}" if gap.all_parts[part].joints else ""
        title = f"Gap of {part_name(part)}, {ranking.unit} (T = {seconds(gap.horizon)}{norm})"
        yield Table(title, header, rows, range(2, len(header)))


def _cost_table(result: Comparison) -> Table:
    header, rows = ["engine", *_columns(result, "step, ms", "cost")], []
    for name in result.simulators:
        row = [engine_name(name)]
        for engine in (item.engines[name] for item in result.evaluations.values()):
            row += [f"{1e3 * engine.gap.timestep:.3g}", f"{engine.cost:.2g}"]
        if fit := result.fits.get(name):
            row += [str(fit.evaluations), f"{fit.elapsed:.0f}"]
        rows.append(row)
    header += ["evaluations", "fit, s"] if result.fits else []
    title = "Cost, in CPU seconds of one core for a simulated second"
    return Table(title, header, rows, range(1, len(header)))


def _success_table(result: Comparison) -> Table | None:
    task = _any_gap(result).success
    if task is None:
        return None
    logged = kind_of_runs(_any_gap(result))
    rows = [(logged, rate(task.real), "")]
    for label, item in result.evaluations.items():
        for name, engine in item.engines.items():
            if own := engine.gap.success:
                who = engine_name(name) + f", {label}" * bool(result.fitted)
                rows.append((who, rate(own.simulated), rate(own.agreement)))
    header = ("", "runs that succeed (95% interval)", f"same outcome as the {logged} run")
    return Table(f"Task: {task.task}", header, rows)


def _difference_table(label: str, item: Evaluation) -> Table:
    rows = [
        (
            f"{part}, {ranking.unit}",
            engine_name(pair.ahead),
            engine_name(pair.behind),
            number(pair.difference),
            interval(pair.low, pair.high),
            pair.outcome,
        )
        for part, ranking in item.rankings.items()
        for pair in ranking.pairs
    ]
    leading = next(iter(item.rankings.values()))
    title = f"Differences in RMSE, {label}, paired over {count(leading.count, leading.evidence)}"
    header = ("part", "ahead", "behind", "by", "95% interval", "outcome")
    return Table(title, header, rows, range(3, 5))


def _distance_table(result: Comparison) -> Table:
    header, rows = ("part", "between", *_columns(result, "RMSE", "Δ")), []
    for part, ranking in result.stock.rankings.items():
        for same in zip(*(item.distances for item in result.evaluations.values()), strict=True):
            errors = _error_cells(distance.parts[part] for distance in same)
            pair = _names([same[0].first, same[0].second])
            rows.append((f"{part}, {ranking.unit}", pair, *errors))
    return Table("Distance between engines", header, rows, range(2, len(header)))


def _transfer_table(result: Comparison) -> Table | None:
    names = result.simulators
    if not result.transfer or len(names) == 1:
        return None
    cells = {(cell.fitted_in, cell.run_in): cell for cell in result.transfer}
    rows = [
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
    return Table(title, header, rows, range(2, len(header)))


def _transferred(cell: Transfer, part: str) -> str:
    return "refused" if cell.refused else number_or_diverged(cell.parts[part].rmse)


def _audit_table(result: Comparison) -> Table:
    audits = [engine.audit for engine in result.stock.engines.values()]
    quantities = dict.fromkeys(name for audit in audits if audit for name in audit.quantities)
    rows = [
        (_QUANTITY_NAMES.get(name, name), *(_tally(audit, name) for audit in audits))
        for name in quantities
    ]
    header = ("quantity", *map(engine_name, result.simulators))
    return Table("Values loaded as in the model, stock", header, rows, only="page")


def _tally(audit: Audit | None, quantity: str) -> str:
    if audit is None:
        return "–"
    tally = audit.quantities[quantity]
    inside = tally.agree + tally.differ
    said = [f"{tally.agree} of {inside}"] * bool(inside)
    return ", ".join(said + [f"{tally.outside} applied by gapmeter"] * bool(tally.outside))


def _mismatch_table(result: Comparison) -> Table:
    rows = [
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
    return Table("Loaded differently from the model", header, rows, range(3, 5))
