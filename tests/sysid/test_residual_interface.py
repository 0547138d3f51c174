"""The optimisers must work on a residual that replays nothing."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from gapmeter.sysid.objective import Objective
from gapmeter.sysid.optimizers.jacobian import insensitive_dimensions
from gapmeter.sysid.optimizers.least_squares import least_squares
from gapmeter.sysid.optimizers.response_surface import minimize_surface
from gapmeter.sysid.optimizers.search import search_each
from gapmeter.sysid.residuals.residual import Blocks
from gapmeter.sysid.space import Dimension, Space

TIME = np.arange(600) / 100
# The third parameter has no effect.
REGRESSOR = np.array([np.sin(5 * TIME), np.cos(3 * TIME), 0 * TIME])
MEASURED = [0.3, 1.2, 0] @ REGRESSOR + np.random.default_rng(0).normal(0, 0.05, len(TIME))
BEST = np.linalg.lstsq(REGRESSOR[:2].T, MEASURED)[0]
SEGMENTS = [
    SimpleNamespace(run=0, start=TIME[row], duration=0.5, rows=range(row, row + 50))
    for row in range(0, len(TIME), 50)
]


@dataclass(frozen=True)
class LinearResidual:
    segments: list
    blocks = Blocks([TIME], SEGMENTS)
    independent_samples, resolution, key = len(TIME), 1e-12, ""

    def on(self, segments):
        return replace(self, segments=segments)

    def cost(self, segments=None):
        return 1e-6

    def errors(self, vectors, stride=1):
        rows = [row for segment in self.segments for row in segment.rows[::stride]]
        return (vectors @ REGRESSOR - MEASURED)[:, None, rows]

    def losses(self, vectors, loss):
        each = (self.on([segment]).errors(vectors) for segment in self.segments)
        return np.column_stack([loss.accumulate(np.zeros(len(vectors)), part) for part in each])

    def measured(self, segment):
        return np.ones((len(segment.rows), 1), bool)

    def sparsity(self, groups):
        return np.ones((len(groups), 1), bool)

    can_tip = False

    def is_feasible(self, vector):
        return True


@pytest.fixture
def objective():
    dimensions = [Dimension(f"p{index}", "damping", (index,), 0, 2, 0.5) for index in range(3)]
    return Objective(LinearResidual(SEGMENTS), Space(dimensions, np.zeros(3)), 2e-3)


def test_a_parameter_with_no_effect_is_screened_out(objective):
    assert insensitive_dimensions(objective, objective.space.start, range(3)) == [2]


def test_least_squares_and_the_search_find_the_regression_solution(objective):
    start = objective.space.start
    assert least_squares(objective, start, [0, 1], "").point[:2] == pytest.approx(BEST, rel=1e-5)
    assert search_each(objective, start, [0, 1], seed=0)[:2] == pytest.approx(BEST, rel=0.01)


def test_the_response_surface_brackets_the_regression_solution(objective):
    near = np.r_[1.005 * BEST, 0.5]
    point, uncertainty = minimize_surface(objective, SEGMENTS, near, [0, 1], seed=0)
    assert (np.abs(point[:2] - BEST) < uncertainty.half_width).all()
    assert (uncertainty.half_width < 0.02).all()


def test_the_response_surface_gives_a_width_where_every_resample_ends_at_a_bound(objective):
    first, second, third = objective.space.dimensions
    space = Space([first, replace(second, high=1.0, start=1.0), third], objective.space.base)
    at_bound = np.array([BEST[0], 1.0, 0.5])
    point, uncertainty = minimize_surface(
        replace(objective, space=space), SEGMENTS, at_bound, [1], seed=0
    )
    assert point[1] == pytest.approx(1.0, abs=1e-6)
    assert 1e-4 < uncertainty.half_width[0] < 0.02
