"""A joint's commands as its firmware took them, which the replay and the checks both go by."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.names import listing
from gapmeter.playback.joint_channels import JointChannels
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.start_state import rest_position
from gapmeter.playback.unwrapping import on_one_turn, unwrapped
from gapmeter.recordings.recording import STOP_VALUES, Channel, is_stop_value
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.model.mechanism import Joint
from gapmeter.simulators.model.robot import Robot

Logged = dict[str, Channel]
_GAINS = {"target": "kp", "target_velocity": "kd"}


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
    whole = unwrapped(logged["position"]) if is_endless else None
    if whole:
        logged["position"] = whole
        remarks.append("angles jump by whole turns, and are unwrapped")
    for field, gain in _GAINS.items():
        if field not in logged:
            continue
        switches = [logged[name] for name in (gain, "enabled") if name in logged]
        switches = [switch for switch in switches if not switch.values.all()]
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
            logged["position"], turned = on_one_turn(logged["position"], command, acts, bool(whole))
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
