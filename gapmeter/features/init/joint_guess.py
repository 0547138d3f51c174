"""Matches the log's joints to the model's: by name where it can, and else by order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gapmeter.core.names import listing
from gapmeter.recordings.importing.column_words import name_words

Words = dict[str, tuple[str, ...]]
_PLACES = ({"left", "right"}, {"front", "middle", "rear"}, {"upper", "lower"})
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


@dataclass(frozen=True)
class JointMatch:
    """`joints` has the model's joint for each label, or "" for one that is left out."""

    joints: list[str]
    guesses: list[str]


def match_labels(labels: Sequence[str], model: Sequence[str] | None) -> JointMatch:
    if model is None:
        made_up = [f"joint{label}" if label.isdigit() or not label else label for label in labels]
        guesses = ["the log names no joints, so these names are made up"] * (
            made_up != list(labels)
        )
        return JointMatch(made_up, guesses)
    matched: dict[str, str] = {}
    guesses, words = [], _joint_words(labels) | _joint_words(model)
    for is_sure, fits in ((True, _is_same), (False, partial(_is_alike, words))):
        # Before alike names, which would pair left_1 with left_joint1 in a log that counts from 0.
        if not is_sure and (in_limbs := _by_limb(labels, model, matched, words)):
            matched |= in_limbs
            guesses.append("within each limb, the log's numbers follow the model's order of joints")
        for label in labels:
            free = [joint for joint in model if joint not in matched.values()]
            found = [joint for joint in free if label not in matched and fits(label, joint)]
            fitting = [x for x in labels if x not in matched and found and fits(x, found[0])]
            if len(found) == len(fitting) == 1:
                matched[label] = found[0]
                guesses += [] if is_sure else [f"{label} is {found[0]}, as their names are alike"]
    left = [label for label in labels if label not in matched]
    if all(label.isdigit() or not label for label in labels):
        free = [joint for joint in model if joint not in matched.values()]
        in_order, which = dict(zip(left, free, strict=False)), "the log's joints"
    else:
        in_order = _by_order(labels, model, matched, words)
        which = listing((label for label in left if label in in_order), 12)
    if in_order:
        matched |= in_order
        guesses.append(
            f"{which} are in the model's own order, as no names match. Check it: drivers often "
            "order joints and legs their own way"
        )
    if dropped := [label for label in labels if label not in matched]:
        guesses.append(f'no joint of the model fits {listing(dropped, 8)}; "" leaves it out')
    return JointMatch([matched.get(label, "") for label in labels], guesses)


def _joint_words(names: Sequence[str]) -> Words:
    """The words of each name, with each side and end of the body under one spelling."""
    split = {name: name_words(_WORD_BREAKS.sub(" ", name)) for name in names}
    known = {word for words in split.values() for word in words}

    def spelled(word: str) -> list[str]:
        is_twin = word[0] in "lr" and {f"l{word[1:]}", f"r{word[1:]}"} <= known  # lknee, rknee.
        return _SPELLED.get(word) or ([*_SPELLED[word[0]], word[1:]] if is_twin else [word])

    return {name: tuple(w for word in own for w in spelled(word)) for name, own in split.items()}


def _by_limb(
    labels: Sequence[str], model: Sequence[str], taken: dict[str, str], words: Words
) -> dict[str, str]:
    """For labels such as fr_0 to fr_2, where just as many joints have that word in their names."""
    limbs: dict[frozenset[str], dict[int, str]] = defaultdict(dict)
    for label in labels:
        *rest, number = words[label] or [""]
        if rest and number.isdigit() and label not in taken:
            limbs[frozenset(rest)][int(number)] = label
    matched: dict[str, str] = {}
    for limb, numbered in limbs.items():
        free = (joint for joint in model if joint not in (taken | matched).values())
        joints = [joint for joint in free if limb.issubset(words[joint])]
        has_own_numbers = all(
            sum(_is_alike(words, x, j) for j in joints) == 1 for x in numbered.values()
        )
        if len(joints) == len(numbered) and not has_own_numbers:
            matched |= zip((numbered[n] for n in sorted(numbered)), joints, strict=True)
    return matched


def _by_order(
    labels: Sequence[str], model: Sequence[str], taken: dict[str, str], words: Words
) -> dict[str, str]:
    """Within groups of one size: of the same words if there are such, and else of one place."""
    logged, modelled = (
        {word for name in names for word in words[name]} for names in (labels, model)
    )
    shared = {word for word in logged & modelled if not word.isdigit()}
    places = {word for pair in _PLACES if logged & pair and modelled & pair for word in pair}
    matched: dict[str, str] = {}
    for telling in (shared | places, places):
        known = taken | matched
        groups: dict[frozenset[str], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (names, used) in enumerate(((labels, set(known)), (model, set(known.values())))):
            for name in (name for name in names if name not in used):
                groups[frozenset(telling.intersection(words[name]))][side].append(name)
        for own, joints in groups.values():
            if len(own) == len(joints):
                matched |= zip(own, joints, strict=True)
    return matched


def _is_same(label: str, joint: str) -> bool:
    return label.casefold() == joint.casefold()


def _is_alike(words: Words, label: str, joint: str) -> bool:
    first, second = set(words[label]), set(words[joint])
    return bool(first and second) and not label.isdigit() and (first <= second or second <= first)
