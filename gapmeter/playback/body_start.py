"""The state from which a floating body starts, from the log alone. See docs/guides/contact.md."""

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.playback.body_log import BodyLog, angular_velocity
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.leg_odometry import Legs
from gapmeter.playback.start_state import estimate_velocity
from gapmeter.recordings.recording import ANGULAR, LINEAR, POSITION, Channel
from gapmeter.simulators.model.mechanism import Mechanism


def body_states(
    mechanism: Mechanism, joints: JointChannels, bodies: list[BodyLog], times: Floats
) -> tuple[Floats, Floats]:
    """Poses (times, bodies, 7) and twists (times, bodies, 6)."""
    states = np.zeros((len(times), len(bodies), 13))
    for place, log in enumerate(bodies):
        states[:, place] = _state(mechanism, joints, place, log, times)
    return states[..., :7], states[..., 7:]


def start_notes(mechanism: Mechanism, bodies: list[BodyLog]) -> list[str]:
    notes = []
    for place, log in enumerate(bodies):
        has, on_legs = log.channels.keys(), _stands_on_legs(mechanism, place, log)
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
        if guesses:
            notes.append(f"the log lacks some of the state of {log.name}: {'; '.join(guesses)}")
    return notes


def _state(
    mechanism: Mechanism, joints: JointChannels, place: int, log: BodyLog, times: Floats
) -> Floats:
    link, has = mechanism.links[mechanism.bodies[log.name]], log.channels
    position, linear = np.tile(link.position, (len(times), 1)), np.zeros((len(times), 3))
    for axis, name in enumerate(POSITION):
        if name in has:
            position[:, axis] = has[name].at(times)
            linear[:, axis] = estimate_velocity(has[name], times)
    orientation, angular = _attitude(log, link.rotation, times)
    is_complete = "z" in has and ("x" in has or LINEAR[0] in has)
    if _stands_on_legs(mechanism, place, log) and not is_complete:
        legs = Legs(mechanism, joints, place, lambda at: _attitude(log, link.rotation, at))
        if "z" not in has:
            position[:, 2] = legs.height(times)
        if "x" not in has:
            knows_yaw = ANGULAR[0] in has or (len(log.time) > 0 and not log.is_tilt_only)
            linear[:, :2], yaw_rate = legs.velocity(times, knows_yaw)
            angular -= (
                quaternions.rotate(quaternions.inverse(orientation), quaternions.DOWN) * yaw_rate
            )
    if LINEAR[0] in has:
        linear = np.column_stack([has[name].at(times) for name in LINEAR])
    return np.hstack([position, orientation, linear, angular])


def _attitude(log: BodyLog, rest: Floats, times: Floats) -> tuple[Floats, Floats]:
    """The orientation and the angular velocity."""
    orientation = np.tile(quaternions.from_matrix(rest), (len(times), 1))
    angular = np.zeros((len(times), 3))
    if len(log.time):
        orientation = log.orientation_at(times)
        rates = [estimate_velocity(Channel(log.time, part), times) for part in log.orientation.T]
        angular = angular_velocity(orientation, np.column_stack(rates))
    if ANGULAR[0] in log.channels:
        angular = np.column_stack([log.channels[name].at(times) for name in ANGULAR])
    return orientation, angular


def _stands_on_legs(mechanism: Mechanism, place: int, log: BodyLog) -> bool:
    """A passive body that was not recorded stays where the model has it."""
    has_shapes = any(s.link >= 0 and mechanism.floaters[s.link] == place for s in mechanism.shapes)
    return has_shapes and log.name == "base"
