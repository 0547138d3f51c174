"""The assembly example: its weights in a few episodes, and a tiny version of its training."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gapmeter

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples/assembly"
ROBOT, POLICY = EXAMPLE / "robot.toml", f"{EXAMPLE / 'policy.py'}:assemble"


def printed(script, *words):
    command = [sys.executable, EXAMPLE / script, *words]
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


def test_the_planner_looks_only_at_times_and_beats_the_most_likely_state():
    found = json.loads(printed("run.py", "--episodes", 12, "--seed", 3, "--json"))
    planner, hasty, careful = (found[name] for name in ("planner", "most_likely", "always_look"))
    assert hasty["success"] < planner["success"] >= 11 / 12
    assert hasty["looks"] < planner["looks"] < careful["looks"]


def test_only_the_density_test_keeps_it_from_oily_parts():
    words = "--episodes", 3, "--oily", "--json"
    assert json.loads(printed("run.py", *words))["planner"]["declined"] == 1
    trusting = json.loads(printed("run.py", *words, "--no-density-test"))["planner"]
    assert trusting["success"] == 0 and trusting["declined"] < 1


def test_an_object_starts_where_its_conditions_put_it_and_the_key_must_face_the_slot():
    values = {"object.x": [0.003, 0], "object.y": [-0.004, 0], "object.yaw": [0.1, np.pi]}
    [case] = gapmeter.trials(
        ROBOT, POLICY, task=EXAMPLE / "insert.toml", per_trial=values, keep=True
    ).cases
    start = [
        case.trials[0].recording.channels[f"part.{n}"].values[0] for n in ("x", "y", "z", "qz")
    ]
    assert start == pytest.approx([0.003, -0.004, 0.02, np.sin(0.05)])
    assert [trial.success for trial in case.trials] == [True, False]


def test_a_training_writes_weights_that_load(tmp_path):
    printed("train.py", "--out", tmp_path / "new", "--rounds", 1, "--trials", 200)
    skill = gapmeter.Skill.load(tmp_path / "new/insert")
    assert skill.is_trained_at(np.array([[0, 0, 0, 0.6], [0.015, 0, 3, 0.6]])).tolist() == [
        True,
        False,
    ]
