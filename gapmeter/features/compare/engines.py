"""The engines that take part in a comparison, and the reasons of those that cannot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gapmeter.core.errors import ClusterError, InputError, suggest
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.simulators.engines.registry import COMPILED, engine_names

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class EngineProgress(Progress):
    """`span` is the part of the whole comparison that this engine's turn takes, within 0 to 1."""

    simulator: str
    span: tuple[float, float]


class EngineSet:
    """By default, every registered engine but the compiled one, which mirrors MuJoCo."""

    def __init__(self, names: Sequence[str]) -> None:
        known = {name.lower(): name for name in engine_names()}
        for name in names:
            if name.lower() not in known:
                raise InputError(option("sim"), f"no engine called {name!r}", suggest(name, known))
        names = names or [name for name in known if name != COMPILED]
        self.names = [known[name] for name in dict.fromkeys(map(str.lower, names))]
        self.skipped: dict[str, str] = {}

    def each(self, work: Callable[[str], Result]) -> dict[str, Result]:
        """Skip an engine that refuses the work from now on. If all do, the input is at fault."""
        results, refusals = {}, {}
        for name in self.names:
            try:
                results[name] = work(name)
            except ClusterError:
                raise
            except InputError as error:
                refusals[name] = error
        if not results:
            raise next(iter(refusals.values()))
        self.names = list(results)
        self.skipped |= {name: str(error) for name, error in refusals.items()}
        return results

    def progress(self, report: OnProgress, name: str, phase: tuple[float, float]) -> OnProgress:
        """A callback for one engine's turn in a phase that all the engines share equally."""
        width = (phase[1] - phase[0]) / len(self.names)
        first = phase[0] + width * self.names.index(name)
        span = first, first + width
        return lambda now: report(
            EngineProgress(now.stage, now.done, now.loss, simulator=name, span=span)
        )
