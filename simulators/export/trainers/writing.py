"""Writes the module for mjlab or Isaac Lab. Names enter it only as literals."""

import math
import pickle
import pprint
from itertools import compress
from typing import Any

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.simulators.actuators.controllers import command_ranges
from gapmeter.simulators.actuators.drive_state import torque_shares
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.mujoco.pairs import paired_shapes
from gapmeter.simulators.engines.mujoco.solver import portable_surfaces
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.trainers.bundling import bundle
from gapmeter.simulators.kinematics import statics
from gapmeter.simulators.link_inertia import KINDS as LINK_KINDS
from gapmeter.simulators.model.mechanism import GRAVCOMP
from gapmeter.simulators.parameters.kinds import KINDS, joint_kinds, kinds_with

_USAGE = """Give it the task's configuration, once that is complete:

    configure(cfg)

That sets the robot's ACTUATORS, adds the EVENTS, and steps at PHYSICS_STEP without changing the
policy's rate. The task's joint observations then read the fitted encoders."""
_HEADS = {
    "mjlab": f"""A fitted robot for mjlab, exported by gapmeter.

The code below was checked in mjlab 1.6.1 on a CPU, with other fits. This fit was not run there.
{_USAGE}
The model may be the stock one or an MJCF export. Its own actuators are replaced.""",
    "isaaclab": f"""A fitted robot for Isaac Lab 2.3 or 3 with PhysX, exported by gapmeter.

NOT RUN: gapmeter has not run this file in Isaac Lab. It was written against its source.
{_USAGE}
Joint friction is a torque, as from Isaac Sim 5. A fitted contact needs a ground whose friction is
1 and multiplies.""",
}
_COMMANDS = ("target", "target_velocity", "feedforward")


def trainer_module(trainer: str, exported: ExportedModel) -> tuple[str, list[str]]:
    """The text, and notes."""
    own, facts, notes = bundle(trainer), _joint_facts(exported), list[str]()
    kinds = kinds_with(exported.motor)
    keys = (*joint_kinds(exported.motor), *LINK_KINDS, "contact_friction")
    defaults = {key: (kinds[key].default, *kinds[key].limits, kinds[key].stages) for key in keys}
    defaults |= {
        key: (default, -math.inf, math.inf, (key,) * (key == "implicit_kd"))
        for key, (default, _) in facts.items()
    }
    columns = {key: column for key, (_, column) in facts.items()}
    columns |= {key: exported.values[key][0] for key in joint_kinds(exported.motor)}
    numbers = {
        "PHYSICS_STEP": exported.timestep,
        "MOTOR": exported.motor.name,
        "JOINTS": {
            name: {key: row[i] for key, row in columns.items() if row[i] != defaults[key][0]}
            for i, name in enumerate(exported.mechanism.joint_names)
        },
        "LINKS": _links(exported),
        "CONTACT": _contact(exported),
        "RANGES": exported.ranges.drawn,
        "NOT_CARRIED": exported.ranges.not_carried,
        "STATICS": _statics(exported),
        "NETWORKS": exported.values["network"][0] if exported.values["network"].size else [],
        "DEFAULTS": defaults,
    }
    if "MUJOCO" in own.numbers:
        model = MujocoSimulator(exported.mechanism).configured_model(
            exported.values, exported.timestep
        )
        numbers["MUJOCO"] = _mujoco(exported, model)
        if exported.mechanism.shapes:
            surfaces, notes = _surfaces(exported, model)
            numbers["CONTACT"] = _contact(exported) | {"surfaces": surfaces}
    blocks = [
        f'"""{_HEADS[trainer]}\n"""',
        f"{own.imports}\nfrom math import inf, nan",
        *(f"{remark}\n{name} = {_literal(numbers[name])}" for name, remark in own.numbers.items()),
        f"\n{own.code}\n",
    ]
    return "\n\n".join(blocks), notes


def _literal(value: Any, indent: str = "") -> str:
    """Python's text for plain data, with a line for each entry of a long table."""
    if isinstance(value, dict) and len(repr(value)) + len(indent) > 60:
        inner = indent + "    "
        lines = (f"{inner}{key!r}: {_literal(own, inner)},\n" for key, own in value.items())
        return f"{{\n{''.join(lines)}{indent}}}"
    text = pprint.pformat(_plain(value), width=88 - len(indent), compact=True, sort_dicts=False)
    return text.replace("\n", f"\n{indent}    ")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _joint_facts(exported: ExportedModel) -> dict[str, tuple[float, Any]]:
    """What the law must know beside the parameters: each a default, and the joints' values."""
    mechanism, values = exported.mechanism, exported.values
    gains = [exported.gains.get(name) for name in mechanism.joint_names]
    facts: dict[str, tuple[float, Any]] = {
        "enabled": (0.0, [float(own is not None) for own in gains]),
        **{key: (0.0, [float(getattr(own, key, 0)) for own in gains]) for key in ("kp", "kd")},
        **{key: (0.0, values[key][0]) for key in ("own_servo", "implicit_kd", "filters_late")},
        "reference": (0.0, mechanism.reference_pose),
        "spring_reference": (0.0, mechanism.springs.reshape(2, -1)[1]),
    }
    ends: dict[str, tuple[Floats, Floats]] = {"share": torque_shares(mechanism)}
    ends |= {own: command_ranges(mechanism, own, values["own_servo"][0] > 0) for own in _COMMANDS}
    for name, (lowest, highest) in ends.items():
        most = 1.0 if name == "share" else math.inf
        facts |= {f"lowest_{name}": (-most, lowest), f"highest_{name}": (most, highest)}
    return facts


def _links(exported: ExportedModel) -> dict[str, dict[str, Any]]:
    mechanism, values = exported.mechanism, exported.values
    links, jointed = mechanism.links, {joint.link for joint in mechanism.joints}
    is_fitted = [
        inertial is not link.inertial or exported.changes_inertia(link, inertial)
        for link, inertial in zip(links, exported.inertials, strict=True)
    ]
    targets = (target for own in exported.ranges.drawn.values() for target in own["on"])
    drawn = {part for kind, part, *_ in targets if kind in LINK_KINDS}
    bodies = list(zip(mechanism.carriers, mechanism.roots, strict=True))
    needed = {*compress(bodies, is_fitted), *compress(bodies, (x.name in drawn for x in links))}
    return {
        link.name: {
            "is_fitted": is_fitted[i],
            "welded_to": None if i in jointed or link.parent < 0 else links[link.parent].name,
            "model": (link.position, link.rotation, link.inertial.mass, link.inertial.inertia),
            **{k: values[k][0, i] for k in LINK_KINDS if values[k][0, i] != KINDS[k].default},
        }
        for i, link in enumerate(links)
        if bodies[i] in needed
    }


def _contact(exported: ExportedModel) -> dict[str, Any]:
    kinds = ("contact_friction", "contact_restitution") * bool(exported.mechanism.shapes)
    return {kind: exported.value(kind, 0) for kind in kinds}


def _statics(exported: ExportedModel) -> dict[str, Any]:
    targets = (target for own in exported.ranges.drawn.values() for target in own["on"])
    kinds = {"gravity_compensation", "integral_preload"}
    if not any(exported.values[k].any() for k in kinds) and kinds.isdisjoint(t[0] for t in targets):
        return {}
    weights, twists, up = statics(exported.mechanism)
    parents, slides = zip(
        *((own.parent, own.slides) for own in exported.mechanism.joints), strict=True
    )
    return {
        "parents": parents,
        "slides": slides,
        "twists": twists,
        "weights": weights[:, 0, :, 0],
        "up": up,
    }


def _mujoco(exported: ExportedModel, model: mujoco.MjModel) -> dict[str, Any]:
    mechanism, option = exported.mechanism, model.opt
    options = {"iterations": option.iterations, "ls_iterations": option.ls_iterations}
    if mechanism.shapes:
        is_elliptic = option.cone == mujoco.mjtCone.mjCONE_ELLIPTIC.value
        options |= {"cone": "elliptic" if is_elliptic else "pyramidal", "impratio": option.impratio}
    is_explicit = bool(option.disableflags & mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value)
    dofs = {name: model.joint(name).dofadr[0] for name in mechanism.joint_names}
    compensates = exported.values["gravity_compensation"].any()
    return {
        "options": options | ({"integrator": "euler"} if is_explicit else {}),
        "disableflags": ("eulerdamp",) * is_explicit,
        "friction": {name: (model.dof_solref[i], model.dof_solimp[i]) for name, i in dofs.items()},
        "replaces_gravcomp": bool(compensates and GRAVCOMP not in mechanism.features),
        "folded_tendons": exported.folded_tendons,
    }


def _surfaces(exported: ExportedModel, model: mujoco.MjModel) -> tuple[dict[str, Any], list[str]]:
    """By link, the settings of each of its shapes. Notes come second."""
    mechanism, friction = exported.mechanism, exported.value("contact_friction", 0)
    by_link = {link.name: portable_surfaces(model, link.name, friction) for link in mechanism.links}
    by_geom = {geom: own for surfaces in by_link.values() for geom, own in surfaces.items()}
    stock = pickle.loads(mechanism.mujoco_model)
    for geom, own in by_geom.items():
        if (model.geom_size[geom] != stock.geom_size[geom]).any():
            own["size"] = model.geom_size[geom]
        if own["margin"] == stock.geom_margin[geom]:  # The user may have had to clear it for Warp.
            del own["margin"]
    lost: dict[str, None] = {}
    for pair in paired_shapes(mechanism, model, exported.values):
        if pair.on_scene is None:
            lost[pair.name] = None
        else:
            by_geom[pair.on_scene] |= pair.as_surface(model.geom_priority[pair.on_scene])
    notes = ["the contact is written onto the robot's shapes, and holds for all that they touch"]
    notes += [f"pairs of two moving shapes are left out: {listing(lost)}"] * bool(lost)
    return {name: list(own.values()) for name, own in by_link.items() if own}, notes
