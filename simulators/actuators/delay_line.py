"""The histories from which the law's two delays read: of commands, and of the encoder."""

import math
from typing import Self

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.simulators.actuators.law import Commands, LaneValues, delayed

# A shaped target is run through the earlier commands, to start in mid-motion: this many seconds
# of them, and this many of its filter's time constants.
_SHAPING_SECONDS, _TIME_CONSTANTS = 0.5, 30


def shaping_steps(values: LaneValues, timestep: float) -> int:
    slowest = float(values["target_filter"].max(initial=0))
    if not (
        slowest or values["target_lead"].any() or np.isfinite(values["target_rate_limit"]).any()
    ):
        return 0
    return math.ceil((_SHAPING_SECONDS + _TIME_CONSTANTS * slowest) / timestep)


def history_steps(delay: Floats, timestep: float) -> int:
    """How many earlier steps these delays reach back to."""
    return int(delay.max(initial=0) / timestep) + 1


def earlier_steps(values: LaneValues, timestep: float) -> int:
    """How many steps of the commands before a start the law can use."""
    return history_steps(values["delay"], timestep) + shaping_steps(values, timestep)


def latest(commands: Commands, steps: int) -> Commands:
    """The last `steps` commands. The earliest known one is repeated if there are too few."""
    return Commands(
        *(field[np.maximum(np.arange(-steps, 0) + len(field), 0)] for field in commands)
    )


def steady(field: Floats) -> Floats:
    """Collapse a field that is a broadcast of one step, to save the arithmetic on the rest."""
    return field[:1] if field.strides[0] == 0 else field


def throughout(field: Floats, steps: int) -> Floats:
    """Broadcast one step to `steps`. np.broadcast_to would take as long as a physics step."""
    if len(field) == steps:
        return field
    row = np.ascontiguousarray(field[0])
    return np.ndarray((steps, *row.shape), row.dtype, row, strides=(0, *row.strides))


def past_states(position: Floats, velocity: Floats, delay: Floats, timestep: float) -> Floats:
    """A ring buffer, (steps, lanes, joints, 2), filled by running the start velocity backwards.

    The present is at place 0, and the past before it wraps around.
    """
    depth = history_steps(delay, timestep) + 1
    past = position - (-np.arange(depth) % depth)[:, None, None] * timestep * velocity
    return np.stack([past, np.broadcast_to(velocity, past.shape)], axis=-1)


class DelayLine:
    """Delays every field of the commands alike, by (lanes, joints) seconds."""

    def __init__(self, delay: Floats, timestep: float, earlier: Commands) -> None:
        self._fraction, whole = np.modf(delay / timestep)
        self._whole = whole.astype(np.intp)
        self._depth = history_steps(delay, timestep)
        self._history = list(latest(earlier, self._depth))
        self._is_off = not delay.any()

    def pass_through(self, commands: Commands) -> Commands:
        if self._is_off:
            return commands
        return Commands(*map(self._late, range(len(commands)), commands))

    def restart(self, lanes: Ints, fresh: Self) -> None:
        self._history = [own.copy() for own in self._history]
        for own, new in zip(self._history, fresh._history, strict=True):
            own[:, lanes] = new[:, lanes]

    def _late(self, index: int, field: Floats) -> Floats:
        history = self._history[index]
        if len(steady(field)) == 1 and (history == field[0]).all():  # Gains seldom change.
            return field
        buffer = np.concatenate([history, field])
        self._history[index], cells = buffer[len(field) :], self._whole.size
        if np.ptp(self._whole) == 0:
            first = self._depth - self._whole.flat[0]
            newer, older = (buffer[start : start + len(field)] for start in (first, first - 1))
        else:
            source_step = self._depth + np.arange(len(field))[:, None, None] - self._whole
            places = source_step * cells + np.arange(cells).reshape(self._whole.shape)
            newer, older = buffer.take(places), buffer.take(places - cells)
        return delayed(newer, older, self._fraction)


class SensorLine:
    """Delays the encoder's position and velocity by (lanes, joints) seconds."""

    def __init__(self, position: Floats, velocity: Floats, delay: Floats, timestep: float) -> None:
        self._fraction, whole = np.modf(delay / timestep)
        self._whole = whole.astype(np.intp)
        self._ring, self._newest = past_states(position, velocity, delay, timestep), 0
        self._cells = np.indices(position.shape)

    def restart(self, lanes: Ints, fresh: Self) -> None:
        self._ring[:, lanes] = np.roll(fresh._ring[:, lanes], self._newest, axis=0)

    def pass_through(self, position: Floats, velocity: Floats) -> tuple[Floats, Floats]:
        ring, (lanes, joints) = self._ring, self._cells
        self._newest = (self._newest + 1) % len(ring)
        ring[self._newest, ..., 0], ring[self._newest, ..., 1] = position, velocity
        newer = self._newest - self._whole  # Negative places wrap around the ring.
        state = delayed(
            ring[newer, lanes, joints], ring[newer - 1, lanes, joints], self._fraction[..., None]
        )
        return state[..., 0], state[..., 1]
