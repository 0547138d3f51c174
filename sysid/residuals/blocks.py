"""Long stretches of the runs, whose errors are independent as those of single rows are not."""

import numpy as np

from gapmeter.core.arrays import Ints
from gapmeter.playback.replayer import Replayer

_SECONDS = 4.0
_MIN_BLOCKS, _MAX_BLOCKS = 12, 80


class Blocks:
    """Each run is cut into equal blocks. With very many runs, several share a block."""

    def __init__(self, replayer: Replayer) -> None:
        self._times = [run.track.time for run in replayer.runs]
        reached = np.zeros(len(self._times))
        for segment in replayer.segments:
            end = segment.start + segment.duration - self._times[segment.run][0]
            reached[segment.run] = max(reached[segment.run], end)
        length = max(min(_SECONDS, reached.sum() / _MIN_BLOCKS), reached.sum() / _MAX_BLOCKS)
        self._counts = np.maximum(np.round(reached / length), 1).astype(int)
        self._lengths = reached / self._counts
        self._firsts = np.cumsum(self._counts) - self._counts
        self.count = min(int(self._counts.sum()), 2 * _MAX_BLOCKS)
        self.runs = np.repeat(np.arange(len(self._times)), self._counts)[: self.count]

    def of_rows(self, run: int, rows: range) -> Ints:
        time = self._times[run]
        elapsed = time[rows.start : rows.stop : rows.step] - time[0]
        within = np.minimum(elapsed // self._lengths[run], self._counts[run] - 1).astype(np.intp)
        blocks: Ints = (self._firsts[run] + within) % self.count
        return blocks
