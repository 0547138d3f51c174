"""`gapmeter preflight`."""

from pathlib import Path
from typing import Annotated

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.files import check_suffix, check_writable


def preflight(
    robot: options.RobotFile,
    runs: options.RunFiles,
    flow: Annotated[Path, option("--flow", "DIR", "What `randomize --policy` wrote.")],
    chance: Annotated[
        float, option("--chance", "SHARE", "The least chance of success for a go; by default 0.9.")
    ] = 0.9,
    tolerance: Annotated[
        float, option("--tolerance", "SHARE", "The largest misfit allowed; by default 0.25.")
    ] = 0.25,
    seed: options.Seed = 0,
    report: options.Report = None,
    as_json: options.Json = False,
    sim: Annotated[
        str | None, option("--sim", "ENGINE", "By default that of the flow's trials.", "Replay")
    ] = None,
    base: options.Base = None,
    window: Annotated[
        float, option("--window", "SECONDS", "Restart this often; by default 0.1.", "Replay")
    ] = 0.1,
    start: options.Start = None,
    end: options.End = None,
    kp: options.Kp = None,
    kd: options.Kd = None,
    allow: options.Allow = None,
    workers: options.Workers = None,
) -> None:
    """From a short run, say whether a policy will work on this robot.

    Exit codes: 0 go, 1 no-go, 3 record more, 2 bad input.

    Example: gapmeter preflight robot.toml short.csv --flow flow
    """
    import gapmeter
    from gapmeter.reports import preflight_summary
    from gapmeter.workflows.preflighting.results import EXIT_CODES

    if report is not None:
        check_writable(check_suffix(report, (".html", ".htm")).parent)
    with terminal.progress_bar("belief") as progress, terminal.on_standard_error():
        result = gapmeter.preflight(
            robot,
            runs,
            flow=flow,
            chance=chance,
            tolerance=tolerance,
            window=window,
            sim=sim,
            base=base,
            start=start,
            end=end,
            kp=kp,
            kd=kd,
            allow=allow or (),
            seed=seed,
            workers=workers,
            progress=progress,
        )
        if report is not None:
            gapmeter.write_report(result, report, command=terminal.command_line())
    if as_json:
        terminal.show_json(result)
    else:
        terminal.say(preflight_summary.verdict(result), "bold")
        terminal.say(" ".join(preflight_summary.facts(result)))
        terminal.show_tables([preflight_summary.belief_table(result)])
        terminal.show_notes(result.notes)
        if report is not None:
            terminal.say(f"Wrote {report}")
    raise typer.Exit(EXIT_CODES[result.verdict])
