"""PyBullet, with one physics client a lane. It holds the GIL, so cores come from processes."""

import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from gapmeter.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.mechanism import Inertial, Mechanism
from gapmeter.simulators.quiet import silenced
from gapmeter.simulators.simulator import DIVERGED_SPEED, Simulator
from gapmeter.simulators.urdf_writer import mechanism_urdf, rotors_urdf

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
                world.set_friction(budget)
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
    """One lane. PyBullet has no armature, so joints are geared to flywheels on a second body."""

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
            numSolverIterations=2000,  # Heavy rotors on light links need that many.
            solverResidualThreshold=1e-8,
            physicsClientId=client,
        )
        self.robot, self.joints = self._load(mechanism_urdf(mechanism, inertials))
        # Where each joint and its rotor are, as (body, joint index) pairs.
        self.shafts = [[(self.robot, joint)] for joint in self.joints]
        self.brakes = [(self.robot, joint) for joint in self.joints]
        geared = np.flatnonzero(rotor_inertia > 0)
        if len(geared):
            rotors, wheels = self._load(rotors_urdf(rotor_inertia[geared]))
            pose = np.array([[joint.reference for joint in mechanism.joints]])
            link_inertia = mass_and_gravity(mechanism, pose, inertials)[0][0].diagonal()
            for index, wheel in zip(geared, wheels, strict=True):
                self._gear(self.joints[index], rotors, wheel)
                self.shafts[index].append((rotors, wheel))
                # The solver converges in far fewer sweeps with friction on the heavier side.
                if rotor_inertia[index] > link_inertia[index]:
                    self.brakes[index] = (rotors, wheel)

    def place(self, position: Floats, velocity: Floats) -> None:
        for shaft, angle, speed in zip(self.shafts, position, velocity, strict=True):
            for body, joint in shaft:
                pybullet.resetJointState(body, joint, angle, speed, physicsClientId=self.client)

    def set_friction(self, budget: Floats) -> None:
        for (body, joint), force in zip(self.brakes, budget, strict=True):
            self._brake(body, joint, force)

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

    def _load(self, urdf: str) -> tuple[int, list[int]]:
        """The body, and PyBullet's index for each of its joints, with every default drag off."""
        client = self.client
        with tempfile.TemporaryDirectory(prefix="gapmeter-") as folder:
            path = Path(folder) / "model.urdf"
            path.write_text(urdf)
            flags = pybullet.URDF_USE_INERTIA_FROM_FILE
            body = pybullet.loadURDF(
                str(path), useFixedBase=True, flags=flags, physicsClientId=client
            )
        pybullet.changeDynamics(
            body,
            -1,
            linearDamping=0,
            angularDamping=0,
            maxJointVelocity=100 * DIVERGED_SPEED,  # The default of 100 would hide a blow-up.
            physicsClientId=client,
        )
        joints = list(range(pybullet.getNumJoints(body, client)))
        for joint in joints:
            self._brake(body, joint, 0.0)
        joints.sort(key=lambda joint: int(pybullet.getJointInfo(body, joint, client)[1]))
        return body, joints

    def _gear(self, joint: int, rotors: int, wheel: int) -> None:
        axis, origin = (0, 0, 1), (0, 0, 0)
        gear = pybullet.createConstraint(
            *(self.robot, joint, rotors, wheel, pybullet.JOINT_GEAR, axis, origin, origin),
            physicsClientId=self.client,
        )
        pybullet.changeConstraint(gear, gearRatio=-1, maxForce=1e9, physicsClientId=self.client)

    def _brake(self, body: int, joint: int, force: float) -> None:
        """Dry friction is a motor that aims at standstill with a limited force."""
        pybullet.setJointMotorControl2(
            body,
            joint,
            pybullet.VELOCITY_CONTROL,
            targetVelocity=0,
            force=force,
            physicsClientId=self.client,
        )
