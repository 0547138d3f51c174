"""A comparison's verdict and the facts behind it, in words that the terminal and the page share."""

from collections.abc import Iterable

from gapmeter.core.names import count, listing
from gapmeter.features.compare.result import Comparison, Evaluation
from gapmeter.features.gap.report import engine_name, number, part_name
from gapmeter.metrics.ranking import DIVERGED, MIN_UNITS, NEGLIGIBLE, UNCLEAR, Ranking
from gapmeter.metrics.results import Gap


def any_gap(result: Comparison) -> Gap:
    """For what all the engines' gaps share, such as the runs and the horizon."""
    return next(iter(result.stock.engines.values())).gap


def verdict(result: Comparison) -> str:
    gap, last = any_gap(result), result.fitted or result.stock
    runs = count(len(gap.runs), "synthetic run" if gap.synthetic else "run")
    setting = f"On {runs}"
    if result.fitted:
        unseen = f"{'synthetic ' * gap.synthetic}data set aside" if result.set_aside else runs
        setting = f"After each engine's own fit, on {unseen} that no fit saw"
    caveat = " This ranks the fits as much as the engines." * bool(result.outfitted)
    return f"{setting}, {_round_outcome(last)}.{_other_parts(last)}{caveat}"


def facts(result: Comparison) -> list[str]:
    gap = any_gap(result)
    lines = [f"{engine_name(name)} was left out. {why}" for name, why in result.skipped.items()]
    lines += [
        f"{engine_name(name)} does far better with {engine_name(source)}'s fit than with its own, "
        "which may need more budget or more runs."
        for name, source in result.outfitted.items()
    ]
    if result.fitted:
        lines.append(
            f"Before the fits, {_round_outcome(result.stock)}.{_other_parts(result.stock)}"
        )
        fitted_on = next(iter(result.fits.values())).train.after.runs
        aside = f", with {result.set_aside} set aside for all engines" if result.set_aside else ""
        names = listing(run.name for run in fitted_on)
        lines.append(f"The fits used {count(len(fitted_on), 'run')} ({names}){aside}.")
    if source := gap.options.get("params"):
        lines.append(f"Stock here means the model with the values of {source}.")
    if kinds := dict.fromkeys(finding.kind for finding in result.findings if finding.stops):
        lines.append(f"These figures may mean nothing, as the log has faults: {', '.join(kinds)}.")
    return [*lines, audit_fact(result)]


def audit_fact(result: Comparison) -> str:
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


def approximations(result: Comparison) -> list[str]:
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


def _round_outcome(item: Evaluation) -> str:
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
        rivals = [
            f"{number(item.rmse)} for {engine_name(item.simulator)}"
            for item in others
            if item.rmse is not None
        ]
        against = f", against {' and '.join(rivals)}" if rivals else ""
        return f"{name} is closest, with an RMSE of {rmse}{on_part}{against}{diverged}"
    doubt = "may be chance" if ranking.count >= MIN_UNITS else "rests on too little data"
    reasons = [
        f"over {_names(behind)} {text}"
        for outcome, text in ((NEGLIGIBLE, "is negligible"), (UNCLEAR, doubt))
        if (behind := [pair.behind for pair in pairs if pair.outcome == outcome])
    ]
    return (
        f"there is no clear winner: {name} has an RMSE of {rmse}{on_part}, and its lead "
        f"{', and '.join(reasons)}{diverged}"
    )


def _names(simulators: Iterable[str]) -> str:
    *others, last = map(engine_name, simulators)
    return f"{', '.join(others)} and {last}" if others else last
