import numpy as np
import pytest

import gapmeter
from gapmeter import InputError
from gapmeter.tasks.intervals import wilson_rate

import rigs


def judge(folder, robot, runs, text, **options):
    return gapmeter.gap(robot, runs, task=rigs.write(folder, "task.toml", text), **options).success


def test_wilson_intervals_match_the_textbook():
    rate = wilson_rate([True] * 16 + [False] * 4)
    assert (rate.rate, rate.low, rate.high) == pytest.approx((0.8, 0.5840, 0.9193), abs=5e-5)
    assert (wilson_rate([False] * 10).low, wilson_rate([True] * 10).high) == (0, 1)
    assert wilson_rate([False] * 10).high == pytest.approx(0.2775, abs=5e-5)


@pytest.mark.slow
def test_known_outcomes_give_exact_counts(tmp_path, pendulum, sim):
    """A torque τ holds a mass m at asin(τ / (m·g·l)), where the tip is 0.4·cos of that down.

    The tip must end above -0.36, which takes τ > 0.855·m. The real arm has 1.5 kg and the model 1.
    """
    runs = []
    for torque in (0.2, 0.6, 0.8, 0.9, 1.1, 1.2, 1.4, 1.6):
        angle = np.arcsin(torque / (1.5 * rigs.WEIGHT_TORQUE))
        log = rigs.constant_log(3, position=angle, feedforward=torque, kd=0.5)
        runs.append(rigs.recording(log, f"synthetic {torque}"))
    task = """
        [points]
        tip = { link = "arm", offset = [0, 0, -0.4] }
        [[rule]]
        kind = "finally"
        channel = "tip.z"
        above = -0.36
    """
    success = judge(tmp_path, pendulum, runs, task, sim=sim, window=0.1)
    assert [run.real for run in success.runs] == [False] * 6 + [True] * 2
    assert [run.simulated for run in success.runs] == [False] * 3 + [True] * 5
    assert (success.real.count, success.simulated.count, success.agreement.count) == (2, 5, 5)
    true_mass = gapmeter.Parameters({"link.arm.mass": 1.5})
    assert judge(tmp_path, pendulum, runs, task, sim=sim, params=true_mass).agreement.count == 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "succeeds"),
    [
        ("kind='always', below=1.0", True),
        ("kind='always', below=0.9", False),
        ("kind='always', above=0.1", False),
        ("kind='always', above=0.1, after=0.2", True),
        ("kind='always', above=0.1, after=5", False),
        ("kind='finally', above=0.4, below=0.6", True),
        ("kind='finally', above=0.6", False),
        ("kind='finally', below=0.6, seconds=0.2", True),
        ("kind='finally', below=0.6, seconds=0.3", False),
        ("kind='held', above=0.9, seconds=0.3", True),
        ("kind='held', above=0.9, seconds=0.4", False),
        ("kind='held', above=2, seconds=0", False),
        ("kind='tracking', within=0.5", True),
        ("kind='tracking', within=0.4", False),
        ("kind='tracking', within=0.25, reference=0.75, after=0.2", True),
        ("kind='tracking', within=0.5, reference='*.kd'", False),
    ],
)
def test_each_kind_of_rule(tmp_path, pendulum, rule, succeeds):
    columns = {"time": np.arange(11) / 10, "j1.position": [0, 0, 1, 0.5, 1, 1, 1, 1, 0.5, 0.5, 0.5]}
    columns |= {"j1.target": [0.5] * 11, "j1.kp": [1] * 11, "j1.kd": [0] * 11}
    task = f"rule = [{{ channel='*.position', {rule} }}]"
    assert judge(tmp_path, pendulum, rigs.recording(columns), task).runs[0].real is succeeds


def test_least_duration_and_divergence(tmp_path, pendulum):
    runs = [
        rigs.recording(rigs.constant_log(seconds, position=0.3, target=0, kp=50, kd=kd), name)
        for name, seconds, kd in (("short", 0.5, 1), ("long", 1, 1), ("unstable", 1, 20))
    ]
    success = judge(tmp_path, pendulum, runs, "min_duration = 1", timestep=0.01)
    assert [(run.real, run.simulated) for run in success.runs] == [(0, 0), (1, 1), (1, 0)]
    assert "diverged" in success.runs[2].simulated_failure


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = 'x'", "states no rule"),
        ("rule = [{kind='always', channel='base.tilt', below=60}]", "in radians"),
        ("rule = [{kind='alway', channel='j1.position'}]", "Did you mean 'always'"),
        ("rule = [{kind='always', channel='j1.position'}]", "rule 1: has no bound"),
        ("rule = [{kind='always', channel='j1.position', below='2*3'}]", "not a number"),
        ("rule = [{kind='held', channel='j1.position', below=1}]", "'seconds' is missing"),
        ("rule = [{kind='always', channel='j1.effort', below=1}]", "no channel 'j1.effort'"),
        ("rule = [{kind='always', channel='forearm.z', below=1}]", "depends on j2.position"),
        ("rule = [{kind='tracking', channel='arm.z', within=1}]", "no command to track"),
        ("min_duration = 1\npoints.tip.link = 'hand'", "no link or site 'hand'"),
    ],
)
def test_bad_tasks_are_refused(tmp_path, two_links, text, message):
    with pytest.raises(InputError, match=message):
        judge(tmp_path, two_links, rigs.recording(rigs.constant_log(0.1, position=0)), text)
