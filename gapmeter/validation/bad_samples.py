"""Measurements that a check has shown to be wrong, and a run without them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.core.spelling import option
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Channel, Recording

THROUGHOUT = ((-np.inf, np.inf),)


@dataclass(frozen=True)
class BadSamples(Finding):
    """Its channels are wrong after the first stamp of each span, up to and with the second."""

    spans: tuple[tuple[float, float], ...] = field(default=(), repr=False, metadata={"json": False})


def leave_out() -> str:
    """The cure for a stretch that no replay can use."""
    return f"leave that part out with {option('start')} and {option('end')}"


def without_bad_samples(run: Recording, findings: Iterable[Finding]) -> Recording:
    channels, names = dict(run.channels), {name.casefold(): name for name in run.channels}
    for finding in (item for item in findings if isinstance(item, BadSamples) and item.spans):
        ends = np.ravel(finding.spans)
        for name in channels.keys() & {names.get(own.casefold(), "") for own in finding.channels}:
            channel = channels[name]
            if (is_sound := np.searchsorted(ends, channel.time) % 2 == 0).any():
                channels[name] = Channel(
                    channel.time[is_sound], channel.values[is_sound], channel.unit
                )
            else:
                del channels[name]
    return replace(run, channels=channels)
