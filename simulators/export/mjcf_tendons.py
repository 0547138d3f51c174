"""Writes each coupled motor into an MJCF, as a fixed tendon whose length is the motor's angle."""

import mujoco
import numpy as np

from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.mujoco.tendons import FIELDS
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.mjcf_physics import is_implicit
from gapmeter.simulators.loading.motors import tendons_along
from gapmeter.simulators.model.xml_text import Node

# What a new tendon could inherit from the file's top default class, and the value that undoes it.
_NEUTRAL = {"stiffness": "0 0 0", "limited": "false", "actuatorfrclimited": "false"}


def write_tendons(root: Node, exported: ExportedModel, model: mujoco.MjModel) -> None:
    """`model` is the file as it was."""
    mechanism, step = exported.mechanism, exported.timestep
    if not mechanism.coupled_motors:
        return
    nodes = [node for section in root.children("tendon") for node in section.children()]
    replayed = MujocoSimulator(mechanism).configured_model(exported.values, step)
    for place, motor in enumerate(mechanism.motors):
        if not motor.is_coupled:
            continue
        for tendon, _ in tendons_along(model, motor, mechanism.joint_names):
            nodes[tendon].set(**dict.fromkeys(FIELDS.values(), 0))  # The motor's now holds them.
        values = {field: exported.value(f"motor_{kind}", place) for kind, field in FIELDS.items()}
        if is_implicit(exported):
            values["armature"] = max(values["armature"] - step * _explicit(exported, place), 0)
        node = root.ensure("tendon").add("fixed", {"name": motor.tendon, **values})
        own = replayed.tendon(motor.tendon).id
        node.set(
            solimpfriction=replayed.tendon_solimp_fri[own],
            solreffriction=replayed.tendon_solref_fri[own],
        )
        node.set(**_NEUTRAL if root.at("default", "tendon") else {})
        for joint in np.flatnonzero(motor.ratios).tolist():
            node.add("joint", {"joint": mechanism.joint_names[joint], "coef": motor.ratios[joint]})


def _explicit(exported: ExportedModel, place: int) -> float:
    """A motor's damping that was explicit in the replay, and is implicit in the file."""
    mechanism, motor = exported.mechanism, exported.mechanism.motors[place]
    damping = exported.value("motor_damping", place) * (not exported.values["own_servo"].all())
    servo = exported.servos.get(mechanism.joint_names[motor.joint])
    if servo and motor.is_controlled and not exported.value("implicit_kd", motor.joint):
        damping += servo.kd / motor.ratio**2
    return damping
