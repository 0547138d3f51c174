"""Progress through a comparison, in which each engine has its turn."""

from collections.abc import Sequence
from dataclasses import dataclass

from gapmeter.core.progress import OnProgress, Progress


@dataclass(frozen=True, kw_only=True)
class EngineProgress(Progress):
    """`span` is the part of the whole comparison that this engine's turn takes, within 0 to 1."""

    simulator: str
    span: tuple[float, float]


def in_turn(
    report: OnProgress, name: str, names: Sequence[str], phase: tuple[float, float]
) -> OnProgress:
    """For one engine's turn in a phase that all `names` share equally."""
    width = (phase[1] - phase[0]) / len(names)
    first = phase[0] + width * names.index(name)
    span = first, first + width
    return lambda now: report(
        EngineProgress(now.stage, now.done, now.loss, simulator=name, span=span)
    )
