"""Judges recorded runs by a task: on their own, or beside their replays."""

from dataclasses import dataclass
from functools import cached_property

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.playback.aligned_run import check_period
from gapmeter.playback.body_log import match_bodies
from gapmeter.playback.effective_commands import effective_commands
from gapmeter.playback.joint_channels import check_units, match_joints, where
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.simulated_runs import named_channels, simulate_runs
from gapmeter.playback.zero_order_hold import merged_clock
from gapmeter.recordings.recording import (
    DOWN,
    POSITION,
    QUATERNION,
    Channel,
    Recording,
    split_channel,
)
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.intervals import Rate, wilson_rate
from gapmeter.tasks.judge import judge
from gapmeter.tasks.signals import Signals
from gapmeter.tasks.task import Task

_STATE = ("position", *POSITION, *QUATERNION, *DOWN)


class Judge:
    """Judges a recording as it stands. Nothing is simulated."""

    def __init__(self, task: Task, robot: Robot) -> None:
        self.task, self._robot = task, robot

    def failure(self, run: Recording) -> str | None:
        """Why the run fails, or None if it succeeds."""
        if run.aborted:  # Even if the part that exists keeps every rule.
            return run.aborted
        mechanism = self._mechanism(run)
        channels = _named_channels(run, mechanism)
        signals = Signals(self.task, mechanism, channels, run.name)
        return judge(self.task, signals, signals, _stamps(run, channels)).failure

    @cached_property
    def _floating(self) -> Mechanism:
        return self._robot.with_base("free").mechanism

    def _mechanism(self, run: Recording) -> Mechanism:
        robot, mechanism = self._robot, self._robot.mechanism
        if robot.base is not None or (mechanism.joints and not mechanism.free_links):
            return mechanism
        if any(name.startswith("base.") for name in run.channels):
            return self._floating
        if len(mechanism.free_links) > len(mechanism.bodies):
            raise InputError(
                robot.source,
                f"link {mechanism.free_links[0]} has a free joint, which {where(run)} lacks",
                'Name a robot.toml with base = "fixed" if it was held, or else base = "free"',
            )
        return mechanism


def _named_channels(run: Recording, mechanism: Mechanism) -> dict[str, Channel]:
    """The run's channels under the model's names, with velocities estimated if they are missing."""
    by_joint = match_joints(run, mechanism)[0]
    check_units(by_joint, mechanism, where(run))
    pairs = zip(by_joint, mechanism.joints, strict=True)
    by_joint = [
        effective_commands(logged, joint, None, ReplayOptions())[0] for logged, joint in pairs
    ]
    named = named_channels(mechanism, by_joint, match_bodies(run, mechanism)[0])
    taken = {name.casefold() for name in named}
    return named | {name: own for name, own in run.channels.items() if name.casefold() not in taken}


def _stamps(run: Recording, channels: dict[str, Channel]) -> Floats:
    """The stamps of the measured state, from when all of its channels have begun."""
    state = [item for name, item in channels.items() if split_channel(name)[1] in _STATE]
    if not state:
        cure = "Record a joint's position or the base's pose, or map it under [log] in robot.toml"
        raise InputError(where(run), "holds no measured state to judge", cure)
    stamps = merged_clock(state)
    if len(stamps) > 1:
        check_period(run, stamps)
    return stamps[stamps >= max(float(item.time[0]) for item in state)]


@dataclass(frozen=True)
class RunOutcome:
    name: str
    real: bool
    simulated: bool
    real_failure: str | None
    simulated_failure: str | None


@dataclass(frozen=True)
class Success:
    """`agreement` counts the runs whose replay has the real run's outcome."""

    task: str
    real: Rate
    simulated: Rate
    agreement: Rate
    runs: tuple[RunOutcome, ...]


def judge_runs(task: Task, replayer: Replayer, vector: Floats, timestep: float) -> Success:
    """Replays are judged whole: a restart from a measured state would do the task for them."""
    mechanism, runs = replayer.mechanism, replayer.runs
    recorded = [
        Signals(
            task, mechanism, named_channels(mechanism, run.channels, run.bodies), run.recording.name
        )
        for run in runs
    ]
    # The real runs go first, so that a mistake in the task shows before any simulation.
    real_failures = [
        run.recording.aborted or judge(task, real, real, run.stamps).failure
        for real, run in zip(recorded, runs, strict=True)
    ]
    outcomes = []
    for index, (replay, diverged_after) in enumerate(simulate_runs(replayer, vector, timestep)):
        failure: str | None
        if diverged_after is not None:
            failure = f"diverged at {diverged_after:.4g} s"
        elif replay.aborted:
            failure = "only the part before the real run was aborted can be replayed"
        else:
            signals = Signals(task, mechanism, replay.channels, replay.name)
            failure = judge(task, signals, recorded[index], runs[index].stamps).failure
        real_failure = real_failures[index]
        outcomes.append(
            RunOutcome(replay.name, real_failure is None, failure is None, real_failure, failure)
        )
    return Success(
        task=task.name,
        real=wilson_rate([outcome.real for outcome in outcomes]),
        simulated=wilson_rate([outcome.simulated for outcome in outcomes]),
        agreement=wilson_rate([outcome.real == outcome.simulated for outcome in outcomes]),
        runs=tuple(outcomes),
    )
