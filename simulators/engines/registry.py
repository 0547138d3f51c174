"""Finds engines by their entry points, and keeps them open between jobs."""

import threading
import weakref
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.spelling import option
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.parameters.layout import ParameterLayout

GROUP = "gapmeter.simulators"
COMPILED = "compiled"
_BUILT_IN = ("mujoco", "pybullet", "dart", "physx", "warp", COMPILED)


def engine_names() -> list[str]:
    """Every registered engine: the built-in ones, then plug-ins by name."""
    names = entry_points(group=GROUP).names
    return [name for name in _BUILT_IN if name in names] + sorted(names.difference(_BUILT_IN))


@cache
def find_engine(name: str) -> type[Engine]:
    for entry in entry_points(group=GROUP):
        if entry.name.lower() == name.lower():
            try:
                engine: type[Engine] = entry.load()
            except ImportError as error:
                raise InputError(
                    option("sim", name),
                    f"cannot be loaded: {error}",
                    "Install the packages that this engine needs",
                ) from None
            return engine
    raise InputError(option("sim"), f"no engine called {name!r}", suggest(name, engine_names()))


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
