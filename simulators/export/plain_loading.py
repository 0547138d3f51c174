"""Proves that an export loads in its engine, before it takes the place of any file."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import mujoco

from gapmeter.core.errors import InputError
from gapmeter.simulators.engines.quiet import mujoco_warnings, silenced


def check_loads(text: str, out: Path, load: Callable[[Path], str | None]) -> None:
    """The trial file stands beside `out`, where its relative paths start."""
    out.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(out.suffix.lower(), ".gapmeter-", out.parent)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
        problem = load(Path(name))
    finally:
        Path(name).unlink()
    if problem:
        raise InputError(
            out, f"was not written, as {problem}", "Check that the model itself loads there"
        )


def mujoco_problem(path: Path) -> str | None:
    try:
        with mujoco_warnings():
            mujoco.MjModel.from_xml_path(str(path))
    except (ValueError, mujoco.FatalError) as error:
        return f"MuJoCo refuses it: {' '.join(str(error).split())}"
    return None


def pybullet_problem(path: Path) -> str | None:
    with silenced():
        import pybullet

        client = pybullet.connect(pybullet.DIRECT)
        try:
            pybullet.loadURDF(str(path), useFixedBase=True, physicsClientId=client)
        except pybullet.error:
            return "PyBullet refuses it"
        finally:
            pybullet.disconnect(client)
    return None
