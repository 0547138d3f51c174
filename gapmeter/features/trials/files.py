"""Trials on disk: a table of outcomes, and the recordings that were kept."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, check_writable, write_text
from gapmeter.features.trials.result import Trials
from gapmeter.recordings.sources import OUTCOMES
from gapmeter.recordings.store import write_recording

_COLUMNS = ("policy", "source", "success", "condition", "failure")


def check_folder(out: Path, output: Output) -> None:
    """Refuse a folder with foreign recordings, which would be counted with the new ones."""
    check_writable(out)
    for path in out.glob("*.h5"):
        if not output.owns(path):
            raise InputError(
                out, f"already holds recordings, such as {path.name}", "Choose a new folder"
            )


@contextmanager
def recordings_folder(out: Path, output: Output) -> Iterator[Path]:
    """The folder to write in. The recordings of earlier trials go, or the two would mix."""
    with output.folder(out) as staged:
        yield staged
        stale = [path for path in out.glob("*.h5") if not (staged / path.name).exists()]
    for path in filter(output.owns, stale):
        path.unlink()


def save_trials(result: Trials, out: Path) -> None:
    runs = [(place, case, run) for place, case in enumerate(result.cases) for run in case.trials]
    table = io.StringIO()
    writer = csv.DictWriter(table, _COLUMNS)
    writer.writeheader()
    for row, (place, case, run) in zip(result.outcomes(), runs, strict=True):
        texts = {
            key: _as_text(str(value or ""))
            for key, value in {**row, "failure": run.failure}.items()
        }
        writer.writerow(texts | {"success": int(run.success)})
        if run.recording is not None:
            stem = re.sub(r"[^\w.=-]+", "_", f"{case.label}-{case.simulator}")[:100]
            write_recording(run.recording, out / f"{place:02}-{stem}-{run.number:03}.h5")
    write_text(out / OUTCOMES, table.getvalue().replace("\r\n", "\n"))


def _as_text(cell: str) -> str:
    """Escape a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
