"""What `randomize` returns."""

from dataclasses import dataclass, field

import numpy as np

from gapmeter.recordings.findings import Finding
from gapmeter.rollout.conditions import Distribution
from gapmeter.simulators.parameters.layout import Parameters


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
