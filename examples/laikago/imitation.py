"""A small policy that corrects a reference motion, and the reward for imitating it.

Each toe is moved from its reference by a linear function of what the base senses, times three
signals of that leg's cycle. Left and right legs share their weights, mirrored.
"""

from dataclasses import dataclass

import numpy as np

import gapmeter

from clips import Clip
from laikago_model import JOINTS, Floats, Legs

RATE = 50
LATENT = ("z0", "z1", "z2")
# Front and rear; a toe's x, y and z; signals of the cycle; a constant, nine senses and the latent.
WEIGHTS_SHAPE = (2, 3, 3, 10 + len(LATENT))
_STANDING_HEIGHT, _MAX_SHIFT = 0.015, 0.2
_SIDES = np.array([-1, 1, -1, 1])
# Each input's typical size, and whether it flips in a mirror: 1, tilt, spin, velocity, heading.
_SIZES = np.array([0.5, 0.1, 0.1, 1, 1, 1, 0.3, 0.3, 0.3, 0.3, *[1] * len(LATENT)])
_FLIPS = np.array([0, 0, 1, 1, 0, 1, 0, 1, 0, 1, *[0] * len(LATENT)], bool)
_TO_LEG = np.where(_FLIPS, _SIDES[:, None], 1) / _SIZES
_TO_BODY = np.c_[np.ones(4), _SIDES, np.ones(4)]


@dataclass(frozen=True)
class Design:
    kp: float = 40.0
    kd: float = 0.5
    senses_velocity: bool = True


class Reference:
    """One loop of a clip at the policy's steps. Velocities are in the base's frame."""

    def __init__(self, clip: Clip) -> None:
        legs, frames = Legs(), clip.frame_seconds * np.arange(len(clip.angles))
        steps = max(round(frames[-1] * RATE), 2)

        def sampled(values: Floats) -> Floats:
            time = np.linspace(0, frames[-1], steps, endpoint=False)
            return np.column_stack([np.interp(time, frames, column) for column in values.T])

        to_base = clip.orientation.inv()
        heading = np.unwrap(clip.orientation.as_euler("ZYX")[:, 0])
        self.angles, self.height = sampled(clip.angles), sampled(clip.position)[:, 2]
        self.velocity = sampled(to_base.apply(np.gradient(clip.position, frames, axis=0)))
        self.down = sampled(to_base.apply([0, 0, -1]))
        self.heading, self.turn = (
            sampled(heading[:, None])[:, 0] - heading[0],
            heading[-1] - heading[0],
        )
        toes, jacobians = map(np.array, zip(*map(legs.toes, self.angles), strict=True))
        lift = -(toes * self.down[:, None]).sum(axis=2)
        stands = lift < lift.min(axis=1, keepdims=True) + _STANDING_HEIGHT
        # The torques with which the standing legs carry the weight.
        force = 9.81 * legs.mass * (stands / stands.sum(axis=1, keepdims=True))[..., None]
        self.torque = np.einsum("slxj,slx->slj", jacobians, force * self.down[:, None]).reshape(
            -1, 12
        )
        self.to_angles = np.linalg.pinv(jacobians, rcond=0.05)
        stride = (toes[..., 0] - toes[..., 0].mean(axis=0)) / 0.1
        self.cycle = np.stack([np.ones_like(stride), 2.0 * stands - 1, stride], axis=-1)

    @property
    def speed(self) -> float:
        return float(self.velocity[:, 0].mean())


class Imitator:
    """With `directions`, trial n tries the weights plus its setting `sign` times direction n.

    `returns` adds up each trial's reward, by sign and number, if it runs in this process.
    """

    def __init__(
        self,
        reference: Reference,
        design: Design,
        weights: Floats,
        directions: Floats | None = None,
    ) -> None:
        self._reference, self._design = reference, design
        self._weights, self._directions = weights, directions
        self.returns = np.zeros((2, 0 if directions is None else len(directions)))

    def policy(self, name: str = "laikago") -> gapmeter.Policy:
        design, pose = self._design, self._reference.angles[0]
        return gapmeter.Policy(self, RATE, name, JOINTS, pose, design.kp, design.kd)

    def __call__(self, senses: gapmeter.Senses) -> Floats:
        reference, memory = self._reference, senses.memory
        if not memory:
            self._begin(senses)
        loops, step = divmod(round(senses.time * RATE), len(reference.angles))
        _, _, height, w, x, y, z = senses.pose.T
        heading = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        heading -= reference.heading[step] + loops * reference.turn
        inputs = memory["inputs"]
        inputs[:, 1:3] = senses.gravity[:, :2] - reference.down[step, :2]
        inputs[:, 3:6] = senses.angular_velocity
        slip = senses.linear_velocity - reference.velocity[step]
        inputs[:, 6:9] = slip * self._design.senses_velocity
        inputs[:, 9] = np.sin(heading)
        if self._directions is not None:
            errors = senses.position - reference.angles[step], height - reference.height[step]
            memory["upright"] &= (senses.gravity[:, 2] < -0.8) & (errors[1] > -0.15)
            self.returns[memory["place"]] += memory["upright"] * reward(
                *errors, slip, inputs[:, [1, 2, 9]]
            )
        features = reference.cycle[step][:, :, None] * (inputs[:, None] * _TO_LEG)[:, :, None]
        shift = memory["weights"] @ features.reshape(len(inputs), 4, -1, 1)
        shift = _MAX_SHIFT * np.tanh(shift / _MAX_SHIFT) * _TO_BODY[..., None]
        targets: Floats = (reference.to_angles[step] @ shift).reshape(-1, 12)
        return targets + reference.angles[step] + reference.torque[step] / self._design.kp

    def _begin(self, senses: gapmeter.Senses) -> None:
        lanes, weights, memory = len(senses.trial), self._weights[None], senses.memory
        if self._directions is not None:
            sign = senses.settings["sign"]
            weights = weights + sign[:, None, None, None, None] * self._directions[senses.trial]
            memory["place"] = (sign < 0).astype(int), senses.trial
        memory["weights"] = weights[:, [0, 0, 1, 1]].reshape(len(weights), 4, 3, -1)
        memory["upright"], memory["inputs"] = np.ones(lanes, bool), np.ones((lanes, len(_SIZES)))
        for place, name in enumerate(LATENT, len(_SIZES) - len(LATENT)):
            memory["inputs"][:, place] = senses.settings.get(name, 0)


def reward(angles: Floats, height: Floats, velocity: Floats, turn: Floats) -> Floats:
    """From errors against the reference, in the manner of Peng and others; at most 1 a step."""
    pose = np.exp(-2 * (angles**2).sum(axis=1))
    base = np.exp(-10 * (turn**2).sum(axis=1) - 100 * height**2)
    motion = np.exp(-8 * (velocity**2).sum(axis=1))
    total: Floats = 0.3 * pose + 0.3 * base + 0.4 * motion
    return total
