"""Engines, found by their entry points in the group `gapmeter.simulators`."""

from functools import cache
from importlib.metadata import entry_points

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.spelling import option
from gapmeter.simulators.engine import Engine

GROUP = "gapmeter.simulators"
COMPILED = "compiled"
_BUILT_IN = ("mujoco", "pybullet", "dart", COMPILED)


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
