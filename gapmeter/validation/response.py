"""How a position follows a target: the best of a bank of second-order lags, after a dead time.

Plain correlation will not do. Past its resonance a sound joint moves against its target.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.validation.filter_bank import BANK, FilteredTarget

# Dead times in seconds: all that are tried, and those that are tried first.
_ANY, _SHORT = (-1.0, 2.0), (-0.02, 0.08)
# A match among the short ones stands if it is this good, and this far from their ends.
_PLAIN_SHARE, _PLAIN_DEAD_TIME = 0.06, 0.05
_MAX_ROWS = 3000
# A periodic motion fits at many dead times, so one this long doubles a fit's cost.
_UNLIKELY_DEAD_TIME = 0.15


@dataclass(frozen=True)
class Match:
    """`unexplained` is the share of the position's variance that it leaves."""

    gain: float
    dead_time: float
    lag: float
    unexplained: float
    cost: float


@dataclass(frozen=True, eq=False)
class Response:
    """The best matches of one joint.

    Attributes:
        direct: The best match with a positive gain, and `reversed` with a negative one.
        timing: The best match of the speeds, in which friction does not pass for lag.
        errors: Position less filtered target, under `direct` at a gain of 1.
    """

    direct: Match
    reversed: Match
    timing: Match
    errors: Floats


class Responses:
    """Fits the joints of one run. Those on the same command share its filtering."""

    def __init__(self) -> None:
        self._filtered: dict[tuple[bytes, bytes], FilteredTarget] = {}

    def fit(self, position: Floats, target: Floats, valid: Flags, step: float) -> Response:
        rows = busiest(target, valid)
        position, target, valid = position[rows], target[rows], valid[rows]
        if (key := (target.tobytes(), valid.tobytes())) not in self._filtered:
            shifts = _shifts(_SHORT, len(target), step)
            self._filtered[key] = FilteredTarget(target, valid, step, shifts)
        response = _response(position, self._filtered[key], valid, step)
        if _is_plain(response.direct) and _is_plain(response.timing):
            return response
        filtered = FilteredTarget(target, valid, step, _shifts(_ANY, len(target), step))
        return _response(position, filtered, valid, step)


def _is_plain(match: Match) -> bool:
    return match.unexplained < _PLAIN_SHARE and 0 <= match.dead_time <= _PLAIN_DEAD_TIME


def _shifts(dead_times: tuple[float, float], rows: int, step: float) -> Ints:
    early, late = (max(round(abs(seconds) / step), 1) for seconds in dead_times)
    return np.arange(-min(early, rows // 8), min(late, rows // 4) + 1)


def _response(position: Floats, target: FilteredTarget, valid: Flags, step: float) -> Response:
    shifts, (fits, by_speed) = target.shifts, zip(*target.explain(position), strict=True)
    direct, filter_index, shift = _best(*fits, shifts, step, sign=1)
    return Response(
        direct,
        _best(*fits, shifts, step, sign=-1)[0],
        _best(*by_speed, shifts, step, sign=1, unlikely=_UNLIKELY_DEAD_TIME * 6)[0],
        (position - target.at(filter_index, shift))[valid],
    )


def busiest(target: Floats, valid: Flags) -> slice:
    if len(target) <= _MAX_ROWS:
        return slice(None)
    travel = np.cumsum((np.abs(np.diff(target, prepend=target[0])) + 1e-9) * valid)
    start = int(np.argmax(travel[_MAX_ROWS:] - travel[:-_MAX_ROWS]))
    start = max(start - _MAX_ROWS // 100, 0)  # A step at the very edge would be lost.
    return slice(start, start + _MAX_ROWS)


def _best(
    gains: Floats,
    unexplained: Floats,
    shifts: Ints,
    step: float,
    sign: int,
    unlikely: float = _UNLIKELY_DEAD_TIME,
) -> tuple[Match, int, int]:
    unexplained = np.where(sign * gains > 0, unexplained, 1.0)
    costs = (unexplained + 0.003) * _penalties(int(shifts[0]), int(shifts[-1]), step, unlikely)
    row, column = divmod(int(costs.argmin()), len(shifts))
    gain, left, cost = (float(table[row, column]) for table in (gains, unexplained, costs))
    shift = int(shifts[column])
    return Match(gain, shift * step, float(BANK[row, 0]), left, cost), row, shift


@lru_cache(maxsize=4)
def _penalties(first: int, last: int, step: float, unlikely: float) -> Floats:
    """(filters, shifts). The plainest explanation is the likeliest."""
    dead_times = np.arange(first, last + 1) * step
    penalties: Floats = 1 + np.abs(dead_times) / unlikely + BANK[:, :1]
    penalties *= np.where(dead_times < -step, 1.5, 1) * (1 + 10 * BANK[:, 1:])
    return penalties
