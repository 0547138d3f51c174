"""Ablation. Logs are synthetic, from plain MuJoCo; a policy's limits follow from statics."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapmeter
from gapmeter import InputError
from gapmeter.features.ablate.closed_loop import find_brackets, morris_effects
from gapmeter.features.ablate.factors import Factor
from gapmeter.features.ablate.result import UncertainRange
from gapmeter.simulators.parameters.kinds import GROUPS
from gapmeter.tasks.intervals import wilson_rate

import rigs
from tosses import BRICK, toss

KP, TARGET, LOWEST = 10.0, 1.0, 0.8
# At rest kp·strength·(target − q) = weight·mass·sin q, so q stays above LOWEST up to this ratio.
MAX_LOAD = KP * (TARGET - LOWEST) / (rigs.WEIGHT_TORQUE * math.sin(LOWEST))
TASK = f"""name = "<hold>"
min_duration = 1
rule = [{{kind = "finally", channel = "j1.position", above = {LOWEST}}}]
conditions = {{start.position = 0.05}}
"""
POLICY_FILE = f"""import numpy as np, gapmeter
hold = gapmeter.Policy(lambda senses: np.full_like(senses.position, {TARGET}), kp={KP}, kd=1.5)
"""
HOLD = gapmeter.Policy(lambda senses: np.full_like(senses.position, TARGET), kp=KP, kd=1.5)
FEW = {"max_evaluations": 120, "workers": 1}


@pytest.fixture
def task(tmp_path):
    return rigs.write(tmp_path, "hold.toml", TASK)


def swings(offset=0.0, **truth):
    random, runs = np.random.default_rng(0), []
    for seconds, top in ((8.5, 4.0), (3, 3.5)):  # Under 8 s, a fit would not be compiled.
        columns = rigs.plain_log(rigs.pendulum(), seconds=seconds, top=top, **truth)
        columns["j1.position"][1:] += random.normal(0, 1e-3, len(columns["time"]) - 1)
        for name in ("j1.position", "j1.target"):
            columns[name] += offset
        runs.append(rigs.recording(columns, f"synthetic {top}"))
    return runs


def advised(result, action):
    return [item.group for item in result.advice if item.action == action]


def test_every_parameter_has_one_of_the_six_groups(pendulum):
    parameters = gapmeter.load_robot(pendulum).layout.parameters
    assert {parameter.group for parameter in parameters} == set(GROUPS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "truth"),
    [
        ("friction", {"damping": 0.1, "frictionloss": 0.1}),
        ("inertia", {"armature": 0.02}),
        ("actuator dynamics", {"bias": 0.8}),
    ],
)
def test_finds_the_one_group_that_is_wrong(pendulum, wrong, truth):
    train, holdout = swings(**truth)
    result = gapmeter.ablate(pendulum, train, holdout=holdout, **FEW)
    assert advised(result, "identify") == [wrong] == [result.open_loop.groups[0].group]
    assert result.open_loop.groups[0].alone.rmse == pytest.approx(1e-3, rel=0.2)  # The noise.
    assert advised(result, "untested") == ["contact"]


@pytest.mark.slow
def test_names_both_groups_where_physics_cannot_tell_them_apart(pendulum):
    # On a pendulum, an encoder's offset is the same as a centre of mass turned about the hinge.
    train, holdout = swings(offset=0.18)
    result = gapmeter.ablate(pendulum, train, holdout=holdout, max_evaluations=600, workers=1)
    assert sorted(advised(result, "identify")) == ["inertia", "sensing"]
    assert "cannot tell it from" in result.advice[0].reasons[0]


@pytest.mark.slow
def test_finds_a_wrong_floor(tmp_path):
    brick = rigs.write(tmp_path, "brick.xml", BRICK.format(friction=0.3))
    runs = [rigs.recording(toss(0.5, v, seconds=0.3), f"synthetic {v}") for v in (1, 1.2, 1.4, 1.6)]
    result = gapmeter.ablate(brick, runs[0], holdout=runs[1:], max_evaluations=120, workers=1)
    assert advised(result, "identify") == ["contact"]
    assert advised(result, "untested") == ["friction", "actuator dynamics", "latency", "sensing"]


@pytest.mark.slow
def test_logs_find_a_latency_and_give_the_policy_its_interval(pendulum, task, tmp_path):
    vary = ["actuator.*.delay=0:0.2", "link.arm.mass*=0.9:1.1"]
    result = gapmeter.ablate(
        pendulum, swings(delay=0.016)[0], policy=HOLD, task=task, vary=vary, trials=2, **FEW
    )
    assert advised(result, "identify") == ["latency"]
    assert result.open_loop.set_aside == "the last quarter of each run"
    factors = {item.factor: item for item in result.closed_loop.factors}
    delay = factors["actuator.*.delay"]
    assert (delay.uncertain.source, factors["link.arm.mass"].uncertain.source) == ("fit", "stated")
    assert [delay.uncertain.low, delay.nominal, delay.uncertain.high] == pytest.approx(
        [0.016] * 3, abs=0.002
    )
    assert delay.covered and delay.high.fails_at is None  # A constant target may come late.
    gapmeter.write_report(result, tmp_path / "both.html")
    page = (tmp_path / "both.html").read_text()
    assert page.count("data:image/png") == 2
    assert "synthetic data" in page and "<hold>" not in page


def test_the_go2s_friction_leads(sets):
    folder = sets / "go2-chirps"
    result = gapmeter.ablate(
        folder / "robot.toml",
        folder / "train",
        holdout=folder / "holdout",
        start=8,
        end=11,
        max_evaluations=200,
        workers=1,
    )
    first, *others = result.open_loop.groups
    assert (first.group, first.rise.outcome) == ("friction", "clear")
    assert first.rise.size > 3 * others[0].rise.size
    assert {"friction", "inertia"} <= set(advised(result, "identify"))


def test_a_policys_limits_are_those_of_statics(command, pendulum, task, tmp_path):
    rigs.write(tmp_path, "policy.py", POLICY_FILE)
    ranges = ["link.arm.mass*=0.5:2", "actuator.*.strength*=0.5:1.5", "noise.position=0:0.1"]
    options = ["--policy", "policy.py:hold", "--task", task, "--trials", 4, "--json"]
    done = command("ablate", pendulum, *options, *(f"--vary={text}" for text in ranges))
    result = json.loads(done.stdout)
    factors = {item["factor"]: item for item in result["closed_loop"]["factors"]}
    mass, strength, noise = (factors[text.split("=")[0].rstrip("*")] for text in ranges)
    assert MAX_LOAD - 0.07 < mass["high"]["tolerated"] < MAX_LOAD < mass["high"]["fails_at"]
    assert strength["low"]["fails_at"] < 1 / MAX_LOAD < strength["low"]["tolerated"]
    assert mass["low"] == {"tolerated": 0.5, "fails_at": None}
    assert noise["effect"]["mu_star"] == 0 < mass["effect"]["mu_star"]  # It senses nothing.
    actions = {item["group"]: item["action"] for item in result["advice"]}
    expected = {"inertia": "identify", "actuator dynamics": "identify", "sensing": "ignore"}
    assert actions == dict.fromkeys(GROUPS, "untested") | expected


@pytest.mark.slow
def test_the_default_factors_leave_out_what_the_model_lacks(pendulum, task):
    result = gapmeter.ablate(pendulum, policy=HOLD, task=task, trials=2, workers=1)
    assert advised(result, "untested") == ["contact", "friction"]
    assert any("joint.*.friction is zero" in note for note in result.notes)


@pytest.mark.slow
def test_what_no_fit_could_settle_is_to_be_randomized(pendulum, task):
    follow = replace(HOLD, act=lambda senses: TARGET + 0.5 * (TARGET - senses.position))
    vary = "noise.position=0:20"
    result = gapmeter.ablate(pendulum, policy=follow, task=task, trials=4, vary=vary)
    assert advised(result, "randomize") == ["sensing"]


def test_a_policy_that_already_fails_is_not_varied(pendulum, task, tmp_path):
    result = gapmeter.ablate(pendulum, policy=HOLD, task=task, params={"link.arm.mass": 3})
    assert (result.closed_loop.trials, result.closed_loop.factors) == (10, ())
    assert advised(result, "untested") == list(GROUPS)
    gapmeter.write_report(result, tmp_path / "page.html")
    assert "succeeds in only 0 of 10 trials" in (tmp_path / "page.html").read_text()


def unit_factor(name, uncertain=(-1, 1)):
    return Factor(
        name, "value", name, "", False, 0.0, (-4, 4), UncertainRange(*uncertain, "stated")
    )


def judged_by(rule):
    def outcomes(trials):
        rows = [{name: own.low for name, own in trial.changes.items()} for trial in trials]
        return [rule(SimpleNamespace(**row)) for row in rows]

    return outcomes


@pytest.mark.slow
@given(st.floats(-5, 0), st.floats(0, 5))
def test_the_search_brackets_any_limits(lowest, highest):
    outcomes = judged_by(lambda values: lowest <= values.x <= highest)
    (sides,) = find_brackets(outcomes, [unit_factor("x")], wilson_rate([True] * 3))
    for side, limit in zip(sides, (-lowest, highest), strict=True):
        if limit >= 4:
            assert (abs(side.good), side.bad) == (4, None)
        else:
            assert abs(side.good) <= limit < abs(side.bad) < abs(side.good) + 0.5


def test_morris_sees_a_factor_that_matters_only_with_another():
    # Every step crosses zero, so x decides just when y is positive: in half of the steps.
    outcomes = judged_by(lambda values: values.x < 0 or values.y < 0)
    (x, y, z), together = morris_effects(outcomes, [*map(unit_factor, "xyz")], 200, seed=0)
    assert x.low < 0.5 < x.high and y.low < 0.5 < y.high
    assert z.mu_star == 0 < z.high < 0.02
    assert together == pytest.approx(0.75, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": None, "task": None}, "nothing to work on"),
        ({"task": None}, "policy=: needs task="),
        ({"window": 1}, "window=: needs runs"),
        ({"trials": 0}, "trials="),
        ({"vary": "latency=0.02"}, "no range"),
        ({"vary": "latency=0,01:0,03"}, "comma in a range"),
        ({"vary": "latncy=0:0.02"}, "latency"),
        ({"vary": "latency=0:40"}, "SI units"),
        ({"vary": ["latency=0:0.1", "Latency=0:0.2"]}, "twice"),
        ({"vary": "joint.*.damping*=1:2"}, "zero"),
        ({"vary": "actuator.*.torque_limit=1:2"}, "no finite value"),
    ],
)
def test_bad_requests_are_refused(pendulum, task, options, message):
    with pytest.raises(InputError, match=message):
        gapmeter.ablate(pendulum, **{"policy": HOLD, "task": task} | options)
