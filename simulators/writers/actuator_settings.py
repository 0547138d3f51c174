"""Actuator settings for Isaac Lab and mjlab, as Python modules. Names enter only as literals."""

import re

from gapmeter.simulators.writers.blueprint import Blueprint

_NO_LIMIT = 1e9
_HEAD = '''"""Actuator settings for {tool}, exported by gapmeter.

NOT RUN: gapmeter has not run this file in {tool}.
{usage}
Delays count physics steps, so simulate at PHYSICS_STEP seconds.
"""

from {module} import {config}

PHYSICS_STEP = {timestep!r}

'''


def isaaclab_settings(blueprint: Blueprint) -> str:
    config = "DelayedPDActuatorCfg"
    text = _HEAD.format(
        tool="Isaac Lab",
        usage="Pass ACTUATORS to ArticulationCfg(actuators=...). Friction is a torque, as from\n"
        "Isaac Sim 5. From Isaac Lab 3.1, effort_limit is called actuator_effort_limit.",
        module="isaaclab.actuators",
        config=config,
        timestep=blueprint.timestep,
    )
    text += "ACTUATORS = {\n"
    for index, name in enumerate(blueprint.mechanism.joint_names):
        friction, lag = blueprint.value("friction", index), _lag(blueprint, index)
        fields = {
            "joint_names_expr": [re.escape(name)],
            **_shared_fields(blueprint, index),
            "friction": friction,
            "dynamic_friction": friction,
            "viscous_friction": blueprint.value("damping", index),
            "min_delay": lag,
            "max_delay": lag,
        }
        text += f"    {name!r}: {_call(config, fields)}"
    return text + "}\n"


def mjlab_settings(blueprint: Blueprint) -> str:
    config = "IdealPdActuatorCfg"
    text = _HEAD.format(
        tool="mjlab",
        usage="Pass ACTUATORS to EntityArticulationInfoCfg(actuators=...), for a model that has\n"
        "no actuators of its own.",
        module="mjlab.actuator",
        config=config,
        timestep=blueprint.timestep,
    )
    text += "ACTUATORS = (\n"
    for index, name in enumerate(blueprint.mechanism.joint_names):
        fields = {
            "target_names_expr": (re.escape(name),),
            **_shared_fields(blueprint, index),
            "frictionloss": blueprint.value("friction", index),
            "viscous_damping": blueprint.value("damping", index),
            "delay_min_lag": _lag(blueprint, index),
            "delay_max_lag": _lag(blueprint, index),
        }
        text += f"    {_call(config, fields)}"
    return text + ")\n"


def _shared_fields(blueprint: Blueprint, index: int) -> dict[str, object]:
    """A joint that is not driven gets zero gains, since only an actuator can hold its friction."""
    servo = blueprint.servos.get(blueprint.mechanism.joint_names[index])
    limit = blueprint.value("torque_limit", index)
    return {
        "stiffness": servo.kp if servo else 0.0,
        "damping": servo.kd if servo else 0.0,
        "effort_limit": min(max(-servo.lowest, servo.highest) if servo else limit, _NO_LIMIT),
        "armature": blueprint.value("armature", index),
    }


def _lag(blueprint: Blueprint, index: int) -> int:
    return round(blueprint.value("delay", index) / blueprint.timestep)


def _call(config: str, fields: dict[str, object]) -> str:
    lines = "".join(f"        {name}={value!r},\n" for name, value in fields.items())
    return f"{config}(\n{lines}    ),\n"
