"""`payload`: from runs with and without a payload to its body. The method is in sysid/payload."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.core.spelling import option
from gapmeter.features.checked_runs import CheckedRuns, checked_runs
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_parameters,
    load_robot,
    load_runs,
    options_from,
    or_silent,
)
from gapmeter.features.payload.frames import bearing_frame
from gapmeter.features.payload.loaded_arm import loaded_arm
from gapmeter.features.payload.result import Payload, WeighedRun
from gapmeter.playback.options import TORQUE, ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.report.html import write_report
from gapmeter.simulators.model.inertial import in_frame
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.file import write_parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.payload.body import possible_body
from gapmeter.sysid.payload.constants import Figure, torque_constants
from gapmeter.sysid.payload.regression import LoadRegression, Solution
from gapmeter.sysid.problem import single_threaded
from gapmeter.sysid.residuals.torque_errors import TorqueErrors


def payload(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    without: Runs | None = None,
    frame: str | None = None,
    mass: float | None = None,
    params: Values | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
    command: str | None = None,
    cutoff: float | None = None,
    base: str | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    allow: Globs = (),
) -> Payload:
    """Find the mass, centre and inertia of what an arm carries in `runs`, from its torques.

    Args:
        without: Runs of the arm without the payload, on any motion. The arm is fitted with it.
        frame: The link or site that bears it, and in which it is given. By default the arm's tip.
        mass: Its mass in kg, if that is known. With `without`, it gives the torque constants.
        params: A fit of the arm without it. With no `without`, that is taken to be exact.
        out: A folder for the loaded arm's params.toml, and report.html. None writes nothing.

    The other arguments are as for `fit`.
    """
    options = options_from(ReplayOptions, locals(), signal=TORQUE, workers=1)
    if not without and params is None:
        cure = f"Give runs of the bare arm, or its fit with {option('params')}"
        raise InputError(
            option("without"), "is missing, so a model's errors would pass for the payload", cure
        )
    if mass is not None and not 0 < mass < math.inf:
        raise InputError(
            option("mass"), f"is {mass:g}", "Give the payload's mass in kg, above zero"
        )
    output = Output("payload", overwrite)
    if out is not None:
        output.check(Path(out, "params.toml"), Path(out, "report.html"))
    arm = load_robot(robot, base=base)
    frame = bearing_frame(arm.mechanism, frame)
    loaded, bare = (load_runs(own, robot=arm) if own else [] for own in (runs, without))
    if not loaded:
        raise InputError("runs", "are missing", "Give the runs with the payload")
    arm = _without_mass_rules(arm, frame)
    freed = [Choice("actuator.*.effort_scale")] if bare and mass else None
    checked = checked_runs(arm, as_parameters(params), [*loaded, *bare], [], options, allow, freed)
    with single_threaded():
        result = _identify(checked, len(loaded), frame, mass, or_silent(progress))
    result = checked.annotated(result)
    if out is not None:
        with output.folder(Path(out)) as staged:
            runs_were = "synthetic runs" if any(run.synthetic for run in result.runs) else "runs"
            comment = f"An arm and its payload, fitted by gapmeter on {runs_were}, in SI units."
            write_parameters(result.params, staged / "params.toml", comment)
            write_report(result, staged / "report.html", command=command)
    return result


def _identify(
    checked: CheckedRuns, loaded: int, frame: str, mass: float | None, report: OnProgress
) -> Payload:
    """The first runs are the `loaded` ones."""
    report(Progress("weigh", 0.0))
    bare, layout, mechanism = checked.parameters, checked.robot.layout, checked.robot.mechanism
    vector, place = layout.resolve(bare), mechanism.frames[frame]
    joint, loads = mechanism.carriers[place.link], np.zeros(len(checked.train))
    loads[:loaded] = 1
    with checked.replayers() as (replayer, _):
        regression = LoadRegression(TorqueErrors(replayer, vector), vector, joint, loads)
    fits_arm, differ, constants = not loads.all(), False, dict[str, Figure]()
    if mass is not None and fits_arm:
        solution = regression.solve(mass, fits_gains=True)
        figures, differ = torque_constants(solution, replayer, vector)
        constants = {mechanism.joint_names[own]: figure for own, figure in figures.items()}
    if differ:
        scales = {f"actuator.{name}.effort_scale": own.value for name, own in constants.items()}
        bare = replace(bare, values={**bare.values, **scales})
    else:
        solution = regression.solve(mass, fits_arm)
    if not any(own.low for own in constants.values()):
        _require_a_mass(regression.solve(None, fits_arm), frame, mass is not None)
    carrier, link = mechanism.links[mechanism.joints[joint].link], mechanism.links[place.link]
    body = possible_body(solution, carrier, place, mechanism.reach)

    report(Progress("arm", 0.0))
    origin, axes = (
        place.rotation.T @ (link.position - place.position),
        place.rotation.T @ link.rotation,
    )
    params, gap = loaded_arm(
        checked, bare, loads, place.link, in_frame(body.inertial, origin, axes)
    )
    notes = replayer.notes()
    if not fits_arm:
        notes.append(
            f"with no {option('without')}, the arm of {option('params')} is taken to be exact: "
            "its errors count as payload, and the intervals leave them out"
        )
    runs = tuple(
        WeighedRun(run.name, bool(load), run.simulated, own.rmse, own.cutoff)
        for run, load, own in zip(checked.train, loads, gap.runs, strict=True)
    )
    return Payload(frame, *body[1:], constants, differ, runs, gap.unit, params, tuple(notes))


def _require_a_mass(solution: Solution, frame: str, is_given: bool) -> None:
    mass, (width,) = solution.payload[0], solution.payload_widths(np.eye(1, len(solution.payload)))
    if mass <= (-width if is_given else width):
        cure = (
            f"Name the loaded runs first, and the others after {option('without')}"
            if mass < -width
            else f"Record wider motions with and without it, or weigh it and pass {option('mass')}"
        )
        found = f"they allow {mass - width:.3g} to {mass + width:.3g} kg"
        raise InputError("the runs", f"show no payload at {frame}: {found}", cure)


def _without_mass_rules(robot: Robot, frame: str) -> Robot:
    """A rule for `fit` may state the very mass that is to be found here."""
    layout, joint = robot.layout, robot.mechanism.carriers[robot.mechanism.frames[frame].link]
    masses = {index for index in layout.of_kind["mass"] if layout.parameters[index].joint == joint}
    rules = (r for r in robot.conditions if masses.isdisjoint(layout.matching(r.parameter, frame)))
    return replace(robot, conditions=tuple(rules))
