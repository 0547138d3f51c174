"""`ablate`: which groups of parameters matter to the logs, and which to a policy."""

import time
from pathlib import Path

from gapmeter.core.arguments import check_count, refuse_without
from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.ablate.advice import advise
from gapmeter.features.ablate.closed_loop import vary_factors
from gapmeter.features.ablate.factors import choose_factors
from gapmeter.features.ablate.open_loop import leave_out_groups
from gapmeter.features.ablate.result import Ablation
from gapmeter.features.checked_runs import load_checked_runs
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_globs,
    as_parameters,
    load_robot,
    options_from,
    or_silent,
)
from gapmeter.features.policy_inputs import (
    AnyConditions,
    AnyPolicy,
    load_policy,
    load_trial_inputs,
)
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.sources import Runs
from gapmeter.rollout.input_notes import input_notes
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.sysid.options import FitOptions
from gapmeter.tasks.task import read_task

_TRIALS, _MAX_TRIALS = 10, 1000


def ablate(
    robot: PathLike | Robot,
    runs: Runs | None = None,
    *,
    holdout: Runs | None = None,
    policy: AnyPolicy | None = None,
    task: PathLike | None = None,
    vary: Globs = (),
    trials: int | None = None,
    conditions: AnyConditions = (),
    params: Values | None = None,
    seed: int = 0,
    max_evaluations: int | None = None,
    max_seconds: float | None = None,
    progress: OnProgress | None = None,
    sim: str = "mujoco",
    base: str | None = None,
    window: float | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    hung: Globs = (),
    allow: Globs = (),
    workers: int | None = None,
    scheduler: str | None = None,
    signal: str | None = None,
    cutoff: float | None = None,
) -> Ablation:
    """Say which groups of parameters to identify, which to randomize and which to ignore.

    Args:
        runs: Logs to fit with each group left out in turn.
        holdout: Runs that no fit sees. With none, some data is set aside, and never fitted on.
        policy: Run closed loop and judged by `task`; with runs, at the values fitted to them.
        vary: Ranges such as "latency=0:0.04" or "link.*.mass*=0.8:1.2", in place of the defaults.
        trials: At each value of a factor; by default 10.
        conditions: As for `trials`.
        params: The values that the fits start from, and at which a group left out stays.
        max_evaluations: For each of up to 13 fits. Likewise `max_seconds`.

    The other arguments are as for `gap` and `fit`.
    """
    began, report = time.monotonic(), or_silent(progress)
    options = options_from(ReplayOptions, locals())
    trial_options = options_from(TrialOptions, locals())
    fit_options = options_from(FitOptions, locals())
    if not runs and policy is None:
        cure = f"Give runs, or {option('policy')} and {option('task')}"
        raise InputError("ablate", "has nothing to work on", cure)
    if not runs:
        of_logs = {"holdout": holdout or None, "joints": joints or None, "allow": allow or None}
        refuse_without("runs", **of_logs, window=window, start=start, end=end, kp=kp, kd=kd)
        refuse_without("runs", signal=signal, cutoff=cutoff)
        refuse_without("runs", max_evaluations=max_evaluations, max_seconds=max_seconds)
    if policy is None:
        refuse_without(option("policy"), task=task, vary=vary or None, trials=trials)
        refuse_without(option("policy"), conditions=conditions or None)
    if task is None:
        refuse_without(option("task"), policy=policy)
    count = check_count("trials", _TRIALS if trials is None else trials, 2, _MAX_TRIALS)
    loaded, values = load_robot(robot, base=base), as_parameters(params)
    simulator = find_engine(sim)
    # A robot whose base was fixed for its logs still has to stand under its policy.
    policy_robot = load_robot(robot) if runs and base == "fixed" else loaded
    loaded_policy = None if policy is None else load_policy(policy)

    open_loop, closed_loop, notes, findings = None, None, list[str](), tuple[Finding, ...]()
    if runs:
        if loaded_policy and task:  # A mistake shows before the fits.
            inputs = load_trial_inputs(policy_robot, loaded_policy, values, conditions)
            with Runner(inputs, read_task(Path(task)), trial_options) as runner:
                choose_factors(runner.randomizer, as_globs(vary), None)
        checked = load_checked_runs(
            loaded, values, runs, holdout, options, allow, fit_options.choices
        ).for_fit()
        open_loop, findings = leave_out_groups(checked, fit_options, report), checked.findings
        if open_loop.set_aside:
            aside = f"{open_loop.set_aside} was set aside from every fit"
            notes.append(f"with no {option('holdout')}, {aside}")
        notes += [*open_loop.fit.notes, *checked.notes]
    if loaded_policy and task:
        fit = open_loop.fit if open_loop else None
        inputs = load_trial_inputs(policy_robot, loaded_policy, fit or values, conditions)
        with Runner(inputs, read_task(Path(task)), trial_options) as runner:
            factors, left_out = choose_factors(runner.randomizer, as_globs(vary), fit)
            closed_loop, of_trials = vary_factors(runner, simulator.name, factors, count, report)
            ranges = [f.at(end) for f in factors for end in (f.uncertain.low, f.uncertain.high)]
            notes += input_notes(runner, ranges if vary else ())
        notes += [*left_out, *of_trials]
        if vary:
            notes.append(f"the policy's advice on a group covers only what {option('vary')} names")
    return Ablation(
        advice=advise(open_loop, closed_loop),
        simulator=simulator.name,
        model=loaded.source,
        seed=seed,
        open_loop=open_loop,
        closed_loop=closed_loop,
        elapsed=time.monotonic() - began,
        notes=tuple(dict.fromkeys(notes)),
        findings=findings,
    )
