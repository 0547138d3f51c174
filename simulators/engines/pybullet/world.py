"""One lane of PyBullet, built anew at each reset so that no contact or warm start survives."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pybullet

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engine import Loaded
from gapmeter.simulators.engines.pybullet.joints import GearedJoints, limit_settings, load_numbered
from gapmeter.simulators.engines.pybullet.trees import BodyModels, Tree
from gapmeter.simulators.model.mechanism import Mechanism

MAX_FRICTION = 10.0
# The share of a rigid contact's depth that is undone in a step. It adds to every rebound, so
# PyBullet's own value is lowered where a restitution is stated.
_CONTACT_ERP, _BOUNCY_CONTACT_ERP = 0.08, 0.01


class _Jointed(NamedTuple):
    """A body, with its joints by PyBullet's indices and by the mechanism's."""

    body: int
    joints: list[int]
    own: list[int]
    geared: GearedJoints


class World:
    """Joint values are listed tree by tree in `step`, and in the mechanism's order elsewhere.

    `lane` holds the contact values and engine settings. Positions count from the reference.
    """

    def __init__(
        self,
        client: int,
        mechanism: Mechanism,
        trees: list[Tree],
        models: BodyModels,
        lane: Mapping[str, float],
        rotor_inertia: Floats,
        timestep: float,
    ) -> None:
        self._client, self._mechanism = client, mechanism
        self.is_frozen = False
        _begin(client, mechanism, lane, timestep)
        self._floating: list[int] = []
        self._jointed: list[_Jointed] = []
        self._surfaces: list[tuple[int, int]] = []
        from_shapes = lane["pybullet.inertia_from_shapes"] >= 0.5
        drag = lane["pybullet.link_damping"]
        for tree, urdf in zip(trees, models.urdfs, strict=True):
            floats, own = tree.floater >= 0, tree.joints
            body, joints = load_numbered(client, urdf, floats, tree.meshes, from_shapes)
            geared = GearedJoints(
                client, body, joints, models.link_inertia[own], rotor_inertia[own]
            )
            if drag:
                pybullet.changeDynamics(
                    body, -1, linearDamping=drag, angularDamping=drag, physicsClientId=client
                )
            if floats:
                self._floating.append(body)
            if joints:
                self._jointed.append(_Jointed(body, joints, own, geared))
            if tree.shapes:
                self._surfaces += [(body, link) for link in (-1, *joints)]
        for body, link in self._surfaces:
            pybullet.changeDynamics(body, link, **_surface(lane), physicsClientId=client)

    def place_joints(self, position: Floats, velocity: Floats) -> None:
        for body, joints, own, geared in self._jointed:
            for joint, angle, speed in zip(joints, position[own], velocity[own], strict=True):
                pybullet.resetJointState(body, joint, angle, speed, physicsClientId=self._client)
            geared.spin_wheels(velocity[own])

    def place_bodies(self, states: Floats) -> None:
        for body, state in zip(self._floating, states.tolist(), strict=True):
            pybullet.resetBasePositionAndOrientation(body, state[:3], state[3:7], self._client)
            pybullet.resetBaseVelocity(body, state[7:10], state[10:], self._client)

    def body_states(self) -> list[float]:
        """The floating bodies' states in one flat list, as `InertialFrames` takes them."""
        states: list[float] = []
        for body in self._floating:
            position, orientation = pybullet.getBasePositionAndOrientation(body, self._client)
            linear, angular = pybullet.getBaseVelocity(body, self._client)
            states += position + orientation + linear + angular
        return states

    def set_friction(self, budget: Floats) -> None:
        for tree in self._jointed:
            tree.geared.set_friction(budget[tree.own])

    def set_rotors(self, inertia: Floats) -> None:
        for tree in self._jointed:
            tree.geared.set_rotors(inertia[tree.own])

    def step(self, torques: list[float]) -> tuple[tuple[float, ...], ...]:
        """Returns the positions and the velocities."""
        client, first = self._client, 0
        for body, joints, _, _ in self._jointed:
            forces = torques[first : first + len(joints)]
            pybullet.setJointMotorControlArray(
                body, joints, pybullet.TORQUE_CONTROL, forces=forces, physicsClientId=client
            )
            first += len(joints)
        if not self.is_frozen:
            pybullet.stepSimulation(client)
        states: list[tuple[float, ...]] = []
        for body, joints, _, _ in self._jointed:
            states += pybullet.getJointStates(body, joints, client)
        return tuple(zip(*states, strict=True))[:2]

    def bias(self, position: Floats, velocity: Floats) -> Floats:
        """The torque that gravity and the motion itself take, on held trees."""
        bias = np.empty_like(position)
        for body, joints, own, _ in self._jointed:
            state = np.zeros((3, len(joints)))
            state[:2, joints] = position[own], velocity[own]
            torques = pybullet.calculateInverseDynamics(
                body, *state.tolist(), physicsClientId=self._client
            )
            bias[own] = np.array(torques)[joints]
        return bias

    def loaded(self) -> Loaded:
        """`armature` is the whole of each flywheel. A brake's force cannot be read back."""
        client, count = self._client, len(self._mechanism.joints)
        links = {count + place: (body, -1) for place, body in enumerate(self._floating)}
        limits, (rotors, friction) = np.empty((count, 2)), np.empty((2, count))
        for body, joints, own, geared in self._jointed:
            rotors[own], friction[own] = geared.rotor_inertia(), geared.friction
            for joint, index in zip(joints, own, strict=True):
                links[index] = body, joint
                low, high = pybullet.getJointInfo(body, joint, client)[8:10]
                limits[index] = (low, high) if low <= high else (-np.inf, np.inf)
                limits[index] += self._mechanism.joints[index].reference
        dynamics = [pybullet.getDynamicsInfo(*links[index], client) for index in sorted(links)]
        pair = self._surfaces[:1] + self._surfaces[-1:]
        shares = [pybullet.getDynamicsInfo(*link, client)[1] for link in pair]
        return Loaded(
            np.array([info[0] for info in dynamics]),
            np.sort([info[2] for info in dynamics]),
            limits,
            rotors,
            np.full(count, np.nan),
            friction,
            min(shares[0] * shares[1], MAX_FRICTION) if shares else np.nan,
        )


def _begin(client: int, mechanism: Mechanism, lane: Mapping[str, float], timestep: float) -> None:
    pybullet.resetSimulation(physicsClientId=client)
    pybullet.setGravity(*mechanism.gravity, physicsClientId=client)
    pybullet.setPhysicsEngineParameter(
        fixedTimeStep=timestep,
        enableFileCaching=0,
        **limit_settings(timestep),
        contactERP=_contact_erp(lane),
        numSolverIterations=round(lane["pybullet.solver_iterations"]),
        solverResidualThreshold=lane["pybullet.solver_tolerance"],
        physicsClientId=client,
    )


def _contact_erp(lane: Mapping[str, float]) -> float:
    return _BOUNCY_CONTACT_ERP if lane["contact_restitution"] > 0 else _CONTACT_ERP


def _surface(lane: Mapping[str, float]) -> dict[str, float]:
    """The arguments of `changeDynamics` that give contacts the values of `contact.*`.

    PyBullet multiplies two surfaces' frictions and restitutions, puts their springs in series and
    adds their dampers. Every surface gets the same share, so that any pair has the stated values.
    """
    arguments = {"lateralFriction": math.sqrt(lane["contact_friction"])}
    if math.isfinite(lane["contact_stiffness"]):
        arguments["contactStiffness"] = 2 * lane["contact_stiffness"]
        arguments["contactDamping"] = lane["contact_damping"] / 2
    elif lane["contact_restitution"] > 0:
        arguments["restitution"] = math.sqrt(lane["contact_restitution"])
        # Otherwise a body is braked just before it touches, and has little left to bounce with.
        arguments["contactProcessingThreshold"] = 0.0
    return arguments
