"""Applies parameters to the user's own PyBullet body."""

from functools import cached_property
from typing import Any

import numpy as np
import pybullet

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.simulators.actuators.controllers import controllers_of
from gapmeter.simulators.apply.drive import JointDrive, ValuesUnder
from gapmeter.simulators.engines.pybullet.joints import GearedJoints, limit_settings, link_inertias
from gapmeter.simulators.engines.quiet import silenced
from gapmeter.simulators.export.urdf_edits import NO_LIMIT
from gapmeter.simulators.model.inverse_dynamics import InverseDynamics
from gapmeter.simulators.model.mechanism import Inertial, welded
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.layout import Parameters

# PyBullet reads a mass of zero as "never moves".
_MIN_MASS = 1e-9
# Of the base and the robot in `rotors_urdf`.
_FLYWHEEL_NAMES = (b"-1", b"gapmeter")
_UNLIMITED = (-np.inf, np.inf)
_TOLERANCE = 1e-3


class PybulletDrive(JointDrive):
    def __init__(
        self, body: int, client: int, robot: Robot, parameters: Parameters, under: ValuesUnder
    ) -> None:
        self._body, self._in = body, {"physicsClientId": client}
        if not pybullet.isConnected(client) or body not in self._bodies():
            cure = "Pass what loadURDF returned, and its client as `client`"
            raise InputError(
                "apply_parameters", f"PyBullet client {client} has no body {body}", cure
            )
        engine = pybullet.getPhysicsEngineParameters(**self._in)
        super().__init__(robot, parameters, under, parameters.timestep or engine["fixedTimeStep"])
        infos = [
            pybullet.getJointInfo(body, index, **self._in)
            for index in range(pybullet.getNumJoints(body, **self._in))
        ]
        by_name = {info[1].decode(): info[0] for info in infos}
        self._require_joints(list(by_name), "the PyBullet body")
        self._joints = [by_name[name] for name in self.joint_names]
        self._is_held = pybullet.getDynamicsInfo(body, -1, **self._in)[0] == 0
        if self._needs_external and not self._is_held:
            cure = "Load it with useFixedBase=True, or leave load friction out"
            raise InputError("the PyBullet body", "floats, and load friction needs it held", cure)
        pybullet.setGravity(*self._mechanism.gravity, **self._in)
        if engine["numSubSteps"] > 1:
            self.notes.append("sub-steps are now off, as in the fit")
        iterations = round(KINDS["pybullet.solver_iterations"].default)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=self.timestep,
            numSolverIterations=max(engine["numSolverIterations"], iterations),
            solverResidualThreshold=KINDS["pybullet.solver_tolerance"].default,
            numSubSteps=0,  # A torque lasts for only the first of them.
            **limit_settings(self.timestep),
            **self._in,
        )
        links = {info[12].decode(): info[0] for info in infos}
        if not self._is_held:
            links[pybullet.getBodyInfo(body, **self._in)[0].decode()] = -1
        self._set_inertials(links)
        # Explicit damping plus an inertia of step × damping is implicit damping, as in the fit.
        rotor_inertia = self._armature + self.timestep * self._damping
        may_grow = controllers_of(self._mechanism, own=True)["implicit_kd"]
        self._rotors = rotor_inertia
        rotor_inertia = np.maximum(rotor_inertia, _MIN_MASS * may_grow)
        self._remove_flywheels()
        link_inertia = link_inertias(self._mechanism, self._inertials)
        with silenced():
            self._geared = GearedJoints(client, body, self._joints, link_inertia, rotor_inertia)
        self._geared.set_friction(self._values["friction"][0])
        self._stiffness = np.array([joint.stiffness for joint in self._mechanism.joints])
        self._spring_rest = np.array([joint.spring_reference for joint in self._mechanism.joints])
        if "contact.friction" in self._given:  # PyBullet multiplies it by the floor's.
            friction = self._values["contact_friction"][0, 0]
            for link in links.values():
                pybullet.changeDynamics(body, link, lateralFriction=friction, **self._in)
        others = sorted(self._given - {"contact.friction"})
        if left := [name for name in others if name.startswith(("contact.", "engine.pybullet."))]:
            self.notes.append(f"not applied to your own body: {listing(left)}")
        if self._mechanism.features:
            self.notes.append(f"not applied in PyBullet: {listing(self._mechanism.features)}")
        self._note_misread_joints([infos[joint] for joint in self._joints])

    def _state(self) -> tuple[Floats, Floats]:
        states = pybullet.getJointStates(self._body, self._joints, **self._in)
        position, velocity = np.array([state[:2] for state in states]).T
        if self._chain is None:
            self._geared.spin_wheels(velocity)
        return position, velocity

    def _external_torque(self) -> Floats:
        return -self._dynamics.bias(*self._state())

    @cached_property
    def _dynamics(self) -> InverseDynamics:
        """PyBullet's own inverse dynamics keeps stale masses, and turns gravity with the base."""
        return InverseDynamics(self._mechanism, self._values)

    def _apply(self, torque: Floats, friction: Floats, implicit_kd: Floats) -> None:
        rotors = self._armature + self.timestep * (self._damping + implicit_kd)
        if (rotors != self._rotors).any():
            self._rotors = rotors
            self._geared.set_rotors(np.maximum(rotors, _MIN_MASS))
        position, velocity = self._state()
        total = torque - self._damping * velocity - self._stiffness * (position - self._spring_rest)
        self._geared.set_friction(friction)
        pybullet.setJointMotorControlArray(
            self._body, self._joints, pybullet.TORQUE_CONTROL, forces=total.tolist(), **self._in
        )

    def _bodies(self) -> list[int]:
        count = pybullet.getNumBodies(**self._in)
        return [pybullet.getBodyUniqueId(index, **self._in) for index in range(count)]

    def _remove_flywheels(self) -> None:
        """Remove the flywheels that an earlier call geared to this body. Other gears stay."""
        count, flywheels = pybullet.getNumConstraints(**self._in), set()
        for gear in [pybullet.getConstraintUniqueId(index, **self._in) for index in range(count)]:
            parent, _, child, _, kind = pybullet.getConstraintInfo(gear, **self._in)[:5]
            is_own_gear = parent == self._body != child and kind == pybullet.JOINT_GEAR
            if is_own_gear and pybullet.getBodyInfo(child, **self._in) == _FLYWHEEL_NAMES:
                pybullet.removeConstraint(gear, **self._in)
                flywheels.add(child)
        for body in flywheels:
            pybullet.removeBody(body, **self._in)

    def _note_misread_joints(self, infos: list[Any]) -> None:
        names = []
        for joint, info in zip(self._mechanism.joints, infos, strict=True):
            low, high = info[8:10]
            limits = (low, high) if low <= high and high - low < NO_LIMIT else _UNLIMITED
            has_same_limits = np.allclose(limits, joint.limits or _UNLIMITED, atol=_TOLERANCE)
            if not has_same_limits or abs(np.linalg.norm(info[13]) - 1) > _TOLERANCE:
                names.append(joint.name)
        if names:
            self.notes.append(
                f"PyBullet reports other limits, or an axis whose length is not 1, on "
                f"{listing(names)}: load an exported URDF"
            )

    def _merged_inertials(self, links: dict[str, int]) -> dict[int, Inertial]:
        """The inertial of each link in PyBullet, with any that URDF_MERGE_FIXED_LINKS merged."""
        jointed = {joint.link for joint in self._mechanism.joints}
        owners: dict[int, int] = {}
        parts: dict[int, list[Inertial]] = {}
        for index, link in enumerate(self._mechanism.links):
            if link.name in links:
                owners[index] = index
            elif index not in jointed and link.parent in owners:
                owners[index] = owners[link.parent]
            else:
                continue
            parts.setdefault(owners[index], []).append(self._inertials[index])
        return {index: welded(own) for index, own in parts.items()}

    def _set_inertials(self, links: dict[str, int]) -> None:
        """Set every link's, since by default PyBullet derives inertias from collision shapes."""
        inexact = []
        for index, inertial in self._merged_inertials(links).items():
            link = self._mechanism.links[index]
            center, orientation = pybullet.getDynamicsInfo(
                self._body, links[link.name], **self._in
            )[3:5]
            axes = link.rotation @ np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3))
            inertia = axes.T @ inertial.inertia @ axes
            pybullet.changeDynamics(
                self._body,
                links[link.name],
                mass=max(inertial.mass, _MIN_MASS),
                localInertiaDiagonal=np.maximum(inertia.diagonal(), _MIN_MASS**2).tolist(),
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
                "loaded: load an exported URDF with URDF_USE_INERTIA_FROM_FILE, and without "
                "URDF_MERGE_FIXED_LINKS"
            )
