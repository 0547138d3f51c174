"""The actuator law's state at the start of a run, and which of its stages a batch needs."""

import math
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.simulators.actuators.gearing import drive_holding_torque
from gapmeter.simulators.actuators.law import LaneValues, clipped
from gapmeter.simulators.actuators.network import LIMIT
from gapmeter.simulators.actuators.transmission import rotor_side
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.kinds import KINDS

# The parameters by kind, and under names that begin with "_" the law's own constants and state.
DriveState = dict[str, Floats]

_OPTIONAL_KINDS = [kind for kind in KINDS.values() if kind.stages]
# Stands for "no limit" where infinity would give NaN. Single precision can hold it.
_HUGE = 1e30
# Seconds over which the target's rate is smoothed, so that a jump gives no one-step impulse.
_LEAD_SMOOTHING = 0.005


class Needs(NamedTuple):
    """The law's optional stages, each true if some lane needs it. A `Kind` names its own."""

    target_shaping: bool
    implicit_kd: bool
    gain_steps: bool
    firmware: bool
    gravity: bool
    speed_limit: bool
    varying_friction: bool
    external_torque: bool
    transmission: bool
    sensor_delay: bool
    velocity_filter: bool
    network: bool
    following: bool


def needs_by_lane(values: LaneValues) -> Flags:
    """Whether each lane needs each stage: (lanes, stages), in the order of `Needs`."""
    used = {"implicit_kd": values["implicit_kd"] != 0, "network": _has_network(values)}
    used["following"] = values["following"] != 0
    for kind in _OPTIONAL_KINDS:
        is_used = values[kind.key] != kind.default
        for stage in kind.stages:
            used[stage] = used[stage] | is_used if stage in used else is_used
    return np.transpose(np.any([used[stage] for stage in Needs._fields], axis=2))


def _has_network(values: LaneValues) -> Flags:
    """Whether each lane's joints have a learned residual."""
    limits = values["network"][..., LIMIT : LIMIT + 1]  # Empty if the vectors hold no networks.
    return np.asarray((limits > 0).any(axis=2))


def needs_of(values: LaneValues) -> Needs:
    return Needs(*(bool(lanes.any()) for lanes in needs_by_lane(values).T))


def true_position(reading: Floats, velocity: Floats, values: LaneValues) -> Floats:
    """Where the joint must be now for the sensor to show this."""
    return reading - values["encoder_offset"] + velocity * values["sensor_delay"]


def starting_drive(
    mechanism: Mechanism, values: LaneValues, reading: Floats, velocity: Floats, timestep: float
) -> DriveState:
    """The law's state for a sensed (lanes, joints). A rotor starts in the middle of its play."""
    return {
        **values,
        **drive_constants(values, torque_shares(mechanism), timestep),
        **resting_state(values, reading, velocity),
        "_integral": starting_integral(mechanism, values, reading),
    }


def drive_constants(
    values: LaneValues, shares: tuple[Floats, Floats], timestep: float
) -> DriveState:
    """`shares` are the `torque_shares`."""
    limit, lag = np.minimum(values["torque_limit"], _HUGE), values["velocity_filter"]
    return {
        **rotor_side(values, timestep),
        "_lowest_torque": shares[0] * limit,
        "_highest_torque": shares[1] * limit,
        "_stall_torque": _stall_torque(values),
        "_max_slew": values["target_rate_limit"] * timestep,
        "_filter_memory": lag / (lag + timestep),
        "_target_memory": np.exp(-timestep / np.maximum(values["target_filter"], timestep / 1e3)),
        "_lead_steps": values["target_lead"] / timestep,
        "_lead_memory": np.full_like(lag, _LEAD_SMOOTHING / (_LEAD_SMOOTHING + timestep)),
        "_period_steps": np.maximum(values["control_period"] / timestep, 1),
    }


def resting_state(values: LaneValues, reading: Floats, velocity: Floats) -> DriveState:
    """All that the law changes from step to step, before it has acted."""
    unset = "_until_tick", "_held_demand", "_integral", "_implicit_damping"
    return {
        **dict.fromkeys(("_target", "_slewed", "_filtered", "_lagged"), reading),
        **{key: np.zeros_like(reading) for key in (*unset, "_added_torque", "_added_friction")},
        "_reading": reading,
        "_read_velocity": velocity,
        "_rotor_position": true_position(reading, velocity, values),
        "_rotor_velocity": velocity,
    }


def starting_integral(mechanism: Mechanism, values: LaneValues, reading: Floats) -> Floats:
    """The integral term's torque. A start in mid-run has the run's `history` among its values.

    That is (lanes, rows, joints): the first reading, then the error's integral over each stretch
    of time since. They are added one by one, because a limited integral forgets its windup.
    """
    gain, limit = values["integral_gain"], values["integral_limit"]
    if not gain.any():
        return np.zeros_like(reading)
    first, *errors = values["history"].swapaxes(0, 1) if "history" in values else [reading]
    preload = values["integral_preload"] * (gain > 0) * (1 - values["gravity_compensation"])
    integral = preload * drive_holding_torque(mechanism, first - values["encoder_offset"])
    # The controller has yet to see the last part of the target's travel.
    unseen = (values["delay"] + values["target_filter"]) * (reading - first)
    for error in (0, *errors):
        integral = clipped(integral + gain * error, -limit, limit)
    return np.where(abs(integral) < limit, integral - gain * unseen, integral)


def torque_shares(mechanism: Mechanism) -> tuple[Floats, Floats]:
    """A model's torque range may be asymmetric, and `torque_limit` scales it as a whole."""
    shares = np.array(
        [
            (drive.lowest_torque / drive.torque_limit, drive.highest_torque / drive.torque_limit)
            if 0 < drive.torque_limit < math.inf
            else (-1.0, 1.0)
            for drive in (joint.drive for joint in mechanism.joints)
        ]
    ).reshape(-1, 2)
    return shares[:, 0], shares[:, 1]


def _stall_torque(values: LaneValues) -> Floats:
    """The torque limit stands in where there is a no-load speed but no stall torque."""
    stall, slopes = values["stall_torque"], np.isfinite(values["no_load_speed"])
    return np.minimum(np.where(np.isinf(stall) & slopes, values["torque_limit"], stall), _HUGE)
