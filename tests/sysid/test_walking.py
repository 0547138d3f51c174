"""The observer and the fit under contact, on a small quadruped that plain MuJoCo walks."""

import numpy as np
import pytest

import gapmeter
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer

import rigs
import small_dog as dog

TRUE_VALUES = dog.as_parameters(dog.TRUTH)
OPTIONS = {"kp": dog.KP, "kd": dog.KD, "window": 0.2, "workers": 1}


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    path = rigs.write(tmp_path_factory.mktemp("dog"), "dog.xml", dog.mjcf())
    return gapmeter.load_robot(path, base="free")


def trot(seconds=2.0, sensor="imu", noise=0.0, seed=0):
    """It hops, and its feet slip."""
    return dog.log(dog.mjcf(dog.TRUTH), dog.trot, seconds, sensor, noise, seed)


def squat(time):
    return dog.trot(0) * (1 + 0.2 * np.sin(2 * np.pi * 1.5 * time))


def squats(sensor):
    return dog.log(dog.mjcf(dog.TRUTH), squat, 2.0, sensor)


def starts(robot, columns):
    with Replayer(robot, [rigs.recording(columns)], ReplayOptions(**OPTIONS)) as replayer:
        vector = robot.layout.resolve(gapmeter.Parameters(TRUE_VALUES))
        return replayer.observed(vector, replayer.segments, 0.002)


@pytest.mark.parametrize("lacks", [(), ("wx", "wy", "wz", "velocity")])
def test_the_observer_finds_the_height_and_velocity_that_the_log_lacks(robot, lacks):
    tracked = squats("pose")
    for start in starts(robot, rigs.without(squats("imu"), *lacks))[1:]:
        row = start.rows.start - 1
        assert start.pose[0, 2] == pytest.approx(tracked["base.z"][row], abs=2e-4)
        true = [tracked[f"base.v{axis}"][row] for axis in "xyz"]
        assert start.twist[0, :3] == pytest.approx(true, abs=0.01)


@pytest.mark.parametrize("lacks", [(), ("wx", "wy", "wz", "velocity")])
def test_no_row_after_a_start_changes_it(robot, lacks):
    columns = rigs.without(trot(noise=1e-3), *lacks)
    before = starts(robot, columns)[3]
    is_later = columns["time"] > before.start + 1e-9
    changed = {name: own + 0.01 * is_later * (name != "time") for name, own in columns.items()}
    after = starts(robot, changed)[3]
    for field in ("position", "velocity", "pose", "twist"):
        np.testing.assert_allclose(getattr(after, field), getattr(before, field), atol=1e-12)


def test_a_wrong_model_is_not_blamed_on_the_start(robot):
    run = rigs.recording(squats("imu"))
    true, stock = (gapmeter.gap(robot, run, params=own, **OPTIONS) for own in (TRUE_VALUES, None))
    assert true.rmse < 0.001 < 0.003 < stock.rmse
    assert 0 < stock.start_share < 0.5
    assert gapmeter.gap(robot, rigs.recording(trot(sensor="pose")), **OPTIONS).start_share is None
    untilted = rigs.without(squats("imu"), "qw", "qx", "qy", "qz", "gx", "gy", "gz")
    assert gapmeter.gap(robot, rigs.recording(untilted), **OPTIONS).start_share is None


def test_an_export_scores_a_walk_in_windows(robot, tmp_path):
    run, options = rigs.recording(squats("imu")), OPTIONS | {"window": None}
    out = tmp_path / "fitted.xml"
    export = gapmeter.export(robot, run, params=TRUE_VALUES, to="mjcf", out=out, **options)
    assert export.train.exported.windows.length == 0.5


def test_a_free_joints_own_friction_is_simulated_as_written(tmp_path):
    def dragged(values):
        return dog.mjcf(values).replace("<freejoint/>", '<joint type="free"/>')

    run = rigs.recording(dog.log(dragged(dog.TRUTH), dog.trot, 0.6, "pose"))
    gap = gapmeter.gap(rigs.write(tmp_path, "dog.xml", dragged(dog.TRUTH)), run, **OPTIONS)
    assert gap.rmse < 1e-6
    assert any("free joint of trunk has armature" in note for note in gap.notes)


@pytest.mark.slow
def test_a_default_fit_of_a_noisy_walk_holds_the_truth_in_its_intervals(robot):
    train, holdout = (rigs.recording(trot(4, noise=5e-4, seed=seed)) for seed in (0, 1))
    fit = gapmeter.fit(robot, train, holdout=holdout, **OPTIONS)
    errors, holds = [], []
    for glob, true in TRUE_VALUES.items():
        for index in robot.layout.matching(glob, "truth"):
            own = fit.parameters[robot.layout.parameters[index].name]
            errors.append(abs(own.value / true - 1))
            holds.append(own.low < true < own.high)
    assert np.median(errors) < 0.05
    assert np.mean(holds) > 0.75
    assert fit.parameters["link.trunk.mass"].value == pytest.approx(4.0, abs=0.05)
    assert fit.parameters["contact.friction"].identifiable
    assert fit.terms and not any(trial.kept for trial in fit.terms)


@pytest.mark.slow
def test_a_friction_that_no_foot_needs_is_not_determined(tmp_path):
    def with_cone(values):
        return dog.mjcf(values).replace("<option ", '<option cone="elliptic" ')

    log = dog.log(with_cone(dog.TRUTH | {"grip": 1.2}), squat, 3, "imu", 2e-4)
    model = rigs.write(tmp_path, "dog.xml", with_cone(dog.STOCK | {"mass": 4.0}))
    free = ["joint.*_knee.*ing", "contact.friction"]
    fit = gapmeter.fit(
        model,
        rigs.recording(log),
        free=free,
        params=TRUE_VALUES | {"contact.friction": 0.9},
        **OPTIONS,
    )
    assert fit.parameters["contact.friction"].identifiable is False


@pytest.mark.slow
def test_an_interrupted_fit_resumes_to_the_same_values(robot, tmp_path):
    run = rigs.recording(trot(1.6, noise=5e-4))
    options = OPTIONS | {"free": ["link.trunk.mass", "contact.friction"], "window": None}

    def interrupt(progress):
        if progress.stage == "check":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gapmeter.fit(robot, run, out=tmp_path / "a", progress=interrupt, **options)
    resumed = gapmeter.fit(robot, run, out=tmp_path / "a", resume=True, **options)
    assert resumed.params.values == gapmeter.fit(robot, run, **options).params.values
    assert not any("began afresh" in note for note in resumed.notes)
    assert resumed.train.after.windows.length == 0.5
