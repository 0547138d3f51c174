"""`gapmeter demo`."""

from pathlib import Path
from typing import Annotated

from gapmeter.cli import options, terminal
from gapmeter.core.files import Output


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
    from gapmeter.features.fit import report
    from gapmeter.features.fit.run import save_fit
    from gapmeter.features.gap import report as sentences

    output = Output("demo", overwrite)
    output.check(out / "params.toml", out / "report.html")
    if not as_json:
        terminal.say(
            "Synthetic data: a Laikago in PyBullet, with hidden parameters, delay and noise, "
            "stands in for hardware. The fit runs in MuJoCo and sees only the logs.\n"
        )
    with terminal.working("synthesise") as progress:
        result = demonstrate(out, output, progress)
        with output.folder(out) as staged:
            save_fit(result.fit, staged, terminal.command_line())
    if as_json:
        terminal.show_json(result)
        return
    terminal.say(sentences.fit_verdict(result.fit), "bold")
    grids = report.parameter_grids(result.fit, result.hidden)
    terminal.show_tables([report.engine_table(result.engines), *grids])
    terminal.say(f"Wrote {out / 'report.html'}, beside the runs and the fitted params.toml")
