"""Loads from the ground, pairs of materials and height fields, against closed forms or MuJoCo."""

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

from test_contact_conformance import HALF, MASS, PLANE, ROUND, UPRIGHT, G, Rig, free_body, mjcf

LIGHT = '<inertial pos="0 0 0" mass="1e-3" diaginertia="1e-4 1e-4 1e-4"/>'
# Nearly all the weight bears on the knee through the ground, and none by way of gravity.
LEG = free_body(
    '<body name="shin"><joint name="knee" type="slide" axis="0 0 -1" armature="0.3"/>'
    f'{LIGHT}<body name="foot">{LIGHT}<geom type="box" size="0.1 0.1 {HALF}"/></body></body>',
    ROUND,
    placed=f'pos="0 0 {HALF}"',
)
LOAD_FRICTION = {"joint.knee.load_friction": 0.2}


def squat_acceleration(force):
    """m·a = ground − m·g, and rotor·a = force − ground + friction of 0.2·(force + ground)."""
    return min((1.2 * force - 0.8 * MASS * G) / (0.8 * MASS + 0.3), 0)


@pytest.mark.parametrize("force", [0.5, 2.0, 4.0])
def test_leg_squats_against_a_friction_that_grows_with_the_grounds_force(tmp_path, force):
    rig = Rig(tmp_path, "mujoco", PLANE + LEG)
    speed = rig.run(0.2, [0, 0, HALF, *UPRIGHT], params=LOAD_FRICTION, torque=force).velocity[:, 0]
    assert (speed[-1] - speed[99]) / 0.1 == pytest.approx(squat_acceleration(force), abs=0.01)


def test_a_joints_own_stop_is_no_load(tmp_path):
    """Were the stop's torque a load too, the friction would be higher."""
    wheel = f'<body pos="0 0 1"><joint name="j" range="-1 0"/>{ROUND}<geom size=".01"/></body>'
    rig = Rig(tmp_path, "mujoco", PLANE + wheel, base="fixed")
    with rig.started([], [], {"joint.j.load_friction": 0.6}, 0.1) as simulator:
        simulator.advance(rig.commands(100, 0.1))
        assert simulator.loaded().friction == pytest.approx([0.06])


def test_users_own_model_feels_the_ground_too(tmp_path):
    robot = Rig(tmp_path, "mujoco", PLANE + LEG).robot
    model = mujoco.MjModel.from_xml_string(mjcf(PLANE + LEG))
    data, speeds = mujoco.MjData(model), []
    drive = gapmeter.apply_parameters(model, robot, LOAD_FRICTION, data=data)
    for _ in range(200):
        drive.command(feedforward=2.0)
        mujoco.mj_step(model, data)
        speeds.append(data.qvel[-1])
    assert (speeds[-1] - speeds[99]) / 0.1 == pytest.approx(squat_acceleration(2), abs=0.01)


@pytest.mark.parametrize("sim", ["pybullet", "dart"])
def test_an_engine_without_the_contacts_loads_refuses_that_friction(tmp_path, sim):
    with pytest.raises(InputError, match=f"forces of contacts in {sim}"):
        Rig(tmp_path, sim, PLANE + LEG).run(0.01, [0, 0, HALF, *UPRIGHT], params=LOAD_FRICTION)
