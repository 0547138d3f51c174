"""The contest of flow and box, on a policy's closed-loop trials."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse
from statistics import median_low

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.features.widen.box import Box
from gapmeter.features.widen.flow_and_box import fresh_runs, hold_contest
from gapmeter.features.widen.result import Contest, Widening
from gapmeter.features.widen.store import Setting
from gapmeter.features.widen.torch_state import flow_library
from gapmeter.playback.fit_provenance import model_context
from gapmeter.rollout.conditions import (
    FACTOR,
    NAMED,
    VALUE,
    Distribution,
    fixed,
    is_named,
    split_mode,
)
from gapmeter.rollout.input_notes import doubts
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Randomizer, Trial
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

# The conditions that are offsets on parameters, and so show in a replay.
LOADS = ("latency", "payload")
# The share of the progress bar that training the flow takes.
_FLOW_SHARE = 0.1
_MIN_ACCURACY = 0.8


def trial_at(number: int, names: Iterable[str], values: Floats) -> Trial:
    pairs = zip(map(split_mode, names), values.tolist(), strict=True)
    return Trial(number, {name: fixed(at, mode, f"--vary {name}") for (name, mode), at in pairs})


def is_replayable(name: str) -> bool:
    return not is_named(name) or name in LOADS


def widen_policy(
    runner: Runner, box: Box, sim: str, runs: int, success: float, progress: OnProgress
) -> tuple[Widening, Setting]:
    for corner in (box.low, box.high):  # A mistake shows before any simulation.
        runner.dealer.draw(trial_at(0, box.names, corner))
    _check_apart(runner, box)
    flow_library()
    total, steps = (runs + 3 * fresh_runs(runs)) / (1 - _FLOW_SHARE), list[float]()

    def run_trials(values: Floats, first: int) -> Flags:
        def report(share: float) -> None:
            done = (len(steps) + share * len(values)) / total + _FLOW_SHARE * bool(first)
            progress(Progress("trials", done))

        trials = [trial_at(number, box.names, row) for number, row in enumerate(values, first)]
        done = runner.run(trials, sim, on_share=report)
        steps.extend(run.timestep for run in done)
        return np.array([run.success for run in done])

    def on_training(share: float) -> None:
        progress(Progress("flow", runs / total + _FLOW_SHARE * share))

    contest = hold_contest(box, run_trials, runs, success, runner.options.seed, on_training)
    setting = _setting(runner, box, sim, median_low(steps))
    result = Widening(
        **vars(contest),
        task=setting.task,
        model=runner.robot.source,
        policy=setting.policy,
        simulator=sim,
        seed=runner.options.seed,
        units={name: _unit(runner.robot.layout, name) for name in box.names},
        notes=(
            *doubts(runner, [_as_conditions(box)]),
            *_notes(contest),
            *runner.approximations(sim),
        ),
    )
    return result, setting


def _as_conditions(box: Box) -> dict[str, Distribution]:
    keyed = zip(map(split_mode, box.names), box.ranges.values(), strict=True)
    return {
        name: Distribution(*ends, mode=mode, where=f"--vary {name}") for (name, mode), ends in keyed
    }


def _check_apart(runner: Runner, box: Box) -> None:
    """A varied value must be the parameter's own, or a replay would find another."""
    for name, mode in map(split_mode, box.names):
        if mode != VALUE and name in runner.dealer.conditions:  # A later draw would replace it.
            problem = f"sets the same parameter that --vary scales, {name}"
            raise InputError(runner.dealer.conditions[name].where, problem, "Give it in --params")
    owners: dict[int, str] = {}
    scaling = [name for name, own in runner.dealer.conditions.items() if own.mode != VALUE]
    for name in filterfalse(is_named, (*box.names, *scaling)):
        for index in runner.robot.layout.matching(split_mode(name)[0], "--vary"):
            if owners.get(index, name) != name:
                problem = f"{owners[index]} and {name} set the same parameter"
                raise InputError("--vary", problem, "Keep one, or narrow the glob")
            if name in box.names:
                owners[index] = name


def _setting(runner: Runner, box: Box, sim: str, timestep: float) -> Setting:
    layout, stated = runner.robot.layout, runner.dealer.conditions
    held = {name: own for name, own in stated.items() if name not in box.names}
    held = {name: own for name, own in held.items() if is_replayable(name)}
    middles = {name: _middle(spread) for name, spread in held.items()}
    dealer = Randomizer(layout, Parameters(), middles, 0)
    dealer.nominal = runner.dealer.nominal
    named = dealer.draw(Trial(0)).named
    vector = dealer.draw(Trial(0, dict.fromkeys(LOADS, fixed(0)))).vector
    changed = np.flatnonzero(vector != layout.stock)
    values = Parameters({layout.parameters[i].name: vector.item(i) for i in changed}, timestep)
    gains = runner.fitted_under.gains if runner.fitted_under else {}
    return Setting(
        task=runner.stage.task.name,
        policy=runner.stage.policies[0].policy.name,
        simulator=sim,
        joints=tuple(layout.mechanism.joint_names),
        parameters=replace(
            values, fitted_under=replace(model_context(layout, values), gains=gains)
        ),
        loads={name: named[name] for name in LOADS if named[name]},
        drawn=tuple(name for name, spread in held.items() if not spread.is_fixed),
    )


def _middle(spread: Distribution) -> Distribution:
    middle = (spread.low + spread.high) / 2 if spread.std is None else spread.mean
    return replace(spread, low=middle, high=middle, std=None)


def _unit(layout: ParameterLayout, key: str) -> str:
    name, mode = split_mode(key)
    if mode == FACTOR:
        return "×"
    if not is_named(name):
        return layout.parameters[layout.matching(name, name)[0]].unit
    return NAMED[name].unit if name in NAMED else ""


def _notes(contest: Contest) -> list[str]:
    notes = []
    if contest.aimed_at < contest.wanted:
        notes.append(
            f"no part of the ranges was found to succeed {contest.wanted:.0%} of the time, so the "
            f"flow and the box aim at {contest.aimed_at:.0%}"
        )
    if contest.alpha is None:
        notes.append(
            "the whole of the ranges succeeds often enough, so the flow is uniform; widen them to "
            "find the policy's limits"
        )
    for name, own in (("flow", contest.by_flow), ("box", contest.by_box)):
        if own.success.high < contest.aimed_at:
            notes.append(f"the {name} misses its success rate in fresh trials; give more --trials")
    if contest.accuracy < _MIN_ACCURACY:
        notes.append(
            f"the value function foretells only {contest.accuracy:.0%} of fresh trials, so chance "
            "or a condition that is not varied decides many, or --trials is too low"
        )
    return notes
