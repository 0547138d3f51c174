"""The checks leave sound logs alone, and name commands that are none. All logs are synthetic."""

import re

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs
import sound_logs

TIME = np.arange(800) / 100


def faults(columns, robot=None):
    findings = gapmeter.inspect(rigs.recording(columns), robot=robot).findings
    return [finding for finding in findings if finding.kind != "unexcited"]


def arm_log(target, law=None, kp=25.0, kd=0.8):
    """Two links at 100 Hz, with a noisy encoder. `law` may change the servo's torque."""
    model = mujoco.MjModel.from_xml_string(rigs.two_links())
    model.opt.timestep, model.dof_damping[:] = 0.001, 0.15
    data, rows = mujoco.MjData(model), []
    data.qpos[:] = target[0]
    for row, goal in enumerate(target):
        for step in range(10):
            torque = kp * (goal - data.qpos) - kd * data.qvel
            data.qfrc_applied[:] = law(row / 100, data, torque) if law else torque
            if step == 0:
                rows.append([data.qpos.copy(), data.qfrc_applied.copy()])
            mujoco.mj_step(model, data)
    position, effort = np.swapaxes(rows, 0, 1)
    position = position + np.random.default_rng(0).normal(0, 3e-4, position.shape)
    quantities = {"position": position, "effort": effort, "target": target, "kp": kp, "kd": kd}
    return sound_logs.columns_of(TIME[: len(target)], ["j1", "j2"], **quantities)


def waves(seed=0, centre=(0.4, -0.3)):
    return centre + 0.7 * sound_logs.motion(np.random.default_rng(seed), "sines", TIME, 2)


@pytest.fixture(scope="module")
def arm():
    return arm_log(waves())


def servo_model(folder, servo, joint=""):
    text = sound_logs.limbs(np.random.default_rng(0), 1, 3).replace("<joint ", f"<joint {joint} ")
    servos = "".join(f'<position joint="a{n}" {servo}/>' for n in range(3))
    text = text.replace("</mujoco>", f"<actuator>{servos}</actuator></mujoco>")
    return rigs.write(folder, "servos.xml", text)


@pytest.mark.slow
def test_seeded_sound_logs_get_no_finding(tmp_path):
    for seed in range(16):
        text, log = sound_logs.held_robot(seed, seconds=1 + seed % 5)
        assert faults(log, rigs.write(tmp_path, f"{seed}.xml", text)) == [], seed


@pytest.mark.slow
def test_a_short_smooth_log_shows_no_delay(two_links):
    for seed in range(6):
        assert faults(arm_log(waves(seed)[:200]), two_links) == [], seed


@pytest.mark.slow
def test_twelve_joints_that_push_each_other_about_show_no_delay(tmp_path):
    for seed in range(6):
        text, log = sound_logs.held_robot(seed, (4, 3), seconds=5, kind="sines")
        assert faults(log, rigs.write(tmp_path, f"{seed}.xml", text)) == [], seed


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "stops"), [(0.15, False), (0.9, True)])
def test_a_true_dead_time_is_measured(two_links, seconds, stops):
    target, rows = waves(), round(100 * seconds)
    log = arm_log(np.vstack([target[[0] * rows], target[:-rows]]))
    log["j1.target"], log["j2.target"] = target.T
    (finding,) = faults(log, two_links)
    assert (finding.kind, finding.stops) == ("delay", stops)
    assert float(re.search(r"(\d+) ms", finding.message)[1]) == pytest.approx(1e3 * seconds, abs=25)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("servo", "joint"),
    [
        ('kp="3000" kv="40"', ""),
        ('kp="2000" kv="2000"', ""),
        ('kp="40" kv="1" timeconst="0.15"', ""),
        ('kp="40" kv="1" ctrlrange="-0.2 0.2"', ""),
        ('kp="500" kv="10" forcerange="-2 2"', ""),
        ('kp="2" kv="0.1"', 'frictionloss="0.5"'),
    ],
)
def test_a_models_own_servos_at_50_hz_get_no_finding(tmp_path, servo, joint):
    model = servo_model(tmp_path, servo, joint)
    for seed, kind in enumerate(("sines", "steps", "waypoints")):
        log = sound_logs.own_servos(model, seed, 6, kind, reach=2 if "ctrl" in servo else 0.4)
        assert faults(log, model) == [], kind


def test_one_joints_mis_scaled_velocity_is_no_wrong_clock(two_links):
    log = arm_log(waves() * [0, 1], kp=200, kd=8)
    log["j2.velocity"] = 1.6 * np.gradient(log["j2.position"], TIME)
    (finding,) = faults(log, two_links)
    assert (finding.kind, finding.channels, finding.stops) == ("units", ("j2.velocity",), False)
    assert float(re.search(r"scale = ([\d.]+)", finding.cure)[1]) == pytest.approx(1 / 1.6, 0.03)


def test_an_idle_joint_that_friction_holds_shows_nothing_of_its_zero(pendulum):
    log = rigs.constant_log(6, position=0.3, target=0.29, kp=60, kd=2)
    assert faults(log, pendulum) == []


@pytest.mark.slow
def test_firmware_that_holds_the_weight_is_no_wrong_zero(two_links):
    for seed in range(4):
        log = arm_log(waves(seed), lambda time, data, torque: torque + data.qfrc_bias)
        assert faults(log, two_links) == [], seed


def test_a_joint_that_the_ground_moves_against_its_target_is_sound():
    """As an ankle in a gait: the target asks for torque, while the ground turns the joint."""
    phase = 2 * np.pi * TIME / 0.8
    push = np.sin(phase) + 0.4 * np.sin(2 * phase)
    log = {"time": TIME, "j1.target": 0.2 + 0.3 * push, "j1.position": 0.1 - 0.12 * push}
    assert faults(log | {"base.qw": 1 + 0 * TIME}) == []
    assert faults(log)[0].kind == "sign"


@pytest.mark.slow
@pytest.mark.parametrize("rows_ahead", [-1, 0, 1])
def test_a_target_that_copies_the_position_is_refused(arm, two_links, rows_ahead):
    log = arm | {"j2.target": np.roll(arm["j2.position"], -rows_ahead).round(7)}
    with pytest.raises(InputError, match=r"j2 is a copy of the measured position from 0\S* s"):
        gapmeter.gap(two_links, rigs.recording(log))


@pytest.mark.parametrize("joints", [["j1"], ["j1", "j2"]])
def test_a_target_of_zeros_beside_a_moving_joint_is_refused(arm, two_links, joints):
    log = arm | {f"{joint}.target": 0 * TIME for joint in joints}
    with pytest.raises(InputError, match=r"is constant \(0\) from 0 s on"):
        gapmeter.gap(two_links, rigs.recording(log))


def test_a_joint_that_rings_about_a_constant_target_is_sound(pendulum):
    log = rigs.plain_log(rigs.pendulum(), seconds=6, kd=0.01, armature=0.2)
    turn = np.sqrt(12 / 0.25) * log["time"]
    log["j1.target"], log["j1.position"] = (
        0 * turn,
        0.5 * np.exp(-0.02 * log["time"]) * np.cos(turn),
    )
    assert faults(rigs.without(log, "velocity"), pendulum) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "dead",
    [lambda data: -0.2 * data.qvel, lambda data: data.qfrc_bias - 2 * data.qvel],
    ids=["limp", "braked"],
)
@pytest.mark.parametrize("end", [6.5, 99])
def test_a_robot_that_stops_obeying_is_named_with_the_time(two_links, dead, end):
    log = arm_log(waves(), lambda time, data, torque: dead(data) if 4 <= time < end else torque)
    with pytest.raises(InputError, match="did not obey") as error:
        gapmeter.gap(two_links, rigs.recording(log))
    assert float(re.search(r"from about ([\d.]+) s", str(error.value))[1]) == pytest.approx(
        4, abs=1
    )
    assert gapmeter.gap(two_links, rigs.recording(log), end=3.9).findings == ()


@pytest.mark.parametrize("is_limp", [False, True])
def test_a_placeholder_gain_is_no_measure_of_obedience(tmp_path, is_limp):
    def law(time, data, torque):
        return -0.2 * data.qvel if is_limp and time > 4 else torque

    log = arm_log(waves(centre=(0.3, -0.3)), law, kp=8.0)
    log = {name: values for name, values in log.items() if not name.endswith((".kp", ".kd"))}
    mujoco.mj_saveLastXML(
        str(path := tmp_path / "stiff.xml"), mujoco.MjModel.from_xml_string(rigs.two_links())
    )
    servos = "".join(f'<position joint="j{n}" kp="1000" kv="10"/>' for n in (1, 2))
    path.write_text(
        path.read_text().replace("</mujoco>", f"<actuator>{servos}</actuator></mujoco>")
    )
    assert [item.kind for item in faults(log, path) if item.stops] == ["stuck"] * is_limp


def test_a_grasp_is_no_disobedience(two_links):
    target = np.c_[0 * TIME, np.interp(TIME, [0, 2, 3, 5, 6, 8], [0, 0.5, 0.8, 1, 0.3, 0])]

    def touch(time, data, torque):
        return torque - [0, max(2000 * (data.qpos[1] - 0.5) + 3 * data.qvel[1], 0)] * (
            data.qpos > 0.5
        )

    assert not [finding for finding in faults(arm_log(target, touch), two_links) if finding.stops]


@pytest.mark.parametrize("value", [-5e235, 1e7])
def test_one_absurd_target_is_named_with_the_time(arm, two_links, value):
    log = arm | {"j1.target": np.where(TIME == 4.72, value, arm["j1.target"])}
    with pytest.raises(InputError, match=r"j1.target is \S+ at 4.72 s"):
        gapmeter.gap(two_links, rigs.recording(log))
    assert gapmeter.gap(two_links, rigs.recording(log), end=4.7).findings == ()


def test_torques_with_no_commands_are_never_a_free_swing(arm, two_links):
    run = rigs.recording(rigs.without(arm, "target", "kp", "kd"))
    assert gapmeter.gap(two_links, run).signal == "torque"
    for verb in (gapmeter.gap, gapmeter.fit):
        with pytest.raises(InputError, match="torques but no commands") as error:
            verb(two_links, run, allow="all", signal="position")
        assert "allow=" not in str(error.value)


@pytest.mark.parametrize(("noise", "bias"), [(0, 0), (0.3, 0), (0.02, 0.02)])
def test_a_free_swing_may_log_an_idle_torque_sensor(two_links, noise, bias):
    log = rigs.without(arm_log(waves()[:300], kp=0, kd=0), "target", "kp", "kd")
    for name in ("j1.effort", "j2.effort"):
        log[name] = np.random.default_rng(1).normal(bias, noise, 300)
    assert faults(log, two_links) == []


@pytest.mark.slow
@pytest.mark.parametrize("centre", [(0.4, -0.3), (0, 0)])
def test_relative_targets_are_named_and_the_cure_works(tmp_path, two_links, centre):
    log = arm_log(waves(1, centre))
    for joint in ("j1", "j2"):
        log[f"{joint}.target"] -= log[f"{joint}.position"]
    file = rigs.write_csv(tmp_path, "run.csv", log)
    for robot in (None, two_links):
        (finding,) = gapmeter.inspect(file, robot=robot).findings
        assert finding.stops and "relative to the measured" in finding.message
    line = re.search("`(.*)`", finding.cure)[1]
    text = f'model = "{two_links.name}"\n[parameters]\n"joint.*.damping" = 0.15\n[log]\n{line}'
    assert gapmeter.gap(rigs.write(tmp_path, "robot.toml", text), file).delta < 0.01


def test_even_stamps_are_a_note_and_no_finding(tmp_path, arm):
    inspection = gapmeter.inspect(rigs.write_csv(tmp_path, "run.csv", arm))
    assert inspection.findings == ()
    assert "perfectly even at 100 Hz" in " ".join(inspection.runs[0].notes)


TRUE_ARM = {"joint.*.damping": 0.15}


@pytest.mark.slow
@pytest.mark.parametrize("factor", [-1, 1.6])
def test_a_velocity_that_is_known_to_be_wrong_starts_no_window(two_links, factor):
    log = arm_log(waves())
    log["j1.velocity"] = np.gradient(log["j1.position"], TIME)
    log["j2.velocity"] = factor * np.gradient(log["j2.position"], TIME)
    gap = gapmeter.gap(two_links, rigs.recording(log), params=TRUE_ARM, window=0.5)
    assert [finding.channels for finding in gap.findings] == [("j2.velocity",)]
    assert gap.delta < 0.01


@pytest.mark.parametrize("joints", [["j2"], ["j1", "j2"]])
def test_frozen_readings_are_not_scored(arm, two_links, joints):
    log = dict(arm)
    for name in (f"{joint}.position" for joint in joints):
        log[name] = np.where((TIME > 3) & (TIME < 3.3), arm[name][300], arm[name])
    assert np.abs(log["j2.position"] - arm["j2.position"]).max() > 0.1
    gap = gapmeter.gap(two_links, rigs.recording(log), params=TRUE_ARM)
    assert [finding.kind for finding in gap.findings] == ["dropout"]
    assert gap.delta < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["target", ""], ids=["commands", "rows"])
@pytest.mark.parametrize("window", [None, 0.5])
def test_a_replay_starts_again_after_lost_commands(tmp_path, arm, two_links, lost, window):
    is_lost = (TIME > 3) & (TIME < 3.4)
    log = arm | {
        name: np.where(is_lost, np.nan, arm[name])
        for name in arm
        if name.endswith(lost) and "." in name
    }
    file = rigs.write_csv(tmp_path, "run.csv", log)
    options = {"params": TRUE_ARM, "window": window}
    gap = gapmeter.gap(two_links, file, sources=True, **options)
    assert gap.delta < 0.02
    gapmeter.write_report(gap, tmp_path / "gap.html")
    (replayed,) = gapmeter.replay(two_links, file, params=TRUE_ARM)
    assert replayed.channels["j2.position"].time[-1] == TIME[-1]


def test_commands_that_pause_and_go_on_are_replayed_in_one_piece(two_links):
    target = np.insert(waves(), [300] * 40, waves()[299], axis=0)[:800]
    run = rigs.recording(arm_log(target))
    is_sent = np.append(True, np.diff(target[:, 0]) != 0)
    for index, name in enumerate(("j1.target", "j2.target")):
        run.channels[name] = gapmeter.Channel(TIME[is_sent], target[is_sent, index])
    assert "starts again after each" not in " ".join(gapmeter.gap(two_links, run).notes)


@pytest.mark.parametrize(
    ("column", "gone", "lacking"),
    [("tau_ff", "effort", "feedforward"), ("setpoint", "target", "target")],
)
def test_an_unused_command_column_is_refused(tmp_path, arm, column, gone, lacking):
    log = {name.replace(f"j2.{gone}", f"j2.{column}"): values for name, values in arm.items()}
    file = rigs.write_csv(tmp_path, "run.csv", log)
    with pytest.raises(InputError, match=f"j2.{column}.*has no j2.{lacking}"):
        gapmeter.load_runs(file)
    robot = rigs.write(tmp_path, "robot.toml", f'[log]\nignore = ["*.{column}"]')
    assert f"j2.{lacking}" not in gapmeter.load_runs(file, robot=robot)[0].channels


@pytest.mark.parametrize(
    "copy",
    [lambda q: q.round(3), lambda q: q[::4].repeat(4), lambda q: (q + np.append(q[0], q[:-1])) / 2],
    ids=["rounded", "held", "filtered"],
)
def test_a_rough_copy_of_the_position_is_no_command(arm, two_links, copy):
    log = arm | {f"{joint}.target": copy(arm[f"{joint}.position"]) for joint in ("j1", "j2")}
    assert [(item.kind, item.stops) for item in faults(log, two_links)] == [("command", True)]


@pytest.mark.parametrize("zeros", [["feedforward"], ["target", "kp", "kd"]])
def test_command_columns_of_zeros_do_not_make_torques_a_free_swing(arm, two_links, zeros):
    log = rigs.without(arm, "target", "kp", "kd")
    log |= {f"{joint}.{name}": 0 * TIME for joint in ("j1", "j2") for name in zeros}
    gap = gapmeter.gap(two_links, rigs.recording(log))
    assert (gap.signal, gap.findings) == ("torque", ())


def test_a_finding_that_several_runs_show_is_given_once(two_links):
    runs = []
    for seed in range(3):
        log = arm_log(waves(seed))
        log["j2.position"] += 0.6 + 0.02 * seed
        runs.append(rigs.recording(log, str(seed)))
    (finding,) = gapmeter.inspect(runs, robot=two_links).findings
    assert (finding.kind, finding.runs) == ("offset", ("0", "1", "2"))
