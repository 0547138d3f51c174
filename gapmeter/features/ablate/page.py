"""One self-contained HTML page for an ablation."""

from importlib.metadata import version
from pathlib import Path

from gapmeter.core.names import listing
from gapmeter.features.ablate import report
from gapmeter.features.ablate.plots import groups_plot, tolerance_plot
from gapmeter.features.ablate.result import Ablation
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable

_MAX_RUN_NAMES = 40
_OPEN_TEXT = (
    "The model is fitted with all groups, again with each group left as it was while the others "
    "make up for it, and with each group alone. All are scored on runs that no fit saw."
)
_CLOSED_TEXT = (
    "One factor at a time moves away from its nominal value, under the same seeds, until the "
    "policy fails. μ* is from Morris's method, which varies all factors within their uncertain "
    "ranges: the share of runs whose outcome changes as a factor crosses two thirds of its range."
)


def write_page(result: Ablation, path: Path, command: str | None) -> None:
    parts = []
    if result.open_loop:
        studies, caption = result.open_loop.all_parts, "Each group left out, and each alone"
        pictures = [
            Picture(f"{caption}: the RMSE{report.of_part(own)}", groups_plot(own))
            for own in studies
        ]
        tables = [report.group_table(own) for own in studies]
        parts.append(Part("Open loop: what the logs need", _OPEN_TEXT, pictures, tables))
    if (closed := result.closed_loop) and closed.factors:
        picture = Picture("Simulated success against each factor", tolerance_plot(closed))
        table = report.factor_table(closed)
        parts.append(Part("Closed loop: what the policy needs", _CLOSED_TEXT, [picture], [table]))
    content: dict[str, object] = {
        "title": "Ablation",
        "verdict": report.verdict(result),
        "synthetic": report.is_synthetic(result),
        "facts": report.facts(result),
        "summary": [report.advice_table(result)],
        "parts": parts,
        "notes": result.notes,
        "settings": _settings(result),
    }
    render_page(content, path, command)


def _settings(result: Ablation) -> TextTable:
    rows: list[tuple[str, ...]] = [
        ("model", result.model),
        ("engine", result.simulator),
        ("seed", str(result.seed)),
    ]
    packages = ["gapmeter", "numpy", "mujoco"]
    if study := result.open_loop:
        packages.append("nevergrad")
        for label, gaps in (("fitted on", study.fit.train), ("scored on", study.fit.holdout)):
            if gaps:
                rows.append((label, listing((run.name for run in gaps.after.runs), _MAX_RUN_NAMES)))
    if closed := result.closed_loop:
        packages.append("SALib")
        trials = f"{closed.trials}, with {closed.trajectories} Morris trajectories"
        rows += [("policy", closed.policy), ("task", closed.task), ("trials", trials)]
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return TextTable("", ("setting", "value"), [*rows, ("versions", versions)])
