"""The verb that adapts a policy's settings in simulation."""

from collections.abc import Callable, Mapping, Sequence

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import PathLike
from gapmeter.core.names import select
from gapmeter.core.progress import OnProgress
from gapmeter.features.adapt.result import Adaptation
from gapmeter.features.adapt.search import Adapter, PlanSimulation
from gapmeter.features.inputs import Globs, Values, as_globs, on_share
from gapmeter.features.policy_inputs import AnyConditions, AnyPolicy, open_runner
from gapmeter.rollout.conditions import fixed, parse_value_ranges
from gapmeter.rollout.episodes import TrialRun
from gapmeter.rollout.runner import TrialOptions
from gapmeter.rollout.sampling import Trial
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.task import BARKOUR, Task

Ranges = Mapping[str, Sequence[float]]
Score = str | Callable[[TrialRun], float] | None


def adapt(
    robot: PathLike | Robot,
    policy: AnyPolicy,
    *,
    task: PathLike,
    vary: Ranges | Globs,
    trials: int = 50,
    method: str = "awr",
    score: Score = None,
    file: PathLike | None = None,
    sim: str = "mujoco",
    params: Values | None = None,
    conditions: AnyConditions = (),
    seconds: float | None = None,
    seed: int = 0,
    base: str | None = None,
    timestep: float | None = None,
    progress: OnProgress | None = None,
) -> Adaptation:
    """Search settings such as `policy.kp_scale`, one simulated trial at a time, as on hardware.

    Args:
        vary: Each setting's lowest and highest value.
        score: A function of a trial, which has its `recording`; or one of its measures, which is
            then raised. By default 1 for a success, plus the share of the time that it lasted.
        file: Saves the search, and goes on with one that is there.
    """
    ranges = vary if isinstance(vary, Mapping) else parse_value_ranges(as_globs(vary))
    options = TrialOptions(seconds, seed, timestep, workers=1)
    find_engine(sim)
    ranges = Adapter(ranges).result().ranges  # Checked, before anything is written.
    with open_runner(robot, policy, task, params, conditions, options, base) as runner:
        if isinstance(score, str):
            _check_measure(score, runner.stage.task)
        for end in (0, -1):
            changes = {name: fixed(ends[end], where="--vary") for name, ends in ranges.items()}
            runner.check([Trial(0, changes)])
        adapter = PlanSimulation(ranges, method=method, trials=trials, seed=seed, file=file)
        for number in range(len(adapter.result().trials), trials):
            changes = {name: fixed(value) for name, value in adapter.ask().items()}
            [run] = runner.run([Trial(number, changes)], sim, keep=callable(score))
            if callable(score):
                adapter.tell(score(run))
            else:
                adapter.tell_measure(_score(run, score, runner.stage.seconds))
            on_share(progress, "trials")((number + 1) / trials)
    return adapter.result()


def _check_measure(measure: str, task: Task) -> None:
    """Trials that stop early have no measures, so they would not show a wrong name."""
    known = [f"mean {rule.channel}" for rule in task.rules if rule.kind == "mean"]
    is_known = any(select(pattern, [measure]) for pattern in known)
    if not is_known and all(rule.kind != BARKOUR for rule in task.rules):
        cure = suggest(measure, known) if known else "Add a `mean` rule"
        raise InputError("--score", f"the task has no measure {measure!r}", cure)


def _score(run: TrialRun, measure: str | None, seconds: float) -> float | None:
    if measure is None:
        return run.success + run.seconds / seconds
    if measure not in run.measures and (run.measures or run.success):
        problem = f"the task has no measure {measure!r}"
        raise InputError(
            "--score",
            problem,
            suggest(measure, run.measures) if run.measures else "Add a `mean` rule",
        )
    return run.measures.get(measure)
