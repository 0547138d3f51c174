"""Loads a URDF or MJCF file as a Mechanism. MuJoCo's compiler is the one parser for all engines."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco

from gapmeter.core.errors import InputError
from gapmeter.core.files import MEGABYTE, read_text
from gapmeter.simulators.engines.quiet import mujoco_warnings
from gapmeter.simulators.loading import contacts, describe
from gapmeter.simulators.loading.actuators import (
    describe_actuators,
    resolve_damping_ratios,
    use_blank_servos,
)
from gapmeter.simulators.loading.mjcf import mjcf_spec
from gapmeter.simulators.loading.repairs import Repairs, apply_repairs, repair_advice
from gapmeter.simulators.loading.scene import (
    FLOOR,
    MODEL,
    Setup,
    floating_links,
    free_joints,
    has_scene,
    hold_free_links,
    move_pairs_to_geoms,
    replace_scene,
    separate_trees,
)
from gapmeter.simulators.loading.urdf import speed_limits, urdf_spec
from gapmeter.simulators.loading.xml_lines import parse_xml
from gapmeter.simulators.model.mechanism import CONTACTS, FREE_BODIES, Mechanism

MAX_BYTES = 32 * MEGABYTE
MAX_JOINTS = 120
MAX_LINKS = 1000
_MIN_MEMORY = 10 * MEGABYTE
_EXPLICIT_INTEGRATORS = mujoco.mjtIntegrator.mjINT_EULER.value, mujoco.mjtIntegrator.mjINT_RK4.value


def load_mechanism(
    path: Path, repairs: Repairs | None = None, setup: Setup | None = None
) -> Mechanism:
    setup = setup or Setup()
    with _compiling(path) as warnings:
        contact = setup.has_contact
        spec, notes, stated, is_urdf = _read_spec(path, contact)
        if len(spec.bodies) == 1 and setup.scene != MODEL:
            raise InputError(path, "has no hinge or slider", "Use a model with moving links")
        floating = floating_links(spec, setup, path)
        _set_scene(spec, setup)
        _refuse_unsupported(spec, path)
        notes += apply_repairs(spec, repairs or Repairs(), str(path))
        resolve_damping_ratios(spec)
        free_links = hold_free_links(spec)
        model = spec.compile()
        actuators = describe_actuators(model)
        use_blank_servos(spec, [actuator.index for actuator in actuators if actuator.is_native])
        engine_model = _engine_model(spec, is_urdf and not contact, floating.values())
        # A URDF says nothing of what collides. MuJoCo would let a held base catch its own limbs.
        if is_urdf or set(free_links).difference(floating.values()):
            separate_trees(engine_model)
    data = _at_reference(model)
    links = describe.describe_links(model, data)
    shapes = contacts.describe_shapes(model, data, str(path)) if contact else ()
    features = describe.describe_features(model)
    features |= {FREE_BODIES: next(iter(floating.values()))} if floating else {}
    features |= {CONTACTS: "its scene"} | contacts.surface_features(model) if contact else {}
    names, joints = [link.name for link in links], describe.describe_joints(model, data)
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
        notes=(*notes, *dict.fromkeys(warnings)),
        bodies={name: names.index(link) for name, link in floating.items()},
        shapes=shapes,
        contact_friction=contacts.pair_friction(engine_model, _at_reference(engine_model)),
        settings=contacts.own_settings(model, is_urdf),
        actuators=actuators,
        is_implicit=model.opt.integrator not in _EXPLICIT_INTEGRATORS,
        touches_itself=contact and contacts.touches_itself(engine_model),
    )


def colliding_model(path: Path, repairs: Repairs) -> mujoco.MjModel:
    """The model with its base held and its collision shapes, for questions of geometry."""
    with _compiling(path):
        spec = _read_spec(path, contact=True)[0]
        move_pairs_to_geoms(spec, list(spec.pairs))
        hold_free_links(spec)
        apply_repairs(spec, repairs, str(path))
        return spec.compile()


def written_model(path: Path, repairs: Repairs) -> mujoco.MjModel:
    """The model with the file's own actuators and free joints, for edits of that file."""
    with _compiling(path):
        spec = _read_spec(path, contact=False)[0]
        apply_repairs(spec, repairs, str(path))
        return spec.compile()


def _at_reference(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data


@contextmanager
def _compiling(path: Path) -> Iterator[list[str]]:
    """Collect MuJoCo's warnings, and turn its errors into InputErrors."""
    try:
        with mujoco_warnings() as warnings:
            yield warnings
    except (ValueError, mujoco.FatalError) as error:
        problem = " ".join(str(error).removeprefix("Error: ").split())
        raise InputError(path, problem, _cure_for(problem)) from None


def _cure_for(problem: str) -> str:
    """MuJoCo's errors have no type or code, only their text. One that changes gets plain advice."""
    cures = {
        "A + B >= C": "No rigid body has those moments: correct the link's inertia",
        "mass and inertia of moving": f"Give that link a mass and an inertia, or {repair_advice()}",
        "positive eigenvalues": "Give that link three moments of inertia above zero",
        "only be used on top level": "Hang the link that floats from the world itself",
    }
    return next((cure for sign, cure in cures.items() if sign in problem), "Correct the model")


def _read_spec(
    path: Path, contact: bool
) -> tuple[mujoco.MjSpec, list[str], dict[str, dict[str, Any]], bool]:
    """The spec, notes, the joints' fields that compiling would lose, and whether it is a URDF."""
    text = read_text(path, MAX_BYTES)
    root, lines = parse_xml(path, text)
    is_urdf = root.tag == "robot"
    spec, notes, home = (
        (*urdf_spec(root, lines, path, contact), {}) if is_urdf else mjcf_spec(path, text, contact)
    )
    stated = {name: {"home": position} for name, position in home.items()}
    stated |= {name: {"speed_limit": top} for name, top in speed_limits(root, path).items()}
    _name_the_unnamed(spec)
    spec.compiler.fusestatic = False
    for body in spec.bodies:
        body.sleep = mujoco.mjtSleepPolicy.mjSLEEP_AUTO  # Nothing sleeps in a replay.
    return spec, notes, stated, is_urdf


def _name_the_unnamed(spec: mujoco.MjSpec) -> None:
    for kind, elements in (("link", spec.bodies), ("joint", spec.joints)):
        for index, element in enumerate(elements):
            element.name = element.name or f"unnamed_{kind}_{index}"


def _set_scene(spec: mujoco.MjSpec, setup: Setup) -> None:
    if isinstance(setup.scene, Path):
        scene = load_mechanism(setup.scene, None, Setup(scene=MODEL))
        if scene.joints or scene.bodies or not scene.shapes:
            problem = "has moving parts" if scene.shapes else "has no collision shapes"
            cure = "A scene file holds fixed shapes; put what moves in the robot's own MJCF"
            raise InputError(setup.scene, problem, cure)
        replace_scene(spec, list(scene.shapes))
    elif setup.scene == FLOOR or (setup.is_free and setup.scene is None and not has_scene(spec)):
        replace_scene(spec, None)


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


def _engine_model(spec: mujoco.MjSpec, fuse: bool, floating: Iterable[str]) -> mujoco.MjModel:
    if spec.memory < _MIN_MEMORY:  # It was not sized for a floor, or for friction on every joint.
        spec.memory = -1
    for body in spec.bodies[1:]:
        body.simple = False  # Lets a body's centre of mass move after compiling.
    # A URDF's many fixed links each cost time. Under contact they stay, as they do in an export.
    spec.compiler.fusestatic = fuse
    for link in floating:
        spec.body(link).add_freejoint().align = 0  # The body keeps its own frame.
    return spec.compile()
