"""Learns a residual on top of a physical fit, and keeps it only if it helps on unseen train runs.

Each fold of the train runs judges networks that were trained on the other folds. What is kept is
the mean of those same networks, so nothing in it was trained after it was judged.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.metrics.bound import without_bound
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.network import INPUTS, layers_of, outputs
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.learned_residual import from_rows
from gapmeter.sysid.learning.folds import folds_of, share_of
from gapmeter.sysid.learning.replays import Replays
from gapmeter.sysid.learning.training import (
    PROBES,
    Design,
    averaged,
    design,
    iterates,
    with_random_units,
)
from gapmeter.sysid.problem import FitProblem
from gapmeter.sysid.results import BeforeAfter, Fit, LearnedJoint, LearnedResidual
from gapmeter.sysid.surrogate import surrogate_for

# The share of the validation error that it must remove.
MIN_GAIN = 0.05
# A joint whose own validation error rises by more than this share gets no network.
_HARM = 0.02
# Training ends after this many steps, or after so many that did not lower the validation error.
_MAX_STEPS, _PATIENCE = 8, 2
# Long logs are sampled, so that one step on one fold takes the engine about this long.
_STEP_SECONDS = 5.0
# Training takes several times the replays that a physical fit does.
_WORK = 10
_USAGE_SAMPLES = 2000


class _Round(NamedTuple):
    """A network for each fold, and its squared errors and robust losses there: (folds, joints).

    The squares show a rare, large failure. The losses are not led by one run that tips either way.
    """

    members: list[Floats]
    squares: Floats
    losses: Floats


def with_learned_residual(fit: Fit, problem: FitProblem, holdout: Replayer | None) -> Fit:
    """The physical values and their gaps stay as they are. The holdout is only measured."""
    train, norm, physical = problem.replayer, problem.options.norm, fit.train.after
    searcher = surrogate_for(train, problem.report, _WORK) if problem.options.compiled else train
    replays = Replays(searcher, train.layout.resolve(fit.params), physical.timestep, problem.budget)
    learned, rows = _learn(problem, replays, physical.diverged_at is not None)
    if rows is None:
        return replace(fit, learned_residual=learned)

    params = replace(fit.params, learned_residual=from_rows(rows, train.mechanism.joint_names))
    gap = without_bound(measure_gap(train, params, norm))
    learned = replace(learned, train=BeforeAfter(physical, gap))
    # It was trained in single precision, and perhaps in another engine than the one named.
    if not (gap.leading.rmse or np.inf) < (physical.leading.rmse or 0):
        return replace(fit, learned_residual=replace(learned, reason="engine"))
    learned = replace(learned, kept=True, reason=None, joints=_usage(replays, rows))
    if holdout and fit.holdout:
        unseen = BeforeAfter(fit.holdout.after, measure_gap(holdout, params, norm))
        learned = replace(learned, holdout=unseen)
    return replace(fit, params=params, learned_residual=learned)


def _learn(
    problem: FitProblem, replays: Replays, has_diverged: bool
) -> tuple[LearnedResidual, Floats | None]:
    """The rows of the networks too, if they validate."""
    replayer, random = replays.replayer, np.random.default_rng(problem.options.seed)
    if has_diverged or not replayer.scored.any():
        return LearnedResidual(False, "nothing"), None
    if not (folds := folds_of(replayer, random)):
        return LearnedResidual(False, "short"), None
    probes = PROBES * len(replayer.scored)
    if not problem.budget.allows(probes):
        return LearnedResidual(False, "budget"), None
    problem.report(Progress("learn", 0.0))
    plan = design(replays, _affordable(replays, replayer.segments, probes), random)
    if not plan.groups:
        return LearnedResidual(False, "nothing"), None
    plain = _judged(replays, plan, [plan.idle] * len(folds), folds)
    if (best := _best_round(problem, replays, plan, folds, random)) is None:
        return LearnedResidual(False, "budget"), None

    samples = sum(len(part.rows) for fold in folds for part in fold) * replayer.scored.sum()
    before, after = (float(np.sqrt(own.squares.sum() / samples)) for own in (plain, best))
    learned = LearnedResidual(False, "gain", before, after if np.isfinite(after) else None)
    if not after < (1 - MIN_GAIN) * before:
        return learned, None
    if (best.losses.sum(axis=1) > plain.losses.sum(axis=1)).any():
        return replace(learned, reason="uneven"), None
    rows = averaged(best.members)
    for group in plan.groups:
        if best.squares[:, group].sum() > (1 + _HARM) ** 2 * plain.squares[:, group].sum():
            layers_of(rows).limit[group] = 0
    return learned, rows


def _best_round(
    problem: FitProblem,
    replays: Replays,
    plan: Design,
    folds: list[list[Segment]],
    random: np.random.Generator,
) -> _Round | None:
    """All folds stop after the same step, so that none picks its own luckiest."""
    trainers = []
    for fold in folds:
        others = [part for other in folds if other is not fold for part in other]
        sample = _affordable(replays, others, plan.lanes)
        trainers.append(iterates(replays, plan, with_random_units(plan.idle, random), sample))
    rounds, best = list[_Round](), 0
    while len(rounds) < min(_MAX_STEPS, best + 1 + _PATIENCE):
        if not problem.budget.allows(len(folds) * plan.lanes):
            break
        rounds.append(_judged(replays, plan, [next(trainer) for trainer in trainers], folds))
        best = int(np.argmin([own.losses.sum() for own in rounds]))
        problem.report(Progress("learn", len(rounds) / _MAX_STEPS))
    return rounds[best] if rounds else None


def _judged(
    replays: Replays, plan: Design, members: list[Floats], folds: list[list[Segment]]
) -> _Round:
    squares, losses = [], []
    for rows, fold in zip(members, folds, strict=True):
        errors = replays.errors(rows[None], fold)[0]
        total = np.square(errors).mean(axis=1, dtype=float) * sum(len(part.rows) for part in fold)
        squares.append(np.where(np.isnan(total), np.inf, total))
        losses.append(plan.losses(errors))
    return _Round(members, np.array(squares), np.array(losses))


def _affordable(replays: Replays, segments: Sequence[Segment], lanes: int) -> Sequence[Segment]:
    return share_of(replays.replayer, segments, _STEP_SECONDS / (lanes * replays.seconds(segments)))


def _usage(replays: Replays, rows: Floats) -> dict[str, LearnedJoint]:
    inputs, layers = replays.inputs(rows), layers_of(rows)
    inputs = inputs[:: -(-len(inputs) // _USAGE_SAMPLES)]
    torques = *outputs(layers, inputs), inputs[..., INPUTS.index("torque")]
    sizes = np.sqrt(np.mean(np.square(torques), axis=1)).T.tolist()
    joints = zip(replays.replayer.mechanism.joints, layers.limit.tolist(), sizes, strict=True)
    return {
        joint.name: LearnedJoint(KINDS["torque_bias"].unit_on(joint), limit, *own)
        for joint, limit, own in joints
        if limit
    }
