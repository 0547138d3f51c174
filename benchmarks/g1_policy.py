"""How far Unitree's G1 policy walks in 10 s in each engine, from a drafted description.

The peer is a plain loop of MuJoCo and torch, as in the policy's own deploy script. It starts from
zero angles, where a trial starts from the default pose.
"""

import tempfile
import warnings
from pathlib import Path

import mujoco
import numpy as np
import torch

import gapmeter
from gapmeter.simulators.engines.registry import engine_names, find_engine

from harness import print_header, print_row

SECONDS, SPEED, EVERY = 10, 0.5, 10
POSE = np.array([-0.1, 0, 0, 0.3, -0.2, 0] * 2)
KP, KD = np.array([100, 100, 100, 150, 40, 40] * 2), np.array([2, 2, 2, 4, 2, 2] * 2)
UPRIGHT = '[[rule]]\nkind = "always"\nchannel = "base.z"\nabove = 0.6\n'


def plain_loop(folder: Path) -> np.ndarray:
    spec = mujoco.MjSpec.from_file(str(folder / "model/scene.xml"))
    for element in (*(geom for geom in spec.geoms if geom.meshname), *spec.meshes):
        spec.delete(element)
    with warnings.catch_warnings(action="ignore"):
        model, network = spec.compile(), torch.jit.load(folder / "motion.pt")
    data, action, axes = mujoco.MjData(model), np.zeros(12), np.zeros(9)
    position, velocity = data.qpos, data.qvel
    for step in range(1, round(SECONDS / model.opt.timestep) + 1):
        data.ctrl = KP * (POSE + action / 4 - position[7:]) - KD * velocity[6:]
        mujoco.mj_step(model, data)
        if step % EVERY == 0:
            mujoco.mju_quat2Mat(axes, position[3:7])
            phase, joints = 2 * np.pi * data.time / 0.8, [position[7:] - POSE, velocity[6:] / 20]
            seen = [velocity[3:6] / 4, -axes[6:], [2 * SPEED, 0, 0], *joints, action]
            seen = np.concatenate([*seen, [np.sin(phase), np.cos(phase)]], dtype=np.float32)
            action = network(torch.from_numpy(seen[None])).detach().numpy()[0]
    return position[:3]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        robot, folder = gapmeter.get_dataset("g1-policy", scratch), Path(scratch)
        sources, task = [folder / "motion.pt", folder / "g1.yaml"], folder / "upright.toml"
        policy = gapmeter.init_policy(robot, sources, out=folder / "drafted.toml").file
        task.write_text(f"min_duration = {SECONDS}\n{UPRIGHT}")
        print_header("G1 after 10 s at 0.5 m/s", "forward, m", "left, m", "height, m")
        print_row("a plain MuJoCo loop", *(f"{value:.3f}" for value in plain_loop(folder)))
        options = {"trials": 1, "keep": True, "conditions": {"command.forward": SPEED}}
        for sim in (name for name in engine_names() if not find_engine(name).is_compiled):
            (run,) = gapmeter.trials(robot, policy, task=task, sim=sim, **options).cases[0].trials
            place = (run.recording.channels[f"base.{axis}"].values[-1] for axis in "xyz")
            print_row(sim if run.success else f"{sim}, {run.failure}", *(f"{x:.3f}" for x in place))


if __name__ == "__main__":
    main()
