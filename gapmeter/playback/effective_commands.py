"""A joint's commands as its firmware took them, which the replay and the checks both go by."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.names import listing
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.start_state import rest_position
from gapmeter.recordings.recording import STOP_VALUES, Channel, is_stop_value
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.model.mechanism import Joint
from gapmeter.simulators.model.robot import Robot

Logged = dict[str, Channel]
_GAINS = {"target": "kp", "target_velocity": "kd"}
# A jump between two rows this close to a whole turn is a wrap.
_WRAP_SLACK = 1.0
# Beyond this a float32 has lost the angle within the turn, so the number is no angle.
_MAX_TURNS = 1e5


def use_effective_commands(
    channels: JointChannels, robot: Robot, options: ReplayOptions
) -> list[str]:
    """`effective_commands` for every joint of the model, in place. Returns notes."""
    remarks = defaultdict(list)
    for index, joint in enumerate(robot.mechanism.joints):
        channels[index], own = effective_commands(channels[index], joint, robot, options)
        for text in own:
            remarks[text].append(joint.name)
    return [f"{text}: {listing(joints)}" for text, joints in remarks.items()]


def effective_commands(
    logged: Logged, joint: Joint | None, robot: Robot | None, options: ReplayOptions
) -> tuple[Logged, list[str]]:
    """One joint's channels, and what was done to them.

    A stop value becomes a gain of 0. A target that does not act takes the nearest value that does,
    so that no averaging mixes it into a live one. On a hinge with no limits, angles are unwrapped,
    and the target is put on the turn that the joint was drawn to.
    """
    logged, remarks = dict(logged), []
    is_endless = joint is not None and not (joint.slides or joint.limits) and "position" in logged
    whole = _unwrapped(logged["position"]) if is_endless else None
    if whole:
        logged["position"] = whole
        remarks.append("angles jump by whole turns, and are unwrapped")
    # Where motors share a joint, its target acts while any of them is on.
    is_shared = (
        robot and joint and robot.mechanism.shares_drive[robot.mechanism.joints.index(joint)]
    )
    for field, gain in _GAINS.items():
        if field not in logged:
            continue
        switches = [logged[name] for name in (gain, "enabled") if name in logged]
        switches = [switch for switch in switches if not (is_shared or switch.values.all())]
        command = _resampled(logged[field], switches)
        is_stopped = is_stop_value(command.values, field)
        acts = ~is_stopped
        for switch in switches:
            acts &= switch.held(command.time) != 0
        if is_stopped.any():
            remarks.append(f"a {field} of {STOP_VALUES[field]:g} is off, as in Unitree's SDK")
            given = logged.get(gain) or _stated_gain(gain, joint, robot, options)
            logged |= _gated(gain, given, Channel(command.time, np.where(is_stopped, 0.0, 1.0)))
        if field == "target" and is_endless and acts.any():
            logged["position"], turned = _on_a_turn(logged["position"], command, acts, bool(whole))
            if turned is not command and not whole:
                remarks.append("targets lie whole turns away, and are followed the shortest way")
            command = turned
        idle = _idle_position(logged, joint) if field == "target" else 0.0
        logged[field] = _nearest_acting(command, acts, idle)
    return logged, remarks


def _resampled(command: Channel, switches: list[Channel]) -> Channel:
    """With a sample wherever a switch goes on or off."""
    flips = [item.time[1:][np.diff(item.values != 0)] for item in switches]
    if not any(map(len, flips)):
        return command
    time = np.unique(np.concatenate([command.time, *flips]))
    time = time[time >= command.time[0]]
    return Channel(time, command.held(time), command.unit)


def _stated_gain(
    gain: str, joint: Joint | None, robot: Robot | None, options: ReplayOptions
) -> float | None:
    stated = [getattr(options, gain)]
    if robot and joint:
        stated.append(getattr(robot, gain).get(joint.name))
        stated.append(getattr(joint.drive, gain) if robot.layout.motor == PD else None)
    return next((value for value in stated if value is not None), None)


def _gated(name: str, gain: Channel | float | None, gate: Channel) -> Logged:
    """Empty where the gain acts but nobody has given it."""
    if not gate.values.any():
        return {name: Channel(gate.time[:1], np.zeros(1))}
    if gain is None:
        return {}
    if not isinstance(gain, Channel) or len(gain.time) == 1:
        value = gain.values[0] if isinstance(gain, Channel) else gain
        return {name: replace(gate, values=value * gate.values)}
    gain = _resampled(gain, [gate])
    return {name: replace(gain, values=gain.values * gate.held(gain.time))}


def _idle_position(logged: Logged, joint: Joint | None) -> float:
    if "position" in logged:
        return float(logged["position"].values[0])
    return rest_position(joint) if joint else 0.0


def _nearest_acting(command: Channel, acts: Flags, idle: float) -> Channel:
    if acts.all():
        return command
    if not acts.any():
        return replace(command, values=np.full(len(acts), idle))
    rows = np.flatnonzero(acts)
    nearest = np.searchsorted((rows[1:] + rows[:-1]) / 2, np.arange(len(acts)))
    values: Floats = command.values[rows[nearest]]
    return replace(command, values=values)


def _unwrapped(angle: Channel) -> Channel | None:
    """None unless it wraps. Values that span well over a turn do not, however they jump."""
    if not _wraps(angle.values).any() or np.ptp(angle.values) >= math.tau + _WRAP_SLACK:
        return None
    return replace(angle, values=np.unwrap(angle.values))


def _on_a_turn(
    position: Channel, target: Channel, acts: Flags, was_wrapped: bool
) -> tuple[Channel, Channel]:
    """Both, such that their difference is the error that the servo saw.

    Some servos go the shortest way round, and others count turns. While the target is over half a
    turn away, the first kind stays by the nearest equal angle, and the second passes it by.
    `acts` marks the target's live samples.
    """
    if was_wrapped and _is_sawtooth(target.values[acts]):
        values = target.values.copy()
        values[acts] = np.unwrap(values[acts])
        target = replace(target, values=values)
    time = np.union1d(target.time, position.time[position.time > target.time[0]])
    time = time[Channel(target.time, acts.astype(float)).held(time) > 0]
    time = time[time <= position.time[-1]]
    error = (target.held(time) - position.at(time)) / math.tau
    if not 0.5 < np.abs(error).max(initial=0) < _MAX_TURNS:
        return position, target
    turns = np.round(error)
    firsts = np.append(0, 1 + np.flatnonzero(np.diff(turns)))
    lasts = np.append(firsts[1:], len(time)) - 1
    # A stretch on one turn is passed through if it ends far from the angle, or begins gradually.
    distance = np.abs(error - turns)
    is_drawn = np.maximum.reduceat(distance, firsts) > distance[lasts]
    ends_far = distance[lasts] > np.where(is_drawn, 1 / 4, 1 / 8)
    passes = ends_far | np.append(False, np.abs(np.diff(error)[lasts[:-1]]) < 0.25)
    if was_wrapped:  # The log has lost the joint's own count of turns.
        lost = turns[firsts[ends_far.argmin()]]
        position = replace(position, values=position.values + math.tau * lost)
        turns -= lost
    rows_away = (lasts + 1 - firsts) * (turns[firsts] != 0)
    if rows_away[passes].sum() >= rows_away[~passes].sum():
        return position, target
    shift = math.tau * Channel(time, turns).held(target.time)
    return position, replace(target, values=target.values - shift)


def _wraps(values: Floats) -> Flags:
    wraps: Flags = np.abs(np.abs(np.diff(values)) - math.tau) < _WRAP_SLACK
    return wraps


def _is_sawtooth(values: Floats) -> bool:
    """Whether it wraps in mid-motion, which a step of one turn from rest does not."""
    moving = _wraps(values)[1:] & (np.diff(values)[:-1] != 0)
    return bool(moving.any() and np.ptp(values) < math.tau + _WRAP_SLACK)
