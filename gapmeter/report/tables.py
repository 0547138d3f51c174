"""Results as tables of plain text, which the terminal and the page each draw their own way."""

import math
from dataclasses import dataclass

from gapmeter.features.gap.report import number, part_name, rate, seconds
from gapmeter.metrics.results import Figures, Gap

_MAX_RUNS = 12


@dataclass(frozen=True)
class TextTable:
    """`numeric` lists the columns that align to the right."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    numeric: range = range(0)


def run_tables(gap: Gap) -> list[TextTable]:
    return [
        _run_table(part, f": {part_name(name)}" * bool(gap.parts))
        for name, part in gap.all_parts.items()
    ]


def _run_table(gap: Gap, of: str) -> TextTable:
    runs, title = [run for run in gap.runs if run.is_scored], "By run"
    if len(runs) > _MAX_RUNS:
        runs.sort(key=lambda run: -math.inf if run.delta is None else -run.delta)
        runs, title = runs[:_MAX_RUNS], f"The worst {_MAX_RUNS} of {len(runs)} runs"
    rows: list[tuple[str, ...]] = [
        (
            run.name + " (synthetic)" * (run.synthetic and "synthetic" not in run.name),
            figure_text(run, "delta"),
            number(run.p99),
            number(run.rmse),
            seconds(run.worst.time if run.worst else run.diverged_at or 0),
        )
        for run in runs
    ]
    return TextTable(
        f"{title}{of}, {gap.unit}", ("run", "Δ", "99%", "RMSE", "worst at"), rows, range(1, 5)
    )


def joint_table(gap: Gap) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (name, number(joint.rmse), number(joint.max), joint.unit)
        for name, joint in gap.joints.items()
    ]
    bodies = {name: part for name, part in gap.parts.items() if not part.joints}
    rows += [(name, number(x.rmse), number(x.delta), x.unit) for name, x in bodies.items()]
    kind = "part" if bodies else "joint"
    return TextTable(f"By {kind}", (kind, "RMSE", "largest", "unit"), rows, range(1, 3))


def kind_of_runs(gap: Gap) -> str:
    kinds = {"synthetic" if run.synthetic else "real" for run in gap.runs}
    return kinds.pop() if len(kinds) == 1 else "logged"


def success_tables(gap: Gap) -> list[TextTable]:
    """The rates, then each run's outcome. There are none without a task."""
    if (success := gap.success) is None:
        return []
    logged = kind_of_runs(gap)
    rates: list[tuple[str, ...]] = [
        (f"{logged} runs succeed", rate(success.real)),
        ("replays succeed", rate(success.simulated)),
        ("the two agree", rate(success.agreement)),
    ]
    outcomes: list[tuple[str, ...]] = [
        (run.name, _outcome(run.real_failure), _outcome(run.simulated_failure))
        for run in success.runs
    ]
    return [
        TextTable(f"Task: {success.task}", ("", "runs (95% Wilson interval)"), rates),
        TextTable("Outcome by run", ("run", logged, "replay"), outcomes),
    ]


def figure_text(figures: Figures, name: str) -> str:
    return number(getattr(figures, name)) if figures.diverged_at is None else "diverged"


def _outcome(failure: str | None) -> str:
    return "success" if failure is None else f"failure: {failure}"
