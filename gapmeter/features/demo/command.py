"""`gapmeter demo`."""

from pathlib import Path
from typing import Annotated

from gapmeter.cli import options
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import command_line, present
from gapmeter.core.files import Output
from gapmeter.features.fit.command import FIT_STAGES
from gapmeter.report.terminal import say

_STAGES = {**FIT_STAGES, "synthesise": Stage("Making synthetic runs", 0, 0.02)}


def demo(
    out: Annotated[
        Path, options.option("--out", "DIR", "The folder to write to; by default gapmeter-demo.")
    ] = Path("gapmeter-demo"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure and fit a synthetic robot, offline, in under a minute.

    Example: gapmeter demo --out demo
    """
    from gapmeter.features.demo.run import demonstrate
    from gapmeter.features.fit.files import save_fit

    output = Output("demo", overwrite)
    output.check(out / "params.toml", out / "report.html")
    if not as_json:
        say(
            "Synthetic data: a Laikago in PyBullet, with hidden parameters, delay and noise, "
            "stands in for hardware. The fit runs in MuJoCo and sees only the logs.\n"
        )
    with working("synthesise", _STAGES) as progress:
        result = demonstrate(out, output, progress)
        with output.folder(out) as staged:
            save_fit(result.fit, staged, command_line())
    present(result, as_json)
    if not as_json:
        say(f"Wrote {out / 'report.html'}, beside the runs and the fitted params.toml")
