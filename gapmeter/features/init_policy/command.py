"""`gapmeter init-policy`."""

from pathlib import Path
from typing import Annotated

import typer

import gapmeter
from gapmeter.cli import options
from gapmeter.cli.options import option
from gapmeter.cli.terminal import present


def init_policy(
    robot: options.RobotFile,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="NETWORK [YAML]",
            help="An ONNX or TorchScript file, and its YAML files.",
        ),
    ],
    out: Annotated[
        Path, option("--out", "FILE", "The file to write; by default policy.toml.")
    ] = Path("policy.toml"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Draft a policy.toml from an export of legged_gym, mjlab or Isaac Lab.

    Example: gapmeter init-policy robot.toml motion.pt g1.yaml
    """
    present(gapmeter.init_policy(robot, files, out=out, overwrite=overwrite), as_json)
