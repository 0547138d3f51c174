"""Moves values and commands between the joints and the motors of their transmissions."""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.kinematics import holding_torque
from gapmeter.simulators.model.mechanism import Mechanism

# The power of its ratio by which a motor's value grows at a joint.
_POWERS = {"armature": 2, "damping": 2, "friction": 1}


def times(matrix: Floats, vectors: Floats) -> Floats:
    """`matrix` @ each of (…, n) vectors. BLAS would round a lane by the size of its batch."""
    product: Floats = np.einsum("ij,...j->...i", matrix, vectors)
    return product


def on_joints(mechanism: Mechanism, values: LaneValues, even_coupled: bool = False) -> LaneValues:
    """The same physics with each plain gear's armature, damping and friction moved to its joint.

    With `even_coupled`, each joint also takes what it feels of a coupled motor while the other
    joints are held, which loses the coupling.
    """
    if not mechanism.motors:
        return values
    moves = np.array([even_coupled or not motor.is_coupled for motor in mechanism.motors])
    moved = dict(values)
    for kind, power in _POWERS.items():
        own = values[f"motor_{kind}"]
        moved[kind] = values[kind] + times(np.abs(mechanism.motor_ratios.T) ** power, own * moves)
        moved[f"motor_{kind}"] = own * ~moves
    return moved


def rotor_inertias(mechanism: Mechanism, armature: Floats) -> Floats:
    """What the motors' armatures, (lanes, motors), add to each lane's mass matrix."""
    ratios = mechanism.motor_ratios
    added: Floats = np.einsum("lm,mi,mj->lij", armature, ratios, ratios)
    return added


def split_gains(mechanism: Mechanism, gains: Floats) -> tuple[Floats, Floats]:
    """The law's gains, (…, joints), as those on one joint and those along a coupled motor's row.

    The second are (…, motors), in the motors' own units.
    """
    of_joints, of_motors = gains.copy(), np.zeros((*gains.shape[:-1], len(mechanism.motors)))
    for place, motor in enumerate(mechanism.motors):
        if motor.joint in mechanism.coupled_drives:
            of_motors[..., place] = gains[..., motor.joint] / motor.ratio**2
            of_joints[..., motor.joint] = 0
    return of_joints, of_motors


def drive_commands(mechanism: Mechanism, commands: Commands) -> Commands:
    """The joints' commands in the coordinates of `drive_matrix`. Gains are in those already."""
    if not mechanism.coupled_drives:
        return commands
    return commands._replace(
        target=times(mechanism.drive_matrix, commands.target),
        target_velocity=times(mechanism.drive_matrix, commands.target_velocity),
        feedforward=times(mechanism.drive_inverse.T, commands.feedforward),
    )


def drive_holding_torque(mechanism: Mechanism, positions: Floats) -> Floats:
    """`holding_torque`, from and in the coordinates of `drive_matrix`."""
    if not mechanism.coupled_drives:
        return holding_torque(mechanism, positions)
    inverse = mechanism.drive_inverse
    return times(inverse.T, holding_torque(mechanism, times(inverse, positions)))
