"""Collects the specialists' runs, and distils the transformer from them. Run it again to resume.

In the first round the specialists drive. In the later ones the transformer does, and they only say
what they would have done, so that it learns to mend its own errors.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import gapmeter

from networks import fit, open_onnx, save_onnx
from tasks import HERE, TASKS
from transformer import INPUTS, STEPS, LocomotionTransformer

SKILLS = list(TASKS)
# The share of the training windows from each skill. The jump is a twentieth of a run.
SHARES = np.array([0.4, 0.25, 0.35])
NOISE, BATCH = 0.06, 48


class Demonstrations:
    """A policy for the navigator, which notes each step's observation, skill and advice."""

    def __init__(self, weights: Path, student: LocomotionTransformer | None, seed: int) -> None:
        self.specialists = [open_onnx(weights / f"{s}.onnx") for s in SKILLS]
        self.student, self.random = student, np.random.default_rng(seed)
        self.described = gapmeter.load_policy(HERE / "transformer.toml", network=self.network)
        self.rows = defaultdict(list)

    def act(self, senses: gapmeter.Senses) -> np.ndarray:
        self.trials = senses.trial
        self.skills = [SKILLS.index(skill or "walk") for skill in senses.skill]
        return self.described.act(senses)

    def network(self, history: np.ndarray) -> np.ndarray:
        history = history.astype(np.float32)
        now = history[:, -INPUTS:]
        each = np.array([specialist(now) for specialist in self.specialists])
        advice = each[self.skills, np.arange(len(now))]
        for trial, row in zip(self.trials, np.c_[now, advice, self.skills], strict=True):
            self.rows[trial].append(row)
        if self.student is None:
            return advice + self.random.normal(0, NOISE, advice.shape)
        with torch.no_grad():
            return self.student(torch.tensor(history)).numpy()


def collect(demonstrations: Demonstrations, runs: int, seed: int) -> tuple[np.ndarray, float]:
    """The runs end to end, and their mean score. The skill is -1 in the rows that pad a start."""
    policy = replace(demonstrations.described, act=demonstrations.act)
    options = {"trials": runs, "seed": seed, "conditions": HERE / "ranges.toml", "workers": 1}
    [case] = gapmeter.barkour_run(HERE / "robot.toml", policy, **options).cases
    parts = []
    for trial in case.trials:
        rows = np.array(demonstrations.rows[trial.number][: len(trial.result.path.time) - 1])
        parts += [np.tile(np.r_[rows[0, :-1], -1], (STEPS - 1, 1)), rows]
    return np.vstack(parts).astype(np.float32), case.score


def loss_on(student: LocomotionTransformer, table: np.ndarray):
    """A function that draws some windows, and gives the squared error of all their actions."""
    rows, skills = torch.tensor(table), table[:, -1].astype(int)
    ends = [torch.tensor(np.flatnonzero(skills == skill)) for skill in range(len(SKILLS))]
    counts = np.rint(SHARES * BATCH).astype(int)

    def loss() -> torch.Tensor:
        drawn = [
            own[torch.randint(len(own), (n,))]
            for own, n in zip(ends, counts, strict=True)
            if len(own)
        ]
        windows = rows[torch.cat(drawn)[:, None] + torch.arange(1 - STEPS, 1)]
        actions = student.every_action(windows[..., :INPUTS])
        return torch.nn.functional.mse_loss(actions, windows[..., INPUTS:-1])

    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("trained"), help="a folder")
    parser.add_argument("--weights", type=Path, help="the specialists' folder; by default --out")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--runs", type=int, default=96, help="in each round")
    parser.add_argument("--steps", type=int, default=4000, help="of descent in each round")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    student, tables, out = LocomotionTransformer(), [], options.out
    out.mkdir(parents=True, exist_ok=True)
    for number in range(options.rounds):
        runs, weights = out / f"runs-{number}.npy", out / f"transformer-{number}.pt"
        seed = 1000 * (options.seed + 1) + number
        if not runs.exists():
            driver = student if number else None
            demonstrations = Demonstrations(options.weights or out, driver, seed)
            table, score = collect(demonstrations, options.runs, seed)
            np.save(runs, table)
            print(f"The {'transformer' if driver else 'specialists'} scored {score:.2f}.")
        tables.append(np.load(runs))
        if not weights.exists():
            torch.manual_seed(seed)
            loss = loss_on(student, np.vstack(tables))
            fit(student, loss, options.steps, 3e-3 / (1 + number), f"round {number + 1}")
            torch.save(student.state_dict(), weights)
        student.load_state_dict(torch.load(weights, weights_only=True))
    save_onnx(student, STEPS * INPUTS, out / "transformer.onnx")


if __name__ == "__main__":
    main()
