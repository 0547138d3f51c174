"""Archives are written here as torch.save lays them out. test_real_logs reads real ones."""

import io
import os
import pickle
import sys
import types
import zipfile
from collections import OrderedDict, defaultdict

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs

ROBOT = """
model = "two.urdf"
[log]
joints = ["j2", "j1"]
file_name = "run_p{kp}_load{load}*"
[log.columns]
position = "q"
target = "goal"
kd = "kd"
"""


class Tensor:
    def __init__(self, storage, shape, strides, offset=0):
        self.storage, self.layout = np.asarray(storage, "<f4"), (offset, shape, strides)

    def __reduce__(self):
        rebuild = sys.modules["torch._utils"]._rebuild_tensor_v2
        return rebuild, (Storage(self.storage), *self.layout, False, OrderedDict())


class Storage:
    def __init__(self, values):
        self.values = values


@pytest.fixture
def save(tmp_path, monkeypatch, two_links):
    for module_name, name in (("torch", "FloatStorage"), ("torch._utils", "_rebuild_tensor_v2")):
        module = types.ModuleType(module_name)
        setattr(module, name, type(name, (), {"__module__": module_name}))
        monkeypatch.setitem(sys.modules, module_name, module)

    def save_and_load(entries, legacy=False, every_run=False):
        path, stream, storages = tmp_path / "run_p25_load1.5.pt", io.BytesIO(), {}

        class Pickler(pickle.Pickler):
            def persistent_id(self, item):
                if not isinstance(item, Storage):
                    return None
                storages[key := str(len(storages))] = item.values
                kind = sys.modules["torch"].FloatStorage
                return "storage", kind, key, "cpu", item.values.size, *[None] * legacy

        Pickler(stream, protocol=2).dump(entries)
        if legacy:
            head = (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})
            parts = [*(pickle.dumps(item, 2) for item in head), stream.getvalue()]
            parts.append(pickle.dumps(sorted(storages), 2))
            for _, values in sorted(storages.items()):
                parts += [values.size.to_bytes(8, "little"), values.tobytes()]
            path.write_bytes(b"".join(parts))
        else:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("other/data.pkl", stream.getvalue())
                for key, values in storages.items():
                    archive.writestr(f"other/data/{key}", values.tobytes())
        runs = gapmeter.load_runs(path, robot=rigs.write(tmp_path, "robot.toml", ROBOT))
        return runs if every_run else runs[0]

    return save_and_load


TIME = Tensor([0, 0.25, 0.5], (3,), (1,))


def test_tensors_views_arrays_and_numbers_in_the_name(save):
    run = save(
        {
            "time": TIME,
            "q": Tensor(range(7), (3, 2), (1, 3), offset=1),
            "goal": np.asfortranarray([[1.0, 2], [3, 4], [5, 6]]),
            "kd": np.array([0.5, 2.0]),
            "operator": "someone",
        }
    )
    values = {name: channel.values.tolist() for name, channel in run.channels.items()}
    assert values == {
        "j2.position": [1, 2, 3],
        "j1.position": [4, 5, 6],
        "j2.target": [1, 3, 5],
        "j1.target": [2, 4, 6],
        "j2.kd": [0.5],
        "j1.kd": [2],
        "j2.kp": [25],
        "j1.kp": [25],
    }
    assert run.conditions == {"load": 1.5}


ROWS = [[1, 2], [3, 4], [5, 6]]
STEPS = [Tensor(row, (1, 2), (2, 1)) for row in ROWS]


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    "entries",
    [
        {"time": TIME, "q": ROWS, "contacts": np.empty((0, 3)), "events": []},
        {"time": [0, 0.25, 0.5], "q": STEPS},
        {"log": defaultdict(list, time=TIME, q=list(map(np.array, ROWS)))},
        {"time": TIME, "j1": {"position": [2, 4, 6]}, "j2": {"position": (1, 3, 5)}},
        [{"time": row / 4, "q": step} for row, step in enumerate(STEPS)],
    ],
)
def test_nested_dicts_lists_and_empty_arrays_in_both_formats(save, entries, legacy):
    channel = save(entries, legacy).channels["j1.position"]
    assert (channel.time.tolist(), channel.values.tolist()) == ([0, 0.25, 0.5], [2, 4, 6])


def test_a_list_of_episodes_gives_a_run_each(save):
    runs = save([{"time": TIME, "q": np.add(ROWS, shift)} for shift in (0, 10)], every_run=True)
    assert [run.channels["j1.position"].values[0] for run in runs] == [2, 12]


def test_lists_that_repeat_without_end_are_refused(save):
    vast = [[]]
    for _ in range(12):
        vast = [vast] * 10
    with pytest.raises(InputError, match="without end"):
        save({"time": TIME, "q": vast})


@pytest.mark.parametrize("legacy", [False, True])
def test_code_in_the_file_is_never_run(save, tmp_path, legacy):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match=r"would need to run .*mkdir"):
        save({"time": MakesAFolder()}, legacy)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"time": Tensor([0], (3,), (1,))}, "not a whole torch.save file"),
        ({"time": Tensor([0], (10**6, 10**6), (0, 0))}, "over the limit"),
        ({"time": TIME, "q": np.zeros((3, 5))}, r"shape \(3, 5\).*3 rows of 2 joints"),
        ({"t": TIME, "q": np.zeros((3, 2))}, "has no column 'time'"),
        ([1, 2], "no dict"),
    ],
)
def test_malformed_archives_are_refused(save, entries, message):
    with pytest.raises(InputError, match=message):
        save(entries)


def test_a_file_that_is_no_archive_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"not a whole torch\.save file"):
        gapmeter.load_runs(rigs.write(tmp_path, "run.pt", "text"))
