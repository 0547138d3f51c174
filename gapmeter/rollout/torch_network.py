"""A TorchScript file as a function of a batch of observations. Loading it runs its code."""

import copy
import io
import math
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.files import check_readable
from gapmeter.rollout.network import AT_RANDOM, MAX_BYTES, NetworkFile

SUFFIXES = (".pt", ".pth", ".jit", ".ts", ".torchscript")
# Torch rounds by the size of a batch, so every batch is padded to this size.
_ROWS = 16
_PROBE_STEPS = 3
Shape = tuple[int, ...]


class TorchNetwork(NetworkFile):
    """Rows run on fresh copies of the module, so any state that it keeps inside is their own.

    Further tensors that it takes are its state too: zeros at first, and then its further outputs.
    The file states no shapes, so `inputs` and `history` are the description's.
    """

    def __init__(self, path: Path, inputs: int, history: int = 1) -> None:
        check_is_torchscript(path)
        require("torch", "torchscript", path)
        self.path, self.inputs, self._model = path, inputs, path.read_bytes()
        self._rows, self._buffers = 1, list[str]()
        try:
            _ = _module(self._model).forward
        except Exception as error:  # Torch's errors share no base class.
            problem = f"is no usable TorchScript file ({_reason(error)})"
            raise InputError(path, problem, "Export the policy again") from None
        probe = np.random.default_rng(0).normal(size=(_PROBE_STEPS, _ROWS, inputs))
        self._find_shapes(probe[:, :1], history)
        first = self._answers(probe[:, :1])
        if not np.array_equal(first, self._answers(probe[:, :1]), equal_nan=True):
            raise InputError(path, *AT_RANDOM)
        self.outputs = first.shape[-1]
        forgets = np.array_equal(first[-1:], self._answers(probe[-1:, :1]))
        self.is_frozen = forgets and self._takes_single_steps(probe[0, :1])
        self._try_batches(probe)

    def __call__(self, observation: Floats, memory: dict[str, Any]) -> Floats:
        blocks = np.zeros((math.ceil(len(observation) / self._rows), self._rows, self.inputs))
        blocks.reshape(-1, self.inputs)[: len(observation)] = observation
        try:
            with _plain_torch() as torch:
                if "network" not in memory:
                    memory["network"] = [self._started(torch) for _ in blocks]
                pairs = zip(memory["network"], blocks, strict=True)
                actions = [self._step(torch, module, own, rows) for (module, own), rows in pairs]
        except Exception as error:
            problem = f"fails on an observation of {self.inputs} values ({_reason(error)})"
            cure = "List every part of it, and export (observation, states...) to (action, "
            raise InputError(self.path, problem, f"{cure}states...)") from None
        return np.concatenate(actions, dtype=float)[: len(observation)]

    def _step(self, torch: Any, module: Any, states: list[Any], rows: Floats) -> Any:
        dtype = torch.float64 if self._is_double else torch.float32
        answer = module(torch.tensor(rows.reshape(self._shape), dtype=dtype), *states)
        action, *further = answer if isinstance(answer, tuple | list) else [answer]
        if len(further) >= len(states):
            states[:] = further[: len(states)]
        elif any(state is not None for state in states):
            raise ValueError("it does not return each state that it takes")
        return action.numpy().reshape(len(rows), -1)

    def _started(self, torch: Any) -> tuple[Any, list[Any]]:
        """A copy of the module and its first states, for `_rows` rows."""
        module = copy.deepcopy(_module(self._model))

        def widened(state: Any) -> Any:
            return state.repeat_interleave(self._rows, -2) if self._rows > 1 else state

        def blank(kind: Any) -> Any:
            if isinstance(kind, torch.TupleType):
                return tuple(map(blank, kind.elements()))
            zeros = torch.zeros(self._state, dtype=torch.float64 if self._is_double else None)
            return None if isinstance(kind, torch.OptionalType) else widened(zeros)

        for name in self._buffers:
            *owners, own = name.split(".")
            owner = module
            for child in owners:
                owner = getattr(owner, child)
            setattr(owner, own, widened(getattr(owner, own)))
        further = module.forward.schema.arguments[2:]
        return module, [blank(own.type) for own in further if "Tensor" in str(own.type)]

    def _answers(self, steps: Floats, memory: dict[str, Any] | None = None) -> Floats:
        memory = {} if memory is None else memory
        return np.array([self(rows, memory) for rows in steps])

    def _find_shapes(self, probe: Floats, history: int) -> None:
        """Those of the observation and the state on which it runs: the usual ones first."""
        weights = _module(self._model).state_dict()
        self._is_double = any(str(own.dtype) == "torch.float64" for own in weights.values())
        hidden = [own.shape[1] for name, own in weights.items() if "weight_hh" in name] or [1]
        states: list[Shape] = [(len(hidden), 1, hidden[0]), (1, 1, hidden[0]), (1, hidden[0])]
        shapes: list[Shape] = [
            (-1, self.inputs),
            (self.inputs,),
            (-1, history, self.inputs // history),
        ]
        errors = []
        for shape, state in product(shapes, states):
            self._shape, self._state = shape, state
            try:
                self._answers(probe)
                return
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _takes_single_steps(self, row: Floats) -> bool:
        """Whether it has recurrent layers, and none of them runs over a window of observations."""
        from torch.utils._python_dispatch import TorchDispatchMode

        with _plain_torch() as torch, torch.inference_mode():  # In it, a layer is one operation.
            module, states = self._started(torch)
            named = module.named_parameters()
            weights = {own.data_ptr() for name, own in named if "weight_ih" in name}
            steps = Counter[int]()

            class Counting(TorchDispatchMode):  # type: ignore[misc]
                def __torch_dispatch__(
                    self, call: Any, _: Any, args: Any, kwargs: Any = None
                ) -> Any:
                    parts = chain(*(own if isinstance(own, list) else [own] for own in args[1:]))
                    for weight in weights & {
                        own.data_ptr() for own in parts if torch.is_tensor(own)
                    }:
                        steps[weight] += math.prod(args[0].shape[:-1])
                    return call(*args, **kwargs or {})

            if weights:
                with Counting():
                    self._step(torch, module, states, row)
        return set(steps.values()) == {1}

    def _try_batches(self, probe: Floats) -> None:
        """Exporters keep the state of one row. Widen it, if rows then stay apart and the same."""
        memory: dict[str, Any] = {}
        expected = self._answers(probe[:, :2], memory)
        before = dict(_module(self._model).named_buffers())
        after = memory["network"][0][0].named_buffers()
        self._buffers = [name for name, own in after if not own.equal(before[name])]
        self._rows = _ROWS
        with suppress(InputError):
            together, reversed_ = self._answers(probe), self._answers(probe[:, ::-1])
            alone = self._answers(probe[:, :2])
            are_apart = np.array_equal(together, reversed_[:, ::-1])
            are_apart &= np.array_equal(together[:, :2], alone)
            if (
                are_apart
                and alone.shape == expected.shape
                and np.allclose(alone, expected, 1e-4, 1e-5)
            ):
                return
        self._rows = 1


def check_is_torchscript(path: Path) -> None:
    """By the names in its archive. A checkpoint is a pickle, which is never opened."""
    check_readable(path, MAX_BYTES)
    with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(path) as archive:
        if any(name.partition("/")[2] == "constants.pkl" for name in archive.namelist()):
            return
    raise InputError(
        path,
        "is no TorchScript file; it may be a training checkpoint, which is not opened",
        "Export the policy with torch.jit.script or as ONNX, as your trainer's play script does",
    )


def _reason(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:200]  # A script's traceback comes first.


@contextmanager
def _plain_torch() -> Iterator[Any]:
    """On one thread and unoptimised, as either would change the rounding from call to call.

    MKL-DNN is off, since its LSTM writes past a state of the wrong shape, and does not raise.
    """
    torch = require("torch", "torchscript", "a TorchScript policy")
    threads, has_mkldnn = torch.get_num_threads(), torch.backends.mkldnn.enabled
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            yield torch
    finally:
        torch.set_num_threads(threads)
        torch.backends.mkldnn.enabled = has_mkldnn


@lru_cache(16)
def _module(model: bytes) -> Any:
    with _plain_torch() as torch, warnings.catch_warnings(action="ignore"):  # It is deprecated.
        return torch.jit.load(io.BytesIO(model), map_location="cpu").eval()
