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
    OBJECT,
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
from gapmeter.tasks.intervals import Interval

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
        stated = override(self.conditions, sampled)
        varied = {name for name, own in stated.items() if name in sampled or not own.is_fixed}
        steps = [
            (name, own, name in varied and name not in changes)
            for name, own in stated.items()
            if name not in changes or changes[name].mode != VALUE
        ]
        steps += [(name, own, True) for name, own in changes.items()]
        defaults = {name: own.default for name, own in BUILT_IN.items()}
        sample = Sample(trial.number, self.nominal.copy(), defaults, {})
        for name, own, is_reported in sorted(steps, key=lambda step: step[1].mode != VALUE):
            apply = self._apply_to_parameters if is_parameter(name) else self._apply_built_in
            draws = apply(sample, name, own)
            sample.reported.update(draws if is_reported else {})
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

    def _apply_to_parameters(
        self, sample: Sample, name: str, own: Distribution
    ) -> dict[str, float]:
        indices = self._matching(name, own.where)
        parameters = [self.layout.parameters[index] for index in indices]
        limits = max(p.lowest for p in parameters), min(p.highest for p in parameters)
        if own.mode == VALUE and own.std is None:
            for end in own.stated:
                self.layout.check(indices[0], end, own.where)
        else:
            _check_size(own, *limits, parameters[0].unit)
        draws, sample.vector[indices] = self._drawn(
            sample, name, own, sample.vector[indices], limits
        )
        names = [parameter.name for parameter in parameters] if len(draws) > 1 else [name]
        return dict(zip(names, draws.tolist(), strict=True))

    def _apply_built_in(self, sample: Sample, name: str, own: Distribution) -> dict[str, float]:
        unit, _, lowest, highest = BUILT_IN.get(name, ("", 0.0, -np.inf, np.inf))
        _check_size(own, lowest, highest, unit)
        has_base = "base" in self.layout.mechanism.bodies
        if name in _NEEDS_A_BASE and (own.low or own.high) and not has_base:
            free = option("base", "free")
            cure = f"Pass {free}; or for a payload, add to a link's mass: link.NAME.mass+=1"
            raise InputError(own.where, "needs a free base", cure)
        has_objects = len(self.layout.mechanism.bodies) > has_base
        if name in OBJECT and (own.low or own.high) and not has_objects:
            cure = "Give the object a free joint in the model, or use start.x, .y and .yaw"
            raise InputError(own.where, "needs a loose object besides the robot", cure)
        before = np.array([sample.values.get(name, default_setting(name))])
        draws, after = self._drawn(sample, name, own, before, (lowest, highest))
        sample.values[name] = after.item()
        return {name: draws.item()}

    def _drawn(
        self, sample: Sample, name: str, own: Distribution, before: Floats, limits: Interval
    ) -> tuple[Floats, Floats]:
        """The draws, and the values that they turn `before` into."""
        draws = np.array([own.low])
        if not own.is_fixed:
            if own.mode == VALUE:
                own = replace(own, low=max(own.low, limits[0]), high=min(own.high, limits[1]))
            draws = own.draw(stream(self.seed, sample.number, name), len(before) if own.each else 1)
        after = before + draws if own.mode == OFFSET else draws
        if own.mode == FACTOR:  # Zero times "no limit" would be NaN.
            after = np.where(np.isinf(before) & (draws == 0), 0.0, before) * draws
        return draws, np.clip(after, *limits)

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


def _check_size(own: Distribution, lowest: float, highest: float, unit: str) -> None:
    """Clipping would hide a wrong unit in a value or an offset."""
    low, high = own.stated
    is_outside = own.mode == VALUE and not (lowest <= low <= high <= highest and high < np.inf)
    if is_outside or (own.mode == OFFSET and max(-low, high) > highest - lowest):
        span = f"{lowest:g} to {highest:g} {unit}".strip()
        raise InputError(own.where, f"is outside {span}", "Give it in SI units")
