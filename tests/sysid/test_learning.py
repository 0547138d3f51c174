"""A learned residual on synthetic logs from plain MuJoCo, with and without something to learn."""

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter.features.fit.report import report

import rigs

pytestmark = pytest.mark.slow
RIPPLE = 0.15


def log(seed, ripple=0.0, seconds=3.0):
    """A pendulum with damping, a torque that varies with its angle, and noise on its encoder."""
    random, model = np.random.default_rng(seed), mujoco.MjModel.from_xml_string(rigs.pendulum())
    model.opt.timestep, model.dof_damping[:] = 0.002, 0.1
    data, time = mujoco.MjData(model), np.arange(round(100 * seconds)) / 100
    target = 0.3 * np.sin(time[:, None] * random.uniform(1, 9, 3)).sum(axis=1)
    states = []
    for goal in target.repeat(5):
        states.append([data.qpos[0], data.qvel[0]])
        data.qfrc_applied[:] = 10 * (goal - data.qpos) - 0.3 * data.qvel
        data.qfrc_applied[:] += ripple * np.sin(7 * data.qpos)
        mujoco.mj_step(model, data)
    position, velocity = np.array(states)[::5].T
    columns = {"position": position + random.normal(0, 5e-4, len(time)), "velocity": velocity}
    columns |= {"target": target, "kp": 0 * time + 10, "kd": 0 * time + 0.3}
    return rigs.recording({"time": time} | {f"j1.{k}": v for k, v in columns.items()}, f"{seed}")


def fit(robot, runs, **options):
    options = {"free": "joint.*.damping", "search": False, "learn_residual": True} | options
    return gapmeter.fit(robot, runs, workers=1, timestep=0.002, **options)


@pytest.fixture(scope="module")
def rippled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rippled")
    robot = rigs.write(folder, "p.urdf", rigs.pendulum())
    train = [log(seed, RIPPLE) for seed in range(3)]
    return robot, train, fit(robot, train, holdout=log(3, RIPPLE), out=folder / "fit"), folder


def test_it_learns_a_torque_that_no_term_has(rippled):
    robot, _, result, folder = rippled
    learned = result.learned_residual
    assert learned.kept
    assert learned.holdout.after.rmse < 0.3 * learned.holdout.before.rmse
    assert learned.joints["j1"].torque == pytest.approx(RIPPLE / np.sqrt(2), rel=0.2)
    stored = gapmeter.gap(robot, log(3, RIPPLE), params=folder / "fit")
    assert stored.rmse == pytest.approx(learned.holdout.after.rmse)
    assert "added torque" in (folder / "fit/report.html").read_text()


def test_the_physical_fit_is_as_without_it_and_a_refit_leaves_it_out(rippled):
    robot, train, result, _ = rippled
    plain = fit(robot, train, learn_residual=False)
    assert plain.learned_residual is None
    assert plain.params.values == pytest.approx(result.params.values, rel=1e-2)
    assert plain.train.after.rmse == pytest.approx(result.train.after.rmse, rel=1e-3)
    again = fit(robot, train, params=result, learn_residual=False)
    assert not again.params.learned_residual
    assert again.train.before.rmse == pytest.approx(result.train.after.rmse)


def test_the_holdout_chooses_nothing_and_its_harm_is_told(rippled):
    robot, train, result, _ = rippled
    other = fit(robot, train, holdout=log(3, -RIPPLE))
    assert other.params == result.params
    assert any("harms the holdout" in fact for fact in report(other).facts)


def test_one_run_is_judged_in_thirds(pendulum):
    assert fit(pendulum, log(0, RIPPLE, seconds=9)).learned_residual.kept


@pytest.mark.parametrize("runs", [[0], [1, 2], [3, 4, 5]])
def test_it_is_not_kept_where_only_noise_is_left(pendulum, runs):
    result = fit(pendulum, [log(seed) for seed in runs])
    assert (result.learned_residual.kept, result.params.learned_residual) == (False, {})


def test_it_is_not_kept_where_the_runs_contradict_each_other(pendulum):
    assert not fit(pendulum, [log(0, RIPPLE), log(1, -RIPPLE)]).learned_residual.kept


def test_it_stays_within_the_budget(pendulum):
    result = fit(pendulum, [log(seed, RIPPLE) for seed in range(2)], max_evaluations=100)
    assert result.learned_residual.reason == "budget"
