"""A note on a result: a sentence for people, with a kind and fields for code."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self

from gapmeter.core.names import count, listing

_MAX_ALIKE = 3


class Note(str):
    """It is its sentence, so results, JSON and files hold it as they hold any text.

    A note that no code has to recognise may be a plain string.
    """

    kind: str
    fields: dict[str, Any]

    def __new__(cls, sentence: str, kind: str = "", **fields: Any) -> Self:
        note = super().__new__(cls, sentence)
        note.kind, note.fields = kind, fields
        return note


def kind_of(note: str) -> str:
    return note.kind if isinstance(note, Note) else ""


def reworded(note: str, sentence: str) -> str:
    return Note(sentence, note.kind, **note.fields) if isinstance(note, Note) else sentence


def notes_of_runs(runs: Sequence[tuple[str, Iterable[str]]]) -> list[str]:
    """Each note once, after the names of its runs.

    Many count as one if they differ only in numbers, or have the same field `topic`.
    """
    alike: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, notes in runs:
        for note in notes:
            # A stored recording keeps only its notes' sentences, so kinds cannot group them.
            topic = note.fields.get("topic") if isinstance(note, Note) else None
            alike[topic or re.sub(r"[\d.]+", "", note)][note].append(name)
    merged: list[str] = []
    for variants in alike.values():
        shown = list(variants.items())[: 1 if len(variants) > _MAX_ALIKE else None]
        others = sum(map(len, variants.values())) - sum(len(names) for _, names in shown)
        for note, names in shown:
            prefix = "" if len(names) == len(runs) > 1 else f"{listing(names, 3)}: "
            suffix = f"; likewise in {count(others, 'more run')}" if others else ""
            fields = (note.fields if isinstance(note, Note) else {}) | {"body": note + suffix}
            merged.append(Note(prefix + note + suffix, kind_of(note), **fields))
    return merged


def body_of(note: str) -> str:
    """Without the names of runs that `notes_of_runs` put before it."""
    return str(note.fields.get("body", note)) if isinstance(note, Note) else note
