"""`trials`: closed-loop rollouts of policies under randomized conditions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gapmeter.core.arguments import check_count, finite_numbers
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.core.settings import Section
from gapmeter.core.spelling import option
from gapmeter.features.inputs import Globs, Values, as_globs, load_robot, on_share, options_from
from gapmeter.features.policy_inputs import (
    AnyConditions,
    AnyPolicy,
    engines_named,
    load_trial_inputs,
)
from gapmeter.features.trials.files import check_folder, recordings_folder, save_trials
from gapmeter.features.trials.result import Examples, TrialCase, Trials
from gapmeter.recordings.sources import OUTCOMES
from gapmeter.rollout.conditions import (
    FACTOR,
    NOISY_SENSORS,
    SIGNS,
    Conditions,
    Distribution,
    parse_assignment,
    parse_conditions,
    unit_of,
)
from gapmeter.rollout.episodes import TrialRun
from gapmeter.rollout.input_notes import input_notes
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.rollout.sampling import Trial
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.intervals import wilson_rate
from gapmeter.tasks.task import read_task


def trials(
    robot: PathLike | Robot,
    policy: AnyPolicy | Sequence[AnyPolicy],
    *,
    task: PathLike,
    trials: int = 20,
    sim: Globs = "mujoco",
    params: Values | None = None,
    conditions: AnyConditions = (),
    sweep: Mapping[str, Iterable[float]] | Globs = (),
    per_trial: Mapping[str, ArrayLike] | None = None,
    seconds: float | None = None,
    seed: int = 0,
    keep: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
    base: str | None = None,
    timestep: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> Trials:
    """Run one or more policies closed loop in one or more engines, and judge them by a task.

    Args:
        trials: How many, for each policy, engine and swept value.
        conditions: On top of the task's own: a dict, a file, a text such as "latency=0:0.02", a
            function from a NumPy Generator to a dict of values, or a list of those.
        sweep: Values to try for some conditions, one condition at a time.
        per_trial: For some conditions, each trial's value. Their length replaces `trials`.
        seconds: Of a trial; by default the task's `min_duration`, or 10.
        keep: Give each trial its `recording`.
        out: A folder for outcomes.csv and any recordings.
    """
    options = options_from(TrialOptions, locals())
    rows = [] if per_trial is None else _rows(per_trial)
    trials = len(rows) or check_count("trials", trials)
    sims, sweeps, output = engines_named(sim), _parse_sweeps(sweep), Output("trials", overwrite)
    for name in (name for row in rows[:1] for name in sweeps if name in row):
        raise InputError(option("per_trial"), f"{name} is swept too", "Keep one")
    if out is not None:
        check_folder(Path(out), output)
        output.check(Path(out) / OUTCOMES)
    inputs = load_trial_inputs(load_robot(robot, base=base), policy, params, conditions)
    changes = [{name: value} for name, values in sweeps.items() for value in values] or [{}]
    pairs, cases = list(product(range(len(inputs.policies)), sims)), list[TrialCase]()
    examples: list[tuple[int, TrialRun]] = []
    with Runner(inputs, read_task(Path(task)), options) as runner:
        runner.check_size(trials * len(changes) * len(pairs), keep)
        rows = rows or [{}] * trials
        planned = [Trial(n, row | change) for change in changes for n, row in enumerate(rows)]
        for place in range(len(inputs.policies)):  # A mistake shows before any simulation.
            runner.check(planned[::trials], place)
        notes = list(runner.robot.mechanism.notes)
        notes += [note for name in sims for note in runner.approximations(name)]
        notes += [note for note in input_notes(runner, changes) if note not in notes]
        for part, (place, name) in enumerate(pairs):
            report = on_share(progress, "trials", part, len(pairs))
            runs = runner.run(planned, name, place, keep, report, examples=True)
            recorded = [(len(cases) + n // trials, x) for n, x in enumerate(runs) if x.recording]
            examples += {run.success: (case, run) for case, run in recorded[::-1]}.values()
            runs = [
                replace(run, recording=None) if run.recording and not keep else run for run in runs
            ]
            for first, change in zip(range(0, len(runs), trials), changes, strict=True):
                cases.append(_case(runner, place, name, change, runs[first : first + trials]))
    by_change = zip(changes, cases, strict=False)
    deterministic = sum(not _is_random(runner, change, case.trials) for change, case in by_change)
    if trials > 1 and deterministic:
        notes.append(
            f"{'at some swept values ' * (deterministic < len(changes))}"
            "nothing is left to chance, so the trials of a case are all the same and the intervals "
            "mean nothing; add start.position or noise to the task's [conditions]"
        )
    units = {
        _swept_name(name, first): "" if first.mode == FACTOR else unit_of(inputs.robot.layout, name)
        for name, (first, *_) in sweeps.items()
    }
    setup, model = runner.setup, inputs.robot.source
    result = Trials(setup.task.name, model, setup.seconds, seed, tuple(cases), units, tuple(notes))
    result = replace(result, examples=Examples(inputs.robot.mechanism, examples))
    if out is not None:
        with recordings_folder(Path(out), output) as staged:
            save_trials(result, staged)
    return result


def _case(
    runner: Runner, policy: int, sim: str, change: Conditions, runs: list[TrialRun]
) -> TrialCase:
    name, parameters = runner.setup.policies[policy].policy.name, runner.parameters
    source = f"{sim} with {parameters.source}".strip() if parameters.values else sim
    swept, value = next(((_swept_name(n, own), own.low) for n, own in change.items()), (None, None))
    names = dict.fromkeys(measure for run in runs for measure in run.measures)
    measures = {n: float(np.mean([r.measures[n] for r in runs if n in r.measures])) for n in names}
    rate = asdict(wilson_rate([run.success for run in runs]))
    case = TrialCase(name, sim, source, swept, value, **rate, measures=measures, trials=())
    return replace(case, trials=tuple(_labelled(run, case, runner.setup.seed) for run in runs))


def _labelled(run: TrialRun, case: TrialCase, seed: int) -> TrialRun:
    """Label a kept recording, so that `success` can group it and pair it with others."""
    if run.recording is None:
        return run
    labels = {"policy": case.label, "simulator": case.source}
    labels["condition"] = f"seed {seed} trial {run.number}"
    labels |= {"failure": run.failure} if run.failure else {}
    source = f"policy {case.policy} in {case.simulator} at {run.timestep:g} s a step"
    conditions = {**run.recording.conditions, **labels}
    return replace(run, recording=replace(run.recording, conditions=conditions, source=source))


def _rows(columns: Mapping[str, ArrayLike]) -> list[dict[str, Distribution]]:
    where = option("per_trial")
    lists = columns.values() if isinstance(columns, Mapping) else ()
    arrays = [finite_numbers(where, own) for own in lists]
    if len({own.shape for own in arrays}) != 1 or arrays[0].ndim != 1 or not arrays[0].size:
        raise InputError(
            where, "has no lists of one length", "Give each name a value for each trial"
        )
    rows = (dict(zip(columns, row, strict=True)) for row in np.column_stack(arrays).tolist())
    return [parse_conditions(Section(where, "", row)) for row in rows]


def _swept_name(name: str, value: Distribution) -> str:
    return name + SIGNS.get(value.mode, "").removesuffix("=")


def _is_random(runner: Runner, change: Conditions, runs: Sequence[TrialRun]) -> bool:
    values = runner.randomizer.draw(Trial(0, change)).values
    noises = [values[f"noise.{name}"] * values["noise.scale"] for name in NOISY_SENSORS]
    disturbances = [values[name] for name in ("start.position", "start.velocity", "push")]
    return any(noises + disturbances) or any(run.conditions != runs[0].conditions for run in runs)


def _parse_sweeps(sweep: Mapping[str, Iterable[float]] | Globs) -> dict[str, list[Distribution]]:
    if isinstance(sweep, Mapping):
        lists = {n: [own] if np.isscalar(own) else own for n, own in sweep.items()}
        sweep = [f"{n.removesuffix('=')}={','.join(map(str, own))}" for n, own in lists.items()]
    sweeps: dict[str, list[Distribution]] = {}
    for text in as_globs(sweep):
        name, values = parse_assignment(text, option("sweep", text))
        if name in sweeps or not all(value.is_fixed for value in values):
            cure = "List its values once, as in latency=0.01,0.02,0.03"
            raise InputError(values[0].where, "is no plain list of values", cure)
        sweeps[name] = sorted(set(values), key=lambda value: value.low)
    return sweeps
