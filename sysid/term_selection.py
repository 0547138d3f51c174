"""Forward selection: tries further terms in order, and keeps those that cut a validation loss."""

import math
from dataclasses import replace

import numpy as np

from gapmeter.core.progress import Progress
from gapmeter.playback.segments import Segment
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import insensitive_dimensions
from gapmeter.sysid.optimizers.least_squares import Iterate, iterates, least_squares
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.residuals.trajectories import stable_timestep
from gapmeter.sysid.results import TermTrial
from gapmeter.sysid.space import Space
from gapmeter.sysid.terms import Term, candidate_terms
from gapmeter.sysid.windows import validation_split

# The share of what is left of the budget, and the CPU seconds that one Jacobian may take.
_BUDGET_SHARE, _JACOBIAN_SECONDS = 0.5, 3.0
# A term must cut the validation loss by this share, and by this share of the motion itself, so
# that it is not kept for absorbing the integrator's error on near-perfect data.
_MIN_GAIN, _MIN_GAIN_OF_MOTION = 0.03, 3e-4
# A trial is dropped once a step leaves it short of this gain in its training loss.
_MIN_TRAINING_GAIN = 0.01
_TRIAL_STEPS = 5
# The validation loss over the training loss.
_OVERFITTED = 2.0


def select_terms(problem: FitProblem, estimate: Estimate) -> Estimate:
    """The validation blocks come from the problem's own runs, so no holdout is seen."""
    if not problem.selects_terms:
        return estimate
    whole = problem.objective(estimate.space, problem.residual(estimate.timestep))
    with problem.budget.share(_BUDGET_SHARE):
        train, validation = validation_split(
            problem.replayer, whole, estimate.active, _JACOBIAN_SECONDS
        )
        if not validation:
            return estimate
        objective = whole.on(train)
        if problem.loss == "robust":
            objective = problem.with_loss(objective, estimate.point)
        return _select(problem, objective, validation, estimate)


def _select(
    problem: FitProblem, objective: Objective, validation: list[Segment], initial: Estimate
) -> Estimate:
    fitted = least_squares(objective, initial.point, initial.active, "baseline")
    if not math.isfinite(fitted.value):
        return initial
    estimate, trials = initial.at(fitted.point), list[TermTrial]()
    score = objective.on(validation).value(fitted.point)
    terms = candidate_terms(problem.replayer, problem.builder.joints)
    for number, term in enumerate(terms):
        if score * _MIN_GAIN < 0.1 * _MIN_GAIN_OF_MOTION * problem.motion or problem.budget.ran_out:
            break
        richer = _with_term(problem, estimate, term, trials)
        if richer is None:
            continue
        problem.report(Progress("choose", number / len(terms), score))
        added = tuple(item.name for item in richer.space.dimensions[len(estimate.space) :])
        best = _fit_trial(replace(objective, space=richer.space), richer, fitted.value)
        if best is None:
            trials.append(TermTrial(term.name, added, score, None, kept=False))
            continue
        richer = richer.at(best.point)
        is_stable = (
            stable_timestep(problem.searcher, richer.vector, richer.timestep) == richer.timestep
        )
        new_score = best.objective.on(validation).value(best.point) if is_stable else math.inf
        unstable = math.isinf(new_score)
        kept = new_score < score - max(_MIN_GAIN * score, _MIN_GAIN_OF_MOTION * problem.motion)
        trials.append(
            TermTrial(term.name, added, score, None if unstable else new_score, kept, unstable)
        )
        if kept:
            estimate, fitted, score = _pruned(best.objective, richer, len(added)), best, new_score
    # A joint that hardly moves in the sample may have ended on a plateau that it cannot leave.
    is_overfitted = score > _OVERFITTED * fitted.value and not any(trial.kept for trial in trials)
    return replace(initial if is_overfitted else estimate, terms=tuple(trials))


def _with_term(
    problem: FitProblem, estimate: Estimate, term: Term, trials: list[TermTrial]
) -> Estimate | None:
    """None if the term does not apply here, or adds nothing that is not already free."""
    if term.requires and not any(trial.term == term.requires and trial.kept for trial in trials):
        return None
    taken = {index for item in estimate.space.dimensions for index in item.indices}
    added = problem.builder.dimensions(term.selections, taken, as_trial=True)
    if not added:
        return None
    space = Space([*estimate.space.dimensions, *added], estimate.space.base)
    point = np.concatenate([estimate.point, [item.start for item in added]])
    return replace(estimate, space=space, point=point)


def _fit_trial(objective: Objective, estimate: Estimate, to_beat: float) -> Iterate | None:
    """None if the term does not even help on the blocks that it is fitted on."""
    goal, last = (1 - _MIN_TRAINING_GAIN) * to_beat, None
    for number, state in enumerate(
        iterates(objective, estimate.point, estimate.active, _TRIAL_STEPS)
    ):
        # A term that starts switched on sets the fit back at first, so it gets a step more.
        is_catching_up = number == 1 and last and last.value > to_beat / (1 - _MIN_TRAINING_GAIN)
        last = state
        if number and state.value > goal and not is_catching_up:
            break
    return last if last is not None and last.value <= goal else None


def _pruned(objective: Objective, estimate: Estimate, added: int) -> Estimate:
    """Without the parts of a new term that do nothing, such as a centre of mass along its axis."""
    space, size = estimate.space, len(estimate.space)
    useless = insensitive_dimensions(objective, estimate.point, range(size - added, size)) or ()
    kept = [index for index in range(size) if index not in useless]
    return replace(estimate, space=space.subspace(kept), point=estimate.point[kept])
