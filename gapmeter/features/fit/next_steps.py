"""What to do after `fit`, with the most urgent first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.core.notes import kind_of
from gapmeter.core.spelling import Step, Variable, option, whole_command
from gapmeter.features.advice import MAX_STEPS, Call, fault_steps, page, unused_name
from gapmeter.features.fit.base_report import parameters_in_words
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import GAINS
from gapmeter.sysid.results import Fit, NextMotion
from gapmeter.sysid.summary import OVERFITTED
from gapmeter.sysid.verdict import UNEXCITED

_SECONDS = 10
# Three periods: one to hold out, and two for the intervals.
_PERIODIC_SECONDS = 30
_MAX_NAMED = 3
_REASONS = {
    "still": "Record the joints that hardly moved, and so keep the model's values",
    "worse": "Record more of the joints that the train runs did not move as the holdout does",
    "vague": "Record a motion for what the runs say least about",
    UNEXCITED: "Record a motion for what the runs excited poorly",
}


def with_next_steps(fit: Fit, train: Replayer, call: Call) -> Fit:
    params = str(Path(call.given["out"], "params.toml")) if "out" in call.given else None
    if motion := fit.verdict.next_motion:
        motion = replace(motion, command=_excite(motion, train, call, params))
        fit = replace(fit, verdict=replace(fit.verdict, next_motion=motion))
    steps = _steps(fit, train, call, params or Variable("fit"))
    return replace(fit, next_steps=tuple(islice(steps, MAX_STEPS)))


def _steps(fit: Fit, train: Replayer, call: Call, params: str) -> Iterator[Step]:
    verdict, again = fit.verdict, unused_name(f"{Path(call.given.get('out', 'fitted'))}-next")
    yield from fault_steps(fit.findings, call)
    if verdict.is_provisional:
        yield Step("Fit again, with no limit on the budget.", call.then("fit", out=again))
        return
    after = (fit.holdout or fit.train).after
    diverges = after.main is not after.effort and after.diverged_at is not None
    if verdict.worse_joints or diverges:
        runs = call.given.get("holdout", call.given["runs"])
        joints = list(verdict.worse_joints) or call.given.get("joints")
        command = call.then("gap", runs=runs, params=params, joints=joints, **page("gap"))
        worse = f"where {listing(verdict.worse_joints, _MAX_NAMED)} got worse"
        yield Step(f"See {'where it diverges' if diverges else worse}.", command)
    if verdict.outliers:
        odd = parameters_in_words(item.parameter for item in verdict.outliers)
        yield Step(f"Check the robot for wear or damage, as like parts differ in {odd}.")
    is_stuck = verdict.missing_physics or not fit.improved
    if is_stuck and not fit.terms and call.given.keys() & {"free", "space", "model_choice"}:
        command = call.then("fit", free=None, space=None, model_choice=None, out=again)
        yield Step("Let the fit choose its own terms, as it may lack one.", command)
    elif verdict.missing_physics and (residuals := fit.residuals):
        joint = max(residuals.joints, key=lambda name: residuals.joints[name].rmse)
        command = call.then("gap", params=params, joints=joint, **page("gap"))
        yield Step(f"See the error that is left in {joint}, to find what the model lacks.", command)
    if bounded := _on_bounds(fit):
        yield Step(
            f"Check the model, or widen the range in a file for {option('space')}: the search "
            f"ended on a bound for {parameters_in_words(bounded)}."
        )
    if motion := verdict.next_motion:
        subjects = parameters_in_words(motion.parameters) or listing(motion.joints, _MAX_NAMED)
        yield Step(f"{_REASONS[motion.reason]}: {subjects}.", motion.command)
    is_overfitted = OVERFITTED in map(kind_of, fit.notes)
    if is_overfitted and not motion:
        yield Step("Record train runs that move each joint as the holdout does, and fit again.")
    if fit.holdout is None:
        yield Step(f"Record another run for {option('holdout')}: nothing shows that the fit holds.")
    if fit.improved and not diverges and "hung" not in call.given:
        yield _export(train, call, params)


def _on_bounds(fit: Fit) -> list[str]:
    """A value that ended at zero is most often just absent."""
    return [
        name
        for name, own in fit.parameters.items()
        if own.on_bound and own.bounds[own.on_bound == "high"] != 0
    ]


def _export(train: Replayer, call: Call, params: str) -> Step:
    """A file holds one gain for each joint. Where the runs had several, it gets a middle one."""
    gains = {}
    for gain in (gain for gain in GAINS if gain not in call.given):
        own = _gains(train, gain)
        if (varies := np.ptp(own, axis=0) > 0).any():
            gains[gain] = float(np.quantile(own[:, varies], 0.5, method="higher"))
    command = call.then(
        "export", params=params, **gains, to="mjcf", out=unused_name("fitted", ".xml")
    )
    own_gains = f" Put in your controller's {' and '.join(gains)}." * bool(gains)
    return Step(f"Export the fitted model to your simulator.{own_gains}", command)


def _excite(motion: NextMotion, train: Replayer, call: Call, params: str | None) -> str:
    """If it needs gains, it keeps the train runs', which are known to be safe on this robot."""
    robot, is_moved = train.robot, np.isin(train.mechanism.joint_names, motion.joints)
    options: dict[str, object] = {"seconds": _SECONDS, "base": "fixed"}
    if is_periodic := motion.reason == UNEXCITED:
        options |= {"signal": TORQUE, "seconds": _PERIODIC_SECONDS}
    elif motion.parameters:
        options |= {"optimise": True, "free": list(motion.parameters)}
    if not is_moved.all():
        options["joints"] = list(motion.joints)
    # Gains that held throughout are in the fit's file. The model's own servo is no real gain.
    is_guessed = any(run.guessed_gains.any() for run in train.runs)
    for gain in () if is_periodic else GAINS:
        own = _gains(train, gain)[:, is_moved]
        is_known = getattr(robot, gain) or (params and not np.ptp(own, axis=0).any())
        if is_guessed or not is_known:
            options[gain] = f"YOUR_{gain.upper()}" if is_guessed else float(np.median(own))
    options |= {"params": params} if params else {}
    options["out"] = unused_name("next", ".h5")
    return whole_command("excite", [call.given["robot"]], options)


def _gains(train: Replayer, gain: str) -> Floats:
    """(commands, joints), over all the runs."""
    return np.concatenate([run.track.command(gain).values for run in train.runs])
