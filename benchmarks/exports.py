"""Exports of a fit on go2-repeats, replayed in gapmeter and in the plain engines."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pybullet
from pybullet_utils.bullet_client import BulletClient

import gapmeter

from harness import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from export_rigs import native_replay, table

START = {
    "joint.*.armature": 0.015,
    "joint.*.damping": 0.05,
    "joint.*.friction": 0.2,
    "actuator.*.delay": 0.008,
}
# With no armature, PD control needs a short step.
STEP = 0.001
Replayed = tuple[list[str], np.ndarray]


def pybullet_replay(urdf: Path, run: gapmeter.Recording, with_friction: bool) -> Replayed:
    """PD torques on the body as PyBullet loads it. Its velocity motors can act as dry friction."""
    client = BulletClient(pybullet.DIRECT)
    client.setGravity(0, 0, -9.81)
    client.setTimeStep(STEP)
    body = client.loadURDF(str(urdf), useFixedBase=True, flags=pybullet.URDF_USE_INERTIA_FROM_FILE)
    infos = [client.getJointInfo(body, index) for index in range(client.getNumJoints(body))]
    infos = [info for info in infos if info[2] == pybullet.JOINT_REVOLUTE]
    joints, names = [info[0] for info in infos], [info[1].decode() for info in infos]
    frictions = [info[7] * with_friction for info in infos]
    client.setJointMotorControlArray(body, joints, pybullet.VELOCITY_CONTROL, forces=frictions)
    for joint, start in zip(joints, table(run, names, "position")[0], strict=True):
        client.resetJointState(body, joint, start)
    time, targets = run.channels[f"{names[0]}.position"].time, table(run, names, "target")
    kp, kd = (table(run, names, gain)[0] for gain in ("kp", "kd"))
    clock, positions = np.arange(time[0], time[-1] + STEP, STEP), []
    for row in np.searchsorted(time, clock + STEP / 2) - 1:
        position, velocity = np.array([own[:2] for own in client.getJointStates(body, joints)]).T
        positions.append(position)
        torques = kp * (targets[row] - position) - kd * velocity
        client.setJointMotorControlArray(body, joints, pybullet.TORQUE_CONTROL, forces=torques)
        client.stepSimulation()
    return names, np.array([np.interp(time, clock, own) for own in np.array(positions).T]).T


def rmse(replay: Callable[[gapmeter.Recording], Replayed], runs: list[gapmeter.Recording]) -> float:
    errors = []
    for run in runs:
        names, positions = replay(run)
        errors.append(positions - table(run, names, "position"))
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        robot = gapmeter.get_dataset("go2-repeats", folder)
        train, holdout = (gapmeter.load_runs(folder / part) for part in ("train", "holdout"))
        options = {"params": START, "search": False, "model_choice": False}
        fit = gapmeter.fit(robot, train[0], holdout=holdout, **options)
        export = partial(gapmeter.export, robot, params=fit, holdout=holdout)
        mjcf = export(train[0], to="mjcf", out=folder / "go2.xml")
        urdf = export(to="urdf", out=folder / "go2.urdf")
        native = rmse(partial(native_replay, mjcf.file), holdout)
        bare, braked = (
            rmse(partial(pybullet_replay, urdf.file, with_friction=own), holdout)
            for own in (False, True)
        )
    print_header("file", "in gapmeter", "in the plain engine")
    print_row(
        "MJCF, through its own actuators",
        f"{mjcf.holdout.exported.rmse:#.4g}",
        f"{native:#.4g} in MuJoCo",
    )
    print_row(
        "URDF, not refitted",
        f"{urdf.holdout.exported.rmse:#.3g}",
        f"{bare:#.3g} in PyBullet; {braked:#.3g} with its friction applied by velocity motors",
    )


if __name__ == "__main__":
    main()
