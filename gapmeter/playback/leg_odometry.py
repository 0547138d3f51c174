"""A base's height and velocity, from the idea that its lowest points stand still on the ground."""

from collections.abc import Callable

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.start_state import start_states
from gapmeter.simulators.kinematics import in_body_frame, link_points
from gapmeter.simulators.model.mechanism import Mechanism

# In metres: a foot this near the lowest one counts as standing.
_STANCE_HEIGHT = 0.012
# Odometry is at its worst as the feet change, so a median is taken over about one such change.
_AROUND_SECONDS = np.linspace(-0.08, 0.08, 9)
_DIFFERENCE_SECONDS = 1e-4
_TIMES_AT_ONCE = 200


class Legs:
    """`attitude` gives the orientation and the angular velocity at some times."""

    def __init__(
        self,
        mechanism: Mechanism,
        joints: JointChannels,
        body: int,
        attitude: Callable[[Floats], tuple[Floats, Floats]],
    ) -> None:
        self._mechanism, self._joints, self._body, self._attitude = (
            mechanism,
            joints,
            body,
            attitude,
        )
        own = [s for s in mechanism.shapes if s.link >= 0 and mechanism.floaters[s.link] == body]
        corners = [shape.corners() for shape in own]
        counts = [len(points) for points in corners]
        self._points = np.vstack(corners)
        self._links = np.repeat([shape.link for shape in own], counts)
        self._padding = np.repeat([shape.padding for shape in own], counts)

    def height(self, times: Floats) -> Floats:
        parts = np.array_split(times, len(times) // _TIMES_AT_ONCE + 1)
        lowest = [(self._offsets(part)[..., 2] - self._padding).min(axis=1) for part in parts]
        heights: Floats = ground_height(self._mechanism) - np.concatenate(lowest)
        return heights

    def velocity(self, times: Floats, knows_yaw: bool) -> tuple[Floats, Floats]:
        """The horizontal velocity, and the yaw rate that the attitude lacks."""
        measured = [logged["position"].time for logged in self._joints if "position" in logged]
        first, last = (measured[0][0], measured[0][-1]) if measured else (-np.inf, np.inf)
        around = np.clip(times[:, None] + _AROUND_SECONDS, first, last).ravel()
        parts = np.array_split(around, len(around) // _TIMES_AT_ONCE + 1)
        raw = np.vstack([self._odometry(part, knows_yaw) for part in parts])
        smooth = np.median(raw.reshape(len(times), -1, 3), axis=1)
        return smooth[:, :2], smooth[:, 2:]

    def _odometry(self, times: Floats, knows_yaw: bool) -> Floats:
        offsets = self._offsets(times)
        speeds = (self._offsets(times, _DIFFERENCE_SECONDS) - offsets) / _DIFFERENCE_SECONDS
        heights = offsets[..., 2] - self._padding
        stands = (heights < heights.min(axis=1, keepdims=True) + _STANCE_HEIGHT)[..., None]
        shares = stands / stands.sum(axis=1, keepdims=True)
        centre, drift = ((shares * part[..., :2]).sum(axis=1) for part in (offsets, speeds))
        arms = offsets[..., :2] - centre[:, None]
        turning = (
            shares[..., 0] * (arms[..., 0] * speeds[..., 1] - arms[..., 1] * speeds[..., 0])
        ).sum(1)
        # One foot shows no yaw, hence the floor under the spread of the feet.
        yaw_rate = -turning / ((shares * arms**2).sum(axis=(1, 2)) + 1e-3) * (not knows_yaw)
        linear = -drift + yaw_rate[:, None] * centre[:, ::-1] * [1, -1]
        return np.column_stack([linear, yaw_rate])

    def _offsets(self, times: Floats, ahead: float = 0.0) -> Floats:
        """(times, points, 3) from the base, along the world's axes."""
        mechanism = self._mechanism
        position, velocity = start_states(mechanism, self._joints, times)
        moved = link_points(mechanism, self._links, self._points, position + ahead * velocity)
        orientation, angular = self._attitude(times)
        turned = quaternions.multiply(
            orientation, quaternions.from_rotation_vector(ahead * angular)
        )
        offsets: Floats = (
            in_body_frame(mechanism, self._body, moved) @ quaternions.to_matrix(turned).mT
        )
        return offsets


def ground_height(mechanism: Mechanism) -> float:
    """The top of the scene's widest shape."""
    scene = [shape for shape in mechanism.shapes if shape.link < 0]
    if not scene:
        return 0.0
    ground = max(scene, key=lambda s: np.inf if s.kind == "plane" else np.ptp(s.corners()[:, :2]))
    return float(ground.corners()[:, 2].max() + ground.padding)


def reach(mechanism: Mechanism, body: int) -> float:
    """The radius about a floating body's origin that holds its shapes at the reference pose."""
    own = [s for s in mechanism.shapes if s.link >= 0 and mechanism.floaters[s.link] == body]
    distances = (
        np.linalg.norm(in_body_frame(mechanism, body, shape.corners()), axis=1).max()
        + shape.padding
        for shape in own
    )
    return float(max(distances, default=0.0))
