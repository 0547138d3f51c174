"""From conditions and a trial's number to that trial's own values."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.settings import Section
from gapmeter.core.user_code import as_bad_input
from gapmeter.rollout.conditions import (
    FACTOR,
    NAMED,
    OFFSET,
    PARAMETER_GROUPS,
    VALUE,
    Conditions,
    Distribution,
    is_named,
    overlaid,
    parse_conditions,
    unstated_setting,
)
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

Sampler = Callable[[np.random.Generator], Mapping[str, float]]
_NEEDS_A_BASE = ("payload", "start.velocity", "start.x", "start.y", "start.yaw", "start.height")


@dataclass(frozen=True)
class Trial:
    """Trials of one number meet the same chance.

    A value in `changes` replaces the condition of its name. A factor or an offset acts on top.
    """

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


class Randomizer:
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
        sampled, changes = self._sampled(trial.number), trial.changes
        stated = [
            (name, spread, name not in changes and (name in sampled or not spread.is_fixed))
            for name, spread in overlaid(self.conditions, sampled).items()
            if name not in changes or changes[name].mode != VALUE
        ]
        steps = [*stated, *((name, spread, True) for name, spread in changes.items())]
        named = {name: own.default for name, own in NAMED.items()}
        drawn = Drawn(trial.number, self.nominal.copy(), named, {})
        for name, spread, is_shown in sorted(steps, key=lambda step: step[1].mode != VALUE):
            values = self._apply(drawn, name, spread)
            if is_shown:
                drawn.shown.update(values)
        self._add_loads(drawn)
        if not np.array_equal(drawn.vector, self.nominal):
            self.layout.check_together(drawn.vector, "the conditions")
        return drawn

    def _sampled(self, number: int) -> dict[str, Distribution]:
        sampled: dict[str, Distribution] = {}
        for place, sampler in enumerate(self._samplers):
            with as_bad_input("the sampler", "Return a dict of numbers by name"):
                values = sampler(stream(self.seed, number, f"sampler {place}"))
                entries = {str(name): float(value) for name, value in values.items()}
            sampled = overlaid(sampled, parse_conditions(Section("the sampler", "", entries)))
        return sampled

    def _apply(self, drawn: Drawn, name: str, spread: Distribution) -> dict[str, float]:
        if is_named(name):
            return {name: self._apply_named(drawn, name, spread)}
        indices = self._matching(name, spread.where)
        parameters = [self.layout.parameters[index] for index in indices]
        lowest, highest = max(p.lowest for p in parameters), min(p.highest for p in parameters)
        _check_size(spread, lowest, highest, parameters[0].unit)
        if spread.mode == VALUE and spread.std is None:
            for end in (spread.low, spread.high):
                self.layout.check(indices[0], end, spread.where)
        values = self._values(drawn, name, spread, len(indices) * spread.each, lowest, highest)
        combined = _combined(drawn.vector[indices], values, spread.mode)
        drawn.vector[indices] = np.clip(combined, lowest, highest)
        names = [parameter.name for parameter in parameters] if len(values) > 1 else [name]
        return dict(zip(names, values.tolist(), strict=True))

    def _apply_named(self, drawn: Drawn, name: str, spread: Distribution) -> float:
        unit, _, lowest, highest = NAMED.get(name, ("", 0.0, -np.inf, np.inf))
        _check_size(spread, lowest, highest, unit)
        is_plain = spread.mode == VALUE and spread.std is None
        if is_plain and not (
            lowest <= spread.low <= spread.high <= highest and spread.high < np.inf
        ):
            raise _outside(spread, lowest, highest, unit)
        is_used = spread.low or spread.high
        if name in _NEEDS_A_BASE and is_used and "base" not in self.layout.mechanism.bodies:
            cure = "Pass --base free; or for a payload, add to a link's mass: link.NAME.mass+=1"
            raise InputError(spread.where, "needs a free base", cure)
        value = self._values(drawn, name, spread, 1, lowest, highest)
        before = np.array([drawn.named.get(name, unstated_setting(name))])
        drawn.named[name] = float(
            np.clip(_combined(before, value, spread.mode), lowest, highest)[0]
        )
        return float(value[0])

    def _values(
        self,
        drawn: Drawn,
        name: str,
        spread: Distribution,
        count: int,
        lowest: float,
        highest: float,
    ) -> Floats:
        if spread.is_fixed:
            return np.array([spread.low])
        if spread.mode == VALUE:
            spread = replace(spread, low=max(spread.low, lowest), high=min(spread.high, highest))
        return spread.draw(stream(self.seed, drawn.number, name), max(count, 1))

    def _matching(self, name: str, where: str) -> list[int]:
        if name not in self._matches:
            if not name.startswith(PARAMETER_GROUPS):
                known = [*NAMED, "contact.friction"]
                raise InputError(where, f"{name!r} is no condition", suggest(name, known))
            self._matches[name] = self.layout.matching(name, where)
        return self._matches[name]

    def _add_loads(self, drawn: Drawn) -> None:
        of_kind, bodies = self.layout.of_kind, self.layout.mechanism.bodies
        drawn.vector[of_kind["delay"]] += drawn.named["latency"]
        if "base" in bodies:
            drawn.vector[of_kind["mass"][bodies["base"]]] += drawn.named["payload"]


def _check_size(spread: Distribution, lowest: float, highest: float, unit: str) -> None:
    """Clipping would hide a wrong unit in a normal distribution's mean, or in an offset."""
    ends = (spread.low, spread.high) if spread.std is None else (spread.mean,)
    if spread.mode == VALUE and spread.std is not None and not lowest <= spread.mean <= highest:
        raise _outside(spread, lowest, highest, unit)
    if spread.mode == OFFSET and max(map(abs, ends)) > highest - lowest:
        raise _outside(spread, lowest, highest, unit)


def _outside(spread: Distribution, lowest: float, highest: float, unit: str) -> InputError:
    span = f"{lowest:g} to {highest:g} {unit}".strip()
    return InputError(spread.where, f"is outside {span}", "Give it in SI units")


def _combined(before: Floats, values: Floats, mode: str) -> Floats:
    if mode == FACTOR:  # Zero times "no limit" would be NaN.
        before = np.where(np.isinf(before) & (values == 0), 0.0, before)
    return before * values if mode == FACTOR else before + values if mode == OFFSET else values
