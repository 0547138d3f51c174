"""DART, with one world a lane. See docs/reference/engines.md.

DART has no armature, but its damping is implicit: a damping of armature / step, whose drag is paid
back as a torque, is an armature. Only DART's constraint solver does not feel it.
"""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.quaternions import cross_matrix
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.engine import (
    DIVERGED_SPEED,
    JOINT_STOPS,
    LIMIT_RETURN_SECONDS,
    Bodies,
    Loaded,
)
from gapmeter.simulators.engines.dart.skeletons import Contacts, Skeleton, dartpy, set_limits
from gapmeter.simulators.engines.dart.sticking import constrained_velocity
from gapmeter.simulators.engines.quiet import silenced
from gapmeter.simulators.engines.restitution import rigid_contact_notes, rigid_restitution
from gapmeter.simulators.engines.rigid_limits import eased_limits
from gapmeter.simulators.engines.trees import FREE_DOFS, moving_trees
from gapmeter.simulators.kinematics import in_body_frame
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.mechanism import CONTACTS, FREE_BODIES, Mechanism
from gapmeter.simulators.model.rounding import CORNERS_ONLY, moving_boxes
from gapmeter.simulators.parameters.stops import joint_stops
from gapmeter.simulators.simulator import Simulator

# A step with contact is solved again while the jump in speed changes by this, in rad/s or m/s.
_JUMP_TOLERANCE = 0.05
_MAX_SOLVES = 8


class DartSimulator(Simulator):
    name = "dart"
    max_lanes = 64
    seconds_per_joint_step = 8e-6
    contact_slowdown = 3.0
    has_implicit_kd = True
    contact_parameters = ("friction", "restitution", "edge_radius")

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        super().__init__(mechanism, motor)
        self._trees = moving_trees(mechanism)
        with silenced():
            self._contacts = Contacts(mechanism) if mechanism.shapes else None
        self._joints = np.s_[:, : len(mechanism.joints)]
        self._reference = mechanism.reference_pose
        self._stiffness, rest = mechanism.springs
        self._spring_rest = rest - self._reference
        self._skeletons: list[list[Skeleton]] = []
        self._worlds: list[Any] = []
        self._lane_joints: list[list[Any]] = []  # DART's, in the mechanism's order.

    def supports(self, feature: str) -> bool:
        return feature in (FREE_BODIES, CONTACTS, JOINT_STOPS)

    def approximations(self, values: LaneValues) -> list[str]:
        if not self._contacts:
            return []
        notes = rigid_contact_notes("DART", self.mechanism, values)
        if values["contact_edge_radius"].any() and moving_boxes(self.mechanism):
            notes.append(f"DART {CORNERS_ONLY}")
        if values["armature"].any():
            notes.append(
                "DART's contact solver has no armature, so the rotors feel part of each impact, "
                "and of their dry friction, some steps late"
            )
        return notes

    def set_gravity(self, gravity: Floats) -> None:
        for skeletons, own in zip(self._skeletons, gravity, strict=True):
            for skeleton in skeletons:
                skeleton.native.setGravity(own)

    def retire(self, lanes: Flags) -> None:
        self._is_sound &= ~lanes

    def loaded(self) -> Loaded:
        joints = self._lane_joints[0]
        bodies = [joint.getChildBodyNode() for joint in joints]
        bodies += [own.nodes[-1] for own in self._skeletons[0] if own.tree.body >= 0]
        limits = [(j.getPositionLowerLimit(0), j.getPositionUpperLimit(0)) for j in joints]
        # DART holds one coefficient for the two.
        both = np.array([joint.getDampingCoefficient(0) for joint in joints])
        armature = self._armature[0]
        outside = np.full(len(joints), np.nan)
        surfaces = [
            body.getShapeNode(index).getDynamicsAspect().getFrictionCoeff()
            for body in bodies
            for index in range(body.getNumShapeNodes())
        ]
        return Loaded(
            np.array([body.getMass() for body in bodies]),
            np.array([np.linalg.eigvalsh(body.getInertia().getMoment()) for body in bodies]),
            np.reshape(limits, (-1, 2)) + self._reference[:, None],
            armature.copy(),
            both - armature / self._timestep,
            np.array([j.getCoulombFriction(0) for j in joints]) if self._contacts else outside,
            min(surfaces, default=np.nan),
        )

    def close(self) -> None:
        self._worlds, self._skeletons, self._lane_joints = [], [], []

    def _start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        self.close()
        shape = len(position), len(self._reference) + FREE_DOFS * len(self.mechanism.bodies)
        self._limits = np.stack([np.full(shape, -np.inf), np.full(shape, np.inf)])
        stops = np.moveaxis(joint_stops(values), -1, 0)
        self._limits[..., : len(self._reference)] = stops - self._reference
        self._position, self._velocity, self._rotors, self._friction = np.zeros((4, *shape))
        self._jump, self._remainder = np.zeros((2, *shape))
        self._position[self._joints] = position - self._reference
        self._velocity[self._joints] = velocity
        self._values = values
        self._centers = np.zeros((len(position), len(self.mechanism.bodies), 3))
        self._is_sound = np.ones(len(position), bool)
        for lane in range(len(position)):
            self._add_lane(values, lane, timestep)
        self._damp(np.zeros_like(position))
        self._write_state()

    def _damp(self, damping: Floats) -> None:
        step = self._timestep
        self._armature = self._values["armature"] + step * damping
        self._rotors[self._joints] = self._armature + step * self._values["damping"]
        for joints, rotors in zip(self._lane_joints, self._rotors[self._joints], strict=True):
            for joint, rotor in zip(joints, rotors, strict=True):
                joint.setDampingCoefficient(0, rotor / step)

    def _add_lane(self, values: LaneValues, lane: int, timestep: float) -> None:
        inertials = lane_inertials(self.mechanism, values, lane)
        skeletons = [Skeleton(self.mechanism, tree, inertials) for tree in self._trees]
        for skeleton in skeletons:
            skeleton.native.setGravity(self.mechanism.gravity)
            skeleton.native.setTimeStep(timestep)
            if (body := skeleton.tree.body) >= 0:
                center = skeleton.frames[-1][:3, 3]
                self._centers[lane, body] = in_body_frame(self.mechanism, body, center)
        self._skeletons.append(skeletons)
        joints = {index: joint for own in skeletons for index, joint in own.joints.items()}
        self._lane_joints.append([joints[index] for index in sorted(joints)])
        for index, joint in joints.items():
            set_limits(joint, self._limits[:, lane, index])
            joint.setLimitEnforcement(bool(np.isfinite(self._limits[:, lane, index]).any()))
        if not self._contacts:
            return
        world = dartpy.simulation.World()
        world.setGravity(self.mechanism.gravity)
        world.setTimeStep(timestep)
        sleep = world.getDeactivationOptions()
        sleep.mEnabled = False
        world.setDeactivationOptions(sleep)
        restitution = rigid_restitution(self.mechanism, values, lane)
        friction, radius = (values[f"contact_{k}"][lane, 0] for k in ("friction", "edge_radius"))
        self._contacts.add_to(world, skeletons, friction, restitution, radius)
        for skeleton in skeletons:
            world.addSkeleton(skeleton.native)
        self._worlds.append(world)

    def _place_bodies(self, bodies: Bodies) -> None:
        orientation = quaternions.normalised(bodies.pose[..., 3:])
        arm = quaternions.rotate(orientation, self._centers)
        spin = quaternions.rotate(orientation, bodies.twist[..., 3:])
        turn = quaternions.rotation_between(quaternions.IDENTITY, orientation)
        for state, parts in (
            (self._position, (turn, bodies.pose[..., :3] + arm)),
            (self._velocity, (spin, bodies.twist[..., :3] + np.cross(spin, arm))),
        ):
            state[:, len(self._reference) :] = np.concatenate(parts, axis=2).reshape(len(state), -1)
        self._write_state()

    def _bodies(self) -> Bodies:
        position, velocity = (
            state[:, len(self._reference) :].reshape(len(state), -1, FREE_DOFS)
            for state in (self._position, self._velocity)
        )
        orientation = quaternions.from_rotation_vector(position[..., :3])
        # By matrices, as this runs at every step and NumPy's cross product is slow.
        axes = quaternions.to_matrix(orientation)
        arm = axes @ self._centers[..., None]
        spin, swing = axes.mT @ velocity[..., :3, None], cross_matrix(velocity[..., :3]) @ arm
        return Bodies(
            np.concatenate([position[..., 3:] - arm[..., 0], orientation], axis=2),
            np.concatenate([velocity[..., 3:] - swing[..., 0], spin[..., 0]], axis=2),
        )

    def _step(self, torque: Floats, friction: Floats) -> tuple[Floats, Floats]:
        joints = self._joints
        self._earlier = self._position.copy(), self._velocity.copy()
        forces = np.zeros_like(self._position)
        # Explicit, as in MuJoCo.
        spring = self._stiffness * (self._position[joints] - self._spring_rest)
        forces[joints] = torque + self._armature / self._timestep * self._velocity[joints] - spring
        self._drop_lanes(np.isfinite(forces))
        if self._contacts:
            self._set_friction(friction)
            with eased_limits(self._position, self._limits, self._timestep, self._move_limits):
                for lane in self._sound_lanes():
                    self._solve_with_contact(lane, forces[lane])
        else:
            self._friction[joints] = friction
            self._solve_without_contact(forces)
        self._drop_lanes(np.abs(self._velocity) < DIVERGED_SPEED)
        for lane in self._sound_lanes():
            for skeleton in self._skeletons[lane]:
                skeleton.native.integratePositions(self._timestep)
                self._position[lane][skeleton.tree.dofs] = skeleton.native.getPositions()
        return self._position[joints] + self._reference, self._velocity[joints].copy()

    def _solve_without_contact(self, forces: Floats) -> None:
        step, velocity = self._timestep, self._velocity
        for lane in self._sound_lanes():
            self._accelerate(lane, forces[lane], velocity[lane])
        room = self._limits - self._position
        is_past = np.stack([room[0] > 0, room[1] < 0])
        lowest, highest = room / np.where(is_past, max(step, LIMIT_RETURN_SECONDS), step)
        is_resisted = (self._friction > 0) | (velocity < lowest) | (velocity > highest)
        lanes = np.flatnonzero(is_resisted.any(axis=1) & self._is_sound)
        if not len(lanes):
            return
        for place, tree in enumerate(self._trees):
            natives = [self._skeletons[lane][place].native for lane in lanes]
            at = np.ix_(lanes, tree.dofs)
            mass = np.array([native.getMassMatrix() for native in natives])
            mass += self._rotors[at][..., None] * np.eye(len(tree.dofs))
            grip = step * self._friction[at]
            velocity[at] = held = constrained_velocity(
                mass, velocity[at], grip, lowest[at], highest[at]
            )
            for native, row in zip(natives, held, strict=True):
                native.setVelocities(row)

    def _move_limits(self, lane: int, joint: int, limits: Floats) -> None:
        set_limits(self._lane_joints[lane][joint], limits)

    def _solve_with_contact(self, lane: int, forces: Floats) -> None:
        """One step with contact. DART's solver makes speeds jump as if there were no rotors.

        So the step is solved again with the torque that the rotors take for that jump. The
        remainder goes into the next step, so that contacts always hold and no momentum is lost.
        """
        skeletons, velocity = self._skeletons[lane], self._velocity[lane]
        rotors = self._rotors[lane] / self._timestep
        jump, remainder = self._jump[lane], self._remainder[lane]
        solver, free = self._worlds[lane].getConstraintSolver(), np.empty_like(velocity)
        for attempt in range(_MAX_SOLVES):
            if attempt:
                for skeleton in skeletons:
                    skeleton.native.setVelocities(self._earlier[1][lane][skeleton.tree.dofs])
            expected = jump.copy()
            self._accelerate(lane, forces - rotors * (remainder + expected), free)
            solver.solve()
            for skeleton in skeletons:
                if skeleton.native.isImpulseApplied():
                    skeleton.native.computeImpulseForwardDynamics()
                    skeleton.native.setImpulseApplied(False)
                velocity[skeleton.tree.dofs] = skeleton.native.getVelocities()
            if not rotors.any():
                return
            jump[:] = (velocity - free) * (rotors > 0)
            if not np.abs(jump - expected).max() > _JUMP_TOLERANCE:
                remainder[:] = jump - expected
                return
        remainder[:] = jump - expected
        jump /= 2  # An impact is dying away, and expecting all of it again would make a bounce.

    def _accelerate(self, lane: int, forces: Floats, velocity: Floats) -> None:
        """Advance the velocities as if nothing touched or stuck, and write them to `velocity`."""
        for skeleton in self._skeletons[lane]:
            native, dofs = skeleton.native, skeleton.tree.dofs
            native.setForces(forces[dofs])
            native.computeForwardDynamics()
            native.integrateVelocities(self._timestep)
            velocity[dofs] = native.getVelocities()

    def _external_torque(self, is_start: bool) -> Floats:
        if not is_start:
            self._write_state(*self._earlier)
        bias: Floats = np.zeros_like(self._position)
        for lane in self._sound_lanes():
            for skeleton in self._skeletons[lane]:
                bias[lane][skeleton.tree.dofs] = skeleton.native.getCoriolisAndGravityForces()
        self._write_state()
        return -bias[self._joints]

    def _quiet(self) -> AbstractContextManager[object]:
        return silenced()

    def _set_friction(self, budget: Floats) -> None:
        for lane, index in np.argwhere(budget != self._friction[self._joints]).tolist():
            self._lane_joints[lane][index].setCoulombFriction(0, budget[lane, index])
        self._friction[self._joints] = budget

    def _write_state(self, *state: Floats) -> None:
        position, velocity = state or (self._position, self._velocity)
        self._drop_lanes(np.isfinite(position) & np.isfinite(velocity))
        for lane in self._sound_lanes():
            for skeleton in self._skeletons[lane]:
                skeleton.native.setPositions(position[lane][skeleton.tree.dofs])
                skeleton.native.setVelocities(velocity[lane][skeleton.tree.dofs])

    def _drop_lanes(self, is_usable: Flags) -> None:
        """A lane that blew up is not stepped again, as the collision detector aborts on a NaN."""
        if not is_usable.all():
            self._is_sound &= is_usable.all(axis=1)
            self._velocity[~self._is_sound] = np.nan

    def _sound_lanes(self) -> list[int]:
        lanes: list[int] = np.flatnonzero(self._is_sound).tolist()
        return lanes
