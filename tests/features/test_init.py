"""Drafted mappings, on synthetic logs and on real ones whose contents are published."""

import json
import math
import re

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError
from gapmeter.features.init.joint_guess import match_labels

import lerobot_sets
import rigs

SO101 = "so101/model/so101_new_calib.xml"
ARM = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"]


@pytest.fixture(scope="module")
def columns():
    return rigs.plain_log(rigs.two_links(), top=2)


def drafted(folder, model, runs, **options):
    draft = gapmeter.init(model, runs, out=folder / "robot.toml", **options)
    return draft, gapmeter.load_runs(runs, robot=draft.file)


@pytest.mark.parametrize(
    ("clock", "tick", "names", "factor"),
    [
        ("t", 1, ("q{n}", "dq{n}", "q_des{n}"), 1),
        ("Timestamp", 1e3, ("j{n}_pos", "j{n}_vel", "j{n}_goal"), 180 / math.pi),
        ("stamp_us", 1e6, ("PresentPosition {n}", "PresentSpeed {n}", "GoalPosition {n}"), 1),
        ("time", 1e9, ("j{n}/angle_deg", "j{n}/speed_deg", "j{n}/cmd_deg"), 180 / math.pi),
    ],
)
def test_names_units_and_clocks_are_guessed_aloud(
    tmp_path, two_links, columns, clock, tick, names, factor
):
    renamed = {clock: columns["time"] * tick, "temperature": columns["time"] + 40}
    for quantity, name in zip(("position", "velocity", "target"), names, strict=True):
        renamed |= {name.format(n=n): columns[f"j{n}.{quantity}"] * factor for n in (2, 1)}
    log = rigs.write_csv(tmp_path, "run.csv", renamed)
    draft, _ = drafted(tmp_path, two_links, log, kp=10, kd=0.3)
    assert gapmeter.gap(draft.file, log).delta < 1e-7
    assert draft.text.count("# Guess:") == len(draft.guesses) >= 4
    assert ("deg" in " ".join(draft.guesses)) == (factor != 1)


@pytest.mark.parametrize(("order", "part"), [("F", "state[0:4:3]"), ("C", "state[0:2]")])
def test_positions_are_found_in_an_array_that_holds_more(tmp_path, two_links, order, part):
    columns = rigs.plain_log(rigs.two_links(), top=1)
    both = [[columns[f"j{n}.{kind}"] for n in (1, 2)] for kind in ("position", "velocity")]
    both.append([5 * own for own in both[0]])
    state = np.vstack([np.reshape(both, (6, -1), order=order), np.ones((3, len(both[0][0])))])
    action = np.c_[columns["j1.target"], columns["j2.target"]]
    np.savez(log := tmp_path / "run.npz", time=columns["time"], state=state.T, action=action)
    draft, (run,) = drafted(tmp_path, two_links, log, kp=10, kd=0.3)
    assert f'position = "{part}"' in draft.text
    assert run.channels["j2.position"].values == pytest.approx(columns["j2.position"])


def test_arrays_and_listed_cells_with_no_stamps_need_a_rate(tmp_path, two_links, columns):
    arrays = {
        name: np.c_[columns[f"j1.{quantity}"], columns[f"j2.{quantity}"]]
        for name, quantity in (("qpos", "position"), ("qvel", "velocity"), ("action", "target"))
    }
    np.savez(tmp_path / "run.npz", **arrays)
    cells = {name: [str(row) for row in array.tolist()] for name, array in arrays.items()}
    for log in (tmp_path / "run.npz", rigs.write_csv(tmp_path, "run.csv", cells)):
        with pytest.raises(InputError, match="rate="):
            gapmeter.init(two_links, log, out=tmp_path / "robot.toml")
        draft = gapmeter.init(two_links, log, out=log.with_suffix(f"{log.suffix}.toml"), rate=100)
        assert gapmeter.gap(draft.file, log, kp=10, kd=0.3).delta < 1e-9


def test_a_bare_torque_is_left_for_the_user(tmp_path, pendulum):
    log = rigs.write(tmp_path, "run.csv", "time,position,torque\n0,0,1\n0.01,0.1,2\n")
    draft, (run,) = drafted(tmp_path, pendulum, log)
    assert list(run.channels) == ["j1.position"]
    draft.file.write_text(draft.text.replace("# feedforward", "feedforward"))
    assert gapmeter.load_runs(log, robot=draft.file)[0].channels["j1.feedforward"].values[1] == 2


def test_names_from_the_log_stay_text_and_no_file_is_overwritten(command, tmp_path):
    name = 'pos \\ "a"\n= #\u2028b'
    rigs.write_csv(tmp_path, "a\n.csv", {"time": [0, 0.01], name.replace("\n", " "): [0, 1]})
    done = command("init", "a\n.csv", "--json")
    assert json.loads(done.stdout)["file"] == "robot.toml"
    (run,) = gapmeter.load_runs(tmp_path / "a\n.csv", robot=tmp_path / "robot.toml")
    assert [channel.values.tolist() for channel in run.channels.values()] == [[0, 1]]
    (tmp_path / "robot.toml").write_text("mine")
    assert command("init", "a\n.csv").returncode == 2
    assert (tmp_path / "robot.toml").read_text() == "mine"


def test_the_circle_logs_degrees_are_found(tmp_path, real_data):
    log = real_data / "untidy-csv/so101_hackathon/circle.csv"
    draft, (run,) = drafted(tmp_path, real_data / SO101, log)
    position, target = (run.channels[f"shoulder_lift.{q}"] for q in ("position", "target"))
    assert (len(position.time), round(1 / np.diff(position.time).mean())) == (1500, 59)
    assert position.values[0] == pytest.approx(math.radians(-99.73626))
    assert target.values[0] == pytest.approx(0.72878449)
    assert np.abs(position.values[108:] - target.values[100:-8]).mean() < 0.1
    assert [(item.kind, item.channels) for item in draft.findings] == [
        ("unexcited", ("gripper.position",))
    ]


def test_the_three_clock_csv_agrees_with_its_bag(tmp_path, real_data):
    folder = real_data / "interbotix-bags"
    draft, (thinned,) = drafted(tmp_path, None, folder / "data/waist_diagnostics.csv")
    assert "Effort is left out, as its unit, mA, needs a `scale` to SI" in draft.guesses
    draft.file.write_text(draft.text + 'effort = { column = "Effort [mA]", scale = 1 }\n')
    (thinned,) = gapmeter.load_runs(folder / "data/waist_diagnostics.csv", robot=draft.file)
    (bag,) = gapmeter.load_runs(folder / "bag/waist_diagnostics.bag")
    for quantity, rows in (
        ("position", 1178),
        ("velocity", 1178),
        ("effort", 1178),
        ("target", 112),
    ):
        part, whole = thinned.channels[f"joint.{quantity}"], bag.channels[f"waist.{quantity}"]
        assert len(part.time) == rows
        assert part.values == pytest.approx(whole.values[::9], abs=1e-6)
        assert part.time == pytest.approx(whole.time[::9] - whole.time[0], abs=0.06)
    # Each of its clocks starts at zero, though the commands began 1.2 s after the states.
    assert (draft.findings[0].kind, draft.findings[0].stops) == ("delay", True)


def test_a_bag_of_commands_imports_and_has_no_gap(command, tmp_path, real_data, pendulum):
    bag = real_data / "interbotix-bags/bag/duck_dunk.bag"
    assert command("import", bag, "--out", "runs").returncode == 0
    for run in (bag, "runs"):
        done = command("gap", pendulum, run)
        assert (done.returncode, "holds no measured state" in done.stderr) == (2, True)


def test_a_plan_and_its_measurement_are_one_run(tmp_path, real_data):
    folder = real_data / "untidy-csv/simple_pendulum"
    draft, (run,) = drafted(tmp_path, None, folder)
    channels = {name.split(".")[1]: channel for name, channel in run.channels.items()}
    assert {len(channel.time) for channel in channels.values()} == {1170}
    assert channels["position"].time[-1] == pytest.approx(3.9, abs=0.01)
    assert channels["position"].time[1] != channels["target"].time[1]
    assert np.abs(channels["feedforward"].values).max() <= 1.001
    assert np.abs(channels["effort"].values).max() == pytest.approx(17.6, abs=0.05)
    assert len(gapmeter.load_runs(sorted(folder.glob("*.csv")), robot=draft.file)) == 1


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_so101_as_lerobot_gives_the_originals_figures(tmp_path, real_data, sets, version):
    """In degrees and percent, in 32 bits, on stamps counted at the nominal 50 Hz."""
    robot, folders = sets / "so101/robot.toml", {}
    originals = {"train": ["fast_transitions", "wave_motion"], "holdout": ["square_pattern"]}
    for split, names in originals.items():
        originals[split] = [real_data / "so101" / name for name in names]
        episodes = [
            [
                np.column_stack(
                    [np.degrees(run.channels[f"{name}.{quantity}"].values) for name in ARM]
                    + [(run.channels[f"gripper.{quantity}"].values + 0.1745) / 1.9198 * 100]
                )
                for quantity in ("position", "target")
            ]
            for run in gapmeter.load_runs(originals[split], robot=robot)
        ]
        names = [f"{name}.pos" for name in (*ARM, "gripper")]
        folders[split] = lerobot_sets.write_lerobot(tmp_path / split, version, episodes, names, 50)
    draft, _ = drafted(tmp_path, real_data / SO101, folders["train"])
    assert "perfectly even at 50 Hz" in " ".join(draft.notes)

    gaps = [gapmeter.gap(*pair["holdout"]) for pair in _both(robot, originals, draft, folders)]
    assert gaps[1].rmse == pytest.approx(gaps[0].rmse, rel=0.005)
    if version == "v2.1":  # The two layouts differ only in reading.
        return
    options = {"search": False, "end": 8, "params": {"*.kp_scale": 0.03}}
    options["free"] = ["actuator.*.kp_scale", "joint.*.friction"]
    fits = [
        gapmeter.fit(*pair["train"], holdout=pair["holdout"][1], **options).holdout
        for pair in _both(robot, originals, draft, folders)
    ]
    assert fits[1].after.rmse == pytest.approx(fits[0].after.rmse, abs=0.001)  # Under a tick.
    assert fits[1].after.rmse < 0.8 * fits[1].before.rmse


def _both(robot, originals, draft, folders):
    for file, runs in ((robot, originals), (draft.file, folders)):
        yield {split: (file, runs[split]) for split in runs}


def test_lerobot_ranges_of_minus_100_to_100_are_told_from_degrees(tmp_path, real_data):
    """Each joint's encoder ticks are spread over its own calibrated range."""
    limits = np.array([1.91986, 1.74533, 1.69, 1.65806])
    angles = 0.8 * np.sin(np.arange(600)[:, None] / 60 + np.arange(4))
    logged = (angles / (math.tau / 4096)).round() * (math.tau / 4096) / limits * 100
    names = [f"{name}.pos" for name in ARM[:4]]
    folder = lerobot_sets.write_lerobot(tmp_path / "set", "v3.0", [(logged, logged)], names)
    _, (run,) = drafted(tmp_path, real_data / SO101, folder)
    assert run.channels["elbow_flex.target"].values == pytest.approx(angles[:, 2], abs=1e-3)


def test_normalised_positions_that_pass_for_degrees_have_their_lines_ready(tmp_path):
    model = rigs.write(
        tmp_path,
        "a/b/arm.xml",
        """<mujoco><compiler angle="radian"/><worldbody><body><joint name="elbow" range="-1 3"/>
        <geom size="0.1"/><body><joint name="gripper" range="0 2"/><geom size="0.1"/></body>
        </body></worldbody></mujoco>""",
    )
    wave = np.sin(np.arange(100) / 10)
    logged = np.column_stack([90 * wave, 50 + 40 * wave])
    names = ["elbow.pos", "gripper.pos"]
    folder = lerobot_sets.write_lerobot(tmp_path / "set", "v3.0", [(logged, logged)], names)
    assert 'model = "../b/arm.xml"' in drafted(tmp_path / "a/c", model, folder)[0].text
    draft, _ = drafted(tmp_path / "far/from/it", model, folder)
    assert f'model = "{model.resolve()}"' in draft.text

    text, lines = re.subn(r"\w+ = .*\n# If -100 to 100.*\n# ", "", draft.text)
    (run,) = gapmeter.load_runs(folder, robot=rigs.write(tmp_path, "robot.toml", text))
    assert lines == 2
    for quantity in ("position", "target"):
        assert run.channels[f"elbow.{quantity}"].values == pytest.approx(1 + 1.8 * wave, abs=1e-6)
        assert run.channels[f"gripper.{quantity}"].values == pytest.approx(1 + 0.8 * wave, abs=1e-6)


@pytest.mark.parametrize(
    ("decoy", "position", "target"),
    [
        ("ddq[{n}]", "q[{n}]", "q_d[{n}]"),
        ("jointacc{n}", "jointpos{n}", "qdes{n}"),
        ("action_{n}", "dof_pos_{n}", "dof_pos_target_{n}"),
        ("load{n}", "follower_j{n}.pos", "leader_j{n}.pos"),
        ("j{n}_load", "j{n}", "j{n}_tgt"),
    ],
)
def test_common_spellings_and_split_stamps(tmp_path, two_links, columns, decoy, position, target):
    seconds, nanoseconds = np.divmod(np.round(columns["time"] * 1e9), 1e9)
    log = {"stamp.sec": seconds + 100, "stamp.nanosec": nanoseconds}
    for name, quantity in ((decoy, "velocity"), (position, "position"), (target, "target")):
        log |= {name.format(n=n): columns[f"j{n}.{quantity}"] for n in (1, 2)}
    _, (run,) = drafted(tmp_path, two_links, rigs.write_csv(tmp_path, "run.csv", log))
    for name in ("j1.position", "j2.target"):
        assert run.channels[name].values == pytest.approx(columns[name])
        assert np.diff(run.channels[name].time) == pytest.approx(0.01)


def test_columns_of_names_give_the_order_and_a_dash_is_no_unit(tmp_path, two_links):
    text = "time,name0,name1,position0,position1\ns,-,-,-,-\n0,j2,j1,90,0\n0.1,j2,j1,45,1\n"
    _, (run,) = drafted(tmp_path, two_links, rigs.write(tmp_path, "run.csv", text))
    assert run.channels["j2.position"].values == pytest.approx([math.pi / 2, math.pi / 4])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("time,which,pos\n0,j1,1\n0,j2,2\n0.1,j1,1\n0.1,j2,2\n", "a row for each joint"),
        ("time,q1,q2\n0,1,1\n0.1,1,0.5-\n0.2,1,1\n", "line 3, column 'q2'"),
        ("stamp,q1,q2\n0,1,1\nsoon,1,1\n0.2,1,1\n", "line 3, column 'stamp'"),
    ],
)
def test_a_log_that_would_be_misread_is_refused(tmp_path, two_links, text, problem):
    with pytest.raises(InputError, match=problem):
        drafted(tmp_path, two_links, rigs.write(tmp_path, "run.csv", text))


@pytest.mark.parametrize(
    ("legs", "parts"), [(("FR", "FL"), ("hip", "calf")), (("right", "left"), ("joint1", "joint2"))]
)
def test_columns_numbered_within_each_limb_are_all_mapped(tmp_path, legs, parts):
    bodies = "".join(
        f'<body><joint name="{leg}_{parts[0]}"/><geom size="0.1"/>'
        f'<body><joint name="{leg}_{parts[1]}"/><geom size="0.1"/></body></body>'
        for leg in reversed(legs)
    )
    model = rigs.write(tmp_path, "m.xml", f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    time, expected = np.arange(200) / 100, {}
    logged = {"t": time}
    for place, (leg, number) in enumerate((leg, number) for leg in legs for number in (0, 1)):
        wave = 0.1 * (place + 1) * np.sin(3 * time)
        logged |= {f"{leg}_{number}_q": wave, f"{leg}_{number}_q_des": wave}
        expected[f"{leg}_{parts[number]}"] = wave
    _, (run,) = drafted(tmp_path, model, rigs.write_csv(tmp_path, "run.csv", logged))
    for joint, wave in expected.items():
        for quantity in ("position", "target"):
            assert run.channels[f"{joint}.{quantity}"].values == pytest.approx(wave)


def test_columns_that_count_from_zero_are_not_taken_for_joints_that_count_from_one(
    tmp_path, two_links, columns
):
    logged = {"t": columns["time"]} | {f"j{n}_q": columns[f"j{n + 1}.position"] for n in (0, 1)}
    _, (run,) = drafted(tmp_path, two_links, rigs.write_csv(tmp_path, "run.csv", logged))
    for name in ("j1.position", "j2.position"):
        assert run.channels[name].values == pytest.approx(columns[name])


def test_other_things_numbered_alike_are_not_joined_into_limbs(tmp_path, two_links, columns):
    logged = {"t": columns["time"], "ee_pos_0": columns["time"], "cube_pos_0": columns["time"]}
    logged |= {f"arm_q_{n}": columns[f"j{n + 1}.position"] for n in (0, 1)}
    _, (run,) = drafted(tmp_path, two_links, rigs.write_csv(tmp_path, "run.csv", logged))
    assert run.channels["j2.position"].values == pytest.approx(columns["j2.position"])


@pytest.mark.parametrize(
    ("labels", "model", "expected"),
    [
        (
            "left_knee left_foot_pitch left_foot_roll right_knee right_foot_pitch right_foot_roll",
            "knee_right ankley_right anklex_right knee_left ankley_left anklex_left",
            [3, 4, 5, 0, 1, 2],
        ),
        ("FR_a FL_a RR_a RL_a", "LF_HAA LH_HAA RF_HAA RH_HAA", [2, 0, 3, 1]),
        ("hind_a front_a", "fore_leg rear_leg", [1, 0]),
        ("LKneePitch RKneePitch", "shin_r shin_l", [1, 0]),
        ("lknee rknee", "rightshin leftshin", [1, 0]),
        ("thumb_a index_a", "index_base thumb_base", [1, 0]),
        ("left_a left_b", "right_hip right_knee", [None, None]),
        ("a b", "right_hip left_hip", [0, 1]),
        ("hip_abd hip_flex knee", "haa hfe kfe", [0, 1, 2]),
    ],
)
def test_order_never_pairs_joints_that_their_names_put_apart(labels, model, expected):
    joints = model.split()
    found = match_labels(labels.split(), joints).joints
    assert found == ["" if place is None else joints[place] for place in expected]


@pytest.mark.parametrize(
    "inertial",
    [rigs.inertial(moments=(0.01, 0.01, 0.05)), rigs.inertial(moments=(0, 0, 0)), " "],
    ids=["impossible", "a point mass", "none"],
)
def test_a_model_whose_inertias_do_not_load_gets_a_mend_table(tmp_path, inertial):
    model = rigs.write(tmp_path, "p.urdf", rigs.pendulum(inertial))
    log = rigs.write_csv(tmp_path, "run.csv", rigs.plain_log(rigs.pendulum()))
    with pytest.raises(InputError, match=r"gapmeter\.init"):
        gapmeter.load_robot(model)
    draft, _ = drafted(tmp_path, model, log)
    assert "[mend]" in draft.text
    (note,) = gapmeter.load_robot(draft.file).mechanism.notes
    assert "link arm" in note


def test_a_sound_model_gets_no_mend_table(tmp_path, pendulum):
    log = rigs.write_csv(tmp_path, "run.csv", rigs.plain_log(rigs.pendulum()))
    assert "[mend]" not in drafted(tmp_path, pendulum, log)[0].text
