"""Measure the gap between a robot and its simulator, and fit the simulator to close it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gapmeter.api import (
        apply_parameters,
        compare,
        excite,
        export,
        fit,
        gap,
        get_dataset,
        import_runs,
        init,
        inspect,
        load_robot,
        load_runs,
        record,
        replay,
        save_run,
        write_report,
    )
    from gapmeter.errors import InputError
    from gapmeter.metrics.results import Gap
    from gapmeter.recordings.drivers.driver import Command, Driver, DriverFault, Reading
    from gapmeter.recordings.findings import Finding
    from gapmeter.recordings.recording import Channel, Recording
    from gapmeter.simulators.actuators.motors import MotorModel, MotorParameter
    from gapmeter.simulators.engine import Bodies, Loaded
    from gapmeter.simulators.mechanism import Mechanism
    from gapmeter.simulators.parameters import Parameters
    from gapmeter.simulators.robot import Robot
    from gapmeter.simulators.simulator import Simulator
    from gapmeter.sysid.results import Fit
    from gapmeter.workflows.comparing.results import Comparison
    from gapmeter.workflows.exciting import Excitation
    from gapmeter.workflows.exporting import Export
    from gapmeter.workflows.inspecting import Inspection
    from gapmeter.workflows.recording.session import Recorded

__all__ = [
    "Bodies",
    "Channel",
    "Command",
    "Comparison",
    "Driver",
    "DriverFault",
    "Excitation",
    "Export",
    "Finding",
    "Fit",
    "Gap",
    "InputError",
    "Inspection",
    "Loaded",
    "Mechanism",
    "MotorModel",
    "MotorParameter",
    "Parameters",
    "Reading",
    "Recorded",
    "Recording",
    "Robot",
    "Simulator",
    "apply_parameters",
    "compare",
    "excite",
    "export",
    "fit",
    "gap",
    "get_dataset",
    "import_runs",
    "init",
    "inspect",
    "load_robot",
    "load_runs",
    "record",
    "replay",
    "save_run",
    "write_report",
]

_CLASS_HOMES = {
    "Bodies": "simulators.engine",
    "Channel": "recordings.recording",
    "Command": "recordings.drivers.driver",
    "Comparison": "workflows.comparing.results",
    "Driver": "recordings.drivers.driver",
    "DriverFault": "recordings.drivers.driver",
    "Excitation": "workflows.exciting",
    "Export": "workflows.exporting",
    "Finding": "recordings.findings",
    "Fit": "sysid.results",
    "Gap": "metrics.results",
    "InputError": "errors",
    "Inspection": "workflows.inspecting",
    "Loaded": "simulators.engine",
    "Mechanism": "simulators.mechanism",
    "MotorModel": "simulators.actuators.motors",
    "MotorParameter": "simulators.actuators.motors",
    "Parameters": "simulators.parameters",
    "Reading": "recordings.drivers.driver",
    "Recorded": "workflows.recording.session",
    "Recording": "recordings.recording",
    "Robot": "simulators.robot",
    "Simulator": "simulators.simulator",
}


def __getattr__(name: str) -> object:
    """Names load on first use, so that `gapmeter --help` does not wait for NumPy and MuJoCo."""
    if name not in __all__:
        raise AttributeError(f"module 'gapmeter' has no attribute {name!r}")
    return getattr(import_module(f"gapmeter.{_CLASS_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
