"""Wiring mistakes planted in the real Go2 and SO-101 logs."""

import re

import numpy as np
import pytest

import gapmeter

import other_sets
import planting
import rigs
import sound_logs

GRAVE = {"swapped", "sign", "units", "stuck"}
# A set, one of its runs, and the joint to plant in.
CASES = {
    "go2": ("go2-chirps", "train/chirp_9.0hz_p25d1.5_h0.30t0.35c0.60.h5", "FL_thigh_joint"),
    "so101": ("so101", "train/random_waypoints.h5", "shoulder_pan"),
}


def named(run, robot):
    findings = gapmeter.inspect(run, robot=robot).findings
    return {(finding.kind, name) for finding in findings for name in finding.channels}


@pytest.fixture(scope="module", params=CASES)
def case(request, sets):
    name, file, joint = CASES[request.param]
    robot = gapmeter.load_robot(sets / name / "robot.toml")
    run = gapmeter.load_runs(sets / name / file)[0]
    return run, robot, joint, named(run, robot)


@pytest.mark.parametrize(
    "name", ["go2-chirps", "go2-repeats", "so101", "sts3032", "double-pendulum"]
)
def test_the_clean_logs_raise_nothing_grave(sets, name):
    runs = [sets / name / "train", sets / name / "holdout"]
    findings = gapmeter.inspect(runs, robot=sets / name / "robot.toml").findings
    assert not [item for item in findings if item.stops or item.kind in {*GRAVE, "offset"}]


def test_each_fault_is_named_and_nothing_else(case):
    run, robot, joint, clean = case
    for fault, (kind, change, quantities) in planting.ONE_JOINT.items():
        if f"{joint}.{quantities[0]}" in run.channels:
            new = named(planting.changed(run, joint, change, *quantities), robot) - clean
            assert (kind, f"{joint}.{quantities[0]}") in new, fault
            assert {(k, name.split(".")[0]) for k, name in new} == {(kind, joint)}, fault


def test_clock_faults_and_holes(case):
    run, robot, _, _ = case
    for factor in (22 / 30, 1000):
        worst = gapmeter.inspect(planting.restamped(run, factor), robot=robot).findings[0]
        assert (worst.kind, worst.stops) == ("clock", True)
    holed = gapmeter.inspect(planting.without_rows(run, 5, 5.5), robot=robot).findings
    assert any(item.kind == "dropout" and "1 hole in time" in item.message for item in holed)
    for name in planting.joints(run):
        run = planting.changed(run, name, planting.frozen(4, 4.4), *planting.MEASURED)
    stale = gapmeter.inspect(run, robot=robot).findings
    assert any(
        item.kind == "dropout" and re.search("for up to 0.[34]", item.message) for item in stale
    )
    assert not GRAVE & {item.kind for item in stale}


@pytest.mark.parametrize(
    ("which", "first", "second"),
    [
        ("go2", "FL_hip_joint", "FL_thigh_joint"),
        ("go2", "FL_hip_joint", "FR_hip_joint"),  # mirrored commands
        ("go2", "FL_thigh_joint", "RL_thigh_joint"),  # one centre, opposite phases
        ("go2", "FL_calf_joint", "FR_calf_joint"),  # the very same command
        ("so101", "shoulder_lift", "elbow_flex"),
        ("so101", "wrist_flex", "wrist_roll"),
    ],
)
def test_swaps_are_found_also_on_one_sweep(sets, which, first, second):
    run = gapmeter.load_runs(sets / CASES[which][0] / CASES[which][1])[0]
    found = named(planting.swapped(run, first, second), None)
    grave = {(kind, name) for kind, name in found if kind in GRAVE and name.endswith("position")}
    assert grave == {("swapped", f"{first}.position"), ("swapped", f"{second}.position")}


def test_left_and_right_legs_in_each_others_place_show_in_the_sag(sets):
    run = gapmeter.load_runs(sets / "go2-chirps" / CASES["go2"][1])[0]
    for part in ("hip", "thigh", "calf"):
        run = planting.swapped(
            run, f"FL_{part}_joint", f"FR_{part}_joint", *planting.MEASURED, "target"
        )
    found = named(run, sets / "go2-chirps/robot.toml")
    assert {name[:2] for kind, name in found if kind == "swapped"} == {"FL", "FR"}
    assert "offset" not in dict(found)


def test_sound_gaits_under_load_get_no_wrong_cure(sets, tmp_path):
    """Synthetic: the ground pushes standing legs against their targets."""
    folder, task = sets / "go1-policy", tmp_path / "task.toml"
    task.write_text("min_duration = 5\n[conditions]\ncommand.forward = 0.5\npayload = [0, 18]")
    robot = gapmeter.load_robot(folder / "robot.toml")
    trials = gapmeter.trials(robot, folder / "policy.toml", task=task, trials=12, keep=True)
    runs = [trial.recording for trial in trials.cases[0].trials]
    findings = gapmeter.inspect(runs, robot=robot).findings
    assert not GRAVE & {finding.kind for finding in findings}
    assert not any(finding.stops for finding in findings)


def test_a_robot_that_only_stands_and_sags_is_sound(sets):
    """Synthetic: each front thigh sinks to the angle that the rear ones are told to hold."""
    robot = gapmeter.load_robot(sets / "go1-policy/robot.toml")
    time, random = np.arange(1000) / 50, np.random.default_rng(0)
    columns = {"time": time}
    for name in robot.mechanism.joint_names:
        target = 0.0 if "hip" in name else -1.6 if "calf" in name else 0.8 + 0.2 * (name[0] == "R")
        sag = (0.2 if name[0] == "F" else -0.15) * ("thigh" in name)
        columns[f"{name}.target"] = target + 0 * time
        columns[f"{name}.position"] = target + sag + random.normal(0, 1e-3, len(time))
    findings = gapmeter.inspect(rigs.recording(columns), robot=robot, kp=20, kd=0.5).findings
    assert {item.kind for item in findings} == {"unexcited"}


@pytest.mark.parametrize("seed", range(3))
def test_a_humanoids_gait_is_sound(real_data, tmp_path, seed):
    """Synthetic: the policy's targets lie far from its positions."""
    text, log = sound_logs.g1_gait(real_data / "g1-policy", seed)
    robot = rigs.write(tmp_path, "g1.xml", text)
    assert gapmeter.inspect(rigs.recording(log), robot=robot).findings == ()


def test_the_bipeds_velocities_are_named_and_its_clock_and_zeros_are_not(real_data, tmp_path):
    robot, logs = other_sets.lay_out("lerobot-biped", real_data, tmp_path)
    findings = gapmeter.inspect(logs, robot=robot).findings
    assert {(item.kind, item.stops) for item in findings} == {("units", False)}
    assert {name for item in findings for name in item.channels} == {
        f"{joint}_{side}.velocity"
        for joint in ("hipx", "hipy", "knee")
        for side in ("left", "right")
    }


def test_the_gen3s_only_fault_is_its_garbage_target(real_data, tmp_path):
    robot, logs = other_sets.lay_out("gen3", real_data, tmp_path)
    (finding,) = gapmeter.inspect(logs, robot=robot).findings
    assert (finding.kind, finding.runs) == ("command", ("opti_traj_testing1",))
    assert "at 4.72 s" in finding.message
