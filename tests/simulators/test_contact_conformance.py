"""What every engine must do with free bodies and contact, against closed forms or plain MuJoCo."""

from contextlib import closing, contextmanager

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gapmeter
from gapmeter import Parameters
from gapmeter.playback import replayer as replaying
from gapmeter.playback.options import ReplayOptions
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.engines.registry import COMPILED, engine_names, find_engine

import rigs


@pytest.fixture(params=[name for name in engine_names() if name != COMPILED])
def sim(request):
    return request.param


G, STEP, HALF, MASS = 9.81, 0.001, 0.05, 0.5
UPRIGHT, STILL = [1, 0, 0, 0], [0] * 6
BALL = f'<geom type="sphere" size="{HALF}"/>'
BOX = f'<geom type="box" size="{HALF} {HALF} {HALF}"/>'
TILE = f'<geom type="box" size="0.1 0.1 {HALF}"/>'
PLANE = '<geom type="plane" size="0 0 1"/>'
TABLE = '<geom type="box" size="3 3 0.5" pos="0 0 -0.5"/>'
CORNERS = " ".join(f"{x} {y} {z}" for x in (-0.1, 0.1) for y in (-0.1, 0.1) for z in (-HALF, HALF))
ROUND = f'<inertial pos="0 0 0" mass="{MASS}" diaginertia="0.001 0.001 0.001"/>'
LOPSIDED = (
    f'<inertial pos="0.03 -0.02 0.01" quat="0.8 0.2 -0.4 0.4" mass="{MASS}" '
    'diaginertia="0.002 0.003 0.004"/>'
)
TURNED = Rotation.from_rotvec([0.4, -0.7, 1.1])
# MuJoCo runs a file as written, and its default contact is too soft for the closed forms.
RIGID = f'<option cone="elliptic" impratio="100"/><default><geom solref="{2 * STEP} 1"/></default>'
# The share by which an engine's rounding may speed up a free body's spin in each step.
SPIN_DRIFT = {"physx": 8e-7}
grounds = pytest.mark.parametrize("ground", [PLANE, TABLE], ids=["plane", "table"])


def free_body(inside=BALL, inertial=ROUND, name="thing", placed='pos="0 0 1"'):
    return f'<body name="{name}" {placed}><freejoint/>{inertial}{inside}</body>'


def mjcf(world, settings=RIGID):
    mesh = f'<asset><mesh name="tile" vertex="{CORNERS}"/></asset>' * ("tile" in world)
    return (
        f'<mujoco><compiler angle="radian"/><option timestep="{STEP}"/>{mesh}{settings}'
        f"<worldbody>{world}</worldbody></mujoco>"
    )


def rotations(pose):
    return Rotation.from_quat(pose[..., 3:], scalar_first=True)


def turned_at(*position):
    return [*position, *TURNED.as_quat(scalar_first=True)]


class Rig:
    """One lane of one engine, driven through the seam that plug-ins implement."""

    def __init__(self, folder, sim, world, base="free", scene="model", gravity=(0, 0, -G), more=""):
        rigs.write(folder, "model.xml", world if world.startswith("<mujoco>") else mjcf(world))
        text = f'format_version = 1\nmodel = "model.xml"\nbase = "{base}"\nscene = "{scene}"\n'
        text += f"gravity = {[float(part) for part in gravity]}\n{more}"
        self.robot = gapmeter.load_robot(rigs.write(folder, "robot.toml", text))
        self.mechanism, self.engine = self.robot.mechanism, find_engine(sim)

    def values(self, params):
        layout = self.robot.layout
        return layout.unpack(layout.resolve(Parameters(params or {}))[None])

    def approximates(self, kind, params):
        with closing(self.engine(self.mechanism)) as simulator:
            return any(kind in note for note in simulator.approximations(self.values(params)))

    def commands(self, steps, torque):
        fields = {"feedforward": torque, "enabled": 1}
        ones = np.ones((steps, 1, len(self.mechanism.joints)))
        return Commands(*(ones * fields.get(name, 0) for name in Commands._fields))

    @contextmanager
    def started(self, pose, twist=STILL, params=None, torque=0, speed=0, step=STEP):
        position = np.array([[joint.reference for joint in self.mechanism.joints]])
        bodies = Bodies(np.reshape(pose, (1, -1, 7)) * 1.0, np.reshape(twist, (1, -1, 6)) * 1.0)
        state = position, np.zeros_like(position) + speed
        with closing(self.engine(self.mechanism)) as simulator:
            simulator.reset(self.values(params), *state, self.commands(1, torque), step, bodies)
            yield simulator

    def run(self, seconds, pose, twist=STILL, params=None, torque=0, speed=0, step=STEP):
        """The Motion with no axis for lanes."""
        with self.started(pose, twist, params, torque, speed, step) as simulator:
            motion = simulator.advance(self.commands(round(seconds / step), torque))
        return type(motion)(*(states[:, 0] for states in motion))


@pytest.fixture
def rig(tmp_path, sim):
    return lambda world, **options: Rig(tmp_path, sim, world, **options)


def test_free_flight_is_a_parabola_at_a_constant_spin(rig, sim):
    exact = rigs.rounding(sim, 1e-6)
    velocity, spin = np.array([1, -0.5, 2]), np.array([3, -8, 5])
    motion = rig(PLANE + free_body()).run(0.5, turned_at(0, 0, 2), [*velocity, *spin])
    time = STEP * np.arange(1, 501)[:, None]
    # Semi-implicit Euler is half a step ahead in what gravity does.
    path = [0, 0, 2] + velocity * time + np.array([0, 0, -G]) * time * (time + STEP) / 2
    assert motion.pose[:, 0, :3] == pytest.approx(path, abs=exact)
    drift = 500 * SPIN_DRIFT.get(sim, 0)
    assert motion.twist[-1, 0, :3] == pytest.approx([1, -0.5, 2 - G / 2], abs=exact)
    assert motion.twist[-1, 0, 3:] == pytest.approx(spin, abs=exact, rel=drift)
    expected = TURNED * Rotation.from_rotvec(spin * time)
    ahead = drift / 2 * np.linalg.norm(spin) * 0.5
    assert (expected.inv() * rotations(motion.pose[:, 0])).magnitude().max() < exact + ahead


def test_lopsided_top_keeps_its_momenta_and_energy(rig, sim):
    body = free_body(inertial=LOPSIDED, placed='pos="0.3 0.2 1" quat="0.5 -0.1 0.7 0.5"')
    start, velocity, spin = turned_at(1, 2, 3), np.array([0.3, 0, 1]), np.array([2.0, -6, 3])
    motion = rig(PLANE + body).run(0.5, start, [*velocity, *spin], step=STEP / 4)
    arm, axes = [0.03, -0.02, 0.01], Rotation.from_quat([0.2, -0.4, 0.4, 0.8]).as_matrix()
    inertia = axes * [0.002, 0.003, 0.004] @ axes.T
    pose, last_spin = motion.pose[-1, 0], motion.twist[-1, 0, 3:]

    thrown = velocity + TURNED.apply(np.cross(spin, arm))
    center = start[:3] + TURNED.apply(arm) + thrown * 0.5 + [0, 0, -G * 0.5**2 / 2]
    assert pose[:3] + rotations(pose).apply(arm) == pytest.approx(center, abs=1e-3)
    moving = motion.twist[-1, 0, :3] + rotations(pose).apply(np.cross(last_spin, arm))
    assert moving == pytest.approx(np.add(thrown, [0, 0, -G / 2]), abs=2e-3)
    momentum = TURNED.apply(inertia @ spin)
    assert rotations(pose).apply(inertia @ last_spin) == pytest.approx(momentum, abs=5e-5)
    drift = 2e-3 + 2 * 2000 * SPIN_DRIFT.get(sim, 0)
    assert last_spin @ inertia @ last_spin == pytest.approx(spin @ inertia @ spin, rel=drift)
    assert np.abs(last_spin - spin).max() > 0.5


@grounds
@pytest.mark.parametrize(
    "shape",
    [
        BALL,
        BOX,
        f'<geom type="capsule" size="{HALF}" fromto="-0.1 0 0 0.1 0 0"/>',
        f'<geom type="cylinder" size="0.1 {HALF}"/>',
        '<geom type="mesh" mesh="tile"/>',
    ],
    ids=["sphere", "box", "capsule", "cylinder", "hull"],
)
def test_every_shape_rests_at_its_own_height(rig, sim, ground, shape):
    motion = rig(ground + free_body(shape)).run(0.4, [0, 0, HALF + 0.001, *UPRIGHT])
    assert motion.pose[-1, 0, :3] == pytest.approx([0, 0, HALF], abs=3e-4)
    # In Warp's single precision a flat face loses a table for one step in every few.
    assert np.abs(motion.twist[-1, 0, :3]).max() < (G * STEP if sim == "warp" else 5e-3)


@grounds
@pytest.mark.parametrize("heading", [0, 0.6])
def test_sliding_stops_after_the_closed_form_distance(rig, ground, heading):
    along = np.array([np.cos(heading), np.sin(heading), 0])
    motion = rig(ground + free_body(TILE)).run(
        0.6, [0, 0, HALF, *UPRIGHT], [*along, 0, 0, 0], {"contact.friction": 0.25}
    )
    assert motion.pose[-1, 0, :2] == pytest.approx(along[:2] / (2 * 0.25 * G), abs=4e-3)
    assert np.abs(motion.twist[-1, 0, :3]).max() < 1e-3


@pytest.mark.parametrize("friction", [0.0, 0.3, 0.45])
def test_slope_holds_a_body_only_above_its_tangent(rig, friction):
    down, across = G * np.sin(0.4), G * np.cos(0.4)  # The tangent is 0.423.
    slope = rig(PLANE + free_body(TILE), gravity=(down, 0, -across))
    motion = slope.run(0.5, [0, 0, HALF, *UPRIGHT], params={"contact.friction": friction})
    expected = max(down - friction * across, 0) * 0.5**2 / 2
    assert motion.pose[-1, 0, 0] == pytest.approx(expected, rel=0.02, abs=1e-3)


@pytest.mark.parametrize(("foot", "floor"), [(0.3, 1.0), (1.0, 0.3), (0.3, 0.3)])
def test_two_surfaces_have_one_effective_friction(rig, foot, floor):
    ground = PLANE.replace("/>", f' friction="{floor}"/>')
    scene = rig(ground + free_body(TILE.replace("/>", f' friction="{foot}"/>')))
    effective, rest = scene.mechanism.contact_friction, [0, 0, HALF, *UPRIGHT]
    assert effective == max(foot, floor)  # The rule of the file's format.
    for params, friction in (({}, effective), ({"contact.friction": 0.4}, 0.4)):
        motion = scene.run(0.4, rest, [1, 0, 0, 0, 0, 0], params)
        assert motion.pose[-1, 0, 0] == pytest.approx(1 / (2 * friction * G), abs=4e-3)


@grounds
@pytest.mark.parametrize(("shape", "points"), [(BALL, 1), (TILE, 4)], ids=["sphere", "box"])
def test_spring_sags_under_the_weight(rig, ground, shape, points):
    scene = rig(ground + free_body(shape))
    params = {"contact.stiffness": 2000, "contact.damping": 30, "link.thing.mass": 0.8}
    rocking = [0, 0, 0, 0.3, 0.2, 0]  # PyBullet finds a corner on a plane once it is the lowest.
    sag = HALF - scene.run(0.6, [0, 0, HALF, *UPRIGHT], rocking, params).pose[-1, 0, 2]
    if "stiffness" in scene.engine.contact_parameters:
        assert sag == pytest.approx(0.8 * G / (points * 2000), rel=0.02)
    else:
        assert scene.approximates("stiffness", params)


def test_spring_and_damper_ring_as_an_implicit_oscillator(rig):
    scene, params = rig(PLANE + free_body()), {"contact.stiffness": 500, "contact.damping": 4}
    motion = scene.run(0.3, [0, 0, HALF - 0.004, *UPRIGHT], params=params)
    height, speed, expected = -0.004, 0.0, []
    for _ in motion.pose:
        speed = (MASS * speed - STEP * (MASS * G + 500 * height)) / (MASS + STEP * (4 + STEP * 500))
        height += STEP * speed
        expected.append(HALF + height)
    if "damping" in scene.engine.contact_parameters:
        assert motion.pose[:, 0, 2] == pytest.approx(expected, abs=5e-5)
    else:
        assert scene.approximates("damping", params)


@pytest.mark.parametrize("restitution", [0.0, 0.2, 0.5, 0.9])
@pytest.mark.parametrize("gap", [0.0101, 0.0109, 0.0117])
def test_rebound_is_the_restitution_wherever_in_a_step_it_lands(rig, restitution, gap):
    scene = rig(PLANE + free_body(), gravity=(0, 0, 0))
    params = {"contact.restitution": restitution}
    motion = scene.run(0.1, [0, 0, HALF + gap, *UPRIGHT], [0, 0, -2, 0, 0, 0], params)
    slack = 0.05 if scene.approximates("restitution", params) else 0.01
    # A rigid contact pushes a body back out of the depth that it reached within one step.
    assert motion.twist[-1, 0, 2] / 2 == pytest.approx(
        restitution, abs=slack if restitution else 0.25
    )


@grounds
@pytest.mark.parametrize(
    ("upward", "height"),
    [([0, 0, 1], HALF), ([1, 1, 1], 3**0.5 * (HALF - 0.01) + 0.01)],
    ids=["face", "corner"],
)
def test_a_rounded_box_stands_on_its_face_as_before_and_lower_on_a_corner(
    rig, ground, upward, height
):
    turn = Rotation.align_vectors([0, 0, 1], upward)[0].as_quat(scalar_first=True)
    scene, params = rig(ground + free_body(BOX)), {"contact.edge_radius": 0.01}
    motion = scene.run(0.08, [0, 0, height + 0.001, *turn], params=params)
    assert motion.pose[-1, 0, 2] == pytest.approx(height, abs=3e-4)


def test_an_engine_with_no_edge_radius_refuses_one(rig, monkeypatch):
    scene = rig(PLANE + free_body(BOX))
    monkeypatch.setattr(scene.engine, "contact_parameters", ("friction",))
    with pytest.raises(gapmeter.InputError, match=r"has no contact\.edge_radius"):
        scene.run(0.01, turned_at(0, 0, 1), params={"contact.edge_radius": 0.01})


def test_bouncy_body_comes_to_rest_on_the_ground(rig):
    drop = [0, 0, HALF + 0.02, *UPRIGHT]
    motion = rig(PLANE + free_body(BOX)).run(0.7, drop, params={"contact.restitution": 0.5})
    assert motion.pose[-100:, 0, 2] == pytest.approx(HALF, abs=5e-4)


LIMBS = (
    '<body name="upper" pos="0.1 0 0" quat="0.9 0.3 0 0.3">'
    '<joint name="j1" axis="0 1 0" pos="0.01 0 0.02" ref="0.2" range="-3 3" armature="0.004" '
    f'damping="0.02"/>{LOPSIDED}{BALL}<body name="lower" pos="0.04 0 0">'
    f'<joint name="j2" type="slide" axis="1 0 1" armature="0.1"/>{ROUND}{BALL}</body></body>'
    f'<body name="tail" pos="-0.05 0 0"><joint name="j3" axis="1 0 0"/>{LOPSIDED}{BALL}</body>'
    f'<body name="welded" pos="0 0.1 0">{ROUND}</body>'
)
FLOATING_TREE = free_body(BALL + LIMBS, LOPSIDED, placed='pos="0.3 0.2 1" quat="0.5 -0.1 0.7 0.5"')


@pytest.mark.parametrize("scene", ["floor", "none"])
def test_falling_tree_matches_plain_mujoco_and_never_touches_itself(rig, scene):
    pose, twist = turned_at(0, 0, 3), [0.2, 0, 1, 1, -2, 1.5]
    torque, speed, step = np.array([0.03, -0.1, 0.01]), np.array([1, 0.1, -2]), STEP / 4
    motion = rig(FLOATING_TREE, scene=scene).run(0.3, pose, twist, None, torque, speed, step)
    model = mujoco.MjModel.from_xml_string(mjcf(FLOATING_TREE))
    model.opt.timestep = step
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    data = mujoco.MjData(model)
    data.qpos[:7], data.qvel[:], data.qfrc_applied[6:] = pose, [*twist, *speed], torque
    mujoco.mj_step(model, data, len(motion.pose))
    assert motion.position[-1] == pytest.approx(data.qpos[7:], abs=5e-4)
    assert motion.pose[-1, 0, :3] == pytest.approx(data.qpos[:3], abs=5e-4)
    assert (rotations(data.qpos[:7]).inv() * rotations(motion.pose[-1, 0])).magnitude() < 5e-4
    assert motion.twist[-1, 0] == pytest.approx(data.qvel[:6], abs=2e-3)


def ram(name, x, axis):
    return (
        f'<body name="{name}" pos="{x} 0 {HALF}"><joint name="{name}" type="slide" '
        f'axis="{axis} 0 0" armature="0.2"/>{ROUND}<geom type="sphere" size="0.02"/></body>'
    )


def test_held_arm_pushes_a_passive_body_against_friction(rig):
    scene = rig(PLANE + ram("ram", -0.12, 1) + free_body(TILE), base="fixed")
    motion = scene.run(0.4, [0, 0, HALF, *UPRIGHT], params={"contact.friction": 0.2}, torque=3)
    travel = (3 - 0.2 * MASS * G) / (2 * MASS + 0.2) * 0.4**2 / 2
    assert motion.pose[-1, 0, 0] == pytest.approx(travel, rel=0.03)
    assert motion.position[-1, 0] == pytest.approx(travel, rel=0.03)


def test_two_held_arms_stop_each_other(rig):
    scene = rig(PLANE + ram("left", -0.03, 1) + ram("right", 0.03, -1), base="fixed")
    motion = scene.run(0.4, [], [], torque=2)
    assert motion.position[-1].sum() == pytest.approx(0.02, abs=3e-4)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("stop", [-0.01, 0.05], ids=["starts past it", "runs into it"])
def test_limit_does_not_throw_a_joint_back(rig, side, stop):
    ends = " ".join(map(str, sorted([-side, side * stop])))
    wheel = f'<body name="w" pos="0 0 1"><joint name="j" range="{ends}"/>{ROUND}{BALL}</body>'
    motion = rig(PLANE + wheel, base="fixed").run(0.3, [], [], speed=3 * side * (stop > 0))
    assert side * motion.position[-1, 0] < stop + 1e-3
    assert (side * motion.velocity).min() > -0.5


def test_friction_between_two_bodies_is_the_same_value(rig):
    sled = free_body(f'<geom type="box" size="0.5 0.3 {HALF}"/>', name="sled")
    scene = rig(PLANE + sled + free_body(TILE, placed='pos="0 0 2"'))
    poses = [[0, 0, HALF, *UPRIGHT], [0, 0, 3 * HALF, *UPRIGHT]]
    motion = scene.run(0.5, poses, [STILL, [1, 0, 0, 0, 0, 0]], {"contact.friction": 0.3})
    assert motion.pose[-1, :, 0] == pytest.approx([0, 1 / (2 * 0.3 * G)], abs=4e-3)


def test_engine_reports_what_the_mechanism_states(rig):
    scene = rig(PLANE + FLOATING_TREE + free_body(name="ball"))
    params = {"contact.friction": 0.6, "joint.j3.friction": 0.07, "link.ball.mass": 2}
    with scene.started([turned_at(0, 0, 3), turned_at(2, 0, 3)], [STILL] * 2, params) as simulator:
        simulator.advance(scene.commands(1, 0))
        loaded = simulator.loaded()
    mechanism = scene.mechanism
    inertials = [link.inertial for link in mechanism.links]
    bodies = [mechanism.carried_by(joint, inertials) for joint in range(3)]
    bodies += [mechanism.floating_inertial(body, inertials) for body in range(2)]
    assert loaded.mass == pytest.approx([MASS, MASS, MASS, 2 * MASS, 2])
    assert loaded.moments == pytest.approx(np.linalg.eigvalsh([body.inertia for body in bodies]))
    assert loaded.limits == pytest.approx(np.array([[-3, 3], *[[-np.inf, np.inf]] * 2]))
    assert loaded.contact_friction == pytest.approx(0.6)
    stated = {"armature": [0.004, 0.1, 0], "damping": [0.02, 0, 0], "friction": [0, 0, 0.07]}
    for kind, values in stated.items():
        held = getattr(loaded, kind)
        assert np.isnan(held).all() or held == pytest.approx(values, rel=1e-7, abs=1e-9), kind


@pytest.mark.slow
def test_a_reset_forgets_every_contact_for_any_number_of_workers(rig, sim, monkeypatch):
    monkeypatch.setattr(replaying, "WORKERS_PAY_AFTER_SECONDS", 0)
    robot = rig(TABLE + free_body(BOX, LOPSIDED)).robot
    names = ("x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz", "wx", "wy", "wz")
    state = zip(names, [*turned_at(0, 0, 0.12), 1, 0, -1, 3, -2, 5], strict=True)
    columns = rigs.constant_log(0.3)
    columns |= {f"base.{name}": np.full_like(columns["time"], value) for name, value in state}
    a, b = (
        robot.layout.resolve(Parameters(values))
        for values in (
            {"contact.friction": 0.4},
            {"contact.friction": 0.9, "contact.restitution": 0.5, "link.thing.mass": 2},
        )
    )

    def errors(workers, *batches):
        options = ReplayOptions(sim=sim, workers=workers)
        with replaying.Replayer(robot, [rigs.recording(columns)], options) as replayer:
            parts = [rigs.losses(replayer, np.array(x), replayer.segments, STEP) for x in batches]
        return np.concatenate(parts).tolist()

    first, other, again = errors(1, [a], [b], [a])
    assert first == again != other
    for workers in (1, 2):
        assert errors(workers, [a, b, a], [b, a]) == [first, other, first, other, first]


LEG = (
    f'<body pos="0.1 0 0"><joint name="hip" axis="0 1 0" damping="0.3" frictionloss="0.05"/>{ROUND}'
    '<geom type="sphere" size="0.03" pos="0.05 0 -0.1"/></body>'
)
FEET = '<geom name="heel" type="sphere" size="0.04" pos="-0.05 0 -0.08" {}/>'
FLOOR = '<geom name="floor" type="plane" size="0 0 1"/>'
AS_WRITTEN = {
    "defaults": ("", ""),
    "one iteration": (
        '<option iterations="1" ls_iterations="2"><flag eulerdamp="disable"/></option>',
        "",
    ),
    "cone": ('<option cone="elliptic" integrator="implicitfast"/>', 'solref="0.03 0.4"'),
    "a shape that passes through": ("", 'contype="2" conaffinity="2"'),
    "pair": (
        '<contact><pair geom1="heel" geom2="floor" friction=".1 .6" solref=".01 .5"/></contact>',
        'contype="0" conaffinity="0"',
    ),
}


def plain_error(folder, settings, heel, params=None, world=None):
    text = mjcf(FLOOR + (world or free_body(BALL + FEET.format(heel) + LEG)), settings)
    pose, twist = [0, 0, 0.14, *UPRIGHT], [0.5, 0.3, -1, 0, 0, 0]
    motion = Rig(folder, "mujoco", text).run(0.3, pose, twist, params)
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    data.qpos[:7], data.qvel[:6] = pose, twist
    mujoco.mj_step(model, data, len(motion.pose))
    return np.abs(np.r_[motion.pose[-1, 0], motion.position[-1]] - data.qpos).max()


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_mujoco_runs_a_files_contact_as_written(tmp_path, name):
    assert plain_error(tmp_path, *AS_WRITTEN[name]) < 1e-9


def test_links_collide_with_each_other_where_the_file_lets_them(tmp_path):
    other = LEG.replace("hip", "knee").replace('"0.1 0 0"', '"0.16 0 0.01"')
    world = free_body(BALL + LEG + other)
    assert plain_error(tmp_path, "", "", world=world) < 1e-9
    robot = gapmeter.load_robot(rigs.write(tmp_path, "m.xml", mjcf(FLOOR + world)), base="free")
    assert robot.mechanism.touches_itself


@pytest.mark.slow
@pytest.mark.parametrize("file", ["defaults", "pair"])
@pytest.mark.parametrize(
    "params",
    [
        {"engine.mujoco.elliptic_cone": 1},
        {"engine.mujoco.impratio": 100},
        {"engine.mujoco.solver_iterations": 1},
        {"engine.mujoco.implicit_damping": 0},
        {"engine.mujoco.hard_contact": 1},
        {"engine.mujoco.sticking_friction": 1},
        {"contact.friction": 0.3},
        {"contact.stiffness": 1e4},
    ],
    ids=str,
)
def test_a_parameter_still_overrules_the_file(tmp_path, file, params):
    assert plain_error(tmp_path, *AS_WRITTEN[file], params) > 1e-6
