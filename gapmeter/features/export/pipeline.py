"""A whole export: reduce to the target, refit, measure both models, write."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Flags
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, check_suffix, writing_to
from gapmeter.core.names import listing
from gapmeter.core.notes import kind_of
from gapmeter.core.spelling import option
from gapmeter.features.export.actuation import Actuation, choose_actuation
from gapmeter.features.export.reduction import (
    Reduction,
    beyond_gains,
    reduce_to_target,
    replace_delays_with_filters,
    with_one_command,
    without_short_delays,
)
from gapmeter.features.export.result import Export, ExportCost
from gapmeter.metrics.bound import without_bound
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import Recording
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.export.mjcf_keyframes import keyframes
from gapmeter.simulators.export.model_files import ModelFiles
from gapmeter.simulators.export.targets import Target, find_target, with_remarks
from gapmeter.simulators.export.verification import SAME_MOTION, check_loads
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.pipeline import refit
from gapmeter.sysid.splits import keep_apart


@dataclass(frozen=True)
class ExportOptions:
    """The keywords of `gapmeter.export` that say what to write."""

    to: str
    out: Path
    overwrite: bool = False
    exact_delay: bool = False
    replay: ReplayOptions = field(default_factory=ReplayOptions)


def export_robot(
    robot: Robot,
    parameters: Parameters,
    options: ExportOptions,
    runs: Sequence[Recording] = (),
    holdout: Sequence[Recording] = (),
) -> Export:
    target, replay = find_target(options.to), options.replay
    robot = robot.for_runs([*runs, *holdout]) if runs or holdout else robot
    source = ModelFiles(Path(robot.mechanism.source))
    _check_output(options, target, [*source.paths, Path(robot.source), Path(parameters.source)])
    check_positive("timestep of the parameters", parameters.timestep)
    runs, notes = keep_apart(list(runs), list(holdout)) if runs else ([], [])
    splits = {name: part for name, part in (("train", runs), ("holdout", holdout)) if part}

    # Measure the full model, and reduce it to what the target can carry.
    with ExitStack() as stack:
        full = {n: stack.enter_context(Replayer(robot, r, replay)) for n, r in splits.items()}
        replayers = list(full.values())
        actuation = choose_actuation(robot, parameters, target, source, replayers, replay)
        first = next(iter(replayers), None)
        reduction = reduce_to_target(robot, parameters, target, actuation, first)
        if target.keeps_actuators and keyframes(source.root) and not options.exact_delay:
            replace_delays_with_filters(reduction, actuation)
        if target.one_command:
            splits, commands = with_one_command(full, actuation)
            reduction.dropped += commands
        notes += actuation.notes + reduction.notes + _run_notes(replayers, target)
        is_scored = any(replayer.scored.any() for replayer in replayers)
        full_gaps = {name: measure_gap(replayer, parameters) for name, replayer in full.items()}

    # Refit what is left, to make up for what was dropped.
    reduced, dropped, step = reduction.robot, reduction.dropped, actuation.timestep
    replay = replace(replay, timestep=step) if target.whole_steps else replay
    carried, refitted = Parameters(reduction.values, step), bool(dropped and runs and is_scored)
    if refitted:  # Each run keeps its conditions here, or friction would stand in for its load.
        with Replayer(reduced, splits["train"], replay) as replayer:
            carried = refit(replayer, carried, _choices(replayer, reduction, target, actuation))
    elif dropped and not runs:
        notes.append("no runs were given to refit on, so the other values are as fitted")
    if target.one_step_or_more:
        carried, short = without_short_delays(reduced.layout, carried, carried.timestep or step)
        dropped += short
    if target.has_actuators and not target.keeps_actuators:
        dropped += beyond_gains(robot.mechanism, actuation.controllers)

    # Measure the model that the file will hold.
    costs = {}
    for name, part in splits.items():
        with Replayer(replace(reduced, conditions=()), part, replay) as replayer:
            gaps = full_gaps[name], measure_gap(replayer, carried)
            costs[name] = ExportCost(*(map(without_bound, gaps) if name == "train" else gaps))
        # Gains that a replay leaves unused are still used here, as the file's.
        notes += [note for note in gaps[1].notes if kind_of(note) != "unused_option"]
    if reduction.conditions_vary and costs:
        notes.append(
            "the runs' conditions differ and the file holds one value of each, which is part of "
            "its gap; give the runs of one condition to export that one"
        )

    # Write the file, and check that it moves as that model does.
    step = next((cost.exported.timestep for cost in costs.values()), step)
    values = reduced.layout.unpack(reduced.layout.resolve(carried)[None], actuation.controllers)
    exported = ExportedModel(reduced.mechanism, robot.repairs, values, actuation.gains, step)
    file_notes = _write(exported, source, options, reduction, refitted)
    differences = target.differences(options.out, exported) if target.differences else {}
    return Export(
        format=target.name,
        file=options.out,
        run_in_target=target.problem is not None,
        plain_difference=max(differences.values(), default=None),
        timestep=step,
        actuators=exported.servos,
        dropped=tuple(dropped),
        refitted=refitted,
        params=replace(carried, timestep=step),
        train=costs.get("train"),
        holdout=costs.get("holdout"),
        notes=tuple(dict.fromkeys(_difference_notes(differences) + file_notes + notes)),
    )


def _write(
    exported: ExportedModel,
    source: ModelFiles,
    options: ExportOptions,
    reduction: Reduction,
    refitted: bool,
) -> list[str]:
    """Writes the file once it is known to load, and returns the writer's notes."""
    target, out = find_target(options.to), options.out
    remarks = [
        f"Not carried over from gapmeter's model: {item.in_words(len(item.on))}"
        for item in reduction.dropped
    ]
    remarks += ["What is here was refitted to make up for that"] * refitted
    with writing_to(out):  # The writers and the check use scratch files.
        written, notes = target.write(exported, source, out.parent)
        text = with_remarks(written, remarks + [f"Note: {n}" for n in notes + reduction.notes])
        if target.problem:
            check_loads(text, out, target.problem)
    Output("export", options.overwrite).write_text(out, text)
    return notes


def _check_output(options: ExportOptions, target: Target, inputs: Iterable[Path]) -> None:
    out = options.out
    check_suffix(out, target.suffixes)
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(out, "is an input of this export", f"Give {option('out')} another name")
    Output("export", options.overwrite).check(out)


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
    if target.keeps_actuators and idle:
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
    if "delay" in reduction.kinds and not target.whole_steps and driven.any():
        if np.ptp(values["delay"][0, driven]) == 0:
            choices.append(Choice("actuator.*.delay"))  # One delay for all, as before.
        else:
            free["delay"] = scored & driven
    return choices + [
        Choice(layout.parameters[layout.of_kind[kind][joint]].name)
        for kind, joints in free.items()
        if kind in target.kinds
        for joint in np.flatnonzero(joints)
    ]
