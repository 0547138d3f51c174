"""Weighs the columns that may be the measured torque, and whether to go by them or the commands."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.features.init.candidates import ColumnGroup
from gapmeter.features.init.draft import logs_gains, stem_of
from gapmeter.features.init.log_guess import LogGuess
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.recording import DRIVING, Recording, is_stop_value
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.commands import IMPOSSIBLE
from gapmeter.validation.effort_bounds import arms_of
from gapmeter.validation.efforts import proportion
from gapmeter.validation.views import MIN_ROWS, RunView

# Shares of a torque: what the model must explain for a fit to go by it, and a sensor's least noise.
_CREDIBLE, _NOISELESS = 0.8, 1e-3


class Evidence(NamedTuple):
    text: str
    explained: float


def choose_torque(
    guess: LogGuess,
    name: str | None,
    robot: Robot | None,
    options: ReplayOptions,
    read: Callable[[LogGuess], list[Recording]],
) -> None:
    """In place. `name` is the user's choice, and `read` gives the runs under a guess."""
    if name is not None:
        guess.groups["effort"], guess.is_torque_named = _named(guess, name), True
    chosen = guess.groups.get("effort")
    unfit = _why_unfit(guess, robot, options) if robot and guess.torques else ""
    is_open = not chosen and (unfit or not guess.has_commands or len(guess.torques) > 1)
    weighed = guess.torques if is_open else [chosen] if chosen and unfit else []
    found = {
        group: _weigh(read(guess.with_effort(group)), robot, group.is_current)
        for group in weighed
        if group.is_readable_effort and "position" in guess.groups
    }
    guess.evidence = {group: own.text for group, own in found.items() if own.text}
    if unfit and (name or any(own.explained > _CREDIBLE for own in found.values())):
        guess.leave_commands_out(unfit)
    # A current is nearly always a measured one.
    if [group.is_current for group in guess.torques] == [True] and not guess.has_commands:
        guess.groups["effort"] = guess.torques[0]


def _named(guess: LogGuess, name: str) -> ColumnGroup:
    stems = {group: stem_of(guess, group) for group in guess.torques}
    wanted = name.partition("{")[0].strip("._/[ ") or name.rpartition("}")[2].strip("._/ ")
    for group, stem in stems.items():
        if wanted.casefold() in map(str.casefold, (stem, *group.columns.values())):
            return group
    cure = suggest(name, stems.values()) if stems else "Map it under [log.columns] in the draft"
    raise InputError(option("effort"), f"{name!r} names no columns that look like torques", cure)


def _why_unfit(guess: LogGuess, robot: Robot, options: ReplayOptions) -> str:
    """Empty if the commands can be replayed, or there are none."""
    for group in (guess.groups[name] for name in DRIVING if name in guess.groups):
        tables = [group.table] if guess.sample.sides else guess.sample.tables
        for label, column in group.columns.items():
            values = group.values(label, tables)
            absurd = values[(np.abs(values) > IMPOSSIBLE) & ~is_stop_value(values, group.quantity)]
            if absurd.size:
                return f"{column} has values such as {absurd[0]:.3g}"
    has_servos = any(joint.drive.kp for joint in robot.mechanism.joints)
    has_gains = logs_gains(guess) or has_servos or (options.kp, options.kd) != (None, None)
    is_servoed = bool(guess.groups.keys() & {"target", "target_velocity"})
    return "nothing gives the controller's gains" if is_servoed and not has_gains else ""


def _weigh(runs: Sequence[Recording], robot: Robot | None, is_current: bool) -> Evidence:
    facts, explained = list[str](), 0.0
    efforts = {
        run.name: [own.values for key, own in run.channels.items() if key.endswith(".effort")]
        for run in runs
    }
    with np.errstate(all="ignore"):  # Absurd values are for the checks to name.
        if robot and (match := _match(runs, robot, is_current)):
            facts, explained = [match.text], match.explained
        varying = [x for own in efforts.values() for x in own if len(x) > MIN_ROWS and np.ptp(x)]
        noises = [np.abs(np.diff(own, 3)).mean() / own.std() for own in varying]
    if noises and np.median(noises) < _NOISELESS:
        facts.append("it is nearly free of noise, so it may be computed and not measured")
    if empty := [name for name, own in efforts.items() if not any(x.any() for x in own)]:
        facts.append(f"it is zero throughout {listing(empty) if varying else 'every run'}")
    if is_current:
        facts.append("as a current, it needs a torque constant for each joint")
    return Evidence("; ".join(facts), explained)


def _match(runs: Sequence[Recording], robot: Robot, is_current: bool) -> Evidence | None:
    """With the links' torque at a free scale in each joint, as the model may be far off."""
    values = robot.layout.unpack(robot.layout.stock[None])
    views = (RunView(run, robot, ReplayOptions()) for run in runs)
    joints = [own for view in views for arm in arms_of(view, values) for own in arm]
    if not joints:
        return None
    fits = {own: proportion(own, own.links) for own in joints}
    weights = [own.effort @ own.effort for own in joints]
    explained = 1 - float(np.average([fit.misfit**2 for fit in fits.values()], weights=weights))
    text = f"the model's torque, with friction and rotors, explains {explained:.0%} of it"
    if shown := [own for own, fit in fits.items() if fit.is_determined]:
        loaded = max(shown, key=lambda own: own.links @ own.links)
        factor, times = fits[loaded].factor, "for each N·m of" if is_current else "times"
        text += f", and at {loaded.joint.name} it is {factor:.2g} {times} the model's"
    return Evidence(text, explained)
