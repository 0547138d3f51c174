"""Writes each driven joint's servo into an MJCF, and mends its other actuators and keyframes."""

import math
from collections.abc import Collection, Mapping

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.loading.actuators import actuators_on
from gapmeter.simulators.model.mechanism import Actuator
from gapmeter.simulators.model.mujoco_models import ACTUATOR_GROUPS, plain_joints
from gapmeter.simulators.model.xml_text import Node

# What a new actuator could inherit from the file's top default class, and the value that undoes it.
_NEUTRAL = {"gear": "1", "armature": "0", "damping": "0 0 0", "delay": "0", "actearly": "false"}
_NEUTRAL |= {"actlimited": "false", "actrange": "0 0", "actdim": "-1", "ctrlrange": "0 0"}
_NO_ACTUATORS = ("default", "joint", "tendon", "geom", "site")
_MIN_RANGE = 1e-12
_IDLE_AT_ZERO = ("motor", "damper", "adhesion")
_SHORTHAND = ("kp", "kv", "dampratio", "timeconst", "inheritrange")
_DYNAMICS = {
    getattr(mujoco.mjtDyn, f"mjDYN_{name.upper()}").value: name
    for name in ("none", "integrator", "filter", "filterexact")
}


def _all_actuators(root: Node) -> list[Node]:
    """The actuators' elements, in the order of the compiled model."""
    return [node for section in root.children("actuator") for node in section.children()]


def actuated_joints(root: Node) -> set[str]:
    return {node.get("joint") or node.get("jointinparent") for node in _all_actuators(root)}


def _disabled_groups(root: Node) -> set[int]:
    options = root.children("option")
    return {int(group) for option in options for group in option.numbers("actuatorgroupdisable")}


def write_servos(root: Node, exported: ExportedModel, model: mujoco.MjModel) -> dict[str, Node]:
    """Returns each joint's element. No actuator moves, so code that indexes `ctrl` still works."""
    nodes, off = _all_actuators(root), _disabled_groups(root)
    taken = {node.get("name") for node in nodes}
    sensed = {node.get("actuator") for top in root.children("sensor") for node in top.children()}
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
            group = min({*ACTUATOR_GROUPS, len(ACTUATOR_GROUPS)} - off)
        motor = exported.coupled_drive(joint)
        name = kept.get("name", motor.name if motor else joint)
        while "name" not in kept and name in taken:
            name += "_drive"
        instance = node.get("instance")
        node.become("general")
        driven = {"tendon": motor.tendon} if motor else {"joint": joint}
        node.set(**{"name": name} | driven | kept | resets)
        if group != usual_group:
            node.set(group=group)
        # Its control and its sensors count in units of the gear.
        is_geared = index is not None and (same or kept.get("name") in sensed)
        gear = float(model.actuator_gear[index, 0] or 1) if is_geared else 1.0
        if exported.servos[joint].ki:  # Its control is compared with its length.
            gear = exported.control(joint).scale
        if motor:  # The gear is in its tendon's coefficients.
            gear = motor.ratio
        elif gear != 1:
            node.set(gear=gear)
        _describe(node, joint, gear, exported, model)
        _remove_if_unused(root, instance)
    return written


def _write_delay(node: Node, delay: float, timestep: float) -> None:
    """MuJoCo silently cuts a delay that its buffer cannot hold."""
    node.set(delay=delay, nsample=math.ceil(delay / timestep) + 2, interp="linear")


def _describe(
    node: Node, joint: str, gear: float, exported: ExportedModel, model: mujoco.MjModel
) -> None:
    servo, control = exported.servos[joint], exported.control(joint)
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
        node.set(actearly=str(not servo.filters_late).lower())
    if servo.ki:  # With `actrange` in place of `imax`, which lets the integral overshoot by a step.
        node.set(dyntype="pid", gaintype="pid", input="pos", actearly="true")
        node.set(gainprm=servo.ki / gear**2, dynprm=0)
        if math.isfinite(most := abs(gear) * servo.integral_limit / servo.ki):
            node.set(actlimited="true", actrange=(-most, max(most, _MIN_RANGE)))
    if servo.delay:
        _write_delay(node, servo.delay, exported.timestep)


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


def edit_other_actuators(
    root: Node, servos: Collection[Node], exported: ExportedModel, model: mujoco.MjModel
) -> list[str]:
    """Keep the actuators that no servo replaces, unless they would fight one with given gains."""
    nodes, stopped = _all_actuators(root), {}
    for joint in exported.mechanism.joint_names:  # It now holds its actuators' passive terms.
        for index in actuators_on(model, model.joint(joint).id):
            has_passive_side = model.actuator_armature[index] or model.actuator_damping[index]
            if has_passive_side and nodes[index] not in servos:
                nodes[index].set(armature=0, damping=[0, *model.actuator_dampingpoly[index]])
    for actuator in exported.mechanism.actuators:
        node = nodes[actuator.index]
        if actuator in exported.kept_actuators:
            _carry_values(node, actuator, exported, model)
        elif node not in servos and node.tag not in _IDLE_AT_ZERO:
            stopped[node] = actuator.name or node.get("joint") or node.get("tendon") or node.tag
    if not stopped:
        return []
    defaults = [node for top in root.children("default") for node in top.descendants()]
    used = {int(float(node.get("group"))) for node in nodes + defaults if node.get("group")}
    spare = next((group for group in ACTUATOR_GROUPS[1:] if group not in used), ACTUATOR_GROUPS[-1])
    for node in stopped:
        node.set(group=spare)
    if spare not in _disabled_groups(root):
        option = root.ensure("option", first=True)
        option.set(actuatorgroupdisable=[*option.numbers("actuatorgroupdisable"), spare])
    return [
        "these actuators would fight the servos that have the given gains, so they are in the "
        f"disabled group {spare}: {listing(stopped.values())}"
    ]


def _carry_values(
    node: Node, actuator: Actuator, exported: ExportedModel, model: mujoco.MjModel
) -> None:
    """Give a kept actuator the gain scales, strength and delay of its first joint."""
    index, joint = actuator.index, actuator.joints[0]
    delay = exported.value("delay", joint) + actuator.delay * actuator.is_native
    if delay != actuator.delay:
        _write_delay(node, delay, exported.timestep)
    dynamics = _DYNAMICS.get(model.actuator_dyntype[index])
    if not (actuator.has_gains and dynamics):
        return
    factors = exported.gain_factors(joint)
    bias = model.actuator_biasprm[index, :3] * factors
    bias[0] -= bias[1] * _length_shift(actuator, exported, model)
    gain = model.actuator_gainprm[index, 0] * factors[1 if bias[1] else 2]
    # Spelled out, as `dampratio` and `inheritrange` would follow the new masses and ranges.
    node.rename("general")
    node.unset(*_SHORTHAND)
    node.set(gaintype="fixed", biastype="affine", gainprm=gain, biasprm=bias)
    node.set(dyntype=dynamics, dynprm=model.actuator_dynprm[index, 0])
    for kind, place, factor in (
        ("ctrl", model.actuator_ctrladr[index], 1),
        ("act", index, 1),
        ("force", index, factors[0]),
    ):
        if getattr(model, f"actuator_{kind}limited")[place]:
            ends = getattr(model, f"actuator_{kind}range")[place] * max(factor, 1e-12)
            node.set(**{f"{kind}limited": "true", f"{kind}range": ends})


def _length_shift(actuator: Actuator, exported: ExportedModel, model: mujoco.MjModel) -> float:
    """How far the encoder offsets in `qpos` shift the length of an actuator on a fixed tendon."""
    index, tendon = actuator.index, model.actuator_trnid[actuator.index, 0]
    if model.actuator_trntype[index] != mujoco.mjtTrn.mjTRN_TENDON.value:
        return 0.0
    wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    wraps = wraps[model.wrap_type[wraps] == mujoco.mjtWrap.mjWRAP_JOINT.value]
    offsets = [exported.offsets[model.joint(joint).name] for joint in model.wrap_objid[wraps]]
    return float(model.actuator_gear[index, 0] * model.wrap_prm[wraps] @ offsets)


def edit_keyframes(
    root: Node, servos: Mapping[str, Node], exported: ExportedModel, model: mujoco.MjModel
) -> None:
    """Keep the poses that they meant. `model` is the file as it was, and `servos` are by joint."""
    joints, shift = {node: joint for joint, node in servos.items()}, np.zeros(model.nq)
    for joint, offset in exported.offsets.items():
        shift[model.joint(joint).qposadr] = offset
    for key in root.at("keyframe", "key"):
        qpos = _stated(key, "qpos", model.qpos0) + shift
        ctrl = _stated(key, "ctrl", np.zeros(model.nu))
        act = _stated(key, "act", np.zeros(model.na))
        pose = qpos[model.jnt_qposadr[plain_joints(model)]]
        integrals = exported.integral_states(pose)
        controls: list[float] = []
        activations: list[float] = []
        for index, node in enumerate(_all_actuators(root)):
            own_ctrl, own_act = np.zeros(0), np.zeros(0)
            if index < model.nactuator:
                own_ctrl = ctrl[model.actuator_ctrladr[index] :][: model.actuator_ctrlnum[index]]
                own_act = act[model.actuator_actadr[index] :][: model.actuator_actnum[index]]
            if node in joints:
                position = qpos[model.joint(joints[node]).qposadr[0]]
                if motor := exported.coupled_drive(joints[node]):
                    position = motor.ratios @ pose
                own_ctrl, own_act = _of_servo(joints[node], position, own_ctrl, own_act, exported)
                if joints[node] in integrals:
                    own_act = np.array([integrals[joints[node]]])
            controls += own_ctrl.tolist()
            activations += own_act.tolist()
        if key.get("qpos") and shift.any():
            key.set(qpos=qpos)
        for name, old, new in (("ctrl", ctrl, controls), ("act", act, activations)):
            if not np.array_equal(old, new):
                key.set(**{name: new}) if any(new) else key.unset(name)


def _of_servo(
    joint: str, position: float, ctrl: Floats, act: Floats, exported: ExportedModel
) -> tuple[Floats, Floats]:
    """A servo's `ctrl` and `act` in a keyframe. If its command has changed, it holds the pose."""
    servo, same = exported.servos[joint], exported.same_actuator(joint)
    is_position = servo.command == "target"
    shift = is_position * exported.offsets[joint] * exported.control(joint).scale
    ctrl = ctrl + shift if same else np.array([position * is_position])
    if not servo.target_filter:
        return ctrl, np.zeros(0)
    return ctrl, act + shift if same and len(act) == 1 else ctrl


def _stated(key: Node, name: str, default: Floats) -> Floats:
    numbers = key.numbers(name)[: len(default)]
    return np.array([*numbers, *default[len(numbers) :]], float)
