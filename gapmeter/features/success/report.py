"""The verdict on success rates, in words that the terminal and the page share."""

from gapmeter.core.names import count, listing
from gapmeter.features.gap.report import engine_name
from gapmeter.features.success.result import REAL, Difference, SourceRate, SuccessRates

INTERVAL_NAMES = {"wilson": "Wilson", "clopper-pearson": "Clopper-Pearson"}


def percent(share: float) -> str:
    """Whole, unless that would pass for none or all."""
    is_near_an_end = 0 < min(share, 1 - share) < 0.01
    return f"{min(max(share, 0.001), 0.999):.1%}" if is_near_an_end else f"{share:.0%}"


def points(difference: float) -> str:
    return f"{100 * difference:+.{0 if abs(difference) >= 0.01 else 1}f}" if difference else "0"


def level(result: SuccessRates) -> str:
    return f"{100 * result.confidence:g}%"


def verdict(result: SuccessRates) -> str:
    if not result.differences:
        return _rates_verdict(result)
    if len(result.differences) == 1:
        return _difference_verdict(result, result.differences[0])
    # Errors over different policies cannot be compared, so only the fullest sets compete.
    most = max(ranking.policies for ranking in result.ranking.values())
    rivals = {name: item for name, item in result.ranking.items() if item.policies == most}
    name = min(rivals, key=lambda name: rivals[name].mean_absolute_error)
    best, engine = rivals[name], engine_name(name)
    subject = engine if len(rivals) == 1 else f"The closest of {len(rivals)} simulators, {engine},"
    miss = f"{100 * best.mean_absolute_error:.0f} points"
    if best.mmrv is None:
        return f"{subject} misses the real success rate by {miss}."
    order = "ranks them as the real trials do" if best.mmrv == 0 else "ranks some out of order"
    return (
        f"{subject} misses the real success rates of {most} policies by {miss} on average, and "
        f"{order} (MMRV {best.mmrv:.2g})."
    )


def facts(result: SuccessRates) -> list[str]:
    lines = []
    if len(result.differences) > 1:
        clear = [
            f"{item.policy} in {engine_name(item.simulator)} ({points(item.difference)} points)"
            for item in result.differences
            if _is_clear(item)
        ]
        total = len(result.differences)
        lines.append(
            f"{len(clear)} of {total} differences, each judged alone at {level(result)}, "
            f"{'is' if len(clear) == 1 else 'are'} beyond chance: {listing(clear)}."
            if clear
            else f"None of the {total} differences is beyond chance at {level(result)}, which "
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
        return f"All {len(rates)} success rates are {percent(best.rate)}."
    if len(rates) == 1:
        return (
            f"“{best.policy}” succeeds in {_share(best)}: {percent(best.rate)} "
            f"({level(result)} interval {percent(best.low)} to {percent(best.high)})."
        )
    return (
        f"Success ranges from {percent(worst.rate)} ({worst.policy}, {_share(worst)}) to "
        f"{percent(best.rate)} ({best.policy}, {_share(best)})."
    )


def _difference_verdict(result: SuccessRates, item: Difference) -> str:
    rates = {rate.source: rate for rate in result.rates if rate.policy == item.policy}
    finding = "these trials cannot tell the two apart"
    if _is_clear(item):
        finding = f"the simulator is too {'hopeful' if item.low > 0 else 'gloomy'}"
    basis = f" on {count(item.pairs, 'pair')}" if item.pairs else ""
    return (
        f"“{item.policy}” succeeds in {_share(rates[REAL])} and {_share(rates[item.simulator])}; "
        f"{finding} ({points(item.difference)} points{basis}, {level(result)} interval "
        f"{points(item.low)} to {points(item.high)})."
    )


def _powered_fact(result: SuccessRates) -> str:
    total = len(result.prediction_powered)
    gains = sum(item.narrower for item in result.prediction_powered)
    if total == 1:
        (item,) = result.prediction_powered
        return (
            f"With {count(item.further, 'further simulated condition')}, the real rate is put at "
            f"{percent(item.rate)} ({percent(item.low)} to {percent(item.high)}), an interval "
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
