"""PhysX on a CPU, in single precision. See docs/reference/engines.md.

Lanes with contact have a scene each. Other lanes share one, which is quicker to step.
"""

from functools import cache
from itertools import chain, compress
from typing import Any

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.engine import DIVERGED_SPEED, JOINT_STOPS, Bodies, Loaded
from gapmeter.simulators.engines.physx import physx
from gapmeter.simulators.engines.physx.actors import Actor, Builder, Mass, new_scene
from gapmeter.simulators.engines.physx.shapes import shape_notes
from gapmeter.simulators.engines.restitution import rigid_contact_notes, rigid_restitution
from gapmeter.simulators.engines.rigid_limits import eased_limits
from gapmeter.simulators.engines.trees import moving_trees
from gapmeter.simulators.kinematics import Loads
from gapmeter.simulators.link_inertia import lane_inertials, lanes_by_links
from gapmeter.simulators.model.mechanism import CONTACTS, FREE_BODIES, Mechanism
from gapmeter.simulators.model.rounding import CORNERS_ONLY, moving_boxes
from gapmeter.simulators.parameters.stops import closed_ends, joint_stops, open_ends
from gapmeter.simulators.simulator import Simulator

# Dry friction is a drive that aims at standstill with this damping, and a limited force.
_BRAKE_DAMPING = 1e10


class PhysxSimulator(Simulator):
    name = "physx"
    max_lanes = 64
    resolution = 2e-5
    seconds_per_joint_step = 3e-6
    contact_slowdown = 2.0
    has_implicit_kd = True
    contact_parameters = ("friction", "restitution", "edge_radius")

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        super().__init__(mechanism, motor)
        self._trees = moving_trees(mechanism)
        self._builder = Builder(mechanism, self._trees)
        self._reference = mechanism.reference_pose
        self._stiffness, self._spring_rest = mechanism.springs
        # By lane, the gravity beyond its scene's, and the force that this makes on each link.
        self._pulls: dict[int, tuple[Floats, list[tuple[Any, list[float]]]]] = {}
        self.close()

    def supports(self, feature: str) -> bool:
        return feature in (FREE_BODIES, CONTACTS, JOINT_STOPS)

    def approximations(self, values: LaneValues) -> list[str]:
        if not self.mechanism.shapes:
            return []
        notes = rigid_contact_notes("SAPIEN's PhysX", self.mechanism, values)
        notes += shape_notes(self.mechanism)
        if values["contact_edge_radius"].any() and moving_boxes(self.mechanism):
            notes.append(f"PhysX {CORNERS_ONLY}")
        return notes

    def set_gravity(self, gravity: Floats) -> None:
        """A scene's gravity is fixed, so the difference pulls on each link at every step."""
        self._pulls.clear()
        for lane, extra in enumerate(gravity - self.mechanism.gravity):
            if extra.any():
                links = (link for actor in self._actors[lane] for link in actor.links.values())
                self._pulls[lane] = extra, [(link, (link.mass * extra).tolist()) for link in links]

    def retire(self, lanes: Flags) -> None:
        self._is_stepped &= ~lanes

    def loaded(self) -> Loaded:
        joints = self._joints[0]
        links = [joint.child_link for joint in joints] + self._roots[: len(self.mechanism.bodies)]
        surfaces = [shape.physical_material for link in links for shape in link.collision_shapes]
        limits = open_ends(np.reshape([joint.limits for joint in joints], (-1, 2)))
        rotors = np.ravel([joint.armature for joint in joints])
        return Loaded(
            np.array([link.mass for link in links]),
            np.sort([link.inertia for link in links]).astype(float),
            limits + self._reference[:, None],
            rotors - self._timestep * self._damping[0],
            np.full(len(joints), np.nan),
            np.array([joint.force_limit for joint in joints]),
            surfaces[0].dynamic_friction if surfaces else np.nan,
        )

    def close(self) -> None:
        self._scenes: list[Any] = []
        self._actors: list[list[Actor]] = []
        self._joints: list[list[Any]] = []  # By lane, in the mechanism's order.
        self._roots: list[Any] = []
        self._articulations: list[tuple[Any, slice]] = []
        self._systems: list[Any] = []
        self._pulls.clear()

    def _start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        self.close()
        stops = joint_stops(values) - self._reference[:, None]
        limits = np.where(np.isinf(stops).all(axis=2, keepdims=True), stops, closed_ends(stops))
        self._values, self._limits = values, np.moveaxis(limits, -1, 0).copy()
        with self._builder.shapes.cooking():
            self._build(values, limits, timestep)
        self._find_parts()
        self._damping, self._friction = values["damping"], np.zeros_like(position)
        # Explicit damping plus an inertia of step × damping is implicit damping, as in MuJoCo.
        self._rotors = values["armature"] + timestep * self._damping
        self._armature = np.zeros_like(position)
        self._damp(np.zeros_like(position))
        self._has_failed = np.zeros(len(position), bool)
        self._is_stepped = ~self._has_failed
        self._drop_lanes(np.isfinite(position + velocity))
        angles, speeds = self._flat(position - self._reference), self._flat(velocity)
        for articulation, dofs in self._articulations:
            articulation.set_qpos(angles[dofs])
            articulation.set_qvel(speeds[dofs])
        self._state = position, velocity

    def _build(self, values: LaneValues, limits: Floats, timestep: float) -> None:
        """All is made anew, so that no contact or friction anchor survives a reset."""
        mechanism, builder = self.mechanism, self._builder
        masses: dict[int, list[dict[int, Mass]]] = {}
        colliders = cache(builder.colliders)
        for lanes in lanes_by_links(values):
            own = builder.masses(lane_inertials(mechanism, values, lanes[0]))
            masses |= dict.fromkeys(lanes, own)
        for lane in range(len(limits)):
            if mechanism.shapes or not lane:
                self._scenes.append(new_scene(mechanism, timestep))
            friction, radius = values["contact_friction"], values["contact_edge_radius"]
            restitution = rigid_restitution(mechanism, values, lane)
            # Every shape has the one material, and a pair takes the mean of its two.
            material = physx.PhysxMaterial(friction[lane, 0], friction[lane, 0], restitution)
            parts = masses[lane], limits[lane], colliders(radius[lane, 0]), material
            self._actors.append(builder.add(self._scenes[-1], *parts))

    def _find_parts(self) -> None:
        """Look up once what each step needs."""
        self._systems = [scene.physx_system for scene in self._scenes]
        self._order = np.array([j for actor in self._actors[0] for j in actor.joint_order()], int)
        self._places = np.argsort(self._order)
        first, bodies = 0, len(self.mechanism.bodies)
        for actors in self._actors:
            links = {index: link for actor in actors for index, link in actor.links.items()}
            self._joints.append([links[index].joint for index in range(len(self._order))])
            self._roots += [actor.links[-1] for actor in actors[:bodies]]
            for actor in actors:
                if count := len(actor.links) - 1:
                    self._articulations.append((actor.articulation, slice(first, first + count)))
                    first += count
        centers = [root.cmass_local_pose.p for root in self._roots]
        self._centers = np.reshape(centers, (len(self._actors), bodies, 3)).astype(float)

    def _damp(self, damping: Floats) -> None:
        armature = self._rotors + self._timestep * damping
        for lane, index in np.argwhere(armature != self._armature).tolist():
            self._joints[lane][index].armature = armature[lane, index, None]
        self._armature = armature

    def _place_bodies(self, bodies: Bodies) -> None:
        orientation = quaternions.normalised(bodies.pose[..., 3:])
        spin = quaternions.rotate(orientation, bodies.twist[..., 3:])
        swing = np.cross(spin, quaternions.rotate(orientation, self._centers))
        pose = np.concatenate([bodies.pose[..., :3], orientation], axis=2)
        states = pose, bodies.twist[..., :3] + swing, spin
        self._drop_lanes(np.isfinite(np.concatenate(states, axis=2)))
        for lane, body in np.ndindex(pose.shape[:2]):
            self._actors[lane][body].place(*(part[lane, body] for part in states))

    def _bodies(self) -> Bodies:
        parts: list[Any] = []
        for root in self._roots:
            pose = root.entity_pose
            parts += pose.p, pose.q, root.linear_velocity, root.angular_velocity
        state = np.concatenate(parts, dtype=np.float64).reshape(len(self._actors), -1, 13)
        axes = quaternions.to_matrix(state[..., 3:7])
        spin = state[..., 10:, None]
        # By matrices, as this runs at every step and NumPy's cross product is slow.
        swing = quaternions.cross_matrix(spin[..., 0]) @ (axes @ self._centers[..., None])
        twist = np.concatenate([state[..., 7:10, None] - swing, axes.mT @ spin], axis=2)[..., 0]
        twist[self._has_failed] = np.nan
        return Bodies(state[..., :7], twist)

    def _step(self, torque: Floats, friction: Floats) -> tuple[Floats, Floats]:
        if not self._articulations:
            self._simulate()
            return self._state
        position, velocity = self._state
        if self._chain.needs.external_torque:
            self._bias = self._passive_torque()
        self._set_friction(friction)
        spring = self._stiffness * (position - self._spring_rest)
        forces = self._flat(torque - self._damping * velocity - spring)
        self._drop_lanes(np.isfinite(forces))
        for articulation, dofs in self._articulations:
            articulation.set_qf(forces[dofs])
        with eased_limits(
            position - self._reference, self._limits, self._timestep, self._move_limits
        ):
            self._simulate()
        position = self._by_lane([own.get_qpos() for own, _ in self._articulations])
        velocity = self._by_lane([own.get_qvel() for own, _ in self._articulations])
        self._drop_lanes(np.abs(velocity) < DIVERGED_SPEED)
        velocity[self._has_failed] = np.nan
        self._state = position + self._reference, velocity
        return self._state

    def _drop_lanes(self, is_usable: Flags) -> None:
        """A scene that blew up is not stepped again, as collision detection cannot take a NaN."""
        if not is_usable.all():
            self._has_failed |= ~is_usable.reshape(len(self._actors), -1).all(axis=1)
            self.retire(self._has_failed)

    def _simulate(self) -> None:
        is_stepped = self._is_stepped.tolist()
        for lane, (_, pulls) in self._pulls.items():
            for link, force in pulls if is_stepped[lane] else ():
                link.add_force_torque(force, (0, 0, 0))
        for system in compress(self._systems, is_stepped if self.mechanism.shapes else [True]):
            system.step()

    def _move_limits(self, lane: int, joint: int, limits: Floats) -> None:
        self._joints[lane][joint].limits = limits[None]

    def _set_friction(self, budget: Floats) -> None:
        if (has_changed := budget != self._friction).any():
            joints = compress(chain.from_iterable(self._joints), has_changed.ravel().tolist())
            for joint, force in zip(joints, budget[has_changed].tolist(), strict=True):
                joint.set_drive_properties(0.0, _BRAKE_DAMPING, force)
            self._friction = budget.copy()

    def _external_torque(self, is_start: bool) -> Floats:
        if any(tree.body >= 0 and tree.joints for tree in self._trees):
            raise InputError(
                self.mechanism.source,
                "PhysX cannot give load-dependent friction its load on a free base",
                f"Use {option('sim', 'mujoco')}, or set those parameters to 0",
            )
        return self._passive_torque() if is_start else self._bias

    def _passive_torque(self) -> Floats:
        torque = -self._by_lane([own.compute_passive_force() for own, _ in self._articulations])
        for lane, (extra, _) in self._pulls.items():
            inertials, none = lane_inertials(self.mechanism, self._values, lane), np.zeros(3)
            loads = Loads(self.mechanism, self._state[0][lane, None], inertials)
            torque[lane] += loads.of_base_motion(extra, none, none)[0]
        return torque

    def _flat(self, by_lane: Floats) -> Any:
        """From (lanes, joints) to the coordinates of all the articulations in one row."""
        return by_lane.take(self._order, 1).astype(np.float32).ravel()

    def _by_lane(self, parts: list[Any]) -> Floats:
        return np.concatenate(parts, dtype=np.float64).reshape(len(self._actors), -1)[
            :, self._places
        ]
