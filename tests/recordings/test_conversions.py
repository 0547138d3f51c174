"""What a run is stays the same through every format, and the same data counts once."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs

KILLED = Path(__file__).parents[1] / "format_1" / "killed.live"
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def noisy_log(seed, seconds=1.0):
    log = rigs.plain_log(rigs.pendulum(), seconds=seconds, damping=0.1)
    log["j1.position"] += np.random.default_rng(seed).normal(0, 1e-4, len(log["time"]))
    return log


@pytest.fixture
def five(tmp_path):
    for seed in range(5):
        rigs.write_csv(tmp_path / "five", f"{seed}.csv", noisy_log(seed))
    return tmp_path / "five"


def test_logs_and_their_recordings_in_one_folder_count_once(five, pendulum, easy):
    assert gapmeter.import_runs(five, five) == gapmeter.import_runs(five, five)
    assert [run.name for run in gapmeter.gap(pendulum, five).runs] == list("01234")
    assert len(gapmeter.success(five, robot=pendulum, task=easy).runs) == 5


def in_single_precision(folder, log):
    np.savez(folder / "copy.npz", **{name: np.float32(values) for name, values in log.items()})
    return folder / "copy.npz"


def with_four_decimals(folder, log):
    return rigs.write_csv(folder, "copy.csv", {name: v.round(4) for name, v in log.items()})


def in_degrees_and_later(folder, log):
    log["j1.position [deg]"] = np.degrees(log.pop("j1.position")).round(2)
    return rigs.write_csv(
        folder, "copy.csv", rigs.without(log, "velocity") | {"time": log["time"] + 9}
    )


@pytest.mark.slow
@pytest.mark.parametrize("save", [in_single_precision, with_four_decimals, in_degrees_and_later])
def test_a_rounded_copy_counts_once_and_is_never_trained_on(tmp_path, five, pendulum, save):
    copy = save(tmp_path, noisy_log(3))
    runs = gapmeter.load_runs([copy, five])
    assert len(runs) == 5 and all("j1.velocity" in run.channels for run in runs)
    fit = gapmeter.fit(pendulum, five, holdout=copy, free="*damping", max_evaluations=5, workers=1)
    assert [run.name for run in fit.train.after.runs] == list("0124")


@pytest.mark.slow
def test_repeats_on_a_coarse_encoder_are_no_copies():
    logs = [noisy_log(seed) for seed in range(30)]
    for log in logs:
        log["j1.position"] = np.round(log["j1.position"] / 0.0015) * 0.0015
    distinct = {log["j1.position"].tobytes() for log in logs}
    assert len(gapmeter.load_runs(map(rigs.recording, logs))) == len(distinct) > 25


def test_a_holdout_that_was_cut_from_a_train_run_is_cut_out_of_it(pendulum):
    log = noisy_log(0, seconds=3)
    whole = rigs.recording(log, "whole")
    piece = rigs.recording({name: v[100:200].round(5) for name, v in log.items()}, "piece")
    options = {"free": "*damping", "max_evaluations": 5, "workers": 1}
    fit = gapmeter.fit(pendulum, whole, holdout=piece, **options)
    assert [run.name for run in fit.train.after.runs] == ["whole (from 0 s)", "whole (from 2 s)"]
    assert fit.train.after.horizon == pytest.approx(1)
    with pytest.raises(InputError, match="holds every run"):
        gapmeter.fit(pendulum, piece, holdout=whole, **options)


@pytest.mark.parametrize("order", [1, -1])
def test_what_a_train_run_shares_with_the_holdout_is_cut_off_it(pendulum, order):
    log = noisy_log(0, seconds=6)
    parts = (slice(0, 400), slice(200, 600))[::order]
    train, holdout = (rigs.recording({name: v[rows] for name, v in log.items()}) for rows in parts)
    fit = gapmeter.fit(pendulum, train, holdout=holdout, free="*damping", max_evaluations=5)
    assert fit.train.after.horizon == pytest.approx(2, abs=0.02)


def test_a_copy_that_lost_a_fault_does_not_hide_it(tmp_path, pendulum):
    log = noisy_log(0)
    rigs.write_csv(tmp_path / "runs", "a.csv", log)
    log["time"][50:] -= 0.3
    rigs.write_csv(tmp_path / "runs", "b.csv", log)
    with pytest.raises(InputError, match="jumps back"):
        gapmeter.gap(pendulum, tmp_path / "runs")


def test_a_copy_that_lost_an_abort_does_not_make_a_success(pendulum, easy):
    run = replace(rigs.recording(noisy_log(0)), simulated=False)
    runs = [replace(run, name="copy"), replace(run, aborted="too hot")]
    (judged,) = gapmeter.success(runs, robot=pendulum, task=easy).runs
    assert (judged.success, judged.failure) == (False, "too hot")


def test_a_folders_text_logs_are_read_and_what_is_passed_over_is_named(five, pendulum, easy):
    rigs.write_csv(five, "5.txt", noisy_log(5))
    rigs.write_csv(five / "day 2", "6.csv", noisy_log(6))
    rigs.write(five, "heat.log", "time,celsius\n0,20\n1,21\n")
    rigs.write(five, "notes.txt", "The second time, it shook.")
    for result in (gapmeter.gap(pendulum, five), gapmeter.success(five, robot=pendulum, task=easy)):
        assert len(result.runs) == 6
        assert any(note.endswith("day 2/, heat.log, notes.txt") for note in result.notes)


def test_trials_of_a_still_robot_differ_by_their_stamps():
    log, random = rigs.constant_log(1, position=0.3), np.random.default_rng(0)
    logs = [log | {"time": log["time"] + random.uniform(0, 1e-4, 101)} for _ in range(3)]
    assert len(gapmeter.load_runs(map(rigs.recording, logs * 2))) == 3


def test_cutting_off_the_row_that_names_a_fault_does_not_hide_it(tmp_path, pendulum):
    log = noisy_log(0)
    log["time"][50:] -= 0.3
    path = converted(rigs.write_csv(tmp_path, "a.csv", log), ["csv"], tmp_path)
    header, _, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *rows]))
    with pytest.raises(InputError, match=r"run\.details.*original log"):
        gapmeter.gap(pendulum, path)
