"""`gapmeter inspect`."""

from pathlib import Path
from typing import Any

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import one, only, passing
from gapmeter.cli.progress import working
from gapmeter.cli.terminal import present
from gapmeter.report.terminal import say


@passing(
    only(groups.REPLAY, "start", "end", "kp", "kd"),
    only(groups.SIGNAL, "signal"),
    robot=one(Path, "--robot", "ROBOT", "Its mapping reads the logs; its model checks them."),
)
def inspect(
    runs: options.RunFiles,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Summarise logs, and find swapped joints, wrong signs, units and clocks, and more.

    Example: gapmeter inspect run.csv --robot robot.toml --report log.html
    """
    with working("read") as progress:
        result = gapmeter.inspect(runs, progress=progress, **keywords)
    present(result, as_json, report, overwrite)
    if not (as_json or report):
        say("For plots, add --report log.html")
