"""The local stage under contact: a quadratic through a cloud of replays, in place of slopes.

An impact sends a body another way at the least change, so the loss is rough at every scale and
slopes show only that roughness. Its trend is smooth. Resampling the blocks gives the intervals.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.progress import Progress
from gapmeter.playback.segments import Segment
from gapmeter.sysid.objective import Objective
from gapmeter.sysid.uncertainty import Uncertainty

MAX_DIMENSIONS = 6
# In unit coordinates. The cloud reaches as far along each as raises the loss by this share.
_REACHES, _RISE = np.array([0.004, 0.012, 0.035, 0.09, 0.2]), 0.05
_POINTS_A_COEFFICIENT = 2.5
_RESAMPLES, _MIN_BLOCKS, _CANDIDATES = 400, 8, 4000
# Past this share of resamples at the cloud's edge, the runs do not say where the best value lies.
_AT_EDGE = 0.25


def cloud_size(dimensions: int) -> int:
    return round(_POINTS_A_COEFFICIENT * (dimensions + 1) * (dimensions + 2) / 2)


def settle_on_surface(
    objective: Objective, sample: Sequence[Segment], point: Floats, free: list[int], seed: int
) -> tuple[Floats, Uncertainty | None]:
    """`sample` is a cheap part of the runs, on which the cloud's size is found."""
    bench, space, count = objective.bench, objective.space, cloud_size(len(free))
    if not bench.budget.allows(2 * len(_REACHES) * len(free) + count + 3):
        return point, None
    bench.report(Progress("polish", 0.0))
    centre = space.to_unit(point)[free]
    reach = _reach(replace(objective, segments=sample), point, free)
    low, high = np.maximum(centre - reach, 0), np.minimum(centre + reach, 1)
    random = np.random.default_rng(seed % 2**32)

    def as_points(places: Floats) -> Floats:
        return _moved(objective, point, free, low + (places + 1) / 2 * (high - low))

    cloud = random.permuted(np.tile(np.linspace(-1, 1, count), (len(free), 1)), axis=1).T
    bench.report(Progress("polish", 0.3))
    totals = _by_block(objective, as_points(cloud))
    sound = np.isfinite(totals).all(axis=1)
    if sound.sum() < 0.8 * count:
        return point, None
    trends = np.linalg.lstsq(_terms(cloud[sound]), totals[sound], rcond=None)[0]
    places = random.uniform(-1, 1, (_CANDIDATES, len(free)))
    blocks = totals.shape[1]
    weights = random.multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES).T
    lowest = places[(_terms(places) @ (trends @ weights)).argmin(axis=0)]
    best = as_points(lowest.mean(axis=0)[None])[0]
    # Where the loss is not rough, as on clean data, the search's own point may be the better.
    new, old = objective.values(np.array([best, point]))
    new = objective.with_usable_best(best[None], np.array([new]), np.inf)[0]
    best = best if new < (1 + _RISE / 2) * old else point
    if blocks < _MIN_BLOCKS:
        return best, None
    resampled = as_points(lowest)[:, free]
    half_width = np.quantile(np.abs(resampled - best[free]), 0.95, axis=0)
    is_open = ((lowest < -0.9) & (low > 0)) | ((lowest > 0.9) & (high < 1))
    half_width = np.where(is_open.mean(axis=0) > _AT_EDGE, space.width[free], half_width)
    spread = np.atleast_2d(np.cov(resampled.T))
    deviation = np.sqrt(np.maximum(spread.diagonal(), 1e-300))
    return best, Uncertainty(free, half_width, spread / np.outer(deviation, deviation), [])


def _reach(objective: Objective, point: Floats, free: list[int]) -> Floats:
    steps = np.einsum("s,r,dk->dsrk", [-1, 1], _REACHES, np.eye(len(free))).reshape(-1, len(free))
    units = np.clip(objective.space.to_unit(point)[free] + steps, 0, 1)
    values = objective.values(np.vstack([point, _moved(objective, point, free, units)]))
    around = values[1:].reshape(len(free), 2, -1).mean(axis=1)
    # The search's point is partly lucky, so its neighbours stand for the loss there.
    has_risen = around > (1 + _RISE) * max(values[0], around[:, 0].min())
    has_risen[:, -1] = True
    reach: Floats = _REACHES[has_risen.argmax(axis=1)]
    return reach


def _moved(objective: Objective, point: Floats, free: list[int], units: Floats) -> Floats:
    whole = np.tile(objective.space.to_unit(point), (len(units), 1))
    whole[:, free] = units
    points = np.tile(point, (len(units), 1))
    points[:, free] = objective.space.from_unit(whole)[:, free]
    return points


def _by_block(objective: Objective, points: Floats) -> Floats:
    """(points, blocks) totals of the loss, for the blocks that the segments start in."""
    bench = objective.bench
    by_segment = objective.segment_totals(points) * objective.prior_penalty(points)[:, None] ** 2
    labels = np.array(
        [bench.blocks.of_rows(part.run, part.rows[:1])[0] for part in objective.segments]
    )
    return np.column_stack([by_segment[:, labels == x].sum(axis=1) for x in np.unique(labels)])


def _terms(places: Floats) -> Floats:
    columns = [np.ones(len(places)), *places.T]
    return np.column_stack([a * b for a, b in itertools.combinations_with_replacement(columns, 2)])
