"""What `randomize` returns: cut normal distributions, and how well they cover the runs."""

from dataclasses import dataclass, field

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.recordings.findings import Finding
from gapmeter.rollout.conditions import Distribution
from gapmeter.simulators.parameters.layout import Parameters

CUT = 2.0
# What the cut leaves of a deviation.
_DEVIATION_LEFT = 0.8796256610342398
# Piled against a limit, such a normal has a deviation of 0.694 of its mean's distance from it.
_MAX_OF_ROOM = 0.68
_MAX_OF_RANGE = 0.2


@dataclass(frozen=True)
class RandomParameter:
    """A normal distribution that is cut off at `low` and `high`.

    Attributes:
        mean: With `std`, that of the draws, after the cut. `std` is 0 if the runs show no spread.
        center: With `scale`, the mean and deviation of the normal before the cut.
        no_effect: It changes nothing in these runs, so they say nothing of its spread.
        tied_as: The glob under which it shares each draw with others.
    """

    mean: float
    std: float
    low: float
    high: float
    unit: str
    center: float
    scale: float
    no_effect: bool = False
    tied_as: str | None = None

    def draw(self, random: np.random.Generator) -> float:
        if not self.std:
            return self.mean
        return float(Distribution(self.low, self.high, self.center, self.scale).draw(random, 1)[0])


@dataclass(frozen=True)
class SignalBand:
    """One joint or one axis of a body, at the ends of windows. All are RMS values.

    Attributes:
        error: From the log to the middle of the band.
        parameters: The band's deviation that the draws make. `epsilon` is the noise added to it.
    """

    error: float
    parameters: float
    epsilon: float
    unit: str


@dataclass(frozen=True)
class Coverage:
    """How many windows of the logs end inside the 90% band of the distribution's replays.

    Attributes:
        held_by_parameters: The share of the windows that it holds with no epsilon.
        parameter_share: The share of its variance that the draws make, averaged over the signals.
        likelihood: DROPO's logarithm, for each window's end. `fixed_likelihood` has no spread.
        ranks: For each window, the share of the draws that end nearer the middle than the log.
    """

    runs: tuple[str, ...] = field(repr=False)
    windows: int
    held: float
    held_by_parameters: float
    parameter_share: float
    likelihood: float
    fixed_likelihood: float
    signals: dict[str, SignalBand] = field(repr=False)
    diverged: float
    ranks: tuple[float, ...] = field(repr=False, metadata={"json": False})
    ranks_by_parameters: tuple[float, ...] = field(repr=False, metadata={"json": False})


@dataclass(frozen=True)
class Randomization:
    """Independent distributions of parameters. Call it with a NumPy Generator for one draw.

    Attributes:
        params: The means, and the given values of all else: the middle robot.
        varies: "between runs" or "within runs", whichever explains them better; or "not at all".
        holdout: The coverage of runs that no stage saw. None if the runs were too short for that.
        set_aside: What was held out, if no holdout was given. `holdout` is then the coverage of the
            distribution found on the rest, before it was refitted on everything.
        window: The length of a window in seconds.
    """

    parameters: dict[str, RandomParameter] = field(repr=False)
    params: Parameters = field(repr=False, metadata={"json": False})
    varies: str
    holdout: Coverage | None
    set_aside: str | None
    window: float
    model: str
    runs: tuple[str, ...] = field(repr=False)
    synthetic: bool
    simulator: str
    searched_in: str
    seed: int
    elapsed: float
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = field(default=(), repr=False)

    def __call__(self, random: np.random.Generator) -> dict[str, float]:
        """A whole robot, with the values that do not vary."""
        values, shared = dict(self.params.values), dict[tuple[str, str], float]()
        for name, parameter in self.parameters.items():
            tie = parameter.tied_as or name, name.rpartition(".")[2]
            values[name] = shared.setdefault(tie, parameter.draw(random))
        return values


def widest(mean: Floats, low: Floats, high: Floats) -> Floats:
    """The largest deviation that a cut normal with this mean can have."""
    room = np.minimum(mean - low, high - mean).clip(0)
    largest: Floats = np.minimum(_MAX_OF_ROOM * room, _MAX_OF_RANGE * (high - low))
    return largest


def cut_normal(mean: float, std: float, limits: tuple[float, float], unit: str) -> RandomParameter:
    """The one whose draws have this mean and deviation, or the nearest to that."""
    reach = CUT * std / _DEVIATION_LEFT
    if not std or (limits[0] <= mean - reach and mean + reach <= limits[1]):
        return RandomParameter(
            mean, std, mean - reach, mean + reach, unit, mean, std / _DEVIATION_LEFT
        )
    from scipy.optimize import least_squares
    from scipy.stats import truncnorm

    def candidate(point: Floats) -> RandomParameter:
        center, scale = float(np.clip(mean + std * point[0], *limits)), float(std * point[1])
        low, high = max(center - CUT * scale, limits[0]), min(center + CUT * scale, limits[1])
        ends = (low - center) / scale, (high - center) / scale
        mean_fit, variance = truncnorm.stats(*ends, center, scale)
        return RandomParameter(
            float(mean_fit), float(variance**0.5), low, high, unit, center, scale
        )

    def misses(point: Floats) -> list[float]:
        found = candidate(point)
        return [(found.mean - mean) / std, found.std / std - 1]

    bounds = [(limits[0] - mean) / std, 0.5], [(limits[1] - mean) / std, 10]
    return candidate(least_squares(misses, [0.0, 1 / _DEVIATION_LEFT], bounds=bounds).x)
