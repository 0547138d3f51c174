"""What `init_policy` returns."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PolicyDraft:
    """`guesses` are what its sources do not state, and `notes` what keeps it from running."""

    file: Path
    text: str
    guesses: tuple[str, ...]
    notes: tuple[str, ...]
