"""Success rates as tables of plain text. A table with no rows is not shown."""

from gapmeter.features.gap.report import engine_name
from gapmeter.features.success.report import INTERVAL_NAMES, level, percent, points
from gapmeter.features.success.result import REAL, PoweredRate, SourceRate, SuccessRates
from gapmeter.report.tables import TextTable

_METHODS = {
    "newcombe": "all runs, unpaired (Newcombe)",
    "tango": "{} paired conditions (Tango)",
    "betting": "{} paired conditions with repeats (betting)",
}


def rate_table(result: SuccessRates) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (x.policy, engine_name(x.source), f"{x.count} of {x.runs}", percent(x.rate), _span(x))
        for x in result.rates
    ]
    interval = f"{level(result)} {INTERVAL_NAMES[result.interval]} interval"
    header = ("policy", "source", "successes", "rate", interval)
    return TextTable("Success rates", header, rows, range(2, 5))


def difference_table(result: SuccessRates) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            item.policy,
            engine_name(item.simulator),
            points(item.difference),
            f"{points(item.low)} to {points(item.high)}",
            _METHODS[item.method].format(item.pairs),
        )
        for item in result.differences
    ]
    header = ("policy", "simulator", "points", f"{level(result)} interval", "from")
    return TextTable("Simulated minus real", header, rows, range(2, 4))


def powered_table(result: SuccessRates) -> TextTable:
    alone = {rate.policy: rate for rate in result.rates if rate.source == REAL}
    rows: list[tuple[str, ...]] = [
        (
            item.policy,
            engine_name(item.simulator),
            f"{item.pairs} + {item.further}",
            percent(item.rate),
            _span(item),
            _span(alone[item.policy]),
            "narrower" if item.narrower else "no narrower",
        )
        for item in result.prediction_powered
    ]
    interval = f"{level(result)} interval"
    header = ("policy", "simulator", "pairs + further", "rate", interval, "real trials alone", "")
    return TextTable("Prediction-powered real rate", header, rows, range(2, 6))


def ranking_table(result: SuccessRates) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            engine_name(name),
            str(item.policies),
            f"{item.mean_absolute_error:.3f}",
            f"{item.mmrv:.3f}",
            "undefined" if item.pearson is None else f"{item.pearson:.3f}",
        )
        for name, item in result.ranking.items()
        if item.mmrv is not None
    ]
    header = ("simulator", "policies", "mean absolute error", "MMRV", "Pearson r")
    return TextTable("Across policies", header, rows, range(1, 5))


def more_trials_table(result: SuccessRates) -> TextTable:
    """One policy's figures are in a sentence already."""
    items = result.more_trials if len(result.more_trials) > 1 else ()
    rows: list[tuple[str, ...]] = [(x.policy, str(x.more), str(x.at_most)) for x in items]
    title = f"More real trials for ±{100 * result.precision:g} points"
    return TextTable(title, ("policy", "if the rate stays", "at most"), rows, range(1, 3))


def run_table(result: SuccessRates, most: int) -> TextTable:
    runs, title = result.runs, f"Runs judged by {result.task}" if result.task else "Stored outcomes"
    if len(runs) > most:
        runs = tuple(sorted(runs, key=lambda run: (run.source != REAL, run.success))[:most])
        title += f": {most} of {len(result.runs)}, real runs and failures first (--json has all)"
    rows: list[tuple[str, ...]] = [
        (
            run.name,
            run.policy,
            engine_name(run.source),
            "success" if run.success else "failure",
            run.failure or "",
        )
        for run in runs
    ]
    return TextTable(title, ("run", "policy", "source", "outcome", "reason"), rows)


def _span(rate: SourceRate | PoweredRate) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}"
