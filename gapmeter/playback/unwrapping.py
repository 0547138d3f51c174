"""Whole turns in the angles of a hinge with no limits."""

import math
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.recordings.recording import Channel

# A jump between two rows this close to a whole turn is a wrap.
_WRAP_SLACK = 1.0
# Beyond this a float32 has lost the angle within the turn, so the number is no angle.
_MAX_TURNS = 1e5


def unwrapped(angle: Channel) -> Channel | None:
    """None unless it wraps. Values that span well over a turn do not, however they jump."""
    if not _wraps(angle.values).any() or np.ptp(angle.values) >= math.tau + _WRAP_SLACK:
        return None
    return replace(angle, values=np.unwrap(angle.values))


def on_one_turn(
    position: Channel, target: Channel, acts: Flags, was_wrapped: bool
) -> tuple[Channel, Channel]:
    """Both, such that their difference is the error that the servo saw.

    Some servos go the shortest way round, and others count turns. While the target is over half a
    turn away, the first kind stays by the nearest equal angle, and the second passes it by.
    `acts` marks the target's live samples.
    """
    if was_wrapped and _is_sawtooth(target.values[acts]):
        values = target.values.copy()
        values[acts] = np.unwrap(values[acts])
        target = replace(target, values=values)
    time = np.union1d(target.time, position.time[position.time > target.time[0]])
    time = time[Channel(target.time, acts.astype(float)).held(time) > 0]
    time = time[time <= position.time[-1]]
    error = (target.held(time) - position.at(time)) / math.tau
    if not 0.5 < np.abs(error).max(initial=0) < _MAX_TURNS:
        return position, target
    turns = np.round(error)
    firsts = np.append(0, 1 + np.flatnonzero(np.diff(turns)))
    lasts = np.append(firsts[1:], len(time)) - 1
    # A stretch on one turn is passed through if it ends far from the angle, or begins gradually.
    distance = np.abs(error - turns)
    is_drawn = np.maximum.reduceat(distance, firsts) > distance[lasts]
    ends_far = distance[lasts] > np.where(is_drawn, 1 / 4, 1 / 8)
    passes = ends_far | np.append(False, np.abs(np.diff(error)[lasts[:-1]]) < 0.25)
    if was_wrapped:  # The log has lost the joint's own count of turns.
        lost = turns[firsts[ends_far.argmin()]]
        position = replace(position, values=position.values + math.tau * lost)
        turns -= lost
    rows_away = (lasts + 1 - firsts) * (turns[firsts] != 0)
    if rows_away[passes].sum() >= rows_away[~passes].sum():
        return position, target
    shift = math.tau * Channel(time, turns).held(target.time)
    return position, replace(target, values=target.values - shift)


def _wraps(values: Floats) -> Flags:
    wraps: Flags = np.abs(np.abs(np.diff(values)) - math.tau) < _WRAP_SLACK
    return wraps


def _is_sawtooth(values: Floats) -> bool:
    """Whether it wraps in mid-motion, which a step of one turn from rest does not."""
    moving = _wraps(values)[1:] & (np.diff(values)[:-1] != 0)
    return bool(moving.any() and np.ptp(values) < math.tau + _WRAP_SLACK)
