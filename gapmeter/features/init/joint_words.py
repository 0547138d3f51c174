"""The words of joints' names, with each side and end of the body under one spelling."""

import re
from collections.abc import Sequence

from gapmeter.recordings.importing.column_words import name_words

Words = dict[str, tuple[str, ...]]
PLACES = ({"left", "right"}, {"front", "middle", "rear"}, {"upper", "lower"})
_SPELLINGS = {
    "left": "l",
    "right": "r",
    "front": "f fore",
    "middle": "mid",
    "rear": "h hind back",
    "front left": "fl lf",
    "front right": "fr rf",
    "middle left": "ml lm",
    "middle right": "mr rm",
    "rear left": "rl hl bl lh lb lr",
    "rear right": "rr hr br rh rb",
}
_SPELLED = {short: full.split() for full, own in _SPELLINGS.items() for short in own.split()}
# As in LHipYaw and leftknee.
_WORD_BREAKS = re.compile(r"(?<=[A-Z])(?=[A-Z][a-z])|(?i:(?<=left)|(?<=right)|(?=left|right))")


def joint_words(names: Sequence[str]) -> Words:
    split = {name: name_words(_WORD_BREAKS.sub(" ", name)) for name in names}
    known = {word for words in split.values() for word in words}

    def spelled(word: str) -> list[str]:
        is_twin = word[0] in "lr" and {f"l{word[1:]}", f"r{word[1:]}"} <= known  # lknee, rknee.
        return _SPELLED.get(word) or ([*_SPELLED[word[0]], word[1:]] if is_twin else [word])

    return {name: tuple(w for word in own for w in spelled(word)) for name, own in split.items()}
