"""Turns the results of the ablations into advice: identify, randomize or ignore."""

from gapmeter.features.ablate.result import (
    ACTIONS,
    FROM_FIT,
    IDENTIFY,
    IGNORE,
    RANDOMIZE,
    STATED,
    UNTESTED,
    Advice,
    ClosedLoop,
    GroupGap,
    OpenLoop,
    RankedGroups,
    Tolerance,
)
from gapmeter.metrics.ranking import CLEAR, DIVERGED, NEGLIGIBLE
from gapmeter.simulators.parameters.kinds import GROUPS

# A factor decides runs if it surely changes more than this share of outcomes.
_DECISIVE = 0.1
# An action and its reason.
_Finding = tuple[str, str]


def advise(open_loop: OpenLoop | None, closed_loop: ClosedLoop | None) -> tuple[Advice, ...]:
    of_logs: dict[str, _Finding] = {}
    for study in open_loop.all_parts if open_loop else ():
        for item in study.groups:  # The part that asks most of a group speaks for it.
            action, reason = _from_logs(item, study)
            found = action, reason if study is open_loop else f"on {study.part}, {reason}"
            known = of_logs.get(item.group, found)
            of_logs[item.group] = min(known, found, key=lambda own: ACTIONS.index(own[0]))
    of_policy: dict[str, list[_Finding]] = {}
    for factor in closed_loop.factors if closed_loop else ():
        of_policy.setdefault(factor.group, []).append(_from_policy(factor))
    unvaried = "none of its factors was varied"
    if closed_loop and not closed_loop.factors:
        unvaried = "the policy fails at the nominal values"
    advice = []
    for group in dict.fromkeys([*of_policy, *of_logs, *GROUPS]):
        logs, policy = of_logs.get(group), of_policy.get(group, [])
        findings = [*policy, *([logs] if logs else [])] or [(UNTESTED, unvaried)]
        action = _joined(logs[0] if logs else UNTESTED, {action for action, _ in policy})
        findings.sort(key=lambda finding: finding[0] != action)
        advice.append(Advice(group, action, tuple(reason for _, reason in findings)))
    return tuple(sorted(advice, key=lambda item: ACTIONS.index(item.action)))


def _joined(of_logs: str, of_policy: set[str]) -> str:
    """Combine the actions. Trials of a policy settle what the logs leave open."""
    if RANDOMIZE in of_policy:
        return RANDOMIZE
    if IDENTIFY in (of_logs, *of_policy):
        return IDENTIFY
    return IGNORE if of_policy else of_logs


def _from_logs(item: GroupGap, study: RankedGroups) -> _Finding:
    rise, unit = item.rise, study.full.unit
    if rise is None or item.without is None or item.alone is None:
        return UNTESTED, str(item.untested)
    full = _text(study.full.rmse, unit)
    if item.suffices:
        start = "a diverged replay" if study.stock.rmse is None else _text(study.stock.rmse)
        alone = _text(item.alone.rmse, unit)
        reason = f"alone it takes the RMSE from {start} to {alone}, and all groups to {full}"
        if twins := [own.group for own in study.groups if own.suffices and own is not item]:
            reason += f"; these runs cannot tell it from {' or '.join(twins)}"
        return IDENTIFY, reason
    if rise.outcome == DIVERGED:
        return IDENTIFY, "without it the replay diverges"
    if not item.fitted:
        return IGNORE, f"the fit reaches {full} and gains nothing from its terms"
    change = f"from {_text(study.full.rmse)} to {_text(item.without.rmse, unit)}"
    if rise.low is not None:
        change += f" ({rise.low:+.2g} to {rise.high:+.2g})"
    if rise.outcome == CLEAR:
        return IDENTIFY, f"without it the RMSE rises {change}"
    if rise.outcome == NEGLIGIBLE:
        return IGNORE, f"without it the RMSE only goes {change}"
    return RANDOMIZE, f"without it the RMSE goes {change}, which may matter or be chance"


def _from_policy(item: Tolerance) -> _Finding:
    uncertain = item.uncertain
    source = {FROM_FIT: "the fit's", STATED: "the stated"}.get(uncertain.source, "an assumed")
    possible = f"{source} {span_text(uncertain.low, uncertain.high, item.unit)}"
    reason = f"{item.factor}: tolerates {tolerated_text(item)}"
    if not item.covered:
        reason += f", which does not cover {possible}"
    elif item.effect.low > _DECISIVE:
        reason += f", yet decides {item.effect.mu_star:.0%} of runs within {possible} as all vary"
    else:
        return IGNORE, f"{reason}, which covers {possible}"
    return RANDOMIZE if item.of_world or uncertain.source == FROM_FIT else IDENTIFY, reason


def tolerated_text(item: Tolerance) -> str:
    beyond = " or more" if item.high.fails_at is None and item.high.tolerated > item.nominal else ""
    below = 0 < item.low.tolerated < item.nominal or item.low.tolerated < min(item.nominal, 0)
    less = " or less" if item.low.fails_at is None and below else ""
    return f"{_text(item.low.tolerated)}{less} to {_text(item.high.tolerated, item.unit)}{beyond}"


def span_text(low: float, high: float, unit: str) -> str:
    return f"{_text(low)} to {_text(high, unit)}"


def _text(value: float | None, unit: str = "") -> str:
    return f"{value:.3g}{'' if unit in ('', '×') else ' '}{unit}"
