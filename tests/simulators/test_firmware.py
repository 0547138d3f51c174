"""The firmware's terms against controllers that are written out by hand in plain MuJoCo."""

import mujoco
import numpy as np
import pybullet
import pytest
from export_rigs import own_replay, table, two_link_mjcf
from firmware import CONTROLLERS, KD, KP, PAYLOAD, as_values, firmware_log
from scipy.optimize import brentq

import gapmeter
from gapmeter import Parameters
from gapmeter.simulators.kinematics import holding_torque

import rigs

JOINTS = ("j1", "j2")
each_controller = pytest.mark.parametrize("firmware", CONTROLLERS.values(), ids=CONTROLLERS)


def largest_error(robot, run, values, **options):
    replayed = own_replay(robot, values, run, JOINTS, **options)
    return np.abs(replayed - table(run, JOINTS, "position")).max()


@each_controller
def test_every_engine_runs_it(two_links, sim, firmware):
    run = firmware_log(**firmware)
    assert largest_error(two_links, run, as_values(firmware), sim=sim) < 1e-4


@each_controller
def test_the_log_shows_it(two_links, firmware):
    less = dict(list(firmware.items())[:-1])
    assert largest_error(two_links, firmware_log(**firmware), as_values(less)) > 5e-3


def test_the_torque_limit_bounds_the_sum_of_the_terms(two_links, sim):
    firmware = {"integral_gain": 20, "gravity_compensation": 1, "torque_limit": 2}
    assert largest_error(two_links, firmware_log(**firmware), as_values(firmware), sim=sim) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("sim", ["mujoco", "compiled"])
@pytest.mark.parametrize("off", [(0, 0), (0.6, 0.9)], ids=["on", "off for a while"])
@pytest.mark.parametrize("name", ["integral", "integral limit"])
def test_a_window_starts_with_the_integral_of_its_past(two_links, sim, name, off):
    firmware = CONTROLLERS[name]
    run, params = firmware_log(3, off=off, **firmware), Parameters(as_values(firmware), rigs.STEP)
    gap = gapmeter.gap(two_links, run, params=params, window=0.25, sim=sim)
    assert gap.delta < 2e-3


@each_controller
@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_apply_parameters_runs_it(two_links, engine, firmware, request):
    run, params = firmware_log(0.5, **firmware), Parameters(as_values(firmware), rigs.STEP)
    if engine == "mujoco":
        model = mujoco.MjModel.from_xml_path(str(two_links))
        data = mujoco.MjData(model)
        drive = gapmeter.apply_parameters(model, two_links, params, data=data)
        data.qpos[:] = 0.4
    else:
        client = pybullet.connect(pybullet.DIRECT)
        request.addfinalizer(lambda: pybullet.disconnect(client))
        body = pybullet.loadURDF(str(two_links), useFixedBase=True, physicsClientId=client)
        drive = gapmeter.apply_parameters(body, two_links, params, client=client)
        for joint in (0, 1):
            pybullet.resetJointState(body, joint, 0.4, physicsClientId=client)
    for target in table(run, JOINTS, "target")[:-1].repeat(10, axis=0):
        drive.command(target, kp=KP, kd=KD)
        mujoco.mj_step(model, data) if engine == "mujoco" else pybullet.stepSimulation(client)
    if engine == "mujoco":
        last = data.qpos
    else:
        last = [state[0] for state in pybullet.getJointStates(body, [0, 1], client)]
    assert last == pytest.approx(table(run, JOINTS, "position")[-1], abs=1e-4)


SAGGED = brentq(lambda angle: KP * (1 - angle) - rigs.WEIGHT_TORQUE * np.sin(angle), 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "rest"),
    [
        ({}, SAGGED),
        ({"actuator.j1.gravity_compensation": 1}, 1.0),
        ({"actuator.j1.integral_gain": 40}, 1.0),
        ({"joint.j1.upper_limit": 0.5}, 0.5),
    ],
)
def test_a_trial_comes_to_rest_where_statics_says(pendulum, tmp_path, values, rest):
    rule = (
        f'kind = "finally", channel = "j1.position", above = {rest - 0.01}, below = {rest + 0.01}'
    )
    task = rigs.write(tmp_path, "hold.toml", f"min_duration = 2\nrule = [{{{rule}}}]")
    hold = gapmeter.Policy(lambda senses: np.ones_like(senses.position), kp=KP, kd=1.0)
    result = gapmeter.trials(pendulum, hold, task=task, trials=1, params=values, workers=1)
    assert result.cases[0].rate == 1


def test_it_acts_beside_the_implicit_kd_of_a_models_own_servo(tmp_path, sim):
    servos = "".join(f'<position joint="{joint}" kp="{KP}" kv="3"/>' for joint in JOINTS)
    more = f'<option integrator="implicitfast"/><actuator>{servos}</actuator>'
    text = two_link_mjcf(more, 'actuatorgravcomp="true"', 'actuatorgravcomp="true"')
    model = mujoco.MjModel.from_xml_string(text.replace("<body ", '<body gravcomp="1" '))
    data, integral = mujoco.MjData(model), 0
    data.ctrl[:] = 1
    for _ in range(500):
        integral = integral + 20 * rigs.STEP * (1 - data.qpos)
        data.qfrc_applied[:] = integral
        mujoco.mj_step(model, data)
    log = rigs.constant_log(0.5, position=0, target=1)
    run = rigs.recording(log | {name.replace("j1", "j2"): own for name, own in log.items()})
    values = {"actuator.*.integral_gain": 20, "actuator.*.gravity_compensation": 1}
    replayed = own_replay(rigs.write(tmp_path, "arm.xml", text), values, run, JOINTS, sim=sim)
    assert replayed[-1] == pytest.approx(data.qpos, abs=1e-5)


def test_an_actuator_that_mujoco_runs_gets_only_gravity_compensation_and_says_so(tmp_path):
    servos = "".join(
        f'<pid joint="{joint}" kp="10" kv="1" ki="5" input="pos"/>' for joint in JOINTS
    )
    text = two_link_mjcf(f"<actuator>{servos}</actuator>")
    path = rigs.write(tmp_path, "arm.xml", text)
    weightless = rigs.write(tmp_path, "light.xml", text.replace("<body ", '<body gravcomp="1" '))
    channels = firmware_log(0.3).channels.items()
    run = gapmeter.Recording("synthetic", {n: own for n, own in channels if ".k" not in n})
    firmware = {"integral_gain": 20, "gravity_compensation": 1, "deadband": 0.1}
    values = {f"actuator.*.{kind}": value for kind, value in firmware.items()}
    replayed = own_replay(path, values, run, JOINTS)
    assert replayed == pytest.approx(own_replay(weightless, {}, run, JOINTS), abs=1e-9)
    notes = " ".join(gapmeter.gap(path, run, params=values).notes)
    assert [kind for kind in firmware if kind in notes] == ["integral_gain", "deadband"]


def test_gravity_compensation_takes_a_floating_base_to_be_upright(tmp_path):
    """In free fall the arm has no weight, and the firmware goes on pushing as if it had."""
    trunk = '<body name="trunk" pos="0 0 5"><freejoint/><geom size="0.1" mass="5"/>'
    text = two_link_mjcf().replace('<body name="arm"', f'{trunk}<body name="arm"')
    path = rigs.write(tmp_path, "free.xml", text.replace("</worldbody>", "</body></worldbody>"))
    model = mujoco.MjModel.from_xml_path(str(path))
    data, robot = mujoco.MjData(model), gapmeter.load_robot(path, base="free")
    values = PAYLOAD | {"actuator.*.gravity_compensation": 1}
    drive = gapmeter.apply_parameters(model, robot, values, data=data)
    data.qpos[3:] = 0.8, 0, 0.6, 0, np.pi / 2, 0
    forearm = 9.81 * 0.5 * 0.15
    assert drive.command() == pytest.approx([9.81 * (0.2 + 0.5 * 0.4) + forearm, forearm])


@pytest.mark.parametrize("seed", range(5))
def test_the_holding_torque_of_random_trees_is_mujocos(tmp_path, seed):
    text = rigs.random_tree(seed)
    model = mujoco.MjModel.from_xml_string(text)
    data, poses = mujoco.MjData(model), np.random.default_rng(seed).normal(size=(3, model.nq))
    mechanism = gapmeter.load_robot(rigs.write(tmp_path, "tree.xml", text)).mechanism
    for pose, torque in zip(poses, holding_torque(mechanism, poses), strict=True):
        data.qpos[:] = pose
        mujoco.mj_forward(model, data)
        assert torque == pytest.approx(data.qfrc_bias, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_compiled_engine_creeps_as_plain_mujoco_does(tmp_path, seed):
    def soften(model):
        model.dof_solimp[:, :2], model.dof_solref[:, 0] = (0.9, 0.95), 0.02

    text = rigs.random_tree(seed)
    path = rigs.write(tmp_path, "tree.xml", text)
    run = rigs.recording(rigs.plain_log(text, seconds=1, frictionloss=1.5, edit=soften))

    def error(sticks):
        values = {"joint.*.friction": 1.5, "engine.mujoco.sticking_friction": sticks}
        return gapmeter.gap(path, run, params=Parameters(values, rigs.STEP), sim="compiled").rmse

    assert error(0) < 0.02 * error(1)
