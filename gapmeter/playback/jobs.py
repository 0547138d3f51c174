"""The picklable replay jobs that an executor runs, and the context that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.aligned_run import Track
from gapmeter.playback.batch import Errors, batch_errors, replay_batch, step_count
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
    """Lane i replays `segments[i]` with `vectors[candidates[i]]`. Longer segments come first.

    Errors are kept at every `stride`-th row, and a `full` trace has velocity and effort too.
    """

    engine: type[Engine]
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
        if self.diverged_after is None:
            return np.zeros(len(self.position), bool)
        return np.asarray(
            np.isnan(self.position).any(axis=1) | np.isnan(self.pose).any(axis=(1, 2))
        )


def losses(context: ReplayContext, job: Job) -> list[float]:
    """Each lane's total under the job's loss; infinite if it diverged."""
    totals = np.zeros(len(job.segments))
    for batch in _batches(context, job):
        sums = np.zeros(len(batch.lanes))
        for chunk in batch.errors(may_condense=job.loss.kind == "rmse"):
            sums[chunk.lanes] = job.loss.accumulate(sums[chunk.lanes], chunk.values)
        sums[[after is not None for after in batch.divergences()]] = np.inf
        totals[batch.lanes] = np.where(np.isnan(sums), np.inf, sums)
    return list(totals)


def errors(context: ReplayContext, job: Job) -> list[Floats]:
    """Each lane's weighted `deviations`, (columns, rows): 0 if unmeasured, NaN once diverged."""
    results: dict[int, Floats] = {}
    for batch in _batches(context, job):
        kept: dict[int, Floats] = {}
        for chunk in batch.errors():
            rows = chunk.segment.rows
            if chunk.lanes.start not in kept:
                shape = *chunk.values.shape[:2], len(rows[:: job.stride])
                kept[chunk.lanes.start] = np.full(shape, np.nan, chunk.values.dtype)
                results.update(zip(batch.lanes[chunk.lanes], kept[chunk.lanes.start], strict=True))
            filled, skipped = divmod(rows.start - chunk.rows.start, job.stride)
            values = chunk.values[..., skipped :: job.stride]
            kept[chunk.lanes.start][..., -filled : -filled + values.shape[-1]] = values
    return [results[lane] for lane in range(len(job.segments))]


def traces(context: ReplayContext, job: Job) -> list[Trace]:
    results: dict[int, Trace] = {}
    for batch in _batches(context, job):
        kept = [_unfilled(segment, job) for segment in batch.segments]
        for chunk in replay_batch(
            batch.simulator, *batch.inputs, names=tuple(kept[0]), is_summed=False
        ):
            offset = chunk.segment.rows.start
            rows = slice(chunk.rows.start - offset, chunk.rows.stop - offset)
            for place, states in enumerate(kept[chunk.lanes]):
                for name, state in states.items():
                    state[rows] = chunk.states[name][:, place]
        for lane, states, after in zip(batch.lanes, kept, batch.divergences(), strict=True):
            rates = states.get("velocity"), states.get("effort")
            results[lane] = Trace(
                states["position"], *rates, states["pose"], states.get("twist"), after
            )
    return [results[lane] for lane in range(len(job.segments))]


def _unfilled(segment: Segment, job: Job) -> dict[str, Floats]:
    like = {"position": segment.position, "pose": segment.pose}
    if job.full:
        like |= {"velocity": segment.velocity, "effort": segment.velocity, "twist": segment.twist}
    return {name: np.full((len(segment.rows), *at.shape), np.nan) for name, at in like.items()}


class _Batch:
    """Some of a job's lanes, to be stepped together."""

    def __init__(
        self, context: ReplayContext, job: Job, lanes: list[int], values: LaneValues
    ) -> None:
        self.simulator, self.lanes = context.simulator(job.engine), lanes
        self.segments = [job.segments[lane] for lane in lanes]
        self.inputs = context.tracks, self.segments, values, job.timestep
        self._weights, self._timestep = context.weights, job.timestep

    def errors(self, may_condense: bool = False) -> Iterator[Errors]:
        if self.simulator.is_compiled:
            from gapmeter.playback.compiled_errors import compiled_errors  # Imports numba.

            return compiled_errors(self.simulator, *self.inputs, self._weights, may_condense)
        return batch_errors(self.simulator, *self.inputs, self._weights)

    def divergences(self) -> list[float | None]:
        """A lane runs on past its segment's end while others finish; what happens there is moot."""
        step = self._timestep
        return [
            float(after) if after < (step_count(segment, step) + 0.5) * step else None
            for after, segment in zip(self.simulator.diverged_at, self.segments, strict=True)
        ]


def _batches(context: ReplayContext, job: Job) -> Iterator[_Batch]:
    for span in _spans(job):
        runs = [job.segments[lane].run for lane in span]
        values = context.values(
            job.engine, runs, job.vectors[job.candidates[span.start : span.stop]]
        )
        methods = context.simulator(job.engine).methods(values)
        for method in np.unique(methods):
            alike = np.flatnonzero(methods == method)
            own = values if len(alike) == len(span) else {k: v[alike] for k, v in values.items()}
            yield _Batch(context, job, [span[place] for place in alike], own)


def _spans(job: Job) -> Iterator[range]:
    start = 0
    for lane, segment in enumerate(job.segments):
        is_short = segment.duration < _SIMILAR_LENGTH * job.segments[start].duration
        is_between_groups = (lane - start) % job.engine.lanes_at_once == 0
        if (is_short and is_between_groups) or lane - start == job.engine.max_lanes:
            yield range(start, lane)
            start = lane
    yield range(start, len(job.segments))
