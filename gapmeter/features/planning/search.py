"""The breadth-first search for the shortest safe plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gapmeter.core.arguments import check_count, check_share
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.features.planning.belief import Belief
from gapmeter.features.planning.blame import Diagnosis
from gapmeter.features.planning.lookahead import Branch, Outlook, Step, trust
from gapmeter.features.planning.observer import Observer
from gapmeter.features.planning.skill import Skill, Test, allowed, always

MAX_SEQUENCES = 2000
_WHY = {
    "uncertain": "{blame} is too uncertain for {blocked}",
    "untrained": "{blame} lies outside what {blocked} was trained on",
    "unlikely": "{blocked} is likely to fail, mostly because of {blame}",
    "risky": "{blocked} is safe alone, but not together with the steps before it",
    "unready": "what {blocked} requires may not hold",
    "few particles": "too few particles are left to judge {blocked}; give more, or exact=True",
    "unreachable": "no sequence of these skills reaches the goal in the steps allowed",
}


@dataclass(frozen=True)
class SkillPlan:
    """The shortest safe plan, or why there is none. `print` gives it as a sentence.

    Attributes:
        reason: "safe", or else "uncertain", "untrained", "unlikely", "risky", "unready",
            "few particles" or "unreachable".
        steps: The names of the skills, in order.
        chance: That it reaches the goal, once it begins to act.
        chance_of_go: That the observations which it begins with will let it act.
        blocked: With no plan, the furthest skill that was not safe.
        blame: The condition of that skill which is in the way.
    """

    reason: str
    steps: tuple[str, ...] = ()
    chance: float = 0.0
    chance_of_go: float = 0.0
    blocked: str | None = None
    blame: str | None = None

    @property
    def is_safe(self) -> bool:
        return self.reason == "safe"

    def __str__(self) -> str:
        if not self.is_safe:
            return f"There is no safe plan: {_WHY[self.reason].format(**vars(self))}."
        if not self.steps:
            return "The goal is reached."
        sentence = f"The plan is {', '.join(self.steps)}, with a chance of {_percent(self.chance)}"
        if self.chance_of_go < 1 - 1e-9:
            sentence += (
                f" if what it sees lets it act, as in {_percent(self.chance_of_go)} of cases"
            )
        return f"{sentence}."


def plan_skills(
    belief: Belief,
    skills: Sequence[Skill | Observer],
    goal: Test,
    *,
    confidence: float = 0.9,
    max_steps: int = 5,
    seed: int = 0,
) -> SkillPlan:
    """Find the shortest sequence of skills that reaches the goal at a confidence.

    Of equally short ones it takes the likeliest.

    Args:
        goal: For each particle of a belief, whether the job is done there.
        confidence: The least chance that all the plan's actions succeed.
    """
    return search(Outlook(confidence, [Branch(belief)]), skills, goal, max_steps, seed)


def search(
    start: Outlook, skills: Sequence[Step], goal: Test, max_steps: int, seed: int
) -> SkillPlan:
    _check_problem(start.branches[0].belief, skills, start.confidence)
    check_count("max_steps", max_steps, 0)
    random, tried = np.random.default_rng(check_count("seed", seed, 0)), 0
    level = [start]
    blocked: Outlook | None = None
    while level:
        if found := [(odds, own) for own in level if (odds := own.odds(goal))]:
            (go, chance), best = max(found, key=lambda pair: pair[0][0] * pair[0][1])
            return SkillPlan("safe", tuple(step.name for step in best.steps), chance, go)
        parents, level = [own for own in level if len(own.steps) < max_steps], []
        for parent, step in ((own, step) for own in parents for step in skills if own.allows(step)):
            if (tried := tried + 1) > MAX_SEQUENCES:
                problem = f"would try over {MAX_SEQUENCES} sequences of skills"
                cure = f"Lower {option('max_steps')}, or say in `requires` when each skill applies"
                raise InputError("the plan", problem, cure)
            child = parent.then(step, random)
            if child.odds(always):
                level.append(child)
            elif child.blocked and isinstance(step, Skill) and step.effect(child.blocked.belief):
                blocked = max(blocked or child, child, key=partial(_progress, goal))
    return _refusal(blocked, random) if blocked else SkillPlan("unreachable")


def _check_problem(belief: Belief, skills: Sequence[Step], confidence: float) -> None:
    check_share("confidence", confidence)
    if not isinstance(belief, Belief):
        raise InputError("belief", f"got a {type(belief).__name__}", "Pass a gapmeter.Belief")
    if not isinstance(skills, Sequence) or not all(isinstance(own, Step) for own in skills):
        raise InputError("skills", "are not all skills", "Pass a list of Skill and Observer")
    if len({own.name for own in skills}) < len(skills):
        raise InputError("skills", "share a name", "Give each a name of its own")


def _blocked(outlook: Outlook) -> tuple[Skill, Belief]:
    skill = outlook.steps[-1]
    assert isinstance(skill, Skill) and outlook.blocked
    return skill, outlook.blocked.belief


def _progress(goal: Test, outlook: Outlook) -> tuple[bool, int, int]:
    """What is still in the way after every kind of look is what the user must see to."""
    skill, belief = _blocked(outlook)
    would_finish = belief.with_values(skill.effect(belief)).holds("the goal", goal).any()
    looks = {step.name for step in outlook.steps if isinstance(step, Observer)}
    return bool(would_finish), len({step.name for step in outlook.steps} - looks), len(looks)


def _refusal(outlook: Outlook, random: np.random.Generator) -> SkillPlan:
    (skill, belief), needed = _blocked(outlook), outlook.confidence
    if belief.mean(allowed(skill, belief)) < needed:
        return SkillPlan("unready", blocked=skill.name)
    if (alone := belief.mean(*skill.chances(belief))) >= needed:
        reason = "risky" if alone * trust(belief) >= needed else "few particles"
        return SkillPlan(reason, blocked=skill.name)
    reason, blame = Diagnosis(skill, belief, random).reason_and_blame(needed)
    return SkillPlan(reason, blocked=skill.name, blame=blame)


def _percent(share: float) -> str:
    return f"{int(100 * share + 1e-6)}%"  # Rounded down, so that it never promises too much.
