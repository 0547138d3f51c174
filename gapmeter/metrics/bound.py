"""A distribution-free bound on the next run's Δ, by split conformal prediction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from gapmeter.core.names import count
from gapmeter.metrics.results import Bound, Gap
from gapmeter.metrics.scoring import finite
from gapmeter.playback.aligned_run import TIME_SLACK

COVERAGE = 0.9

_ASSUMPTIONS = (
    "the next run is exchangeable with these: the same robot, and motions and loads drawn alike",
    "none of these runs was used to fit the parameters or to choose the model",
    "the coverage is an average over sets of runs like this one",
)


def conformal_rank(runs: int, coverage: float) -> int:
    """The score of this rank, counted up from the smallest, is the bound."""
    return math.ceil((runs + 1) * _exact(coverage))


def min_runs(coverage: float) -> int:
    share = _exact(coverage)
    return math.ceil(share / (1 - share))


def conformal_bound(scores: Sequence[float], coverage: float) -> float:
    """Infinite if the scores are too few."""
    rank = conformal_rank(len(scores), coverage)
    return sorted(scores)[rank - 1] if rank <= len(scores) else math.inf


def with_bound(gap: Gap, coverage: float = COVERAGE) -> Gap:
    parts = {name: replace(part, bound=_bound(part, coverage)) for name, part in gap.parts.items()}
    by_part = {name: part.bound for name, part in parts.items() if part.bound}
    return replace(gap, parts=parts, bound=replace(_bound(gap.leading, coverage), parts=by_part))


def without_bound(gap: Gap) -> Gap:
    """For runs that the parameters were fitted on, which say too little of the next one."""
    parts = {name: replace(part, bound=None) for name, part in gap.parts.items()}
    return replace(gap, parts=parts, bound=None)


def _bound(gap: Gap, coverage: float) -> Bound:
    scored = [run for run in gap.runs if run.is_scored]
    asked = gap.options.get("horizon")
    whole_runs = not gap.windows and (asked is None or asked != gap.horizon)
    # A run that ends before the horizon would flatter it, unless it has diverged by then.
    counted = [
        run
        for run in scored
        if whole_runs or run.delta is None or run.duration >= gap.horizon - TIME_SLACK
    ]
    scores = [math.inf if run.delta is None else run.delta for run in counted]
    assumptions = list(_ASSUMPTIONS)
    durations = [run.duration for run in counted] or [0.0]
    if whole_runs or gap.windows:
        least, most = f"{min(durations):.3g}", f"{max(durations):.3g}"
        length = most if least == most else f"{least} to {most}"
        score = "its worst window" if gap.windows else "its whole length"
        assumptions.append(f"each run is scored by {score}, and the next lasts alike ({length} s)")
    if short := len(scored) - len(counted):
        assumptions.append(f"the next run reaches the horizon; left out: {count(short, 'run')}")
    return Bound(
        coverage=float(coverage),
        delta=finite(conformal_bound(scores, coverage)),
        unit=gap.unit,
        horizon=gap.horizon,
        whole_runs=whole_runs,
        runs=len(scores),
        rank=conformal_rank(len(scores), coverage),
        diverged=scores.count(math.inf),
        more_runs_needed=max(min_runs(coverage) - len(scores), 0),
        assumptions=tuple(assumptions),
    )


def _exact(coverage: float) -> Fraction:
    """The decimal that was typed: in floats, 25 × 0.28 is over 7."""
    return Fraction(str(coverage))
