"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gapmeter.errors import InputError


def option(name: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def _replay(name: str, metavar: str, text: str) -> Any:
    return option(name, metavar, text, "Replay")


RobotFile = Annotated[
    Path, typer.Argument(metavar="ROBOT", help="A robot.toml, URDF or MJCF file.")
]
RunFiles = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Recordings, logs or folders of them.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Out = Annotated[Path, option("--out", "DIR", "The folder to write to.")]
Horizon = Annotated[float | None, option("--horizon", "SECONDS", "T; by default the whole run.")]
Norm = Annotated[str, option("--norm", "l2|linf|l1|rms", "The norm over joints; by default l2.")]

Sim = Annotated[str, _replay("--sim", "mujoco|pybullet|dart", "The engine; by default mujoco.")]
Base = Annotated[str | None, _replay("--base", "fixed|free", "Hold the base, or let it float.")]
Window = Annotated[
    float | None, _replay("--window", "SECONDS", "Restart from the measured state this often.")
]
Start = Annotated[float | None, _replay("--start", "SECONDS", "Skip each run up to this time.")]
End = Annotated[float | None, _replay("--end", "SECONDS", "Stop each run at this time.")]
Joints = Annotated[
    list[str] | None, _replay("--joints", "GLOB", "Score only these joints. May be repeated.")
]
Kp = Annotated[float | None, _replay("--kp", "N·m/rad", "Stiffness, for logs that hold none.")]
Kd = Annotated[float | None, _replay("--kd", "N·m·s/rad", "Damping gain, for logs that hold none.")]
Timestep = Annotated[
    float | None, _replay("--timestep", "SECONDS", "The step; by default a stable one is chosen.")
]
Allow = Annotated[
    list[str] | None,
    _replay("--allow", "KIND|all", "Only warn of this kind of finding in a log. May be repeated."),
]
Workers = Annotated[int | None, _replay("--workers", "N", "Cores to use; by default all.")]
Scheduler = Annotated[
    str | None, _replay("--scheduler", "ADDRESS", "Replay on this dask cluster, which you trust.")
]

Params = Annotated[
    Path | None, option("--params", "FILE", "Parameters, such as a fit's params.toml.")
]
Report = Annotated[Path | None, option("--report", "FILE.html", "Write a report.")]
Seed = Annotated[int, option("--seed", "N", "Of all that is left to chance; by default 0.")]
TrialSeconds = Annotated[
    float | None, option("--seconds", "N", "Of a trial; by default the task's min_duration, or 10.")
]
ConditionFiles = Annotated[
    list[Path] | None, option("--conditions", "FILE", "Conditions on top of the task's own.")
]
Assignments = Annotated[
    list[str] | None,
    option("--set", "NAME=VALUE", "Set a condition, or draw it from LOW:HIGH. May be repeated."),
]


def conditions(files: list[Path] | None, assignments: list[str] | None) -> list[Path | str]:
    for text in assignments or ():
        if "=" not in text:
            raise InputError(f"--set {text}", "has no value", "Write it as latency=0.02")
    return [*(files or ()), *(assignments or ())]
