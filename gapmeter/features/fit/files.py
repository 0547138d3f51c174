"""The folder that a fit is saved in."""

from pathlib import Path

from gapmeter.core.files import Output
from gapmeter.core.names import count
from gapmeter.report.html import write_report
from gapmeter.simulators.parameters.file import write_parameters
from gapmeter.sysid.checkpoint import CHECKPOINT_FILE, is_checkpoint
from gapmeter.sysid.intervals import INTERVALS_FILE, write_intervals
from gapmeter.sysid.results import Fit


def save_fit(result: Fit, out: Path, command: str | None = None) -> None:
    after = result.train.after
    runs = count(len(after.runs), "synthetic run" if after.synthetic else "run")
    comment = f"Fitted by gapmeter in {after.simulator} on {runs}. Values are in SI units."
    write_parameters(result.params, out / "params.toml", comment)
    if result.intervals:
        write_intervals(result.intervals, out / INTERVALS_FILE)
    write_report(result, out / "report.html", command=command)


def check_fit_folder(out: Path, output: Output) -> None:
    output.check(out / "params.toml", out / INTERVALS_FILE, out / "report.html")
    if not is_checkpoint(out / CHECKPOINT_FILE):
        output.check(out / CHECKPOINT_FILE)
