"""Policies, engines and swept conditions, all against the same seeded trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product

import numpy as np

from gapmeter.features.trials.result import TrialCase, Trials
from gapmeter.rollout.conditions import FACTOR, NAMED, NOISY, OFFSET, SETTING, Distribution
from gapmeter.rollout.episodes import TrialRun
from gapmeter.rollout.input_notes import doubts
from gapmeter.rollout.runner import Runner
from gapmeter.rollout.sampling import Trial
from gapmeter.tasks.intervals import wilson_rate

Sweeps = Mapping[str, Sequence[Distribution]]


def run_study(
    runner: Runner,
    sims: Sequence[str],
    runs: int,
    sweeps: Sweeps,
    keep: bool,
    on_share: Callable[[float], None],
) -> Trials:
    """One condition is swept at a time. With no sweep, each policy and engine has one case."""
    changes = [{name: spread} for name, spreads in sweeps.items() for spread in spreads] or [{}]
    rounds = list(product(range(len(runner.stage.policies)), sims))
    runner.check_size(runs * len(changes) * len(rounds), keep)
    trials = [Trial(number, change) for change in changes for number in range(runs)]
    for policy in range(len(runner.stage.policies)):  # A mistake shows before any simulation.
        runner.check(trials[::runs], policy)
    notes = list(runner.robot.mechanism.notes)
    notes += [note for sim in sims for note in runner.approximations(sim)]
    notes += doubts(runner, changes)
    cases = []
    for done, (policy, sim) in enumerate(rounds):

        def report(share: float, done: int = done) -> None:
            on_share((done + share) / len(rounds))

        results = runner.run(trials, sim, policy, keep, report)
        name = runner.stage.policies[policy].policy.name
        source = f"{sim} {runner.variant}".strip()
        for place, change in enumerate(changes):
            own = results[place * runs : (place + 1) * runs]
            cases.append(_case(name, sim, source, change, own, runner.options.seed))
    pairs = zip(changes, cases, strict=False)
    alike = sum(not _has_chance(runner, change, case.trials) for change, case in pairs)
    if runs > 1 and alike:
        notes.append(
            f"{'at some swept values ' * (alike < len(changes))}"
            "nothing is left to chance, so the trials of a case are all the same and the intervals "
            "mean nothing; add start.position or noise to the task's [conditions]"
        )
    units = {
        _swept(name, spreads[0]): _unit(runner, name, spreads[0])
        for name, spreads in sweeps.items()
    }
    stage = runner.stage
    return Trials(
        stage.task.name,
        runner.robot.source,
        stage.seconds,
        stage.seed,
        tuple(cases),
        units,
        tuple(notes),
    )


def _case(
    policy: str,
    sim: str,
    source: str,
    change: Mapping[str, Distribution],
    runs: list[TrialRun],
    seed: int,
) -> TrialCase:
    swept, value = next(((_swept(n, s), s.low) for n, s in change.items()), (None, None))
    names = dict.fromkeys(name for run in runs for name in run.measures)
    measures = {n: float(np.mean([r.measures[n] for r in runs if n in r.measures])) for n in names}
    rate = asdict(wilson_rate([run.success for run in runs]))
    case = TrialCase(policy, sim, source, swept, value, **rate, measures=measures, trials=())
    return replace(case, trials=tuple(_labelled(run, case, seed) for run in runs))


def _labelled(run: TrialRun, case: TrialCase, seed: int) -> TrialRun:
    """So that `success` can tell a kept recording's policy, engine and partners."""
    if run.recording is None:
        return run
    labels = {"policy": case.label, "simulator": case.source}
    labels["condition"] = f"seed {seed} trial {run.number}"
    labels |= {"failure": run.failure} if run.failure else {}
    source = f"policy {case.policy} in {case.simulator} at {run.timestep:g} s a step"
    conditions = {**run.recording.conditions, **labels}
    return replace(run, recording=replace(run.recording, conditions=conditions, source=source))


def _swept(name: str, spread: Distribution) -> str:
    return name + {FACTOR: "*", OFFSET: "+"}.get(spread.mode, "")


def _unit(runner: Runner, name: str, spread: Distribution) -> str:
    if spread.mode == FACTOR or name.startswith(SETTING):
        return ""
    layout = runner.robot.layout
    return (
        NAMED[name].unit
        if name in NAMED
        else layout.parameters[layout.matching(name, name)[0]].unit
    )


def _has_chance(
    runner: Runner, change: Mapping[str, Distribution], runs: Sequence[TrialRun]
) -> bool:
    named = runner.dealer.draw(Trial(0, change)).named
    noises = [named[f"noise.{name}"] * named["noise.scale"] for name in NOISY]
    is_jittered = any([*noises, named["start.position"], named["start.velocity"], named["push"]])
    return is_jittered or any(run.conditions != runs[0].conditions for run in runs)
