"""The Laikago example: its clips, its reward, its networks, and tiny runs of its two programs."""

import ast
import json
import sys
from pathlib import Path

import mujoco
import numpy as np
import pybullet_data
import pytest
import torch

import gapmeter

import clips
import imitate
import rigs
import study
import synthetic_dog
from imitation import FIRM, reward
from judging import mean_tracking, run_trials, standing_still
from laikago_model import JOINTS, write_robot
from latent import Networks
from reference import reference_of
from training import HAND_SET, Recipe, train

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
def test_a_generated_gait_pairs_its_legs_and_its_standing_toes_stay_put(gait, partner):
    toes = toes_in_the_world(clips.generated(gait, 1))
    stands = toes[..., 2] < 0.0301
    assert stands[:, 0].tolist() == stands[:, partner].tolist() != stands[:, 1].tolist()
    assert np.abs(np.diff(toes, axis=0)[stands[1:] & stands[:-1]]).max() < 1e-3


def test_a_published_clip_puts_its_toes_on_the_ground(sets):
    toes = toes_in_the_world(clips.read_clip(sets / "dog-clips/turn.txt"))
    assert np.median(toes[..., 2].min(axis=1)) == pytest.approx(0.026, abs=0.005)


def test_a_clip_of_another_layout_is_refused():
    with pytest.raises(gapmeter.InputError, match="19 numbers"):
        clips.read_clip(Path(pybullet_data.getDataPath(), "data/motions/laikago_walk.txt"))


def test_a_retargeted_clip_is_read_as_it_was_made(tmp_path):
    capture, out = rigs.write(tmp_path, "dog.bvh", synthetic_dog.bvh()), tmp_path / "clip.json"
    made = gapmeter.retarget(write_robot(tmp_path), capture, end=0.5, out=out)
    assert toes_in_the_world(clips.read_clip(out)) == pytest.approx(made.targets, abs=1e-4)
    out.write_text(json.dumps(json.loads(out.read_text()) | {"Joints": list("abcdefghijkl")}))
    with pytest.raises(gapmeter.InputError, match="another robot"):
        clips.read_clip(out)


def test_the_reward_is_one_on_the_clip_and_falls_as_stated():
    now = reference_of(clips.generated("trot", 1))
    pose, twist = np.c_[now.position, now.quaternion], np.c_[now.velocity, now.spin]
    state = gapmeter.State(now.angles, now.speeds, pose[:, None], twist[:, None])
    lag = np.zeros((len(pose), 2))
    assert reward(state, now, lag) == pytest.approx(1)
    standing = state._replace(twist=0 * state.twist)  # The clip moves at 0.8 m/s.
    assert reward(standing, now, lag) == pytest.approx(0.8 + 0.2 * np.exp(-2 * 0.8**2))


def test_standing_still_stays_up_but_is_left_behind(tmp_path):
    reference = reference_of(clips.generated("trot", 3))
    pose = reference.angles[0]
    still = gapmeter.Policy(lambda s: 0 * s.position + pose, 50, "still", JOINTS, pose, 400, 4)
    runs = run_trials(write_robot(tmp_path), still, reference, trials=2)
    own = mean_tracking(runs, reference)
    assert own.stayed_up == 1 and own.earned < 0.5
    assert own.path == pytest.approx(0.8 * 1.2 / 3**0.5, rel=0.15)
    assert standing_still(reference).path == pytest.approx(0.8 * 1.2 / 3**0.5, rel=0.01)


def test_the_bottleneck_is_the_divergence_from_a_standard_normal():
    torch.manual_seed(0)
    networks, observation = Networks(20, 8, has_latent=True), torch.randn(5, 20)
    mean, spread = networks.encode(observation)
    own, prior = torch.distributions.Normal(mean, spread.exp()), torch.distributions.Normal(0, 1)
    expected = torch.distributions.kl_divergence(own, prior).sum(dim=1)
    assert torch.allclose(networks.divergence(observation), expected, atol=1e-5)


def test_training_moves_the_encoder_and_keeps_it(tmp_path):
    robot, references = write_robot(tmp_path), [reference_of(clips.generated("trot", 2))]
    recipe = Recipe(FIRM, ranges=HAND_SET, has_latent=True)

    def encoder(steps, name):
        network = train(robot, references, recipe, steps, tmp_path / name, lanes=2)
        return network.mlp_extractor.encoder[0].weight

    before, after = encoder(0, "a.pt"), encoder(1, "a.pt")
    assert not torch.equal(before, after) and torch.equal(after, encoder(1, "a.pt"))


def test_imitate_trains_judges_and_draws(tmp_path, monkeypatch, capsys):
    capture, clip = rigs.write(tmp_path, "dog.bvh", synthetic_dog.bvh()), tmp_path / "walk.json"
    gapmeter.retarget(write_robot(tmp_path), capture, end=0.6, out=clip)
    words = [clip, "--out", tmp_path, "--steps", 1, "--lanes", 2, "--trials", 2]
    monkeypatch.setattr(sys, "argv", ["imitate.py", *map(str, words)])
    imitate.main()
    assert "| walk | 0.6 | " in capsys.readouterr().out and (tmp_path / "walk.png").exists()


def test_the_tiny_study_adapts_and_fits(tmp_path, monkeypatch, capsys):
    words = ["--tiny", "--seeds", "1", "--only", "latent", "fitted", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["study.py", *words])
    study.main()
    rows = [line.split(" | ")[0][2:] for line in capsys.readouterr().out.splitlines()]
    assert {"latent", "adapted", "fitted", "adaptation"} <= set(rows)


def test_the_interval_over_seeds_is_students():
    # With two degrees of freedom, t is 4.303.
    assert study.over_seeds(np.array([0.4, 0.5, 0.6]), ".3f") == "0.500 (0.252 to 0.748)"


def test_it_uses_only_the_public_api():
    nodes = [
        node for file in EXAMPLE.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))
    ]
    modules = [getattr(node, "module", None) or getattr(node, "name", "") for node in nodes]
    assert not [name for name in modules if str(name).startswith("gapmeter.")]
    used = {
        n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "gapmeter"
    }
    assert {"trials", "adapt", "randomize", "learn"} <= used <= set(gapmeter.__all__)
