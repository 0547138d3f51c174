"""The stages of a fit under contact. Each takes its slopes on a sample of short windows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.metrics.hindsight import in_hindsight
from gapmeter.playback.segments import Segment
from gapmeter.sysid.contact.linearization import Linearization, linearize
from gapmeter.sysid.initial_estimate import with_stable_armature
from gapmeter.sysid.like_parts import mirrored_joints
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.least_squares import least_squares
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.selection.screening import dimensions_of
from gapmeter.sysid.selection.stepwise import select_terms
from gapmeter.sysid.selection.terms import further_terms
from gapmeter.sysid.space import Dimension, Space
from gapmeter.sysid.windows import short_windows, subsample

# The seconds of the runs that each stage takes its slopes on.
_COARSE_SECONDS, _FINE_SECONDS = 4.0, 18.0
# The coarse stage ends after this many rounds, or after two that each gain under this share.
_MAX_ROUNDS, _LITTLE_GAIN = 10, 0.1
# The steps that are taken on one set of slopes, while they gain this share.
_COARSE_STEPS, _FINE_STEPS, _MIN_GAIN = 2, 5, 0.003
_SHORTER = 0.4
# Slopes are taken again, up to this many times, if the error has fallen to this share of theirs.
_FINE_ROUNDS, _STALE = 4, 0.7
# An error that is this many times another is clearly worse.
_CLEARLY = 1.03
# A model is close if its RMSE is under this share of the motion.
_CLOSE = 0.125
# A contact bends the effect of a start, so it takes this many steps before the slopes are taken.
_START_STEPS = 2
# A slope over a long difference places no value more finely than this share of that.
_RESOLUTION = 0.25


def coarse_estimate(problem: FitProblem) -> Estimate:
    """Gauss-Newton on fresh windows in each round, with mirrored joints moving as one."""
    space, idle = problem.space, 0
    point, tied = with_stable_armature(problem, space.start), _tied(problem, space)
    vector = space.vector(point)
    timestep = problem.timestep(vector)
    for number in range(_MAX_ROUNDS):
        if idle == 2 or not problem.budget.allows(len(tied) + 2):
            break
        problem.report(Progress("search", number / _MAX_ROUNDS))
        sample = _sample(problem, _COARSE_SECONDS, number)
        start = tied.nearest_point(vector)
        sample = problem.searcher.observed(vector := tied.vector(start), sample, timestep)
        slopes = linearize(problem, tied, vector, sample, timestep)
        point, _, gain = _descend(problem, slopes, tied, start, range(len(tied)), _COARSE_STEPS)
        vector, idle = tied.vector(point), idle + 1 if gain < _LITTLE_GAIN else 0
        timestep = problem.timestep(vector)
    engines = (problem.searcher.engine.name,)
    return Estimate(space, space.nearest_point(vector), timestep=timestep, engines=engines)


def selected(problem: FitProblem, estimate: Estimate) -> Estimate:
    """On slopes in all the terms that may be tried. The refinement goes on with them."""
    own = list(estimate.space.dimensions)
    further = dimensions_of(further_terms(problem.replayer, problem.builder, own))
    every = Space([*own, *further], estimate.space.base)
    if not (problem.selects_terms and problem.budget.allows(len(every) + 1)):
        return estimate
    problem.report(Progress("choose", 0.0))
    slopes = _fine_slopes(problem, every, estimate)
    if slopes.filters:  # The values may yet move far, and a term would be kept for helping them.
        estimate, last = _on_slopes(problem, estimate, slopes)
        is_stale = last.typical_error < _STALE * slopes.typical_error
        slopes = _fine_slopes(problem, every, estimate) if is_stale else last
        estimate = replace(estimate, insensitive=())
    estimate = select_terms(problem.under(_finite(slopes)), estimate)
    deviations = dict(zip(slopes.indices, _RESOLUTION * slopes.steps, strict=True))

    def widened(item: Dimension, ends: tuple[float, float]) -> tuple[float, float]:
        deviation = float(deviations[item.indices[0]])
        return max(ends[0] - deviation, item.low), min(ends[1] + deviation, item.high)

    held = {item: ends and widened(item, ends) for item, ends in estimate.held.items()}
    left_out = {item: widened(item, ends) for item, ends in estimate.left_out.items()}
    return replace(estimate, held=held, left_out=left_out, slopes=slopes)


def refined(problem: FitProblem, estimate: Estimate, stage: str) -> Estimate:
    space, slopes = estimate.space, estimate.slopes
    if slopes and slopes.replayed.replayer is not problem.searcher:
        slopes = None
    for number in range(_FINE_ROUNDS):
        problem.report(Progress(stage, number / _FINE_ROUNDS))
        if not (slopes or (len(space) and problem.budget.allows(len(space) + 2))):
            break
        slopes = slopes or _fine_slopes(problem, space, estimate)
        estimate, last = _on_slopes(problem, estimate, slopes)
        if not last.typical_error < _STALE * slopes.typical_error:
            break
        slopes = None
    return _with_open_ends(problem, estimate, estimate.slopes) if estimate.slopes else estimate


def _on_slopes(
    problem: FitProblem, estimate: Estimate, slopes: Linearization
) -> tuple[Estimate, Linearization]:
    """Also the slopes, moved to the new estimate."""
    space = estimate.space
    places = [slopes.indices.tolist().index(item.indices[0]) for item in space.dimensions]
    idle = tuple(np.flatnonzero(~slopes.slopes[places].any(axis=(1, 2))).tolist())
    estimate = replace(
        estimate, insensitive=idle, is_screened=True, timestep=slopes.replayed.timestep
    )
    if not np.array_equal(slopes.vector, estimate.vector):
        slopes = slopes.moved(problem, estimate.vector)
    point, slopes, _ = _descend(
        problem, slopes, space, estimate.point, estimate.active, _FINE_STEPS
    )
    deviations = dict(zip(space.dimensions, _RESOLUTION * slopes.steps[places], strict=True))
    return replace(estimate.at(point), step_errors=deviations, slopes=slopes), slopes


def _with_open_ends(problem: FitProblem, estimate: Estimate, slopes: Linearization) -> Estimate:
    """More friction or stiffness than the runs need changes nothing, which no slope shows."""
    deviations = dict(estimate.step_errors)
    for item in (own for own in estimate.space.dimensions if own.name.startswith("contact.")):
        vector = estimate.vector
        vector[list(item.indices)] = item.high
        if not slopes.moved(problem, vector).typical_error > _CLEARLY * slopes.typical_error:
            deviations[item] = item.high - item.low
    return replace(estimate, step_errors=deviations)


def _fine_slopes(problem: FitProblem, space: Space, estimate: Estimate) -> Linearization:
    """With free starts if the model is close. Otherwise those would take up its errors."""
    replayer, vector, earlier = problem.searcher, estimate.vector, estimate.slopes
    timestep = problem.timestep(vector)
    if earlier and earlier.filters and earlier.replayed.replayer is replayer:
        windows = earlier.replayed.segments
    else:
        windows = replayer.observed(vector, _sample(problem, _FINE_SECONDS, 0), timestep)
        errors = replayer.errors(vector[None], windows, timestep)[0, : len(replayer.scored)]
        if not np.sqrt(np.mean(errors[replayer.scored] ** 2)) < _CLOSE * problem.motion:
            return linearize(problem, space, vector, windows, timestep)
    for _ in range(_START_STEPS):
        windows = in_hindsight(replayer, vector, windows, timestep)[0]
    return linearize(problem, space, vector, windows, timestep).with_free_starts(problem)


def _descend(
    problem: FitProblem,
    slopes: Linearization,
    space: Space,
    point: Floats,
    active: Sequence[int],
    steps: int,
) -> tuple[Floats, Linearization, float]:
    """Steps on one set of slopes, each checked by a replay. Last is the share of loss gained."""
    objective = linear_objective(problem, slopes, space, point)
    first = value = objective.value(point)
    for _ in range(steps):
        goal, before = least_squares(objective, point, active, "").point, value
        for share in (1, _SHORTER) if problem.budget.allows(2) else ():
            tried = point + share * (goal - point)
            moved = slopes.moved(problem, space.vector(tried))
            problem.budget.evaluations += 1
            if np.isnan(moved.at_vector).sum() <= np.isnan(slopes.at_vector).sum():
                there = replace(objective, residual=_finite(moved))
                if (new := there.value(tried)) < value:
                    slopes, objective, point, value = moved, there, tried, new
                    break
        if not value < (1 - _MIN_GAIN) * before:
            break
    return point, slopes, 1 - value / first if 0 < first < math.inf else 0.0


def linear_objective(
    problem: FitProblem, slopes: Linearization, space: Space, point: Floats
) -> Objective:
    quiet = replace(problem.under(finite := _finite(slopes)), report=lambda _: None)
    return quiet.with_loss(quiet.objective(space, finite, point), point)


def _finite(slopes: Linearization) -> Linearization:
    """What diverged counts for nothing."""
    return replace(slopes, at_vector=np.nan_to_num(slopes.at_vector))


def _sample(problem: FitProblem, seconds: float, turn: int) -> list[Segment]:
    """Each turn begins at another window."""
    windows = short_windows(problem.searcher)
    count = math.ceil(seconds / np.mean([own.duration for own in windows]))
    shift = int(turn * (math.sqrt(5) - 1) / 2 % 1 * len(windows) / count) if turn else 0
    rolled = subsample(problem.searcher, windows[shift:] + windows[:shift], count)
    return sorted(rolled, key=lambda own: (own.run, own.start))


def _tied(problem: FitProblem, space: Space) -> Space:
    mirrors, parameters = mirrored_joints(problem.replayer), problem.replayer.layout.parameters
    groups = defaultdict(list)
    for item in space.dimensions:
        is_own = item.name.startswith(("joint.", "actuator.")) and not item.tied_as
        joint = mirrors[parameters[item.indices[0]].joint] if is_own else item.name
        groups[item.kind, joint, item.start, item.prior_std].append(item)
    tied = []
    for own in groups.values():
        low, high = max(item.low for item in own), min(item.high for item in own)
        indices = tuple(index for item in own for index in item.indices)
        tied += [replace(own[0], indices=indices, low=low, high=high)] if low < high else own
    return Space(tied, space.base)
