"""TorchScript policies, and recurrent networks as exporters write them."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import gapmeter
from gapmeter import InputError
from gapmeter.rollout.onnx_network import OnnxNetwork
from gapmeter.rollout.torch_network import TorchNetwork

import rigs

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
POLICY = """rate = 50
joints = ["j1", "j2"]
default_pose = 0
kp = 10
observation = [{ kind = "position" }, { kind = "velocity" }]
"""
STEPS = np.random.default_rng(1).normal(size=(5, 19, 4))


class Base(nn.Module):
    def __init__(self, kind=nn.LSTM, inputs=4, **options):
        super().__init__()
        torch.manual_seed(0)
        self.rnn, self.head = kind(inputs, 3, **options), nn.Linear(3, 2)
        self.register_buffer("h", torch.zeros(options.get("num_layers", 1), 1, 3))
        self.register_buffer("c", torch.zeros(options.get("num_layers", 1), 1, 3))
        self.calls = 0


class Inside(Base):
    def forward(self, x):
        out, (h, c) = self.rnn(x.unsqueeze(0), (self.h, self.c))
        self.h[:], self.c[:] = h, c
        return self.head(out.squeeze(0))


class Rebinding(Base):
    def forward(self, x):
        out, (self.h, self.c) = self.rnn(x.unsqueeze(0), (self.h, self.c))
        return self.head(out.squeeze(0))


class Mixing(Base):
    def forward(self, x):
        self.calls += 1
        return (x - x.mean())[:, :2] * self.calls


class Passing(Base):
    def forward(self, x, h, c):
        out, (h, c) = self.rnn(x.unsqueeze(0), (h, c))
        return self.head(out.squeeze(0)), h, c


class PassingAPair(Base):
    def forward(self, x, state: tuple[Tensor, Tensor] | None = None):
        out, following = self.rnn(x.unsqueeze(0), state)
        return self.head(out.squeeze(0)), following


class Forgetful(Base):
    def forward(self, x):
        return self.head(self.rnn(x.unsqueeze(0))[0].squeeze(0))


class ForgetfulCell(Base):
    def forward(self, x):
        return self.head(self.rnn(x)[0])


class Window(Base):
    def forward(self, x):
        return self.head(self.rnn(x.reshape(-1, 2, 2).transpose(0, 1))[0][-1])


class StepwiseWindow(Base):
    def forward(self, x):
        return self.head(self.rnn(x[None, :, 2:], self.rnn(x[None, :, :2])[1])[0][0])


class CellWindow(Base):
    def forward(self, x):
        return self.head(self.rnn(x[:, 2:], self.rnn(x[:, :2]))[0])


class Noisy(Base):
    def forward(self, x):
        return x[:, :2] + torch.randn(2)


def saved(module, path, how="script", *states):
    example = torch.zeros(1, 4), *states
    if how == "onnx":
        torch.onnx.export(module, example, path / "n.onnx", dynamo=False)
        return OnnxNetwork(path / "n.onnx")
    made = torch.jit.trace(module, example, check_trace=False) if how == "trace" else None
    (made or torch.jit.script(module)).save(path / "n.pt")
    return TorchNetwork(path / "n.pt", 4)


def answers(network, steps):
    memory = {}
    return np.array([network(rows, memory) for rows in steps])


def in_plain_torch(module, lane):
    module, rows = copy.deepcopy(module), torch.tensor(STEPS[:, lane : lane + 1]).float()
    return np.array([module(row).detach()[0] for row in rows])


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        *((kind, "script") for kind in (Inside, Rebinding, Mixing, Passing, PassingAPair)),
        (Passing, "trace"),
        (Passing, "onnx"),
    ],
)
def test_each_lane_has_the_memory_of_a_module_of_its_own(tmp_path, kind, how):
    module = kind(num_layers=2)
    network = saved(module, tmp_path, how, *[module.h, module.c] * (how != "script"))
    together = answers(pickle.loads(pickle.dumps(network)), STEPS)
    plain = (Mixing if kind is Mixing else Inside)(num_layers=2)
    for lane in (0, 7, 18):
        assert together[:, lane] == pytest.approx(in_plain_torch(plain, lane), abs=1e-5)
        assert (answers(network, STEPS[:, lane : lane + 1])[:, 0] == together[:, lane]).all()
    assert not network.is_frozen


@pytest.mark.parametrize("how", ["trace", "onnx"])
@pytest.mark.parametrize(
    ("module", "is_frozen"),
    [
        (lambda: Forgetful(num_layers=2), True),
        (lambda: Forgetful(nn.GRU), True),
        (lambda: ForgetfulCell(nn.LSTMCell), True),
        (lambda: Window(inputs=2), False),
        (lambda: StepwiseWindow(inputs=2), False),
        (lambda: CellWindow(nn.LSTMCell, 2), False),
        (lambda: nn.Linear(4, 2), False),
    ],
)
def test_a_frozen_state_is_told_from_a_window(tmp_path, module, is_frozen, how):
    assert saved(module(), tmp_path, how).is_frozen == is_frozen


@pytest.mark.parametrize(("how", "name"), [("trace", "n.pt"), ("onnx", "n.onnx")])
def test_trials_warn_of_a_state_that_an_export_froze(two_links, tmp_path, how, name):
    saved(Rebinding() if how == "trace" else Inside(), tmp_path, how)
    policy = rigs.write(tmp_path, "policy.toml", f'network = "{name}"\n{POLICY}')
    task = rigs.write(tmp_path, "task.toml", "min_duration = 0.1")
    (note,) = gapmeter.trials(two_links, policy, task=task, trials=1).notes
    assert "frozen on export" in note and "torch.jit.script" in note
    search = {"task": task, "vary": {"policy.kp_scale": (1, 2)}, "trials": 4}
    assert gapmeter.adapt(two_links, policy, **search).notes == (note,)


def test_a_wrong_size_and_random_actions_are_refused(tmp_path):
    saved(Inside(), tmp_path)
    with pytest.raises(InputError, match="observation of 5 values"):
        TorchNetwork(tmp_path / "n.pt", 5)
    with pytest.raises(InputError, match="at random"):
        saved(Noisy(), tmp_path)


class Marker:
    """Unpickling it leaves a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["zipped.pt", "plain.pt", "plain.pkl"])
def test_a_checkpoint_is_never_unpickled(tmp_path, name):
    checkpoint = {"model_state_dict": Marker(tmp_path / "ran")}
    torch.save(checkpoint, tmp_path / name, _use_new_zipfile_serialization="zipped" in name)
    with pytest.raises(InputError, match="checkpoint, which is not opened"):
        gapmeter.load_policy(rigs.write(tmp_path, "p.toml", f'network = "{name}"\n{POLICY}'))
    assert not (tmp_path / "ran").exists()


def test_torchscript_under_another_suffix_is_not_run(tmp_path):
    saved(Inside(), tmp_path)
    (tmp_path / "n.pt").rename(tmp_path / "n.onnx")
    with pytest.raises(InputError, match="no usable ONNX file"):
        gapmeter.load_policy(rigs.write(tmp_path, "p.toml", f'network = "n.onnx"\n{POLICY}'))
