"""Ranges as the trainers' own event terms, which suit a robot with their stock actuators.

Names enter only as literals.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gapmeter.simulators.link_inertia import CENTER

_MATERIALS = 64
# Isaac Lab refuses to scale a stiffness by a range that starts at zero.
_MIN_FACTOR = 1e-9
_HEAD = '''"""Event terms for {tool}, exported by gapmeter.

They are for a robot that has the stock actuators and already holds the means. A robot that
gapmeter exports with ranges.toml draws all the ranges itself, and needs none of these.
{usage}
Each range is uniform, with the mean and the deviation that gapmeter found.
"""

{imports}

ASSET = "robot"

'''


class Range(NamedTuple):
    """A parameter's uniform range, `reach` either side of its mean."""

    mean: float
    reach: float

    @property
    def values(self) -> tuple[float, float]:
        return self.mean - self.reach, self.mean + self.reach

    @property
    def factors(self) -> tuple[float, float]:
        return max(1 - self.reach / self.mean, _MIN_FACTOR), 1 + self.reach / self.mean


class EventTerms(NamedTuple):
    text: str
    left_out: list[str]


class _Term(NamedTuple):
    """`part` is the field of SceneEntityCfg that names what it acts on, if not everything."""

    function: str
    part: str | None
    params: dict[str, object]


def isaaclab_events(ranges: Mapping[str, Range]) -> EventTerms:
    head = _HEAD.format(
        tool="Isaac Lab",
        usage="NOT RUN: gapmeter has not run this file in Isaac Lab.\n"
        "Add each of EVENTS to your configuration with setattr(cfg.events, name, term).\n"
        "A joint's friction term scales its viscous friction too, by draws from the same range.\n"
        "In PhysX its sliding friction is the lesser of two draws, which lowers its mean by a\n"
        "sixth of the range.",
        imports="from isaaclab.envs import mdp\n"
        "from isaaclab.managers import EventTermCfg, SceneEntityCfg",
    )
    return _module(head, ranges, _isaaclab_term)


def mjlab_events(ranges: Mapping[str, Range]) -> EventTerms:
    head = _HEAD.format(
        tool="mjlab",
        usage="Terms of these kinds were checked in mjlab 1.6.1. Add them to your configuration "
        "with\ncfg.events.update(EVENTS).",
        imports="from mjlab.envs.mdp import dr\n"
        "from mjlab.managers.event_manager import EventTermCfg\n"
        "from mjlab.managers.scene_entity_config import SceneEntityCfg",
    )
    return _module(head, ranges, _mjlab_term)


def _isaaclab_term(name: str, ranges: Mapping[str, Range]) -> _Term | None:
    group, kind, own = name.partition(".")[0], name.rpartition(".")[2], ranges[name]
    params: dict[str, object]
    match group, kind:
        case "joint", "armature":
            params = {"armature_distribution_params": own.values, "operation": "abs"}
            return _Term("mdp.randomize_joint_parameters", "joint_names", params)
        case "joint", "friction":  # Set as a value, it would become the viscous friction too.
            params = {"friction_distribution_params": own.factors, "operation": "scale"}
            return _Term("mdp.randomize_joint_parameters", "joint_names", params)
        case "actuator", "kp_scale" | "kd_scale":
            gain = "stiffness" if kind == "kp_scale" else "damping"
            params = {f"{gain}_distribution_params": own.factors, "operation": "scale"}
            return _Term("mdp.randomize_actuator_gains", "joint_names", params)
        case "link", "mass":
            params = {"mass_distribution_params": own.values, "operation": "abs"}
            params["recompute_inertia"] = False  # A link's mass leaves its inertia as it is.
            return _Term("mdp.randomize_rigid_body_mass", "body_names", params)
        case "link", _ if kind in CENTER:
            params = {"com_range": dict(zip("xyz", _shifts(name, ranges), strict=True))}
            return _Term("mdp.randomize_rigid_body_com", "body_names", params)
        case "contact", _ if name == "contact.friction":
            # The dynamic one is cut to the static one. From the top, it comes out equal.
            params = {"static_friction_range": own.values}
            params["dynamic_friction_range"] = (own.values[1],) * 2
            params |= {"restitution_range": (0.0, 0.0), "num_buckets": _MATERIALS}
            params["make_consistent"] = True
            return _Term("mdp.randomize_rigid_body_material", None, params)
    return None


def _mjlab_term(name: str, ranges: Mapping[str, Range]) -> _Term | None:
    group, kind, own = name.partition(".")[0], name.rpartition(".")[2], ranges[name]
    params: dict[str, object] = {"ranges": own.values, "operation": "abs"}
    match group, kind:
        case "joint", "armature" | "damping" | "friction":
            return _Term(f"dr.joint_{kind}", "joint_names", params)
        case "link", "mass":
            return _Term("dr.body_mass", "body_names", params)
        case "link", _ if kind in CENTER:
            params = {"ranges": dict(enumerate(_shifts(name, ranges))), "operation": "add"}
            return _Term("dr.body_com_offset", "body_names", params)
        case "contact", _ if name == "contact.friction":
            return _Term("dr.geom_friction", None, params | {"shared_random": True})
    return None


def _shifts(name: str, ranges: Mapping[str, Range]) -> list[tuple[float, float]]:
    link = name.rpartition(".")[0]
    reaches = (ranges.get(f"{link}.{kind}", Range(0.0, 0.0)).reach for kind in CENTER)
    return [(0.0 - reach, reach) for reach in reaches]


def _module(
    head: str,
    ranges: Mapping[str, Range],
    term_for: Callable[[str, Mapping[str, Range]], _Term | None],
) -> EventTerms:
    entries, left_out = {}, []
    for name in ranges:
        term, (owner, _, kind) = term_for(name, ranges), name.rpartition(".")
        if term is None:
            left_out.append(name)
            continue
        part = f", {term.part}={[re.escape(owner.partition('.')[2])]!r}" if term.part else ""
        params = "".join(f"            {key!r}: {value!r},\n" for key, value in term.params.items())
        label = f"{owner}.{'com' if kind in CENTER else kind}".replace(".", "_")
        entries[label] = (
            f"    {label!r}: EventTermCfg(\n        func={term.function},\n"
            "        mode='startup',\n        params={\n"
            f"            'asset_cfg': SceneEntityCfg(ASSET{part}),\n{params}        }},\n    ),\n"
        )
    listed = "".join(f"    {name!r}: {ranges[name].values!r},\n" for name in left_out)
    text = f"{head}EVENTS = {{\n{''.join(entries.values())}}}\n\n"
    text += f"# These vary too, but have no term here.\nNOT_CARRIED = {{\n{listed}}}\n"
    return EventTerms(text, left_out)
