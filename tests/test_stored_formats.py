"""Files of format version 1, which must open whole in every later version. Never rewrite them."""

import shutil
from pathlib import Path

import gapmeter

STORED = Path(__file__).with_name("format_1")


def test_a_recording_opens_whole():
    [run] = gapmeter.load_runs(STORED / "swing.h5")
    assert (run.name, run.outcome, run.simulated) == ("swing", True, True)
    assert (run.source, run.notes) == ("plain MuJoCo", ("a note",))
    assert run.conditions == {"load": 0.5, "rig": "bench"}
    assert sorted(run.channels) == ["j1.position", "j1.target", "j1.velocity"]
    assert (run.channels["j1.position"].values[0], run.channels["j1.target"].time[-1]) == (0.1, 1)


def test_a_robot_and_its_parameters_replay_the_run_that_plain_mujoco_made():
    files = STORED / "robot.toml", STORED / "swing.h5"
    assert gapmeter.gap(*files, params=STORED / "params.toml").delta < 1e-9
    assert gapmeter.gap(*files).delta > 0.01


def test_a_search_goes_on(tmp_path):
    adapter = gapmeter.Adapter.resume(shutil.copy(STORED / "search.toml", tmp_path))
    stored = adapter.result()
    assert [trial.score for trial in stored.trials] == [0.1, 0.7]
    assert adapter.ask() == stored.pending
