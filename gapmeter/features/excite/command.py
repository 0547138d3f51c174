"""`gapmeter excite`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import groups, options
from gapmeter.cli.keywords import many, one, passing, word
from gapmeter.cli.options import option
from gapmeter.cli.progress import Stage, working
from gapmeter.cli.terminal import present
from gapmeter.features.record.command import LIMITED, LIMITS, Conditions, parse_pairs
from gapmeter.report.terminal import say

_MOTION = "Motion"
Optimise = Annotated[
    bool | None,
    typer.Option(
        "--optimise", "--optimize", help="Design the most telling motion.", rich_help_panel=_MOTION
    ),
]
_STAGES = {
    "plan": Stage("Fitting the motion into the limits", 0, 0.05),
    "design": Stage("Designing the motion", 0.05, 1),
}


@passing(
    {
        "seconds": one(float, "--seconds", "SECONDS", "The plan's length."),
        "kp": one(float, "--kp", "N·m/rad", "The stiffness to command."),
        "kd": one(float, "--kd", "N·m·s/rad", "The damping gain to command."),
        "signal": word(
            "--signal", "position|torque", "What a fit will compare; by default position.", _MOTION
        ),
        "kind": word("--kind", "chirp|multisine|steps", "By default a chirp.", _MOTION),
        "replay": one(Path, "--replay", "RUN", "Repeat an earlier run's commands.", _MOTION),
        "optimise": Optimise,
        "free": many(str, "--free", "GLOB", "The parameters to design for.", _MOTION),
        "joints": many(str, "--joints", "GLOB", "Move only these.", _MOTION),
        "amplitude": one(
            float, "--amplitude", "rad", "At most; by default 0.5, or 1.5 for torque.", LIMITS
        ),
        "max_frequency": one(
            float, "--max-frequency", "Hz", "By default 5, or 1 for torque.", LIMITS
        ),
        "max_acceleration": one(
            float, "--max-acceleration", "rad/s²", "With --signal torque.", LIMITS
        ),
        "floor": one(
            float,
            "--floor",
            "m",
            "Its height, with --signal torque; by default the base's.",
            LIMITS,
        ),
    },
    LIMITED,
    groups.SEED,
    groups.BASE,
)
def excite(
    robot: options.RobotFile,
    out: Annotated[Path, option("--out", "PLAN.h5", "The file to write.")],
    overwrite: options.Overwrite = False,
    condition: Conditions = None,
    as_json: options.Json = False,
    report: options.Report = None,
    center: Annotated[
        list[str] | None,
        option("--center", "GLOB=VALUE", "The pose to move about. Repeatable.", _MOTION),
    ] = None,
    **keywords: Any,
) -> None:
    """Plan a motion for `record`, inside the robot's limits.

    Example: gapmeter excite go2.xml --base fixed --seconds 20 --kp 25 --kd 1 --out plan.h5

    Example: gapmeter excite arm.urdf --signal torque --seconds 20 --out plan.h5
    """
    keywords["center"] = parse_pairs("--center", center, int | float)
    keywords["conditions"] = parse_pairs("--condition", condition, int | float | str)
    with working("plan", _STAGES) as progress:
        result = gapmeter.excite(robot, out=out, overwrite=overwrite, progress=progress, **keywords)
    present(result, as_json, report, overwrite, [out.with_suffix(".csv")] * bool(result.periodic))
    if not as_json:
        say(f"Wrote {out} ({result.kind}). Try it in simulation: gapmeter record --driver mujoco")
