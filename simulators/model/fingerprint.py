"""Tells one robot's model from another's, by figures that no frame, pose or file format changes."""

import math
import pickle
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gapmeter.simulators.model.inertial import Inertial
from gapmeter.simulators.model.mechanism import GRAVCOMP, Mechanism
from gapmeter.simulators.parameters.fit_context import Fingerprint

PASSIVE = ("armature", "damping", "friction")
# Two descriptions of one robot differ by their rounding.
_RELATIVE_TOLERANCE = 0.01
_WEIGHTLESS = 1e-5
# Two models of one robot, such as its URDF and its MJCF, may share out its mass this differently.
_MINOR_FACTOR = 1.5
# Each figure in words, and the difference in it that never counts.
_FIGURES = {
    "type": ("type", 0.0),
    "parent": ("parent joint", 0.0),
    "mass": ("mass in kg", _WEIGHTLESS),
    "inertia": ("inertia in kg·m²", 1e-8),
    "lever": ("distance in m to the centre of mass", 1e-4),
    "span": ("distance in m from the parent joint", 1e-4),
    "twist": ("cosine of the angle to the parent joint's axis", 0.01),
    **{kind: (kind, 1e-6) for kind in (*PASSIVE, "spring")},
}


def fingerprint(
    mechanism: Mechanism, inertials: Sequence[Inertial], parts: Collection[str]
) -> dict[str, dict[str, float | str]]:
    """Figures for every joint and the body that it carries, and more for the `parts` named."""
    figures = {}
    for index, joint in enumerate(mechanism.joints):
        name = f"joint.{joint.name}"
        own = figures[name] = _of_joint(mechanism, index, mechanism.carried_by(index, inertials))
        if name in parts:
            own |= {kind: getattr(joint, kind) for kind in PASSIVE}
            own |= {"spring": joint.stiffness, "reference": joint.reference}
    for name, servo in own_servos(mechanism).items():
        figures[name] |= servo if name in parts else {}
    for index, (link, body) in enumerate(zip(mechanism.links, inertials, strict=True)):
        moves = max(mechanism.carriers[index], mechanism.floaters[index]) >= 0
        if moves and (name := f"link.{link.name}") in parts:
            figures[name] = {"mass": body.mass, "inertia": float(np.trace(body.inertia)) / 3}
            if body.mass > _WEIGHTLESS:
                figures[name]["lever"] = math.dist(body.center, link.position)
    return figures


def motor_figures(mechanism: Mechanism) -> dict[str, dict[str, float | str]]:
    """Each motor's ratio to each joint that turns it, and whether it couples their control."""
    return {
        f"motor.{motor.name}": {
            f"joint.{name}": ratio
            for name, ratio in zip(mechanism.joint_names, motor.ratios.tolist(), strict=True)
            if ratio
        }
        | ({"controlled": 1.0} if motor.joint in mechanism.coupled_drives else {})
        for motor in mechanism.motors
    }


def own_servos(mechanism: Mechanism) -> dict[str, dict[str, float]]:
    """The servos' figures that an export changes beyond a fit's gains. They are never compared."""
    servos = {
        f"joint.{j.name}": {"filter": j.drive.target_filter} for j in mechanism.joints if j.drive.kp
    }
    if mechanism.native_actuators:
        biases = pickle.loads(mechanism.mujoco_model).actuator_biasprm
        for own, (_, kp, kd, *_) in zip(mechanism.native_actuators, -biases, strict=False):
            figures = {"kp": kp, "kd": kd} if own.has_gains else {"native": 1.0}
            servos.setdefault(f"joint.{mechanism.joint_names[own.joints[0]]}", {}).update(figures)
    if GRAVCOMP in mechanism.features:
        for name in mechanism.joint_names:
            servos.setdefault(f"joint.{name}", {})["gravcomp"] = 1.0
    return {name: {k: float(v) + 0.0 for k, v in own.items()} for name, own in servos.items()}


class Difference(NamedTuple):
    """It `is_slight` if it could be the same robot, and no fitted value rests on the figure."""

    name: str
    text: str
    is_slight: bool


def differences(then: Fingerprint, now: Fingerprint) -> Iterator[Difference]:
    """Yield each figure that both fingerprints have and that differs."""
    for part, figures in then.items():
        for figure, (words, tolerance) in _FIGURES.items():
            old, new = figures.get(figure), now.get(part, {}).get(figure)
            if old is None or new is None or old == new:
                continue
            is_slight = part.startswith("joint.") and figure in ("mass", "inertia", "lever")
            if isinstance(old, str) or isinstance(new, str):
                change = f"{new or 'none'} here and was {old or 'none'}"
            elif math.isclose(old, new, rel_tol=_RELATIVE_TOLERANCE, abs_tol=tolerance):
                continue
            else:
                change = f"{new:.4g} here and was {old:.4g}"
                is_slight &= max(old, new) < _MINOR_FACTOR * min(old, new)
            text = f"at {part.replace('.', ' ', 1)}, the {words} is {change}"
            yield Difference(f"{part}.{figure}", text, is_slight)


def _of_joint(mechanism: Mechanism, index: int, body: Inertial) -> dict[str, float | str]:
    joint = mechanism.joints[index]
    parent = mechanism.joints[joint.parent] if joint.parent >= 0 else None
    figures: dict[str, float | str] = {
        "type": "slider" if joint.slides else "hinge",
        "parent": parent.name if parent else "",
        "mass": body.mass,
    }
    if not joint.slides and body.mass > _WEIGHTLESS:
        figures["lever"] = float(np.linalg.norm(np.cross(joint.axis, body.center - joint.anchor)))
        figures["inertia"] = float(joint.axis @ body.inertia @ joint.axis)
    if parent:
        figures["twist"] = float(joint.axis @ parent.axis)
    if parent and not (joint.slides or parent.slides):
        figures["span"] = math.dist(joint.anchor, parent.anchor)
    return figures
