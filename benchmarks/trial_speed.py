"""The CPU time of Go1 trials in MuJoCo, over that of the bare physics steps and the network.

The peer is a plain loop on `mujoco.batch`, of which only the steps and the network's calls are
timed. Both run in turn, and the median ratio is kept.
"""

import statistics
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from mujoco.batch import Batch
from threadpoolctl import threadpool_limits

import gapmeter
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator

from harness import print_quote

ROUNDS, STEPS, PERIOD = 5, 500, 0.02


def bare_seconds(robot: gapmeter.Robot, policy: gapmeter.Policy, lanes: int) -> tuple[float, float]:
    layout, step = robot.layout, robot.mechanism.timestep
    engine = MujocoSimulator(robot.mechanism)
    model = engine.configured_model(layout.unpack(layout.stock[None]), step)
    model.actuator_biasprm[:, 1:3], model.actuator_forcerange[:] = (-policy.kp[0], 0), (-23.7, 23.7)
    batch, random = Batch(model, lanes, nthread=1), np.random.default_rng(0)
    qpos, qvel, control = (batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
    qpos[:] = 0, 0, 0.3, 1, 0, 0, 0, *policy.default_pose
    noise = np.repeat([0.1, 0.2, 0.05, 0.03, 1.5, 0, 0], [3, 3, 3, 12, 12, 12, 3])
    action, axes, physics, network = np.zeros((lanes, 12)), np.empty((lanes, 9)), 0.0, 0.0
    for _ in range(STEPS):
        for lane in range(lanes):
            mujoco.mju_quat2Mat(axes[lane], qpos[lane, 3:7])
        velocity = np.einsum("li,lij->lj", qvel[:, :3], axes.reshape(-1, 3, 3))
        joints = qpos[:, 7:] - policy.default_pose, qvel[:, 6:]
        seen = np.c_[velocity, qvel[:, 3:6], -axes[:, 6:], *joints, action, [[1, 0, 0]] * lanes]
        seen += noise * random.uniform(-1, 1, seen.shape)
        began = time.process_time()
        action = policy.act.network(seen, {})
        network += time.process_time() - began
        control[:] = policy.kp * (policy.default_pose + 0.5 * action)
        began = time.process_time()
        batch.step(nstep=round(PERIOD / step))
        physics += time.process_time() - began
    assert qpos[:, 2].min() > 0.2 and qpos[:, :2].max() > 5, "the peer must walk too"
    return physics, network


def cost(folder: Path, name: str, runs: int) -> float:
    robot, policy = gapmeter.load_robot(folder / name), gapmeter.load_policy(folder / "policy.toml")
    rounds = []
    for _ in range(ROUNDS):
        physics, network = bare_seconds(robot, policy, runs)
        began = time.process_time()
        gapmeter.trials(robot, policy, task=folder / "walk.toml", trials=runs, workers=1)
        rounds.append((time.process_time() - began) / (physics + network))
    return statistics.median(rounds)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = gapmeter.get_dataset("go1-policy", scratch).parent
        few, many = (cost(folder, "robot.toml", runs) for runs in (20, 100))
        whole = cost(folder, "whole-body.toml", 20)
    print_quote(
        f"The ratio is ~{few:.2f} for 20 trials, ~{many:.2f} for 100, and ~{whole:.2f} for 20 of "
        "the whole body"
    )


if __name__ == "__main__":
    main()
