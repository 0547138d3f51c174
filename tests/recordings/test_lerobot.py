import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gapmeter
from gapmeter.core.errors import InputError
from gapmeter.recordings.readers import limits
from gapmeter.recordings.readers.lerobot import is_lerobot, read_lerobot
from gapmeter.recordings.readers.table import Request

from lerobot_sets import write_lerobot

NAMES = ["shoulder_pan.pos", "gripper.pos"]
EPISODES = [
    (np.arange(2.0 * rows).reshape(rows, 2) + rows, -np.arange(2.0 * rows).reshape(rows, 2))
    for rows in (40, 7, 25)
]


@pytest.fixture(params=["v2.1", "v3.0"])
def data_set(request, tmp_path):
    return write_lerobot(tmp_path / "set", request.param, EPISODES, NAMES, 30, "so101_follower")


def data_files(folder):
    return sorted(folder.glob("data/*/*.parquet"))


def edit_info(folder, features=None, **entries):
    path = folder / "meta/info.json"
    info = json.loads(path.read_text())
    path.write_text(json.dumps(info | entries | {"features": info["features"] | (features or {})}))


def edit_data(folder, name, values):
    for file in data_files(folder):
        table = pq.read_table(file)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        pq.write_table(pa.table(columns | {name: values(table)}), file)


def test_each_episode_is_a_run(data_set):
    runs = gapmeter.load_runs(data_set)
    assert [run.name for run in runs] == [f"episode_00000{number}" for number in range(3)]
    for run, (state, action) in zip(runs, EPISODES, strict=True):
        assert len(run.channels) == 4
        assert np.array_equal(run.channels["shoulder_pan.position"].values, state[:, 0])
        assert np.array_equal(run.channels["gripper.target"].values, action[:, 1])
        assert np.array_equal(run.channels["gripper.target"].time, np.arange(len(state)) / 30)
        assert run.conditions == {"fps": 30, "robot_type": "so101_follower"}
        assert len(run.notes) == 1 and "no units" in run.notes[0]


def test_a_data_file_gives_only_its_own_episodes(tmp_path, monkeypatch):
    folder = write_lerobot(tmp_path, "v2.1", EPISODES, NAMES)
    monkeypatch.chdir(folder / "data/chunk-000")
    (run,) = gapmeter.load_runs("episode_000001.parquet")
    assert run.name == "episode_000001" and len(run.notes) == 1
    assert not is_lerobot(Path())
    assert not is_lerobot(folder / "meta/tasks.parquet")
    assert not is_lerobot(folder / "export.parquet")


def test_real_stamps_are_kept(data_set):
    edit_data(data_set, "timestamp", lambda table: table["timestamp"].to_numpy() * np.float32(1.01))
    stamps = read_lerobot(data_set, Request())[0].columns["timestamp"]
    assert stamps[30] == pytest.approx(1.01)


@pytest.mark.parametrize(
    ("names", "channels"),
    [
        ({"motors": ["main_pan", "main_lift"]}, ["main_pan.{0}", "main_lift.{0}"]),
        ({"b": 1, "a": 0}, ["a.{0}", "b.{0}"]),
        ([["a", "b"]], ["a.{0}", "b.{0}"]),
        (["a.vel", "a.torque"], ["a.{1}", "a.{2}"]),
        (["a.q", "ee.x"], ["a.{0}"]),
    ],
)
def test_names_give_the_default_mapping(tmp_path, names, channels):
    table = read_lerobot(write_lerobot(tmp_path, "v2.1", EPISODES, names), Request())[0]
    commands = [name.format("target", "target_velocity", "feedforward") for name in channels]
    states = [name.format("position", "velocity", "effort") for name in channels]
    assert list(table.channels.values()) == commands + states
    assert np.array_equal(table.columns[next(iter(table.channels))], EPISODES[0][1][:, 0])


@pytest.mark.parametrize("names", [None, ["state"], ["a", "a"]])
def test_a_feature_without_a_name_for_each_element_stays_whole(tmp_path, names):
    table = read_lerobot(write_lerobot(tmp_path, "v3.0", EPISODES, names), Request())[2]
    assert np.array_equal(table.columns["observation.state"], EPISODES[2][0])
    assert not table.channels


def test_a_mapping_may_name_the_whole_feature(data_set):
    table = read_lerobot(data_set, Request(named=frozenset({"action"})))[0]
    assert np.array_equal(table.read("action[1]"), table.read("action/gripper.pos"))


def test_one_joint(tmp_path):
    state, action = (array[:, :1] for array in EPISODES[0])
    (run,) = gapmeter.load_runs(write_lerobot(tmp_path, "v3.0", [(state, action)], ["knee.pos"]))
    assert np.array_equal(run.channels["knee.position"].values, state[:, 0])


def test_v2_0_with_velocities_images_and_missing_videos(tmp_path):
    folder = write_lerobot(tmp_path, "v2.1", EPISODES, {"motors": ["waist", "elbow"]})
    camera = {"shape": [3, 480, 640], "names": ["channels", "height", "width"]}
    features = {
        "observation.velocity": {"dtype": "float32", "shape": [2], "names": ["waist", "elbow"]},
        "observation.images.top": {"dtype": "video"} | camera,
        "observation.images.wrist": {"dtype": "image"} | camera,
    }
    edit_info(folder, features, codebase_version="v2.0")
    edit_data(folder, "observation.velocity", lambda table: [[1.0, 2.0]] * len(table))
    image = {"bytes": b"PNG", "path": "frame.png"}
    edit_data(folder, "observation.images.wrist", lambda table: [image] * len(table))
    table = read_lerobot(folder, Request())[0]
    assert table.channels["observation.velocity/elbow"] == "elbow.velocity"
    assert (table.columns["observation.velocity/elbow"] == 2).all()
    assert table.skipped == ("observation.images.top", "observation.images.wrist")


def test_files_may_be_links_as_in_the_hub_cache(data_set, tmp_path):
    for number, file in enumerate([*data_files(data_set), data_set / "meta/info.json"]):
        file.symlink_to(file.rename(tmp_path / f"blob{number}"))
    assert len(gapmeter.load_runs(data_set)) == 3
    assert is_lerobot(data_files(data_set)[0])


def test_a_partial_download_is_noted(tmp_path):
    folder = write_lerobot(tmp_path, "v2.1", EPISODES, NAMES)
    data_files(folder)[1].unlink()
    tables = read_lerobot(folder, Request())
    assert [table.episode for table in tables] == ["episode_000000", "episode_000002"]
    assert "hold 2 episodes" in tables[0].notes[1]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"data_path": "../other/{episode_index}.parquet"}, "within the data set's folder"),
        ({"data_path": "data\\..\\..\\a.parquet"}, "within the data set's folder"),
        ({"data_path": "/other/a.parquet"}, "within the data set's folder"),
        ({"data_path": "other/{episode_index:999999999d}.parquet"}, "no data files"),
        ({"data_path": None}, "describes no LeRobot"),
        ({"fps": 0}, "fps is 0"),
        ({"codebase_version": "v1.6"}, "Convert it"),
        ({"storage_format": "lance"}, "Convert it"),
        ({"features": {"action": {"shape": [3], "names": list("abc")}}}, "has 2 values a row"),
    ],
)
def test_bad_info_is_refused(data_set, entries, message):
    edit_info(data_set, **entries)
    with pytest.raises(InputError, match=message):
        gapmeter.load_runs(data_set)


@pytest.mark.parametrize("name", ["meta/info.json", "data/*/*0.parquet"])
def test_a_cut_off_file_is_named(data_set, name):
    file = next(data_set.glob(name))
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(InputError, match=file.name):
        gapmeter.load_runs(data_set)


def test_a_git_lfs_pointer_is_explained(data_set):
    data_files(data_set)[0].write_text("version https://git-lfs.github.com/spec/v1\nsize 1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        gapmeter.load_runs(data_set)


def test_an_episode_in_two_files_is_refused(tmp_path):
    (file,) = data_files(write_lerobot(tmp_path, "v3.0", EPISODES, NAMES))
    shutil.copy(file, file.with_name("file-001.parquet"))
    with pytest.raises(InputError, match="holds episode 0, as does file-000"):
        gapmeter.load_runs(tmp_path)


def test_the_limit_holds_for_all_episodes_together(data_set, monkeypatch):
    shares = []
    read_lerobot(data_set, Request(progress=shares.append))
    assert shares == sorted(shares) and shares[-1] == 1
    shares.clear()
    monkeypatch.setattr(limits, "MAX_VALUES", 400)
    with pytest.raises(InputError, match="over the limit of 400"):
        read_lerobot(data_set, Request(progress=shares.append))
    assert not shares


def test_one_episode_can_be_named_alone(data_set):
    _, second, *_ = gapmeter.load_runs(data_set)
    (alone,) = gapmeter.load_runs(data_set / second.name)
    assert alone.name == second.name
    for name, channel in second.channels.items():
        assert alone.channels[name].values.tolist() == channel.values.tolist()
    assert len(gapmeter.load_runs([data_set / second.name] * 2)) == 1
    assert len(gapmeter.load_runs([data_set, data_set / second.name])) == 3
    assert gapmeter.init(None, data_set / second.name, out=data_set.parent / "r.toml").file.exists()
    with pytest.raises(InputError, match="Did you mean 'episode_00000"):
        gapmeter.load_runs(data_set / "episode_1")


def test_a_folder_of_sets_reads_whatever_lies_beside_them(data_set):
    edit_info(data_set, storage_format="lerobot")
    write_lerobot(data_set.parent / "more", "v3.0", [(np.eye(9, 2), np.eye(9, 2))], NAMES)
    (data_set.parent / "sets.json").write_text('{"sets": ["set", "more"]}')
    runs = gapmeter.load_runs(data_set.parent)
    assert len(runs) == 4 and runs[0].notes[-1].endswith("sets.json")
