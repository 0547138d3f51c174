"""Stepwise selection of the fewest and cheapest terms that explain the runs.

Each round screens every way to add, drop or swap a term by its linearised gain, and refits only the
promising ones. A model's score is the logarithm of its cross-validated loss, plus its terms' costs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.simulators.parameters.sticking import STICKING
from gapmeter.sysid.optimizers.least_squares import least_squares
from gapmeter.sysid.priors import SAMPLES_A_JOINT
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.residuals.trajectories import stable_timestep
from gapmeter.sysid.results import TermTrial
from gapmeter.sysid.selection import leaps
from gapmeter.sysid.selection.screening import ModelFit, Screening, dimensions_of, optimism
from gapmeter.sysid.selection.start_states import corrected_starts
from gapmeter.sysid.selection.terms import (
    Model,
    Term,
    further_terms,
    halvings,
    is_allowed,
    plain_terms,
    step_terms,
    without,
)
from gapmeter.sysid.space import Dimension, Space
from gapmeter.sysid.windows import affordable_sample

# The share of what is left of the budget, and the CPU seconds that one screening may take.
_BUDGET_SHARE, _SCREENING_SECONDS = 0.8, 1.5
# Under this share of the motion a loss counts linearly, so that a term is not kept for absorbing
# the integrator's error on near-perfect data.
_SMALL_LOSS = 0.01
# A term that is not linear is screened at one trial value, which shows only part of its gain. So
# it is refitted if it promises this much, whatever its cost.
_NONLINEAR_COST = 0.012
# The moves of a round that are cross-validated, and the steps of a refit.
_SHORTLIST, _STEPS = 6, 12
# A refit may have far to go. Differences this many times as long see past the kinks of friction.
_COARSE = 4
# A term that failed its refit is tried again once the loss has fallen to this share.
_RETRY = 0.7
# A large gain is predicted only roughly. So up to this many terms are refitted and compared, if
# they promise this gain in the score, and this share of the best one's.
_RIVALS, _CLEAR_GAIN, _CLOSE = 3, 0.3, 0.7
# Corrected start states are used if they leave this share of the loss.
_WORTH_CORRECTING = 0.98


def select_terms(problem: FitProblem, estimate: Estimate) -> Estimate:
    """The validation blocks come from the problem's own runs, so no holdout is seen."""
    if not problem.selects_terms:
        return estimate
    with problem.budget.share(_BUDGET_SHARE):
        return replace(_Selection(problem, estimate).run(), is_cut_short=problem.budget.ran_out)


class _Selection:
    def __init__(self, problem: FitProblem, initial: Estimate) -> None:
        self._problem, self._initial, self._base = problem, initial, initial.space.base
        dimensions = list(initial.space.dimensions)
        self._plain = plain_terms(dimensions[place] for place in initial.active)
        self._terms = self._plain + further_terms(problem.replayer, problem.builder, dimensions)
        self._replays = problem.strategy.simulates and problem.stand_in is None
        if self._replays and not (problem.replayer.options.timestep or problem.start.timestep):
            self._terms += step_terms()
        every = Space(dimensions_of(term for term in self._terms if not term.requires), self._base)
        whole = problem.objective(every, problem.residual(initial.timestep))
        sample = affordable_sample(problem.replayer, whole, range(len(every)), _SCREENING_SECONDS)
        self._measured_starts = sample
        self._sample = problem.objective(initial.space, whole.residual.on(sample))
        if problem.loss == "robust":
            self._sample = problem.with_loss(self._sample, initial.point)
        self._tried: set[Model] = set()
        self._leaps: set[Model] = set()
        # By term: the loss of the model that it was added to, and the loss with it.
        self._failed: dict[Term, tuple[float, float]] = {}

    def run(self) -> Estimate:
        plain, problem = frozenset(self._plain), self._problem
        start = Space(dimensions_of(plain), self._base).nearest_point(self._initial.vector)
        fit = self._refit(plain, [start], "baseline")
        if fit is None:
            return self._initial
        while True:
            fit = self._with_corrected_starts(fit)
            terms = [term for term in self._terms if is_allowed(term, fit.model)]
            screening = Screening(fit, terms, self._base)
            if not problem.budget.allows(screening.differences.evaluations):
                return self._as_estimate(fit)
            screening.measure()
            # A term that can mimic many others would hide the cheap explanation, if tried first.
            early = [term for term in terms if not term.is_last_resort]
            better = self._improved(fit, screening, early) or self._improved(fit, screening, terms)
            if (better := better or self._leapt(fit, screening, terms)) is None:
                return self._with_evidence(self._as_estimate(fit), fit, screening, terms)
            fit = better

    def _with_corrected_starts(self, fit: ModelFit) -> ModelFit:
        problem, residual = self._problem, fit.objective.residual
        scored = problem.replayer.scored & self._replays
        if not (scored.any() and problem.budget.allows(3 + 2 * len(scored))):
            return fit
        measured = replace(fit.objective, residual=residual.on(self._measured_starts))
        segments = corrected_starts(problem.replayer, measured, fit.point)
        corrected = fit.objective.on(segments)
        if not corrected.value(fit.point) < _WORTH_CORRECTING * fit.objective.value(fit.point):
            return fit
        self._sample, self._tried = self._sample.on(segments), set()
        return self._refit(fit.model, [fit.point], "choose") or replace(fit, objective=corrected)

    def _improved(self, fit: ModelFit, screening: Screening, terms: list[Term]) -> ModelFit | None:
        """The first model that passes its refit, or the best of those that promised as much."""
        best, needed, seen = fit, 0.0, set[Model]()
        for model, gain in self._promising(fit, screening, terms):
            added = model - fit.model
            if best is not fit and (gain < needed or len(seen) >= _RIVALS):
                break
            is_repeat = model in self._tried or (best is not fit and added in seen)
            if is_repeat or any(self._has_failed(term, fit) for term in added):
                continue
            self._problem.report(Progress("choose", 1 - 4 / (3 + len(self._tried)), fit.loss))
            trial = self._refit(model, screening.start(model), "choose")
            if trial is None and self._problem.budget.ran_out:
                break  # That says nothing of the term.
            if trial and self._beats(trial, fit):
                needed = needed or max(_CLOSE * gain, _CLEAR_GAIN)
                seen.add(added)
                best = trial if self._beats(trial, best) else best
            elif model >= fit.model:
                self._failed |= dict.fromkeys(added, (fit.loss, trial.loss if trial else math.inf))
        return None if best is fit else best

    def _leapt(self, fit: ModelFit, screening: Screening, terms: list[Term]) -> ModelFit | None:
        is_clean = fit.loss < _SMALL_LOSS * self._problem.motion
        for model, starts in chain(
            leaps.without_masses(fit, screening),
            leaps.as_strength(fit, screening, terms),
            leaps.with_limited_integral(self._problem.replayer, fit, terms),
            leaps.at_exact_rate(fit, terms, is_clean),
        ):
            if model not in self._leaps:
                self._leaps.add(model)
                trial = self._refit(model, starts, "choose")
                if trial and self._beats(trial := self._slimmed(trial, fit), fit):
                    return trial
        return None

    def _slimmed(self, trial: ModelFit, fit: ModelFit) -> ModelFit:
        """A leap that frees all the plain terms must not lose for those that it does not need."""
        is_padded = any(term.is_plain for term in trial.model - fit.model)
        at_best = replace(trial, model=trial.model.difference(self._plain))
        if not is_padded or self._beats(trial, fit) or not self._beats(at_best, fit):
            return trial
        screening = Screening(trial, [x for x in self._terms if x in trial.model], self._base)
        if not self._problem.budget.allows(screening.differences.evaluations):
            return trial
        screening.measure()
        model = _pruned(trial.model, lambda own: self._score(own, screening.loss(own)))
        return self._refit(model, screening.start(model), "choose") or trial

    def _has_failed(self, term: Term, fit: ModelFit) -> bool:
        return term in self._failed and fit.loss > _RETRY * self._failed[term][0]

    def _promising(
        self, fit: ModelFit, screening: Screening, terms: list[Term]
    ) -> list[tuple[Model, float]]:
        """The models that are predicted to beat the fit's, and by how much, the best first."""
        now = fit.model

        def predicted(loss: Callable[[Model], float], model: Model) -> float:
            untried = (term for term in model - now if not term.is_linear)
            discount = math.fsum(max(term.cost - _NONLINEAR_COST, 0) for term in untried)
            return self._score(model, loss(model)) - discount

        rough = partial(predicted, screening.rough_loss)
        validated = partial(predicted, screening.loss)
        absent = [term for term in terms if term not in now and not self._has_failed(term, fit)]
        additions = sorted((now | {term} for term in absent), key=rough)
        # A term that gains nothing here may still stand in for a costlier one.
        costly = [term for term in terms if term in now and _is_further(term)]
        swaps = sorted((without(m, term) for m in additions for term in costly), key=rough)
        shortlist = [now, *additions[:_SHORTLIST], *swaps[: _SHORTLIST // 2]]
        # Next to a large gain, the prediction is too rough to say which small terms can go.
        pruned = [_pruned(own, rough) for own in shortlist if rough(now) - rough(own) < _CLEAR_GAIN]
        moves = [*pruned, *shortlist, *_drops(now)]
        moves = [model for model in dict.fromkeys(moves) if validated(model) < validated(now)]
        return [(own, validated(now) - validated(own)) for own in sorted(moves, key=validated)]

    def _beats(self, trial: ModelFit, fit: ModelFit) -> bool:
        return self._score(trial.model, trial.loss) < self._score(fit.model, fit.loss)

    def _score(self, model: Model, loss: float) -> float:
        share = loss / (_SMALL_LOSS * self._problem.motion)
        return (math.log(share) if share > 1 else share - 1) + math.fsum(t.cost for t in model)

    def _refit(self, model: Model, starts: Sequence[Floats], stage: str) -> ModelFit | None:
        """From the best of the starts. None if it is too stiff to step, or the budget ran out."""
        self._tried.add(model)
        problem, space = self._problem, Space(dimensions_of(model), self._base)
        points = space.clip(np.array(starts))
        point, step = points[-1], math.inf
        if not problem.budget.allows(len(points)):
            return None
        while (needed := self._timestep(space.vector(point)) / 2 ** halvings(model)) < step:
            residual = problem.residual(step := needed).on(self._sample.residual.segments)
            if not residual.is_feasible(space.vector(point)):
                return None
            objective = replace(self._sample, space=space, residual=residual, pooled_at=point)
            point = points[objective.values(points).argmin()]
            coarse = replace(objective, difference_step=_COARSE * objective.difference_step)
            last = least_squares(coarse, point, range(len(space)), stage, _STEPS)
            point, points = last.point, last.point[None]
        value = last.value if len(space) else objective.value(point)
        if not math.isfinite(value):
            return None
        loss = value / float(objective.prior.penalty(point[None])[0])
        loss *= optimism(objective, point, last.equations) if last.equations else 1
        return ModelFit(model, objective, point, step, loss)

    def _timestep(self, vector: Floats) -> float:
        return stable_timestep(self._problem.searcher, vector, self._problem.start.timestep)

    def _as_estimate(self, fit: ModelFit) -> Estimate:
        """The dimensions that the fit began with come first, in their order."""
        initial, vector, layout = self._initial, fit.vector, self._problem.replayer.layout
        idle = [initial.space.dimensions[place] for place in initial.insensitive]
        sticking, base = layout.index[STICKING], self._base.copy()
        kept = [item for item in fit.objective.space.dimensions if item.indices != (sticking,)]
        first = [item for item in initial.space.dimensions if item in kept or item in idle]
        base[sticking] = vector[sticking]
        space = Space([*first, *(item for item in kept if item not in first)], base)
        return replace(
            initial.at(space.nearest_point(vector)),
            space=space,
            insensitive=tuple(map(space.dimensions.index, idle)),
            timestep=fit.timestep,
            halvings=halvings(fit.model),
            held=dict.fromkeys(item for item in initial.space.dimensions if item not in first),
        )

    def _with_evidence(
        self, estimate: Estimate, fit: ModelFit, screening: Screening, terms: list[Term]
    ) -> Estimate:
        """With the loss with and without each term, and intervals for those left out."""
        trials, held = dict[Term, TermTrial](), dict(estimate.held)
        left_out: dict[Dimension, tuple[float, float]] = {}
        samples = fit.objective.residual.independent_samples
        # What a further term would take up is mostly the model's error, which repeats.
        repeated = min(samples, SAMPLES_A_JOINT * fit.objective.joints)
        for term in terms:
            before = after = fit.loss
            if term in fit.model:
                before = screening.loss(without(fit.model, term))
            elif term in self._failed:
                after *= self._failed[term][1] / self._failed[term][0]
            else:
                after = screening.loss(fit.model | {term})
            kept, unstable = term in fit.model, math.isinf(after)
            shown = after if kept or after < before else None
            trials[term] = TermTrial(term.label, term.parameters, before, shown, kept, unstable)
            if term.is_plain and not kept:
                held |= screening.intervals(term, samples)
            elif term.dimensions and term.is_linear and not kept:
                left_out |= screening.intervals(term, repeated)
        # Of the terms that exist for each link or joint, only the best is worth listing.
        by_loss = sorted(terms, key=lambda term: trials[term].after or math.inf, reverse=True)
        listed = {*{term.name: term for term in by_loss}.values(), *fit.model}
        return replace(
            estimate,
            terms=tuple(trials[term] for term in terms if term in listed and _is_further(term)),
            plain_terms=tuple(trials[term] for term in self._plain),
            held=held,
            left_out=left_out,
            shifts={
                x: screening.shifts(x, self._plain)
                for x in terms
                if x in fit.model and x.dimensions
            },
            step_errors=screening.step_errors(),
        )


def _is_further(term: Term) -> bool:
    return not (term.is_plain or term.is_setting)


def _drops(model: Model) -> list[Model]:
    """In a fixed order, which a set of terms lacks."""
    return [without(model, term) for term in sorted(model, key=lambda x: x.label) if term.can_go]


def _pruned(model: Model, score: Callable[[Model], float]) -> Model:
    while (best := min([model, *_drops(model)], key=score)) != model:
        model = best
    return model
