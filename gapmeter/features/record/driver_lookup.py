"""Makes a driver from its name or class. It is not opened here."""

from collections.abc import Mapping, Sequence
from typing import Any

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.spelling import option
from gapmeter.core.user_code import as_bad_input, load_named
from gapmeter.features.record.simulated_driver import SimulatedDriver
from gapmeter.recordings.drivers.driver import Driver
from gapmeter.simulators.engines.registry import engine_names, find_engine

_BUILT_IN = {
    "unitree": "gapmeter.recordings.drivers.unitree.driver:UnitreeDriver",
    "feetech": "gapmeter.recordings.drivers.servo_bus.feetech:FeetechDriver",
    "dynamixel": "gapmeter.recordings.drivers.servo_bus.dynamixel:DynamixelDriver",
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
        raise InputError(
            option("driver"), f"{driver} is no subclass of gapmeter.Driver", "Make it one"
        )
    if missing := sorted(kind.__abstractmethods__):
        raise InputError(
            option("driver"), f"{kind.__name__} lacks {', '.join(missing)}", "Add them"
        )
    with as_bad_input(option("driver", kind.__name__), "Correct it, or its settings"):
        return kind(joints, {**table, **options})


def _named(name: str) -> object:
    if ":" not in name[1:]:
        cure = suggest(name, [*_BUILT_IN, *engine_names(), "FILE.py:CLASS"])
        raise InputError(option("driver"), f"there is none called {name!r}", cure)
    return load_named(name, option("driver"))
