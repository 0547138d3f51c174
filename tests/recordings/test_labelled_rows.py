"""Logs whose rows say which episode or joint they are of."""

import h5py
import numpy as np
import pandas
import pytest
import scipy.io

import gapmeter
from gapmeter import InputError

import rigs

ARM = rigs.two_links()
EXACT, ROWS = 0.005, 61


def episodes(restarts=False):
    logs = [rigs.plain_log(ARM, seconds=0.6, start=start) for start in (0.1, -0.5, 0.7)]
    log = {name: np.concatenate([own[name] for own in logs]) for name in logs[0]}
    return log if restarts else log | {"time": np.arange(3 * ROWS) / 100}


def save(folder, suffix, log):
    path = folder / f"run.{suffix}"
    if suffix == "csv":
        return rigs.write_csv(folder, path.name, log)
    if suffix == "npz":
        np.savez(path, **log)
    elif suffix == "npy":
        np.save(path, np.rec.fromarrays(list(log.values()), names=list(log)))
    elif suffix == "parquet":
        pandas.DataFrame(log).to_parquet(path)
    elif suffix == "mat":
        joints = {j: {n[3:]: v for n, v in log.items() if n[:3] == f"{j}."} for j in ("j1", "j2")}
        scipy.io.savemat(path, joints | {name: v for name, v in log.items() if "." not in name})
    else:
        with h5py.File(path, "w") as file:
            for name, values in log.items():
                file[name] = values.tolist()
    return path


def robot_with(folder, log):
    rigs.write(folder, "arm.urdf", ARM)
    return rigs.write(folder, "robot.toml", f'model = "arm.urdf"\n[log]\n{log}')


NUMBER, WITHIN = np.repeat([4, 5, 6], ROWS), np.tile(np.arange(ROWS), 3)
NAME = np.repeat(["pick", "place", "wave"], ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("suffix", "marks"),
    [
        *((suffix, {"episode_index": NUMBER}) for suffix in ("csv", "npz", "parquet", "h5", "mat")),
        *((suffix, {"Trial": NAME}) for suffix in ("csv", "npz", "npy", "parquet", "h5")),
        ("csv", {"episode": np.where(WITHIN, np.nan, NUMBER)}),
        ("csv", {"run_id": np.repeat([0, 1, 0], ROWS)}),
        ("npz", {"is_first": WITHIN == 0}),
        (
            "h5",
            {
                "terminals": (WITHIN == ROWS - 1) & (NUMBER == 4),
                "timeouts": (WITHIN == ROWS - 1) & (NUMBER > 4),
            },
        ),
    ],
)
def test_each_episode_of_a_file_is_a_run(tmp_path, two_links, suffix, marks, restarts):
    gap = gapmeter.gap(two_links, save(tmp_path, suffix, episodes(restarts) | marks))
    assert (len(gap.runs), gap.horizon) == (3, pytest.approx(0.6))
    assert gap.delta < EXACT


def test_a_mapping_names_any_other_column_of_episodes_or_joins_them(tmp_path):
    path = save(tmp_path, "csv", episodes() | {"take": NAME, "condition.load": NUMBER})
    runs = gapmeter.load_runs(path, robot=robot_with(tmp_path, 'episode = "take"'))
    assert [(run.name, run.conditions["load"]) for run in runs] == [
        ("run/episode_pick", 4),
        ("run/episode_place", 5),
        ("run/episode_wave", 6),
    ]
    with pytest.raises(InputError, match="no column 'takes'"):
        gapmeter.load_runs(path, robot=robot_with(tmp_path, 'episode = "takes"'))
    path = save(tmp_path, "csv", episodes() | {"trial": NUMBER})
    assert len(gapmeter.load_runs(path, robot=robot_with(tmp_path, 'ignore = ["trial"]'))) == 1


@pytest.mark.parametrize(
    "other", [{"episode_idx": WITHIN}, {"done": NUMBER > 4}, {"run": NUMBER / 10}]
)
def test_a_counter_a_state_or_a_signal_makes_no_episodes(tmp_path, other):
    assert len(gapmeter.load_runs(save(tmp_path, "csv", episodes() | other))) == 1


def test_robots_that_ran_side_by_side_are_runs(tmp_path, two_links):
    log = episodes(restarts=True) | {"episode": NUMBER}
    order = np.argsort(WITHIN, kind="stable")
    gap = gapmeter.gap(two_links, save(tmp_path, "csv", {n: v[order] for n, v in log.items()}))
    assert len(gap.runs) == 3 and gap.delta < EXACT


def test_one_episode_can_be_named_and_held_out(tmp_path, two_links):
    path = save(tmp_path, "csv", episodes() | {"episode": NUMBER})
    options = {"free": "*damping", "max_evaluations": 5, "workers": 1}
    fit = gapmeter.fit(two_links, path, holdout=path / "episode_5", **options)
    assert [run.name for run in fit.train.after.runs] == ["run/episode_4", "run/episode_6"]


def test_arrays_on_another_clock_keep_to_their_episode(tmp_path):
    time, fast = np.arange(6) / 10, np.arange(12) / 20
    log = {"time": time, "episode": time > 0.25, "j1.target": time, "fast": fast, "q": fast}
    robot = robot_with(tmp_path, 'channels."j1.position" = { column = "q", time = "fast" }')
    first, second = gapmeter.load_runs(save(tmp_path, "npz", log), robot=robot)
    assert first.channels["j1.position"].time[-1] == 0.2
    assert second.channels["j1.position"].time[[0, -1]].tolist() == [0.3, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize("restarts", [False, True])
def test_init_sees_the_episodes(tmp_path, two_links, restarts):
    log = {n.replace(".position", "_q"): v for n, v in episodes(restarts).items()}
    path = save(tmp_path, "csv", log | {"episode_index": NUMBER})
    gap = gapmeter.gap(gapmeter.init(two_links, path, out=tmp_path / "r.toml").file, path)
    assert len(gap.runs) == 3 and gap.delta < EXACT


SWING = rigs.plain_log(ARM, seconds=1, kp=0, kd=0, start=0.5)
MESSAGES = {
    "reordered": lambda row: [("j2", "j1")] if row % 5 == 4 else [("j1", "j2")],
    "one joint each": lambda row: [("j1",), ("j2",)],
    "fewer": lambda row: [("j1", "j2")] if row % 3 == 0 else [("j2",), ("j1",)],
    "more": lambda row: [("j2",), ("j1",)] if row % 3 == 0 else [("j1", "j2")],
}


def rostopic(folder, messages, log=SWING, name="run.csv", fields=("position", "velocity")):
    """As the tool prints it: the header is the first message's, and j2's own has no velocity."""
    lines = []
    for row, time in enumerate(log["time"]):
        for joints in messages(row):
            own = fields[:1] if joints == ("j2",) else fields
            if not lines:
                arrays = [
                    f"field.{f}{n}"
                    for f in ("name", *MEASURED[: len(own)])
                    for n in range(len(joints))
                ]
                lines.append(
                    ["%time,field.header.seq,field.header.stamp,field.header.frame_id", *arrays]
                )
            stamp = 1_700_000_000 * 10**9 + round(time * 1e9)
            values = [log[f"{joint}.{field}"][row] for field in own for joint in joints]
            lines.append([stamp + row % 7 * 10**6, row, stamp, "", *joints, *values])
    return rigs.write(folder, name, "".join(",".join(map(str, line)) + "\n" for line in lines))


MEASURED = ("position", "velocity")


@pytest.mark.slow
@pytest.mark.parametrize("messages", MESSAGES)
def test_rostopic_rows_are_read_by_name_with_and_without_a_draft(tmp_path, two_links, messages):
    path = rostopic(tmp_path, MESSAGES[messages])
    for robot in (two_links, gapmeter.init(two_links, path, out=tmp_path / "r.toml").file):
        (run,) = gapmeter.load_runs(path, robot=robot)
        for name in ("j1.position", "j2.position", *["j1.velocity"] * (messages != "more")):
            assert run.channels[name].values.tolist() == SWING[name].tolist()
            assert np.diff(run.channels[name].time) == pytest.approx(0.01, abs=1e-6)
        assert gapmeter.gap(robot, path).delta < 0.02


def test_a_mapping_by_place_follows_the_names_of_the_first_row(tmp_path):
    log = (
        'time = { unit = "ns" }\njoints = ["j1", "j2"]\ncolumns.position = "field.position{index}"'
    )
    path = rostopic(tmp_path, MESSAGES["reordered"], fields=("position",))
    (run,) = gapmeter.load_runs(path, robot=robot_with(tmp_path, log))
    assert run.channels["j2.position"].values.tolist() == SWING["j2.position"].tolist()


def test_init_pairs_a_topic_of_commands_with_the_states(tmp_path, two_links):
    log, folder = rigs.plain_log(ARM), tmp_path / "logs"
    rostopic(folder, MESSAGES["reordered"], log, "a_measured.csv")
    rostopic(folder, MESSAGES["fewer"], log, "a_command.csv", ("target",))
    draft = gapmeter.init(two_links, folder, out=tmp_path / "r.toml", kp=10, kd=0.3)
    assert gapmeter.gap(draft.file, folder).delta < EXACT


def long_form(log, by_joint=False, names=("j1", "j2")):
    """Each joint's rows, with the columns that are no joint's repeated."""
    parts = [
        {"joint": np.full(len(log["time"]), name)}
        | {
            key.removeprefix(f"{joint}."): v
            for key, v in log.items()
            if key[0] != "j" or joint in key
        }
        for joint, name in zip(("j1", "j2"), names, strict=True)
    ]
    stacked = {key: np.array([part[key] for part in parts]) for key in parts[0]}
    return {key: (v if by_joint else v.T).ravel() for key, v in stacked.items()}


@pytest.mark.slow
@pytest.mark.parametrize("by_joint", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz", "h5"])
def test_a_row_for_each_joint_needs_no_mapping(tmp_path, two_links, suffix, by_joint):
    log = long_form(episodes(restarts=True) | {"episode": NUMBER}, by_joint)
    gap = gapmeter.gap(two_links, save(tmp_path, suffix, log))
    assert len(gap.runs) == 3 and gap.delta < EXACT


@pytest.mark.slow
@pytest.mark.parametrize("names", [("j1", "j2"), (1, 2)])
def test_a_row_for_each_joint_with_other_names_is_mapped_or_drafted(tmp_path, two_links, names):
    other = {"position": "q", "target": "q_des", "time": "t"}
    log = long_form(rigs.plain_log(ARM), names=names)
    path = save(tmp_path, "csv", {other.get(name, name): v for name, v in log.items()})
    by_hand = f"""time = "t"\njoints = ["j1", "j2"]\nnames = {list(map(str, names))}
    columns = {{ position = "q", target = "q_des" }}"""
    drafted = gapmeter.init(two_links, path, out=tmp_path / "r.toml").file
    for robot in (robot_with(tmp_path, by_hand), drafted):
        assert gapmeter.gap(robot, path).delta < EXACT


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_list_of_names_in_each_row_orders_its_lists(tmp_path, suffix):
    names = [list(MESSAGES["reordered"](row)[0]) for row in range(len(SWING["time"]))]
    values = [[float(SWING[f"{j}.position"][row]) for j in own] for row, own in enumerate(names)]
    frame, path = (
        pandas.DataFrame({"time": SWING["time"], "name": names, "position": values}),
        tmp_path / f"a.{suffix}",
    )
    getattr(frame, f"to_{suffix}")(path)
    (run,) = gapmeter.load_runs(path)
    assert run.channels["j2.position"].values.tolist() == SWING["j2.position"].tolist()


def test_a_column_that_says_which_joint_was_moved_is_not_read_so(tmp_path, two_links):
    log = {n.replace(".position", "_q"): v for n, v in rigs.plain_log(ARM).items()}
    path = save(tmp_path, "csv", log | {"joint": np.where(log["time"] < 1, "j1", "j2")})
    draft = gapmeter.init(two_links, path, out=tmp_path / "r.toml")
    assert gapmeter.gap(draft.file, path).delta < EXACT


def test_init_takes_the_order_of_an_arrays_columns_from_the_files_list(tmp_path, two_links):
    log, order = rigs.plain_log(ARM), ["j2", "j1"]
    q, goal = (np.transpose([log[f"{j}.{name}"] for j in order]) for name in ("position", "target"))
    path = save(tmp_path, "npz", {"time": log["time"], "joint_names": order, "q": q, "q_des": goal})
    draft = gapmeter.init(two_links, path, out=tmp_path / "r.toml", kp=10, kd=0.3)
    assert gapmeter.gap(draft.file, path).delta < 0.02


def test_a_name_counts_in_any_letter_case_and_a_bad_cell_is_named(tmp_path):
    text = '"%time",field.name0,field.position0\n0,Hip,1\n10000000,hip,2\n20000000,HIP,3\n'
    (run,) = gapmeter.load_runs(rigs.write(tmp_path, "a.csv", text))
    assert run.channels["Hip.position"].time == pytest.approx([0, 0.01, 0.02])
    with pytest.raises(InputError, match=r"line 3, column 'field\.position0': 'about 2'"):
        gapmeter.load_runs(rigs.write(tmp_path, "a.csv", text.replace(",2\n", ",about 2\n")))
