"""The picklable replay jobs that an executor runs, and the context that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.batch import Batch
from gapmeter.playback.losses import Loss
from gapmeter.playback.segments import Segment
from gapmeter.simulators.actuators.controllers import for_engine
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.engines.registry import EnginePool
from gapmeter.simulators.parameters.layout import ParameterLayout

# Lanes step together, so a batch takes no lane shorter than this share of its longest.
_SIMILAR_LENGTH = 0.6


class ReplayContext:
    """The model and the logs. `weights` has one for each column of `deviations`."""

    def __init__(self, layout: ParameterLayout, tracks: tuple[Track, ...], weights: Floats) -> None:
        self.layout, self.tracks, self.weights = layout, tracks, weights
        self._engines = EnginePool(layout)

    def simulator(self, engine: type[Engine]) -> Engine:
        return self._engines.opened(engine)

    def values(self, engine: type[Engine], runs: Sequence[int], vectors: Floats) -> LaneValues:
        """Lane i has `vectors[i]`, under the conditions and the controllers of run `runs[i]`."""
        tracks = [self.tracks[run] for run in runs]
        vectors = np.array(list(map(Track.under_conditions, tracks, vectors)))
        kinds = tracks[0].controllers
        controllers = {kind: np.array([t.controllers[kind] for t in tracks]) for kind in kinds}
        return self.layout.unpack(vectors, for_engine(controllers, engine.has_implicit_kd))

    def close(self) -> None:
        self._engines.close()


@dataclass(frozen=True, eq=False)
class Job:
    """Lane i replays `segments[i]` with `vectors[candidates[i]]`. Longer segments come first."""

    engine: type[Engine]
    vectors: Floats
    candidates: list[int]
    segments: list[Segment]
    timestep: float


@dataclass(frozen=True, eq=False)
class Trace:
    """One lane's Motion at its segment's rows, and NaN once it has diverged."""

    segment: Segment
    diverged_after: float | None
    position: Floats
    pose: Floats
    velocity: Floats | None = None
    effort: Floats | None = None
    twist: Floats | None = None

    @property
    def has_diverged(self) -> Flags:
        """By row."""
        if self.diverged_after is None:
            return np.zeros(len(self.position), bool)
        in_joints = np.isnan(self.position).any(axis=1)
        return np.asarray(in_joints | np.isnan(self.pose).any(axis=(1, 2)))


def losses(context: ReplayContext, job: Job, loss: Loss) -> list[float]:
    """Each lane's total under the loss; infinite if it diverged."""
    totals = np.zeros(len(job.segments))
    for lanes, batch in _batches(context, job):
        sums = np.zeros(len(lanes))
        for group, _, values in batch.errors(context.weights, may_condense=loss.kind == "rmse"):
            sums[group.lanes] = loss.accumulate(sums[group.lanes], values)
        sums[[after is not None for after in batch.divergences()]] = np.inf
        totals[lanes] = np.where(np.isnan(sums), np.inf, sums)
    return list(totals)


def errors(context: ReplayContext, job: Job, stride: int) -> list[Floats]:
    """Each lane's `Batch.errors` at every `stride`-th row, and NaN once it has diverged."""
    results: dict[int, Floats] = {}
    for lanes, batch in _batches(context, job):
        kept = {}
        for group, rows, values in batch.errors(context.weights):
            if group not in kept:
                shape = *values.shape[:2], len(group.segment.rows[::stride])
                kept[group] = np.full(shape, np.nan, values.dtype)
                results.update(zip(lanes[group.lanes], kept[group], strict=True))
            filled, skipped = divmod(group.segment.rows.start - rows.start, stride)
            values = values[..., skipped::stride]
            kept[group][..., -filled : -filled + values.shape[-1]] = values
    return [results[lane] for lane in range(len(job.segments))]


def traces(context: ReplayContext, job: Job, full: bool) -> list[Trace]:
    """A `full` trace has velocities too. Any other keeps its efforts only well enough to plot."""
    results: dict[int, Trace] = {}
    for lanes, batch in _batches(context, job):
        kept = [_unfilled(segment, full) for segment in batch.segments]
        for group, rows, states in batch.states(tuple(kept[0]), is_summed=False):
            offset = group.segment.rows.start
            for place, own in enumerate(kept[group.lanes]):
                for name, state in own.items():
                    state[rows.start - offset : rows.stop - offset] = states[name][:, place]
        for lane, own, after in zip(lanes, kept, batch.divergences(), strict=True):
            results[lane] = Trace(job.segments[lane], after, **own)
    return [results[lane] for lane in range(len(job.segments))]


def _unfilled(segment: Segment, full: bool) -> dict[str, Floats]:
    like = {"position": segment.position, "pose": segment.pose}
    if full:
        like |= {"velocity": segment.velocity, "twist": segment.twist}
    kept = {name: np.full((len(segment.rows), *at.shape), np.nan) for name, at in like.items()}
    return kept | {"effort": np.full_like(kept["position"], np.nan, None if full else np.float32)}


def _batches(context: ReplayContext, job: Job) -> Iterator[tuple[list[int], Batch]]:
    """Each with the job's lanes that are in it."""
    simulator = context.simulator(job.engine)
    for span in _spans(job):
        vectors = job.vectors[job.candidates[span.start : span.stop]]
        values = context.values(job.engine, [job.segments[lane].run for lane in span], vectors)
        methods = simulator.methods(values)
        for method in np.unique(methods):
            alike = np.flatnonzero(methods == method)
            own = values if len(alike) == len(span) else {k: v[alike] for k, v in values.items()}
            lanes = [span[place] for place in alike]
            segments = [job.segments[lane] for lane in lanes]
            if own["integral_gain"].any():
                own = {**own, "history": np.array([segment.history for segment in segments])}
            yield lanes, Batch(simulator, context.tracks, segments, own, job.timestep)


def _spans(job: Job) -> Iterator[range]:
    start = 0
    for lane, segment in enumerate(job.segments):
        is_short = segment.duration < _SIMILAR_LENGTH * job.segments[start].duration
        is_between_groups = (lane - start) % job.engine.lanes_at_once == 0
        if (is_short and is_between_groups) or lane - start == job.engine.max_lanes:
            yield range(start, lane)
            start = lane
    yield range(start, len(job.segments))
