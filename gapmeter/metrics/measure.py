"""Replays runs under one set of parameters and measures the gap."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields, replace
from itertools import compress, pairwise

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.metrics.bound import COVERAGE, check_coverage, with_bound
from gapmeter.metrics.clip import worst_clip
from gapmeter.metrics.parts import JointPart, Part, measured_parts
from gapmeter.metrics.results import (
    JOINTS,
    SLIDERS,
    BodyGap,
    Curve,
    Figures,
    Gap,
    JointGap,
    RunGap,
    RunTraces,
    Windows,
)
from gapmeter.metrics.scoring import SegmentScore, finite, pooled, row_blocks
from gapmeter.metrics.sources import with_sources
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.losses import NORMS
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.playback.timestep import choose_timestep
from gapmeter.recordings.recording import split_channel
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.tasks.recorded_runs import judge_runs
from gapmeter.tasks.task import Task

CURVE_POINTS = 201


def check_norm(norm: str) -> None:
    if norm not in NORMS:
        raise InputError(option("norm"), f"{norm!r} is not known", suggest(norm, NORMS))


def measure_gap(
    replayer: Replayer,
    parameters: Parameters,
    norm: str = "l2",
    tolerance: float | None = None,
    task: Task | None = None,
    *,
    sources: bool = False,
    coverage: float = COVERAGE,
) -> Gap:
    check_norm(norm)
    check_coverage(coverage)
    check_positive("tolerance", tolerance)
    vector = replayer.layout.resolve(parameters)
    timestep, step_notes = choose_timestep(replayer, vector, parameters.timestep)
    success = judge_runs(task, replayer, vector, timestep) if task else None
    traces = replayer.traces(vector[None], replayer.segments, timestep)[0]
    notes = (*replayer.notes(), *step_notes, *replayer.approximations(vector))
    gap = score_traces(replayer, traces, parameters, timestep, norm, tolerance, coverage)
    if sources:
        gap = with_sources(gap, replayer, vector, traces)
    notes = (*notes, *_limit_notes(replayer, traces))
    return replace(gap, success=success, notes=notes, clip=worst_clip(gap, replayer, traces))


def score_traces(
    replayer: Replayer,
    traces: list[Trace],
    parameters: Parameters,
    timestep: float,
    norm: str = "l2",
    tolerance: float | None = None,
    coverage: float = COVERAGE,
) -> Gap:
    """`traces` has one for each of the replayer's segments."""
    options = _chosen(replayer, parameters)
    parts = {
        name: _gap(replayer, traces, part, tolerance, timestep, options)
        for name, part in measured_parts(replayer, norm).items()
    }
    return with_bound(_with_parts(parts.pop(JOINTS), parts, replayer), coverage)


def _gap(
    replayer: Replayer,
    traces: list[Trace],
    part: Part,
    tolerance: float | None,
    timestep: float,
    options: dict[str, object],
) -> Gap:
    scores, horizon = _scores(replayer, traces, part), _horizon(replayer)
    horizons = np.linspace(0, horizon, CURVE_POINTS)
    own_traces, own_scores = defaultdict(list), defaultdict(list)
    for segment, trace in zip(replayer.segments, traces, strict=True):
        own_traces[segment.run].append((segment, trace))
    for score in scores:
        own_scores[score.segment.run].append(score)
    runs = tuple(
        _run_gap(run, own_traces[index], own_scores[index], part, tolerance, horizons)
        for index, run in enumerate(replayer.runs)
    )
    window = replayer.options.window
    return Gap(
        **vars(pooled(scores, part.unit, tolerance)),
        model=replayer.robot.source,
        simulator=replayer.engine.name,
        timestep=timestep,
        horizon=horizon,
        norm=part.norm,
        channels=part.channels,
        options=options,
        tolerance=tolerance,
        joints=_joint_gaps(replayer, runs) if isinstance(part, JointPart) else {},
        runs=runs,
        curve=_curve(scores, horizons),
        windows=_windows(scores, window) if window and scores else None,
        sliders=None,
        success=None,
        synthetic=any(run.synthetic for run in runs),
        notes=(),
    )


def _with_parts(gap: Gap, parts: dict[str, Gap], replayer: Replayer) -> Gap:
    if not parts:
        return gap
    if sliders := parts.get(SLIDERS):
        both = gap.joints | sliders.joints
        gap = replace(
            gap,
            joints={name: both[name] for name in replayer.mechanism.joint_names if name in both},
            sliders=Figures(*(getattr(sliders, item.name) for item in fields(Figures))),
        )

    def figures(name: str, run: int | None = None) -> BodyGap:
        values: list[float | None] = []
        for part in (parts.get(f"{name}.position"), parts.get(f"{name}.rotation")):
            own = part.runs[run] if part and run is not None else part
            values += [own.delta, own.rmse, own.mae] if own else [None] * 3
        return BodyGap(*values)

    def diverged_at(among: Iterable[Figures]) -> float | None:
        return min((x.diverged_at for x in among if x.diverged_at is not None), default=None)

    bodies = {name: figures(name) for name in (split_channel(k)[0] for k in parts if k != SLIDERS)}
    base, every = bodies.pop("base", None), (gap, *parts.values())
    runs = tuple(
        replace(
            run,
            base=base and figures("base", index),
            diverged_at=diverged_at(part.runs[index] for part in every),
        )
        for index, run in enumerate(gap.runs)
    )
    return replace(
        gap, runs=runs, base=base, bodies=bodies, parts=parts, diverged_at=diverged_at(every)
    )


def _limit_notes(replayer: Replayer, traces: list[Trace]) -> list[str]:
    joints = replayer.mechanism.joints
    low, high = np.array([joint.limits or (-np.inf, np.inf) for joint in joints]).reshape(-1, 2).T
    is_reached = np.zeros(len(joints), bool)
    for position in (trace.position for trace in traces):
        if (outside := (position <= low) | (position >= high)).any():
            is_reached |= outside.any(axis=0)
    reached = list(compress(replayer.mechanism.joint_names, is_reached))
    text = "the replay reaches a joint limit, which each engine models its own way"
    return [f"{text}: {listing(reached)}"] if reached else []


def _chosen(replayer: Replayer, parameters: Parameters) -> dict[str, object]:
    options = vars(replayer.options) | {"base": replayer.robot.base, "workers": None}
    del options["scheduler"]  # Where it ran changes nothing.
    options["params"] = parameters.source if parameters.values else None
    return {name: value for name, value in options.items() if value not in (None, ())}


def _scores(replayer: Replayer, traces: list[Trace], part: Part) -> list[SegmentScore]:
    return [
        SegmentScore(replayer.runs[segment.run], segment, trace, part)
        for segment, trace in zip(replayer.segments, traces, strict=True)
        if part.applies_to(replayer.runs[segment.run])
    ]


def _horizon(replayer: Replayer) -> float:
    """What the user asked for, as far as the longest run reaches."""
    longest = max(float(run.track.time[-1] - run.track.time[0]) for run in replayer.runs)
    asked = (replayer.options.horizon, replayer.options.window)
    return min([longest, *(seconds for seconds in asked if seconds is not None)])


def _run_gap(
    run: AlignedRun,
    own: list[tuple[Segment, Trace]],
    scores: list[SegmentScore],
    part: Part,
    tolerance: float | None,
    horizons: Floats,
) -> RunGap:
    rows = _rows_of([segment for segment, _ in own])
    names, measured = part.shown(run, run.track.position[rows], run.track.pose[rows])
    simulated = [part.shown(run, trace.position, trace.pose)[1] for _, trace in own]
    joined = simulated[0] if len(own) == 1 else np.concatenate(simulated)
    return RunGap(
        **vars(pooled(scores, part.unit, tolerance)),
        name=run.recording.name,
        duration=float(run.track.time[-1] - run.track.time[0]),
        synthetic=run.recording.simulated,
        curve=_figures(_deltas(scores, horizons).max(axis=0)),
        traces=RunTraces(tuple(names), run.track.time[rows], measured, joined),
    )


def _rows_of(segments: list[Segment]) -> slice | Ints:
    """A slice where they are back to back, so that the measurements are not copied."""
    if all(one.rows.stop == other.rows.start for one, other in pairwise(segments)):
        return slice(segments[0].rows.start, segments[-1].rows.stop)
    return np.concatenate([np.arange(part.rows.start, part.rows.stop) for part in segments])


def _joint_gaps(replayer: Replayer, runs: tuple[RunGap, ...]) -> dict[str, JointGap]:
    joints, names = replayer.mechanism.joints, replayer.mechanism.joint_names
    samples, squares, largest = np.zeros((3, len(joints)))
    for traces in (run.traces for run in runs):
        places = [names.index(name) for name in traces.joints]
        for rows, _ in row_blocks(range(len(traces.time))):
            measured = traces.measured[rows]
            errors = measured - traces.simulated[rows]
            samples[places] += len(errors)
            if (missing := np.isnan(measured)).any():
                errors[missing] = 0  # NaN now means diverged.
                samples[places] -= missing.sum(axis=0)
            sizes = np.abs(errors.T, order="C")
            squares[places] += np.einsum("jr,jr->j", sizes, sizes)
            largest[places] = np.maximum(largest[places], sizes.max(axis=1))
    return {
        names[j]: JointGap(
            joints[j].unit, finite(np.sqrt(squares[j] / samples[j])), finite(largest[j])
        )
        for j in np.flatnonzero(samples)
    }


def _curve(scores: list[SegmentScore], horizons: Floats) -> Curve:
    deltas = _deltas(scores, horizons)
    return Curve(
        horizon=tuple(horizons.tolist()),
        delta=_figures(deltas.max(axis=0)),
        median=_figures(np.median(deltas, axis=0)),
    )


def _deltas(scores: list[SegmentScore], horizons: Floats) -> Floats:
    return np.array([score.delta_at(horizons) for score in scores] or [horizons * np.nan])


def _figures(values: Floats) -> tuple[float | None, ...]:
    return tuple(map(finite, values.tolist()))


def _windows(scores: list[SegmentScore], length: float) -> Windows:
    deltas = np.array([score.delta for score in scores])
    return Windows(
        length=length,
        count=len(scores),
        diverged=int(np.isinf(deltas).sum()),
        median=finite(float(np.median(deltas))),
        p90=finite(np.quantile(deltas, 0.9, method="inverted_cdf")),
        max=finite(deltas.max()),
    )
