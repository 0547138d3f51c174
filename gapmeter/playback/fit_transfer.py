"""Converts fitted values to this robot's model and gains, so that they give the same physics."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.playback.fit_provenance import acting_motors
from gapmeter.playback.joint_channels import match_joints
from gapmeter.recordings.recording import GAINS, Recording
from gapmeter.simulators import link_inertia
from gapmeter.simulators.actuators.motors import MOTORS, PD
from gapmeter.simulators.model.fingerprint import (
    PASSIVE,
    differences,
    fingerprint,
    motor_figures,
    own_servos,
)
from gapmeter.simulators.model.robot import Robot, read_robot
from gapmeter.simulators.parameters.fit_context import OPTION, SERVO, UNSTATED, FitContext, Gain
from gapmeter.simulators.parameters.kinds import KINDS
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters
from gapmeter.simulators.parameters.sticking import sticking_settings

# The gains that a use brings along: by "kp" or "kd", then by joint. Of several, the highest.
GivenGains = Mapping[str, Mapping[str, float]]
# Of the way from the stiffness that a fit found back to the model's own.
_NEAR = 0.1
# A gain in SI is seldom off by this factor, and a model's placeholder often is.
_FAR = 2.0
# What an export gains from a term of the firmware: that term, and whatever else it then holds.
_EXPORTED_AS = {
    "gravcomp": ("gravity_compensation",),
    "native": ("integral_gain", "delay", "target_filter", "torque_bias"),
}


class Restored(NamedTuple):
    robot: Robot
    parameters: Parameters
    notes: tuple[str, ...] = ()


def given_gains(
    robot: Robot, runs: Iterable[Recording] = (), kp: float | None = None, kd: float | None = None
) -> GivenGains:
    """The runs' own, and for the joints that have none, the options'."""
    names = robot.mechanism.joint_names
    logged: dict[str, dict[str, float]] = {gain: {} for gain in GAINS}
    for run in runs:
        for name, channels in zip(names, match_joints(run, robot.mechanism)[0], strict=True):
            for gain in logged.keys() & channels.keys():
                highest = float(channels[gain].values.max())
                logged[gain][name] = max(highest, logged[gain].get(name, 0))
    return {
        gain: dict.fromkeys(() if given is None else names, given or 0.0) | logged[gain]
        for gain, given in (("kp", kp), ("kd", kd))
    }


def restore(robot: Robot, parameters: Parameters, told: GivenGains | None) -> Restored:
    """The robot gets the fit's motor model and gains. `told` is None if that is not yet known."""
    context = parameters.fitted_under
    is_old_fit = parameters.implies_solver
    robot = _with_motor(robot, context, parameters.source) if context else robot
    parameters = _with_implied_solver(robot.layout, parameters)
    if context is None:
        kp = {**robot.kp, **(told or {}).get("kp", {})}
        ambiguous = _ambiguous_scales(robot, parameters, kp) if is_old_fit else ()
        return Restored(replace(robot, known=parameters), parameters, ambiguous)
    layout = robot.layout
    _check_transmissions(layout, parameters, context)
    taken = layout.stated | layout.places_of(parameters)
    stated = {
        name: value
        for name, value in context.stated.items()
        if name in layout.index and layout.index[name] not in taken
    }
    parameters, robot = _with(parameters, stated), replace(robot, known=Parameters(stated))
    held, notes = _already_in_the_model(robot, parameters, context)
    parameters = _with(parameters, held)
    robot, gain_notes = _with_gains(robot, context, told or {})
    parameters = _with(parameters, _already_in_its_servos(robot, parameters, context, told or {}))
    robot, parameters, servo_notes = _beside_given_gains(robot, parameters, context, told)
    return Restored(robot, parameters, (*notes, *gain_notes, *servo_notes))


def as_a_start(robot: Robot, parameters: Parameters) -> Parameters:
    """The fit of another motor model may start from values that were found under PD."""
    context, motor = parameters.fitted_under, robot.layout.motor
    if context is None or context.motor != PD.name or motor == PD:
        return parameters
    return replace(parameters, fitted_under=replace(context, motor=motor.name, gains={}))


def _with(parameters: Parameters, values: Mapping[str, float]) -> Parameters:
    return replace(parameters, values={**parameters.values, **values})


def _with_implied_solver(layout: ParameterLayout, parameters: Parameters) -> Parameters:
    """A fit in format 1 found its friction and contact under a URDF's settings, for an MJCF too."""
    if not parameters.implies_solver:
        return parameters
    given = layout.places_of(parameters)
    kinds = {layout.parameters[index].kind for index in given}
    has_contact = any(kind.startswith("contact_") for kind in kinds)
    implied = sticking_settings(layout) if has_contact or "friction" in kinds else {}
    if has_contact:
        states_cone = layout.mechanism.settings.get("mujoco.impratio", 1) != 1
        for name in ("hard_contact", *("impratio", "elliptic_cone") * (not states_cone)):
            implied[f"engine.mujoco.{name}"] = KINDS[f"mujoco.{name}"].default
    unstated = {n: v for n, v in implied.items() if layout.index[n] not in given | layout.stated}
    changes = {n: v for n, v in unstated.items() if layout.stock[layout.index[n]] != v}
    return replace(_with(parameters, changes), implies_solver=False)


def _ambiguous_scales(
    robot: Robot, parameters: Parameters, told: Mapping[str, float]
) -> tuple[str, ...]:
    """A fit in format 1 does not say whether its kp_scale was fitted to the model's own servo."""
    scales = robot.layout.resolve(parameters)[robot.layout.of_kind["kp_scale"]]
    for joint, scale in zip(robot.mechanism.joints, scales.tolist(), strict=True):
        own, kp = robot.servo_gain(joint, "kp"), told.get(joint.name)
        if not (own and kp and scale) or 1 / _FAR < scale < _FAR:
            continue
        problem = (
            f"kp_scale turns the kp of {kp:g} at {joint.name} into {kp * scale:.3g}, and may have "
            f"been fitted to the model's own {own:g}"
        )
        if 1 / _FAR < own * scale / kp < _FAR:
            cure = 'Fit again, or if that fit was given gains, add [fitted_under] with motor = "pd"'
            raise InputError(parameters.source, problem, cure)
        return (f"{problem}; a new fit records which",)
    return ()


def _with_motor(robot: Robot, context: FitContext, source: str) -> Robot:
    motor = robot.layout.motor
    if context.motor.casefold() == motor.name.casefold():
        return robot
    if motor == PD and context.motor.lower() in MOTORS:
        return read_robot(
            Path(robot.source), MOTORS[context.motor.lower()], robot.base, robot.repairs
        )
    raise InputError(
        source,
        f"was fitted under the motor model {context.motor!r}, and this robot has {motor.name!r}",
        "Give the robot that motor model (your own with gapmeter.load_robot), or fit again",
    )


def _check_transmissions(
    layout: ParameterLayout, parameters: Parameters, context: FitContext
) -> None:
    """Under other ratios a motor's values mean other physics, and so do its joints'."""

    def refusal(part: str, problem: str) -> InputError:
        return InputError(
            parameters.source,
            f"was fitted {problem.format(part.replace('.', ' ', 1))}",
            "Use the robot.toml that it was fitted under, or fit again. To use the values "
            "regardless, delete the table [fitted_under.model] from the file",
        )

    now = motor_figures(layout.mechanism)
    for part, then in ((p, own) for p, own in context.model.items() if p.startswith("motor.")):
        if part not in now:
            raise refusal(part, "with a [[transmission]] for {}, which this robot lacks")
        if then.keys() != now[part].keys() or not all(
            math.isclose(float(then[key]), float(now[part][key]), rel_tol=1e-4) for key in then
        ):
            raise refusal(part, "with other ratios for {}, or its gains on the other side")
    if not (now and context.model):
        return
    given = (layout.parameters[index] for index in layout.places_of(parameters))
    joints = layout.mechanism.joint_names
    fitted = {f"joint.{joints[p.joint]}" for p in given if p.joint >= 0 and p.kind != "delay"}
    for part, figures in acting_motors(layout, parameters).items():
        if part not in context.model and fitted & figures.keys():
            raise refusal(part, "without {}, for which its joints' values already stand in")


def _already_in_the_model(
    robot: Robot, parameters: Parameters, context: FitContext
) -> tuple[dict[str, float], list[str]]:
    """Refuses another model. An export already holds some values, which must not act twice."""
    layout, mechanism = robot.layout, robot.mechanism
    now = fingerprint(mechanism, [link.inertial for link in mechanism.links], context.model)
    given = [layout.parameters[i] for i in sorted(layout.stated | layout.places_of(parameters))]
    ignored = {item.name for item in given if item.kind in PASSIVE}
    # A delay is the controller's, and rests on none of its joint's own values.
    dynamic = {item.joint for item in given if item.kind != "delay"}
    untouched = (name for index, name in enumerate(mechanism.joint_names) if index not in dynamic)
    ignored |= {f"joint.{name}.{kind}" for name in untouched for kind in PASSIVE}
    from_stock, from_fitted = (
        [item for item in differences(then, now) if item.name not in ignored]
        for then in (context.model, {**context.model, **context.fitted_model})
    )
    notes = []
    if from_stock and from_fitted:
        worst = min(from_stock, key=lambda item: item.is_slight)
        problem = f"was fitted on another model than {mechanism.source}: {worst.text}"
        problem += f", with {count(len(from_stock) - 1, 'more difference')}" * (len(from_stock) > 1)
        if not worst.is_slight:
            raise InputError(
                parameters.source,
                problem,
                "Use the model that it was fitted on, or fit this one. To use the values "
                "regardless, delete the table [fitted_under.model] from the file",
            )
        notes.append(f"{parameters.source} {problem}. The fit changed none of those, so they stand")
    is_export = from_stock and not from_fitted
    held = {i.name: i.nominal for i in given if is_export and i.kind in link_inertia.KINDS}
    vector = layout.resolve(parameters)
    for joint, index in zip(mechanism.joints, layout.of_kind["encoder_offset"], strict=True):
        reference = context.model.get(f"joint.{joint.name}", {}).get("reference", math.nan)
        if vector[index] and math.isclose(
            joint.reference - float(reference), vector[index], rel_tol=0.01
        ):
            held[layout.parameters[index].name] = 0.0
    note = "the model already holds the fit's inertias or encoder offsets, so they act only once"
    return held, notes + [note] * bool(held)


def _already_in_its_servos(
    robot: Robot, parameters: Parameters, context: FitContext, told: GivenGains
) -> dict[str, float]:
    """An export may have the delay as a lag, the firmware's terms, and a native's scales."""
    layout = robot.layout
    held: dict[str, float] = {}
    vector, given = layout.resolve(parameters), {*robot.kp, *robot.kd, *chain(*told.values())}
    for part, now in own_servos(robot.mechanism).items():
        joint = part.removeprefix("joint.")
        added = now.keys() - context.model.get(part, {}).keys()
        if joint in given:  # Given gains replace the actuator.
            added.discard("native")
        for kinds in (kinds for figure, kinds in _EXPORTED_AS.items() if figure in added):
            if vector[layout.index[f"actuator.{joint}.{kinds[0]}"]]:
                held |= {f"actuator.{joint}.{kind}": 0.0 for kind in kinds}
        for figure in () if joint in given else now.keys() & context.model.get(part, {}).keys():
            then = float(context.model[part][figure])
            if math.isclose(now[figure], then, rel_tol=1e-5):
                continue
            if figure == "filter" and now[figure] > then:
                held |= {f"actuator.{joint}.{kind}": 0.0 for kind in ("delay", "target_filter")}
            elif figure in GAINS and now[figure]:
                name = f"actuator.{joint}.{figure}_scale"
                held[name] = float(vector[layout.index[name]]) * then / now[figure]
    return held


def _with_gains(robot: Robot, context: FitContext, told: GivenGains) -> tuple[Robot, list[str]]:
    """An option overruled robot.toml in the fit, so it does again."""
    stated, notes = {gain: dict(getattr(robot, gain)) for gain in GAINS}, []
    for gain in GAINS:
        used = {
            joint: own.value
            for joint, own in _gains(robot, context, gain).items()
            if own.source not in (SERVO, UNSTATED)
            and (own.source == OPTION or joint not in stated[gain])
        }
        stated[gain] |= used
        if needed := {joint: v for joint, v in used.items() if joint not in told.get(gain, {})}:
            values = listing(f"{value:g}" for value in dict.fromkeys(needed.values()))
            notes.append(f"no {gain} was given, so that of the fit ({values}) is used")
    return replace(robot, kp=stated["kp"], kd=stated["kd"]), notes


def _beside_given_gains(
    robot: Robot, parameters: Parameters, context: FitContext, told: GivenGains | None
) -> tuple[Robot, Parameters, list[str]]:
    """A scale that was fitted to the model's own servo goes into that servo, if others may come."""
    layout, values, vector = robot.layout, {}, robot.layout.resolve(parameters)
    given = {gain: {**getattr(robot, gain), **(told or {}).get(gain, {})} for gain in GAINS}
    servos, gains = {**robot.servos}, {joint: dict(own) for joint, own in context.gains.items()}
    for gain in GAINS:
        for joint, own in _gains(robot, context, gain).items():
            if own.source == UNSTATED and given[gain].get(joint):
                problem = f"was fitted with no {gain} for {joint}, so its damping stands in for one"
                raise InputError(parameters.source, problem, f"Fit again with {option(gain)}")
            if own.source == SERVO:
                scale = f"actuator.{joint}.{gain}_scale"
                if told is None or joint in given[gain]:
                    own, values[scale] = Gain(own.value * vector[layout.index[scale]], SERVO), 1.0
                gains[joint][gain] = own
                if any(item.value for item in context.gains[joint].values()):  # Else MuJoCo ran it.
                    servos[joint, gain] = float(own.value)

    moved = []
    for joint, own in _gains(robot, context, "kd").items():
        index = layout.index[name := f"joint.{joint}.damping"]
        strength = vector[layout.index[f"actuator.{joint}.strength"]]
        is_told_now = (joint, "kd") in servos and own.source == SERVO and joint in given["kd"]
        if not (is_told_now and strength):
            continue
        # The fit saw only the sum of the joint's damping and a kd that nobody had told it.
        damping = vector[index]
        rest = max(damping + strength * (servos[joint, "kd"] - given["kd"][joint]), 0)
        if not _is_the_fitted_stiffness(robot, context, servos, joint, given["kp"].get(joint)):
            rest = min(max(rest, layout.stock[index]), damping)
        if not math.isclose(rest, damping, rel_tol=1e-9):
            values[name] = float(rest)
            servos[joint, "kd"] = max(servos[joint, "kd"] + float((damping - rest) / strength), 0)
            gains[joint]["kd"] = Gain(servos[joint, "kd"], SERVO)
            moved.append(joint)
    note = (
        "the fit was told no kd, so it found only the sum of kd and damping; the damping is now "
        f"what this kd leaves of that sum: {listing(moved)}. A fit with {option('kp')} and "
        f"{option('kd')} parts them"
    )
    parameters = replace(_with(parameters, values), fitted_under=replace(context, gains=gains))
    return replace(robot, servos=servos), parameters, [note] * bool(moved)


def _is_the_fitted_stiffness(
    robot: Robot,
    context: FitContext,
    servos: Mapping[tuple[str, str], float],
    joint: str,
    kp: float | None,
) -> bool:
    """Then the gains now told are those of the controller for which the fit's servo stood in."""
    if kp is None or (then := context.gains[joint].get("kp")) is None:
        return False
    found = servos.get((joint, "kp"), then.value)
    drive = robot.mechanism.joints[robot.mechanism.joint_names.index(joint)].drive
    # A policy may just as well have been made for the model's own servo, but not for a guess.
    to_own = abs(then.value - found) if then.source == SERVO and drive.kp else math.inf
    return abs(kp - found) < _NEAR * min(to_own, found)


def _gains(robot: Robot, context: FitContext, gain: str) -> dict[str, Gain]:
    names = robot.mechanism.joint_names
    return {name: own[gain] for name, own in context.gains.items() if gain in own and name in names}
