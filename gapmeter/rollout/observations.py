"""A network with its observations and actions, as a policy file describes them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.rollout.policy import Policy, Senses

# The number of values in each kind of observation. None is one for each joint.
WIDTHS = {
    "position": None,
    "velocity": None,
    "previous_action": None,
    "linear_velocity": 3,
    "angular_velocity": 3,
    "gravity": 3,
    "command": 3,
    "height": 1,
    "clock": 2,
    "setting": 1,
}
Network = Callable[[Floats, dict[str, Any]], Floats]


@dataclass(frozen=True, eq=False)
class ObservationTerm:
    """(its value − offset) × scale, for the last `history` steps."""

    kind: str
    offset: Floats
    scale: Floats
    history: int = 1
    period: float = 1.0
    name: str = ""

    def read(self, senses: Senses, previous_action: Floats) -> Floats:
        lanes = len(previous_action)
        if self.kind == "previous_action":
            value = previous_action
        elif self.kind == "height":
            value = senses.pose[:, 2:3]
        elif self.kind == "clock":
            angle = 2 * np.pi * senses.time / self.period
            value = np.tile([np.sin(angle), np.cos(angle)], (lanes, 1))
        elif self.kind == "setting":
            value = senses.settings.get(self.name, np.zeros(lanes))[:, None]
        else:
            value = getattr(senses, self.kind)
        return value if self._is_identity else (value - self.offset) * self.scale

    @cached_property
    def _is_identity(self) -> bool:
        return bool((self.scale == 1).all() and not self.offset.any())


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
    def inputs(self) -> int:
        return self.history * sum(term.history * len(term.scale) for term in self.terms)

    @property
    def kinds(self) -> set[str]:
        return {term.kind for term in self.terms}

    @property
    def setting_names(self) -> list[str]:
        return ["action_scale", *(term.name for term in self.terms if term.kind == "setting")]

    def __call__(self, senses: Senses) -> Floats:
        memory = senses.memory
        previous = memory["action"] if "action" in memory else np.zeros(senses.position.shape)
        parts = [
            _with_history(term.read(senses, previous), term.history, memory, f"term {place}")
            for place, term in enumerate(self.terms)
        ]
        observation = _with_history(np.concatenate(parts, axis=1), self.history, memory, "all")
        output = self.network(_clipped(observation, self.observation_clip), memory)
        if output.shape != senses.position.shape:  # It could be broadcast over joints or trials.
            cure = f"Return a row for each trial and a column for each joint: {previous.shape}"
            raise InputError("network", f"returned an array of shape {output.shape}", cure)
        action = memory["action"] = _clipped(output, self.clip)
        if "action_scale" in senses.settings:
            action = action * senses.settings["action_scale"][:, None]
        return self.offset + self.scale * action


def network_of(policy: Policy) -> NetworkPolicy | None:
    """The network of a policy that was read from a file. None for a user's function."""
    act = inspect.unwrap(policy.act)
    return act if isinstance(act, NetworkPolicy) else None


@dataclass(frozen=True)
class FunctionNetwork:
    """A user's function of the observations alone."""

    function: Callable[[Floats], Floats]

    def __call__(self, observation: Floats, _: dict[str, Any]) -> Floats:
        return np.asarray(self.function(observation), float)


def _with_history(value: Floats, steps: int, memory: dict[str, Any], key: str) -> Floats:
    """Stack the last `steps` values, oldest first. The first value fills the time before it."""
    if steps > 1:
        older = memory[key][:, value.shape[1] :] if key in memory else np.tile(value, steps - 1)
        value = memory[key] = np.concatenate([older, value], axis=1)
    return value


def _clipped(value: Floats, most: float) -> Floats:
    return value if most == np.inf else np.clip(value, -most, most)
