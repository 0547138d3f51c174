"""The gripper's policy: it picks the part up where it aims, and feels for the hole."""

import tomllib
from pathlib import Path

import numpy as np

import gapmeter

FOLDER = Path(__file__).parent
WEIGHTS = FOLDER / "weights"
# Before training, the hand goes almost straight down. Lengths are in metres.
UNTRAINED = {
    "opening": 0.004,  # Between each finger and the part, on the way down.
    "squeeze": 0.005,  # How far each finger's target lies inside the part.
    "press": 0.002,  # How far the hand's target lies under it, as the part rides on the socket.
    "sweep": 0.002,  # How far the search goes to each side.
    "sweep_rate": 1.0,  # In Hz, as is the twist's.
    "twist": 0.05,  # How far the search turns to each side, in radians.
    "twist_rate": 3.0,
}
KP = np.array([3000, 3000, 1500, 3, 2000, 2000])
KD = np.array([80, 70, 40, 0.08, 25, 25])
HALF_WIDTH, SOCKET_Y, RIM, CLEAR, ABOVE = 0.012, 0.12, 0.015, 0.022, 0.03
# The seconds at which the hand is over the part, down, closed, up, and over the socket.
OVER, DOWN, CLOSED, UP, ARRIVED = 0.35, 0.6, 0.8, 1.1, 1.45
SAG, LOADED_SAG = 0.24 * 9.81 / KP[2], 0.42 * 9.81 / KP[2]


def ramp(time, begin, end):
    share = np.clip((time - begin) / (end - begin), 0, 1)
    return share * share * (3 - 2 * share)


def policy(weights, name="assemble"):
    """A trial's setting `policy.<weight>` adds to that weight's logarithm.

    The settings `policy.x`, `.y` and `.yaw` say where the part is believed to be.
    """

    def act(senses):
        time, zero = senses.time, np.zeros(len(senses.position))
        opening, squeeze, press, sweep, sweep_rate, twist, twist_rate = (
            weights[key] * np.exp(senses.settings.get(key, zero)) for key in UNTRAINED
        )
        aim = (senses.settings.get(key, zero) for key in ("x", "y", "yaw"))
        carried = ramp(time, UP, ARRIVED)
        x, y, yaw = (own * ramp(time, 0, OVER - 0.05) * (1 - carried) for own in aim)
        z = SAG + ABOVE * (1 - ramp(time, OVER, DOWN))
        z = zero + z + (CLEAR + LOADED_SAG - SAG) * ramp(time, CLOSED, UP - 0.05)
        wide = np.minimum(HALF_WIDTH + opening, 0.04)
        finger = wide + (HALF_WIDTH - squeeze - wide) * ramp(time, DOWN, CLOSED - 0.05)
        if time > ARRIVED:
            searched = time - ARRIVED
            is_in = senses.position[:, 2] < RIM - 0.002
            phase, size = 2 * np.pi * searched, ramp(searched, 0, 0.3)
            x = np.where(is_in, senses.position[:, 0], size * sweep * np.sin(sweep_rate * phase))
            yaw = np.where(is_in, senses.position[:, 3], size * twist * np.sin(twist_rate * phase))
            riding = z + (RIM + SAG - press - z) * ramp(searched, 0, 0.15)
            z = np.where(is_in, senses.position[:, 2] - 0.005, riding)
        return np.column_stack([x, y + SOCKET_Y * carried, z, yaw, finger, finger])

    rest = [0, 0, ABOVE, 0, 0.016, 0.016]
    return gapmeter.Policy(act, name=name, default_pose=rest, kp=KP, kd=KD)


def trained(folder=WEIGHTS):
    return policy(tomllib.loads((folder / "policy.toml").read_text("utf-8"))["weights"])


def run_trials(policy, task, columns, sim="mujoco", seed=0):
    """Whether each trial succeeds. `columns` has each condition's value for every trial."""
    robot, file = FOLDER / "robot.toml", FOLDER / f"{task}.toml"
    done = gapmeter.trials(
        robot, policy, task=file, per_trial=columns, sim=sim, seed=seed, workers=1
    )
    return np.array([trial.success for trial in done.cases[0].trials])
