"""The extra replays and comparisons that take a gap apart, within a budget.

Every difference is laid onto the measurements as a trace, so that it is scored as a replay is.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.metrics.noise import sensor_errors
from gapmeter.metrics.other_starts import corrected_starts, drawn_starts, guessed_velocities
from gapmeter.metrics.repeats import Pair, find_repeats, onto_rows, raw_difference
from gapmeter.metrics.scoring import row_blocks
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

Replays = list[tuple[Segment, Trace]]


@dataclass(frozen=True)
class Repeat:
    """`net` is the difference between the two runs' errors, which their commands do not explain."""

    pair: Pair
    raw: Replays
    net: Replays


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

    plain: Replays
    corrected: Replays
    fine: Replays
    noise: Replays
    starts: list[Replays]
    spreads: list[Replays]
    step: Replays
    repeats: list[Repeat]
    odd_starts: list[Segment]
    has_guessed_start: bool
    share: float


def run_experiments(
    replayer: Replayer, vector: Floats, timestep: float, traces: list[Trace]
) -> Experiments:
    random, robot = np.random.default_rng(0), replayer.robot
    every = list(zip(replayer.segments, traces, strict=True))

    def replay(segments: list[Segment], step: float = timestep) -> Replays:
        played = replayer.traces(vector[None], segments, step)[0] if segments else []
        return list(zip(segments, played, strict=True))

    by_run = _by_run(_sample(replayer, every, timestep, random))
    plain = [item for own in by_run.values() for item in own]
    excerpts = {run: _excerpt(replayer.runs[run], own) for run, own in by_run.items()}
    proposed = [
        start
        for run, own in by_run.items()
        for start in corrected_starts(robot, excerpts[run][0], [segment for segment, _ in own])
    ]
    tried = dict(replay([new for new, (old, _) in zip(proposed, plain, strict=True) if new != old]))
    corrected = [
        (new, tried[new]) if new in tried and _helps(replayer, (new, tried[new]), old) else old
        for new, old in zip(proposed, plain, strict=True)
    ]
    draws: list[list[Segment]] = [[] for _ in range(DRAWS)]
    noise: Replays = []
    for run, own in _by_run(corrected).items():
        starts, (excerpt, rows) = [segment for segment, _ in own], excerpts[run]
        drawn = drawn_starts(robot, excerpt, starts, DRAWS, random)
        draws = [earlier + more for earlier, more in zip(draws, drawn, strict=True)]
        track = excerpt.track
        part = replace(
            track, time=track.time[rows], position=track.position[rows], pose=track.pose[rows]
        )
        noise += _laid_out(track, starts, sensor_errors(part, random), rows.start)
    lanes = replay([segment for draw in draws for segment in draw])
    perturbed = [lanes[first : first + len(plain)] for first in range(0, len(lanes), len(plain))]
    fine = replay([segment for segment, _ in corrected], timestep / STEP_DIVISOR)
    return Experiments(
        plain=plain,
        corrected=corrected,
        fine=fine,
        noise=noise,
        starts=[_apart(replayer, plain, draw) for draw in perturbed],
        spreads=[_apart(replayer, corrected, draw) for draw in perturbed],
        step=_apart(replayer, corrected, fine),
        repeats=_repeats(replayer, _by_run(every)),
        odd_starts=[segment for segment, _ in corrected if segment in tried],
        has_guessed_start=any(any(guessed_velocities(replayer.runs[run])) for run in by_run),
        share=math.fsum(s.duration for s, _ in plain) / math.fsum(s.duration for s, _ in every),
    )


def _sample(
    replayer: Replayer, every: Replays, timestep: float, random: np.random.Generator
) -> Replays:
    """The worst segment and a draw of the others. One too long for the budget is cut short."""
    steps_left = BUDGET_SECONDS / replayer.cost(DRAWS + STEP_DIVISOR + 1)
    worst = int(np.argmax([_squared_error(replayer, item) / len(item[0].rows) for item in every]))
    max_rows = _max_rows(replayer.runs[0])
    if step_count(every[worst][0], timestep) > steps_left or len(every[worst][0].rows) > max_rows:
        return [_shortened(replayer, *every[worst], steps_left * timestep, max_rows)]
    chosen: list[int] = []
    spans: dict[int, tuple[int, int]] = {}
    for index in dict.fromkeys([worst, *random.permutation(len(every)).tolist()]):
        segment = every[index][0]
        steps = step_count(segment, timestep)
        first, last = spans.get(segment.run, (segment.rows.start, segment.rows.stop))
        first, last = min(first, segment.rows.start), max(last, segment.rows.stop)
        has_room = segment.run in spans or len(spans) < _MAX_RUNS
        if steps <= steps_left and has_room and last - first <= max_rows:
            steps_left -= steps
            chosen.append(index)
            spans[segment.run] = first, last
    return [every[index] for index in sorted(chosen)]


def _max_rows(run: AlignedRun) -> int:
    return _MAX_VALUES // (len(run.channels) + 7 * len(run.bodies))


def _excerpt(run: AlignedRun, sample: Replays) -> tuple[AlignedRun, slice]:
    """The run with its joints' channels cut to a stretch that holds the sample, and those rows."""
    length = _max_rows(run)
    if len(run.stamps) <= length:
        return run, slice(0, len(run.stamps))
    first = max(min(sample[0][0].rows.start, len(run.stamps) - length) - _MARGIN_ROWS, 0)
    rows = slice(first, first + length + 2 * _MARGIN_ROWS)
    start, end = run.stamps[rows][[0, -1]]
    channels = [
        {name: item.between(start, end) for name, item in own.items()} for own in run.channels
    ]
    return replace(run, channels=channels), rows


def _shortened(
    replayer: Replayer, segment: Segment, trace: Trace, seconds: float, max_rows: int
) -> tuple[Segment, Trace]:
    elapsed = replayer.runs[segment.run].track.time[_rows(segment)] - segment.start
    kept = min(max(int(np.searchsorted(elapsed, seconds)), 2), len(elapsed), max_rows)
    short = replace(segment, rows=segment.rows[:kept], duration=float(elapsed[kept - 1]))
    begun = Trace(short, trace.diverged_after, trace.position[:kept], trace.pose[:kept])
    return short, begun if begun.has_diverged.any() else replace(begun, diverged_after=None)


def _repeats(replayer: Replayer, by_run: dict[int, Replays]) -> list[Repeat]:
    def errors(run: int) -> Floats:
        track = replayer.runs[run].track
        whole = np.full((len(track.time), len(replayer.weights)), np.nan)
        for segment, trace in by_run[run]:
            whole[_rows(segment)] = deviations(track, _rows(segment), trace.position, trace.pose)
        return whole

    repeats = []
    for pair in find_repeats(replayer.runs)[:_MAX_PAIRS]:
        both = [*by_run[pair.original], *by_run[pair.repeat]]
        if any(trace.diverged_after is not None for _, trace in both):
            continue
        original, track = (replayer.runs[run].track for run in (pair.original, pair.repeat))
        segments = [segment for segment, _ in by_run[pair.repeat]]
        net = onto_rows(original, errors(pair.original), track) - errors(pair.repeat)
        raw = raw_difference(original, track)
        repeats.append(Repeat(pair, *(_laid_out(track, segments, part) for part in (raw, net))))
    return repeats


def _by_run(replays: Replays) -> dict[int, Replays]:
    by_run = defaultdict(list)
    for segment, trace in replays:
        by_run[segment.run].append((segment, trace))
    return by_run


def _rows(segment: Segment) -> slice:
    return slice(segment.rows.start, segment.rows.stop)


def _squared_error(replayer: Replayer, replay: tuple[Segment, Trace]) -> float:
    segment, trace = replay
    if trace.diverged_after is not None:
        return math.inf
    track, total = replayer.runs[segment.run].track, 0.0
    for own, rows in row_blocks(segment.rows):
        errors = deviations(track, rows, trace.position[own], trace.pose[own])
        total += float(np.nansum(np.square(errors * replayer.weights)))
    return total


def _helps(replayer: Replayer, new: tuple[Segment, Trace], old: tuple[Segment, Trace]) -> bool:
    return _squared_error(replayer, new) < _CORRECTION_LEAVES * _squared_error(replayer, old)


def _apart(replayer: Replayer, firsts: Replays, seconds: Replays) -> Replays:
    differences = []
    for (segment, first), (_, second) in zip(firsts, seconds, strict=True):
        track = replayer.runs[segment.run].track
        bodies = body_errors(first.pose, second.pose, track.tilt_only)
        difference = np.hstack([second.position - first.position, bodies.reshape(len(bodies), -1)])
        ends = [trace.diverged_after for trace in (first, second)]
        after = min((end for end in ends if end is not None), default=None)
        trace = replace(_as_trace(track, segment, difference), diverged_after=after)
        differences.append((segment, trace))
    return differences


def _laid_out(
    track: Track, segments: list[Segment], difference: Floats, first_row: int = 0
) -> Replays:
    """`difference` has the track's rows from that one on. Where unknown, it counts as none."""
    known = np.nan_to_num(difference)
    return [
        (
            segment,
            _as_trace(track, segment, known[segment.rows.start - first_row :][: len(segment.rows)]),
        )
        for segment in segments
    ]


def _as_trace(track: Track, segment: Segment, difference: Floats) -> Trace:
    position, pose = np.nan_to_num(track.position[_rows(segment)]), track.pose[_rows(segment)]
    joints = position.shape[1]
    pose = np.where(np.isnan(pose), [0, 0, 0, *quaternions.IDENTITY], pose)
    bodies = difference[:, joints:].reshape(*pose.shape[:2], 6)
    pose[..., :3] += bodies[..., :3]
    turn = quaternions.from_rotation_vector(bodies[..., 3:])
    pose[..., 3:] = quaternions.multiply(pose[..., 3:], turn)
    return Trace(segment, None, position + difference[:, :joints], pose)
