"""An ONNX file as a function of a batch of observations."""

import copy
import math
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.files import MEGABYTE, check_readable
from gapmeter.rollout.network import AT_RANDOM, MAX_BYTES, MAX_INPUTS, NetworkFile

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_EXPORT_AGAIN = "Export the policy again"
_DRAWS = ("Random", "Bernoulli", "Multinomial")
_RECURRENT = ("LSTM", "GRU", "RNN")


class OnnxNetwork(NetworkFile):
    """The first input is the observation, and the first output the action.

    Any further inputs are its state: zeros at the start, and then the further outputs in order.
    """

    def __init__(self, path: Path) -> None:
        check_readable(path, MAX_BYTES)
        onnx = require("onnx", "policy", path)
        self.path, self._model, self._is_batched = path, path.read_bytes(), False
        try:
            graph = onnx.load_from_string(self._model)
            _check_parts(onnx, graph, path)
            if _take_in_weights(onnx, graph, path):
                self._model = graph.SerializeToString()
            session = _session(self._model)
            inputs, outputs = session.get_inputs(), session.get_outputs()
            if len(outputs) < len(inputs) or any(item.type not in _TYPES for item in inputs):
                problem = "has inputs other than an observation and a state that it returns"
                raise InputError(path, problem, "Export it with one input of floats")
            if sum(math.prod(_one_row(item.shape)) for item in inputs) > MAX_INPUTS:
                problem = f"takes over {MAX_INPUTS} values a step"
                raise InputError(path, problem, "Export it with a batch of 1")
            self._names = [item.name for item in inputs]
            self._blank = [np.zeros(_one_row(item.shape), _TYPES[item.type]) for item in inputs]
            self.inputs = self._blank[0].size
            self.outputs = self._checked_outputs(path)
            self.is_frozen = len(inputs) == 1 and self._takes_single_steps(graph)
        except InputError:
            raise
        except Exception as error:  # protobuf and onnxruntime share no base class.
            raise _unusable(path, error) from None
        if len(inputs) == 1 and self._blank[0].shape == (1, self.inputs):
            self._try_batches(graph)

    def __call__(self, observation: Floats, memory: dict[str, Any]) -> Floats:
        blank = self._blank[0]
        observation = observation.astype(blank.dtype)
        if self._is_batched:
            # One row takes another code path, which rounds differently.
            rows = observation if len(observation) > 1 else np.tile(observation, (2, 1))
            action = self._run({self._names[0]: rows})[0].reshape(len(rows), -1)
            return np.asarray(action[: len(observation)], float)
        states = memory.setdefault("network", [self._blank[1:]] * len(observation))
        actions = []
        for lane, row in enumerate(observation):
            feed = zip(self._names, [row.reshape(blank.shape), *states[lane]], strict=True)
            action, *states[lane] = self._run(dict(feed))[: len(self._names)]
            actions.append(action.ravel())
        return np.array(actions, float)

    def _run(self, feed: dict[str, Any]) -> Any:
        session = _session(self._model)
        try:
            return session.run(None, feed)
        except Exception as error:
            problem = f"fails on an observation ({_reason(error)})"
            raise InputError(
                self.path, problem, "Check the order and scale of its inputs"
            ) from None

    def _checked_outputs(self, path: Path) -> int:
        feed = dict(zip(self._names, self._blank, strict=True))
        first, again = (_session(self._model).run(None, feed) for _ in range(2))
        for name, blank, state in zip(self._names[1:], self._blank[1:], first[1:], strict=False):
            if state.shape != blank.shape:
                problem = (
                    f"its input {name!r} is {blank.shape}, and the output for it {state.shape}"
                )
                cure = "Export (observation, states...) to (action, states...), in that order"
                raise InputError(path, problem, cure)
        if not np.array_equal(first[0], again[0], equal_nan=True):  # As dropout in training does.
            raise InputError(path, *AT_RANDOM)
        return int(first[0].size)

    def _takes_single_steps(self, model: Any) -> bool:
        """Whether it has recurrent layers, each of which takes one step from a constant state."""
        layers = [node for node in model.graph.node if node.op_type in _RECURRENT]
        starts = [name for node in layers for name in node.input[5:6] if name]
        # An unrolled cell is a product with weights that keep their name in torch.
        products = (node for node in model.graph.node if node.op_type in ("Gemm", "MatMul"))
        cells = [node for node in products if "weight_ih" in node.input[1]]
        if not layers + cells or len({node.input[1] for node in cells}) < len(cells):
            return False
        sequences, opened = [node.input[0] for node in layers + cells], copy.deepcopy(model)
        for name in {*sequences, *starts}.difference(port.name for port in model.graph.output):
            opened.graph.output.add(name=name)
        session, blank = _session(opened.SerializeToString()), self._blank[0]
        first, second = (
            session.run([*sequences, *starts], {self._names[0]: blank + value}) for value in (0, 1)
        )
        are_single = all(math.prod(own.shape[:-1]) == 1 for own in first[: len(sequences)])
        states = first[len(sequences) :], second[len(sequences) :]
        return are_single and all(map(np.array_equal, *states))

    def _try_batches(self, graph: Any) -> None:
        """Exporters often fix the batch size at 1. Free it, if the answers stay the same."""
        probe, fixed = np.random.default_rng(0).normal(size=(3, self.inputs)), self._model
        expected = self(probe, {})
        for port in (*graph.graph.input, *graph.graph.output):
            if port.type.tensor_type.shape.dim and port.name not in _weights(graph):
                port.type.tensor_type.shape.dim[0].dim_param = "trials"
        del graph.graph.value_info[:]
        self._model, self._is_batched = graph.SerializeToString(), True
        try:
            np.testing.assert_allclose(self(probe, {}), expected, 1e-4, 1e-5)
        except Exception:
            self._model, self._is_batched = fixed, False


def read_metadata(path: Path) -> dict[str, str]:
    check_readable(path, MAX_BYTES)
    onnx = require("onnx", "policy", path)
    try:
        model = onnx.load_from_string(path.read_bytes())
    except Exception as error:
        raise _unusable(path, error) from None
    return {entry.key: entry.value for entry in model.metadata_props}


def _unusable(path: Path, error: Exception) -> InputError:
    return InputError(path, f"is no usable ONNX file ({_reason(error)})", _EXPORT_AGAIN)


def _weights(graph: Any) -> set[str]:
    return {tensor.name for tensor in graph.graph.initializer}


def _one_row(shape: list[int | str | None]) -> list[int]:
    return [size if isinstance(size, int) else 1 for size in shape]


def _check_parts(onnx: Any, graph: Any, path: Path) -> None:
    """Refuse a file that draws random numbers or may never end."""
    for part in _parts(graph):
        if isinstance(part, onnx.NodeProto) and part.op_type == "Loop":
            cure = f"{_EXPORT_AGAIN}, by tracing, which unrolls loops"
            raise InputError(path, "has a Loop, which may never end", cure)
        if isinstance(part, onnx.NodeProto) and part.op_type.startswith(_DRAWS):
            raise InputError(path, *AT_RANDOM)


def _take_in_weights(onnx: Any, graph: Any, path: Path) -> bool:
    """Read those that lie in files beside the model, so that onnxruntime opens no file itself."""
    tensors = (part for part in _parts(graph) if isinstance(part, onnx.TensorProto))
    outside = [own for own in tensors if own.data_location == own.EXTERNAL or own.external_data]
    room = MAX_BYTES
    for tensor in outside:
        stated = {entry.key: entry.value for entry in tensor.external_data}
        file = path.parent / (name := stated.get("location", ""))
        if not (file.is_file() and file.resolve().parent == path.resolve().parent):
            problem = f"keeps its weights in another file, {name!r}, which is not beside it"
            raise InputError(path, problem, "Copy that file there, under that name")
        start, size = int(stated.get("offset", 0)), file.stat().st_size
        length = int(stated.get("length", size - start))
        if not 0 <= length <= min(size - start, room):
            problem = f"is cut short, or the weights are over {MAX_BYTES // MEGABYTE} MB"
            raise InputError(file, problem, f"Copy it again, with the {path.name} of that export")
        with file.open("rb") as opened:
            opened.seek(start)
            tensor.raw_data, room = opened.read(length), room - length
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return bool(outside)


def _parts(graph: Any) -> Iterator[Any]:
    """Nodes and tensors also lie in constants, sparse weights, functions and the graphs of If."""
    parts = [graph]
    while parts:
        yield (part := parts.pop())
        for field, value in part.ListFields():
            if field.message_type:
                parts.extend([value] if hasattr(value, "ListFields") else value)


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][-200:]


@lru_cache(16)
def _session(model: bytes) -> Any:
    # Its builds report to Microsoft by default. This counts only before it is first imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = require("onnxruntime", "policy", "an ONNX policy")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
