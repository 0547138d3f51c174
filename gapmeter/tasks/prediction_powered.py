"""A real success rate from a few real runs and many simulated ones (SureSim, 2510.04354)."""

import math
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.tasks.intervals import Interval, normal_quantile, shuffled_betting_interval


@dataclass(frozen=True, eq=False)
class Paired:
    """Success from 0 to 1 by condition. `further` conditions were only simulated."""

    real: Floats
    simulated: Floats
    further: Floats

    @property
    def corrections(self) -> Floats:
        return self.real - self.simulated


def powered_estimate(sample: Paired) -> float:
    """The simulated rate, corrected by its error on the pairs, and held within 0 and 1."""
    simulated = np.concatenate([sample.simulated, sample.further])
    return _clipped(simulated.mean() + sample.corrections.mean())


def suresim(sample: Paired, confidence: float = 0.95) -> Interval:
    """One bet on all conditions, in which each pair's correction stands for many."""
    weight = 1 + len(sample.further) / len(sample.real)
    values = np.concatenate([sample.simulated + weight * sample.corrections, sample.further])
    low, high = shuffled_betting_interval(values, confidence, (1 - weight, weight))
    return _clipped(low), _clipped(high)


def two_stage(sample: Paired, confidence: float = 0.95) -> Interval:
    """One interval for the correction plus one for the simulated rate."""
    risk = 1 - confidence
    correction = shuffled_betting_interval(sample.corrections, 1 - 0.9 * risk, (-1, 1))
    simulated = shuffled_betting_interval(sample.further, 1 - 0.1 * risk)
    return _clipped(correction[0] + simulated[0]), _clipped(correction[1] + simulated[1])


def hedged(sample: Paired, confidence: float = 0.95) -> Interval:
    """Where SureSim and the real runs alone overlap. If they do not, the latter."""
    risk = 1 - confidence
    powered = suresim(sample, 1 - 0.75 * risk)
    alone = shuffled_betting_interval(sample.real, 1 - 0.25 * risk)
    low, high = max(powered[0], alone[0]), min(powered[1], alone[1])
    return (low, high) if low <= high else alone


def large_sample(sample: Paired, confidence: float = 0.95) -> Interval:
    """By the central limit theorem, so too narrow while few pairs disagree."""
    parts = sample.corrections, sample.further
    center = sum(part.mean() for part in parts)
    half = normal_quantile(confidence) * math.sqrt(sum(part.var() / len(part) for part in parts))
    return _clipped(center - half), _clipped(center + half)


def _clipped(rate: float) -> float:
    return min(max(float(rate), 0.0), 1.0)
