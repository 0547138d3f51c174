"""Domain randomization: from the conditions and a trial's number to that trial's values."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.settings import Section
from gapmeter.core.spelling import option
from gapmeter.core.user_code import as_bad_input
from gapmeter.rollout.conditions import (
    BUILT_IN,
    FACTOR,
    OFFSET,
    PARAMETER_GROUPS,
    VALUE,
    Conditions,
    Distribution,
    default_setting,
    is_parameter,
    override,
    parse_conditions,
)
from gapmeter.simulators.parameters.layout import ParameterLayout

Sampler = Callable[[np.random.Generator], Mapping[str, float]]
_NEEDS_A_BASE = ("payload", "start.velocity", "start.x", "start.y", "start.yaw", "start.height")


@dataclass(frozen=True)
class Trial:
    """Trials with the same number get the same random draws.

    A value in `changes` replaces the condition of its name. A factor or an offset acts on top.
    """

    number: int
    changes: Conditions = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Sample:
    """One trial's draw of all conditions.

    Attributes:
        vector: The model's parameters.
        values: The conditions that are not parameters.
        reported: The conditions that vary or were changed, which the result lists.
    """

    number: int
    vector: Floats
    values: dict[str, float]
    reported: dict[str, float]


def stream(seed: int, number: int, name: str) -> np.random.Generator:
    """A generator for one purpose, so that a new condition does not change the others' draws."""
    return np.random.default_rng(
        int(hashlib.sha256(f"{seed} {number} {name}".encode()).hexdigest(), 16)
    )


class Randomizer:
    """Conditions apply to the nominal parameters: values first, then factors and offsets."""

    def __init__(
        self,
        layout: ParameterLayout,
        nominal: Floats,
        conditions: Conditions,
        seed: int,
        samplers: Iterable[Sampler] = (),
    ) -> None:
        self.layout, self.conditions, self.seed = layout, conditions, seed
        self.nominal, self._samplers = nominal, list(samplers)
        self._matches: dict[str, list[int]] = {}

    def draw(self, trial: Trial) -> Sample:
        sampled, changes = self._sampled(trial.number), trial.changes
        stated = [
            (
                name,
                distribution,
                name not in changes and (name in sampled or not distribution.is_fixed),
            )
            for name, distribution in override(self.conditions, sampled).items()
            if name not in changes or changes[name].mode != VALUE
        ]
        steps = [*stated, *((name, distribution, True) for name, distribution in changes.items())]
        defaults = {name: own.default for name, own in BUILT_IN.items()}
        sample = Sample(trial.number, self.nominal.copy(), defaults, {})
        for name, distribution, is_reported in sorted(
            steps, key=lambda step: step[1].mode != VALUE
        ):
            values = self._apply(sample, name, distribution)
            if is_reported:
                sample.reported.update(values)
        self._add_loads(sample)
        if not np.array_equal(sample.vector, self.nominal):
            self.layout.check_together(sample.vector, "the conditions")
        return sample

    def _sampled(self, number: int) -> dict[str, Distribution]:
        sampled: dict[str, Distribution] = {}
        for place, sampler in enumerate(self._samplers):
            with as_bad_input("the sampler", "Return a dict of numbers by name"):
                values = sampler(stream(self.seed, number, f"sampler {place}"))
                entries = {str(name): float(value) for name, value in values.items()}
            sampled = override(sampled, parse_conditions(Section("the sampler", "", entries)))
        return sampled

    def _apply(self, sample: Sample, name: str, distribution: Distribution) -> dict[str, float]:
        if not is_parameter(name):
            return {name: self._apply_built_in(sample, name, distribution)}
        indices = self._matching(name, distribution.where)
        parameters = [self.layout.parameters[index] for index in indices]
        lowest, highest = max(p.lowest for p in parameters), min(p.highest for p in parameters)
        _check_size(distribution, lowest, highest, parameters[0].unit)
        if distribution.mode == VALUE and distribution.std is None:
            for end in (distribution.low, distribution.high):
                self.layout.check(indices[0], end, distribution.where)
        values = self._values(
            sample, name, distribution, len(indices) * distribution.each, lowest, highest
        )
        combined = _combined(sample.vector[indices], values, distribution.mode)
        sample.vector[indices] = np.clip(combined, lowest, highest)
        names = [parameter.name for parameter in parameters] if len(values) > 1 else [name]
        return dict(zip(names, values.tolist(), strict=True))

    def _apply_built_in(self, sample: Sample, name: str, distribution: Distribution) -> float:
        unit, _, lowest, highest = BUILT_IN.get(name, ("", 0.0, -np.inf, np.inf))
        _check_size(distribution, lowest, highest, unit)
        is_plain = distribution.mode == VALUE and distribution.std is None
        if is_plain and not (
            lowest <= distribution.low <= distribution.high <= highest
            and distribution.high < np.inf
        ):
            raise _outside(distribution, lowest, highest, unit)
        is_used = distribution.low or distribution.high
        if name in _NEEDS_A_BASE and is_used and "base" not in self.layout.mechanism.bodies:
            free = option("base", "free")
            cure = f"Pass {free}; or for a payload, add to a link's mass: link.NAME.mass+=1"
            raise InputError(distribution.where, "needs a free base", cure)
        value = self._values(sample, name, distribution, 1, lowest, highest)
        before = np.array([sample.values.get(name, default_setting(name))])
        sample.values[name] = float(
            np.clip(_combined(before, value, distribution.mode), lowest, highest)[0]
        )
        return float(value[0])

    def _values(
        self,
        sample: Sample,
        name: str,
        distribution: Distribution,
        count: int,
        lowest: float,
        highest: float,
    ) -> Floats:
        if distribution.is_fixed:
            return np.array([distribution.low])
        if distribution.mode == VALUE:
            distribution = replace(
                distribution,
                low=max(distribution.low, lowest),
                high=min(distribution.high, highest),
            )
        return distribution.draw(stream(self.seed, sample.number, name), max(count, 1))

    def _matching(self, name: str, where: str) -> list[int]:
        if name not in self._matches:
            if not name.startswith(PARAMETER_GROUPS):
                known = [*BUILT_IN, "contact.friction"]
                raise InputError(where, f"{name!r} is no condition", suggest(name, known))
            self._matches[name] = self.layout.matching(name, where)
        return self._matches[name]

    def _add_loads(self, sample: Sample) -> None:
        of_kind, bodies = self.layout.of_kind, self.layout.mechanism.bodies
        sample.vector[of_kind["delay"]] += sample.values["latency"]
        if "base" in bodies:
            sample.vector[of_kind["mass"][bodies["base"]]] += sample.values["payload"]


def _check_size(distribution: Distribution, lowest: float, highest: float, unit: str) -> None:
    """Clipping would hide a wrong unit in a normal distribution's mean, or in an offset."""
    ends = (
        (distribution.low, distribution.high) if distribution.std is None else (distribution.mean,)
    )
    if (
        distribution.mode == VALUE
        and distribution.std is not None
        and not lowest <= distribution.mean <= highest
    ):
        raise _outside(distribution, lowest, highest, unit)
    if distribution.mode == OFFSET and max(map(abs, ends)) > highest - lowest:
        raise _outside(distribution, lowest, highest, unit)


def _outside(distribution: Distribution, lowest: float, highest: float, unit: str) -> InputError:
    span = f"{lowest:g} to {highest:g} {unit}".strip()
    return InputError(distribution.where, f"is outside {span}", "Give it in SI units")


def _combined(before: Floats, values: Floats, mode: str) -> Floats:
    if mode == FACTOR:  # Zero times "no limit" would be NaN.
        before = np.where(np.isinf(before) & (values == 0), 0.0, before)
    return before * values if mode == FACTOR else before + values if mode == OFFSET else values
