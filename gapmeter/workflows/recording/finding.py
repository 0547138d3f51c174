"""From what the user calls a driver to one that is set up, and has touched nothing yet."""

import runpy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from gapmeter.errors import InputError, suggest
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.simulators.registry import engine_names, find_engine
from gapmeter.workflows.recording.simulated_driver import SimulatedDriver
from gapmeter.workflows.recording.trial import in_words

_BUILT_IN = {
    "unitree": "gapmeter.recordings.drivers.unitree:UnitreeDriver",
    "feetech": "gapmeter.recordings.drivers.feetech:FeetechDriver",
    "dynamixel": "gapmeter.recordings.drivers.dynamixel:DynamixelDriver",
}


def make_driver(
    driver: str | type[Driver],
    joints: Sequence[str],
    table: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Driver:
    """A class is only ever named by the caller: no file of data can make code run.

    `table` is [driver] of robot.toml. It describes the real robot, so an engine does not get it.
    """
    if isinstance(driver, str) and driver.lower() in engine_names():
        return SimulatedDriver(joints, options, find_engine(driver))
    kind = _named(_BUILT_IN.get(driver.lower(), driver)) if isinstance(driver, str) else driver
    if not (isinstance(kind, type) and issubclass(kind, Driver)):
        raise InputError("--driver", f"{driver} is no subclass of gapmeter.Driver", "Make it one")
    if missing := sorted(kind.__abstractmethods__):
        raise InputError("--driver", f"{kind.__name__} lacks {', '.join(missing)}", "Add them")
    with as_bad_input(kind.__name__, "Correct it, or its settings"):
        return kind(joints, {**table, **options})


@contextmanager
def as_bad_input(driver: str, cure: str) -> Iterator[None]:
    """For a driver's own code, before anything has moved."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"--driver {driver}", in_words(error), cure) from error


def _named(name: str) -> object:
    place, _, attribute = name.rpartition(":")
    if not place:
        cure = suggest(name, [*_BUILT_IN, *engine_names(), "FILE.py:CLASS"])
        raise InputError("--driver", f"there is none called {name!r}", cure)
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(place, "no such file", "Check the path")
    with as_bad_input(name, "Correct it, so that it can be loaded"):
        names = runpy.run_path(place) if place.endswith(".py") else vars(import_module(place))
    if attribute not in names:
        classes = [key for key, value in names.items() if isinstance(value, type)]
        raise InputError(place, f"has no class {attribute!r}", suggest(attribute, classes))
    return names[attribute]
