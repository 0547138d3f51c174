"""`excite`: plans an excitation trajectory for system identification."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gapmeter.core.files import Output, PathLike, check_suffix
from gapmeter.core.progress import OnProgress
from gapmeter.features.excite.dry_run import dry_run, with_limits
from gapmeter.features.excite.planning import ExciteOptions, make_plan, plan_from_run
from gapmeter.features.excite.result import Excitation
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_parameters,
    load_one_run,
    load_robot_with_base,
    options_from,
    or_silent,
)
from gapmeter.playback.fit_transfer import given_gains, restore
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.recordings import store
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.robot import Robot


def excite(
    robot: PathLike | Robot,
    *,
    seconds: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    kind: str = "chirp",
    replay: PathLike | Recording | None = None,
    optimise: bool = False,
    free: Globs = (),
    params: Values | None = None,
    joints: Globs = (),
    center: Mapping[str, float] | None = None,
    amplitude: float | None = None,
    max_frequency: float | None = None,
    max_speed: float | None = None,
    max_torque: float | None = None,
    rate: float | None = None,
    conditions: Mapping[str, Condition] | None = None,
    seed: int = 0,
    base: str | None = None,
    progress: OnProgress | None = None,
) -> Excitation:
    """Plan a motion that stays inside the limits and clear of the robot itself, in simulation.

    Args:
        out: A .h5 file for the plan. None writes nothing.
        kind: "chirp", "multisine" or "steps".
        replay: An earlier run, whose commands become the plan.
        optimise: Design the motion that best determines the parameters `free`, by default those
            of a default fit, near the values `params`.
        joints: Globs of the joints to move. The others hold their centre.
        center: The pose to move about, by joint or glob.
        amplitude: The most that a target strays from it, in radians or metres.
        max_frequency: In Hz. `max_speed` and `max_torque` are in SI, for all joints.
        rate: Commands a second.
        conditions: Such as a load, for the rules under [conditions] in robot.toml.
    """
    path = None if out is None else check_suffix(Path(out), store.SUFFIXES)
    options = options_from(
        ExciteOptions, locals(), center=center or {}, conditions=conditions or {}
    )
    output = Output("excite", overwrite)
    if path is not None:
        output.check(path)
    loaded, name = load_robot_with_base(robot, base), path.stem if path else "plan"
    runs = [] if replay is None else [load_one_run(replay, loaded)]
    logged, asked = given_gains(loaded, runs), given_gains(loaded, (), kp, kd)
    told = {gain: {**logged[gain], **asked[gain]} for gain in logged}
    loaded, parameters, notes = restore(loaded, as_parameters(params), told)
    if runs:
        plan, errors = plan_from_run(loaded, options, name, runs[0]), dict[str, float]()
        kind = f"replay of {runs[0].name}"
    else:
        # The motion is for the physical values, and a learned residual would slow its design.
        physical = replace(parameters, learned_residual={})
        plan, errors = make_plan(loaded, physical, options, name, or_silent(progress))
        kind = "optimised" if optimise else kind
    simulation = PlanSimulation(loaded, parameters)
    plan, limits = with_limits(plan, simulation.robot, parameters, max_speed, max_torque)
    stored = plan.as_recording(simulation.robot, f"a plan with no measurements: {kind}")
    dry = dry_run(plan, simulation, limits)
    result = Excitation(kind, replace(dry, notes=(*notes, *dry.notes)), errors, stored)
    if path is not None:
        with output.file(path) as scratch:
            store.write_recording(result.plan, scratch)
    return result
