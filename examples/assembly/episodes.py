"""Three ways to assemble the same parts from the same first views."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest, sem

import gapmeter

import cell
import motion

LOOK_SECONDS, ASSEMBLY_SECONDS = 3.0, 2.8
# Episodes are simulated in batches of this many, so that few beliefs are in memory at once.
BATCH = 50


@dataclass
class Episode:
    """`aim` is where the hand went for the part, if it went at all."""

    part: dict
    belief: gapmeter.Belief | None
    random: np.random.Generator
    aim: tuple | None = None
    looks: int = 0
    success: bool = False
    promised: float | None = None
    refusal: str = ""

    def look(self):
        self.looks += 1
        return self.random.normal(cell.close_view(self.part), cell.look.noise)


def new_episode(seed, number, friction=cell.DRY, **view):
    random = np.random.default_rng([seed, number])
    part = cell.new_part(random, friction)
    return Episode(part, cell.view_from_afar(part, random, **view), random)


def simulate(episodes, skill, sim):
    """A trial cannot be paused, so that of `insert` repeats the pick, with the same noise."""
    if not episodes:
        return []
    columns = {name: [own.part[name] for own in episodes] for name in episodes[0].part}
    aims = np.array([own.aim for own in episodes]).T
    columns |= dict(zip(("policy.x", "policy.y", "policy.yaw"), aims, strict=True))
    return motion.run_trials(skill.policy, skill.name, columns, sim).tolist()


def planner(episodes, skills, sim, confidence=0.9):
    _, pick, insert = skills
    pairs = [
        (own, gapmeter.Executor(own.belief, skills, cell.goal, confidence=confidence))
        for own in episodes
    ]
    for episode, executor in pairs:
        while executor.ask() is cell.look:
            executor.tell(episode.look())
        if executor.ask() is pick:
            episode.aim = cell.most_likely(executor.belief)
            episode.promised = executor.plans[-1].chance
    for skill in (pick, insert):
        due = [pair for pair in pairs if pair[1].ask() is skill]
        outcomes = simulate([episode for episode, _ in due], skill, sim)
        for (_, executor), outcome in zip(due, outcomes, strict=True):
            executor.tell(outcome)
    for episode, executor in pairs:
        episode.success = executor.status == "done"
        if executor.status == "declined":
            episode.refusal = str(executor.plans[-1])
        elif executor.status == "unexplained":
            episode.refusal = "A close look fitted no particle."


def most_likely(episodes, skills, sim):
    for episode in episodes:
        episode.aim = cell.most_likely(episode.belief)
    for episode, outcome in zip(episodes, simulate(episodes, skills[-1], sim), strict=True):
        episode.success = outcome


def always_look(episodes, skills, sim):
    for episode in episodes:
        (episode.belief,) = cell.look.posteriors(episode.belief, episode.look()[None])
    most_likely(episodes, skills, sim)


def play(strategy, skills, count, seed, sim="mujoco", **world):
    done = []
    for first in range(0, count, BATCH):
        batch = [new_episode(seed, n, **world) for n in range(first, min(first + BATCH, count))]
        strategy(batch, skills, sim)
        for episode in batch:
            episode.belief = None
        done += batch
    return done


def wilson(flags):
    ends = binomtest(sum(flags), len(flags)).proportion_ci(method="wilson")
    return [float(ends.low), float(ends.high)]


def summary(episodes):
    """The intervals are at 95%."""
    looks, successes = [own.looks for own in episodes], [own.success for own in episodes]
    half = 1.96 * float(sem(looks)) if len(looks) > 1 else 0.0
    mean, acted = float(np.mean(looks)), float(np.mean([own.aim is not None for own in episodes]))
    return {
        "success": float(np.mean(successes)),
        "success_interval": wilson(successes),
        "looks": mean,
        "looks_interval": [max(mean - half, 0.0), mean + half],
        "seconds": LOOK_SECONDS * mean + ASSEMBLY_SECONDS * acted,
        "declined": float(np.mean([bool(own.refusal) for own in episodes])),
        "refusals": dict(Counter(own.refusal for own in episodes if own.refusal)),
    }
