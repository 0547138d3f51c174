"""How a position follows a target: the best of a bank of second-order lags, after a dead time.

Plain correlation will not do. Past its resonance a sound joint moves against its target.
"""

from dataclasses import dataclass

import numpy as np

from gapmeter.arrays import Flags, Floats, Ints
from gapmeter.checks.series import stretches

_LAGS = (0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.14, 0.2, 0.28, 0.4)
_DAMPING_RATIOS = (0.1, 0.2, 0.35, 0.6, 1.0, np.inf)
# Each filter is 1 / (1 + lag s + inertia s²).
_BANK = np.array([(0, 0), *((lag, (lag / 2 / z) ** 2) for lag in _LAGS for z in _DAMPING_RATIOS)])
_EARLIEST, _LATEST = -1.0, 2.0
_MOST_ROWS = 3000
_SETTLE_SECONDS = 3.0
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


def fit_response(position: Floats, target: Floats, valid: Flags, step: float) -> Response:
    rows = _busiest(target, valid)
    position, target, valid = position[rows], target[rows], valid[rows]
    shifts = np.arange(
        -min(round(-_EARLIEST / step), len(target) // 8),
        min(round(_LATEST / step), len(target) // 4) + 1,
    )
    filtered = _filtered(target, step, -shifts[0], shifts[-1])
    gains, unexplained = _regress(position, filtered, valid, shifts)
    direct, bank_row, shift = _best(gains, unexplained, shifts, step, sign=1)
    reverse = _best(gains, unexplained, shifts, step, sign=-1)[0]
    start = shifts[-1] - shift
    errors = (position - filtered[bank_row, start : start + len(position)])[valid]

    span = min(3, len(position) - 1)
    speeds = position[span:] - position[:-span], filtered[:, span:] - filtered[:, :-span]
    by_speed = _regress(*speeds, valid[span:] & valid[:-span], shifts)
    return Response(
        direct,
        reverse,
        _best(*by_speed, shifts, step, sign=1, doubt=_UNLIKELY_DEAD_TIME * 6)[0],
        errors,
    )


def _busiest(target: Floats, valid: Flags) -> slice:
    if len(target) <= _MOST_ROWS:
        return slice(None)
    travel = np.cumsum((np.abs(np.diff(target, prepend=target[0])) + 1e-9) * valid)
    start = int(np.argmax(travel[_MOST_ROWS:] - travel[:-_MOST_ROWS]))
    start = max(start - _MOST_ROWS // 100, 0)  # A step at the very edge would be lost.
    return slice(start, start + _MOST_ROWS)


def _filtered(target: Floats, step: float, after: int, before: int) -> Floats:
    """(filters, before + rows + after), from rest at the first target."""
    from scipy.fft import irfft, next_fast_len, rfft

    settle = min(round(_SETTLE_SECONDS / step), _MOST_ROWS)
    padded = np.pad(target - target[0], (before, after + 1), mode="edge")
    size = next_fast_len(len(padded) + settle, real=True)
    s = 2j * np.pi * np.fft.rfftfreq(size, step)
    response = 1 / (1 + _BANK[:, :1] * s + _BANK[:, 1:] * s**2)
    filtered: Floats = irfft(rfft(padded, size) * response, size)[:, : len(padded) - 1]
    return filtered + float(target[0])


def _regress(
    position: Floats, filtered: Floats, valid: Flags, shifts: Ints
) -> tuple[Floats, Floats]:
    """Slope and unexplained share over the valid rows, each (filters, shifts)."""
    from scipy.fft import irfft, next_fast_len, rfft

    size, count = next_fast_len(filtered.shape[1], real=True), max(int(valid.sum()), 1)
    centred = (position - position[valid].sum() / count) * valid
    filtered = filtered - filtered.mean()
    spectrum = rfft(filtered, size)
    covariance = irfft(spectrum * np.conj(rfft(centred, size)), size)[:, shifts[-1] - shifts]
    variance = _sums(filtered**2, valid, shifts) - _sums(filtered, valid, shifts) ** 2 / count
    variance = np.maximum(variance, 1e-9 * np.abs(variance).max() + 1e-100)
    explained = covariance**2 / variance / max(float(centred @ centred), 1e-100)
    return covariance / variance, np.clip(1 - explained, 0, 1)


def _sums(values: Floats, valid: Flags, shifts: Ints) -> Floats:
    """Of each filter's values over the valid rows, at each shift."""
    running = np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0)))
    starts, stops = (edges[:, None] + shifts[-1] - shifts for edges in stretches(valid))
    sums: Floats = (running[:, stops] - running[:, starts]).sum(axis=1)
    return sums


def _best(
    gains: Floats,
    unexplained: Floats,
    shifts: Ints,
    step: float,
    sign: int,
    doubt: float = _UNLIKELY_DEAD_TIME,
) -> tuple[Match, int, int]:
    unexplained = np.where(sign * gains > 0, unexplained, 1.0)
    dead_times = shifts * step
    costs = (unexplained + 0.003) * (1 + np.abs(dead_times) / doubt + _BANK[:, :1])
    costs *= np.where(dead_times < -step, 1.5, 1) * (1 + 10 * _BANK[:, 1:])
    row, column = np.unravel_index(np.argmin(costs), costs.shape)
    gain, left, cost = (float(table[row, column]) for table in (gains, unexplained, costs))
    match = Match(gain, float(dead_times[column]), float(_BANK[row, 0]), left, cost)
    return match, int(row), int(shifts[column])
