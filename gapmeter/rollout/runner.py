"""Runs trials as lanes, in batches that do not depend on the number of workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.executor import open_executor
from gapmeter.core.spelling import option
from gapmeter.playback.options import MAX_TIMESTEP, check_timestep, check_workers
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import (
    BUILT_IN,
    SETTING,
    Conditions,
    default_setting,
    override,
    parse_conditions,
)
from gapmeter.rollout.episodes import Batch, TrialRun, TrialSetup, policy_steps, run_batch
from gapmeter.rollout.policy import Policy
from gapmeter.rollout.policy_file import network_of
from gapmeter.rollout.sampling import Randomizer, Sample, Sampler, Trial
from gapmeter.simulators.actuators.motors import effective_gains
from gapmeter.simulators.engine import Engine, stepping_cost
from gapmeter.simulators.engines.registry import EnginePool, find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.stability import MIN_TIMESTEP, StabilityLimit, link_masses, model_timestep
from gapmeter.tasks.task import Task

DEFAULT_SECONDS = 10.0
MAX_POLICY_STEPS, MAX_TRIALS = 500_000, 1_000_000
# Of the policy's steps: in one batch's lanes together, and in all the recordings that are kept.
_MAX_BATCH_ROWS, _MAX_KEPT_ROWS = 500_000, 4_000_000
# A batch pays for Python at each step, so trials are split only into parts of this many seconds.
_BATCH_SECONDS, _MAX_LANES = 4.0, 50
# Worker processes start only for work of at least this many seconds.
_MIN_SECONDS_FOR_WORKERS = 4.0
_BATCHES_PER_WORKER = 8
_BASE_OBSERVATIONS = {"linear_velocity", "angular_velocity", "height", "height_map"}


@dataclass(frozen=True)
class TrialOptions:
    """`seconds` is by default the task's `min_duration`."""

    seconds: float | None = None
    seed: int = 0
    timestep: float | None = None
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_positive("seconds", self.seconds)
        check_timestep("timestep", self.timestep)
        check_workers(self.workers, self.scheduler)


@dataclass(frozen=True)
class TrialInputs:
    """What to run. `conditions` and `samplers` override the task's own conditions."""

    robot: Robot
    policies: Sequence[Policy]
    parameters: Parameters
    conditions: Conditions
    samplers: Sequence[Sampler]


class Runner:
    """Runs trials of some policies on one robot. Use it in a `with` block."""

    def __init__(self, inputs: TrialInputs, task: Task, options: TrialOptions) -> None:
        robot, policies, parameters = inputs.robot, inputs.policies, inputs.parameters
        self.robot, self.parameters, self.options = robot, parameters, options
        conditions = override(parse_conditions(task.conditions), inputs.conditions)
        layout, nominal = robot.layout, robot.layout.resolve(parameters)
        self.randomizer = Randomizer(layout, nominal, conditions, options.seed, inputs.samplers)
        seconds = options.seconds or task.min_duration or DEFAULT_SECONDS
        if seconds < task.min_duration:
            problem = f"{seconds:g} s is under the task's min_duration, so every trial would fail"
            raise InputError(option("seconds"), problem, f"Give {task.min_duration:g} or more")
        if any(seconds * policy.rate > MAX_POLICY_STEPS for policy in policies):
            problem = f"a trial of {seconds:g} s is over {MAX_POLICY_STEPS} steps of the policy"
            raise InputError(option("seconds"), problem, "Make it shorter")
        for policy in policies:
            _check_base(policy, robot)
        bound = tuple(BoundPolicy(policy, robot) for policy in policies)
        self.setup = TrialSetup(EnginePool(layout), bound, task, seconds, options.seed)
        self._executor = open_executor(self.setup, options.workers, options.scheduler)
        self._last_substeps = b"", 0  # Consecutive trials often share their values.
        self._total_cost = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close()
        self.setup.engines.close()

    def run(
        self,
        trials: Sequence[Trial],
        sim: str = "mujoco",
        policy: int = 0,
        keep: bool = False,
        on_share: Callable[[float], None] | None = None,
        examples: bool = False,
    ) -> list[TrialRun]:
        """Return the results in the order given.

        With `keep`, each has its recording. With `examples`, one success and one failure have.
        """
        self.check_size(len(trials), keep)
        samples = self.check(trials, policy)
        places, batches = self._batched(samples, sim, policy, keep)
        batches = [replace(batch, examples=examples) for batch in batches]
        self._total_cost += sum(map(self._cost, batches))
        is_small = self._total_cost < _MIN_SECONDS_FOR_WORKERS and self.options.scheduler is None
        is_local = is_small or not self._is_picklable
        is_local |= find_engine(sim).uses_gpu and self.options.scheduler is None
        at_once = 1 if is_local else _BATCHES_PER_WORKER * self._executor.workers(False)
        results, outcomes = list[TrialRun](), set[bool]()
        for first in range(0, len(batches), at_once):
            for runs in self._executor.map(run_batch, batches[first : first + at_once], False):
                for run in runs:
                    is_spare = run.recording and not keep and run.success in outcomes
                    results.append(replace(run, recording=None) if is_spare else run)
                    outcomes.add(run.success)
            if on_share:
                on_share(len(results) / len(trials))
        return [results[place] for place in np.argsort(places)]

    def check_size(self, trials: int, keep: bool) -> None:
        if trials > MAX_TRIALS:
            problem = f"{trials} trials are over {MAX_TRIALS}"
            raise InputError(option("trials"), problem, "Ask for fewer")
        rate = max(bound.policy.rate for bound in self.setup.policies)
        if keep and trials * self.setup.seconds * rate > _MAX_KEPT_ROWS:
            problem = f"the recordings would have over {_MAX_KEPT_ROWS} rows together"
            raise InputError(option("keep"), problem, "Keep fewer or shorter trials")

    def approximations(self, sim: str) -> list[str]:
        engine, vector = find_engine(sim), self.randomizer.draw(Trial(0)).vector
        values = self.robot.layout.unpack(vector[None], self.setup.policies[0].controllers(engine))
        return self.setup.engines.opened(engine).all_approximations(values)

    def check(self, trials: Sequence[Trial], policy: int = 0) -> list[Sample]:
        """Draw the trials' conditions, and refuse settings that the policy's network lacks."""
        samples = [self.randomizer.draw(trial) for trial in trials]
        own = self.setup.policies[policy].policy
        settings = {name for lane in samples for name in lane.values}.difference(BUILT_IN)
        if network := network_of(own):
            known = [*BUILT_IN, *(SETTING + name for name in network.setting_names)]
            for name in settings.difference(known):
                raise InputError(name, f"is no setting of {own.name}", suggest(name, known))
        for lane in samples:  # So that what a policy is told does not depend on its batch.
            lane.values.update({n: default_setting(n) for n in settings - lane.values.keys()})
        return samples

    @cached_property
    def _is_picklable(self) -> bool:
        """A function that holds an open session, a file or a lock cannot be sent to a worker."""
        from loky.backend.reduction import dumps

        for own in (bound.policy for bound in self.setup.policies):
            try:
                dumps(own)
            except Exception as error:
                if self.options.scheduler is None:
                    return False
                problem = f"cannot be sent to the cluster ({error})"
                cure = "Open such things within the function, and keep them in senses.memory"
                raise InputError(f"policy {own.name}", problem, cure) from None
        return True

    def _batched(
        self, samples: Sequence[Sample], sim: str, policy: int, keep: bool
    ) -> tuple[list[int], list[Batch]]:
        """Return the batches, and the index of the trial in each of their lanes."""
        engine, layout = find_engine(sim), self.robot.layout
        opened, groups = self.setup.engines.opened(engine), defaultdict(list)
        controllers = self.setup.policies[policy].controllers(engine)
        for place, lane in enumerate(samples):
            method = opened.methods(layout.unpack(lane.vector[None], controllers))[0]
            groups[self.substeps(lane, policy, engine), method].append(place)
        steps = policy_steps(self.setup.seconds, self.setup.policies[policy].policy.rate)
        limit = min(engine.max_lanes, max(_MAX_BATCH_ROWS // steps, 1))
        places, batches = [], []
        for (substeps, _), members in groups.items():
            cost = self._cost(Batch(engine, policy, substeps, [samples[members[0]]], keep))
            most = min(math.ceil(_BATCH_SECONDS / cost), _MAX_LANES, limit)
            most = limit if engine.uses_gpu else most
            for part in np.array_split(members, math.ceil(len(members) / most)):
                places += part.tolist()
                batches.append(Batch(engine, policy, substeps, [samples[i] for i in part], keep))
        return places, batches

    def substeps(self, lane: Sample, policy: int, engine: type[Engine]) -> int:
        """The engine's steps for each of the policy's. The timestep is chosen as in a replay."""
        bound, layout = self.setup.policies[policy], self.robot.layout
        period = 1 / bound.policy.rate
        if self.options.timestep is not None:
            return math.ceil(period / self.options.timestep - 1e-6)
        scales = [lane.values[f"{SETTING}{gain}_scale"] for gain in ("kp", "kd")]
        key = np.r_[policy, engine.has_implicit_kd, scales, lane.vector].tobytes()
        if key != self._last_substeps[0]:

            def limit_of(vector: Floats, scales: Sequence[float] = (1, 1)) -> StabilityLimit:
                values = layout.unpack(vector[None], bound.controllers(engine))
                gains = scales[0] * bound.kp, scales[1] * bound.kd
                kp, kd = effective_gains(layout.motor, *gains, values)
                limit = StabilityLimit()
                masses = link_masses(layout.mechanism, bound.pose[None], values)
                limit.add(layout.mechanism, masses, values, kp[0], kd[0])
                return limit

            limit = limit_of(lane.vector, scales)
            own = model_timestep(layout.mechanism, engine.has_implicit_kd, bound.own_servos)
            step = self.parameters.timestep or own
            if step is None or not limit.allows(step, own, lambda: limit_of(layout.stock)):
                step = limit.smooth_step(min(layout.mechanism.timestep, MAX_TIMESTEP))
            if step < MIN_TIMESTEP:
                problem = f"its gains are too stiff for {self.robot.source} at any usable step"
                cure = "Check that they are in SI units, or give the joints some armature"
                raise InputError(f"policy {bound.policy.name}", problem, cure)
            self._last_substeps = key, math.ceil(period / step - 1e-6)
        return self._last_substeps[1]

    def _cost(self, batch: Batch) -> float:
        """Roughly, in seconds of one core."""
        steps = self.setup.seconds * self.setup.policies[batch.policy].policy.rate * batch.substeps
        return stepping_cost(batch.engine, self.robot.mechanism, len(batch.lanes) * steps)


def _check_base(policy: Policy, robot: Robot) -> None:
    """A walking robot whose base is fixed only by default could never fall."""
    network = network_of(policy)
    observes_base = network and network.kinds & _BASE_OBSERVATIONS
    if observes_base and robot.base is None and "base" not in robot.mechanism.bodies:
        problem = f"has no free joint, and {policy.name} senses the motion of its base"
        cure = f"Pass {option('base', 'free')}, or {option('base', 'fixed')} to hold it"
        raise InputError(robot.source, problem, cure)
