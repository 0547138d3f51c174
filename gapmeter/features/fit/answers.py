"""What the first screen says of a fit: where the gap came from, what got worse, what is left."""

from collections.abc import Sequence

from gapmeter.core.names import listing
from gapmeter.core.notes import Note
from gapmeter.features.fit.link_report import link_change
from gapmeter.features.fit.verdict_report import value_range
from gapmeter.features.gap.answers import how_large
from gapmeter.metrics.results import JOINTS, EffortGap, Figures, RunEffort, RunGap
from gapmeter.metrics.scoring import NEGLIGIBLE_SHARE, NEGLIGIBLE_SIZE
from gapmeter.report.wording import number, part_name
from gapmeter.sysid.results import Change, Fit
from gapmeter.sysid.summary import OVERFITTED

_Scored = Figures | EffortGap | RunEffort
_MAX_CHANGES, _MAX_NAMED = 3, 3


def where_from(fit: Fit) -> list[str]:
    changes = fit.verdict.changes
    if fit.verdict.is_provisional:
        return ["The budget ran out, so it is too early to say how the robot differs."]
    if not changes:
        return ["No change: no value that was fitted clearly differs from the model's."]
    sentences = [_change(change, fit) for change in changes[:_MAX_CHANGES]]
    if rest := changes[_MAX_CHANGES:]:
        sentences.append(f"Also: {listing((change.term for change in rest), _MAX_NAMED + 1)}.")
    return sentences


def what_got_worse(fit: Fit) -> list[str]:
    gaps = fit.holdout or fit.train
    before, after = gaps.before.main, gaps.after.main
    if not fit.improved or before.rmse is None or after.rmse is None:
        return []
    joints = {name: (before.joints[name], after.joints[name]) for name in fit.verdict.worse_joints}
    rises = [
        f"{name} from {number(old.rmse)} to {number(new.rmse, new.unit)}"
        for name, (old, new) in sorted(
            joints.items(), key=lambda pair: (pair[1][0].rmse or 0) - (pair[1][1].rmse or 0)
        )
    ]
    rises += [
        f"{part_name(name)} from {number(old.rmse)} to {number(new.rmse, new.unit)}"
        for name, new in gaps.after.all_parts.items()
        if name != JOINTS or not joints
        if new is after or after is not gaps.after.effort
        if move(old := gaps.before.all_parts[name], new) == "raises"
    ]
    figure = "torque RMSE" if after is gaps.after.effort else "RMSE"
    sentences = [f"The {figure} rose in {listing(rises, _MAX_NAMED)}."] if rises else []
    olds: Sequence[RunGap | RunEffort] = before.runs
    news: Sequence[RunGap | RunEffort] = after.runs
    runs = [*zip(olds, news, strict=True)]
    if worse := [new.name for old, new in runs if len(runs) > 1 and move(old, new) == "raises"]:
        sentences.append(f"{len(worse)} of {len(runs)} runs got worse: {listing(worse, 2)}.")
    sentences += [
        f"The holdout RMSE is {note.fields['ratio']:.1f} times the train RMSE, so the fit does not "
        "carry over."
        for note in fit.notes
        if isinstance(note, Note) and note.kind == OVERFITTED
    ]
    return sentences or [f"No {'joint' if after.joints else 'part'} or run got worse."]


def what_is_left(fit: Fit) -> list[str]:
    if missing := fit.verdict.missing_physics:
        untried = "" if fit.terms else " Model selection tried no further terms."
        doubt = " The changes above may stand in for it." if fit.verdict.changes else ""
        return [f"Missing physics: {missing}.{untried}{doubt}"]
    return how_large((fit.holdout or fit.train).after)


def move(before: _Scored, after: _Scored) -> str:
    old, new = before.rmse or 0.0, after.rmse or 0.0
    if new < (1 - NEGLIGIBLE_SHARE) * old:
        return "cuts"
    return "raises" if new - old > max(NEGLIGIBLE_SHARE * old, NEGLIGIBLE_SIZE) else "barely moves"


def _change(change: Change, fit: Fit) -> str:
    values = {name: fit.parameters[name] for name in change.parameters}
    term, first = change.term[0].upper() + change.term[1:], change.parameters[0]
    kinds = {(name.rpartition(".")[2], own.unit) for name, own in values.items()}
    if len(kinds) > 1:
        return f"{term}: {links}." if (links := link_change(values)) else f"{term}."
    part = first.partition(".")[2].rpartition(".")[0]
    if len(values) == 1 and part:
        term = f"The mass of {part}" if first.endswith(".mass") else term
        term += f" ({part})" * (part not in term)
    before = value_range([own.start for own in values.values()])
    after = f"{value_range([own.value for own in values.values()])} {values[first].unit}".rstrip()
    return f"{term}: the model has {before}, and the fit finds {after}."
