"""What a run is stays the same through every format, and the same data counts once."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs

KILLED = Path(__file__).with_name("format_1") / "killed.live"
ROUTES = [(), ("h5",), ("csv",), ("csv", "h5"), ("h5", "csv", "csv")]


def converted(path, route, folder, robot=None):
    for number, to in enumerate(route):
        (path,) = gapmeter.import_runs(path, folder / str(number), to=to, robot=robot)
    return path


@pytest.fixture
def easy(tmp_path):
    rule = '[[rule]]\nkind = "always"\nchannel = "j1.position"\nbelow = 100\n'
    return rigs.write(tmp_path, "easy.toml", rule)


def stopped_in_an_old_file(folder):
    """As the first release stored it: with a note, and no attribute."""
    run = rigs.recording(rigs.plain_log(rigs.pendulum(), seconds=0.5))
    run = replace(run, notes=("ended in a safe stop: interrupted by SIGINT",))
    gapmeter.save_run(run, folder / "old.h5")
    with h5py.File(folder / "old.h5", "r+") as file:
        file.attrs.pop("aborted", None)
    return folder / "old.h5"


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("trial", [lambda _: KILLED, stopped_in_an_old_file])
def test_an_aborted_trial_fails_everywhere(tmp_path, pendulum, easy, trial, route):
    path = converted(trial(tmp_path), route, tmp_path)
    replayed = gapmeter.gap(pendulum, path, task=easy).success
    assert (replayed.real.count, replayed.simulated.count) == (0, 0)
    for judged in (gapmeter.success(path), gapmeter.success(path, robot=pendulum, task=easy)):
        assert [run.success for run in judged.runs] == [False]
        assert "stop" in judged.runs[0].failure or "cut short" in judged.runs[0].failure


def test_a_csv_keeps_the_outcome_and_the_labels_of_a_trial(tmp_path):
    run = rigs.recording(rigs.constant_log(1, position=0))
    run = replace(run, outcome=True, conditions={"policy": "walk, fast", "simulator": "dart"})
    (judged,) = gapmeter.success(converted(run, ["csv"], tmp_path)).runs
    assert (judged.policy, judged.source, judged.success) == ("walk, fast", "dart", True)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("fault", ["jumps back", "stamp repeats", "is in m, but the joint turns"])
def test_a_fault_still_stops_a_replay_after_any_conversion(tmp_path, pendulum, fault, route):
    log = rigs.plain_log(rigs.pendulum())
    if fault == "jumps back":
        log["time"][100:] -= 0.5
    elif fault == "stamp repeats":
        log["time"] = np.round(log["time"] / 0.03) * 0.03
    else:
        log["j1.position [m]"] = log.pop("j1.position")
    path = converted(rigs.write_csv(tmp_path, "run.csv", log), route, tmp_path)
    with pytest.raises(InputError, match=fault):
        gapmeter.gap(pendulum, path)


@pytest.mark.parametrize("route", ROUTES)
def test_a_mapping_is_applied_once(tmp_path, pendulum, route):
    log = rigs.plain_log(rigs.pendulum())
    log["j1.target"] -= log["j1.position"]
    log = {
        name: -v if name[3:] in ("position", "velocity", "target") else v for name, v in log.items()
    }
    log["stamp"] = 1000 * log.pop("time")
    mapping = 'time = { column = "stamp", unit = "ms" }\nsigns.j1 = -1\nrelative_targets = true'
    robot = rigs.write(tmp_path, "robot.toml", f'model = "p.urdf"\n[log]\n{mapping}')
    path = converted(rigs.write_csv(tmp_path, "run.csv", log), route, tmp_path, robot)
    assert gapmeter.gap(robot, path).delta < 0.005
