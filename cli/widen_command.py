"""`gapmeter randomize --policy`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapmeter.cli import terminal
from gapmeter.errors import InputError
from gapmeter.files import check_suffix, check_writable

if TYPE_CHECKING:
    from gapmeter.api.policies import AnyConditions


def from_task(
    *,
    robot: Path,
    policy: str | Path,
    task: Path | None,
    vary: list[str] | None,
    trials: int | None,
    success: float | None,
    params: Path | None,
    conditions: AnyConditions | None,
    sim: str | None,
    base: str | None,
    seed: int | None,
    out: Path | None,
    report: Path | None,
    as_json: bool | None,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """None stands for an option that was not given."""
    import gapmeter
    from gapmeter.reports import widening_summary

    if task is None:
        raise InputError("--policy", "needs a task to succeed at", "Add --task FILE")
    if not vary:
        raise InputError("--policy", "needs ranges to search", "Add such as --vary latency=0:0.04")
    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    optional = {"trials": trials, "success": success, "sim": sim, "seed": seed}
    given: dict[str, Any] = {name: own for name, own in optional.items() if own is not None}
    with terminal.progress_bar("trials") as progress, terminal.on_standard_error():
        result = gapmeter.widen(
            robot,
            policy,
            task=task,
            vary=vary,
            params=params,
            conditions=conditions or (),
            base=base,
            out=out,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            **given,
        )
        if report is not None:
            gapmeter.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(widening_summary.verdict(result), "bold")
    terminal.say(" ".join(widening_summary.facts(result)))
    terminal.show_tables(
        [widening_summary.rival_table(result), widening_summary.range_table(result)]
    )
    terminal.show_notes(result.notes)
    for written in filter(None, (out, report)):
        terminal.say(f"Wrote {written}")
