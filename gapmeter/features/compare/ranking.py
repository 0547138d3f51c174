"""Ranks engines by RMSE, with paired intervals over independent units of evidence."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.compare.result import (
    CLEAR,
    DIVERGED,
    NEGLIGIBLE,
    UNCLEAR,
    Difference,
    Ranking,
    Standing,
    Transfer,
)
from gapmeter.metrics.scoring import NEGLIGIBLE_SHARE, NEGLIGIBLE_SIZE, finite

MIN_UNITS = 3
_RISK = 0.05
# Another engine's fit is far better if it leaves less than this share of the RMSE.
_FAR_BETTER = 0.9


def rank(squares: Mapping[str, Floats], samples: Floats, unit: str, evidence: str) -> Ranking:
    """`squares` has each engine's sum of squared errors by unit, infinite where it diverged."""
    rmse = {name: math.sqrt(own.sum() / samples.sum()) for name, own in squares.items()}
    names = sorted(rmse, key=rmse.__getitem__)
    risk = _RISK / max(math.comb(len(names), 2), 1)  # Bonferroni's correction.

    def difference(ahead: str, behind: str) -> Difference:
        if math.isinf(rmse[behind]):
            outcome = UNCLEAR if math.isinf(rmse[ahead]) else DIVERGED
            return Difference(ahead, behind, None, None, None, outcome)
        size = rmse[behind] - rmse[ahead]
        half = _half_width(squares[ahead], squares[behind], samples, risk)
        outcome = _outcome(size, half, max(NEGLIGIBLE_SHARE * rmse[ahead], NEGLIGIBLE_SIZE))
        return Difference(ahead, behind, size, finite(size - half), finite(size + half), outcome)

    pairs = tuple(difference(*pair) for pair in combinations(names, 2))
    wins = [pair for pair in pairs if pair.outcome in (CLEAR, DIVERGED)]
    order = tuple(
        Standing(name, 1 + sum(win.behind == name for win in wins), finite(rmse[name]))
        for name in names
    )
    beats_all = sum(win.ahead == names[0] for win in wins) == len(names) - 1 > 0
    return Ranking(unit, names[0] if beats_all else None, order, pairs, evidence, len(samples))


def overall_winner(rankings: Mapping[str, Ranking]) -> str | None:
    winner = next(iter(rankings.values())).winner
    standings = (standing for ranking in rankings.values() for standing in ranking.order)
    is_beaten = any(item.simulator == winner and item.rank > 1 for item in standings)
    return None if is_beaten else winner


def outfitted(transfer: Sequence[Transfer], part: str) -> dict[str, str]:
    """Each engine whose own fit is far from the best one in it, with the source of the best."""
    rmse: dict[str, dict[str, float]] = {}
    for cell in (cell for cell in transfer if not cell.refused):
        error = cell.parts[part].rmse
        rmse.setdefault(cell.run_in, {})[cell.fitted_in] = math.inf if error is None else error
    best = {name: min(by_fit, key=by_fit.__getitem__) for name, by_fit in rmse.items()}
    return {
        name: source
        for name, source in best.items()
        if rmse[name][source] + NEGLIGIBLE_SIZE < _FAR_BETTER * rmse[name][name]
    }


def _half_width(first: Floats, second: Floats, samples: Floats, risk: float) -> float:
    """By the jackknife, so that the interval is about the very RMSEs that the gaps report."""
    units = len(samples)
    if units < MIN_UNITS:
        return math.inf

    def without_each(squares: Floats) -> Floats:
        rmse: Floats = np.sqrt(np.maximum(squares.sum() - squares, 0) / (samples.sum() - samples))
        return rmse

    error = math.sqrt((units - 1) * np.var(without_each(second) - without_each(first)))
    from scipy.special import stdtrit  # Slow to import, and every command loads this module.

    return float(stdtrit(units - 1, 1 - risk / 2)) * error


def _outcome(size: float, half_width: float, negligible: float) -> str:
    if size > half_width:
        return CLEAR if size > negligible else NEGLIGIBLE
    reach = size if math.isinf(half_width) else size + half_width
    return NEGLIGIBLE if reach <= negligible else UNCLEAR
