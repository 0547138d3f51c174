"""`gapmeter record`."""

from __future__ import annotations

import signal
import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options, terminal
from gapmeter.cli.keywords import one, passing
from gapmeter.cli.options import option
from gapmeter.cli.terminal import complain, print_json
from gapmeter.core.errors import InputError
from gapmeter.report.terminal import print_blocks, print_notes, say

if TYPE_CHECKING:
    from gapmeter.features.excite.dry_run import DryRun
    from gapmeter.features.record.result import RecordedTrial

LIMITS, _DRIVER = "Limits", "Driver"
LIMITED = {
    "params": one(Path, "--params", "FILE", "Values to simulate with."),
    "rate": one(float, "--rate", "Hz", "Commands a second."),
    "max_speed": one(
        float, "--max-speed", "rad/s", "By default 6; never over the model's.", LIMITS
    ),
    "max_torque": one(float, "--max-torque", "N·m", "Under the model's.", LIMITS),
}
Conditions = Annotated[
    list[str] | None, option("--condition", "NAME=VALUE", "Such as a load. Repeatable.")
]


@passing(
    LIMITED,
    groups.BASE,
    repeats=one(int, "--repeats", "N", "Trials; by default one."),
    task=one(Path, "--task", "FILE", "Decides each outcome."),
    watchdog=one(float, "--watchdog", "SECONDS", "The longest silence; usually 0.1.", LIMITS),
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
    from gapmeter.features.excite.report import dry_run_table
    from gapmeter.features.record import report
    from gapmeter.features.record.interrupts import SIGNALS

    if ask and "task" in keywords:
        raise InputError("--ask", "and --task would both decide the outcomes", "Drop one")
    settings = parse_pairs("--option", setting, object)
    settings |= {key: value for key, value in (("port", port), ("interface", interface)) if value}
    received: list[int] = []
    trials: list[RecordedTrial] = []

    def confirm(dry_run: DryRun) -> bool:
        # On standard error, so that it shows with --json too.
        with redirect_stdout(sys.stderr):
            print_blocks([dry_run_table(dry_run)])
            print_notes(dry_run.notes)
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
            say(report.trial_line(trial))

    try:
        result = gapmeter.record(
            robot,
            plan,
            driver=driver,
            out=out,
            confirm=confirm,
            options=settings,
            conditions=parse_pairs("--condition", condition, int | float | str),
            judge=(lambda n: terminal.ask(f"Was trial {n} a success?", "--task")) if ask else None,
            on_trial=show_trial,
            **keywords,
        )
    except KeyboardInterrupt:
        if trials and trials[-1].fault:
            complain(report.fault_line(trials[-1].fault))
        else:
            with redirect_stdout(sys.stderr):
                say("Interrupted, with the robot at rest.")
        sys.exit(128 + (received[0] if received else signal.SIGINT))
    if as_json:
        print_json(result)
    if result.fault is not None:
        complain(report.fault_line(result.fault))
        sys.exit(1)


def parse_pairs(name: str, texts: list[str] | None, kind: Any) -> dict[str, Any]:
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
