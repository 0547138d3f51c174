"""Lays a mechanism out for the kernel: a frame on each joint, and each lane's bodies in it.

A joint's frame has its axis as z. It is reached from its parent's by an offset, a `swing` about z,
a `tilt` about x and the joint's own turn about z. The frames are chosen so that in most robots the
swing, and often the tilt, is zero and can be skipped.
"""

import math
from collections import Counter
from dataclasses import astuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.simulators.engines.compiled.geometry import Angle, Inertia, Vector
from gapmeter.simulators.engines.compiled.tables import Field
from gapmeter.simulators.model.mechanism import Mechanism

# A link's row. Its vectors are in its own frame, and about that frame's origin.
LINK_FIELDS: tuple[Field, ...] = (
    # Its place in its parent's frame. A slider's offset is `origin` + position × `slide`.
    *(("origin", Vector), ("slide", Vector), ("offset", Vector)),
    *(("swing", Angle), ("tilt", Angle), ("turn", Angle), "phase"),
    # Its own body, with the first moment of mass; then that body and all that it carries.
    *("mass", ("moment", Vector), ("inertia", Inertia)),
    *("all_mass", ("all_moment", Vector), ("all_inertia", Inertia)),
    # Its joint. `slip` is the sign of the sliding, and 0 while it sticks or creeps.
    *("armature", "damping", "stiffness", "rest", "lower_limit", "upper_limit", "give", "drag"),
    *("position", "velocity", "slip"),
    # Worked out in a step by `dynamics`, by the law and by `solver`.
    *(("spin", Vector), ("spin_rate", Vector), ("acceleration", Vector)),
    *(("force", Vector), ("torque", Vector), "bias"),
    *("external", "effort"),
    *("impulse", "max_friction", "limit_mass", "limit_change", "remainder", "alone", "change"),
    # For gravity compensation: the model file's own bodies, and what holds them up.
    *(("stock_moment", Vector), ("stock_all_moment", Vector), "stock_all_mass"),
    *(("lift", Vector), "holding"),
)
# `entry` is where its row of the mass matrix begins: itself, then its `depth` ancestors.
LINK_INTEGERS = ("parent", "depth", "entry", "slides", "swings", "tilts")
ENTRY_FIELDS = ("mass", "reduced", "ratio")

_LINKS_PER_GROUP = 6
_PARALLEL = 1e-12
_INERTIA_PARTS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]


class Tree:
    """The links in the kernel's order, in groups of limbs that are small enough for the L1 cache.

    Limbs cannot feel each other, so each group is stepped on its own. Its links are listed by
    depth, so that neighbours seldom wait for each other's results.

    Attributes:
        groups: Where each group's links begin, and where the last one's end.
        order: The joint of each link. The world is one more link, after the last.
        shared: The fields that are the same in all lanes, (links, …).
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism, joints = mechanism, mechanism.joints
        depths: list[int] = []
        for joint in joints:
            depths.append(depths[joint.parent] + 1 if joint.parent >= 0 else 0)
        groups = _groups(mechanism.limbs)
        self.order, self.groups = (
            np.lexsort((depths, groups)),
            np.r_[0, np.bincount(groups).cumsum()],
        )
        self.entries = sum(depths) + len(depths)
        self._anchors = np.array([joint.anchor for joint in joints])
        self._frames = np.array([self._frame(index) for index in range(len(joints))])
        places = np.append(np.argsort(self.order), len(joints))
        links = [
            self._link(index) | {"depth": depths[index], "parent": places[joints[index].parent]}
            for index in self.order
        ]
        self.shared = {name: np.array([link[name] for link in links]) for name in links[0]}
        sizes = self.shared["depth"] + 1
        self.shared["entry"] = np.cumsum(sizes) - sizes
        self._carries = np.equal.outer(np.arange(len(joints)), mechanism.carriers)
        self._subtrees = np.eye(len(joints))
        for index in reversed(range(len(joints))):
            if joints[index].parent >= 0:
                self._subtrees[joints[index].parent] += self._subtrees[index]
        inertials = [link.inertial for link in mechanism.links]
        stock = self.bodies(*map(np.array, zip(*map(astuple, inertials), strict=True)))
        self.shared |= {f"stock_{name}": stock[name][self.order] for name in ("moment", "all_mass")}

    def bodies(self, mass: Floats, center: Floats, inertia: Floats) -> dict[str, Floats]:
        """The rigid body on each joint, (lanes, joints, …), given each link's in world axes."""
        carriers = list(self.mechanism.carriers)
        frames = self._frames[carriers]
        arm = frames.mT @ (center - self._anchors[carriers])[..., None]
        moment = mass[..., None, None] * arm
        inertia = frames.mT @ inertia @ frames + (arm.mT @ moment) * np.eye(3) - arm @ moment.mT
        parts = np.concatenate([mass[..., None], moment[..., 0], inertia[..., *_INERTIA_PARTS]], -1)
        whole = self._carries @ parts
        return {
            "mass": whole[..., 0],
            "all_mass": (self._subtrees @ whole)[..., 0],
            "moment": whole[..., 1:4],
            "inertia": whole[..., 4:],
        }

    def _frame(self, index: int) -> Floats:
        """Its x is normal to the next axis that is not parallel to its own."""
        joints = self.mechanism.joints
        axis, family = joints[index].axis, {index}
        for later, joint in enumerate(joints):
            if joint.parent in family:
                family.add(later)
        others = [*(joints[later].axis for later in sorted(family)), *np.eye(3)]
        normals = [np.cross(axis, other) for other in others]
        normal = next(normal for normal in normals if np.linalg.norm(normal) > 1e-3)
        normal /= np.linalg.norm(normal)
        return np.column_stack([normal, np.cross(axis, normal), axis])

    def _link(self, index: int) -> dict[str, object]:
        joint = self.mechanism.joints[index]
        is_root = joint.parent < 0
        parent = np.eye(3) if is_root else self._frames[joint.parent]
        rotation = parent.T @ self._frames[index]
        swing, tilt, phase = _plane_rotations(rotation)
        # The world does not move, so it does not matter where on it a tree stands.
        offset = parent.T @ (joint.anchor - self._anchors[index if is_root else joint.parent])
        slide = rotation[:, 2] * joint.slides
        return {
            "slides": joint.slides,
            "swings": swing != 0,
            "tilts": tilt != 0,
            "origin": offset - joint.reference * slide,
            "slide": slide,
            "offset": offset,
            "swing": (math.cos(swing), math.sin(swing)),
            "tilt": (math.cos(tilt), math.sin(tilt)),
            "turn": (math.cos(phase), math.sin(phase)),
            "phase": math.remainder(phase - joint.reference, math.tau),
            "stiffness": joint.stiffness,
            "rest": joint.spring_reference,
        }


def _groups(limbs: tuple[int, ...]) -> list[int]:
    """Each joint's group. Whole limbs join a group until it is full."""
    sizes, group_of = [0], {}
    for limb, size in Counter(limbs).items():
        if sizes[-1] and sizes[-1] + size > _LINKS_PER_GROUP:
            sizes.append(0)
        sizes[-1] += size
        group_of[limb] = len(sizes) - 1
    return [group_of[limb] for limb in limbs]


def _plane_rotations(rotation: Floats) -> tuple[float, float, float]:
    """Angles about z, x and z that make it up, the first of them zero if it can be."""
    x, y, z = rotation[:, 2]
    swing = math.atan2(x, -y) if abs(x) > _PARALLEL else 0.0
    cos, sin = math.cos(swing), math.sin(swing)
    tilt = math.atan2(sin * x - cos * y, z)
    first_row = cos * rotation[0] + sin * rotation[1]
    phase = math.atan2(-first_row[1], first_row[0])
    return swing, tilt if abs(tilt) > _PARALLEL else 0.0, phase
