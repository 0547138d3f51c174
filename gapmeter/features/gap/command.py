"""`gapmeter gap`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options, thresholds
from gapmeter.cli.keywords import many, one, passing
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import present
from gapmeter.core.errors import InputError, suggest

_SLOW = "Replaying slowly: such light joints need short steps (a fit adds armature)"
_STAGES = {"crawl": Stage(_SLOW, is_warning=True)}
_EXIT_IF = (
    "Exit with 1 if {} is above this on any part, each in its own unit. "
    "With PART=, on that part instead{}."
)
_MAX_RMSE = _EXIT_IF.format("the RMSE", ": effort= is the torques")


@passing(
    groups.PARAMS,
    groups.SCORING,
    groups.REPLAY,
    groups.SIGNAL,
    groups.FRAMES,
    tolerance=one(float, "--tolerance", "Δ", "Report the time until Δ(T) passes this."),
    task=one(Path, "--task", "FILE", "Judge each run and its replay by this task."),
    coverage=one(float, "--coverage", "SHARE", "Of the bound on the next run; by default 0.9."),
    max_delta=many(str, "--max-delta", "[PART=]Δ", _EXIT_IF.format("Δ(T)", ""), thresholds.PANEL),
    max_rmse=many(str, "--max-rmse", "[PART=]RMSE", _MAX_RMSE, thresholds.PANEL),
)
def gap(
    robot: options.RobotFile,
    runs: options.RunFiles,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    sources: Annotated[
        bool | None,
        typer.Option(
            "--sources/--no-sources",
            metavar="",
            help="Find where the gap comes from, by more replays; by default with --report.",
            show_default=False,
        ),
    ] = None,
    min_success: thresholds.MinSuccess = None,
    **keywords: Any,
) -> None:
    """Measure how far the simulator strays from the robot's logs.

    Example: gapmeter gap go2.xml run.csv --base fixed --report gap.html
    """
    limits = [_Limit(figure, keywords.pop(f"max_{figure}", None)) for figure in ("delta", "rmse")]
    if min_success is not None and "task" not in keywords:
        raise InputError("--min-success", "has no rule to judge by", "Add --task FILE")
    keywords["suspects"] = sources is None and not as_json
    sources = report is not None if sources is None else sources
    with working("read", _STAGES) as progress:
        result = gapmeter.gap(robot, runs, sources=sources, progress=progress, **keywords)
    present(result, as_json, report, overwrite)
    rates = [("the replays", result.success.simulated.rate)] if result.success else []
    misses = [miss for limit in limits for miss in limit.misses(result)]
    thresholds.exit_if_missed(misses + thresholds.success_misses(rates, min_success))


class _Limit:
    """The limit on one figure, by part. The empty name stands for all the other parts."""

    def __init__(self, figure: str, given: list[str] | None) -> None:
        self._figure, self._flag = figure, f"--max-{figure}"
        self._limits: dict[str, float] = {}
        for text in given or ():
            part, _, value = text.rpartition("=")
            try:
                limit = float(value)
            except ValueError:
                limit = math.nan
            if not 0 <= limit < math.inf:
                cure = "Give zero or more, such as 0.05 or base.position=0.2"
                raise InputError(self._flag, f"{text} cannot be used", cure)
            self._limits[part.strip()] = limit

    def misses(self, gap: gapmeter.Gap) -> list[str]:
        from gapmeter.metrics.ranking import part_errors
        from gapmeter.metrics.results import EFFORT
        from gapmeter.report.wording import part_name

        parts, title = part_errors(gap), {"delta": "Δ", "rmse": "the RMSE"}[self._figure]
        if self._figure == "delta":  # Torques are not replayed, so they have no Δ(T).
            parts.pop(EFFORT, None)
        for name in self._limits:
            if name and name not in parts:
                raise InputError(self._flag, f"no part {name!r} was scored", suggest(name, parts))
        is_one_of_many = bool(gap.parts or gap.effort)
        if self._limits.keys() - {EFFORT} and gap.diverged_at is not None:
            return [f"the replay diverged, which is over {self._flag}"]
        return [
            f"{title}{f' of {part_name(name)}' * is_one_of_many} is {found:.4g} {part.unit}, "
            f"over {self._flag} {limit:g}"
            for name, part in parts.items()
            if (found := getattr(part, self._figure) or 0.0)
            > (limit := self._limits.get(name, self._limits.get("", math.inf)))
        ]
