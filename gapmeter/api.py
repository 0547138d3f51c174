"""The public verbs. Each raises InputError for bad input. See docs/python.md."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from gapmeter.checks.gate import as_notes, vet_runs
from gapmeter.errors import InputError
from gapmeter.files import PathLike, check_suffix, check_writable
from gapmeter.metrics.measure import check_norm, measure_gap
from gapmeter.metrics.results import Gap
from gapmeter.names import count
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.simulated_runs import simulate_runs
from gapmeter.playback.timestep import choose_timestep
from gapmeter.recordings import store
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import OnShare, Runs, each_run, read_runs
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.applying.attach import attach_drive
from gapmeter.simulators.applying.drive import JointDrive
from gapmeter.simulators.parameter_file import read_parameters, write_parameters
from gapmeter.simulators.parameters import Parameters
from gapmeter.simulators.robot import Robot, read_bare_mapping, read_robot
from gapmeter.sysid.budget import OnProgress, Progress
from gapmeter.sysid.choices import Choice, read_choices
from gapmeter.sysid.fitting import fit_parameters
from gapmeter.sysid.journal import FILE_NAME as CHECKPOINT
from gapmeter.sysid.plan import Plan
from gapmeter.sysid.results import Fit
from gapmeter.sysid.splits import keep_apart
from gapmeter.tasks.task import read_task
from gapmeter.workflows.datasets import fetch_dataset, find_dataset
from gapmeter.workflows.drafting.draft import Draft, draft_robot
from gapmeter.workflows.exporting import Export, export_robot
from gapmeter.workflows.importing import WRITERS, Imported, save_runs
from gapmeter.workflows.inspecting import Inspection, inspect_runs

_FITTED_MARK = "Fitted by gapmeter"

Globs = str | Iterable[str]
Values = PathLike | Parameters | Fit | Mapping[str, float]


def load_robot(
    robot: PathLike | Robot, *, base: str | None = None, motor: MotorModel | None = None
) -> Robot:
    """Read a robot.toml, URDF or MJCF file. `base` and `motor` override what the file says."""
    if not isinstance(robot, Robot):
        return read_robot(Path(robot), motor).with_base(base)
    if motor is not None:
        return read_robot(Path(robot.source), motor).with_base(base or robot.base)
    return robot.with_base(base)


def load_runs(runs: Runs, *, robot: PathLike | Robot | None = None) -> list[Recording]:
    """Read recordings, logs or folders of them. Logs go through the robot's mapping, if given."""
    return read_runs(runs, _mapping(robot)[0])


def save_run(recording: Recording, path: PathLike) -> None:
    """Write a recording as HDF5 (.h5) or as plain CSV (.csv), whole or not at all."""
    file = check_suffix(Path(path), (*store.SUFFIXES, ".csv"))
    WRITERS["csv" if file.suffix.lower() == ".csv" else "h5"](recording, file)


def import_runs(
    runs: Runs, out: PathLike, *, robot: PathLike | Robot | None = None, to: str = "h5"
) -> list[Path]:
    """Save each run in the folder `out`, as "h5" or "csv", and return the files."""
    return [run.file for run in import_with_details(runs, out, robot, to, None)]


def import_with_details(
    runs: Runs, out: PathLike, robot: PathLike | Robot | None, to: str, progress: OnProgress | None
) -> list[Imported]:
    return save_runs(each_run(runs, _mapping(robot)[0], _reading(progress)), Path(out), to)


def init(
    model: PathLike | None,
    runs: PathLike | Iterable[PathLike],
    *,
    out: PathLike = "robot.toml",
    rate: float | None = None,
    base: str | None = None,
    kp: float | None = None,
    kd: float | None = None,
) -> Draft:
    """Draft a robot.toml that maps the logs onto a URDF or MJCF model, or onto none.

    Args:
        rate: Rows a second, for logs whose stamps are missing or made up.
    """
    if model is not None and Path(model).suffix.lower() == ".toml":
        raise InputError(model, "is not a model", "Name a URDF or MJCF file")
    paths = [Path(runs)] if isinstance(runs, str | os.PathLike) else list(map(Path, runs))
    if not paths:
        raise InputError("runs", "none was given", "Name a log or a folder of them")
    robot = None if model is None else load_robot(model, base=base)
    return draft_robot(robot, paths, Path(out), rate, ReplayOptions(kp=kp, kd=kd))


def inspect(
    runs: Runs,
    *,
    robot: PathLike | Robot | None = None,
    start: float | None = None,
    end: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    progress: OnProgress | None = None,
) -> Inspection:
    """Summarise runs and look for wiring mistakes in them. Arguments are as for `gap`."""
    options = ReplayOptions(start=start, end=end, kp=kp, kd=kd)
    mapping, loaded = _mapping(robot)
    return inspect_runs(read_runs(runs, mapping, _reading(progress)), loaded, options)


def get_dataset(name: str, out: PathLike) -> Path:
    """Fetch a public data set into `out`, beside `train/` and `holdout/`; return its robot.toml."""
    fetch_dataset(find_dataset(name), Path(out))
    return Path(out) / "robot.toml"


def gap(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    params: Values | None = None,
    horizon: float | None = None,
    norm: str = "l2",
    tolerance: float | None = None,
    task: PathLike | None = None,
    sim: str = "mujoco",
    base: str | None = None,
    window: float | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    allow: Globs = (),
    workers: int | None = None,
) -> Gap:
    """Replay the runs' commands open loop and measure how far the simulator strays.

    Args:
        params: Values that replace the model's own.
        horizon: T in seconds, within each window if there are windows. None is the whole run.
        norm: "l2", "linf", "l1" or "rms", over the joints' position errors.
        tolerance: Also report the time until Δ(T) passes this.
        task: A task file, by which each run and its replay are judged.
        window: Restart from the measured state every so many seconds.
        start: Seconds after each run's first stamp at which to begin. Likewise `end`.
        joints: Globs that choose the joints to score. All are simulated.
        kp: Stiffness for logs that hold none. Likewise `kd`.
        timestep: Seconds a step. None chooses a stable one.
        allow: Kinds of findings that only warn instead of stopping the replay, or "all".
        workers: Processes to use. None is one a core; the result is the same for any number.
    """
    check_norm(norm)
    options = ReplayOptions(
        sim, window, horizon, start, end, _globs(joints), kp, kd, timestep, workers
    )
    loaded, parameters = load_robot(robot, base=base), _parameters(params)
    rules = None if task is None else read_task(Path(task))
    recordings = load_runs(runs, robot=loaded)
    findings = vet_runs(recordings, loaded, options, _globs(allow))
    with Replayer(loaded, recordings, options) as replayer:
        result = measure_gap(replayer, parameters, norm, tolerance, rules)
    notes = (*result.notes, *as_notes(findings, len(recordings)))
    return replace(result, notes=notes, findings=findings)


def replay(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    params: Values | None = None,
    sim: str = "mujoco",
    base: str | None = None,
    start: float | None = None,
    end: float | None = None,
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    workers: int | None = None,
) -> list[Recording]:
    """Each run replayed whole, as a recording marked simulated. Arguments are as for `gap`.

    One that diverges ends there, and says so in its notes.
    """
    options = ReplayOptions(sim, None, None, start, end, (), kp, kd, timestep, workers)
    loaded, parameters = load_robot(robot, base=base), _parameters(params)
    with Replayer(loaded, load_runs(runs, robot=loaded), options) as replayer:
        vector = replayer.layout.resolve(parameters)
        step = choose_timestep(replayer, vector, parameters.timestep)[0]
        return [recording for recording, _ in simulate_runs(replayer, vector, step)]


def fit(
    robot: PathLike | Robot,
    runs: Runs,
    *,
    holdout: Runs | None = None,
    out: PathLike | None = None,
    free: Globs = (),
    fix: Globs = (),
    space: PathLike | None = None,
    params: Values | None = None,
    seed: int = 0,
    search: bool = True,
    polish: bool = True,
    model_choice: bool = True,
    loss: str = "rmse",
    resume: bool = False,
    max_evaluations: int | None = None,
    max_seconds: float | None = None,
    progress: OnProgress | None = None,
    command: str | None = None,
    horizon: float | None = None,
    norm: str = "l2",
    sim: str = "mujoco",
    base: str | None = None,
    window: float | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    timestep: float | None = None,
    allow: Globs = (),
    workers: int | None = None,
) -> Fit:
    """Find the parameters under which replays best match the runs' joint positions.

    Args:
        holdout: Runs that are scored before and after, and never fitted on. With none, some data
            is set aside for that, and the parameters are then refitted on everything.
        out: A folder for params.toml and report.html. None writes nothing.
        free: Globs of the parameters to fit, in place of the default ones.
        fix: Globs of parameters that no stage may change.
        space: A file of parameters to fit, with bounds and ties, in place of the default ones.
        params: Values to start from. Those not freed stay as given.
        search: Whether Nevergrad searches. `polish` is whether least squares follows.
        model_choice: Whether to try richer structures, if neither `free` nor `space` frees any.
        loss: "rmse", "robust" against outliers, or "delta" for Δ(T) itself.
        resume: Go on from the checkpoint that an interrupted fit left in `out`.
        command: Shown in the report as the way to reproduce it.
        max_evaluations: The most candidates to replay. Likewise `max_seconds` of searching.
        progress: Called with the stage, its share done and the best RMSE so far.

    The other arguments are as for `gap`.
    """
    check_norm(norm)
    if out is not None:
        _check_fit_folder(Path(out))
    options = ReplayOptions(
        sim, window, horizon, start, end, _globs(joints), kp, kd, timestep, workers
    )
    choices = [Choice(pattern) for pattern in _globs(free)]
    choices += [] if space is None else read_choices(Path(space))
    choices += [Choice(pattern, "--fix", fixed=True) for pattern in _globs(fix)]
    checkpoint = None if out is None else Path(out) / CHECKPOINT
    plan = Plan(
        tuple(choices),
        seed,
        search,
        polish,
        model_choice,
        loss,
        norm,
        max_evaluations,
        max_seconds,
        checkpoint,
        resume,
    )
    loaded, initial = load_robot(robot, base=base), _parameters(params)
    held_out = load_runs(holdout, robot=loaded) if holdout else []
    train_runs, split_notes = keep_apart(load_runs(runs, robot=loaded), held_out)
    every_run = [*train_runs, *held_out]
    findings = vet_runs(every_run, loaded, options, _globs(allow))
    with ExitStack() as stack:
        train = stack.enter_context(Replayer(loaded, train_runs, options))
        unseen = stack.enter_context(Replayer(loaded, held_out, options)) if held_out else None
        report = progress or (lambda _: None)
        result = fit_parameters(train, unseen, initial, plan, report)
    notes = (*split_notes, *result.notes, *as_notes(findings, len(every_run)))
    result = replace(result, notes=notes, findings=findings)
    if out is not None:
        save_fit(result, Path(out), command)
    return result


def export(
    robot: PathLike | Robot,
    runs: Runs | None = None,
    *,
    params: Values,
    to: str,
    out: PathLike,
    holdout: Runs | None = None,
    sim: str = "mujoco",
    base: str | None = None,
    window: float | None = None,
    start: float | None = None,
    end: float | None = None,
    joints: Globs = (),
    kp: float | None = None,
    kd: float | None = None,
    workers: int | None = None,
) -> Export:
    """Write the fitted robot as "mjcf" or "urdf", or its actuators for "isaaclab" or "mjlab".

    Args:
        runs: They give the gains, and what the target can carry is refitted on them.
        holdout: Runs that are scored, and never refitted on.
        kp: The stiffness to write, where the runs differ or hold none. Likewise `kd`.
    """
    options = ReplayOptions(sim, window, None, start, end, _globs(joints), kp, kd, None, workers)
    loaded = load_robot(robot, base=base)
    train, unseen = (load_runs(part, robot=loaded) if part else [] for part in (runs, holdout))
    return export_robot(loaded, _parameters(params), to, out, train, unseen, options)


def apply_parameters(
    model: object, robot: PathLike | Robot, params: Values, *, data: object = None, client: int = 0
) -> JointDrive:
    """Put parameters into your own MjModel (with its `data`) or PyBullet body (in its `client`).

    The drive that is returned holds the delay buffers: call its `command` before every step.
    """
    return attach_drive(model, load_robot(robot), _parameters(params), data, client)


def write_report(
    result: Gap | Fit | Inspection, path: PathLike, *, command: str | None = None
) -> None:
    """Write one self-contained HTML page. `command` is shown as the way to reproduce it."""
    from gapmeter.reports.pages import write_page  # Matplotlib is slow to import.

    if not isinstance(result, Gap | Fit | Inspection):
        raise InputError(
            "write_report", f"got a {type(result).__name__}", "Pass a Gap, a Fit or an Inspection"
        )
    write_page(result, check_suffix(Path(path), (".html", ".htm")), command)


def save_fit(result: Fit, out: Path, command: str | None = None) -> None:
    after = result.train.after
    runs = count(len(after.runs), "synthetic run" if after.synthetic else "run")
    comment = f"{_FITTED_MARK} in {after.simulator} on {runs}. Values are in SI units."
    write_parameters(result.params, out / "params.toml", comment)
    write_report(result, out / "report.html", command=command)
    (out / CHECKPOINT).unlink(missing_ok=True)


def _check_fit_folder(out: Path) -> None:
    check_writable(out)
    earlier = out / "params.toml"
    if earlier.is_file() and _FITTED_MARK not in earlier.read_text("utf-8", "replace"):
        raise InputError(earlier, "exists and is not a fit's", "Move it, or choose another --out")


def _mapping(robot: PathLike | Robot | None) -> tuple[LogMapping, Robot | None]:
    """With the robot, unless there is none or its file names no model."""
    if robot is None:
        return LogMapping(), None
    if not isinstance(robot, Robot) and (bare := read_bare_mapping(Path(robot))):
        return bare, None
    loaded = load_robot(robot)
    return loaded.mapping, loaded


def _reading(progress: OnProgress | None) -> OnShare | None:
    return progress and (lambda share: progress(Progress("read", share)))


def _globs(globs: Globs) -> tuple[str, ...]:
    return (globs,) if isinstance(globs, str) else tuple(globs)


def _parameters(params: Values | None) -> Parameters:
    if params is None:
        return Parameters()
    if isinstance(params, Fit):
        return params.params
    if isinstance(params, Mapping):
        return Parameters(dict(params))
    return params if isinstance(params, Parameters) else read_parameters(Path(params))
