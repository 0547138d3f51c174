"""`preflight`: infer a robot's conditions from short runs, and predict if a policy works."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.core.arguments import check_positive, check_share
from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.core.names import count, listing
from gapmeter.core.progress import OnProgress
from gapmeter.features.checked_runs import load_checked_runs
from gapmeter.features.inputs import Globs, as_globs, load_robot, on_share, options_from
from gapmeter.features.preflight.likelihood import Likelihood
from gapmeter.features.preflight.posterior import DRAWS
from gapmeter.features.preflight.prediction import Prediction, edges_reached
from gapmeter.features.preflight.result import NO_GO, Preflight
from gapmeter.features.widen.store import TrainedFlow, read_trained_flow
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.gate import ALL, require_valid_runs


def preflight(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    flow: PathLike,
    min_chance: float = 0.9,
    max_misfit: float = 0.25,
    window: float = 0.1,
    sim: str | None = None,
    base: str | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    hung: Globs = (),
    allow: Globs = (),
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
) -> Preflight:
    """From short runs of one robot, say whether a policy will work on it.

    Args:
        flow: The folder that `widen` wrote.
        min_chance: The least chance of success for a go.
        max_misfit: The largest misfit at which the runs count as explained.
        window: Seconds after which a replay restarts from the measured state.
        sim: By default the engine of the flow's trials. The rest is as for `gap`.
    """
    check_share("min_chance", min_chance)
    check_positive("max_misfit", max_misfit)
    if not isinstance(flow, str | os.PathLike):
        raise InputError("flow", f"got a {type(flow).__name__}", "Name the folder that widen wrote")
    loaded, trained = load_robot(robot, base=base), read_trained_flow(Path(flow))
    options = options_from(ReplayOptions, locals(), sim=sim or trained.held.simulator)
    checked = load_checked_runs(
        loaded, trained.held.parameters, runs, None, options, (*as_globs(allow), ALL)
    )
    trained = replace(trained, held=replace(trained.held, parameters=checked.parameters))
    with checked.replayers() as (replayer, _):
        likelihood, random = Likelihood(replayer, trained), np.random.default_rng(abs(seed))
        posterior = likelihood.posterior(random, on_share(progress, "belief"))
        misfit, part = likelihood.misfit(posterior.errors)
        notes = *_notes(likelihood, trained), *replayer.notes()
    draws = random.random((DRAWS, len(trained.box.names)))  # What no replay shows keeps its prior.
    draws[:, likelihood.replayed] = posterior.draws
    prediction, edges = Prediction(trained, draws, random), edges_reached(likelihood.box, posterior)
    parameters = {
        name: prediction.marginal(name, name in likelihood.box.names, edges.get(name))
        for name in trained.box.names
    }
    blame = next(iter(edges), None)
    if misfit > max_misfit:
        # A short gait can look like swapped joints, so findings stop only unexplained runs.
        require_valid_runs(checked.train, checked.robot, options, as_globs(allow))
        verdict, reason = NO_GO, "unexplained"
    else:
        verdict, reason, blame = prediction.verdict(parameters, blame, min_chance)
    recordings = [run.recording for run in replayer.runs]
    result = Preflight(
        verdict=verdict,
        reason=reason,
        blame=blame,
        chance=None if misfit > max_misfit else prediction.chance,
        min_chance=min_chance,
        in_flow=prediction.in_flow,
        misfit=misfit,
        misfit_part=part,
        max_misfit=max_misfit,
        parameters=parameters,
        task=trained.held.task,
        policy=trained.held.policy,
        model=replayer.robot.source,
        simulator=replayer.engine.name,
        runs=tuple(recording.name for recording in recordings),
        synthetic=all(recording.simulated for recording in recordings),
        windows=len(likelihood.windows),
        seconds=sum(window.duration for window in likelihood.windows),
        seed=seed,
        notes=notes,
    )
    return checked.annotated(result)


def _notes(likelihood: Likelihood, trained: TrainedFlow) -> list[str]:
    notes = []
    if unseen := [name for name in trained.box.names if name not in likelihood.box.names]:
        notes.append(f"a replay of these runs cannot show {listing(unseen)}, so the prior stands")
    if trained.held.drawn:
        drawn = listing(trained.held.drawn)
        notes.append(f"the trials drew {drawn} without varying them; replays use their centre")
    if likelihood.left_out:
        notes.append(f"to save time, {count(likelihood.left_out, 'window')} went unused")
    return notes
