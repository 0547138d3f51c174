"""A whole fit: define the problem, estimate, select terms, refine, and take the uncertainty.

Each stage takes a `FitProblem` and an `Estimate`, and returns a better estimate. What differs
between smooth runs and runs with contact is left to the problem's `Strategy`.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from gapmeter.core.progress import OnProgress, Progress
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.fit_provenance import check_one_kind_of_gain
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.acceptance import accept_if_better
from gapmeter.sysid.choices import Choice, SpaceBuilder, still_joints
from gapmeter.sysid.dry_friction import with_better_friction, with_sticking
from gapmeter.sysid.fitted_gains import target_baseline
from gapmeter.sysid.initial_estimate import screened_again
from gapmeter.sysid.learning.validation import with_learned_residual
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.problem import Estimate, FitProblem, single_threaded
from gapmeter.sysid.results import BeforeAfter, Fit
from gapmeter.sysid.splits import Split, split_holdout
from gapmeter.sysid.strategies import choose_strategy
from gapmeter.sysid.summary import summarize

# The share of a budget that the fit on a split may spend, before the refit on everything.
_SPLIT_SHARE = 0.7


@single_threaded()
def fit_parameters(
    train: Replayer,
    holdout: Replayer | None,
    start: Parameters,
    options: FitOptions,
    report: OnProgress,
) -> Fit:
    """The checkpoint is left for the caller to remove, once the result is safely stored."""
    began = time.monotonic()
    check_one_kind_of_gain(train, holdout)
    problem = with_sticking(define_problem(train, start, options, report))

    report(Progress("measure", 0.0))
    baseline = measure_gap(train, start, options.norm)
    problem = problem.begun(baseline.main.rmse)

    split = split_holdout(train) if holdout is None else None
    if split is None:
        estimate, unseen = estimate_parameters(problem), None
    else:
        estimate, unseen = _validate_and_refit(problem, split, start)
    estimate = problem.strategy.with_uncertainty(problem, estimate)
    problem, estimate = with_better_friction(problem, estimate, start)

    report(Progress("check", 0.0))
    outcome = accept_if_better(problem, estimate, start, baseline)
    if holdout is not None:
        unseen = _before_and_after(holdout, start, outcome.params, options.norm)
    fit = summarize(problem, outcome, unseen, split, time.monotonic() - began)
    if options.learn_residual:
        fit = with_learned_residual(fit, problem, holdout)
        fit = replace(fit, elapsed=time.monotonic() - began)
    return fit


def estimate_parameters(problem: FitProblem) -> Estimate:
    """The point estimate on all of the problem's runs."""
    problem.rebalance(problem.space.vector(problem.space.start))
    estimate = problem.strategy.start(problem)
    problem.rebalance(estimate.vector)
    estimate = problem.strategy.select(problem, estimate)
    problem.rebalance(estimate.vector, estimate.halvings)
    return problem.strategy.refine(problem, estimate, "polish")


def define_problem(
    train: Replayer, start: Parameters, options: FitOptions, report: OnProgress
) -> FitProblem:
    """A bad request ends here, before anything is simulated."""
    options.check_signal(train.options.signal)
    builder = SpaceBuilder(train, train.layout.resolve(start), options.choices)
    strategy = choose_strategy(train)
    return FitProblem(
        replayer=train,
        start=start,
        options=options,
        strategy=strategy,
        builder=builder,
        space=builder.space(),
        selects_terms=options.chooses_model and strategy.selects_terms,
        budget=options.new_budget(),
        report=report,
    )


def refit(train: Replayer, start: Parameters, choices: Sequence[Choice]) -> Parameters:
    """Refine the chosen parameters from `start`, with no search, further terms or intervals."""
    options = FitOptions(tuple(choices), search=False, choose_model=False)
    problem = define_problem(train, start, options, lambda _: None)
    with single_threaded():
        return problem.parameters(estimate_parameters(problem))


def _validate_and_refit(
    problem: FitProblem, split: Split, start: Parameters
) -> tuple[Estimate, BeforeAfter]:
    """Fit on one part, score that fit on the other, and then refit on everything."""
    robot = problem.replayer.robot
    with Replayer(robot, split.train, split.options) as train, problem.budget.share(_SPLIT_SHARE):
        estimate = estimate_parameters(problem.on(train, problem.start))
        is_stiller = (still_joints(train) != still_joints(problem.replayer)).any()
        has_more_to_fit = is_stiller or problem.builder.constants
    with Replayer(robot, split.holdout, split.options) as holdout:
        fitted = problem.parameters(estimate)
        unseen = _before_and_after(holdout, start, fitted, problem.options.norm)
    if has_more_to_fit:
        return estimate_parameters(problem), unseen
    return problem.strategy.refine(problem, screened_again(problem, estimate), "refit"), unseen


def _before_and_after(
    runs: Replayer, start: Parameters, fitted: Parameters, norm: str
) -> BeforeAfter:
    before, after = measure_gap(runs, start, norm), measure_gap(runs, fitted, norm, hindsight=True)
    return BeforeAfter(before, after, target_baseline(runs, before, after))
