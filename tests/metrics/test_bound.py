"""The bound on the next run, against the textbook's values and on real tosses."""

import json
import math

import numpy as np
import pytest

import gapmeter
from gapmeter.features.gap.report import bound_facts
from gapmeter.metrics.bound import conformal_bound, conformal_rank, min_runs

import rigs

SCORES = [number / 100 for number in range(19, 0, -1)]


def drifting(delta, seconds=1.0, kp=0.0):
    """The pendulum hangs still in the replay, so Δ is how far its log drifts."""
    log = rigs.constant_log(seconds, position=0, velocity=0, target=0, kp=kp, kd=0)
    log["j1.position"] = delta * (log["time"] / seconds) ** 3
    log["j1.velocity"][-1] = 1e-9
    return log


def gap_of(model, logs, **options):
    runs = [rigs.recording(log, f"run{number}") for number, log in enumerate(logs)]
    return gapmeter.gap(model, runs, allow="all", workers=1, **options)


def test_textbook_values():
    assert [conformal_bound(SCORES, share) for share in (0.9, 0.95, 0.99)] == [0.18, 0.19, math.inf]
    assert [min_runs(share) for share in (0.9, 0.95, 0.99)] == [9, 19, 99]


def test_the_rank_is_exact_where_floats_are_not():
    assert math.ceil(25 * 0.28) == 8
    assert conformal_rank(24, 0.28) == 7


def test_a_gap_has_its_bound_or_the_runs_that_it_needs(pendulum):
    logs = [drifting(score) for score in SCORES]
    gap = gap_of(pendulum, logs, params={"joint.j1.damping": 0.1})
    assert (gap.bound.delta, gap.bound.rank) == pytest.approx((0.18, 18))
    assert "fitted on none of them" in bound_facts(gap)[0]
    strict = gap_of(pendulum, logs, coverage=0.99)
    assert (strict.bound.delta, strict.bound.more_runs_needed) == (None, 80)
    assert "needs 80 more runs" in bound_facts(strict)[0]


def test_windows_of_one_run_are_one_score(pendulum):
    bound = gap_of(pendulum, [drifting(0.1)], window=0.05).bound
    assert (bound.runs, bound.more_runs_needed) == (1, 8)


def test_a_diverged_run_counts_as_infinite(pendulum):
    unstable = drifting(0.0, kp=1e7) | {"j1.target": np.full(101, 0.1)}
    gap = gap_of(pendulum, [*map(drifting, SCORES[1:]), unstable], timestep=0.01)
    assert (gap.bound.delta, gap.bound.diverged) == pytest.approx((0.18, 1))
    gap = gap_of(pendulum, [*map(drifting, SCORES[:8]), unstable], timestep=0.01)
    assert (gap.bound.delta, gap.bound.more_runs_needed) == (None, 0)
    assert "1 of 9 runs diverged" in bound_facts(gap)[0]


def test_runs_that_end_before_the_horizon_do_not_vouch_for_it(pendulum):
    logs = [drifting(score, 0.3 if score < 0.15 else 1.0) for score in SCORES]
    bound = gap_of(pendulum, logs, horizon=0.8).bound
    assert (bound.delta, bound.runs, bound.more_runs_needed) == (None, 5, 4)
    whole = gap_of(pendulum, logs).bound
    assert whole.whole_runs and whole.runs == 19
    assert "0.3 to 1 s" in whole.assumptions[-1]


@pytest.mark.parametrize("coverage", [0, 1, 90, math.nan, "most"])
def test_a_coverage_must_be_a_share(pendulum, coverage):
    with pytest.raises(gapmeter.InputError, match="coverage="):
        gap_of(pendulum, [drifting(0.1)], coverage=coverage)


def test_the_command_takes_a_coverage(pendulum, tmp_path, command):
    logs = [rigs.write_csv(tmp_path, f"{n}.csv", drifting(n / 10)) for n in (1, 2, 3)]
    done = command("gap", pendulum, *logs, "--coverage", "0.5", "--allow", "all", "--json")
    assert json.loads(done.stdout)["bound"]["delta"] == pytest.approx(0.2)


@pytest.mark.slow
def test_only_runs_that_a_fit_never_saw_give_a_bound(pendulum, tmp_path):
    runs = [
        rigs.recording(
            rigs.plain_log(rigs.pendulum(), seconds=1, top=2 + n / 5, damping=0.1), f"{n}"
        )
        for n in range(10)
    ]
    options = {"free": "joint.j1.damping", "max_evaluations": 20, "workers": 1}
    fit = gapmeter.fit(pendulum, runs[:1], holdout=runs[1:], out=tmp_path / "fit", **options)
    assert fit.train.before.bound is None and fit.train.after.bound is None
    assert fit.holdout.after.bound.delta == fit.holdout.after.delta
    assert "A bound for the next run" in (tmp_path / "fit/report.html").read_text("utf-8")
    assert gapmeter.fit(pendulum, runs[:4], **options).holdout.after.bound is None


def test_the_bound_covers_unseen_real_tosses(sets):
    folder = sets / "cube-toss"
    gap = gapmeter.gap(folder / "robot.toml", folder / "holdout", params={"contact.friction": 0.18})
    random = np.random.default_rng(0)
    for name, part in gap.parts.items():
        deltas = np.array([run.delta for run in part.runs])
        assert gap.bound.parts[name].delta == conformal_bound(deltas, 0.9)
        covered = []
        for _ in range(5000):
            seen, unseen = np.array_split(random.permutation(deltas), 2)
            covered.append((unseen <= conformal_bound(seen, 0.9)).mean())
        assert 0.9 <= np.mean(covered) <= 0.97
