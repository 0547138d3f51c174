"""A first guess at the gains that nothing states, to stand in for servos that the model lacks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapmeter.playback.command_sources import missing_gains
from gapmeter.playback.joint_channels import match_joints
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import Recording
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import shows_kd
from gapmeter.sysid.like_parts import like_joints
from gapmeter.sysid.scales import Motion
from gapmeter.sysid.splits import split_holdout

# A target velocity or a feedforward can hide all lag, so kd starts at no less than this ratio.
_MIN_DAMPING_RATIO = 0.1
# A link is light if kd takes this share of its speed in one step.
_LIGHT = 0.25


def with_guessed_gains(
    robot: Robot,
    start: Parameters,
    train: Sequence[Recording],
    options: ReplayOptions,
    sets_aside: bool,
) -> Robot:
    """The robot with a servo wherever the runs need one. A fit then scales those, as a model's own.

    With `sets_aside`, the guess does not see the part of the runs that the fit will hold out.
    """
    missing = {
        key
        for run in train
        for key in missing_gains(match_joints(run, robot.mechanism)[0], robot, options)
    }
    if not missing:
        return robot
    # Any gains will do for measuring the runs, as nothing is replayed.
    anyhow = replace(robot, servos={**robot.servos, **dict.fromkeys(missing, 1.0)})
    runs = Replayer(anyhow, train, replace(options, sim="mujoco", scheduler=None))
    with runs:
        if sets_aside and (split := split_holdout(runs)):
            seen = replace(split.options, scheduler=None)
            with Replayer(anyhow, split.train, seen) as kept:
                guess = _guess(kept, start, missing)
        else:
            guess = _guess(runs, start, missing)
    return replace(robot, servos={**robot.servos, **guess})


def _guess(
    runs: Replayer, start: Parameters, missing: set[tuple[str, str]]
) -> dict[tuple[str, str], float]:
    """Like joints get the same gains. The one that carries most shows the stiffness best."""
    base, names = runs.layout.resolve(start), runs.mechanism.joint_names
    motion, groups = Motion(runs, base), np.array(like_joints(runs))
    mates = groups[:, None] == groups
    stiffness = (mates * motion.stiffness).max(axis=1)
    # A joint that shows none, as it is not measured or never errs, gets the highest.
    stiffness = np.where(stiffness > 0, stiffness, stiffness.max() or 1)
    kp = np.where([(name, "kp") in missing for name in names], stiffness, runs.highest("kp"))
    least = 2 * _MIN_DAMPING_RATIO * np.sqrt(kp * motion.inertia)
    kd = np.maximum(kp * motion.lag - base[runs.layout.of_kind["damping"]], least)
    kd = np.array([np.median(kd[own]) for own in mates])
    # On a light link a kd needs a tiny step. A joint's damping does not, so it takes the sum.
    is_light = (kd * runs.mechanism.timestep > _LIGHT * motion.inertia) & ~shows_kd(runs)
    gains = {"kp": kp, "kd": kd * ~(mates & is_light).any(axis=1)}
    return {(name, gain): float(f"{gains[gain][names.index(name)]:.2g}") for name, gain in missing}
