"""Parameters in the user's own PyBullet body."""

import tempfile
from pathlib import Path

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.errors import InputError
from gapmeter.names import listing
from gapmeter.simulators.applying.drive import JointDrive
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.parameters import Parameters
from gapmeter.simulators.quiet import silenced
from gapmeter.simulators.robot import Robot
from gapmeter.simulators.urdf_writer import rotors_urdf

with silenced():
    import pybullet

# PyBullet reads a mass of zero as "never moves".
_LEAST_MASS = 1e-9
_SOLVER_ITERATIONS = 2000  # Heavy rotors on light links need that many.
_FAST = 1e4  # By default a joint's speed is clamped at 100 rad/s.


class PybulletDrive(JointDrive):
    """PyBullet has no armature, so joints are geared to flywheels on a second, shapeless body."""

    def __init__(self, body: int, client: int, robot: Robot, parameters: Parameters) -> None:
        self._body, self._in = body, {"physicsClientId": client}
        if not pybullet.isConnected(client) or body not in self._bodies():
            cure = "Pass what loadURDF returned, and its client as `client`"
            raise InputError(
                "apply_parameters", f"PyBullet client {client} has no body {body}", cure
            )
        engine = pybullet.getPhysicsEngineParameters(**self._in)
        super().__init__(robot, parameters, parameters.timestep or engine["fixedTimeStep"])
        infos = [
            pybullet.getJointInfo(body, index, **self._in)
            for index in range(pybullet.getNumJoints(body, **self._in))
        ]
        by_name = {info[1].decode(): info[0] for info in infos}
        self._require_joints(list(by_name), "the PyBullet body")
        self._joints = [by_name[name] for name in self.joint_names]
        self._movable = [info[0] for info in infos if info[2] != pybullet.JOINT_FIXED]
        self._is_held = pybullet.getDynamicsInfo(body, -1, **self._in)[0] == 0
        if self._needs_external and not self._is_held:
            cure = "Load it with useFixedBase=True, or leave load friction out"
            raise InputError("the PyBullet body", "floats, and load friction needs it held", cure)
        pybullet.setGravity(*self._mechanism.gravity, **self._in)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=self.timestep,
            numSolverIterations=max(engine["numSolverIterations"], _SOLVER_ITERATIONS),
            solverResidualThreshold=1e-8,
            **self._in,
        )
        links = {info[12].decode(): info[0] for info in infos}
        if not self._is_held:
            links[pybullet.getBodyInfo(body, **self._in)[0].decode()] = -1
        self._set_inertials(links)
        self._remove_drag(body, self._joints)
        self._brakes = [(body, joint) for joint in self._joints]
        self._wheels: list[tuple[int, int, int]] = []
        # Explicit damping plus an inertia of step × damping is implicit damping, as in the fit.
        self._add_flywheels(self._armature + self.timestep * self._damping)
        self._friction = np.zeros(len(self._joints))
        self._set_friction(self._values["friction"][0])
        self._stiffness = np.array([joint.stiffness for joint in self._mechanism.joints])
        self._slack = np.array([joint.spring_reference for joint in self._mechanism.joints])
        if self._mechanism.features:
            self.notes.append(f"not applied in PyBullet: {listing(self._mechanism.features)}")
        if robot.mends.unlimited_joints:
            self.notes.append("a loaded body keeps its joint limits: load an exported URDF")

    def _state(self) -> tuple[Floats, Floats]:
        states = pybullet.getJointStates(self._body, self._joints, **self._in)
        position, velocity = np.array([state[:2] for state in states]).T
        if self._chain is None:  # After a reset, each flywheel must turn with its joint.
            for index, rotors, wheel in self._wheels:
                pybullet.resetJointState(
                    rotors, wheel, position[index], velocity[index], **self._in
                )
        return position, velocity

    def _external_torque(self) -> Floats:
        states = pybullet.getJointStates(self._body, self._movable, **self._in)
        motion = np.array([(*state[:2], 0.0) for state in states]).T.tolist()
        torques = pybullet.calculateInverseDynamics(self._body, *motion, **self._in)
        return -np.array([torques[self._movable.index(joint)] for joint in self._joints])

    def _apply(self, torque: Floats, friction: Floats) -> None:
        position, velocity = self._state()
        total = torque - self._damping * velocity - self._stiffness * (position - self._slack)
        self._set_friction(friction)
        pybullet.setJointMotorControlArray(
            self._body, self._joints, pybullet.TORQUE_CONTROL, forces=total.tolist(), **self._in
        )

    def _bodies(self) -> list[int]:
        count = pybullet.getNumBodies(**self._in)
        return [pybullet.getBodyUniqueId(index, **self._in) for index in range(count)]

    def _set_inertials(self, links: dict[str, int]) -> None:
        """Of every link, since by default PyBullet makes inertias up from the collision shapes."""
        inexact = []
        for link, inertial in zip(self._mechanism.links, self._inertials, strict=True):
            if link.name not in links:
                continue
            center, orientation = pybullet.getDynamicsInfo(
                self._body, links[link.name], **self._in
            )[3:5]
            axes = link.rotation @ np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3))
            inertia = axes.T @ inertial.inertia @ axes
            pybullet.changeDynamics(
                self._body,
                links[link.name],
                mass=max(inertial.mass, _LEAST_MASS),
                localInertiaDiagonal=np.maximum(inertia.diagonal(), _LEAST_MASS**2).tolist(),
                **self._in,
            )
            anchors = [
                joint.anchor
                for joint in self._mechanism.joints
                if self._mechanism.links[joint.link] is link
            ]
            arm = inertial.center - [link.position, *anchors][-1] - link.rotation @ center
            skew = np.abs(inertia - np.diag(inertia.diagonal())).max()
            if inertial.mass and (np.abs(arm).max() > 1e-6 or skew > 1e-3 * inertia.trace()):
                inexact.append(link.name)
        if inexact:
            self.notes.append(
                f"PyBullet cannot move the centre of mass or axes of {listing(inexact)} once "
                "loaded: load an exported URDF with URDF_USE_INERTIA_FROM_FILE"
            )

    def _remove_drag(self, body: int, joints: list[int]) -> None:
        pybullet.changeDynamics(
            body, -1, linearDamping=0, angularDamping=0, maxJointVelocity=_FAST, **self._in
        )
        for joint in joints:
            pybullet.changeDynamics(body, joint, jointDamping=0, **self._in)
            self._brake(body, joint, 0.0)

    def _add_flywheels(self, inertia: Floats) -> None:
        geared = np.flatnonzero(inertia > 0)
        if not len(geared):
            return
        # A new folder each time, as PyBullet caches files by name.
        with tempfile.TemporaryDirectory(prefix="gapmeter-") as folder, silenced():
            path = Path(folder) / "rotors.urdf"
            path.write_text(rotors_urdf(inertia[geared]))
            flags = pybullet.URDF_USE_INERTIA_FROM_FILE
            rotors = pybullet.loadURDF(str(path), useFixedBase=True, flags=flags, **self._in)
        wheels = list(range(len(geared)))
        wheels.sort(key=lambda wheel: int(pybullet.getJointInfo(rotors, wheel, **self._in)[1]))
        self._remove_drag(rotors, wheels)
        pose = np.array([[joint.reference for joint in self._mechanism.joints]])
        link_inertia = mass_and_gravity(self._mechanism, pose, self._inertials)[0][0].diagonal()
        for index, wheel in zip(geared.tolist(), wheels, strict=True):
            ends = self._body, self._joints[index], rotors, wheel
            frames = (0, 0, 1), (0, 0, 0), (0, 0, 0)
            gear = pybullet.createConstraint(*ends, pybullet.JOINT_GEAR, *frames, **self._in)
            pybullet.changeConstraint(gear, gearRatio=-1, maxForce=1e9, **self._in)
            self._wheels.append((index, rotors, wheel))
            if inertia[index] > link_inertia[index]:  # Friction converges on the heavier side.
                self._brakes[index] = rotors, wheel

    def _set_friction(self, budget: Floats) -> None:
        for index in np.flatnonzero(budget != self._friction).tolist():
            self._brake(*self._brakes[index], budget[index])
        self._friction = budget.copy()

    def _brake(self, body: int, joint: int, force: float) -> None:
        mode = pybullet.VELOCITY_CONTROL
        pybullet.setJointMotorControl2(body, joint, mode, targetVelocity=0, force=force, **self._in)
