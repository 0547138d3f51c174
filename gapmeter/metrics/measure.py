"""Replays runs under one set of parameters and measures the gap."""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from itertools import compress, pairwise

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.metrics.bound import COVERAGE, with_bound
from gapmeter.metrics.clip import Clip
from gapmeter.metrics.effort import effort_gap, effort_notes
from gapmeter.metrics.frames import frame_gaps
from gapmeter.metrics.hindsight import start_share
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
from gapmeter.metrics.scoring import (
    JointPart,
    Part,
    Score,
    by_run,
    finite,
    measured_parts,
    pooled,
    scores_of,
)
from gapmeter.metrics.sources import with_sources
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.jobs import Trace
from gapmeter.playback.losses import NORMS
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.simulated_runs import WHOLE_REPLAY_NOTE
from gapmeter.playback.timestep import choose_timestep
from gapmeter.recordings.recording import split_channel
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.stops import joint_stops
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
    hindsight: bool = False,
    coverage: float = COVERAGE,
) -> Gap:
    vector = replayer.layout.resolve(parameters)
    timestep, step_notes = choose_timestep(replayer, vector, parameters.timestep)
    success = judge_runs(task, replayer, vector, timestep) if task else None
    traces, options = replayer.replay(vector, timestep), _chosen(replayer, parameters)
    notes = (*replayer.notes(), *step_notes, *replayer.approximations(vector))
    parts = {
        name: _gap(replayer, traces, part, tolerance, timestep, options)
        for name, part in measured_parts(replayer, norm).items()
    }
    gap = with_bound(_with_parts(parts.pop(JOINTS), parts, replayer), coverage)
    if hindsight:
        gap = replace(gap, start_share=start_share(replayer, vector, traces, timestep))
    if sources:
        gap = with_sources(gap, replayer, vector, traces)
    notes = (*notes, *_limit_notes(replayer, vector, traces), *effort_notes(replayer, vector))
    notes += (WHOLE_REPLAY_NOTE,) * bool(task and any(run.torque_driven for run in gap.runs))
    signal, effort = replayer.options.signal or gap.signal, effort_gap(replayer, vector)
    clip = Clip(replayer.mechanism, replayer.runs, by_run(traces))
    gap = replace(gap, frames=frame_gaps(replayer, traces))
    return replace(gap, success=success, notes=notes, clip=clip, signal=signal, effort=effort)


def _gap(
    replayer: Replayer,
    traces: list[Trace],
    part: Part,
    tolerance: float | None,
    timestep: float,
    options: dict[str, object],
) -> Gap:
    horizon, scores, runs = _horizon(replayer), list[Score](), list[RunGap]()
    horizons, deltas = np.linspace(0, horizon, CURVE_POINTS), list[Floats]()
    for run, own in zip(replayer.runs, by_run(traces).values(), strict=True):
        scores += (of_run := scores_of(replayer.runs, own, part))
        deltas += (of_traces := [score.delta_at(horizons) for score in of_run])
        runs.append(
            RunGap(
                **vars(pooled(of_run, part.unit, tolerance)),
                name=run.recording.name,
                duration=float(run.track.time[-1] - run.track.time[0]),
                synthetic=run.recording.simulated,
                curve=_across(np.max, of_traces),
                traces=_run_traces(run, own, part),
                torque_driven=run.is_torque_driven,
            )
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
        joints=_joint_gaps(replayer, scores) if isinstance(part, JointPart) else {},
        runs=tuple(runs),
        curve=Curve(tuple(horizons.tolist()), _across(np.max, deltas), _across(np.median, deltas)),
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


def _limit_notes(replayer: Replayer, vector: Floats, traces: list[Trace]) -> list[str]:
    values = replayer.layout.unpack(vector[None])
    low, high = joint_stops(values)[0].T + values["encoder_offset"]
    is_reached = np.zeros(len(low), bool)
    for trace in traces:
        if (outside := (trace.position <= low) | (trace.position >= high)).any():
            following = replayer.runs[trace.segment.run].track.controllers["following"]
            is_reached |= outside.any(axis=0) & (following == 0)
    reached = list(compress(replayer.mechanism.joint_names, is_reached))
    text = "the replay reaches a joint limit, which each engine models its own way"
    return [f"{text}: {listing(reached)}"] if reached else []


def _chosen(replayer: Replayer, parameters: Parameters) -> dict[str, object]:
    options = vars(replayer.options) | {"base": replayer.robot.base, "workers": None}
    del options["scheduler"], options["signal"]  # The one changes nothing; the other has a field.
    options["params"] = parameters.source if parameters.values else None
    return {name: value for name, value in options.items() if value not in (None, ())}


def _horizon(replayer: Replayer) -> float:
    """What the user asked for, as far as the longest run reaches."""
    longest = max(float(run.track.time[-1] - run.track.time[0]) for run in replayer.runs)
    asked = (replayer.options.horizon, replayer.options.window)
    return min([longest, *(seconds for seconds in asked if seconds is not None)])


def _run_traces(run: AlignedRun, traces: list[Trace], part: Part) -> RunTraces:
    """Where it can be avoided, nothing is copied."""
    spans = [trace.segment.span for trace in traces]
    is_unbroken = all(one.stop == other.start for one, other in pairwise(spans))
    rows = slice(spans[0].start, spans[-1].stop) if is_unbroken else np.r_[*spans]
    names, measured = part.shown(run, run.track.position[rows], run.track.pose[rows])
    simulated = [part.shown(run, trace.position, trace.pose)[1] for trace in traces]
    joined = simulated[0] if len(traces) == 1 else np.concatenate(simulated)
    return RunTraces(tuple(names), run.track.time[rows], measured, joined)


def _joint_gaps(replayer: Replayer, scores: list[Score]) -> dict[str, JointGap]:
    joints, names = replayer.mechanism.joints, replayer.mechanism.joint_names
    samples, squares, largest = np.zeros((3, len(joints)))
    for score in scores:
        places = [names.index(name) for name in score.names]
        samples[places] += score.samples
        squares[places] += score.squares
        largest[places] = np.maximum(largest[places], score.largest)
    rmse = np.sqrt(squares / samples.clip(1))
    return {
        names[j]: JointGap(joints[j].unit, finite(rmse[j]), finite(largest[j]))
        for j in np.flatnonzero(samples + largest)
    }


def _across(reduce: Callable[..., Floats], deltas: list[Floats]) -> tuple[float | None, ...]:
    if not deltas:
        return (None,) * CURVE_POINTS
    return tuple(map(finite, reduce(deltas, axis=0).tolist()))


def _windows(scores: list[Score], length: float) -> Windows:
    deltas = np.array([score.delta for score in scores])
    return Windows(
        length=length,
        count=len(scores),
        diverged=int(np.isinf(deltas).sum()),
        median=finite(float(np.median(deltas))),
        p90=finite(np.quantile(deltas, 0.9, method="inverted_cdf")),
        max=finite(deltas.max()),
    )
