"""What the policy sees and does, and what it earns for imitating a reference."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

import gapmeter

from laikago_model import JOINTS, Floats
from reference import RATE, Reference, heading_of

LATENT = ("z0", "z1", "z2", "z3")
MOST_TILT, LEAST_HEIGHT = 0.65, 0.2
_FORGETS = 0.03
_EPISODE_SECONDS, _STARTS_AT_REST, _RETRIES = 3.0, 0.15, 0.6
# It keeps the returns near 1, where the critic starts.
_REWARD_SCALE = 0.03


@dataclass(frozen=True)
class Design:
    kp: float = 40.0
    kd: float = 0.5
    senses_velocity: bool = True


# Those of Peng and others bounce on clips that an animator made, so those get firm ones.
STIFF, FIRM = Design(kp=220, kd=2), Design(kp=80, kd=1.5)


def wrapped(angle: Floats) -> Floats:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def turn_of(pose: Floats) -> Rotation:
    return Rotation.from_quat(pose[:, 3:], scalar_first=True)


def has_fallen(pose: Floats) -> Floats:
    return (turn_of(pose).apply([0, 0, 1])[:, 2] < np.cos(MOST_TILT)) | (pose[:, 2] < LEAST_HEIGHT)


def lagged(lag: Floats, slip: Floats) -> Floats:
    """How far the base is from the reference, by the recent errors of its velocity."""
    return lag + (slip[..., :2] / RATE - _FORGETS * lag)


class Tracker:
    """From senses to a network's input, and from its output to joint targets, for many robots."""

    def __init__(self, design: Design, lanes: int) -> None:
        self.design, self.lag, self.action = design, np.zeros((lanes, 2)), np.zeros((lanes, 12))

    def observe(self, senses: gapmeter.Senses, now: Reference) -> Floats:
        """Errors from the reference, and its coming motion. Call it once in each step."""
        slip = senses.linear_velocity - now.velocity
        self.lag = lagged(self.lag, slip)
        heading = heading_of(turn_of(senses.pose))
        parts = [
            4 * (senses.position - now.angles),
            0.2 * (senses.velocity - now.speeds),
            10 * (senses.gravity - now.down)[:, :2],
            senses.angular_velocity - now.spin,
            5 * wrapped(heading - now.heading)[:, None],
            np.c_[4 * slip, 8 * self.lag] * self.design.senses_velocity,
            self.action / 2,
        ]
        return np.hstack([np.hstack(parts).clip(-5, 5), now.preview])

    def targets(self, action: Floats, coming: Reference) -> Floats:
        """An offset from the next pose. Stiffer joints get smaller ones."""
        self.action, kp = action.copy(), self.design.kp
        return coming.angles + coming.torque / kp + 1.6 / np.sqrt(kp) * action


def policy_for(
    reference: Reference, design: Design, actor: Callable[[Floats, Floats], Floats]
) -> gapmeter.Policy:
    """`actor` maps inputs and the latent to actions. The latent is the settings `policy.z0`..."""

    def act(senses: gapmeter.Senses) -> Floats:
        lanes, step = len(senses.trial), round(senses.time * RATE)
        tracker = senses.memory.setdefault("tracker", Tracker(design, lanes))
        now, coming = (
            reference.at(np.full(lanes, min(step + ahead, reference.left[0]))) for ahead in (0, 1)
        )
        latent = np.column_stack([senses.settings.get(name, np.zeros(lanes)) for name in LATENT])
        return tracker.targets(actor(tracker.observe(senses, now), latent), coming)

    return gapmeter.Policy(act, RATE, "laikago", JOINTS, reference.angles[0], design.kp, design.kd)


def reward(state: gapmeter.State, now: Reference, lag: Floats) -> Floats:
    """The five terms of Peng and others, with more weight on the base. It is at most 1."""

    def near(sharpness: float, *errors: Floats) -> Floats:
        return np.exp(-sharpness * sum((e.reshape(len(e), -1) ** 2).sum(axis=1) for e in errors))

    pose, twist, bend = state.pose[:, 0], state.twist[:, 0], state.position - now.angles
    to_base = turn_of(pose).inv()
    down, rise = to_base.apply([0, 0, -1]), pose[:, 2] - now.position[:, 2]
    turn = (to_base * Rotation.from_quat(now.quaternion, scalar_first=True)).magnitude()
    shift = (now.jacobians @ bend.reshape(-1, 4, 3, 1))[..., 0]
    sunk = ((now.toes + shift) * down[:, None] - now.toes * now.down[:, None]).sum(axis=2)
    slip = to_base.apply(twist[:, :3]) - now.velocity
    return (
        0.25 * near(5, bend)
        + 0.05 * near(0.01, state.velocity - now.speeds)
        + 0.2 * near(40, shift[..., :2], 3**0.5 * (rise[:, None] - sunk))
        + 0.3 * near(20, lag, rise, 0.5**0.5 * turn)
        + 0.2 * near(2, slip, 0.1**0.5 * (twist[:, 3:] - now.spin))
    )


class Imitation(gapmeter.LearningTask):
    """Episodes start anywhere in the reference, and end at a fall or at the end of its clip.

    An observation is the policy's input, then the lane's dynamics, then the latent's noise.
    """

    def __init__(
        self,
        environment: gapmeter.VectorEnvironment,
        reference: Reference,
        design: Design,
        dynamics: Callable[[gapmeter.VectorEnvironment], Floats],
    ) -> None:
        lanes, self.reference, self._dynamics = environment.lanes, reference, dynamics
        self._tracker, self._step = Tracker(design, lanes), np.zeros(lanes, int)
        self._noise, self._failed = np.zeros((lanes, len(LATENT))), np.zeros(lanes, bool)
        self._firsts = np.flatnonzero(np.r_[True, reference.left[:-1] == 0])
        self.mean_reward = 0.0
        super().__init__(environment, 12, _EPISODE_SECONDS)

    def start(self, lanes: Floats) -> None:
        random, count = self.random, len(lanes)
        rests = random.random(count) < _STARTS_AT_REST  # As in a trial.
        anywhere = random.choice(np.flatnonzero(self.reference.left), count)
        steps = np.where(rests, random.choice(self._firsts, count), anywhere)
        # After a fall it often goes back a little, so that the hard parts get the practice.
        retries = self._failed[lanes] & ~rests & (random.random(count) < _RETRIES)
        first = self._firsts[np.searchsorted(self._firsts, self._step[lanes], "right") - 1]
        earlier = np.maximum(self._step[lanes] - random.integers(15, 60, count), first)
        self._step[lanes], self._failed[lanes] = np.where(retries, earlier, steps), False
        now, moves = self.reference.at(self._step[lanes]), ~rests[:, None]
        velocity = Rotation.from_quat(now.quaternion, scalar_first=True).apply(now.velocity)
        twist = moves * np.c_[velocity, now.spin] + random.uniform(-0.2, 0.2, (count, 6))
        pose = np.c_[now.position + np.array([0, 0, 0.005]), now.quaternion]
        state = gapmeter.State(now.angles, moves * now.speeds, pose[:, None], twist[:, None])
        self.environment.restart(lanes, state)
        self._tracker.lag[lanes], self._tracker.action[lanes] = 0, 0
        self._noise[lanes] = random.normal(size=(count, len(LATENT)))

    def observe(self) -> Floats:
        inputs = self._tracker.observe(self.environment.senses, self.reference.at(self._step))
        return np.hstack([inputs, self._dynamics(self.environment), self._noise])

    def act(self, action: Floats) -> tuple[Floats, Floats, Floats]:
        self._step += 1
        environment, now = self.environment, self.reference.at(self._step)
        environment.step(self._tracker.targets(action, now))
        pose = environment.state.pose[:, 0]
        turn = turn_of(pose)
        self._failed = has_fallen(pose) | (abs(wrapped(heading_of(turn) - now.heading)) > 1)
        earned = reward(environment.state, now, self._tracker.lag)
        self.mean_reward += 0.02 * (earned.mean() - self.mean_reward)
        return _REWARD_SCALE * earned, self._failed.copy(), now.left == 0
