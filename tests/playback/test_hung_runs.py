"""Runs that hung, beside runs on the ground or on a rope. The logs are synthetic."""

import pytest

import gapmeter
from gapmeter import InputError

import rigs
import small_dog as dog

TRUE_VALUES = dog.as_parameters(dog.TRUTH)
HOOKED = f'base = "fixed"\nhook = {dog.HOOK}'


def robot(folder, text="", model=None):
    rigs.write(folder, "dog.xml", model or dog.mjcf())
    gains = f"[gains]\nkp = {dog.KP}\nkd = {dog.KD}\n"
    return rigs.write(folder, "robot.toml", f'model = "dog.xml"\n{text}\n{gains}')


def walk(seconds=0.6, sensor="pose", noise=0.0):
    return rigs.recording(dog.log(dog.mjcf(dog.TRUTH), dog.trot, seconds, sensor, noise), "walk")


def clamped(seconds=0.6, sensor="none", noise=0.0):
    return dog.log(dog.mjcf(dog.TRUTH, "fixed"), dog.chirp, seconds, sensor, noise)


def on_a_rope(length, sensor):
    columns = dog.log(dog.mjcf(dog.TRUTH, "rope", length), dog.chirp, 2.0, sensor, 2e-4)
    return rigs.recording(columns, "rope")


@pytest.mark.parametrize("way", ["file", "option", "condition"])
def test_each_run_is_replayed_as_it_was_held(tmp_path, way):
    columns = clamped(sensor="imu")
    columns |= {"condition.hung": 1 + 0 * columns["time"]} if way == "condition" else {}
    runs = [walk(), rigs.write_csv(tmp_path, "chirp.csv", columns)]
    file, globs = robot(tmp_path, 'hung = "ch*"' * (way == "file")), ["ch*"] * (way == "option")
    walked, hung = gapmeter.gap(file, runs, params=TRUE_VALUES, hung=globs, window=0.2).runs
    assert walked.rmse < 1e-4 and walked.base.position_rmse < 1e-4
    assert hung.rmse < 1e-4 and hung.base.rotation_rmse is None


def test_an_export_is_told_of_hung_runs_as_a_gap_is(tmp_path):
    runs, out = [walk(), rigs.recording(clamped(), "chirp")], tmp_path / "out.xml"
    options = {"params": TRUE_VALUES, "hung": "chirp", "window": 0.2}
    result = gapmeter.export(robot(tmp_path), runs, to="mjcf", out=out, **options)
    assert result.train.full.rmse < 1e-4


def test_runs_that_all_hung_need_no_floating_base(tmp_path):
    file = robot(tmp_path, 'base = "free"\nhung = "*"')
    gap = gapmeter.gap(file, rigs.recording(clamped()), params=TRUE_VALUES)
    assert gap.options["base"] == "fixed" and gap.rmse < 1e-6


def test_how_a_run_was_held_is_never_guessed(tmp_path):
    chirp = rigs.recording(clamped(), "chirp")
    with pytest.raises(InputError, match=r"'chrip' matches no run.*chirp"):
        gapmeter.gap(robot(tmp_path), [walk(), chirp], hung="chrip")
    with pytest.raises(InputError, match="the log does not record it"):
        gapmeter.gap(robot(tmp_path), [walk(sensor="none"), chirp], hung="chirp")
    with pytest.raises(InputError, match="nothing says how the base was in walk"):
        gapmeter.gap(robot(tmp_path, model=dog.mjcf(held="fixed")), [walk(), chirp], hung="chirp")
    gap = gapmeter.gap(robot(tmp_path, 'hung = "chrip"'), walk())
    assert any("no run matches `hung`" in note for note in gap.notes)


@pytest.mark.slow
def test_another_engine_refuses_the_mixture(tmp_path):
    runs = [walk(), rigs.recording(clamped(), "chirp")]
    with pytest.raises(InputError, match="nor hold it in some runs only"):
        gapmeter.gap(robot(tmp_path), runs, hung="chirp", sim="pybullet")


@pytest.mark.slow
def test_one_fit_takes_the_joints_from_the_hung_run_and_the_rest_from_the_walk(tmp_path):
    runs = [walk(2.0, "imu", 5e-4), rigs.recording(clamped(2.0, noise=5e-4), "chirp")]
    entries = (f'[[free]]\nname = "{name}"\ntied = true\n' for name in TRUE_VALUES)
    space = rigs.write(tmp_path, "space.toml", "".join(entries))
    fit = gapmeter.fit(robot(tmp_path), runs, hung="chirp", space=space, window=0.2, workers=1)
    for name, truth in TRUE_VALUES.items():
        assert fit.parameters[name.replace("*", "fl_hip")].value == pytest.approx(truth, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "sensor"), [(0, "tilt"), (0.3, "quaternion"), (1.5, "imu"), (1.5, "gyro")]
)
def test_a_swing_stops_the_run_and_a_hook_replays_it(tmp_path, length, sensor):
    run, model = on_a_rope(length, sensor), dog.mjcf(dog.TRUTH)
    with pytest.raises(InputError, match=r"taken as held.*swing.*hook"):
        gapmeter.gap(robot(tmp_path, model=model), run, base="fixed")
    held = gapmeter.gap(robot(tmp_path, model=model), run, base="fixed", allow="swing")
    assert gapmeter.gap(robot(tmp_path, HOOKED, model), run).rmse < held.rmse / 5


@pytest.mark.slow
def test_a_run_swings_beside_a_walk_and_a_clamped_run(tmp_path):
    file = robot(tmp_path, f'hung = ["rope", "chirp"]\nhook = {dog.HOOK}', dog.mjcf(dog.TRUTH))
    runs = [walk(), on_a_rope(1.5, "imu"), rigs.recording(clamped(), "chirp")]
    assert max(run.rmse for run in gapmeter.gap(file, runs, window=0.2).runs) < 0.003


@pytest.mark.parametrize("sensor", ["quaternion", "tilt", "gyro"])
def test_a_noisy_imu_on_a_clamped_base_is_no_swing(tmp_path, sensor):
    run = rigs.recording(clamped(1.0, sensor, noise=0.003))
    assert not gapmeter.inspect(run, robot=robot(tmp_path, 'base = "fixed"')).findings


def test_a_hook_under_the_centre_of_mass_is_refused(tmp_path):
    file = robot(tmp_path, 'base = "fixed"\nhook = [0, 0, -0.1]')
    with pytest.raises(InputError, match="not above the robot's centre of mass"):
        gapmeter.gap(file, rigs.recording(clamped(sensor="imu")))
