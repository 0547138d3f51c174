"""Parameters put into the user's own MjModel or PyBullet body move it as gapmeter's replay does."""

import mujoco
import numpy as np
import pybullet
import pytest
from export_rigs import (
    FITTED,
    ODD_JOINTS,
    OFFSETS,
    TENDON,
    chirp,
    export,
    own_replay,
    table,
    two_link_mjcf,
)

import gapmeter

import rigs


@pytest.fixture
def client():
    number = pybullet.connect(pybullet.DIRECT)
    yield number
    pybullet.disconnect(number)


def driven(drive, run, position, step):
    states = []
    for target in table(run, drive.joint_names, "target"):
        states.append(position())
        for _ in range(10):
            drive.command(target, kp=10, kd=0.3)
            step()
    return np.array(states)


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        {},
        {
            "joint.*.load_friction": 0.1,
            "actuator.j2.backlash": 0.01,
            "actuator.j2.output_encoder": 1,
        },
    ],
)
def test_parameters_apply_to_a_users_mjmodel(two_links, more):
    values, run = FITTED | more | {"link.arm.mass": 1.3, "link.arm.com_x": 0.02}, chirp()
    model = mujoco.MjModel.from_xml_path(str(two_links))
    data, robot = mujoco.MjData(model), gapmeter.load_robot(two_links)
    drive = gapmeter.apply_parameters(
        model, robot, gapmeter.Parameters(values, rigs.STEP), data=data
    )
    expected = own_replay(two_links, values, run, drive.joint_names)
    for _ in range(2):
        mujoco.mj_resetData(model, data)
        data.qpos[:] = 0.1
        drive.reset()
        states = driven(drive, run, data.qpos.copy, lambda: mujoco.mj_step(model, data))
        assert states == pytest.approx(expected, abs=2e-3 if more else 1e-7)


def held_body(path, client, flags=0):
    return pybullet.loadURDF(str(path), useFixedBase=True, flags=flags, physicsClientId=client)


def pybullet_states(body, client, robot, values, run):
    parameters = gapmeter.Parameters(values, rigs.STEP)
    drive = gapmeter.apply_parameters(body, robot, parameters, client=client)
    joints = range(len(drive.joint_names))
    for joint in joints:
        pybullet.resetJointState(body, joint, 0.1, physicsClientId=client)
    return drive, driven(
        drive,
        run,
        lambda: [state[0] for state in pybullet.getJointStates(body, joints, client)],
        lambda: pybullet.stepSimulation(client),
    )


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"joint.*.load_friction": 0.2}])
@pytest.mark.parametrize("base", ["", rigs.inertial(rpy=(1, 0.5, 0))], ids=["bare", "turned"])
def test_parameters_apply_to_a_users_pybullet_body_each_time(tmp_path, client, base, more):
    text = rigs.two_links().replace('<link name="base"/>', f'<link name="base">{base}</link>')
    path, run = rigs.write(tmp_path, "arm.urdf", text), chirp()
    body = held_body(path, client)
    for mass in (1.3, 3, 0.5):
        values = FITTED | more | {"link.arm.mass": mass}
        drive, states = pybullet_states(body, client, path, values, run)
        assert states == pytest.approx(own_replay(path, values, run, drive.joint_names), abs=1e-3)
        assert drive.notes == []


def test_merged_links_keep_their_mass_and_a_misplaced_centre_is_named(tmp_path, client):
    path = rigs.write(tmp_path, "p.urdf", rigs.with_tool(rigs.inertial(0.5, 0)))
    flags = pybullet.URDF_MERGE_FIXED_LINKS | pybullet.URDF_USE_INERTIA_FROM_FILE
    body = held_body(path, client, flags)
    drive = gapmeter.apply_parameters(body, path, {"link.tool.mass": 1}, client=client)
    mass, _, moments = pybullet.getDynamicsInfo(body, 0, client)[:3]
    assert (mass, moments[1]) == pytest.approx((2, 2 * (0.01 + 0.1**2)))
    assert "URDF_MERGE_FIXED_LINKS" in drive.notes[0]


def test_joint_that_starts_past_its_limit_comes_back(tmp_path, client):
    limit = '<limit lower="-1" upper="-0.2" effort="9" velocity="9"/>'
    path = rigs.write(tmp_path, "p.urdf", rigs.pendulum(extra=limit, kind="revolute"))
    _, states = pybullet_states(held_body(path, client), client, path, {}, chirp(rigs.pendulum()))
    assert states[30:].max() < -0.19


@pytest.mark.parametrize("odd", ["equal ends", "one end"])
def test_limits_that_pybullet_read_otherwise_are_corrected(tmp_path, client, odd):
    source = rigs.write(tmp_path, "p.urdf", ODD_JOINTS[odd])
    body = held_body(source, client)
    drive = gapmeter.apply_parameters(body, source, gapmeter.Parameters({}, 0.001), client=client)
    for target, reached in ((-0.5, -0.5), (0.5, 0.0 if odd == "one end" else 0.5)):
        for _ in range(400):
            drive.command(target, kp=10, kd=0.6)
            pybullet.stepSimulation(client)
        assert pybullet.getJointState(body, 0, client)[0] == pytest.approx(reached, abs=0.01)


def test_axis_that_pybullet_read_otherwise_is_named_until_exported(tmp_path, client):
    source = rigs.write(tmp_path, "p.urdf", ODD_JOINTS["long axis"])
    out = export(source, {}, "urdf", tmp_path / "new.urdf").file
    before, after = (
        gapmeter.apply_parameters(held_body(path, client), source, {}, client=client).notes
        for path in (source, out)
    )
    assert "j1" in before[0]
    assert after == []


def test_applying_again_removes_only_that_bodys_flywheels(two_links, client):
    first, second = (held_body(two_links, client) for _ in "12")
    frames = (0, 0, 1), (0, 0, 0), (0, 0, 0)
    pybullet.createConstraint(
        first, 0, second, 0, pybullet.JOINT_GEAR, *frames, physicsClientId=client
    )
    for body, values in ((first, FITTED), (second, FITTED), (first, {})):
        gapmeter.apply_parameters(body, two_links, values, client=client)
    assert (pybullet.getNumBodies(client), pybullet.getNumConstraints(client)) == (2 + 1, 1 + 2)


def mujoco_states(path, robot, values, run):
    model = mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    parameters = gapmeter.Parameters(values, rigs.STEP)
    drive = gapmeter.apply_parameters(model, robot, parameters, data=data)
    data.qpos[:] = 0.1
    return drive, driven(drive, run, data.qpos.copy, lambda: mujoco.mj_step(model, data))


@pytest.mark.parametrize(("to", "suffix"), [("mjcf", "xml"), ("urdf", "urdf")])
def test_an_export_takes_its_encoder_offsets_once(tmp_path, to, suffix):
    source = rigs.write(tmp_path, "arm.xml", two_link_mjcf(j1='ref="10"'))
    values, run = FITTED | OFFSETS if to == "mjcf" else FITTED, chirp()
    out = export(source, values, to, tmp_path / f"new.{suffix}", kp=10, kd=0.3).file
    drive, states = mujoco_states(out, source, values, run)
    assert states == pytest.approx(own_replay(source, values, run, drive.joint_names), abs=1e-6)


def test_a_tendons_servo_does_not_fight_the_drive(tmp_path):
    servo = '<actuator><position name="pull" tendon="t" kp="20"/></actuator>'
    source, run = rigs.write(tmp_path, "a.xml", two_link_mjcf(TENDON.format("") + servo)), chirp()
    drive, states = mujoco_states(source, source, FITTED, run)
    assert states == pytest.approx(own_replay(source, FITTED, run, drive.joint_names), abs=1e-7)
    assert "pull" in drive.notes[0]


def test_a_fitted_contact_friction_stops_a_box_where_it_should(tmp_path):
    box = (
        '<body name="box" pos="0 0 0.02"><freejoint/><geom type="box" size="0.1 0.1 0.02"/></body>'
    )
    text = f'<mujoco><worldbody><geom type="plane" size="9 9 1"/>{box}</worldbody></mujoco>'
    model = mujoco.MjModel.from_xml_string(text)
    data, source = mujoco.MjData(model), rigs.write(tmp_path, "box.xml", text)
    gapmeter.apply_parameters(model, source, {"contact.friction": 0.2}, data=data)
    data.qvel[0] = 1
    mujoco.mj_step(model, data, 500)
    assert data.qpos[0] == pytest.approx(1 / (2 * 0.2 * 9.81), rel=0.05)


def test_a_fitted_friction_reaches_the_models_pairs(tmp_path):
    text = (
        '<mujoco><worldbody><geom name="floor" type="plane" size="5 5 .1"/>'
        '<body pos="0 0 .05"><freejoint/>'
        '<geom name="box" type="box" size=".05 .05 .05" mass="1"/>'
        '<body><joint name="j1" armature=".01"/><geom size=".01" contype="0" conaffinity="0"/>'
        '</body></body></worldbody><contact><pair geom1="floor" geom2="box"/></contact></mujoco>'
    )
    robot = gapmeter.load_robot(rigs.write(tmp_path, "box.xml", text), base="free")
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    gapmeter.apply_parameters(model, robot, {"contact.friction": 0.2}, data=data)
    data.qvel[0] = 1
    mujoco.mj_step(model, data, 500)
    assert data.qpos[0] == pytest.approx(1 / (2 * 0.2 * 9.81), rel=0.03)
