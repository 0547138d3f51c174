"""From a fit to the means and deviations that explain the runs: replay, maximise, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.sysid.randomization.likelihood import (
    BoundsAndPrior,
    LinearData,
    VarianceFit,
    maximize,
    prune,
    qr_triangle,
    search_kinds,
)
from gapmeter.sysid.randomization.linearization import (
    Linearization,
    LinearizationScheme,
    Linearizer,
    random_sample,
    weighted_motion,
)
from gapmeter.sysid.randomization.results import widest
from gapmeter.sysid.residuals.trajectories import TrajectoryResidual
from gapmeter.sysid.space import Space

# What one round's replays may cost one core, and the most numbers in its Jacobian.
_ROUND_SECONDS, _MAX_JACOBIAN_VALUES = 15.0, 2_000_000
_MAX_WINDOWS, _FOLDS = 600, 4
# In unit coordinates: the farthest that a run's own values move in a round.
_REACH = 0.2
# Errors under this share of the motion are those of the integrator.
_MIN_NOISE = 1e-4
# A window's weight falls once its squared error is this many times the usual.
_OUTLIER = 4.0
# With little noise, any flaw of the model makes a draw for each window likelier. So that is kept
# only if this share of the draws' variance lies within runs.
_WITHIN_SHARE = 0.2
# The prior on each mean, as a share of the fit's value. Only the fit has weighed the runs against
# the model and like parts, so a looser one would let a flaw of the model undo that.
_OFF_THE_FIT = 0.3


@dataclass(frozen=True, eq=False)
class Moments:
    means: Floats
    deviations: Floats


@dataclass(frozen=True, eq=False)
class SpreadEstimate:
    """Of n `folds`, fold k is fitted without the runs whose number leaves k when divided by n."""

    moments: Moments
    folds: list[Moments]
    has_effect: Flags
    is_by_run: bool
    windows: int


class SpreadEstimator:
    """The likelihood's parameters count from `origin`, in widths of their ranges."""

    def __init__(
        self,
        windows: TrajectoryResidual,
        space: Space,
        origin: Floats,
        scheme: LinearizationScheme,
        seed: int,
    ) -> None:
        self._space, self._origin, self._scheme, self._seed = space, origin, scheme, seed
        self._sizes = np.hypot(origin, [own.knee for own in space.dimensions]) / space.width
        replayer, lanes = windows.replayer, 1 + len(space) * (2 if scheme.is_rough else 1)
        limit = min(_MAX_JACOBIAN_VALUES // (20 * len(replayer.weights) * len(space)), _MAX_WINDOWS)
        sample = random_sample(windows, _ROUND_SECONDS / lanes, max(limit, 32))
        self._linearizer = linearizer = Linearizer(sample, space, scheme)
        self._anchors = np.tile(origin, (linearizer.runs.max() + 1, 1))
        self._reach = np.ones(len(self._anchors))
        self._local = linearizer.linearize(self._anchors, np.zeros(len(origin)))
        self._starts = linearizer.start_errors(origin)
        self._weights = np.isfinite(self._local.errors).all(axis=(1, 2)).astype(float)
        if not self._weights.any():
            cure = f"Give a shorter {option('window')}, or a fit as {option('params')}"
            raise InputError(replayer.robot.source, "every replay diverges", cure)
        self._min_noise = _MIN_NOISE * weighted_motion(replayer)
        self._noise = self._by_signal(np.nan_to_num(self._local.errors)).clip(self._min_noise)

    def run(self, on_share: Callable[[float], None]) -> SpreadEstimate:
        rounds = self._scheme.rounds
        found = self._search(self._data(by_run=True))
        for number in range(1, rounds):
            on_share(number / (rounds + 1))
            self._reweigh(found, by_run=True)
            self._move_anchors(found)
            found = self._resumed(found, by_run=True)
        # Both explain the same numbers under the same weights, so their likelihoods compare.
        by_run = len(self._anchors) == len(self._weights)
        if not by_run:
            within = self._resumed(found, by_run=False)
            by_run = prune(found, self._ceiling).value >= prune(within, self._ceiling).value
            by_run = by_run or self._share_within_runs(within) < _WITHIN_SHARE
            found = found if by_run else within
        for _ in range(2):
            self._reweigh(found, by_run)
            found = self._resumed(found, by_run)
        found = maximize(prune(found, self._ceiling), self._ceiling)
        has_effect = np.asarray(self._local.jacobian.any(axis=(0, 1, 2)))
        folds = self._folds(found, by_run)
        return SpreadEstimate(self._moments(found), folds, has_effect, by_run, len(self._weights))

    def _share_within_runs(self, found: VarianceFit) -> float:
        """Each parameter counts by its effect."""
        draws, runs = found.draws * np.sqrt(found.precisions.mean(axis=0)), self._linearizer.runs
        within = sum(
            np.var(draws[runs == run], axis=0).sum() * np.mean(runs == run) for run in set(runs)
        )
        total = np.var(draws, axis=0).sum()
        return float(within / total) if total else 0.0

    def _folds(self, found: VarianceFit, by_run: bool) -> list[Moments]:
        runs = np.array([window.run for window in self._linearizer.windows])
        runs, count = np.unique(runs) if by_run else runs, min(len(self._anchors), _FOLDS)
        parts = [runs % count != fold for fold in range(count)]
        if not all(part.any() for part in parts):
            return [self._moments(found)]
        starts = (VarianceFit(found.data.part(p), found.variances, found.epsilon) for p in parts)
        return [self._moments(maximize(start, self._ceiling)) for start in starts]

    def _moments(self, found: VarianceFit) -> Moments:
        variances = np.minimum(found.variances, self._ceiling(found.means))
        return Moments(self._point(found.means), self._space.width * np.sqrt(variances))

    def _search(self, data: LinearData) -> VarianceFit:
        dimensions = self._space.dimensions
        kinds = np.unique([dimension.kind for dimension in dimensions], return_inverse=True)[1]
        found = search_kinds(data, self._sizes, kinds, self._seed)
        return maximize(found, self._ceiling)

    def _resumed(self, found: VarianceFit, by_run: bool) -> VarianceFit:
        """A variance that has shrunk out of sight gets a new chance."""
        seen = 1 / np.maximum(found.precisions.mean(axis=0), 1e3)
        variances = np.maximum(found.variances, 0.1 * seen)
        return maximize(VarianceFit(self._data(by_run), variances, 1.0), self._ceiling)

    def _move_anchors(self, found: VarianceFit) -> None:
        """Linearise each run near its own values. Under contact, all stay at the means."""
        linearizer, space = self._linearizer, self._space
        if self._scheme.is_rough:
            self._anchors[:] = self._point(found.means)
            moved = linearizer.linearize(self._anchors, space.width * np.sqrt(found.variances))
            self._local.update(moved, np.asarray(np.isfinite(moved.errors).all(axis=(1, 2))))
            return
        now = space.to_unit(self._anchors)
        step = space.to_unit(self._point(found.draws)) - now
        longest = np.abs(step).max(axis=1).clip(_REACH)
        anchors = space.from_unit(now + step * (self._reach * _REACH / longest)[:, None])
        moved = linearizer.linearize(anchors, np.zeros(len(space)))
        is_better = self._costs(moved) <= 1.05 * self._costs(self._local)
        self._reach = np.where(is_better, 1, self._reach / 3)
        self._anchors[is_better] = anchors[is_better]
        self._local.update(moved, is_better[linearizer.runs])

    def _costs(self, linearization: Linearization) -> Floats:
        """Each run's squared error; infinite if a window has newly diverged."""
        squares = np.square(self._whitened(linearization.errors[..., None])[0]).sum(axis=(1, 2))
        squares[np.isnan(linearization.errors).any(axis=(1, 2)) & (self._weights > 0)] = np.inf
        return np.asarray(np.bincount(self._linearizer.runs, squares), float)

    def _reweigh(self, found: VarianceFit, by_run: bool) -> None:
        """Give each signal the noise that is left in it, and discount windows far beyond that."""
        draws = found.draws[self._linearizer.runs] if by_run else found.draws
        linear = self._linear()
        left = np.einsum("wtsp,wp->wts", linear[..., :-1], draws) + linear[..., -1]
        left = self._whitened(left[..., None])[0].reshape(left.shape)
        sizes, measured = self._by_signal(left), self._linearizer.measured
        usual = max(float(np.sqrt(np.square(left).sum() / measured.sum())), 1e-30)
        self._noise = (self._noise * sizes / usual * found.epsilon**0.5).clip(self._min_noise)
        squares = np.square(left).sum(axis=(1, 2)) / measured.sum(axis=(1, 2)).clip(1)
        is_used = self._weights > 0
        squares = squares[is_used] / self._weights[is_used] ** 2
        limit = _OUTLIER * max(float(np.median(squares)), usual**2 / _OUTLIER)
        self._weights[is_used] = np.sqrt(limit / np.maximum(squares, limit))

    def _data(self, by_run: bool) -> LinearData:
        white, values = self._whitened(self._linear())
        data = LinearData(qr_triangle(white), values, self._limits())
        return data.merged(self._linearizer.runs) if by_run else data

    def _linear(self) -> Floats:
        """The Jacobian, and last the errors that it implies at the origin."""
        local = self._local
        shift = np.einsum("wtsp,wp->wts", local.jacobian, self._origin - local.anchors)
        at_origin = (local.errors + shift)[..., None]
        return np.concatenate([local.jacobian * self._space.width, at_origin], axis=-1)

    def _whitened(self, columns: Floats) -> tuple[Floats, Floats]:
        """In units of noise, less what a wrong start explains; and each window's free values."""
        scale = self._weights[:, None, None, None] / self._noise[:, None]
        shape = len(scale), self._linearizer.measured[0].size
        white = (np.nan_to_num(columns) * scale).reshape(*shape, columns.shape[-1])
        starts = (self._starts * scale).reshape(*shape, self._starts.shape[-1])
        squares, axes = np.linalg.eigh(starts.mT @ starts)
        roots, along = np.sqrt(1 + squares.clip(0)), starts @ axes
        white -= along @ (along.mT @ white / (roots * (1 + roots))[..., None])
        values = self._linearizer.measured.sum(axis=(1, 2)) * (self._weights > 0)
        return white, values - (1 - roots**-2).sum(axis=1)

    def _limits(self) -> BoundsAndPrior:
        space, low, high = self._space, self._space.low, self._space.high
        if self._scheme.is_rough:  # Rough differences hold only as far as they were taken.
            unit, step = space.to_unit(self._anchors[0]), self._scheme.step
            low, high = (space.from_unit(unit + sign * step) for sign in (-1, 1))
        has_prior = np.isfinite(space.prior_std)
        return BoundsAndPrior(
            (low - self._origin) / space.width,
            (high - self._origin) / space.width,
            np.where(has_prior, space.prior_mean - self._origin, 0) / space.width,
            np.where(has_prior, space.prior_std / space.width, _OFF_THE_FIT * self._sizes),
            float(self._min_noise / self._noise.max()) ** 2,
        )

    def _by_signal(self, errors: Floats) -> Floats:
        counts = self._linearizer.measured.sum(axis=(0, 1)).clip(1)
        sizes: Floats = np.sqrt(np.square(errors).sum(axis=(0, 1)) / counts)
        return sizes

    def _point(self, scaled: Floats) -> Floats:
        return self._space.clip(self._origin + self._space.width * scaled)

    def _ceiling(self, means: Floats) -> Floats:
        space = self._space
        ceiling: Floats = (widest(self._point(means), space.low, space.high) / space.width) ** 2
        return ceiling
