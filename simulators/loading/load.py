"""Loads a URDF or MJCF file as a Mechanism. MuJoCo's compiler is the one parser for all engines."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import mujoco

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, read_text
from gapmeter.core.names import listing
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.loading import contacts, describe
from gapmeter.simulators.loading.actuators import (
    describe_actuators,
    resolve_damping_ratios,
    use_blank_servos,
)
from gapmeter.simulators.loading.contact_pairs import add_contact_pairs
from gapmeter.simulators.loading.locks import Locks, lock_joints
from gapmeter.simulators.loading.meshes import MissingMesh
from gapmeter.simulators.loading.mjcf import mjcf_spec
from gapmeter.simulators.loading.motors import add_tendons
from gapmeter.simulators.loading.repairs import Repairs, apply_repairs, inertia_advice
from gapmeter.simulators.loading.scene import (
    FLOOR,
    MODEL,
    Drags,
    Setup,
    floating_drags,
    floating_links,
    free_joints,
    has_scene,
    hold_free_links,
    keep_parents_apart,
    replace_scene,
    separate_trees,
)
from gapmeter.simulators.loading.stand_ins import build_stand_ins
from gapmeter.simulators.loading.urdf import urdf_spec
from gapmeter.simulators.model.mechanism import CONTACTS, FREE_BODIES, Locked, Mechanism, Motor
from gapmeter.simulators.model.mujoco_models import plain_joints
from gapmeter.simulators.model.xml_text import root_tag

MAX_BYTES = 32 * MEGABYTE
MAX_JOINTS = 120
MAX_LINKS = 1000
# By the root's tag: the parser, and the field of `Joint` that it reads beside the spec.
_PARSERS = {"robot": (urdf_spec, "speed_limit"), "mujoco": (mjcf_spec, "home")}
_MIN_MEMORY = 10 * MEGABYTE
_EXPLICIT_INTEGRATORS = mujoco.mjtIntegrator.mjINT_EULER.value, mujoco.mjtIntegrator.mjINT_RK4.value


class ParsedModel(NamedTuple):
    """A model with its repairs made, ready to compile.

    Attributes:
        stated: By the joint's name, the fields of `Joint` that compiling would lose.
        repaired: The links whose inertia is no longer the file's.
        missing: The collision meshes that are left out.
    """

    spec: mujoco.MjSpec
    is_urdf: bool
    notes: list[str]
    stated: dict[str, dict[str, Any]]
    repaired: set[str]
    missing: list[MissingMesh]


def load_mechanism(
    path: Path,
    repairs: Repairs | None = None,
    setup: Setup | None = None,
    motors_of: Callable[[Sequence[str], Locked], Sequence[Motor]] = lambda *_: (),
    locks: Locks | None = None,
) -> Mechanism:
    """`motors_of` gives the motors behind transmissions, from the names of the joints."""
    setup = setup or Setup()
    contact = setup.has_contact
    with parsed_model(path, repairs or Repairs(), contact) as parsed:
        spec, is_urdf, notes, stated, _, missing = parsed
        if len(spec.bodies) == 1 and setup.scene != MODEL:
            raise InputError(path, "has no hinge or slider", "Use a model with moving links")
        floating = floating_links(spec, setup, path)
        _set_scene(spec, setup)
        resolve_damping_ratios(spec)
        drags = floating_drags(spec, floating.values())
        notes += [
            f"the free joint of {link} has {listing(own)}, which only MuJoCo simulates"
            for link, own in drags.items()
            if own
        ]
        free_links = hold_free_links(spec)
        locked, lock_notes = lock_joints(spec, locks or Locks())
        notes += lock_notes
        model = spec.compile()
        actuators = describe_actuators(model)
        use_blank_servos(spec, [actuator.index for actuator in actuators if actuator.is_native])
        joint_names = [model.joint(joint).name for joint in plain_joints(model)]
        motors = add_tendons(spec, model, motors_of(joint_names, locked), joint_names)
        if contact:
            # MuJoCo sums the forces on each body only if a sensor needs them.
            spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_FRAMEANGACC,
                objtype=mujoco.mjtObj.mjOBJ_XBODY,
                objname="world",
            )
            keep_parents_apart(spec, model, (x for x in free_links if x not in floating.values()))
        engine_model = _engine_model(spec, is_urdf and not contact, drags)
        if is_urdf:  # It says nothing of what collides.
            separate_trees(engine_model)
        pairs = tuple(pair._replace(geoms=()) for pair in setup.contact_pairs)
        if contact and pairs:
            pairs, engine_model = add_contact_pairs(spec, engine_model, pairs), spec.compile()
            if is_urdf:
                separate_trees(engine_model)
        stand_ins = None
        if missing:
            stand_ins = build_stand_ins(spec, engine_model, missing, floating.values())
            notes.append(stand_ins.note)
    data = _at_reference(model)
    links = describe.describe_links(model, data)
    shapes = contacts.describe_shapes(model, data, str(path)) if contact else ()
    features = describe.describe_features(model)
    features |= {FREE_BODIES: next(iter(floating.values()))} if floating else {}
    features |= {CONTACTS: "its scene"} | contacts.surface_features(model) if contact else {}
    names, joints = [link.name for link in links], describe.describe_joints(model, data)
    creeps = {"mujoco.sticking_friction": 0.0} if any(motor.friction for motor in motors) else {}
    return Mechanism(
        source=str(path),
        links=links,
        joints=tuple(replace(joint, **stated.get(joint.name, {})) for joint in joints),
        frames=describe.describe_frames(model, data, links),
        gravity=describe.describe_gravity(model),
        timestep=float(model.opt.timestep),
        free_links=free_links,
        couplings=describe.describe_couplings(model),
        features=features,
        mujoco_model=pickle.dumps(engine_model),
        notes=tuple(notes),
        bodies={name: names.index(link) for name, link in floating.items()},
        shapes=shapes,
        contact_friction=contacts.pair_friction(engine_model, _at_reference(engine_model)),
        settings=contacts.own_settings(model, is_urdf) | creeps,
        actuators=actuators,
        is_implicit=model.opt.integrator not in _EXPLICIT_INTEGRATORS,
        touches_itself=contact and contacts.touches_itself(engine_model),
        motors=motors,
        locked=locked,
        contact_pairs=pairs,
        stand_ins=stand_ins,
    )


@contextmanager
def parsed_model(path: Path, repairs: Repairs, contact: bool = False) -> Iterator[ParsedModel]:
    """Within the block, MuJoCo's errors become InputErrors. Its warnings then join the notes."""
    text, cure = read_text(path, MAX_BYTES), "Correct the model"
    if (tag := root_tag(path, text)) not in _PARSERS:
        raise InputError(path, f"starts with <{tag}>", "Use a URDF (<robot>) or an MJCF (<mujoco>)")
    parse, field = _PARSERS[tag]
    try:
        with mujoco_warnings() as warnings:
            spec, notes, by_joint, missing = parse(path, text, contact)
            _refuse_unsupported(spec, path)
            _prepare(spec)
            mended = apply_repairs(spec, repairs, str(path))
            notes += mended.values()
            cure = inertia_advice(spec) or cure  # MuJoCo's errors have no type or code.
            stated = {name: {field: value} for name, value in by_joint.items()}
            repaired = {*mended, *repairs.inertias}
            yield ParsedModel(spec, tag == "robot", notes, stated, repaired, missing)
    except (ValueError, mujoco.FatalError) as error:
        problem = " ".join(str(error).removeprefix("Error: ").split())
        raise InputError(path, problem, cure) from None
    notes += dict.fromkeys(warnings)


def _prepare(spec: mujoco.MjSpec) -> None:
    """Give every link and joint a name and a place of its own."""
    for kind, elements in (("link", spec.bodies), ("joint", spec.joints)):
        for index, element in enumerate(elements):
            element.name = element.name or f"unnamed_{kind}_{index}"
    spec.compiler.fusestatic = False
    for body in spec.bodies:
        body.sleep = mujoco.mjtSleepPolicy.mjSLEEP_AUTO  # Nothing sleeps in a replay.


def _at_reference(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data


def _set_scene(spec: mujoco.MjSpec, setup: Setup) -> None:
    if isinstance(setup.scene, Path):
        scene = load_mechanism(setup.scene, None, Setup(scene=MODEL))
        if scene.joints or scene.bodies or not scene.shapes:
            problem = "has moving parts" if scene.shapes else "has no collision shapes"
            cure = "A scene file holds fixed shapes; put what moves in the robot's own MJCF"
            raise InputError(setup.scene, problem, cure)
        replace_scene(spec, scene.shapes)
    elif setup.scene == FLOOR or (setup.is_free and setup.scene is None and not has_scene(spec)):
        replace_scene(spec)


def _refuse_unsupported(spec: mujoco.MjSpec, path: Path) -> None:
    has_ipc = spec.option.enableflags & mujoco.mjtEnableBit.mjENBL_IPC.value
    if has_ipc or any(flex.ipc for flex in spec.flexes):
        raise InputError(path, "IPC contact is not supported", "Take `ipc` out of the model")
    joints = len(spec.joints) - len(free_joints(spec))
    if joints > MAX_JOINTS or len(spec.bodies) > MAX_LINKS + 1:
        raise InputError(
            path,
            f"has over {MAX_JOINTS} joints or {MAX_LINKS} links",
            "Keep only the part of the model that was recorded",
        )


def _engine_model(spec: mujoco.MjSpec, fuse: bool, floating: Drags) -> mujoco.MjModel:
    if spec.memory < _MIN_MEMORY:  # It was not sized for a floor, or for friction on every joint.
        spec.memory = -1
    for body in spec.bodies[1:]:
        body.simple = False  # Lets a body's centre of mass move after compiling.
    # A URDF's many fixed links each cost time. Under contact they stay, as they do in an export.
    spec.compiler.fusestatic = fuse
    for link, drag in floating.items():
        joint = spec.body(link).add_freejoint()
        joint.align = 0  # The body keeps its own frame.
        for field, value in drag.items():
            setattr(joint, field, value if value.ndim else float(value))
    return spec.compile()
