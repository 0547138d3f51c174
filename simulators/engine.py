"""The interface that every engine implements.

An engine steps a batch of lanes. A lane is one independent simulation of the mechanism, with its
own parameters, state and commands.
"""

from abc import ABC, abstractmethod
from itertools import compress
from typing import ClassVar, NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.contact_pairs import has_own_values
from gapmeter.simulators.parameters.stops import joint_stops

# In rad/s or m/s. No joint of a robot comes near it, and an unstable one passes it quickly.
DIVERGED_SPEED = 1e4
# The time constant with which a joint that is past a rigid limit comes back.
LIMIT_RETURN_SECONDS = 0.05
# An engine may support these beside `Mechanism.features`.
SELF_COLLISION, CREEPING_FRICTION = "self-collision", "creeping friction"
JOINT_STOPS, CONTACT_LOADS = "joint stops", "contact loads"
CONTACT_PAIRS, HUNG_RUNS = "contact pairs", "hung runs"
NATIVE_ACTUATORS = "actuators that are no plain motor or servo on one joint"
# What a step costs with no joints at all, and what a floating body adds, in joints.
_STEP_OVERHEAD = 4


class Motion(NamedTuple):
    """Sensed states after each step and the torque during it, (steps, lanes, joints) each.

    `pose` and `twist` are the floating bodies', as in `Bodies`. All are NaN from the step at which
    a lane diverges.
    """

    position: Floats
    velocity: Floats
    effort: Floats
    pose: Floats
    twist: Floats


class Bodies(NamedTuple):
    """The floating bodies' own link frames.

    Attributes:
        pose: (lanes, bodies, 7): the position, then the quaternion w, x, y, z.
        twist: (lanes, bodies, 6): the origin's velocity in the world, then the angular velocity in
            the body frame.
    """

    pose: Floats
    twist: Floats


class Loaded(NamedTuple):
    """What an engine holds for its first lane, read back from the engine itself.

    Attributes:
        mass: Of the rigid body on each joint, and then of each floating root.
        moments: Their principal moments, rising, (…, 3).
        limits: (joints, 2), infinite where there is none.
        armature: By joint, and NaN if it is applied outside the engine. Likewise the next two.
        contact_friction: Effective, between the robot and its scene; NaN with contacts off.
    """

    mass: Floats
    moments: Floats
    limits: Floats
    armature: Floats
    damping: Floats
    friction: Floats
    contact_friction: float


class Engine(ABC):
    """Open it on a mechanism, reset its lanes, then advance them; state carries over.

    Attributes:
        diverged_at: Seconds from the reset to each lane's divergence; NaN while it is sound.
    """

    name: ClassVar[str]
    max_lanes: ClassVar[int]
    # How many lanes cost as much as one.
    lanes_at_once: ClassVar[int] = 1
    # Whether it is the compiled engine, which takes commands that its lanes share.
    is_compiled: ClassVar[bool] = False
    # Local workers would each open that GPU and then queue for it, so none start.
    uses_gpu: ClassVar[bool] = False
    # A change of position under this, in radians or metres, may be its solver's noise.
    resolution: ClassVar[float] = 1e-6
    # Rough cost of one step of one joint, to decide whether more workers pay.
    seconds_per_joint_step: ClassVar[float]
    # How many times that a step with contact takes.
    contact_slowdown: ClassVar[float] = 1.0
    # The contact parameters that it honours exactly, which a default fit frees.
    contact_parameters: ClassVar[tuple[str, ...]] = ("friction",)
    # Whether it can take kd implicitly. If not, it gets a step short enough for an explicit one.
    has_implicit_kd: ClassVar[bool] = False
    # Whether it takes coupled motors' values itself. If not, a `Simulator` applies them as torques.
    has_coupled_motors: ClassVar[bool] = False

    diverged_at: Floats

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        self.mechanism, self.motor = mechanism, motor
        for feature, example in mechanism.features.items():
            self.require(feature, example)

    def require(self, feature: str, example: str) -> None:
        if not self.supports(feature):
            raise InputError(
                self.mechanism.source,
                f"has {feature} ({example}), which {self.name} cannot simulate here",
                f"Use {option('sim', 'mujoco')}, take them out of the model, or `lock` their "
                "joints in robot.toml",
            )

    def supports(self, feature: str) -> bool:
        """Whether the engine simulates one of `Mechanism.features`, or of the constants above."""
        return False

    def approximations(self, values: LaneValues) -> list[str]:
        """Notes for the user on what the engine only approximates of one lane's values."""
        return []

    def all_approximations(self, values: LaneValues) -> list[str]:
        """Adds the approximations that follow from the features that it does not support."""
        notes, name = list(self.approximations(values)), self.name
        if self.mechanism.touches_itself and not self.supports(SELF_COLLISION):
            notes.append(f"the model's links can collide with each other, but not in {name}")
        pairs = compress(self.mechanism.contact_pairs, has_own_values(values)[0])
        ignored = listing(f"contact.{pair.name}.*" for pair in pairs if pair.geoms)
        if ignored and not self.supports(CONTACT_PAIRS):
            notes.append(f"{name} has one set of values for all contacts, and ignores {ignored}")
        has_friction = values["friction"].any() or values["motor_friction"].any()
        creeps = has_friction and values["mujoco.sticking_friction"].max() < 0.5
        if creeps and not self.supports(CREEPING_FRICTION):
            notes.append(f"MuJoCo lets this model's dry friction creep, and in {name} it sticks")
        has_stops = (joint_stops(values) != self.mechanism.joint_limits)[
            values["following"] == 0
        ].any()
        if has_stops and not self.supports(JOINT_STOPS):
            notes.append(f"{name} ignores the parameters lower_limit and upper_limit")
        return notes

    def methods(self, values: LaneValues) -> Ints:
        """A label for each lane. Lanes that it steps in different ways get batches of their own."""
        return np.zeros(len(values["mass"]), np.intp)

    def suits_threads(self, values: LaneValues) -> bool:
        """Whether threads can replay these candidates side by side, in place of processes."""
        return False

    @abstractmethod
    def reset(
        self,
        values: LaneValues,
        position: Floats,
        velocity: Floats,
        earlier: Commands,
        timestep: float,
        bodies: Bodies | None = None,
    ) -> None:
        """Start up to `max_lanes` lanes afresh from a sensed state, (lanes, joints).

        `earlier` holds one or more steps of the commands sent just before, for the delay.
        """

    @abstractmethod
    def advance(self, commands: Commands) -> Motion:
        """Take one step for each row of the commands."""

    def control(self, controls: Floats, earlier: Floats | None = None) -> None:
        """Set the native actuators' controls for the next `advance`: (steps, lanes, natives).

        Right after a reset, `earlier` has those of some steps before.
        """
        raise NotImplementedError

    def carry(self, path: Bodies) -> None:
        """With HUNG_RUNS: the base's states in the next `advance`, (steps + 1, lanes, …).

        It is called only if the lanes swing.
        """
        raise NotImplementedError

    def set_gravity(self, gravity: Floats) -> None:
        """Set each lane's gravity, (lanes, 3), until the next reset. It makes slopes and pushes."""
        raise InputError(
            option("sim", self.name),
            "cannot simulate a slope or a push",
            f"Use {option('sim', 'mujoco')}",
        )

    def retire(self, lanes: Flags) -> None:  # noqa: B027 (an engine may step them anyway)
        """These lanes need not be stepped until the next reset, and their states mean nothing."""

    def loaded(self) -> Loaded | None:
        """What the engine holds after a reset and a step, or None if it cannot say."""
        return None

    def close(self) -> None:  # noqa: B027 (optional for engines that hold nothing)
        """Free what the engine holds."""


def stepping_cost(engine: type[Engine], mechanism: Mechanism, steps: float) -> float:
    """Roughly the CPU seconds for that many steps of one lane.

    It is never a timing, so that what is decided by it repeats on every machine.
    """
    size = len(mechanism.joints) + _STEP_OVERHEAD * (1 + len(mechanism.bodies))
    slowdown = engine.contact_slowdown if mechanism.shapes else 1
    return steps * size * slowdown * engine.seconds_per_joint_step
