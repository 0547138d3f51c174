"""`widen`: the widest randomization under which a policy works."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median_low

import numpy as np

from gapmeter.core.arguments import check_count, check_share
from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.features.inputs import Globs, Values, load_robot, options_from, or_silent
from gapmeter.features.policy_inputs import AnyConditions, AnyPolicy, load_trial_inputs
from gapmeter.features.widen.flow import Flow
from gapmeter.features.widen.result import FlowAndBox, Widening
from gapmeter.features.widen.store import (
    HeldConditions,
    check_widening_folder,
    held_conditions,
    save_widening,
)
from gapmeter.features.widen.torch_state import flow_library
from gapmeter.features.widen.training import MAX_RUNS, MIN_RUNS, learn_flow_and_box, validation_runs
from gapmeter.rollout.box import Box, Ranges, parse_box
from gapmeter.rollout.conditions import FACTOR, VALUE, is_parameter, split_mode, unit_of
from gapmeter.rollout.input_notes import input_notes
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.rollout.sampling import Randomizer
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.task import read_task

# The share of the progress bar that training the flow takes.
_FLOW_SHARE = 0.1
_MIN_ACCURACY = 0.8


def widen(
    robot: PathLike | Robot,
    policy: AnyPolicy,
    *,
    task: PathLike,
    vary: Ranges | Globs | Flow,
    trials: int = 1000,
    success: float = 0.9,
    params: Values | None = None,
    conditions: AnyConditions = (),
    sim: str = "mujoco",
    base: str | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    timestep: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> Widening:
    """Find the widest distribution of conditions under which a policy succeeds, and the best box.

    Args:
        vary: Each condition's low and high end, or texts such as "latency=0:0.04". Or the
            `Flow` that the policy was trained under, which is then kept and scored as it is.
        trials: How many to learn from. Three quarters as many again score the result.
        success: The wanted success rate.
        conditions: As for `trials`. Those that are varied are replaced.
        out: A folder for the flow, the value function, the box and the trials.
    """
    options = options_from(TrialOptions, locals())
    given, ranges = (vary, vary.ranges) if isinstance(vary, Flow) else (None, vary)
    box, trials = parse_box(ranges, scaling=True), check_count("trials", trials, MIN_RUNS, MAX_RUNS)
    check_share("success", success)
    if given and box.ranges != given.ranges:
        cure = f"Name its ranges {', '.join(box.names)}"
        raise InputError(option("vary"), "the flow spells its conditions in another way", cure)
    if isinstance(policy, list | tuple):
        raise InputError("policy", "is a list", "Give one policy")
    sim, output = find_engine(sim).name, Output("randomize", overwrite)
    if out is not None:
        check_widening_folder(Path(out), output)
    inputs = load_trial_inputs(load_robot(robot, base=base), policy, params, conditions)
    with Runner(inputs, read_task(Path(task)), options) as runner:
        _check_varied(runner.randomizer, box)
        flow_library()  # A missing package shows before any simulation.
        found, held = _learn(runner, box, sim, trials, float(success), or_silent(progress), given)
        notes = input_notes(runner, [box.conditions(box.low, box.high)])
        notes += [*_notes(found), *runner.approximations(sim)]
    units = {}
    for key in box.names:
        name, mode = split_mode(key)
        units[key] = "×" if mode == FACTOR else unit_of(inputs.robot.layout, name)
    result = Widening(
        **vars(found),
        task=held.task,
        model=inputs.robot.source,
        policy=held.policy,
        simulator=sim,
        seed=seed,
        units=units,
        notes=tuple(notes),
    )
    if out is not None:
        with output.folder(Path(out)) as staged:
            save_widening(result, held, staged)
    return result


def _check_varied(randomizer: Randomizer, box: Box) -> None:
    """Refuse bad values, and two conditions on one parameter, which no replay can tell apart."""
    for corner in (box.low, box.high):
        randomizer.draw(box.trial(0, corner))
    stated, vary = randomizer.conditions, option("vary")
    for name, mode in map(split_mode, box.names):
        if mode != VALUE and name in stated:  # A later draw would replace it.
            problem = f"sets the same parameter that {vary} scales, {name}"
            raise InputError(stated[name].where, problem, f"Give it in {option('params')}")
    owners: dict[int, str] = {}
    scaling = [name for name, own in stated.items() if own.mode != VALUE]
    for name in filter(is_parameter, (*box.names, *scaling)):
        for index in randomizer.layout.matching(split_mode(name)[0], vary):
            if owners.get(index, name) != name:
                problem = f"{owners[index]} and {name} set the same parameter"
                raise InputError(vary, problem, "Keep one, or narrow the glob")
            if name in box.names:
                owners[index] = name


def _learn(
    runner: Runner,
    box: Box,
    sim: str,
    trials: int,
    success: float,
    report: OnProgress,
    given: Flow | None,
) -> tuple[FlowAndBox, HeldConditions]:
    """Run the study, with one progress bar for all its trials and the flow's training."""
    total = (trials + 3 * validation_runs(trials)) / (1 - _FLOW_SHARE)
    timesteps: list[float] = []

    def run_trials(values: Floats, first: int) -> Flags:
        def on_share(share: float) -> None:
            done = (len(timesteps) + share * len(values)) / total
            report(Progress("trials", done + _FLOW_SHARE * bool(first)))

        planned = [box.trial(number, row) for number, row in enumerate(values, first)]
        runs = runner.run(planned, sim, on_share=on_share)
        timesteps.extend(run.timestep for run in runs)
        return np.array([run.success for run in runs])

    def on_training(share: float) -> None:
        report(Progress("flow", trials / total + _FLOW_SHARE * share))

    found = learn_flow_and_box(
        box, run_trials, trials, success, runner.options.seed, on_training, given
    )
    return found, held_conditions(runner, box, sim, median_low(timesteps))


def _notes(found: FlowAndBox) -> Iterator[str]:
    if found.aimed_at < found.wanted:
        yield (
            f"no part of the ranges was found to succeed {found.wanted:.0%} of the time, so the "
            f"flow and the box aim at {found.aimed_at:.0%}"
        )
    if found.alpha is None and not found.is_given:
        yield (
            "the whole of the ranges succeeds often enough, so the flow is uniform; widen them to "
            "find the policy's limits"
        )
    for name, own in [("flow", found.by_flow), ("box", found.by_box)][found.is_given :]:
        if own.success.high < found.aimed_at:
            yield f"the {name} misses its success rate in fresh trials; raise {option('trials')}"
    if found.accuracy < _MIN_ACCURACY:
        yield (
            f"the value function predicts only {found.accuracy:.0%} of fresh trials, so chance "
            f"or a condition that is not varied decides many, or {option('trials')} is too low"
        )
