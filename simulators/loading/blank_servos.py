"""Gives each joint a servo for the actuator law, which gives no force until it is set up."""

from collections.abc import Collection

import mujoco

from gapmeter.simulators.loading.scene import undo_defaults
from gapmeter.simulators.model.mujoco_models import ON_JOINTS

# A new actuator takes these from the file's defaults, which must have no say.
_INHERITED = (
    *("gainprm", "gaintype", "biasprm", "dyntype", "gear", "damping", "armature", "group"),
    *("actdim", "actlimited", "actrange", "ctrlrange", "ctrlspec", "inheritrange"),
    *("delay", "nsample"),
)


def use_blank_servos(spec: mujoco.MjSpec, kept: Collection[int]) -> None:
    """Each gives control + biasprm[1] × position + biasprm[2] × velocity, within its range.

    They follow the file's actuators at the places `kept`, and replace the others.
    """
    for index, actuator in enumerate(spec.actuators):
        if index not in kept:
            spec.delete(actuator)
            continue
        actuator.delay = actuator.nsample = 0  # Its control comes already delayed.
        if actuator.trntype.value in ON_JOINTS:
            actuator.armature = actuator.damping[0] = 0  # The joint's parameters hold these.
    empty = mujoco.MjSpec()
    plain = empty.add_actuator()
    for joint in (joint for joint in spec.joints if joint.type != mujoco.mjtJoint.mjJNT_BALL):
        servo = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        undo_defaults(servo, plain, _INHERITED)
        servo.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        servo.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        servo.forcelimited, servo.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, (-1, 1)
