"""Checks of measured efforts, on synthetic torques from Pinocchio and MuJoCo, and on real arms."""

import re

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import planting
import rigs
import seven_joint_arm
import sound_arms


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return rigs.write(tmp_path_factory.mktemp("arm"), "arm.urdf", seven_joint_arm.urdf())


@pytest.fixture(scope="module")
def run():
    return seven_joint_arm.Arm(1).run("synthetic", seconds=6, rate=100)


@pytest.fixture(scope="module")
def swing():
    """A pendulum's torque in closed form, with a rotor and friction that its model lacks."""
    time = np.arange(500) / 100
    waves = [(0.9, 1.1), (0.3, 4.0)]
    position = sum(size * np.sin(rate * time) for size, rate in waves)
    speed = sum(size * rate * np.cos(rate * time) for size, rate in waves)
    acceleration = sum(-size * rate**2 * np.sin(rate * time) for size, rate in waves)
    torque = rigs.WEIGHT_TORQUE * np.sin(position) + (rigs.INERTIA + 0.02) * acceleration
    torque += 0.1 * speed + 0.1 * np.sign(speed)
    return {"time": time, "j1.position": position, "j1.effort": torque}


def times(run, factor, *joints):
    for joint in joints or planting.joints(run):
        run = planting.changed(run, joint, lambda values, _: factor * values, "effort")
    return run


def faults(run, robot, **options):
    findings = gapmeter.inspect(run, robot=robot, **options).findings
    return [finding for finding in findings if finding.kind != "unexcited"]


def robot_file(folder, model, text):
    return rigs.write(folder, "robot.toml", f'model = "{model.as_posix()}"\n{text}')


@pytest.mark.slow
@pytest.mark.parametrize("kind", sound_arms.MOTIONS)
def test_sound_arms_with_payloads_and_heavy_drives_get_no_finding(tmp_path, kind):
    for seed in range(10):
        text, log = sound_arms.drawn_arm(seed, kind)
        model = rigs.write(tmp_path, "a.urdf" if text.startswith("<robot") else "a.xml", text)
        assert not faults(rigs.recording(log), model), seed


@pytest.mark.parametrize("joint", ["joint1", "joint2", "joint6"])
def test_a_negated_effort_is_named_with_or_without_gravity(arm, run, joint):
    (finding,) = faults(times(run, -1, joint), arm)
    assert (finding.kind, finding.channels, finding.stops) == ("sign", (f"{joint}.effort",), True)


def test_a_negated_position_shows_by_negative_friction(arm, run):
    (finding,) = faults(planting.changed(run, "joint1", lambda values, _: -values), arm)
    assert (finding.kind, finding.channels) == ("sign", ("joint1.effort",))


@pytest.mark.slow
@pytest.mark.parametrize("turns", [{"joint2": 90}, {"joint2": -90, "joint4": 90}])
def test_turned_zeros_stop_a_fit_on_torques_and_are_named(tmp_path, turns):
    unlimited = re.sub(
        r'lower="[^"]*" upper="[^"]*"', 'lower="-9" upper="9"', seven_joint_arm.urdf()
    )
    arm = rigs.write(tmp_path, "arm.urdf", unlimited)
    wrong = seven_joint_arm.Arm(1).run("synthetic", seconds=6, rate=100)
    for joint, degrees in turns.items():
        wrong = planting.changed(wrong, joint, lambda q, _, by=degrees: q - np.radians(by))
    (finding,) = faults(wrong, arm)
    assert (finding.kind, finding.stops) == ("offset", True)
    cure = {name: float(x) for name, x in re.findall(r'"(\w+)" = ([\d.-]+)', finding.cure)}
    assert cure == pytest.approx({name: np.radians(by) for name, by in turns.items()}, abs=1e-4)
    with pytest.raises(InputError, match="offsets"):
        gapmeter.fit(arm, wrong)


@pytest.mark.parametrize("factor", [1 / 12, 1 / 100, 1000])
def test_a_wrong_scale_stops_a_gap_and_its_cure_has_the_factor(tmp_path, arm, run, factor):
    wrong = times(run, factor, "joint2")
    (finding,) = faults(wrong, arm)
    assert (finding.kind, finding.channels) == ("units", ("joint2.effort",))
    line, scale = re.search(r'(".*" = ([\d.e+-]+))', finding.cure).groups()
    assert float(scale) * factor == pytest.approx(1, rel=0.3)
    with pytest.raises(InputError, match="effort_scale"):
        gapmeter.gap(arm, wrong)
    assert not faults(wrong, robot_file(tmp_path, arm, f"[parameters]\n{line}"))


def test_the_cure_of_a_sign_keeps_the_mapped_column_and_its_scale(tmp_path, pendulum, swing):
    columns = {"time": swing["time"], "q": swing["j1.position"], "i": -swing["j1.effort"] / 4}
    log = rigs.write_csv(tmp_path, "run.csv", columns)
    mapping = '[log]\njoints = ["j1"]\ncolumns.position = "q"\n'
    mapping += 'columns.effort = { column = "i", scale = 4 }\n'
    (finding,) = faults(log, robot_file(tmp_path, pendulum, mapping))
    line = re.search(r'".*}', finding.cure)[0]
    cured = robot_file(tmp_path, pendulum, f"{mapping}[log.channels]\n{line}")
    (read,) = gapmeter.load_runs(log, robot=cured)
    assert read.channels["j1.effort"].values == pytest.approx(swing["j1.effort"])


def test_friction_may_bear_all_of_a_load_that_is_lowered(pendulum):
    time = np.arange(500) / 100
    position = 1.7 - 0.1 * time
    effort = rigs.WEIGHT_TORQUE * np.sin(position) - 1.8
    run = rigs.recording({"time": time, "j1.position": position, "j1.effort": effort})
    assert not faults(run, pendulum, signal="torque")


def test_a_motors_torque_without_its_gear_is_no_free_swing(pendulum, swing):
    with pytest.raises(InputError, match="before its gear"):
        gapmeter.gap(pendulum, times(rigs.recording(swing), 1 / 100))


def test_an_effort_that_is_not_scored_stops_nothing(tmp_path, pendulum, swing):
    log = rigs.plain_log(rigs.pendulum(), top=1.5, seconds=4, damping=0.2)
    log["j1.effort"] = -10 * (log["j1.target"] - log["j1.position"]) + 0.3 * log["j1.velocity"]
    run = rigs.recording(log)
    assert [(own.kind, own.stops) for own in faults(run, pendulum)] == [("sign", False)]
    assert [(own.kind, own.stops) for own in faults(run, pendulum, signal="both")] == [
        ("sign", True)
    ]
    assert not gapmeter.gap(pendulum, run).findings


def test_currents_need_a_constant_that_is_stated_or_fitted(tmp_path, pendulum, swing):
    """A constant near 1 would pass for a model's error, so only the unit shows it."""
    columns = rigs.without(swing, "effort") | {"j1.effort [A]": swing["j1.effort"] / 1.5}
    log = rigs.write_csv(tmp_path, "run.csv", columns)
    gapmeter.import_runs(log, tmp_path / "runs")
    for runs in (log, tmp_path / "runs"):
        with pytest.raises(InputError, match=r"currents in A.*effort_scale"):
            gapmeter.gap(pendulum, runs)
    true = gapmeter.gap(pendulum, rigs.recording(swing)).effort.rmse
    stated = {"actuator.j1.effort_scale": 1.5}
    assert gapmeter.gap(pendulum, log, params=stated).effort.rmse == pytest.approx(true)
    for text in (
        '[parameters]\n"actuator.*.effort_scale" = 1.5',
        '[log.channels]\n"j1.effort" = { scale = 1.5 }',
    ):
        robot = robot_file(tmp_path, pendulum, text)
        assert gapmeter.gap(robot, log).effort.rmse == pytest.approx(true)


@pytest.mark.slow
def test_a_fit_of_the_torque_constant_is_stopped_only_by_a_sign(pendulum, swing):
    free = ["*.effort_scale", "*.armature", "*.damping", "joint.*.friction"]
    fit = gapmeter.fit(pendulum, times(rigs.recording(swing), 1 / 8), free=free, workers=1)
    assert not fit.findings
    with pytest.raises(InputError, match="opposes"):
        gapmeter.fit(pendulum, times(rigs.recording(swing), -1 / 8), free=free)


@pytest.mark.parametrize("value", [65535, -5e235])
def test_an_absurd_effort_is_named_with_its_time(pendulum, swing, value):
    """A lone one is left out, and a stretch of them stops the run."""
    time = np.arange(2000) / 400
    log = {name: np.interp(time, swing["time"], own) for name, own in swing.items()}
    log["time"] = time
    for rows, stops in ((1, False), (4, True)):
        effort = log["j1.effort"].copy()
        effort[800 : 800 + rows] = value
        (finding,) = faults(rigs.recording(log | {"j1.effort": effort}), pendulum)
        assert (finding.channels, finding.stops) == (("j1.effort",), stops)
        assert "at 2 s" in finding.message


@pytest.mark.parametrize(
    "spikes",
    [
        {"j1.effort": ([200], 60)},
        {"j1.effort": ([0, 300, 301, 499], -60)},
        {"j1.position": ([130], 0)},
        {"j1.position": ([1], 0.12)},  # At its fastest, this is only five rows' travel.
        {"j1.position": ([130], 0), "j1.effort": ([130], 60)},
    ],
)
def test_lone_spikes_are_found_and_left_out(pendulum, swing, spikes):
    log = {name: own.copy() for name, own in swing.items()}
    for name, (rows, value) in spikes.items():
        log[name][rows] = value
    truth = {"joint.j1.armature": 0.02, "joint.j1.damping": 0.1, "joint.j1.friction": 0.1}
    sound, gap = (gapmeter.gap(pendulum, rigs.recording(x), params=truth) for x in (swing, log))
    (finding,) = gap.findings
    assert (finding.kind, finding.channels, finding.stops) == ("dropout", tuple(spikes), False)
    assert not sound.findings
    assert gap.effort.rmse < sound.effort.rmse + 0.002 < 0.02
    assert gap.delta < sound.delta + 0.002


@pytest.mark.parametrize("seed", [20, 133, 197])
def test_a_coarse_log_that_starts_in_a_sharp_turn_has_no_spike(seed):
    run = rigs.recording(sound_arms.drawn_arm(seed)[1])
    assert not [own for own in gapmeter.inspect(run).findings if own.kind == "dropout"]


def test_a_brief_torque_that_moves_the_joint_is_no_spike(pendulum):
    model = mujoco.MjModel.from_xml_path(str(pendulum))
    data, rows = mujoco.MjData(model), []
    for row in range(1000):
        data.qfrc_applied[0] = 30 * (row == 500) + 0.3 * np.sin(3 * data.time)
        rows.append([data.time, data.qpos[0], data.qfrc_applied[0]])
        mujoco.mj_step(model, data)
    log = dict(zip(["time", "j1.position", "j1.effort"], np.transpose(rows), strict=True))
    assert not [own for own in faults(rigs.recording(log), pendulum) if own.kind == "dropout"]


def test_degrees_and_frozen_rows_are_found_without_commands(arm, run):
    (finding,) = faults(planting.changed(run, "joint4", lambda values, _: np.degrees(values)), arm)
    assert (finding.kind, finding.channels) == ("units", ("joint4.position",))
    for joint in planting.joints(run):
        run = planting.changed(run, joint, planting.frozen(2, 2.4), *planting.MEASURED)
    assert [(own.kind, own.stops) for own in faults(run, arm)] == [("dropout", False)]


def test_inspect_says_what_will_be_scored(pendulum, swing):
    run = rigs.recording(swing)
    assert (
        "scored on its measured torques" in gapmeter.inspect(run, robot=pendulum).runs[0].notes[0]
    )
    assert [own.kind for own in faults(run, pendulum, signal="position")] == ["uncommanded"]


@pytest.mark.parametrize("name", ["tx40", "gen3"])
def test_real_arms_with_poor_models_are_sound_until_a_sign_is_planted(sets, name):
    robot = gapmeter.load_robot(sets / name / "robot.toml")
    runs = gapmeter.load_runs([sets / name / "train", sets / name / "holdout"])
    assert not gapmeter.inspect(runs, robot=robot).findings
    for joint in ("joint_1", "joint_2", "joint_3", "joint_4"):
        (finding,) = faults(times(runs[-1], -1, joint), robot)
        assert (finding.kind, finding.channels) == ("sign", (f"{joint}.effort",))


def test_the_gen3s_currents_do_not_pass_for_torques(tmp_path, sets):
    """Its torque from the current is 9.13 times the current of these joints."""
    text = (sets / "gen3/robot.toml").read_text().replace('"TorqueCur{', '"Cur{')
    robot = rigs.write(tmp_path, "robot.toml", text.replace('"model/', f'"{sets / "gen3/model"}/'))
    found = faults(sets / "gen3/raw/opti_traj_testing1.csv", robot)
    assert [(own.kind, *own.channels) for own in found] == [
        ("units", "joint_2.effort"),
        ("units", "joint_4.effort"),
    ]
