"""A whole fit: measure, minimise on the train runs alone, and measure again."""

import math
import time
from collections.abc import Sequence

from gapmeter.metrics.measure import measure_gap
from gapmeter.metrics.results import Gap
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.parameters import Parameters
from gapmeter.sysid.budget import OnProgress, Progress
from gapmeter.sysid.choices import Choice, build_space
from gapmeter.sysid.findings import describe_parameters, parameter_notes
from gapmeter.sysid.results import BeforeAfter, Fit
from gapmeter.sysid.stages import Plan, minimise


def fit_parameters(
    train: Replayer,
    holdout: Replayer | None,
    start: Parameters,
    choices: Sequence[Choice],
    plan: Plan,
    norm: str,
    report: OnProgress,
) -> Fit:
    began, layout = time.monotonic(), train.layout
    space = build_space(train, layout.resolve(start), choices)
    report(Progress("measure", 0.0))
    before = measure_gap(train, start, norm)
    outcome = minimise(train, space, plan, report)

    report(Progress("check", 0.0))
    vector = space.vector(outcome.point)
    moved: dict[str, float] = {}
    for place, dimension in enumerate(space.dimensions):
        if place not in outcome.idle:
            moved |= {layout.parameters[i].name: float(vector[i]) for i in dimension.indices}
    fitted = Parameters({**start.values, **moved}, outcome.timestep, "fitted parameters")
    after = measure_gap(train, fitted, norm)
    improved = bool(moved) and _pooled_error(after) < _pooled_error(before)
    if not improved:
        fitted, after = Parameters(start.values, before.timestep), before
    parameters = describe_parameters(layout, space, layout.resolve(fitted), outcome.idle)

    unseen = None
    if holdout is not None:
        report(Progress("check", 0.3))
        unseen = BeforeAfter(measure_gap(holdout, start, norm), measure_gap(holdout, fitted, norm))
    notes = [*after.notes, *(unseen.after.notes if unseen else ()), *parameter_notes(parameters)]
    if outcome.ran_out:
        notes.append("the budget ran out before the fit had settled")
    if not improved:
        notes.append("nothing tried was better than the start, so the start is returned")
    if unseen is None:
        notes.append("no --holdout was given, so nothing shows that the fit holds on other runs")
    return Fit(
        train=BeforeAfter(before, after),
        holdout=unseen,
        parameters=parameters,
        params=fitted,
        improved=improved,
        seed=plan.seed,
        evaluations=outcome.evaluations,
        seconds=time.monotonic() - began,
        notes=tuple(dict.fromkeys(notes)),
    )


def refit(train: Replayer, start: Parameters, choices: Sequence[Choice]) -> Parameters:
    """Polish the chosen parameters from `start`, with no search, model choice or intervals."""
    plan = Plan(search=False)
    return fit_parameters(train, None, start, choices, plan, "l2", lambda _: None).params


def _pooled_error(gap: Gap) -> float:
    """What the search minimises. It is the gap's RMSE unless radians and metres are mixed."""
    if gap.rmse is None:
        return math.inf
    if gap.sliders is None or gap.sliders.rmse is None:
        return gap.rmse
    sliders = len(gap.joints) - len(gap.channels)
    squares = len(gap.channels) * gap.rmse**2 + sliders * gap.sliders.rmse**2
    return math.sqrt(squares / len(gap.joints))
