"""The cost of a replay on one core, as a ratio to bare `mujoco.batch` steps of the same model."""

import pickle
import tempfile
import time

import mujoco
import numpy as np
from mujoco.batch import Batch

import gapmeter

from harness import print_header, print_row

SECONDS, WINDOW = 20, 1.0


def bare_seconds(robot: gapmeter.Robot, run: gapmeter.Recording, lanes: int, steps: int) -> float:
    """The same model under the torques that the replay applied, with no Python between steps."""
    model = pickle.loads(robot.mechanism.mujoco_model)
    flags = mujoco.mjtDisableBit
    model.opt.disableflags |= flags.mjDSBL_CONTACT.value | flags.mjDSBL_ISLAND.value
    names = robot.mechanism.joint_names
    position, effort = (
        np.array([run.channels[f"{name}.{quantity}"].values for name in names]).T
        for quantity in ("position", "effort")
    )
    starts = np.linspace(0, len(effort) - steps, lanes).astype(int)
    torques = np.array([effort[start : start + steps] for start in starts])
    batch = Batch(model, lanes, nthread=1)
    batch.bind("qpos")[:] = position[starts]
    began = time.perf_counter()
    batch.rollout(steps, torques, mujoco.mjtState.mjSTATE_QFRC_APPLIED.value)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        robot = gapmeter.load_robot(gapmeter.get_dataset("go2-chirps", folder))
        runs = gapmeter.load_runs(f"{folder}/holdout")
    replayed = gapmeter.replay(robot, runs[0])[0]
    print_header("lanes", "MuJoCo", "PyBullet")
    for window in (None, WINDOW):
        lanes = len(runs) * round(SECONDS / (window or SECONDS))
        steps = round((window or SECONDS) / robot.mechanism.timestep)
        bare = bare_seconds(robot, replayed, lanes, steps)
        ratios = []
        for sim in ("mujoco", "pybullet"):
            began = time.perf_counter()
            gapmeter.gap(robot, runs, sim=sim, window=window, workers=1)
            ratios.append(f"{(time.perf_counter() - began) / bare:.1f}×")
        print_row(f"{lanes} {'windows' if window else 'whole runs'}", *ratios)


if __name__ == "__main__":
    main()
