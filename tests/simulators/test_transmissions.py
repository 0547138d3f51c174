"""Gears and coupled motors in a replay, a fit and an export. All logs here are synthetic."""

import re

import ankle
import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter.playback.torque.prediction import measured_torques
from gapmeter.simulators.actuators.gearing import on_joints
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.dynamics.torque_model import TorqueModel, plain_motion
from gapmeter.simulators.engines.registry import find_engine

import rigs

TRUTH = gapmeter.Parameters(ankle.TRUTH, rigs.STEP)
GEAR = '[[transmission]]\njoints = "j1"\nratios = -20\n'
AT_MOTOR = {"motor.j1.armature": 5e-5, "motor.j1.damping": 2e-4, "motor.j1.friction": 0.01}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return ankle.write_log(tmp_path_factory.mktemp("ankle"))


@pytest.fixture
def robot(tmp_path):
    return ankle.robot_file(tmp_path)


def with_values(more):
    return gapmeter.Parameters(ankle.TRUTH | more, rigs.STEP)


def geared(pendulum, text=GEAR):
    return rigs.write(pendulum.parent, "robot.toml", f'model = "{pendulum.name}"\n{text}')


def held(robot, values, sim="mujoco", steps=300, step=rigs.STEP, controllers=None, **commands):
    """The motion from rest under constant commands."""
    layout, rest = gapmeter.load_robot(robot).layout, np.zeros((1, 2))
    given = dict.fromkeys(Commands._fields, 0.0) | {"enabled": 1.0} | commands
    fields = Commands(**{name: np.full((steps, 1, 2), own) for name, own in given.items()})
    lane = layout.unpack(layout.resolve(gapmeter.Parameters(values))[None]) | (controllers or {})
    engine = find_engine(sim)(layout.mechanism)
    engine.reset(lane, rest, rest, fields, step)
    motion = engine.advance(fields)
    engine.close()
    return motion


@pytest.mark.parametrize("stepped", [{}, {"actuator.*.velocity_filter": 1e-15}], ids=["own", "law"])
def test_mujoco_replays_a_differential_as_its_own_tendons_run(robot, log, stepped):
    assert gapmeter.gap(robot, log, params=with_values(stepped)).delta < 1e-7
    assert gapmeter.gap(robot, log).delta > 0.05


def test_a_files_own_tendons_give_the_motors_their_stock_values(tmp_path, log):
    doubled = ankle.CONTROLLED.replace(str(ankle.RATIOS.tolist()), str((2 * ankle.RATIOS).tolist()))
    layout = gapmeter.load_robot(ankle.robot_file(tmp_path, doubled, ankle.on_tendons())).layout
    stock = [layout.stock[layout.index[f"motor.left.{kind}"]] for kind in ankle.MOTORS["left"]]
    assert stock == pytest.approx([1e-4, 5e-4, 0.01])
    robot = ankle.robot_file(tmp_path, model=ankle.on_tendons())
    for params in (None, TRUTH):  # A value replaces the tendon's, and is not added to it.
        assert gapmeter.gap(robot, log, params=params).delta < 1e-7


@pytest.mark.parametrize("softness", ["", 'solimpfriction="0.99 0.99"'], ids=["default", "stated"])
def test_a_files_tendon_friction_is_as_soft_as_written(tmp_path, softness):
    text = re.sub(r'solimpfriction=".*?" solreffriction=".*?"', softness, ankle.on_tendons())
    log = ankle.motor_log(mujoco.MjModel.from_xml_string(text), seconds=0.5)
    robot = ankle.robot_file(tmp_path, model=text)
    assert gapmeter.gap(robot, rigs.write_csv(tmp_path, "run.csv", log)).delta < 1e-7


def test_every_engine_runs_a_differential_or_refuses_it(robot, log, sim):
    if sim == "compiled":
        with pytest.raises(gapmeter.InputError, match=r"coupled motors \(left\)"):
            gapmeter.gap(robot, log, sim=sim)
        return
    result = gapmeter.gap(robot, log, params=TRUTH, sim=sim, window=0.1)
    assert result.delta < 5e-4
    assert any("some steps late" in note for note in result.notes) == (
        sim not in ("mujoco", "warp")
    )


@pytest.mark.parametrize("sim", ["pybullet", "dart", "physx"])
def test_one_heavy_rotor_on_light_links_moves_as_in_mujoco(robot, sim):
    values = {"motor.left.armature": 4e-3, "motor.*.friction": 0.02, "joint.*.friction": 0.1}
    commands = {"steps": 100, "target": [0.1, -0.3], "kp": 8.0, "kd": 0.1}
    own, expected = (held(robot, values, each, **commands).position for each in (sim, "mujoco"))
    assert np.abs(expected).max() > 0.1
    assert np.abs(own - expected).max() < 2e-3


def test_a_plain_gear_is_its_joints_own_values_by_the_ratio(pendulum, sim):
    run = rigs.recording(
        rigs.plain_log(rigs.pendulum(), seconds=1, armature=0.02, damping=0.08, frictionloss=0.2)
    )
    params = gapmeter.Parameters(AT_MOTOR, rigs.STEP)
    assert gapmeter.gap(geared(pendulum), run, params=params, sim=sim).delta < 1e-3


@pytest.mark.parametrize("sim", ["mujoco", "pybullet", "dart", "physx"])
def test_a_stuck_motor_leaves_the_joints_one_way_to_move(tmp_path, sim):
    robot = ankle.robot_file(tmp_path, f"gravity = [0, 0, 0]\n{ankle.CONTROLLED}")
    values = {"motor.left.friction": 0.3, "motor.right.damping": 0.02, "motor.*.armature": 1e-4}
    motion = held(robot, values, sim, feedforward=ankle.RATIOS.T @ [0.2, 0.01])
    assert motion.velocity[-1, 0] @ ankle.RATIOS.T == pytest.approx([0, 0.5], abs=1e-3)


def test_limit_strength_and_bias_act_on_each_motor(robot):
    values = {"actuator.pitch.strength": 0.5, "actuator.roll.torque_bias": 0.2}
    asked = ankle.RATIOS.T @ [1.0, 0.1]
    # The left motor is at its limit. The right one's bias is as the roll joint feels it.
    expected = ankle.RATIOS.T @ [0.5 * ankle.LIMIT, 0.1 + 0.2 / -4]
    for stepped in ({}, {"actuator.*.velocity_filter": 0.01}):
        effort = held(robot, values | stepped, steps=1, feedforward=asked).effort
        assert effort[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("ratios", [[[45, 0], [32, 32]], [[6, 4], [6, -4]]], ids=["wrist", "ankle"])
def test_the_torque_model_gives_back_the_torque_of_a_replay(tmp_path, ratios):
    text = f'[[transmission]]\njoints = ["pitch", "roll"]\nratios = {ratios}\nlog = "motor"'
    robot = ankle.robot_file(tmp_path, text)
    values = {"motor.*.armature": 3e-5, "motor.*.damping": 1e-4, "motor.*.friction": 1e-3}
    values |= {"joint.*.friction": 0.02, "actuator.roll.torque_bias": 0.05}
    values |= {"actuator.roll.effort_scale": 1.3, "actuator.roll.strength": 1.3}
    sent = np.array([0.9, 0.5])
    step, layout = 1e-5, gapmeter.load_robot(robot).layout
    position, velocity = (x[:, 0] for x in held(robot, values, step=step, feedforward=sent)[:2])
    lane = layout.unpack(layout.resolve(gapmeter.Parameters(values))[None])
    motion = plain_motion(
        layout.mechanism, position[:-1], velocity[:-1], np.diff(velocity, axis=0) / step
    )
    predicted = TorqueModel(layout.mechanism, motion).torques(lane)
    # A joint's damping is implicit, which is step × damping more armature to the torque model.
    predicted[0] += step * on_joints(layout.mechanism, lane)["damping"].T * motion.acceleration.T
    assert np.abs(predicted - measured_torques(layout.mechanism, sent[None], lane)).max() < 1e-9


def test_gravity_compensation_reaches_the_joints_through_the_motors(robot):
    motion = held(robot, {"actuator.*.gravity_compensation": 1.0})
    assert np.abs(motion.position).max() < 1e-9


@pytest.mark.parametrize("sim", ["mujoco", "pybullet", "dart", "physx"])
def test_an_implicit_kd_acts_along_the_motors(tmp_path, sim):
    """Far past an explicit step's limit, the damped motor creeps at torque / kd."""
    robot = ankle.robot_file(tmp_path, f'gravity = [0, 0, 0]\n{ankle.TRANSMISSION}log = "motor"')
    commands = {"kd": [36 * 2.0, 0], "feedforward": ankle.RATIOS.T @ [0.1, 0.001]}
    motion = held(robot, {}, sim, 100, controllers={"implicit_kd": np.ones((1, 2))}, **commands)
    assert motion.velocity[-1, 0] @ ankle.RATIOS[0] == pytest.approx(0.05, rel=0.03)


def test_the_step_is_short_enough_for_a_motors_damping(robot, log):
    damped = gapmeter.Parameters({"motor.left.damping": 0.5})
    result = gapmeter.gap(robot, log, params=damped, end=0.1)
    assert result.timestep < rigs.STEP / 4
    assert result.delta < 1


def test_a_trial_runs_as_the_hand_written_file(robot, tmp_path):
    target = np.array([0.2, -0.1])
    policy = gapmeter.Policy(lambda senses: 0 * senses.position + target)
    rule = '[[rule]]\nkind = "always"\nchannel = "pitch.position"\nabove = -1'
    task = rigs.write(tmp_path, "task.toml", rule)
    result = gapmeter.trials(
        robot, policy, task=task, trials=1, seconds=0.1, params=TRUTH, keep=True
    )
    model = mujoco.MjModel.from_xml_string(ankle.on_tendons())
    data, run = mujoco.MjData(model), result.cases[0].trials[0].recording
    data.qpos[:], last = np.transpose(
        [run.channels[f"{joint}.position"].values[[0, -1]] for joint in ("pitch", "roll")]
    )
    data.ctrl[:] = ankle.RATIOS @ target
    mujoco.mj_step(model, data, 100)
    assert last == pytest.approx(data.qpos, abs=1e-7)


def test_a_built_in_driver_is_not_sent_joint_angles_for_motors(robot, log, tmp_path):
    with pytest.raises(gapmeter.InputError, match="applies the ratios"):
        gapmeter.record(robot, log, driver="feetech", out=tmp_path / "runs")


def test_a_motors_kp_needs_the_targets_of_all_its_joints(robot):
    columns = {"time": np.arange(3) / 100} | dict.fromkeys(
        ("pitch.position", "roll.position", "pitch.target"), np.zeros(3)
    )
    with pytest.raises(gapmeter.InputError, match="needs the target of roll"):
        gapmeter.gap(robot, rigs.recording(columns))


def test_backlash_beside_a_coupled_motor_is_refused(robot, log):
    with pytest.raises(gapmeter.InputError, match="and a coupled motor"):
        gapmeter.gap(robot, log, params=with_values({"actuator.roll.backlash": 0.01}))


def test_an_mjcf_export_runs_in_plain_mujoco_as_the_hand_written_file(robot, log, tmp_path):
    result = gapmeter.export(robot, log, params=TRUTH, to="mjcf", out=tmp_path / "out.xml")
    assert not result.dropped
    assert result.plain_difference < 1e-7
    exported = ankle.motor_log(mujoco.MjModel.from_xml_path(str(result.file)))
    for name, values in ankle.motor_log(mujoco.MjModel.from_xml_string(ankle.on_tendons())).items():
        assert exported[name] == pytest.approx(values, abs=1e-5)


_SERVOS = '<actuator><position joint="pitch" kp="9" kv="0.1"/><position joint="roll" kp="4"/>'
_OWN = ankle.mjcf(f'{_SERVOS}</actuator><keyframe><key qpos="0.1 0.2"/></keyframe>')
_FIRMWARE = {
    "actuator.*.integral_gain": 20,
    "actuator.*.integral_preload": 1,
    "actuator.roll.encoder_offset": 0.05,
    "actuator.roll.torque_bias": 0.1,
    "actuator.*.delay": 0.004,
}


@pytest.mark.parametrize(
    ("text", "model", "values"),
    [
        (ankle.CONTROLLED, ankle.on_tendons(), {"motor.left.armature": 1e-4}),
        (ankle.CONTROLLED, None, _FIRMWARE),
        (
            ankle.CONTROLLED,
            _OWN.replace('axis="1 0 0"', 'axis="1 0 0" actuatorfrcrange="-.1 .1"'),
            {},
        ),
        (
            ankle.CONTROLLED,
            ankle.mjcf('<default><tendon stiffness="3" range="0 1"/></default>'),
            {},
        ),
        (ankle.TRANSMISSION + "kp = 0\nkd = 0", None, {"actuator.roll.strength": 0.8}),
        (ankle.TRANSMISSION + "[gains]\nkp = 9\nkd = 0.1", None, {}),
        (ankle.TRANSMISSION, _OWN.replace("<option", '<option integrator="implicitfast"'), {}),
        (ankle.TRANSMISSION + 'control = "motor"', _OWN, {}),
    ],
    ids=["tendons", "firmware", "servos", "defaults", "torque", "on joints", "implicit", "own"],
)
def test_an_mjcf_export_moves_as_the_replay_does(tmp_path, text, model, values):
    robot, out = ankle.robot_file(tmp_path, text, model), tmp_path / "out.xml"
    result = gapmeter.export(robot, params=with_values(values), to="mjcf", out=out)
    assert result.plain_difference < 1e-6


def test_a_keyframe_holds_its_pose_on_the_motors(tmp_path):
    robot, out = ankle.robot_file(tmp_path, model=_OWN), tmp_path / "out.xml"
    gapmeter.export(robot, params=TRUTH, to="mjcf", out=out)
    assert mujoco.MjModel.from_xml_path(str(out)).key_ctrl[0] == pytest.approx([1.4, -0.2])


def test_formats_with_only_joints_fold_the_motors_in_and_name_the_loss(robot, pendulum, tmp_path):
    result = gapmeter.export(robot, params=TRUTH, to="mjlab", out=tmp_path / "out.py")
    assert [item.on for item in result.dropped] == [("left", "right")] * 2
    assert "Not carried over from gapmeter's model: the coupling" in result.file.read_text("utf-8")
    assert result.params.values["joint.roll.armature"] == pytest.approx(16 * 6e-4)
    assert result.params.values["joint.pitch.friction"] == pytest.approx(6 * 0.055)
    assert result.actuators["pitch"].kp == pytest.approx(2 * 36 * ankle.KP)
    assert result.actuators["roll"].highest == pytest.approx(2 * 4 * ankle.LIMIT)
    params, out = gapmeter.Parameters(AT_MOTOR), tmp_path / "gear.py"
    plain = gapmeter.export(geared(pendulum), params=params, to="mjlab", out=out, kp=9, kd=0.1)
    assert not plain.dropped
    assert plain.params.values["joint.j1.damping"] == pytest.approx(0.08)


@pytest.mark.parametrize("text", [ankle.mjcf(), ankle.on_tendons()], ids=["bare", "tendons"])
def test_a_users_own_model_gets_the_coupled_motors(robot, text):
    expected = ankle.motor_log(mujoco.MjModel.from_xml_string(ankle.on_tendons()), seconds=0.5)
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    drive = gapmeter.apply_parameters(model, robot, TRUTH, data=data)
    for target in np.column_stack([expected["left.target"], expected["right.target"]])[:-1]:
        for _ in range(5):
            drive.command(np.linalg.solve(ankle.RATIOS, target))
            mujoco.mj_step(model, data)
    last = [expected[f"{name}.position"][-1] for name in ankle.MOTORS]
    assert data.qpos == pytest.approx(np.linalg.solve(ankle.RATIOS, last), abs=1e-3)


@pytest.fixture(scope="module")
def fitted(log):
    return gapmeter.fit(ankle.robot_file(log.parent), log, out=log.parent / "fit", workers=1)


@pytest.mark.slow
def test_a_fit_of_positions_finds_each_motors_values(fitted):
    found = {name: fitted.parameters[name].value for name in ankle.TRUTH}
    assert found == pytest.approx(ankle.TRUTH, rel=0.03)
    assert "joint.roll.armature" not in fitted.parameters


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "which this robot lacks"),
        (ankle.CONTROLLED.replace("6.0", "9.0"), "other ratios for motor left"),
        (ankle.TRANSMISSION, "gains on the other side"),
    ],
)
def test_a_fit_is_not_applied_under_another_transmission(fitted, log, tmp_path, text, words):
    params, out = log.parent / "fit" / "params.toml", tmp_path / "out.xml"
    with pytest.raises(gapmeter.InputError, match=words):
        gapmeter.export(ankle.robot_file(tmp_path, text), params=params, to="mjcf", out=out)


@pytest.mark.slow
def test_a_motors_values_are_not_added_to_a_fit_that_lacked_them(pendulum):
    run = rigs.recording(rigs.plain_log(rigs.pendulum(), seconds=1, armature=0.02))
    params = gapmeter.fit(pendulum, run, free="joint.*.armature", workers=1).params
    assert gapmeter.gap(geared(pendulum), run, params=params).delta < 1e-3
    stated = geared(pendulum, f'{GEAR}[parameters]\n"motor.j1.armature" = 5e-5')
    with pytest.raises(gapmeter.InputError, match="without motor j1"):
        gapmeter.gap(stated, run, params=params)
