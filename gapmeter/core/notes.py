"""A note on a result: a sentence for people, with a kind and fields for code."""

from typing import Any, Self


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
