"""`gapmeter excite` and `gapmeter record`."""

from __future__ import annotations

import signal
import sys
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options, terminal
from gapmeter.cli.keywords import many, one, passing, word
from gapmeter.cli.options import option
from gapmeter.errors import InputError

if TYPE_CHECKING:
    from gapmeter.workflows.recording.dry_run import DryRun
    from gapmeter.workflows.recording.session import RecordedTrial

_MOTION, _LIMITS, _DRIVER = "Motion", "Limits", "Driver"
_LIMITED = {
    "params": one(Path, "--params", "FILE", "Values to simulate with."),
    "rate": one(float, "--rate", "Hz", "Commands a second."),
    "max_speed": one(
        float, "--max-speed", "rad/s", "By default 6; never over the model's.", _LIMITS
    ),
    "max_torque": one(float, "--max-torque", "N·m", "Under the model's.", _LIMITS),
}
Conditions = Annotated[
    list[str] | None, option("--condition", "NAME=VALUE", "Such as a load. Repeatable.")
]
Optimise = Annotated[
    bool | None,
    typer.Option(
        "--optimise", "--optimize", help="Design the most telling motion.", rich_help_panel=_MOTION
    ),
]


@passing(
    {
        "seconds": one(float, "--seconds", "SECONDS", "The plan's length."),
        "kp": one(float, "--kp", "N·m/rad", "The stiffness to command."),
        "kd": one(float, "--kd", "N·m·s/rad", "The damping gain to command."),
        "kind": word("--kind", "chirp|multisine|steps", "By default a chirp.", _MOTION),
        "replay": one(Path, "--replay", "RUN", "Repeat an earlier run's commands.", _MOTION),
        "optimise": Optimise,
        "free": many(str, "--free", "GLOB", "The parameters to design for.", _MOTION),
        "joints": many(str, "--joints", "GLOB", "Move only these.", _MOTION),
        "amplitude": one(float, "--amplitude", "rad", "At most; by default 0.5.", _LIMITS),
        "max_frequency": one(float, "--max-frequency", "Hz", "By default 5.", _LIMITS),
    },
    _LIMITED,
    groups.SEED,
    groups.BASE,
)
def excite(
    robot: options.RobotFile,
    out: Annotated[Path, option("--out", "PLAN.h5", "The file to write.")],
    overwrite: options.Overwrite = False,
    condition: Conditions = None,
    as_json: options.Json = False,
    center: Annotated[
        list[str] | None,
        option("--center", "GLOB=VALUE", "The pose to move about. Repeatable.", _MOTION),
    ] = None,
    **keywords: Any,
) -> None:
    """Plan a motion for `record`, inside the robot's limits.

    Example: gapmeter excite go2.xml --base fixed --seconds 20 --kp 25 --kd 1 --out plan.h5
    """
    from gapmeter.reports import record_summary

    keywords["center"] = _pairs("--center", center, int | float)
    keywords["conditions"] = _pairs("--condition", condition, int | float | str)
    with terminal.working("plan") as progress:
        result = gapmeter.excite(robot, out=out, overwrite=overwrite, progress=progress, **keywords)
    if as_json:
        terminal.show_json(result)
        return
    terminal.show_tables([record_summary.dry_run_table(result.dry_run)])
    if result.errors:
        terminal.say(record_summary.design_verdict(result), "bold")
    terminal.show_notes(result.dry_run.notes)
    terminal.say(
        f"Wrote {out} ({result.kind}). Rehearse it with `gapmeter record --driver mujoco`."
    )


@passing(
    _LIMITED,
    groups.BASE,
    repeats=one(int, "--repeats", "N", "Trials; by default one."),
    task=one(Path, "--task", "FILE", "Decides each outcome."),
    watchdog=one(float, "--watchdog", "SECONDS", "The longest silence; usually 0.1.", _LIMITS),
)
def record(
    robot: options.RobotFile,
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="From `excite`, or an earlier run.")],
    driver: Annotated[
        str, option("--driver", "NAME", "unitree, feetech, dynamixel, an engine or FILE.py:CLASS.")
    ],
    out: options.Out,
    yes: Annotated[bool, option("--yes", "", "Move the robot without asking.")] = False,
    ask: Annotated[bool, option("--ask", "", "Ask for each trial's outcome.")] = False,
    condition: Conditions = None,
    as_json: options.Json = False,
    port: Annotated[str | None, option("--port", "DEVICE", "A serial bus.", _DRIVER)] = None,
    interface: Annotated[
        str | None, option("--interface", "NAME", "The robot's network interface.", _DRIVER)
    ] = None,
    setting: Annotated[
        list[str] | None, option("--option", "NAME=VALUE", "Any other setting.", _DRIVER)
    ] = None,
    **keywords: Any,
) -> None:
    """Play a plan on a robot and save the runs. This moves a real machine.

    Example: gapmeter record go2.xml plan.h5 --base fixed --driver mujoco --out runs
    """
    from gapmeter.reports import record_summary
    from gapmeter.workflows.recording.interrupts import SIGNALS

    if ask and "task" in keywords:
        raise InputError("--ask", "and --task would both decide the outcomes", "Drop one")
    settings = _pairs("--option", setting, object)
    settings |= {key: value for key, value in (("port", port), ("interface", interface)) if value}
    received: list[int] = []
    trials: list[RecordedTrial] = []

    def confirm(dry_run: DryRun) -> bool:
        # On standard error, so that it shows with --json too.
        with terminal.on_standard_error():
            terminal.show_tables([record_summary.dry_run_table(dry_run)])
            terminal.show_notes(dry_run.notes)
        question = f"Stand clear, with the power switch in reach. Move the robot ({driver})?"
        if not (yes or terminal.ask(question, "--yes")):
            return False
        for number in SIGNALS:
            signal.signal(number, on_signal)
        return True

    def on_signal(number: int, frame: object) -> None:
        """`record` passes a signal on once the robot is stopped. Any other finds it at rest."""
        received.append(number)
        raise KeyboardInterrupt

    def show_trial(trial: RecordedTrial) -> None:
        trials.append(trial)
        if not as_json:
            terminal.say(record_summary.trial_line(trial))

    try:
        result = gapmeter.record(
            robot,
            plan,
            driver=driver,
            out=out,
            confirm=confirm,
            options=settings,
            conditions=_pairs("--condition", condition, int | float | str),
            judge=(lambda n: terminal.ask(f"Was trial {n} a success?", "--task")) if ask else None,
            on_trial=show_trial,
            **keywords,
        )
    except KeyboardInterrupt:
        if trials and trials[-1].fault:
            terminal.complain(record_summary.fault_line(trials[-1].fault))
        else:
            with terminal.on_standard_error():
                terminal.say("Interrupted, with the robot at rest.")
        sys.exit(128 + (received[0] if received else signal.SIGINT))
    if as_json:
        terminal.show_json(result)
    if result.fault is not None:
        terminal.complain(record_summary.fault_line(result.fault))
        sys.exit(1)


def _pairs(name: str, texts: list[str] | None, kind: Any) -> dict[str, Any]:
    """Each value as TOML reads it, or else as text."""
    pairs = {}
    for text in texts or ():
        key, _, written = (part.strip() for part in text.partition("="))
        try:
            pairs[key] = tomllib.loads(f"value = {written}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            pairs[key] = written
        if not (key and written and isinstance(pairs[key], kind)):
            raise InputError(name, f"{text!r} cannot be read", "Write it like name=0.5")
    return pairs
