"""The Barkour example: its weights on the course, and a tiny version of each training."""

import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np
import pytest

import gapmeter
from gapmeter.features.barkour.scene import write_scene

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples/barkour"
BASE = [f"base.{part}" for part in ("x", "y", "z", "qw", "qx", "qy", "qz")]


def plain_course(folder):
    write_scene(folder / "course.xml")
    spec = mujoco.MjSpec.from_file(str(folder / "course.xml"))
    spec.attach(
        mujoco.MjSpec.from_file(str(EXAMPLE / "go1.xml")),
        frame=spec.worldbody.add_frame(),
        prefix="",
    )
    return spec.compile()


def touches_board(model, run):
    """By plain MuJoCo's collisions, of every shape."""
    data, board = mujoco.MjData(model), model.geom("board").id
    names = BASE + [f"{model.joint(joint).name}.position" for joint in range(1, model.njnt)]
    for data.qpos[:] in np.column_stack([run.channels[name].values for name in names]):
        mujoco.mj_fwdPosition(model, data)
        if board in data.contact.geom:
            return True
    return False


@pytest.mark.filterwarnings("ignore:Attach")
@pytest.mark.parametrize("policy", ["specialists", "transformer"])
def test_the_weights_clear_the_course_within_the_motors_limits(tmp_path, policy):
    result = gapmeter.barkour_run(EXAMPLE / "robot.toml", EXAMPLE / f"{policy}.toml", trials=4)
    [case], model = result.cases, plain_course(tmp_path)
    cleared = [
        trial for trial in case.trials if all(x.done for x in trial.result.obstacles.values())
    ]
    assert len(cleared) >= 2
    assert min(trial.result.score for trial in cleared) > 0.8
    for trial in cleared:
        assert not touches_board(model, trial.recording)
        for name, channel in trial.recording.channels.items():
            if name.endswith(".effort"):
                assert abs(channel.values).max() <= (35.55 if "calf" in name else 23.7) + 1e-9


def test_the_model_has_the_mass_and_legs_of_menageries(real_data):
    ours = gapmeter.load_robot(EXAMPLE / "robot.toml").mechanism
    theirs = gapmeter.load_robot(real_data / "models/unitree_go1/go1.xml", base="fixed").mechanism
    masses = [sum(link.inertial.mass for link in own.links) for own in (ours, theirs)]
    assert masses[0] == pytest.approx(masses[1], abs=0.01)
    for joint, other in zip(ours.joints, theirs.joints, strict=True):
        assert (joint.name, joint.limits) == (other.name, other.limits)
        assert joint.drive.torque_limit == other.drive.torque_limit
        assert joint.anchor == pytest.approx(other.anchor, abs=0.006)


def test_the_weights_are_under_two_megabytes():
    assert 0 < sum(file.stat().st_size for file in (EXAMPLE / "weights").iterdir()) < 2e6


def test_each_training_writes_a_network_that_its_description_fits(tmp_path, real_data):
    def run(program, *arguments):
        command = [
            sys.executable,
            EXAMPLE / program,
            *map(str, arguments),
            "--out",
            tmp_path / "weights",
        ]
        subprocess.run(command, check=True, capture_output=True)

    for skill in ("walk", "jump"):
        run("train.py", skill, "--lanes", 4, "--steps", 1)
    run("distill.py", "--weights", EXAMPLE / "weights", "--rounds", 1, "--runs", 1, "--steps", 20)
    for name in ("walk.toml", "jump.toml", "route.toml", "transformer.toml"):
        (tmp_path / name).write_bytes((EXAMPLE / name).read_bytes())
    for name in ("walk", "jump", "transformer"):
        assert gapmeter.load_policy(tmp_path / f"{name}.toml").name == name
