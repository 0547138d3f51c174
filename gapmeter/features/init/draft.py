"""Writes the guesses as a robot.toml, with a comment on each."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.settings import FORMAT_VERSION
from gapmeter.core.spelling import option
from gapmeter.core.toml_document import Document, Value, plain_path
from gapmeter.features.init.candidates import ColumnGroup
from gapmeter.features.init.clock_guess import ClockGuess, guess_clock
from gapmeter.features.init.log_guess import LogGuess
from gapmeter.features.init.scale_guess import Scaling, UnitGuess
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.recording import GAINS, JOINT_QUANTITIES, as_channel
from gapmeter.simulators.model.robot import Robot

_GAINS_IN_NAME = re.compile(r"(?<![a-z])(k?p)\d+(?:\.\d+)?([_-]?k?d)\d", re.IGNORECASE)
_MEANINGS = {
    "position": "the measured position",
    "velocity": "the measured velocity",
    "effort": "the measured torque",
    "target": "the commanded position",
    "target_velocity": "the commanded velocity",
    "feedforward": "the commanded torque",
    "kp": "the stiffness, in SI",
    "kd": "the damping gain, in SI",
    "enabled": "whether the motor is on",
}

OwnClocks = dict[ColumnGroup, ClockGuess]


def draft_document(
    robot: Robot | None, guess: LogGuess, out: Path, rate: float | None, options: ReplayOptions
) -> Document:
    document = Document()
    document.comment(
        f"Drafted by gapmeter init from {guess.sample.paths[0].name}. Check each guess."
    )
    document.entry("format_version", FORMAT_VERSION)
    if robot is None:
        document.comment("With no model this file serves import and inspect. Name one to replay.")
        document.entry("model", "robot.urdf", is_off=True)
    else:
        document.entry("model", plain_path(Path(robot.source), out.parent))
        columns = (as_channel(name) for table in guess.sample.first for name in table.columns)
        is_free = any(name and name.startswith("base.") for name in columns)
        if is_free and robot.base is None:
            document.guess("the base was free, as the log records its motion")
        elif robot.mechanism.free_links and robot.base is None:
            document.guess("the base was held (hung, clamped or bolted), though the model floats")
        document.entry("base", robot.base or ("free" if is_free else "fixed"))
        if robot.repairs.repair_inertias:
            document.table("mend")
            document.guess(
                "some links' inertias are missing or impossible, and are replaced. Each replay "
                "lists them; give their true moments as inertia.LINK = [x, y, z]"
            )
            document.entry("repair_inertias", True)
    _write_gains(document, robot, guess, options)
    _write_log(document, guess, rate)
    return document


def _write_gains(
    document: Document, robot: Robot | None, guess: LogGuess, options: ReplayOptions
) -> None:
    given = {gain: value for gain in ("kp", "kd") if (value := getattr(options, gain)) is not None}
    has_target = any(own.quantity == "target" for own in (*guess.groups.values(), *guess.commands))
    if not given and (logs_gains(guess) or not has_target):
        return
    document.table("gains")
    if not given and robot and all(joint.drive.kp for joint in robot.mechanism.joints):
        document.guess("the log holds no gains, so the model's own servos stand in")
    elif not given:
        as_options = f"{option('kp')} and {option('kd')}"
        need = "Its commands need" if guess.commands else "A replay needs"
        document.comment(f"The log holds no gains. {need} them, here or as {as_options}.")
    for gain, example in (("kp", 20.0), ("kd", 0.5)):
        document.entry(gain, given.get(gain, example), is_off=gain not in given)


def logs_gains(guess: LogGuess) -> bool:
    groups = (*guess.groups.values(), *guess.commands)
    in_conditions = any("kp" in table.conditions for table in guess.sample.first)
    return (
        any(own.quantity in GAINS for own in groups) or in_conditions or bool(_gains_in_name(guess))
    )


def _gains_in_name(guess: LogGuess) -> str:
    match = _GAINS_IN_NAME.search(guess.sample.paths[0].stem)
    return f"*{match[1]}{{kp}}{match[2]}{{kd}}*" if match and "kp" not in guess.groups else ""


def _write_log(document: Document, guess: LogGuess, rate: float | None) -> None:
    document.table("log")
    own_clocks: OwnClocks = {}
    if rate:
        document.entry("rate", rate)
    elif not all(group.table.clock for group in guess.groups.values()):
        own_clocks = _write_clock(document, guess)
    for text in guess.match.guesses:
        document.guess(text)
    document.entry("joints", guess.match.joints)
    if _renames(guess):
        document.entry("names", guess.labels)
    if pattern := _gains_in_name(guess):
        document.guess("the file's name gives the gains, in SI")
        document.entry("file_name", pattern)
    for group, reason in guess.ambiguous:
        document.guess(f"{group.title} is left out, as {reason}")
    others = [own for own in guess.torques if own is not guess.groups.get("effort")]
    if unused := [*(group for group, _ in guess.ambiguous), *others, *guess.commands]:
        names = (name for group in unused for name in _globs(guess, group))
        document.entry("ignore", list(dict.fromkeys(names)))
    is_asked = guess.is_torque_named or (guess.torques and "effort" not in guess.groups)
    if is_asked and not guess.has_commands:
        document.guess("the motors were on, so a run with no torque or command is no free swing")
        document.entry("powered", True)
    elif not guess.has_commands and "effort" not in guess.groups:
        document.guess("the motors were off, as no column is named like a command or a torque")

    document.table("log.columns")
    for quantity in (name for name in JOINT_QUANTITIES if name in guess.groups):
        _write_quantity(document, guess, quantity, guess.groups[quantity], own_clocks)
    _write_torques(document, guess, others, own_clocks)
    if guess.commands:
        document.guess(f"the commands are left out and the torques are scored, as {guess.unfit}")
    for group in guess.commands:
        entry = _source(guess, group, own_clocks)
        entry |= _scaling_fields(
            guess.units.get(group.quantity, UnitGuess()).scalings, guess.match.joints
        )
        document.entry(group.quantity, _shortest(entry), is_off=True)
    for group, _ in guess.ambiguous:
        if group.quantity == "feedforward":
            document.comment(f"To use {group.title} as the commanded torque, switch this on.")
            document.entry("feedforward", _shortest(_source(guess, group, own_clocks)), is_off=True)


def _write_torques(
    document: Document, guess: LogGuess, others: list[ColumnGroup], clocks: OwnClocks
) -> None:
    """Those that are not chosen, each as a line to switch on."""
    if others and "effort" in guess.groups:
        document.comment("To use another measured torque, switch on its line in place of that one.")
    elif others:
        need = "If you want the" if guess.has_commands else "CHOOSE the"
        document.comment(f"{need} measured torque, by switching on one `effort` line.")
    for group in others:
        if not group.is_readable_effort or (group.is_current and group.stated_unit):
            reason = f"its unit, {group.stated_unit}, needs a `scale` to SI"
            document.guess(f"{group.title} is left out, as {reason}")
        if group in guess.evidence:
            document.comment(f"{group.title}: {guess.evidence[group]}.")
        source = _shortest(_source(guess, group, clocks))
        document.entry("effort", source, is_off=True)
    bare = [group for group in others if group.quantity == "torque"]
    if len(bare) == 1:
        document.comment(f"If {bare[0].title} was commanded and not measured, use this line.")
        document.entry("feedforward", _shortest(_source(guess, bare[0], clocks)), is_off=True)
    elif bare:
        document.comment("A torque that was commanded and not measured goes by `feedforward`.")


def _source(guess: LogGuess, group: ColumnGroup, clocks: OwnClocks) -> dict[str, Value]:
    """Where its columns are."""
    entry: dict[str, Value] = {"column": _columns(guess, group)}
    if group.table.path in guess.sample.sides:
        entry["file"] = guess.sample.sides[group.table.path][1]
    if group in clocks:
        entry["time"] = _clock_value(clocks[group])
    if group in guess.torques and group.is_current and not group.stated_unit:
        entry["unit"] = "A"
    return entry


def _shortest(entry: dict[str, Value]) -> Value:
    return entry["column"] if list(entry) == ["column"] else entry


def _globs(guess: LogGuess, group: ColumnGroup) -> list[str]:
    """That match its columns."""
    pattern = _columns(guess, group)
    glob = re.sub(r"\{(index|number)\}", "?", pattern) if isinstance(pattern, str) else ""
    names = [group.array] if group.array else list(group.columns.values())
    return [glob] if all(fnmatchcase(name, glob) for name in names) else names


def stem_of(guess: LogGuess, group: ColumnGroup) -> str:
    """The name of its columns without the joint."""
    pattern = _columns(guess, group)
    first = pattern if isinstance(pattern, str) else next(filter(None, pattern))
    return re.sub(r"[\W_]*\{\w+\}[\])]?", "", first).strip("._/ ") or first


def _write_clock(document: Document, guess: LogGuess) -> OwnClocks:
    """Returns the clocks of the columns that have their own."""
    clocks = {
        group: clock
        for group in (*guess.groups.values(), *guess.torques, *guess.commands)
        if (clock := guess_clock(group.table, next(iter(group.columns.values()))))
    }
    if not clocks:
        problem = "no column looks like rising time stamps"
        cure = f"Give its rows a second with {option('rate')}"
        raise InputError(guess.sample.paths[0], problem, cure)
    common = next((own for group, own in clocks.items() if group.quantity == "position"), None)
    common = common or next(iter(clocks.values()))
    if common.why:
        document.guess(f"{common.column} is the clock, {common.why}")
    document.entry("time", _clock_value(common))
    return {group: clock for group, clock in clocks.items() if clock.column != common.column}


def _write_quantity(
    document: Document, guess: LogGuess, quantity: str, group: ColumnGroup, clocks: OwnClocks
) -> None:
    entry = _source(guess, group, clocks)
    if group.is_stated:
        del entry["column"]
    elif quantity == "effort" and guess.is_torque_named:
        document.comment(f"{group.title} is {_MEANINGS[quantity]}, as you chose.")
    else:
        others = [own for own in guess.rejected if own.quantity == quantity and own is not group]
        instead = f", rather than {listing(own.title for own in others)}" if others else ""
        why = "as that part of the array follows the targets" if group.places else "by its name"
        document.guess(f"{group.title} is {_MEANINGS[quantity]}, {why}{instead}")
    if group in guess.evidence:
        document.comment(f"{group.title}: {guess.evidence[group]}.")
    if clock := clocks.get(group):
        document.guess(f"{quantity}: stamped by {clock.column}, from the same zero as the others")
    unit, joints = guess.units.get(quantity, UnitGuess()), guess.match.joints
    for reason in unit.reasons:
        document.guess(f"{quantity}: {reason}")
    if chosen := entry | _scaling_fields(unit.scalings, joints):
        document.entry(quantity, _shortest(chosen))
    if unit.instead:
        document.comment(f"If {unit.when}, use this line in place of the one above.")
        instead_fields = _scaling_fields(unit.scalings | unit.instead, joints)
        document.entry(quantity, entry | instead_fields, is_off=True)


def _scaling_fields(scalings: dict[str, Scaling], joints: list[str]) -> dict[str, Value]:
    fields = dict[str, Value]()
    for key in ("unit", "scale", "offset"):
        values = [getattr(scalings.get(joint, Scaling()), key) for joint in joints]
        used = {value for value, joint in zip(values, joints, strict=True) if joint}
        if used - {getattr(Scaling(), key)}:
            fields[key] = used.pop() if len(used) == 1 else values
    return fields


def _renames(guess: LogGuess) -> bool:
    is_stated = any(group.is_stated for group in guess.groups.values())
    return is_stated and guess.labels != guess.match.joints


def _columns(guess: LogGuess, group: ColumnGroup) -> str | list[str]:
    """As one name with a field in it, where that gives them all."""
    if group.array and len(group.columns) == len(guess.labels):
        return group.array_part
    columns = [group.columns.get(label, "") for label in guess.labels]
    if len(columns) == 1:
        return columns[0]
    fields = {
        "{joint}": guess.labels if _renames(guess) else guess.match.joints,
        "{index}": [str(place) for place in range(len(columns))],
        "{number}": [str(place + 1) for place in range(len(columns))],
    }
    for field, texts in fields.items():
        head, _, tail = columns[0].rpartition(texts[0] or "\0")
        if columns == [f"{head}{text}{tail}" for text in texts]:
            return f"{head}{field}{tail}"
    return columns


def _clock_value(clock: ClockGuess) -> Value:
    return {"column": clock.column, "unit": clock.unit} if clock.unit else clock.column
