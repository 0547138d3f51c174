"""Ranks several replays of the same runs by RMSE, with paired confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.parts import Part, measured_parts
from gapmeter.metrics.results import Figures, Gap
from gapmeter.metrics.scoring import NEGLIGIBLE_SHARE, NEGLIGIBLE_SIZE, SegmentScore, finite, pooled
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment

CLEAR, NEGLIGIBLE, UNCLEAR, DIVERGED = "clear", "negligible", "unclear", "diverged"
# Intervals rest on independent units: the runs if there are enough, or else blocks of them.
MIN_UNITS, _ENOUGH_RUNS = 3, 5
_BLOCKS, _MIN_BLOCK_SECONDS = 10, 1.0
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
    blocks = _blocks_by_run(replayer, part)
    sums = {name: _sums(replayer, own, part, blocks) for name, own in traces.items()}
    samples = np.max([own[1] for own in sums.values()], axis=0)
    used = samples > 0
    squares = {name: own[0][used] for name, own in sums.items()}
    evidence = "run" if max(blocks.values()) == 1 else "block"
    return rank(squares, samples[used], part.unit, evidence)


def _blocks_by_run(replayer: Replayer, part: Part) -> dict[int, int]:
    seconds: dict[int, float] = defaultdict(float)
    for segment in replayer.segments:
        if part.applies_to(replayer.runs[segment.run]):
            seconds[segment.run] += segment.duration
    if len(seconds) >= _ENOUGH_RUNS:
        return dict.fromkeys(seconds, 1)
    length = max(sum(seconds.values()) / _BLOCKS, _MIN_BLOCK_SECONDS)
    return {run: max(int(own / length + 1e-6), 1) for run, own in seconds.items()}


def _sums(replayer: Replayer, traces: list[Trace], part: Part, blocks: Mapping[int, int]) -> Floats:
    """The squared errors and the sample counts of each unit. Divergence is infinite error."""
    by_run = defaultdict(list)
    for segment, trace in zip(replayer.segments, traces, strict=True):
        if segment.run in blocks:
            rows = slice(segment.rows.start, segment.rows.stop)
            run = replayer.runs[segment.run]
            errors = part.errors(run, rows, trace.position, trace.pose)[1]
            by_row = np.array([np.nansum(errors**2, axis=1), (~np.isnan(errors)).sum(axis=1)])
            if trace.diverged_after is not None:
                by_row[:, -1] = np.inf, 1
            by_run[segment.run].append(by_row)
    units = [
        block.sum(axis=1)
        for run, parts in by_run.items()
        for block in np.array_split(np.hstack(parts), blocks[run], axis=1)
    ]
    return np.array(units).T


def scored_parts(replayer: Replayer, norm: str) -> dict[str, Part]:
    """The parts that have measurements, with the leading part first."""
    return {name: item for name, item in measured_parts(replayer, norm).items() if item.channels}


def part_errors(gap: Gap) -> dict[str, Errors]:
    return {name: _errors(figures) for name, figures in gap.all_parts.items()}


def errors_between(
    replayer: Replayer, first: list[Trace], second: list[Trace], norm: str
) -> dict[str, Errors]:
    """The gap that the second replay would have if the robot had moved as the first."""
    by_part = scored_parts(replayer, norm)
    if any(trace.diverged_after is not None for trace in (*first, *second)):
        return {name: Errors(item.unit, None, None, None) for name, item in by_part.items()}
    runs = _as_if_measured(replayer, first)

    def under(part: Part) -> Errors:
        scores = [
            SegmentScore(runs[segment.run], segment, trace, part)
            for segment, trace in zip(replayer.segments, second, strict=True)
            if part.applies_to(runs[segment.run])
        ]
        return _errors(pooled(scores, part.unit, None))

    return {name: under(part) for name, part in by_part.items()}


def _errors(figures: Figures) -> Errors:
    return Errors(figures.unit, figures.delta, figures.rmse, figures.mae)


def _as_if_measured(replayer: Replayer, traces: list[Trace]) -> list[AlignedRun]:
    tracks = [
        replace(run.track, position=run.track.position.copy(), pose=run.track.pose.copy())
        for run in replayer.runs
    ]
    for segment, trace in zip(replayer.segments, traces, strict=True):
        track, rows = tracks[segment.run], slice(segment.rows.start, segment.rows.stop)
        _overwrite_samples(track.position[rows], trace.position)
        _overwrite_samples(track.pose[rows], trace.pose)
    return [replace(run, track=track) for run, track in zip(replayer.runs, tracks, strict=True)]


def _overwrite_samples(measured: Floats, simulated: Floats) -> None:
    np.copyto(measured, simulated, where=~np.isnan(measured))


class CachingReplayer(Replayer):
    """Keeps its whole replays, which the gap, the fit's holdout and the ranking all ask for."""

    @cached_property
    def _replays(self) -> dict[tuple[bytes, float], list[list[Trace]]]:
        return {}

    def traces(
        self, vectors: Floats, segments: Sequence[Segment], timestep: float, full: bool = False
    ) -> list[list[Trace]]:
        if segments is not self.segments or len(vectors) > 1 or full:
            return super().traces(vectors, segments, timestep, full)
        key = vectors.tobytes(), timestep
        if key not in self._replays:
            self._replays[key] = super().traces(vectors, segments, timestep)
        return self._replays[key]
