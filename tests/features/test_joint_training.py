"""A flow that follows a made-up policy, whose reach is known."""

import numpy as np
import pytest

import gapmeter

RANGES, START = {"x": (-1, 1), "idle": (0, 5)}, {"x": 0, "idle": 1}


@pytest.mark.slow
def test_the_flow_widens_with_the_policy_and_spreads_over_what_does_not_matter():
    reaches = iter(np.minimum(np.geomspace(0.03, 0.6, 20), 0.2))
    joint = gapmeter.train_with_flow(
        lambda rows: abs(rows[:, 0]) < next(reaches),
        RANGES,
        START,
        rounds=20,
        episodes=128,
        success=0.7,
    )
    x, idle = joint.flow.sample(4000).T
    assert joint.volume[0] < 0.02 and joint.volume[-1] > 0.2
    assert np.mean(abs(x) < 0.2) == pytest.approx(0.7, abs=0.12)
    assert idle.std() == pytest.approx(5 / np.sqrt(12), rel=0.2)


@pytest.mark.parametrize("start", [{"x": 0}, {"x": 3, "idle": 1}])
def test_a_start_outside_the_ranges_is_refused(start):
    with pytest.raises(gapmeter.InputError, match="start"):
        gapmeter.train_with_flow(lambda rows: rows[:, 0] > 0, RANGES, start)
