"""Plants wiring mistakes in a recording. The tests and a benchmark share these."""

from dataclasses import replace

import numpy as np

from gapmeter import Channel


def joints(run):
    return [name.removesuffix(".position") for name in run.channels if name.endswith(".position")]


def changed(run, joint, change, *quantities):
    """`change` takes a channel's values and its seconds from the start."""
    channels = dict(run.channels)
    for name in (f"{joint}.{quantity}" for quantity in quantities or ["position"]):
        if name in channels:
            time = channels[name].time
            channels[name] = Channel(time, change(channels[name].values.copy(), time - time[0]))
    return replace(run, channels=channels)


def swapped(run, first, second, *quantities):
    channels = dict(run.channels)
    for quantity in quantities or ["position"]:
        a, b = f"{first}.{quantity}", f"{second}.{quantity}"
        if a in channels:
            channels[a], channels[b] = channels[b], channels[a]
    return replace(run, channels=channels)


def restamped(run, factor):
    channels = {name: Channel(c.time * factor, c.values) for name, c in run.channels.items()}
    return replace(run, channels=channels)


def without_rows(run, start, end):
    def cut(channel):
        kept = (channel.time < start) | (channel.time > end)
        return Channel(channel.time[kept], channel.values[kept])

    return replace(run, channels={name: cut(channel) for name, channel in run.channels.items()})


def late(seconds):
    return lambda values, time: np.interp(time - seconds, time, values)


def frozen(start, end=np.inf):
    def freeze(values, time):
        values[(time >= start) & (time <= end)] = np.interp(start, time, values)
        return values

    return freeze


def clipped(values, time):
    return np.minimum(values, values.min() + 0.6 * np.ptp(values))


def capped(values, time):
    ceiling = np.quantile(np.abs(values), 0.85)
    return np.clip(values, -ceiling, ceiling)


MEASURED = ("position", "velocity", "effort")
ANGLES = ("position", "target")
# Each fault's kind, its change, and the quantities that it is planted in.
ONE_JOINT = {
    "position negated": ("sign", lambda v, t: -v, ("position",)),
    "all measurements negated": ("sign", lambda v, t: -v, MEASURED),
    "velocity negated": ("sign", lambda v, t: -v, ("velocity",)),
    "position in degrees": ("units", lambda v, t: np.degrees(v), ("position",)),
    "target in degrees": ("units", lambda v, t: np.degrees(v), ("target",)),
    "both in degrees": ("units", lambda v, t: np.degrees(v), ANGLES),
    "velocity in degrees": ("units", lambda v, t: np.degrees(v), ("velocity",)),
    "position + 0.3 rad": ("offset", lambda v, t: v + 0.3, ("position",)),
    "both + 1.57 rad": ("offset", lambda v, t: v + 1.57, ANGLES),
    "100 ms late": ("delay", late(0.1), MEASURED),
    "position 200 ms late": ("delay", late(0.2), ("position",)),
    "frozen throughout": ("stuck", frozen(0), MEASURED),
    "frozen after 10 s": ("stuck", frozen(10), MEASURED),
    "position clipped": ("saturated", clipped, ("position",)),
    "effort clipped": ("saturated", capped, ("effort",)),
}
