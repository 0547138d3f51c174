"""Gives MuJoCo's model a fixed tendon for each coupled motor, whose length is the motor's angle."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from gapmeter.simulators.loading.scene import undo_defaults
from gapmeter.simulators.model.mechanism import Mechanism, Motor

# A new tendon takes these from the file's defaults, which must have no say.
_INHERITED = (
    *("armature", "damping", "frictionloss", "stiffness", "springlength", "springyield", "range"),
    *("limited", "actfrclimited", "actfrcrange", "solimp_friction", "solref_friction"),
)
# A file's coefficients may be rounded.
_SAME_RATIO = 1e-4


def tendons_along(
    model: mujoco.MjModel, motor: Motor, joints: Sequence[str]
) -> Iterator[tuple[int, float]]:
    """The fixed tendons that move as a coupled motor does, and their lengths for its one radian."""
    dofs = [model.joint(name).id for name in joints]
    for tendon in range(model.ntendon * motor.is_coupled):
        wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
        if (model.wrap_type[wraps] == mujoco.mjtWrap.mjWRAP_JOINT.value).all():
            row = np.bincount(model.wrap_objid[wraps], model.wrap_prm[wraps], model.njnt)[dofs]
            factor = float(row[motor.joint] / motor.ratio)
            if factor and np.allclose(row, factor * motor.ratios, _SAME_RATIO, 0):
                yield tendon, factor


def add_tendons(
    spec: mujoco.MjSpec, model: mujoco.MjModel, motors: Sequence[Motor], joints: Sequence[str]
) -> tuple[Motor, ...]:
    """`model` is the file's, and `spec` ends in one servo a joint, which moves to its motor.

    What a tendon of the file has along a motor's row becomes that motor's stock values.
    """
    empty, completed = mujoco.MjSpec(), []
    plain, servos = empty.add_tendon(), spec.actuators[len(spec.actuators) - len(joints) :]
    for motor in motors:
        if not motor.is_coupled:
            completed.append(motor)
            continue
        name = motor.name
        while name in (tendon.name for tendon in spec.tendons):
            name += "_motor"
        tendon, stock = spec.add_tendon(name=name), np.zeros(3)
        undo_defaults(tendon, plain, _INHERITED)
        for place, factor in tendons_along(model, motor, joints):
            own = spec.tendons[place]
            if own.frictionloss:
                tendon.solimp_friction = own.solimp_friction
                tendon.solref_friction = own.solref_friction
            stock += (
                own.armature * factor**2,
                own.damping[0] * factor**2,
                own.frictionloss * abs(factor),
            )
            own.armature = own.damping[0] = own.frictionloss = 0
        for joint in np.flatnonzero(motor.ratios).tolist():
            tendon.wrap_joint(joints[joint], motor.ratios[joint])
        if motor.is_controlled:
            servo = servos[motor.joint]
            servo.trntype, servo.target = mujoco.mjtTrn.mjTRN_TENDON, name
            servo.gear[0] = 1 / motor.ratio
        armature, damping, friction = stock.tolist()
        completed.append(
            replace(motor, tendon=name, armature=armature, damping=damping, friction=friction)
        )
    return tuple(completed)


def without_motors(mechanism: Mechanism) -> Mechanism:
    """With the law back on the joints. The tendons stay in MuJoCo's model, and do nothing."""
    model = pickle.loads(mechanism.mujoco_model)
    for joint in mechanism.coupled_drives:
        servo = model.nactuator - len(mechanism.joints) + joint
        model.actuator_trntype[servo] = mujoco.mjtTrn.mjTRN_JOINT.value
        model.actuator_trnid[servo, 0] = model.joint(mechanism.joint_names[joint]).id
        model.actuator_gear[servo, 0] = 1
    return replace(mechanism, motors=(), mujoco_model=pickle.dumps(model))
