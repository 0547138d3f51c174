"""The verbs that read, check and save logs."""

import os
from collections.abc import Iterable
from pathlib import Path

from gapmeter.api.inputs import load_robot, mapping_of, on_share
from gapmeter.errors import InputError
from gapmeter.files import Output, PathLike, check_suffix
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings import store
from gapmeter.recordings.formats import BY_SUFFIX
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import Runs, each_run, read_runs
from gapmeter.simulators.loading.mends import Mends
from gapmeter.simulators.robot import Robot, read_robot
from gapmeter.sysid.budget import OnProgress
from gapmeter.workflows.datasets import fetch_dataset, find_dataset
from gapmeter.workflows.drafting.draft import Draft, draft_robot
from gapmeter.workflows.importing import WRITERS, Imported, save_runs
from gapmeter.workflows.inspecting import Inspection, inspect_runs


def save_run(recording: Recording, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a recording as HDF5 (.h5) or as plain CSV (.csv), whole or not at all."""
    file = check_suffix(Path(path), (*store.SUFFIXES, ".csv"))
    with Output("save_run", overwrite).file(file) as scratch:
        WRITERS["csv" if file.suffix.lower() == ".csv" else "h5"](recording, scratch)


def import_runs(
    runs: Runs,
    out: PathLike,
    *,
    robot: PathLike | Robot | None = None,
    to: str = "h5",
    overwrite: bool = False,
) -> list[Path]:
    """Save each run in the folder `out`, as "h5" or "csv", and return the files."""
    return [run.file for run in import_with_details(runs, out, robot, to, None, overwrite)]


def import_with_details(
    runs: Runs,
    out: PathLike,
    robot: PathLike | Robot | None,
    to: str,
    progress: OnProgress | None,
    overwrite: bool,
) -> list[Imported]:
    return save_runs(
        each_run(runs, mapping_of(robot)[0], on_share(progress, "read")), Path(out), to, overwrite
    )


def _loaded_or_repaired(model: PathLike, base: str | None) -> Robot:
    try:
        return load_robot(model, base=base)
    except InputError:
        if Path(model).suffix.lower() in BY_SUFFIX or Path(model).is_dir():
            raise
    return read_robot(Path(model), None, base, Mends(repair_inertias=True))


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


def get_dataset(name: str, out: PathLike, *, overwrite: bool = False) -> Path:
    """Fetch a public data set into `out`, beside `train/` and `holdout/`.

    Returns its robot.toml, or `out` for a set that has no robot.
    """
    dataset = find_dataset(name)
    fetch_dataset(dataset, Path(out), overwrite)
    return Path(out) / "robot.toml" if dataset.robot else Path(out)
