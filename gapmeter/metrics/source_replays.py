"""The extra replays and comparisons that take a gap apart, within a budget.

Every difference is laid onto the measurements as a trace, so that it is scored as a replay is.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.metrics.noise import sensor_errors
from gapmeter.metrics.other_starts import corrected_starts, drawn_starts, guessed_velocities
from gapmeter.metrics.repeats import find_repeats, onto_rows, raw_difference
from gapmeter.metrics.scoring import by_run, row_blocks
from gapmeter.playback.aligned_run import AlignedRun, Track
from gapmeter.playback.batch import step_count
from gapmeter.playback.deviation import body_errors, deviations
from gapmeter.playback.jobs import Trace
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment

DRAWS, STEP_DIVISOR = 5, 4
# In one core's seconds by `Replayer.cost`, which is a formula, so the result is reproducible.
BUDGET_SECONDS = 15.0
_MAX_RUNS, _MAX_PAIRS = 200, 50
# Of one run, in measured values. About twenty arrays of this size are held at once.
_MAX_VALUES = 600_000
# A start state is estimated from the rows either side of it.
_MARGIN_ROWS = 100
# A corrected start stands only if it leaves at most this share of the squared error.
_CORRECTION_LEAVES = 0.8


@dataclass(frozen=True)
class Repeat:
    """`net` is the difference between the two runs' errors, which their commands do not explain."""

    original: int
    run: int
    targets: float
    raw: list[Trace]
    net: list[Trace]


@dataclass(frozen=True)
class Experiments:
    """Each of these, save the repeats, covers the same sample of the segments.

    Attributes:
        plain: The replays as they are. `corrected` starts anew those in `odd_starts`, and `fine`
            also has the shorter step.
        starts: By draw, how far another start leads from the plain replay; `spreads` from the
            corrected one.
        step: How far the fine replay is from the corrected one.
        share: Of the replayed time, how much the sample covers.
    """

    plain: list[Trace]
    corrected: list[Trace]
    fine: list[Trace]
    noise: list[Trace]
    starts: list[list[Trace]]
    spreads: list[list[Trace]]
    step: list[Trace]
    repeats: list[Repeat]
    odd_starts: list[Segment]
    has_guessed_start: bool
    share: float


def run_experiments(
    replayer: Replayer, vector: Floats, timestep: float, traces: list[Trace]
) -> Experiments:
    random, robot = np.random.default_rng(0), replayer.robot

    def replay(segments: list[Segment], step: float = timestep) -> list[Trace]:
        return replayer.traces(vector[None], segments, step)[0] if segments else []

    plain = _sample(replayer, traces, timestep, random)
    excerpts, proposed = {}, []
    for run, own in by_run(plain).items():
        excerpts[run] = _excerpt(replayer.runs[run], own[0].segment)
        proposed += corrected_starts(robot, excerpts[run][0], _segments(own))
    places = [place for place, start in enumerate(proposed) if start is not plain[place].segment]
    corrected, odd_starts = list(plain), []
    for place, tried in zip(places, replay([proposed[place] for place in places]), strict=True):
        before, after = (_squared_error(replayer, trace) for trace in (plain[place], tried))
        if after < _CORRECTION_LEAVES * before:
            corrected[place] = tried
            odd_starts.append(tried.segment)
    draws, noise = [list[Segment]() for _ in range(DRAWS)], []
    for run, own in by_run(corrected).items():
        (excerpt, rows), track = excerpts[run], replayer.runs[run].track
        starts = drawn_starts(robot, excerpt, _segments(own), random)
        for draw in draws:
            draw += next(starts)
        noise += _laid_out(track, own, sensor_errors(track, rows, random), rows.start)
    lanes = replay([segment for draw in draws for segment in draw])
    perturbed = [lanes[first : first + len(plain)] for first in range(0, len(lanes), len(plain))]
    fine = replay(_segments(corrected), timestep / STEP_DIVISOR)
    covered, whole = (math.fsum(t.segment.duration for t in own) for own in (plain, traces))
    return Experiments(
        plain=plain,
        corrected=corrected,
        fine=fine,
        noise=noise,
        starts=[_apart(replayer, plain, draw) for draw in perturbed],
        spreads=[_apart(replayer, corrected, draw) for draw in perturbed],
        step=_apart(replayer, corrected, fine),
        repeats=_repeats(replayer, by_run(traces)),
        odd_starts=odd_starts,
        has_guessed_start=any(any(guessed_velocities(replayer.runs[run])) for run in excerpts),
        share=covered / whole,
    )


def _segments(traces: list[Trace]) -> list[Segment]:
    return [trace.segment for trace in traces]


def _sample(
    replayer: Replayer, traces: list[Trace], timestep: float, random: np.random.Generator
) -> list[Trace]:
    """The worst segment and a draw of the others. One too long for the budget is cut short."""
    steps_left = BUDGET_SECONDS / replayer.cost(DRAWS + STEP_DIVISOR + 1)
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


def _repeats(replayer: Replayer, traces: dict[int, list[Trace]]) -> list[Repeat]:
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
        net = onto_rows(original, errors(first), track) - errors(index)
        repeats.append(Repeat(first, index, targets, raw, _laid_out(track, traces[index], net)))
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
