"""Runs a learner of Stable-Baselines3 in rounds, from which it can resume."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress, TimeElapsedColumn

from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.files import PathLike, writing_to

_UPDATES_PER_ROUND = 20


def learn(
    learner: Any,
    steps: int,
    checkpoint: PathLike,
    *,
    seed: int = 0,
    on_round: Callable[[], str] | None = None,
) -> None:
    """Train an on-policy learner, such as PPO, on its `LearningTask` until it has had `steps`.

    Each round draws new conditions, and ends with a checkpoint. If that file is there already,
    training goes on from it, and ends where it would have without the break.

    Args:
        on_round: Is called before each round, once `task.progress` is set, and may change the
            learner's rates. It returns some words for the progress bar.
    """
    torch, task, path = require("torch", "train", "training"), learner.env, Path(checkpoint)
    each = _UPDATES_PER_ROUND * learner.n_steps * task.num_envs
    parts = {"policy": learner.policy, "optimizer": learner.policy.optimizer}
    first, rounds, scratch = 0, math.ceil(steps / each), path.with_name(f"{path.name}.part")
    if path.exists():
        try:
            saved = torch.load(path, weights_only=True)
            for name, part in parts.items():
                part.load_state_dict(saved[name])
            first, is_same = saved["rounds"], saved["seed"] == seed
        except Exception:  # torch raises many kinds for a file that is not its own.
            is_same = False
        if not is_same:
            raise InputError(path, "is from another training", "Delete it, or name another file")
    with Progress(*Progress.get_default_columns(), TimeElapsedColumn()) as bar:
        line = bar.add_task(path.stem, total=rounds, completed=first)
        for number in range(first, rounds):
            task.progress, task.random = number / rounds, np.random.default_rng([seed, number])
            words = on_round() if on_round else ""
            bar.update(line, description=f"{path.stem} {words}")
            learner.set_random_seed(int(task.random.integers(2**31)))
            task.environment.redraw(number)
            learner.learn(each)
            state = {name: part.state_dict() for name, part in parts.items()}
            with writing_to(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                torch.save(state | {"rounds": number + 1, "seed": seed}, scratch)
                scratch.replace(path)
            bar.advance(line)
