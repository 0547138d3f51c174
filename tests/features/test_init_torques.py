"""Drafts for arms that log torques: synthetic logs under makers' column names, and real ones."""

import re

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs
import seven_joint_arm
from seven_joint_arm import JOINTS


@pytest.fixture
def arm(tmp_path):
    return rigs.write(tmp_path, "arm.urdf", seven_joint_arm.urdf())


@pytest.fixture(scope="module")
def signals():
    run = seven_joint_arm.Arm(2).run("synthetic", seconds=4, rate=125)
    time = run.channels["joint1.position"].time
    position, torque = (
        np.array([run.channels[f"{joint}.{quantity}"].values for joint in JOINTS])
        for quantity in ("position", "effort")
    )
    speed = np.gradient(position, time, axis=1)
    return {
        "time": time,
        "position": position,
        "speed": speed,
        "plan": position + 0.01 * speed,
        "torque": torque,
        "current": torque / 11,
        "computed": 20 * np.sin(np.arange(7)[:, None] + time),
        "noise": np.random.default_rng(0).normal(size=torque.shape),
        "garbage": np.where(time > 3.9, -5e235, position + 0.01 * speed),
    }


def write_log(folder, signals, names, clock="time"):
    columns = {clock: signals["time"]}
    for name, signal in names.items():
        for index, values in enumerate(signals[signal]):
            columns[name.format(index=index, joint=JOINTS[index])] = values
    return rigs.write_csv(folder, "run.csv", columns)


def quantities(log, robot):
    (run,) = gapmeter.load_runs(log, robot=robot)
    return {name.partition(".")[2]: own for name, own in run.channels.items() if "joint2" in name}


def switch_on(draft, *starts):
    text = draft.text
    for start in starts:
        assert text.count(f"# {start}") == 1
        text = text.replace(f"# {start}", start)
    draft.file.write_text(text)


def test_a_ur_log_goes_by_its_currents_once_they_have_constants(tmp_path, arm, signals):
    names = {"target_q": "plan", "target_qd": "speed", "target_qdd": "noise"}
    names |= {"target_current": "computed", "target_moment": "computed", "actual_q": "position"}
    names |= {"actual_qd": "speed", "actual_current": "current", "actual_TCP_force": "noise"}
    names |= {"actual_joint_voltage": "noise"}
    log = write_log(tmp_path, signals, {f"{k}_{{index}}": v for k, v in names.items()}, "timestamp")
    draft = gapmeter.init(arm, log, out=tmp_path / "robot.toml")
    read = quantities(log, draft.file)
    assert (set(read), read["effort"].unit) == ({"position", "velocity", "effort"}, "A")
    assert read["effort"].values == pytest.approx(signals["current"][1])
    with pytest.raises(InputError, match="currents in A"):
        gapmeter.gap(draft.file, log)
    draft.file.write_text(draft.text + '[parameters]\n"actuator.*.effort_scale" = 11\n')
    assert not gapmeter.inspect(log, robot=draft.file).findings


def test_a_franka_log_asks_whether_its_torque_was_measured(tmp_path, arm, signals):
    names = {"q": "position", "dq": "speed", "q_d": "plan", "tau_J": "torque", "dtau_J": "noise"}
    names |= {"tau_J_d": "computed", "tau_ext_hat_filtered": "noise"}
    log = write_log(tmp_path, signals, {f"{k}[{{index}}]": v for k, v in names.items()})
    draft = gapmeter.init(arm, log, out=tmp_path / "robot.toml")
    assert draft.text.count("# effort = ") == 1
    with pytest.raises(InputError, match="Choose the torque column"):
        gapmeter.gap(draft.file, log, allow="all")
    switch_on(draft, "effort = ")
    assert set(quantities(log, draft.file)) == {"position", "velocity", "effort"}
    assert gapmeter.gap(draft.file, log).signal == "torque"
    switch_on(draft, "target = ")
    assert quantities(log, draft.file)["target"].values == pytest.approx(signals["plan"][1])

    named = gapmeter.init(arm, log, out=tmp_path / "named.toml", effort="tau_J")
    assert quantities(log, named.file)["effort"].values == pytest.approx(signals["torque"][1])
    with pytest.raises(InputError, match="tau_J"):
        gapmeter.init(arm, log, out=tmp_path / "other.toml", effort="tau_K")


def test_ros_joint_states_need_no_choice(tmp_path, arm, signals):
    signals = signals | {"name": [[joint] * len(signals["time"]) for joint in JOINTS]}
    signals["time"] = (1e9 * signals["time"]).round().astype(int) + 1_700_000_000 * 10**9
    names = {"name": "name", "position": "position", "velocity": "speed", "effort": "torque"}
    log = write_log(
        tmp_path, signals, {f"field.{k}{{index}}": v for k, v in names.items()}, "%time"
    )
    draft = gapmeter.init(arm, log, out=tmp_path / "robot.toml")
    assert not draft.findings
    assert gapmeter.gap(draft.file, log).signal == "torque"


@pytest.mark.parametrize(
    ("target", "effort", "gains", "reason"),
    [
        ("plan", "torque", {}, "gains"),
        ("garbage", "torque", {"kp": 900, "kd": 30}, "-5e+235"),
        ("plan", "torque", {"kp": 900, "kd": 30}, None),
        ("plan", "noise", {}, None),
    ],
)
def test_commands_give_way_only_if_they_are_unfit_and_the_torques_sound(
    tmp_path, arm, signals, target, effort, gains, reason
):
    names = {"{joint}.position": "position", "{joint}.target": target, "{joint}.effort": effort}
    log = write_log(tmp_path, signals, names)
    draft = gapmeter.init(arm, log, out=tmp_path / "robot.toml", **gains)
    assert ("target" in quantities(log, draft.file)) == (reason is None)
    assert reason is None or reason in draft.guesses[-1]


def test_two_measured_torques_are_weighed_and_neither_is_chosen(tmp_path, arm, signals):
    names = {"q{index}": "position", "tau_est{index}": "computed", "tau_meas{index}": "torque"}
    draft = gapmeter.init(arm, write_log(tmp_path, signals, names), out=tmp_path / "robot.toml")
    assert [finding.kind for finding in draft.findings] == ["uncommanded"]
    computed, measured, _ = draft.text.replace("\n# ", " ").split("effort = ")
    assert "computed" in computed and "computed" not in measured
    assert int(re.search(r"explains (\d+)%", measured)[1]) > 95


def test_the_raw_gen3_files_need_only_the_choice_of_a_torque(tmp_path, real_data, sets):
    logs, holdout = sorted((real_data / "gen3").glob("*.csv")), sets / "gen3/holdout"
    train = [log for log in logs if not (holdout / f"{log.stem}.h5").exists()]
    draft = gapmeter.init(real_data / "gen3/gen3.urdf", train, out=tmp_path / "robot.toml")
    computed, sensor, from_current, *_ = draft.text.replace("\n# ", " ").split("effort = ")
    assert "computed" in computed and "zero throughout RecordTrajectory" in sensor
    assert "computed" not in from_current and "zero" not in from_current
    with pytest.raises(InputError, match="Choose the torque column"):
        gapmeter.fit(draft.file, train)
    switch_on(draft, 'effort = "TorqueSm{')
    with pytest.raises(InputError, match=r"RecordTrajectory.*zero throughout"):
        gapmeter.fit(draft.file, train)
    switch_on(draft, 'effort = "TorqueCur{')
    fit = gapmeter.fit(draft.file, train, holdout=[log for log in logs if log not in train])
    assert fit.holdout.after.effort.rmse < 1


def test_files_that_each_hold_one_quantity_are_not_taken_for_two_runs(tmp_path, real_data):
    with pytest.raises(InputError, match=r"parts of one run.*`effort`.*\[\[transmission"):
        gapmeter.init(
            real_data / "tx40/tx40_mdh_modified.urdf",
            real_data / "tx40",
            rate=5000,
            out=tmp_path / "robot.toml",
        )
