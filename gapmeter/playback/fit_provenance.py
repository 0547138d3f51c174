"""Records the model and gains under which values were fitted. `fit_transfer` reads them back."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.joint_channels import is_commanded, where
from gapmeter.playback.options import TORQUE
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import GAINS
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.model.fingerprint import PASSIVE, fingerprint, motor_figures
from gapmeter.simulators.parameters import fit_context
from gapmeter.simulators.parameters.fit_context import Fingerprint, FitContext, Gain
from gapmeter.simulators.parameters.kinds import MOTOR_KINDS
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

_DIGITS = 6


def with_context(parameters: Parameters, train: Replayer, start: Parameters) -> Parameters:
    """For values that were fitted on `train`, from `start`."""
    earlier = start.fitted_under.gains if start.fitted_under else {}
    # A fit on torques has no gains of its own, and leaves the start's as they are.
    gains = {joint: dict(own) for joint, own in earlier.items() if train.options.signal == TORQUE}
    for name in GAINS:
        for joint, gain in _steady_gains(train, name).items():
            before = earlier.get(joint, {}).get(name)
            # The start's own gains reached this fit as if robot.toml stated them.
            if before and gain == (before.value, fit_context.ROBOT):
                gain = gain if before.source == fit_context.SERVO else before
            gains.setdefault(joint, {})[name] = gain
    context = replace(model_context(train.layout, parameters), gains=gains)
    return replace(parameters, fitted_under=context)


def model_context(layout: ParameterLayout, parameters: Parameters) -> FitContext:
    """All but the gains."""
    mechanism, given = layout.mechanism, layout.places_of(parameters)
    stated = {
        layout.parameters[index].name: float(layout.stock[index])
        for index in sorted(layout.stated - given)
    }
    names = {layout.parameters[index].name for index in given | layout.stated}
    parts = {name.rpartition(".")[0].replace("actuator.", "joint.", 1) for name in names}
    fitted = lane_inertials(mechanism, layout.unpack(layout.resolve(parameters)[None]))
    before, after = (
        _tidied(fingerprint(mechanism, inertials, parts), names)
        for inertials in ([link.inertial for link in mechanism.links], fitted)
    )
    changed = {part: figures for part, figures in after.items() if figures != before[part]}
    return FitContext(
        layout.motor.name, {}, stated, {**before, **acting_motors(layout, parameters)}, changed
    )


def acting_motors(layout: ParameterLayout, parameters: Parameters) -> Fingerprint:
    """Those that change the physics. A gear with no values of its own only converts logs."""
    values = layout.unpack(layout.resolve(parameters)[None])
    return {
        name: figures
        for place, (name, figures) in enumerate(motor_figures(layout.mechanism).items())
        if "controlled" in figures or any(values[kind][0, place] for kind in MOTOR_KINDS)
    }


def check_one_kind_of_gain(*replayers: Replayer | None) -> None:
    """A scale that is fitted to the model's own servo must multiply no other gain."""
    runs = [(item, run) for item in replayers if item for run in item.runs]
    for index, joint in enumerate(runs[0][0].mechanism.joint_names):
        for gain in GAINS:
            by_source = {_source(item, run, index, gain): run for item, run in runs}
            if fit_context.SERVO in by_source and fit_context.LOG in by_source:
                raise InputError(
                    where(by_source[fit_context.SERVO].recording),
                    f"has no {joint}.{gain}, though {by_source[fit_context.LOG].recording.name} "
                    "has, and one fit cannot scale both an unknown gain and a logged one",
                    f"Pass {option('kp')} and {option('kd')} for the runs that hold none",
                )


def unknown_gains(replayer: Replayer, gain: str) -> Flags:
    """The joints whose "kp" or "kd" nobody gave, so that a placeholder stands in for it."""
    return np.array(
        [
            any(_source(replayer, run, joint, gain) == fit_context.SERVO for run in replayer.runs)
            for joint in range(len(replayer.mechanism.joints))
        ],
        bool,
    )


def _steady_gains(train: Replayer, gain: str) -> dict[str, Gain]:
    """Those that never changed while their motors were on."""
    names = train.mechanism.joint_names
    low, high = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    sources: dict[int, str] = {}
    for run in train.runs:
        own = {index: s for index in range(len(names)) if (s := _source(train, run, index, gain))}
        track, sources = run.track, own | sources
        counts = (track.command("enabled").at(track.time) > 0) & np.isin(range(len(names)), [*own])
        values = track.command(gain).at(track.time)
        low = np.minimum(low, values.min(axis=0, where=counts, initial=np.inf))
        high = np.maximum(high, values.max(axis=0, where=counts, initial=-np.inf))
    steady = np.flatnonzero(np.isclose(low, high, rtol=1e-6, atol=0)).tolist()
    return {names[index]: Gain(float(low[index]), sources[index]) for index in steady}


def _source(replayer: Replayer, run: AlignedRun, joint: int, gain: str) -> str | None:
    """None if the run's commands need no such gain."""
    logged = run.channels[joint]
    if gain in logged:
        return fit_context.LOG
    if run.guessed_gains[joint] and not is_commanded(logged):  # As by a servo on a tendon.
        return fit_context.SERVO
    if not ("target" in logged or (gain == "kd" and "target_velocity" in logged)):
        return None
    if getattr(replayer.options, gain) is not None:
        return fit_context.OPTION
    if replayer.mechanism.joint_names[joint] in getattr(replayer.robot, gain):
        return fit_context.ROBOT
    return fit_context.SERVO if run.guessed_gains[joint] else fit_context.UNSTATED


def _tidied(figures: Fingerprint, replaced: Collection[str]) -> Fingerprint:
    """Rounded, and without the joints' own values that a parameter replaces."""
    return {
        part: {
            name: value if isinstance(value, str) else float(f"{value:.{_DIGITS}g}")
            for name, value in own.items()
            if name not in PASSIVE or f"{part}.{name}" not in replaced
        }
        for part, own in figures.items()
    }
