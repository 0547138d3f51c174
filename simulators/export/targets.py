"""The formats that a robot can be exported to: what each can carry, and how it is written."""

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.spelling import option
from gapmeter.simulators.export.actuator_settings import (
    feedforward_notes,
    isaaclab_settings,
    mjlab_settings,
)
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.mjcf_edits import edit_mjcf
from gapmeter.simulators.export.mjcf_from_urdf import mjcf_from_urdf
from gapmeter.simulators.export.model_files import ModelFiles
from gapmeter.simulators.export.urdf_edits import edit_urdf, move_meshes
from gapmeter.simulators.export.urdf_from_mjcf import urdf_from_mjcf
from gapmeter.simulators.export.verification import (
    mujoco_problem,
    plain_differences,
    pybullet_problem,
)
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
        problem: Why the plain engine refuses a file, if it does. None if there is no engine here.
        differences: By joint, how far a written file moves from gapmeter's replay of its values.
        one_command: Whether a joint takes a single command, not a target, speed and torque.
        whole_steps: Whether a delay is a whole number of steps.
        one_step_or_more: Whether a delay under one step acts as a whole step.
        keeps_actuators: Whether an MJCF's own actuators go into it as they are.
        asymmetric_torque: Whether the torque limit may differ between the two directions.
    """

    name: str
    title: str
    suffixes: tuple[str, ...]
    write: Callable[[ExportedModel, ModelFiles, Path], Written]
    problem: Callable[[Path], str | None] | None = None
    differences: Callable[[Path, ExportedModel], dict[str, float]] | None = None
    one_command: bool = False
    whole_steps: bool = False
    one_step_or_more: bool = False
    keeps_actuators: bool = False
    asymmetric_torque: bool = False

    @property
    def kinds(self) -> frozenset[str]:
        """The kinds of parameter that it carries."""
        return frozenset(key for key, kind in KINDS.items() if self.name in kind.exports)

    @property
    def has_actuators(self) -> bool:
        return "kp_scale" in self.kinds


def with_remarks(written: Node | str, remarks: Iterable[str]) -> str:
    """The file's text with remarks as a comment at its top, for readers who have only the file."""
    plain = ("".join(c if c.isprintable() else " " for c in remark) for remark in remarks)
    lines = [line for remark in plain for line in textwrap.wrap(remark, 94, subsequent_indent="  ")]
    if isinstance(written, str):
        return "".join(f"# {line}\n" for line in lines) + written
    if lines:
        written.children()[0].comment(lines)
    return str(written)


def _mjcf(exported: ExportedModel, source: ModelFiles, folder: Path) -> Written:
    if source.root.tag == "robot":
        document, notes = mjcf_from_urdf(source.root, exported.mechanism, folder)
    else:
        document, notes = source.document, source.move_to(folder)
    notes += edit_mjcf(document.children()[0], exported)
    return document, notes


def _urdf(exported: ExportedModel, source: ModelFiles, folder: Path) -> Written:
    if source.root.tag == "robot":
        notes = move_meshes(source.root, source.paths[0].parent, folder)
        notes += edit_urdf(source.root, exported)
        document = source.document
    else:
        document, notes = urdf_from_mjcf(exported, source, folder)
    notes.append(
        "a URDF holds no controller and no time step: the gap is under the runs' own commands "
        f"and gains, at a step of {1e3 * exported.timestep:.3g} ms"
    )
    notes.append(
        "PyBullet reads a URDF's inertias only with URDF_USE_INERTIA_FROM_FILE, and never applies "
        "its joint friction; gapmeter.apply_parameters sets both"
    )
    return document, notes + _gravity_notes(exported)


def _settings(
    write: Callable[[ExportedModel], str],
) -> Callable[[ExportedModel, ModelFiles, Path], Written]:
    def written(exported: ExportedModel, _source: ModelFiles, _folder: Path) -> Written:
        repairs = exported.repairs
        repaired = bool(repairs.inertias or repairs.unlimited_joints or repairs.repair_inertias)
        notes = [
            "the repairs under robot.toml's [mend] belong in the model: export an MJCF or URDF too"
        ] * repaired
        return write(exported), notes + feedforward_notes(exported) + _gravity_notes(exported)

    return written


def _gravity_notes(exported: ExportedModel) -> list[str]:
    gravity = tuple(exported.mechanism.gravity)
    return [f"the file holds no gravity: set it to {gravity}"] * (gravity != _EARTH)


TARGETS = {
    target.name: target
    for target in (
        Target(
            "mjcf",
            "MJCF",
            (".xml",),
            _mjcf,
            mujoco_problem,
            plain_differences,
            one_command=True,
            one_step_or_more=True,
            keeps_actuators=True,
            asymmetric_torque=True,
        ),
        Target("urdf", "URDF", (".urdf",), _urdf, pybullet_problem),
        Target(
            "isaaclab",
            "Isaac Lab",
            (".py",),
            _settings(isaaclab_settings),
            whole_steps=True,
        ),
        Target("mjlab", "mjlab", (".py",), _settings(mjlab_settings), whole_steps=True),
    )
}


def find_target(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise InputError(option("to"), f"{name!r} is not known", suggest(name, TARGETS))
    return TARGETS[name.lower()]
