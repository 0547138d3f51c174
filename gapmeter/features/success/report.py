"""The report of real and simulated success rates."""

from functools import partial

from gapmeter.core.names import count, listing
from gapmeter.core.spelling import in_a_shell, option
from gapmeter.features.success import plots
from gapmeter.features.success.result import REAL, Difference, PoweredRate, SourceRate, SuccessRates
from gapmeter.report.blocks import Medium, Plot, Report, Section, Table
from gapmeter.report.wording import engine_name

_INTERVAL_NAMES = {"wilson": "Wilson", "clopper-pearson": "Clopper-Pearson"}
_METHODS = {
    "newcombe": "all runs, unpaired (Newcombe)",
    "tango": "{} paired conditions (Tango)",
    "betting": "{} paired conditions with repeats (betting)",
}
_MAX_RUNS: dict[Medium, int] = {"terminal": 30, "page": 500}
_DIFFERENCE_TEXT = (
    "Above zero, the simulator is too optimistic. An interval that holds zero does not show that "
    "the simulator is right: any difference within it fits these trials."
)
_POWERED_TEXT = (
    "The simulated rate over all conditions, corrected by the simulator's error on those that the "
    "robot ran too (SureSim). It holds if the robot's conditions were picked at random and the "
    "simulator was not fitted on them. Choose between it and the real trials alone before "
    "looking: always taking the narrower misses more often than stated."
)
_RANKING_TEXT = (
    "MMRV is the real success lost, at worst, by trusting the simulator's order of two policies, "
    "averaged over policies; 0 is best. These figures take the measured rates as exact."
)
_AGREEMENT_TEXT = "Each point is a policy. Above the dashed line, the simulator is too optimistic."


def report(result: SuccessRates) -> Report:
    interval = f"{_level(result)} {_INTERVAL_NAMES[result.interval]}"
    caption = f"Rates with {interval} intervals{_left_out(result)}"
    ranking = _ranking_table(result)
    agreement = Plot(_AGREEMENT_TEXT, partial(plots.agreement_plot, result))
    blocks = [
        _section(
            _rate_table(result, interval), plot=Plot(caption, partial(plots.rates_plot, result))
        ),
        _section(_difference_table(result), _DIFFERENCE_TEXT),
        _section(_powered_table(result), _POWERED_TEXT),
        _section(ranking, _RANKING_TEXT, agreement if ranking.rows else None),
        _section(_more_trials_table(result)),
        *(_section(_run_table(result, medium)) for medium in _MAX_RUNS),
    ]
    settings = {"intervals": interval, "outcomes": f"{sum(own.runs for own in result.rates):,}"}
    # It is not marked as synthetic, since each rate names its own source.
    return Report(
        "Success rates", _verdict(result), _facts(result), blocks, result.notes, settings=settings
    )


def _section(table: Table, explanation: str = "", plot: Plot | None = None) -> Section:
    return Section(table.title, [plot, table], explanation)


def _left_out(result: SuccessRates) -> str:
    policies = {rate.policy for rate in result.rates}
    simulators = {rate.source for rate in result.rates} - {REAL}
    if len(policies) <= plots.MAX_POLICIES and len(simulators) <= plots.MAX_SIMULATORS:
        return ""
    return f", for the first {plots.MAX_POLICIES} policies and {plots.MAX_SIMULATORS} simulators"


def _percent(share: float) -> str:
    """Whole, unless that would pass for none or all."""
    is_near_an_end = 0 < min(share, 1 - share) < 0.01
    return f"{min(max(share, 0.001), 0.999):.1%}" if is_near_an_end else f"{share:.0%}"


def _points(difference: float) -> str:
    return f"{100 * difference:+.{0 if abs(difference) >= 0.01 else 1}f}" if difference else "0"


def _level(result: SuccessRates) -> str:
    return f"{100 * result.confidence:g}%"


def _verdict(result: SuccessRates) -> str:
    if not result.differences:
        return _rates_verdict(result)
    if len(result.differences) == 1:
        return _difference_verdict(result, result.differences[0])
    # Errors over different policies cannot be compared, so only the fullest sets are.
    policies = max(ranking.policies for ranking in result.ranking.values())
    compared = {name: item for name, item in result.ranking.items() if item.policies == policies}
    name = min(compared, key=lambda name: compared[name].mean_absolute_error)
    best, engine = compared[name], engine_name(name)
    subject = (
        engine if len(compared) == 1 else f"The closest of {len(compared)} simulators, {engine},"
    )
    miss = f"{100 * best.mean_absolute_error:.0f} points"
    if best.mmrv is None:
        return f"{subject} misses the real success rate by {miss}."
    order = "ranks them as the real trials do" if best.mmrv == 0 else "ranks some out of order"
    return (
        f"{subject} misses the real success rates of {policies} policies by {miss} on average, and "
        f"{order} (MMRV {best.mmrv:.2g})."
    )


def _facts(result: SuccessRates) -> list[str]:
    lines = []
    if len(result.differences) > 1:
        clear = [
            f"{item.policy} in {engine_name(item.simulator)} ({_points(item.difference)} points)"
            for item in result.differences
            if _is_clear(item)
        ]
        total = len(result.differences)
        lines.append(
            f"{len(clear)} of {total} differences, each judged alone at {_level(result)}, "
            f"{'is' if len(clear) == 1 else 'are'} beyond chance: {listing(clear)}."
            if clear
            else f"None of the {total} differences is beyond chance at {_level(result)}, which "
            "does not show that they are small."
        )
    elif not result.differences:
        lines.append("No policy has both real and simulated outcomes, so nothing is compared.")
    if result.prediction_powered:
        lines.append(_powered_fact(result))
    if result.more_trials:
        lines.append(_precision_fact(result))
    return lines


def _is_clear(item: Difference) -> bool:
    return item.low > 0 or item.high < 0


def _share(rate: SourceRate) -> str:
    place = "real trials" if rate.source == REAL else f"trials in {engine_name(rate.source)}"
    return f"{rate.count} of {rate.runs} {place}"


def _rates_verdict(result: SuccessRates) -> str:
    rates = [rate for rate in result.rates if rate.source == REAL] or result.rates
    best, worst = (pick(rates, key=lambda rate: rate.rate) for pick in (max, min))
    if len(rates) > 1 and best is worst:
        return f"All {len(rates)} success rates are {_percent(best.rate)}."
    if len(rates) == 1:
        return (
            f"“{best.policy}” succeeds in {_share(best)}: {_percent(best.rate)} "
            f"({_level(result)} interval {_percent(best.low)} to {_percent(best.high)})."
        )
    return (
        f"Success ranges from {_percent(worst.rate)} ({worst.policy}, {_share(worst)}) to "
        f"{_percent(best.rate)} ({best.policy}, {_share(best)})."
    )


def _difference_verdict(result: SuccessRates, item: Difference) -> str:
    rates = {rate.source: rate for rate in result.rates if rate.policy == item.policy}
    finding = "these trials cannot tell the two apart"
    if _is_clear(item):
        finding = f"the simulator is too {'optimistic' if item.low > 0 else 'pessimistic'}"
    basis = f" on {count(item.pairs, 'pair')}" if item.pairs else ""
    return (
        f"“{item.policy}” succeeds in {_share(rates[REAL])} and {_share(rates[item.simulator])}; "
        f"{finding} ({_points(item.difference)} points{basis}, {_level(result)} interval "
        f"{_points(item.low)} to {_points(item.high)})."
    )


def _powered_fact(result: SuccessRates) -> str:
    total = len(result.prediction_powered)
    gains = sum(item.narrower for item in result.prediction_powered)
    if total == 1:
        (item,) = result.prediction_powered
        return (
            f"With {count(item.further, 'further simulated condition')}, the real rate is put at "
            f"{_percent(item.rate)} ({_percent(item.low)} to {_percent(item.high)}), an interval "
            f"{'narrower' if gains else 'no narrower'} than that of the real trials alone."
        )
    return (
        f"Of {total} prediction-powered intervals, {total - gains} "
        f"{'is' if total - gains == 1 else 'are'} no narrower than that of the real trials alone."
    )


def _precision_fact(result: SuccessRates) -> str:
    goal = f"±{100 * result.precision:g} points"
    more = sum(item.more for item in result.more_trials)
    if not more:
        return f"There are enough real trials for a precision of {goal}."
    at_most = sum(item.at_most for item in result.more_trials)
    scope = " in all" if len(result.more_trials) > 1 else ""
    return (
        f"A precision of {goal} takes about {count(more, 'more real trial')}{scope}, "
        f"and at most {at_most}."
    )


def _rate_table(result: SuccessRates, interval: str) -> Table:
    rows = [
        (x.policy, engine_name(x.source), f"{x.count} of {x.runs}", _percent(x.rate), _span(x))
        for x in result.rates
    ]
    header = ("policy", "source", "successes", "rate", f"{interval} interval")
    return Table("Success rates", header, rows, range(2, 5))


def _difference_table(result: SuccessRates) -> Table:
    rows = [
        (
            item.policy,
            engine_name(item.simulator),
            _points(item.difference),
            f"{_points(item.low)} to {_points(item.high)}",
            _METHODS[item.method].format(item.pairs),
        )
        for item in result.differences
    ]
    header = ("policy", "simulator", "points", f"{_level(result)} interval", "from")
    return Table("Simulated minus real", header, rows, range(2, 4))


def _powered_table(result: SuccessRates) -> Table:
    alone = {rate.policy: rate for rate in result.rates if rate.source == REAL}
    rows = [
        (
            item.policy,
            engine_name(item.simulator),
            f"{item.pairs} + {item.further}",
            _percent(item.rate),
            _span(item),
            _span(alone[item.policy]),
            "narrower" if item.narrower else "no narrower",
        )
        for item in result.prediction_powered
    ]
    interval = f"{_level(result)} interval"
    header = ("policy", "simulator", "pairs + further", "rate", interval, "real trials alone", "")
    return Table("Prediction-powered real rate", header, rows, range(2, 6))


def _ranking_table(result: SuccessRates) -> Table:
    rows = [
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
    return Table("Across policies", header, rows, range(1, 5))


def _more_trials_table(result: SuccessRates) -> Table:
    """One policy's figures are in a sentence already."""
    items = result.more_trials if len(result.more_trials) > 1 else ()
    rows = [(x.policy, str(x.more), str(x.at_most)) for x in items]
    title = f"More real trials for ±{100 * result.precision:g} points"
    return Table(title, ("policy", "if the rate stays", "at most"), rows, range(1, 3))


def _run_table(result: SuccessRates, medium: Medium) -> Table:
    runs, title = result.runs, f"Runs judged by {result.task}" if result.task else "Stored outcomes"
    if len(runs) > (limit := _MAX_RUNS[medium]):
        runs = tuple(sorted(runs, key=lambda run: (run.source != REAL, run.success))[:limit])
        whole = option("json") if in_a_shell() else "`runs`"
        title += f": {limit} of {len(result.runs)}, real runs and failures first ({whole} has all)"
    rows = [
        (
            run.name,
            run.policy,
            engine_name(run.source),
            "success" if run.success else "failure",
            run.failure or "",
        )
        for run in runs
    ]
    return Table(title, ("run", "policy", "source", "outcome", "reason"), rows, only=medium)


def _span(rate: SourceRate | PoweredRate) -> str:
    return f"{_percent(rate.low)} to {_percent(rate.high)}"
