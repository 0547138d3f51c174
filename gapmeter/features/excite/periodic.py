"""Makes the plan for a fit on torques: a periodic path that the arm's own controller follows."""

import math
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.excite.dry_run import DryRun, JointUse, torque_notes
from gapmeter.features.excite.planning import ExciteOptions, Room, gains_of, room_for
from gapmeter.features.excite.result import NearestGap, PeriodicMotion
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.trajectory import check_held_tree, plan_values, whole_motion
from gapmeter.recordings.drivers.driver import Command
from gapmeter.recordings.recording import Channel, Recording
from gapmeter.simulators.model.clearance import Clearance
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.excitation.design import standard_errors
from gapmeter.sysid.excitation.envelope import Envelope, acceleration_limits, drive_allowance
from gapmeter.sysid.excitation.fourier import MIN_HARMONICS, FourierSeries
from gapmeter.sysid.excitation.periodic import PeriodicDesign, condition_number

# Gravity shows a link's first moments only over a wide swing.
_DEFAULT_AMPLITUDE = 1.5
_LONGEST_PERIOD = 10.0
# By default: up to this frequency, which is far below an arm's own modes, or this many harmonics.
_USUAL_FREQUENCY, _USUAL_HARMONICS = 1.0, 5
# Each one slows the search.
_MAX_HARMONICS = 20
# So that the first and last rows are exactly at rest in the centre pose.
_DECIMALS = 12


def periodic_plan(
    robot: Robot, parameters: Parameters, options: ExciteOptions, name: str, report: OnProgress
) -> tuple[MotionPlan, DryRun, dict[str, float], PeriodicMotion]:
    """The plan, its peaks, its errors as shares of an unoptimised one's, and its description."""
    check_held_tree(robot)
    room = room_for(robot, parameters, options, _DEFAULT_AMPLITUDE)
    limits, gains = room.limits, [np.zeros(1)] * 2
    if options.kp or options.kd is not None or any(robot.kp.values()):
        gains = gains_of(robot, limits.names, options)
    parts: list[Floats | float] = [room.center, 0.0, *gains, 0.0]
    still = Command(*(np.broadcast_to(part, room.shape) for part in parts))
    plan = MotionPlan(name, room.joints, room.rate, still, options.conditions)
    series, envelope = (
        _series(plan, room, options),
        _envelope(robot, parameters, options, plan, room),
    )
    envelope.check_center(robot.source)
    design = PeriodicDesign(series, envelope)
    start = design.unoptimised(options.seed)
    found = design.optimised(start, report)

    offset, velocity = np.concatenate(
        [series.basis(part)[:2] @ found for part in np.array_split(plan.time, 100)], axis=1
    ).round(_DECIMALS)
    commands = still._replace(target=room.center + offset, target_velocity=velocity)
    before, after = design.information(start), design.information(found)
    errors = standard_errors(after) / standard_errors(before)
    states = design.dense_states(found)
    torques, clearance = envelope.torques(states), envelope.clearance
    table = [room.center + states[0].min(axis=0), room.center + states[0].max(axis=0)]
    table += [abs(states[1]).max(axis=0), torques.max(axis=0)]
    table += [limits.low, limits.high, limits.speed, limits.torque]
    table += [abs(states[2]).max(axis=0), envelope.acceleration]
    joints = dict(
        zip(limits.names, (JointUse(*row) for row in np.transpose(table).tolist()), strict=True)
    )
    notes = *clearance.notes, *_allowance_notes(envelope), *torque_notes(limits)
    gaps, points = envelope.gaps(states[0]), clearance.points(envelope.motion(states).position)
    motion = PeriodicMotion(
        period=series.period,
        harmonics=series.harmonics,
        condition=condition_number(after),
        unoptimised_condition=condition_number(before),
        clearance_by=clearance.method,
        self_gap=_nearest(clearance, gaps, to_floor=False),
        floor_gap=_nearest(clearance, gaps, to_floor=True),
        floor=clearance.floor,
        low_corner=tuple(points.min(axis=(0, 1)).tolist()),
        high_corner=tuple(points.max(axis=(0, 1)).tolist()),
        curves=np.array([room.center + states[0], *states[1:], torques]),
    )
    dry = DryRun(plan.seconds, plan.rate, joints, notes)
    shares = dict(zip(design.names, errors.tolist(), strict=True))
    return replace(plan, commands=commands), dry, shares, motion


def as_trajectory(plan: MotionPlan, robot: Robot) -> Recording:
    """Only positions and velocities, with a number in every cell, to stream to any arm."""
    names, time = [robot.mechanism.joint_names[joint] for joint in plan.joints], plan.time
    channels = {
        f"{name}.{quantity}": Channel(time, values)
        for quantity in ("target", "target_velocity")
        for name, values in zip(names, getattr(plan.commands, quantity).T, strict=True)
    }
    return Recording(plan.name, channels)


def _series(plan: MotionPlan, room: Room, options: ExciteOptions) -> FourierSeries:
    period = plan.seconds / math.ceil(plan.seconds / _LONGEST_PERIOD - 1e-9)
    usual = min(max(_USUAL_FREQUENCY, _USUAL_HARMONICS / period), room.top_frequency)
    top = options.max_frequency or usual
    if (harmonics := int(top * period + 1e-6)) < MIN_HARMONICS:
        problem = f"a period of {period:g} s has under {MIN_HARMONICS} harmonics up to {top:g} Hz"
        cure = f"Raise it, or {option('max_frequency')}"
        raise InputError(option("seconds"), problem, cure)
    return FourierSeries(period, min(harmonics, _MAX_HARMONICS))


def _envelope(
    robot: Robot, parameters: Parameters, options: ExciteOptions, plan: MotionPlan, room: Room
) -> Envelope:
    states = np.array([[room.center]] * 3)
    start = whole_motion(robot.mechanism, room.joints, states).position[0]
    return Envelope(
        robot.mechanism,
        plan_values(robot, parameters, plan),
        room.joints,
        room.limits,
        acceleration_limits(robot, room.limits, options.max_acceleration),
        room.center,
        room.amplitude,
        drive_allowance(robot, parameters, room.joints, room.limits),
        Clearance(robot, start, options.floor),
    )


def _nearest(clearance: Clearance, gaps: Floats, to_floor: bool) -> NearestGap | None:
    """The pair that comes nearest to the gap that it must keep."""
    least, own = gaps.min(axis=0), np.flatnonzero(clearance.is_floor == to_floor)
    if not len(own):
        return None
    place = own[(least / clearance.needed)[own].argmin()]
    return NearestGap(clearance.pairs[place], float(least[place]), float(clearance.needed[place]))


def _allowance_notes(envelope: Envelope) -> list[str]:
    note = (
        "the torques include an allowance for the friction and rotors that no parameter states; "
        f"with a fit as {option('params')}, its values are used instead"
    )
    return [note] * bool(envelope.allowance.any())
