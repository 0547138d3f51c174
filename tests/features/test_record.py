"""`record` on synthetic robots. The drivers for real ones have tests of their own."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gapmeter
from gapmeter.features.record import trial
from gapmeter.recordings.live_log import CUT_SHORT, LiveLog, read_live_log
from gapmeter.recordings.store import write_recording

import rigs
import user_driver
from user_driver import Follower

RATE = 100
# Long, as a busy machine may hold the loop up.
WATCHDOG = 2.0
AFTER = 10
MODEL = """<mujoco><compiler angle="radian"/><worldbody><body>
<joint name="j1" range="-1 1" damping="0.1" actuatorfrcrange="-10 10"/>
<inertial pos="0 0 0" mass="1" diaginertia="0.02 0.02 0.02"/></body></worldbody></mujoco>"""


def make_plan(seconds=0.3, amplitude=0.1):
    stamps = np.arange(round(seconds * RATE) + 1) / RATE
    columns = rigs.constant_log(seconds, kp=10, kd=0.3, target_velocity=0.01)
    return rigs.recording(columns | {"j1.target": amplitude * np.sin(4 * stamps)}, "plan")


@pytest.fixture(autouse=True)
def short_ramps(monkeypatch):
    """Their top speed stays as it is."""
    monkeypatch.setattr(trial, "_RAMP_SECONDS", 0.05)
    monkeypatch.setattr(trial, "_SETTLE_SECONDS", 0.05)


@pytest.fixture
def model(tmp_path):
    return rigs.write(tmp_path, "rotor.xml", MODEL)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def journal(tmp_path):
    def read(*events):
        path = tmp_path / "journal"
        rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        if events:
            return np.array([row[1:] for row in rows if row[0] in events], float).T
        return [row[0] for row in rows]

    return read


@pytest.fixture
def record(model, out, tmp_path):
    def run(driver=Follower, plan=None, robot=model, start=0, **changes):
        options = {"journal": tmp_path / "journal", "start": start}
        usual = {"confirm": True, "watchdog": WATCHDOG, "options": options}
        return gapmeter.record(
            robot, plan or make_plan(), driver=driver, out=out, **usual | changes
        )

    return run


@pytest.fixture
def record_command(model, out, tmp_path):
    def run(driver, *more, seconds=0.4, answer="", **settings):
        write_recording(make_plan(seconds), tmp_path / "plan.h5")
        arguments = [sys.executable, "-m", "gapmeter", "record", model, "plan.h5", "--out", out]
        arguments += ["--driver", f"{user_driver.__file__}:{driver}", "--watchdog", WATCHDOG, *more]
        for name, value in {"journal": "journal", **settings}.items():
            arguments += ["--option", f"{name}={value}"]
        done = subprocess.run(
            list(map(str, arguments)),
            cwd=tmp_path,
            input=answer,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Traceback" not in done.stderr
        return done

    return run


def failing(read=None, write=None):
    """A driver whose `read` or `write` is replaced once the plan is under way."""

    class Failing(Follower):
        def read(self):
            sound = super().read()
            return read(sound) if read and self.played >= AFTER else sound

        def write(self, command):
            return write(command) if write and self.played >= AFTER else super().write(command)

    return Failing


def only_run(out):
    (run,) = gapmeter.load_runs(out)
    return run


@pytest.mark.slow
def test_a_users_class_plays_the_plan_and_the_run_is_stored(record, journal, out):
    recorded = record(conditions={"load": 0.5})
    (result,), run = recorded.trials, only_run(out)
    assert (recorded.fault, result.outcome, run.outcome) == (None, None, None)
    assert list(out.iterdir()) == [out / "plan-001.h5"] == [result.file]
    assert run.conditions == {"load": 0.5}
    assert journal()[0] == "open"
    assert journal()[-3:] == ["ramp", "stop", "close"]

    times, sent = journal("play")
    target, position = run.channels["j1.target"], run.channels["j1.position"]
    assert result.timing.ticks == len(sent) == 31 - result.timing.missed
    assert np.array_equal(target.values, sent)
    assert set(sent) <= set(make_plan().channels["j1.target"].values)
    assert np.array_equal(position.values[1:], sent[:-1])
    # Measured stamps: each command's lies between its reading and the driver's own clock.
    assert (position.time < target.time).all()
    assert (times - target.time).min() > (times[:-1] - position.time[1:]).max()


@pytest.mark.slow
def test_missed_ticks_are_counted_and_the_plan_keeps_to_its_clock(record, out):
    class Stalls(Follower):
        def write(self, command):
            super().write(command)
            time.sleep(0.1 * (self.played == 5 and command.target_velocity.any()))

    timing = record(Stalls, make_plan(1)).trials[0].timing
    assert timing.missed >= 9
    assert timing.ticks + timing.missed == 101
    assert timing.jitter_max >= 0.09
    assert f"{timing.missed} ticks were missed" in only_run(out).notes[0]


@pytest.mark.slow
def test_the_robot_is_ramped_slowly_to_the_start_and_back(record, journal):
    assert record(start=0.4).fault is None
    times, targets = journal("ramp")[:, : journal().index("play") - 1]
    assert (targets[0], targets[-1]) == (0.4, 0)
    assert (np.diff(targets) <= 0).all()
    assert (0.4 - targets <= 0.5 * (times - times[0])).all()
    assert journal("ramp")[1, -1] == pytest.approx(0.4)


def test_a_robot_far_outside_its_range_is_not_moved(record, journal):
    recorded = record(start=2)
    assert "check its zero and its sign" in recorded.fault
    assert (journal(), recorded.trials[0].file) == (["open", "stop", "close"], None)


@pytest.mark.slow
def test_a_slow_first_write_is_no_fault(record, journal):
    class SlowToEngage(Follower):
        quiet_until = None

        def write(self, command):
            if self.quiet_until is None:
                time.sleep(1.3)
                self.quiet_until = time.monotonic() + 0.05
            super().write(command)

        def read(self):
            return None if time.monotonic() < (self.quiet_until or 0) else super().read()

    assert record(SlowToEngage, start=0.1, watchdog=1).fault is None
    times, targets = journal("ramp")[:, : journal().index("play") - 1]
    assert (0.1 - targets <= 0.5 * (times - times[0])).all()


def broken(_):
    raise OSError("the cable is out")


FAULTS = {
    "position of j1 is 1.2": failing(lambda sound: sound._replace(position=[1.2])),
    "speed of j1 is 7": failing(lambda sound: sound._replace(velocity=[7])),
    "next torque of j1": failing(lambda sound: sound._replace(position=[-1], velocity=[-5])),
    "finite numbers": failing(lambda sound: sound._replace(position=[np.nan])),
    "other channels than": failing(lambda sound: sound._replace(others={"j1.heat": 40})),
    "time.monotonic": failing(lambda sound: sound._replace(time=sound.time + 1e9)),
    "OSError: the cable is out": failing(write=broken),
    "must return None or a Command": failing(write=lambda _: 8),
}
SILENCES = {
    "no fresh state": failing(lambda _: None),
    "the driver hung": failing(lambda _: time.sleep(60)),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS | SILENCES)
def test_a_fault_ends_in_a_safe_stop_with_the_data_kept(record, journal, out, fault):
    driver, watchdog = (FAULTS | SILENCES)[fault], 1 if fault in SILENCES else WATCHDOG
    recorded = record(driver, make_plan(4), repeats=2, watchdog=watchdog)
    assert fault in recorded.fault
    assert [result.outcome for result in recorded.trials] == [False]
    assert journal()[-3:] == ["play", "stop", "close"]
    assert fault in SILENCES or journal().count("play") == AFTER
    run = only_run(out)
    assert np.array_equal(run.channels["j1.target"].values, journal("play")[1])
    assert len(run.channels["j1.position"].time) >= AFTER
    assert run.outcome is False
    assert fault in run.notes[0]


def test_robot_toml_tightens_the_limits(record, journal, tmp_path):
    robot = rigs.write(tmp_path, "robot.toml", 'model = "rotor.xml"\n[limits]\nhigh = 0.05\n')
    with pytest.raises(gapmeter.InputError, match=r"in simulation.* j1 passes .* limit of 0.05"):
        record(robot=robot)
    assert journal() == []


@pytest.mark.slow
def test_a_full_disk_ends_in_a_safe_stop_with_the_data_kept(record_command, journal, model, out):
    done = record_command("OnAFullDisk", "--yes", seconds=30, bytes=5000)
    assert done.returncode == 1
    assert "safe stop" in done.stderr
    assert "cannot be written" in done.stderr
    assert journal() == ["open", "stop", "close"]
    assert list(out.iterdir()) == [out / "plan-001.live"]
    assert len(only_run(out).channels["j1.position"].time) > 50
    assert np.isfinite(gapmeter.gap(model, out, workers=1).rmse)


def test_with_no_room_nothing_is_played(record, tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(gapmeter.InputError, match="Make room"):
        record()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_in_a_safe_stop_with_the_data_kept(record_command, journal, out, number):
    done = record_command("Signalled", "--yes", seconds=10, signal=int(number), after=AFTER)
    assert done.returncode == 128 + number
    assert f"safe stop: interrupted by {number.name}" in done.stderr
    assert "plan-001.h5" in done.stdout
    assert journal()[-3:] == ["play", "stop", "close"]
    assert np.array_equal(only_run(out).channels["j1.target"].values, journal("play")[1])


@pytest.mark.slow
def test_a_stop_that_fails_after_a_signal_is_told(record_command):
    done = record_command("Unstoppable", "--yes", seconds=10, signal=2, after=AFTER)
    assert done.returncode == 130
    assert "THE SAFE STOP FAILED (no answer): cut the power" in done.stderr
    assert "safe stop:" not in done.stderr


def test_a_kill_loses_at_most_the_last_half_second(record_command, command, journal, model, out):
    done = record_command("Signalled", "--yes", seconds=30, signal=9, after=130)
    assert done.returncode == -signal.SIGKILL
    run, (times, sent) = only_run(out), journal("play")
    kept = run.channels["j1.target"].values
    assert np.array_equal(kept, sent[: len(kept)])
    assert len(times) - len(kept) <= 0.5 * RATE
    assert run.simulated
    assert CUT_SHORT in run.notes
    measured = command("gap", model, out, "--json")
    assert measured.returncode == 0, measured.stderr
    assert json.loads(measured.stdout)["rmse"] > 0


@pytest.fixture
def live(tmp_path):
    """Twenty rows of four numbers."""
    about = {"simulated": True, "source": "a test", "conditions": {}}
    log = LiveLog(iter([tmp_path / "run.live"]), ["j1.position"], ["j1.target"], about)
    for row in range(20):
        log.append(np.array([(row + 0.1) / RATE, row, (row + 0.5) / RATE, -row]))
    log.close()
    return log.path


@pytest.mark.slow
def test_a_live_log_reads_wherever_it_was_cut(live):
    whole = live.read_bytes()
    header = whole.index(b"\n") + 1
    for size in range(len(whole) + 1):
        live.write_bytes(whole[:size])
        rows = (size - header) // 32
        if rows < 2:
            with pytest.raises(gapmeter.InputError, match=r"run\.live"):
                read_live_log(live)
        else:
            assert read_live_log(live).channels["j1.position"].values.tolist() == [*range(rows)]


def test_zeros_left_by_a_loss_of_power_are_dropped(live):
    live.write_bytes(live.read_bytes() + bytes(4096))
    assert read_live_log(live).channels["j1.target"].values.tolist() == [*range(0, -20, -1)]


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "message"), [("", "or --yes"), ("n\n", "nothing was moved")])
def test_nothing_moves_without_a_yes(record_command, journal, out, answer, message):
    done = record_command("Follower", answer=answer)
    assert done.returncode == 2
    assert "In simulation" in done.stderr
    assert message in done.stderr
    assert (journal(), out.exists()) == ([], False)


def test_the_library_needs_a_confirmation_too(model, out):
    with pytest.raises(gapmeter.InputError, match="not confirmed"):
        gapmeter.record(model, make_plan(), driver="mujoco", out=out)


@pytest.mark.parametrize(
    ("driver", "setting"), [("unitree", "interface"), ("feetech", "port"), ("dynamixel", "port")]
)
def test_there_is_no_default_port_or_interface(record, driver, setting):
    with pytest.raises(gapmeter.InputError, match=f"{setting}: is missing"):
        record(driver, options={})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"driver": "mujoko"}, "Did you mean 'mujoco'"),
        ({"driver": "mujoco", "options": {"parms": "a"}}, "unknown key. Did you mean 'params'"),
        ({"driver": "absent.py:Arm"}, "no such file"),
        ({"driver": f"{user_driver.__file__}:Folower"}, "Did you mean 'Follower'"),
        ({"driver": f"{user_driver.__file__}:Path"}, "no subclass"),
        ({"driver": gapmeter.Driver}, "lacks close, open, read, stop, write"),
        ({"options": {}}, r"KeyError: 'journal' \(.*user_driver.py, line"),
        ({"watchdog": 0.01}, "under two ticks"),
        ({"watchdog": 3}, "too long to be safe"),
        ({"repeats": 0}, "repeats="),
        ({"conditions": {"max_speed": 50}}, "Use max_speed="),
    ],
)
def test_bad_input_is_refused_before_anything_moves(record, journal, changes, message):
    with pytest.raises(gapmeter.InputError, match=message):
        record(**changes)
    assert journal() == []


def test_a_drivers_file_that_raises_is_refused_with_its_line(record, tmp_path):
    path = rigs.write(tmp_path, "arm.py", "import gapmeter\nclass Arm(Driver): pass\n")
    with pytest.raises(gapmeter.InputError, match=r"NameError.*arm.py, line 2"):
        record(f"{path}:Arm")


@pytest.mark.slow
def test_each_repeat_has_a_stop_a_file_and_an_outcome(record, journal, out):
    recorded = record(repeats=3, judge={1: True, 2: False, 3: None}.get)
    assert [result.outcome for result in recorded.trials] == [True, False, None]
    assert [run.outcome for run in gapmeter.load_runs(out)] == [True, False, None]
    assert [e for e in journal() if e not in ("ramp", "play")] == ["open", *["stop"] * 3, "close"]
    record()
    assert sorted(out.iterdir()) == [out / f"plan-00{number}.h5" for number in (1, 2, 3, 4)]


@pytest.mark.slow
@pytest.mark.parametrize(("below", "outcome"), [(0.2, True), (0.05, False)])
def test_a_task_decides_the_outcome(record, out, tmp_path, below, outcome):
    rule = f'[[rule]]\nkind = "always"\nchannel = "j1.position"\nbelow = {below}\n'
    recorded = record(task=rigs.write(tmp_path, "task.toml", rule))
    assert (recorded.fault, recorded.trials[0].outcome) == (None, outcome)
    assert only_run(out).outcome is outcome


@pytest.mark.slow
def test_a_class_counts_as_hardware_unless_it_says_otherwise(record, out):
    record(type("Real", (Follower,), {"is_hardware": gapmeter.Driver.is_hardware}))
    record()
    runs = [run for file in sorted(out.glob("*.h5")) for run in gapmeter.load_runs(file)]
    assert [run.simulated for run in runs] == [False, True]


@pytest.mark.slow
def test_mujoco_stands_in_for_the_robot_and_its_runs_say_so(record, model, out, tmp_path):
    robot = rigs.write(tmp_path, "robot.toml", 'model = "rotor.xml"\n[driver]\nport = "absent"\n')
    hidden = rigs.write(tmp_path, "hidden.toml", '[parameters]\n"joint.j1.damping" = 1.0\n')
    recorded = record("mujoco", make_plan(1, 0.3), robot, options={"params": hidden})
    assert recorded.fault is None
    assert any("[driver]" in note for note in recorded.dry_run.notes)
    assert recorded.trials[0].simulated
    assert only_run(out).simulated
    stock, true = (gapmeter.gap(model, out, params=own, workers=1) for own in (None, hidden))
    assert true.rmse < 0.1 * stock.rmse


def slow_urdf(folder, velocity):
    limit = f'<limit lower="-1" upper="1" effort="10" velocity="{velocity}"/>'
    text = rigs.pendulum(rigs.inertial(z=0), kind="revolute", extra=limit)
    return rigs.write(folder, "slow.urdf", text)


def test_the_dry_run_and_the_guard_keep_to_the_urdfs_speed_limit(record, tmp_path):
    robot = slow_urdf(tmp_path, 1)
    with pytest.raises(gapmeter.InputError, match="j1 passes its speed limit of 1,"):
        record(robot=robot, plan=make_plan(amplitude=0.5))
    racing = failing(read=lambda sound: sound._replace(velocity=np.array([1.5])))
    assert record(racing, robot=robot).fault == "the speed of j1 is 1.5, past its limit of 1"


@pytest.mark.slow
def test_the_ramp_keeps_under_a_low_speed_limit(record, journal, tmp_path):
    record(robot=slow_urdf(tmp_path, 0.2), plan=make_plan(amplitude=0.01), start=0.05)
    times, targets = journal("ramp")
    begun, arrived = np.argmax(targets < 0.045), np.argmax(targets < 0.005)
    assert (targets[begun] - targets[arrived]) / (times[arrived] - times[begun]) < 0.12


@pytest.mark.slow
@pytest.mark.parametrize("lag", [0, 0.15, 1.0])
def test_two_recorders_in_one_folder_each_keep_their_own_trial(record, out, lag):
    both_have_begun = threading.Barrier(2)

    def recorded(load):
        class Late(Follower):
            def write(self, command):
                if not hasattr(self, "has_waited"):
                    self.has_waited = both_have_begun.wait(20)
                    time.sleep(lag * (load - 1))
                super().write(command)

        return record(Late, make_plan(amplitude=0.1 * load), conditions={"load": load})

    with ThreadPoolExecutor(2) as pool:
        results = dict(zip((1, 2), pool.map(recorded, (1, 2)), strict=True))
    assert sorted(path.name for path in out.iterdir()) == ["plan-001.h5", "plan-002.h5"]
    for load, result in results.items():
        (run,) = gapmeter.load_runs(result.trials[0].file)
        assert (result.fault, run.conditions) == (None, {"load": load})
        assert run.channels["j1.target"].values.max() == pytest.approx(0.09 * load, rel=0.2)
