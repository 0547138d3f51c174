"""Writes each driven joint's servo in the place of the file's own, with that one's control."""

import math

import mujoco
import numpy as np

from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.loading.actuators import actuators_on
from gapmeter.simulators.model.xml_text import Node

# What a new actuator could inherit from the file's top default class, and the value that undoes it.
_NEUTRAL = {"gear": "1", "armature": "0", "damping": "0 0 0", "delay": "0", "actearly": "false"}
_NEUTRAL |= {"actlimited": "false", "actrange": "0 0", "actdim": "-1", "ctrlrange": "0 0"}
# The groups that `actuatorgroupdisable` can name.
GROUPS = range(31)
_NO_ACTUATORS = ("default", "joint", "tendon", "geom", "site")
_MIN_RANGE = 1e-12


def all_actuators(root: Node) -> list[Node]:
    """In the order of the compiled model's."""
    return [node for section in root.children("actuator") for node in section.children()]


def actuated_joints(root: Node) -> set[str]:
    return {node.get("joint") or node.get("jointinparent") for node in all_actuators(root)}


def disabled_groups(root: Node) -> set[int]:
    options = root.children("option")
    return {int(group) for option in options for group in option.numbers("actuatorgroupdisable")}


def write_servos(root: Node, exported: ExportedModel, model: mujoco.MjModel) -> dict[str, Node]:
    """By joint. No actuator is removed or moved, so code that indexes `ctrl` goes on working."""
    nodes, off = all_actuators(root), disabled_groups(root)
    taken = {node.get("name") for node in nodes}
    sensed = {
        sensor.get("actuator") for top in root.children("sensor") for sensor in top.children()
    }
    defaults = [node for top in root.children("default") for node in top.children()]
    inherited = [node for node in defaults if node.tag not in _NO_ACTUATORS]
    resets = {
        name: value for name, value in _NEUTRAL.items() if any(n.get(name) for n in inherited)
    }
    usual_group = next((int(n.get("group")) for n in reversed(inherited) if n.get("group")), 0)
    written = {}
    for joint in exported.servos:
        same, others = exported.same_actuator(joint), actuators_on(model, model.joint(joint).id)
        index = same.index if same else next(iter(others), None)
        node = written[joint] = (
            root.ensure("actuator").add("general") if index is None else nodes[index]
        )
        kept = {name: node.get(name) for name in ("name", "user") if node.get(name)}
        group = usual_group if index is None else int(model.actuator_group[index])
        if group in off:
            group = next((free for free in GROUPS if free not in off), len(GROUPS))
        name = kept.get("name", joint)
        while "name" not in kept and name in taken:
            name += "_drive"
        instance = node.get("instance")
        node.become("general")
        node.set(**{"name": name, "joint": joint} | kept | resets)
        node.set(**{"group": group} if group != usual_group else {})
        # Its control and its sensors count in units of the gear.
        is_geared = index is not None and (same or kept.get("name") in sensed)
        gear = float(model.actuator_gear[index, 0] or 1) if is_geared else 1.0
        _describe(node, joint, gear, exported, model)
        _remove_if_unused(root, instance)
    return written


def write_delay(node: Node, delay: float, timestep: float) -> None:
    """MuJoCo silently cuts a delay that its buffer cannot hold."""
    node.set(delay=delay, nsample=math.ceil(delay / timestep) + 2, interp="linear")


def _describe(
    node: Node, joint: str, gear: float, exported: ExportedModel, model: mujoco.MjModel
) -> None:
    servo, control = exported.servos[joint], exported.control(joint)
    node.set(**{"gear": gear} if gear != 1 else {})
    node.set(dyntype="none", gaintype="fixed", biastype="affine")
    bias = np.array([servo.bias, -servo.kp, -servo.kd]) - _others_share(joint, exported, model)
    node.set(gainprm=servo.gain / (gear * control.scale), biasprm=bias / [gear, gear**2, gear**2])
    is_limited = math.isfinite(control.highest)
    node.set(ctrllimited=str(is_limited).lower())
    if is_limited:
        node.set(ctrlrange=sorted(control.scale * end for end in (control.lowest, control.highest)))
    lowest, highest = exported.actuator_range(joint, model.jnt_actgravcomp[model.joint(joint).id])
    node.set(forcelimited=str(math.isfinite(highest)).lower())
    if math.isfinite(highest):
        node.set(forcerange=sorted(np.array([lowest, max(highest, lowest + _MIN_RANGE)]) / gear))
    if servo.target_filter:
        node.set(dyntype="filterexact", dynprm=servo.target_filter)
    if servo.delay:
        write_delay(node, servo.delay, exported.timestep)


def _others_share(joint: str, exported: ExportedModel, model: mujoco.MjModel) -> np.ndarray:
    """The bias, −kp and −kd that the joint's other actuators go on giving."""
    place, share = exported.mechanism.joint_names.index(joint), np.zeros(3)
    for actuator in exported.kept_actuators:
        if actuator.joints == (place,) and actuator.has_gains and not actuator.is_native:
            gear = model.actuator_gear[actuator.index, 0]
            share += model.actuator_biasprm[actuator.index, :3] * [gear, gear**2, gear**2]
    return share * exported.gain_factors(place)


def _remove_if_unused(root: Node, instance: str) -> None:
    """MuJoCo refuses an actuator plug-in's instance that no actuator uses."""
    if instance and not any(node.get("instance") == instance for node in root.descendants()):
        for node in root.at("extension", "plugin", "instance"):
            if node.get("name") == instance:
                node.remove()
