"""`inspect`: summarises runs and checks them."""

from gapmeter.core.files import PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.features.inputs import mapping_of, on_share
from gapmeter.features.inspect.result import Inspection, inspect_runs
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs, read_runs
from gapmeter.simulators.model.robot import Robot


def inspect(
    runs: Runs,
    *,
    robot: PathLike | Robot | None = None,
    start: float | None = None,
    end: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    progress: OnProgress | None = None,
) -> Inspection:
    """Summarise runs and look for wiring mistakes in them. Arguments are as for `gap`."""
    options = ReplayOptions(start=start, end=end, kp=kp, kd=kd)
    mapping, loaded = mapping_of(robot)
    return inspect_runs(read_runs(runs, mapping, on_share(progress, "read")), loaded, options)
