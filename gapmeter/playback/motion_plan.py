"""The commands that a robot is to be given, at an even rate. On disk it is a Recording."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import command, option
from gapmeter.playback.command_sources import CommandSources
from gapmeter.playback.joint_channels import check_units, is_commanded, match_joints, where
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.zero_order_hold import merged_clock, zero_order_hold
from gapmeter.recordings.drivers.driver import Command
from gapmeter.recordings.recording import Channel, Condition, Recording
from gapmeter.recordings.steps import usual_step
from gapmeter.simulators.model.robot import Robot

# Half an hour of 12 joints at 500 Hz fits. A dry run holds many copies in memory.
MAX_SECONDS, MAX_TARGETS = 3600.0, 12_000_000
RATES = (5.0, 2000.0)


@dataclass(frozen=True, eq=False)
class MotionPlan:
    """`commands` are (rows, joints), for the model's joints at the places `joints`."""

    name: str
    joints: Ints
    rate: float
    commands: Command
    conditions: Mapping[str, Condition] = field(default_factory=dict)

    @property
    def time(self) -> Floats:
        return np.arange(len(self.commands.target)) / self.rate

    @property
    def seconds(self) -> float:
        return (len(self.commands.target) - 1) / self.rate

    def with_targets(self, targets: Floats) -> "MotionPlan":
        return replace(self, commands=self.commands._replace(target=targets))

    def as_recording(self, robot: Robot, source: str = "") -> Recording:
        time, channels = self.time, {}
        for place, joint in enumerate(self.joints):
            for quantity, values in self.commands._asdict().items():
                rows = slice(None if quantity == "target" or np.ptp(values[:, place]) else 1)
                if values[rows, place].any() or quantity in ("target", "kp", "kd"):
                    name = f"{robot.mechanism.joint_names[joint]}.{quantity}"
                    channels[name] = Channel(time[rows], values[rows, place])
        return Recording(self.name, channels, self.conditions, source=source)


def row_count(seconds: float, rate: float, joints: int) -> int:
    if not RATES[0] <= rate <= RATES[1]:
        raise InputError(
            option("rate"), f"{rate:g} Hz", f"Keep it from {RATES[0]:g} to {RATES[1]:g}"
        )
    if seconds > MAX_SECONDS:
        cure = f"Keep it to {MAX_SECONDS:g} s, and for more record with {option('repeats')}"
        raise InputError("plan", f"{seconds:g} s is too long", cure)
    rows = int(seconds * rate + 1e-6) + 1
    if not (rows > 10 and rows * joints <= MAX_TARGETS):
        problem = f"{seconds:g} s at {rate:g} Hz is {rows:,} rows of {joints} joints"
        raise InputError("plan", problem, f"Keep it over 10 rows and under {MAX_TARGETS:,} targets")
    return rows


def plan_of(
    run: Recording,
    robot: Robot,
    options: ReplayOptions,
    rate: float | None = None,
    top_rate: float = RATES[1],
) -> MotionPlan:
    """The commands of a plan or of any earlier run, by default at about their own rate."""
    channels, _ = match_joints(run, robot.mechanism)
    check_units(channels, robot.mechanism, where(run))
    joints = np.flatnonzero([is_commanded(logged) for logged in channels])
    for logged, name in zip(channels, robot.mechanism.joint_names, strict=True):
        is_off = "enabled" in logged and (logged["enabled"].values < 1).any()
        if is_commanded(logged) and ("target" not in logged or is_off):
            problem = f"{name} has no target, or is switched off for a time"
            raise InputError(where(run), problem, "Only motions under position control are played")
    if not len(joints):
        raise InputError(where(run), "holds no targets", f"Make a plan with {command('excite')}")
    commands = CommandSources(channels, robot, options, where(run))
    for name in sorted(commands.own_servos)[:1]:
        problem = f"{name} has no kp or kd, and the model's own may be far too stiff for a robot"
        cure = (
            f"Give [gains] in robot.toml, or {option('kp')} and {option('kd')} beside "
            f"{option('replay')} to {command('excite')}"
        )
        raise InputError(where(run), problem, cure)
    sources = commands.by_joint
    clock = merged_clock([channels[joint]["target"] for joint in joints])
    first = clock[0] + (options.start or 0)
    last = clock[-1] if options.end is None else min(clock[-1], clock[0] + options.end)
    rate = rate or min(round(1 / (usual_step(clock) or 1), 3), top_rate)
    # A hair late, so that rounding never picks the row before.
    time = (np.arange(row_count(last - first, rate, len(joints))) + 1e-3) / rate
    fields = []
    for name in Command._fields:
        held = zero_order_hold([sources[joint][name] for joint in joints], first)
        values = held.values if held.is_constant else held.at(time)
        fields.append(np.broadcast_to(values, (len(time), len(joints))))
    return MotionPlan(run.name, joints, rate, Command(*fields), run.conditions)
