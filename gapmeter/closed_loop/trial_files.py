"""Trials on disk: a table of outcomes, and the recordings that were kept."""

import csv
import io
import re
from pathlib import Path

from gapmeter.closed_loop.results import Trials
from gapmeter.errors import InputError
from gapmeter.files import check_writable, write_text
from gapmeter.recordings.sources import OUTCOMES
from gapmeter.recordings.store import write_recording
from gapmeter.simulators.registry import engine_names

_COLUMNS = ("policy", "source", "success", "condition", "failure")


def check_folder(out: Path) -> None:
    """Recordings of two studies would mix, and be counted together."""
    check_writable(out)
    if out.is_dir() and any(out.glob("*.h5")):
        raise InputError(out, "already holds recordings", "Choose a new folder")


def check_outcomes(out: Path) -> None:
    if (out / OUTCOMES).exists() and not _is_only_simulated(out / OUTCOMES):
        problem = "would be replaced, and holds more than simulated trials"
        raise InputError(out / OUTCOMES, problem, "Choose a new folder")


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


def _is_only_simulated(path: Path) -> bool:
    """People add their real trials to it, and those cannot be run again."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            sources = (row.get("source") or "" for row in csv.DictReader(file))
            engines = set(engine_names())
            return all(source.partition(" ")[0] in engines for source in sources)
    except (OSError, csv.Error):
        return False


def _as_text(cell: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
