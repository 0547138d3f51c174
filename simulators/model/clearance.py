"""How far a held robot's links are from each other, and from the table that it is bolted to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.simulators.kinematics import link_points
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.model.self_collision import SelfCollision
from gapmeter.simulators.model.skeleton import bases, skeleton_of

# Of the skeleton's length: the gap to keep, and the radius of a link whose shape is not known.
_MARGIN, _RADIUS = 0.04, 0.08
# Capsules always overlap about a joint, so their points count as apart only if the way between them
# along the links is this many times the distance that they must keep. A joint may then fold to 47°.
_APART = 2.5
_POSES_AT_ONCE = 500
FLOOR = "the floor"


class _Gaps(NamedTuple):
    """Pairs of parts by name, and what gives their gaps in metres, (poses, pairs)."""

    pairs: list[tuple[str, str]]
    at: Callable[[Floats], Floats]


class Clearance:
    """By the model's collision shapes, and by capsules for the links that have none.

    Attributes:
        needed: For each of the `pairs`: the margin, or half of a smaller gap in the start pose.
        floor: Its height, or None for a robot that hangs.
        method: "shapes", "capsules", or both.
        notes: What is assumed, and what is not checked.
    """

    def __init__(self, robot: Robot, start: Floats, floor: float | None = None) -> None:
        mechanism = self._mechanism = robot.mechanism
        self._skeleton = skeleton_of(mechanism)
        self.length = self._skeleton.length
        self.margin, self._radius = _MARGIN * self.length, _RADIUS * self.length
        origins = [
            mechanism.links[link].position[2] if link >= 0 else 0 for link in bases(mechanism)
        ]
        height = float(min(origins) if floor is None else floor)
        shapes = SelfCollision(robot, height, 2 * self.margin)
        bare = ~np.isin(np.array(mechanism.carriers)[self._skeleton.links], shapes.shaped_bodies)
        self._parts = [self._of_shapes(shapes, start), self._of_capsules(bare, height)]
        pairs = [pair for part in self._parts for pair in part.pairs]
        self._kept = np.ones(len(pairs), bool)
        is_floor, gaps = (
            np.array([FLOOR in pair for pair in pairs], bool),
            self.gaps(start[None])[0],
        )
        stands = all(joint.anchor[2] > height for joint in mechanism.joints if joint.parent < 0)
        hangs = floor is None and not stands and (gaps[is_floor] <= 0).any()
        self._kept = ~(is_floor & hangs)
        self.pairs = [pair for pair, kept in zip(pairs, self._kept, strict=True) if kept]
        self.is_floor, gaps = is_floor[self._kept], gaps[self._kept]
        self.needed = np.minimum(self.margin, gaps / 2)
        self.floor = None if hangs else height
        used = {"shapes": bool(shapes.shaped_bodies), "capsules": bare.any()}
        self.method = " and ".join(name for name in used if used[name])
        self.notes = self._notes(shapes, bare)
        if (gaps <= 0).any():
            self._refuse_start(robot, self.pairs[gaps.argmin()], height)

    def gaps(self, poses: Floats) -> Floats:
        """(poses, pairs) in metres. Between shapes, they are known only up to twice the margin."""
        parts = np.array_split(poses, len(poses) // _POSES_AT_ONCE + 1)
        gaps = np.vstack([np.hstack([own.at(part) for own in self._parts]) for part in parts])
        return gaps[:, self._kept]

    def points(self, poses: Floats) -> Floats:
        """Those of the skeleton: (poses, points, 3)."""
        return link_points(self._mechanism, self._skeleton.links, self._skeleton.points, poses)

    def _of_shapes(self, shapes: SelfCollision, start: Floats) -> _Gaps:
        pairs = shapes.pairs(start)
        names = [(shapes.name(b), shapes.name(a) if a else FLOOR) for a, b in pairs]
        return _Gaps(names, lambda poses: shapes.gaps(poses, pairs))

    def _of_capsules(self, bare: Flags, floor: float) -> _Gaps:
        skeleton, radius, mechanism = self._skeleton, self._radius, self._mechanism
        bodies = np.array(mechanism.carriers)[skeleton.links]
        is_apart = skeleton.paths > _APART * (2 * radius + self.margin)
        first, second = np.nonzero(is_apart & (bodies[:, None] > bodies) & (bare[:, None] | bare))
        is_raised = skeleton.depths > _APART * (radius + self.margin)
        raised = np.flatnonzero(bare & (bodies >= 0) & is_raised)
        names = [mechanism.links[link].name for link in skeleton.links]
        each = [(names[a], names[b]) for a, b in zip(first, second, strict=True)]
        each += [(names[point], FLOOR) for point in raised]
        pairs = list(dict.fromkeys(each))
        places = np.array([pairs.index(pair) for pair in each], int)
        order = places.argsort()
        starts = np.searchsorted(places[order], range(len(pairs)))

        def at(poses: Floats) -> Floats:
            if not pairs:
                return np.empty((len(poses), 0))
            x, y, z = np.ascontiguousarray(self.points(poses).T)
            between = np.sqrt(sum((own[first] - own[second]) ** 2 for own in (x, y, z)))
            gaps = np.vstack([between - 2 * radius, z[raised] - floor - radius])
            return np.minimum.reduceat(gaps[order], starts).T

        return _Gaps(pairs, at)

    def _notes(self, shapes: SelfCollision, bare: Flags) -> list[str]:
        notes = list(shapes.notes) if shapes.shaped_bodies else []
        if bare.any():
            names = dict.fromkeys(self._mechanism.links[i].name for i in self._skeleton.links[bare])
            which = listing(names) if shapes.shaped_bodies else "the links"
            why = f"Their shapes could not be loaded: {shapes.error}"
            notes.append(
                f"{which} are taken for capsules of {100 * self._radius:.2g} cm radius between "
                "their joints and centres of mass, which a real link may overhang. "
                + (why if shapes.error else "The model has no collision shapes for them")
            )
        if self.floor is None:
            notes.append(
                "NO floor or table is checked, as the robot hangs below its base; give the height "
                f"of one with {option('floor')}"
            )
        return [
            *notes,
            "tools, cables, walls and all else that is no link of the model are NOT checked",
        ]

    def _refuse_start(self, robot: Robot, pair: tuple[str, str], height: float) -> None:
        problem = f"in its centre pose, {pair[0]} touches {pair[1]}"
        cure = f"Choose another pose with {option('center')}"
        if FLOOR in pair:
            problem += f" at a height of {height:g} m"
            cure += f", or if there is room below, give the floor's height with {option('floor')}"
        if "capsules" in self.method:
            problem += f", if links with no shape are {100 * self._radius:.2g} cm in radius"
        raise InputError(robot.source, problem, cure)
