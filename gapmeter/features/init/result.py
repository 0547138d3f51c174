"""What `init` returns."""

from dataclasses import dataclass
from pathlib import Path

from gapmeter.recordings.findings import Finding


@dataclass(frozen=True)
class Draft:
    """`findings` are those of `inspect`, on the first few runs as the draft reads them."""

    file: Path
    text: str
    guesses: tuple[str, ...]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]
