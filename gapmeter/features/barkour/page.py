"""One self-contained HTML page, or one picture, for a Barkour score or a policy's runs."""

from importlib.metadata import version
from pathlib import Path

from gapmeter.core.files import replacing
from gapmeter.features.barkour import report
from gapmeter.features.barkour.plots import Panel, course_plot
from gapmeter.features.barkour.result import BarkourRuns
from gapmeter.features.gap.report import engine_name
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable
from gapmeter.tasks.barkour import BarkourScore

_RULES = (
    "A score starts at 1. It loses 0.1 for each obstacle not done, and 0.01 for each second beyond "
    "the time allotted to those that were. A run that does not stay 5 s on the end table loses a "
    "flat 0.5 for its time."
)


def write_page(result: BarkourScore | BarkourRuns, path: Path, command: str | None) -> None:
    settings: list[tuple[str, ...]]
    if isinstance(result, BarkourScore):
        settings, is_simulated, caption = (
            [("run", result.name)],
            result.simulated,
            "The base's path",
        )
    else:
        settings, is_simulated = [("model", result.model), ("seed", str(result.seed))], True
        caption = "Gates and obstacles are coloured for each engine's median run"
    summary, *details = report.tables(result)
    content = {
        "title": "Barkour report",
        "verdict": report.verdict(result),
        "synthetic": is_simulated,
        "facts": report.facts(result),
        "summary": [summary],
        "parts": [Part("The course", _RULES, [Picture(caption, _plot(result))], details)],
        "notes": result.notes,
        "settings": TextTable(
            "", ("setting", "value"), [*settings, ("version", version("gapmeter"))]
        ),
    }
    render_page(content, path, command)


def write_plot(result: BarkourScore | BarkourRuns, path: Path) -> None:
    picture = _plot(result)
    with replacing(path) as scratch:
        scratch.write_bytes(picture)


def _plot(result: BarkourScore | BarkourRuns) -> bytes:
    if isinstance(result, BarkourScore):
        title = f"{result.name}{', simulated' * result.simulated}: {result.score:.3f}"
        return course_plot([Panel(title, result)])
    panels = []
    for case in result.cases:
        scores = sorted((trial.result for trial in case.trials), key=lambda own: own.score)
        median = scores.pop((len(scores) - 1) // 2)
        title = f"{engine_name(case.simulator)}, simulated: {median.score:.3f}"
        panels.append(Panel(title, median, scores))
    return course_plot(panels)
