"""Loads from the ground, pairs of materials and height fields, against closed forms or MuJoCo."""

import mujoco
import numpy as np
import pytest
from test_contact_conformance import (
    BALL,
    FLOOR,
    HALF,
    MASS,
    PLANE,
    RIGID,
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
from gapmeter.playback.body_start import ground_height, relief
from gapmeter.rollout.environment import _standing_height

import rigs
import small_dog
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


def test_a_window_that_starts_in_stance_has_the_load_from_its_first_step(tmp_path):
    rig = Rig(tmp_path, "mujoco", PLANE + LEG)
    motion = rig.run(0.1, [0, 0, HALF, *UPRIGHT], params=LOAD_FRICTION, torque=4)
    settled = [0, 0, motion.pose[-1, 0, 2] - motion.position[-1, 0], *UPRIGHT]  # The knee at zero.
    with rig.started(settled, params=LOAD_FRICTION, torque=4) as simulator:
        simulator.advance(rig.commands(1, 4))
        assert simulator.loaded().friction == pytest.approx([0.2 * (4 + MASS * G)], rel=0.02)


def test_trot_with_load_friction_replays_plain_mujoco(tmp_path, monkeypatch):
    """There, the load is from the contacts' rows of the constraints' Jacobian."""
    step, loads = mujoco.mj_step, []

    def step_with_friction(model, data):
        load = data.qfrc_applied - (loads.pop() if loads else -data.qfrc_bias)
        model.dof_frictionloss[6:] = small_dog.STOCK["friction"] + 0.1 * abs(load[6:])
        step(model, data)
        is_contact = data.efc_type >= mujoco.mjtConstraint.mjCNSTR_CONTACT_FRICTIONLESS.value
        torque = np.zeros(model.nv)
        mujoco.mj_mulJacTVec(model, data, torque, data.efc_force * is_contact)
        loads.append(torque - data.qfrc_bias)

    dropped = small_dog.mjcf().replace("0.251", "0.26")
    with monkeypatch.context() as patch:
        patch.setattr(mujoco, "mj_step", step_with_friction)
        run = rigs.recording(small_dog.log(dropped, small_dog.trot, 0.4, "pose"))
    model, options = rigs.write(tmp_path, "dog.xml", dropped), {"kp": 15, "kd": 0.3}
    right, wrong = (
        gapmeter.gap(model, run, params={"joint.*.load_friction": share}, **options).rmse
        for share in (0.1, 0.09)
    )
    assert right < 1e-6 < 1e-4 < wrong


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


@pytest.mark.parametrize("sim", ["pybullet", "dart", "physx"])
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
    assert fit.parameters["contact.table.friction"].start == 0.6
    assert "contact.friction" not in fit.parameters


HEIGHTS = np.random.default_rng(0).uniform(size=(5, 7)).astype(np.float32)
FIELD = '<geom name="hills" type="hfield" hfield="hills" pos=".1 -.2 -.3" euler="0 0 .5"/>'
WALKER = free_body(
    f'{BALL}<body pos=".1 0 0"><joint name="hip" axis="0 1 0" armature=".01"/>{ROUND}'
    '<geom type="capsule" size=".03" fromto="0 -.1 -.1 0 .1 -.1"/></body>',
    placed='pos="0 0 -.05"',
)


def hills(folder, world=""):
    """An MJCF whose field is in a file, in a folder of assets."""
    (folder / "assets").mkdir(exist_ok=True)
    shape = np.array(HEIGHTS.shape, np.int32)
    (folder / "assets/hills.bin").write_bytes(shape.tobytes() + HEIGHTS.tobytes())
    asset = '<asset><hfield name="hills" file="hills.bin" size="1.5 1 .15 .1"/></asset>'
    return mjcf(FIELD + world, f'<compiler assetdir="{folder}/assets"/>{asset}')


def test_ground_of_a_height_field_is_where_mujocos_rays_meet_it(tmp_path):
    text = hills(tmp_path, '<geom type="plane" size="0 0 1" pos="0 0 -.25"/>')
    model = mujoco.MjModel.from_xml_string(text)
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    points = np.random.default_rng(1).uniform([-2, -2, 1], [2, 2, 1], (200, 3))
    rays = [mujoco.mj_ray(model, data, own, [0, 0, -1], None, True, -1, None) for own in points]
    rigs.write(tmp_path, "hills.xml", text)
    mechanism = Rig(tmp_path, "mujoco", free_body(), scene="hills.xml").mechanism
    ground = ground_height(mechanism) + relief(mechanism, points)
    assert ground == pytest.approx(1 - np.array(rays), abs=1e-6)
    assert np.ptp(ground) > 0.05
    poses = np.c_[points, np.tile(UPRIGHT, (200, 1))][:, None]
    assert _standing_height(mechanism, np.zeros((200, 0)), poses) == pytest.approx(ground + HALF)


@pytest.mark.parametrize("scene", ["model", "hills.xml"])
def test_tracked_robot_on_a_height_field_replays_plain_mujoco(tmp_path, scene):
    text = hills(tmp_path, WALKER)
    rigs.write(tmp_path, "hills.xml", hills(tmp_path).replace(f"{tmp_path}/", ""))
    own = text if scene == "model" else mjcf(WALKER, "")
    robot = Rig(tmp_path, "mujoco", own, scene=scene).robot
    columns = tosses.plain_motion(text, 0.6, twist=[1, 0.5, 0, 0, 0, 0], target=np.sin)
    assert np.ptp(columns["base.vx"]) > 0.5
    gap = gapmeter.gap(robot, rigs.recording(columns), kp=40, kd=1)
    assert gap.rmse < 1e-6

    del columns["base.x"], columns["base.y"]
    with pytest.raises(InputError, match="where the base is on the scene's height field"):
        gapmeter.gap(robot, rigs.recording(columns), kp=40, kd=1)


@pytest.mark.parametrize("sim", ["pybullet", "dart"])
def test_an_engine_without_height_fields_refuses_them_by_name(tmp_path, sim):
    with pytest.raises(InputError, match=r"height fields \(hills\)"):
        Rig(tmp_path, sim, hills(tmp_path, free_body())).run(0.01, [0, 0, 1, *UPRIGHT])


def finger(name, side):
    return (
        f'<body name="{name}" pos="{-0.03 * side} 0 0"><joint name="{name}" type="slide" '
        f'axis="{side} 0 0"/>{ROUND}<geom size="0.02"/></body>'
    )


@pytest.mark.parametrize("is_excluded", [False, True])
def test_fingers_of_a_held_free_hand_meet_as_the_file_says(tmp_path, is_excluded):
    """They lie inside the palm, which would throw them out if it could touch them."""
    exclude = '<contact><exclude body1="left" body2="right"/></contact>' * is_excluded
    hand = mjcf(PLANE + free_body(BALL + finger("left", 1) + finger("right", -1)), RIGID + exclude)
    rig = Rig(tmp_path, "mujoco", hand, base="fixed")
    travel = 2 / MASS * 0.2**2 / 2 if is_excluded else 0.01
    assert rig.run(0.2, [], [], torque=2).position[-1] == pytest.approx([travel] * 2, abs=1e-3)
    assert rig.mechanism.touches_itself != is_excluded
