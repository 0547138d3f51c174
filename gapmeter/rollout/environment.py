"""What chance and the conditions do to a batch of trials: the start, gravity and noisy senses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.core.quaternions import cross_matrix
from gapmeter.playback.leg_odometry import ground_height
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import COMMAND, NOISY, SETTING, unstated_setting
from gapmeter.rollout.policy import Senses
from gapmeter.rollout.sampling import Drawn, stream
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.kinematics import link_points
from gapmeter.simulators.model.mechanism import Mechanism

_PUSH_SECONDS = 0.1
_NOISE_ROWS = 100
_UNMOVED = np.array([0.0, 0, 0, 1, 0, 0, 0])


class World:
    """On a slope the ground stays level and gravity leans. A push is a pulse of gravity."""

    def __init__(
        self, mechanism: Mechanism, mounted: BoundPolicy, lanes: Sequence[Drawn], seed: int
    ) -> None:
        self._mechanism, self._mounted, self._lanes, self._seed = mechanism, mounted, lanes, seed
        names = {name for lane in lanes for name in lane.named}
        self.named = {
            name: np.array([lane.named.get(name, unstated_setting(name)) for lane in lanes])
            for name in names
        }
        lean = quaternions.from_euler(self.named["slope"][:, None] * [0, 1, 0])
        self._gravity = quaternions.rotate(lean, np.array(mechanism.gravity))
        strength = np.linalg.norm(mechanism.gravity)
        self._down = (
            self._gravity / strength if strength else quaternions.rotate(lean, quaternions.DOWN)
        )
        self._pushes: dict[int, Floats] = {}
        self._was_pushed = False
        widths = [len(mounted.joints)] * 2 + [3] * 3
        sizes = np.column_stack([self.named[f"noise.{name}"] for name in NOISY])
        self._noise_sizes = np.repeat(sizes * self.named["noise.scale"][:, None], widths, axis=1)
        self._noise_streams = self._streams("noise")
        self._parts = [
            slice(end - n, end) for end, n in zip(np.cumsum(widths), widths, strict=True)
        ]
        self._to_imu = _imu_map(mounted)
        self._command = np.column_stack([self.named[name] for name in COMMAND])
        self._settings = {
            n[len(SETTING) :]: v for n, v in self.named.items() if n.startswith(SETTING)
        }
        self._numbers = np.array([lane.number for lane in lanes])
        self._memory: dict[str, Any] = {}

    def start(self) -> tuple[Floats, Bodies]:
        """The joints' positions, and the floating bodies."""
        mechanism, named, joints = self._mechanism, self.named, len(self._mounted.pose)
        chance = np.array([own.uniform(-1, 1, 6 + joints) for own in self._streams("start")])
        position = self._mounted.pose + named["start.position"][:, None] * chance[:, 6:]
        limits = np.array([joint.limits or (-np.inf, np.inf) for joint in mechanism.joints])
        position = np.clip(position, limits[:, 0], limits[:, 1])
        links = [mechanism.links[link] for link in mechanism.bodies.values()]
        rest = np.array([[*own.position, *quaternions.from_matrix(own.rotation)] for own in links])
        pose = np.tile(rest.reshape(-1, 7), (len(position), 1, 1))
        twist = np.zeros((*pose.shape[:2], 6))
        if "base" in mechanism.bodies:
            stated = named["start.height"]
            height = np.where(np.isnan(stated), _standing_height(mechanism, position), stated)
            pose[:, 0, :3] = np.column_stack([named["start.x"], named["start.y"], height])
            yaw = quaternions.from_euler(named["start.yaw"][:, None] * [0, 0, 1])
            pose[:, 0, 3:] = quaternions.multiply(yaw, pose[:, 0, 3:])
            twist[:, 0] = named["start.velocity"][:, None] * chance[:, :6]
        return position, Bodies(pose, twist)

    def new_gravity(self, step: int) -> Floats | None:
        """During this step of the policy, if it is not what the engine already has."""
        is_leaning = step == 0 and self.named["slope"].any()
        if not self.named["push"].any():
            return self._gravity if is_leaning else None
        rate = self._mounted.policy.rate
        length = max(round(_PUSH_SECONDS * rate), 1)
        interval = np.maximum(np.rint(self.named["push_interval"] * rate), length).astype(int)
        count, into = np.divmod(step, interval)
        pushed = np.flatnonzero((count > 0) & (into < length) & (self.named["push"] > 0))
        gravity, was_pushed, self._was_pushed = (
            self._gravity.copy(),
            self._was_pushed,
            len(pushed) > 0,
        )
        for lane in pushed.tolist():
            if into[lane] == 0:
                chance = stream(self._seed, self._lanes[lane].number, f"push {count[lane]}")
                angle = chance.uniform(0, 2 * np.pi)
                self._pushes[lane] = np.array([np.cos(angle), np.sin(angle), 0])
            gravity[lane] += self._pushes[lane] * self.named["push"][lane] * rate / length
        return gravity if len(pushed) or was_pushed or is_leaning else None

    def senses(self, step: int, position: Floats, velocity: Floats, bodies: Bodies) -> Senses:
        lanes, joints = len(position), self._mounted.joints
        if "base" in self._mechanism.bodies:
            pose, twist = bodies.pose[:, 0].copy(), bodies.twist[:, 0]
        else:
            pose, twist = np.tile(_UNMOVED, (lanes, 1)), np.zeros((lanes, 6))
        in_world = np.stack([twist[:, :3], self._down], axis=1)
        in_base = (in_world @ quaternions.to_matrix(pose[:, 3:])).reshape(lanes, 6)
        imu = np.concatenate([in_base, twist[:, 3:]], axis=1) @ self._to_imu
        sensed = np.concatenate([position[:, joints], velocity[:, joints], imu], axis=1)
        if step % _NOISE_ROWS == 0:
            shape = _NOISE_ROWS, sensed.shape[1]
            chance = np.stack([own.uniform(-1, 1, shape) for own in self._noise_streams], axis=1)
            self._noise = chance * self._noise_sizes
        sensed += self._noise[step % _NOISE_ROWS]
        parts: dict[str, Any] = {
            name: sensed[:, part] for name, part in zip(NOISY, self._parts, strict=True)
        }
        # Copies, as a policy may scale them in place.
        return Senses(
            step / self._mounted.policy.rate,
            pose=pose,
            command=self._command.copy(),
            settings={name: values.copy() for name, values in self._settings.items()},
            trial=self._numbers.copy(),
            memory=self._memory,
            **parts,
        )

    def _streams(self, name: str) -> list[np.random.Generator]:
        return [stream(self._seed, lane.number, name) for lane in self._lanes]


def _imu_map(mounted: BoundPolicy) -> Floats:
    """From the base's velocity, down and spin in its own frame to the IMU's senses."""
    axes, zero = mounted.imu_axes, np.zeros((3, 3))
    swing = cross_matrix(mounted.imu_offset) @ axes
    return np.block([[axes, zero, zero], [zero, zero, axes], [swing, axes, zero]])


def _standing_height(mechanism: Mechanism, position: Floats) -> Floats:
    """At which the robot's lowest point touches the ground."""
    base = mechanism.links[mechanism.bodies["base"]]
    own = [s for s in mechanism.shapes if s.link >= 0 and mechanism.floaters[s.link] == 0]
    if not own:
        return np.full(len(position), base.position[2])
    corners = [shape.corners() for shape in own]
    counts = [len(points) for points in corners]
    links = np.repeat([shape.link for shape in own], counts)
    heights = link_points(mechanism, links, np.vstack(corners), position)[..., 2]
    lowest: Floats = (heights - np.repeat([shape.padding for shape in own], counts)).min(axis=1)
    return ground_height(mechanism) - lowest + float(base.position[2])
