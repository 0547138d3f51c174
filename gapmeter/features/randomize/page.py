"""One self-contained HTML page for a randomization."""

from importlib.metadata import version
from pathlib import Path

from gapmeter.core.names import listing
from gapmeter.features.randomize import report as summary
from gapmeter.features.randomize.plots import coverage_plot, ranges_plot
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable
from gapmeter.sysid.randomization.results import Randomization

_MAX_RUN_NAMES = 40
_RANGES_TEXT = (
    "Each parameter is drawn by itself, from a normal distribution that is cut at low and high. "
    "A std of 0 means that these runs show no spread, not that another robot would have none."
)
_BAND_TEXT = (
    "Each window is replayed from the log under the same draws, and noise of size epsilon is "
    "added to where they end. The 90% band holds a window unless the log's end is among the tenth "
    "that lie farthest from the middle, over all signals together."
)


def write_page(result: Randomization, path: Path, command: str | None) -> None:
    varies = any(own.std for own in result.parameters.values())
    pictures = [Picture("The ranges, by kind", ranges_plot(result))] if varies else []
    parts = [Part("What to randomize", _RANGES_TEXT, pictures, [summary.parameter_table(result)])]
    if unseen := result.holdout:
        picture = Picture("Below the dotted line, a band is too narrow", coverage_plot(unseen))
        parts.append(Part("The band", _BAND_TEXT, [picture], [summary.signal_table(unseen)]))
    content: dict[str, object] = {
        "title": "Randomization",
        "verdict": summary.verdict(result),
        "synthetic": result.synthetic,
        "facts": summary.facts(result),
        "summary": [],
        "parts": parts,
        "notes": result.notes,
        "settings": _settings(result),
    }
    render_page(content, path, command)


def _settings(result: Randomization) -> TextTable:
    packages = "gapmeter", "numpy", "mujoco", "nevergrad"
    rows: list[tuple[str, ...]] = [
        ("model", result.model),
        ("engine", result.simulator),
        ("searched in", result.searched_in),
        ("seed", str(result.seed)),
        ("fitted on", listing(result.runs, _MAX_RUN_NAMES)),
        ("held out", listing(result.holdout.runs, _MAX_RUN_NAMES) if result.holdout else "none"),
        ("versions", ", ".join(f"{package} {version(package)}" for package in packages)),
    ]
    return TextTable("", ("setting", "value"), rows)
