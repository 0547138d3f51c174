"""How long work reports its progress."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` runs from 0 to 1 within a stage. `loss` is the best on that stage's own data."""

    stage: str
    done: float
    loss: float | None = None


OnProgress = Callable[[Progress], None]
