"""Writes the exported values into an MJCF, touching only what differs."""

import math
from pathlib import Path

import mujoco
import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing, select
from gapmeter.core.quaternions import from_matrix
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.mjcf_actuators import (
    edit_keyframes,
    edit_other_actuators,
    write_servos,
)
from gapmeter.simulators.export.mjcf_gravity import write_gravcomp, write_shared_limit
from gapmeter.simulators.export.mjcf_physics import edit_options, is_implicit, write_contacts
from gapmeter.simulators.export.mjcf_tendons import write_tendons
from gapmeter.simulators.export.model_files import class_setting, own_elements, setting
from gapmeter.simulators.loading.load import parsed_model
from gapmeter.simulators.model.inertial import Inertial
from gapmeter.simulators.model.mechanism import Link
from gapmeter.simulators.model.mujoco_models import body_inertial, is_on
from gapmeter.simulators.model.rounding import moving_boxes
from gapmeter.simulators.model.xml_text import Node, as_text
from gapmeter.simulators.parameters.sticking import STICKING_IMPEDANCE, creeping_joints
from gapmeter.simulators.parameters.stops import closed_ends

_PASSIVE = {"armature": "armature", "damping": "damping", "friction": "frictionloss"}


def edit_mjcf(root: Node, exported: ExportedModel) -> list[str]:
    mechanism = exported.mechanism
    bodies, joints = _bodies_and_joints(root, exported)
    with parsed_model(Path(mechanism.source), exported.repairs) as parsed:
        model = parsed.spec.compile()  # With the file's own actuators and free joints.
    for index, node in enumerate(joints):
        _edit_joint(root, node, index, exported, model)
    _undo_spring_dampers(root, joints, exported)
    _shift_tendons(root, exported, model)
    write_tendons(root, exported, model)
    _edit_inertials(root, bodies, exported)
    servos = write_servos(root, exported, model)
    edit_keyframes(root, servos, exported, model)
    notes = edit_options(root, exported, model)
    notes += edit_other_actuators(root, servos.values(), exported, model)
    notes += write_contacts(root, bodies, exported)
    notes += write_gravcomp(bodies, exported)
    for link in mechanism.bodies.values():
        if mechanism.links[link].name not in mechanism.free_links:
            bodies[link].ensure("freejoint", first=True)
            _add_free_base(root, mechanism.links[link], model)
    if mechanism.free_links and not mechanism.bodies:
        notes.append(
            "the free joint is kept; to replay a held robot, remove it and turn contacts off"
        )
    if np.isfinite(exported.stops).any() and not is_on(model, mujoco.mjtDisableBit.mjDSBL_LIMIT):
        notes.append("the file's <flag> turns all limits off, so the fitted stops do not act in it")
    return notes + _control_notes(exported)


def _control_notes(exported: ExportedModel) -> list[str]:
    """Notes on what the code that drives the file must know."""
    mechanism, servos, notes = exported.mechanism, exported.servos, []
    actuated = {mechanism.joint_names[own.joints[0]] for own in mechanism.actuators if own.command}
    for command in dict.fromkeys(servo.command for servo in servos.values()):
        joints = (name for name in servos if name in actuated and servos[name].command == command)
        if changed := [
            n for n in joints if not (exported.same_actuator(n) or exported.coupled_drive(n))
        ]:
            notes.append(f"ctrl is now the {command}, in SI units, of {listing(changed)}")
    if tendons := [motor.tendon for motor in map(exported.coupled_drive, servos) if motor]:
        notes.append(
            f"the actuators on the tendons {listing(tendons)} drive coupled motors, so their ctrl "
            "is the motor's own command, and a target is the tendon's length"
        )
    filtered = (joint.name for joint in mechanism.joints if joint.drive.target_filter)
    if lost := [name for name in filtered if name in servos and not servos[name].target_filter]:
        notes.append(f"given gains act with no filter, so that of {listing(lost)} is gone")
    if any(servo.delay for servo in servos.values()):
        notes.append(
            "a reset fills the delay buffers with zeros, which kicks a robot that starts "
            "elsewhere; fill them with its first ctrl by mj_initCtrlHistory"
        )
    if any(servo.target_filter for servo in servos.values()):
        notes.append("to start away from a keyframe, set each servo's act to its first ctrl")
    if (exported.values["integral_preload"] * exported.values["integral_gain"]).any():
        notes.append(
            "the runs began with the integral terms already holding a load, and so does each "
            "keyframe; from any other start, let the robot settle first"
        )
    return notes


def write_inertial(body: Node, link: Link, inertial: Inertial) -> None:
    own, node = body_inertial(link, inertial), body.ensure("inertial", first=True)
    node.unset("fullinertia", "euler", "axisangle", "xyaxes", "zaxis")
    node.set(pos=own["ipos"], quat=own["iquat"], mass=own["mass"], diaginertia=own["inertia"])


def _bodies_and_joints(root: Node, exported: ExportedModel) -> tuple[list[Node], list[Node]]:
    """The elements of the mechanism's links and joints: by name, or if unnamed by their place."""
    mechanism = exported.mechanism
    bodies = [body for world in root.children("worldbody") for body in world.descendants("body")]
    joints = [joint for body in bodies for joint in own_elements(body, "joint")]
    joints = [j for j in joints if class_setting(root, j, "type") not in ("free", "ball")]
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


def _edit_joint(
    root: Node, node: Node, index: int, exported: ExportedModel, model: mujoco.MjModel
) -> None:
    joint = exported.mechanism.joints[index]
    servo, place = exported.servos.get(joint.name), model.joint(joint.name).id
    dof, values = model.jnt_dofadr[place], {kind: exported.value(kind, index) for kind in _PASSIVE}
    is_explicit = not (exported.value("implicit_kd", index) or exported.coupled_drive(joint.name))
    if servo and is_implicit(exported) and is_explicit:
        # An implicit kd acts as an explicit one beside this much inertia.
        values["armature"] = max(values["armature"] - exported.timestep * servo.kd, 0)
    for kind, name in _PASSIVE.items():
        if not math.isclose(values[kind], getattr(model, f"dof_{name}")[dof], rel_tol=1e-14):
            _set_linear_term(node, name, values[kind])
    sticks = exported.value("mujoco.sticking_friction", 0) >= 0.5
    if values["friction"] and sticks and creeping_joints(model)[dof]:
        node.set(solimpfriction=[STICKING_IMPEDANCE] * 2, solreffriction=(2 * exported.timestep, 1))
    unit = 1 if joint.slides or setting(root, "angle") == "radian" else math.degrees(1)
    if offset := exported.value("encoder_offset", index):  # So that qpos is the encoder's reading.
        node.set(ref=unit * (joint.reference + offset))
        # A tendon's slack length is by default taken at the springs' pose.
        if joint.stiffness or model.jnt_stiffnesspoly[place].any() or model.ntendon:
            node.set(springref=unit * (joint.spring_reference + offset))
    stops, are_moved = exported.stops[index], exported.moves_stops(index)
    is_limited = bool(np.isfinite(stops).any())
    is_mended = any(select(pattern, [joint.name]) for pattern in exported.repairs.unlimited_joints)
    if is_mended or is_limited != bool(joint.limits):
        node.set(limited=str(is_limited).lower())
    if is_limited and (offset or are_moved):
        node.set(range=unit * closed_ends(stops + offset))
    if servo is not None or exported.mechanism.is_coupled[index]:
        node.set(name=joint.name)
    if servo is not None and exported.mechanism.shares_drive[index]:  # Its motors have the limits.
        node.set(**{"actuatorfrclimited": "false"} if model.jnt_actfrclimited[place] else {})
    elif servo is not None and servo.gravity_compensation:
        write_shared_limit(node, servo)
    elif servo is not None and model.jnt_actfrclimited[place]:
        low, high = model.jnt_actfrcrange[place]
        wanted = servo.lowest, servo.highest
        if exported.actuator_range(joint.name, model.jnt_actgravcomp[place]) != wanted:
            if model.jnt_actgravcomp[place]:  # The sum is limited there, with the bias in it.
                wanted = servo.lowest - servo.bias, servo.highest - servo.bias
            if wanted != (low, high):
                node.set(actuatorfrcrange=wanted)
        elif not low <= servo.lowest <= servo.highest <= high:
            node.set(actuatorfrclimited="false")


def _undo_spring_dampers(root: Node, joints: list[Node], exported: ExportedModel) -> None:
    """`springdamper` would work out stiffness and damping anew, over the written values."""
    derived = [node for node in root.descendants("joint") if any(node.numbers("springdamper"))]
    for node in derived:
        node.unset("springdamper")
    for index, node in enumerate(joints if derived else ()):
        stiffness = exported.mechanism.joints[index].stiffness
        if stiffness:
            _set_linear_term(node, "stiffness", stiffness)
            _set_linear_term(node, "damping", exported.value("damping", index))


def _set_linear_term(node: Node, name: str, value: float) -> None:
    """Set an attribute's first number. Any later ones are nonlinear terms, and stay."""
    node.set(**{name: " ".join([as_text(value), *node.get(name).split()[1:]])})


def _shift_tendons(root: Node, exported: ExportedModel, model: mujoco.MjModel) -> None:
    """A fixed tendon's length is a sum over `qpos`, which now includes the encoder offsets."""
    offsets = exported.offsets
    tendons = [node for section in root.children("tendon") for node in section.children()]
    for index, node in enumerate(tendons):
        terms = node.children("joint")
        if shift := sum(float(term.get("coef")) * offsets[term.get("joint")] for term in terms):
            if model.tendon_stiffness[index] or model.tendon_stiffnesspoly[index].any():
                node.set(springlength=model.tendon_lengthspring[index] + shift)
            if model.tendon_limited[index]:
                node.set(range=model.tendon_range[index] + shift)


def _edit_inertials(root: Node, bodies: list[Node], exported: ExportedModel) -> None:
    parts = list(zip(bodies, exported.mechanism.links, exported.inertials, strict=True))
    # A body with no <inertial> would lose mass as its boxes shrink to their cores.
    boxes = moving_boxes(exported.mechanism) if exported.value("contact_edge_radius", 0) else []
    shrunk = [exported.mechanism.links[box.link] for box in boxes]
    changed = [
        (body, link, inertial)
        for body, link, inertial in parts
        if inertial is not link.inertial
        or link in shrunk
        or exported.changes_inertia(link, inertial)
    ]
    overruled = any(_is_overruled(root, inertial) for _, _, inertial in changed)
    if overruled:  # Every body then states its own instead.
        for compiler in root.children("compiler"):
            compiler.unset("inertiafromgeom", "settotalmass", "boundmass", "boundinertia")
    for body, link, inertial in parts if overruled else changed:
        if overruled or not body.children("inertial") or exported.changes_inertia(link, inertial):
            write_inertial(body, link, inertial)
        else:
            body.ensure("inertial").set(mass=inertial.mass)


def _is_overruled(root: Node, inertial: Inertial) -> bool:
    """Whether the compiler's settings would change a written <inertial>."""
    total, min_mass, min_moment = (
        float(setting(root, name) or 0) for name in ("settotalmass", "boundmass", "boundinertia")
    )
    is_too_light = inertial.mass < min_mass or (
        min_moment > 0 and np.linalg.eigvalsh(inertial.inertia)[0] < min_moment
    )
    return bool(setting(root, "inertiafromgeom") == "true" or total > 0 or is_too_light)


def _add_free_base(root: Node, link: Link, model: mujoco.MjModel) -> None:
    """Add the base's pose to each keyframe, for a base that the file held and that now floats."""
    later = np.flatnonzero(model.jnt_bodyid > model.body(link.name).id)
    places = (model.nq, model.nv)
    if len(later):
        places = model.jnt_qposadr[later[0]], model.jnt_dofadr[later[0]]
    states = [*link.position, *from_matrix(link.rotation)], [0.0] * 6
    for key in root.at("keyframe", "key"):
        for name, place, state in zip(("qpos", "qvel"), places, states, strict=True):
            if numbers := key.numbers(name):
                key.set(**{name: [*numbers[:place], *state, *numbers[place:]]})
