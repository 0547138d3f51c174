"""Trials on disk: a table of outcomes, and the recordings that were kept."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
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
    rows = []
    for row, (place, case, run) in zip(result.outcomes(), runs, strict=True):
        rows.append([case.label, case.source, int(run.success), row["condition"], run.failure])
        if run.recording is not None:
            stem = re.sub(r"[^\w.=-]+", "_", f"{case.label}-{case.simulator}")[:100]
            write_recording(run.recording, out / f"{place:02}-{stem}-{run.number:03}.h5")
    write_csv(out / OUTCOMES, _COLUMNS, rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = io.StringIO()
    csv.writer(table).writerows(map(_escaped, row) for row in (header, *rows))
    write_text(path, table.getvalue().replace("\r\n", "\n"))


def _escaped(cell: object) -> object:
    """Escape text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
