"""A task in the form that Stable-Baselines3 learns from."""

from abc import abstractmethod
from typing import Any

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.extras import require
from gapmeter.features.learning.environment import VectorEnvironment

_WHAT = "training"
spaces = require("gymnasium.spaces", "train", _WHAT)
VecEnv: Any = require("stable_baselines3.common.vec_env", "train", _WHAT).VecEnv
# It only keeps a stray sample from reaching the robot.
_MAX_ACTION = 10.0


class LearningTask(VecEnv):  # type: ignore[misc]
    """A `VecEnv` on a `VectorEnvironment`. A subclass gives `start`, `observe` and `act`.

    Call this `__init__` last in your own, as it starts the lanes to find the observation's size.

    Attributes:
        random: Make every draw with it, so that a seed repeats a training.
        progress: From 0 to 1 during `learn`, for a curriculum.
        age: Each lane's steps since its start.
    """

    render_mode = None

    def __init__(self, environment: VectorEnvironment, actions: int, seconds: float) -> None:
        """An episode is cut off after `seconds`."""
        self.environment, self._limit = environment, round(seconds * environment.policy.rate)
        self.random, self.progress = np.random.default_rng(0), 0.0
        self.age = np.zeros(environment.lanes, int)
        super().__init__(
            environment.lanes,
            spaces.Box(-np.inf, np.inf, self.reset().shape[1:], np.float32),
            spaces.Box(-_MAX_ACTION, _MAX_ACTION, (actions,), np.float32),
        )

    @abstractmethod
    def start(self, lanes: Ints) -> None:
        """Begin a new episode in these lanes, with the environment's `restart`."""

    @abstractmethod
    def observe(self) -> Floats:
        """(lanes, inputs)."""

    @abstractmethod
    def act(self, action: Floats) -> tuple[Floats, Flags, Flags]:
        """Step the environment. Returns the rewards, who failed, and who is to stop unharmed."""

    def reset(self) -> Any:
        self.start(np.arange(len(self.age)))
        # Staggered, so that each batch has every part of an episode.
        self.age[:], self._ends = 0, self.random.integers(1, self._limit + 1, len(self.age))
        self._observation = self.observe().astype(np.float32)
        return self._observation

    def step_async(self, actions: Floats) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        reward, failed, stops = self.act(self._actions.astype(float))
        self.age += 1
        failed = failed | self.environment.diverged
        ended = np.flatnonzero(is_done := failed | stops | (self.age >= self._ends))
        infos: list[dict[str, Any]] = [{} for _ in self.age]
        for lane in ended[~failed[ended]]:  # The last observation's value stands for the rest.
            last = self._observation[lane]
            infos[lane] = {"TimeLimit.truncated": True, "terminal_observation": last}
        if len(ended):
            self.age[ended], self._ends[ended] = 0, self._limit
            self.start(ended)
        self._observation = self.observe().astype(np.float32)
        return self._observation, reward.astype(np.float32), is_done, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(self.age)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, **options: Any) -> list[Any]:
        raise NotImplementedError("lanes are no separate environments")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * len(self.age)

    def close(self) -> None:
        pass
