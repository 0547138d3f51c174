"""The state from which a floating body starts, from the log alone. See docs/guides/contact.md."""

from dataclasses import replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.playback.body_log import BodyLog
from gapmeter.playback.flight import flight_notes, shows_flight, vertical_motion
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.start_state import estimate_velocity, has_usable_velocity, start_states
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION, Channel
from gapmeter.simulators.kinematics import in_body_frame, robot_shapes, shape_corners
from gapmeter.simulators.model.height_field import height_fields, surface_height
from gapmeter.simulators.model.mechanism import Mechanism

# In metres: a foot this near the lowest one counts as standing.
_STANCE_HEIGHT = 0.012
# Odometry is at its worst as the feet change, so a median is taken over about one such change.
_AROUND_SECONDS = np.linspace(-0.08, 0.08, 5)
_DIFFERENCE_SECONDS = 1e-4
_TIMES_AT_ONCE = 200
_ROWS_BEFORE, _MIN_ROWS = 3, 4


def body_states(
    mechanism: Mechanism,
    joints: JointChannels,
    bodies: list[BodyLog],
    times: Floats,
    is_hung: bool = False,
) -> tuple[Floats, Floats]:
    """Poses (times, bodies, 7) and twists (times, bodies, 6)."""
    states = np.zeros((len(times), len(bodies), 13))
    for place, log in enumerate(bodies):
        states[:, place] = _Body(mechanism, joints, log).state(times, is_hung)
    return states[..., :7], states[..., 7:]


def is_state_logged(joints: JointChannels, base: BodyLog) -> bool:
    """Whether a log has all that a walking robot starts from."""
    has_joints = all("position" in own and has_usable_velocity(own) for own in joints)
    return has_joints and base.channels.keys() >= {"z", LINEAR[0], ANGULAR[0]}


def start_notes(mechanism: Mechanism, bodies: list[BodyLog], in_windows: bool) -> list[str]:
    notes = []
    for log in bodies:
        has, on_legs = log.channels.keys(), _stands_on_legs(mechanism, log)
        guesses = []
        if not len(log.time):
            guesses.append("its orientation is the model's, and is not scored")
        elif log.is_tilt_only:
            guesses.append("only its tilt is known and scored")
        if "z" not in has:
            guesses.append(
                "its height is from its lowest point" if on_legs else "its height is the model's"
            )
        if LINEAR[0] not in has:
            source = "its positions" if "x" in has else "the legs in stance" if on_legs else ""
            guesses.append(
                f"its velocity is estimated from {source}" if source else "it starts at rest"
            )
        if ANGULAR[0] not in has and len(log.time):
            guesses.append("its spin is estimated from its orientations")
        if guesses and on_legs and in_windows:
            guesses = guesses[: not len(log.time) or log.is_tilt_only]
            guesses.append("each window's start is found by simulating up to it")
        if guesses:
            notes.append(f"the log lacks some of the state of {log.name}: {'; '.join(guesses)}")
        if on_legs and "z" not in has:
            notes += flight_notes(mechanism, log)
    return notes


def _stands_on_legs(mechanism: Mechanism, log: BodyLog) -> bool:
    """A passive body that was not recorded stays where the model has it."""
    return log.name == "base" and bool(robot_shapes(mechanism))


class _Body:
    """What the log lacks of a base comes from its legs: its lowest points stand still."""

    def __init__(self, mechanism: Mechanism, joints: JointChannels, log: BodyLog) -> None:
        self._mechanism, self._joints, self._log = mechanism, joints, log
        self._link = mechanism.links[mechanism.bodies[log.name]]
        measured = [logged["position"].time for logged in joints if "position" in logged]
        self._span = (measured[0][0], measured[0][-1]) if measured else (-np.inf, np.inf)

    def state(self, times: Floats, is_hung: bool) -> Floats:
        log, has = self._log, self._log.channels
        position, linear = np.tile(self._link.position, (len(times), 1)), np.zeros((len(times), 3))
        for axis, name in enumerate(POSITION):
            if name in has:
                position[:, axis] = has[name].at(times)
                linear[:, axis] = estimate_velocity(has[name], times)
        orientation, angular = self._attitude(times)
        is_complete = "z" in has and ("x" in has or LINEAR[0] in has)
        if _stands_on_legs(self._mechanism, log) and not (is_complete or is_hung):
            if "z" not in has and shows_flight(self._mechanism, log):
                position[:, 2], linear[:, 2] = vertical_motion(
                    self._mechanism, log, times, self._span, self._on_lowest
                )
            elif "z" not in has:
                position[:, 2] = self._on_lowest(times)[0]
            if "x" not in has:
                linear[:, :2], yaw_rate = self._velocity(times)
                down = quaternions.rotate(quaternions.inverse(orientation), quaternions.DOWN)
                angular -= down * yaw_rate
        if LINEAR[0] in has:
            linear = np.column_stack([has[name].at(times) for name in LINEAR])
        return np.hstack([position, orientation, linear, angular])

    def _attitude(self, times: Floats) -> tuple[Floats, Floats]:
        """The orientation and the angular velocity."""
        log, angular = self._log, np.zeros((len(times), 3))
        orientation = np.tile(quaternions.from_matrix(self._link.rotation), (len(times), 1))
        if len(log.time):
            orientation = log.orientation_at(times)
            rates = [estimate_velocity(Channel(log.time, q), times) for q in log.orientation.T]
            angular = _angular_velocity(orientation, np.column_stack(rates))
        if ANGULAR[0] in log.channels:
            angular = np.column_stack([log.channels[name].at(times) for name in ANGULAR])
        return orientation, angular

    def _on_lowest(self, times: Floats) -> tuple[Floats, Ints]:
        """The height with the lowest corner on the ground, and which corner that is."""
        parts = np.array_split(times, len(times) // _TIMES_AT_ONCE + 1)
        heights = (self._offsets(part)[1] for part in parts)
        lowest, corners = zip(
            *((own.min(axis=1), own.argmin(axis=1)) for own in heights), strict=True
        )
        return ground_height(self._mechanism) - np.concatenate(lowest), np.concatenate(corners)

    def _velocity(self, times: Floats) -> tuple[Floats, Floats]:
        """The horizontal velocity, and the yaw rate that the attitude lacks."""
        around = np.clip(times[:, None] + _AROUND_SECONDS, *self._span).ravel()
        parts = np.array_split(around, len(around) // _TIMES_AT_ONCE + 1)
        raw = np.vstack([self._odometry(part) for part in parts])
        smooth = np.median(raw.reshape(len(times), -1, 3), axis=1)
        return smooth[:, :2], smooth[:, 2:]

    def _odometry(self, times: Floats) -> Floats:
        log, (offsets, heights) = self._log, self._offsets(times)
        knows_yaw = ANGULAR[0] in log.channels or (len(log.time) > 0 and not log.is_tilt_only)
        speeds = (self._offsets(times, _DIFFERENCE_SECONDS)[0] - offsets) / _DIFFERENCE_SECONDS
        stands = (heights < heights.min(axis=1, keepdims=True) + _STANCE_HEIGHT)[..., None]
        shares = stands / stands.sum(axis=1, keepdims=True)
        centre, drift = ((shares * part[..., :2]).sum(axis=1) for part in (offsets, speeds))
        arms = offsets[..., :2] - centre[:, None]
        moments = arms[..., 0] * speeds[..., 1] - arms[..., 1] * speeds[..., 0]
        turning = (shares[..., 0] * moments).sum(axis=1)
        # One foot shows no yaw, hence the floor under the spread of the feet.
        yaw_rate = -turning / ((shares * arms**2).sum(axis=(1, 2)) + 1e-3) * (not knows_yaw)
        linear = -drift + yaw_rate[:, None] * centre[:, ::-1] * [1, -1]
        return np.column_stack([linear, yaw_rate])

    def _offsets(self, times: Floats, ahead: float = 0.0) -> tuple[Floats, Floats]:
        """(times, corners, 3) from the base along the world's axes, and each underside's height."""
        position, velocity = start_states(self._mechanism, self._joints, times)
        moved, padding = shape_corners(self._mechanism, position + ahead * velocity)
        orientation, angular = self._attitude(times)
        turn = quaternions.from_rotation_vector(ahead * angular)
        rotation = quaternions.to_matrix(quaternions.multiply(orientation, turn))
        offsets = in_body_frame(self._mechanism, 0, moved) @ rotation.mT
        return offsets, offsets[..., 2] - padding


def ground_height(mechanism: Mechanism) -> float:
    """The top of the scene's widest shape. Height fields add their `relief` to it."""
    scene = [shape for shape in mechanism.shapes if shape.link < 0 and shape.heights is None]
    if not scene:
        return 0.0
    ground = max(scene, key=lambda s: np.inf if s.kind == "plane" else np.ptp(s.corners()[:, :2]))
    return float(ground.corners()[:, 2].max() + ground.padding)


def relief(mechanism: Mechanism, points: Floats) -> Floats:
    """How far the ground under points in the world (…, 3) is above `ground_height`."""
    if not (fields := height_fields(mechanism)):
        return np.zeros(points.shape[:-1])
    rise = np.max([surface_height(own, points) for own in fields], axis=0) - ground_height(
        mechanism
    )
    has_plane = any(shape.kind == "plane" for shape in mechanism.shapes)
    return np.where(rise > (0 if has_plane else -np.inf), rise, 0)


def _reach(mechanism: Mechanism) -> float:
    """The radius about the first body's origin that holds its shapes at the reference pose."""
    distances = (
        np.linalg.norm(in_body_frame(mechanism, 0, shape.corners()), axis=1).max() + shape.padding
        for shape in mechanism.shapes
        if shape.link >= 0 and mechanism.floaters[shape.link] == 0
    )
    return float(max(distances, default=0.0))


def before_impact(
    mechanism: Mechanism, bodies: list[BodyLog], lag: float, run: str
) -> tuple[float, BodyLog]:
    """The stamp just before a thrown body lands, and its log with the flight's velocity there.

    A tracker's velocity at one row is noisy, and an impact amplifies that. The flight itself
    teaches nothing of contact.
    """
    if not bodies or not bodies[0].channels.keys() >= {*POSITION, "qw"}:
        cure = 'Record its position and quaternion, or take start = "impact" out of robot.toml'
        raise InputError(run, "holds no pose of a thrown body", cure)
    log = bodies[0]
    time = log.time
    path = np.column_stack([log.channels[n].at(time) for n in POSITION])
    is_near_ground = path[:, 2] - relief(mechanism, path) <= ground_height(mechanism) + _reach(
        mechanism
    )
    row = max(int(is_near_ground.argmax()) - _ROWS_BEFORE, 0)
    if row < _MIN_ROWS:
        return float(time[row]), log
    elapsed, gravity = time[:row] - time[0], np.array(mechanism.gravity)
    level = path[:row] - np.outer(elapsed**2 / 2, gravity)
    linear = np.polyfit(elapsed, level, 1)[0] + gravity * (time[row] - time[0]) * (1 - lag / row)
    turns = quaternions.rotation_between(log.orientation[:row], log.orientation[1 : row + 1])
    angular = turns.sum(axis=0) / (time[row] - time[0])
    spin = _angular_velocity(log.orientation, np.gradient(log.orientation, time, axis=0))
    channels, rates = dict(log.channels), np.hstack([np.gradient(path, time, axis=0), spin])
    for name, value, rate in zip((*LINEAR, *ANGULAR), (*linear, *angular), rates.T, strict=True):
        values = channels[name].at(time) if name in channels else rate
        values[row] = value
        channels[name] = Channel(time, values)
    return float(time[row]), replace(log, channels=channels)


def _angular_velocity(orientation: Floats, rates: Floats) -> Floats:
    """In the body frame, from quaternions and their rates of change."""
    return 2 * quaternions.multiply(quaternions.inverse(orientation), rates)[:, 1:]
