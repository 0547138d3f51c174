"""The intervals for success rates: their published values, and their coverage."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from gapmeter.tasks import prediction_powered as powered
from gapmeter.tasks.intervals import (
    betting_interval,
    clopper_pearson,
    newcombe,
    shuffled_betting_interval,
    tango,
    wilson,
)


def holds(ends, truth):
    ends = np.array(ends)
    return (ends[..., 0] <= truth) & (truth <= ends[..., 1])


def hopeful(random, pairs, further, rate=0.6, wrong=0.15):
    ease = random.random(pairs + further)
    real, simulated = 1.0 * (ease < rate), 1.0 * (ease < rate + wrong)
    return powered.Paired(real[:pairs], simulated[:pairs], simulated[pairs:])


def test_published_intervals():
    assert wilson(16, 20) == approx((0.5840, 0.9193), abs=5e-5)
    assert clopper_pearson(16, 20) == approx((0.5634, 0.9427), abs=5e-5)
    # Newcombe (1998), table II.
    assert newcombe(56, 70, 48, 80) == approx((0.0524, 0.3339), abs=5e-5)
    assert newcombe(10, 10, 0, 20) == approx((0.6791, 1), abs=5e-5)
    assert newcombe(5, 56, 0, 29) == approx((-0.0381, 0.1926), abs=5e-5)
    # Fagerland, Lydersen and Laake (2014), table V; and R's contingencytables on `cavo_2012`.
    assert tango(1, 7, 21) == approx((-0.517, -0.026), abs=5e-4)
    assert tango(6, 16, 161) == approx((-0.1240, -0.0054), abs=5e-5)
    low, high = betting_interval(np.tile([1.0, 1, 1, 1, 0], 4))
    assert (math.ceil(1000 * low), math.floor(1000 * high)) == (541, 981)


@pytest.mark.slow
@given(st.integers(1, 300), st.floats(0, 1), st.sampled_from([0.8, 0.95, 0.99]))
def test_share_intervals_agree_with_scipy(runs, share, confidence):
    test = stats.binomtest(count := round(share * runs), runs)
    for ours, method in ((wilson, "wilson"), (clopper_pearson, "exact")):
        theirs = test.proportion_ci(confidence, method)
        assert ours(count, runs, confidence) == approx(tuple(theirs), abs=1e-9)


def test_prediction_powered_values():
    sample = powered.Paired(np.array([1.0, 1, 0, 1]), np.ones(4), np.array([1.0] * 5 + [0]))
    assert powered.powered_estimate(sample) == approx(0.65)
    half = 1.959964 * math.sqrt(3 / 16 / 4 + 5 / 36 / 6)
    assert powered.large_sample(sample) == approx((5 / 6 - 0.25 - half, 1))


def test_a_faithful_simulator_narrows_the_interval_and_a_useless_one_does_not():
    random = np.random.default_rng(0)
    faithful = hopeful(random, 100, 1000, wrong=0)
    useless = replace(faithful, simulated=random.permutation(faithful.simulated))
    alone = np.ptp(wilson(faithful.real.sum(), 100))
    assert np.ptp(powered.suresim(faithful)) < 0.8 * alone
    assert np.ptp(powered.suresim(useless)) > alone


@pytest.mark.parametrize("runs", [10, 20, 100])
def test_coverage_of_shares(runs):
    rates, every = np.linspace(0.01, 0.99, 99)[:, None], np.arange(runs + 1)
    plain, exact = (
        (stats.binom.pmf(every, runs, rates) * holds([f(k, runs) for k in every], rates)).sum(1)
        for f in (wilson, clopper_pearson)
    )
    assert plain.mean() == approx(0.95, abs=0.01) and plain.min() > 0.9
    assert exact.min() >= 0.95


def test_coverage_of_differences():
    ends = [[newcombe(a, 50, b, 20) for b in range(21)] for a in range(51)]
    rates = np.linspace(0.1, 0.9, 9)
    unpaired = [
        stats.binom.pmf(range(51), 50, p) @ holds(ends, p - q) @ stats.binom.pmf(range(21), 20, q)
        for p in rates
        for q in rates
    ]
    tables = [(a, b, 20 - a - b) for a in range(21) for b in range(21 - a)]
    ends = [tango(a, b, 20) for a, b, _ in tables]
    paired = [
        stats.multinomial.pmf(tables, 20, [p, q, 1 - p - q]) @ holds(ends, p - q)
        for p in rates / 2
        for q in (0.001, *rates / 2)
    ]
    for coverage in (unpaired, paired):
        assert np.mean(coverage) == approx(0.955, abs=0.01) and min(coverage) > 0.92


@pytest.mark.slow
@pytest.mark.parametrize("interval", [betting_interval, shuffled_betting_interval])
def test_coverage_of_betting(interval):
    samples = np.random.default_rng(1).choice([-1, 0, 0.5, 1], (150, 25), p=[0.1, 0.5, 0.2, 0.2])
    ends = [interval(sample, 0.8, (-1, 1)) for sample in samples]
    assert holds(ends, 0.2).mean() >= 0.8 and np.diff(ends).mean() < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("form", [powered.suresim, powered.two_stage, powered.hedged])
def test_coverage_with_a_biased_simulator(form):
    """At 80%, where a fault would show in few draws."""
    random = np.random.default_rng(2)
    ends = [form(hopeful(random, 30, 90, wrong=0.25), 0.8) for _ in range(100)]
    assert holds(ends, 0.6).mean() >= 0.8 and np.diff(ends).mean() < 0.65


def test_coverage_of_the_large_sample_form():
    random = np.random.default_rng(3)
    ends = [powered.large_sample(hopeful(random, 400, 2000)) for _ in range(1000)]
    assert holds(ends, 0.6).mean() == approx(0.95, abs=0.02)
