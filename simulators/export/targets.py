"""The formats that a robot can be exported to: what each can carry, and how it is written."""

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.mjcf_edits import edit_mjcf
from gapmeter.simulators.export.mjcf_from_urdf import mjcf_from_urdf
from gapmeter.simulators.export.model_files import ModelFiles
from gapmeter.simulators.export.trainers.writing import trainer_module
from gapmeter.simulators.export.urdf import edit_urdf, move_meshes, urdf_from_mjcf
from gapmeter.simulators.model.xml_text import Node
from gapmeter.simulators.parameters.kinds import KINDS

_EARTH = (0, 0, -9.81)

Written = tuple[Node | str, list[str]]


@dataclass(frozen=True)
class Target:
    """One format.

    Attributes:
        write: From the exported model, the model's files and the output's folder to XML or Python
            text, and notes.
        engine: The plain engine in which the file is checked, or None if there is none here.
        unchecked: With no engine, what is known of such a file.
    """

    name: str
    title: str
    suffix: str
    write: Callable[[ExportedModel, ModelFiles, Path], Written]
    engine: str | None = None
    unchecked: str = ""

    @property
    def is_mjcf(self) -> bool:
        """Only an MJCF keeps all of a model's own actuators, and its coupled motors.

        But its joints take a single command, and a delay under one step acts as a whole one.
        """
        return self.name == "mjcf"

    @property
    def runs_law(self) -> bool:
        """Whether the file is a program that has the actuator law in it."""
        return self.suffix == ".py"

    @property
    def can_creep(self) -> bool:
        """Whether it runs in MuJoCo, so that an MJCF's dry friction goes on creeping."""
        return self.name in ("mjcf", "mjlab")

    @property
    def kinds(self) -> frozenset[str]:
        """The kinds of parameter that it carries."""
        return frozenset(key for key, kind in KINDS.items() if self.name in kind.exports)

    @property
    def has_actuators(self) -> bool:
        return "kp_scale" in self.kinds


def with_header_comment(written: Node | str, remarks: Iterable[str]) -> str:
    """The file's text with remarks as a comment at its top, for readers who have only the file."""
    plain = ("".join(c if c.isprintable() else " " for c in remark) for remark in remarks)
    lines = [line for remark in plain for line in textwrap.wrap(remark, 94, subsequent_indent="  ")]
    if isinstance(written, str):
        return "".join(f"# {line}\n" for line in lines) + written
    if lines:
        written.root.comment(lines)
    return str(written)


def _mjcf(exported: ExportedModel, source: ModelFiles, folder: Path) -> Written:
    if source.root.tag == "robot":
        document, notes = mjcf_from_urdf(source.root, exported.mechanism, folder)
    else:
        document, missing = source.document, source.move_to(folder)
        note = f"so that MuJoCo loads it, files not found are commented out: {listing(missing)}"
        notes = [note] * bool(missing)
    return document, notes + edit_mjcf(document.root, exported)


def _urdf(exported: ExportedModel, source: ModelFiles, folder: Path) -> Written:
    if source.root.tag == "robot":
        notes = move_meshes(source.root, source.paths[0].parent, folder)
        notes += edit_urdf(source.root, exported)
        document = source.document
    else:
        document, notes = urdf_from_mjcf(exported, source, folder)
    notes.append(
        "a URDF holds no controller and no time step: the gap is under the runs' own torques, "
        f"or commands and gains, at a step of {1e3 * exported.timestep:.3g} ms"
    )
    notes.append(
        "PyBullet reads a URDF's inertias only with URDF_USE_INERTIA_FROM_FILE, and never applies "
        "its joint friction; gapmeter.apply_parameters sets both"
    )
    return document, notes + _gravity_notes(exported)


def _trainer(name: str, exported: ExportedModel, *_: object) -> Written:
    text, notes = trainer_module(name, exported)
    if lost := exported.ranges.not_carried:
        notes.append(f"the file lists these ranges, but cannot draw them: {listing(lost)}")
    return text, notes + _gravity_notes(exported)


def _gravity_notes(exported: ExportedModel) -> list[str]:
    gravity = tuple(exported.mechanism.gravity)
    return [f"the file holds no gravity: set it to {gravity}"] * (gravity != _EARTH)


_ROWS = (
    Target("mjcf", "MJCF", ".xml", _mjcf, "MuJoCo"),
    Target("urdf", "URDF", ".urdf", _urdf, "PyBullet"),
    Target(
        "isaaclab",
        "Isaac Lab",
        ".py",
        partial(_trainer, "isaaclab"),
        unchecked="NOT RUN: gapmeter cannot run Isaac Lab.",
    ),
    Target(
        "mjlab",
        "mjlab",
        ".py",
        partial(_trainer, "mjlab"),
        unchecked="Its code was checked in mjlab 1.6.1, but this fit was not run there.",
    ),
)
TARGETS = {target.name: target for target in _ROWS}


def find_target(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise InputError(option("to"), f"{name!r} is not known", suggest(name, TARGETS))
    return TARGETS[name.lower()]
