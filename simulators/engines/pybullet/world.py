"""One lane of PyBullet, built anew at each reset so that no contact or warm start survives."""

import math
from collections.abc import Mapping

import numpy as np
import pybullet

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engine import Loaded
from gapmeter.simulators.engines.pybullet.joints import (
    GearedJoints,
    joint_limits,
    limit_settings,
    load_numbered,
    set_drag,
)
from gapmeter.simulators.engines.pybullet.trees import BodyModels, Tree
from gapmeter.simulators.model.mechanism import Mechanism

MAX_FRICTION = 10.0
# The share of a rigid contact's depth that is undone in a step. It adds to every rebound, so
# PyBullet's own value is lowered where a restitution is stated.
_CONTACT_ERP, _BOUNCY_CONTACT_ERP = 0.08, 0.01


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
        # Each body that has joints, with them by PyBullet's indices and by the mechanism's.
        self._jointed: list[tuple[int, list[int], list[int]]] = []
        self._surfaces: list[tuple[int, int]] = []
        from_shapes = lane["pybullet.inertia_from_shapes"] >= 0.5
        places: dict[int, tuple[int, int]] = {}
        for tree, urdf in zip(trees, models.urdfs, strict=True):
            body, joints = load_numbered(client, urdf, tree.floater >= 0, tree.meshes, from_shapes)
            set_drag(client, body, lane["pybullet.link_damping"])
            places |= {own: (body, joint) for own, joint in zip(tree.joints, joints, strict=True)}
            if tree.floater >= 0:
                self._floating.append(body)
            if joints:
                self._jointed.append((body, joints, tree.joints))
            if tree.shapes:
                self._surfaces += [(body, link) for link in (-1, *joints)]
        self._joints = [places[index] for index in sorted(places)]
        self.geared = GearedJoints(client, self._joints, models.link_inertia, rotor_inertia)
        for body, link in self._surfaces:
            pybullet.changeDynamics(body, link, **_surface(lane), physicsClientId=client)

    def place_joints(self, position: Floats, velocity: Floats) -> None:
        for joint, angle, speed in zip(self._joints, position, velocity, strict=True):
            pybullet.resetJointState(*joint, angle, speed, physicsClientId=self._client)
        self.geared.spin_wheels(velocity)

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

    def step(self, torques: list[float]) -> tuple[tuple[float, ...], ...]:
        """Returns the positions and the velocities."""
        client, first = self._client, 0
        for body, joints, _ in self._jointed:
            forces = torques[first : first + len(joints)]
            pybullet.setJointMotorControlArray(
                body, joints, pybullet.TORQUE_CONTROL, forces=forces, physicsClientId=client
            )
            first += len(joints)
        if not self.is_frozen:
            pybullet.stepSimulation(client)
        states: list[tuple[float, ...]] = []
        for body, joints, _ in self._jointed:
            states += pybullet.getJointStates(body, joints, client)
        return tuple(zip(*states, strict=True))[:2]

    def bias(self, position: Floats, velocity: Floats) -> Floats:
        """The torque that gravity and the motion itself take, on held trees."""
        bias = np.empty_like(position)
        for body, joints, own in self._jointed:
            state = np.zeros((3, len(joints)))
            state[:2, joints] = position[own], velocity[own]
            torques = pybullet.calculateInverseDynamics(
                body, *state.tolist(), physicsClientId=self._client
            )
            bias[own] = np.array(torques)[joints]
        return bias

    def loaded(self) -> Loaded:
        """`armature` is the whole of each flywheel. A brake's force cannot be read back."""
        client, links = self._client, self._joints + [(body, -1) for body in self._floating]
        limits = [joint_limits(pybullet.getJointInfo(*joint, client)) for joint in self._joints]
        dynamics = [pybullet.getDynamicsInfo(*link, client) for link in links]
        pair = self._surfaces[:1] + self._surfaces[-1:]
        shares = [pybullet.getDynamicsInfo(*link, client)[1] for link in pair]
        return Loaded(
            np.array([info[0] for info in dynamics]),
            np.sort([info[2] for info in dynamics]),
            np.reshape(limits, (-1, 2)) + self._mechanism.reference_pose[:, None],
            self.geared.rotor_inertia(),
            np.full(len(limits), np.nan),
            self.geared.friction,
            min(shares[0] * shares[1], MAX_FRICTION) if shares else np.nan,
        )


def _begin(client: int, mechanism: Mechanism, lane: Mapping[str, float], timestep: float) -> None:
    pybullet.resetSimulation(physicsClientId=client)
    pybullet.setGravity(*mechanism.gravity, physicsClientId=client)
    pybullet.setPhysicsEngineParameter(
        fixedTimeStep=timestep,
        enableFileCaching=0,
        **limit_settings(timestep),
        contactERP=_BOUNCY_CONTACT_ERP if lane["contact_restitution"] > 0 else _CONTACT_ERP,
        numSolverIterations=round(lane["pybullet.solver_iterations"]),
        solverResidualThreshold=lane["pybullet.solver_tolerance"],
        physicsClientId=client,
    )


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
