"""From conditions and a trial's number to that trial's own values."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.closed_loop.conditions import (
    FACTOR,
    NAMED,
    OFFSET,
    SETTING,
    VALUE,
    Conditions,
    Spread,
    parse_conditions,
)
from gapmeter.errors import InputError, suggest
from gapmeter.settings import Section
from gapmeter.simulators.parameters import ParameterLayout, Parameters

Sampler = Callable[[np.random.Generator], Mapping[str, float]]
_NEEDS_A_BASE = ("payload", "start.velocity", "start.x", "start.y", "start.yaw", "start.height")
_PARAMETER_GROUPS = ("joint.", "actuator.", "link.", "contact.", "engine.", "*")


@dataclass(frozen=True)
class Trial:
    """Trials of one number meet the same chance. `changes` replace conditions of the same name."""

    number: int
    changes: Conditions = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Drawn:
    """`named` has every condition that is no parameter, and `shown` what varies or was changed."""

    number: int
    vector: Floats
    named: dict[str, float]
    shown: dict[str, float]


def stream(seed: int, number: int, name: str) -> np.random.Generator:
    """One for each purpose, so that a new condition leaves the others' draws as they were."""
    return np.random.default_rng(
        int(hashlib.sha256(f"{seed} {number} {name}".encode()).hexdigest(), 16)
    )


class Dealer:
    """Conditions apply to the nominal parameters: values first, then factors and offsets."""

    def __init__(
        self,
        layout: ParameterLayout,
        parameters: Parameters,
        conditions: Conditions,
        seed: int,
        samplers: Iterable[Sampler] = (),
    ) -> None:
        self.layout, self.conditions, self.seed = layout, conditions, seed
        self.nominal, self._samplers = layout.resolve(parameters), list(samplers)
        self._matches: dict[str, list[int]] = {}

    def draw(self, trial: Trial) -> Drawn:
        varied = dict(trial.changes)
        for place, sampler in enumerate(self._samplers):
            values = sampler(stream(self.seed, trial.number, f"sampler {place}"))
            entries = {name: float(value) for name, value in values.items()}
            varied = parse_conditions(Section("the sampler", "", entries)) | varied
        conditions = {n: s for n, s in self.conditions.items() if n not in varied} | varied
        named = {name: own.default for name, own in NAMED.items()}
        drawn = Drawn(trial.number, self.nominal.copy(), named, {})
        for name, spread in sorted(conditions.items(), key=lambda item: item[1].mode != VALUE):
            values = self._apply(drawn, name, spread, trial.changes)
            if name in varied or not spread.is_fixed:
                drawn.shown.update(values)
        self._add_loads(drawn)
        if not np.array_equal(drawn.vector, self.nominal):
            self.layout.check_together(drawn.vector, "the conditions")
        return drawn

    def _apply(
        self, drawn: Drawn, name: str, spread: Spread, changes: Conditions
    ) -> dict[str, float]:
        if name in NAMED or name.startswith(SETTING):
            if spread.mode != VALUE and name in changes and name in self.conditions:
                self._apply(drawn, name, self.conditions[name], {})
            return {name: self._apply_named(drawn, name, spread)}
        indices = self._matching(name, spread.where)
        parameters = [self.layout.parameters[index] for index in indices]
        lowest, highest = max(p.lowest for p in parameters), min(p.highest for p in parameters)
        if spread.mode != VALUE and name in changes and name in self.conditions:
            self._apply(drawn, name, self.conditions[name], {})
        if spread.mode == VALUE and spread.std is None:
            for end in (spread.low, spread.high):
                self.layout.check(indices[0], end, spread.where)
        values = self._values(drawn, name, spread, len(indices) * spread.each, lowest, highest)
        combined = _combined(drawn.vector[indices], values, spread.mode)
        drawn.vector[indices] = np.clip(combined, lowest, highest)
        names = [parameter.name for parameter in parameters] if len(values) > 1 else [name]
        return dict(zip(names, values.tolist(), strict=True))

    def _apply_named(self, drawn: Drawn, name: str, spread: Spread) -> float:
        unit, _, lowest, highest = NAMED.get(name, ("", 0.0, -np.inf, np.inf))
        is_plain = spread.mode == VALUE and spread.std is None
        if is_plain and not (
            lowest <= spread.low <= spread.high <= highest and spread.high < np.inf
        ):
            span = f"{lowest:g} to {highest:g} {unit}".strip()
            raise InputError(spread.where, f"is outside {span}", "Give it in SI units")
        if name in _NEEDS_A_BASE and spread.high and "base" not in self.layout.mechanism.bodies:
            cure = "Pass --base free; or for a payload, add to a link's mass: link.NAME.mass+=1"
            raise InputError(spread.where, "needs a free base", cure)
        value = self._values(drawn, name, spread, 1, lowest, highest)
        before = np.array([drawn.named.get(name, float(spread.mode == FACTOR))])
        drawn.named[name] = float(
            np.clip(_combined(before, value, spread.mode), lowest, highest)[0]
        )
        return float(value[0])

    def _values(
        self, drawn: Drawn, name: str, spread: Spread, count: int, lowest: float, highest: float
    ) -> Floats:
        if spread.is_fixed:
            return np.array([spread.low])
        if spread.mode == VALUE:
            spread = replace(spread, low=max(spread.low, lowest), high=min(spread.high, highest))
        return spread.draw(stream(self.seed, drawn.number, name), max(count, 1))

    def _matching(self, name: str, where: str) -> list[int]:
        if name not in self._matches:
            if not name.startswith(_PARAMETER_GROUPS):
                known = [*NAMED, "contact.friction"]
                raise InputError(where, f"{name!r} is no condition", suggest(name, known))
            self._matches[name] = self.layout.matching(name, where)
        return self._matches[name]

    def _add_loads(self, drawn: Drawn) -> None:
        of_kind, bodies = self.layout.of_kind, self.layout.mechanism.bodies
        drawn.vector[of_kind["delay"]] += drawn.named["latency"]
        if "base" in bodies:
            drawn.vector[of_kind["mass"][bodies["base"]]] += drawn.named["payload"]


def _combined(before: Floats, values: Floats, mode: str) -> Floats:
    return before * values if mode == FACTOR else before + values if mode == OFFSET else values
