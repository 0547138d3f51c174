"""Unitree's recurrent TorchScript policy for the G1, whose model lacks its meshes."""

import pytest

import gapmeter
from gapmeter.simulators.engines.registry import find_engine

import rigs

FORWARD = {"command.forward": 0.5}
UPRIGHT = '[[rule]]\nkind = "always"\nchannel = "base.z"\nabove = 0.6'


@pytest.fixture(scope="module")
def walk(sets, tmp_path_factory):
    folder, g1 = tmp_path_factory.mktemp("g1"), sets / "g1-policy"
    robot = gapmeter.load_robot(g1 / "robot.toml")
    draft = gapmeter.init_policy(robot, [g1 / "motion.pt", g1 / "g1.yaml"], out=folder / "p.toml")
    task = rigs.write(folder, "t.toml", UPRIGHT)

    def paths(seconds, trials=1, policy=draft.file, conditions=FORWARD, **options):
        options |= {"seconds": seconds, "trials": trials, "conditions": conditions, "keep": True}
        runs = gapmeter.trials(robot, policy, task=task, **options).cases[0].trials
        assert all(run.success for run in runs)
        return [run.recording.channels["base.x"].values.tolist() for run in runs]

    return paths


def test_the_draft_walks_as_far_as_in_plain_mujoco(walk, sets):
    (path,) = walk(10)
    assert path[-1] == pytest.approx(4.586, abs=0.1)
    assert walk(1, policy=sets / "g1-policy/policy.toml") == [path[:51]]


def test_it_walks_in_every_engine(walk, sim):
    if find_engine(sim).is_compiled:
        with pytest.raises(gapmeter.InputError, match="cannot simulate"):
            walk(2, sim=sim)
    else:
        assert walk(1.6, sim=sim)[0][-1] == pytest.approx(0.65, abs=0.15)


def test_a_trial_shares_no_memory_with_its_neighbours(walk):
    conditions = {"command.forward": [0, 0.6], "noise.velocity": 1}
    together = walk(0.5, 18, conditions=conditions)
    assert together[:1] == walk(0.5, 1, conditions=conditions) != together[1:2]
    assert together[:17] == walk(0.5, 17, conditions=conditions)


def test_its_task_judges_stumbles_and_falls_without_the_meshes(sets):
    robot, policy, task = (sets / f"g1-policy/{name}.toml" for name in ("robot", "policy", "walk"))
    options = {"conditions": {"push": 1}, "trials": 4, "workers": 1}
    trials = gapmeter.trials(robot, policy, task=task, **options).cases[0].trials
    assert {run.success for run in trials} == {True, False}
