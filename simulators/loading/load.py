"""Loads a URDF or MJCF file as a Mechanism. MuJoCo's compiler is the one parser for all engines."""

import pickle
import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from gapmeter.errors import InputError
from gapmeter.files import MEGABYTE, read_text
from gapmeter.simulators.loading import describe
from gapmeter.simulators.loading.mends import Mends, apply_mends
from gapmeter.simulators.loading.mjcf import mjcf_spec
from gapmeter.simulators.loading.urdf import urdf_spec
from gapmeter.simulators.mechanism import Mechanism
from gapmeter.simulators.quiet import mujoco_warnings

MAX_BYTES = 32 * MEGABYTE
MAX_JOINTS = 120
MAX_LINKS = 1000
_CURES = {
    "A + B >= C": "No rigid body has those moments: correct the link's inertia",
    "mass and inertia of moving bodies": "Give that link an <inertial> with a mass and an inertia",
}


def load_mechanism(path: Path, mends: Mends | None = None) -> Mechanism:
    text = read_text(path, MAX_BYTES).lstrip()
    root = _parse_xml(path, text)
    try:
        with mujoco_warnings() as warnings:
            is_urdf = root.tag == "robot"
            spec, notes = urdf_spec(root, path) if is_urdf else mjcf_spec(path, text)
            _name_the_unnamed(spec)
            free_links = _hold_free_links(spec)
            _refuse_unsupported(spec, path)
            notes += apply_mends(spec, mends or Mends(), str(path))
            notes += _use_stable_integrator(spec)
            spec.compiler.fusestatic = False
            model = spec.compile()
            engine_model = _engine_model(spec, fuse=is_urdf)
    except (ValueError, mujoco.FatalError) as error:
        problem = " ".join(str(error).removeprefix("Error: ").split())
        cure = next((cure for sign, cure in _CURES.items() if sign in problem), "Correct the model")
        raise InputError(path, problem, cure) from None
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    links = describe.describe_links(model, data)
    return Mechanism(
        source=str(path),
        links=links,
        joints=describe.describe_joints(model, data),
        frames=describe.describe_frames(model, data, links),
        gravity=describe.describe_gravity(model),
        timestep=float(model.opt.timestep),
        free_links=free_links,
        couplings=describe.describe_couplings(model),
        features=describe.describe_features(model),
        mujoco_model=pickle.dumps(engine_model),
        notes=(*notes, *dict.fromkeys(warnings)),
    )


def _parse_xml(path: Path, text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise InputError(path, "declares XML entities", "Write their values out")
    # MuJoCo accepts `--` inside comments and XML does not. Line numbers are kept.
    bare = re.sub(r"<!--.*?(?:-->|\Z)", lambda m: "\n" * m[0].count("\n"), text, flags=re.DOTALL)
    try:
        root = ElementTree.fromstring(bare.lstrip() if bare.lstrip()[:2] == "<?" else bare)
    except ElementTree.ParseError as error:
        raise InputError(
            path, f"not valid XML ({error})", "Correct it there, if it is a URDF or an MJCF"
        ) from None
    if root.tag not in ("robot", "mujoco"):
        raise InputError(
            path, f"starts with <{root.tag}>", "Use a URDF (<robot>) or an MJCF (<mujoco>)"
        )
    return root


def _name_the_unnamed(spec: mujoco.MjSpec) -> None:
    for kind, elements in (("link", spec.bodies), ("joint", spec.joints)):
        for index, element in enumerate(elements):
            element.name = element.name or f"unnamed_{kind}_{index}"


def _hold_free_links(spec: mujoco.MjSpec) -> tuple[str, ...]:
    free = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    links = tuple(joint.parent.name for joint in free)
    for joint in free:
        spec.delete(joint)
    return links


def _refuse_unsupported(spec: mujoco.MjSpec, path: Path) -> None:
    for joint in spec.joints:
        if joint.type == mujoco.mjtJoint.mjJNT_BALL:
            raise InputError(
                f"{path}, joint {joint.name}", "ball joints are not supported", "Use three hinges"
            )
    if not spec.joints:
        raise InputError(path, "has no hinge or slider", "Use a model with joints")
    if len(spec.joints) > MAX_JOINTS or len(spec.bodies) > MAX_LINKS + 1:
        raise InputError(
            path,
            f"has over {MAX_JOINTS} joints or {MAX_LINKS} links",
            "Keep only the part of the model that was recorded",
        )


def _use_stable_integrator(spec: mujoco.MjSpec) -> list[str]:
    """The law holds its torque over a step, which under RK4 acts as negative damping."""
    explicit_damping = mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value
    is_rk4 = spec.option.integrator == mujoco.mjtIntegrator.mjINT_RK4
    if not (is_rk4 or spec.option.disableflags & explicit_damping):
        return []
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.disableflags &= ~explicit_damping
    return ["the model's integrator is replaced by semi-implicit Euler with implicit damping"]


def _engine_model(spec: mujoco.MjSpec, fuse: bool) -> mujoco.MjModel:
    """The model without its actuators, which the actuator law replaces."""
    for actuator in spec.actuators:
        spec.delete(actuator)
    for body in spec.bodies[1:]:
        body.simple = False  # Lets a body's centre of mass move after compiling.
    spec.compiler.fusestatic = fuse  # A URDF's many fixed links would each cost time in a step.
    return spec.compile()
