"""The beliefs that a sequence of steps may lead to, and the chance of getting there."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gapmeter.features.planning.belief import Belief, draw_evenly
from gapmeter.features.planning.blame import MIN_CHANCE_OF_GO
from gapmeter.features.planning.observer import Observer
from gapmeter.features.planning.skill import Skill, Test, allowed

Step = Skill | Observer
# What one step may spend: imagined readings, and particles at which a skill is evaluated. All the
# branches share them, down to the least number.
_READINGS, _LEAST_READINGS, _PARTICLES, _LEAST_PARTICLES = 64, 8, 4096, 96


class Branch(NamedTuple):
    """What follows one reading.

    Attributes:
        case: Numbers the readings before the first action, which risk nothing.
        reached: The chance, within its case, of getting as far as its last reading.
        chance: That of the skills since then.
    """

    belief: Belief
    case: int = 0
    reached: float = 1.0
    chance: float = 1.0


@dataclass(frozen=True, eq=False)
class Outlook:
    """`shares` has each case's probability. `blocked` is a branch that the last skill ended."""

    confidence: float
    branches: list[Branch]
    steps: tuple[Step, ...] = ()
    shares: tuple[float, ...] = (1.0,)
    blocked: Branch | None = None
    has_acted: bool = False

    def allows(self, step: Step) -> bool:
        holds = (allowed(step, own.belief) for own in self.branches)
        if isinstance(step, Skill):
            return any(own.any() for own in holds)
        return all(own.all() for own in holds)

    def then(self, step: Step, random: np.random.Generator) -> Self:
        if isinstance(step, Skill):
            after = self._acted(step, random)
        else:
            after = self._observed(step, random)
        return replace(after, steps=(*self.steps, step))

    def odds(self, goal: Test) -> tuple[float, float] | None:
        """The share of cases that reach the goal safely, and their chance. None if few do."""
        chances = np.zeros(len(self.shares))
        for belief, case, reached, chance in self.branches:
            chance *= belief.mean(belief.holds("the goal", goal))
            chances[case] += reached * chance * self._is_enough(chance)
        safe = np.array(self.shares) * [self._is_enough(own) for own in chances]
        if safe.sum() < MIN_CHANCE_OF_GO:
            return None
        return float(min(safe.sum(), 1)), float(safe @ chances / safe.sum())

    def _is_enough(self, chance: float) -> bool:
        """The executor plans again after each reading, and would stop in a branch that is not."""
        return chance >= self.confidence - 1e-9

    def _acted(self, skill: Skill, random: np.random.Generator) -> Self:
        size = max(_PARTICLES // len(self.branches), _LEAST_PARTICLES)
        beliefs = [own.belief.thinned(size, random) for own in self.branches]
        kept, ended = [], []
        for branch, belief, own in zip(
            self.branches, beliefs, skill.chances(*beliefs), strict=True
        ):
            chance = branch.chance * belief.mean(own) * trust(branch.belief)
            if self._is_enough(chance):
                kept.append(branch._replace(belief=skill.after(belief, own), chance=chance))
            else:
                ended.append(branch._replace(chance=chance))
        blocked = max(ended, key=lambda branch: branch.chance, default=None)
        return replace(self, branches=kept, blocked=blocked, has_acted=True)

    def _observed(self, observer: Observer, random: np.random.Generator) -> Self:
        if not self.has_acted:
            shared = [own._replace(reached=self.shares[own.case]) for own in self.branches]
            found = _split(shared, observer, _READINGS, random)
            cases = [Branch(own.belief, case) for case, own in enumerate(found)]
            return replace(self, branches=cases, shares=tuple(own.reached for own in found))
        live = sorted({own.case for own in self.branches})
        groups = ([own for own in self.branches if own.case == case] for case in live)
        count = max(_READINGS // len(live), _LEAST_READINGS)
        found = [own for group in groups for own in _split(group, observer, count, random)]
        return replace(self, branches=found, blocked=None)


def _split(
    branches: list[Branch], observer: Observer, count: int, random: np.random.Generator
) -> list[Branch]:
    """Imagine `count` readings in all, each from a particle that is drawn to be the truth."""
    masses = np.array([own.reached * own.chance for own in branches])
    counts, found = np.bincount(draw_evenly(masses, count, random), minlength=len(masses)), []
    for (belief, case, *_), own in zip(branches, counts.tolist(), strict=True):
        if own:
            imagined = observer.simulate(belief, draw_evenly(belief.weights, own, random), random)
            readings, repeats = np.unique(imagined, axis=0, return_counts=True)
            after = zip(observer.posteriors(belief, readings), repeats / count, strict=True)
            found += [Branch(posterior, case, share * masses.sum()) for posterior, share in after]
    return found


def trust(belief: Belief) -> float:
    """Few draws cannot show that a failure is rare, so count one more that fails.

    Otherwise a reading that leaves a handful of particles would pass for certainty.
    """
    return 1.0 if belief.exact else 1 - 1 / (belief.effective_size + 1)
