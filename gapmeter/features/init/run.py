"""`init`: drafts a robot.toml."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path

from gapmeter.core.arguments import check_positive
from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike, check_suffix
from gapmeter.core.settings import Section
from gapmeter.core.toml_document import Document
from gapmeter.features.init.draft import draft_document
from gapmeter.features.init.log_guess import LogGuess
from gapmeter.features.init.result import Draft
from gapmeter.features.init.samples import read_sample
from gapmeter.features.init.torque_choice import choose_torque
from gapmeter.features.inputs import load_robot
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.formats import BY_SUFFIX
from gapmeter.recordings.mapping_file import parse_mapping
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import read_runs
from gapmeter.simulators.loading.repairs import Repairs
from gapmeter.simulators.model.robot import Robot, read_robot
from gapmeter.validation.run_checks import check_runs
from gapmeter.validation.stamps import even_stamp_notes


def _loaded_or_repaired(model: PathLike, base: str | None) -> Robot:
    try:
        return load_robot(model, base=base)
    except InputError:
        if Path(model).suffix.lower() in BY_SUFFIX or Path(model).is_dir():
            raise
    return read_robot(Path(model), None, base, Repairs(repair_inertias=True))


def init(
    model: PathLike | None,
    runs: PathLike | Iterable[PathLike],
    *,
    out: PathLike = "robot.toml",
    overwrite: bool = False,
    rate: float | None = None,
    base: str | None = None,
    kp: float | None = None,
    kd: float | None = None,
    effort: str | None = None,
) -> Draft:
    """Draft a robot.toml that maps the logs onto a URDF or MJCF model, or onto none.

    Args:
        rate: Rows a second, for logs whose stamps are missing or made up.
        effort: Which columns hold the measured torque, by their name without the joint.
    """
    if model is not None and Path(model).suffix.lower() == ".toml":
        raise InputError(model, "is not a model", "Name a URDF or MJCF file")
    paths = [Path(runs)] if isinstance(runs, str | os.PathLike) else list(map(Path, runs))
    if not paths:
        raise InputError("runs", "none was given", "Name a log or a folder of them")
    robot = None if model is None else _loaded_or_repaired(model, base)
    options, out, output = ReplayOptions(kp=kp, kd=kd), Path(out), Output("init", overwrite)
    check_positive("rate", rate)
    output.check(check_suffix(out, (".toml",)))
    guess = LogGuess(read_sample(paths), robot.mechanism if robot else None)

    def read_with_draft(guess: LogGuess) -> tuple[Document, list[Recording]]:
        document = draft_document(robot, guess, out, rate, options)
        mapping = parse_mapping(Section("the draft", "log", tomllib.loads(str(document))["log"]))
        return document, read_runs(guess.sample.paths, mapping)

    if "velocity" in guess.groups:
        guess.learn_speeds(read_with_draft(guess)[1])
    choose_torque(guess, effort, robot, options, lambda trial: read_with_draft(trial)[1])
    document, recordings = read_with_draft(guess)
    findings = check_runs(recordings, robot, options)[0]
    if guess.sample.is_partial:  # A joint may move in the other logs.
        findings = tuple(own for own in findings if own.kind != "unexcited")
    output.write_text(out, str(document))
    notes = (*recordings[0].notes, *(() if rate else even_stamp_notes(recordings[0])))
    return Draft(out, str(document), tuple(document.guesses), notes, findings)
