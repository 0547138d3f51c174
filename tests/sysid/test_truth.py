"""A default fit names what was planted in synthetic logs from plain MuJoCo, and moves no more."""

import shlex
from dataclasses import replace

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.report.lookup import report_of
from gapmeter.sysid.like_parts import like_joints, like_links
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.partial import PartialFits
from gapmeter.sysid.priors import SAMPLES_A_JOINT, Prior
from gapmeter.sysid.results import FittedParameter
from gapmeter.sysid.space import Dimension, Space
from gapmeter.sysid.verdict import _has_moved, _is_open

import rigs
from synthetic_robots import log, plant, random_robot

TWO_JOINTS, FOUR_LEGS = 23, 2


def drawn(seed, *kinds):
    random = np.random.default_rng(seed)
    robot = random_robot(random)
    for kind in kinds:
        plant(robot, kind, random)
    return robot, random


def fitted(folder, robot, random, seconds=8, **options):
    train, holdout = (rigs.recording(log(robot, own, random), f"{own}") for own in (seconds, 2))
    model = rigs.write(folder, "robot.xml", robot.xml)
    return gapmeter.fit(model, train, **{"holdout": holdout, "workers": 1} | options)


def named(fit):
    return {change.term.partition(" (")[0] for change in fit.verdict.changes}


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        "payload",
        "gravity compensation",
        "integral action",
        "dead band",
        "target filter",
        "lower stop",
        "controller rate",
    ],
)
def test_a_planted_term_is_named_and_no_mass_makes_up_for_it(tmp_path, kind):
    robot, random = drawn(TWO_JOINTS, "damping", kind)
    fit = fitted(tmp_path, robot, random)
    assert named(fit) == {"damping", kind}
    found = {name: fit.parameters[name].value for name in robot.truth}
    assert found == pytest.approx(robot.truth, rel=0.05)
    assert {name for name in fit.params.values if name.startswith("link.")} <= set(robot.truth)
    assert all(change.loss_without > 1.2 * change.loss_with for change in fit.verdict.changes)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [TWO_JOINTS, FOUR_LEGS])
def test_a_robot_that_is_as_its_model_says_shows_no_change(tmp_path, seed):
    robot, random = drawn(seed)
    fit = fitted(tmp_path, robot, random)
    assert (fit.verdict.changes, fit.verdict.outliers, fit.verdict.worse_joints) == ((), (), ())
    assert not any(trial.kept for trial in fit.terms)
    damping = fit.parameters["joint.j0.damping"]
    assert damping.low <= damping.value == damping.start < damping.high
    assert "joint.j0.damping" not in fit.params.values


@pytest.mark.slow
def test_a_motor_that_passes_the_models_torque_limit_bends_no_gain_or_mass(tmp_path):
    limited = rigs.pendulum(extra='<limit effort="3" velocity="50"/>')
    run = rigs.recording(rigs.plain_log(rigs.pendulum(), seconds=6, damping=0.1))
    fit = gapmeter.fit(rigs.write(tmp_path, "p.urdf", limited), run, search=False)
    assert named(fit) == {"damping", "higher torque limit"}
    assert fit.parameters["joint.j1.damping"].value == pytest.approx(0.1, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("term", "limit", "strength"), [("torque limit", 0.7, 1.0), ("motor strength", 1.0, 0.85)]
)
def test_weaker_motors_keep_the_ratio_of_their_limits(tmp_path, term, limit, strength):
    """The first joint reaches its limit, and the second never reaches its higher one.

    The model states its rotors. Without them, heavier links would replay just as weaker motors do.
    """
    robot, random = drawn(TWO_JOINTS, "damping")
    robot.xml = robot.xml.replace('armature="0.0"', 'armature="0.02"')
    stated = {"actuator.j0.torque_limit": 2 * robot.torque[0]}
    stated["actuator.j1.torque_limit"] = 3 * robot.torque[0]
    robot.truth |= {name: limit * own for name, own in stated.items()}
    robot.truth |= {f"actuator.j{joint}.strength": strength for joint in (0, 1)}
    fit = fitted(tmp_path, robot, random, params=stated)
    assert named(fit) == {"damping", term}
    found = {name: fit.params.values.get(name, 1.0) for name in robot.truth}
    assert found == pytest.approx(robot.truth, rel=0.03)
    assert all(own.low <= own.value <= own.high for own in fit.parameters.values())


@pytest.mark.slow
def test_an_integral_that_sits_on_its_limit_is_found_with_that_limit(tmp_path):
    robot, random = drawn(TWO_JOINTS, "integral action")
    robot.truth |= {f"actuator.j{joint}.integral_limit": 0.2 * robot.torque[0] for joint in (0, 1)}
    fit = fitted(tmp_path, robot, random)
    assert named(fit) == {"integral action", "integral limit"}
    found = {name: fit.parameters[name].value for name in robot.truth}
    assert found == pytest.approx(robot.truth, rel=0.05)


@pytest.mark.slow
def test_a_worn_joint_stands_out_from_its_mates_and_keeps_its_own_value(tmp_path):
    robot, random = drawn(FOUR_LEGS, "friction")
    robot.truth["joint.j4.friction"] *= 2.5
    fit = fitted(tmp_path, robot, random)
    (outlier,) = fit.verdict.outliers
    assert outlier.parameter == "joint.j4.friction"
    assert outlier.mates == tuple(f"joint.j{number}.friction" for number in (1, 7, 10))
    assert outlier.value == pytest.approx(robot.truth["joint.j4.friction"], rel=0.05)


@pytest.mark.slow
def test_the_part_set_aside_starts_with_the_integral_of_its_past(tmp_path):
    robot, random = drawn(TWO_JOINTS, "integral action")
    fit = fitted(tmp_path, robot, random, holdout=None)
    assert fit.holdout.after.rmse < 0.02 * fit.holdout.before.rmse


@pytest.mark.slow
def test_a_budget_that_cuts_model_selection_short_is_noted(tmp_path):
    fit = fitted(tmp_path, *drawn(TWO_JOINTS, "payload"), search=False, max_evaluations=70)
    assert any("ran out in model selection" in note for note in fit.notes)
    assert fit.verdict.is_provisional


@pytest.mark.slow
def test_a_term_that_the_budget_cannot_refit_is_not_called_unstable(tmp_path):
    robot, random = drawn(TWO_JOINTS, "damping", "payload")
    fit = fitted(tmp_path, robot, random, 4, search=False, max_evaluations=140)
    assert any("ran out in model selection" in note for note in fit.notes)
    assert fit.terms
    assert not any(trial.unstable for trial in fit.terms)


@pytest.mark.slow
def test_a_log_in_which_nothing_moves_is_fitted(tmp_path):
    run = rigs.recording(rigs.constant_log(1, position=0.25, target=0.3, kp=20, kd=1))
    fit = gapmeter.fit(rigs.write(tmp_path, "arm.urdf", rigs.pendulum()), run, search=False)
    assert fit.train.after.rmse < 0.1 * fit.train.before.rmse


@pytest.mark.slow
def test_a_refit_of_part_of_a_fit_keeps_the_shorter_step_that_the_fit_chose(tmp_path):
    robot, random = drawn(TWO_JOINTS, "damping")
    model = gapmeter.load_robot(rigs.write(tmp_path, "robot.xml", robot.xml))
    train, holdout = (rigs.recording(log(robot, own, random), f"{own}") for own in (8, 1))
    fit = gapmeter.fit(model, train, holdout=holdout, search=False, workers=1)
    assert fit.params.timestep < model.mechanism.timestep
    with Replayer(model, [train], ReplayOptions()) as runs:
        partial = PartialFits(runs, gapmeter.Parameters(), FitOptions(search=False))
        again = partial.again(fit, set(runs.layout.of_kind["damping"]), lambda _: None)
    assert again.timestep == fit.params.timestep


@pytest.mark.slow
def test_the_next_command_moves_the_joint_that_stood_still_and_runs(tmp_path, command):
    beside = f'<link name="other">{rigs.inertial()}</link>' + rigs.joint("j2", "base", "other")
    model = rigs.pendulum(more=beside)
    columns = rigs.plain_log(model, seconds=3, damping=0.2)
    still = {f"j2.{name}": 0 * columns["time"] for name in ("position", "target", "velocity")}
    rigs.write(tmp_path, "my arm.urdf", model)
    rigs.write_csv(tmp_path, "run.csv", columns | still)
    said = command("fit", "my arm.urdf", "run.csv", "--out", "out", "--no-search").stdout
    (line,) = (line for line in said.splitlines() if line.startswith("   gapmeter excite"))
    assert command(*shlex.split(line)[1:]).returncode == 0
    (plan,) = gapmeter.load_runs(tmp_path / "next.h5")
    travel = [np.ptp(plan.channels[f"{joint}.target"].values) for joint in ("j1", "j2")]
    assert travel[0] == 0 < travel[1]


@pytest.mark.slow
def test_a_joint_that_got_worse_on_the_train_runs_too_is_not_blamed_on_them(tmp_path):
    beside = f'<link name="other">{rigs.inertial()}</link>' + rigs.joint("j2", "base", "other")
    model = rigs.write(tmp_path, "two.urdf", rigs.pendulum(more=beside))
    damped, free = (rigs.plain_log(rigs.pendulum(), seconds=3, damping=own) for own in (1, 0))
    run = rigs.recording(damped | {name.replace("j1", "j2"): own for name, own in free.items()})
    space = rigs.write(tmp_path, "space.toml", '[[free]]\nname = "joint.*.damping"\ntied = true')
    fit = gapmeter.fit(model, run, space=space, search=False)
    assert fit.verdict.worse_joints == ("j2",)
    assert fit.verdict.next_motion is None
    assert "tried no further terms. The changes above may stand in" in str(report_of(fit))


def test_a_value_that_trades_off_has_moved_even_if_its_interval_passes_its_bounds():
    own = FittedParameter(0.15, -0.02, 0.4, False, 0.08, "m", (0, 0.15), "high", False, None)
    assert _is_open(own)
    assert not _has_moved(replace(own, low=0.05))


def replayer_of(folder, table=None):
    robot, random = drawn(FOUR_LEGS)
    path = rigs.write(folder, "robot.xml", robot.xml)
    if table is not None:
        path = rigs.write(folder, "robot.toml", f'model = "robot.xml"\n[like_joints]\n{table}')
    run = rigs.recording(log(robot, 0.1, random))
    return Replayer(gapmeter.load_robot(path), [run], ReplayOptions())


def test_mirrored_limbs_are_found_alike_and_robot_toml_can_say_otherwise(tmp_path):
    assert mujoco.MjModel.from_xml_string(drawn(FOUR_LEGS)[0].xml).nv == 12
    with replayer_of(tmp_path) as replayer:
        assert like_joints(replayer) == like_links(replayer) == [0, 1, 2] * 4
    with replayer_of(tmp_path, 'front = ["j[0-1]", "j3"]') as replayer:
        assert like_joints(replayer) == [0, 0, 2, 0, *range(4, 12)]
        assert like_links(replayer)[:4] == [0, 1, 2, 0]
    with replayer_of(tmp_path, "") as replayer:
        assert like_joints(replayer) == list(range(12))


@pytest.mark.parametrize(
    ("table", "message"),
    [('a = "jj1"', "'jj1' matches no joint"), ('a = "j*"\nb = "j1"', "also in the group a")],
)
def test_wrong_groups_of_like_joints_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        replayer_of(tmp_path, table)


def test_the_priors_slope_and_size_match_their_closed_forms():
    one = Dimension("a", "damping", (0,), 0, 4, 1, center=1, spread=2, pool=0, scatter=0.3)
    space = Space([one, replace(one, name="b", indices=(1,))], np.zeros(2))
    alone = Prior(space, 100, 2, None).penalty(np.array([[3.0, 1.0]]))
    assert alone == pytest.approx(np.exp(1 / (2 * 2 * SAMPLES_A_JOINT)))
    point = np.array([2.5, 0.7])
    prior, moves = Prior(space, 100, 2, point), 1e-6 * np.eye(2) * space.width
    slopes = np.log(prior.penalty(point + moves) / prior.penalty(point - moves)) / 2e-6
    assert prior.near(point, [0, 1]).gradient == pytest.approx(slopes, rel=1e-5)
