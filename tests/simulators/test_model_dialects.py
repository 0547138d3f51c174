"""Models unlike those of the data sets mean what the URDF standard and plain MuJoCo say."""

import mujoco
import numpy as np
import pybullet
import pytest
from test_models import load, mjcf, write_tetrahedron

import gapmeter
from gapmeter import InputError, Parameters
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.engines.registry import find_engine

import rigs

FLOOR = '<geom name="floor" type="plane" size="0 0 1" {}/>'
TILE = '<geom name="tile" type="box" size=".1 .1 .05" {}/>'
NO_MASKS = 'contype="0" conaffinity="0"'
VALUES = Parameters({"joint.j1.friction": 0.1, "joint.j1.damping": 5.0}, rigs.STEP)


def scene(head="", world="", tile=""):
    body = f'<body name="thing"><freejoint/>{TILE.format(tile)}</body>'
    return f"<mujoco>{head}<worldbody>{world}{body}</worldbody></mujoco>"


def floating(folder, text, more=""):
    rigs.write(folder, "m.xml", text)
    return gapmeter.load_robot(rigs.write(folder, "r.toml", f'model="m.xml"\nbase="free"\n{more}'))


def slide(robot, height=0.05, **values):
    """In MuJoCo: the friction that slows a tile thrown along the floor, and its last height."""
    engine, nothing = find_engine("mujoco")(robot.mechanism), np.zeros((1, 0))
    lane = robot.layout.unpack(robot.layout.resolve(Parameters(values))[None])
    commands = Commands(*np.zeros((len(Commands._fields), 300, 1, 0)))
    start = Bodies(np.array([[[0, 0, height, 1, 0, 0, 0]]]), np.array([[[1.0, 0, 0, 0, 0, 0]]]))
    engine.reset(lane, nothing, nothing, commands, rigs.STEP, start)
    motion = engine.advance(commands)
    x, _, z = motion.pose[-1, 0, 0, :3]
    return 2 * (0.3 - x) / (9.81 * 0.3**2), z


def default(geom):
    return f"<default><geom {geom}/></default>"


@pytest.mark.parametrize(
    ("text", "friction"),
    [
        (scene(default(f'{NO_MASKS} friction=".3"'), tile='contype="1"'), 0.3),
        (
            scene(
                default('pos="0 0 -1" euler="20 0 0" friction=".3"'),
                tile='pos="0 0 0" euler="0 0 0"',
            ),
            0.3,
        ),
        (
            scene(
                default(f'{NO_MASKS} condim="1"')
                + '<contact><pair geom1="tile" geom2="floor" friction=".3 .3"/></contact>',
                FLOOR.format(""),
            ),
            0.3,
        ),
        (
            scene(
                '<contact><pair geom1="tile" geom2="floor" friction=".3 .3"/>'
                '<pair geom1="tile" geom2="post" condim="1"/></contact>',
                FLOOR.format("") + '<geom name="post" size=".1" pos="-5 0 0"/>',
            ),
            0.3,
        ),
        (scene('<option fricmix="min"/>', FLOOR.format(""), 'friction=".3"'), 0.3),
        (scene('<option fricmix="geometric"/>', FLOOR.format(""), 'friction=".09"'), 0.3),
        (scene('<option o_friction=".3 .3"><flag override="enable"/></option>'), 0.3),
        (scene('<size memory="3K"/>' + default('friction=".3"')), 0.3),
    ],
    ids=["masks", "placement", "pair", "two pairs", "min", "geometric", "override", "memory"],
)
def test_a_tile_stays_on_its_floor_with_the_files_friction_or_a_stated_one(
    tmp_path, text, friction
):
    robot = floating(tmp_path, text)
    assert robot.mechanism.contact_friction == pytest.approx(friction)
    assert slide(robot) == pytest.approx((friction, 0.05), abs=0.02)
    assert slide(robot, **{"contact.friction": 0.1}) == pytest.approx((0.1, 0.05), abs=0.02)


def test_a_plane_in_a_fixed_body_is_the_models_floor(tmp_path):
    floor = FLOOR.format('friction=".1"')
    text = scene(world=f'<body pos="0 0 -1">{floor}</body>', tile='friction=".3"')
    robot = floating(tmp_path, text)
    assert robot.mechanism.contact_friction == 0.3
    assert slide(robot, -0.95) == pytest.approx((0.3, -0.95), abs=0.02)
    shapes = floating(tmp_path, text, 'scene="floor"').mechanism.shapes
    assert [shape.position[2] for shape in shapes if shape.kind == "plane"] == [0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (scene(world=FLOOR.format('surfacevel="1 0 0 0 0 0"')), r"moving surfaces \(floor\)"),
        (scene(tile='adhesion="2"'), r"adhesive shapes \(tile\)"),
        (
            scene(
                world='<flexcomp name="rope" count="3 1 1" spacing=".1 .1 .1" dim="1">'
                '<edge stiffness="100"/></flexcomp>'
            ),
            "flexes",
        ),
        (scene('<option integrator="discrete"><flag ipc="enable"/></option>'), "IPC"),
        (
            scene('<contact><pair geom1="tile" geom2="flor"/></contact>', FLOOR.format("")),
            "'floor'",
        ),
    ],
    ids=["belt", "glue", "rope", "ipc", "misspelt pair"],
)
def test_what_another_engine_would_drop_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        find_engine("pybullet")(floating(tmp_path, text).mechanism)


@pytest.mark.parametrize(
    ("option", "actuators", "kp", "limit"),
    [
        (
            '<option actuatorgroupdisable="1"/>',
            '<position joint="j1" kp="7" forcerange="-3 3"/><position joint="j1" group="1"/>',
            7,
            3,
        ),
        (
            '<option><flag clampctrl="disable"/></option>',
            '<motor joint="j1" ctrlrange="-1 1"/>',
            None,
            np.inf,
        ),
        ("", '<general joint="j1" dyntype="integrator" ctrlrange="-1 1"/>', None, np.inf),
    ],
)
def test_only_gains_and_limits_that_act_are_read(tmp_path, option, actuators, kp, limit):
    text = mjcf(rest=f"{option}<actuator>{actuators}</actuator>")
    drive = load(tmp_path, "m.xml", text).joints[0].drive
    assert (drive.kp, drive.torque_limit) == (kp, limit)


def test_an_actuators_nonlinear_damping_acts_as_in_mujoco(tmp_path):
    text = mjcf(rest='<actuator><motor joint="j1" damping="0.1 0.2"/></actuator>')
    run = rigs.recording(rigs.plain_log(text))
    assert gapmeter.gap(rigs.write(tmp_path, "m.xml", text), run, timestep=rigs.STEP).delta < 1e-9


def test_meshes_are_found_and_sized_as_mujoco_does(tmp_path):
    def urdf(reference, compiler=""):
        shape = f'<collision><geometry><mesh filename="{reference}"/></geometry></collision>'
        link = f'<link name="a">{rigs.inertial()}{shape}</link>'
        return f'<robot name="r"><mujoco><compiler {compiler}/></mujoco>{link}</robot>'

    def holding(head, inside='<geom type="mesh" mesh="a"/>'):
        body = f'<body name="b"><freejoint/>{inside}</body>'
        return f"<mujoco>{head}<worldbody>{body}</worldbody></mujoco>"

    write_tetrahedron(tmp_path / "parts/a.stl")
    hand = holding('<asset><mesh file="a.stl"/></asset>').replace("<freejoint/>", "")
    rigs.write(tmp_path, "parts/hand.xml", hand)
    rigs.write(tmp_path, "table.urdf", urdf("parts/a.stl"))
    stripped = 'meshdir="parts" strippath="true"'
    for text, more in [
        (urdf("a.stl", 'meshdir="parts"'), ""),
        (urdf("package://gone/a.stl", stripped), ""),
        (holding(f'<compiler {stripped}/><asset><mesh file="gone/a.stl"/></asset>'), ""),
        (
            holding(
                '<asset><model name="hand" file="parts/hand.xml"/></asset>',
                '<attach model="hand" body="b" prefix="hand/"/>',
            ),
            "",
        ),
        (scene('<default><mesh scale=".001 .001 .001"/></default>'), 'scene="table.urdf"'),
    ]:
        (hull,) = (s for s in floating(tmp_path, text, more).mechanism.shapes if s.kind == "hull")
        assert np.ptp(hull.corners(), axis=0) == pytest.approx([0.1] * 3)


def pushed_in_mujoco(folder, text):
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    drive = gapmeter.apply_parameters(model, rigs.write(folder, "m.xml", text), VALUES, data=data)
    for _ in range(50):
        drive.command(feedforward=0.5)
        mujoco.mj_step(model, data)
    return data.qpos[0]


@pytest.mark.parametrize(
    "rest",
    [
        *(
            f'<option><flag {flag}="disable"/></option>'
            for flag in ("eulerdamp", "frictionloss", "constraint", "damper")
        ),
        '<actuator><dcmotor joint="j1" resistance="1" motorconst="1" inductance="1"/></actuator>',
    ],
)
def test_applied_parameters_act_whatever_the_models_flags_and_motors(tmp_path, rest):
    expected = pushed_in_mujoco(tmp_path, mjcf())
    assert pushed_in_mujoco(tmp_path, mjcf(rest=rest)) == pytest.approx(expected, rel=1e-9)


def test_an_applied_torque_lasts_a_whole_step_of_pybullet(tmp_path, pendulum):
    client = pybullet.connect(pybullet.DIRECT)
    pybullet.setPhysicsEngineParameter(numSubSteps=4, physicsClientId=client)
    body = pybullet.loadURDF(str(pendulum), useFixedBase=True, physicsClientId=client)
    drive = gapmeter.apply_parameters(body, pendulum, VALUES, client=client)
    for _ in range(50):
        drive.command(feedforward=0.5)
        pybullet.stepSimulation(client)
    position = pybullet.getJointState(body, 0, client)[0]
    pybullet.disconnect(client)
    assert position == pytest.approx(pushed_in_mujoco(tmp_path, mjcf()), rel=1e-3)


def test_shapes_stay_put_and_collide_when_an_applied_centre_of_mass_moves(tmp_path):
    ends = '<geom size=".05" pos="0 0 -.2"/><geom size=".05" pos=".3 0 0"/>'
    arm = '<inertial pos="0 0 -.2" mass="1" diaginertia=".03 .02 .015"/>' + ends
    post = '<geom size=".05" pos="0 0 -.29"/><geom size=".05" pos=".39 0 0"/>'
    text = mjcf(arm).replace("<worldbody>", f'<worldbody><body name="post">{post}</body>')
    model = mujoco.MjModel.from_xml_string(text)
    data, values = mujoco.MjData(model), {"link.arm.com_y": 0.5, "link.arm.shear_xz": 0.2}
    gapmeter.apply_parameters(model, rigs.write(tmp_path, "m.xml", text), values, data=data)
    mujoco.mj_forward(model, data)
    assert data.contact.dist == pytest.approx([-0.01, -0.01])


@pytest.mark.parametrize(
    ("sound", "faulty"),
    [
        ('<mass value="1"/>', '<mass value="heavy"/>'),
        ('<axis xyz="0 1 0"/>', '<axis xyz="0 1"/>'),
        ('<child link="arm"/>', '<child link="leg"/>'),
        ("</joint>", "</link>"),
    ],
)
def test_an_error_in_a_urdf_cites_the_users_own_line(tmp_path, sound, faulty):
    text = """

<!-- Made by
     an exporter. -->
<?xml version="1.0"?>
<robot name="r"
       xmlns:xacro="http://www.ros.org/wiki/xacro">
  <material name="grey">
    <color rgba="1 1 1 1"/>
  </material>
  <link name="base"/>
  <link name="arm">
    <visual>
      <geometry><box size="1 1 1"/></geometry>
    </visual>
    <inertial>
      <inertia ixx="1" iyy="1" izz="1"
               ixy="0" ixz="0" iyz="0"/>
      <mass value="1"/>
    </inertial>
  </link>
  <joint name="j" type="continuous">
    <parent link="base"/>
    <child link="arm"/>
    <axis xyz="0 1 0"/>
  </joint>
</robot>"""
    assert gapmeter.load_robot(rigs.write(tmp_path, "sound.urdf", text))
    line = text[: text.index(sound)].count("\n") + 1
    with pytest.raises(gapmeter.InputError, match=rf"line {line}\b"):
        gapmeter.load_robot(rigs.write(tmp_path, "faulty.urdf", text.replace(sound, faulty)))


def test_an_error_in_an_mjcf_counts_the_blank_lines_before_it(tmp_path):
    text = '\n\n<?xml version="1.0"?>\n<mujoco>\n<worldbody><body pos="up"/></worldbody></mujoco>'
    with pytest.raises(gapmeter.InputError, match=r"line 5\b"):
        gapmeter.load_robot(rigs.write(tmp_path, "faulty.xml", text))
