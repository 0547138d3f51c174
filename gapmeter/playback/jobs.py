"""The picklable replay jobs that an executor runs, and the context that they share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.batch import Sampled, play, step_count
from gapmeter.playback.deviation import deviations
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment
from gapmeter.simulators.parameters import ParameterLayout
from gapmeter.simulators.simulator import Simulator

# Lanes step together, so a batch takes no lane shorter than this share of its longest.
_SIMILAR_LENGTH = 0.6


@dataclass(frozen=True, eq=False)
class Bench:
    """The model and the logs. Each process opens its own simulator on them.

    `weights` has one for each column of `deviations`.
    """

    engine: type[Simulator]
    layout: ParameterLayout
    tracks: tuple[Track, ...]
    weights: Floats

    @cached_property
    def simulator(self) -> Simulator:
        return self.engine(self.layout.mechanism, self.layout.motor)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bench, (self.engine, self.layout, self.tracks, self.weights)


@dataclass(frozen=True, eq=False)
class Job:
    """Lane i replays `segments[i]` with `vectors[candidates[i]]`. Longer segments come first.

    `stride` and `full` shape a trace: every so many rows, and with velocity and effort or not.
    """

    vectors: Floats
    candidates: list[int]
    segments: list[Segment]
    timestep: float
    stride: int = 1
    full: bool = False
    loss: Loss = field(default_factory=Loss)


@dataclass(frozen=True, eq=False)
class Trace:
    """One lane's Motion at its segment's rows, and NaN once it has diverged."""

    position: Floats
    velocity: Floats | None
    effort: Floats | None
    pose: Floats
    twist: Floats | None
    diverged_after: float | None

    @property
    def has_diverged(self) -> Flags:
        """By row."""
        return np.asarray(
            np.isnan(self.position).any(axis=1) | np.isnan(self.pose).any(axis=(1, 2))
        )


def losses(bench: Bench, job: Job) -> list[float]:
    """Each lane's total under the job's loss; infinite if it diverged."""
    sums = np.zeros(len(job.segments))
    for lanes in _batches(bench, job):
        for chunk in _play(bench, job, lanes):
            track, motion = bench.tracks[chunk.segment.run], chunk.motion
            errors = deviations(track, chunk.rows, motion.position, motion.pose)
            errors = np.nan_to_num(errors * bench.weights)
            sums[lanes][chunk.lanes] = job.loss.accumulate(sums[lanes][chunk.lanes], errors)
        sums[lanes][[after is not None for after in _divergences(bench, job, lanes)]] = np.inf
    return list(sums)


def traces(bench: Bench, job: Job) -> list[Trace]:
    results = []
    for lanes in _batches(bench, job):
        kept = [_unfilled(segment, job) for segment in job.segments[lanes]]
        for chunk in _play(bench, job, lanes):
            filled, skipped = divmod(chunk.segment.rows.start - chunk.rows.start, job.stride)
            for lane, states in enumerate(kept[chunk.lanes]):
                for name, state in states.items():
                    rows = getattr(chunk.motion, name)[skipped :: job.stride, lane]
                    state[-filled : -filled + len(rows)] = rows
        for states, after in zip(kept, _divergences(bench, job, lanes), strict=True):
            rates = states.get("velocity"), states.get("effort")
            results.append(
                Trace(states["position"], *rates, states["pose"], states.get("twist"), after)
            )
    return results


def _unfilled(segment: Segment, job: Job) -> dict[str, Floats]:
    like = {"position": segment.position, "pose": segment.pose}
    if job.full:
        like |= {"velocity": segment.velocity, "effort": segment.velocity, "twist": segment.twist}
    rows = len(segment.rows[:: job.stride])
    return {name: np.full((rows, *start.shape), np.nan) for name, start in like.items()}


def _batches(bench: Bench, job: Job) -> Iterator[slice]:
    start = 0
    for lane, segment in enumerate(job.segments):
        is_short = segment.duration < _SIMILAR_LENGTH * job.segments[start].duration
        if is_short or lane - start == bench.engine.max_lanes:
            yield slice(start, lane)
            start = lane
    yield slice(start, len(job.segments))


def _play(bench: Bench, job: Job, lanes: slice) -> Iterator[Sampled]:
    pairs = zip(job.candidates[lanes], job.segments[lanes], strict=True)
    vectors = [bench.tracks[part.run].under_conditions(job.vectors[index]) for index, part in pairs]
    values = bench.layout.unpack(np.array(vectors))
    return play(bench.simulator, bench.tracks, job.segments[lanes], values, job.timestep)


def _divergences(bench: Bench, job: Job, lanes: slice) -> list[float | None]:
    """A lane runs on past its segment's end while others finish; what happens there is moot."""
    return [
        float(after) if after < (step_count(segment, job.timestep) + 0.5) * job.timestep else None
        for after, segment in zip(bench.simulator.diverged_at, job.segments[lanes], strict=True)
    ]
