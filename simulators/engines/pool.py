"""Engines that stay open between jobs."""

import threading
import weakref
from typing import Any

from gapmeter.simulators.engine import Engine
from gapmeter.simulators.parameters.layout import ParameterLayout


class EnginePool:
    """Each thread of each process opens its own engines. The pool pickles without them."""

    def __init__(self, layout: ParameterLayout) -> None:
        self.layout = layout
        self._engines: dict[tuple[int, type[Engine]], Engine] = {}
        # A cluster's worker outlives the job, and only drops its copy.
        self.close = weakref.finalize(self, _close_all, self._engines)

    def opened(self, engine: type[Engine]) -> Engine:
        key = threading.get_ident(), engine
        if key not in self._engines:
            self._engines[key] = engine(self.layout.mechanism, self.layout.motor)
        return self._engines[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return EnginePool, (self.layout,)


def _close_all(engines: dict[Any, Engine]) -> None:
    while engines:
        engines.popitem()[1].close()
