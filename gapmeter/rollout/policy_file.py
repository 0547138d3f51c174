"""A policy that a TOML file describes: a network, with its observations and actions."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.settings import Section, read_settings
from gapmeter.recordings.recording import DRIVING
from gapmeter.rollout.network import MAX_INPUTS, NetworkFile
from gapmeter.rollout.onnx_network import OnnxNetwork
from gapmeter.rollout.policy import Policy, Senses
from gapmeter.rollout.skills import SENT, combine_skills
from gapmeter.rollout.torch_network import SUFFIXES, TorchNetwork

# The number of values in each kind of observation. None is one for each joint, and a height map
# has one for each of its points.
WIDTHS = {
    "position": None,
    "velocity": None,
    "previous_action": None,
    "linear_velocity": 3,
    "angular_velocity": 3,
    "gravity": 3,
    "command": 3,
    "height": 1,
    "height_map": 0,
    "clock": 2,
    "setting": 1,
}
# The kind that a draft gives to a part which is none of those.
UNKNOWN = "unknown"
Network = Callable[[Floats, dict[str, Any]], Floats]
MAX_HISTORY, _MAX_GRID = 1000, 1000
_KEYS = (
    *("name", "network", "rate", "joints", "default_pose", "kp", "kd", "imu"),
    *("history", "observation_clip", "observation", "action", "route"),
)
_PICKLES = (".pkl", ".pickle", ".ckpt", ".zip", ".pt2")
_OWN_KEYS = {"clock": ("period",), "setting": ("name",), "height_map": ("ahead", "left", "pits")}
# The key in `Senses.memory` of the lanes that have just started afresh, in training.
RESTARTED = "restarted"


@dataclass(frozen=True, eq=False)
class ObservationTerm:
    """(its value − offset, within ± clip) × scale, for the last `history` steps."""

    kind: str
    offset: Floats
    scale: Floats
    history: int = 1
    period: float = 1.0
    name: str = ""
    clip: float = math.inf
    points: Floats | None = None
    pits: tuple[str, ...] = ()

    def read(self, senses: Senses, previous_action: Floats) -> Floats:
        lanes = len(previous_action)
        if self.kind == "previous_action":
            value = previous_action
        elif self.kind == "height":
            value = senses.pose[:, 2:3]
        elif self.points is not None:
            value = senses.height_map(self.points, self.pits)
        elif self.kind == "clock":
            angle = 2 * np.pi * senses.time / self.period
            value = np.tile([np.sin(angle), np.cos(angle)], (lanes, 1))
        elif self.kind == "setting":
            value = senses.settings.get(self.name, np.zeros(lanes))[:, None]
        else:
            value = getattr(senses, self.kind)
        return value if self._is_identity else _clipped(value - self.offset, self.clip) * self.scale

    @cached_property
    def _is_identity(self) -> bool:
        return bool((self.scale == 1).all() and not self.offset.any() and self.clip == math.inf)


@dataclass(frozen=True, eq=False)
class NetworkPolicy:
    """command = offset + scale × the network's clipped output."""

    network: Network
    terms: tuple[ObservationTerm, ...]
    history: int
    observation_clip: float
    offset: Floats
    scale: Floats
    clip: float

    @property
    def kinds(self) -> set[str]:
        return {term.kind for term in self.terms}

    @property
    def setting_names(self) -> list[str]:
        return ["action_scale", *(term.name for term in self.terms if term.kind == "setting")]

    def __call__(self, senses: Senses) -> Floats:
        return self.command(self.network(self.observation(senses), senses.memory), senses)

    def observation(self, senses: Senses) -> Floats:
        memory, scale = senses.memory, self._scale(senses)
        previous = memory["action"] if "action" in memory else np.zeros(senses.position.shape)
        if SENT in memory:
            previous = np.divide(
                memory[SENT] - self.offset, scale, previous.copy(), where=scale != 0
            )
        if (is_new := memory.pop(RESTARTED, None)) is not None:
            previous = np.where(is_new[:, None], 0, previous)
        parts = [
            _with_history(
                term.read(senses, previous), term.history, memory, f"term {place}", is_new
            )
            for place, term in enumerate(self.terms)
        ]
        whole = _with_history(np.concatenate(parts, axis=1), self.history, memory, "all", is_new)
        return _clipped(whole, self.observation_clip)

    def command(self, output: Floats, senses: Senses) -> Floats:
        if output.shape != (shape := senses.position.shape):  # It could be broadcast.
            cure = f"Return a row for each trial and a column for each joint: {shape}"
            raise InputError("network", f"returned an array of shape {output.shape}", cure)
        action = senses.memory["action"] = _clipped(output, self.clip)
        return self.offset + self._scale(senses) * action

    def _scale(self, senses: Senses) -> Floats:
        factor = senses.settings.get("action_scale")
        return self.scale if factor is None else self.scale * factor[:, None]


def network_of(policy: Policy) -> NetworkPolicy | None:
    """The network of a policy that was read from a file. None for a user's function."""
    act = inspect.unwrap(policy.act)
    return act if isinstance(act, NetworkPolicy) else None


def _with_history(
    value: Floats, steps: int, memory: dict[str, Any], key: str, is_new: Flags | None
) -> Floats:
    """Stack the last `steps` values, oldest first. The first value fills the time before it."""
    if steps > 1:
        older = memory[key][:, value.shape[1] :] if key in memory else np.tile(value, steps - 1)
        if is_new is not None:
            older = np.where(is_new[:, None], np.tile(value, steps - 1), older)
        value = memory[key] = np.concatenate([older, value], axis=1)
    return value


def _clipped(value: Floats, most: float) -> Floats:
    return value if most == np.inf else np.clip(value, -most, most)


def read_policy(path: Path, function: Callable[[Floats], Floats] | None = None) -> Policy:
    """`function` stands in for the network file that it names."""
    file = read_settings(path)
    policy = _skills(file, path) if "skills" in file else _one_policy(file, path, function)
    return replace(policy, route=_named_file(file, "route", path) if "route" in file else None)


def _skills(file: Section, path: Path) -> Policy:
    table, policies = file.allowing("name", "route", "skills").section("skills"), {}
    for skill in table.entries:
        own = _named_file(table, skill, path)
        policies[skill] = _one_policy(read_settings(own), own, None)
    return combine_skills(policies, file.text("name", path.stem))


def _named_file(section: Section, key: str, path: Path) -> Path:
    named = path.parent / Path(section.text(key).replace("\\", "/")).expanduser()
    if not named.is_file():
        raise section.error(key, f"there is no file {named}", "Give its path from this file")
    return named


def _one_policy(file: Section, path: Path, function: Callable[[Floats], Floats] | None) -> Policy:
    file = file.allowing(*_KEYS)
    joints = file.texts("joints")
    if not joints:
        raise file.error("", "lists no joints", "Add `joints`, in the order of the network")
    pose = _numbers(file, "default_pose", len(joints), None)
    action = file.section("action").allowing("kind", "scale", "offset", "clip")
    kind = action.choice("kind", DRIVING) if "kind" in action else "target"
    terms = tuple(_term(section, pose) for section in file.sections("observation"))
    if not terms:
        raise file.error("", "describes no observation", "Add an [[observation]] for each part")
    history = _history(file)
    inputs = history * sum(term.history * len(term.scale) for term in terms)
    if inputs > MAX_INPUTS:
        problem = f"adds up to {inputs} values, over the limit of {MAX_INPUTS}"
        raise file.error("observation", problem, "Shorten the history")
    network = _wrapped(function) if function else _network(file, path, inputs, len(joints))
    described = NetworkPolicy(
        network,
        terms,
        history,
        _positive(file, "observation_clip", math.inf),
        _numbers(action, "offset", len(joints), pose * (kind == "target")),
        _numbers(action, "scale", len(joints), 1.0),
        _positive(action, "clip", math.inf),
    )
    kp, kd = (
        _numbers(file, key, len(joints), None) if key in file else None for key in ("kp", "kd")
    )
    name, imu = file.text("name", path.stem), file.text("imu") if "imu" in file else None
    return Policy(described, file.number("rate"), name, joints, pose, kp, kd, kind, imu)


def _wrapped(function: Callable[[Floats], Floats]) -> Network:
    return lambda observation, _: np.asarray(function(observation), float)


def _network(file: Section, path: Path, inputs: int, joints: int) -> NetworkFile:
    """Only its suffix makes a file TorchScript, so no program can pass for an ONNX file."""
    named = _named_file(file, "network", path)
    if named.suffix.lower() in _PICKLES:
        cure = "Export the policy as ONNX, or with torch.jit.script as a .pt file"
        raise file.error("network", f"{named.name} is a checkpoint, which is not opened", cure)
    is_script = named.suffix.lower() in SUFFIXES
    network = TorchNetwork(named, inputs, _history(file)) if is_script else OnnxNetwork(named)
    if network.inputs != inputs:
        problem = f"adds up to {inputs} values, and the network takes {network.inputs}"
        raise file.error("observation", problem, "List every part, with its history")
    if network.outputs != joints:
        problem = f"lists {joints}, and the network gives {network.outputs} values"
        raise file.error("joints", problem, "List one joint for each")
    return network


def _term(section: Section, pose: Floats) -> ObservationTerm:
    common = "kind", "offset", "scale", "clip", "history"
    section = section.allowing(*common, *(key for keys in _OWN_KEYS.values() for key in keys))
    if section.text("kind") == UNKNOWN:
        cure = "Give it the `kind` that it stands for, or write the policy in Python"
        raise section.error("", f"the draft could not describe {section.text('name', 'it')}", cure)
    kind = section.choice("kind", WIDTHS)
    section = section.allowing(*common, *_OWN_KEYS.get(kind, ()))
    points = _grid(section) if kind == "height_map" else None
    width = WIDTHS[kind] or len(pose if points is None else points)
    return ObservationTerm(
        kind,
        _numbers(section, "offset", width, pose if kind == "position" else 0.0),
        _numbers(section, "scale", width, 1.0),
        _history(section),
        _positive(section, "period", None if kind == "clock" else 1.0),
        section.text("name", None if kind == "setting" else ""),
        _positive(section, "clip", math.inf),
        points,
        section.texts("pits"),
    )


def _grid(section: Section) -> Floats:
    """A height map's points: a row of those `ahead` for each distance to the `left`."""
    axes = []
    for key in ("ahead", "left"):
        first, last, count = section.numbers(key, 3, (0, 0, 0))
        if not (float(count).is_integer() and 1 <= count <= _MAX_GRID):
            cure = f"Write [first, last, count] in metres, with a count of 1 to {_MAX_GRID}"
            raise section.error(key, "is no row of points", cure)
        axes.append(np.linspace(first, last, int(count)))
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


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
