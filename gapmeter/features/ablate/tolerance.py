"""How far one factor can move, on each side, before a policy fails."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gapmeter.features.ablate.factors import Factor
from gapmeter.features.ablate.result import Edge, Point
from gapmeter.rollout.sampling import Trial
from gapmeter.tasks.intervals import Rate, wilson_rate

Outcomes = Callable[[Sequence[Trial]], list[bool]]

_HALVINGS = 4
MAX_VALUES_A_SIDE = 3 + _HALVINGS
_SLACK_SHARE = 0.1


def successes_needed(nominal: Rate) -> int:
    """A tenth of the trials may be lost, or what chance would lose if that is more."""
    chance = math.sqrt(2 * nominal.runs * nominal.rate * (1 - nominal.rate))
    return max(nominal.count - int(max(_SLACK_SHARE * nominal.runs, chance)), 1)


@dataclass
class Side:
    """Goes outwards through the `coarse` values, then halves the step in which the policy fails."""

    factor: Factor
    coarse: list[float]
    good: float
    bad: float | None = None
    halvings: int = 0
    points: list[Point] = field(default_factory=list)

    @property
    def edge(self) -> Edge:
        return Edge(self.good, self.bad)

    def next_value(self) -> float | None:
        if self.bad is None:
            return self.coarse[len(self.points)] if len(self.points) < len(self.coarse) else None
        if self.halvings == _HALVINGS:
            return None
        low, high = sorted((self.good, self.bad))
        return math.sqrt(low * high) if 0 < 2 * low < high else (low + high) / 2

    def record(self, point: Point) -> None:
        self.halvings += self.bad is not None
        self.points.append(point)
        if point.tolerated:
            self.good = point.value
        else:
            self.bad = point.value


def search_sides(
    outcomes: Outcomes, factors: Sequence[Factor], nominal: Rate
) -> list[tuple[Side, Side]]:
    """The low and high side of each factor. A round tries one value on every side at once."""
    pairs = [(_side(factor, -1), _side(factor, 1)) for factor in factors]
    sides, runs = [side for pair in pairs for side in pair], nominal.runs
    while asked := [(side, value) for side in sides if (value := side.next_value()) is not None]:
        results = outcomes(
            [Trial(n, side.factor.at(value)) for side, value in asked for n in range(runs)]
        )
        for place, (side, value) in enumerate(asked):
            rate = wilson_rate(results[place * runs : (place + 1) * runs])
            side.record(Point(value, rate, rate.count >= successes_needed(nominal)))
    return pairs


def _side(factor: Factor, direction: int) -> Side:
    """The uncertain range's ends are tried themselves, since the advice rests on them."""
    ends = {factor.uncertain.low, factor.uncertain.high, *factor.searched}
    outwards = [end for end in ends if direction * (end - factor.nominal) > 0]
    return Side(factor, sorted(outwards, reverse=direction < 0), factor.nominal)
