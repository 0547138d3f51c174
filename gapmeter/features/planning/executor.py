"""Carries out a plan one step at a time, and plans again after each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arguments import check_count
from gapmeter.core.errors import InputError
from gapmeter.features.planning.belief import Belief
from gapmeter.features.planning.lookahead import Branch, Outlook
from gapmeter.features.planning.observer import Observer
from gapmeter.features.planning.search import SkillPlan, search
from gapmeter.features.planning.skill import Skill, Test


class Executor:
    """`ask` names the next skill. You run it, in a simulator or on a robot, and `tell` the result.

    The arguments are those of `plan_skills`. `max_steps` limits the whole episode.

    Attributes:
        status: "running", and in the end "done", "failed", "declined" if there is no safe plan, or
            "unexplained" if a reading fits no particle.
        belief: As it is now.
        plans: One from the start, and one after each step that went well.
        steps: The names of the skills that were run.
    """

    def __init__(
        self,
        belief: Belief,
        skills: Sequence[Skill | Observer],
        goal: Test,
        *,
        confidence: float = 0.9,
        max_steps: int = 5,
        seed: int = 0,
    ) -> None:
        self._skills, self._goal, self._confidence = skills, goal, confidence
        self._max_steps = check_count("max_steps", max_steps, 0)
        self._seed = check_count("seed", seed, 0)
        self.status, self._has_acted = "running", False
        self.plans: list[SkillPlan] = []
        self.steps: list[str] = []
        self._plan_from(belief)

    def ask(self) -> Skill | Observer | None:
        """The skill to run next, or None when the episode is over. It repeats until you `tell`."""
        if self.status != "running":
            return None
        return next(own for own in self._skills if own.name == self.plans[-1].steps[0])

    def tell(self, result: bool | ArrayLike) -> None:
        """Give an observer's reading, or whether a skill succeeded."""
        if (step := self.ask()) is None:
            raise InputError("tell", f"the episode is {self.status}", "Start a new Executor")
        if isinstance(step, Observer):
            reading = step.checked(result)
            self.steps.append(step.name)
            if step.explains(self.belief, reading):
                self._plan_from(*step.posteriors(self.belief, reading[None]))
            else:
                self.status = "unexplained"
            return
        if not isinstance(result, bool | np.bool_):
            raise InputError("tell", f"got {result!r} for {step.name}", "Give True or False")
        self.steps.append(step.name)
        self._has_acted = True
        if result:
            self._plan_from(step.after(self.belief, *step.chances(self.belief)))
        else:
            self.status = "failed"

    def _plan_from(self, belief: Belief) -> None:
        taken = len(self.steps)
        now = Outlook(self._confidence, [Branch(belief)], has_acted=self._has_acted)
        found = search(now, self._skills, self._goal, self._max_steps - taken, self._seed + taken)
        self.belief = belief
        self.plans.append(found)
        self.status = "running" if found.steps else "done" if found.is_safe else "declined"
