"""Archives are written here as torch.save lays them out. test_real_logs reads real ones."""

import io
import os
import pickle
import sys
import types
import zipfile
from collections import OrderedDict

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

    def save_and_load(entries):
        path, stream = tmp_path / "run_p25_load1.5.pt", io.BytesIO()
        with zipfile.ZipFile(path, "w") as archive:

            class Pickler(pickle.Pickler):
                def persistent_id(self, item):
                    if not isinstance(item, Storage):
                        return None
                    key = str(len(archive.namelist()))
                    archive.writestr(f"other/data/{key}", item.values.tobytes())
                    return (
                        "storage",
                        sys.modules["torch"].FloatStorage,
                        key,
                        "cpu",
                        item.values.size,
                    )

            Pickler(stream, protocol=2).dump(entries)
            archive.writestr("other/data.pkl", stream.getvalue())
        return gapmeter.load_runs(path, robot=rigs.write(tmp_path, "robot.toml", ROBOT))[0]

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


def test_code_in_the_file_is_never_run(save, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match=r"would need to run .*mkdir"):
        save({"time": MakesAFolder()})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"time": Tensor([0], (3,), (1,))}, "not a whole torch.save archive"),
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
    with pytest.raises(InputError, match=r"not a whole torch\.save archive"):
        gapmeter.load_runs(rigs.write(tmp_path, "run.pt", "text"))
