"""Ranks several replays of the same runs by RMSE, with paired confidence intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.results import EFFORT, EffortGap, Figures, Gap
from gapmeter.metrics.scoring import (
    NEGLIGIBLE_SHARE,
    NEGLIGIBLE_SIZE,
    Part,
    by_run,
    finite,
    measured_parts,
    pooled,
    scores_of,
)
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer

CLEAR, NEGLIGIBLE, UNCLEAR, DIVERGED = "clear", "negligible", "unclear", "diverged"
# Intervals rest on independent units: the runs if there are enough, or else blocks of them.
MIN_UNITS, _ENOUGH_RUNS = 3, 5
_BLOCKS, _MIN_BLOCK_SECONDS = 10, 1.0
# A torque's error is not carried along as a replay's is. Only its filter ties it to its neighbours.
_MIN_BLOCK_PERIODS = 2
_RISK = 0.05


@dataclass(frozen=True)
class Errors:
    unit: str
    delta: float | None
    rmse: float | None
    mae: float | None


@dataclass(frozen=True)
class Standing:
    """`rank` is one more than the number of engines that beat this one, so ranks can be shared."""

    simulator: str
    rank: int
    rmse: float | None


@dataclass(frozen=True)
class Difference:
    """The RMSE of `behind` less that of `ahead`, with an interval that holds for all pairs at once.

    Attributes:
        outcome: "clear"; "negligible" if too small to matter; "unclear" if it may be chance; or
            "diverged" if `behind` diverged and `ahead` did not.
    """

    ahead: str
    behind: str
    difference: float | None
    low: float | None
    high: float | None
    outcome: str


@dataclass(frozen=True)
class Ranking:
    """The engines by their RMSE on one part. `winner` beats every other one.

    Attributes:
        evidence: "run" or "block": the units that the intervals rest on, `count` of them.
    """

    unit: str
    winner: str | None
    order: tuple[Standing, ...]
    pairs: tuple[Difference, ...]
    evidence: str
    count: int


def rank(squares: Mapping[str, Floats], samples: Floats, unit: str, evidence: str) -> Ranking:
    """`squares` has each engine's sum of squared errors by unit, infinite where it diverged."""
    rmse = {name: math.sqrt(own.sum() / samples.sum()) for name, own in squares.items()}
    names = sorted(rmse, key=rmse.__getitem__)
    risk = _RISK / max(math.comb(len(names), 2), 1)  # Bonferroni's correction.

    def difference(ahead: str, behind: str) -> Difference:
        if math.isinf(rmse[behind]):
            outcome = UNCLEAR if math.isinf(rmse[ahead]) else DIVERGED
            return Difference(ahead, behind, None, None, None, outcome)
        size = rmse[behind] - rmse[ahead]
        half = _half_width(squares[ahead], squares[behind], samples, risk)
        outcome = significance(size, half, max(NEGLIGIBLE_SHARE * rmse[ahead], NEGLIGIBLE_SIZE))
        return Difference(ahead, behind, size, finite(size - half), finite(size + half), outcome)

    pairs = tuple(difference(*pair) for pair in combinations(names, 2))
    wins = [pair for pair in pairs if pair.outcome in (CLEAR, DIVERGED)]
    order = tuple(
        Standing(name, 1 + sum(win.behind == name for win in wins), finite(rmse[name]))
        for name in names
    )
    beats_all = sum(win.ahead == names[0] for win in wins) == len(names) - 1 > 0
    return Ranking(unit, names[0] if beats_all else None, order, pairs, evidence, len(samples))


def _half_width(first: Floats, second: Floats, samples: Floats, risk: float) -> float:
    """Use the jackknife, so that the interval is for the same RMSEs that the gaps report."""
    units = len(samples)
    if units < MIN_UNITS:
        return math.inf

    def without_each(squares: Floats) -> Floats:
        rmse: Floats = np.sqrt(np.maximum(squares.sum() - squares, 0) / (samples.sum() - samples))
        return rmse

    error = math.sqrt((units - 1) * np.var(without_each(second) - without_each(first)))
    from scipy.special import stdtrit  # Slow to import, and every command loads this module.

    return float(stdtrit(units - 1, 1 - risk / 2)) * error


def significance(size: float, half_width: float, negligible: float) -> str:
    """Whether a difference is clear, too small to matter, or within its interval of zero."""
    if size > half_width:
        return CLEAR if size > negligible else NEGLIGIBLE
    reach = size if math.isinf(half_width) else size + half_width
    return NEGLIGIBLE if reach <= negligible else UNCLEAR


def rank_replays(replayer: Replayer, traces: Mapping[str, list[Trace]], part: Part) -> Ranking:
    """`traces` has, for each engine, one for each of the replayer's segments."""
    seconds = {
        run: sum(trace.segment.duration for trace in own)
        for run, own in by_run(next(iter(traces.values()))).items()
        if part.columns(replayer.runs[run])
    }
    blocks = _blocks(seconds, _MIN_BLOCK_SECONDS)
    sums = {name: _sums(replayer, by_run(own), part, blocks) for name, own in traces.items()}
    return _rank_sums(sums, blocks, part.unit)


def rank_efforts(efforts: Mapping[str, EffortGap]) -> Ranking:
    """Several models' torques for the same runs."""
    first = next(iter(efforts.values()))
    seconds = {n: float(np.ptp(run.traces.time)) for n, run in enumerate(first.runs)}
    blocks = _blocks(seconds, _MIN_BLOCK_PERIODS / min(run.cutoff for run in first.runs))

    def sums(effort: EffortGap) -> Floats:
        units = []
        for run, count in zip(effort.runs, blocks.values(), strict=True):
            is_pooled = [effort.joints[name].unit == effort.unit for name in run.traces.joints]
            errors = (run.traces.simulated - run.traces.measured)[:, is_pooled]
            units += [
                (np.nansum(x**2), (~np.isnan(x)).sum()) for x in np.array_split(errors, count)
            ]
        return np.array(units).T

    return _rank_sums({name: sums(own) for name, own in efforts.items()}, blocks, first.unit)


def _blocks(seconds: Mapping[int, float], shortest: float) -> dict[int, int]:
    """Into how many units each run is cut."""
    length = max(sum(seconds.values()) / _BLOCKS, shortest)
    if len(seconds) >= _ENOUGH_RUNS:
        length = math.inf
    return {run: max(int(own / length + 1e-6), 1) for run, own in seconds.items()}


def _rank_sums(sums: Mapping[str, Floats], blocks: Mapping[int, int], unit: str) -> Ranking:
    samples = np.max([own[1] for own in sums.values()], axis=0)
    squares = {name: own[0][samples > 0] for name, own in sums.items()}
    evidence = "run" if max(blocks.values()) == 1 else "block"
    return rank(squares, samples[samples > 0], unit, evidence)


def _sums(
    replayer: Replayer, traces: Mapping[int, list[Trace]], part: Part, blocks: Mapping[int, int]
) -> Floats:
    """The squared errors and the sample counts of each unit. Divergence is infinite error."""
    units = []
    for index, count in blocks.items():
        run, by_row = replayer.runs[index], []
        weights = list(part.columns(run).values())
        for trace in traces[index]:
            errors = part.errors(run, trace.segment.span, trace.position, trace.pose) * weights
            by_row.append(np.array([np.nansum(errors**2, axis=1), (~np.isnan(errors)).sum(axis=1)]))
            if trace.diverged_after is not None:
                by_row[-1][:, -1] = np.inf, 1
        units += [block.sum(axis=1) for block in np.array_split(np.hstack(by_row), count, axis=1)]
    return np.array(units).T


def scored_parts(replayer: Replayer, norm: str) -> dict[str, Part]:
    """The parts that have measurements, with the leading part first."""
    return {name: item for name, item in measured_parts(replayer, norm).items() if item.channels}


def part_errors(gap: Gap) -> dict[str, Errors]:
    """With the torques last, if they were scored. They have no Δ."""
    parts = {name: _errors(figures) for name, figures in gap.all_parts.items()}
    return parts | effort_errors(gap.effort)


def effort_errors(effort: EffortGap | None) -> dict[str, Errors]:
    return {EFFORT: Errors(effort.unit, None, effort.rmse, effort.mae)} if effort else {}


def errors_between(
    replayer: Replayer, first: list[Trace], second: list[Trace], norm: str
) -> dict[str, Errors]:
    """The gap that the second replay would have if the robot had moved as the first."""
    parts = scored_parts(replayer, norm)
    if any(trace.diverged_after is not None for trace in (*first, *second)):
        return {name: Errors(part.unit, None, None, None) for name, part in parts.items()}
    runs = []
    for run, own in zip(replayer.runs, by_run(first).values(), strict=True):
        position, pose = run.track.position.copy(), run.track.pose.copy()
        for trace in own:
            for measured, simulated in ((position, trace.position), (pose, trace.pose)):
                rows = measured[trace.segment.span]
                np.copyto(rows, simulated, where=~np.isnan(rows))
        runs.append(replace(run, track=replace(run.track, position=position, pose=pose)))
    return {
        name: _errors(pooled(scores_of(runs, second, part), part.unit))
        for name, part in parts.items()
    }


def _errors(figures: Figures) -> Errors:
    return Errors(figures.unit, figures.delta, figures.rmse, figures.mae)


class CachingReplayer(Replayer):
    """Keeps its whole replays, which the gap, the fit's holdout and the ranking all ask for."""

    @cached_property
    def _replays(self) -> dict[tuple[object, ...], list[Trace]]:
        return {}

    def replay(self, vector: Floats, timestep: float) -> list[Trace]:
        if (key := (self.engine, vector.tobytes(), timestep)) not in self._replays:
            self._replays[key] = super().replay(vector, timestep)
        return self._replays[key]
