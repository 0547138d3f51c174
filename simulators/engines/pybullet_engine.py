"""PyBullet, with one physics client a lane. It holds the GIL, so cores come from processes."""

from contextlib import AbstractContextManager

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.engines.pybullet_joints import (
    SOLVER_ITERATIONS,
    SOLVER_THRESHOLD,
    GearedJoints,
    load_numbered,
)
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.mechanism import Inertial, Mechanism
from gapmeter.simulators.quiet import silenced
from gapmeter.simulators.simulator import Simulator
from gapmeter.simulators.urdf_writer import mechanism_urdf

with silenced():
    import pybullet

_LIMIT_RETURN_SECONDS = 0.05


class PybulletSimulator(Simulator):
    name = "pybullet"
    max_lanes = 8  # A client takes about 30 MB.
    seconds_per_joint_step = 7e-6

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        super().__init__(mechanism, motor)
        self._clients: list[int] = []
        self._reference = np.array([joint.reference for joint in mechanism.joints])
        self._stiffness = np.array([joint.stiffness for joint in mechanism.joints])
        self._slack = np.array([joint.spring_reference for joint in mechanism.joints])

    def close(self) -> None:
        while self._clients:
            pybullet.disconnect(self._clients.pop())

    def _start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        while len(self._clients) < len(position):
            self._clients.append(pybullet.connect(pybullet.DIRECT))
        # Explicit damping plus an inertia of step × damping is implicit damping, as in MuJoCo.
        rotor_inertia = values["armature"] + timestep * values["damping"]
        self._worlds = []
        for lane, client in enumerate(self._clients[: len(position)]):
            inertials = lane_inertials(self.mechanism, values, lane)
            world = _World(client, self.mechanism, inertials, rotor_inertia[lane], timestep)
            world.place(position[lane] - self._reference, velocity[lane])
            self._worlds.append(world)
        self._damping = values["damping"]
        self._friction = np.zeros_like(position)
        self._state = self._previous_state = position, velocity

    def _step(self, torque: Floats, friction: Floats) -> tuple[Floats, Floats]:
        if (friction != self._friction).any():
            self._friction = friction.copy()
            for world, budget in zip(self._worlds, friction, strict=True):
                world.geared.set_friction(budget)
        position, velocity = self._previous_state = self._state
        total = torque - self._damping * velocity - self._stiffness * (position - self._slack)
        steps = zip(self._worlds, total.tolist(), strict=True)
        states = np.array([world.step(torques) for world, torques in steps])
        self._state = states[:, 0] + self._reference, states[:, 1]
        return self._state

    def _external_torque(self, is_start: bool) -> Floats:
        position, velocity = self._previous_state
        states = zip(self._worlds, position - self._reference, velocity, strict=True)
        return -np.array([world.bias(*state) for world, *state in states])

    def _quiet(self) -> AbstractContextManager[object]:
        return silenced()


class _World:
    """One lane."""

    def __init__(
        self,
        client: int,
        mechanism: Mechanism,
        inertials: list[Inertial],
        rotor_inertia: Floats,
        timestep: float,
    ) -> None:
        self.client = client
        pybullet.resetSimulation(physicsClientId=client)
        pybullet.setGravity(*mechanism.gravity, physicsClientId=client)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=timestep,
            enableFileCaching=0,
            # By default a joint that starts past its limit is thrown back, or stays stuck there.
            useSplitImpulse=0,
            erp=min(0.2, timestep / _LIMIT_RETURN_SECONDS),
            numSolverIterations=SOLVER_ITERATIONS,
            solverResidualThreshold=SOLVER_THRESHOLD,
            physicsClientId=client,
        )
        self.robot, self.joints = load_numbered(client, mechanism_urdf(mechanism, inertials))
        self.geared = GearedJoints(
            client, self.robot, self.joints, mechanism, inertials, rotor_inertia
        )

    def place(self, position: Floats, velocity: Floats) -> None:
        for joint, angle, speed in zip(self.joints, position, velocity, strict=True):
            pybullet.resetJointState(self.robot, joint, angle, speed, physicsClientId=self.client)
        self.geared.spin_wheels(velocity)

    def step(self, torques: list[float]) -> tuple[tuple[float, ...], ...]:
        robot, joints, client = self.robot, self.joints, self.client
        pybullet.setJointMotorControlArray(
            robot, joints, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=client
        )
        pybullet.stepSimulation(client)
        return tuple(zip(*pybullet.getJointStates(robot, joints, client), strict=True))[:2]

    def bias(self, position: Floats, velocity: Floats) -> Floats:
        """The torque that gravity and the motion itself take."""
        state = np.zeros((3, len(self.joints)))
        state[:2, self.joints] = position, velocity
        torques = pybullet.calculateInverseDynamics(
            self.robot, *state.tolist(), physicsClientId=self.client
        )
        bias: Floats = np.array(torques)[self.joints]
        return bias
