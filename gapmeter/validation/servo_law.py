"""A servo's equation of motion, fitted to one joint at each dead time.

target(t - dead time) - position = lag × speed + inertia, friction, spring and load terms.
All but the dead time are what a sound joint has, so only what they cannot explain is evidence.
"""

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.validation.response import busiest
from gapmeter.validation.series import last_direction, rate, smoothed
from gapmeter.validation.views import JointView

_SMOOTHING_SECONDS = 0.04
# Of the largest: a combination of terms that is smaller is rounding.
_NO_RANK = 1e-6


class ServoLaw:
    """Misfits are in seconds: the RMS error that is left, over the RMS speed."""

    def __init__(
        self,
        joint: JointView,
        dead_times: tuple[float, float],
        load: Floats | None = None,
        usable: Flags | None = None,
    ) -> None:
        valid = joint.tracked if usable is None else joint.tracked & usable
        part, step = busiest(joint.target, valid), joint.step
        width = max(round(_SMOOTHING_SECONDS / step), 3)
        signals = [
            joint.position,
            joint.equivalent_target,
            joint.position if load is None else load,
        ]
        signals = [signal[part] for signal in signals]
        signals.append(last_direction(smoothed(rate(signals[0], step), 3) / joint.size))
        position, equivalent_target, load, direction = smoothed(
            smoothed(np.array(signals), width), width
        )
        shifts = np.arange(round(dead_times[0] / step), round(dead_times[1] / step) + 1)
        rows = np.flatnonzero(valid[part])[:: width // 2]
        rows = rows[
            (rows > shifts[-1] + width) & (rows < len(equivalent_target) + shifts[0] - width - 1)
        ]
        self.dead_times, self.seconds = shifts * step, len(rows) * (width // 2) * step
        speed = rate(position, step)
        self._size = float(speed[rows] @ speed[rows]) or np.inf
        terms = np.array(
            [np.ones(len(equivalent_target)), position, rate(speed, step), direction, load]
        )[:, rows]
        terms /= np.linalg.norm(terms, axis=1, keepdims=True) + 1e-300
        sizes, axes = np.linalg.eigh(np.nan_to_num(terms @ terms.T))
        is_kept = sizes > _NO_RANK**2 * sizes[-1]
        basis = (axes[:, is_kept] / np.sqrt(sizes[is_kept])).T @ terms
        both = np.vstack([speed[rows], equivalent_target[rows - shifts[:, None]] - position[rows]])
        both -= both @ basis.T @ basis
        self._squares, self._products = np.vecdot(both[1:], both[1:]), both[1:] @ both[0]
        self._speeds = float(both[0] @ both[0]) + 1e-300

    def misfits(self, max_lag: Floats | float = np.inf) -> Floats:
        """At each dead time, with the lag that suits it between 0 and `max_lag`."""
        lags = np.clip(self._products / self._speeds, 0, np.maximum(max_lag, 0))
        left = self._squares - 2 * lags * self._products + lags**2 * self._speeds
        misfits: Floats = np.sqrt(np.maximum(left, 0) / self._size)
        return misfits

    @property
    def dead_time(self) -> float:
        return float(self.dead_times[self.misfits().argmin()])

    @property
    def trail(self) -> float:
        """The dead time and the lag together, which slow motion shows better than either."""
        lag = self._products[self.misfits().argmin()] / self._speeds
        return self.dead_time + max(float(lag), 0)
