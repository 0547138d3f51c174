"""How a position follows a target: the best of a bank of second-order lags, after a dead time.

Plain correlation will not do. Past its resonance a sound joint moves against its target.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gapmeter.core.arrays import Flags, Floats, stretches

# Dead times in seconds: all that are tried, and those that are tried first.
_ANY, _SHORT = (-1.0, 2.0), (-0.02, 0.08)
# A match among the short ones stands if it is this good, and this far from their ends.
_PLAIN_SHARE, _PLAIN_DEAD_TIME = 0.06, 0.05
_MAX_ROWS = 3000
# A periodic motion fits at many dead times, so one this long doubles a fit's cost.
_UNLIKELY_DEAD_TIME = 0.15
_LAGS = (0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.14, 0.2, 0.28, 0.4)
_DAMPING_RATIOS = (0.1, 0.2, 0.35, 0.6, 1.0, np.inf)
# Each filter is 1 / (1 + lag s + inertia s²).
_BANK = np.array([(0, 0), *((lag, (lag / 2 / z) ** 2) for lag in _LAGS for z in _DAMPING_RATIOS)])
_SETTLE_SECONDS, _MAX_SETTLE_ROWS = 3.0, 3000
_SPEED_ROWS = 3
# Up to this many shifts, plain products are faster than transforms.
_FEW_SHIFTS = 100
# Of the largest variance: what is left of none at all in single precision.
_ROUNDING = 1e-5

# Twice as fast, and a share of the variance is needed to three digits only.
_Singles = NDArray[np.float32]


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
        self._filtered: dict[tuple[bytes, bytes], _FilteredTarget] = {}

    def fit(self, position: Floats, target: Floats, valid: Flags, step: float) -> Response:
        rows = most_active_rows(target, valid)
        position, target, valid = position[rows], target[rows], valid[rows]
        if (key := (target.tobytes(), valid.tobytes())) not in self._filtered:
            self._filtered[key] = _FilteredTarget(target, valid, step, _SHORT)
        response = self._filtered[key].response(position)
        if _is_plain(response.direct) and _is_plain(response.timing):
            return response
        return _FilteredTarget(target, valid, step, _ANY).response(position)


def _is_plain(match: Match) -> bool:
    return match.unexplained < _PLAIN_SHARE and 0 <= match.dead_time <= _PLAIN_DEAD_TIME


def most_active_rows(target: Floats, valid: Flags) -> slice:
    if len(target) <= _MAX_ROWS:
        return slice(None)
    travel = np.cumsum((np.abs(np.diff(target, prepend=target[0])) + 1e-9) * valid)
    start = int(np.argmax(travel[_MAX_ROWS:] - travel[:-_MAX_ROWS]))
    start = max(start - _MAX_ROWS // 100, 0)  # A step at the very edge would be lost.
    return slice(start, start + _MAX_ROWS)


class _FilteredTarget:
    """A target passed through every filter from rest, to regress positions on at each dead time."""

    def __init__(
        self, target: Floats, valid: Flags, step: float, dead_times: tuple[float, float]
    ) -> None:
        from scipy.fft import irfft, next_fast_len, rfft

        early, late = (max(round(abs(seconds) / step), 1) for seconds in dead_times)
        shifts = np.arange(-min(early, len(target) // 8), min(late, len(target) // 4) + 1)
        self._shifts, self._step = shifts, step
        self._span = min(_SPEED_ROWS, len(target) - 1)
        self._centre, self._scale = float(target.mean()), float(np.ptp(target)) or 1.0
        padded = np.pad(target - target[0], (shifts[-1], 1 - shifts[0]), "edge") / self._scale
        settle = min(round(_SETTLE_SECONDS / step), _MAX_SETTLE_ROWS)
        size = next_fast_len(len(padded) + settle, real=True)
        spectrum = rfft(padded, size)
        spectrum[0] += size * (target[0] - self._centre) / self._scale
        filtered = irfft(spectrum.astype(np.complex64) * _responses(size, step), size)
        self._filtered: _Singles = filtered[:, : len(padded) - 1]
        span, signals = self._span, self._filtered
        self._valids = valid, valid[span:] & valid[:-span]
        speeds = signals[:, span:] - signals[:, :-span]
        self._variances = np.array([*map(_variances, (signals, speeds), self._valids)])

    def response(self, position: Floats) -> Response:
        fits, by_speed = zip(*self._regress(position), strict=True)
        direct, filter_index, shift = self._best(*fits, sign=1)
        rows = self._filtered[filter_index, self._shifts[-1] - shift :][: len(position)]
        followed = np.asarray(rows, np.float64) * self._scale + self._centre
        return Response(
            direct,
            self._best(*fits, sign=-1)[0],
            self._best(*by_speed, sign=1, unlikely=_UNLIKELY_DEAD_TIME * 6)[0],
            (position - followed)[self._valids[0]],
        )

    def _best(
        self, gains: Floats, unexplained: Floats, sign: int, unlikely: float = _UNLIKELY_DEAD_TIME
    ) -> tuple[Match, int, int]:
        """With its filter and its shift. The plainest explanation is the likeliest."""
        unexplained = np.where(sign * gains > 0, unexplained, 1.0)
        dead_times = self._shifts * self._step
        costs = (unexplained + 0.003) * (1 + np.abs(dead_times) / unlikely + _BANK[:, :1])
        costs *= np.where(self._shifts < -1, 1.5, 1) * (1 + 10 * _BANK[:, 1:])
        row, column = divmod(int(costs.argmin()), len(dead_times))
        gain, left, cost = (float(table[row, column]) for table in (gains, unexplained, costs))
        match = Match(gain, float(dead_times[column]), float(_BANK[row, 0]), left, cost)
        return match, row, int(self._shifts[column])

    def _regress(self, position: Floats) -> tuple[Floats, Floats]:
        """Slopes and unexplained shares, (2, filters, shifts): of the position, then its speed."""
        span, position = self._span, position / self._scale
        (own, size), (speed, speed_size) = map(
            _standardised, (position, position[span:] - position[:-span]), self._valids
        )
        # Summing by parts moves the differences from every filter onto the one position.
        both = np.array([own, np.zeros(len(own))], np.float32)
        both[1] = np.concatenate([np.zeros(span), speed]) - np.concatenate([speed, np.zeros(span)])
        covariances = self._products(both)
        slopes = covariances / self._variances
        return slopes * [[[size]], [[speed_size]]], np.maximum(1 - covariances * slopes, 0)

    def _products(self, series: _Singles) -> _Singles:
        """(series, filters, shifts)."""
        from scipy.fft import irfft, next_fast_len, rfft

        count, length = len(self._shifts), self._filtered.shape[1]
        if count > _FEW_SHIFTS:
            size = next_fast_len(length, real=True)
            spectra = rfft(self._filtered, size) * np.conj(rfft(series, size))[:, None]
            products: _Singles = irfft(spectra, size)[..., count - 1 :: -1]
            return products
        shifted = np.zeros((len(series), count, length), np.float32)
        for start in range(count):
            shifted[:, -1 - start, start : start + series.shape[1]] = series
        products = self._filtered @ shifted.reshape(-1, length).T
        return products.reshape(-1, len(series), count).swapaxes(0, 1)


def _standardised(values: Floats, valid: Flags) -> tuple[Floats, float]:
    """Centred, zero where not valid, and of length one; and the length that it had."""
    centred = (values - values @ valid / max(int(valid.sum()), 1)) * valid
    size = max(float(np.sqrt(centred @ centred)), 1e-50)
    return centred / size, size


def _variances(signals: _Singles, valid: Flags) -> Floats:
    """(filters, shifts): squared deviations, summed over the valid rows."""
    # The last shift begins where the signals do.
    flush = signals[:, : len(valid)] if valid.all() else signals[:, : len(valid)] * valid
    totals = np.zeros((2, len(signals), signals.shape[1] - len(valid) + 1))
    totals[:, :, 0] = flush @ np.ones(len(valid), np.float32), np.vecdot(flush, flush)
    # With each shift, one row leaves each stretch and another enters it.
    for edges, sign in zip(stretches(valid), (-1, 1), strict=True):
        for edge in edges:
            passing = signals[:, edge : edge + totals.shape[2] - 1].astype(float)
            totals[0, :, 1:] += sign * passing
            totals[1, :, 1:] += sign * passing**2
    sums, squares = np.cumsum(totals, axis=2)[..., ::-1]
    variances: Floats = squares - sums**2 / max(np.count_nonzero(valid), 1)
    return np.maximum(variances, _ROUNDING * float(squares.max()) + 1e-100)


@lru_cache(maxsize=2)
def _responses(size: int, step: float) -> NDArray[np.complex64]:
    lags, inertias = _BANK.T[:, :, None].astype(np.float32)
    speeds = (2 * np.pi * np.fft.rfftfreq(size, step)).astype(np.float32)
    real, imaginary = 1 - inertias * speeds**2, lags * speeds
    squared = real**2 + imaginary**2
    responses = np.empty(real.shape, np.complex64)
    responses.real, responses.imag = real / squared, -imaginary / squared
    return responses
