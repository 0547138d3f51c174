"""Replays runs under many candidate parameter vectors, on as many cores as pay."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Self, TypeVar

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.executor import open_executor
from gapmeter.core.notes import notes_of_runs
from gapmeter.core.spelling import option
from gapmeter.playback import jobs
from gapmeter.playback.aligned_run import align
from gapmeter.playback.batch import step_count
from gapmeter.playback.deviation import fit_weights
from gapmeter.playback.joint_channels import where
from gapmeter.playback.losses import Loss
from gapmeter.playback.observer import observed
from gapmeter.playback.options import BOTH, ReplayOptions
from gapmeter.playback.segments import Segment, cut
from gapmeter.recordings.recording import Recording
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.engine import HUNG_RUNS, NATIVE_ACTUATORS, Engine, stepping_cost
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot

Result = TypeVar("Result")

MAX_STEPS = 100_000_000
# Starting workers takes about a second, so they wait until this much work has come.
WORKERS_PAY_AFTER_SECONDS = 2.0
# Threads start at once, but each share costs about ten milliseconds of Python. On a cluster, that
# is another machine's time.
_MIN_SHARE_SECONDS, _MIN_REMOTE_SHARE_SECONDS = 0.04, 0.01
# Each process holds its own copy of the logs. One replay of this many values is not worth that.
_MAX_COPIED_VALUES = 5_000_000


class Replayer:
    """One robot, some runs and one engine. Results do not depend on the number of workers."""

    def __init__(
        self, robot: Robot, recordings: Sequence[Recording], options: ReplayOptions
    ) -> None:
        robot = robot.for_runs(recordings)
        self.robot, self.options, self.mechanism = robot, options, robot.mechanism
        self.engine = find_engine(options.sim)
        self.runs = [align(recording, robot, options) for recording in recordings]
        self.segments = cut(self.runs, self.mechanism, options.window, options.horizon)
        self.scored = np.any([run.scored for run in self.runs], axis=0)
        torques = [run.torque.scored for run in self.runs if run.torque]
        self.scored_efforts = np.any([np.zeros_like(self.scored), *torques], axis=0)
        if options.signal == BOTH and not torques:
            cure = f"Map the columns <joint>.effort, or leave out {option('signal')}"
            raise InputError(where(recordings[0]), "holds no measured torque to score", cure)
        self.weights = fit_weights(robot)
        tracks = tuple(run.track for run in self.runs)
        self._context = jobs.ReplayContext(robot.layout, tracks, self.weights)
        self._open(self.engine)
        self.layout = self._context.layout
        self._executor = open_executor(self._context, options.workers, options.scheduler)
        self._seconds_of_work = 0.0
        self._last_replay: dict[tuple[type[Engine], bytes, float], list[jobs.Trace]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close()
        self._context.close()

    @property
    def is_hung(self) -> bool:
        """Whether a floating base is held in every run, so that nothing shows its mass."""
        return all(run.is_hung for run in self.runs)

    @property
    def has_contact(self) -> bool:
        return bool(self.mechanism.shapes) and not self.is_hung

    def in_engine(self, engine: type[Engine]) -> Self:
        """The same runs and workers under another engine. It closes with this one."""
        self._open(engine)
        other = copy.copy(self)
        other.engine = engine
        return other

    def lane_losses(
        self, vectors: Floats, segments: Sequence[Segment], timestep: float, loss: Loss
    ) -> Floats:
        """(candidates, segments)."""
        return np.array(self._spread(partial(jobs.losses, loss=loss), vectors, segments, timestep))

    def errors(
        self, vectors: Floats, segments: Sequence[Segment], timestep: float, stride: int = 1
    ) -> Floats:
        """(candidates, columns, rows) of `jobs.errors`, the segments' rows one after another."""
        work = partial(jobs.errors, stride=stride)
        by_candidate = self._spread(work, vectors, segments, timestep)
        shape = len(vectors), len(self.weights), sum(len(s.rows[::stride]) for s in segments)
        errors = np.empty(shape, by_candidate[0][0].dtype)
        for joined, parts in zip(errors, by_candidate, strict=True):
            np.concatenate(parts, axis=1, out=joined)
            parts.clear()
        return errors

    def cost(self, steps: float) -> float:
        """Roughly the seconds that one core needs for that many steps of one lane."""
        return stepping_cost(self.engine, self.mechanism, steps)

    def values(self, run: int, vector: Floats) -> LaneValues:
        """Those of one lane in that run."""
        return self._context.values(self.engine, [run], vector[None])

    def supports(self, feature: str) -> bool:
        return self._context.simulator(self.engine).supports(feature)

    def approximations(self, vector: Floats) -> list[str]:
        return self._context.simulator(self.engine).all_approximations(self.values(0, vector))

    def traces(
        self, vectors: Floats, segments: Sequence[Segment], timestep: float, full: bool = False
    ) -> list[list[jobs.Trace]]:
        """By candidate, then by segment."""
        traces = self._spread(partial(jobs.traces, full=full), vectors, segments, timestep)
        for vector, own in zip(vectors, traces, strict=True):
            for trace in own:
                self._check_missing_meshes(trace, vector)
        return traces

    def replay(self, vector: Floats, timestep: float) -> list[jobs.Trace]:
        """One candidate on all the segments. The last is kept, as callers often ask again."""
        if (key := (self.engine, vector.tobytes(), timestep)) not in self._last_replay:
            segments = self.observed(vector, self.segments, timestep)
            self._last_replay = {key: self.traces(vector[None], segments, timestep)[0]}
        return self._last_replay[key]

    def observed(
        self, vector: Floats, segments: Sequence[Segment], timestep: float
    ) -> list[Segment]:
        """With the start states that a walking robot has under those values."""

        def replay(rounds: list[Segment]) -> list[jobs.Trace]:
            return self.traces(vector[None], rounds, timestep, full=True)[0]

        return observed(self.mechanism, self.runs, segments, replay)

    def highest(self, field: str) -> Floats:
        """Each joint's largest value of one command field, over all the runs."""
        by_run = [run.track.command(field).values.max(axis=0) for run in self.runs]
        highest: Floats = np.max(by_run, axis=0)
        return highest

    def notes(self) -> list[str]:
        of_runs = notes_of_runs([(run.recording.name, run.notes) for run in self.runs])
        return [*self.mechanism.notes, *of_runs]

    def _open(self, engine: type[Engine]) -> None:
        """Refuses now what the engine cannot simulate."""
        simulator = self._context.simulator(engine)
        hung = [run.recording for run in self.runs if run.is_hung]
        if hung and not simulator.supports(HUNG_RUNS):
            raise InputError(
                where(hung[0]),
                f"{engine.name} can neither swing a base, nor hold it in some runs only",
                f"Use {option('sim', 'mujoco')}, or replay the hung runs alone and with no `hook`",
            )
        is_on = np.any([run.track.controllers["native_on"] for run in self.runs], axis=0)
        for actuator in compress(self.mechanism.native_actuators, is_on):
            simulator.require(NATIVE_ACTUATORS, actuator.name or f"actuator {actuator.index}")

    def _spread(
        self,
        function: Callable[[jobs.ReplayContext, jobs.Job], list[Result]],
        vectors: Floats,
        segments: Sequence[Segment],
        timestep: float,
    ) -> list[list[Result]]:
        candidates = range(len(vectors))
        steps = [step_count(segment, timestep) for segment in segments]
        self._check_length(segments[int(np.argmax(steps))], max(steps), timestep)
        longest_first = sorted(range(len(segments)), key=lambda index: -steps[index])
        lanes = [(candidate, index) for index in longest_first for candidate in candidates]

        # Lanes that the engine steps at once stay together, and cost what the longest does.
        at_once = self.engine.lanes_at_once
        work = np.array([steps[index] for _, index in lanes[::at_once]], dtype=float)
        simulator = self._context.simulator(self.engine)
        controllers = self.runs[segments[0].run].track.controllers
        in_threads = simulator.suits_threads(self.layout.unpack(vectors, controllers))
        workers = self._useful_workers(self.cost(work.sum() * at_once), len(candidates), in_threads)
        owners = ((np.cumsum(work) - work / 2) * workers // work.sum()).repeat(at_once)
        job_list = []
        for owner in np.unique(owners):
            share = list(compress(lanes, owners == owner))
            own = [candidate for candidate, _ in share], [segments[index] for _, index in share]
            job_list.append(jobs.Job(self.engine, vectors, *own, timestep))
        done = self._executor.map(function, job_list, in_threads)
        by_lane = dict(zip(lanes, (lane for share in done for lane in share), strict=True))
        return [[by_lane[c, index] for index in range(len(segments))] for c in candidates]

    def _useful_workers(self, seconds: float, candidates: int, in_threads: bool) -> int:
        most = self._executor.workers(in_threads)
        if self.options.scheduler is not None:
            return int(np.clip(seconds / _MIN_REMOTE_SHARE_SECONDS, 1, most))
        if in_threads:
            return int(np.clip(seconds / _MIN_SHARE_SECONDS, 1, most))
        values = sum(track.position.size for track in self._context.tracks)
        if self.engine.uses_gpu or (candidates == 1 and values > _MAX_COPIED_VALUES):
            return 1
        self._seconds_of_work += seconds
        return most if self._seconds_of_work >= WORKERS_PAY_AFTER_SECONDS else 1

    def _check_missing_meshes(self, trace: jobs.Trace, vector: Floats) -> None:
        run, stand_ins = self.runs[trace.segment.run], self.mechanism.stand_ins
        if stand_ins and not run.is_hung:
            cure = f"if only the replay falls, cut it short with {option('window')}"
            time, name = run.track.time[trace.segment.span], f"the replay of {run.recording.name}"
            offset = self.values(trace.segment.run, vector)["encoder_offset"]
            stand_ins.check(trace.position - offset, trace.pose, time, name, cure)

    def _check_length(self, segment: Segment, steps: int, timestep: float) -> None:
        if steps > MAX_STEPS:
            raise InputError(
                where(self.runs[segment.run].recording),
                f"{segment.duration:g} s at a step of {timestep:.2g} s is over the limit of "
                f"{MAX_STEPS:,} steps",
                f"Look for a stray time stamp, or choose a part with {option('start')} and "
                f"{option('end')}",
            )
