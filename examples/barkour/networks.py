"""Supervised fitting of a network, and its weights as an ONNX file."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from rich.progress import track


def actor_of(learner) -> torch.nn.Sequential:
    """From an observation to the mean action. It shares the learner's weights."""
    return torch.nn.Sequential(*learner.policy.mlp_extractor.policy_net, learner.policy.action_net)


def fit(
    network: torch.nn.Module, loss: Callable[[], torch.Tensor], steps: int, rate: float, title: str
) -> None:
    """`loss` draws a new batch at each call."""
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.1)
    for _ in track(range(steps), title):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()


def save_onnx(network: torch.nn.Module, inputs: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    names = {"input_names": ["observation"], "output_names": ["action"]}
    batched = {name: {0: "trials"} for name in ("observation", "action")}
    with warnings.catch_warnings(action="ignore"):  # The newer exporter needs one more package.
        example = (torch.zeros(2, inputs),)
        torch.onnx.export(network, example, path, dynamo=False, dynamic_axes=batched, **names)


def open_onnx(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It counts only before the import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path.read_bytes(), options)
    name = session.get_inputs()[0].name
    return lambda inputs: session.run(None, {name: inputs})[0]


def load_weights(network: torch.nn.Module, path: Path) -> None:
    tensors = onnx.load(path).graph.initializer
    network.load_state_dict({t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in tensors})
