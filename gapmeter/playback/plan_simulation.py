"""Plays plans in simulation, and says how near each comes to the limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.playback.jobs import Trace
from gapmeter.playback.motion_plan import MotionPlan
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import choose_timestep
from gapmeter.recordings.drivers.driver import Command
from gapmeter.recordings.recording import Recording, split_channel
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.kinematics import holding_torque
from gapmeter.simulators.model.limits import Limits
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.model.self_collision import SelfCollision
from gapmeter.simulators.parameters.kinds import joint_kinds
from gapmeter.simulators.parameters.layout import Parameters

_POSES_A_SECOND, _MIN_STATES_A_SECOND = 100, 250
# `record` ramps to the first command, so the robot has already sagged when a plan begins.
_SETTLE_SECONDS = 1.0
# The margin is clearance for a robot that strays this much further than its model.
_MARGIN_REACH = 1.15
# In radians. A floating base that leans further has as good as fallen.
_MAX_TILT = 0.5


@dataclass(frozen=True, eq=False)
class SimulatedPlan:
    """A plan's joints in simulation, (samples, rows, joints) each, and NaN once diverged.

    A row has a sample for each variant of the robot, or several if its command stands for long.

    Attributes:
        torque: What the controller asks for, before any limit of the motor's.
        failures: By row: a self-collision, a fall or a divergence, in words.
    """

    position: Floats
    velocity: Floats
    torque: Floats
    failures: dict[int, str]


def demanded_torque(
    motor: MotorModel, values: LaneValues, command: Command, position: Floats, velocity: Floats
) -> Floats:
    kp, kd = command.kp * values["kp_scale"], command.kd * values["kd_scale"]
    scaled = Commands(*command._replace(kp=kp, kd=kd), enabled=np.ones(1))
    return motor.torque(scaled, position, velocity, values)


def with_targets_as_positions(plan: MotionPlan, robot: Robot) -> Recording:
    """The plan as a run whose measured positions are its targets, so that it can be replayed."""
    run = plan.as_recording(robot)
    channels = dict(run.channels)
    for name, channel in run.channels.items():
        joint, quantity = split_channel(name)
        if quantity == "target":
            channels[f"{joint}.position"] = channel
    return replace(run, channels=channels, simulated=True)


class PlanSimulation:
    """If `with_margin`, links must keep some clearance, and each plan is also played without the
    damping that `parameters` do not state, as stock models often have far more than the robot."""

    def __init__(self, robot: Robot, parameters: Parameters, with_margin: bool = False) -> None:
        self.robot, self.parameters = robot, parameters
        self.collision = SelfCollision(robot)
        self._reaches = (_MARGIN_REACH, 1.0) if with_margin else (1.0,)
        layout, vector = robot.layout, robot.layout.resolve(parameters)
        stated = layout.places_of(parameters)
        unstated = [
            i for i in layout.of_kind["damping"] if with_margin and vector[i] and i not in stated
        ]
        self.vectors = np.tile(vector, (2 if unstated else 1, 1))
        self.vectors[1:, unstated] = 0

    def replayer(self, plans: Sequence[MotionPlan]) -> Replayer:
        runs = [with_targets_as_positions(plan, self.robot) for plan in plans]
        return Replayer(replace(self.robot, following=()), runs, ReplayOptions(workers=1))

    def timestep(self, replayer: Replayer) -> float:
        return choose_timestep(replayer, self.vectors[0], self.parameters.timestep)[0]

    def play(self, plan: MotionPlan) -> SimulatedPlan:
        """From rest under the first command, and watched between slow commands too."""
        count, lead = len(plan.commands.target), math.ceil(_SETTLE_SECONDS * plan.rate)
        looks = math.ceil(_MIN_STATES_A_SECOND / plan.rate)
        rows = np.arange(-lead, count).clip(0).repeat(looks)
        commands = Command(*(part[rows] for part in plan.commands))
        watched = replace(plan, rate=plan.rate * looks, commands=commands)
        with self.replayer([watched]) as replayer:
            played = self.play_on(replayer, [watched], self.timestep(replayer), collides=True)[0]

        def by_row(states: Floats) -> Floats:
            split = states[:, lead * looks :].reshape(len(states), count, looks, -1)
            return split.swapaxes(1, 2).reshape(-1, *plan.commands.target.shape)

        latest_first = sorted(played.failures.items(), reverse=True)
        failures = {int(rows[look]): text for look, text in latest_first}
        return SimulatedPlan(
            by_row(played.position), by_row(played.velocity), by_row(played.torque), failures
        )

    def play_on(
        self, replayer: Replayer, plans: Sequence[MotionPlan], timestep: float, collides: bool
    ) -> list[SimulatedPlan]:
        by_variant = replayer.traces(self.vectors, replayer.segments, timestep, full=True)
        results = []
        for plan, run, *traces in zip(plans, replayer.runs, *by_variant, strict=True):
            position = np.array([trace.position for trace in traces])[..., plan.joints]
            velocity = np.array([trace.velocity for trace in traces])[..., plan.joints]
            values = self.values(plan, run.track.under_conditions(self.vectors[0]))
            motor = self.robot.layout.motor
            torque = demanded_torque(motor, values, plan.commands, position, velocity)
            if values["gravity_compensation"].any() or values["integral_gain"].any():
                torque = self._with_firmware(torque, values, traces, plan)
            failures: dict[int, str] = {}
            for trace in traces:
                failures |= self._failures(trace, plan.rate, collides)
            results.append(SimulatedPlan(position, velocity, torque, failures))
        return results

    def values(self, plan: MotionPlan, vector: Floats) -> LaneValues:
        """Those that belong to the plan's joints, one number each."""
        layout = self.robot.layout
        kinds = joint_kinds(layout.motor)
        return {kind: vector[layout.of_kind[kind]][plan.joints] for kind in kinds}

    def _with_firmware(
        self, torque: Floats, values: LaneValues, traces: Sequence[Trace], plan: MotionPlan
    ) -> Floats:
        """Add gravity compensation. An integral term shows only in the torque that was given."""
        holding = np.array([holding_torque(self.robot.mechanism, own.position) for own in traces])
        torque = torque + values["gravity_compensation"] * holding[..., plan.joints]
        given = np.array([trace.effort for trace in traces])[..., plan.joints]
        return np.where((values["integral_gain"] > 0) & (abs(given) > abs(torque)), given, torque)

    def _failures(self, trace: Trace, rate: float, collides: bool) -> dict[int, str]:
        if trace.diverged_after is not None:
            return {int(trace.has_diverged.argmax()): "the simulation diverges"}
        failures = {}
        if "base" in self.robot.mechanism.bodies:
            attitude = trace.pose[:, 0, 3:]
            tilt = np.linalg.norm(quaternions.tilt_between(attitude[:1], attitude), axis=-1)
            failures = dict.fromkeys(np.flatnonzero(tilt > _MAX_TILT)[:1].tolist(), "it falls over")
        rows = range(0, len(trace.position) * collides, max(int(rate / _POSES_A_SECOND), 1))
        start = trace.position[0]
        for reach in self._reaches:
            touches = self.collision.touches(start + reach * (trace.position[rows] - start))
            failures |= {row: pair for row, pair in zip(rows, touches, strict=True) if pair}
        return failures


def first_violation(plan: MotionPlan, played: SimulatedPlan, limits: Limits) -> str | None:
    """The earliest thing that goes wrong, in words. `limits` are of the plan's joints."""
    found = list(played.failures.items())
    speed, torque = np.abs(played.velocity).max(axis=0), np.abs(played.torque).max(axis=0)
    low = np.minimum(played.position.min(axis=0), plan.commands.target)
    high = np.maximum(played.position.max(axis=0), plan.commands.target)
    for what, values, limit, is_past in (
        ("position or target", low, limits.low, low < limits.low),
        ("position or target", high, limits.high, high > limits.high),
        ("speed", speed, limits.speed, speed > limits.speed),
        ("torque", torque, limits.torque, torque > limits.torque),
    ):
        for row, joint in np.argwhere(is_past)[:1]:
            extreme = values[is_past[:, joint], joint]
            worst = extreme[np.abs(extreme - limit[joint]).argmax()]
            text = f"{limits.names[joint]} passes its {what} limit of {limit[joint]:.3g}"
            found.append((int(row), f"{text}, and reaches {worst:.3g}"))
    if not found:
        return None
    row, text = min(found)
    return f"at {row / plan.rate:.2f} s {text}"
