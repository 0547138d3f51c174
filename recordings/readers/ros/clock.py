"""Puts the topics of a bag on one clock.

Header stamps are free of transport jitter, and in a simulation they are the only physical time.
Receive times are the one clock that all topics share. So one topic's header sets the clock, and
receive times carry it to the topics whose own headers are missing or disagree.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing

HEADER, RECEIVED, ALIGNED = "@header", "@received", "@aligned"
# In seconds. A longer lag is more likely another clock than a slow network.
MAX_LAG = 0.05
_MAX_LEAD = 0.002
_MAX_STEP_BACK = 1.0
_MAX_SPEED_RATIO = 100
_ROWS_PER_ANCHOR = 50
_BURST_SPEED = 5


class Stamps(NamedTuple):
    """`header` is NaN where a message's stamp is zero, and None for a type without one."""

    received: Floats
    header: Floats | None


class Clock(NamedTuple):
    column: str
    time: Floats


class _Anchors(NamedTuple):
    """The least delayed message of each stretch, which shows best how the two clocks relate."""

    received: Floats
    header: Floats

    def speed(self) -> float:
        span = self.received[-1] - self.received[0]
        return float((self.header[-1] - self.header[0]) / span) if span > 0 else 1.0

    def is_recorder_clock(self) -> bool:
        least, most = np.percentile(self.received - self.header, [5, 95])
        return bool(least >= -_MAX_LEAD and most <= MAX_LAG)

    def header_time(self, received: Floats) -> Floats:
        if self.is_recorder_clock():
            return received
        beyond = received - received.clip(self.received[0], self.received[-1])
        return np.asarray(np.interp(received, self.received, self.header) + beyond * self.speed())


def choose_clocks(topics: dict[str, Stamps], candidates: list[str]) -> tuple[dict[str, Clock], str]:
    """The first candidate with valid header stamps sets the clock. Also returns a note."""
    flaws = {name: _flaw(stamps) for name, stamps in topics.items()}
    anchors = {
        name: _anchors(received, header)
        for name, (received, header) in topics.items()
        if header is not None and not flaws[name]
    }
    reference = next((name for name in candidates if name in anchors), None)
    clocks = {}
    treated: dict[str, list[str]] = defaultdict(list)
    for name, (received, header) in topics.items():
        carried = anchors[reference].header_time(received) if reference else received
        if reference and header is not None and name in anchors:
            if name == reference or _agree(anchors[name], anchors[reference]):
                missing = np.isnan(header)
                if missing.any():
                    clocks[name] = Clock(ALIGNED, np.where(missing, carried, header))
                    treated["header stamps, with zeros filled in from receive times"].append(name)
                else:
                    clocks[name] = Clock(HEADER, header)
                    treated["header stamps"].append(name)
                continue
            flaws[name] = "its header is on another clock"
        clocks[name] = Clock(RECEIVED if carried is received else ALIGNED, carried)
        how = "receive times" if carried is received else "receive times moved onto that clock"
        treated[how].append(f"{name} ({flaws[name]})" if flaws[name] else name)
    parts = [f"{how} for {listing(names)}" for how, names in treated.items()]
    if reference and len(treated) > 1:
        parts.insert(0, _relation(reference, anchors[reference]))
    return clocks, f"time: {'; '.join(parts)}"


def _flaw(stamps: Stamps) -> str:
    if stamps.header is None:
        return "no header"
    stamped = ~np.isnan(stamps.header)
    if stamped.mean() < 0.9:
        return "its header stamps are zero"
    header, received = stamps.header[stamped], stamps.received[stamped]
    steps, span = np.diff(header), np.ptp(received)
    if len(steps) and (steps != 0).mean() < 0.2:
        return "its header stamps stand still"
    if (steps < -_MAX_STEP_BACK).any():
        return "its header stamps jump back"
    if span > 0 and not 1 / _MAX_SPEED_RATIO < np.ptp(header) / span < _MAX_SPEED_RATIO:
        return "its header stamps leap, or do not count seconds"
    return ""


def _anchors(received: Floats, header: Floats) -> _Anchors:
    rows = np.flatnonzero(~np.isnan(header))
    rows = rows[np.argsort(received[rows], kind="stable")]
    stretch = min(max(len(rows) // 8, 1), _ROWS_PER_ANCHOR)
    stretches = rows[: len(rows) // stretch * stretch].reshape(-1, stretch)
    quickest = (received - header)[stretches].argmin(axis=1)
    chosen = stretches[np.arange(len(stretches)), quickest]
    every = _Anchors(received[chosen], header[chosen])
    # Messages held up by a stalled link arrive in a burst, and say nothing about the clocks.
    in_burst = np.diff(every.header) > _BURST_SPEED * every.speed() * np.diff(every.received)
    chosen = chosen[np.append(~in_burst, True)]
    return _Anchors(received[chosen], header[chosen])


def _agree(anchors: _Anchors, reference: _Anchors) -> bool:
    apart = np.abs(reference.header_time(anchors.received) - anchors.header)
    return bool(np.percentile(apart, 90) <= MAX_LAG * max(reference.speed(), 1))


def _relation(reference: str, anchors: _Anchors) -> str:
    lag = float(np.median(anchors.received - anchors.header))
    if anchors.is_recorder_clock():
        return f"{reference} arrives {abs(lag) * 1000:.1f} ms after its header stamps"
    side = "behind" if lag > 0 else "ahead of"
    pace = f" and {anchors.speed():.2f} times as fast" if abs(anchors.speed() - 1) > 0.01 else ""
    return f"the header clock of {reference} is {abs(lag):,.3f} s {side} the recorder's{pace}"
