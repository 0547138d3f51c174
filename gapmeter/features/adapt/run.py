"""`adapt`: a few-trial search over a policy's settings, run in simulation."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import PathLike
from gapmeter.core.names import select
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.adapt.result import Adaptation
from gapmeter.features.adapt.search import MAX_SETTINGS, SimulatedAdapter
from gapmeter.features.inputs import Globs, Values, load_robot, on_share, options_from
from gapmeter.features.policy_inputs import AnyConditions, AnyPolicy, load_trial_inputs
from gapmeter.rollout.box import Ranges, parse_box
from gapmeter.rollout.conditions import fixed
from gapmeter.rollout.episodes import TrialRun
from gapmeter.rollout.input_notes import file_notes
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.rollout.sampling import Trial
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.task import BARKOUR, Task, read_task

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
    options = options_from(TrialOptions, locals(), workers=1)
    box = parse_box(vary, MAX_SETTINGS, scaling=False)
    find_engine(sim)
    inputs = load_trial_inputs(load_robot(robot, base=base), policy, params, conditions)
    with Runner(inputs, read_task(Path(task)), options) as runner:
        if isinstance(score, str):
            _check_measure(score, runner.setup.task)
        runner.check([box.trial(0, box.low), box.trial(0, box.high)])
        adapter = SimulatedAdapter(box.ranges, method=method, trials=trials, seed=seed, file=file)
        for number in range(len(adapter.result().trials), trials):
            changes = {name: fixed(value) for name, value in adapter.ask().items()}
            [run] = runner.run([Trial(number, changes)], sim, keep=callable(score))
            if callable(score):
                adapter.tell(score(run))
            elif score is None:
                adapter.tell_measure(run.success + run.seconds / runner.setup.seconds)
            elif score not in run.measures and (run.measures or run.success):
                raise _unknown_measure(score, run.measures)
            else:
                adapter.tell_measure(run.measures.get(score))
            on_share(progress, "trials")((number + 1) / trials)
    return replace(adapter.result(), notes=tuple(file_notes(runner)))


def _check_measure(measure: str, task: Task) -> None:
    """Trials that stop early have no measures, so they would not show a wrong name."""
    known = [f"mean {rule.channel}" for rule in task.rules if rule.kind == "mean"]
    is_known = any(select(pattern, [measure]) for pattern in known)
    if not is_known and all(rule.kind != BARKOUR for rule in task.rules):
        raise _unknown_measure(measure, known)


def _unknown_measure(measure: str, known: Collection[str]) -> InputError:
    cure = suggest(measure, known) if known else "Add a `mean` rule"
    return InputError(option("score"), f"the task has no measure {measure!r}", cure)
