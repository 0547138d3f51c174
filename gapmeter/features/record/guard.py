"""What is checked at every tick, before a command is sent."""

import math
from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.recordings.drivers.driver import Command, DriverFault, Reading
from gapmeter.simulators.model.limits import Limits

# In radians. A reading may be this far past a limit, as calibrations differ from the model.
_MARGIN = 0.05
# With no measured velocity, positions are differenced over this long, past the encoder's steps.
_SPEED_SECONDS = 0.02


class Guard:
    """Each check raises `DriverFault`. `start` is the pose that the robot was found in."""

    def __init__(
        self,
        limits: Limits,
        torque_of: Callable[[Command, Floats, Floats], Floats],
        timeout: float,
        start: Reading,
    ) -> None:
        self._limits, self._torque_of, self.timeout = limits, torque_of, timeout
        self.latest = self._earlier = start
        self._last_heard = start.time
        self._velocity = np.zeros(len(limits.names))
        self._check_shape(start)
        self.allow(start.position)

    def allow(self, pose: Floats | None) -> None:
        """Widen the range to hold a pose, such as that of a robot lying on its stops."""
        limits, margin = self._limits, _MARGIN * self._limits.scale
        self._low = np.minimum(limits.low, limits.low if pose is None else pose) - margin
        self._high = np.maximum(limits.high, limits.high if pose is None else pose) + margin

    def reset_timeout(self, until: float) -> None:
        self._last_heard = max(self._last_heard, until)

    def take(self, reading: Reading | None, now: float) -> Reading | None:
        """Check a reading, and return it if it is a new one."""
        if reading is not None:
            self._check_shape(reading)
            if not reading.time <= now + self.timeout:
                raise DriverFault("the driver's stamps are not those of time.monotonic()")
            reading = reading if reading.time > self.latest.time else None
        self.latest = reading or self.latest
        self._last_heard = max(self._last_heard, self.latest.time)
        if now - self._last_heard > self.timeout:
            raise DriverFault(f"no fresh state for {1e3 * (now - self.latest.time):.0f} ms")
        if reading is not None:
            self._update_velocity(reading)
        return reading

    def check(self, command: Command) -> None:
        limits, position, effort = self._limits, self.latest.position, self.latest.effort
        self._refuse("position", position, (position < self._low) | (position > self._high), None)
        self._refuse("speed", self._velocity, np.abs(self._velocity) > limits.speed, limits.speed)
        if effort is not None:
            self._refuse("measured torque", effort, np.abs(effort) > limits.torque, limits.torque)
        torque = self._torque_of(command, position, self._velocity)
        self._refuse("next torque", torque, ~(np.abs(torque) <= limits.torque), limits.torque)

    def _update_velocity(self, reading: Reading) -> None:
        elapsed = reading.time - self._earlier.time
        if reading.velocity is not None:
            self._velocity = reading.velocity
        elif elapsed >= _SPEED_SECONDS:
            self._velocity = (reading.position - self._earlier.position) / elapsed
            self._earlier = reading

    def _check_shape(self, reading: Reading) -> None:
        for part in (reading.position, reading.velocity, reading.effort):
            if part is not None and not (
                part.shape == self._velocity.shape and np.isfinite(part).all()
            ):
                raise DriverFault(f"a reading is not {len(self._velocity)} finite numbers")
        if _parts(reading) != _parts(self.latest):  # The log's columns are those of the first.
            raise DriverFault("a reading has other channels than the first one had")
        if not all(map(math.isfinite, reading.others.values())):
            raise DriverFault("one of a reading's other channels is not a finite number")

    def _refuse(self, what: str, values: Floats, is_past: Flags, limit: Floats | None) -> None:
        if is_past.any():
            joint, limits = int(is_past.argmax()), self._limits
            ends = f"{limits.low[joint]:.3g} to {limits.high[joint]:.3g}"
            allowed = ends if limit is None else f"{limit[joint]:.3g}"
            text = f"the {what} of {limits.names[joint]} is {values[joint]:.3g}"
            raise DriverFault(f"{text}, past its limit of {allowed}")


def _parts(reading: Reading) -> tuple[object, ...]:
    return reading.velocity is None, reading.effort is None, reading.others.keys()
