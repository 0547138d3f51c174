"""The file's actuators that no exported servo replaces, such as a gripper's on a tendon."""

from collections.abc import Collection

import mujoco
import numpy as np

from gapmeter.core.names import listing
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.mjcf_actuators import (
    GROUPS,
    all_actuators,
    disabled_groups,
    write_delay,
)
from gapmeter.simulators.model.mechanism import Actuator
from gapmeter.simulators.model.mujoco_models import ON_JOINTS
from gapmeter.simulators.model.xml_text import Node

_IDLE_AT_ZERO = ("motor", "damper", "adhesion")
_SHORTHAND = ("kp", "kv", "dampratio", "timeconst", "inheritrange")
_DYNAMICS = {
    getattr(mujoco.mjtDyn, f"mjDYN_{name.upper()}").value: name
    for name in ("none", "integrator", "filter", "filterexact")
}


def edit_bystanders(
    root: Node, servos: Collection[Node], exported: ExportedModel, model: mujoco.MjModel
) -> list[str]:
    """They go on working, unless they would fight a servo whose gains were given."""
    nodes, stopped = all_actuators(root), {}
    for index, node in enumerate(nodes[: model.nactuator]):
        if model.actuator_trntype[index] in ON_JOINTS and node not in servos:
            is_plain = (
                model.joint(model.actuator_trnid[index, 0]).name in exported.mechanism.joint_names
            )
            has_passive_side = model.actuator_armature[index] or model.actuator_damping[index]
            if is_plain and has_passive_side:  # The joint now holds these.
                node.set(armature=0, damping=[0, *model.actuator_dampingpoly[index]])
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
    spare = next((group for group in GROUPS[1:] if group not in used), GROUPS[-1])
    for node in stopped:
        node.set(group=spare)
    if spare not in disabled_groups(root):
        option = root.ensure("option", first=True)
        option.set(actuatorgroupdisable=[*option.numbers("actuatorgroupdisable"), spare])
    return [
        "these actuators would fight the servos that have the given gains, so they are in the "
        f"disabled group {spare}: {listing(stopped.values())}"
    ]


def _carry_values(
    node: Node, actuator: Actuator, exported: ExportedModel, model: mujoco.MjModel
) -> None:
    """As in a replay, it has the gain scales, strength and delay of its first joint."""
    index, joint = actuator.index, actuator.joints[0]
    delay = exported.value("delay", joint) + actuator.delay * actuator.is_native
    if delay != actuator.delay:
        write_delay(node, delay, exported.timestep)
    if not actuator.has_gains or model.actuator_dyntype[index] not in _DYNAMICS:
        return
    factors = exported.gain_factors(joint)
    bias = model.actuator_biasprm[index, :3] * factors
    bias[0] -= bias[1] * _length_shift(actuator, exported, model)
    gain = model.actuator_gainprm[index, 0] * factors[1 if bias[1] else 2]
    # Spelled out, as `dampratio` and `inheritrange` would follow the new masses and ranges.
    node.rename("general")
    node.unset(*_SHORTHAND)
    node.set(gaintype="fixed", biastype="affine", gainprm=gain, biasprm=bias)
    node.set(
        dyntype=_DYNAMICS[model.actuator_dyntype[index]], dynprm=model.actuator_dynprm[index, 0]
    )
    for kind, place, factor in (
        ("ctrl", model.actuator_ctrladr[index], 1),
        ("act", index, 1),
        ("force", index, factors[0]),
    ):
        if getattr(model, f"actuator_{kind}limited")[place]:
            ends = getattr(model, f"actuator_{kind}range")[place] * max(factor, 1e-12)
            node.set(**{f"{kind}limited": "true", f"{kind}range": ends})


def _length_shift(actuator: Actuator, exported: ExportedModel, model: mujoco.MjModel) -> float:
    """A fixed tendon's length now includes the encoder offsets."""
    index, tendon = actuator.index, model.actuator_trnid[actuator.index, 0]
    if model.actuator_trntype[index] != mujoco.mjtTrn.mjTRN_TENDON.value:
        return 0.0
    wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    wraps = wraps[model.wrap_type[wraps] == mujoco.mjtWrap.mjWRAP_JOINT.value]
    offsets = [exported.offsets[model.joint(joint).name] for joint in model.wrap_objid[wraps]]
    return float(model.actuator_gear[index, 0] * model.wrap_prm[wraps] @ offsets)
