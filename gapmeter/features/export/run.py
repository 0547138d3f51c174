"""`export` and `apply_parameters`: fitted values in another tool's model."""

import numbers
from dataclasses import replace
from functools import partial
from pathlib import Path

import mujoco

from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.features.export.pipeline import ExportOptions, export_robot
from gapmeter.features.export.result import Export
from gapmeter.features.inputs import (
    Globs,
    Values,
    as_globs,
    as_parameters,
    load_robot,
    load_runs,
    options_from,
)
from gapmeter.playback.fit_transfer import given_gains, restore
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.apply.drive import JointDrive
from gapmeter.simulators.apply.mujoco_drive import MujocoDrive
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.gate import require_sound_runs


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
    scheduler: str | None = None,
) -> Export:
    """Write the fitted robot as "mjcf" or "urdf", or its actuators for "isaaclab" or "mjlab".

    Args:
        runs: They give the gains, and what the target can carry is refitted on them.
        holdout: Runs that are scored, and never refitted on.
        exact_delay: Write delay buffers into an MJCF that has keyframes, which cannot fill them.
        kp: The stiffness to write, where the runs differ or hold none. Likewise `kd`.
    """
    options = options_from(ReplayOptions, locals())
    loaded = load_robot(robot, base=base)
    train, unseen = (load_runs(part, robot=loaded) if part else [] for part in (runs, holdout))
    every_run = [*train, *unseen]
    loaded = loaded.for_runs(every_run) if every_run else loaded
    given = given_gains(loaded, train or unseen, kp, kd)
    loaded, parameters, notes = restore(loaded, as_parameters(params), given)
    if every_run:
        usable = require_sound_runs(every_run, loaded, options, as_globs(allow))[1]
        train, unseen = usable[: len(train)], usable[len(train) :]
    wanted = ExportOptions(to, Path(out), overwrite, exact_delay, options)
    result = export_robot(loaded, parameters, wanted, train, unseen)
    return replace(result, notes=(*result.notes, *notes))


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
    if isinstance(model, mujoco.MjModel):
        if not isinstance(data, mujoco.MjData):
            raise InputError(
                "apply_parameters", "got an MjModel alone", "Pass its MjData as `data`"
            )
        return MujocoDrive(model, data, loaded, parameters, lambda g: restored(g).parameters)
    if isinstance(model, numbers.Integral):
        from gapmeter.simulators.apply.pybullet_drive import PybulletDrive  # Slow to import.

        return PybulletDrive(
            int(model), client, loaded, parameters, lambda g: restored(g).parameters
        )
    cure = "Pass an MjModel or a PyBullet body's id"
    raise InputError("apply_parameters", f"got a {type(model).__name__}", cure)
