"""Wiring mistakes planted in synthetic logs of a pendulum, which plain MuJoCo makes."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gapmeter
from gapmeter import InputError

import planting
import rigs

LIMITS = '<limit lower="-2" upper="2" effort="30" velocity="30"/>'


@pytest.fixture(scope="module")
def one():
    return rigs.recording(rigs.plain_log(rigs.pendulum(), seconds=10))


@pytest.fixture(scope="module")
def two():
    return rigs.recording(rigs.plain_log(rigs.two_links(), seconds=10, top=1.5))


def found(run, robot=None, **options):
    findings = gapmeter.inspect(run, robot=robot, **options).findings
    return [(finding.kind, *finding.channels) for finding in findings]


def as_log(folder, run):
    """Without the mark of a simulated run, as hardware would log it."""
    time = max((channel.time for channel in run.channels.values()), key=len)
    columns = {"time": time} | {name: channel.values for name, channel in run.channels.items()}
    return rigs.write_csv(folder, "run.csv", columns)


def robot_file(folder, model, log):
    return rigs.write(folder, "robot.toml", f'model = "{model.name}"\n{log}')


@pytest.mark.slow
def test_clean_logs_raise_nothing(one, two, pendulum, two_links):
    assert found(one) == found(one, pendulum) == found(two) == found(two, two_links) == []


@pytest.mark.slow
@given(st.floats(2, 60), st.floats(0.02, 1.5), st.floats(0.6, 12), st.floats(0, 0.5), st.booleans())
@settings(max_examples=25)
def test_no_sound_joint_is_stopped_however_it_resonates_or_rubs(kp, kd, top, friction, pushed):
    log = rigs.plain_log(
        rigs.two_links(), kp=kp, kd=kd, top=top, frictionloss=friction, all_commands=pushed
    )
    assert not [item for item in gapmeter.inspect(rigs.recording(log)).findings if item.stops]


def test_swapped_columns_stop_the_gap_and_the_cure_works(tmp_path, two, two_links):
    log = as_log(tmp_path, planting.swapped(two, "j1", "j2"))
    with pytest.raises(InputError, match=r"j1 follows j2's command.*allow=.swapped"):
        gapmeter.gap(two_links, log)
    assert "j1 follows j2's command" in " ".join(
        gapmeter.gap(two_links, log, allow="swapped").notes
    )
    cure = '[log.channels]\nj1.position = "j2.position"\nj2.position = "j1.position"'
    assert gapmeter.gap(robot_file(tmp_path, two_links, cure), log).delta < 1e-9


@pytest.mark.parametrize("quantities", [("position",), planting.MEASURED])
def test_a_swap_between_soft_joints_on_one_sweep_shows_in_the_loads(two, two_links, quantities):
    run = planting.swapped(two, "j1", "j2", *quantities)
    assert {"swapped", "j1.position", "j2.position"} <= set(found(run, two_links)[0])


def test_degrees_and_percent_stop_the_fit_and_the_cure_works(tmp_path, two):
    limited = (
        rigs.two_links().replace("continuous", "revolute").replace("</joint>", LIMITS + "</joint>")
    )
    model = rigs.write(tmp_path, "limited.urdf", limited)
    run = planting.changed(two, "j1", lambda v, t: v * 57.29577951308232, *planting.ANGLES)
    log = as_log(tmp_path, planting.changed(run, "j2", lambda v, t: 25 * v + 50, *planting.ANGLES))
    first, second = gapmeter.inspect(log, robot=model).findings[:2]
    assert (first.kind, first.channels) == ("units", ("j1.position", "j1.target"))
    assert 'unit = "deg"' in first.cure and "scale = 0.04, offset = -2" in second.cure
    with pytest.raises(InputError, match="limits are -2 to 2 rad"):
        gapmeter.fit(model, log, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    setting = '{ unit = ["deg", ""], scale = [1, 0.04], offset = [0, -2] }'
    cure = f'[log]\njoints = ["j1", "j2"]\ncolumns = {{ position = {setting}, target = {setting} }}'
    assert gapmeter.gap(robot_file(tmp_path, model, cure), log).delta < 1e-9


def test_a_negated_position_is_no_resonance(tmp_path, one, pendulum):
    run = planting.changed(one, "j1", lambda v, t: -v)
    assert found(run) == [("sign", "j1.position")]
    cure = '[log.channels]\n"j1.position" = { scale = -1 }'
    assert gapmeter.gap(robot_file(tmp_path, pendulum, cure), as_log(tmp_path, run)).delta < 1e-9


def test_a_moved_zero_shows_in_the_sag_and_the_cure_works(tmp_path, one, pendulum):
    run = planting.changed(one, "j1", lambda v, t: v + 1.57, *planting.ANGLES)
    (finding,) = gapmeter.inspect(run, robot=pendulum).findings
    assert (finding.kind, finding.channels[0]) == ("offset", "j1.position")
    assert "about -1.6 rad" in finding.message
    robot = robot_file(tmp_path, pendulum, "[log.offsets]\nj1 = -1.57")
    assert gapmeter.gap(robot, as_log(tmp_path, run)).delta < 1e-9


def test_a_flipped_axis_takes_one_sign_for_the_whole_joint(tmp_path, pendulum):
    run = rigs.recording(rigs.plain_log(rigs.pendulum(), all_commands=True))
    signed = (*planting.MEASURED, "target", "target_velocity", "feedforward")
    log = as_log(tmp_path, planting.changed(run, "j1", lambda v, t: -v, *signed))
    read = gapmeter.load_runs(log, robot=robot_file(tmp_path, pendulum, "log.signs.'j*' = -1"))[0]
    for name, channel in run.channels.items():
        assert read.channels[name].values.tolist() == channel.values.tolist()


@pytest.mark.slow
def test_stamps_counted_at_30_hz_of_a_loop_at_22(tmp_path, pendulum):
    columns = rigs.plain_log(rigs.pendulum(), time=np.arange(220) / 22, top=2, step=1 / 1100)
    columns["time"] = np.arange(220) / 30
    log = rigs.write_csv(tmp_path, "bare.csv", rigs.without(columns, "velocity"))
    assert "perfectly even at 30 Hz" in " ".join(gapmeter.gap(pendulum, log).notes)
    log = rigs.write_csv(tmp_path, "run.csv", columns)
    with pytest.raises(InputError, match=r"probably ran at 2[12]\.\d+ Hz"):
        gapmeter.gap(pendulum, log)
    robot = robot_file(tmp_path, pendulum, "log.rate = 22")
    assert gapmeter.gap(robot, log, timestep=1 / 1100).delta < 1e-6


def test_backward_and_repeated_stamps_stay_known_in_a_recording(tmp_path):
    stamps = [0, 0.01, 0.03, 0.02, 0.02, 0.04]
    log = rigs.write_csv(tmp_path, "run.csv", {"time": stamps, "j1.position": np.arange(6.0)})
    backwards, repeats = gapmeter.inspect(gapmeter.import_runs(log, tmp_path / "out")).findings
    assert (backwards.kind, backwards.channels) == ("clock", ("j1.position",))
    assert "backwards in 1 row (line 5)" in backwards.message
    assert "repeats in 1 row (line 6)" in repeats.message


def test_a_clock_that_jumps_back_stops_and_a_stray_stamp_does_not(tmp_path, pendulum):
    columns = rigs.plain_log(rigs.pendulum())
    jumped = columns | {"time": columns["time"] - 5 * (np.arange(201) >= 100)}
    log = rigs.write_csv(tmp_path, "jumped.csv", jumped)
    with pytest.raises(InputError, match=r"jumps back by up to 4.99 s in 1 row \(line 102\)"):
        gapmeter.gap(pendulum, log)
    assert gapmeter.gap(pendulum, log, allow="clock").delta < 1e-9
    columns["time"][150] = 0
    gap = gapmeter.gap(pendulum, rigs.write_csv(tmp_path, "stray.csv", columns), end=1.4)
    assert gap.delta < 1e-9 and "stray time stamp in 1 row (line 152)" in gap.findings[0].message


def test_stale_rows_keep_their_clock_once_their_joint_is_explained():
    slow, fast = np.arange(1000) / 100, np.arange(2000) / 200
    stale = np.sin(3 * slow)
    stale[100:110] = stale[100]
    series = {
        "a.position": (slow, -stale),
        "a.target": (slow, np.sin(3 * slow)),
        "b.position": (fast, np.cos(2 * fast)),
        "b.target": (fast, np.cos(2 * fast + 0.05)),
    }
    run = gapmeter.Recording("run", {name: gapmeter.Channel(*own) for name, own in series.items()})
    assert found(run) == [("sign", "a.position"), ("dropout", "a.position")]


def test_the_other_kinds(one, two, pendulum):
    assert found(planting.restamped(one, 1000)) == [("clock", "j1.position")]
    assert found(planting.without_rows(one, 4, 4.5))[0][:2] == ("dropout", "j1.position")
    assert found(planting.changed(two, "j2", planting.frozen(3))) == [("stuck", "j2.position")]
    late = planting.changed(one, "j1", planting.late(0.12), *planting.MEASURED)
    assert found(late) == [("delay", "j1.position")]
    still = rigs.recording(rigs.constant_log(2, position=0, target=0, kp=10))
    assert found(still, pendulum) == [("unexcited", "j1.position")]
    assert found([still, one], pendulum) == []


def test_a_demand_past_the_models_torque_limit(tmp_path, one):
    weak = rigs.write(tmp_path, "w.urdf", rigs.pendulum(extra='<limit effort="2" velocity="9"/>'))
    assert found(one, weak) == [("saturated", "j1.position", "j1.target")]


def test_a_fault_outside_what_is_scored_only_warns(two, two_links):
    run = planting.changed(two, "j2", planting.frozen(5), *planting.MEASURED)
    assert gapmeter.gap(two_links, run, joints="j1").findings[0].kind == "stuck"
    assert gapmeter.gap(two_links, run, end=4.9).findings == ()
    with pytest.raises(InputError, match="Did you mean 'stuck'"):
        gapmeter.gap(two_links, run, allow="stuk")


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([1e-9, 1, 1e12, 1e200]))
def test_any_numbers_give_findings_and_no_crash(tmp_path_factory, seed, rows, size):
    random = np.random.default_rng(seed)
    channels = {}
    for name in (f"j{n}.{q}" for n in (1, 2) for q in (*planting.MEASURED, "target", "kp")):
        if random.random() < 0.8:
            time = np.cumsum(random.exponential(0.01, random.choice([1, rows, 60])) + 1e-6)
            values = random.normal(0, size, len(time)).round(random.integers(0, 3))
            channels[name] = gapmeter.Channel(time, values * (random.random() < 0.8))
    robot = rigs.write(tmp_path_factory.mktemp("model"), "two.urdf", rigs.two_links())
    findings = gapmeter.inspect(gapmeter.Recording("noise", channels), robot=robot).findings
    assert all(set(finding.channels) <= set(channels) for finding in findings)


def test_the_command_exits_0_with_findings_and_writes_a_page(command, tmp_path, two):
    log = as_log(tmp_path, planting.changed(two, "j2", lambda v, t: -v))
    done = command("inspect", log, "--json", "--report", "log.html")
    finding = json.loads(done.stdout)["findings"][0]
    assert (done.returncode, finding["kind"], finding["channels"]) == (0, "sign", ["j2.position"])
    page = (tmp_path / "log.html").read_text()
    assert finding["message"] in page and "<img" in page
    assert "sign (stops)" in command("inspect", log).stdout


def stopping(run, robot):
    return [item for item in gapmeter.inspect(run, robot=robot).findings if item.stops]


def test_a_soft_joint_that_sags_far_is_sound(pendulum):
    def lean(model):
        model.qpos0[:] = 1.4
        model.body_ipos[-1] = [-0.2, 0, 0]

    log = rigs.plain_log(rigs.pendulum(), seconds=10, top=0.6, kp=1.5, start=-0.7, edit=lean)
    log["j1.position"] -= 1.4 - np.pi / 2
    log["j1.target"] -= 1.4 - np.pi / 2
    assert not stopping(rigs.recording(log), None)
    assert not found(rigs.recording(log), pendulum)


def test_a_joint_that_is_still_on_its_way_is_not_stopped(two_links):
    for seconds in (0.25, 0.5, 1):
        log = rigs.plain_log(rigs.two_links(), seconds=seconds, top=0.6, kp=4, kd=3, start=-1.5)
        assert not stopping(rigs.recording(log), two_links)


def test_targets_far_beyond_the_limits_are_not_another_unit(tmp_path):
    model = rigs.write(tmp_path, "limited.urdf", rigs.pendulum(extra=LIMITS, kind="revolute"))
    log = rigs.plain_log(rigs.pendulum(), seconds=5)
    log["j1.target"] += 9 * np.random.default_rng(0).uniform(-1, 1, len(log["time"]))
    log["j1.position"] *= 2
    log["j1.velocity"] *= 2
    assert not stopping(rigs.recording(log), model)


@pytest.mark.parametrize(("unit", "factor"), [("rev", 1 / (2 * np.pi)), ("mrad", 1000)])
def test_a_position_in_another_unit_gets_that_unit_as_its_cure(one, unit, factor):
    run = planting.changed(one, "j1", lambda v, t: v + 1, *planting.ANGLES)
    worst = stopping(planting.changed(run, "j1", lambda v, t: v * factor), None)[0]
    assert (worst.kind, f'unit = "{unit}"' in worst.cure) == ("units", True)


def test_flipped_joints_are_not_taken_for_swapped_ones(two):
    for joint, centre in (("j1", 1.0), ("j2", -1.6)):
        two = planting.changed(two, joint, lambda v, t, c=centre: v + c, *planting.ANGLES)
        two = planting.changed(two, joint, lambda v, t: -v, *planting.MEASURED)
    assert {item.kind for item in stopping(two, None)} == {"sign"}


def test_inspect_names_the_gains_that_a_replay_would_lack(pendulum):
    run = rigs.recording(rigs.without(rigs.plain_log(rigs.pendulum()), "kp"))
    (note,) = gapmeter.inspect(run, robot=pendulum).runs[0].notes
    assert "has a target but no kp" in note and "kp=" in note
    assert not gapmeter.inspect(run, robot=pendulum, kp=10).runs[0].notes
