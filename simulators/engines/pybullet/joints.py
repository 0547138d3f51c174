"""Gives a PyBullet body's joints armature and dry friction, and takes its default drag away."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pybullet

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engine import DIVERGED_SPEED, LIMIT_RETURN_SECONDS
from gapmeter.simulators.engines.pybullet.urdf_writer import rotors_urdf
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.model.mechanism import Inertial, Mechanism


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


def link_inertias(mechanism: Mechanism, inertials: list[Inertial]) -> Floats:
    """The inertia that each joint moves at the reference pose, without its rotor."""
    pose = mechanism.reference_pose[None]
    inertias: Floats = mass_and_gravity(mechanism, pose, inertials)[0][0].diagonal()
    return inertias


class GearedJoints:
    """PyBullet has no armature, so each joint is geared to a flywheel on a second, shapeless body.

    `joints` are PyBullet's indices, in the mechanism's order.
    """

    def __init__(
        self,
        client: int,
        body: int,
        joints: list[int],
        link_inertia: Floats,
        rotor_inertia: Floats,
    ) -> None:
        self._client = client
        self._remove_drag(body, joints)
        self._brakes = [(body, joint) for joint in joints]
        self.friction = np.zeros(len(joints))
        self._wheels: dict[int, tuple[int, int]] = {}
        geared = np.flatnonzero(rotor_inertia > 0).tolist()
        if not geared:
            return
        rotors, wheels = load_numbered(client, rotors_urdf(tuple(rotor_inertia[geared])))
        self._remove_drag(rotors, wheels)
        for index, wheel in zip(geared, wheels, strict=True):
            ends, frames = (body, joints[index], rotors, wheel), ((0, 0, 1), (0, 0, 0), (0, 0, 0))
            gear = pybullet.createConstraint(
                *ends, pybullet.JOINT_GEAR, *frames, physicsClientId=client
            )
            pybullet.changeConstraint(gear, gearRatio=-1, maxForce=1e9, physicsClientId=client)
            self._wheels[index] = rotors, wheel
            # The solver converges in far fewer sweeps with friction on the heavier side.
            if rotor_inertia[index] > link_inertia[index]:
                self._brakes[index] = rotors, wheel

    def spin_wheels(self, velocity: Floats) -> None:
        """After a reset, each flywheel must turn with its joint."""
        for index, wheel in self._wheels.items():
            pybullet.resetJointState(*wheel, 0, velocity[index], physicsClientId=self._client)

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

    def _remove_drag(self, body: int, joints: list[int]) -> None:
        pybullet.changeDynamics(
            body,
            -1,
            linearDamping=0,
            angularDamping=0,
            maxJointVelocity=100 * DIVERGED_SPEED,  # The default of 100 would hide a blow-up.
            physicsClientId=self._client,
        )
        for joint in joints:
            pybullet.changeDynamics(body, joint, jointDamping=0, physicsClientId=self._client)
            self._brake(body, joint, 0.0)

    def _brake(self, body: int, joint: int, force: float) -> None:
        """Dry friction is a motor that aims at standstill with a limited force."""
        mode = pybullet.VELOCITY_CONTROL
        pybullet.setJointMotorControl2(
            body, joint, mode, targetVelocity=0, force=force, physicsClientId=self._client
        )
