"""randomize, from data. The runs are synthetic, from plain MuJoCo and known distributions."""

import json
import pickle
import sys
import tomllib
import types
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gapmeter
from gapmeter.features.randomize.range_files import save_ranges
from gapmeter.simulators.export.event_terms import Range, isaaclab_events, mjlab_events
from gapmeter.sysid.randomization import band
from gapmeter.sysid.randomization.likelihood import (
    BoundsAndPrior,
    LinearData,
    VarianceFit,
    log_likelihood,
    maximize,
)
from gapmeter.sysid.randomization.results import cut_normal, widest

import rigs
from drawn_robots import TRUTH, drawn_runs, go2_text, ratios


def assert_recovered(result, count, truth=TRUTH):
    means, deviations = np.array(ratios(result, truth)).T
    assert len(means) == count
    assert np.abs(means - 1).max() < 0.1
    assert 0.5 < deviations.min() <= deviations.max() < 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("randomize")


@pytest.fixture(scope="module")
def found(folder):
    robot = rigs.write(folder, "two.urdf", rigs.two_links())
    runs = drawn_runs(rigs.two_links(), 20, 0, 0.001, velocities=False)
    return gapmeter.randomize(robot, runs, out=folder / "out", workers=1)


def test_dropo_worked_example():
    ends = np.array([[0.9], [1.0], [1.1]])
    assert log_likelihood(ends, np.array([1.2]), np.array([0.01])) == pytest.approx(
        0.0371, abs=1e-4
    )


def linear_data(slopes, errors, prior_std):
    size = slopes.shape[-1]
    limits = BoundsAndPrior(*np.outer([-1e3, 1e3, 0, prior_std], np.ones(size)), 1e-12)
    roots = np.linalg.qr(np.dstack([slopes, errors]), mode="r")
    return LinearData(roots, np.full(len(errors), errors.shape[1]), limits)


@given(st.integers(0, 1000))
def test_the_closed_form_is_a_normal_density(seed):
    random = np.random.default_rng(seed)
    slopes, errors = random.normal(size=(5, 7, 3)), random.normal(size=(5, 7))
    data = linear_data(slopes, errors, prior_std=1e-7)
    differences = []
    for variances, epsilon in ((random.random(3), 0.3), (np.array([0, 2.0, 0.1]), 1.7)):
        densities = [
            stats.multivariate_normal.logpdf(own, cov=j * variances @ j.T + epsilon * np.eye(7))
            for j, own in zip(slopes, errors, strict=True)
        ]
        differences.append(VarianceFit(data, variances, epsilon).value - sum(densities))
    assert differences[0] == pytest.approx(differences[1], abs=1e-6)


def test_one_parameter_gives_the_analysis_of_variance():
    random = np.random.default_rng(0)
    seen = random.normal(3, 1, (6, 1)) + random.normal(0, 0.5, (6, 10))
    start = VarianceFit(linear_data(np.ones((6, 10, 1)), -seen, 1e3), np.ones(1), 1.0)
    best, within = maximize(start, lambda _: np.full(1, np.inf)), seen.var(axis=1, ddof=1).mean()
    assert best.means[0] == pytest.approx(seen.mean(), rel=1e-4)
    assert best.epsilon == pytest.approx(within, rel=0.01)
    assert best.variances[0] == pytest.approx(seen.mean(axis=1).var(ddof=1) - within / 10, rel=0.01)


@pytest.mark.parametrize(("mean", "share"), [(0.5, 0.3), (0.1, 0.8), (0.02, 1.0), (0.9, 0.9)])
def test_the_reported_moments_are_those_of_the_draws(mean, share):
    std = share * float(widest(mean, 0.0, 1.0))
    normal, random = cut_normal(mean, std, (0.0, 1.0), ""), np.random.default_rng(0)
    draws = np.array([normal.draw(random) for _ in range(4000)])
    assert (normal.mean, normal.std) == pytest.approx((mean, std), rel=1e-3)
    assert (draws.mean(), draws.std()) == pytest.approx((mean, std), rel=0.04)
    assert 0 <= normal.low <= draws.min() <= draws.max() <= normal.high <= 1


def test_the_band_holds_its_share_of_any_shape():
    random = np.random.default_rng(0)
    ends = random.exponential(size=(3000, band.DRAWS + 1, 3)).cumsum(axis=2)
    ends[::2, :, 1] = np.nan
    errors, none = ends[:, 1:] - ends[:, :1], np.zeros(3)
    assert band.share_in_band(band.ranks(errors, none, 0)) == pytest.approx(0.9, abs=0.02)
    assert band.share_in_band(band.ranks(errors + 20, none, 0)) < 0.01
    assert band.share_in_band(band.ranks(errors * np.nan, none, 0)) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "noise"), [(1, 0.0), (2, 0.002)])
def test_recovers_a_pendulum(pendulum, seed, noise):
    runs = drawn_runs(rigs.pendulum(), 20, seed, noise, velocities=seed != 2)
    assert_recovered(gapmeter.randomize(pendulum, runs, seed=seed, workers=1), 3)


@pytest.mark.slow
def test_recovers_an_arm(found):
    assert_recovered(found, 6)
    assert found.varies == "between runs"
    assert found.parameters["actuator.j1.torque_bias"].std < 0.005
    assert len(found.holdout.runs) == 5
    assert found.holdout.likelihood > found.holdout.fixed_likelihood


def test_recovers_a_go2(sets, tmp_path):
    text = go2_text(sets / "go2-chirps/model/go2.xml")
    runs, robot = drawn_runs(text, 25, 0, seconds=1.0), rigs.write(tmp_path, "go2.xml", text)
    free = [f"joint.*.{kind}" for kind in TRUTH]
    assert_recovered(gapmeter.randomize(robot, runs[1:], holdout=runs[:1], free=free), 36)


@pytest.mark.slow
def test_what_is_constant_gets_no_spread_and_the_holdout_changes_nothing(pendulum):
    truth = TRUTH | {"armature": (0.02, 0), "friction": (0.15, 0)}
    runs = drawn_runs(rigs.pendulum(), 32, 4, 0.002, velocities=False, truth=truth)
    result = gapmeter.randomize(pendulum, runs[:16], holdout=runs[16:], workers=1)
    assert_recovered(result, 1, truth)
    for kind in ("armature", "friction"):
        assert result.parameters[f"joint.j1.{kind}"].std < 0.04 * truth[kind][0]
    # So few runs leave the coverage itself loose, so the band's width is checked too.
    signal = result.holdout.signals["j1"]
    assert result.holdout.held >= 0.8
    assert np.hypot(signal.parameters, signal.epsilon) < 2 * signal.error
    other = drawn_runs(rigs.pendulum(), 5, 5, truth=TRUTH | {"damping": (0.6, 0)})
    again = gapmeter.randomize(pendulum, runs[:16], holdout=other, workers=1)
    assert again.parameters == result.parameters
    assert again.holdout.held < 0.8
    assert any("stray farther" in note for note in again.notes)


@pytest.mark.slow
def test_one_steady_run_shows_no_spread(pendulum, tmp_path):
    runs = drawn_runs(rigs.pendulum(), 1, 0, 0.001, seconds=8.0)
    free = ["joint.*.armature", "joint.*.damping", "joint.*.friction", "contact.friction"]
    result = gapmeter.randomize(pendulum, runs, free=free, out=tmp_path / "out", workers=1)
    assert all(own.std <= 0.03 * own.mean for own in result.parameters.values())
    assert result.parameters["contact.friction"].no_effect
    assert result.set_aside == "the last quarter of each run"


def drawn_in_trials(folder, conditions, runs=1):
    task = rigs.write(folder, "task.toml", "min_duration = 0.04\n")
    policy = gapmeter.Policy(lambda senses: 0 * senses.position, rate=50, kp=10, kd=0.3)
    arguments = {"task": task, "conditions": conditions, "trials": runs, "workers": 1}
    result = gapmeter.trials(folder / "two.urdf", policy, **arguments)
    return [trial.conditions for trial in result.cases[0].trials]


def test_trials_take_the_sampler_and_the_file(found, folder):
    copy, expected = pickle.loads(pickle.dumps(found)), found.parameters["joint.j2.damping"]
    assert copy(np.random.default_rng(1)) == found(np.random.default_rng(1))
    assert found(np.random.default_rng(1)).keys() == found.params.values.keys()
    for conditions in (copy, folder / "out/ranges.toml"):
        values = [own["joint.j2.damping"] for own in drawn_in_trials(folder, conditions, 150)]
        assert np.mean(values) == pytest.approx(expected.mean, rel=0.04)
        assert np.std(values) == pytest.approx(expected.std, rel=0.2)
    assert "synthetic data" in (folder / "out/report.html").read_text("utf-8")


def test_tied_parameters_share_a_draw(found, folder, tmp_path):
    delay = replace(cut_normal(0.01, 0.002, (0, 1), "s"), tied_as="actuator.*")
    delays = dict.fromkeys(("actuator.j1.delay", "actuator.j2.delay"), delay)
    tied = replace(found, parameters=found.parameters | delays)
    values = tied(np.random.default_rng(0))
    assert values["actuator.j1.delay"] == values["actuator.j2.delay"] != 0.01
    save_ranges(tied, gapmeter.load_robot(folder / "two.urdf").layout, tmp_path)
    written = tomllib.loads((tmp_path / "ranges.toml").read_text("utf-8"))["conditions"]
    assert not written.keys() & delays.keys()
    assert delay.low < drawn_in_trials(folder, tmp_path / "ranges.toml")[0]["actuator.*.delay"]


def loaded_terms(text):
    """Runs a written module against stand-ins that keep their arguments."""
    tool = types.SimpleNamespace(EventTermCfg=dict, mdp=mock.Mock(), dr=mock.Mock())
    tool.SceneEntityCfg = lambda _, **names: names
    names = [line.split()[1] for line in text.splitlines() if line.startswith("from ")]
    with mock.patch.dict(sys.modules, dict.fromkeys(names, tool)):
        exec(text, module := {})
    return module, tool


def test_event_terms():
    ranges = {
        "joint.a'\n.b.friction": Range(0.5, 0.25),
        "link.trunk.com_y": Range(0.1, 0.5),
        "link.trunk.com_z": Range(0.0, 0.25),
        "actuator.j.delay": Range(0.5, 0.25),
    }
    module, tool = loaded_terms(isaaclab_events(ranges).text)
    friction, center = module["EVENTS"].values()
    assert friction["func"] is tool.mdp.randomize_joint_parameters
    assert friction["params"]["friction_distribution_params"] == (0.5, 1.5)
    assert center["params"]["com_range"] == {"x": (0, 0), "y": (-0.5, 0.5), "z": (-0.25, 0.25)}
    module, tool = loaded_terms(mjlab_events(ranges).text)
    friction, _ = module["EVENTS"].values()
    assert friction["func"] is tool.dr.joint_friction
    assert friction["params"]["ranges"] == (0.25, 0.75)
    assert friction["params"]["asset_cfg"] == {"joint_names": ["a'\\\n\\.b"]}
    assert module["NOT_CARRIED"] == {"actuator.j.delay": (0.25, 0.75)}


def test_the_command_needs_no_other_option(command, pendulum, tmp_path):
    for number, damping in enumerate(true := np.linspace(0.1, 0.3, 6)):
        columns = rigs.plain_log(rigs.pendulum(), seconds=1.0, damping=damping)
        rigs.write_csv(tmp_path, f"runs/{number}.csv", columns)
    done = command("randomize", pendulum, "runs", "--free", "joint.*.damping", "--json")
    assert done.returncode == 0, done.stderr
    ((name, found),) = json.loads(done.stdout)["parameters"].items()
    assert (name, found["unit"]) == ("joint.j1.damping", "N·m·s/rad")
    assert (found["mean"], found["std"]) == pytest.approx((0.2, true.std(ddof=1)), rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["run.csv", "--policy", "p.toml"], "from a task"), ([], "neither runs nor a policy")],
)
def test_the_modes_do_not_mix(command, pendulum, arguments, message):
    done = command("randomize", pendulum, *arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_refusals(pendulum, tmp_path):
    runs = drawn_runs(rigs.pendulum(), 1, 0, seconds=1.0)
    with pytest.raises(gapmeter.InputError, match="change nothing"):
        gapmeter.randomize(pendulum, runs, free="contact.friction")
    rigs.write(tmp_path, "fit/params.toml", "# Fitted by gapmeter")
    with pytest.raises(gapmeter.InputError, match="overwrite=True"):
        gapmeter.randomize(pendulum, runs, out=tmp_path / "fit")


@pytest.mark.slow
def test_a_finer_step_in_the_logs_does_not_look_like_variation_within_runs(pendulum, tmp_path):
    dampings = [0.25, 0.31, 0.36, 0.29]
    logs = [rigs.plain_log(rigs.pendulum(), damping=own, step=5e-4) for own in dampings]
    runs = [rigs.recording(log, f"run{number}") for number, log in enumerate(logs)]
    result = gapmeter.randomize(pendulum, runs, free="joint.*.damping", out=tmp_path / "out")
    assert result.varies == "between runs"
    assert result.parameters["joint.j1.damping"].std == pytest.approx(np.std(dampings), rel=0.25)
    assert any("only 4 runs" in note for note in result.notes)
    task = rigs.write(tmp_path, "task.toml", "min_duration = 0.04")
    policy = gapmeter.Policy(lambda senses: 0 * senses.position, kp=10)
    drawn = (
        gapmeter.trials(pendulum, policy, task=task, conditions=tmp_path / "out").cases[0].trials
    )
    assert all(0.2 < trial.conditions["joint.j1.damping"] < 0.41 for trial in drawn)
