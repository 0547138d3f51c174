"""The file's actuators that no exported one replaces. gapmeter replays the robot without them."""

import mujoco

from gapmeter.names import listing
from gapmeter.simulators.writers.blueprint import Blueprint
from gapmeter.simulators.writers.mjcf_actuators import GROUPS, all_actuators, disabled_groups
from gapmeter.simulators.writers.xml_text import Node

_IDLE_AT_ZERO = ("motor", "damper", "adhesion")


def switch_off_bystanders(root: Node, blueprint: Blueprint, model: mujoco.MjModel) -> list[str]:
    """Those that would push a driven or measured joint. In a disabled group, they keep their
    settings and their place in `ctrl`."""
    replayed, off = blueprint.replayed_joints, disabled_groups(root)
    used = {int(node.get("group")) for node in _with_defaults(root) if node.get("group")}
    spare = next((group for group in GROUPS[1:] if group not in used), GROUPS[-1])
    stopped, staying = [], []
    for actuator in all_actuators(root):
        joint = actuator.get("joint") or actuator.get("jointinparent")
        if joint in blueprint.servos or actuator.get("group") in map(str, off):
            continue
        label = actuator.get("name") or joint or actuator.get("tendon") or actuator.tag
        reach = {joint} if joint else _reach(actuator, blueprint, model)
        if not joint and reach & replayed:  # Only a joint's actuator adds these in the replay.
            actuator.set(**{name: 0 for name in ("armature", "damping") if actuator.get(name)})
        if actuator.tag in _IDLE_AT_ZERO or not reach & replayed:
            staying.append(label)
        else:
            actuator.set(group=spare)
            stopped.append(label)
    notes = []
    if stopped:
        if spare not in off:
            option = root.ensure("option", first=True)
            option.set(actuatorgroupdisable=[*option.numbers("actuatorgroupdisable"), spare])
        notes.append(
            f"the gap is measured without these actuators, so they are in the disabled group "
            f"{spare}: {listing(stopped)}"
        )
    if staying:
        notes.append(f"not driven, so the file's own actuator stays: {listing(staying)}")
    return notes


def _with_defaults(root: Node) -> list[Node]:
    defaults = [node for top in root.children("default") for node in top.descendants()]
    return all_actuators(root) + defaults


def _reach(actuator: Node, blueprint: Blueprint, model: mujoco.MjModel) -> set[str]:
    """The joints that an actuator on a tendon or a site may move."""
    names = blueprint.mechanism.joint_names
    if not actuator.get("tendon"):
        return set(names)
    tendon = model.tendon(actuator.get("tendon")).id
    first = model.ten_J_rowadr[tendon]
    return {names[dof] for dof in model.ten_J_colind[first : first + model.ten_J_rownnz[tendon]]}
