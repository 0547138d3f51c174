"""Keeps an MJCF's keyframes at the poses that they meant, under the exported servos."""

from collections.abc import Mapping

import mujoco
import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import from_matrix
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.mjcf_actuators import all_actuators
from gapmeter.simulators.model.mechanism import Link
from gapmeter.simulators.model.xml_text import Node


def keyframes(root: Node) -> list[Node]:
    return root.at("keyframe", "key")


def edit_keyframes(
    root: Node, servos: Mapping[str, Node], exported: ExportedModel, model: mujoco.MjModel
) -> None:
    """`model` is the file as it was, and `servos` are the exported ones by joint."""
    joints, shift = {node: joint for joint, node in servos.items()}, np.zeros(model.nq)
    for joint, offset in exported.offsets.items():
        shift[model.joint(joint).qposadr] = offset
    for key in keyframes(root):
        qpos = _stated(key, "qpos", model.qpos0) + shift
        ctrl, act = (
            _stated(key, "ctrl", np.zeros(model.nu)),
            _stated(key, "act", np.zeros(model.na)),
        )
        controls: list[float] = []
        activations: list[float] = []
        for index, node in enumerate(all_actuators(root)):
            own_ctrl, own_act = np.zeros(0), np.zeros(0)
            if index < model.nactuator:
                own_ctrl = ctrl[model.actuator_ctrladr[index] :][: model.actuator_ctrlnum[index]]
                own_act = act[model.actuator_actadr[index] :][: model.actuator_actnum[index]]
            if node in joints:
                position = qpos[model.joint(joints[node]).qposadr[0]]
                own_ctrl, own_act = _of_servo(joints[node], position, own_ctrl, own_act, exported)
            controls += own_ctrl.tolist()
            activations += own_act.tolist()
        if key.get("qpos") and shift.any():
            key.set(qpos=qpos)
        for name, old, new in (("ctrl", ctrl, controls), ("act", act, activations)):
            if not np.array_equal(old, new):
                key.set(**{name: new}) if any(new) else key.unset(name)


def add_free_base(root: Node, link: Link, model: mujoco.MjModel) -> None:
    """Add the base's pose to each keyframe, for a base that the file held and that now floats."""
    later = np.flatnonzero(model.jnt_bodyid > model.body(link.name).id)
    places = (model.nq, model.nv)
    if len(later):
        places = model.jnt_qposadr[later[0]], model.jnt_dofadr[later[0]]
    states = [*link.position, *from_matrix(link.rotation)], [0.0] * 6
    for key in keyframes(root):
        for name, place, state in zip(("qpos", "qvel"), places, states, strict=True):
            if numbers := key.numbers(name):
                key.set(**{name: [*numbers[:place], *state, *numbers[place:]]})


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
