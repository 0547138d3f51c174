"""Gives a PyBullet body's joints armature and dry friction, and takes its default drag away."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pybullet

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engine import DIVERGED_SPEED, LIMIT_RETURN_SECONDS
from gapmeter.simulators.engines.pybullet.trees import rotors_urdf


def load_numbered(
    client: int,
    urdf: str,
    floats: bool = False,
    meshes: Mapping[str, str] | None = None,
    inertia_from_shapes: bool = False,
) -> tuple[int, list[int]]:
    """Load a body whose joints are named by number, and return PyBullet's index for each."""
    flags = pybullet.URDF_IGNORE_VISUAL_SHAPES | pybullet.URDF_USE_IMPLICIT_CYLINDER
    if not inertia_from_shapes:
        flags |= pybullet.URDF_USE_INERTIA_FROM_FILE
    # A new folder each time, as PyBullet caches files by name.
    with tempfile.TemporaryDirectory(prefix="gapmeter-") as folder:
        for name, text in {"model.urdf": urdf, **(meshes or {})}.items():
            Path(folder, name).write_text(text)
        path = str(Path(folder, "model.urdf"))
        body = pybullet.loadURDF(path, useFixedBase=not floats, flags=flags, physicsClientId=client)
    joints = range(pybullet.getNumJoints(body, client))
    return body, sorted(
        joints, key=lambda joint: int(pybullet.getJointInfo(body, joint, client)[1])
    )


def limit_settings(timestep: float) -> dict[str, float]:
    """Settings for joint limits. By default a joint past one is thrown back, or stays stuck."""
    return {"useSplitImpulse": 0, "erp": min(0.2, timestep / LIMIT_RETURN_SECONDS)}


def joint_limits(info: tuple[Any, ...]) -> tuple[float, float]:
    """From `getJointInfo`, where a lower limit above the upper one stands for none."""
    return (info[8], info[9]) if info[8] <= info[9] else (-np.inf, np.inf)


def set_drag(client: int, body: int, drag: float = 0.0) -> None:
    pybullet.changeDynamics(
        body,
        -1,
        linearDamping=drag,
        angularDamping=drag,
        maxJointVelocity=100 * DIVERGED_SPEED,  # The default of 100 would hide a blow-up.
        physicsClientId=client,
    )


class GearedJoints:
    """PyBullet has no armature, so each joint is geared to a flywheel on a shapeless body.

    `joints` are PyBullet's bodies and indices, in the mechanism's order.
    """

    def __init__(
        self,
        client: int,
        joints: list[tuple[int, int]],
        link_inertia: Floats,
        rotor_inertia: Floats,
    ) -> None:
        self._client, self._brakes = client, list(joints)
        self.friction = np.zeros(len(joints))
        self._wheels: dict[int, tuple[int, int]] = {}
        if geared := np.flatnonzero(rotor_inertia > 0).tolist():
            rotors, wheels = load_numbered(client, rotors_urdf(tuple(rotor_inertia[geared])))
            set_drag(client, rotors)
            self._wheels = {i: (rotors, wheel) for i, wheel in zip(geared, wheels, strict=True)}
        for joint in (*joints, *self._wheels.values()):
            pybullet.changeDynamics(*joint, jointDamping=0, physicsClientId=client)
            self._brake(*joint, 0.0)
        frames = (0, 0, 1), (0, 0, 0), (0, 0, 0)
        for index, wheel in self._wheels.items():
            gear = pybullet.createConstraint(
                *joints[index], *wheel, pybullet.JOINT_GEAR, *frames, physicsClientId=client
            )
            pybullet.changeConstraint(gear, gearRatio=-1, maxForce=1e9, physicsClientId=client)
            # The solver converges in far fewer sweeps with friction on the heavier side.
            if rotor_inertia[index] > link_inertia[index]:
                self._brakes[index] = wheel

    def spin_wheels(self, velocity: Floats) -> None:
        """After a reset, each flywheel must turn with its joint."""
        for index, wheel in self._wheels.items():
            pybullet.resetJointState(*wheel, 0, velocity[index], physicsClientId=self._client)

    def push_wheel(self, index: int, torque: float) -> None:
        """For one step."""
        pybullet.setJointMotorControl2(
            *self._wheels[index],
            pybullet.TORQUE_CONTROL,
            force=torque,
            physicsClientId=self._client,
        )

    def rotor_inertia(self) -> Floats:
        """The flywheels' inertias, read back from PyBullet."""
        inertia = np.zeros(len(self.friction))
        for index, wheel in self._wheels.items():
            inertia[index] = pybullet.getDynamicsInfo(*wheel, self._client)[2][2]
        return inertia

    def set_rotors(self, inertia: Floats) -> None:
        for index, wheel in self._wheels.items():
            moments = [inertia[index]] * 3
            pybullet.changeDynamics(
                *wheel, mass=1, localInertiaDiagonal=moments, physicsClientId=self._client
            )

    def set_friction(self, budget: Floats) -> None:
        for index in np.flatnonzero(budget != self.friction).tolist():
            self._brake(*self._brakes[index], budget[index])
        self.friction = budget.copy()

    def _brake(self, body: int, joint: int, force: float) -> None:
        """Dry friction is a motor that aims at standstill with a limited force."""
        mode = pybullet.VELOCITY_CONTROL
        pybullet.setJointMotorControl2(
            body, joint, mode, targetVelocity=0, force=force, physicsClientId=self._client
        )
