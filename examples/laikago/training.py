"""Trains an imitation policy in MuJoCo, through `gapmeter.trials`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import gapmeter

from imitation import WEIGHTS_SHAPE, Design, Imitator, Reference
from laikago_model import Floats
from random_search import search

Sampler = Callable[[np.random.Generator], Mapping[str, float]]
TIMESTEP = 0.004
_EPISODE_SECONDS, _DIRECTIONS, _SIZE = 2.4, 24, 0.002
_UPRIGHT = """
[[rule]]
kind = "always"
channel = "base.tilt"
below = 0.65

[[rule]]
kind = "always"
channel = "base.z"
above = 0.25

[conditions]
start = { position = 0.05, velocity = 0.2 }
noise = { position = 0.01, linear_velocity = 0.1, angular_velocity = 0.2, gravity = 0.03 }
push = 0.3
push_interval = 1.2
"""
_AT_SPEED = """name = "follow the clip"
min_duration = {seconds}

[[rule]]
kind = "mean"
channel = "base.forward"
above = {low:.3f}
below = {high:.3f}
after = 1
"""


@dataclass(frozen=True)
class Recipe:
    design: Design = field(default_factory=Design)
    params: gapmeter.Parameters | None = None
    ranges: Sampler | None = None


def write_tasks(folder: Path, reference: Reference, seconds: float) -> Path:
    """Returns the task that judges a policy: upright, and within 0.15 m/s of the clip's speed."""
    (folder / "upright.toml").write_text(_UPRIGHT)
    bounds = {"low": reference.speed - 0.15, "high": reference.speed + 0.15}
    (folder / "task.toml").write_text(_AT_SPEED.format(seconds=seconds, **bounds) + _UPRIGHT)
    return folder / "task.toml"


def train(
    folder: Path, reference: Reference, recipe: Recipe, rounds: int, seed: int
) -> tuple[Floats, list[float]]:
    """The weights, and the mean reward a step in each round."""
    robot, curve = gapmeter.load_robot(folder / "robot.toml"), []

    def evaluate(weights: Floats, directions: Floats, number: int) -> Floats:
        imitator = Imitator(reference, recipe.design, weights, directions)
        policy = imitator.policy()
        # As a sweep, so that both signs of a direction meet the same chance.
        gapmeter.trials(
            robot,
            policy,
            task=folder / "upright.toml",
            trials=len(directions),
            sweep={"policy.sign": [-1, 1]},
            seconds=_EPISODE_SECONDS,
            params=recipe.params,
            conditions=recipe.ranges or (),
            seed=1_000_000 * (seed + 1) + number,
            timestep=TIMESTEP,
            workers=1,
        )
        curve.append(float(imitator.returns.mean()) / (_EPISODE_SECONDS * policy.rate))
        return imitator.returns

    return search(evaluate, np.zeros(WEIGHTS_SHAPE), rounds, _DIRECTIONS, _SIZE, seed), curve
