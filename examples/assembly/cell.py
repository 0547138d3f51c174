"""The cell's synthetic cameras, and what the planner knows of its skills."""

import numpy as np

import gapmeter

import motion

POSE, FRICTION = ("object.x", "object.y", "object.yaw"), "contact.friction"
PARTICLES = 20_000
# The friction of the usual parts, of oily ones, and of all that the cameras allow for.
DRY, OILY, POSSIBLE = (0.4, 0.8), (0.005, 0.03), (0.002, 1.0)
# From afar the noise in m and rad lies between these, with the light. The close look's is fixed.
BEST_VIEW, WORST_VIEW, CLOSE = np.array([0.001, 0.02]), np.array([0.01, 0.2]), (0.0015, 0.04)
# The far camera also judges the friction, from the part's sheen, to within this share.
SHEEN_NOISE, CHANCE_TO_SEE_KEY = 0.15, 0.55
ON_TABLE, IN_HAND, IN_SOCKET = 0, 1, 2


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def new_part(random, friction=DRY):
    pose = *random.uniform(-0.03, 0.03, 2), random.uniform(-np.pi, np.pi)
    return dict(zip(POSE, pose, strict=True)) | {FRICTION: random.uniform(*friction)}


def view_from_afar(part, random, haze=None, sees_key=None):
    """The belief after one noisy picture. Without its key, the part looks alike from four sides."""
    haze = random.random() if haze is None else haze
    sees_key = random.random() < CHANCE_TO_SEE_KEY if sees_key is None else sees_key
    place, angle = BEST_VIEW * (WORST_VIEW / BEST_VIEW) ** haze
    noise, sides = np.array([place, place, angle]), 1 if sees_key else 4
    seen = random.normal([part[name] for name in POSE], noise)
    seen[2] += random.integers(sides) * np.pi / 2
    x, y, yaw = random.normal(seen, noise, (PARTICLES, 3)).T
    yaw = wrapped(yaw + random.integers(sides, size=PARTICLES) * np.pi / 2)
    sheen = random.normal(np.log(part[FRICTION]), SHEEN_NOISE)
    friction = np.exp(random.normal(sheen, SHEEN_NOISE, PARTICLES))
    values = dict(zip(POSE, (x, y, yaw), strict=True)) | {FRICTION: friction, "stage": ON_TABLE}
    return gapmeter.Belief(values, (friction >= POSSIBLE[0]) & (friction <= POSSIBLE[1]))


def close_view(state):
    x, y, yaw = (state[name] for name in POSE)
    return [x, y, np.cos(yaw), np.sin(yaw)]


def most_likely(belief):
    """The mean pose, with the key on the side that most of the belief has it."""
    x, y, yaw = (belief[name] for name in POSE)
    square = np.angle(belief.weights @ np.exp(4j * yaw)) / 4
    side = np.bincount(np.rint((yaw - square) / (np.pi / 2)).astype(int) % 4, belief.weights)
    return belief.mean(x), belief.mean(y), wrapped(square + side.argmax() * np.pi / 2)


def aiming_errors(belief):
    errors = [belief[name] - aim for name, aim in zip(POSE, most_likely(belief), strict=True)]
    return dict(zip(POSE, (*errors[:2], wrapped(errors[2])), strict=True))


def at(stage):
    return lambda belief: belief["stage"] == stage


look = gapmeter.Observer("look", close_view, np.repeat(CLOSE, 2), requires=at(ON_TABLE))
goal = at(IN_SOCKET)


def load_skills(folder=motion.WEIGHTS, **others):
    """Once the part is in the hand, its pose in the belief is the error of the grasp."""
    policy = motion.trained(folder)
    pick = gapmeter.Skill.load(
        folder / "pick",
        policy,
        requires=at(ON_TABLE),
        conditions=aiming_errors,
        effect=lambda belief: aiming_errors(belief) | {"stage": IN_HAND},
        **others,
    )
    insert = gapmeter.Skill.load(
        folder / "insert",
        policy,
        requires=at(IN_HAND),
        effect=lambda belief: {"stage": IN_SOCKET},
        **others,
    )
    return [look, pick, insert]
