"""The exception that users' input can raise."""

import difflib
from collections.abc import Iterable

from gapmeter.core.names import listing


class InputError(Exception):
    """Bad input: where it is, what is wrong, and what to do about it."""

    def __init__(self, where: object, problem: str, cure: str) -> None:
        self.where = str(where)
        self.problem = problem
        self.cure = cure
        super().__init__(self.where, problem, cure)

    def __str__(self) -> str:
        cure = self.cure if self.cure.endswith("?") else f"{self.cure}."
        return f"{self.where}: {self.problem.rstrip('.')}. {cure}"


class ClusterError(InputError):
    """The cluster is at fault, so no other engine or value would fare better."""


class MissingExtraError(InputError):
    """An optional package is not installed."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The cure for an unknown name: its closest match, or else the valid names."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Use one of: {listing(by_folded.values(), most=12)}"
