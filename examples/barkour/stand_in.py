"""A simulated stand-in for a real Go1: PhysX, with values that no training or fit is told.

`fit` logs it hung and walking, and writes params.toml. `score` runs some weights on it.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import gapmeter

from tasks import HERE

HIDDEN = {
    "actuator.*.delay": 0.028,
    "actuator.*.strength": 0.85,
    "joint.*.armature": 0.015,
    "joint.*.damping": 0.15,
    "link.trunk.mass": 7.5,
    "contact.friction": 0.8,
}
STAND_IN = {"sim": "physx", "params": HIDDEN, "timestep": 0.005}
ROBOT = HERE / "robot.toml"
_NOISE = {"position": 1e-3, "velocity": 2e-2, "x": 1e-3, "y": 1e-3, "z": 1e-3}


def record(policy: gapmeter.Policy, seconds: float, **options) -> list[gapmeter.Recording]:
    """Three runs, with the noise of encoders and motion capture."""
    with tempfile.TemporaryDirectory() as scratch:
        task, random = Path(scratch, "task.toml"), np.random.default_rng(0)
        task.write_text(f"min_duration = {seconds}")
        options |= {"task": task, "trials": 3, "keep": True, "workers": 1}
        [case] = gapmeter.trials(ROBOT, policy, **options, **STAND_IN).cases

    def noisy(name: str, channel: gapmeter.Channel) -> gapmeter.Channel:
        spread = _NOISE.get(name.rpartition(".")[2], 0)
        return replace(channel, values=random.normal(channel.values, spread))

    logs = [trial.recording for trial in case.trials]
    return [replace(x, channels={n: noisy(n, c) for n, c in x.channels.items()}) for x in logs]


def fit(out: Path, seconds: float = 8.0, **options) -> gapmeter.Fit:
    """The joints and the delay from chirps in the air, and then the trunk from walking."""
    walk = gapmeter.load_policy(HERE / "walk.toml")

    def chirps(senses: gapmeter.Senses) -> np.ndarray:
        turns = 0.2 * senses.time + 3 * senses.time**2 / seconds
        phases = 2.4 * np.outer(senses.trial + 1, np.arange(12))
        return walk.default_pose + 0.3 * min(senses.time, 1) * np.sin(2 * np.pi * turns + phases)

    *train, holdout = record(replace(walk, act=chirps, rate=200), seconds, base="fixed")
    free = ["*.armature", "joint.*.damping", "joint.*.friction", "*.strength", "*.delay"]
    hung = gapmeter.fit(ROBOT, train, holdout=holdout, base="fixed", free=free, **options)
    commands = {"command.forward": [0.3, 1], "command.yaw": [-0.5, 0.5]}
    *train, holdout = record(walk, seconds, conditions=commands)
    free = ["link.trunk.mass", "link.trunk.com_x"]
    return gapmeter.fit(ROBOT, train, holdout=holdout, params=hung, free=free, out=out, **options)


def score(weights: Path, runs: int, **options):
    with tempfile.TemporaryDirectory() as scratch:
        for described in HERE.glob("*.toml"):
            shutil.copy(described, scratch)
        shutil.copytree(weights, Path(scratch, "weights"))
        policy = Path(scratch, "specialists.toml")
        return gapmeter.barkour_run(ROBOT, policy, trials=runs, **STAND_IN | options).cases[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("fit", "score"))
    parser.add_argument("folder", type=Path, help="for the fit, or of the specialists' weights")
    arguments = parser.parse_args()
    if arguments.step == "fit":
        fit(arguments.folder)
        print(f"Wrote {arguments.folder / 'params.toml'}")
    else:
        case = score(arguments.folder, 20)
        print(
            f"Mean score {case.score:.2f}, with {case.falls} falls in {case.runs} simulated runs."
        )
