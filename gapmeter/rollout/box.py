"""A range for each varied condition, and the unit cube that stands for them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.settings import Section
from gapmeter.core.spelling import option
from gapmeter.rollout.conditions import (
    SIGNS,
    VALUE,
    Distribution,
    is_parameter,
    parse_ranges,
    split_mode,
)
from gapmeter.rollout.sampling import Trial

MAX_NAMES, _LARGEST = 12, 1e100
Ranges = Mapping[str, Sequence[float]]


@dataclass(frozen=True, eq=False)
class Box:
    """A name ends in `*=` if its values are factors, and in `+=` if they are offsets."""

    names: tuple[str, ...]
    low: Floats
    high: Floats

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        ends = zip(self.low.tolist(), self.high.tolist(), strict=True)
        return dict(zip(self.names, ends, strict=True))

    @property
    def log_volume(self) -> float:
        return float(np.log(self.high - self.low).sum())

    def values_at(self, points: Floats) -> Floats:
        return np.clip(self.low + points * (self.high - self.low), self.low, self.high)

    def points_of(self, values: Floats) -> Floats:
        return (values - self.low) / (self.high - self.low)

    def conditions(self, low: Floats, high: Floats) -> dict[str, Distribution]:
        rows = zip(map(split_mode, self.names), low.tolist(), high.tolist(), strict=True)
        return {
            name: Distribution(first, last, mode=mode, where=option("vary", name))
            for (name, mode), first, last in rows
        }

    def trial(self, number: int, values: Floats) -> Trial:
        return Trial(number, self.conditions(values, values))


def as_box(ranges: Ranges, where: object, most: int = MAX_NAMES) -> Box:
    if not isinstance(ranges, Mapping) or not 0 < len(ranges) <= most:
        cure = f"Give each a name and two ends, as in {option('vary', 'latency=0:0.04')}"
        raise InputError(where, f"must name from 1 to {most} ranges", cure)
    pairs = []
    for name, ends in ranges.items():
        try:
            low, high = map(float, () if isinstance(ends, str) else ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -_LARGEST < low < high < _LARGEST:
            problem = f"{name} has no range of finite numbers"
            raise InputError(where, problem, "Give LOW:HIGH, with LOW lower")
        pairs.append((low, high))
    return Box(tuple(map(str, ranges)), *np.array(pairs).T)


def read_box(file: Section, most: int = MAX_NAMES) -> Box:
    table = file.section("ranges")
    return as_box({name: table.numbers(name, 2, ()) for name in table.entries}, file.source, most)


def parse_box(vary: Ranges | str | Iterable[str], most: int = MAX_NAMES, *, scaling: bool) -> Box:
    """The box of the argument `vary`. `scaling` allows factors and offsets on parameters."""
    if isinstance(vary, Mapping):
        pairs = as_box(vary, option("vary"), most).ranges
        vary = [f"{key.removesuffix('=')}={low}:{high}" for key, (low, high) in pairs.items()]
    ranges = {}
    for name, own in parse_ranges([vary] if isinstance(vary, str) else vary).items():
        if own.mode != VALUE and not (scaling and is_parameter(name)):
            cure = "Give the values themselves, as in latency=0:0.04"
            raise InputError(own.where, "factors or offsets cannot be searched here", cure)
        ranges[name + SIGNS.get(own.mode, "")] = own.low, own.high
    return as_box(ranges, option("vary"), most)


def sobol_points(count: int, size: int, random: np.random.Generator) -> Floats:
    """Quasi-random points that cover the unit cube evenly."""
    from scipy.stats import qmc

    points: Floats = qmc.Sobol(size, seed=random).random_base2(math.ceil(math.log2(count)))
    return points[:count]
