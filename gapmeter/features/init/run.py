"""`init`: drafts a robot.toml."""

import os
from collections.abc import Iterable
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.features.init.draft import Draft, draft_robot
from gapmeter.features.inputs import load_robot
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.formats import BY_SUFFIX
from gapmeter.simulators.loading.repairs import Repairs
from gapmeter.simulators.model.robot import Robot, read_robot


def _loaded_or_repaired(model: PathLike, base: str | None) -> Robot:
    try:
        return load_robot(model, base=base)
    except InputError:
        if Path(model).suffix.lower() in BY_SUFFIX or Path(model).is_dir():
            raise
    return read_robot(Path(model), None, base, Repairs(repair_inertias=True))


def init(
    model: PathLike | None,
    runs: PathLike | Iterable[PathLike],
    *,
    out: PathLike = "robot.toml",
    overwrite: bool = False,
    rate: float | None = None,
    base: str | None = None,
    kp: float | None = None,
    kd: float | None = None,
) -> Draft:
    """Draft a robot.toml that maps the logs onto a URDF or MJCF model, or onto none.

    Args:
        rate: Rows a second, for logs whose stamps are missing or made up.
    """
    if model is not None and Path(model).suffix.lower() == ".toml":
        raise InputError(model, "is not a model", "Name a URDF or MJCF file")
    paths = [Path(runs)] if isinstance(runs, str | os.PathLike) else list(map(Path, runs))
    if not paths:
        raise InputError("runs", "none was given", "Name a log or a folder of them")
    robot = None if model is None else _loaded_or_repaired(model, base)
    return draft_robot(robot, paths, Path(out), rate, ReplayOptions(kp=kp, kd=kd), overwrite)
