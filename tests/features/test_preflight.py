"""From `randomize --policy` to `preflight`, on a pendulum whose limit is known in closed form."""

import contextlib
import csv
import io
import json
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import gapmeter
from gapmeter import InputError
from gapmeter.cli.main import main
from gapmeter.features.preflight.posterior import infer

import rigs

pytestmark = pytest.mark.slow

MASS = "link.arm.mass"
# GivenGains to hold 1 rad, it must pass 0.8, and kp (1 − q) = m g l sin q.
HEAVIEST = 10 * 0.2 / (rigs.WEIGHT_TORQUE * np.sin(0.8))
TASK = """name = "<b>lift</b>"
min_duration = 2
[[rule]]
kind = "mean"
channel = "j1.position"
above = 0.8
after = 1.5
"""
POLICY = "import gapmeter\nlift = gapmeter.Policy(lambda s: 1 + 0 * s.position, kp=10, kd=0.8)"
DAMPING = 0.1


def run_command(*arguments):
    """In this process, which has torch loaded. Gives the exit code and standard output."""
    argv, output = ["gapmeter", *map(str, arguments)], io.StringIO()
    with (
        mock.patch.object(sys, "argv", argv),
        contextlib.redirect_stdout(output),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code, output.getvalue()


@pytest.fixture(scope="module")
@mock.patch("gapmeter.features.widen.training._STEPS", 100)  # A single wall is quickly learnt.
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    code, output = run_command(
        *("randomize", rigs.write(folder, "p.urdf", rigs.pendulum())),
        *("--policy", f"{rigs.write(folder, 'policy.py', POLICY)}:lift"),
        *("--task", rigs.write(folder, "task.toml", TASK)),
        *("--vary", f"{MASS}=0.5:2.5", "--vary", "latency=0:0.03", "--vary", "noise.scale=0:1"),
        *("--set", f"joint.j1.damping={DAMPING}", "--trials", 300, "--workers", 1),
        *("--out", folder / "flow", "--report", folder / "flow.html", "--json"),
    )
    assert code == 0
    (folder / "result.json").write_text(output)
    return folder


@mock.patch("gapmeter.features.widen.training._STEPS", 100)
def test_a_factor_is_searched_saved_drawn_and_believed_as_a_factor(tmp_path):
    robot = rigs.write(tmp_path, "p.urdf", rigs.pendulum(rigs.inertial(0.5)))
    policy = gapmeter.Policy(lambda senses: 1 + 0 * senses.position, kp=10, kd=0.8)
    task, key = rigs.write(tmp_path, "task.toml", TASK), "link.arm.mass*="
    options = {"task": task, "params": {"joint.j1.damping": DAMPING}, "workers": 1}
    result = gapmeter.widen(
        robot, policy, vary={key: (1, 5)}, trials=100, out=tmp_path / "flow", **options
    )
    assert result.units == {key: "×"}
    assert result.best_box[key][1] == pytest.approx(1 + (HEAVIEST / 0.5 - 1) / 0.9, rel=0.1)
    for conditions in (tmp_path / "flow/box.toml", result.flow):
        for trial in (
            gapmeter.trials(robot, policy, conditions=conditions, **options).cases[0].trials
        ):
            assert trial.success == (0.5 * trial.conditions[MASS] < HEAVIEST)
    assert check(tmp_path, log(1.0, delay=0)).parameters[key].value == pytest.approx(2, rel=0.05)


def log(mass, noise=0.001, damping=DAMPING, delay=0.01):
    """Made by plain MuJoCo."""
    columns = rigs.plain_log(rigs.pendulum(rigs.inertial(mass)), delay=delay, damping=damping)
    columns["j1.position"] += np.random.default_rng(0).normal(0, noise, len(columns["time"]))
    return columns


def check(study, columns, **options):
    options = {"flow": study / "flow", "allow": "all", "workers": 1} | options
    return gapmeter.preflight(study / "p.urdf", rigs.recording(columns), **options)


def test_the_study_finds_the_limit_and_saves_it(study):
    result = json.loads((study / "result.json").read_text())
    low, high = result["best_box"][MASS]
    assert (low, high) == pytest.approx((0.5, 0.5 + (HEAVIEST - 0.5) / 0.9), abs=0.04)
    assert result["best_box"]["latency"] == pytest.approx([0, 0.03], abs=0.002)
    masses = gapmeter.Flow.load(study / "flow").sample(5000)[:, 0]
    assert (masses < HEAVIEST).mean() == pytest.approx(0.9, abs=0.03)

    with (study / "flow/trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 300 + 3 * 75
    assert np.mean([(float(row[MASS]) < HEAVIEST) == int(row["success"]) for row in rows]) > 0.99

    policy, task = f"{study / 'policy.py'}:lift", study / "task.toml"
    boxed = gapmeter.trials(study / "p.urdf", policy, task=task, conditions=study / "flow/box.toml")
    assert all(low <= trial.conditions[MASS] <= high for trial in boxed.cases[0].trials)
    assert "&lt;b&gt;lift" in (study / "flow.html").read_text()


def test_a_light_arm_is_a_go_and_what_no_replay_shows_keeps_its_prior(study):
    result = check(study, log(0.9))
    assert (result.verdict, result.blame) == ("go", None) and result.chance > 0.95
    mass, latency, unseen = result.parameters.values()
    assert mass.value == pytest.approx(0.9, abs=0.03) and mass.informed
    assert latency.value == pytest.approx(0.01, abs=0.001)
    assert not unseen.replayed and stats.kstest(unseen.draws, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("options", "verdict", "reason", "blame"),
    [
        ({"mass": HEAVIEST - 0.03, "noise": 0.02}, "record more", "uncertain", MASS),
        # These would succeed, but the flow does not know that.
        ({"mass": 0.42}, "no-go", "edge", MASS),
        ({"mass": 0.9, "delay": 0.036}, "no-go", "edge", "latency"),
        ({"mass": 0.9, "damping": 2.0}, "no-go", "unexplained", mock.ANY),
        # No latency lies below none.
        ({"mass": 0.9, "delay": 0}, "go", "likely", None),
    ],
)
def test_verdicts(study, options, verdict, reason, blame):
    result = check(study, log(**options))
    assert (result.verdict, result.reason, result.blame) == (verdict, reason, blame)
    assert (result.chance is None) == (reason == "unexplained")


def test_a_run_at_rest_leaves_the_prior_and_is_never_a_go(study):
    result = check(study, rigs.constant_log(2, position=0, target=0, kp=10, kd=0.3), min_chance=0.1)
    assert (result.verdict, result.reason, result.blame) == ("record more", "uninformed", MASS)
    assert result.chance == pytest.approx((HEAVIEST - 0.5) / 2, abs=0.04)
    mass = result.parameters[MASS]
    assert (mass.low, mass.high) == pytest.approx((0.55, 2.45), abs=0.04)


@pytest.mark.parametrize(
    ("mass", "noise", "code", "start"),
    [(0.9, 0, 0, "Go"), (2, 0, 1, "No-go"), (HEAVIEST - 0.03, 0.02, 3, "Record more")],
)
def test_exit_codes(study, tmp_path, mass, noise, code, start):
    run = rigs.write_csv(tmp_path, "short.csv", log(mass, noise))
    command = "preflight", study / "p.urdf", run, "--flow", study / "flow", "--workers", 1
    ended, text = run_command(*command)
    assert ended == code and text.startswith(f"{start}: ")
    if code == 1:
        ended, text = run_command(*command, "--json", "--report", tmp_path / "r.html")
        result = json.loads(text)
        assert (ended, result["reason"], result["blame"]) == (1, "unlikely", MASS)
        assert "<h1>No-go: " in (tmp_path / "r.html").read_text()
        assert run_command(*command, "--min-chance", 90) == (2, "")


def test_bad_input_is_refused(study, tmp_path, two_links):
    flipped = log(1)
    flipped["j1.position"] *= -1
    with pytest.raises(InputError, match="allow="):
        check(study, rigs.without(flipped, "velocity"), allow=())
    with pytest.raises(InputError, match="too few"):
        check(study, log(1), end=0.5)
    with pytest.raises(InputError, match="no such file"):
        check(study, log(1), flow=tmp_path)
    run = rigs.recording(rigs.plain_log(rigs.two_links()))
    with pytest.raises(InputError, match="other joints"):
        gapmeter.preflight(two_links, run, flow=study / "flow")
    shutil.copy(study / "flow/value.toml", tmp_path)
    gapmeter.Flow({"latency": (0, 1)}).save(tmp_path)
    with pytest.raises(InputError, match="different ranges"):
        check(study, log(1), flow=tmp_path)


def believe(errors, size, rows, rows_a_window):
    starts = np.arange(0, rows, rows_a_window)
    return infer(errors, size, starts, np.random.default_rng(0), lambda _: None).draws


@pytest.mark.parametrize("repeats", [1, 5])
def test_the_belief_is_that_of_least_squares_and_repeated_rows_add_nothing(repeats):
    random = np.random.default_rng(1)
    slopes = random.normal(size=(400, 2)) @ [[1, 0.8], [0, 0.6]]
    seen = slopes @ [0.4, 0.7] + random.normal(0, 0.3, 400)
    best, (squares,), *_ = np.linalg.lstsq(slopes, seen)
    covariance = squares / 400 * np.linalg.inv(slopes.T @ slopes)

    def errors(points):
        return np.repeat(points[:, :2] @ slopes.T - seen, repeats, 1)[:, None]

    draws = believe(errors, 3, 400 * repeats, repeats)
    assert draws[:, :2].mean(axis=0) == pytest.approx(best, abs=0.004)
    assert np.cov(draws[:, :2].T) == pytest.approx(covariance, rel=0.35)
    assert np.quantile(draws[:, 2], [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.05)


def test_a_bound_on_one_side_leaves_the_other_open():
    noise = np.random.default_rng(2).normal(0, 0.01, 100)
    draws = believe(lambda points: (np.maximum(0.25 - points, 0) + noise)[:, None], 1, 100, 1)
    assert np.quantile(draws, [0.02, 0.98]) == pytest.approx([0.26, 0.98], abs=0.08)


def test_the_intervals_hold_on_robots_whose_damping_the_ranges_do_not_vary(study):
    """In slow motion, more damping looks just like more latency."""
    for mass, delay, factor in ((0.8, 0.008, 1.2), (1.0, 0.012, 0.8), (1.2, 0.02, 1.2)):
        model = rigs.pendulum(rigs.inertial(mass))
        columns = rigs.plain_log(model, top=0.5, start=0, delay=delay, damping=factor * DAMPING)
        found = check(study, columns, start=0.5).parameters
        assert found["latency"].low < delay < found["latency"].high < delay + 0.008
        assert found[MASS].low < mass < found[MASS].high < mass + 0.1


def test_a_robot_just_inside_a_range_is_not_said_to_lie_past_it(study):
    assert check(study, log(0.51, noise=0)).reason == "likely"


@mock.patch("gapmeter.features.widen.training._STEPS", 5)
def test_a_solver_that_the_file_cuts_short_does_not_blur_the_belief(sets, tmp_path):
    """Synthetic: the Go1's file stops after one iteration, and a real robot is not so noisy."""
    robot, policy = sets / "go1-policy/robot.toml", sets / "go1-policy/policy.toml"
    task = rigs.write(tmp_path, "t.toml", "min_duration = 1.5\n[conditions]\ncommand.forward = 0.5")
    gapmeter.widen(robot, policy, task=task, vary="payload=0:20", trials=400, out=tmp_path / "flow")
    options = {"task": task, "params": {"engine.mujoco.solver_iterations": 100}, "keep": True}
    for payload in (3, 8, 13):
        study = gapmeter.trials(robot, policy, conditions={"payload": payload}, trials=1, **options)
        check = gapmeter.preflight(
            robot, study.cases[0].trials[0].recording, flow=tmp_path / "flow"
        )
        assert check.misfit < 0.05
        assert check.parameters["payload"].value == pytest.approx(payload, abs=0.3)
