"""A skill that acts, and the chance that it works under a belief."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arguments import check_positive, finite_numbers
from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.features.planning.belief import Belief
from gapmeter.features.widen.flow import Flow
from gapmeter.features.widen.store import TrainedFlow, read_trained_flow

Test = Callable[[Belief], ArrayLike]
Change = Callable[[Belief], Mapping[str, ArrayLike]]
_FLOW_DRAWS = 1024


def always(belief: Belief) -> bool:
    return True


def allowed(step: Any, belief: Belief) -> Floats:
    return belief.holds(f"{step.name}'s requires", step.requires)


def _no_change(belief: Belief) -> Mapping[str, ArrayLike]:
    return {}


@dataclass(frozen=True, eq=False)
class Skill:
    """A policy, with what is known of where it works and of what it does.

    Attributes:
        policy: Whatever you need to run the skill. The planner does not look at it.
        flow: The conditions under which the policy was trained, or found to work.
        value: The chance of success for each row of conditions, in the flow's order and units.
        effect: The values of the belief that a success changes.
        conditions: The flow's conditions that the belief does not hold under the same name, such as
            each particle's distance from where the skill will aim.
        requires: For each particle, whether the skill makes sense there at all.
        min_density: Under this share of the flow's usual density, the value is not trusted and
            counts as zero. Zero turns that test off.
    """

    name: str
    policy: Any
    flow: Flow
    value: Callable[[Floats], Floats]
    effect: Change = _no_change
    conditions: Change = _no_change
    requires: Test = always
    min_density: float = 0.1

    def __post_init__(self) -> None:
        check_positive("min_density", self.min_density, or_zero=True)
        if not hasattr(self.flow, "log_density"):
            raise InputError(f"{self.name}'s flow", "is no flow", "Pass a gapmeter.Flow")
        for part in ("value", "effect", "conditions"):
            if not callable(getattr(self, part)):
                raise InputError(f"{self.name}'s {part}", "cannot be called", "Give a function")

    @classmethod
    def load(cls, folder: PathLike, policy: Any = None, **others: Any) -> Self:
        """Take the flow and the value function from a folder that `widen` wrote.

        The skill is named after the folder. `others` are any of its other attributes.
        """
        stored = flow_and_value(read_trained_flow(Path(folder)))
        stored.update({"name": Path(folder).name}, **others)
        return cls(policy=policy, **stored)

    def rows(self, belief: Belief) -> Floats:
        """Each particle's conditions, in the flow's order."""
        whole = belief.with_values(self.conditions(belief))
        return np.column_stack([whole[name] for name in self.flow.ranges])

    def is_trained_at(self, rows: Floats) -> Flags:
        if not self.min_density:
            return np.ones(len(rows), bool)
        return self.flow.log_density(rows) >= math.log(self.min_density) + self._usual_log_density

    def chances_at(self, rows: Floats) -> Floats:
        chances = finite_numbers(f"{self.name}'s values", self.value(rows))
        if chances.shape != (len(rows),) or chances.min() < 0 or chances.max() > 1:
            cure = "Return a number from 0 to 1 for each row"
            raise InputError(f"{self.name}'s value", "returns no chances", cure)
        return np.where(self.is_trained_at(rows), chances, 0.0)

    def chances(self, *beliefs: Belief) -> list[Floats]:
        """Each particle's chance of success, for each belief. They share one pass of the flow."""
        chances = self.chances_at(np.vstack([self.rows(belief) for belief in beliefs]))
        parts = np.split(chances, np.cumsum([len(belief) for belief in beliefs[:-1]], dtype=int))
        return [own * allowed(self, belief) for own, belief in zip(parts, beliefs, strict=True)]

    def after(self, belief: Belief, chances: Floats) -> Belief:
        """The belief once the skill has succeeded, which is itself evidence."""
        return belief.with_values(self.effect(belief)).given(chances)

    @cached_property
    def usual_rows(self) -> Floats:
        """Some draws from the flow."""
        return self.flow.sample(_FLOW_DRAWS, np.random.default_rng(0))

    @cached_property
    def _usual_log_density(self) -> float:
        logs = self.flow.log_density(self.usual_rows)
        return float(np.logaddexp.reduce(logs) - np.log(len(logs)))


def flow_and_value(trained: TrainedFlow) -> dict[str, Any]:
    return {"flow": trained.flow, "value": lambda rows: trained.value(trained.box.points_of(rows))}
