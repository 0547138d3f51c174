"""Mappings written by hand, and recordings on their way back out."""

import csv

import numpy as np
import pytest

import gapmeter
from gapmeter import Channel, InputError, Recording

import rigs


def read(folder, log, text, name="run.csv"):
    robot = rigs.write(folder, "robot.toml", log)
    return gapmeter.load_runs(rigs.write(folder, name, text), robot=robot)[0]


def test_a_file_with_no_header_and_a_column_for_each_joint(tmp_path):
    log = """[log]
    time = { column = "column_1", unit = "ms" }
    joints = ["a", "", "b"]
    columns.position = { column = ["column_4", "column_3", "column_2"], unit = ["deg", "", "mm"] }
    """
    run = read(tmp_path, log, "0 5 7 180\n10 6 7 90\n")
    assert run.channels["a.position"].values == pytest.approx([np.pi, np.pi / 2])
    assert run.channels["b.position"].values == pytest.approx([0.005, 0.006])
    assert list(run.channels) == ["a.position", "b.position"]


def test_a_column_on_its_own_shifted_clock(tmp_path):
    log = '[log.channels]\n"j.target" = { column = "u", time = { column = "sent", offset = 1.2 } }'
    run = read(tmp_path, log, "time,j.position,sent,u\n0,1,0,5\n0.1,2,0.5,6\n0.2,3,,\n")
    assert run.channels["j.target"].time.tolist() == [1.2, 1.7]
    assert (run.channels["j.position"].values.tolist(), run.notes) == ([1, 2, 3], ())


def test_files_pair_up_by_the_part_of_their_names_that_they_share(tmp_path):
    log = """[log.channels]
    "j.position" = { column = "q", file = "*_real.csv" }
    "j.target" = { column = "q", file = "*_plan.csv" }
    """
    robot = rigs.write(tmp_path, "robot.toml", log)
    for number, name in enumerate(["a_real", "a_plan", "b_real", "b_PLAN"]):
        rigs.write(tmp_path, f"logs/{name}.csv", f"time,q\n0,{number}\n0.1,0\n")
    runs = gapmeter.load_runs(tmp_path / "logs", robot=robot)
    firsts = [(run.name, *(item.values[0] for item in run.channels.values())) for run in runs]
    assert firsts == [("a", 0, 1), ("b", 2, 3)]
    (tmp_path / "logs/a_plan.csv").unlink()
    with pytest.raises(InputError, match=r"its partner a_plan\.csv is missing"):
        gapmeter.load_runs(tmp_path / "logs", robot=robot)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ('channels."j1.positon" = "q"', "Did you mean 'position'"),
        ('channels."j9.position" = "q"', "no joint 'j9'"),
        ("signs.j1 = 2", "1 or -1"),
        ("offsets.j9 = 2", "matches no joint"),
        ("rate = 0", "rows a second"),
        ('joints = ["j1"]\ncolumns.position.scale = [1, 2]', "not a list of 1"),
        ('channels."j1.position" = "q[2]"', r"no 'q\[2\]'"),
    ],
)
def test_slips_in_a_mapping_are_named(tmp_path, pendulum, log, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f'model = "p.urdf"\n[log]\n{log}', "time,q\n0,1\n0.1,2\n")


@pytest.fixture
def run():
    channels = {
        "=cmd|x.position": Channel([0, 0.1, 0.2], [1 / 3, 2, 3]),
        "=cmd|x.target": Channel([0.05, 0.2], [5, 6]),
        "=cmd|x.kp": Channel([0], [25]),
    }
    return Recording("bench", channels, {"mass": 0.5, "who": "=1+1"}, simulated=True)


def test_csv_goes_out_and_comes_back_and_stays_text(tmp_path, run):
    (path,) = gapmeter.import_runs(run, tmp_path, to="csv")
    with path.open() as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]
    (back,) = gapmeter.load_runs(path)
    for name in ("=cmd|x.position", "=cmd|x.target"):
        assert back.channels[name].time.tolist() == run.channels[name].time.tolist()
        assert back.channels[name].values.tolist() == run.channels[name].values.tolist()
    assert (back.simulated, back.conditions) == (True, run.conditions)


def test_pandas_gets_no_invented_values(run):
    frame = run.to_pandas()
    assert frame.index.tolist() == [0, 0.05, 0.1, 0.2]
    assert frame["=cmd|x.target"].fillna(-1).tolist() == [-1, 5, -1, 6]
    assert frame["=cmd|x.kp"].tolist() == [25] * 4


def test_an_import_that_fails_or_would_replace_its_source_writes_nothing(tmp_path):
    good = rigs.write(tmp_path, "a.csv", "time,j.position,mine\n0,1,1\n0.1,2,1\n")
    with pytest.raises(InputError, match=r"b\.csv"):
        gapmeter.import_runs([good, rigs.write(tmp_path, "b.csv", "x")], tmp_path / "out")
    with pytest.raises(InputError, match="one of the logs being read"):
        gapmeter.import_runs(good, tmp_path, to="csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv"]
