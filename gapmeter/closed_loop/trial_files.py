"""Trials on disk: a table of outcomes, and the recordings that were kept."""

import csv
import io
import re
from pathlib import Path

from gapmeter.closed_loop.results import Trials
from gapmeter.errors import InputError
from gapmeter.files import check_writable, write_text
from gapmeter.recordings.store import write_recording

OUTCOMES = "outcomes.csv"


def check_folder(out: Path) -> None:
    """Recordings of two studies would mix, and be counted together."""
    check_writable(out)
    if out.is_dir() and any(out.glob("*.h5")):
        raise InputError(out, "already holds recordings", "Choose a new folder")


def save_trials(result: Trials, out: Path) -> None:
    runs = [(place, case, run) for place, case in enumerate(result.cases) for run in case.trials]
    table = io.StringIO()
    writer = csv.DictWriter(table, ["policy", "source", "success", "condition", "failure"])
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
    """A spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
