"""Corrections to a model file that robot.toml asks for. They apply alike in every engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.core.settings import Section
from gapmeter.core.spelling import command
from gapmeter.simulators.model.inertial import ROUNDING, rounding_margin

# In kg/m³, and in kg for a link that only joins two joints.
_ALUMINIUM, _TOKEN_MASS = 2700.0, 1e-3


@dataclass(frozen=True)
class Repairs:
    """The table [mend]. `inertias` are moments about the centre of mass, along a link's axes."""

    source: str = ""
    inertias: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    unlimited_joints: tuple[str, ...] = ()
    repair_inertias: bool = False


def parse_repairs(section: Section) -> Repairs:
    section = section.allowing("inertia", "unlimited_joints", "repair_inertias")
    inertias = section.section("inertia")
    return Repairs(
        f"{section.source}, {section.name}",
        {link: inertias.numbers(link, 3, ()) for link in inertias.entries},
        section.texts("unlimited_joints"),
        section.flag("repair_inertias", False),
    )


def apply_repairs(spec: mujoco.MjSpec, repairs: Repairs, path: str) -> dict[str, str]:
    """Returns notes by link on what `repair_inertias` did. An impossible inertia is refused."""
    bodies = {body.name: body for body in spec.bodies[1:]}
    joints = {joint.name: joint for joint in spec.joints}
    for link, moments in repairs.inertias.items():
        if link not in bodies or not bodies[link].explicitinertial:
            cure = suggest(link, bodies) if link not in bodies else "Give it one in the model"
            raise InputError(repairs.source, f"no link {link!r} with an <inertial>", cure)
        _set_moments(bodies[link], np.array(moments))
    for pattern in repairs.unlimited_joints:
        names = select(pattern, joints)
        if not names:
            raise InputError(
                repairs.source, f"{pattern!r} matches no joint", suggest(pattern, joints)
            )
        for name in names:
            joints[name].limited = mujoco.mjtLimited.mjLIMITED_FALSE
    bare = _bare_links(spec) if repairs.repair_inertias else []
    notes = {body.name: _give_inertia(body) for body in bare}
    for name, body in () if spec.compiler.balanceinertia else bodies.items():
        if body.explicitinertial and (note := _check(body, repairs, path)):
            notes[name] = note
    return notes


def inertia_advice(spec: mujoco.MjSpec) -> str | None:
    """What to do about a moving link with no inertia, if there is one. MuJoCo may refuse it."""
    for body in _bare_links(spec):
        return f"Give that link ({body.name}) a mass and an inertia, or {_repair_advice()}"
    return None


def _repair_advice() -> str:
    return f"put repair_inertias = true under [mend] in robot.toml, as {command('init')} does"


def _bare_links(spec: mujoco.MjSpec) -> list[mujoco.MjsBody]:
    return [body for body in spec.bodies[1:] if body.joints and _has_no_inertia(body, spec)]


def _has_no_inertia(body: mujoco.MjsBody, spec: mujoco.MjSpec) -> bool:
    """Whether neither the body, nor its shapes, nor a link welded to it has any inertia."""
    if body.explicitinertial:
        stated = body.inertia if np.isnan(body.fullinertia[0]) else body.fullinertia[:3]
        has_own = body.mass > 0 and stated.any()
    else:
        has_own = bool(body.geoms and spec.compiler.inertiafromgeom)
    welded = (child for child in body.bodies if not child.joints)
    return not has_own and all(_has_no_inertia(child, spec) for child in welded)


def _give_inertia(body: mujoco.MjsBody) -> str:
    if not body.explicitinertial:
        body.explicitinertial, body.ipos = True, [0, 0, 0]
    body.mass = body.mass or _TOKEN_MASS
    radius = np.cbrt(3 * body.mass / (4 * np.pi * _ALUMINIUM))
    _set_moments(body, np.full(3, 0.4 * body.mass * radius**2))
    return f"link {body.name} has no inertia, and gets that of a metal ball of {body.mass:g} kg"


def _check(body: mujoco.MjsBody, repairs: Repairs, path: str) -> str | None:
    diagonal, inertia = body.inertia, np.diag(body.inertia)
    if not np.isnan(body.fullinertia[0]):
        diagonal = body.fullinertia[:3]
        inertia = body.fullinertia[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    moments = np.linalg.eigvalsh(inertia)
    if moments[2] <= (moments[0] + moments[1]) * (1 + ROUNDING) + body.compiler.boundinertia:
        diagonal += rounding_margin(inertia)
        return None
    listed = ", ".join(f"{moment:.4g}" for moment in moments)
    if not repairs.repair_inertias:
        raise InputError(
            f"{path}, link {body.name}",
            f"no rigid body has the moments of inertia {listed}: the largest is over the sum of "
            "the other two",
            f"Correct them, or {_repair_advice()}",
        )
    _set_moments(body, np.full(3, moments.mean()))
    return f"link {body.name}'s impossible moments {listed} are each replaced by their mean"


def _set_moments(body: mujoco.MjsBody, moments: np.ndarray) -> None:
    body.fullinertia[0] = np.nan  # MuJoCo's mark for "not given".
    body.inertia, body.iquat = moments, [1, 0, 0, 0]
    body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
