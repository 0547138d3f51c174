"""Sorts the states that a Go2 sends into valid and lost ones, and times them."""

import math
from collections import deque
from statistics import median_low

from gapmeter.recordings.drivers.unitree.messages import LOW_STATE, Message, checksum

_TICK_WRAP = 2**32
# How fast two quartz clocks may drift apart.
_CLOCK_DRIFT = 1e-4
# A simulator's tick is its own time, which stands between its steps. Any longer, and it is frozen.
_MAX_TICK_SECONDS = 0.05


class StateStream:
    """The states of one connection, in the order in which they came.

    Attributes:
        accepted: How many were valid and new. `bad_checksums` and `repeats` count the refused ones.
        lost: How many were refused, or are missing between two ticks.
        time: `time.monotonic()` when the last valid state was sent.
    """

    def __init__(self, verify_crc: bool) -> None:
        self.accepted = self.bad_checksums = self.repeats = self.lost = 0
        self.time = -math.inf
        self._verify_crc = verify_crc
        self._tick: int | None = None
        self._tick_began, self._motors = math.inf, b""
        self._tick_steps: deque[int] = deque(maxlen=31)
        self._refused_in_a_row = 0
        self._may_have_skipped = False
        self._last_sent = self._clock_offset = math.inf

    def ignore_next_gap(self) -> None:
        """The states before the next one were not collected, which is no fault of the link."""
        self._may_have_skipped = True

    def accept(self, wire: bytes, sent: float, now: float) -> Message | None:
        """The state, if it is valid and new. `sent` is by the robot's clock."""
        state = LOW_STATE.decode(wire)
        if state is not None and self._is_intact(state):
            tick, motors = int(state["tick"]), state["motor_state"].tobytes()
            is_recent = 0 <= sent - self._tick_began < _MAX_TICK_SECONDS
            is_repeat = tick == self._tick and tick != 0 and is_recent
            if is_repeat and motors == self._motors:
                return None  # Nothing is lost, and a later stamp would make it wrong.
            if is_repeat or self._advance(tick):
                self._tick_began, self._motors = self._tick_began if is_repeat else sent, motors
                self.accepted += 1
                self._refused_in_a_row = 0
                self._set_time(sent, now)
                return state
        self.lost += 1
        self._refused_in_a_row += 1
        return None

    def _is_intact(self, state: Message) -> bool:
        if self._verify_crc and checksum(state) != int(state["crc"]):
            self.bad_checksums += 1
            return False
        return True

    def _advance(self, tick: int) -> bool:
        # A simulator that fills in no checksum may fill in no tick either.
        if self._tick is not None and (self._verify_crc or tick or self._tick):
            step = (tick - self._tick) % _TICK_WRAP
            if not 0 < step < _TICK_WRAP // 2:
                self.repeats += 1
                return False
            self._tick_steps.append(step)
            if not self._may_have_skipped:
                # A tick is 1 ms. The usual step is measured, as simulators have their own rate.
                missing = step // median_low(self._tick_steps) - 1
                self.lost += max(0, missing - self._refused_in_a_row)
        self._tick, self._may_have_skipped = tick, False
        return True

    def _set_time(self, sent: float, now: float) -> None:
        """The state that came soonest after it was sent relates the two clocks best."""
        elapsed, self._last_sent = sent - self._last_sent, sent
        # A clock that was set back starts anew.
        allowed = self._clock_offset + _CLOCK_DRIFT * elapsed if elapsed > 0 else math.inf
        self._clock_offset = min(allowed, now - sent)
        self.time = max(min(sent + self._clock_offset, now), math.nextafter(self.time, math.inf))
