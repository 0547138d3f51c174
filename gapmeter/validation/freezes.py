"""Positions that stay exactly the same when they should not: stuck joints and stale rows."""

from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats, stretches
from gapmeter.core.spelling import option
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Channel
from gapmeter.recordings.steps import LONG_HOLE
from gapmeter.validation import expected
from gapmeter.validation.bad_samples import BadSamples, leave_out
from gapmeter.validation.saturation import AT_A_STOP
from gapmeter.validation.speeds import speed_ratio
from gapmeter.validation.views import JointView, channels_of

_MIN_ROWS, _STUCK_SECONDS = 5, 0.5
# In radians: travel that the velocity or a jump proves, and target travel past any dead band.
_PROVEN, _ASKED, _ASKED_OF_ALL = 0.04, 0.2, 0.12
# A position may trail its target, or even its velocity, by this much without being frozen.
_ANSWER_SECONDS = 0.35
_STALE_SHARE = 0.01
# In radians: the finest and the coarsest step of an encoder.
_DIGITS = (1e-5, 0.0016)
_CURE = "Check its encoder, cable and brake"


class _Freeze(NamedTuple):
    seconds: float
    span: tuple[float, float]
    is_proven: bool
    is_at_a_stop: bool


def stale_rows(joints: list[JointView]) -> tuple[Finding | None, Channel | None]:
    """Rows at which every position repeats in mid-motion, and a channel that is 1 at those."""
    if not joints:
        return None, None
    time = joints[0].logged["position"].time
    joints = [j for j in joints if j.clock("position") is joints[0].clock("position")]
    repeats = np.ones(len(time) - 1, bool)
    for values in (joint.logged["position"].values for joint in joints):
        repeats &= values[1:] == values[:-1]
    if repeats.all() or not repeats.any():
        return None, None
    steps = np.zeros(len(time) - 1)
    for joint in joints:
        np.maximum(steps, np.abs(np.diff(joint.logged["position"].values)) / joint.size, out=steps)
    starts, stops = stretches(repeats)
    padded = np.concatenate([[0], steps, [0, np.inf]])
    before, after = padded[starts], padded[stops + 1]
    # An encoder's last digit also repeats, so the motion either side must span several.
    least = np.clip(np.quantile(steps[steps > 0], 0.2), *_DIGITS)
    is_stale = (np.minimum(before, after) > 3.5 * least) & (after > 1.3 * before)
    is_stale |= (after > np.maximum(4 * padded[stops + 2], _PROVEN)) & (before > least)
    if len(joints) == 1:  # A long one is then a stuck joint.
        is_stale &= time[stops] - time[starts] < _STUCK_SECONDS
    starts, stops = starts[is_stale], stops[is_stale]
    lengths = stops - starts
    if lengths.sum() < _MIN_ROWS or (
        lengths.sum() < _STALE_SHARE * len(time) and lengths.max() < _MIN_ROWS
    ):
        return None, None
    marks = np.zeros(len(time), np.int8)
    marks[starts], marks[stops] = 1, -1
    longest = lengths.argmax()
    start, stop = time[starts[longest]], time[stops[longest]]
    spans = np.c_[time[starts], time[stops]]
    finding = BadSamples(
        "dropout",
        channels_of(joints, "position"),
        f"in {lengths.sum() / len(time):.1%} of rows or more, every position repeats in "
        f"mid-motion, for up to {stop - start:.2g} s (at {start - joints[0].run.origin:.4g} s)",
        f"No new state had arrived. Stretches under {1e3 * LONG_HOLE:g} ms are scored and add "
        "to Δ, so see the 99th percentile too, or log a row only when a state arrives",
        spans=tuple((first, last) for first, last in spans if last - first >= LONG_HOLE),
    )
    return finding, Channel(time, np.append(0.0, np.cumsum(marks)[:-1]))


def never_moves(joint: JointView) -> Finding | None:
    if not joint.is_servoed:
        return None
    moved, asked = joint.tracked_travels
    is_still = moved < min(0.02 * asked, 0.01 * joint.size)
    if not is_still or asked <= (_ASKED if moved else _ASKED_OF_ALL) * joint.size:
        return None
    # A stop or friction can hold it, but the ground does not hold a joint to the last digit.
    if joint.has_known_loads and (moved or not joint.run.is_on_the_ground):
        is_free = (np.abs(joint.error) > expected.sag(joint)) & ~expected.saturated(joint)
        if np.count_nonzero(is_free & joint.tracked) * joint.step < _ANSWER_SECONDS:
            return None
    message = f"{joint.name} never moves, while its target travels {asked:.2g} {joint.unit}"
    cure = f"{_CURE}, or leave it out with {option('joints')}"
    return Finding("stuck", joint.channels("position"), message, cure, stops=True)


def freeze_finding(joint: JointView, stale: Channel | None) -> Finding | None:
    channels = joint.channels("position")
    if not (freezes := _freezes(joint, stale)):
        return None
    worst = max(freezes, key=lambda freeze: freeze.seconds)
    message = (
        f"{joint.channel('position')} is frozen for {worst.seconds:.3g} s from "
        f"{worst.span[0] - joint.run.origin:.4g} s, while "
        + ("the joint moves" if worst.is_proven else "its target moves")
        + (f", and {len(freezes) - 1} more times" if len(freezes) > 1 else "")
    )
    if worst.is_at_a_stop:
        return Finding(
            "saturated", channels, f"{message}, always at one end of its range", AT_A_STOP
        )
    is_stuck = worst.seconds >= _STUCK_SECONDS
    cure = f"{_CURE}, or {leave_out()}"
    share = sum(freeze.seconds for freeze in freezes) / np.ptp(joint.grid)
    stops = is_stuck and share > (0.1 if worst.is_proven else 0.5)
    spans = tuple(freeze.span for freeze in freezes if freeze.is_proven)
    kind = "stuck" if is_stuck else "dropout"
    return BadSamples(kind, channels, message, cure, bool(stops), spans=spans)


def _freezes(joint: JointView, stale: Channel | None) -> list[_Freeze]:
    time, values = joint.logged["position"].time, joint.logged["position"].values
    starts, stops = stretches(values[1:] == values[:-1])
    is_long = stops - starts >= max(_MIN_ROWS, LONG_HOLE / joint.clock("position").step)
    starts, stops = starts[is_long], stops[is_long]
    # Only a leap proves a brief one. Most are an encoder at rest.
    leaps = np.abs(values[np.minimum(stops + 1, len(values) - 1)] - values[stops])
    could_count = (time[stops] - time[starts] >= _STUCK_SECONDS) | (leaps > _PROVEN * joint.size)
    if not could_count.any():
        return []
    steps = np.abs(np.diff(values))
    largest = np.quantile(steps[steps > 0], 0.98) if steps.any() else 0.0
    covered, ends = _covered(joint), (values.min(), values.max())
    margin = max(joint.rows(_ANSWER_SECONDS), 1)
    freezes = []
    for first, last in zip(starts[could_count], stops[could_count], strict=True):
        # One that ends with a stretch of stale rows is that stretch's doing.
        if stale and len(stale.time) == len(time) and stale.values[: last + 1][-_MIN_ROWS:].all():
            continue
        rows = slice(*np.searchsorted(joint.grid, time[[first, last]]))
        if rows.stop - rows.start < 2:
            continue
        seconds = float(time[last] - time[first])
        jump = steps[last] if last < len(steps) else 0.0
        following = steps[last + 1] if last + 1 < len(steps) else np.inf
        is_proven = jump > max(_PROVEN * joint.size, 3 * largest, 4 * following)
        if is_proven and joint.is_servoed:  # A stiff servo leaps too, when its target does.
            lately = joint.target[max(rows.stop - 3, 0) : rows.stop + 1]
            is_proven = np.ptp(lately) < jump / 2
        if covered is not None and len(path := covered[rows][margin:-margin]):
            is_proven |= np.ptp(path) > _PROVEN * joint.size * max(1, seconds / 4)
        if is_proven or (seconds >= _STUCK_SECONDS and _was_asked(joint, rows)):
            # A sensor that died does not come back at the very value at which it stopped.
            is_at_a_stop = values[first] in ends and last < len(steps) and jump <= 2 * largest
            freezes.append(
                _Freeze(seconds, (time[first], time[last]), bool(is_proven), is_at_a_stop)
            )
    return freezes


def _covered(joint: JointView) -> Floats | None:
    """The path by the velocities, unless they are wrong themselves."""
    if "velocity" not in joint.logged or abs(speed_ratio(joint) or 1) > 2:
        return None
    return np.cumsum(joint.logged["velocity"].at(joint.grid)) * joint.step


def _was_asked(joint: JointView, rows: slice) -> bool:
    answering = min(joint.rows(_ANSWER_SECONDS), (rows.stop - rows.start) // 2)
    rows = slice(rows.start, rows.stop - answering)
    target = (joint.position + joint.error)[rows][joint.tracked[rows]]
    if not len(target) or np.ptp(target) < _ASKED * joint.size:
        return False
    # Friction and load can hold a weak servo for as far as it trails at other times.
    errors = np.delete(np.abs(joint.position - joint.target), rows)[np.delete(joint.tracked, rows)]
    usual = np.quantile(errors, 0.75) if len(errors) else 0.0
    return bool(np.ptp(target) > min(3 * usual, 0.6 * np.ptp(joint.target)))
