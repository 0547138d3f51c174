"""Engines, found by their entry points in the group `gapmeter.simulators`."""

from importlib.metadata import entry_points

from gapmeter.errors import InputError, suggest
from gapmeter.simulators.simulator import Simulator

GROUP = "gapmeter.simulators"


def engine_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def find_engine(name: str) -> type[Simulator]:
    for entry in entry_points(group=GROUP, name=name.lower()):
        engine: type[Simulator] = entry.load()
        return engine
    raise InputError("--sim", f"no engine called {name!r}", suggest(name, engine_names()))
