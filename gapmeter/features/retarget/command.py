"""`gapmeter retarget`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gapmeter
from gapmeter.cli import options
from gapmeter.cli.keywords import one, passing
from gapmeter.cli.options import option
from gapmeter.cli.terminal import present
from gapmeter.features.record.command import parse_pairs

CaptureFile = Annotated[
    Path, typer.Argument(metavar="CAPTURE", help="A BVH file, or a table of keypoints.")
]


@passing(
    start=one(float, "--start", "SECONDS", "Take the capture from this time."),
    end=one(float, "--end", "SECONDS", "Take it up to this time."),
    rate=one(float, "--rate", "Hz", "The frames a second of a table with no times."),
    scale=one(
        float, "--scale", "m", "For one unit of the capture; by default what the legs reach."
    ),
)
def retarget(
    robot: options.RobotFile,
    capture: CaptureFile,
    out: Annotated[Path | None, option("--out", "CLIP.json", "The file to write.")] = None,
    points: Annotated[
        list[str] | None,
        option("--point", "LANDMARK=NAME", "The capture's point for, say, FL_toe. Repeatable."),
    ] = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Turn an animal's motion capture into a clip for a four-legged robot.

    Example: gapmeter retarget go1.xml dog.bvh --start 1 --end 4 --out walk.json
    """
    keywords["points"] = parse_pairs("--point", points, int | str)
    result = gapmeter.retarget(robot, capture, out=out, overwrite=overwrite, **keywords)
    present(result, as_json, report, overwrite, [out])
