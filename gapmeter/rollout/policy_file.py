"""Reads a policy's TOML description."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.settings import Section, read_settings
from gapmeter.recordings.recording import DRIVING
from gapmeter.rollout.observations import (
    WIDTHS,
    FunctionNetwork,
    Network,
    NetworkPolicy,
    ObservationTerm,
)
from gapmeter.rollout.onnx_network import MAX_INPUTS, OnnxNetwork
from gapmeter.rollout.policy import Policy

MAX_HISTORY = 1000
_KEYS = (
    *("name", "network", "rate", "joints", "default_pose", "kp", "kd", "imu"),
    *("history", "observation_clip", "observation", "action"),
)
_OWN_KEYS = {"clock": ("period",), "setting": ("name",)}


def read_policy(path: Path, function: Callable[[Floats], Floats] | None = None) -> Policy:
    """`function` stands in for the ONNX file that it names."""
    file = read_settings(path).allowing(*_KEYS)
    joints = file.texts("joints")
    if not joints:
        raise file.error("", "lists no joints", "Add `joints`, in the order of the network")
    pose = _numbers(file, "default_pose", len(joints), None)
    action = file.section("action").allowing("kind", "scale", "offset", "clip")
    kind = action.choice("kind", DRIVING) if "kind" in action else "target"
    terms = tuple(_term(section, pose) for section in file.sections("observation"))
    if not terms:
        raise file.error("", "describes no observation", "Add an [[observation]] for each part")
    network: Network = FunctionNetwork(function) if function else _network(file, path)
    described = NetworkPolicy(
        network,
        terms,
        _history(file),
        _positive(file, "observation_clip", math.inf),
        _numbers(action, "offset", len(joints), pose * (kind == "target")),
        _numbers(action, "scale", len(joints), 1.0),
        _positive(action, "clip", math.inf),
    )
    if described.inputs > MAX_INPUTS:
        problem = f"adds up to {described.inputs} values, over the limit of {MAX_INPUTS}"
        raise file.error("observation", problem, "Shorten the history")
    if isinstance(network, OnnxNetwork) and network.inputs != described.inputs:
        problem = f"adds up to {described.inputs} values, and the network takes {network.inputs}"
        raise file.error("observation", problem, "List every part, with its history")
    if isinstance(network, OnnxNetwork) and network.outputs != len(joints):
        problem = f"lists {len(joints)}, and the network gives {network.outputs} values"
        raise file.error("joints", problem, "List one joint for each")
    kp, kd = (
        _numbers(file, key, len(joints), None) if key in file else None for key in ("kp", "kd")
    )
    name, imu = file.text("name", path.stem), file.text("imu") if "imu" in file else None
    return Policy(described, file.number("rate"), name, joints, pose, kp, kd, kind, imu)


def _network(file: Section, path: Path) -> OnnxNetwork:
    named = path.parent / Path(file.text("network").replace("\\", "/")).expanduser()
    if not named.is_file():
        raise file.error("network", f"there is no file {named}", "Give its path from this file")
    return OnnxNetwork(named)


def _term(section: Section, pose: Floats) -> ObservationTerm:
    common = "kind", "offset", "scale", "history"
    kind = section.allowing(*common, "period", "name").choice("kind", WIDTHS)
    section = section.allowing(*common, *_OWN_KEYS.get(kind, ()))
    width = WIDTHS[kind] or len(pose)
    return ObservationTerm(
        kind,
        _numbers(section, "offset", width, pose if kind == "position" else 0.0),
        _numbers(section, "scale", width, 1.0),
        _history(section),
        _positive(section, "period", None if kind == "clock" else 1.0),
        section.text("name", None if kind == "setting" else ""),
    )


def _numbers(section: Section, key: str, length: int, default: Floats | float | None) -> Floats:
    """Read a list of numbers, or one number that stands for all of them."""
    values: Sequence[float] | Floats | float
    if key not in section and default is not None:
        values = default
    elif isinstance(section.entries.get(key), list):
        values = section.numbers(key, length, ())
    else:
        values = section.number(key)
    return np.broadcast_to(values, length).astype(float)


def _positive(section: Section, key: str, default: float | None) -> float:
    value = section.number(key, default, finite=False)
    if value <= 0:
        raise section.error(key, f"{value:g} cannot be used", "Give a number above zero")
    return value


def _history(section: Section) -> int:
    steps = section.number("history", 1.0)
    if not (steps.is_integer() and 1 <= steps <= MAX_HISTORY):
        raise section.error("history", f"{steps:g} steps", f"Give 1 to {MAX_HISTORY}")
    return int(steps)
