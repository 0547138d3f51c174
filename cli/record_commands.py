"""`gapmeter excite` and `gapmeter record`."""

from __future__ import annotations

import signal
import sys
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gapmeter.cli import options, terminal
from gapmeter.cli.options import option
from gapmeter.errors import InputError

if TYPE_CHECKING:
    from gapmeter.workflows.recording.dry_run import DryRun
    from gapmeter.workflows.recording.session import RecordedTrial

_MOTION, _LIMITS, _DRIVER = "Motion", "Limits", "Driver"
Params = Annotated[Path | None, option("--params", "FILE", "Values to simulate with.")]
Rate = Annotated[float | None, option("--rate", "HZ", "Commands a second.")]
MaxSpeed = Annotated[float | None, option("--max-speed", "rad/s", "By default 6.", _LIMITS)]
MaxTorque = Annotated[
    float | None, option("--max-torque", "N·m", "By default the model's.", _LIMITS)
]
Conditions = Annotated[
    list[str] | None, option("--condition", "NAME=VALUE", "Such as a load. Repeatable.")
]


def excite(
    robot: options.RobotFile,
    out: Annotated[Path, option("--out", "PLAN.h5", "The file to write.")],
    seconds: Annotated[float | None, option("--seconds", "N", "The plan's length.")] = None,
    kp: Annotated[float | None, option("--kp", "KP", "The stiffness to command.")] = None,
    kd: Annotated[float | None, option("--kd", "KD", "The damping gain to command.")] = None,
    params: Params = None,
    rate: Rate = None,
    condition: Conditions = None,
    as_json: options.Json = False,
    kind: Annotated[
        str, option("--kind", "chirp|multisine|steps", "By default a chirp.", _MOTION)
    ] = "chirp",
    replay: Annotated[
        Path | None, option("--replay", "RUN", "Repeat an earlier run's commands.", _MOTION)
    ] = None,
    optimise: Annotated[
        bool,
        typer.Option(
            "--optimise",
            "--optimize",
            help="Design the most telling motion.",
            rich_help_panel=_MOTION,
        ),
    ] = False,
    free: Annotated[
        list[str] | None, option("--free", "GLOB", "The parameters to design for.", _MOTION)
    ] = None,
    joints: Annotated[
        list[str] | None, option("--joints", "GLOB", "Move only these. Repeatable.", _MOTION)
    ] = None,
    center: Annotated[
        list[str] | None, option("--center", "GLOB=VALUE", "The pose to move about.", _MOTION)
    ] = None,
    seed: Annotated[int, option("--seed", "N", "By default 0.", _MOTION)] = 0,
    amplitude: Annotated[
        float | None, option("--amplitude", "rad", "At most; by default 0.5.", _LIMITS)
    ] = None,
    max_frequency: Annotated[
        float | None, option("--max-frequency", "HZ", "By default 5.", _LIMITS)
    ] = None,
    max_speed: MaxSpeed = None,
    max_torque: MaxTorque = None,
    base: options.Base = None,
) -> None:
    """Plan a motion for `record`, inside the robot's limits.

    Example: gapmeter excite go2.xml --base fixed --seconds 20 --kp 25 --kd 1 --out plan.h5
    """
    from gapmeter import api
    from gapmeter.reports import record_summary

    with terminal.progress_bar("plan") as progress:
        result = api.excite(
            robot,
            seconds=seconds,
            kp=kp,
            kd=kd,
            out=out,
            kind=kind.lower(),
            replay=replay,
            optimise=optimise,
            free=free or (),
            params=params,
            joints=joints or (),
            center=_pairs("--center", center, int | float),
            amplitude=amplitude,
            max_frequency=max_frequency,
            max_speed=max_speed,
            max_torque=max_torque,
            rate=rate,
            conditions=_pairs("--condition", condition, int | float | str),
            seed=seed,
            base=base,
            progress=progress,
        )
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


def record(
    robot: options.RobotFile,
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="From `excite`, or an earlier run.")],
    driver: Annotated[
        str, option("--driver", "NAME", "unitree, feetech, dynamixel, an engine or FILE.py:CLASS.")
    ],
    out: options.Out,
    yes: Annotated[bool, typer.Option("--yes", help="Move the robot without asking.")] = False,
    repeats: Annotated[int, option("--repeats", "N", "Trials; by default one.")] = 1,
    task: Annotated[Path | None, option("--task", "FILE", "Decides each outcome.")] = None,
    ask: Annotated[bool, typer.Option("--ask", help="Ask for each trial's outcome.")] = False,
    params: Params = None,
    rate: Rate = None,
    condition: Conditions = None,
    as_json: options.Json = False,
    port: Annotated[str | None, option("--port", "DEVICE", "A serial bus.", _DRIVER)] = None,
    interface: Annotated[
        str | None, option("--interface", "NAME", "The robot's network interface.", _DRIVER)
    ] = None,
    setting: Annotated[
        list[str] | None, option("--option", "NAME=VALUE", "Any other setting.", _DRIVER)
    ] = None,
    watchdog: Annotated[
        float | None, option("--watchdog", "SECONDS", "The longest silence; usually 0.1.", _LIMITS)
    ] = None,
    max_speed: MaxSpeed = None,
    max_torque: MaxTorque = None,
    base: options.Base = None,
) -> None:
    """Play a plan on a robot and save the runs. This moves a real machine.

    Example: gapmeter record go2.xml plan.h5 --base fixed --driver mujoco --out runs
    """
    from gapmeter import api
    from gapmeter.reports import record_summary
    from gapmeter.workflows.recording.interrupts import SIGNALS

    if ask and task is not None:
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
        result = api.record(
            robot,
            plan,
            driver=driver,
            out=out,
            confirm=confirm,
            options=settings,
            repeats=repeats,
            rate=rate,
            watchdog=watchdog,
            params=params,
            max_speed=max_speed,
            max_torque=max_torque,
            conditions=_pairs("--condition", condition, int | float | str),
            task=task,
            judge=(lambda n: terminal.ask(f"Was trial {n} a success?", "--task")) if ask else None,
            on_trial=show_trial,
            base=base,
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
