"""Cuts runs into the stretches that are each replayed from one measured state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats, stretches
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.aligned_run import TIME_SLACK, AlignedRun
from gapmeter.playback.body_start import body_states, is_state_logged
from gapmeter.playback.joint_channels import where
from gapmeter.playback.start_state import error_histories, has_sample_near, start_states
from gapmeter.recordings.steps import usual_step
from gapmeter.simulators.kinematics import robot_shapes
from gapmeter.simulators.model.mechanism import Mechanism

MAX_WINDOWS = 100_000
# In seconds: how long the observer follows a log before a start, and in what rounds. The first is
# about one step of a walk.
_LEAD_IN, _ROUND = 0.32, 0.04


@dataclass(frozen=True, eq=False)
class Segment:
    """Starts at time `start` in a measured state, and is scored on `rows` of run `run`.

    A controller's integral term starts from `history`, as `error_histories` gives it.
    """

    run: int
    start: float
    duration: float
    rows: range
    position: Floats
    velocity: Floats
    pose: Floats
    twist: Floats
    history: Floats

    @property
    def span(self) -> slice:
        """The rows, to index with."""
        return slice(self.rows.start, self.rows.stop)


def states_at(mechanism: Mechanism, run: AlignedRun, stamps: Floats) -> list[Floats]:
    """The positions, velocities, poses and twists from which replays start at those stamps."""
    joints = start_states(mechanism, run.channels, stamps)
    return [*joints, *body_states(mechanism, run.channels, run.bodies, stamps, run.is_hung)]


def started_in(segments: Sequence[Segment], states: Sequence[Floats]) -> list[Segment]:
    """The same segments from other starts, which are laid out as by `states_at`."""
    return [
        replace(own, position=position, velocity=velocity, pose=pose, twist=twist)
        for own, position, velocity, pose, twist in zip(segments, *states, strict=True)
    ]


def lead_in(mechanism: Mechanism, run: AlignedRun) -> range:
    """The rows at which the observer's rounds begin. Empty if it has nothing to find."""
    walks = robot_shapes(mechanism) and run.scored.any() and not run.is_hung
    if not walks or is_state_logged(run.channels, run.bodies[0]):
        return range(0)
    period = usual_step(run.stamps)
    rows = max(round(_ROUND / period), 1)
    return range(0, rows * max(round(_LEAD_IN / period / rows), 2), rows)


def cut(
    runs: Sequence[AlignedRun],
    mechanism: Mechanism,
    window: float | None = None,
    horizon: float | None = None,
    through_holes: bool = False,
) -> list[Segment]:
    """Whole runs, or back-to-back windows whose first rows are not scored.

    Either ends where commands were lost, unless it is to go `through_holes`. Windows begin once
    the observer has had its lead-in.
    """
    segments = []
    for index, run in enumerate(runs):
        time = run.track.time
        spans = _between(run.stamps, [] if through_holes else run.lost_commands)
        if window:
            lead = lead_in(mechanism, run).stop
            spans = [(first + lead * (last - first > 3 * lead), last) for first, last in spans]
            spans = [span for stretch in spans for span in _window_spans(time, *stretch, window)]
        if horizon is not None:
            spans = [
                (first, min(last, _last_within(time, first, horizon))) for first, last in spans
            ]
        spans = [(first, last) for first, last in spans if last > first]
        if not spans:
            raise InputError(
                where(run.recording),
                f"its rows are {np.diff(time).min():g} s or more apart, so none falls within a "
                "window or the horizon",
                f"Make {option('window')} and {option('horizon')} longer",
            )
        spans = _with_known_start(run, spans)
        stamps = run.stamps[[first for first, _ in spans]]
        states = states_at(mechanism, run, stamps)
        histories = error_histories(run.channels, stamps, states[0])
        for (first, last), *state in zip(spans, *states, histories, strict=True):
            start, rows = float(time[first]), range(first + 1 if window else first, last + 1)
            segments.append(Segment(index, start, float(time[last]) - start, rows, *state))
    return segments


def _between(stamps: Floats, holes: list[tuple[float, float]]) -> list[tuple[int, int]]:
    """The first and last rows of each stretch outside the holes."""
    is_known = np.ones(len(stamps) - 1, bool)
    for start, end in holes:
        first, last = np.searchsorted(stamps, [start + TIME_SLACK, end - TIME_SLACK])
        is_known[max(first - 1, 0) : last] = False
    edges = zip(*stretches(is_known), strict=True)
    return [(int(first), int(last)) for first, last in edges] or [(0, len(is_known))]


def _with_known_start(run: AlignedRun, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A window is left out if it would start where some joint's position is missing."""
    stamps = run.stamps[[first for first, _ in spans]]
    known = np.ones(len(spans), bool)
    for logged in run.channels:
        if "position" in logged and len(logged["position"].time) > 1:
            known &= has_sample_near(logged["position"], stamps)
    for channel in (channel for body in run.bodies for channel in body.pose_channels):
        known &= has_sample_near(channel, stamps) | (len(channel.time) == 1)
    if not known.any():
        raise InputError(
            where(run.recording),
            "some joint's position is missing where the replay would start",
            f"Move {option('start')}, or remove that joint's columns",
        )
    return [span for span, is_known in zip(spans, known, strict=True) if is_known]


def _window_spans(time: Floats, first: int, end: int, window: float) -> list[tuple[int, int]]:
    time = time[: end + 1]
    if min(len(time), (time[-1] - time[0]) / window) > MAX_WINDOWS:
        raise InputError(
            option("window"), f"gives a run over {MAX_WINDOWS:,} windows", "Make the window longer"
        )
    spans = []
    while first < len(time) - 1:
        last = _last_within(time, first, window)
        spans.append((first, last))
        first = max(last, first + 1)  # A hole longer than the window is stepped over.
    return spans


def _last_within(time: Floats, first: int, seconds: float) -> int:
    return int(np.searchsorted(time, time[first] + seconds + TIME_SLACK, side="right")) - 1
