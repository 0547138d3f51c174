"""`excite`: plans an excitation trajectory for system identification."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gapmeter.core.files import Output, PathLike, check_suffix
from gapmeter.core.progress import OnProgress
from gapmeter.features.excite.dry_run import dry_run, with_limits
from gapmeter.features.excite.periodic import as_trajectory, periodic_plan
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
from gapmeter.playback.options import POSITION, TORQUE
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.recordings import store, tabular
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.robot import Robot

_WITH_GAINS = (
    "the plan has gains, and stays inside the limits when it is simulated with them; its peaks and "
    "gaps are those of the targets, from which soft gains let the robot stray"
)


def excite(
    robot: PathLike | Robot,
    *,
    seconds: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    signal: str = POSITION,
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
    max_acceleration: float | None = None,
    max_torque: float | None = None,
    floor: float | None = None,
    rate: float | None = None,
    conditions: Mapping[str, Condition] | None = None,
    seed: int = 0,
    base: str | None = None,
    progress: OnProgress | None = None,
) -> Excitation:
    """Plan a motion that stays inside the limits and clear of the robot itself, in simulation.

    Args:
        out: A .h5 file for the plan. None writes nothing.
        signal: What the fit will compare. For "torque", the plan is a periodic path that needs no
            gains, and it is also written as a .csv file beside `out`.
        kind: "chirp", "multisine" or "steps".
        replay: An earlier run, whose commands become the plan.
        optimise: Design the motion that best determines the parameters `free`, by default those
            of a default fit, near the values `params`.
        joints: Globs of the joints to move. The others hold their centre.
        center: The pose to move about, by joint or glob.
        amplitude: The most that a target strays from it, in radians or metres.
        max_frequency: In Hz. The other maxima are in SI, for all joints.
        floor: For "torque": the height to stay above, in the model's world. By default the base's.
        rate: Commands a second.
        conditions: Such as a load, for the rules under [conditions] in robot.toml.
    """
    path = None if out is None else check_suffix(Path(out), store.SUFFIXES)
    options = options_from(
        ExciteOptions, locals(), center=center or {}, conditions=conditions or {}
    )
    output = Output("excite", overwrite)
    table = path.with_suffix(".csv") if path and signal == TORQUE else None
    output.check(*filter(None, (path, table)))
    loaded, name = load_robot_with_base(robot, base), path.stem if path else "plan"
    runs = [] if replay is None else [load_one_run(replay, loaded)]
    logged, asked = given_gains(loaded, runs), given_gains(loaded, (), kp, kd)
    told = {gain: {**logged[gain], **asked[gain]} for gain in logged}
    loaded, parameters, notes = restore(loaded, as_parameters(params), told)
    # The motion is for the physical values, and a learned residual would slow its design.
    physical, report = replace(parameters, learned_residual={}), or_silent(progress)
    dry, periodic = None, None
    if runs:
        plan, errors = plan_from_run(loaded, options, name, runs[0]), dict[str, float]()
        kind = f"replay of {runs[0].name}"
    elif signal == TORQUE:
        plan, dry, errors, periodic = periodic_plan(loaded, physical, options, name, report)
        kind = "periodic"
    else:
        plan, errors = make_plan(loaded, physical, options, name, report)
        kind = "optimised" if optimise else kind
    plan, limits = with_limits(plan, loaded, parameters, max_speed, max_torque)
    stored = plan.as_recording(loaded, f"a plan with no measurements: {kind}")
    if dry is None:
        dry = dry_run(plan, PlanSimulation(loaded, parameters), limits)
    elif plan.commands.kp.any():  # `record` would refuse a path that these gains cannot follow.
        dry_run(plan, PlanSimulation(loaded, parameters), limits)
        dry = replace(dry, notes=(*dry.notes, _WITH_GAINS))
    else:
        stored = replace(stored, channels=as_trajectory(plan, loaded).channels)
    result = Excitation(kind, replace(dry, notes=(*notes, *dry.notes)), errors, stored, periodic)
    if path is not None:
        with output.folder(path.parent) as scratch:
            store.write_recording(result.plan, scratch / path.name)
            if table is not None:
                tabular.write_csv(as_trajectory(plan, loaded), scratch / table.name)
    return result
