"""The environment of a batch of trials: initial states, slopes, pushes and sensor noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import cross_matrix
from gapmeter.playback.body_start import ground_height, relief
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import COMMAND, NOISY_SENSORS, OBJECT, SETTING, default_setting
from gapmeter.rollout.policy import Senses
from gapmeter.rollout.sampling import Sample, stream
from gapmeter.rollout.terrain import Terrain
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.kinematics import from_the_base, robot_shapes, shape_corners
from gapmeter.simulators.model.mechanism import Mechanism

_PUSH_SECONDS = 0.1
_NOISE_ROWS = 100
UNMOVED = np.array([0.0, 0, 0, 1, 0, 0, 0])


class Environment:
    """On a slope the ground stays level and gravity tilts. A push is a pulse of gravity."""

    def __init__(
        self, mechanism: Mechanism, bound: BoundPolicy, lanes: Sequence[Sample], seed: int
    ) -> None:
        self._mechanism, self._bound, self._lanes, self._seed = mechanism, bound, lanes, seed
        names = {name for lane in lanes for name in lane.values}
        self.values = {
            name: np.array([lane.values.get(name, default_setting(name)) for lane in lanes], float)
            for name in names
        }
        tilt = quaternions.from_euler(self.values["slope"][:, None] * [0, 1, 0])
        self._gravity = quaternions.rotate(tilt, np.array(mechanism.gravity))
        strength = np.linalg.norm(mechanism.gravity)
        self._down = (
            self._gravity / strength if strength else quaternions.rotate(tilt, quaternions.DOWN)
        )
        self._pushes: dict[int, Floats] = {}
        self._was_pushed = False
        widths = [len(bound.joints)] * 2 + [3] * 3
        sizes = np.column_stack([self.values[f"noise.{name}"] for name in NOISY_SENSORS])
        self._noise_sizes = np.repeat(sizes * self.values["noise.scale"][:, None], widths, axis=1)
        self._noise_streams, self._noise_block = self._streams("noise"), -1
        self._parts = [
            slice(end - n, end) for end, n in zip(np.cumsum(widths), widths, strict=True)
        ]
        self._to_imu = _imu_map(bound)
        self.terrain = Terrain(mechanism)
        self.command = np.column_stack([self.values[name] for name in COMMAND])
        self._settings = {
            n[len(SETTING) :]: v for n, v in self.values.items() if n.startswith(SETTING)
        }
        self._numbers = np.array([lane.number for lane in lanes])
        self._memory: dict[str, Any] = {}

    def start(self) -> tuple[Floats, Bodies]:
        """The initial joint positions and floating bodies."""
        mechanism, values, joints = self._mechanism, self.values, len(self._bound.pose)
        uniform = np.array([own.uniform(-1, 1, 6 + joints) for own in self._streams("start")])
        position = self._bound.pose + values["start.position"][:, None] * uniform[:, 6:]
        vectors = np.array([own.vector for own in self._lanes])
        position = self._bound.inside_stops(position, vectors)
        links = [mechanism.links[link] for link in mechanism.bodies.values()]
        rest = np.array([[*own.position, *quaternions.from_matrix(own.rotation)] for own in links])
        pose = np.tile(rest.reshape(-1, 7), (len(position), 1, 1))
        twist = np.zeros((*pose.shape[:2], 6))
        objects = pose[:, "base" in mechanism.bodies :]
        x, y, turn = (values[name][:, None, None] for name in OBJECT)
        objects[..., :2] += np.concatenate([x, y], axis=-1)
        turned = quaternions.from_euler(turn * [0, 0, 1])
        objects[..., 3:] = quaternions.multiply(turned, objects[..., 3:])
        if "base" in mechanism.bodies:
            pose[:, 0, :2] = np.column_stack([values["start.x"], values["start.y"]])
            yaw = quaternions.from_euler(values["start.yaw"][:, None] * [0, 0, 1])
            pose[:, 0, 3:] = quaternions.multiply(yaw, pose[:, 0, 3:])
            stated, true = values["start.height"], position - vectors[:, self._bound.offsets]
            standing = _standing_height(mechanism, true, pose)
            pose[:, 0, 2] = np.where(np.isnan(stated), standing, stated)
            twist[:, 0] = values["start.velocity"][:, None] * uniform[:, :6]
        return position, Bodies(pose, twist)

    def new_gravity(self, step: int) -> Floats | None:
        """The gravity during this policy step, or None if the engine has it already."""
        is_tilted = step == 0 and self.values["slope"].any()
        if not self.values["push"].any():
            return self._gravity if is_tilted else None
        rate = self._bound.policy.rate
        length = max(round(_PUSH_SECONDS * rate), 1)
        interval = np.maximum(np.rint(self.values["push_interval"] * rate), length).astype(int)
        count, into = np.divmod(step, interval)
        pushed = np.flatnonzero((count > 0) & (into < length) & (self.values["push"] > 0))
        gravity, was_pushed = self._gravity.copy(), self._was_pushed
        self._was_pushed = len(pushed) > 0
        for lane in pushed.tolist():
            if into[lane] == 0:
                random = stream(self._seed, self._lanes[lane].number, f"push {count[lane]}")
                angle = random.uniform(0, 2 * np.pi)
                self._pushes[lane] = np.array([np.cos(angle), np.sin(angle), 0])
            gravity[lane] += self._pushes[lane] * self.values["push"][lane] * rate / length
        return gravity if len(pushed) or was_pushed or is_tilted else None

    def senses(self, step: int, position: Floats, velocity: Floats, bodies: Bodies) -> Senses:
        lanes, joints = len(position), self._bound.joints
        if "base" in self._mechanism.bodies:
            pose, twist = bodies.pose[:, 0].copy(), bodies.twist[:, 0]
        else:
            pose, twist = np.tile(UNMOVED, (lanes, 1)), np.zeros((lanes, 6))
        in_world = np.stack([twist[:, :3], self._down], axis=1)
        in_base = (in_world @ quaternions.to_matrix(pose[:, 3:])).reshape(lanes, 6)
        imu = np.concatenate([in_base, twist[:, 3:]], axis=1) @ self._to_imu
        sensed = np.concatenate([position[:, joints], velocity[:, joints], imu], axis=1)
        if step // _NOISE_ROWS != self._noise_block:
            self._noise_block, shape = step // _NOISE_ROWS, (_NOISE_ROWS, sensed.shape[1])
            uniform = np.stack([own.uniform(-1, 1, shape) for own in self._noise_streams], axis=1)
            self._noise = uniform * self._noise_sizes
        sensed += self._noise[step % _NOISE_ROWS]
        parts: dict[str, Any] = {
            name: sensed[:, part] for name, part in zip(NOISY_SENSORS, self._parts, strict=True)
        }
        # Copies, as a policy may scale them in place.
        return Senses(
            step / self._bound.policy.rate,
            pose=pose,
            command=self.command.copy(),
            terrain=self.terrain,
            settings={name: values.copy() for name, values in self._settings.items()},
            trial=self._numbers.copy(),
            memory=self._memory,
            **parts,
        )

    def _streams(self, name: str) -> list[np.random.Generator]:
        return [stream(self._seed, lane.number, name) for lane in self._lanes]


def _imu_map(bound: BoundPolicy) -> Floats:
    """The matrix from the base's velocity, gravity and spin in its frame to the IMU's readings."""
    axes, zero = bound.imu_axes, np.zeros((3, 3))
    swing = cross_matrix(bound.imu_offset) @ axes
    return np.block([[axes, zero, zero], [zero, zero, axes], [swing, axes, zero]])


def _standing_height(mechanism: Mechanism, position: Floats, pose: Floats) -> Floats:
    """The height of the base at which the robot touches the ground, or what stands on that."""
    nominal = float(mechanism.links[mechanism.bodies["base"]].position[2])
    if not robot_shapes(mechanism):
        return np.full(len(position), nominal)
    corners, radii = shape_corners(mechanism, position)
    placed = from_the_base(mechanism, pose[:, 0, 3:], corners) + pose[:, :1, :3]
    ground = ground_height(mechanism) + relief(mechanism, placed)
    roof = ground_height(mechanism) + mechanism.reach  # What begins higher is overhead.
    ground = np.maximum(ground, Terrain(mechanism).heights(placed[..., :2], under=roof))
    lift: Floats = (ground - corners[..., 2] + radii).max(axis=1)
    return nominal + lift
