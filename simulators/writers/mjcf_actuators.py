"""Puts a native MuJoCo actuator on each driven joint, in the place of the file's own."""

import math

from gapmeter.simulators.writers.blueprint import Blueprint, Servo
from gapmeter.simulators.writers.xml_text import Node

# What a new actuator could inherit from the file's top default class, and the value that undoes it.
_NEUTRAL = {"gear": "1", "armature": "0", "damping": "0 0 0", "delay": "0"}
_NEUTRAL |= {"actlimited": "false", "actrange": "0 0", "actdim": "-1"}
# The groups that `actuatorgroupdisable` can name.
GROUPS = range(31)
_NO_ACTUATORS = ("default", "joint", "tendon", "geom", "site")
_LEAST_RANGE = 1e-12


def actuators_by_joint(root: Node) -> dict[str, list[Node]]:
    by_joint: dict[str, list[Node]] = {}
    for actuator in all_actuators(root):
        if joint := actuator.get("joint") or actuator.get("jointinparent"):
            by_joint.setdefault(joint, []).append(actuator)
    return by_joint


def disabled_groups(root: Node) -> set[int]:
    options = root.children("option")
    return {int(group) for option in options for group in option.numbers("actuatorgroupdisable")}


def replace_actuators(root: Node, blueprint: Blueprint) -> None:
    """Names and order stay, so that code which indexes `ctrl` goes on working."""
    before, own = all_actuators(root), actuators_by_joint(root)
    taken = {actuator.get("name") for actuator in before}
    defaults = [node for top in root.children("default") for node in top.children()]
    inherited = [node for node in defaults if node.tag not in _NO_ACTUATORS]
    resets = {
        name: value for name, value in _NEUTRAL.items() if any(n.get(name) for n in inherited)
    }
    off = disabled_groups(root)
    groups = [node.get("group") for node in inherited if node.get("group")]
    inherited_group = groups[-1] if groups else "0"
    for joint, servo in blueprint.servos.items():
        actuator, *others = own.get(joint) or [root.ensure("actuator").add("general")]
        kept = {
            name: actuator.get(name) for name in ("name", "group", "user") if actuator.get(name)
        }
        if int(kept.get("group", inherited_group)) in off:
            kept["group"] = str(next((group for group in GROUPS if group not in off), len(GROUPS)))
        name = kept.get("name", joint)
        while "name" not in kept and name in taken:
            name += "_drive"
        actuator.become("general")
        actuator.set(**{"name": name, "joint": joint} | kept | resets)
        _describe(actuator, servo, blueprint.timestep)
        for other in others:
            other.remove()
            for sensor in (node for top in root.children("sensor") for node in top.children()):
                if other.get("name") and sensor.get("actuator") == other.get("name"):
                    sensor.set(actuator=name)
    _fit_keyframes(root, before, len(blueprint.servos))


def _describe(actuator: Node, servo: Servo, timestep: float) -> None:
    actuator.set(dyntype="none", gaintype="fixed", biastype="affine", gainprm=servo.gain)
    # The law never clips a target, and a motor's range would.
    actuator.set(biasprm=(servo.bias, -servo.kp, -servo.kd), ctrllimited="false")
    if math.isfinite(servo.highest):
        highest = max(servo.highest, servo.lowest + _LEAST_RANGE)
        actuator.set(forcelimited="true", forcerange=(servo.lowest, highest))
    else:
        actuator.set(forcelimited="false")
    if servo.delay:  # MuJoCo silently cuts a delay that its buffer cannot hold.
        samples = math.ceil(servo.delay / timestep) + 2
        actuator.set(delay=servo.delay, nsample=samples, interp="linear")


def _fit_keyframes(root: Node, before: list[Node], written: int) -> None:
    after = all_actuators(root)
    for key in root.at("keyframe", "key"):
        controls = key.get("ctrl").split()
        if controls and (after != before or len(controls) > len(after)):
            by_actuator = dict(zip(before, controls, strict=False))
            key.set(ctrl=" ".join(by_actuator.get(actuator, "0") for actuator in after))
        if written == len(after):  # None of them has an activation.
            key.unset("act")


def all_actuators(root: Node) -> list[Node]:
    return [node for section in root.children("actuator") for node in section.children()]
