"""Applies parameters to the user's own PyBullet body."""

import math
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pybullet

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.simulators.actuators.controllers import controllers_of
from gapmeter.simulators.apply.drive import JointDrive, ValuesUnder
from gapmeter.simulators.dynamics.mujoco_inverse import InverseDynamics
from gapmeter.simulators.engines.pybullet.joints import (
    GearedJoints,
    limit_settings,
    set_drag,
)
from gapmeter.simulators.engines.quiet import silenced
from gapmeter.simulators.kinematics import joint_inertias
from gapmeter.simulators.model.inertial import welded
from gapmeter.simulators.model.mechanism import fused_links
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.parameters.stops import closed_ends

# PyBullet reads a mass of zero as "never moves".
_MIN_MASS = 1e-9
# Of the base and the robot in `rotors_urdf`.
_FLYWHEEL_NAMES = (b"-1", b"gapmeter")
_TOLERANCE = 1e-3


class PybulletDrive(JointDrive):
    def __init__(
        self, body: int, client: int, robot: Robot, parameters: Parameters, under: ValuesUnder
    ) -> None:
        self._body, self._in = body, {"physicsClientId": client}
        if not pybullet.isConnected(client) or body not in self._bodies():
            problem = f"PyBullet client {client} has no body {body}"
            cure = "Pass what loadURDF returned, and its client as `client`"
            raise InputError("apply_parameters", problem, cure)
        engine = pybullet.getPhysicsEngineParameters(client)
        super().__init__(robot, parameters, under, parameters.timestep or engine["fixedTimeStep"])
        count = pybullet.getNumJoints(body, client)
        infos = [pybullet.getJointInfo(body, index, client) for index in range(count)]
        by_name = {info[1].decode(): info[0] for info in infos}
        self._require_joints(list(by_name), "the PyBullet body")
        self._joints = [by_name[name] for name in self.joint_names]
        is_held = pybullet.getDynamicsInfo(body, -1, **self._in)[0] == 0
        if self._needs_external and not is_held:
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
        if not is_held:
            links[pybullet.getBodyInfo(body, **self._in)[0].decode()] = -1
        self._set_inertials(links)
        self._set_stops()
        self._remove_flywheels()
        self._add_flywheels(client)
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

    def _set_stops(self) -> None:
        """Set every joint's, since `getJointInfo` does not show what an earlier call set."""
        for joint, (low, high) in zip(self._joints, closed_ends(self._stops), strict=True):
            pybullet.changeDynamics(
                self._body, joint, jointLowerLimit=low, jointUpperLimit=high, **self._in
            )

    def _add_flywheels(self, client: int) -> None:
        mechanism, joints = self._mechanism, [(self._body, joint) for joint in self._joints]
        # Explicit damping plus an inertia of step × damping is implicit damping, as in the fit.
        self._rotors = self._armature + self.timestep * self._damping
        may_grow = controllers_of(mechanism, own=True)["implicit_kd"]
        rotors = np.maximum(self._rotors, _MIN_MASS * may_grow)
        links = joint_inertias(mechanism, mechanism.reference_pose, self._inertials)
        with silenced():
            set_drag(client, self._body)
            self._geared = GearedJoints(client, joints, links, rotors)
        self._geared.set_friction(self._values["friction"][0])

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
        stiffness, rest = self._mechanism.springs
        total = torque - self._damping * velocity - stiffness * (position - rest)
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
        is_misread = [abs(math.hypot(*info[13]) - 1) > _TOLERANCE for info in infos]
        if names := listing(compress(self.joint_names, is_misread)):
            self.notes.append(
                f"PyBullet has an axis whose length is not 1 on {names}: load an exported URDF"
            )

    def _set_inertials(self, by_name: dict[str, int]) -> None:
        """Set every link's, since by default PyBullet derives inertias from collision shapes."""
        mechanism, inexact = self._mechanism, []
        anchors = {joint.link: joint.anchor for joint in mechanism.joints}
        places = [by_name.get(link.name) for link in mechanism.links]
        for place, parts in fused_links(mechanism, places).items():  # By URDF_MERGE_FIXED_LINKS.
            link, inertial = mechanism.links[parts[0]], welded([self._inertials[i] for i in parts])
            center, orientation = pybullet.getDynamicsInfo(self._body, place, **self._in)[3:5]
            axes = link.rotation @ np.reshape(pybullet.getMatrixFromQuaternion(orientation), (3, 3))
            inertia = axes.T @ inertial.inertia @ axes
            pybullet.changeDynamics(
                self._body,
                place,
                mass=max(inertial.mass, _MIN_MASS),
                localInertiaDiagonal=np.maximum(inertia.diagonal(), _MIN_MASS**2).tolist(),
                **self._in,
            )
            arm = inertial.center - anchors.get(parts[0], link.position) - link.rotation @ center
            skew = np.abs(inertia - np.diag(inertia.diagonal())).max()
            if inertial.mass and (np.abs(arm).max() > 1e-6 or skew > 1e-3 * inertia.trace()):
                inexact.append(link.name)
        if inexact:
            self.notes.append(
                f"PyBullet cannot move the centre of mass or axes of {listing(inexact)} once "
                "loaded: load an exported URDF with URDF_USE_INERTIA_FROM_FILE, and without "
                "URDF_MERGE_FIXED_LINKS"
            )
