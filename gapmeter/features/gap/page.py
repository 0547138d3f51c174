"""One self-contained HTML page for a gap, a fit or an inspection."""

import math
from importlib.metadata import version
from pathlib import Path

from gapmeter.core.names import listing
from gapmeter.features.fit import report
from gapmeter.features.gap import plots, source_report
from gapmeter.features.gap import report as sentences
from gapmeter.features.gap.animation import animation_svg, slowdown
from gapmeter.features.inspect import report as inspection_summary
from gapmeter.features.inspect.plots import log_plot
from gapmeter.features.inspect.result import Inspection
from gapmeter.metrics.results import Gap
from gapmeter.report import tables
from gapmeter.report.layout import Part, Picture, render_page
from gapmeter.report.tables import TextTable
from gapmeter.sysid.results import Fit

_PACKAGES = {"mujoco": ["mujoco"], "pybullet": ["pybullet"], "dart": ["dartpy"]}
_MAX_TRACED_RUNS, _MAX_PLOTTED_LOGS = 3, 6


def write_page(result: Gap | Fit | Inspection, path: Path, command: str | None) -> None:
    content = _log_content(result) if isinstance(result, Inspection) else _replay_content(result)
    render_page(content, path, command)


def _log_content(inspection: Inspection) -> dict[str, object]:
    run_count = len(inspection.runs)
    rows: list[tuple[str, ...]] = [
        (inspection_summary.heading(item, run_count), f"{item.message}.", f"{item.cure}.")
        for item in inspection.findings
    ]
    named = [name for item in inspection.findings for name in item.runs]
    runs = sorted(inspection.runs, key=lambda run: [*named, run.name].index(run.name))
    pictures = [
        Picture(run.name, log_plot(run.recording, inspection.findings), folded=number > 0)
        for number, run in enumerate(runs[:_MAX_PLOTTED_LOGS])
    ]
    content = [inspection_summary.run_table(inspection), inspection_summary.joint_table(inspection)]
    return {
        "title": "Log report",
        "verdict": inspection_summary.verdict(inspection),
        "synthetic": any(run.synthetic for run in inspection.runs),
        "facts": inspection_summary.facts(inspection),
        "summary": [TextTable("", ("kind", "finding", "cure"), rows)] if rows else [],
        "parts": [
            Part("Positions and commands", pictures=pictures),
            Part("Content", tables=content),
        ],
        "notes": inspection_summary.notes(inspection),
        "settings": TextTable("", ("setting", "value"), [("version", version("gapmeter"))]),
    }


def _replay_content(result: Gap | Fit) -> dict[str, object]:
    if isinstance(result, Gap):
        gap, title, verdict = result, "Gap report", sentences.gap_verdict(result)
        summary = tables.success_tables(gap)[:1]
        parts = _gap_parts({"simulated": gap}, "")
        if gap.success:
            parts.append(Part("Task", tables=tables.success_tables(gap)[1:]))
    else:
        split = result.holdout or result.train
        gap, title, verdict = split.after, "Fit report", sentences.fit_verdict(result)
        summary = [report.fit_table(result)]
        runs = "holdout" if result.holdout else "train"
        parts = _gap_parts({"before": split.before, "after": gap}, f" ({runs} runs)")
        parts += _fit_parts(result)
    return {
        "title": title,
        "verdict": verdict,
        "synthetic": gap.synthetic or (isinstance(result, Fit) and result.train.after.synthetic),
        "facts": [
            *source_report.source_verdict(gap),
            *sentences.gap_facts(gap),
            *sentences.bound_facts(gap, isinstance(result, Fit)),
        ],
        "summary": summary,
        "parts": parts,
        "notes": result.notes,
        "settings": _settings(result, gap),
    }


_DELTA_TEXT = (
    "The recorded commands drive the simulator open loop from a measured state. Δ(T) is the "
    "largest distance between the measured and simulated positions up to time T."
)
_SOURCE_TEXT = (
    "Each source is the gap that it would give alone, and is drawn on the Δ(T) plot. Noise is "
    "estimated from the log. The start is varied within what the log leaves open, and the step is "
    "shortened. The model's part is what the best of those replays still misses beyond the rest."
)
_CHOICE_TEXT = (
    "Each term was fitted on some blocks of the train runs and scored on others, on top of the "
    "terms kept before it. A dash means that it did not help even where it was fitted."
)
_PARAMETER_TEXT = (
    "An interval shows how much a value would change with other runs like these. It cannot show "
    "what the model lacks: a value may stand in for an effect that is not modelled."
)


def _gap_parts(series: plots.Series, which: str) -> list[Part]:
    gap = list(series.values())[-1]
    views = {
        sentences.part_name(name): {key: item.all_parts[name] for key, item in series.items()}
        for name in gap.all_parts
    }
    curves = [
        Picture(f"Δ(T) of {name} against the horizon T", plots.delta_plot(view))
        for name, view in views.items()
    ]
    traces = [
        picture
        for number, (name, view) in enumerate(views.items())
        for picture in _traces(view, f": {name}" if gap.parts else "")[: 1 if number else None]
    ]
    joints = [Picture("RMSE by joint", plots.joint_plot(series))] if gap.joints else []
    joint_tables = [tables.joint_table(gap)] if len(series) == 1 else []
    parts = [
        Part(f"Δ(T){which}", _DELTA_TEXT, curves, tables.run_tables(gap)),
        Part(
            "Where the gap comes from",
            _SOURCE_TEXT,
            tables=[*source_report.source_tables(gap), *source_report.repeat_tables(gap)],
            points=source_report.source_facts(gap),
        ),
        *_bound_parts(gap, is_holdout=len(series) > 1),
        Part(f"Real against simulated{which}", pictures=[*_animation(series), *traces]),
        Part(f"Error by {'part' if gap.parts else 'joint'}{which}", "", joints, joint_tables),
    ]
    return [part for part in parts if part.pictures or part.tables or part.points]


def _bound_parts(gap: Gap, is_holdout: bool) -> list[Part]:
    if gap.bound is None or gap.bound.delta is None:
        return []
    text = (
        f"{sentences.bound_facts(gap, is_holdout)[0]} That is number {gap.bound.rank} of their Δ, "
        "counted from the smallest (split conformal prediction). It assumes that:"
    )
    return [Part("A bound for the next run", text, points=list(gap.bound.assumptions))]


def _animation(series: plots.Series) -> list[Picture]:
    label, gap = list(series.items())[-1]
    if (clip := gap.clip) is None:
        return []
    caption = f"The skeletons of run {clip.run} around the worst error"
    caption += f", {slowdown(clip)} times slower." if slowdown(clip) > 1 else "."
    if clip.borrowed:
        caption += f" Not in the log, and so drawn as simulated: {listing(clip.borrowed)}."
    svg = animation_svg(clip, "synthetic log" if gap.synthetic else "real", label)
    return [Picture(caption, svg, media="image/svg+xml")]


def _fit_parts(fit: Fit) -> list[Part]:
    advice = [
        f"The runs cannot separate {listing(g.parameters, 12)}. {g.advice}."
        for g in fit.inseparable
    ]
    values = [report.parameter_table(fit), *report.correlation_tables(fit)]
    parts = [Part("Parameters", " ".join([_PARAMETER_TEXT, *advice]), tables=values)]
    if fit.terms:
        parts.append(Part("Model choice", _CHOICE_TEXT, tables=report.term_tables(fit)))
    if fit.residuals:
        plot = plots.residual_plot(fit.residuals, fit.train.after.unit)
        parts.append(
            Part(
                "What is left (train runs)",
                pictures=[Picture("Error by frequency and by joint speed", plot)],
            )
        )
    return parts


def _traces(series: plots.Series, of: str) -> list[Picture]:
    """The worst run close up, then the worst few whole."""
    gap = list(series.values())[-1]
    units = {name: joint.unit for name, joint in gap.joints.items()}
    units = units or dict.fromkeys(
        gap.runs[0].traces.joints, "m" if gap.unit == "m" else "unit vector"
    )
    deltas = [math.inf if run.delta is None else run.delta for run in gap.runs]
    scored = (index for index, run in enumerate(gap.runs) if run.is_scored and run.traces.joints)
    pictures: list[Picture] = []
    for index in sorted(scored, key=lambda i: -deltas[i])[:_MAX_TRACED_RUNS]:
        runs = {label: item.runs[index] for label, item in series.items()}
        name = gap.runs[index].name
        if not pictures and plots.has_close_up(gap.runs[index]):
            close_up = plots.trace_plot(runs, units, close_up=True)
            pictures.append(Picture(f"{name}, around the worst error{of}", close_up))
        whole = plots.trace_plot(runs, units, close_up=False)
        pictures.append(Picture(f"{name}, all that was scored{of}", whole, folded=bool(pictures)))
    return pictures


def _settings(result: Gap | Fit, gap: Gap) -> TextTable:
    packages = ["gapmeter", "numpy", *_PACKAGES.get(gap.simulator, ())]
    rows: list[tuple[str, ...]] = [
        ("model", gap.model),
        ("simulator", f"{gap.simulator}, {1e3 * gap.timestep:.3g} ms a step"),
        ("norm and horizon", f"{gap.norm}, {sentences.seconds(gap.horizon)}"),
    ]
    options = (result.train.before if isinstance(result, Fit) else gap).options
    rows.append(("options", ", ".join(f"{name}={value!r}" for name, value in options.items())))
    rows.append(("scored on", ", ".join(run.name for run in gap.runs)))
    if isinstance(result, Fit):
        packages.append("nevergrad")
        rows.append(("fitted on", ", ".join(run.name for run in result.train.after.runs)))
        effort = f"{result.evaluations} evaluations in {result.elapsed:.0f} s"
        rows.append(("search", f"seed {result.seed}, {effort}"))
    rows.append(("versions", ", ".join(f"{name} {version(name)}" for name in packages)))
    return TextTable("", ("setting", "value"), rows)
