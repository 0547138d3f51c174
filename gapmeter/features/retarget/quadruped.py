"""A model's four legs and toes, and the inverse kinematics that puts the toes on their targets."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.simulators.kinematics import in_body_frame, link_points
from gapmeter.simulators.model.mechanism import Mechanism

# How much of its reach a leg has when it stands.
STANDING = 0.8
_ITERATIONS, _LARGEST_STEP, _DAMPING, _DIFFERENCE_STEP = 40, 0.3, 0.02, 1e-6
_FRAMES_AT_ONCE = 5000


@dataclass(frozen=True, eq=False)
class Quadruped:
    """Legs are front right, front left, rear right and rear left. Points are in the base's frame.

    Attributes:
        chains: Each leg's joints, from the base outwards.
        links: Those of the toes, whose centres are `tips` at the reference pose, in the world.
        hips: Where each leg swings from, moved sideways into the plane of its toe.
        rest: A pose with bent knees, from which the solver starts.
    """

    mechanism: Mechanism
    chains: list[list[int]]
    links: Ints
    tips: Floats
    radii: Floats
    hips: Floats
    reach: float
    rest: Floats

    def toes(self, angles: Floats) -> Floats:
        """(frames, 4, 3) for (frames, joints)."""
        return _toes(self.mechanism, self.links, self.tips, angles)

    def angles(self, targets: Floats) -> Floats:
        """The pose within the joints' limits that comes nearest to each frame's toes."""
        starts = range(0, len(targets), _FRAMES_AT_ONCE)
        return np.vstack([self._solve(targets[n : n + _FRAMES_AT_ONCE]) for n in starts])

    def _solve(self, targets: Floats) -> Floats:
        """Damped least squares. A joint that presses on its stop is left out of the step."""
        angles, (low, high) = np.tile(self.rest, (len(targets), 1)), self.mechanism.joint_limits.T
        # Each perturbation moves one joint of every leg, as the legs do not act on each other.
        offsets = np.zeros((max(map(len, self.chains)), len(self.rest)))
        for chain in self.chains:
            offsets[range(len(chain)), chain] = _DIFFERENCE_STEP
        for _ in range(_ITERATIONS):
            toes = self.toes(angles)
            slopes = (
                np.stack([self.toes(angles + own) - toes for own in offsets], axis=-1)
                / _DIFFERENCE_STEP
            )
            for leg, chain in enumerate(self.chains):
                jacobian, own = slopes[:, leg, :, : len(chain)], angles[:, chain]
                pull = (jacobian.mT @ (targets - toes)[:, leg, :, None])[..., 0]
                is_free = np.where(pull > 0, own < high[chain], own > low[chain])
                jacobian = jacobian * is_free[:, None]
                normal = jacobian.mT @ jacobian + (_DAMPING * self.reach) ** 2 * np.eye(len(chain))
                step = np.linalg.solve(normal, (pull * is_free)[..., None])[..., 0]
                step /= np.maximum(abs(step).max(axis=1, keepdims=True) / _LARGEST_STEP, 1)
                angles[:, chain] = np.clip(own + step, low[chain], high[chain])
        return angles


def find_quadruped(mechanism: Mechanism) -> Quadruped:
    """The legs are the four chains of joints whose ends hang lowest."""
    joints, where = mechanism.joints, mechanism.source
    if mechanism.has_equalities:
        raise InputError(where, "has coupled joints or closed loops", "Give a model with open legs")
    stated = [joint.reference if joint.home is None else joint.home for joint in joints]
    rest = np.clip(stated, *mechanism.joint_limits.T)
    chains = [chain for chain in _chains(mechanism) if len(chain) > 1]
    cure = "Give a robot with four legs of two or more joints, and lock any other limb"
    if len(chains) < 4:
        raise InputError(where, f"has {len(chains)} limbs", cure)
    links, tips, radii = map(np.array, zip(*(_toe(mechanism, c[-1]) for c in chains), strict=True))
    toes = _toes(mechanism, links, tips, rest[None])[0]
    by_height = np.argsort(toes[:, 2])
    if len(chains) > 4 and toes[by_height[4], 2] < toes[by_height[3], 2] / 2:
        raise InputError(where, "has more than four legs", cure)

    def local(point: Floats) -> Floats:
        return in_body_frame(mechanism, 0, point)

    sideways = [(local(joint.anchor + joint.axis) - local(joint.anchor))[1] for joint in joints]
    swings = [next((n for n in chain if abs(sideways[n]) > 0.7), chain[0]) for chain in chains]
    hips = np.array([local(joints[n].anchor) for n in swings])
    offsets = hips[by_height[:4]] - hips[by_height[:4]].mean(axis=0)
    corners = 2 * (offsets[:, 0] < 0) + (offsets[:, 1] > 0)
    order = by_height[np.argsort(corners)]
    length, width, height = np.ptp(offsets, axis=0)
    is_crabwise = width > length and all(abs(sideways[chains[n][-1]]) < 0.3 for n in order)
    if len(set(corners)) < 4 or height > width or is_crabwise:
        cure = "Turn the model so that it faces along x, with z up"
        raise InputError(where, "has no leg at each corner of a base that faces along x", cure)
    chains, links, tips, hips = [chains[n] for n in order], links[order], tips[order], hips[order]
    hips[:, 1] = local(tips)[:, 1]
    reaches = []
    for leg, (*_, knee) in enumerate(chains):
        low, high = joints[knee].limits or (rest[knee] - np.pi, rest[knee] + np.pi)
        poses = np.tile(rest, (201, 1))
        poses[:, knee] = np.linspace(low, high, len(poses))
        spans = _toes(mechanism, links, tips, poses)[:, leg] - hips[leg]
        lengths = np.linalg.norm(spans, axis=1)
        reaches.append(lengths.max())
        # The nearest bend that stands. From a straight leg, it is the one with the knee behind.
        distance = abs(poses[:, knee] - rest[knee]) - 0.2 * spans[:, 0] / lengths.max()
        bent = lengths <= max(STANDING * lengths.max(), lengths.min())
        rest[knee] = poses[bent, knee][distance[bent].argmin()]
    return Quadruped(mechanism, chains, links, tips, radii[order], hips, min(reaches), rest)


def _chains(mechanism: Mechanism) -> list[list[int]]:
    """From each outermost joint of the base's tree back to where it branches off."""
    parents, chains = [joint.parent for joint in mechanism.joints], []
    for index, joint in enumerate(mechanism.joints):
        if index not in parents and mechanism.floaters[joint.link] == 0:
            chain = [index]
            while (parent := parents[chain[0]]) >= 0 and parents.count(parent) == 1:
                chain.insert(0, parent)
            chains.append(chain)
    return chains


def _toe(mechanism: Mechanism, joint: int) -> tuple[int, Floats, float]:
    """The link, centre and radius of what lies farthest beyond a joint: best, a ball."""
    anchor = mechanism.joints[joint].anchor
    ends = [
        (shape.link, corner, shape.padding, shape.kind == "sphere")
        for shape in mechanism.shapes
        if shape.link >= 0 and mechanism.carriers[shape.link] == joint
        for corner in shape.corners()
    ]
    frames = mechanism.frames.values()
    ends += [
        (frame.link, frame.position, 0.0, False)
        for frame in frames
        if frame.link >= 0 and mechanism.carriers[frame.link] == joint
    ]
    distances = [
        (np.linalg.norm(point - anchor) + radius) * (1.2 if is_ball else 1)
        for _, point, radius, is_ball in ends
    ]
    if max(distances, default=0) == 0:
        problem = f"has nothing beyond the joint {mechanism.joints[joint].name}"
        raise InputError(mechanism.source, problem, "Add a shape, a site or a link for its toe")
    return ends[int(np.argmax(distances))][:3]


def _toes(mechanism: Mechanism, links: Ints, tips: Floats, angles: Floats) -> Floats:
    return in_body_frame(mechanism, 0, link_points(mechanism, links, tips, angles))
