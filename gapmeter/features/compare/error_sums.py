"""Sums a replay's errors over units that count as independent: runs, or else long blocks."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.compare.ranking import rank
from gapmeter.features.compare.result import Ranking
from gapmeter.metrics.parts import Part
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer

_ENOUGH_RUNS = 5
_BLOCKS, _SHORTEST_BLOCK_SECONDS = 10, 1.0


def rank_replays(replayer: Replayer, traces: Mapping[str, list[Trace]], yardstick: Part) -> Ranking:
    """`traces` has, for each engine, one for each of the replayer's segments."""
    blocks = _blocks_by_run(replayer, yardstick)
    sums = {name: _sums(replayer, own, yardstick, blocks) for name, own in traces.items()}
    samples = np.max([own[1] for own in sums.values()], axis=0)
    used = samples > 0
    squares = {name: own[0][used] for name, own in sums.items()}
    evidence = "run" if max(blocks.values()) == 1 else "block"
    return rank(squares, samples[used], yardstick.unit, evidence)


def _blocks_by_run(replayer: Replayer, yardstick: Part) -> dict[int, int]:
    seconds: dict[int, float] = defaultdict(float)
    for segment in replayer.segments:
        if yardstick.applies_to(replayer.runs[segment.run]):
            seconds[segment.run] += segment.duration
    if len(seconds) >= _ENOUGH_RUNS:
        return dict.fromkeys(seconds, 1)
    length = max(sum(seconds.values()) / _BLOCKS, _SHORTEST_BLOCK_SECONDS)
    return {run: max(int(own / length + 1e-6), 1) for run, own in seconds.items()}


def _sums(
    replayer: Replayer, traces: list[Trace], yardstick: Part, blocks: Mapping[int, int]
) -> Floats:
    """(2, units): the squared errors, infinite if it diverged, and the number of samples."""
    by_run = defaultdict(list)
    for segment, trace in zip(replayer.segments, traces, strict=True):
        if segment.run in blocks:
            rows = slice(segment.rows.start, segment.rows.stop)
            run = replayer.runs[segment.run]
            errors = yardstick.errors(run, rows, trace.position, trace.pose)[1]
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
