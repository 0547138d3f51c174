"""Exports are replayed in plain MuJoCo or PyBullet, and compared with what gapmeter simulates."""

import json
import re
import shutil
from dataclasses import replace

import mujoco
import numpy as np
import pybullet
import pytest
from export_rigs import FITTED, ODD_JOINTS, chirp, export, native_replay, own_replay, table

import gapmeter
from gapmeter.simulators.export.event_terms import Range, isaaclab_events

import rigs

TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
ARM = """<!-- Before the root -- with dashes. -->
<mujoco model='arm'>
  <option timestep="0.001" integrator="implicitfast"/>
  <default><general ctrlrange="-0.1 0.1" gear="3"/></default>
  <worldbody>
    <body name="arm">  <!-- the only link -->
      <inertial pos="0 0 -0.2" mass="1"
                diaginertia="0.01 0.01 0.01"/>
      <joint name="j1" axis="0 1 0" range="-170 170" actuatorfrcrange="-2 2"/>
    </body>
  </worldbody>
  <actuator>
    <position name="servo" joint="j1" kp="3"/>
    <velocity name="brake" joint="j1" kv="0.1"/>
  </actuator>
  <sensor><actuatorfrc actuator="brake"/></sensor>
  <keyframe><key name="home" qpos="0.2" ctrl="0.2 0"/></keyframe>
</mujoco>
"""


@pytest.fixture
def client():
    number = pybullet.connect(pybullet.DIRECT)
    yield number
    pybullet.disconnect(number)


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"actuator.*.kp_scale": 1.2, "actuator.*.kd_scale": 0.7, "actuator.*.kp_step": 3.0},
        {"actuator.*.torque_limit": 1.5, "actuator.*.strength": 0.8},
        {"actuator.j1.encoder_offset": 0.05},
        {"link.arm.mass": 1.4, "link.forearm.com_x": 0.03, "link.forearm.stretch_z": 1.3},
    ],
)
def test_mjcf_of_a_urdf_moves_as_gapmeter_does(two_links, tmp_path, more):
    run = chirp()
    result = export(two_links, FITTED | more, "mjcf", tmp_path / "a.xml", [run])
    names, native = native_replay(result.file, run)
    assert native == pytest.approx(own_replay(two_links, FITTED | more, run, names), abs=1e-7)
    assert (result.dropped, result.refitted) == ((), False)
    assert result.train.exported.rmse == pytest.approx(result.train.full.rmse)


def test_mjcf_keeps_its_text_and_its_actuator_gives_way(tmp_path):
    source, run = rigs.write(tmp_path, "arm.xml", ARM), chirp(rigs.pendulum())
    values = FITTED | {"link.arm.mass": 1.2, "actuator.j1.torque_limit": 2.5}
    values["actuator.j1.encoder_offset"] = 0.02
    out = export(source, values, "mjcf", tmp_path / "new/arm.xml", [run], exact_delay=True).file
    gone = [line for line in ARM.splitlines() if line not in out.read_text().splitlines()]
    assert [re.search(r"<(\w+)", line)[1] for line in gone] == [
        *("option", "inertial", "joint", "position", "velocity", "keyframe")
    ]
    model = mujoco.MjModel.from_xml_path(str(out))
    assert [model.actuator(index).name for index in range(model.nu)] == ["servo", "brake"]
    assert model.key("home").ctrl == pytest.approx([0.2 + 3 * 0.02, 0])
    names, native = native_replay(out, run)
    assert native == pytest.approx(own_replay(source, values, run, names), abs=1e-7)


def test_torque_commands_get_a_motor_and_mends_and_gravity_are_carried(tmp_path):
    limit = '<limit lower="-0.01" upper="0.01" effort="9" velocity="9"/>'
    rigs.write(tmp_path, "p.urdf", rigs.pendulum(kind="revolute", extra=limit))
    robot = rigs.write(
        tmp_path,
        "robot.toml",
        'format_version = 1\nmodel = "p.urdf"\ngravity = [1, 0, -5]\n'
        '[parameters]\n"joint.j1.damping" = 0.2\n'
        '[mend]\nunlimited_joints = ["j1"]\n[mend.inertia]\narm = [0.03, 0.03, 0.03]\n',
    )
    run = rigs.recording(rigs.constant_log(1, position=0, velocity=0, feedforward=0.4))
    expected = own_replay(robot, {}, run, ["j1"])
    out = export(robot, {}, "mjcf", tmp_path / "a.xml", [run]).file
    assert native_replay(out, run, "feedforward")[1] == pytest.approx(expected, abs=1e-8)
    model = mujoco.MjModel.from_xml_path(str(export(robot, {}, "urdf", tmp_path / "a.urdf").file))
    assert (model.jnt_limited[0], model.dof_damping[0], model.body_inertia[1, 0]) == (0, 0.2, 0.03)


@pytest.mark.slow
def test_voltage_servo_is_carried(pendulum, tmp_path):
    robot = rigs.write(
        tmp_path, "r.toml", 'format_version = 1\nmodel = "p.urdf"\nmotor = "voltage"'
    )
    servo = {"torque_constant": 1.0, "resistance": 2.0, "duty_gain": 0.5, "supply_voltage": 6.0}
    values = {f"actuator.j1.{name}": value for name, value in servo.items()}
    values["joint.j1.armature"] = 0.02
    run = chirp(rigs.pendulum())
    result = export(robot, values, "mjcf", tmp_path / "a.xml", [run])
    assert (result.dropped, result.actuators["j1"].highest) == ((), 3.0)
    expected = own_replay(robot, values, run, ["j1"])
    assert native_replay(result.file, run)[1] == pytest.approx(expected, abs=1e-7)


def test_a_users_motor_model_is_named_and_replaced_by_its_slopes(pendulum, tmp_path):
    def torque(command, position, velocity, _):
        return np.tanh(2 * command.kp * (command.target - position)) - 0.3 * velocity

    motor = gapmeter.MotorModel("soft", torque)
    result = export(pendulum, {}, "mjcf", tmp_path / "a.xml", motor=motor, kp=5)
    model = mujoco.MjModel.from_xml_path(str(result.file))
    assert (model.actuator_gainprm[0, 0], model.dof_damping[0]) == pytest.approx((10, 0.3))
    assert "soft motor model" in result.dropped[0].what


@pytest.mark.slow
def test_what_is_dropped_is_named_refitted_and_priced(pendulum, tmp_path):
    values = {"joint.j1.armature": 0.02, "joint.j1.load_friction": 0.2}
    commands = [chirp(rigs.pendulum(), all_commands=True, top=top) for top in (3, 4)]
    train, holdout = ([run] for run in gapmeter.replay(pendulum, commands, params=values))
    result = export(pendulum, values, "mjcf", tmp_path / "a.xml", train, holdout)
    assert [item.what for item in result.dropped] == [
        *("load_friction", "the target_velocity command", "the feedforward command")
    ]
    bare = export(pendulum, values, "mjcf", tmp_path / "b.xml", holdout=holdout)
    assert (result.refitted, bare.refitted) == (True, False)
    assert result.holdout.full.rmse < result.holdout.exported.rmse < bare.holdout.exported.rmse
    error = native_replay(result.file, holdout[0])[1] - table(holdout[0], ["j1"], "position")
    assert np.sqrt(np.mean(error**2)) == pytest.approx(result.holdout.exported.rmse, rel=0.01)


def test_gains_that_differ_must_be_named(two_links, tmp_path):
    runs = [chirp(kp=10), chirp(name="stiff", kp=20)]
    with pytest.raises(gapmeter.InputError, match=r"several values of kp for j1 \(10, 20\)"):
        export(two_links, {}, "mjcf", tmp_path / "a.xml", runs)
    with pytest.raises(gapmeter.InputError, match="nothing gives the gains"):
        export(two_links, {}, "mjcf", tmp_path / "a.xml")
    assert not (tmp_path / "a.xml").exists()
    result = export(two_links, {}, "mjcf", tmp_path / "a.xml", runs, kp=15)
    assert any("other gains" in note for note in result.notes)
    biases = mujoco.MjModel.from_xml_path(str(result.file)).actuator_biasprm
    assert biases[:, :3].tolist() == [[0, -15, -0.3]] * 2


def test_mjcf_finds_its_files_from_the_new_place(tmp_path):
    rigs.write(tmp_path, "robot/assets/here.obj", TETRAHEDRON)
    rigs.write(
        tmp_path, "robot/floor.xml", '<mujoco><worldbody><light name="sun"/></worldbody></mujoco>'
    )
    rigs.write(
        tmp_path,
        "robot/arm.xml",
        '<mujoco><compiler meshdir="assets"/><!-- mine -->'
        '<default><default class="lost"><geom type="mesh" mesh="gone"/></default></default>'
        '<asset><mesh file="here.obj"/><mesh file="gone.obj"/>'
        '<texture name="t" type="2d" file="gone.png"/><material name="m" texture="t"/></asset>'
        '<worldbody><body><inertial pos="0 0 -1" mass="1" diaginertia="1 1 1"/><joint/>'
        '<geom type="mesh" mesh="here" material="m"/><geom class="lost"/>'
        "</body></worldbody></mujoco>",
    )
    scene = '<mujoco><include file="arm.xml"/><include file="floor.xml"/></mujoco>'
    source = rigs.write(tmp_path, "robot/scene.xml", scene)
    result = export(source, FITTED, "mjcf", tmp_path / "far/away/a.xml", kp=5, kd=0)
    model, text = mujoco.MjModel.from_xml_path(str(result.file)), result.file.read_text()
    assert (model.nmesh, model.ngeom, model.nlight, model.dof_armature[0]) == (1, 1, 1, 0.02)
    assert "<!-- mine -->" in text and '<include file="../../robot/floor.xml"/>' in text
    assert "gone.obj, gone.png" in result.notes[0]
    assert '<!-- <mesh file="gone.obj"/> -->' in text and '<!-- <geom class="lost"/> -->' in text
    with pytest.raises(gapmeter.InputError, match="is an input"):
        export(source, FITTED, "mjcf", tmp_path / "robot/arm.xml", kp=5, kd=0)


def test_urdf_keeps_its_text_and_finds_its_meshes(tmp_path, client):
    shape = '<visual><geometry><mesh filename="package://kit/meshes/{}.obj"/></geometry></visual>'
    arm = rigs.inertial() + "<!-- mine -->" + shape.format("here") + shape.format("gone")
    source = rigs.write(tmp_path, "kit/urdf/p.urdf", rigs.pendulum(arm, '<gazebo a="1"/>'))
    rigs.write(tmp_path, "kit/meshes/here.obj", TETRAHEDRON)
    result = export(source, FITTED | {"link.arm.mass": 1.5}, "urdf", tmp_path / "far/p.urdf")
    assert [item.what for item in result.dropped] == ["armature", "delay", "torque_bias"]
    assert "package://kit/meshes/gone.obj" in result.notes[0]
    expected = (
        source.read_text()
        .replace("package://kit/meshes/here", "../kit/meshes/here")
        .replace('mass value="1.0"', 'mass value="1.5"')
    )
    added = r"(?s)\n  <!--\n.*?-->|\s*<dynamics .*?/>\s*|<!-- gapmeter export.*\n"
    assert re.sub(added, "", result.file.read_text()) == expected
    rigs.write(tmp_path, "kit/meshes/gone.obj", TETRAHEDRON)  # As on the robot's own computer.
    body = pybullet.loadURDF(str(result.file), physicsClientId=client)
    assert pybullet.getJointInfo(body, 0, client)[6:8] == (0.05, 0.1)
    shapes = pybullet.getVisualShapeData(body, physicsClientId=client)[-2:]
    assert [shape[4][-8:] for shape in shapes] == [b"here.obj", b"gone.obj"]


def test_urdf_names_a_missing_mesh_from_its_new_place(tmp_path):
    shape = '<collision><geometry><mesh filename="meshes/gone.stl"/></geometry></collision>'
    source = rigs.write(tmp_path, "kit/p.urdf", rigs.pendulum(rigs.inertial() + shape))
    out = export(source, {}, "urdf", tmp_path / "far/p.urdf").file
    assert shape.replace("meshes", "../kit/meshes") in out.read_text()


@pytest.mark.parametrize(("to", "suffix"), [("mjcf", "xml"), ("urdf", "urdf")])
def test_a_link_that_is_given_an_inertia_keeps_it_in_the_export(tmp_path, to, suffix):
    bare = '<mujoco><worldbody><body name="arm"><joint name="j1"/></body></worldbody></mujoco>'
    rigs.write(tmp_path, f"p.{suffix}", bare if to == "mjcf" else rigs.pendulum(" "))
    robot = rigs.write(tmp_path, "r.toml", f'model = "p.{suffix}"\n[mend]\nrepair_inertias = true')
    out = export(robot, {}, to, tmp_path / f"new.{suffix}", kp=0, kd=0).file
    assert mujoco.MjModel.from_xml_path(str(out)).body("arm").mass == pytest.approx(1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("moments", rigs.FLAT.values(), ids=rigs.FLAT)
@pytest.mark.parametrize("values", [{}, {"link.arm.com_x": 0.01}])
def test_flat_link_keeps_its_inertia_in_every_export(tmp_path, client, moments, values):
    flags = pybullet.URDF_USE_INERTIA_FROM_FILE
    for number, rpy in enumerate(rigs.TURNS):
        folder, arm = tmp_path / str(number), rigs.inertial(moments=moments, rpy=rpy)
        source = rigs.write(folder, "p.urdf", rigs.pendulum(arm))
        mjcf = export(source, values, "mjcf", folder / "a.xml", kp=1, kd=0).file
        stated = mujoco.MjModel.from_xml_path(str(mjcf)).body("arm").inertia
        assert sorted(stated) == pytest.approx(moments)
        for model in (source, mjcf):
            out = export(model, values, "urdf", folder / f"from{model.suffix}.urdf").file
            body = pybullet.loadURDF(str(out), flags=flags, physicsClientId=client)
            arm = pybullet.getNumJoints(body, client) - 1
            assert sorted(pybullet.getDynamicsInfo(body, arm, client)[2]) == pytest.approx(moments)


@pytest.mark.parametrize("text", ODD_JOINTS.values(), ids=ODD_JOINTS)
def test_joint_that_pybullet_reads_otherwise_is_spelled_out(tmp_path, client, text):
    source = rigs.write(tmp_path, "p.urdf", text)
    out, push = export(source, {}, "urdf", tmp_path / "new.urdf").file, -0.01
    flags = pybullet.URDF_USE_INERTIA_FROM_FILE
    body = pybullet.loadURDF(str(out), useFixedBase=True, flags=flags, physicsClientId=client)
    pybullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
    pybullet.setJointMotorControl2(
        body, 0, pybullet.VELOCITY_CONTROL, force=0, physicsClientId=client
    )
    for _ in range(120):
        pybullet.setJointMotorControl2(
            body, 0, pybullet.TORQUE_CONTROL, force=push, physicsClientId=client
        )
        pybullet.stepSimulation(client)
    travel = push / 0.01 * 0.5**2 / 2
    assert pybullet.getJointState(body, 0, client)[0] == pytest.approx(travel, rel=0.02)


def test_urdf_on_an_undeclared_world_link_loads_in_pybullet(tmp_path, client):
    text = rigs.pendulum(more=rigs.joint("weld", "world", "base", "fixed"))
    out = export(rigs.write(tmp_path, "p.urdf", text), {}, "urdf", tmp_path / "new.urdf").file
    assert pybullet.getNumJoints(pybullet.loadURDF(str(out), physicsClientId=client), client) == 2


def test_meshes_pass_between_the_formats_and_stay_in_place(tmp_path):
    rigs.write(tmp_path, "robot/m.obj", TETRAHEDRON)
    geom = '<geom type="mesh" mesh="m" pos="0.1 0.2 0.3" euler="10 20 30"/>'
    text = ARM.replace("</body>", geom + "</body>")
    text = text.replace(
        "<worldbody>", '<asset><mesh file="m.obj" scale="1 2 3"/></asset><worldbody>'
    )
    source = rigs.write(tmp_path, "robot/arm.xml", text)
    urdf = export(source, {}, "urdf", tmp_path / "a/arm.urdf").file
    back = export(urdf, {}, "mjcf", tmp_path / "b/c/arm.xml", kp=1, kd=0).file
    before, after = (mujoco.MjModel.from_xml_path(str(path)) for path in (source, back))
    assert after.geom_pos[-1] == pytest.approx(before.geom_pos[0])
    assert abs(after.geom_quat[-1] @ before.geom_quat[0]) == pytest.approx(1)


@pytest.mark.slow
def test_a_condition_is_written_where_the_runs_agree_and_else_named(pendulum, tmp_path):
    toml = 'format_version = 1\nmodel = "p.urdf"\n[conditions]\nload = "link.arm.mass"'
    robot, run = rigs.write(tmp_path, "r.toml", toml), chirp(rigs.pendulum())
    light, heavy = (replace(run, name=f"m{mass}", conditions={"load": mass}) for mass in (0.9, 2))
    result = export(robot, {}, "mjcf", tmp_path / "a.xml", [heavy])
    assert (result.dropped, mujoco.MjModel.from_xml_path(str(result.file)).body_mass[-1]) == ((), 2)
    result = export(robot, {}, "mjcf", tmp_path / "a.xml", holdout=[light, heavy])
    assert [item.what for item in result.dropped] == ["condition load"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_urdf_of_an_mjcf_has_its_mass_matrix_in_pybullet(tmp_path, client, seed):
    source = rigs.write(tmp_path, "tree.xml", rigs.random_tree(seed))
    result = export(source, {}, "urdf", tmp_path / "tree.urdf")
    assert {item.what for item in result.dropped} == {"joint spring", "armature"}
    flags = pybullet.URDF_USE_INERTIA_FROM_FILE
    body = pybullet.loadURDF(
        str(result.file), useFixedBase=True, flags=flags, physicsClientId=client
    )
    infos = [
        pybullet.getJointInfo(body, i, client) for i in range(pybullet.getNumJoints(body, client))
    ]
    model = mujoco.MjModel.from_xml_path(str(source))
    order = [model.joint(info[1].decode()).id for info in infos if info[2] != pybullet.JOINT_FIXED]
    model.dof_armature[:], data = 0, mujoco.MjData(model)
    data.qpos[:] = np.linspace(-0.4, 0.4, model.nq)
    mujoco.mj_forward(model, data)
    expected = np.eye(model.nv)
    for row in expected:
        mujoco.mj_mulM(model, data, row, row.copy())
    matrix = pybullet.calculateMassMatrix(body, data.qpos[order].tolist(), physicsClientId=client)
    assert np.array(matrix) == pytest.approx(expected[np.ix_(order, order)], abs=1e-6)


def test_isaac_labs_event_terms_allow_for_how_it_draws():
    ranges = {"contact.friction": Range(0.75, 0.25), "actuator.j.kp_scale": Range(2.0, 2.0)}
    text = isaaclab_events(ranges).text
    # It takes the lesser of the two frictions, and refuses a stiffness factor of 0.
    assert "'static_friction_range': (0.5, 1.0)" in text
    assert "'dynamic_friction_range': (1.0, 1.0)" in text
    assert "'stiffness_distribution_params': (1e-09, 2.0)" in text


def test_command_prints_one_json_object_and_spares_its_inputs(two_links, tmp_path, command):
    rigs.write_csv(tmp_path, "run.csv", rigs.plain_log(rigs.two_links(), seconds=0.5))
    rigs.write(tmp_path, "p.toml", 'format_version = 1\n[parameters]\n"joint.*.damping" = 0.1')
    common = ("export", two_links, "run.csv", "--params", "p.toml", "--to", "urdf", "--out")
    printed = json.loads(command(*common, "new.urdf", "--json").stdout)
    assert printed["train"]["exported"]["rmse"] == pytest.approx(printed["train"]["full"]["rmse"])
    refused = command(*common, two_links)
    assert (refused.returncode, two_links.read_text()) == (2, rigs.two_links())


def test_go2_repeats_holds_in_the_plain_engines(real_data, tmp_path, client):
    robot = gapmeter.load_robot(gapmeter.get_dataset("go2-repeats", tmp_path / "set"))
    train, holdout = (gapmeter.load_runs(tmp_path / "set" / part) for part in ("train", "holdout"))
    rough = {"joint.*.armature": 0.015, "joint.*.damping": 0.05, "joint.*.friction": 0.2}
    rough["actuator.*.delay"] = 0.008
    fit = gapmeter.fit(
        robot, train[0], holdout=holdout, params=rough, search=False, model_choice=False
    )
    result = gapmeter.export(
        robot, train[0], params=fit, to="mjcf", out=tmp_path / "go2.xml", holdout=holdout
    )
    urdf = gapmeter.export(robot, params=fit, to="urdf", out=tmp_path / "go2.urdf").file
    shutil.rmtree(tmp_path / "set")
    errors = []
    for run in holdout:
        names, native = native_replay(result.file, run)
        errors.append(native - table(run, names, "position"))
    rmse = np.sqrt(np.mean(np.concatenate(errors) ** 2))
    assert rmse <= 0.0035
    assert rmse == pytest.approx(result.holdout.exported.rmse, rel=0.05)
    assert pybullet.getNumJoints(pybullet.loadURDF(str(urdf), physicsClientId=client), client) >= 12
    assert result.plain_difference < 1e-6


def test_a_massless_link_weighs_nothing_in_plain_pybullet(tmp_path, client):
    source = rigs.write(tmp_path, "p.urdf", rigs.with_tool())
    out = export(source, {}, "urdf", tmp_path / "out.urdf").file
    body = pybullet.loadURDF(str(out), useFixedBase=True, physicsClientId=client)
    masses = [pybullet.getDynamicsInfo(body, link, client)[0] for link in (0, 1)]
    assert masses == pytest.approx([1, 0], abs=1e-6)


@pytest.mark.parametrize(("to", "name"), [("urdf", "arm.urdf"), ("mjcf", "arm.xml")])
def test_a_mesh_in_a_urdfs_meshdir_is_exported(tmp_path, to, name):
    rigs.write(tmp_path, "parts/a.obj", TETRAHEDRON)
    text = f"""<robot name="r"><mujoco><compiler meshdir="parts"/></mujoco>
      <link name="base">{rigs.inertial()}</link><link name="arm">{rigs.inertial()}
        <collision><geometry><mesh filename="a.obj"/></geometry></collision></link>
      <joint name="j1" type="continuous"><parent link="base"/><child link="arm"/></joint></robot>"""
    out = tmp_path / "out" / name
    result = export(rigs.write(tmp_path, "arm.urdf", text), {}, to, out, kp=1, kd=0.1)
    assert not any("left out" in note for note in result.notes)
    assert "../parts/a.obj" in out.read_text()
    assert gapmeter.load_robot(out, base="free").mechanism.shapes[-1].kind == "hull"
    mujoco.MjModel.from_xml_path(str(out))
