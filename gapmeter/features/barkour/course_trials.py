"""Runs a policy round the course under the navigator, and scores each trial."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.errors import InputError, suggest
from gapmeter.features.barkour.navigator import Navigator, Pilot, Plan, level_poses
from gapmeter.features.barkour.result import BarkourCase, BarkourRuns, BarkourTrial
from gapmeter.features.barkour.scene import on_the_course
from gapmeter.recordings.recording import POSITION, QUATERNION, Channel
from gapmeter.recordings.store import write_recording
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.conditions import COMMAND, Conditions, Distribution, fixed, overlaid
from gapmeter.rollout.episodes import TrialRun
from gapmeter.rollout.input_notes import doubts
from gapmeter.rollout.observations import DescribedNetwork
from gapmeter.rollout.policy import Policy
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.rollout.sampling import Sampler, Trial
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.tasks import barkour_contact as contact
from gapmeter.tasks.barkour import BasePath, score_path
from gapmeter.tasks.barkour_course import OBSTACLES, START, START_TABLE
from gapmeter.tasks.body_signals import derived
from gapmeter.tasks.task import Rule, Task

SLOWEST, FASTEST = 0.1, 5.0
# The time limit at 1 m/s or more. Slower runs get longer.
_SECONDS = 90.0
# A tilt of 75°: the A-frame's slope and as much again do not reach it.
_FALLEN = 1.3
_STAY_UP = Task(
    "the course", "Barkour", 0, {}, (Rule("a fall", "always", "base.tilt", 0, _FALLEN),)
)
# Of the start's place in m, and of its heading and joint angles in rad.
_SCATTER, _DROP = 0.03, 0.01


def make_plan(speed: float, skip: Iterable[str]) -> Plan:
    if not SLOWEST <= speed <= FASTEST:
        raise InputError("--speed", f"{speed:g} m/s", f"Give {SLOWEST:g} to {FASTEST:g}")
    known, skipped = [name for name in OBSTACLES if name != START], set()
    for given in skip:
        folded = "-".join(given.lower().replace("_", " ").split())
        matches = [name for name in known if folded in (name, *name.split("-"))]
        if not matches or folded == "table":
            raise InputError("--skip", f"{given!r} cannot be skipped", suggest(given, known))
        skipped.add(matches[0])
    return Plan(speed, frozenset(skipped))


def run_course(
    robot: Robot,
    policy: Policy,
    plan: Plan,
    sims: Sequence[str],
    runs: int,
    parameters: Parameters,
    conditions: Conditions,
    samplers: Sequence[Sampler],
    options: TrialOptions,
    on_share: Callable[[float], None],
) -> BarkourRuns:
    _check_steerable(policy, conditions)
    robot = on_the_course(robot)
    notes = _collision_notes(robot)
    conditions = overlaid(_start(robot, policy), conditions)
    steered = replace(policy, act=Navigator(policy.act, plan))
    options = replace(options, seconds=_SECONDS / min(plan.speed, 1.0))
    cases = []
    with Runner(robot, [steered], _STAY_UP, parameters, options, conditions, samplers) as runner:
        runner.check_size(runs * len(sims), keep=True)
        notes += [note for sim in sims for note in runner.approximations(sim)]
        notes += doubts(runner, ())
        for done, sim in enumerate(sims):

            def report(share: float, done: int = done) -> None:
                on_share((done + share) / len(sims))

            results = runner.run([Trial(number) for number in range(runs)], sim, 0, True, report)
            cases.append(_case(sim, [_scored(r, robot, policy, plan, sim) for r in results]))
    notes += [note for case in cases for trial in case.trials for note in trial.result.notes]
    skipped = tuple(name for name in OBSTACLES if name in plan.skip)
    return BarkourRuns(
        policy=policy.name,
        model=robot.source,
        speed=plan.speed,
        skipped=skipped,
        seed=options.seed,
        cases=tuple(cases),
        notes=tuple(dict.fromkeys(notes)),
    )


def save_runs(result: BarkourRuns, out: Path) -> None:
    for case in result.cases:
        for trial in case.trials:
            write_recording(trial.recording, out / f"{case.simulator}-{trial.number:03}.h5")


def _check_steerable(policy: Policy, conditions: Conditions) -> None:
    for name in (name for name in COMMAND if name in conditions):
        raise InputError(conditions[name].where, "is the navigator's to set", "Use --speed")
    act = policy.act
    if isinstance(act, DescribedNetwork) and all(term.kind != "command" for term in act.terms):
        cure = 'Use a policy that tracks a velocity: one with an observation of kind "command"'
        raise InputError(f"policy {policy.name}", "cannot be steered", cure)


def _collision_notes(robot: Robot) -> list[str]:
    mechanism = robot.mechanism
    shapes = contact.own_shapes(mechanism)
    if not shapes:
        raise InputError(robot.source, "has no collision shapes", "Give its links some")
    if any(mechanism.carriers[shape.link] < 0 for shape in shapes):
        return []
    return [
        "the robot's trunk has no collision shape, so it passes through poles and edges and the "
        "score may flatter it; use a model whose whole body collides"
    ]


def _start(robot: Robot, policy: Policy) -> dict[str, Distribution]:
    """Standing on the start table, a little differently each time."""
    mechanism, pose = robot.mechanism, BoundPolicy(policy, robot).pose
    upright = quaternions.from_matrix(mechanism.links[mechanism.bodies["base"]].rotation)
    lowest = contact.undersides(mechanism, np.zeros((1, 3)), upright[None], pose[None])[..., 2]
    middles = dict(zip(("start.x", "start.y", "start.yaw"), (*START_TABLE.centre, 0), strict=True))
    return {
        **{name: Distribution(at - _SCATTER, at + _SCATTER) for name, at in middles.items()},
        "start.position": fixed(_SCATTER),
        "start.height": fixed(START_TABLE.height + _DROP - float(lowest.min())),
    }


def _scored(run: TrialRun, robot: Robot, policy: Policy, plan: Plan, sim: str) -> BarkourTrial:
    assert run.recording is not None
    channels, name = run.recording.channels, f"{sim}-{run.number:03}"
    time = channels["base.x"].time
    poses = np.column_stack([channels[f"base.{part}"].values for part in (*POSITION, *QUATERNION)])
    is_down = derived("base.tilt", channels, name, name).values > _FALLEN
    pilot, ending, last = Pilot(plan), run.failure or "out of time", len(time) - 1
    for row, fix in enumerate(level_poses(poses).tolist()):
        pilot.command(float(time[row]), *fix)
        if is_down[row] or pilot.ending:
            # The row at which the navigator ends a trial holds no true command.
            ending, last = pilot.ending or "fell", row - bool(pilot.ending)
            break
    time, poses = time[: last + 1], poses[: last + 1]
    channels = {key: channel.between(0, time[-1]) for key, channel in channels.items()}
    on_board = contact.times_on_board(robot.mechanism, channels)
    assert on_board is not None
    channels[contact.TOUCHED] = Channel(time, np.isin(time, on_board).astype(float))
    x, y, z = poses[:, :3].T
    result = score_path(BasePath(name, time, x, y, len(on_board) > 0, z, simulated=True))
    stance = contact.undersides_at(robot.mechanism, channels, time[time > time[-1] - 1])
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
    return BarkourTrial(run.number, result, ending, fell, pilot.gave_up, run.conditions, recording)


def _case(sim: str, trials: list[BarkourTrial]) -> BarkourCase:
    scores = [trial.result.score for trial in trials]
    done = {name: sum(trial.result.obstacles[name].done for trial in trials) for name in OBSTACLES}
    falls = sum(trial.fell for trial in trials)
    return BarkourCase(
        sim, fmean(scores), min(scores), max(scores), len(trials), falls, done, tuple(trials)
    )
