"""The stand-in for a real Laikago: PyBullet, with parameters that no training or fit is told."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gapmeter

from laikago_model import JOINTS, TIMESTEP, Floats

HIDDEN = {
    "joint.*.armature": 0.03,
    "joint.*.damping": 0.3,
    "joint.*.friction": 0.5,
    "actuator.*.strength": 0.85,
    "actuator.*.delay": 0.03,
    "link.chassis.mass": 16.0,
    "contact.friction": 0.7,
}
ON_THE_ROBOT: dict[str, Any] = {"sim": "pybullet", "params": HIDDEN, "timestep": TIMESTEP}
_NOISE = {"position": 1e-3, "velocity": 2e-2, "x": 1e-3, "y": 1e-3, "z": 1e-3}


def record(
    folder: Path, policy: gapmeter.Policy, runs: int, seconds: float, base: str = "free"
) -> list[gapmeter.Recording]:
    """With the noise of encoders and motion capture."""
    task, random = folder / "record.toml", np.random.default_rng(0)
    task.write_text(f"min_duration = {seconds}")
    options = {"task": task, "trials": runs, "base": base, "keep": True, "workers": 1}
    result = gapmeter.trials(folder / "robot.toml", policy, **options, **ON_THE_ROBOT)

    def noisy(name: str, channel: gapmeter.Channel) -> gapmeter.Channel:
        spread = _NOISE.get(name.rpartition(".")[2], 0)
        return replace(channel, values=random.normal(channel.values, spread))

    logs = [trial.recording for trial in result.cases[0].trials if trial.recording]
    return [
        replace(log, channels={n: noisy(n, c) for n, c in log.channels.items()}) for log in logs
    ]


def sweeps(pose: Floats, size: float, top: float, seconds: float, kp: float) -> gapmeter.Policy:
    """Open loop: chirps up to `top` Hz about a pose, at other phases in each run."""

    def act(senses: gapmeter.Senses) -> Floats:
        time = senses.time
        turns = 0.2 * time + (top - 0.2) * time**2 / (2 * seconds)
        phases = 2.4 * np.outer(senses.trial + 1, np.arange(len(JOINTS)))
        return pose + size * min(time, 1) * np.sin(2 * np.pi * turns + phases)

    return gapmeter.Policy(act, 1 / TIMESTEP, "sweeps", JOINTS, pose, kp=kp, kd=kp / 80)
