"""Parts the train runs, so that each part can judge networks that were trained on the others."""

from collections.abc import Sequence

import numpy as np

from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment, cut
from gapmeter.sysid.windows import all_blocks, shortest_window, subsample

_FOLDS = 3
_MIN_BLOCKS = 12


def folds_of(replayer: Replayer, random: np.random.Generator) -> list[list[Segment]]:
    """Whole runs if there are several, else thirds of the one run. None if that is too short."""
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
    covered: dict[int, list[range]] = {}
    for whole in wholes:
        covered.setdefault(whole.run, []).append(whole.rows)
    return [
        part
        for part in parts
        if all(
            any(row in rows for rows in covered.get(part.run, ()))
            for row in (part.rows[0], part.rows[-1])
        )
    ]
