"""`export` and `apply_parameters`: fitted values in another tool's model."""

import math
import numbers
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Flags
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike, check_suffix, writing_to
from gapmeter.core.names import listing
from gapmeter.core.notes import kind_of
from gapmeter.core.spelling import option
from gapmeter.features.checked_runs import CheckedRuns, checked_runs
from gapmeter.features.export.actuation import Actuation, choose_actuation
from gapmeter.features.export.ranges import carried_ranges, with_fixed_values
from gapmeter.features.export.reduction import OF_THE_LOG, Reduction
from gapmeter.features.export.result import Export, ExportCost
from gapmeter.features.export.transmissions import motor_tendons
from gapmeter.features.export.unlocking import unlocked
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_parameters,
    load_robot,
    load_runs,
    options_from,
)
from gapmeter.features.policy_inputs import read_ranges
from gapmeter.metrics.bound import without_bound
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.fit_transfer import restore
from gapmeter.playback.options import TORQUE, ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.sources import Runs
from gapmeter.rollout.conditions import Conditions
from gapmeter.simulators.apply.drive import JointDrive
from gapmeter.simulators.apply.mujoco_drive import MujocoDrive
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.model_files import ModelFiles
from gapmeter.simulators.export.targets import Target, find_target, with_header_comment
from gapmeter.simulators.export.verification import SAME_MOTION, check_loads, differences_in_mujoco
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.pipeline import refit


def export(
    robot: PathLike | Robot,
    runs: Runs | None = None,
    *,
    params: Values,
    to: str,
    out: PathLike,
    overwrite: bool = False,
    holdout: Runs | None = None,
    exact_delay: bool = False,
    ranges: PathLike | Mapping[str, Any] | None = None,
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
) -> Export:
    """Write the fitted robot as "mjcf" or "urdf", or as a module for "isaaclab" or "mjlab".

    Args:
        runs: They give the gains, and what the target can carry is refitted on them.
        holdout: Runs that are scored, and never refitted on.
        exact_delay: Write delay buffers into an MJCF that has keyframes, which cannot fill them.
        ranges: For a trainer, what each environment draws: the folder that `randomize` wrote, or
            conditions as `trials` takes them.
        kp: The stiffness to write, where the runs differ or hold none. Likewise `kd`.
    """
    options = options_from(ReplayOptions, locals())
    loaded, parameters = load_robot(robot, base=base), as_parameters(params)
    target, conditions = find_target(to), {} if ranges is None else read_ranges(ranges)
    if ranges is not None and not target.runs_law:
        cure = f"Use {option('to', 'mjlab')} or {option('to', 'isaaclab')}"
        raise InputError(option("ranges"), f"{target.title} holds a single robot", cure)
    has_contact = any(name.startswith("contact.") for name in (*parameters.values, *conditions))
    if has_contact and not (runs or holdout or loaded.base or loaded.mechanism.shapes):
        loaded = loaded.with_base("free")  # No run says so, but a held robot has no such values.
    train, unseen = (load_runs(part, robot=loaded) if part else [] for part in (runs, holdout))
    checked = checked_runs(loaded, parameters, train, unseen, options, allow)
    if conditions:
        fixed = with_fixed_values(checked.robot.layout, checked.parameters, conditions)
        checked = replace(checked, parameters=fixed)
    return _export(checked.before_it_falls(), target, Path(out), overwrite, exact_delay, conditions)


def apply_parameters(
    model: object, robot: PathLike | Robot, params: Values, *, data: object = None, client: int = 0
) -> JointDrive:
    """Put parameters into your own MjModel (with its `data`) or PyBullet body (in its `client`).

    The drive that is returned holds the delay buffers: call its `command` before every step.
    """
    restored = partial(restore, load_robot(robot), as_parameters(params))
    loaded, parameters, _ = restored(None)
    if parameters.timestep is not None and not 0 < parameters.timestep < 1:
        raise InputError(parameters.source, f"a timestep of {parameters.timestep} s", "Correct it")
    fitted = loaded, parameters, lambda gains: restored(gains).parameters
    if isinstance(model, numbers.Integral):
        from gapmeter.simulators.apply.pybullet_drive import PybulletDrive  # Slow to import.

        return PybulletDrive(int(model), client, *fitted)
    if not isinstance(model, mujoco.MjModel):
        cure = "Pass an MjModel or a PyBullet body's id"
        raise InputError("apply_parameters", f"got a {type(model).__name__}", cure)
    if not isinstance(data, mujoco.MjData):
        raise InputError("apply_parameters", "got an MjModel alone", "Pass its MjData as `data`")
    return MujocoDrive(model, data, *fitted)


def _export(
    checked: CheckedRuns,
    target: Target,
    out: Path,
    overwrite: bool,
    exact_delay: bool,
    conditions: Conditions,
) -> Export:
    robot, parameters, options = checked.robot, checked.parameters, checked.options
    source = ModelFiles(Path(robot.mechanism.source))
    check_suffix(out, (target.suffix,))
    inputs = [*source.paths, Path(robot.source), Path(parameters.source)]
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(out, "is an input of this export", f"Give {option('out')} another name")
    output = Output("export", overwrite)
    output.check(out)
    check_positive("timestep of the parameters", parameters.timestep)

    # Measure the full model, and reduce it to what the target can carry.
    splits = {"train": checked.train, "holdout": checked.holdout}
    with ExitStack() as stack:
        full = {n: stack.enter_context(Replayer(robot, r, options)) for n, r in splits.items() if r}
        replayers = list(full.values())
        actuation = choose_actuation(robot, parameters, target, source, replayers, options)
        reduction = Reduction(robot, parameters, target, actuation, next(iter(replayers), None))
        if target.is_mjcf:
            if source.root.at("keyframe", "key") and not exact_delay:
                reduction.replace_delays_with_filters()
            splits = reduction.with_one_command(full)
        notes = actuation.notes + reduction.notes + _run_notes(replayers, target)
        is_scored = any(replayer.scored.any() for replayer in replayers)
        full_gaps = {name: measure_gap(replayer, parameters) for name, replayer in full.items()}

    # Refit what is left, to make up for what was dropped.
    reduced, step = reduction.robot, actuation.timestep
    options = replace(options, timestep=step) if target.runs_law else options
    carried = Parameters(reduction.values, step, learned_residual=reduction.learned_residual)
    refitted = bool(reduction.needs_refit and checked.train and is_scored)
    if refitted:  # Each run keeps its conditions here, or friction would stand in for its load.
        with Replayer(reduced, splits["train"], options) as replayer:
            start = replace(carried, values=reduction.values | reduction.holding)
            choices = _choices(replayer, reduction, target, actuation)
            carried = reduction.without_holding(refit(replayer, start, choices))
    elif reduction.needs_refit and not checked.train:
        notes.append("no runs were given to refit on, so the other values are as fitted")
    if target.is_mjcf:
        carried = reduction.without_short_delays(carried)

    # Measure the model that the file will hold.
    costs = {}
    for name, full_gap in full_gaps.items():
        with Replayer(replace(reduced, conditions=()), splits[name], options) as replayer:
            gaps = full_gap, measure_gap(replayer, carried)
            costs[name] = ExportCost(*(map(without_bound, gaps) if name == "train" else gaps))
        # Gains that a replay leaves unused are still used here, as the file's.
        notes += [note for note in gaps[1].notes if kind_of(note) != "unused_option"]
    if reduction.varying and costs:
        notes.append(
            "the runs' conditions differ and the file holds one value of each, which is part of "
            "its gap; give the runs of one condition to export that one"
        )

    # Write the file once it is known to load, and check that it moves as that model does.
    step = next((cost.exported.timestep for cost in costs.values()), step)
    values = reduced.layout.unpack(reduced.layout.resolve(carried)[None], actuation.controllers)
    models = (robot.layout, parameters), (reduced.layout, carried)
    exported = ExportedModel(
        *(reduced.mechanism, robot.repairs, values, actuation.gains, step, reduced.layout.motor),
        ranges=carried_ranges(conditions, reduction.kinds, *models),
        folded_tendons=motor_tendons(robot.mechanism),
    )
    exported = unlocked(exported, robot)
    with writing_to(out):  # The writers and the check use scratch files.
        written, file_notes = target.write(exported, source, out.parent)
        text = with_header_comment(written, _remarks(reduction, refitted, file_notes))
        if target.engine:
            check_loads(text, out)
    output.write_text(out, text)
    differences = differences_in_mujoco(out, exported) if target.is_mjcf else {}
    notes = [*_difference_notes(differences), *file_notes, *notes, *checked.notes]
    if target.has_actuators and (values["effort_scale"] != 1).any():
        notes.append("the file's torques are in SI: multiply a logged effort by its effort_scale")
    in_file = {k: own for k, own in carried.values.items() if not k.endswith(OF_THE_LOG)}
    return Export(
        format=target.name,
        file=out,
        run_in_target=target.engine is not None,
        plain_difference=max(differences.values(), default=None),
        timestep=step,
        actuators=exported.servos,
        dropped=tuple(reduction.dropped),
        refitted=refitted,
        params=replace(carried, values=in_file, timestep=step),
        train=costs.get("train"),
        holdout=costs.get("holdout"),
        notes=tuple(dict.fromkeys(notes)),
        ranges=tuple(exported.ranges.drawn),
    )


def _remarks(reduction: Reduction, refitted: bool, notes: list[str]) -> list[str]:
    """What a reader who has only the file must know."""
    lost = (item.in_words(len(item.on)) for item in reduction.dropped)
    remarks = [f"Not carried over from gapmeter's model: {words}" for words in lost]
    remarks += ["What is here was refitted to make up for that"] * refitted
    return remarks + [f"Note: {note}" for note in notes + reduction.notes]


def _difference_notes(differences: dict[str, float]) -> list[str]:
    strays = [joint for joint, difference in differences.items() if difference > SAME_MOTION]
    if not strays:
        return []
    if math.isinf(largest := max(differences.values())):
        return ["a brief test replay of the file failed, so nothing shows that it moves as fitted"]
    return [
        f"in plain MuJoCo the file moves {listing(strays)} up to {largest:.2g} rad or m away from "
        "gapmeter's replay, so the reported gap may not hold for it. Look for an actuator, option "
        "or default in the file that acts beside the fitted values"
    ]


def _run_notes(replayers: Sequence[Replayer], target: Target) -> list[str]:
    """Says where the runs drive the robot in a way that the file does not."""
    notes = []
    channels = (
        logged for replayer in replayers for run in replayer.runs for logged in run.channels
    )
    switches = (logged["enabled"].values for logged in channels if "enabled" in logged)
    if target.has_actuators and any((switch < 1).any() for switch in switches):
        notes.append(
            "some runs turn motors off; the file has no switch, so its gap assumes that you do that"
        )
    idle = {
        replayer.mechanism.joint_names[own.joints[0]]: None
        for replayer in replayers
        for own in replayer.mechanism.actuators
        if own.has_gains and not replayer.highest("enabled")[own.joints[0]]
    }
    if target.is_mjcf and idle:
        notes.append(
            f"the runs command none of {listing(idle)}, so the gap is without the servos on them"
        )
    return notes


def _choices(
    replayer: Replayer, reduction: Reduction, target: Target, actuation: Actuation
) -> list[Choice]:
    """What a default fit frees and the target carries, and gain scales that are already in use."""
    layout, driven = replayer.layout, replayer.highest("enabled") > 0
    values = layout.unpack(layout.resolve(Parameters(reduction.values))[None])
    scored = np.asarray(replayer.scored)
    free: dict[str, Flags] = {"armature": scored, "damping": scored, "friction": scored}
    free["torque_bias"] = (
        scored & driven & np.isin(layout.mechanism.joint_names, list(actuation.gains))
    )
    for gain in ("kp", "kd"):
        in_use = (values[f"{gain}_scale"][0] != 1) & (replayer.highest(gain) > 0)
        free[f"{gain}_scale"] = scored & in_use
    choices = []
    is_commanded = driven.any() and replayer.options.signal != TORQUE
    if "delay" in reduction.kinds and is_commanded:
        if np.ptp(values["delay"][0, driven]) == 0:
            choices.append(Choice("actuator.*.delay"))  # One delay for all, as before.
        else:
            free["delay"] = scored & driven
    if "motor_armature" in target.kinds:
        motors = (motor for motor in layout.mechanism.coupled_motors if scored[motor.joint])
        choices += [Choice(f"motor.{motor.name}.*") for motor in motors]
    return choices + [
        Choice(layout.parameters[layout.of_kind[kind][joint]].name)
        for kind, joints in free.items()
        if kind in target.kinds
        for joint in np.flatnonzero(joints)
    ]
