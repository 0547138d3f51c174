"""The verbs that read, check and save logs."""

from pathlib import Path

from gapmeter.core.files import Output, PathLike, check_suffix
from gapmeter.core.progress import OnProgress
from gapmeter.features.import_runs.saving import WRITERS, Imported, save_runs
from gapmeter.features.inputs import mapping_of, on_share
from gapmeter.recordings import store
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import Runs, each_run
from gapmeter.simulators.model.robot import Robot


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
