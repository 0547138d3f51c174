"""Runs trials as lanes, in batches that do not depend on the number of workers."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.executor import open_executor
from gapmeter.playback.options import (
    MAX_TIMESTEP,
    check_timestep,
    check_workers,
)
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import (
    NAMED,
    SETTING,
    Conditions,
    overlaid,
    parse_conditions,
    unstated_setting,
)
from gapmeter.rollout.episodes import Batch, Stage, TrialRun, policy_steps, run_batch
from gapmeter.rollout.observations import DescribedNetwork
from gapmeter.rollout.policy import Policy
from gapmeter.rollout.sampling import Drawn, Randomizer, Sampler, Trial
from gapmeter.simulators.actuators.motors import effective_gains
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.engines.pool import EnginePool
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.stability import MIN_TIMESTEP, StabilityLimit, own_step
from gapmeter.tasks.task import Task

DEFAULT_SECONDS = 10.0
MAX_POLICY_STEPS, MAX_TRIALS = 500_000, 1_000_000
# Of the policy's steps: in one batch's lanes together, and in all the recordings that are kept.
_ROWS_A_BATCH, _MAX_KEPT_ROWS = 500_000, 4_000_000
# A batch pays for Python at each step, so trials are split only into parts of this many seconds.
_BATCH_SECONDS, _MAX_LANES = 4.0, 50
# Worker processes start only for work of at least this many seconds.
_WORTH_WORKERS = 4.0
_BATCHES_A_WORKER = 8
_OF_A_MOVING_BASE = {"linear_velocity", "angular_velocity", "height"}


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


def _check_base(policy: Policy, robot: Robot) -> None:
    """A walker on a base that is held only by default could never fall."""
    act = inspect.unwrap(policy.act)
    senses = {term.kind for term in act.terms} if isinstance(act, DescribedNetwork) else set()
    if robot.base is None and "base" not in robot.mechanism.bodies and senses & _OF_A_MOVING_BASE:
        problem = f"has no free joint, and {policy.name} senses the motion of its base"
        raise InputError(robot.source, problem, "Pass --base free, or --base fixed to hold it")


class Runner:
    """`conditions` and `samplers` go on top of the task's own conditions."""

    def __init__(
        self,
        robot: Robot,
        policies: Sequence[Policy],
        task: Task,
        parameters: Parameters,
        options: TrialOptions,
        conditions: Conditions | None = None,
        samplers: Iterable[Sampler] = (),
    ) -> None:
        self.robot, self.options, self._fitted_at = robot, options, parameters.timestep
        self.fitted_under = parameters.fitted_under
        self.variant = f"with {parameters.source}" if parameters.values else ""
        stated = overlaid(parse_conditions(task.conditions), conditions or {})
        self.dealer = Randomizer(robot.layout, parameters, stated, options.seed, samplers)
        seconds = options.seconds or task.min_duration or DEFAULT_SECONDS
        if seconds < task.min_duration:
            problem = f"{seconds:g} s is under the task's min_duration, so every trial would fail"
            raise InputError("--seconds", problem, f"Give {task.min_duration:g} or more")
        if any(seconds * policy.rate > MAX_POLICY_STEPS for policy in policies):
            problem = f"a trial of {seconds:g} s is over {MAX_POLICY_STEPS} steps of the policy"
            raise InputError("--seconds", problem, "Make it shorter")
        for policy in policies:
            _check_base(policy, robot)
        mounted = tuple(BoundPolicy(policy, robot) for policy in policies)
        self.stage = Stage(EnginePool(robot.layout), mounted, task, seconds, options.seed)
        self._executor = open_executor(self.stage, options.workers, options.scheduler)
        self._last_substeps = b"", 0  # Trials in a row often share their values.
        self._spent = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close()
        self.stage.engines.close()

    def run(
        self,
        trials: Sequence[Trial],
        sim: str = "mujoco",
        policy: int = 0,
        keep: bool = False,
        on_share: Callable[[float], None] | None = None,
    ) -> list[TrialRun]:
        """In the order given. `keep` gives each its recording."""
        self.check_size(len(trials), keep)
        drawn = self.check(trials, policy)
        places, batches = self._batched(drawn, sim, policy, keep)
        self._spent += sum(map(self._cost, batches))
        is_small = self._spent < _WORTH_WORKERS and self.options.scheduler is None
        stays_here = is_small or not self._can_travel
        at_once = 1 if stays_here else _BATCHES_A_WORKER * self._executor.workers(False)
        results: list[TrialRun] = []
        for first in range(0, len(batches), at_once):
            for runs in self._executor.map(run_batch, batches[first : first + at_once], False):
                results += runs
            if on_share:
                on_share(len(results) / len(trials))
        return [results[place] for place in np.argsort(places)]

    def check_size(self, trials: int, keep: bool) -> None:
        if trials > MAX_TRIALS:
            raise InputError("--trials", f"{trials} trials are over {MAX_TRIALS}", "Ask for fewer")
        rate = max(mounted.policy.rate for mounted in self.stage.policies)
        if keep and trials * self.stage.seconds * rate > _MAX_KEPT_ROWS:
            problem = f"the recordings would have over {_MAX_KEPT_ROWS} rows together"
            raise InputError("--keep", problem, "Keep fewer or shorter trials")

    def approximations(self, sim: str) -> list[str]:
        engine, vector = find_engine(sim), self.dealer.draw(Trial(0)).vector
        values = self.robot.layout.unpack(vector[None], self.stage.policies[0].controllers(engine))
        return self.stage.engines.opened(engine).all_approximations(values)

    def check(self, trials: Sequence[Trial], policy: int = 0) -> list[Drawn]:
        """Their draws. A function may read any setting, but a network only those that it lists."""
        drawn = [self.dealer.draw(trial) for trial in trials]
        own = self.stage.policies[policy].policy
        settings = {name for lane in drawn for name in lane.named}.difference(NAMED)
        if isinstance(act := inspect.unwrap(own.act), DescribedNetwork):
            known = [*NAMED, *(SETTING + name for name in act.setting_names)]
            for name in settings.difference(known):
                raise InputError(name, f"is no setting of {own.name}", suggest(name, known))
        for lane in drawn:  # So that what a policy is told does not depend on its batch.
            lane.named.update({n: unstated_setting(n) for n in settings - lane.named.keys()})
        return drawn

    @cached_property
    def _can_travel(self) -> bool:
        """A function that holds an open session, a file or a lock cannot be sent to a worker."""
        from loky.backend.reduction import dumps

        for own in (mounted.policy for mounted in self.stage.policies):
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
        self, drawn: Sequence[Drawn], sim: str, policy: int, keep: bool
    ) -> tuple[list[int], list[Batch]]:
        """With the trials' places, in the order of the batches' lanes."""
        engine, layout = find_engine(sim), self.robot.layout
        opened, groups = self.stage.engines.opened(engine), defaultdict(list)
        controllers = self.stage.policies[policy].controllers(engine)
        for place, lane in enumerate(drawn):
            method = opened.methods(layout.unpack(lane.vector[None], controllers))[0]
            groups[self._substeps_of(lane, policy, engine), method].append(place)
        steps = policy_steps(self.stage.seconds, self.stage.policies[policy].policy.rate)
        limit = min(_MAX_LANES, engine.max_lanes, max(_ROWS_A_BATCH // steps, 1))
        places, batches = [], []
        for (substeps, _), members in groups.items():
            cost = self._cost(Batch(engine, policy, substeps, [drawn[members[0]]], keep))
            most = min(math.ceil(_BATCH_SECONDS / cost), limit)
            for part in np.array_split(members, math.ceil(len(members) / most)):
                places += part.tolist()
                batches.append(Batch(engine, policy, substeps, [drawn[i] for i in part], keep))
        return places, batches

    def _substeps_of(self, lane: Drawn, policy: int, engine: type[Engine]) -> int:
        """The step is chosen as in a replay."""
        mounted, layout = self.stage.policies[policy], self.robot.layout
        period = 1 / mounted.policy.rate
        if self.options.timestep is not None:
            return math.ceil(period / self.options.timestep - 1e-6)
        scales = [lane.named[f"{SETTING}{gain}_scale"] for gain in ("kp", "kd")]
        key = np.r_[policy, engine.has_implicit_kd, scales, lane.vector].tobytes()
        if key != self._last_substeps[0]:

            def limit_of(vector: Floats, scales: Sequence[float] = (1, 1)) -> StabilityLimit:
                values = layout.unpack(vector[None], mounted.controllers(engine))
                gains = scales[0] * mounted.kp, scales[1] * mounted.kd
                kp, kd = effective_gains(layout.motor, *gains, values)
                limit = StabilityLimit()
                limit.add(layout.mechanism, mounted.pose[None], values, kp[0], kd[0])
                return limit

            limit = limit_of(lane.vector, scales)
            own = own_step(layout.mechanism, engine.has_implicit_kd, mounted.own_servos)
            step = self._fitted_at or own
            if step is None or not limit.allows(step, own, lambda: limit_of(layout.stock)):
                step = limit.smooth_step(min(layout.mechanism.timestep, MAX_TIMESTEP))
            if step < MIN_TIMESTEP:
                problem = f"its gains are too stiff for {self.robot.source} at any usable step"
                cure = "Check that they are in SI units, or give the joints some armature"
                raise InputError(f"policy {mounted.policy.name}", problem, cure)
            self._last_substeps = key, math.ceil(period / step - 1e-6)
        return self._last_substeps[1]

    def _cost(self, batch: Batch) -> float:
        """Roughly, in seconds of one core."""
        mechanism, engine = self.robot.mechanism, batch.engine
        steps = self.stage.seconds * self.stage.policies[batch.policy].policy.rate * batch.substeps
        size = len(mechanism.joints) + 6 * len(mechanism.bodies)
        slowdown = engine.contact_slowdown if mechanism.shapes else 1
        return len(batch.lanes) * steps * size * slowdown * engine.seconds_per_joint_step
