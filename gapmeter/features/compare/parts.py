"""The parts that a gap keeps apart, and the errors of a replay or between two replays on each."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.compare.result import Errors
from gapmeter.metrics.parts import Part, yardsticks
from gapmeter.metrics.results import Figures, Gap
from gapmeter.metrics.scoring import SegmentScore, pooled
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer


def part_yardsticks(replayer: Replayer, norm: str) -> dict[str, Part]:
    """The leading part comes first."""
    return {name: item for name, item in yardsticks(replayer, norm).items() if item.channels}


def part_errors(gap: Gap) -> dict[str, Errors]:
    return {name: _errors(part) for name, part in gap.all_parts.items()}


def errors_between(
    replayer: Replayer, first: list[Trace], second: list[Trace], norm: str
) -> dict[str, Errors]:
    """The gap that the second replay would have if the robot had moved as the first."""
    by_part = part_yardsticks(replayer, norm)
    if any(trace.diverged_after is not None for trace in (*first, *second)):
        return {name: Errors(item.unit, None, None, None) for name, item in by_part.items()}
    runs = _as_if_measured(replayer, first)

    def under(yardstick: Part) -> Errors:
        scores = [
            SegmentScore(runs[segment.run], segment, trace, yardstick)
            for segment, trace in zip(replayer.segments, second, strict=True)
            if yardstick.applies_to(runs[segment.run])
        ]
        return _errors(pooled(scores, yardstick.unit, None))

    return {name: under(yardstick) for name, yardstick in by_part.items()}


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
