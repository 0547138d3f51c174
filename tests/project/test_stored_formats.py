"""Files of format version 1, which must open whole in every later version. Never rewrite them."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import gapmeter

import rigs

STORED = Path(__file__).parents[1] / "format_1"
PENDULUM = STORED / "pendulum.urdf"


def test_a_recording_opens_whole():
    [run] = gapmeter.load_runs(STORED / "swing.h5")
    assert (run.name, run.outcome, run.simulated) == ("swing", True, True)
    assert (run.source, run.notes) == ("plain MuJoCo", ("a note",))
    assert run.conditions == {"load": 0.5, "rig": "bench"}
    assert sorted(run.channels) == ["j1.position", "j1.target", "j1.velocity"]
    assert (run.channels["j1.position"].values[0], run.channels["j1.target"].time[-1]) == (0.1, 1)


def test_a_robot_and_its_parameters_replay_the_run_that_plain_mujoco_made():
    files = STORED / "robot.toml", STORED / "swing.h5"
    assert gapmeter.gap(*files, params=STORED / "params.toml").delta < 1e-9
    assert gapmeter.gap(*files).delta > 0.01


def test_a_search_goes_on(tmp_path):
    adapter = gapmeter.Adapter.resume(shutil.copy(STORED / "search.toml", tmp_path))
    stored = adapter.result()
    assert [trial.score for trial in stored.trials] == [0.1, 0.7]
    assert adapter.ask() == stored.pending


def test_a_cma_search_goes_on(tmp_path):
    adapter = gapmeter.Adapter.resume(shutil.copy(STORED / "cma_search.toml", tmp_path))
    assert [trial.score for trial in adapter.result().trials] == [0.1, 0.7, 0.4]
    assert adapter.ask() == {"z": 0.9500884175255893, "kp": 38.486390077247954}
    adapter.tell(0.9)
    assert 20 <= adapter.ask()["kp"] <= 60


@pytest.mark.parametrize("name", ["swing", "plan", "trial", "jump"])
def test_every_sample_is_what_plain_h5py_reads(name):
    [run] = gapmeter.load_runs(STORED / f"{name}.h5")
    with h5py.File(STORED / f"{name}.h5") as file:
        assert list(run.channels) == list(file["channels"])
        for channel, stored in file["channels"].items():
            assert np.array_equal(run.channels[channel].values, stored)
            assert np.array_equal(run.channels[channel].time, file["clocks"][stored.attrs["clock"]])
        assert dict(file["conditions"].attrs).items() <= run.conditions.items()
        assert (run.source, run.notes) == (file.attrs["source"], tuple(file.attrs["notes"]))


def test_a_recorded_trial_keeps_its_outcome():
    [run] = gapmeter.load_runs(STORED / "trial.h5")
    assert (run.outcome, run.simulated, run.conditions["load"]) == (True, True, 0.5)
    assert gapmeter.gap(PENDULUM, run).delta < 0.02


def test_a_fault_found_on_import_still_stops_a_replay():
    [finding] = gapmeter.load_runs(STORED / "jump.h5")[0].findings
    assert (finding.kind, finding.stops) == ("clock", True)
    with pytest.raises(gapmeter.InputError, match=r"jumps back by up to 0\.49 s"):
        gapmeter.gap(PENDULUM, STORED / "jump.h5")


def test_a_plan_is_played_with_its_gains_and_its_limit():
    result = gapmeter.excite(PENDULUM, replay=STORED / "plan.h5")
    use, channels = result.dry_run.joints["j1"], result.plan.channels
    assert (result.dry_run.seconds, result.dry_run.rate, use.speed_limit) == (2, 50, 5)
    assert (channels["j1.kp"].values[0], channels["j1.kd"].values[0]) == (10, 0.3)
    assert use.speed == pytest.approx(3.09, abs=0.02)


def test_the_live_log_of_a_killed_recording_opens_whole():
    rows = np.frombuffer((STORED / "killed.live").read_bytes().partition(b"\n")[2]).reshape(-1, 10)
    [run] = gapmeter.load_runs(STORED / "killed.live")
    assert (run.simulated, run.conditions["load"], len(rows)) == (True, 0.5, 37)
    for column, quantity in ((1, "position"), (2, "velocity"), (3, "effort"), (5, "target")):
        channel = run.channels[f"j1.{quantity}"]
        assert np.array_equal(channel.values, rows[:, column])
        assert np.array_equal(channel.time, rows[:, 4 if quantity == "target" else 0])
    assert (run.channels["j1.kp"].values[0], run.channels["j1.kd"].values[0]) == (10, 0.3)


def true_run(*left_out, **options):
    """Of the pendulum that the stored fits were made of."""
    columns = rigs.plain_log(rigs.pendulum(), damping=0.2, armature=0.02, **options)
    return rigs.recording(rigs.without(columns, *left_out))


def test_a_fit_replays_its_robot():
    assert gapmeter.gap(PENDULUM, true_run(delay=0.005), params=STORED / "fit").delta < 1e-6


def test_scales_on_a_models_own_servo_replay_their_robot():
    run = true_run("kp", "kd")
    assert gapmeter.gap(STORED / "servo.xml", run, params=STORED / "servo_fit").delta < 1e-6


def test_such_scales_do_not_silently_multiply_other_gains(tmp_path):
    model, params = STORED / "servo.xml", STORED / "servo_fit" / "params.toml"
    with pytest.raises(gapmeter.InputError, match=r"kp of 10 at j1 into 2\.5"):
        gapmeter.excite(model, params=params, kp=10, kd=0.3, seconds=1)
    vouched = rigs.write(tmp_path, "p.toml", params.read_text() + '[fitted_under]\nmotor = "pd"')
    assert gapmeter.gap(model, true_run("kp", "kd"), params=vouched, kp=40, kd=0.6).delta < 1e-6


def drawn(conditions, name):
    policy = gapmeter.Policy(lambda senses: 1 + 0 * senses.position, kp=10, kd=0.8)
    options = {"task": STORED / "lift.toml", "trials": 40, "workers": 1}
    [case] = gapmeter.trials(PENDULUM, policy, conditions=conditions, **options).cases
    return np.array([trial.conditions[name] for trial in case.trials])


def test_ranges_from_logs_are_drawn_from_and_their_means_replay():
    damping = drawn(STORED / "ranges", "joint.j1.damping")
    assert 0.128 < damping.min() < damping.max() < 0.272
    assert (damping.mean(), damping.std()) == pytest.approx((0.2, 0.032), abs=0.01)
    assert gapmeter.gap(PENDULUM, true_run(), params=STORED / "ranges").delta < 1e-3


def test_the_best_box_is_drawn_from():
    mass = drawn(STORED / "flow" / "box.toml", "link.arm.mass")
    assert 0.5 <= mass.min() < 0.7 < 1.3 < mass.max() <= 1.538


@pytest.mark.slow
def test_a_flow_and_its_value_function_judge_a_robot():
    flow = gapmeter.Flow.load(STORED / "flow")
    assert flow.ranges == {"link.arm.mass": (0.5, 2.5), "latency": (0, 0.02)}
    assert flow.log_density([[1, 0.01], [2, 0.01]]) == pytest.approx([3.8581, 0.9449], abs=1e-3)
    result = gapmeter.preflight(PENDULUM, true_run(), flow=STORED / "flow", workers=1)
    assert result.verdict == "go"
    assert result.parameters["link.arm.mass"].value == pytest.approx(1, abs=0.02)
