"""Actuator settings for Isaac Lab and mjlab, as Python modules. Names enter only as literals."""

import re

from gapmeter.simulators.export.exported_model import ExportedModel

_NO_LIMIT = 1e9
# MuJoCo refuses an empty range.
_MIN_LIMIT = 1e-12
_HEAD = '''"""Actuator settings for {tool}, exported by gapmeter.

NOT RUN: gapmeter has not run this file in {tool}.
{usage}
Delays count physics steps, so simulate at PHYSICS_STEP seconds.
"""

from {module} import {config}

PHYSICS_STEP = {timestep!r}

'''
_ISAACLAB_LIMITS = f'''
def limited_to(torque):
    """Isaac Lab 3 renamed the limit, and would also apply the USD's own."""
    if "actuator_effort_limit" in DelayedPDActuatorCfg.__dataclass_fields__:
        return dict(actuator_effort_limit=torque, joint_effort_limit={_NO_LIMIT:g})
    return dict(effort_limit=torque)


'''


def isaaclab_settings(exported: ExportedModel) -> str:
    config = "DelayedPDActuatorCfg"
    text = _HEAD.format(
        tool="Isaac Lab",
        usage="Pass ACTUATORS to ArticulationCfg(actuators=...), in Isaac Lab 2.3 or 3. Friction\n"
        "is a torque, as from Isaac Sim 5.",
        module="isaaclab.actuators",
        config=config,
        timestep=exported.timestep,
    )
    text += _ISAACLAB_LIMITS + "ACTUATORS = {\n"
    for index, name in enumerate(exported.mechanism.joint_names):
        friction, lag = exported.value("friction", index), _lag(exported, index)
        fields = {
            "joint_names_expr": [re.escape(name)],
            **_shared_fields(exported, index),
            "friction": friction,
            "dynamic_friction": friction,
            "viscous_friction": exported.value("damping", index),
            "min_delay": lag,
            "max_delay": lag,
        }
        limits = f"**limited_to({_torque_limit(exported, index)!r})"
        text += f"    {name!r}: {_call(config, fields, limits)}"
    return text + "}\n"


def mjlab_settings(exported: ExportedModel) -> str:
    config = "IdealPdActuatorCfg"
    text = _HEAD.format(
        tool="mjlab",
        usage="Pass ACTUATORS to EntityArticulationInfoCfg(actuators=...), for a model that has\n"
        "no actuators of its own. A joint's actuatorfrcrange still applies, beside effort_limit.",
        module="mjlab.actuator",
        config=config,
        timestep=exported.timestep,
    )
    text += "ACTUATORS = (\n"
    for index, name in enumerate(exported.mechanism.joint_names):
        fields = {
            "target_names_expr": (re.escape(name),),
            **_shared_fields(exported, index),
            "effort_limit": _torque_limit(exported, index),
            "frictionloss": exported.value("friction", index),
            "viscous_damping": exported.value("damping", index),
            "delay_min_lag": _lag(exported, index),
            "delay_max_lag": _lag(exported, index),
        }
        text += f"    {_call(config, fields)}"
    return text + ")\n"


def feedforward_notes(exported: ExportedModel) -> list[str]:
    """Warn that `strength` is in the gains and the limit, but not in a commanded torque."""
    factors = [
        f"{strength:.6g} for {name}"
        for index, name in enumerate(exported.mechanism.joint_names)
        if name in exported.servos and (strength := exported.value("strength", index)) != 1
    ]
    note = f"multiply any torque that you command by its `strength`: {', '.join(factors)}"
    return [note] * bool(factors)


def _shared_fields(exported: ExportedModel, index: int) -> dict[str, object]:
    """A joint that is not driven gets zero gains, since only an actuator can hold its friction."""
    servo = exported.servos.get(exported.mechanism.joint_names[index])
    return {
        "stiffness": servo.kp if servo else 0.0,
        "damping": servo.kd if servo else 0.0,
        "armature": exported.value("armature", index),
    }


def _torque_limit(exported: ExportedModel, index: int) -> float:
    servo = exported.servos.get(exported.mechanism.joint_names[index])
    limit = servo.highest if servo else exported.value("torque_limit", index)
    return min(max(limit, _MIN_LIMIT), _NO_LIMIT)


def _lag(exported: ExportedModel, index: int) -> int:
    return round(exported.value("delay", index) / exported.timestep)


def _call(config: str, fields: dict[str, object], *more: str) -> str:
    arguments = (*(f"{name}={value!r}" for name, value in fields.items()), *more)
    lines = "".join(f"        {argument},\n" for argument in arguments)
    return f"{config}(\n{lines}    ),\n"
