"""The published cube-toss result, on the real tosses."""

import importlib
from pathlib import Path

import pytest

import gapmeter


def test_authors_setup_scores_as_plain_pybullet_does_on_the_holdout(sets, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("cube_published")
    holdout = gapmeter.load_runs(sets / "cube-toss" / "holdout")
    score = benchmark.published_score(sets / "cube-toss" / "robot.toml", holdout)
    assert score == pytest.approx((14.91, 15.45), abs=0.05)
