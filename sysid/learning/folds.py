"""Parts the train runs, so that each part can judge networks that were trained on the others."""

from collections.abc import Sequence

import numpy as np

from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.sysid.windows import all_blocks, shortest_window, subsample

_FOLDS = 3
_MIN_BLOCKS = 12


def folds_of(replayer: Replayer, random: np.random.Generator) -> list[list[Segment]]:
    """Whole runs if there are several, else thirds of the one run. Empty if that is too short."""
    segments, runs = replayer.segments, len(replayer.runs)
    if runs > 1:
        fold_of = random.permutation(runs) % _FOLDS
        return [[s for s in segments if fold_of[s.run] == f] for f in range(min(runs, _FOLDS))]
    if len(segments) < _FOLDS:
        # A little over a third, so that no sliver is left at the end.
        length = 1.05 * sum(part.duration for part in segments) / _FOLDS
        if length < shortest_window(replayer):
            return []
        segments = _within(cut(replayer.runs, replayer.mechanism, length), segments)
    if len(segments) < 2:
        return []
    places = np.array_split(np.arange(len(segments)), min(len(segments), _FOLDS))
    return [[segments[place] for place in own] for own in places]


def share_of(replayer: Replayer, segments: Sequence[Segment], share: float) -> Sequence[Segment]:
    """Blocks that make up about that share of these segments, or all of them."""
    if share >= 1 or not (blocks := _within(all_blocks(replayer), segments)):
        return segments
    return subsample(replayer, blocks, max(round(share * len(blocks)), _MIN_BLOCKS))


def _within(parts: Sequence[Segment], wholes: Sequence[Segment]) -> list[Segment]:
    """The parts whose first and last rows are in some of the wholes."""
    covered = {whole.run: np.zeros(whole.rows.stop, bool) for whole in sorted(wholes, key=_end)}
    for whole in wholes:
        covered[whole.run][whole.rows.start : whole.rows.stop] = True

    def is_covered(part: Segment) -> bool:
        rows = covered.get(part.run, ())
        return _end(part) <= len(rows) and bool(rows[part.rows[0]] and rows[part.rows[-1]])

    return list(filter(is_covered, parts))


def _end(segment: Segment) -> int:
    return segment.rows.stop
