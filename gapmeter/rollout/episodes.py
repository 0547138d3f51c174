"""The closed-loop rollout of one batch of trials. Workers run this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.user_code import as_bad_input
from gapmeter.recordings.recording import (
    ANGULAR,
    LINEAR,
    MEASURED,
    POSITION,
    QUATERNION,
    Channel,
    Recording,
)
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.environment import UNMOVED, Environment
from gapmeter.rollout.policy import Senses
from gapmeter.rollout.sampling import Sample
from gapmeter.simulators.actuators.delay_line import throughout
from gapmeter.simulators.actuators.law import Commands, clipped
from gapmeter.simulators.engine import Bodies, Engine, Motion
from gapmeter.simulators.engines.registry import EnginePool
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.tasks.judge import Verdict, broken_rows, failure_at, instant_rules, judge
from gapmeter.tasks.signals import Signals
from gapmeter.tasks.task import Task

# A trial that has broken a rule for good is stopped within this time.
_CHECK_SECONDS = 1.0


@dataclass(frozen=True)
class TrialRun:
    """`conditions` holds its draws, and `measures` the figures that the task's rules rest on."""

    number: int
    success: bool
    failure: str | None
    seconds: float
    measures: dict[str, float]
    conditions: dict[str, float]
    timestep: float
    recording: Recording | None = field(default=None, repr=False, metadata={"json": False})


@dataclass(frozen=True, eq=False)
class TrialSetup:
    """What every batch shares."""

    engines: EnginePool
    policies: tuple[BoundPolicy, ...]
    task: Task
    seconds: float
    seed: int


@dataclass(frozen=True, eq=False)
class Batch:
    """Trials that are stepped together. The engine takes `substeps` for each policy step.

    `keep` gives every trial its recording, and `examples` the first that succeeds or fails.
    """

    engine: type[Engine]
    policy: int
    substeps: int
    lanes: list[Sample]
    keep: bool
    examples: bool = False


def policy_steps(seconds: float, rate: float) -> int:
    return max(int(np.ceil(seconds * rate - 1e-6)), 1)


def idle_commands(bound: BoundPolicy, environment: Environment) -> Commands:
    """Each lane's, with its gains, for holding the default pose."""
    kp = bound.kp * environment.values["policy.kp_scale"][:, None]
    kd = bound.kd * environment.values["policy.kd_scale"][:, None]
    zero = np.zeros_like(kp)
    return Commands(zero + bound.pose, zero, kp, kd, zero, zero + 1)


def last_state(motion: Motion) -> Motion:
    """With no axis for steps. A lane that diverged is at rest, so that a policy can read it."""
    state = Motion(*(part[-1] for part in motion))
    if np.isnan(state.position).any() or np.isnan(state.pose).any():
        pose = np.where(np.isnan(state.pose), UNMOVED, state.pose)
        return Motion(*map(np.nan_to_num, state._replace(pose=pose)))
    return state


def run_batch(setup: TrialSetup, batch: Batch) -> list[TrialRun]:
    rollout = _Rollout(setup, batch)
    rollout.run()
    runs = [rollout.result(lane) for lane in range(len(batch.lanes))]
    outcomes = [run.success for run in runs]
    firsts = map(outcomes.index, set(outcomes) if batch.examples else ())
    for lane in range(len(runs)) if batch.keep else firsts:
        runs[lane] = replace(runs[lane], recording=rollout.recording(lane, runs[lane]))
    return runs


class _Rollout:
    def __init__(self, setup: TrialSetup, batch: Batch) -> None:
        self._setup, self._batch, self._bound = setup, batch, setup.policies[batch.policy]
        self._policy, self._mechanism = self._bound.policy, setup.engines.layout.mechanism
        self._steps, lanes = policy_steps(setup.seconds, self._policy.rate), len(batch.lanes)
        self._environment = Environment(self._mechanism, self._bound, batch.lanes, setup.seed)
        self._history = _History(self._mechanism, self._policy.action, self._steps, lanes)
        self._engine = setup.engines.opened(batch.engine)
        self._last_rows = np.full(lanes, self._steps)
        self._is_over = np.zeros(lanes, bool)
        self._aborts: dict[int, str] = {}
        self._idle = idle_commands(self._bound, self._environment)

    def run(self) -> None:
        engine, history, environment = self._engine, self._history, self._environment
        rate, steps = self._policy.rate, self._batch.substeps
        position, bodies = environment.start()
        velocity, checked = np.zeros_like(position), 0
        values = self._setup.engines.layout.unpack(
            np.array([own.vector for own in self._batch.lanes]),
            self._bound.controllers(self._batch.engine),
        )
        earlier = Commands(*(field[None] for field in self._idle))
        engine.reset(values, position, velocity, earlier, 1 / rate / steps, bodies)
        held = {name: throughout(field, steps) for name, field in earlier._asdict().items()}
        history.write(0, position=position, pose=bodies.pose, twist=bodies.twist)
        for step in range(self._steps):
            command = self._command(step, environment.senses(step, position, velocity, bodies))
            history.write(step, **{"target": self._idle.target, self._policy.action: command})
            if (gravity := environment.new_gravity(step)) is not None:
                engine.set_gravity(gravity)
            command = clipped(command, *self._bound.action_range)
            held[self._policy.action] = throughout(command[None], steps)
            state = last_state(engine.advance(Commands(**held)))
            if not np.isnan(engine.diverged_at).all():
                self._end(~np.isnan(engine.diverged_at), step, "diverged")
            position, velocity, effort, pose, twist = state
            history.write(step + 1, position=position, velocity=velocity, effort=effort)
            history.write(step + 1, pose=pose, twist=twist)
            bodies = Bodies(pose, twist)
            if step - checked >= _CHECK_SECONDS * rate:
                self._end(self._has_failed(slice(checked, step + 1)), step)
                checked = step
            if self._is_over.all():
                return
        history.write(self._steps, **{"target": self._idle.target, self._policy.action: command})

    def result(self, lane: int) -> TrialRun:
        sample, task = self._batch.lanes[lane], self._setup.task
        stamps = np.arange(self._last_rows[lane] + 1) / self._policy.rate
        channels = self._history.of_lane(lane, stamps)
        signals = Signals(task, self._mechanism, channels, f"trial {sample.number}")
        if stand_ins := self._mechanism.stand_ins:
            # What comes after a trial has failed for good changes nothing.
            rows = int(np.append(broken_rows(task, signals, stamps, stamps), True).argmax())
            position, pose = self._history.states(lane, rows)
            values = self._setup.engines.layout.unpack(sample.vector[None])
            position = position - values["encoder_offset"]
            cure = "if that is a fall, give the task an `always` rule that fails the trial sooner"
            stand_ins.check(position, pose, stamps, f"trial {sample.number}", cure)
        task = instant_rules(task) if self._is_over[lane] else task
        verdict = judge(task, signals, signals, stamps)
        if lane in self._aborts:
            verdict = Verdict(self._aborts[lane], {})
        return TrialRun(
            number=sample.number,
            success=verdict.failure is None,
            failure=verdict.failure,
            seconds=float(stamps[-1]),
            measures=verdict.measures,
            conditions=sample.reported,
            timestep=1 / self._policy.rate / self._batch.substeps,
        )

    def recording(self, lane: int, run: TrialRun) -> Recording:
        stamps = np.arange(self._last_rows[lane] + 1) / self._policy.rate
        aborted = f"the simulation diverged, and ends there: {run.failure}" * (lane in self._aborts)
        return Recording(
            f"trial-{run.number}",
            {**self._history.of_lane(lane, stamps), **self._gain_channels(lane)},
            run.conditions,
            run.success,
            simulated=True,
            notes=(aborted,) if aborted else (),
            aborted=aborted,
        )

    def _gain_channels(self, lane: int) -> dict[str, Channel]:
        """Joints under the model's own servos get none, as a replay would replace those servos."""
        values = self._batch.lanes[lane].values
        has_servo = self._bound.controllers(self._batch.engine)["own_servo"] > 0
        has_servo &= all(values[f"policy.{gain}_scale"] == 1 for gain in ("kp", "kd"))
        return {
            f"{joint}.{gain}": Channel(np.zeros(1), getattr(self._idle, gain)[lane, [index]])
            for index, joint in enumerate(self._mechanism.joint_names)
            for gain in ("kp", "kd")
            if not has_servo[index]
        }

    def _command(self, step: int, senses: Senses) -> Floats:
        with as_bad_input(f"policy {self._policy.name}", "Correct it"):
            answer = np.asarray(self._policy.act(senses), float)
        if answer.shape != senses.position.shape:
            raise InputError(
                f"policy {self._policy.name}",
                f"returned an array of shape {answer.shape}",
                f"Return a row for each trial and a column for each joint: {senses.position.shape}",
            )
        if not np.isfinite(answer).all():
            self._end(~np.isfinite(answer).all(axis=1), step, "the policy gave no finite action")
            answer = np.where(np.isfinite(answer), answer, 0)
        command: Floats = getattr(self._idle, self._policy.action).copy()
        command[:, self._bound.joints] = answer
        return command

    def _has_failed(self, steps: slice) -> Flags:
        task, lanes = self._setup.task, np.flatnonzero(~self._is_over)
        failed = np.zeros(len(self._is_over), bool)
        if len(lanes):
            channels, stamps = self._history.end_to_end(steps, lanes)
            elapsed = np.repeat(np.arange(steps.start, steps.stop) / self._policy.rate, len(lanes))
            signals = Signals(task, self._mechanism, channels, "trial")
            broken = broken_rows(task, signals, stamps, elapsed)
            failed[lanes] = broken.reshape(-1, len(lanes)).any(axis=0)
        return failed

    def _end(self, lanes: Flags, step: int, abort: str | None = None) -> None:
        newly = np.flatnonzero(lanes & ~self._is_over)
        if not len(newly):
            return
        self._is_over[newly], self._last_rows[newly] = True, step
        if abort:
            failure = failure_at(abort, step / self._policy.rate)
            self._aborts |= dict.fromkeys(newly.tolist(), failure)
        self._engine.retire(self._is_over)


class _History:
    """`rows` is (steps, lanes, channels). A row holds a state and the command given in it."""

    def __init__(self, mechanism: Mechanism, action: str, steps: int, lanes: int) -> None:
        commanded = dict.fromkeys((action, "target"))
        groups = {
            **{q: (mechanism.joint_names, (q,)) for q in (*MEASURED, *commanded)},
            "pose": (tuple(mechanism.bodies), (*POSITION, *QUATERNION)),
            "twist": (tuple(mechanism.bodies), (*LINEAR, *ANGULAR)),
        }
        names: list[str] = []
        self._spans = {}
        for group, (owners, quantities) in groups.items():
            first = len(names)
            names += [f"{owner}.{quantity}" for owner in owners for quantity in quantities]
            self._spans[group] = slice(first, len(names))
        self._columns = {name: column for column, name in enumerate(names)}
        self.rows = np.zeros((steps + 1, lanes, len(names)))

    def write(self, step: int, **groups: Floats) -> None:
        row = self.rows[step]
        for group, values in groups.items():
            row[:, self._spans[group]] = values.reshape(len(row), -1)

    def states(self, lane: int, rows: int) -> tuple[Floats, Floats]:
        """The joints' positions and the bodies' poses in a lane's first rows."""
        table = self.rows[:rows, lane]
        return table[:, self._spans["position"]], table[:, self._spans["pose"]]

    def of_lane(self, lane: int, stamps: Floats) -> Mapping[str, Channel]:
        return _Channels(self._columns, stamps, self.rows[: len(stamps), lane])

    def end_to_end(self, steps: slice, lanes: Ints) -> tuple[Mapping[str, Channel], Floats]:
        """Join some rows of many lanes into one run with dummy stamps, to judge them at once."""
        table = self.rows[steps][:, lanes].reshape(-1, len(self._columns))
        stamps = np.arange(len(table), dtype=float)
        return _Channels(self._columns, stamps, table), stamps


class _Channels(Mapping[str, Channel]):
    """Channels are made on demand, since a task reads few of them."""

    def __init__(self, columns: Mapping[str, int], stamps: Floats, table: Floats) -> None:
        self._columns, self._stamps, self._table = columns, stamps, table

    def __getitem__(self, name: str) -> Channel:
        return Channel(self._stamps, self._table[:, self._columns[name]].copy())

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
