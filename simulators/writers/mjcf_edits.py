"""Writes a blueprint's values into an MJCF, touching only what differs."""

import math
import pickle
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.arrays import Floats
from gapmeter.errors import InputError
from gapmeter.names import select
from gapmeter.quaternions import from_matrix
from gapmeter.simulators.loading.load import load_mechanism
from gapmeter.simulators.mechanism import Inertial, Link
from gapmeter.simulators.sticking import STICKING_IMPEDANCE, creeping_joints
from gapmeter.simulators.writers.blueprint import (
    Blueprint,
    changes_mass_only,
    in_frame,
    possible_moments,
)
from gapmeter.simulators.writers.mjcf_actuators import replace_actuators
from gapmeter.simulators.writers.mjcf_bystanders import switch_off_bystanders
from gapmeter.simulators.writers.mjcf_contacts import write_contacts
from gapmeter.simulators.writers.model_files import setting
from gapmeter.simulators.writers.xml_text import Node, as_text

_NEEDED_FLAGS = ("constraint", "frictionloss", "damper", "gravity", "eulerdamp", "actuation")


def edit_mjcf(root: Node, blueprint: Blueprint) -> list[str]:
    model = _by_joint(blueprint)
    bodies, joints = _bodies_and_joints(root, blueprint)
    for index, node in enumerate(joints):
        _edit_joint(root, node, index, blueprint, model)
    _undo_spring_dampers(root, joints, blueprint)
    _shift_tendons(root, blueprint, model)
    _edit_inertials(root, bodies, blueprint)
    replace_actuators(root, blueprint)
    notes = _edit_options(root, blueprint) + switch_off_bystanders(root, blueprint, model)
    notes += write_contacts(root, bodies, blueprint)
    for link in blueprint.mechanism.bodies.values():
        if blueprint.mechanism.links[link].name not in blueprint.mechanism.free_links:
            bodies[link].ensure("freejoint", first=True)
    if any(servo.delay for servo in blueprint.servos.values()):
        notes.append(
            "MuJoCo's delay buffers start at zero: after a reset, fill each with the first "
            "command by mj_initCtrlHistory"
        )
    if blueprint.mechanism.free_links and not blueprint.mechanism.bodies:
        notes.append(
            "the free joint is kept; to replay a held robot, remove it and turn contacts off"
        )
    return notes


def _by_joint(blueprint: Blueprint) -> mujoco.MjModel:
    """The engine's model with no free joints, so that a joint's index is also its dof's."""
    mechanism = blueprint.mechanism
    if mechanism.bodies:
        mechanism = load_mechanism(Path(mechanism.source), blueprint.mends)
    return pickle.loads(mechanism.mujoco_model)


def write_inertial(body: Node, link: Link, inertial: Inertial) -> None:
    local = in_frame(inertial, link.position, link.rotation)
    moments, axes = possible_moments(local.inertia)
    node = body.ensure("inertial", first=True)
    node.unset("fullinertia", "euler", "axisangle", "xyaxes", "zaxis")
    node.set(pos=local.center, quat=from_matrix(axes), mass=local.mass, diaginertia=moments)


def _bodies_and_joints(root: Node, blueprint: Blueprint) -> tuple[list[Node], list[Node]]:
    """The elements of the mechanism's links and joints: by name, or if unnamed by their place."""
    mechanism = blueprint.mechanism
    bodies = [body for world in root.children("worldbody") for body in world.descendants("body")]
    joints = [joint for body in bodies for joint in _own_joints(body)]
    matched = []
    for nodes, parts in ((bodies, mechanism.links), (joints, mechanism.joints)):
        named = {node.get("name"): node for node in nodes}
        unnamed = (node for node in nodes if not node.get("name"))
        found = [named.get(part.name) or next(unnamed, None) for part in parts]
        if None in found or len(nodes) != len(parts):
            raise InputError(
                mechanism.source,
                "builds bodies by <attach>, <replicate> or the like, so there is no element to "
                "hold their values",
                "Save it flat with MjSpec.to_xml and export that file",
            )
        matched.append([node for node in found if node])
    return matched[0], matched[1]


def _own_joints(body: Node) -> list[Node]:
    return [
        joint
        for node in body.children("joint", "frame")
        for joint in (_own_joints(node) if node.tag == "frame" else [node])
        if joint.get("type") != "free"
    ]


def _edit_joint(
    root: Node, node: Node, index: int, blueprint: Blueprint, model: mujoco.MjModel
) -> None:
    joint = blueprint.mechanism.joints[index]
    servo = blueprint.servos.get(joint.name)
    for kind, name in (("armature",) * 2, ("damping",) * 2, ("friction", "frictionloss")):
        value, stated = blueprint.value(kind, index), getattr(model, f"dof_{name}")[index]
        if servo is None:  # An actuator that stays still adds its own share.
            value = max(value - max(getattr(joint, kind) - stated, 0), 0)
        if not math.isclose(value, stated, rel_tol=1e-14):
            _set_linear_term(node, name, value)
    if blueprint.value("friction", index) and creeping_joints(model)[index]:
        node.set(
            solimpfriction=[STICKING_IMPEDANCE] * 2, solreffriction=(2 * blueprint.timestep, 1)
        )
    if any(select(pattern, [joint.name]) for pattern in blueprint.mends.unlimited_joints):
        node.set(limited="false")
    if offset := blueprint.value("encoder_offset", index):  # So that qpos is the encoder's reading.
        unit = 1 if joint.slides or setting(root, "angle") == "radian" else math.degrees(1)
        node.set(ref=unit * (joint.reference + offset))
        # A tendon's slack length is by default taken at the springs' pose.
        if joint.stiffness or model.jnt_stiffnesspoly[index].any() or model.ntendon:
            node.set(springref=unit * (joint.spring_reference + offset))
        if joint.limits:
            node.set(range=unit * np.add(joint.limits, offset))
    if servo is not None:
        node.set(name=joint.name)
        low, high = model.jnt_actfrcrange[index]
        # The range would also clip the sum of the servo's torque and gravity compensation.
        clips = model.jnt_actgravcomp[index] or not low <= servo.lowest <= servo.highest <= high
        if model.jnt_actfrclimited[index] and clips:
            node.set(actuatorfrclimited="false")


def _undo_spring_dampers(root: Node, joints: list[Node], blueprint: Blueprint) -> None:
    """`springdamper` would work out stiffness and damping anew, over the written values."""
    derived = [node for node in root.descendants("joint") if any(node.numbers("springdamper"))]
    for node in derived:
        node.unset("springdamper")
    for index, node in enumerate(joints if derived else ()):
        stiffness = blueprint.mechanism.joints[index].stiffness
        if stiffness:
            _set_linear_term(node, "stiffness", stiffness)
            _set_linear_term(node, "damping", blueprint.value("damping", index))


def _set_linear_term(node: Node, name: str, value: float) -> None:
    """Later numbers are nonlinear terms."""
    node.set(**{name: " ".join([as_text(value), *node.get(name).split()[1:]])})


def _shift_tendons(root: Node, blueprint: Blueprint, model: mujoco.MjModel) -> None:
    """A fixed tendon's length is a sum over `qpos`, which now includes the encoder offsets."""
    names = blueprint.mechanism.joint_names
    offsets = dict(zip(names, blueprint.values["encoder_offset"][0].tolist(), strict=True))
    tendons = [node for section in root.children("tendon") for node in section.children()]
    for index, node in enumerate(tendons):
        terms = node.children("joint")
        if shift := sum(float(term.get("coef")) * offsets[term.get("joint")] for term in terms):
            if model.tendon_stiffness[index] or model.tendon_stiffnesspoly[index].any():
                node.set(springlength=model.tendon_lengthspring[index] + shift)
            if model.tendon_limited[index]:
                node.set(range=model.tendon_range[index] + shift)


def _edit_inertials(root: Node, bodies: list[Node], blueprint: Blueprint) -> None:
    parts = list(zip(bodies, blueprint.mechanism.links, blueprint.inertials, strict=True))
    changed = [
        (body, link, inertial)
        for body, link, inertial in parts
        if inertial is not link.inertial or blueprint.is_mended(link, _stated_inertia(body))
    ]
    overruled = any(_is_overruled(root, inertial) for _, _, inertial in changed)
    if overruled:  # Every body then states its own instead.
        for compiler in root.children("compiler"):
            compiler.unset("inertiafromgeom", "settotalmass", "boundmass", "boundinertia")
    for body, link, inertial in parts if overruled else changed:
        stated = _stated_inertia(body)
        keeps_shape = not (overruled or stated is None or blueprint.is_mended(link, stated))
        if keeps_shape and changes_mass_only(link, inertial):
            body.ensure("inertial").set(mass=inertial.mass)
        else:
            write_inertial(body, link, inertial)


def _is_overruled(root: Node, inertial: Inertial) -> bool:
    """Whether the compiler's settings would change a written <inertial>."""
    total, least_mass, least_moment = (
        float(setting(root, name) or 0) for name in ("settotalmass", "boundmass", "boundinertia")
    )
    is_too_light = inertial.mass < least_mass or (
        least_moment > 0 and np.linalg.eigvalsh(inertial.inertia)[0] < least_moment
    )
    return bool(setting(root, "inertiafromgeom") == "true" or total > 0 or is_too_light)


def _stated_inertia(body: Node) -> Floats | None:
    for node in body.children("inertial"):
        if full := node.numbers("fullinertia"):
            return np.array([[full[i] for i in row] for row in ((0, 3, 4), (3, 1, 5), (4, 5, 2))])
        return np.diag(node.numbers("diaginertia", "0 0 0"))
    return None


def _edit_options(root: Node, blueprint: Blueprint) -> list[str]:
    notes, gravity = [], blueprint.mechanism.gravity
    option = root.ensure("option", first=True)
    if float(setting(root, "timestep", "option") or 0) != blueprint.timestep:
        option.set(timestep=blueprint.timestep)
    stated = [float(g) for g in (setting(root, "gravity", "option") or "0 0 -9.81").split()]
    if list(gravity) != stated:
        option.set(gravity=gravity)
    if (integrator := setting(root, "integrator", "option")) not in ("", "Euler"):
        option.set(integrator="Euler")
        notes.append(
            f"the integrator is now Euler, as under {integrator} kd would not act as fitted"
        )
    for flag in root.at("option", "flag"):
        if flag.get("constraint") == "disable":
            flag.set(limit="disable", equality="disable", contact="disable")
        # What these switched off is written as zero, unless it was fitted.
        flag.unset(*(name for name in _NEEDED_FLAGS if flag.get(name) == "disable"))
    return notes
