"""The model as plain, frozen, picklable data, on which every engine builds."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.simulators.model.inertial import Inertial, welded
from gapmeter.simulators.model.stand_ins import StandIns

# Among `Mechanism.features`.
FREE_BODIES, CONTACTS = "free bodies", "contacts"
EQUALITIES, BALL_JOINTS = "mimic joints or equality constraints", "ball joints"
GRAVCOMP, HEIGHT_FIELDS = "gravity compensation", "height fields"
_RING = np.linspace(0, 2 * np.pi, 16, endpoint=False)


@dataclass(frozen=True, eq=False)
class Link:
    """A link, placed in the world at the reference pose. `parent` is -1 for the world."""

    name: str
    parent: int
    position: Floats
    rotation: Floats
    inertial: Inertial


@dataclass(frozen=True)
class Drive:
    """What the model file says of a joint's motor.

    Attributes:
        kp: Its own servo's, if it has one. Likewise `kd`, and `target_filter` in seconds.
        filters_late: Whether that filter's output is one step late, as MuJoCo's is by default.
        own_range: The actuators' torque range, before the joint's limit on all that drives it.
    """

    lowest_torque: float
    highest_torque: float
    kp: float | None = None
    kd: float | None = None
    delay: float = 0.0
    bias: float = 0.0
    target_filter: float = 0.0
    own_range: tuple[float, ...] = (-math.inf, math.inf)
    filters_late: bool = False

    @property
    def torque_limit(self) -> float:
        return max(-self.lowest_torque, self.highest_torque)


@dataclass(frozen=True)
class Actuator:
    """One of an MJCF's own actuators, at the place `index` in the file.

    Attributes:
        joints: Those that it moves.
        command: If it is on one joint, the command of that joint that its control stands for.
        scale: Its control for one SI unit of that command.
        is_native: Whether it is beyond the actuator law, so that only MuJoCo can run it.
        has_gains: Whether it is a servo with a constant stiffness or damping.
    """

    index: int
    name: str
    joints: tuple[int, ...]
    command: str | None
    scale: float
    control_range: tuple[float, float]
    delay: float
    is_native: bool
    has_gains: bool


@dataclass(frozen=True, eq=False)
class Joint:
    """A hinge or a slider. Anchor and axis are in the world, with every joint at its reference.

    `parent` is the nearest joint towards the world, or -1. `home` is its position in the
    file's first keyframe, if there is one. `speed_limit` is a URDF's, which no engine enforces.
    """

    name: str
    link: int
    parent: int
    slides: bool
    anchor: Floats
    axis: Floats
    reference: float
    limits: tuple[float, float] | None
    armature: float
    damping: float
    friction: float
    stiffness: float
    spring_reference: float
    drive: Drive
    home: float | None = None
    speed_limit: float | None = None

    @property
    def unit(self) -> str:
        return "m" if self.slides else "rad"


@dataclass(frozen=True, eq=False)
class Motor:
    """A motor behind a transmission of robot.toml. Its speed is `ratios` @ all the joints' speeds.

    Attributes:
        joint: The joint whose slot it takes, among the commands and the actuators' parameters.
        is_controlled: Whether gains and limits act on it, and not on that joint.
        tendon: If it is coupled, the name of the tendon that stands for it in MuJoCo.
        armature: What the file's own tendons have along its row. Likewise the next two.
    """

    name: str
    joint: int
    ratios: Floats
    is_controlled: bool = False
    tendon: str = ""
    armature: float = 0.0
    damping: float = 0.0
    friction: float = 0.0

    @property
    def ratio(self) -> float:
        """To the joint in its slot. It is never zero."""
        return float(self.ratios[self.joint])

    @property
    def is_coupled(self) -> bool:
        return bool(np.count_nonzero(self.ratios) > 1)


@dataclass(frozen=True)
class Locked:
    """The file's joints that are welded, each at its position, and the actuators that they had."""

    positions: dict[str, float] = field(default_factory=dict)
    sliders: frozenset[str] = frozenset()
    actuators: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Frame:
    """A named point that moves with a link: the link's origin or one of the model's sites."""

    link: int
    position: Floats
    rotation: Floats


@dataclass(frozen=True, eq=False)
class Shape:
    """A collision shape, placed in the world at the reference pose. `link` is -1 for the scene.

    Attributes:
        kind: "plane", "sphere", "capsule", "cylinder", "box", "hull" of the `vertices`, or
            "field" of the `heights`, which are in metres, with a row for each y.
        size: A radius; a radius and half the length along z; a box's three half widths; or a
            field's two half widths and the depth of its base.
        names: Its own and its link's, by which a pair of materials can choose it.
    """

    link: int
    kind: str
    size: Floats
    position: Floats
    rotation: Floats
    vertices: Floats | None = None
    names: tuple[str, ...] = field(default=(), metadata={"json": False})
    heights: Floats | None = field(default=None, metadata={"json": False})

    @property
    def padding(self) -> float:
        """How far the surface lies outside the hull of `corners`."""
        return float(self.size[0]) if self.kind in ("sphere", "capsule") else 0.0

    def corners(self) -> Floats:
        """The shape's extreme points in the world, (n, 3). A plane or field has only its origin."""
        local = np.zeros((1, 3)) if self.vertices is None else self.vertices
        if self.kind == "box":
            local = np.array(list(itertools.product((-1, 1), repeat=3))) * self.size
        elif self.kind == "capsule":
            local = np.array([[0, 0, -self.size[1]], [0, 0, self.size[1]]])
        elif self.kind == "cylinder":
            radius, half = self.size[:2]
            ring = radius * np.c_[np.cos(_RING), np.sin(_RING)]
            local = np.vstack([np.c_[ring, np.full(len(ring), z)] for z in (-half, half)])
        corners: Floats = self.position + local @ self.rotation.T
        return corners


class ContactPair(NamedTuple):
    """Two materials whose contact has its own parameters, `contact.<name>.*`.

    Attributes:
        sides: The globs that choose each material's shapes, as stated at `where`.
        geoms: Each two of them that can touch, in MuJoCo's model; none with contacts off.
        friction: The model's own between them.
    """

    name: str
    sides: tuple[tuple[str, ...], tuple[str, ...]]
    where: str
    geoms: tuple[tuple[int, int], ...] = ()
    friction: float = 1.0


@dataclass(frozen=True, eq=False)
class Mechanism:
    """Trees that are held or that float. Links and joints are listed after their parents.

    Everything is given in world axes at the reference pose, so welding links together is a sum,
    and forward kinematics is a product of rotations about the joints' axes.

    Attributes:
        free_links: Links that the file lets float, whether they do here or not.
        bodies: The root link of each tree that floats, by its channels' name; "base" is first.
        shapes: What can collide; empty if contacts are off.
        contact_friction: The file's effective value between the robot and its scene.
        settings: The solver settings that the file states.
        is_implicit: Whether the file's integrator takes a servo's damping implicitly.
        touches_itself: Whether the file lets the links of one tree collide with each other.
        couplings: For a joint that mimics another: that one, an offset and a factor.
        features: What the file has beyond these arrays, such as tendons, each with an example.
        mujoco_model: The pickled MjModel, which keeps those features for MuJoCo.
        notes: What was left out on loading.
        motors: Those of robot.toml's transmissions, in the order of their slots.
        stand_ins: For the collision meshes that are missing, if any are.
    """

    source: str
    links: tuple[Link, ...]
    joints: tuple[Joint, ...]
    frames: dict[str, Frame]
    gravity: tuple[float, ...]
    timestep: float
    free_links: tuple[str, ...]
    couplings: dict[int, tuple[int, float, float]]
    features: dict[str, str]
    mujoco_model: bytes
    notes: tuple[str, ...]
    bodies: dict[str, int] = field(default_factory=dict)
    shapes: tuple[Shape, ...] = ()
    contact_friction: float = 1.0
    settings: dict[str, float] = field(default_factory=dict)
    actuators: tuple[Actuator, ...] = field(default=(), metadata={"json": False})
    is_implicit: bool = False
    touches_itself: bool = False
    motors: tuple[Motor, ...] = field(default=(), metadata={"json": False})
    locked: Locked = field(default_factory=Locked, metadata={"json": False})
    contact_pairs: tuple[ContactPair, ...] = field(default=(), metadata={"json": False})
    stand_ins: StandIns | None = field(default=None, metadata={"json": False})

    @cached_property
    def motor_ratios(self) -> Floats:
        """The motors' `ratios`, (motors, joints)."""
        return np.reshape([m.ratios for m in self.motors], (len(self.motors), len(self.joints)))

    @cached_property
    def drive_matrix(self) -> Floats:
        """From the joints' coordinates to those in which the actuator law acts, (joints, joints).

        A controlled motor's row is its angle as the joint in its slot feels it, so the diagonal is
        1. The law's torques reach the joints by the transpose.
        """
        matrix = np.eye(len(self.joints))
        for motor in self.motors:
            if motor.is_controlled:
                matrix[motor.joint] = motor.ratios / motor.ratio
        return matrix

    @cached_property
    def drive_inverse(self) -> Floats:
        return np.linalg.inv(self.drive_matrix).astype(float)

    @cached_property
    def coupled_motors(self) -> tuple[Motor, ...]:
        return tuple(motor for motor in self.motors if motor.is_coupled)

    @cached_property
    def coupled_drives(self) -> dict[int, Motor]:
        """By slot, the motors whose rows of `drive_matrix` are not the identity's."""
        return {motor.joint: motor for motor in self.coupled_motors if motor.is_controlled}

    @cached_property
    def is_coupled(self) -> Flags:
        """By joint, whether a coupled motor turns with it."""
        return self._turning_with(self.coupled_motors)

    @cached_property
    def shares_drive(self) -> Flags:
        """By joint, whether one of `coupled_drives` moves it."""
        return self._turning_with(self.coupled_drives.values())

    def _turning_with(self, motors: Iterable[Motor]) -> Flags:
        rows = [np.zeros(len(self.joints)), *(motor.ratios for motor in motors)]
        return np.asarray(np.any(rows, axis=0))

    @cached_property
    def native_actuators(self) -> tuple[Actuator, ...]:
        return tuple(actuator for actuator in self.actuators if actuator.is_native)

    @property
    def has_equalities(self) -> bool:
        return EQUALITIES in self.features

    @cached_property
    def roots(self) -> tuple[int, ...]:
        """For each link, the first link of its tree."""
        roots: list[int] = []
        for index, link in enumerate(self.links):
            roots.append(roots[link.parent] if link.parent >= 0 else index)
        return tuple(roots)

    @cached_property
    def floaters(self) -> tuple[int, ...]:
        """For each link, the place in `bodies` of the tree that it is in, or -1 if that is held."""
        places = {link: place for place, link in enumerate(self.bodies.values())}
        return tuple(places.get(root, -1) for root in self.roots)

    def frame(self, name: str, where: str) -> Frame:
        """That of a link or a site which the user named."""
        if name not in self.frames:
            problem = f"{name!r} is no link or site of {self.source}"
            raise InputError(where, problem, suggest(name, self.frames))
        return self.frames[name]

    def is_scene(self, shape: Shape) -> bool:
        """Whether a shape stands still."""
        return shape.link < 0 or max(self.carriers[shape.link], self.floaters[shape.link]) < 0

    def floating_inertial(self, body: int, inertials: Sequence[Inertial]) -> Inertial:
        """The rigid body at the root of a floating tree, given each link's inertial."""
        parts = zip(inertials, self.carriers, self.floaters, strict=True)
        return welded(
            [part for part, carrier, floater in parts if (carrier, floater) == (-1, body)]
        )

    @cached_property
    def joint_names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    @cached_property
    def reach(self) -> float:
        """Roughly the robot's size: the most metres along its links from a root to a centre."""
        lengths: list[float] = []
        for link in self.links:
            parent = self.links[link.parent] if link.parent >= 0 else link
            before = lengths[link.parent] if link.parent >= 0 else 0.0
            lengths.append(before + math.dist(link.position, parent.position))
        levers = (math.dist(link.inertial.center, link.position) for link in self.links)
        return max(0.1, *(length + lever for length, lever in zip(lengths, levers, strict=True)))

    @property
    def reference_pose(self) -> Floats:
        """The joints' positions in the pose that the file describes."""
        return np.array([joint.reference for joint in self.joints])

    @property
    def joint_limits(self) -> Floats:
        """Each joint's lowest and highest position, (joints, 2), infinite where it has none."""
        return np.reshape([joint.limits or (-math.inf, math.inf) for joint in self.joints], (-1, 2))

    @cached_property
    def springs(self) -> Floats:
        """The stiffness of each joint's spring and the position at which it rests, (2, joints)."""
        return np.array(
            [[j.stiffness for j in self.joints], [j.spring_reference for j in self.joints]]
        )

    @cached_property
    def carriers(self) -> tuple[int, ...]:
        """For each link, the last joint between it and the world, or -1 if there is none."""
        own = {joint.link: index for index, joint in enumerate(self.joints)}
        carriers: list[int] = []
        for index, link in enumerate(self.links):
            carriers.append(own.get(index, carriers[link.parent] if link.parent >= 0 else -1))
        return tuple(carriers)

    @cached_property
    def limbs(self) -> tuple[int, ...]:
        """For each joint, a label that it shares with all the joints that it can move."""
        limbs: list[int] = []
        for index, joint in enumerate(self.joints):
            limbs.append(limbs[joint.parent] if joint.parent >= 0 else index)
        for motor in self.coupled_motors:
            joined = {limbs[joint] for joint in np.flatnonzero(motor.ratios)}
            limbs = [min(joined) if limb in joined else limb for limb in limbs]
        return (0,) * len(limbs) if self.features else tuple(limbs)

    def carried_by(self, joint: int, inertials: Sequence[Inertial]) -> Inertial:
        """The rigid body between a joint and the joints beyond it, given each link's inertial."""
        pairs = zip(inertials, self.carriers, strict=True)
        return welded([inertial for inertial, carrier in pairs if carrier == joint])


def fused_links(mechanism: Mechanism, bodies: Sequence[int | None]) -> dict[int, list[int]]:
    """The links in each body of an engine that may fuse fixed links into their parents.

    `bodies` has each link's own body there, or None. A body's own link comes first.
    """
    owners, jointed = list(bodies), {joint.link for joint in mechanism.joints}
    links: dict[int, list[int]] = {}
    for index, link in enumerate(mechanism.links):
        if owners[index] is None and link.parent >= 0 and index not in jointed:
            owners[index] = owners[link.parent]
        if (owner := owners[index]) is not None:
            links.setdefault(owner, []).append(index)
    return links
