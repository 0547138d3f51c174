"""From a posterior in the unit cube to a verdict, as a plan with the policy as its one skill."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.planning.belief import Belief
from gapmeter.features.planning.blame import Diagnosis
from gapmeter.features.planning.observer import Observer
from gapmeter.features.planning.search import plan_skills
from gapmeter.features.planning.skill import Skill, flow_and_value
from gapmeter.features.preflight.posterior import Posterior
from gapmeter.features.preflight.result import GO, NO_GO, RECORD_MORE, Marginal
from gapmeter.features.widen.store import TrainedFlow
from gapmeter.rollout.box import Box
from gapmeter.rollout.conditions import LOADS, is_replayable

_CURVE_POINTS = 21
# A posterior piles up if this share of it lies in this outer share of the range.
_EDGE_MASS, _EDGE_WIDTH = 0.1, 0.01
# Its optimum must also lie past that end: at a load of zero, by this share of the range.
_MIN_OVERSHOOT = 0.05
# Half the variance of the uniform prior.
_INFORMED_VARIANCE = 1 / 24
_DONE = "the policy has run"


class _MoreRuns(Observer):
    """Shows some conditions exactly. The others have their prior, and so are independent."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(RECORD_MORE, lambda belief: [belief[n] for n in names], [0] * len(names))
        self._names = names

    def posteriors(self, belief: Belief, readings: Floats) -> list[Belief]:
        return [belief.with_values(dict(zip(self._names, own, strict=True))) for own in readings]


class Prediction:
    """`chance` is the mean of the value function, taken as zero outside the flow."""

    def __init__(self, trained: TrainedFlow, draws: Floats, random: np.random.Generator) -> None:
        self._learnt, box = trained, trained.box
        values = dict(zip(box.names, box.values_at(draws).T, strict=True))
        self._belief = Belief(values | {_DONE: 0}, exact=True)
        self._skill = Skill("run", None, effect=lambda _: {_DONE: 1}, **flow_and_value(trained))
        self._diagnosis = Diagnosis(self._skill, self._belief, random)
        self.chance = self._belief.mean(*self._skill.chances(self._belief))
        self.in_flow = self._diagnosis.in_flow

    def marginal(self, name: str, is_replayed: bool, edge: str | None) -> Marginal:
        values, ends = np.array(self._belief[name]), self._learnt.box.ranges[name]
        value, low, high = np.quantile(values, [0.5, 0.025, 0.975]).tolist()
        return Marginal(
            value=value,
            low=low,
            high=high,
            unit=self._learnt.units[name],
            range=ends,
            replayed=is_replayed,
            informed=bool(values.var() < _INFORMED_VARIANCE * np.ptp(ends) ** 2),
            edge=edge,
            draws=values,
            chances=self._diagnosis.value_along(name, np.linspace(*ends, _CURVE_POINTS)),
        )

    def verdict(
        self, parameters: dict[str, Marginal], at_edge: str | None, needed: float
    ) -> tuple[str, str, str | None]:
        """The verdict, its reason, and the condition to blame or to record more about."""
        replayed = [name for name, own in parameters.items() if own.replayed]
        if not any(own.informed for own in parameters.values()):
            return RECORD_MORE, "uninformed", self._diagnosis.most_telling(replayed or parameters)
        if at_edge:
            return NO_GO, "edge", at_edge
        if self._has_plan([], needed):
            return GO, "likely", None
        # Another kind of run may show more, such as one on the ground; but none shows a push.
        unseen = [name for name in parameters if is_replayable(name) and name not in replayed]
        for known, wanted in ((replayed, replayed), (replayed + unseen, unseen)):
            if wanted and self._has_plan([_MoreRuns(known)], needed):
                return RECORD_MORE, "uncertain", self._diagnosis.most_telling(wanted)
        return NO_GO, "unlikely", self._diagnosis.most_at_fault()

    def _has_plan(self, looks: list[Observer], needed: float) -> bool:
        skills: list[Skill | Observer] = [*looks, self._skill]
        steps = len(skills)
        found = plan_skills(
            self._belief, skills, lambda b: b[_DONE], confidence=needed, max_steps=steps
        )
        return found.is_safe


def edges_reached(box: Box, posterior: Posterior) -> dict[str, str]:
    """The ends at which the posterior piles up, with the largest overshoot first."""
    found = []
    for axis, name in enumerate(box.names):
        draws, unbounded = posterior.draws_without_nuisance[:, axis], posterior.unbounded[axis]
        ends = ("low", draws, -unbounded), ("high", 1 - draws, unbounded - 1)
        for end, gaps, overshoot in ends:
            # The plain robot has no added load, and no range can reach below that.
            is_floor = end == "low" and name in LOADS and box.low[axis] == 0
            if (gaps < _EDGE_WIDTH).mean() > _EDGE_MASS and overshoot > _MIN_OVERSHOOT * is_floor:
                found.append((overshoot, name, end))
    return {name: end for _, name, end in sorted(found, reverse=True)}
