"""Joint stops that are given as parameters. A stop holds a joint that is pushed against it."""

import mujoco
import numpy as np
import pybullet
import pytest
from export_rigs import export, two_link_mjcf

import gapmeter
from gapmeter import Parameters
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.engines.registry import find_engine

import rigs

WHEEL = rigs.inertial(z=0)
RANGE = '<limit lower="-0.2" upper="0.2" effort="9" velocity="9"/>'
CONTINUOUS, LIMITED = rigs.pendulum(WHEEL), rigs.pendulum(WHEEL, "", RANGE, "revolute")
LOWER, UPPER = "joint.j1.lower_limit", "joint.j1.upper_limit"
# A model, its parameters, and where the joint ends under targets of -0.5 and 0.5.
CASES = {
    "one side": (CONTINUOUS, {UPPER: 0.3}, (-0.5, 0.3)),
    "moved": (LIMITED, {LOWER: -0.1, UPPER: 0.35}, (-0.1, 0.35)),
    "opened": (LIMITED, {LOWER: -np.inf, UPPER: np.inf}, (-0.5, 0.5)),
}
each_case = pytest.mark.parametrize(("text", "values", "ends"), CASES.values(), ids=CASES)


def swept(step):
    """`step` takes a target, and returns the position."""
    return [[step(target) for _ in range(600)][-1] for target in (-0.5, 0.5)]


@pytest.mark.parametrize("text", [CONTINUOUS, LIMITED], ids=["continuous", "limited"])
def test_each_lane_has_its_own_stops(tmp_path, sim, text):
    log = rigs.constant_log(1.2, position=0, target=0.5, kp=4, kd=0.4)
    log["j1.target"][:60] = -0.5
    robot = gapmeter.load_robot(rigs.write(tmp_path, "p.urdf", text))
    lanes = [(-np.inf, 0.3), (-0.1, 0.35), (-np.inf, np.inf), (-0.4, np.inf)]
    vectors = [robot.layout.resolve(Parameters({LOWER: low, UPPER: high})) for low, high in lanes]
    with Replayer(robot, [rigs.recording(log)], ReplayOptions(sim=sim, workers=1)) as replayer:
        traces = replayer.traces(np.array(vectors), replayer.segments, rigs.STEP)
        assert replayer.approximations(vectors[0]) == []
    ends = np.array([own.position[[60, -1], 0] for (own,) in traces])
    assert ends == pytest.approx(np.clip(lanes, -0.5, 0.5), abs=0.01)


def test_a_stop_acts_in_an_mjcf_that_turns_its_own_limits_off(tmp_path):
    text = two_link_mjcf('<option><flag limit="disable"/></option>', 'range="-1 1"')
    run = rigs.recording(rigs.constant_log(1, position=0, target=0.8, kp=20, kd=3))
    path = rigs.write(tmp_path, "arm.xml", text)
    (replayed,) = gapmeter.replay(path, run, params={LOWER: -1, UPPER: 0.3})
    assert replayed.channels["j1.position"].values[-1] == pytest.approx(0.3, abs=0.01)


def test_an_engine_that_ignores_them_says_so(pendulum):
    class PlugIn(find_engine("mujoco")):
        supports = Engine.supports

    robot = gapmeter.load_robot(pendulum)
    engine, layout = PlugIn(robot.mechanism), robot.layout
    stock, stopped = (layout.resolve(Parameters(values))[None] for values in ({}, {UPPER: 1}))
    assert engine.all_approximations(layout.unpack(stock)) == []
    assert "upper_limit" in engine.all_approximations(layout.unpack(stopped))[0]


@each_case
def test_they_apply_to_a_users_mjmodel(tmp_path, text, values, ends):
    model = mujoco.MjModel.from_xml_string(text)
    data, path = mujoco.MjData(model), rigs.write(tmp_path, "p.urdf", text)
    drive = gapmeter.apply_parameters(model, path, Parameters(values, rigs.STEP), data=data)

    def step(target):
        drive.command(target, kp=4, kd=0.4)
        mujoco.mj_step(model, data)
        return data.qpos[0]

    assert swept(step) == pytest.approx(ends, abs=0.01)


@pytest.fixture
def client():
    number = pybullet.connect(pybullet.DIRECT)
    yield number
    pybullet.disconnect(number)


@each_case
def test_they_apply_to_a_users_pybullet_body_in_place_of_earlier_ones(
    tmp_path, client, text, values, ends
):
    path = rigs.write(tmp_path, "p.urdf", text)
    body = pybullet.loadURDF(str(path), useFixedBase=True, physicsClientId=client)
    for own in ({LOWER: -0.05, UPPER: 0.05}, values):
        drive = gapmeter.apply_parameters(body, path, Parameters(own, rigs.STEP), client=client)

    def step(target):
        drive.command(target, kp=4, kd=0.4)
        pybullet.stepSimulation(client)
        return pybullet.getJointState(body, 0, client)[0]

    assert swept(step) == pytest.approx(ends, abs=0.01)


@each_case
@pytest.mark.parametrize("via_mjcf", [False, True])
@pytest.mark.parametrize("to", ["mjcf", "urdf"])
def test_an_export_has_them_as_its_range(tmp_path, to, via_mjcf, text, values, ends):
    source, gains = rigs.write(tmp_path, "p.urdf", text), {"kp": 4, "kd": 0.4}
    if via_mjcf:
        source = export(source, {}, "mjcf", tmp_path / "stock.xml", **gains).file
    result = export(source, values, to, tmp_path / f"new.{'xml' if to == 'mjcf' else to}", **gains)
    model = mujoco.MjModel.from_xml_path(str(result.file))
    held = model.jnt_range[0] if model.jnt_limited[0] else (-np.inf, np.inf)
    assert np.clip(held, -0.5, 0.5) == pytest.approx(ends)
    assert result.dropped == ()


def test_an_mjcfs_stop_moves_with_the_encoder_offset_and_replaces_a_mended_range(tmp_path):
    rigs.write(tmp_path, "arm.xml", two_link_mjcf("", 'range="-5 5"', 'range="-5 5"'))
    robot = rigs.write(tmp_path, "robot.toml", 'model = "arm.xml"\nmend.unlimited_joints = ["j*"]')
    values = {UPPER: 0.3, "actuator.j1.encoder_offset": 0.1}
    out = export(robot, values, "mjcf", tmp_path / "new.xml", kp=4, kd=0.4).file
    model = mujoco.MjModel.from_xml_path(str(out))
    assert model.jnt_limited.tolist() == [1, 0]
    assert model.jnt_range[0].clip(-100, 100) == pytest.approx([-100, 0.4])


def test_a_trainers_module_carries_a_fitted_stop(tmp_path):
    source = rigs.write(tmp_path, "p.urdf", LIMITED)
    result = export(source, {UPPER: 0.1}, "isaaclab", tmp_path / "a.py", kp=4, kd=0.4)
    assert not result.dropped and result.params.values == {UPPER: 0.1}
    assert "'upper_limit': 0.1," in result.file.read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("text", [CONTINUOUS, LIMITED], ids=["continuous", "limited"])
def test_a_plan_stays_inside_them(tmp_path, text):
    path, values = rigs.write(tmp_path, "p.urdf", text), {UPPER: 0.05}
    plan = gapmeter.excite(path, seconds=2, kp=4, kd=0.4, params=values).plan
    targets = plan.channels["j1.target"].values
    assert targets.max() < 0.05
    assert np.ptp(targets) > 0.1
