"""A whole export: reduce to the target, refit, measure both models, write. See docs/export.md."""

import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike, check_suffix, writing_to
from gapmeter.core.names import listing
from gapmeter.features.export.gains import (
    gains_of_runs,
    other_gains_notes,
    stated_gains,
    with_own_actuators,
)
from gapmeter.features.export.reduction import (
    Reduction,
    around_natives,
    beyond_gains,
    reduce_to_target,
    with_lag_for_delay,
    without_short_delays,
)
from gapmeter.features.export.result import Dropped, Export, ExportCost
from gapmeter.metrics.bound import without_bound
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.joint_channels import actuator_targets
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.timestep import choose_timestep
from gapmeter.recordings.recording import BASE_QUANTITIES, Recording, split_channel
from gapmeter.simulators.actuators.controllers import Controllers, controllers_of
from gapmeter.simulators.actuators.motors import effective_gains
from gapmeter.simulators.export.exported_model import ExportedModel, Gains
from gapmeter.simulators.export.mjcf_actuators import actuated_joints
from gapmeter.simulators.export.mjcf_keyframes import keyframes
from gapmeter.simulators.export.model_files import ModelFiles
from gapmeter.simulators.export.targets import Target, find_target, with_remarks
from gapmeter.simulators.export.verification import SAME_MOTION, check_loads
from gapmeter.simulators.model.conditions import ConditionRule
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.simulators.stability import StabilityLimit, own_step
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.pipeline import refit
from gapmeter.sysid.splits import keep_apart

_EXTRA_COMMANDS = ("target_velocity", "feedforward")


def export_robot(
    robot: Robot,
    parameters: Parameters,
    to: str,
    out: PathLike,
    runs: Sequence[Recording] = (),
    holdout: Sequence[Recording] = (),
    options: ReplayOptions | None = None,
    overwrite: bool = False,
    exact_delay: bool = False,
) -> Export:
    target, options, out = find_target(to), options or ReplayOptions(), Path(out)
    robot = robot.for_runs([*runs, *holdout]) if runs or holdout else robot
    source = ModelFiles(Path(robot.mechanism.source))
    _check_output(out, target, [*source.paths, Path(robot.source), Path(parameters.source)])
    output = Output("export", overwrite)
    output.check(out)
    check_positive("timestep of the parameters", parameters.timestep)
    vector = robot.layout.resolve(parameters)
    runs, notes = keep_apart(list(runs), list(holdout)) if runs else ([], [])
    splits = {name: part for name, part in (("train", runs), ("holdout", holdout)) if part}

    with ExitStack() as stack:
        full = {n: stack.enter_context(Replayer(robot, r, options)) for n, r in splits.items()}
        leading = next(iter(full.values()), None)
        gains: dict[str, Gains] = {}
        if target.has_actuators and leading:
            gains, gain_notes = gains_of_runs(leading)
            notes += gain_notes + other_gains_notes(gains, full.values())
        elif target.has_actuators:
            scales = vector[robot.layout.of_kind["kp_scale"] + robot.layout.of_kind["kd_scale"]]
            keeps_motors = target.keeps_actuators and bool((scales == 1).all())
            gains = stated_gains(robot, options, actuated_joints(source.root), keeps_motors)
        controllers = controllers_of(robot.mechanism)
        if target.has_actuators:
            gains, controllers = with_own_actuators(robot, gains, leading)
        step, step_notes = _timestep(
            robot, vector, parameters, gains, controllers, leading, options
        )
        vector, varying = _under_conditions(robot, vector, leading)
        reduction = reduce_to_target(
            replace(robot, conditions=varying), vector, gains, target, step
        )
        if target.keeps_actuators:
            reduction = around_natives(reduction, gains, controllers)
        if target.keeps_actuators and keyframes(source.root) and not exact_delay:
            reduction = with_lag_for_delay(reduction, gains, controllers, step)
        dropped = [Dropped(f"condition {rule.condition}", (rule.parameter,)) for rule in varying]
        dropped += reduction.dropped
        if target.one_command:
            splits, commands = _with_one_command(full, gains, controllers)
            dropped += commands
        notes += step_notes + reduction.notes + _switch_notes(full.values(), target)
        notes += _idle_notes(full.values()) if target.keeps_actuators else []
        measured = any(replayer.scored.any() for replayer in full.values())
        full_gaps = {name: measure_gap(replayer, parameters) for name, replayer in full.items()}

    if target.whole_steps:
        options = replace(options, timestep=step)
    carried, refitted = reduction.parameters, bool(dropped and runs and measured)
    if refitted:  # Each run keeps its conditions here, or friction would stand in for its load.
        with Replayer(reduction.robot, splits["train"], options) as replayer:
            carried = refit(replayer, carried, _choices(replayer, reduction, target, gains))
    elif dropped and not runs:
        notes.append("no runs were given to refit on, so the other values are as fitted")
    if target.one_step_or_more:
        carried, short = without_short_delays(
            reduction.robot.layout, carried, carried.timestep or step
        )
        dropped += short
    costs = {}
    for name, part in splits.items():
        with Replayer(replace(reduction.robot, conditions=()), part, options) as replayer:
            gaps = full_gaps[name], measure_gap(replayer, carried)
            costs[name] = ExportCost(*(map(without_bound, gaps) if name == "train" else gaps))
        # Here the options also name the file's gains, so they are not "not used".
        notes += [note for note in costs[name].exported.notes if " is not used where " not in note]
    if varying and costs:
        notes.append(
            "the runs' conditions differ and the file holds one value of each, which is part of "
            "its gap; give the runs of one condition to export that one"
        )
    step = next((cost.exported.timestep for cost in costs.values()), step)

    if target.has_actuators and not target.keeps_actuators:
        dropped += beyond_gains(robot.mechanism, controllers)
    layout = reduction.robot.layout
    values = layout.unpack(layout.resolve(carried)[None], controllers)
    exported = ExportedModel(layout.mechanism, robot.repairs, values, gains, step)
    with writing_to(out):  # The writers and the check use scratch files.
        written, written_notes = target.write(exported, source, out.parent)
        remarks = [
            f"Not carried over from gapmeter's model: {d.in_words(len(d.on))}" for d in dropped
        ]
        remarks += ["What is here was refitted to make up for that"] * refitted
        text = with_remarks(
            written, [*remarks, *(f"Note: {n}" for n in written_notes + reduction.notes)]
        )
        if target.problem:
            check_loads(text, out, target.problem)
    output.write_text(out, text)
    differences = target.differences(out, exported) if target.differences else {}
    return Export(
        format=target.name,
        file=out,
        run_in_target=target.problem is not None,
        plain_difference=max(differences.values(), default=None),
        timestep=step,
        actuators=exported.servos,
        dropped=tuple(dropped),
        refitted=refitted,
        params=replace(carried, timestep=step),
        train=costs.get("train"),
        holdout=costs.get("holdout"),
        notes=tuple(dict.fromkeys(_difference_notes(differences) + written_notes + notes)),
    )


def _check_output(out: Path, target: Target, inputs: Iterable[Path]) -> None:
    check_suffix(out, target.suffixes)
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(out, "is an input of this export", "Give --out another name")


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


def _timestep(
    robot: Robot,
    vector: Floats,
    parameters: Parameters,
    gains: dict[str, Gains],
    controllers: Controllers,
    replayer: Replayer | None,
    options: ReplayOptions,
) -> tuple[float, list[str]]:
    """The step of the fit, unless the exported gains are unstable at it."""
    mechanism = robot.mechanism
    step = options.timestep or parameters.timestep or mechanism.timestep
    if replayer:
        step = choose_timestep(replayer, vector, parameters.timestep)[0]
    told = [gains.get(name, Gains("feedforward", 0, 0)) for name in mechanism.joint_names]
    kp, kd = np.array([(item.kp, item.kd) for item in told], float).reshape(-1, 2).T
    pose = np.array([[joint.reference for joint in mechanism.joints]])

    def limit_of(vector: Floats) -> StabilityLimit:
        values, limit = robot.layout.unpack(vector[None], controllers), StabilityLimit()
        stiffness, damping = effective_gains(robot.layout.motor, kp, kd, values)
        limit.add(mechanism, pose, values, stiffness[0], damping[0])
        return limit

    limit, own = limit_of(vector), own_step(mechanism, True, controllers["own_servo"] > 0)
    if options.timestep or limit.allows(step, own, lambda: limit_of(robot.layout.stock)):
        return step, []
    shorter = limit.smooth_step(step)
    return shorter, [
        f"these gains are unstable at {1e3 * step:.3g} ms, so the step is {1e3 * shorter:.3g} ms"
    ]


def _under_conditions(
    robot: Robot, vector: Floats, replayer: Replayer | None
) -> tuple[Floats, tuple[ConditionRule, ...]]:
    """The vector with the conditions on which all the runs agree, and the rules of the others."""
    vector, varying = vector.copy(), {}
    for rule in robot.conditions:
        for index in robot.layout.matching(rule.parameter, robot.source):
            stated = {run.track.conditioned[index] for run in replayer.runs} if replayer else set()
            if len(stated) == 1:
                vector[index] = stated.pop()
            else:
                varying[rule] = True
    return vector, tuple(varying)


def _with_one_command(
    replayers: dict[str, Replayer], gains: dict[str, Gains], controllers: Controllers
) -> tuple[dict[str, Sequence[Recording]], list[Dropped]]:
    """The runs as the file's `ctrl` can replay them: one command a joint, or the model's own."""
    splits: dict[str, Sequence[Recording]] = {}
    lost: dict[str, dict[str, None]] = {}
    for split, replayer in replayers.items():
        recordings, mechanism = [], replayer.mechanism
        taken = {(joint, own.command) for joint, own in gains.items()} | {
            (mechanism.joint_names[own.joints[0]], own.command)
            for own in mechanism.actuators
            if controllers["own_servo"][own.joints[0]]
        }
        for run in replayer.runs:
            channels = {
                name: channel
                for name, channel in run.recording.channels.items()
                if split_channel(name)[1] in BASE_QUANTITIES
            }
            natives = actuator_targets(run.recording, mechanism)
            channels |= {f"{own.name}.target": channel for own, channel in natives.items()}
            for joint, logged in zip(mechanism.joint_names, run.channels, strict=True):
                for quantity, channel in logged.items():
                    is_extra = quantity in _EXTRA_COMMANDS and joint in gains
                    if is_extra and (joint, quantity) not in taken and channel.values.any():
                        lost.setdefault(quantity, {})[joint] = None
                        channel = replace(channel, values=np.zeros_like(channel.values))
                    channels[f"{joint}.{quantity}"] = channel
            recordings.append(replace(run.recording, channels=channels))
        splits[split] = recordings
    return splits, [Dropped(f"the {name} command", tuple(joints)) for name, joints in lost.items()]


def _switch_notes(replayers: Iterable[Replayer], target: Target) -> list[str]:
    switches = any(
        (logged["enabled"].values < 1).any()
        for replayer in replayers
        for run in replayer.runs
        for logged in run.channels
        if "enabled" in logged
    )
    note = "some runs turn motors off; the file has no switch, so its gap takes it that you do that"
    return [note] * (switches and target.has_actuators)


def _idle_notes(replayers: Iterable[Replayer]) -> list[str]:
    idle = {
        replayer.mechanism.joint_names[own.joints[0]]: None
        for replayer in replayers
        for own in replayer.mechanism.actuators
        if own.has_gains and not replayer.highest("enabled")[own.joints[0]]
    }
    note = f"the runs command none of {listing(idle)}, so the gap is without the servos on them"
    return [note] * bool(idle)


def _choices(
    replayer: Replayer, reduction: Reduction, target: Target, servos: Collection[str]
) -> list[Choice]:
    """What a default fit frees and the target carries, and gain scales that are already in use."""
    layout, driven = replayer.layout, replayer.highest("enabled") > 0
    values = layout.unpack(layout.resolve(reduction.parameters)[None])
    scored = np.asarray(replayer.scored)
    free: dict[str, Flags] = {"armature": scored, "damping": scored, "friction": scored}
    free["torque_bias"] = scored & driven & np.isin(layout.mechanism.joint_names, list(servos))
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
