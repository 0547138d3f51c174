"""What the controller and the log see of a joint: offset, late, and with a filtered velocity."""

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues, delayed, smoothed


def true_position(reading: Floats, velocity: Floats, values: LaneValues) -> Floats:
    """Where the joint must be now for the sensor to show this."""
    return reading - values["encoder_offset"] + velocity * values["sensor_delay"]


class Sensor:
    """`position` and `velocity` are the latest reading."""

    def __init__(
        self, values: LaneValues, reading: Floats, velocity: Floats, timestep: float
    ) -> None:
        self.position, self.velocity = reading, velocity
        self._offset = values["encoder_offset"]
        lag = values["velocity_filter"]
        self._memory = lag / (lag + timestep) if lag.any() else None
        self._history = None
        if values["sensor_delay"].any():
            self._fraction, whole = np.modf(values["sensor_delay"] / timestep)
            self._whole = whole.astype(np.intp)
            # A ring of past states, filled by running the start velocity backwards.
            depth = int(whole.max()) + 2
            ages = (-np.arange(depth) % depth)[:, None, None] * timestep
            past = true_position(reading, velocity, values) - ages * velocity
            self._history = np.stack([past, np.broadcast_to(velocity, past.shape)], axis=-1)
            self._newest = 0
            self._cells = np.indices(reading.shape)

    def read(self, position: Floats, velocity: Floats) -> None:
        """Take in the true state after a step."""
        if self._history is not None:
            position, velocity = self._late(self._history, position, velocity)
        if self._memory is not None:
            velocity = smoothed(self.velocity, velocity, self._memory)
        self.position, self.velocity = position + self._offset, velocity.copy()

    def _late(self, history: Floats, position: Floats, velocity: Floats) -> tuple[Floats, Floats]:
        self._newest = (self._newest + 1) % len(history)
        history[self._newest, ..., 0], history[self._newest, ..., 1] = position, velocity
        newer = self._newest - self._whole  # Negative places wrap around the ring.
        lanes, joints = self._cells
        state = delayed(
            history[newer, lanes, joints],
            history[newer - 1, lanes, joints],
            self._fraction[..., None],
        )
        return state[..., 0], state[..., 1]
