"""Trials over a whole clip, and how closely each followed it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gapmeter

from imitation import LEAST_HEIGHT, MOST_TILT, has_fallen, lagged, reward, turn_of, wrapped
from laikago_model import JOINTS, TIMESTEP, Floats
from reference import RATE, Reference, heading_of

DISTURBANCES = {
    "start": {"position": 0.05, "velocity": 0.2},
    "noise": {"position": 0.01, "linear_velocity": 0.1, "angular_velocity": 0.2, "gravity": 0.03},
    "push": 0.3,
    "push_interval": 1.2,
}
_UPRIGHT = f"""name = "stay up"

[[rule]]
kind = "always"
channel = "base.tilt"
below = {MOST_TILT}

[[rule]]
kind = "always"
channel = "base.z"
above = {LEAST_HEIGHT}
"""


class Tracking(NamedTuple):
    """Of one trial. The errors are RMS until any fall.

    Attributes:
        earned: The mean reward over the whole clip, with none after a fall.
        speed: The base's mean forward speed after its first second, if it stayed up.
    """

    stayed_up: bool
    earned: float
    joints: float
    heading: float
    path: float
    speed: float


def trial_options(robot: Path, reference: Reference, *conditions: Any) -> dict[str, Any]:
    """What `trials` and `adapt` share."""
    (task := robot.with_name("upright.toml")).write_text(_UPRIGHT)
    times = {"seconds": reference.seconds, "timestep": TIMESTEP}
    return times | {"task": task, "conditions": [DISTURBANCES, *conditions]}


def states_of(run: Any) -> gapmeter.State:
    """A row for each of the policy's steps before any fall."""
    time = np.arange(round(run.seconds * RATE) + 1) / RATE

    def columns(names: list[str]) -> Floats:
        return np.column_stack([run.recording.channels[name].at(time) for name in names])

    joints = (columns([f"{name}.{kind}" for name in JOINTS]) for kind in ("position", "velocity"))
    parts = "x y z qw qx qy qz", "vx vy vz wx wy wz"
    base = (columns([f"base.{name}" for name in part.split()])[:, None] for part in parts)
    state = gapmeter.State(*joints, *base)
    steps = np.append(has_fallen(state.pose[:, 0]), True).argmax()
    return gapmeter.State(*(part[:steps] for part in state))


def tracking(run: Any, reference: Reference) -> Tracking:
    return _tracking(states_of(run), run.success, reference)


def standing_still(reference: Reference) -> Tracking:
    """What a robot would get that held the clip's first pose exactly."""
    first = reference.at(np.zeros(len(reference.angles), int))
    pose = np.c_[first.position, first.quaternion][:, None]
    state = gapmeter.State(first.angles, 0 * first.speeds, pose, np.zeros((len(pose), 1, 6)))
    return _tracking(state, True, reference)


def _tracking(state: gapmeter.State, stayed_up: bool, reference: Reference) -> Tracking:
    now, pose = reference.at(np.arange(len(state.pose))), state.pose[:, 0]
    turn = turn_of(pose)
    velocity, lags = turn.inv().apply(state.twist[:, 0, :3]), [np.zeros(2)]
    for slip in velocity - now.velocity:
        lags.append(lagged(lags[-1], slip))
    errors = (
        state.position - now.angles,
        wrapped(heading_of(turn) - now.heading),
        np.linalg.norm((pose[:, :3] - now.position)[:, :2], axis=1),
    )
    return Tracking(
        stayed_up,
        reward(state, now, np.array(lags[:-1])).sum() / len(reference.angles),
        *(np.sqrt(np.mean(own**2)) for own in errors),
        velocity[RATE:, 0].mean() if stayed_up and len(pose) > RATE else np.nan,
    )


def run_trials(
    robot: Path, policy: gapmeter.Policy, reference: Reference, conditions: Any = (), **options: Any
) -> list[Any]:
    options |= trial_options(robot, reference, conditions or {})
    return list(gapmeter.trials(robot, policy, keep=True, workers=1, **options).cases[0].trials)


def mean_tracking(runs: list[Any], reference: Reference) -> Tracking:
    table = np.ma.masked_invalid(np.array([tracking(run, reference) for run in runs], float))
    return Tracking(*table.mean(axis=0).filled(np.nan))
