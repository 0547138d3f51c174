"""A whole draft: guess, read the log with the guesses, check it, and write the file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.arguments import check_positive
from gapmeter.core.files import Output, check_suffix
from gapmeter.core.settings import FORMAT_VERSION, Section
from gapmeter.core.spelling import option
from gapmeter.features.init.log_guess import LogGuess
from gapmeter.features.init.log_table import gains_in_name, write_log_table
from gapmeter.features.init.samples import read_sample
from gapmeter.features.init.toml_text import Document
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.mapping_file import parse_mapping
from gapmeter.recordings.recording import Recording, as_channel
from gapmeter.recordings.sources import read_runs
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.run_checks import check_runs
from gapmeter.validation.stamps import even_stamp_notes

_MAX_STEPS_UP = 2


@dataclass(frozen=True)
class Draft:
    """`findings` are those of `inspect`, on the first few runs as the draft reads them."""

    file: Path
    text: str
    guesses: tuple[str, ...]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]


def draft_robot(
    robot: Robot | None,
    runs: list[Path],
    out: Path,
    rate: float | None,
    options: ReplayOptions,
    overwrite: bool,
) -> Draft:
    check_positive("rate", rate)
    output = Output("init", overwrite)
    output.check(check_suffix(out, (".toml",)))
    guess = LogGuess(read_sample(runs), robot.mechanism if robot else None)

    def read_with_draft() -> tuple[Document, list[Recording]]:
        document = _document(robot, guess, out, rate, options)
        mapping = parse_mapping(Section("the draft", "log", tomllib.loads(str(document))["log"]))
        return document, read_runs(guess.sample.paths, mapping)

    if "velocity" in guess.groups:
        guess.learn_speeds(read_with_draft()[1])
    document, recordings = read_with_draft()
    findings = check_runs(recordings, robot, options)[0]
    output.write_text(out, str(document))
    notes = (*recordings[0].notes, *even_stamp_notes(recordings[0]))
    return Draft(out, str(document), tuple(document.guesses), notes, findings)


def _document(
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
        document.entry("model", _plain_path(Path(robot.source), out.parent))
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
    write_log_table(document, guess, rate)
    return document


def _write_gains(
    document: Document, robot: Robot | None, guess: LogGuess, options: ReplayOptions
) -> None:
    given = {gain: value for gain in ("kp", "kd") if (value := getattr(options, gain)) is not None}
    is_logged = "kp" in guess.groups or bool(gains_in_name(guess))
    is_logged = is_logged or any("kp" in table.conditions for table in guess.sample.first)
    if not given and (is_logged or "target" not in guess.groups):
        return
    document.table("gains")
    if not given and robot and all(joint.drive.kp for joint in robot.mechanism.joints):
        document.guess("the log holds no gains, so the model's own servos stand in")
    elif not given:
        as_options = f"{option('kp')} and {option('kd')}"
        document.comment(f"The log holds no gains. A replay needs them, here or as {as_options}.")
    for gain, example in (("kp", 20.0), ("kd", 0.5)):
        document.entry(gain, given.get(gain, example), is_off=gain not in given)


def _plain_path(path: Path, folder: Path) -> str:
    """Relative if it is near, so that the two can move together."""
    path = path.resolve()
    near = (folder.resolve(), *folder.resolve().parents[:_MAX_STEPS_UP])
    for steps, ancestor in enumerate(near):
        if path.is_relative_to(ancestor) and ancestor != ancestor.parent:
            return "../" * steps + path.relative_to(ancestor).as_posix()
    return path.as_posix()
