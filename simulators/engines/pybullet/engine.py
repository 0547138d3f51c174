"""PyBullet, with one physics client a lane. It holds the GIL, so cores come from processes."""

from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import pybullet

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.engine import JOINT_STOPS, Bodies, Loaded
from gapmeter.simulators.engines.pybullet.frames import InertialFrames
from gapmeter.simulators.engines.pybullet.trees import BodyModels, body_models, split_trees
from gapmeter.simulators.engines.pybullet.world import MAX_FRICTION, World
from gapmeter.simulators.engines.quiet import silenced
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.mechanism import CONTACTS, FREE_BODIES, Mechanism
from gapmeter.simulators.model.rounding import CORNERS_ONLY, moving_boxes, rounded
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.stops import joint_stops
from gapmeter.simulators.simulator import Simulator

_BODY_KINDS = [*(key for key, kind in KINDS.items() if kind.owner == "link"), "contact_edge_radius"]
_WORLD_KINDS = [key for key, kind in KINDS.items() if kind.owner in ("contact", "engine")]
_MAX_CACHED_MODELS = 128
_MIN_ROTOR = 1e-9


class PybulletSimulator(Simulator):
    name = "pybullet"
    max_lanes = 8  # A client takes about 30 MB.
    seconds_per_joint_step = 7e-6
    has_implicit_kd = True
    contact_parameters = ("friction", "stiffness", "damping", "edge_radius")

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        super().__init__(mechanism, motor)
        self._clients: list[int] = []
        self._trees = split_trees(mechanism)
        self._cached_models: dict[bytes, BodyModels] = {}
        self._by_tree = np.array([joint for tree in self._trees for joint in tree.joints], int)
        self._by_joint = np.argsort(self._by_tree)
        self._reference = mechanism.reference_pose
        self._stiffness, self._spring_rest = mechanism.springs

    def supports(self, feature: str) -> bool:
        return feature in (FREE_BODIES, CONTACTS, JOINT_STOPS)

    def approximations(self, values: LaneValues) -> list[str]:
        notes, kinds = [], {shape.kind for shape in self.mechanism.shapes}
        if "hull" in kinds:
            notes.append("PyBullet rounds the edges of meshes to a radius of 1 mm")
        if values["contact_edge_radius"].any() and moving_boxes(self.mechanism):
            notes.append(f"PyBullet {CORNERS_ONLY}")
        is_sprung = np.isfinite(values["contact_stiffness"]).any()
        if is_sprung and (kinds & {"hull", "cylinder"} or kinds >= {"box", "plane"}):
            notes.append(
                "PyBullet finds a flat face's contact points one at a time, "
                "so the face may rest on fewer springs than it has corners"
            )
        if self.mechanism.shapes and (values["contact_friction"] > MAX_FRICTION).any():
            notes.append(f"PyBullet caps contact friction at {MAX_FRICTION:g}")
        return notes

    def set_gravity(self, gravity: Floats) -> None:
        for client, own in zip(self._clients, gravity.tolist(), strict=False):
            pybullet.setGravity(*own, physicsClientId=client)

    def retire(self, lanes: Flags) -> None:
        for world, is_retired in zip(self._worlds, lanes, strict=True):
            world.is_frozen = bool(is_retired)

    def loaded(self) -> Loaded:
        loaded = self._worlds[0].loaded()
        return loaded._replace(armature=loaded.armature - self._timestep * self._damping[0])

    def close(self) -> None:
        while self._clients:
            pybullet.disconnect(self._clients.pop())

    def _start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        while len(self._clients) < len(position):
            self._clients.append(pybullet.connect(pybullet.DIRECT))
        # Explicit damping plus an inertia of step × damping is implicit damping, as in MuJoCo.
        rotors = values["armature"] + timestep * values["damping"]
        # An implicit kd needs a flywheel to add to.
        rotors = self._rotors = np.maximum(rotors, _MIN_ROTOR * values["implicit_kd"])
        self._worlds, centers = [], []
        for lane, client in enumerate(self._clients[: len(position)]):
            models = self._body_models(values, lane)
            own = {kind: float(values[kind][lane, 0]) for kind in _WORLD_KINDS}
            world = World(client, self.mechanism, self._trees, models, own, rotors[lane], timestep)
            world.place_joints(position[lane] - self._reference, velocity[lane])
            self._worlds.append(world)
            centers.append([root.center for root in models.roots])
        if self.mechanism.bodies:
            at_reference = self._body_states()
            at_reference[..., :3] = centers
            self._frames = InertialFrames(self.mechanism, at_reference)
            self._set_body_states(at_reference)
        self._damping, self._following = (
            values["damping"],
            np.argwhere(values["following"]).tolist(),
        )
        self._friction = np.zeros_like(position)
        self._state = self._previous_state = position, velocity

    def _step(self, torque: Floats, friction: Floats) -> tuple[Floats, Floats]:
        if not self.mechanism.joints:
            for client in self._clients[: len(self._worlds)]:
                pybullet.stepSimulation(client)
            return self._state
        if (friction != self._friction).any():
            self._friction = friction.copy()
            for world, budget in zip(self._worlds, friction, strict=True):
                world.geared.set_friction(budget)
        position, velocity = self._previous_state = self._state
        total = torque - self._damping * velocity - self._stiffness * (position - self._spring_rest)
        for lane, joint in self._following:  # On the link alone, it would pass the speed limit.
            self._worlds[lane].geared.push_wheel(joint, total[lane, joint])
            total[lane, joint] = 0
        steps = zip(self._worlds, total.take(self._by_tree, 1).tolist(), strict=True)
        states = np.array([world.step(torques) for world, torques in steps]).take(self._by_joint, 2)
        self._state = states[:, 0] + self._reference, states[:, 1]
        return self._state

    def _damp(self, damping: Floats) -> None:
        rotors = self._rotors + self._timestep * damping
        for world, inertia in zip(self._worlds, rotors, strict=True):
            world.geared.set_rotors(inertia)

    def _place_bodies(self, bodies: Bodies) -> None:
        self._set_body_states(self._frames.states(bodies))

    def _bodies(self) -> Bodies:
        return self._frames.bodies(self._body_states())

    def _external_torque(self, is_start: bool) -> Floats:
        if any(tree.floater >= 0 and tree.joints for tree in self._trees):
            raise InputError(
                self.mechanism.source,
                "PyBullet cannot give load-dependent friction its load on a free base",
                f"Use {option('sim', 'mujoco')}, or set those parameters to 0",
            )
        position, velocity = self._previous_state
        states = zip(self._worlds, position - self._reference, velocity, strict=True)
        return -np.array([world.bias(*state) for world, *state in states])

    def _quiet(self) -> AbstractContextManager[object]:
        return silenced()

    def _body_models(self, values: LaneValues, lane: int) -> BodyModels:
        stops = joint_stops(values)[lane]
        key = b"".join([stops.tobytes(), *(values[k][lane].tobytes() for k in _BODY_KINDS)])
        if key not in self._cached_models:
            if len(self._cached_models) >= _MAX_CACHED_MODELS:
                self._cached_models.clear()
            inertials = lane_inertials(self.mechanism, values, lane)
            radius = values["contact_edge_radius"][lane, 0]
            trees = [
                replace(t, shapes=rounded(self.mechanism, t.shapes, radius)) for t in self._trees
            ]
            self._cached_models[key] = body_models(self.mechanism, trees, inertials, stops)
        return self._cached_models[key]

    def _body_states(self) -> Floats:
        states = np.array([world.body_states() for world in self._worlds])
        return states.reshape(len(states), -1, 13)

    def _set_body_states(self, states: Floats) -> None:
        for world, own in zip(self._worlds, states, strict=True):
            world.place_bodies(own)
