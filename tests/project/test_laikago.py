"""The Laikago example: its clips, its search, and a tiny version of its study."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np
import pybullet_data
import pytest

import gapmeter

import clips
from imitation import Design, Imitator, Reference
from laikago_model import JOINTS, write_robot
from random_search import search
from training import TIMESTEP, Recipe, train, write_tasks

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/laikago"


def toes_in_the_world(clip):
    """By plain MuJoCo, on the package's own model."""
    spec = mujoco.MjSpec.from_file(f"{pybullet_data.getDataPath()}/laikago/laikago_toes_zup.urdf")
    spec.compiler.fusestatic = False
    model, toes = spec.compile(), []
    data = mujoco.MjData(model)
    for angles, position, turn in zip(clip.angles, clip.position, clip.orientation, strict=True):
        for name, angle in zip(JOINTS, angles, strict=True):
            data.joint(name).qpos = angle
        mujoco.mj_kinematics(model, data)
        own = [data.body(f"toe{leg}").xpos for leg in ("FR", "FL", "RR", "RL")]
        toes.append(position + turn.apply(own))
    return np.array(toes)


@pytest.mark.parametrize(("gait", "partner"), [("trot", 3), ("pace", 2)])
def test_a_generated_gait_pairs_its_legs_and_its_standing_toes_stay_put(tmp_path, gait, partner):
    clips.write_clip(clips.generated(gait), tmp_path / "clip.txt")
    assert json.loads((tmp_path / "clip.txt").read_text())["Frames"][0][3:7] == [0.5] * 4
    toes = toes_in_the_world(clips.read_clip(tmp_path / "clip.txt"))
    stands = toes[..., 2] < 0.0301
    assert stands[:, 0].tolist() == stands[:, partner].tolist() != stands[:, 1].tolist()
    assert np.abs(np.diff(toes, axis=0)[stands[1:] & stands[:-1]]).max() < 1e-3


def test_a_published_clip_puts_its_toes_on_the_ground(sets):
    toes = toes_in_the_world(clips.read_clip(sets / "dog-clips/turn.txt"))
    assert np.median(toes[..., 2].min(axis=1)) == pytest.approx(0.026, abs=0.005)


def test_a_clip_of_another_layout_is_refused():
    with pytest.raises(gapmeter.InputError, match="19 numbers"):
        clips.read_clip(Path(pybullet_data.getDataPath(), "data/motions/laikago_walk.txt"))


def test_the_search_finds_the_top_of_a_bowl():
    top = np.linspace(-1, 1, 10)

    def evaluate(weights, directions, _):
        return -np.array([((weights + s * directions - top) ** 2).sum(axis=1) for s in (1, -1)])

    assert search(evaluate, np.zeros(10), 200, 8, 0.05, seed=0) == pytest.approx(top, abs=0.05)


def test_training_teaches_it_to_trot(tmp_path):
    robot, reference = write_robot(tmp_path), Reference(clips.generated("trot"))
    task = write_tasks(tmp_path, reference, 4)
    weights = train(tmp_path, reference, Recipe(), rounds=20, seed=0)[0]
    policies = [Imitator(reference, Design(), own).policy() for own in (0 * weights, weights)]
    before, after = gapmeter.trials(robot, policies, task=task, trials=10, timestep=TIMESTEP).cases
    assert before.count <= 1 and after.count >= 7


def test_the_tiny_study_runs_every_arm(tmp_path):
    command = [sys.executable, EXAMPLE / "study.py", "--tiny", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Sim-to-sim")
    assert len((tmp_path / "results.md").read_text().splitlines()) == 2 + 6


def test_it_uses_only_the_public_api():
    nodes = [
        node for file in EXAMPLE.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))
    ]
    modules = [getattr(node, "module", None) or getattr(node, "name", "") for node in nodes]
    assert not [name for name in modules if str(name).startswith("gapmeter.")]
    used = {
        n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "gapmeter"
    }
    assert {"trials", "adapt", "randomize"} <= used <= set(gapmeter.__all__)
