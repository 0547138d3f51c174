"""Sets up trials on the course, and scores each one."""

from dataclasses import replace

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.errors import InputError
from gapmeter.core.spelling import option
from gapmeter.features.barkour.navigator import Navigator, RouteFollower, RoutePlan, planar_poses
from gapmeter.features.barkour.result import BarkourTrial
from gapmeter.features.barkour.scene import on_the_course
from gapmeter.recordings.recording import Channel
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import COMMAND, Distribution, fixed, override
from gapmeter.rollout.episodes import TrialRun
from gapmeter.rollout.policy import Policy
from gapmeter.rollout.policy_file import NetworkPolicy
from gapmeter.rollout.runner import TrialInputs
from gapmeter.simulators.kinematics import robot_shapes
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks import barkour_contact as contact
from gapmeter.tasks.barkour import score_path
from gapmeter.tasks.barkour_course import START_TABLE
from gapmeter.tasks.signals import Signals
from gapmeter.tasks.task import Rule, Task

# A tilt of 75°, which is more than twice the A-frame's slope.
_FALLEN = 1.3
_FALL_RULE = Rule("a fall", "always", "base.tilt", 0, _FALLEN)
STAY_UPRIGHT = Task("the course", "Barkour", 0, {}, (_FALL_RULE,))
# The start's random offset in m and rad, and its height above the table in m.
_SCATTER, _DROP = 0.03, 0.01


def course_inputs(inputs: TrialInputs, plan: RoutePlan) -> TrialInputs:
    """Put the robot on the start table, and let the navigator command its policy."""
    [policy], conditions = inputs.policies, inputs.conditions
    for name in (name for name in COMMAND if name in conditions):
        cure = f"Use {option('speed')}"
        raise InputError(conditions[name].where, "is the navigator's to set", cure)
    if isinstance(policy.act, NetworkPolicy) and "command" not in policy.act.kinds:
        cure = 'Use a policy that tracks a velocity: one with an observation of kind "command"'
        raise InputError(f"policy {policy.name}", "cannot be steered", cure)
    robot = on_the_course(inputs.robot)
    if not robot_shapes(robot.mechanism):
        raise InputError(robot.source, "has no collision shapes", "Give its links some")
    steered = replace(policy, act=Navigator(policy.act, plan))
    conditions = override(_start(robot, policy), conditions)
    return replace(inputs, robot=robot, policies=[steered], conditions=conditions)


def collision_notes(mechanism: Mechanism) -> list[str]:
    if any(mechanism.carriers[shape.link] < 0 for shape in robot_shapes(mechanism)):
        return []
    return [
        "the robot's trunk has no collision shape, so it passes through poles and edges and the "
        "score may flatter it; use a model whose whole body collides"
    ]


def _start(robot: Robot, policy: Policy) -> dict[str, Distribution]:
    """The conditions that put the robot on the start table, with a small random offset."""
    mechanism, pose = robot.mechanism, BoundPolicy(policy, robot).pose
    upright = quaternions.from_matrix(mechanism.links[mechanism.bodies["base"]].rotation)
    lowest = contact.lowest_points(mechanism, np.zeros((1, 3)), upright[None], pose[None])[..., 2]
    middles = dict(zip(("start.x", "start.y", "start.yaw"), (*START_TABLE.centre, 0), strict=True))
    return {
        **{name: Distribution(at - _SCATTER, at + _SCATTER) for name, at in middles.items()},
        "start.position": fixed(_SCATTER),
        "start.height": fixed(START_TABLE.height + _DROP - float(lowest.min())),
    }


def score_trial(run: TrialRun, inputs: TrialInputs, plan: RoutePlan, sim: str) -> BarkourTrial:
    """Cut the recording where the robot fell or the navigator ended, and score its path."""
    robot, [policy] = inputs.robot, inputs.policies
    assert run.recording is not None
    channels, name = run.recording.channels, f"{sim}-{run.number:03}"
    time = channels["base.x"].time
    poses = np.column_stack([channels[part].values for part in contact.POSE])
    signals = Signals(STAY_UPRIGHT, robot.mechanism, channels, name)
    is_down = signals.read("base.tilt", _FALL_RULE).values > _FALLEN
    follower, ending, last = RouteFollower(plan), run.failure or "out of time", len(time) - 1
    for row, pose in enumerate(planar_poses(poses).tolist()):
        follower.command(float(time[row]), *pose)
        if is_down[row] or follower.ending:
            # The row at which the navigator ends a trial holds no true command.
            ending, last = follower.ending or "fell", row - bool(follower.ending)
            break
    time = time[: last + 1]
    channels = {key: channel.between(0, time[-1]) for key, channel in channels.items()}
    on_board = contact.times_on_board(robot.mechanism, channels)
    assert on_board is not None
    channels[contact.TOUCHED] = Channel(time, np.isin(time, on_board).astype(float))
    result = score_path(replace(contact.base_path(name, None, channels), simulated=True))
    stance = contact.lowest_points_at(robot.mechanism, channels, time[time > time[-1] - 1])
    if result.finished and stance[..., 2].min() <= contact.TOUCH_HEIGHT:
        note = (
            f"in {sim}, a run ends with its base over the end table but part of the robot on the "
            "floor, which the scorer counts as done"
        )
        result = replace(result, notes=(*result.notes, note))
    recording = replace(
        run.recording,
        name=name,
        channels=channels,
        conditions={**run.conditions, "policy": policy.name, "simulator": sim},
        outcome=result.finished,
        source=f"policy {policy.name} on the Barkour course in {sim}",
    )
    fell, ending = ending == "fell", "finished" if result.finished else ending
    return BarkourTrial(
        run.number, result, ending, fell, follower.gave_up, run.conditions, recording
    )
