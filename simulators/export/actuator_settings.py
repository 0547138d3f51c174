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

{imports}

PHYSICS_STEP = {timestep!r}

'''
_ISAACLAB_LIMITS = f'''
def limited_to(torque):
    """Isaac Lab 3 renamed the limit, and would also apply the USD's own."""
    if "actuator_effort_limit" in DelayedPDActuatorCfg.__dataclass_fields__:
        return dict(actuator_effort_limit=torque, joint_effort_limit={_NO_LIMIT:g})
    return dict(effort_limit=torque)


'''
_ISAACLAB_JOINT = """\
    {name!r}: DelayedPDActuatorCfg(
        joint_names_expr=[{pattern!r}],
        stiffness={kp!r},
        damping={kd!r},
        armature={armature!r},
        friction={friction!r},
        dynamic_friction={friction!r},
        viscous_friction={damping!r},
        min_delay={lag},
        max_delay={lag},
        **limited_to({limit!r}),
    ),
"""
_MJLAB_JOINT = """\
    IdealPdActuatorCfg(
        target_names_expr=({pattern!r},),
        stiffness={kp!r},
        damping={kd!r},
        armature={armature!r},
        effort_limit={limit!r},
        frictionloss={friction!r},
        viscous_damping={damping!r},
        delay_min_lag={lag},
        delay_max_lag={lag},
    ),
"""


def isaaclab_settings(exported: ExportedModel) -> str:
    head = _HEAD.format(
        tool="Isaac Lab",
        usage="Pass ACTUATORS to ArticulationCfg(actuators=...), in Isaac Lab 2.3 or 3. Friction\n"
        "is a torque, as from Isaac Sim 5.",
        imports="from isaaclab.actuators import DelayedPDActuatorCfg",
        timestep=exported.timestep,
    )
    return f"{head}{_ISAACLAB_LIMITS}ACTUATORS = {{\n{_joints(_ISAACLAB_JOINT, exported)}}}\n"


def mjlab_settings(exported: ExportedModel) -> str:
    head = _HEAD.format(
        tool="mjlab",
        usage="Pass ACTUATORS to EntityArticulationInfoCfg(actuators=...), for a model that has\n"
        "no actuators of its own. A joint's actuatorfrcrange still applies, beside effort_limit.",
        imports="from mjlab.actuator import IdealPdActuatorCfg",
        timestep=exported.timestep,
    )
    return f"{head}ACTUATORS = (\n{_joints(_MJLAB_JOINT, exported)})\n"


def _joints(template: str, exported: ExportedModel) -> str:
    """A joint that is not driven gets zero gains, since only an actuator can hold its friction."""
    text = ""
    for index, name in enumerate(exported.mechanism.joint_names):
        servo = exported.servos.get(name)
        limit = servo.highest if servo else exported.value("torque_limit", index)
        text += template.format(
            name=name,
            pattern=re.escape(name),
            kp=servo.kp if servo else 0.0,
            kd=servo.kd if servo else 0.0,
            limit=min(max(limit, _MIN_LIMIT), _NO_LIMIT),
            lag=round(exported.value("delay", index) / exported.timestep),
            **{kind: exported.value(kind, index) for kind in ("armature", "friction", "damping")},
        )
    return text
