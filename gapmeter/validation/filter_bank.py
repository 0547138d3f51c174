"""A target passed through a bank of second-order lags, to regress positions on at some shifts."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gapmeter.core.arrays import Flags, Floats, Ints, stretches

_LAGS = (0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.14, 0.2, 0.28, 0.4)
_DAMPING_RATIOS = (0.1, 0.2, 0.35, 0.6, 1.0, np.inf)
# Each filter is 1 / (1 + lag s + inertia s²).
BANK = np.array([(0, 0), *((lag, (lag / 2 / z) ** 2) for lag in _LAGS for z in _DAMPING_RATIOS)])
_SETTLE_SECONDS, _MAX_SETTLE_ROWS = 3.0, 3000
_SPEED_ROWS = 3
# Up to this many shifts, plain products are faster than transforms.
_FEW_SHIFTS = 100
# Of the largest variance: what is left of none at all in single precision.
_ROUNDING = 1e-5

# Twice as fast, and a share of the variance is needed to three digits only.
_Singles = NDArray[np.float32]


class FilteredTarget:
    """From rest at the first target. `shifts` rise by one row, and span zero."""

    def __init__(self, target: Floats, valid: Flags, step: float, shifts: Ints) -> None:
        from scipy.fft import irfft, next_fast_len, rfft

        self.shifts, self._valid = shifts, valid
        self._span = min(_SPEED_ROWS, len(target) - 1)
        self._centre, self._scale = float(target.mean()), float(np.ptp(target)) or 1.0
        ends = (
            np.zeros(shifts[-1]),
            target - target[0],
            np.full(1 - shifts[0], target[-1] - target[0]),
        )
        padded = np.concatenate(ends) / self._scale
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

    def at(self, filter_index: int, shift: int) -> Floats:
        rows = self._filtered[filter_index, self.shifts[-1] - shift :][: len(self._valid)]
        return np.asarray(rows, np.float64) * self._scale + self._centre

    def explain(self, position: Floats) -> tuple[Floats, Floats]:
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

        count, length = len(self.shifts), self._filtered.shape[1]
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
    lags, inertias = BANK.T[:, :, None].astype(np.float32)
    speeds = (2 * np.pi * np.fft.rfftfreq(size, step)).astype(np.float32)
    real, imaginary = 1 - inertias * speeds**2, lags * speeds
    squared = real**2 + imaginary**2
    responses = np.empty(real.shape, np.complex64)
    responses.real, responses.imag = real / squared, -imaginary / squared
    return responses
