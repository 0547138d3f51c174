"""Loads from the ground, pairs of materials and height fields, against closed forms or MuJoCo."""

import mujoco
import numpy as np
import pytest
from test_contact_conformance import (
    FLOOR,
    HALF,
    MASS,
    PLANE,
    ROUND,
    STILL,
    TILE,
    UPRIGHT,
    G,
    Rig,
    free_body,
    mjcf,
)

import gapmeter
from gapmeter import InputError

import rigs
import tosses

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


SLED = free_body(f'<geom type="box" size="0.5 0.3 {HALF}"/>', name="sled", placed='pos="0 0 .05"')
STACK = FLOOR + SLED + free_body(TILE, name="block", placed='pos="0 0 .15"')
PAIRS = '[contact_pairs]\nice = ["sled", "floor"]\nwood = [["block"], "s?ed"]'
STACKED, PUSHED = [[0, 0, HALF, *UPRIGHT], [0, 0, 3 * HALF, *UPRIGHT]], [STILL, [1, 0, 0, 0, 0, 0]]
TWO_FRICTIONS = {"contact.ice.friction": 0.05, "contact.wood.friction": 0.3}
# After 0.15 s. The block drags the sled, whose runners bear the weight of both.
TWO_SPEEDS = [(0.3 - 2 * 0.05) * G * 0.15, 1 - 0.3 * G * 0.15]


@pytest.mark.parametrize(
    "params",
    [
        TWO_FRICTIONS,
        TWO_FRICTIONS | {"contact.friction": 0.9},
        {"contact.friction": 0.05, "contact.wood.friction": 0.3},
    ],
    ids=["both", "they overrule the rest", "one follows the rest"],
)
def test_block_on_a_sled_slides_on_two_frictions(tmp_path, params):
    motion = Rig(tmp_path, "mujoco", STACK, more=PAIRS).run(0.15, STACKED, PUSHED, params)
    assert motion.twist[-1, :, 0] == pytest.approx(TWO_SPEEDS, abs=0.02)


def test_each_pair_sags_on_its_own_springs(tmp_path):
    params = {
        "contact.ice.stiffness": 5000,
        "contact.wood.stiffness": 1000,
        "contact.?*.damping": 20,
    }
    pose = (
        Rig(tmp_path, "mujoco", STACK, more=PAIRS).run(0.6, STACKED, [STILL] * 2, params).pose[-1]
    )
    sags = 2 * HALF - np.diff(pose[:, 2], prepend=-HALF)
    assert sags == pytest.approx([2 * MASS * G / (4 * 5000), MASS * G / (4 * 1000)], rel=0.02)


@pytest.mark.parametrize(
    ("block", "settings"),
    [
        ('friction=".2" solref=".01 .5" solimp=".8 .9 .01" margin=".002"', ""),
        ('solref=".01 .5" solimp=".8 .9 .01"', '<option solmix="series"/>'),
        ('friction=".2 .1 .01" priority="1" condim="6" solref="-9000 -90" gap=".001"', ""),
        ('friction=".2" solref="-9000 -90" condim="1"', '<option fricmix="geometric"/>'),
        ('adhesion="2"', '<default><geom adhesion="1"/><pair friction="0 0" gap="1"/></default>'),
        ('name="b"', '<contact><pair geom1="b" geom2="floor" friction=".1 .6"/></contact>'),
        ("", '<contact><exclude body1="block" body2="sled"/></contact>'),
        ('contype="2" conaffinity="0"', ""),
    ],
)
def test_naming_a_pair_changes_nothing_of_the_files_contact(tmp_path, block, settings):
    text = mjcf(STACK.replace(TILE, TILE.replace("/>", f" {block}/>")), settings)
    rig = Rig(tmp_path, "mujoco", text, more='[contact_pairs]\nall = ["*", "*"]')
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    data.qpos[:] = pose = [0, 0, 0.0499, *UPRIGHT, 0, 0, 0.1498, *UPRIGHT]
    data.qvel[:] = twist = [*STILL, 1, 0, 0, 0, 0, 3]
    mujoco.mj_step(model, data, 250)
    assert rig.run(0.25, pose, twist).pose[-1].ravel() == pytest.approx(data.qpos, abs=1e-6)


def test_shapes_of_a_scene_file_go_by_their_names(tmp_path):
    mat = '<geom name="mat" type="box" size="2 1 .5" pos="0 5 -.4"/>'
    rigs.write(tmp_path, "room.xml", mjcf(FLOOR + mat))
    pairs = '[contact_pairs]\nrest = ["*", "scene"]\nrubber = ["thing", "mat"]'
    rig = Rig(tmp_path, "mujoco", free_body(TILE), scene="room.xml", more=pairs)
    params = {"contact.rest.friction": 0.2, "contact.rubber.friction": 0.4}
    for place, friction in (([0, 0, HALF], 0.2), ([0, 5, 0.1 + HALF], 0.4)):
        motion = rig.run(0.6, [*place, *UPRIGHT], PUSHED[1], params)
        assert motion.pose[-1, 0, 0] == pytest.approx(1 / (2 * friction * G), abs=4e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('a = ["blok", "floor"]', "'blok' matches no shape or link.*block"),
        ('a = ["block"]', "two sides"),
        ('a = ["block", 3]', "a list of names"),
        ('"a.b" = ["block", "floor"]', "cannot name a parameter"),
        ('a = ["floor", "scene"]', "no two shapes that can touch"),
        ('a = ["block", "floor"]\n[parameters]\n"contact.a.damping" = 3', "contact.a.stiffness"),
    ],
)
def test_a_bad_pair_is_refused(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        Rig(tmp_path, "mujoco", STACK, more=f"[contact_pairs]\n{line}").values({})


@pytest.mark.parametrize("sim", ["pybullet", "dart"])
def test_an_engine_without_pairs_says_so(tmp_path, sim):
    rig = Rig(tmp_path, sim, STACK, more=PAIRS)
    with rig.started(STACKED, PUSHED) as simulator:
        notes = simulator.all_approximations(rig.values({"contact.ice.friction": 0.1}))
    assert any(note.endswith("ignores contact.ice.*") for note in notes)


def plain_speeds(model, data):
    data.qvel[:] = np.ravel(PUSHED)
    mujoco.mj_step(model, data, 150)
    return data.qvel[::6]


@pytest.mark.parametrize("scene", ["model", "floor"])
def test_export_carries_the_pairs_to_plain_mujoco(tmp_path, scene):
    robot = Rig(tmp_path, "mujoco", STACK, scene=scene, more=PAIRS).robot
    file = gapmeter.export(robot, params=TWO_FRICTIONS, to="mjcf", out=tmp_path / "out.xml").file
    model = mujoco.MjModel.from_xml_path(str(file))
    assert plain_speeds(model, mujoco.MjData(model)) == pytest.approx(TWO_SPEEDS, abs=0.02)

    other = {"contact.ice.friction": 0.02, "contact.wood.friction": 0.2}
    gapmeter.apply_parameters(model, robot, other, data=(data := mujoco.MjData(model)))
    assert plain_speeds(model, data) == pytest.approx(
        [0.16 * G * 0.15, 1 - 0.2 * G * 0.15], abs=0.02
    )


@pytest.mark.slow
def test_default_fit_finds_the_friction_of_a_stated_pair(tmp_path):
    rigs.write(tmp_path, "brick.xml", tosses.BRICK.format(friction=0.6))
    text = 'model = "brick.xml"\n[contact_pairs]\ntable = ["brick", "scene"]'
    runs = [rigs.recording(tosses.toss(0.3, speed, seconds=0.3)) for speed in (1.2, 1.6)]
    fit = gapmeter.fit(rigs.write(tmp_path, "robot.toml", text), runs[:1], holdout=runs[1:])
    assert fit.params.values["contact.table.friction"] == pytest.approx(0.3, rel=0.05)
    assert "contact.friction" not in fit.parameters
