"""Locked joints, against plain MuJoCo on models that are written without them."""

import os
from pathlib import Path

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError
from gapmeter.simulators.kinematics import frame_poses

from rigs import plain_log, random_tree, recording, write

ENGINES = ("mujoco", "compiled", "pybullet", "dart", "physx")


def link(name, joint, inside="", pos="0 0 -0.3", more=""):
    return (
        f'<body name="{name}" pos="{pos}" {more}>{joint}<inertial pos="0.03 0 -0.1" mass="0.5" '
        f'diaginertia="0.004 0.005 0.003"/>{inside}</body>'
    )


def hinge(name, more=""):
    return f'<joint name="{name}" axis="0 1 0" armature="0.01" {more}/>'


def arm(hand, rest=""):
    body = link("upper", hinge("j1"), link("fore", hinge("j2"), hand), "0 0 0")
    head = '<compiler angle="radian"/><option timestep="0.001"/>'
    return f"<mujoco>{head}<worldbody>{body}</worldbody>{rest}</mujoco>"


GRIPPER = arm(
    link("left", hinge("f1", 'range="-1 1"')) + link("right", hinge("f2")),
    '<tendon><fixed name="split"><joint joint="f1" coef="1"/><joint joint="f2" coef="-1"/></fixed>'
    '</tendon><equality><joint joint1="f2" joint2="f1" polycoef="0.1 -1 0 0 0"/></equality>'
    '<actuator><position name="grip" tendon="split" kp="5"/><position joint="j1" kp="9" kv="1"/>'
    '<position joint="j2" kp="8" kv="1"/></actuator>',
)
WELDED = arm(link("left", "", more='euler="0 0.6 0"') + link("right", "", more='euler="0 -0.5 0"'))


def robot(folder, text, model=GRIPPER):
    write(folder, "model.xml", model)
    return write(folder, "robot.toml", f'model = "model.xml"\n{text}')


@pytest.fixture(scope="module")
def log():
    return plain_log(WELDED, seconds=1.0)


@pytest.mark.parametrize("sim", ENGINES)
def test_a_locked_gripper_moves_as_a_welded_one(tmp_path, log, sim):
    still = np.ones_like(log["time"])
    columns = log | {"f1.position": 0.6 * still, "F1.target": 0 * still, "grip.target": still}
    gap = gapmeter.gap(robot(tmp_path, "lock = { f1 = 0.6 }"), [recording(columns)], sim=sim)
    assert list(gap.joints) == ["j1", "j2"]
    assert gap.delta < 1e-4
    assert [note for note in gap.notes if "f1" in note or "f2" in note or "grip" in note] == [
        "tied to a locked joint, so locked too: f2"
    ]


def test_a_log_that_contradicts_the_lock_gets_a_note(tmp_path, log):
    columns = log | {"f1.position": 0.6 + 0 * log["time"], "f2.position": log["time"]}
    gap = gapmeter.gap(robot(tmp_path, 'lock = "f*"'), [recording(columns)])
    assert gap.delta > 1e-3
    assert any("f1 is locked at 0 rad" in note and "stands at 0.6" in note for note in gap.notes)
    assert any("f2 is locked at 0.1 rad" in note and "moves from" in note for note in gap.notes)


@pytest.mark.parametrize("seed", range(4))
def test_links_stand_where_the_whole_model_has_them(tmp_path, seed):
    """Bodies with two joints, anchors off the origin, references, and a <frame>."""
    text = random_tree(seed).replace("<worldbody>", '<worldbody><frame pos="1 0 0" euler="1 2 0">')
    text = text.replace("</worldbody>", "</frame></worldbody>")
    model, random = mujoco.MjModel.from_xml_string(text), np.random.default_rng(seed)
    data = mujoco.MjData(model)
    data.qpos[:] = random.uniform(-1, 1, model.nq)
    mujoco.mj_kinematics(model, data)
    table = "".join(f"{model.joint(j).name} = {data.qpos[j]}\n" for j in range(1, model.nq, 2))
    mechanism = gapmeter.load_robot(robot(tmp_path, f"[lock]\n{table}", text)).mechanism
    for name, frame in mechanism.frames.items():
        position, axes = frame_poses(mechanism, frame, data.qpos[None, ::2])
        assert position[0] == pytest.approx(data.body(name).xpos)
        assert axes.ravel() == pytest.approx(data.body(name).xmat)


LOOP = arm(
    link("crank", hinge("a"), link("coupler", hinge("b"), pos="0 0 -0.1"))
    + link("rocker", hinge("c"), pos="0.1 0 -0.3"),
    '<equality><connect body1="coupler" body2="rocker" anchor="0.1 0 0"/></equality>'
    '<actuator><motor joint="a"/></actuator>',
)


def test_a_loop_is_locked_whole_and_closed(tmp_path):
    mechanism = gapmeter.load_robot(robot(tmp_path, "lock.a = 0.7", LOOP)).mechanism
    assert mechanism.locked.positions == pytest.approx({"a": 0.7, "b": -0.7, "c": 0.7})
    assert not (mechanism.features or mechanism.actuators)


@pytest.mark.parametrize(
    ("text", "model", "words"),
    [
        ('lock = "finger"', GRIPPER, "matches no joint"),
        ("lock.f1 = 40", GRIPPER, "outside the range of f1"),
        ('lock = ["j*", "f1"]', GRIPPER, "leaves no joint"),
        ('lock = "f1"\nfollow = "f2"', GRIPPER, "is locked"),
        (
            'lock = "f1"\nparameters."joint.f*.damping" = 1',
            GRIPPER,
            "belongs to f1, which is locked",
        ),
        ("lock.c = 0.3", LOOP, "a loop ties c to a, b"),
        ('lock = "f1"', GRIPPER.replace('joint1="f2"', 'active="false" joint1="f2"'), "a tendon"),
        (
            'lock = "j2"\n[[transmission]]\njoints = ["j1", "j2"]\nratios = [[1, 1], [1, -1]]\n'
            'control = "motor"',
            GRIPPER,
            "its motor drives j1 too",
        ),
    ],
)
def test_bad_locks(tmp_path, text, model, words):
    with pytest.raises(InputError, match=words):
        gapmeter.load_robot(robot(tmp_path, text, model))


def test_other_tables_may_name_a_locked_joint(tmp_path):
    text = (
        'lock = "f1"\ngains.kp = { j1 = 3, f1 = 2 }\nweights.f2 = 3\nlimits.speed = { "f*" = 1 }\n'
        'like_joints.all = ["j1", "f1"]\nlog.joints = ["j1", "j2", "f1"]\n[[transmission]]\n'
        'joints = ["j2", "f1"]\nratios = [[5, 2], [0, 7]]\nkd = 1\ntorque_limit = 1'
    )
    loaded = gapmeter.load_robot(robot(tmp_path, text))
    assert (loaded.kp, loaded.kd, loaded.weights) == ({"j1": 3}, {"j2": 25}, {})
    assert loaded.mechanism.motor_ratios.tolist() == [[0, 5]]


def test_an_export_keeps_the_joints_unlocked(tmp_path, log):
    toml, out = robot(tmp_path, "lock.f1 = 0.6"), tmp_path / "out.xml"
    params = {"joint.*.damping": 0.25, "link.left.mass": 0.7, "link.left.com_x": 0.05}
    result = gapmeter.export(toml, [recording(log)], params=params, to="mjcf", out=out)
    model, stock = mujoco.MjModel.from_xml_path(str(out)), mujoco.MjModel.from_xml_string(GRIPPER)
    assert result.plain_difference < 1e-4
    assert model.dof_damping.tolist() == [0.25, 0.25, 0, 0]
    assert (model.neq, model.ntendon, model.nu) == (1, 1, 3)
    assert model.body_quat == pytest.approx(stock.body_quat)
    assert model.body("left").ipos == pytest.approx([0.05, 0, -0.1])
    assert model.actuator_biasprm[:, 1].tolist() == [-5, -10, -10]
    assert not model.opt.disableactuator


@pytest.mark.slow
@pytest.mark.skipif("GAPMETER_DATA" not in os.environ, reason="needs the public models")
@pytest.mark.parametrize("sim", ENGINES[1:])
def test_a_panda_with_its_gripper_locked_runs_in_every_engine(tmp_path, sim):
    model = Path(os.environ["GAPMETER_DATA"], "menagerie/franka_emika_panda/panda.xml")
    toml = write(tmp_path, "robot.toml", f'model = "{model}"\nlock.finger_joint1 = 0.04')
    time, columns = np.arange(31) / 100, {}
    for number, home in enumerate([0, 0, 0, -1.57, 0, 1.57, -0.78], 1):
        columns[f"joint{number}.position"] = home + 0 * time
        columns[f"joint{number}.target"] = home + 0.2 * time
    (run,) = gapmeter.replay(toml, [recording(columns | {"time": time})], timestep=2e-4)
    assert gapmeter.gap(toml, [run], sim=sim, timestep=2e-4).delta < 1e-3
