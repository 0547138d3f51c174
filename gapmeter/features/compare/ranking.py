"""Ranks engines by RMSE, with paired intervals over independent units of evidence."""

import math
from collections.abc import Mapping, Sequence

from gapmeter.features.compare.result import Transfer
from gapmeter.metrics.ranking import (
    Ranking,
)
from gapmeter.metrics.scoring import NEGLIGIBLE_SIZE

# Another engine's fit is far better if it leaves less than this share of the RMSE.
_FAR_BETTER = 0.9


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
