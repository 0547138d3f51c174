"""What a closed-loop ablation varies, how far, and how uncertain each factor is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.features.ablate.result import ASSUMED, FROM_FIT, STATED, UncertainRange
from gapmeter.rollout.conditions import (
    BUILT_IN,
    FACTOR,
    OFFSET,
    SETTING,
    VALUE,
    Distribution,
    fixed,
    is_parameter,
    parse_ranges,
    unit_of,
)
from gapmeter.rollout.sampling import Randomizer, Trial
from gapmeter.simulators.parameters.kinds import ACTUATOR, INERTIA, LATENCY, SENSING
from gapmeter.sysid.results import Fit

MAX_FACTORS = 30
# A condition that the task leaves to chance has the mean of this many draws as its nominal value.
_DRAWS = 20
_GROUPS_OF_CONDITIONS = {
    "latency": LATENCY,
    "payload": INERTIA,
    "noise": SENSING,
    f"{SETTING}kp_scale": ACTUATOR,
    f"{SETTING}kd_scale": ACTUATOR,
}


class _Range(NamedTuple):
    name: str
    mode: str
    searched: tuple[float, float]
    plausible: tuple[float, float]
    where: str = "ablate"


@dataclass(frozen=True)
class Factor:
    """The `searched` range holds both the nominal value and the uncertain range."""

    name: str
    mode: str
    group: str
    unit: str
    of_world: bool
    nominal: float
    searched: tuple[float, float]
    uncertain: UncertainRange

    def at(self, value: float) -> dict[str, Distribution]:
        return {self.name: fixed(value, self.mode)}


def choose_factors(
    randomizer: Randomizer, vary: Sequence[str], fit: Fit | None
) -> tuple[list[Factor], list[str]]:
    """Return the factors of `vary` or the default ones, and notes on defaults left out."""
    if len(vary) > MAX_FACTORS:
        problem = f"{len(vary)} factors are over {MAX_FACTORS}"
        raise InputError(option("vary"), problem, "Use globs")
    builder, factors, notes = _FactorBuilder(randomizer, fit), [], []
    stated = [
        _Range(name, own.mode, (own.low, own.high), (own.low, own.high), own.where)
        for name, own in parse_ranges(vary).items()
    ]
    for wanted in stated or builder.defaults():
        for end in wanted.searched:  # A bad name or value shows before any simulation.
            randomizer.draw(Trial(0, {wanted.name: fixed(end, wanted.mode, wanted.where)}))
        if wanted.mode == FACTOR and not builder.nominal(wanted.name):
            cure = f"Give values, as in {option('vary', f'{wanted.name}=LOW:HIGH')}"
            if vary:
                raise InputError(wanted.where, "multiplies a value of zero", cure)
            notes.append(f"{wanted.name} is zero in the model, so it was not varied. {cure}")
        else:
            factors.append(builder.factor(wanted, STATED if vary else ASSUMED))
    return factors, notes


class _FactorBuilder:
    def __init__(self, randomizer: Randomizer, fit: Fit | None) -> None:
        self._layout, self._fit = randomizer.layout, fit
        self._draws = [randomizer.draw(Trial(number)) for number in range(_DRAWS)]

    def defaults(self) -> list[_Range]:
        mechanism = self._layout.mechanism
        ranges = [
            _Range("joint.*.friction", FACTOR, (0, 16), (0.5, 2)),
            _Range("joint.*.damping", FACTOR, (0, 16), (0.5, 2)),
            _Range("actuator.*.strength", FACTOR, (0.2, 3), (0.7, 1.3)),
            _Range("link.*.mass", FACTOR, (0.3, 4), (0.8, 1.2)),
            _Range("joint.*.armature", FACTOR, (0.25, 32), (0.5, 2)),
            _Range("actuator.*.encoder_offset", OFFSET, (-0.4, 0.4), (-0.05, 0.05)),
            self._latency(),
            self._noise(),
        ]
        if mechanism.shapes:
            ranges.append(_Range("contact.friction", VALUE, (0.02, 2), (0.3, 1.2)))
        if "base" in mechanism.bodies:
            mass = sum(link.inertial.mass for link in mechanism.links)
            ranges.append(_Range("payload", VALUE, (0, 3 * mass), (0, mass / 4)))
        return ranges

    def _latency(self) -> _Range:
        """`latency` only adds to the delays, so it cannot try less than a fitted one."""
        has_delay = self.nominal("actuator.*.delay") > self.nominal("latency") + 1e-9
        name = "actuator.*.delay" if has_delay or self._fit else "latency"
        return _Range(name, VALUE, (0, 0.12), (0, 0.04))

    def _noise(self) -> _Range:
        kinds = (name for name in BUILT_IN if name.startswith("noise.") and name != "noise.scale")
        if any(map(self.nominal, kinds)) and self.nominal("noise.scale"):
            return _Range("noise.scale", FACTOR, (0, 16), (0, 2))
        return _Range("noise.position", VALUE, (0, 0.5), (0, 0.01))

    def nominal(self, name: str) -> float:
        if not is_parameter(name):
            return float(np.mean([drawn.values.get(name, 0.0) for drawn in self._draws]))
        places = self._layout.matching(name, name)
        return float(np.mean([drawn.vector[places] for drawn in self._draws]))

    def factor(self, wanted: _Range, source: str) -> Factor:
        name, mode = wanted.name, wanted.mode
        nominal = {FACTOR: 1.0, OFFSET: 0.0}.get(mode, float(f"{self.nominal(name):.12g}"))
        if not is_parameter(name):
            known = _GROUPS_OF_CONDITIONS
            group = known.get(name) or known.get(name.partition(".")[0], name)
            of_world = name != "latency" and not name.startswith(SETTING)
        else:
            first = self._layout.parameters[self._layout.matching(name, name)[0]]
            group, of_world = first.group, name.startswith("contact.")
        uncertain = self._fitted(name, mode) or UncertainRange(*wanted.plausible, source)
        ends = [*wanted.searched, uncertain.low, uncertain.high, nominal]
        if not np.isfinite(nominal):
            cure = f"State a nominal value with {option('params')}, or in the task's [conditions]"
            raise InputError(wanted.where, f"{name} has no finite value to start from", cure)
        unit = unit_of(self._layout, name)
        unit = {FACTOR: "×", OFFSET: f"{unit} added".lstrip()}.get(mode, unit)
        return Factor(name, mode, group, unit, of_world, nominal, (min(ends), max(ends)), uncertain)

    def _fitted(self, name: str, mode: str) -> UncertainRange | None:
        """The ends of the intervals, averaged over the parameters that the name matches."""
        if self._fit is None or not is_parameter(name):
            return None
        names = [self._layout.parameters[p].name for p in self._layout.matching(name, name)]
        found = [self._fit.parameters.get(own) for own in names]
        rows = [(p.low, p.value, p.high) for p in found if p and p.identifiable is not None]
        if len(rows) < len(names) or any(p and p.no_effect for p in found):
            return None
        low, value, high = np.mean(np.array(rows, float), axis=0).tolist()
        if mode == FACTOR:
            return UncertainRange(low / value, high / value, FROM_FIT) if value > 0 else None
        shift = value * (mode == OFFSET)
        return UncertainRange(low - shift, high - shift, FROM_FIT)
