"""Stretches in which a joint does not obey its target: it is limp, braked, or led by another."""

from collections.abc import Iterator

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints, stretches
from gapmeter.core.names import listing
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Channel
from gapmeter.validation import expected
from gapmeter.validation.bad_samples import leave_out
from gapmeter.validation.series import bounds, smoothed
from gapmeter.validation.views import JointView, channels_of

# In radians: past any dead band, backlash or friction.
_FAR = 0.1
# It must stray for this long, or stand still for twice that.
_SECONDS = 0.5
# A sound joint may take this long to answer, beyond what its damping takes.
_ANSWER_SECONDS = 0.15
# It must stray this many times as far as it does while it obeys.
_UNUSUAL = 4
# The model's inertia and damping may be this many times too small.
_MARGIN = 2
# It stands still if it moves this share of what its target does, with this share of stale rows.
_STILL, _STALE = 0.05, 0.1

# The first and the last row of the grid.
_Span = tuple[int, int]


def tracking_loss_findings(joints: list[JointView], stale: Channel | None) -> Iterator[Finding]:
    """`stale` is 1 where no new state arrived."""
    joints = [joint for joint in joints if joint.is_servoed and _is_ever_off(joint)]
    still = {joint: span for joint in joints if (span := _stands_still(joint, stale))}
    # A grasp or the ground holds a few joints, but not most of those that are asked to move.
    asked = [joint for joint in joints if joint.tracked_travels[1] > 2 * _FAR * joint.size]
    is_general = len(still) > max(len(asked) / 2, 1)
    spans = {
        joint: span
        for joint, span in still.items()
        if is_general or not (joint.run.is_on_the_ground or _is_blocked(joint, *span))
    }
    spans |= {
        joint: min(span, spans.get(joint, span)) for joint in joints if (span := _drifts_off(joint))
    }
    if spans:
        start, end = joints[0].grid[list(min(spans.values()))] - joints[0].run.origin
        yield Finding(
            "stuck",
            channels_of(spans, "position"),
            f"from about {start:.3g} s to {end:.3g} s, "
            f"{listing(joint.name for joint in spans)} did not obey the target",
            f"If a motor was off, braked or pushed, or its encoder stuck, {leave_out()}",
            stops=True,
        )


def _is_ever_off(joint: JointView) -> bool:
    return bool(np.abs(joint.error[joint.tracked]).max() > _FAR * joint.size)


def _stands_still(joint: JointView, stale: Channel | None) -> _Span | None:
    """The first stretch in which it stays put, while its target moves and pulls."""
    width = joint.rows(2 * _SECONDS) | 1
    asked = np.ptp(bounds(joint.position + joint.error, width), axis=0)
    position = smoothed(joint.position, width // 20)
    moved = np.ptp(bounds(position, width), axis=0)
    is_still = (asked > 1.5 * _FAR * joint.size) & (moved < _STILL * asked)
    is_still &= bounds(joint.tracked.astype(float), width)[0] > 0
    if stale is not None:
        is_still &= smoothed(stale.at(joint.grid), width) < _STALE
    is_still[: width // 2] = is_still[-width // 2 :] = False
    if not is_still.any():
        return None
    # A step at the very end of a stretch has had no time to be answered.
    pull = smoothed(np.abs(joint.error), width) / joint.size
    is_still &= pull > _FAR / 2 + _ANSWER_SECONDS * asked / joint.size
    if is_still.any() and joint.has_known_loads and not joint.run.is_on_the_ground:
        held = np.minimum(expected.sag(joint), 1e9) + _MARGIN * np.abs(expected.lag_error(joint))
        is_still &= smoothed((np.abs(joint.error) - held) * ~expected.saturated(joint), width) > 0
    if not is_still.any():
        return None
    # It stood there before the target drew away, and maybe after it came back.
    row = int(is_still.argmax())
    is_there = np.abs(position - position[row]) <= max(moved[row], _STILL * asked[row])
    starts, stops = stretches(is_there & joint.tracked)
    which = np.searchsorted(starts, row, "right") - 1
    return int(starts[which]), int(stops[which] - 1)


def _drifts_off(joint: JointView) -> _Span | None:
    """The first stretch in which it is further off than its loads and its own habit explain."""
    if not joint.has_known_loads or (distance := _distance(joint)).max() < _FAR * joint.size:
        return None
    width = joint.rows(_SECONDS)
    errors = smoothed(distance, width)
    is_asked = np.ptp(bounds(joint.target, width), axis=0) > 0
    habit = errors[joint.tracked & is_asked]
    is_lost = joint.response and not joint.response.direct.unexplained < 0.5
    follows = joint.run.is_on_the_ground or not is_lost
    usual = np.quantile(habit, 0.1) if len(habit) and follows else 0.0
    strays = errors > max(_FAR * joint.size, _UNUSUAL * usual)
    if strays.sum() < width:
        return None
    own = np.abs(smoothed(expected.lag_error(joint), width // 3))
    allowed = _MARGIN * own + np.minimum(expected.sag(joint), 1e9)
    if not joint.has_si_gains:  # The model's own may be placeholders, far stiffer than the robot's.
        allowed = np.maximum(allowed, _MARGIN * np.abs(expected.error_at_best_gains(joint)))
    excess = distance - allowed
    strays &= smoothed(excess * ~expected.saturated(joint), width) > _FAR * joint.size / 2
    for rows in _joined(strays, 2 * width):
        if len(rows) >= width and not _is_blocked(joint, rows[0], rows[-1]):
            return max(int(rows[0]) - width // 2, 0), int(rows[-1])
    return None


def _joined(flags: Flags, gap: int) -> Iterator[Ints]:
    """The true rows, in groups with short gaps: the target passes the joint by now and then."""
    for start, stop in zip(*stretches(bounds(flags.astype(float), gap)[1] > 0), strict=True):
        yield start + np.flatnonzero(flags[start:stop])


def _distance(joint: JointView) -> Floats:
    """From the targets that it may still be on its way to, once any ringing is averaged out."""
    rows = round(min(_ANSWER_SECONDS + 2 * (joint.natural_lag or 0), joint.seconds) / joint.step)
    target = np.append(np.full(rows // 2, joint.position[0]), joint.position + joint.error)
    low, high = bounds(target, rows)[:, : len(joint.grid)]
    errors = (np.clip(joint.position, low, high) - joint.position) * joint.tracked
    return np.abs(smoothed(errors, joint.rows(_SECONDS) // 3))


def _is_blocked(joint: JointView, first: int, last: int) -> bool:
    """A grasp or a stop holds a sound joint back one way only, and never draws it off."""
    errors, path = joint.error[first : last + 1], joint.position[first : last + 1]
    side, margin = np.sign(errors.mean()), _FAR * joint.size
    retreats = side * (joint.position[max(first - joint.rows(_SECONDS / 2), 0)] - path)
    is_one_way = (side * errors).min() > -margin / 2
    return bool(is_one_way and not ((retreats > margin) & (side * errors > margin)).any())
