"""Columns whose cells name something, such as a row's episode or joint."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from gapmeter.core.arrays import Floats, Ints

_NUMBER = "[_ -]?(?:index|idx|ids?|number|num|no|nr|name)"
_GROUP = r"(?:.*[./])?"
EPISODE = re.compile(
    rf"{_GROUP}(?:(?:episode|trial|rollout|run)(?:{_NUMBER})?|(?:ep|traj|trajectory|demo){_NUMBER})",
    re.IGNORECASE,
)
# As reinforcement learning marks an episode's first row, or its last.
FIRST_ROW = re.compile(rf"{_GROUP}(?:is_first|episode_starts?)", re.IGNORECASE)
LAST_ROW = re.compile(
    rf"{_GROUP}(?:is_last|dones?|terminals?|timeouts|terminated|truncated)", re.IGNORECASE
)
# `joint` beside `position`, or `field.name0` beside `field.position0`.
JOINT = re.compile(
    rf"(?P<group>{_GROUP})(?:(?:joint|motor|servo|actuator|dof)(?:{_NUMBER}s?)?|names?)"
    r"(?P<slot>[_./]?\d{1,4}|\[\d{1,4}\])?",
    re.IGNORECASE,
)
_FACT = re.compile(
    r"simulated|condition\..*|run\.(?:outcome|aborted|mapped|details)", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Labels:
    """For each row, the place of its label among `values`, or -1 if it has none."""

    codes: Ints
    values: Sequence[str | float]

    def name(self, code: int) -> str:
        value = self.values[code]
        return value if isinstance(value, str) else f"{value:.15g}"

    def rows_by_code(self) -> dict[int, Ints]:
        """In the order in which they first occur."""
        order = np.argsort(self.codes, kind="stable")
        parts = np.split(order, 1 + np.flatnonzero(np.diff(self.codes[order])))
        parts = sorted((rows for rows in parts if len(rows)), key=lambda rows: rows[0])
        return {int(self.codes[rows[0]]): rows for rows in parts if self.codes[rows[0]] >= 0}


def is_fact(column: str) -> bool:
    """Whether a column of the plain layout holds one value for the whole run."""
    return bool(_FACT.fullmatch(column))


def may_label(column: str) -> bool:
    """Whether a reader should keep the text of a column with this name."""
    return any(rule.fullmatch(column) for rule in (EPISODE, FIRST_ROW, LAST_ROW, JOINT, _FACT))


def of_numbers(numbers: Floats) -> Labels:
    present = np.isfinite(numbers.ravel())
    values, places = np.unique(numbers.ravel()[present], return_inverse=True)
    codes = np.full(len(present), -1)
    codes[present] = places
    return Labels(codes, values.tolist())


def folded(labels: Labels) -> Labels:
    """Texts that differ only in letter case or in their Unicode form are one, as first spelled."""
    keys = [normalize("NFKC", v).casefold() if isinstance(v, str) else v for v in labels.values]
    firsts = {key: code for code, key in reversed(list(enumerate(keys)))}
    kept = {code: place for place, code in enumerate(sorted(firsts.values()))}
    places = np.array([*(kept[firsts[key]] for key in keys), -1])
    return Labels(places[labels.codes], [labels.values[code] for code in kept])


def of_texts(texts: Iterable[str]) -> Labels:
    places = {"": -1}
    codes = np.fromiter((places.setdefault(text, len(places) - 1) for text in texts), np.intp)
    return folded(Labels(codes, [*places][1:]))
