"""The verdict on a fit, in sentences."""

from collections import defaultdict

from gapmeter.core.names import count, listing
from gapmeter.features.fit.base_report import base_parameters_in_words
from gapmeter.features.fit.link_report import link_change
from gapmeter.report.blocks import Bullets, Section, Text
from gapmeter.report.wording import number
from gapmeter.sysid.results import Change, Fit, FittedParameter
from gapmeter.sysid.verdict import UNEXCITED

_EXPLANATION = (
    "A change is listed if the error on blocks left out of the fit rises without it, and if its "
    "values have clearly left those that the fit started from."
)
# A mass and its centre are four kinds. The shape of an inertia says little in a sentence.
_MAX_NAMED, _MAX_KINDS = 3, 4
_REASONS = {
    "still": "These joints hardly moved, so they keep the model's values",
    "worse": "The train runs did not move these joints as the holdout does",
    "vague": "The runs say least about",
    "unexcited": "The runs excited these poorly",
}


def verdict_section(fit: Fit) -> Section:
    verdict, gaps, values = fit.verdict, fit.holdout or fit.train, fit.parameters
    points = [_change(change, fit) for change in verdict.changes]
    points = points or ["No change: no value that was fitted clearly differs from the model's."]
    if verdict.is_provisional:
        points = ["The budget ran out, so it is too early to say how the robot differs."]
    points += [
        f"Unlike its mates: {item.parameter} is {number(item.value, values[item.parameter].unit)}, "
        f"against {number(item.usual)} for {count(len(item.mates), 'like part')}. Check that part "
        "on the robot."
        for item in verdict.outliers
    ]
    before, after = gaps.before.main.joints, gaps.after.main.joints
    figure = "torque RMSE" if gaps.after.main is gaps.after.effort else "RMSE"
    points += [
        f"Worse than before: the {figure} of {name} rose from {number(before[name].rmse)} "
        f"to {number(after[name].rmse, after[name].unit)}."
        for name in verdict.worse_joints
    ]
    if verdict.missing_physics:
        untried = "" if fit.terms else " Model selection tried no further terms."
        doubt = " The changes above may stand in for it." if verdict.changes else ""
        points.append(f"Missing physics: {verdict.missing_physics}.{untried}{doubt}")
    command = None
    if (motion := verdict.next_motion) and motion.command:
        subjects = listing(motion.parameters or motion.joints)
        if motion.reason == UNEXCITED:
            subjects = base_parameters_in_words(motion.parameters)
        points.append(f"Record next. {_REASONS[motion.reason]}: {subjects}. This plans the motion:")
        command = Text(motion.command, is_code=True)
    return Section("Verdict", [Bullets(points), command], _EXPLANATION)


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
    before, after = _range([own.start for own in every]), _range([own.value for own in every])
    units = " or ".join(sorted({own.unit for own in every}))
    return f"{len(every)} values of {kind} go from {before} to {after} {units}".rstrip()


def _range(values: list[float]) -> str:
    return " … ".join(dict.fromkeys(map(number, (min(values), max(values)))))
