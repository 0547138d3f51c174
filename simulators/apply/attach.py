"""Chooses the drive for what the user hands over."""

import numbers

import mujoco

from gapmeter.core.errors import InputError
from gapmeter.simulators.apply.drive import JointDrive, ValuesUnder
from gapmeter.simulators.apply.mujoco_drive import MujocoDrive
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters


def attach_drive(
    model: object,
    robot: Robot,
    parameters: Parameters,
    under: ValuesUnder,
    data: object,
    client: int,
) -> JointDrive:
    """`model` is an MjModel, with its MjData as `data`, or a body's id in PyBullet's `client`."""
    if parameters.timestep is not None and not 0 < parameters.timestep < 1:
        raise InputError(parameters.source, f"a timestep of {parameters.timestep} s", "Correct it")
    if isinstance(model, mujoco.MjModel):
        if not isinstance(data, mujoco.MjData):
            raise InputError(
                "apply_parameters", "got an MjModel alone", "Pass its MjData as `data`"
            )
        return MujocoDrive(model, data, robot, parameters, under)
    if isinstance(model, numbers.Integral):
        from gapmeter.simulators.apply.pybullet_drive import PybulletDrive  # Slow to import.

        return PybulletDrive(int(model), client, robot, parameters, under)
    cure = "Pass an MjModel or a PyBullet body's id"
    raise InputError("apply_parameters", f"got a {type(model).__name__}", cure)
