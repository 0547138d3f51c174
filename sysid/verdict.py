"""The verdict on a fit: what changed, which part is unlike its mates, and what to record next."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median_low

import numpy as np

from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.like_parts import carried_masses
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.results import (
    BaseParameters,
    BeforeAfter,
    Change,
    FittedParameter,
    NextMotion,
    Outlier,
    TermTrial,
    Verdict,
)
from gapmeter.sysid.selection.terms import plain_terms

Values = Mapping[str, FittedParameter]

# In half widths of its interval. Among many values, one would leave its own by chance.
_CLEARLY = 1.5
# A term is no change of the robot unless the validation error is this many times larger without it.
_LEAST_RISE = 1.01
# A part is unlike its mates from this ratio on, and from this many times their own scatter.
_ODD_RATIO, _ODD_SCATTER = 1.5, 3.0
# A joint got worse if its RMSE rose by this share of its own, and of the whole robot's.
_WORSE, _OF_ROBOT = 0.05, 0.02
# A value is well known once its interval is under this share of it, or of the range searched.
_KNOWN, _KNOWN_OF_RANGE = 0.2, 0.02
_MAX_TARGETS = 4
UNEXCITED = "unexcited"


def judge(
    problem: FitProblem,
    estimate: Estimate,
    values: Values,
    train: BeforeAfter,
    holdout: BeforeAfter | None,
    missing: str | None,
    base: BaseParameters | None,
) -> Verdict:
    """`missing` says what the error left looks like."""
    worse, given_up = _worse_joints(holdout or train), _worse_joints(train)
    # More runs do not help a joint that the fit made worse on those that it had.
    overfitted = tuple(name for name in worse if name not in given_up)
    return Verdict(
        changes=tuple(_changes(problem.replayer, estimate, values)),
        is_provisional=estimate.is_cut_short or problem.budget.ran_out,
        outliers=tuple(_outliers(problem.replayer, estimate, values)),
        worse_joints=worse,
        missing_physics=missing,
        next_motion=_next_motion(problem, estimate, values, overfitted)
        or _for_base_parameters(problem.replayer, base),
    )


def _changes(replayer: Replayer, estimate: Estimate, values: Values) -> Iterator[Change]:
    """Each kept term, with those of its parameters that have clearly left the start's value."""
    layout, trials = replayer.layout, [*estimate.plain_terms, *estimate.terms]
    kept = [trial for trial in trials if trial.kept]
    if not trials:
        kinds = plain_terms(estimate.space.dimensions)
        kept = [TermTrial(own.name, own.parameters, 0, None, kept=True) for own in kinds]
    for trial in sorted(kept, key=lambda trial: -trial.before):
        dimensions = (item for item in estimate.space.dimensions if item.name in trial.parameters)
        names = [layout.parameters[index].name for item in dimensions for index in item.indices]
        changed = [name for name in names if values[name].value != values[name].start]
        moved = [name for name in changed if _has_moved(values[name])]
        # Values that the runs do not pin one by one count together.
        if any(_is_open(values[name]) for name in changed) or (
            not moved and trial in estimate.terms
        ):
            moved = changed
        is_idle = trial.before and trial.after and trial.before < _LEAST_RISE * trial.after
        if moved and not is_idle:
            yield Change(trial.term, tuple(moved), trial.before or None, trial.after)


def _is_open(own: FittedParameter) -> bool:
    """A value that trades off with others has its whole range as its interval."""
    if own.low is None or own.high is None:
        return True
    return own.low <= own.bounds[0] < own.bounds[1] <= own.high


def _has_moved(own: FittedParameter) -> bool:
    return abs(own.value - own.start) > _CLEARLY * _half_width(own)


def _outliers(replayer: Replayer, estimate: Estimate, values: Values) -> Iterator[Outlier]:
    pools, layout = defaultdict(list), replayer.layout
    for item in estimate.space.dimensions:
        if item.pool is not None and values[item.name].identifiable is not None:
            pools[item.kind, item.pool, item.scatter].append(item.name)
    masses = carried_masses(replayer.mechanism)
    for (*_, expected), names in (pair for pair in pools.items() if len(pair[1]) > 1):
        carried = [masses[layout.parameters[layout.index[name]].joint] for name in names]
        # Two joints are no standard for each other unless they are mirrored.
        if len(names) == 2 and not math.isclose(carried[0], carried[1], rel_tol=0.05):
            continue
        # Wear adds friction, so where the pool splits evenly, its lower half is the standard.
        usual = median_low(values[name].value for name in names)
        scatter = median_low(abs(values[name].value - usual) for name in names)
        if scatter > expected * abs(usual):  # They are not alike, as a placeholder made them seem.
            continue
        usual_width = median_low(_half_width(values[name]) for name in names)
        for name, own in ((name, values[name]) for name in names):
            margin = max(_half_width(own) + usual_width, _ODD_SCATTER * scatter)
            is_far = max(own.value, usual) >= _ODD_RATIO * min(own.value, usual)
            if is_far and abs(own.value - usual) > margin:
                yield Outlier(name, own.value, tuple(x for x in names if x != name), usual)


def _half_width(own: FittedParameter) -> float:
    if own.low is None or own.high is None:
        return np.inf
    return max(own.high - own.value, own.value - own.low)


def _worse_joints(gaps: BeforeAfter) -> tuple[str, ...]:
    before, after = gaps.before.main, gaps.after.main
    floor, worse = _OF_ROBOT * (before.rmse or 0), []
    for name, joint in after.joints.items():
        old, new = before.joints[name].rmse, joint.rmse
        if old is not None and new is not None and new - old > max(_WORSE * old, floor):
            worse.append(name)
    return tuple(worse)


def _for_base_parameters(replayer: Replayer, base: BaseParameters | None) -> NextMotion | None:
    """With every joint whose torque is scored, as one link's inertia shows through them all."""
    if base is None or base.excited == base.count:
        return None
    joints = np.array(replayer.mechanism.joint_names)[replayer.scored_efforts]
    names = tuple(item.name for item in base.parameters if not item.excited)
    return NextMotion(UNEXCITED, names, tuple(joints.tolist()))


def _next_motion(
    problem: FitProblem, estimate: Estimate, values: Values, worse: tuple[str, ...]
) -> NextMotion | None:
    """For joints that stood still, else for those that got worse, else for the vaguest values."""
    replayer, layout = problem.replayer, problem.replayer.layout
    names, servoed = np.array(replayer.mechanism.joint_names), replayer.highest("kp") > 0
    if replayer.has_contact or not servoed.any():
        return None
    still = servoed & replayer.scored & ~problem.builder.joints
    for joints, reason in ((still, "still"), (servoed & np.isin(names, worse), "worse")):
        if joints.any():
            return NextMotion(reason, (), tuple(names[joints].tolist()))
    of_step = {item.name: error for item, error in estimate.step_errors.items()}
    vagueness = {
        name: (_half_width(own) - of_step.get(name, 0))  # No motion takes the step's share away.
        / max(_KNOWN * abs(own.value), _KNOWN_OF_RANGE * np.ptp(own.bounds))
        for name, own in values.items()
        if own.low is not None and not (own.no_effect or own.tied_as)
    }
    vague = sorted((name for name in vagueness if vagueness[name] > 1), key=vagueness.__getitem__)
    targets = tuple(reversed(vague[-_MAX_TARGETS:]))
    limbs = np.array(replayer.mechanism.limbs)
    moved = np.isin(limbs, [limbs[layout.parameters[layout.index[n]].joint] for n in targets])
    joints = tuple(names[moved & servoed].tolist())
    return NextMotion("vague", targets, joints) if joints else None
