"""Turns the public functions' arguments into robots, runs, parameters and options."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike, is_folder
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.recordings.formats import BY_SUFFIX, is_log_folder
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import Runs, read_runs
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.model.robot import Robot, read_bare_mapping, read_robot
from gapmeter.simulators.parameters.file import read_parameters
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice, read_choices
from gapmeter.sysid.results import Fit

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Globs = str | Iterable[str]
Values = PathLike | Parameters | Fit | Mapping[str, float]
Options = TypeVar("Options", bound="DataclassInstance")


def load_robot(
    robot: PathLike | Robot, *, base: str | None = None, motor: MotorModel | None = None
) -> Robot:
    """Read a robot.toml, URDF or MJCF file. `base` and `motor` override what the file says."""
    if not isinstance(robot, Robot):
        if Path(robot).suffix.lower() in BY_SUFFIX or is_log_folder(Path(robot)):
            cure = "Name the robot.toml, URDF or MJCF first, and then the runs"
            raise InputError(robot, "is a log, where the robot belongs", cure)
        return read_robot(Path(robot), motor, base)
    if motor is not None:
        return read_robot(Path(robot.source), motor, base or robot.base)
    return robot.with_base(base)


def load_runs(runs: Runs, *, robot: PathLike | Robot | None = None) -> list[Recording]:
    """Read recordings, logs or folders of them. Logs go through the robot's mapping, if given."""
    return read_runs(runs, mapping_of(robot)[0])


def mapping_of(robot: PathLike | Robot | None) -> tuple[LogMapping, Robot | None]:
    """The log mapping, and the robot unless there is none or its file names no model."""
    if robot is None:
        return LogMapping(), None
    if not isinstance(robot, Robot) and (bare := read_bare_mapping(Path(robot))):
        return bare, None
    loaded = load_robot(robot)
    return loaded.mapping, loaded


def as_globs(globs: Globs) -> tuple[str, ...]:
    return (globs,) if isinstance(globs, str) else tuple(globs)


def as_parameters(params: Values | None) -> Parameters:
    if params is None:
        return Parameters()
    if isinstance(params, Fit):
        return params.params
    if isinstance(params, Mapping):
        return Parameters(dict(params))
    if isinstance(params, Parameters):
        return params
    return read_parameters(Path(params, "params.toml") if is_folder(Path(params)) else Path(params))


def as_choices(free: Globs, space: PathLike | None, fix: Globs) -> tuple[Choice, ...]:
    return (
        *(Choice(pattern, pools=False) for pattern in as_globs(free)),
        *(() if space is None else read_choices(Path(space))),
        *(Choice(pattern, option("fix"), fixed=True) for pattern in as_globs(fix)),
    )


def or_silent(progress: OnProgress | None) -> OnProgress:
    return progress or (lambda _: None)


def on_share(
    progress: OnProgress | None, stage: str, part: int = 0, parts: int = 1
) -> Callable[[float], None]:
    """A callback for the completed share of a stage, or of one of its equal parts."""
    return lambda share: or_silent(progress)(Progress(stage, (part + share) / parts))


def options_from(kind: type[Options], arguments: Mapping[str, Any], **others: Any) -> Options:
    """Fill a dataclass of options from a public function's `locals()`, by the fields' names.

    The public functions take flat keywords, and everything below them takes these dataclasses.
    A field that the function has no argument for keeps its default, unless it is in `others`.
    """
    given = {field.name: arguments[field.name] for field in fields(kind) if field.name in arguments}
    globs = {
        name: as_globs(given[name]) for name in given.keys() & {"joints", "free", "frames", "hung"}
    }
    return kind(**given | globs | others)


def load_robot_with_base(robot: PathLike | Robot, base: str | None) -> Robot:
    """For moving a real robot, where it must be stated whether a floating base is held."""
    loaded = load_robot(robot, base=base)
    if loaded.base is None and loaded.mechanism.free_links:
        problem = f"link {loaded.mechanism.free_links[0]} has a free joint"
        fixed, free = option("base", "fixed"), option("base", "free")
        cure = f"If it will be hung or clamped, pass {fixed}; if it will stand, {free}"
        raise InputError(loaded.source, problem, cure)
    return loaded


def load_one_run(run: PathLike | Recording, robot: Robot) -> Recording:
    runs = load_runs(run, robot=robot)
    if len(runs) > 1:
        raise InputError(run, f"holds {len(runs)} runs", "Name one")
    return runs[0]
