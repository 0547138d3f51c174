"""Replays runs under one set of parameters and measures the gap."""

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.errors import InputError, suggest
from gapmeter.metrics.results import Curve, Gap, JointGap, RunGap, RunTraces, Windows
from gapmeter.metrics.scoring import SegmentScore, Yardstick, finite, pooled
from gapmeter.names import listing
from gapmeter.playback.jobs import Trace
from gapmeter.playback.norms import NORMS
from gapmeter.playback.options import check_positive
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import choose_timestep
from gapmeter.simulators.parameters import Parameters
from gapmeter.tasks.success import judge_runs
from gapmeter.tasks.task import Task

CURVE_POINTS = 201


def check_norm(norm: str) -> None:
    if norm not in NORMS:
        raise InputError("--norm", f"{norm!r} is not known", suggest(norm, NORMS))


def measure_gap(
    replayer: Replayer,
    parameters: Parameters,
    norm: str = "l2",
    tolerance: float | None = None,
    task: Task | None = None,
) -> Gap:
    check_norm(norm)
    check_positive("--tolerance", tolerance)
    vector = replayer.layout.resolve(parameters)
    timestep, step_notes = choose_timestep(replayer, vector, parameters.timestep)
    success = judge_runs(task, replayer, vector, timestep) if task else None
    traces = replayer.traces(vector[None], replayer.segments, timestep)[0]

    yardstick, slider_yardstick = _yardsticks(replayer, norm)
    scores = _scores(replayer, traces, yardstick)
    sliders = None
    if slider_yardstick is not None:
        sliders = pooled(_scores(replayer, traces, slider_yardstick), "m", None)
    horizon = _horizon(replayer)
    horizons = np.linspace(0, horizon, CURVE_POINTS)
    runs = tuple(
        _run_gap(replayer, index, traces, scores, yardstick.unit, tolerance, horizons)
        for index in range(len(replayer.runs))
    )
    window = replayer.options.window
    names = replayer.mechanism.joint_names
    return Gap(
        **vars(pooled(scores, yardstick.unit, tolerance)),
        model=replayer.robot.source,
        simulator=replayer.engine.name,
        timestep=timestep,
        horizon=horizon,
        norm=norm,
        channels=tuple(f"{names[index]}.position" for index in np.flatnonzero(yardstick.joints)),
        options=_chosen(replayer, parameters),
        tolerance=tolerance,
        joints=_joint_gaps(replayer, runs),
        runs=runs,
        curve=_curve(scores, horizons),
        windows=_windows(scores, window) if window else None,
        sliders=sliders,
        success=success,
        synthetic=any(run.synthetic for run in runs),
        notes=(*replayer.notes(), *step_notes, *_limit_notes(replayer, traces)),
    )


def _limit_notes(replayer: Replayer, traces: list[Trace]) -> list[str]:
    reached = [
        joint.name
        for index, joint in enumerate(replayer.mechanism.joints)
        if joint.limits
        and any(
            ((position <= joint.limits[0]) | (position >= joint.limits[1])).any()
            for position in (trace.position[:, index] for trace in traces)
        )
    ]
    text = "the replay reaches a joint limit, which each engine models its own way"
    return [f"{text}: {listing(reached)}"] if reached else []


def _chosen(replayer: Replayer, parameters: Parameters) -> dict[str, object]:
    options = vars(replayer.options) | {"base": replayer.robot.base, "workers": None}
    options["params"] = parameters.source if parameters.values else None
    return {name: value for name, value in options.items() if value not in (None, ())}


def _yardsticks(replayer: Replayer, norm: str) -> tuple[Yardstick, Yardstick | None]:
    """Radians and metres stay apart unless the user gave weights."""

    def over(joints: Flags, unit: str) -> Yardstick:
        return Yardstick(replayer.mechanism.joint_names, joints, replayer.weights, unit, norm)

    if replayer.robot.weights:
        return over(replayer.scored, "weighted"), None
    slides = np.array([joint.slides for joint in replayer.mechanism.joints])
    hinges, sliders = replayer.scored & ~slides, replayer.scored & slides
    if not hinges.any():
        return over(sliders, "m"), None
    return over(hinges, "rad"), over(sliders, "m") if sliders.any() else None


def _scores(replayer: Replayer, traces: list[Trace], yardstick: Yardstick) -> list[SegmentScore]:
    return [
        SegmentScore(replayer.runs[segment.run], segment, trace, yardstick)
        for segment, trace in zip(replayer.segments, traces, strict=True)
        if (replayer.runs[segment.run].scored & yardstick.joints).any()
    ]


def _horizon(replayer: Replayer) -> float:
    """What the user asked for, as far as the longest run reaches."""
    longest = max(float(run.track.time[-1] - run.track.time[0]) for run in replayer.runs)
    asked = (replayer.options.horizon, replayer.options.window)
    return min([longest, *(seconds for seconds in asked if seconds is not None)])


def _run_gap(
    replayer: Replayer,
    index: int,
    traces: list[Trace],
    scores: list[SegmentScore],
    unit: str,
    tolerance: float | None,
    horizons: Floats,
) -> RunGap:
    run = replayer.runs[index]
    own_scores = [score for score in scores if score.run is run]
    own = [pair for pair in zip(replayer.segments, traces, strict=True) if pair[0].run == index]
    rows = np.concatenate([np.arange(seg.rows.start, seg.rows.stop) for seg, _ in own])
    joints = np.flatnonzero(run.scored)
    return RunGap(
        **vars(pooled(own_scores, unit, tolerance)),
        name=run.recording.name,
        duration=float(run.track.time[-1] - run.track.time[0]),
        synthetic=run.recording.simulated,
        curve=_curve(own_scores, horizons).delta if own_scores else (None,) * len(horizons),
        traces=RunTraces(
            joints=tuple(replayer.mechanism.joint_names[joint] for joint in joints),
            time=run.track.time[rows],
            measured=run.track.position[np.ix_(rows, joints)],
            simulated=np.concatenate([trace.position[:, joints] for _, trace in own]),
        ),
    )


def _joint_gaps(replayer: Replayer, runs: tuple[RunGap, ...]) -> dict[str, JointGap]:
    gaps = {}
    for index in np.flatnonzero(replayer.scored):
        joint = replayer.mechanism.joints[index]
        parts = []
        for traces in (run.traces for run in runs if joint.name in run.traces.joints):
            column = traces.joints.index(joint.name)
            measured = traces.measured[:, column]
            parts.append((measured - traces.simulated[:, column])[~np.isnan(measured)])
        errors = np.concatenate(parts)  # NaN now means diverged.
        if len(errors):
            rmse, largest = np.sqrt(np.square(errors).mean()), np.abs(errors).max()
            gaps[joint.name] = JointGap(joint.unit, finite(rmse), finite(largest))
    return gaps


def _curve(scores: list[SegmentScore], horizons: Floats) -> Curve:
    deltas = np.array([score.delta_at(horizons) for score in scores])
    return Curve(
        horizon=tuple(horizons.tolist()),
        delta=tuple(map(finite, deltas.max(axis=0))),
        median=tuple(map(finite, np.median(deltas, axis=0))),
    )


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
