"""Trains one specialist with PPO. Run it again to resume. `walk` comes first."""

import argparse
import copy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO

import gapmeter

from networks import actor_of, fit, load_weights, open_onnx, save_onnx
from tasks import HERE, TASKS, Locomotion
from transformer import SENSES

STEPS = {"walk": 2.5e6, "slope": 4.5e6, "jump": 5e6}
# Until then only the critic learns, as its first guesses would undo a good actor.
CRITIC_FIRST, RATE = 0.03, 4e-4


def new_learner(task: Locomotion, seed: int) -> PPO:
    network = {"net_arch": [192, 128], "activation_fn": torch.nn.ELU, "log_std_init": -1.3}
    return PPO(
        "MlpPolicy",
        task,
        lambda _: RATE * (1 - 0.9 * task.progress),
        n_steps=24,
        batch_size=6 * task.num_envs,
        n_epochs=4,
        gamma=0.975,
        gae_lambda=0.93,
        max_grad_norm=1.0,
        target_kl=0.04,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
    )


def error_of(actor: torch.nn.Module, seen: torch.Tensor, advised: torch.Tensor) -> torch.Tensor:
    rows = torch.randint(len(seen), (512,))
    return torch.nn.functional.mse_loss(actor(seen[rows]), advised[rows])


def copy_flat_walker(
    task: Locomotion, actor: torch.nn.Module, rounds: int, climber: torch.nn.Module | None = None
) -> None:
    """Teach the actor MuJoCo Playground's blind Go1 policy, on the states that it itself visits.

    Where the height map shows a step, the `climber` teaches it instead.
    """
    with tempfile.TemporaryDirectory() as folder:
        gapmeter.get_dataset("go1-policy", folder)
        teacher = open_onnx(Path(folder, "go1_policy.onnx"))
    seen, advised, observation = [], [], task.reset()
    for number in range(rounds):
        for _ in range(100):
            previous, linear, angular, down, angles, speeds, command, ground = np.split(
                observation, [12, 15, 18, 21, 33, 45, SENSES], axis=1
            )
            inputs = np.hstack([linear, 4 * angular, down, angles, 10 * speeds, previous, command])
            advice = np.vstack([teacher(row[None]) for row in inputs])
            if climber:  # A pole covers two of the map's points at most.
                uneven = abs(ground - np.median(ground, axis=1, keepdims=True)) > 0.05
                at_step = uneven.sum(axis=1) > 2
                advice[at_step] = climber(torch.tensor(observation[at_step])).detach().numpy()
            seen.append(observation), advised.append(advice)
            own = actor(torch.tensor(observation)).detach().numpy() if number else advice
            observation = task.step(own + task.random.normal(0, 0.08, own.shape))[0]
        examples = (torch.tensor(np.vstack(own)) for own in (seen, advised))
        fit(actor, partial(error_of, actor, *examples), 2000, 2e-3, f"copy {number + 1}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("skill", choices=TASKS)
    parser.add_argument("--out", type=Path, default=Path("trained"), help="a folder")
    parser.add_argument("--start", type=Path, help="trained weights of this skill, to tune")
    parser.add_argument("--params", type=Path, help="a fit of the robot to train for")
    parser.add_argument("--steps", type=float)
    parser.add_argument("--lanes", type=int, default=256)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    skill, seed, out = options.skill, options.seed, options.out
    start = options.start or (None if skill == "walk" else out / "walk.onnx")
    if start and not start.is_file():
        parser.error(
            f"there are no weights {start} to start from. Train walk first, or give --start"
        )
    # A fit has the robot's own delay, so little is left to doubt.
    conditions = [HERE / "ranges.toml", *["latency=0:0.003"] * bool(options.params)]
    task = TASKS[skill](options.lanes, params=options.params, conditions=conditions, seed=seed)
    learner, checkpoint = new_learner(task, seed), out / f"{skill}.pt"
    actor, steps = actor_of(learner), int(options.steps or STEPS[skill])
    if start:
        load_weights(actor, start)
    elif not checkpoint.exists():
        copy_flat_walker(task, actor, rounds=4)

    def on_round() -> str:
        for weights in [*actor.parameters(), learner.policy.log_std]:
            weights.requires_grad_(task.progress >= CRITIC_FIRST)
        outcomes, task.outcomes = task.outcomes, []
        return f"{np.mean(outcomes):.0%} get across" if outcomes else ""

    gapmeter.learn(learner, steps, checkpoint, seed=seed, on_round=on_round)
    if skill == "walk":  # PPO teaches it tables, but spoils its slow turns on the flat.
        task.progress, task.random = 1, np.random.default_rng(seed)
        copy_flat_walker(task, actor.requires_grad_(), rounds=6, climber=copy.deepcopy(actor))
    save_onnx(actor, task.observation_space.shape[0], out / f"{skill}.onnx")


if __name__ == "__main__":
    main()
