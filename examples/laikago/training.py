"""Trains an imitation policy in MuJoCo, with the PPO of Stable-Baselines3."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO

import gapmeter

from imitation import Design, Imitation, policy_for
from judging import DISTURBANCES
from laikago_model import TIMESTEP, Floats
from latent import BottleneckPolicy
from reference import Reference, joined

# Those of Peng and others.
HAND_SET = {
    "link.chassis.mass*=": [0.8, 1.2],
    "link.??_*.mass*=": [0.8, 1.2],
    "link.chassis.inertia_scale": [0.5, 1.5],
    "link.??_*.inertia_scale": [0.5, 1.5],
    "actuator.*.strength": [0.8, 1.2],
    "joint.*.damping": [0, 0.05],
    "latency": [0, 0.04],
    "contact.friction": [0.5, 1.25],
}
LANES = 256
_RATE = 1e-3
# The price of a nat in the latent, against PPO's normalised advantages.
_BOTTLENECK = 1e-3


@dataclass(frozen=True)
class Recipe:
    design: Design = field(default_factory=Design)
    params: gapmeter.Parameters | None = None
    ranges: Any = None
    has_latent: bool = False
    discount: float = 0.95


def dynamics_of(environment: gapmeter.VectorEnvironment) -> Floats:
    """Each lane's draws of the hand-set ranges, with a spread of 1. Without those it is zeros."""
    draws = [environment.conditions.get(name.removesuffix("*=")) for name in HAND_SET]
    if any(own is None for own in draws):
        return np.zeros((environment.lanes, len(draws)))
    low, high = np.array(list(HAND_SET.values())).T
    return (np.column_stack(draws) - (low + high) / 2) / (high - low) * 12**0.5


def train(
    robot: Path,
    references: Sequence[Reference],
    recipe: Recipe,
    steps: int,
    checkpoint: Path,
    seed: int = 0,
    lanes: int = LANES,
    start: BottleneckPolicy | None = None,
) -> BottleneckPolicy:
    """One network for all the references. It goes on from the checkpoint, else from `start`."""
    torch.set_num_threads(1)
    environment = gapmeter.VectorEnvironment(
        robot,
        policy_for(references[0], recipe.design, np.zeros_like),
        lanes,
        params=recipe.params,
        conditions=[DISTURBANCES, recipe.ranges or {}],
        seed=1000 + seed,  # Trials have lower seeds, so they never meet these draws.
        timestep=TIMESTEP,
    )
    task = Imitation(environment, joined(references), recipe.design, dynamics_of)
    shape = {"dynamics": len(HAND_SET), "has_latent": recipe.has_latent, "log_std_init": -1}
    learner = PPO(
        BottleneckPolicy,
        task,
        lambda _: _RATE * (1 - 0.85 * task.progress),
        n_steps=12,
        batch_size=3 * lanes,
        n_epochs=4,
        gamma=recipe.discount,
        gae_lambda=0.93,
        ent_coef=_BOTTLENECK,
        max_grad_norm=1.0,
        policy_kwargs=shape,
        seed=seed,
        device="cpu",
    )
    if start is not None:
        learner.policy.load_state_dict(start.state_dict())
    learner.policy.log_std.requires_grad_(False)  # As in the paper. Left free, it shrinks too soon.
    gapmeter.learn(
        learner, steps, checkpoint, seed=seed, on_round=lambda: f"reward {task.mean_reward:.2f}"
    )
    return learner.policy
