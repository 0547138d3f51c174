"""One step of the law: its stages in order, on a `DriveState` that they update.

NumPy runs these on (lanes, joints) arrays, and the compiled engine on one joint's lanes. So they
use only arithmetic, comparisons and the NumPy functions that `compiled.functions` lists.
"""

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators import law
from gapmeter.simulators.actuators.drive_state import DriveState, Needs
from gapmeter.simulators.actuators.law import Commands


def shape_target(target: Floats, drive: DriveState) -> Floats:
    """Apply the rate limit, the filter, and the lead of a derivative term on the error."""
    slewed = law.slewed(drive["_slewed"], target, drive["_max_slew"])
    filtered = law.smoothed(drive["_filtered"], slewed, drive["_target_memory"])
    shaped = np.where(drive["filters_late"] > 0, drive["_filtered"], filtered)
    lagged = law.smoothed(drive["_lagged"], shaped, drive["_lead_memory"])
    drive["_target"] = shaped + drive["_lead_steps"] * (lagged - drive["_lagged"])
    drive["_slewed"], drive["_filtered"], drive["_lagged"] = slewed, filtered, lagged
    return drive["_target"]


def with_real_gains(command: Commands, drive: DriveState, needs: Needs) -> Commands:
    target, target_velocity, kp, kd, feedforward, enabled = command
    if needs.gain_steps:
        kp, kd = law.stepped(kp, drive["kp_step"]), law.stepped(kd, drive["kd_step"])
    kp, kd = kp * drive["kp_scale"], kd * drive["kd_scale"]
    return Commands(target, target_velocity, kp, kd, feedforward, enabled)


def past_deadband(command: Commands, drive: DriveState) -> Commands:
    """With a target that is nearer to the reading by the dead band."""
    target, target_velocity, kp, kd, feedforward, enabled = command
    ignored = law.clipped(target - drive["_reading"], -drive["deadband"], drive["deadband"])
    return Commands(target - ignored, target_velocity, kp, kd, feedforward, enabled)


def following_demand(demand: Floats, command: Commands, drive: DriveState) -> Floats:
    """A joint that follows the log has gains in SI, whatever the motor model."""
    own = law.pd(command, drive["_reading"], drive["_read_velocity"]) + command.feedforward
    return np.where(drive["following"] > 0, own, demand)


def firmware_demand(
    demand: Floats, command: Commands, holding: Floats, drive: DriveState, timestep: float
) -> Floats:
    """The demand with the integral term and gravity compensation, as it was at the last tick."""
    error, limit = command.target - drive["_reading"], drive["integral_limit"]
    integral = drive["_integral"] + timestep * drive["integral_gain"] * error
    is_on = command.kp * command.enabled > 0
    drive["_integral"] = np.where(is_on, law.clipped(integral, -limit, limit), 0)
    demand = demand + drive["_integral"] + drive["gravity_compensation"] * holding
    ticks = drive["_until_tick"] < 0.5
    drive["_until_tick"] = drive["_until_tick"] - 1 + ticks * drive["_period_steps"]
    drive["_held_demand"] = np.where(ticks, demand, drive["_held_demand"])
    return drive["_held_demand"]


def motor_torque(demand: Floats, command: Commands, drive: DriveState) -> Floats:
    """What the learned residual is told of the motor's torque, which `act` has yet to find."""
    passed = law.clipped(demand, drive["_lowest_torque"], drive["_highest_torque"])
    return command.enabled * (drive["strength"] * passed + drive["torque_bias"])


def act(
    demand: Floats,
    command: Commands,
    position: Floats,
    velocity: Floats,
    external: Floats,
    drive: DriveState,
    needs: Needs,
    timestep: float,
) -> tuple[Floats, Floats, Floats]:
    """Turn the motor model's demand into the motor's torque, the link's, and a friction budget.

    The engine's solver spends that budget, so that friction stops a joint but never reverses it.
    `external` is the torque of gravity and of the mechanism's own motion. The part of the
    damping that the engine is to take implicitly is left in the drive's `_implicit_damping`.
    """
    coupling = external
    if needs.transmission:
        coupling = _coupling_torque(position, velocity, drive)
        velocity = np.where(drive["_flexible"] > 0, drive["_rotor_velocity"], velocity)
        external = np.where(drive["_flexible"] > 0, -coupling, external)
    lowest, highest = drive["_lowest_torque"], drive["_highest_torque"]
    if needs.speed_limit:
        stall, no_load_speed = drive["_stall_torque"], drive["no_load_speed"]
        lowest, highest = law.speed_limited(lowest, highest, velocity, stall, no_load_speed)
    passed = law.clipped(demand, lowest, highest)
    effort = command.enabled * (drive["strength"] * passed + drive["torque_bias"])
    if needs.implicit_kd:
        damping = drive["implicit_kd"] * command.enabled * drive["strength"] * command.kd
        drive["_implicit_damping"] = damping * abs(
            law.damped_share(demand, passed, drive["own_servo"])
        )
    torque, friction = effort, drive["friction"]
    if needs.varying_friction:
        friction = law.friction_budget(velocity, effort, external, drive)
    if needs.network:
        torque = effort + drive["_added_torque"]
        friction = np.maximum(friction + drive["_added_friction"], 0)
    if needs.transmission:
        _turn_rotor(torque - coupling, friction, drive, timestep)
        torque = np.where(drive["_flexible"] > 0, coupling, torque)
        friction = np.where(drive["_flexible"] > 0, 0, friction)
        drive["_implicit_damping"] = (1 - drive["_flexible"]) * drive["_implicit_damping"]
    return effort, torque, friction


def at_encoder(
    position: Floats, velocity: Floats, drive: DriveState, needs: Needs
) -> tuple[Floats, Floats]:
    if needs.transmission:
        position = np.where(drive["_senses_rotor"] > 0, drive["_rotor_position"], position)
        velocity = np.where(drive["_senses_rotor"] > 0, drive["_rotor_velocity"], velocity)
    return position, velocity


def read(position: Floats, velocity: Floats, drive: DriveState, needs: Needs) -> None:
    """Take in the encoder's state, once it has passed the sensor's delay."""
    if needs.velocity_filter:
        velocity = law.smoothed(drive["_read_velocity"], velocity, drive["_filter_memory"])
    drive["_reading"] = position + drive["encoder_offset"]
    drive["_read_velocity"] = velocity


def _coupling_torque(position: Floats, velocity: Floats, drive: DriveState) -> Floats:
    twist, rate = drive["_rotor_position"] - position, drive["_rotor_velocity"] - velocity
    stiffness, damping = drive["_coupling_stiffness"], drive["_coupling_damping"]
    return law.coupling_torque(twist, rate, drive["backlash"], stiffness, damping)


def _turn_rotor(torque: Floats, friction: Floats, drive: DriveState, timestep: float) -> None:
    inertia = drive["_rotor_inertia"] + timestep * drive["_implicit_damping"]
    speed = law.rotor_velocity(
        drive["_rotor_velocity"], torque, inertia, drive["damping"], friction, timestep
    )
    drive["_rotor_velocity"] = np.where(drive["_flexible"] > 0, speed, 0)
    drive["_rotor_position"] = drive["_rotor_position"] + timestep * drive["_rotor_velocity"]
