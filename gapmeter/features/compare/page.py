"""One self-contained HTML page for a comparison."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from gapmeter.core.names import listing
from gapmeter.features.compare import report
from gapmeter.features.compare import tables as compare_tables
from gapmeter.features.compare.plots import engines_plot
from gapmeter.features.compare.report import any_gap
from gapmeter.features.compare.result import Comparison
from gapmeter.features.gap.report import part_name, seconds
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable

_MAX_RUN_NAMES = 40
_DELTA_TEXT = (
    "The same recorded commands drive each engine open loop from the same measured state. Δ(T) is "
    "the largest distance from the measured positions up to time T. A cross marks a divergence."
)
_RANKING_TEXT = (
    "Each interval is widened for the number of pairs, so that all those of one part hold together "
    "at 95%. A lead is clear if its interval is above zero and it is large enough to matter."
)
_DISTANCE_TEXT = (
    "One engine's replay measured against another's, as the gap measures it against the log. Where "
    "this is far below the gap, changing the engine will not close the gap."
)
_TRANSFER_TEXT = (
    "Parameters that are physical do about as well in another engine. Those that do much worse "
    "there have absorbed something of the engine that they were fitted in."
)
_AUDIT_TEXT = "These values were read back from each engine after its first step."


def write_page(result: Comparison, path: Path, command: str | None) -> None:
    curves = [
        Picture(f"Δ(T) of {part_name(part)} against the horizon T", engines_plot(result, part))
        for part in result.stock.rankings
    ]
    audit = [compare_tables.audit_table(result), *compare_tables.mismatch_tables(result)]
    approximations: list[tuple[str, ...]] = [(line,) for line in report.approximations(result)]
    if approximations:
        audit.append(TextTable("", ("approximations",), approximations))
    parts = [
        Part("Δ(T)", _DELTA_TEXT, curves),
        Part("Ranking", _RANKING_TEXT, tables=compare_tables.difference_tables(result)),
        Part("Transfer", _TRANSFER_TEXT, tables=compare_tables.transfer_tables(result)),
        Part(
            "Distance between engines",
            _DISTANCE_TEXT,
            tables=compare_tables.distance_tables(result),
        ),
        Part("Cost", tables=[compare_tables.cost_table(result)]),
        Part("What each engine loaded", _AUDIT_TEXT, tables=[item for item in audit if item.rows]),
    ]
    content: dict[str, object] = {
        "title": "Engine comparison",
        "verdict": report.verdict(result),
        "synthetic": any_gap(result).synthetic,
        "facts": report.facts(result),
        "summary": [*compare_tables.gap_tables(result), *compare_tables.success_tables(result)],
        "parts": [part for part in parts if part.pictures or part.tables],
        "notes": result.notes,
        "settings": _settings(result),
    }
    render_page(content, path, command)


def _settings(result: Comparison) -> TextTable:
    gap = any_gap(result)
    options = (f"{name}={value!r}" for name, value in gap.options.items() if name != "sim")
    rows: list[tuple[str, ...]] = [
        ("model", gap.model),
        ("engines", ", ".join(result.simulators)),
        ("norm and horizon", f"{gap.norm}, {seconds(gap.horizon)}"),
        ("options", ", ".join(options)),
        ("scored on", listing((run.name for run in gap.runs), _MAX_RUN_NAMES)),
    ]
    packages = ["gapmeter", "numpy", *({"dart": "dartpy"}.get(n, n) for n in result.simulators)]
    if fit := next(iter(result.fits.values()), None):
        packages.append("nevergrad")
        names = listing((run.name for run in fit.train.after.runs), _MAX_RUN_NAMES)
        rows += [("fitted on", names), ("search", f"seed {fit.seed}, {fit.loss} loss")]
    versions = []
    for package in packages:
        with suppress(PackageNotFoundError):  # A plug-in need not be named after its package.
            versions.append(f"{package} {version(package)}")
    return TextTable("", ("setting", "value"), [*rows, ("versions", ", ".join(versions))])
