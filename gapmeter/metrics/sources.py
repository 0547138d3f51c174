"""Where a gap comes from: noise, repeats, the start, the time step, and the rest."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.metrics.hindsight import hindsight_shifts
from gapmeter.metrics.noise import sensor_errors
from gapmeter.metrics.other_starts import corrected_starts, drawn_starts
from gapmeter.metrics.repeats import find_repeats, raw_difference, resample_onto
from gapmeter.metrics.results import JOINTS, Gap, OddStart, RepeatPair, Source, Sources
from gapmeter.metrics.scoring import (
    Part,
    by_run,
    finite,
    measured_parts,
    pooled_rmse,
    row_blocks,
    scores_of,
)
from gapmeter.metrics.start_uncertainty import shifted
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun, Track
from gapmeter.playback.batch import step_count
from gapmeter.playback.deviation import body_errors, deviations
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment

# The step is blamed only if a shorter one leaves at most this share of the RMSE.
_SHORTER_STEP_LEAVES = 0.9
_DRAWS, _STEP_DIVISOR = 5, 4
# In one core's seconds by `Replayer.cost`, which is a formula, so the result is reproducible.
BUDGET_SECONDS = 15.0
_MAX_RUNS, _MAX_PAIRS = 200, 50
# Of one run, in measured values. About twenty arrays of this size are held at once.
_MAX_VALUES = 600_000
# A start state is estimated from the rows either side of it.
_MARGIN_ROWS = 100
# A corrected start stands only if it leaves at most this share of the squared error.
_CORRECTION_LEAVES = 0.8


@dataclass(frozen=True, eq=False)
class _Size:
    """Infinite where a replay diverged."""

    rmse: float
    curve: Floats


def with_sources(gap: Gap, replayer: Replayer, vector: Floats, traces: list[Trace]) -> Gap:
    experiments = _Experiments(replayer, vector, gap.timestep, traces)
    measures = measured_parts(replayer, gap.norm)
    by_part = {
        name: _sources(part, replayer, measures[name], experiments)
        for name, part in gap.all_parts.items()
    }
    leading = next(iter(by_part.values()))
    by_part.pop(JOINTS, None)
    parts = {name: replace(part, sources=by_part[name]) for name, part in gap.parts.items()}
    return replace(gap, parts=parts, sources=replace(leading, parts=by_part))


def _sources(gap: Gap, replayer: Replayer, part: Part, found: "_Experiments") -> Sources:
    horizons, runs = np.array(gap.curve.horizon), replayer.runs
    longest = max(trace.segment.duration for trace in found.plain)
    is_covered = (horizons <= longest + TIME_SLACK) | (found.share == 1) | bool(gap.windows)

    def size(traces: list[Trace]) -> _Size:
        scores = scores_of(runs, traces, part)
        curve = np.max([0 * horizons, *(score.delta_at(horizons) for score in scores)], axis=0)
        return _Size(pooled_rmse(scores), curve)

    def source(size: _Size) -> Source:
        curve = tuple(map(finite, np.where(is_covered, size.curve, math.nan)))
        return Source(finite(size.rmse), finite(size.curve[is_covered][-1]), curve)

    noise, step, plain, corrected, fine = map(
        size, (found.noise, found.step, found.plain, found.corrected, found.fine)
    )
    start, spread = (_median([*map(size, draws)]) for draws in (found.starts, found.spreads))
    repeats = [item for item in found.repeats if part.columns(runs[item.run])]
    net = size([replay for item in repeats for replay in item.net])
    # Both runs of a pair stray, so each does by 1/√2 of their difference.
    scatter = _Size(net.rmse / math.sqrt(2), net.curve / math.sqrt(2))
    best = fine if fine.rmse < corrected.rmse else corrected
    model = min(_rest(best, noise, spread), _rest(best, scatter), key=lambda rest: rest.rmse)
    # A lucky start leaves a gap smaller than the spread, and cannot be blamed for more than that.
    from_start = min(start.rmse, _rest(plain, noise).rmse) if math.isfinite(corrected.rmse) else 0.0
    # A start that is only as noisy as the log's other rows is the sensors' fault.
    carried = 0.0 if found.has_guessed_start else min(spread.rmse, from_start)
    from_noise = math.hypot(noise.rmse, carried)
    # The scatter includes the noise and the starts' errors, and is blamed only if mostly neither.
    is_robots = scatter.rmse**2 > 2 * (noise.rmse**2 + start.rmse**2)
    blame = {
        "model": model.rmse,
        "timestep": step.rmse if fine.rmse < _SHORTER_STEP_LEAVES * corrected.rmse else 0.0,
        "noise": max(from_noise, 0.0 if is_robots else _rest(scatter, start).rmse),
        "repeats": scatter.rmse if is_robots else 0.0,
        "start": math.sqrt(from_start**2 - carried**2),
    }
    return Sources(
        main=max(blame, key=lambda name: blame[name]),
        unit=gap.unit,
        total=source(plain),
        noise=source(noise),
        repeats=source(scatter) if repeats else None,
        start=source(start),
        timestep=source(step),
        model=source(model),
        short_step=gap.timestep / _STEP_DIVISOR,
        short_step_rmse=finite(fine.rmse),
        share=found.share,
        pairs=tuple(
            RepeatPair(
                original=runs[item.original].recording.name,
                repeat=runs[item.run].recording.name,
                raw=size(item.raw).rmse,
                targets=item.targets,
                net=size(item.net).rmse,
            )
            for item in repeats
        ),
        odd_starts=tuple(found.odd_starts),
    )


def _median(draws: list[_Size]) -> _Size:
    rmse = float(np.median([draw.rmse for draw in draws]))
    return _Size(rmse, np.median([draw.curve for draw in draws], axis=0))


def _rest(best: _Size, *others: _Size) -> _Size:
    """What the best replay misses beyond the others, taken as independent errors."""

    def beyond(whole: Floats, parts: list[Floats]) -> Floats:
        explained = np.nan_to_num(np.square(parts), posinf=0.0).sum(axis=0)
        left: Floats = np.sqrt(np.maximum(np.square(whole) - explained, 0))
        return left

    rmse = beyond(np.array(best.rmse), [np.array(other.rmse) for other in others])
    curve = beyond(best.curve, [other.curve for other in others])
    return _Size(float(rmse), np.maximum.accumulate(curve))


@dataclass(frozen=True)
class _Repeat:
    """`net` is the difference between the two runs' errors, which their commands do not explain."""

    original: int
    run: int
    targets: float
    raw: list[Trace]
    net: list[Trace]


class _Experiments:
    """The extra replays, within a budget. Each but the repeats covers one sample of the segments.

    Every difference is laid onto the measurements as a trace, so that it is scored as a replay is.

    Attributes:
        plain: The replays as they are. `corrected` starts anew those in `odd_starts`, and `fine`
            also has the shorter step.
        starts: By draw, how far another start leads from the plain replay; `spreads` from the
            corrected one.
        step: How far the fine replay is from the corrected one.
        share: Of the replayed time, how much the sample covers.
    """

    def __init__(
        self, replayer: Replayer, vector: Floats, timestep: float, traces: list[Trace]
    ) -> None:
        random, robot, runs = np.random.default_rng(0), replayer.robot, replayer.runs

        def replay(segments: list[Segment], step: float = timestep) -> list[Trace]:
            return replayer.traces(vector[None], segments, step)[0] if segments else []

        self.plain = plain = _sample(replayer, traces, timestep, random)
        excerpts, proposed = {}, []
        for run, own in by_run(plain).items():
            excerpts[run] = _excerpt(runs[run], own[0].segment)
            proposed += corrected_starts(robot, excerpts[run][0], _segments(own))
        places = [n for n, start in enumerate(proposed) if start is not plain[n].segment]
        self.corrected, self.odd_starts = list(plain), []
        for place, tried in zip(places, replay([proposed[n] for n in places]), strict=True):
            before, after = (_squared_error(replayer, trace) for trace in (plain[place], tried))
            if after < _CORRECTION_LEAVES * before:
                self.corrected[place], segment = tried, tried.segment
                self.odd_starts.append(OddStart(runs[segment.run].recording.name, segment.start))

        draws, self.noise = [list[Segment]() for _ in range(_DRAWS)], []
        for run, own in by_run(self.corrected).items():
            (excerpt, rows), track = excerpts[run], runs[run].track
            starts = drawn_starts(robot, excerpt, _segments(own), random)
            for draw in draws:
                draw += next(starts)
            self.noise += _laid_out(track, own, sensor_errors(track, rows, random), rows.start)
        # What the log lacks of a start may be off by as much as hindsight would move it.
        shifts = hindsight_shifts(replayer, vector, _segments(self.corrected), timestep)
        signs = random.choice([-1, 1], (_DRAWS, len(shifts), 1))
        draws = [
            [*map(shifted, draw, own)] for draw, own in zip(draws, signs * shifts, strict=True)
        ]
        lanes = replay([segment for draw in draws for segment in draw])
        perturbed = [lanes[n : n + len(plain)] for n in range(0, len(lanes), len(plain))]
        self.starts = [_apart(replayer, plain, draw) for draw in perturbed]
        self.spreads = [_apart(replayer, self.corrected, draw) for draw in perturbed]
        self.has_guessed_start = bool(shifts.any())

        self.fine = replay(_segments(self.corrected), timestep / _STEP_DIVISOR)
        self.step = _apart(replayer, self.corrected, self.fine)
        self.repeats = _repeats(replayer, by_run(traces))
        covered, whole = (math.fsum(t.segment.duration for t in own) for own in (plain, traces))
        self.share = covered / whole


def _segments(traces: list[Trace]) -> list[Segment]:
    return [trace.segment for trace in traces]


def _sample(
    replayer: Replayer, traces: list[Trace], timestep: float, random: np.random.Generator
) -> list[Trace]:
    """The worst segment and a draw of the others. One too long for the budget is cut short."""
    steps_left = BUDGET_SECONDS / replayer.cost(_DRAWS + _STEP_DIVISOR + 1)
    worst = int(np.argmax([_squared_error(replayer, own) / len(own.position) for own in traces]))
    max_rows, segments = _max_rows(replayer.runs[0]), _segments(traces)
    if step_count(segments[worst], timestep) > steps_left or len(segments[worst].rows) > max_rows:
        return [_shortened(replayer, traces[worst], steps_left * timestep, max_rows)]
    chosen: list[int] = []
    spans: dict[int, tuple[int, int]] = {}
    for index in dict.fromkeys([worst, *random.permutation(len(traces)).tolist()]):
        segment = segments[index]
        steps = step_count(segment, timestep)
        first, last = spans.get(segment.run, (segment.rows.start, segment.rows.stop))
        first, last = min(first, segment.rows.start), max(last, segment.rows.stop)
        has_room = segment.run in spans or len(spans) < _MAX_RUNS
        if steps <= steps_left and has_room and last - first <= max_rows:
            steps_left -= steps
            chosen.append(index)
            spans[segment.run] = first, last
    return [traces[index] for index in sorted(chosen)]


def _max_rows(run: AlignedRun) -> int:
    return _MAX_VALUES // (len(run.channels) + 7 * len(run.bodies))


def _excerpt(run: AlignedRun, earliest: Segment) -> tuple[AlignedRun, slice]:
    """The run with its joints' channels cut to a stretch that holds the sample, and those rows."""
    length = _max_rows(run)
    if len(run.stamps) <= length:
        return run, slice(0, len(run.stamps))
    first = max(min(earliest.rows.start, len(run.stamps) - length) - _MARGIN_ROWS, 0)
    rows = slice(first, first + length + 2 * _MARGIN_ROWS)
    start, end = run.stamps[rows][[0, -1]]
    channels = [
        {name: item.between(start, end) for name, item in own.items()} for own in run.channels
    ]
    return replace(run, channels=channels), rows


def _shortened(replayer: Replayer, trace: Trace, seconds: float, max_rows: int) -> Trace:
    segment = trace.segment
    elapsed = replayer.runs[segment.run].track.time[segment.span] - segment.start
    kept = min(max(int(np.searchsorted(elapsed, seconds)), 2), len(elapsed), max_rows)
    short = replace(segment, rows=segment.rows[:kept], duration=float(elapsed[kept - 1]))
    after = trace.diverged_after if trace.has_diverged[:kept].any() else None
    return Trace(short, after, trace.position[:kept], trace.pose[:kept])


def _repeats(replayer: Replayer, traces: dict[int, list[Trace]]) -> list[_Repeat]:
    def errors(run: int) -> Floats:
        track = replayer.runs[run].track
        whole = np.full((len(track.time), len(replayer.weights)), np.nan)
        for own in traces[run]:
            whole[own.segment.span] = deviations(track, own.segment.span, own.position, own.pose)
        return whole

    repeats = []
    for first, index, targets in find_repeats(replayer.runs)[:_MAX_PAIRS]:
        if any(trace.diverged_after is not None for trace in (*traces[first], *traces[index])):
            continue
        original, track = replayer.runs[first].track, replayer.runs[index].track
        raw = _laid_out(track, traces[index], raw_difference(original, track))
        net = resample_onto(original, errors(first), track) - errors(index)
        repeats.append(_Repeat(first, index, targets, raw, _laid_out(track, traces[index], net)))
    return repeats


def _squared_error(replayer: Replayer, trace: Trace) -> float:
    if trace.diverged_after is not None:
        return math.inf
    track, total = replayer.runs[trace.segment.run].track, 0.0
    for own, rows in row_blocks(trace.segment.rows):
        errors = deviations(track, rows, trace.position[own], trace.pose[own])
        total += float(np.nansum(np.square(errors * replayer.weights)))
    return total


def _apart(replayer: Replayer, firsts: list[Trace], seconds: list[Trace]) -> list[Trace]:
    differences = []
    for first, second in zip(firsts, seconds, strict=True):
        track = replayer.runs[first.segment.run].track
        bodies = body_errors(first.pose, second.pose, track.tilt_only)
        difference = np.hstack([second.position - first.position, bodies.reshape(len(bodies), -1)])
        ends = [own.diverged_after for own in (first, second) if own.diverged_after is not None]
        trace = _as_trace(track, first.segment, difference)
        differences.append(replace(trace, diverged_after=min(ends, default=None)))
    return differences


def _laid_out(track: Track, like: list[Trace], difference: Floats, first: int = 0) -> list[Trace]:
    """`difference` has the track's rows from `first` on. Where unknown, it counts as none."""
    known = np.nan_to_num(difference)
    return [
        _as_trace(track, own, known[own.rows.start - first : own.rows.stop - first])
        for own in _segments(like)
    ]


def _as_trace(track: Track, segment: Segment, difference: Floats) -> Trace:
    position, pose = np.nan_to_num(track.position[segment.span]), track.pose[segment.span]
    joints = position.shape[1]
    pose = np.where(np.isnan(pose), [0, 0, 0, *quaternions.IDENTITY], pose)
    bodies = difference[:, joints:].reshape(*pose.shape[:2], 6)
    pose[..., :3] += bodies[..., :3]
    turn = quaternions.from_rotation_vector(bodies[..., 3:])
    pose[..., 3:] = quaternions.multiply(pose[..., 3:], turn)
    return Trace(segment, None, position + difference[:, :joints], pose)
