"""The ways to fit: for smooth dynamics, for torques alone, and two for runs with contact.

An impact sends a body another way at the least change of a parameter. The loss is then rough at
every scale, and short differences show mostly that roughness.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.sysid.contact import stages
from gapmeter.sysid.initial_estimate import initial_estimate
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.least_squares import Iterate
from gapmeter.sysid.optimizers.response_surface import MAX_DIMENSIONS, design_size, minimize_surface
from gapmeter.sysid.priors import SAMPLES_A_JOINT
from gapmeter.sysid.problem import Estimate, FitProblem
from gapmeter.sysid.refinement import refine_locally
from gapmeter.sysid.selection.stepwise import select_terms
from gapmeter.sysid.uncertainty import jackknife_uncertainty
from gapmeter.sysid.windows import SEARCH_WINDOWS, short_windows, subsample

# One impact says little, so up to this many times the windows are taken, within these CPU seconds.
_CONTACT_WINDOW_FACTOR, _CONTACT_WINDOW_SECONDS = 4, 0.6
# Before the global search, the errors are expected to shrink to this share.
_EXPECTED_SHRINKAGE = 0.25
# The CPU seconds that the replays for the last response surface may take.
_SURFACE_SECONDS = 200.0


class Strategy(ABC):
    """The parts of the method that depend on how smooth the loss is.

    Attributes:
        difference_step: For finite differences, in unit coordinates.
        selects_terms: Whether a validation loss can tell which further terms help.
        tries_sticking: Whether a free dry friction is searched as one that sticks.
        simulates: If not, there is no basin to search for, and no start state or time step.
        observes: Whether a window's start depends on the values, as in the gaps and in no residual.
        interval_note: What to tell the user if the fit has no intervals.
    """

    difference_step: float
    selects_terms: bool
    tries_sticking: bool
    simulates = True
    observes = False
    interval_note: str | None = None

    def start(self, problem: FitProblem) -> Estimate:
        """A point in the basin of the best one."""
        return initial_estimate(problem)

    def select(self, problem: FitProblem, estimate: Estimate) -> Estimate:
        """With the terms that the runs call for."""
        return select_terms(problem, estimate)

    @abstractmethod
    def sample_windows(self, replayer: Replayer, count: int, stretch: int = 1) -> list[Segment]:
        """About that many short windows, which stand in for the runs in a global search."""

    @abstractmethod
    def for_search(self, problem: FitProblem, rmse: Objective, point: Floats) -> Objective:
        """What the global search from `point` minimises."""

    @abstractmethod
    def refine(self, problem: FitProblem, estimate: Estimate, stage: str) -> Estimate:
        """The best point on all the runs. Progress is reported under the name `stage`."""

    @abstractmethod
    def with_uncertainty(self, problem: FitProblem, estimate: Estimate) -> Estimate:
        """The estimate with its intervals, if they can be had."""


class Smooth(Strategy):
    """Levenberg-Marquardt, with intervals from a jackknife of its Jacobian."""

    # About 1% of a value, which steps over the small kinks of dry friction.
    difference_step = 2e-3
    selects_terms = True
    tries_sticking = True

    def sample_windows(self, replayer: Replayer, count: int, stretch: int = 1) -> list[Segment]:
        return subsample(replayer, short_windows(replayer, stretch), count)

    def for_search(self, problem: FitProblem, rmse: Objective, point: Floats) -> Objective:
        return rmse

    def refine(self, problem: FitProblem, estimate: Estimate, stage: str) -> Estimate:
        return refine_locally(problem, estimate, stage)

    def with_uncertainty(self, problem: FitProblem, estimate: Estimate) -> Estimate:
        if not estimate.active:
            return estimate
        solution, point = estimate.solution, estimate.point
        if solution is None:
            residual = problem.residual(problem.timestep(estimate.vector, estimate.halvings))
            objective = problem.with_loss(problem.objective(estimate.space, residual, point), point)
            solution = Iterate(objective, point)
        uncertainty = jackknife_uncertainty(problem.replayer, solution, estimate.active)
        return replace(estimate, uncertainty=uncertainty)


class Regression(Smooth):
    """The torques are linear in nearly all the parameters, so least squares needs no search."""

    difference_step = 1e-5
    simulates = False


class Impacts(Strategy):
    """For bodies with no joints: a quadratic response surface, and a bootstrap of that.

    With too many parameters for a surface, it is Levenberg-Marquardt with long differences.
    """

    difference_step = 0.02
    selects_terms = False  # Chance would decide which terms seem to help.
    tries_sticking = False
    interval_note = (
        f"under contact, intervals need at most {MAX_DIMENSIONS} free parameters and several runs "
        "or windows"
    )

    def sample_windows(self, replayer: Replayer, count: int, stretch: int = 1) -> list[Segment]:
        windows = short_windows(replayer, stretch)
        steps = np.mean([window.duration for window in windows]) / replayer.mechanism.timestep
        affordable = _CONTACT_WINDOW_SECONDS / replayer.cost(float(steps))
        count = int(np.clip(affordable, count, count * _CONTACT_WINDOW_FACTOR))
        return subsample(replayer, windows, count)

    def for_search(self, problem: FitProblem, rmse: Objective, point: Floats) -> Objective:
        is_robust = problem.loss == "robust"
        return problem.with_loss(rmse, point, _EXPECTED_SHRINKAGE) if is_robust else rmse

    def refine(self, problem: FitProblem, estimate: Estimate, stage: str) -> Estimate:
        active, options = estimate.active, problem.options
        if not (options.polish and 0 < len(active) <= MAX_DIMENSIONS and problem.loss != "delta"):
            return refine_locally(problem, estimate, stage)
        whole = problem.trajectories(problem.timestep(estimate.vector, estimate.halvings))
        sample = self.sample_windows(problem.searcher, SEARCH_WINDOWS)
        share = _SURFACE_SECONDS / (design_size(len(active)) * whole.cost())
        count = max(int(share * len(whole.segments)), len(sample))
        residual = whole.on(subsample(problem.searcher, whole.segments, count))
        objective = problem.with_loss(problem.objective(estimate.space, residual), estimate.point)
        point, uncertainty = minimize_surface(
            objective, sample, estimate.point, active, options.seed
        )
        return replace(estimate.at(point), timestep=whole.timestep, uncertainty=uncertainty)

    def with_uncertainty(self, problem: FitProblem, estimate: Estimate) -> Estimate:
        """Only the surface gives any. A Jacobian through impacts would give false confidence."""
        return estimate


class Contact(Impacts):
    """Gauss-Newton on long differences, for a robot whose joints hold it to its log."""

    selects_terms = True
    observes = True
    interval_note = "under contact, intervals need least squares and several seconds of runs"

    def start(self, problem: FitProblem) -> Estimate:
        return stages.coarse_estimate(problem) if problem.options.polish else super().start(problem)

    def select(self, problem: FitProblem, estimate: Estimate) -> Estimate:
        return stages.selected(problem, estimate)

    def refine(self, problem: FitProblem, estimate: Estimate, stage: str) -> Estimate:
        if problem.options.polish:
            return stages.refined(problem, estimate, stage)
        return refine_locally(problem, estimate, stage)

    def with_uncertainty(self, problem: FitProblem, estimate: Estimate) -> Estimate:
        """A gait repeats, and so do the model's errors in it. No jackknife would see those."""
        if not (estimate.slopes and estimate.active):  # Short differences would mislead.
            return estimate
        point = estimate.point
        solution = Iterate(
            stages.linear_objective(problem, estimate.slopes, estimate.space, point), point
        )
        samples = SAMPLES_A_JOINT * int(problem.replayer.scored.sum())
        found = jackknife_uncertainty(problem.replayer, solution, estimate.active, samples)
        return replace(estimate, uncertainty=found)


def choose_strategy(replayer: Replayer) -> Strategy:
    if replayer.options.signal == TORQUE:
        return Regression()
    if not replayer.has_contact:
        return Smooth()
    return Contact() if replayer.scored.any() else Impacts()
