import pickle
import struct

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError, Parameters
from gapmeter.simulators.kinematics import Loads, mass_and_gravity, point_path
from gapmeter.simulators.loading.meshes import find_mesh
from gapmeter.simulators.parameters.file import read_parameters, write_parameters
from gapmeter.simulators.parameters.layout import ParameterLayout

import rigs

MESH = "package://r/meshes/a.stl"


def load(folder, name, text):
    return gapmeter.load_robot(rigs.write(folder, name, text)).mechanism


def mjcf(body="", rest="", joint=""):
    return (
        f'<mujoco><worldbody><body name="arm"><joint name="j1" axis="0 1 0" {joint}/>'
        + (body or '<inertial pos="0 0 -.2" mass="1" diaginertia=".01 .01 .01"/>')
        + f"</body></worldbody>{rest}</mujoco>"
    )


def write_tetrahedron(path):
    corners = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]) * 0.1
    faces = [corners[list(face)] for face in ((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))]
    body = b"".join(struct.pack("<12fH", 0, 0, 0, *face.ravel(), 0) for face in faces)
    path.parent.mkdir(parents=True)
    path.write_bytes(bytes(80) + struct.pack("<I", 4) + body)


def test_missing_meshes_do_not_stop_a_urdf_and_collision_ones_are_named(tmp_path):
    geometry = f'<geometry><mesh filename="{MESH}"/></geometry>'
    arm = f"{rigs.inertial()}<visual>{geometry}</visual><collision>{geometry}</collision>"
    (note,) = load(tmp_path, "r/urdf/p.urdf", rigs.pendulum(arm)).notes
    assert "link arm" in note and MESH in note and str(tmp_path) not in note
    heavy = rigs.pendulum(arm).replace('"base"/>', f'"base">{rigs.inertial()}</link>', 1)
    with pytest.raises(InputError) as error:
        gapmeter.load_robot(rigs.write(tmp_path, "r/urdf/p.urdf", heavy), base="free")
    assert str(tmp_path / "r" / "meshes" / "a.stl") in str(error.value)
    write_tetrahedron(tmp_path / "r/meshes/a.stl")
    assert load(tmp_path, "r/urdf/p.urdf", rigs.pendulum(arm)).notes == ()


def test_packages_are_found_on_the_ros_path(tmp_path, monkeypatch):
    write_tetrahedron(tmp_path / "far/away/r/meshes/a.stl")
    assert find_mesh(MESH, tmp_path) is None
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "far/away"))
    assert find_mesh(MESH, tmp_path) == tmp_path / "far/away/r/meshes/a.stl"


def test_only_a_visual_cover_on_a_link_with_its_own_inertia_may_be_missing(tmp_path):
    def covered(settings):
        cover = f'<body name="cover"><geom type="mesh" mesh="a" {settings}/></body>'
        inertial = '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
        return mjcf(inertial + cover, '<asset><mesh name="a" file="a.stl"/></asset>')

    visual = 'contype="0" conaffinity="0"'
    assert "adds no mass to: cover" in load(tmp_path, "m.xml", covered(visual)).notes[0]
    for settings in ("", f'{visual} mass="0.2"'):
        with pytest.raises(InputError, match="link cover: takes its mass from mesh"):
            load(tmp_path, "m.xml", covered(settings))


def test_a_mesh_that_gives_mass_is_needed(tmp_path):
    text = mjcf('<geom type="mesh" mesh="a"/>', f'<asset><mesh name="a" file="{MESH}"/></asset>')
    with pytest.raises(InputError, match=r"link arm: takes its mass from mesh .*searched"):
        load(tmp_path, "r/xml/p.xml", text)
    write_tetrahedron(tmp_path / "r/meshes/a.stl")
    mass = load(tmp_path, "r/xml/p.xml", text).links[0].inertial.mass
    assert mass == pytest.approx(1000 * 0.1**3 / 6)


def test_missing_looks_do_not_stop_an_mjcf(tmp_path):
    assets = (
        '<asset><mesh file="gone.obj"/><texture name="t" type="2d" file="gone.png"/>'
        '<material name="m" texture="t"/></asset>'
    )
    body = '<geom size=".1" mass="2"/><geom type="mesh" mesh="gone" material="m" density="0"/>'
    assert load(tmp_path, "p.xml", mjcf(body, assets)).links[0].inertial.mass == 2


def test_fixed_links_keep_their_names_and_masses(tmp_path):
    mechanism = load(tmp_path, "p.urdf", rigs.with_tool(rigs.inertial(0.5, 0)))
    masses = {link.name: link.inertial.mass for link in mechanism.links}
    assert masses == {"base": 0, "arm": 1, "tool": 0.5}
    assert "link.tool.mass" in ParameterLayout(mechanism).index
    assert pickle.loads(pickle.dumps(mechanism)).joint_names == ("j1",)


@pytest.mark.parametrize("seed", range(4))
def test_kinematics_mass_matrix_and_gravity_match_mujoco(tmp_path, seed):
    text = rigs.random_tree(seed)
    mechanism, model = load(tmp_path, "t.xml", text), mujoco.MjModel.from_xml_string(text)
    data, expected = mujoco.MjData(model), np.zeros((model.nv, model.nv))
    data.qpos[:] = np.random.default_rng(seed).uniform(-1, 1, model.nq)
    mujoco.mj_forward(model, data)
    mujoco.mj_fullM(model, data, expected)
    matrix, gravity = mass_and_gravity(
        mechanism, data.qpos[None], [link.inertial for link in mechanism.links]
    )
    assert matrix[0] + np.diag(model.dof_armature) == pytest.approx(expected, abs=1e-10)
    assert gravity[0] == pytest.approx(-data.qfrc_bias, abs=1e-10)
    for name, frame in mechanism.frames.items():
        center = point_path(mechanism, frame, model.body(name).ipos, data.qpos[None])[0]
        assert center == pytest.approx(data.body(name).xipos, abs=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_gravity_under_a_turned_zero_needs_no_new_poses(tmp_path, seed):
    mechanism = load(tmp_path, "t.xml", rigs.random_tree(seed))
    inertials, count = [link.inertial for link in mechanism.links], len(mechanism.joints)
    poses = np.random.default_rng(seed).uniform(-1, 1, (3, count))
    for hinge in (index for index, joint in enumerate(mechanism.joints) if not joint.slides):
        a, b, c = Loads(mechanism, poses, inertials).gravity_if_turned(hinge, range(count))
        turned = Loads(mechanism, poses + np.eye(count)[hinge], inertials).gravity
        assert a + b * np.cos(1) + c * np.sin(1) == pytest.approx(turned.T, abs=1e-10)


def test_actuators_give_limits_gains_and_geared_armature(tmp_path):
    motor = '<motor joint="j1" gear="10" ctrlrange="-1 2" armature=".001" damping=".002"/>'
    text = mjcf(rest=f"<actuator>{motor}</actuator>", joint='armature=".05"')
    (joint,) = load(tmp_path, "m.xml", text).joints
    assert (joint.drive.lowest_torque, joint.drive.highest_torque) == (-10, 20)
    model = mujoco.MjModel.from_xml_string(text)
    data, matrix = mujoco.MjData(model), np.zeros((1, 1))
    data.qvel[:] = 1
    mujoco.mj_forward(model, data)
    mujoco.mj_fullM(model, data, matrix)
    assert joint.armature + rigs.INERTIA == pytest.approx(matrix[0, 0])
    assert joint.damping == pytest.approx(-data.qfrc_passive[0])

    servo = '<actuator><position joint="j1" kp="7" kv="0.2" forcerange="-3 3"/></actuator>'
    drive = load(tmp_path, "s.xml", mjcf(rest=servo)).joints[0].drive
    assert (drive.kp, drive.kd, drive.highest_torque) == (7, 0.2, 3)


def test_a_free_joint_needs_the_base_stated(tmp_path):
    text = mjcf().replace(
        "<worldbody>", '<worldbody><body name="trunk"><freejoint/><geom size="1"/>'
    )
    path = rigs.write(tmp_path, "free.xml", text.replace("</worldbody>", "</body></worldbody>"))
    log = rigs.recording(rigs.plain_log(rigs.pendulum(), step=0.002))
    with pytest.raises(InputError, match=r'trunk has a free joint.*base="fixed"'):
        gapmeter.gap(path, log)
    assert "height is from its lowest point" in " ".join(gapmeter.gap(path, log, base="free").notes)
    assert gapmeter.gap(path, log, base="fixed").delta < 1e-9


def test_what_pybullet_cannot_hold_is_refused_by_name(tmp_path):
    text = rigs.two_links().replace(
        '<axis xyz="0 1 0"/></joint></robot>',
        '<axis xyz="0 1 0"/><mimic joint="j1"/></joint></robot>',
    )
    log = rigs.recording(rigs.constant_log(0.1, position=0))
    with pytest.raises(InputError, match=r"mimic joints.*\(j2\).*pybullet"):
        gapmeter.gap(rigs.write(tmp_path, "m.urdf", text), log, sim="pybullet")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            rigs.pendulum(rigs.inertial(moments=(0.01, 0.01, 0.1))),
            "link arm: no rigid body has the moments of inertia 0.01, 0.01, 0.1",
        ),
        (rigs.pendulum(" "), "arm.*Give that link"),
        (rigs.pendulum()[:-20], "not valid XML.*line 1"),
        ("<sdf/>", "starts with <sdf>"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><robot/>', "entities"),
        ('<robot xmlns:xacro="http://ros.org/wiki/xacro"><xacro:leg/></robot>', "xacro"),
        ("<mujoco/>", "no hinge or slider"),
    ],
)
def test_bad_models_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, "bad.xml", text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [rigs.pendulum(), mjcf()], ids=["urdf", "mjcf"])
def test_models_load_however_they_are_encoded(tmp_path, text, encoding):
    path = tmp_path / "p.xml"
    path.write_text(f'\n<?xml version="1.0"?><!-- a -- b -->{text}', encoding)
    assert gapmeter.load_robot(path).mechanism.joint_names == ("j1",)


def test_robot_file_gives_gains_and_gravity(tmp_path, two_links):
    def upside_down(model):
        model.opt.gravity[2] = 9.81

    text = (
        'model = "two.urdf"\ngravity = [0, 0, 9.81]\n[gains]\nkd = 0.3\nkp = { "*" = 1, "j?" = 10 }'
    )
    log = rigs.without(rigs.plain_log(rigs.two_links(), edit=upside_down), "kp", "kd")
    assert gapmeter.gap(rigs.write(tmp_path, "robot.toml", text), rigs.recording(log)).delta < 1e-7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modle = "p.urdf"', "modle: unknown key. Did you mean 'model'"),
        ('model = "gone.urdf"', "model: there is no file"),
        ('model = "p.urdf"\nbase = "hung"', "base: 'hung' is not known"),
        ('model = "p.urdf"\n[log]\njoints = ["j11"]', "no joint 'j11'. Did you mean 'j1'"),
        ('model = "p.urdf"\n[gains]\nkp = "10"', "gains.kp: '10' is not a number"),
        ('model = "p.urdf"\nformat_version = 2', "Upgrade"),
        ('model = "p.urdf', "not valid TOML"),
    ],
)
def test_bad_robot_files_name_the_key(tmp_path, pendulum, text, message):
    with pytest.raises(InputError, match=message):
        gapmeter.load_robot(rigs.write(tmp_path, "robot.toml", text))


def test_parameter_files_round_trip_and_may_be_written_loosely(tmp_path):
    parameters = Parameters({"joint.j1.damping": 0.1 + 0.2, 'link.a "b".mass': 2.0}, 0.002)
    write_parameters(parameters, tmp_path / "p.toml")
    assert read_parameters(tmp_path / "p.toml") == parameters
    for text in ("joint.j1.damping = 1", '"joint.j1.damping" = 1', "[joint.j1]\ndamping = 1.0"):
        assert read_parameters(rigs.write(tmp_path, "p.toml", text)).values == {
            "joint.j1.damping": 1
        }


def test_exact_names_win_over_globs(two_links):
    layout = ParameterLayout(gapmeter.load_robot(two_links).mechanism)
    vector = layout.resolve(Parameters({"joint.j1.damping": 1, "joint.*.damping": 2}))
    assert layout.unpack(vector[None])["damping"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"joint.j1.dampng": 1}, "Did you mean 'joint.j1.damping'"),
        ({"joint.j1.damping": -1}, "outside"),
        ({"actuator.j1.delay": 23}, "outside 0 to 2 s"),
        ({"joint.j1.armature": float("nan")}, "outside"),
        ({"link.arm.mass": 0}, "no mass to move"),
    ],
)
def test_unphysical_parameters_are_refused(pendulum, values, message):
    with pytest.raises(InputError, match=message):
        ParameterLayout(gapmeter.load_robot(pendulum).mechanism).resolve(Parameters(values))
