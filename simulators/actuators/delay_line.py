"""The history of commands from which the law's delay stage reads."""

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import Commands, delayed


def history_steps(delay: Floats, timestep: float) -> int:
    """How many steps of earlier commands these delays reach back to."""
    return int(delay.max(initial=0) / timestep) + 1


class DelayLine:
    """Delays every field of the commands alike, by (lanes, joints) seconds."""

    def __init__(self, delay: Floats, timestep: float, earlier: Commands) -> None:
        self._fraction, whole = np.modf(delay / timestep)
        self._whole = whole.astype(np.intp)
        self._depth = history_steps(delay, timestep)
        # Before the earliest command that is known, that command stood.
        rows = np.maximum(np.arange(-self._depth, 0) + len(earlier.target), 0)
        self._history = [field[rows] for field in earlier]

    def pass_through(self, commands: Commands) -> Commands:
        steps, cells = len(commands.target), self._whole.size
        source_step = self._depth + np.arange(steps)[:, None, None] - self._whole
        newer = source_step * cells + np.arange(cells).reshape(self._whole.shape)
        late = []
        for index, field in enumerate(commands):
            buffer = np.concatenate([self._history[index], field])
            self._history[index] = buffer[steps:]
            if (buffer == buffer[0]).all():  # Gains seldom change.
                late.append(field)
            else:
                late.append(delayed(buffer.take(newer), buffer.take(newer - cells), self._fraction))
        return Commands(*late)
