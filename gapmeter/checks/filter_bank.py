"""A target passed through a bank of second-order lags, to regress positions on at some shifts."""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from gapmeter.arrays import Flags, Floats, Ints
from gapmeter.checks.series import stretches

_LAGS = (0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.14, 0.2, 0.28, 0.4)
_DAMPING_RATIOS = (0.1, 0.2, 0.35, 0.6, 1.0, np.inf)
# Each filter is 1 / (1 + lag s + inertia s²).
BANK = np.array([(0, 0), *((lag, (lag / 2 / z) ** 2) for lag in _LAGS for z in _DAMPING_RATIOS)])
_SETTLE_SECONDS, _MOST_SETTLE_ROWS = 3.0, 3000
_SPEED_ROWS = 3
# Up to this many shifts, plain products are faster than transforms and running sums.
_FEW_SHIFTS = 100
# Of the largest variance: what is left of none at all in single precision.
_ROUNDING = 1e-6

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
        settle = min(round(_SETTLE_SECONDS / step), _MOST_SETTLE_ROWS)
        size = next_fast_len(len(padded) + settle, real=True)
        spectrum = rfft(padded, size)
        spectrum[0] += size * (target[0] - self._centre) / self._scale
        filtered = irfft(spectrum.astype(np.complex64) * _responses(size, step), size)
        self._filtered: _Singles = filtered[:, : len(padded) - 1]
        self._positions = _Regressors(self._filtered, valid, len(shifts))

    def at(self, filter_index: int, shift: int) -> Floats:
        rows = self._filtered[filter_index, self.shifts[-1] - shift :][: len(self._valid)]
        return np.asarray(rows, np.float64) * self._scale + self._centre

    def explain(self, position: Floats) -> tuple[Floats, Floats]:
        """Slope and unexplained share over the valid rows, each (filters, shifts)."""
        return self._positions.explain(position / self._scale)

    def explain_speed(self, position: Floats) -> tuple[Floats, Floats]:
        return self._speeds.explain(
            (position[self._span :] - position[: -self._span]) / self._scale
        )

    @cached_property
    def _speeds(self) -> "_Regressors":
        span, filtered, valid = self._span, self._filtered, self._valid
        speeds = filtered[:, span:] - filtered[:, :-span]
        return _Regressors(speeds, valid[span:] & valid[:-span], len(self.shifts))


class _Regressors:
    """Signals that are longer than the rows by the shifts. The last shift begins where they do."""

    def __init__(self, signals: _Singles, valid: Flags, shift_count: int) -> None:
        self._signals, self._valid, self._shift_count = signals, valid, shift_count
        self._count = max(int(valid.sum()), 1)
        if shift_count <= _FEW_SHIFTS:
            masks = self._shifted(valid)
            sums, squares = (
                (signals @ masks).astype(float),
                (np.square(signals) @ masks).astype(float),
            )
        else:
            sums, squares = self._sums(signals), self._sums(np.square(signals))
        variance = squares - sums**2 / self._count
        self._variance = np.maximum(variance, _ROUNDING * squares.max() + 1e-100)

    def explain(self, values: Floats) -> tuple[Floats, Floats]:
        centred = (values - values @ self._valid / self._count) * self._valid
        size = max(float(np.sqrt(centred @ centred)), 1e-50)
        covariance = self._products(centred / size).astype(float)
        slopes = covariance / self._variance
        return slopes * size, np.maximum(1 - covariance * slopes, 0)

    def _products(self, values: Floats) -> _Singles:
        from scipy.fft import irfft, next_fast_len, rfft

        if self._shift_count <= _FEW_SHIFTS:
            return self._signals @ self._shifted(values)
        size = next_fast_len(self._signals.shape[1], real=True)
        spectra = rfft(self._signals, size) * np.conj(rfft(values.astype(np.float32), size))
        products: _Singles = irfft(spectra, size)[:, self._shift_count - 1 :: -1]
        return products

    def _shifted(self, values: Floats | Flags) -> _Singles:
        """(the signals' length, shifts)."""
        shifted = np.zeros((self._shift_count, self._signals.shape[1]), np.float32)
        singles = values.astype(np.float32)
        for start, row in enumerate(shifted[::-1]):
            row[start : start + len(values)] = singles
        return shifted.T

    def _sums(self, signals: _Singles) -> Floats:
        """Over the valid rows, at each shift."""
        running = np.zeros((len(signals), signals.shape[1] + 1))
        np.cumsum(signals, axis=1, dtype=float, out=running[:, 1:])
        sums = np.zeros((len(signals), count := self._shift_count))
        for start, stop in zip(*stretches(self._valid), strict=True):
            sums += running[:, stop : stop + count] - running[:, start : start + count]
        return sums[:, ::-1]


@lru_cache(maxsize=2)
def _responses(size: int, step: float) -> NDArray[np.complex64]:
    lags, inertias = BANK.T[:, :, None].astype(np.float32)
    speeds = (2 * np.pi * np.fft.rfftfreq(size, step)).astype(np.float32)
    real, imaginary = 1 - inertias * speeds**2, lags * speeds
    squared = real**2 + imaginary**2
    responses = np.empty(real.shape, np.complex64)
    responses.real, responses.imag = real / squared, -imaginary / squared
    return responses
