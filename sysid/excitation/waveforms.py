"""Signals between −1 and 1, (rows, joints), that begin and end at zero."""

from collections.abc import Callable

import numpy as np

from gapmeter.core.arrays import Floats

_SLOWEST_SHARE = 0.03
_FADE_SECONDS, _MAX_FADE_SHARE = 0.5, 0.05
_TONES, _SHARPEST = 8, 12.0
_HOLD_SECONDS = (0.4, 1.0)
# In turns. Successive joints are this far apart in phase, so that no two move alike.
_GOLDEN = (3 - np.sqrt(5)) / 2

Waveform = Callable[[Floats, int, float, np.random.Generator], Floats]


def sweep(time: Floats, frequency: Floats, shape: Floats | float = 0.0) -> Floats:
    """At (rows, joints) frequencies in Hz. A `shape` of −1 is a triangle, 0 a sine, 1 a square."""
    turns = np.cumsum(frequency, axis=0) * time[1] + _GOLDEN * np.arange(frequency.shape[1])
    sine = np.sin(2 * np.pi * turns)
    bend, gain = np.clip(-shape, 1e-6, 1), np.maximum(_SHARPEST * np.maximum(shape, 0) ** 2, 1e-6)
    wave = np.tanh(gain * np.arcsin(bend * sine) / np.arcsin(bend)) / np.tanh(gain)
    return _faded(time, wave)


def lowest_frequency(top: float) -> float:
    return _SLOWEST_SHARE * top


def chirp(time: Floats, joints: int, top: float, _: np.random.Generator) -> Floats:
    return sweep(
        time, np.linspace(lowest_frequency(top), top, len(time))[:, None].repeat(joints, axis=1)
    )


def multisine(time: Floats, joints: int, top: float, random: np.random.Generator) -> Floats:
    """Each joint has tones of its own, weaker as they rise."""
    signal = np.zeros((len(time), joints))
    for tone in np.geomspace(2 * lowest_frequency(top), top, _TONES):
        frequency, phase = tone * random.uniform(0.85, 1, joints), random.random(joints)
        signal += np.sin(2 * np.pi * (time[:, None] * frequency + phase)) / np.sqrt(tone)
    return _faded(time, signal / np.abs(signal).max(axis=0))


def steps(time: Floats, joints: int, _: float, random: np.random.Generator) -> Floats:
    """Levels on alternate sides, each held for its own time."""
    count, signal = int(time[-1] / _HOLD_SECONDS[0]) + 2, np.zeros((len(time), joints))
    end = time[-1] - min(_HOLD_SECONDS[0], _MAX_FADE_SHARE * time[-1])
    for column in signal.T:
        levels = random.uniform(0.2, 1, count) * (-1) ** np.arange(count) * random.choice([-1, 1])
        starts = np.cumsum(random.uniform(*_HOLD_SECONDS, count)) - _HOLD_SECONDS[0] / 2
        starts = starts[starts < end - _HOLD_SECONDS[0] / 2]  # A later one would be a mere blip.
        column[:] = np.r_[0, levels][np.searchsorted(starts, time)]
    signal[time > end] = 0
    return signal


WAVEFORMS: dict[str, Waveform] = {"chirp": chirp, "multisine": multisine, "steps": steps}


def _faded(time: Floats, signal: Floats) -> Floats:
    span = min(_FADE_SECONDS, _MAX_FADE_SHARE * time[-1])
    share = np.clip(np.minimum(time, time[-1] - time) / span, 0, 1)
    faded: Floats = signal * (share**2 * (3 - 2 * share))[:, None]
    return faded
