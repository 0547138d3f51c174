"""Isaac Lab's IO descriptors and its params/env.yaml.

The descriptors state the joints' order, but lack the gains of explicit actuators and any term
that has no descriptor. The environment's settings have those, and name joints by patterns.
"""

import re
from collections.abc import Sequence

from gapmeter.core.settings import Section
from gapmeter.features.init_policy.description import (
    GAINS_LEFT_OUT,
    Description,
    Table,
    number_or_list,
    observation,
    unknown,
)
from gapmeter.simulators.model.mechanism import Mechanism

_PACKAGES = ("isaaclab.envs.mdp.", "omni.isaac.lab.envs.mdp.")
_KINDS = {
    "base_lin_vel": "linear_velocity",
    "base_ang_vel": "angular_velocity",
    "projected_gravity": "gravity",
    "base_pos_z": "height",
    "generated_commands": "command",
    "joint_pos_rel": "position",
    "joint_pos": "position",
    "joint_vel_rel": "velocity",
    "joint_vel": "velocity",
    "last_action": "previous_action",
}
_CLIP_LEFT_OUT = "the action's `clip`, which limits its targets, never acts"


def from_descriptors(file: Section) -> Description:
    action = _the_action(file, file.sections("actions"), "full_path")
    joints, robot = list(action.texts("joint_names")), _articulation(file)
    names = robot.texts("joint_names")
    if not set(joints) <= set(names):
        raise action.error("joint_names", "are not all the robot's", "Export the file again")

    def of_joints(key: str) -> list[float]:
        values = robot.numbers(f"default_joint_{key}", len(names), ())
        return [values[names.index(joint)] for joint in joints]

    kp, pose, step = of_joints("stiffness"), of_joints("pos"), file.section("scene").number("dt")
    head = _head(step, pose, *([kp, of_joints("damping")] if all(kp) else []))
    tables = []
    for term in file.section("observations").sections("policy"):
        entries = {**term.section("extras").entries, **term.section("overloads").entries}
        stated, own = Section(term.source, term.name, entries), list(term.texts("joint_names"))
        is_velocity = term.entries.get("shape") == [3]
        tables.append(_term(term.text("full_path"), stated, own or joints, joints, is_velocity))
        if tables[-1].entries["kind"] == "command":
            tables[-1].guesses["kind"] = "the command is a velocity: forward, left and yaw"
    for table in tables[:1]:
        guess = "these are all the observations. The descriptors omit some, which env.yaml has"
        table.guesses.setdefault("kind", guess)
    offset, scale = number_or_list(action, "offset", 0), number_or_list(action, "scale", 1)
    return Description(joints, head, tables, _action(action, scale, offset, pose))


def from_env(env: Section, descriptors: Section | None, mechanism: Mechanism) -> Description:
    """`descriptors` give the order of the joints, which is otherwise a guess."""
    terms = env.section("actions")
    action = _the_action(env, [terms.section(name) for name in terms.entries], "class_type")
    robot = env.section("scene").section(action.text("asset_name", "robot"))
    order = _articulation(descriptors).texts("joint_names") if descriptors else _by_depth(mechanism)
    joints = _selected(action, order)
    pose = _by_pattern(robot.section("init_state"), "joint_pos", joints, 0)
    step = env.section("sim").number("dt") * env.number("decimation")
    head = _head(step, pose, *_gains(robot.section("actuators"), joints))
    if not descriptors:
        head.guesses["joints"] = (
            "the joints are in PhysX's usual order, breadth first and then by name. "
            "IO_descriptors.yaml states it, which training writes on request"
        )
    group, tables = env.section("observations").section("policy"), []
    for name in (name for name, value in group.entries.items() if isinstance(value, dict)):
        term, entries = group.section(name), dict(group.section(name).entries)
        if "history_length" in group:  # It overrides each term's.
            entries["history_length"] = group.number("history_length")
            entries["flatten_history_dim"] = group.flag("flatten_history_dim", True)
        params = term.section("params")
        command = env.section("commands").section(params.text("command_name", ""))
        is_velocity = command.text("class_type", "").endswith("VelocityCommand")
        stated, asset = Section(term.source, term.name, entries), params.section("asset_cfg")
        own = _selected(asset, order) if "joint_names" in asset else list(order)
        if "joint_names" not in asset and _is_indices(asset.entries.get("joint_ids")):
            own = []
        tables.append(_term(term.text("func"), stated, own, joints, is_velocity))
    is_relative = action.flag("use_default_offset", True)
    offset = pose if is_relative else _by_pattern(action, "offset", joints, 0)
    scale = _by_pattern(action, "scale", joints, 1)
    return Description(joints, head, tables, _action(action, scale, offset, pose))


def _articulation(descriptors: Section) -> Section:
    robots = descriptors.section("articulations")
    return robots.section(next(iter(robots.entries)) if len(robots.entries) == 1 else "robot")


def _the_action(file: Section, actions: list[Section], key: str) -> Section:
    kinds = [_stock_name(action.text(key)) or action.text(key) for action in actions]
    if kinds != ["JointPositionAction"]:
        problem = f"are {kinds}, and only one JointPositionAction can be drafted"
        raise file.error("actions", problem, "Write the policy's TOML file by hand")
    return actions[0]


def _stock_name(path: str) -> str:
    """Nothing for the user's own function, which may have a stock one's name and not its sense."""
    return re.split("[.:]", path)[-1] if path.startswith(_PACKAGES) else ""


def _head(
    step: float, pose: list[float], kp: list[float] | None = None, kd: list[float] | None = None
) -> Table:
    entries = {"rate": 1 / step if step else 0, "default_pose": pose, "kp": kp, "kd": kd}
    return Table(dict(entries), {} if kp else {"kp": GAINS_LEFT_OUT})


def _action(
    action: Section, scale: float | list[float], offset: float | list[float], pose: list[float]
) -> Table:
    scale = scale[0] if isinstance(scale, list) and len(set(scale)) == 1 else scale
    table = Table({"scale": scale, "offset": None if offset == pose else offset})
    table.guesses = {"scale": _CLIP_LEFT_OUT} if "clip" in action else {}
    return table


def _term(
    path: str, stated: Section, observed: list[str], joints: list[str], is_velocity: bool
) -> Table:
    kind = _KINDS.get(function := _stock_name(path))
    if kind in ("position", "velocity") and observed != joints:
        return unknown(path, "has other joints than the action, or another order")
    if kind == "command" and not is_velocity:
        return unknown(path, "is no velocity command")
    table = observation(kind, path, stated)
    table.entries["offset"] = 0 if function == "joint_pos" else None
    return table


def _is_indices(value: object) -> bool:
    """All the joints are a slice, which is written as three nulls."""
    return isinstance(value, list) and None not in value


def _by_depth(mechanism: Mechanism) -> list[str]:
    paths: list[tuple[str, ...]] = []
    for joint in mechanism.joints:
        paths.append((*(paths[joint.parent] if joint.parent >= 0 else ()), joint.name))
    return [path[-1] for path in sorted(paths, key=lambda path: (len(path), path))]


def _matching(section: Section, key: str, pattern: str, joints: Sequence[str]) -> list[str]:
    try:
        return [joint for joint in joints if re.fullmatch(pattern, joint)]
    except re.error as error:
        raise section.error(key, f"{pattern!r} is no pattern ({error})", "Correct it") from None


def _selected(section: Section, order: Sequence[str]) -> list[str]:
    chosen = []
    for pattern in section.texts("joint_names"):
        if not (own := _matching(section, "joint_names", pattern, order)):
            cure = "Name a model whose joints have the names of training"
            raise section.error("joint_names", f"{pattern!r} matches no joint", cure)
        chosen += own
    is_kept = section.flag("preserve_order", False)
    return list(dict.fromkeys(chosen)) if is_kept else [joint for joint in order if joint in chosen]


def _by_pattern(section: Section, key: str, joints: Sequence[str], default: float) -> list[float]:
    """From one number, or a number for each of some patterns."""
    if not isinstance(section.entries.get(key), dict):
        return [section.number(key, default)] * len(joints)
    values, stated = dict.fromkeys(joints, default), section.section(key)
    for pattern in stated.entries:
        values |= dict.fromkeys(_matching(section, key, pattern, joints), stated.number(pattern))
    return list(values.values())


def _gains(actuators: Section, joints: list[str]) -> list[list[float]]:
    """kp and kd, or nothing if a joint takes them from its USD file or has a learned actuator."""
    gains: dict[str, tuple[float, float]] = {}
    for actuator in map(actuators.section, actuators.entries):
        if "stiffness" in actuator and "damping" in actuator:
            for pattern in actuator.texts("joint_names_expr"):
                own = _matching(actuator, "joint_names_expr", pattern, joints)
                kp, kd = (_by_pattern(actuator, key, own, 0) for key in ("stiffness", "damping"))
                gains |= zip(own, zip(kp, kd, strict=True), strict=True)
    is_whole = gains.keys() >= set(joints)
    return [[gains[joint][place] for joint in joints] for place in (0, 1) if is_whole]
