"""A run as the checks see it: by joint, and resampled on one even grid."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.effective_commands import effective_commands
from gapmeter.playback.following import of_interest
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.start_state import rest_position
from gapmeter.recordings.recording import GAINS, JOINT_QUANTITIES, Channel, Recording, split_channel
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.kinematics import Loads
from gapmeter.simulators.model.mechanism import Joint, Mechanism
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.response import Response, Responses
from gapmeter.validation.series import Clock, even_grid, smoothed

MIN_ROWS = 20
# In radians: a joint that travels less shows nothing of how it follows.
MIN_TRAVEL = 0.05
SPAN_SECONDS = 0.06
_POSE_SECONDS, _MAX_POSES = 0.02, 1500


class RunView:
    """`joints` are the measured ones. `origin` is the first stamp, from which messages count."""

    def __init__(self, recording: Recording, robot: Robot | None, options: ReplayOptions) -> None:
        self.robot, self.options, self.responses = robot, options, Responses()
        self.origin = min((float(own.time[0]) for own in recording.channels.values()), default=0.0)
        recording = of_interest(recording, robot)
        self.logs_its_base = any(name.startswith("base.") for name in recording.channels)
        self.conditions = recording.conditions
        self.is_held = bool(robot and (robot.base == "fixed" or robot.is_hung(recording)))
        self.channels: dict[str, Channel] = {}
        # By the id of each array of stamps, which is kept so that its id is not used again.
        self._clocks: dict[int, tuple[Floats, Clock]] = {}
        models = {joint.name.casefold(): joint for joint in robot.mechanism.joints} if robot else {}
        span = self.origin + (options.start or 0), self.origin + (options.end or np.inf)
        by_joint: dict[str, dict[str, Channel]] = defaultdict(dict)
        for name, whole in recording.channels.items():
            owner, quantity = split_channel(name)
            if quantity in JOINT_QUANTITIES:
                owner = models[owner.casefold()].name if owner.casefold() in models else owner
                channel = self.channels[f"{owner}.{quantity}"] = whole.between(*span)
                by_joint[owner][quantity] = channel
        self.joints: list[JointView] = []
        for name, logged in by_joint.items():
            if "position" in logged and len(logged["position"].time) > 2:
                model = models.get(name.casefold())
                effective = effective_commands(logged, model, robot, options)[0]
                self.joints.append(JointView(self, name, effective, model))
        self.grid = even_grid([joint.logged["position"].time for joint in self.joints])

    def clock(self, time: Floats) -> Clock:
        """The same one for all equal series of stamps."""
        if id(time) not in self._clocks:
            known = dict.fromkeys(clock for _, clock in self._clocks.values())
            equal = (clock for clock in known if np.array_equal(clock.time, time))
            self._clocks[id(time)] = time, next(equal, Clock(time, self.grid))
        return self._clocks[id(time)][1]

    @property
    def mechanism(self) -> Mechanism:
        assert self.robot
        return self.robot.mechanism

    @property
    def is_on_the_ground(self) -> bool:
        if self.is_held:
            return False
        return self.logs_its_base or bool(self.robot and "base" in self.mechanism.bodies)

    def logs_motor(self, joint: str) -> bool:
        return bool(self.robot and self.robot.mapping.is_motor(joint))

    def loads_at(self, positions: Mapping[int, Floats], count: int) -> Loads:
        """The model's, in `count` poses. `positions` are by place, and other joints are at rest."""
        poses = np.tile([rest_position(joint) for joint in self.mechanism.joints], (count, 1))
        for place, values in positions.items():
            poses[:, place] = values
        return Loads(self.mechanism, poses, [link.inertial for link in self.mechanism.links])

    @cached_property
    def inverse_dynamics(self) -> tuple[Floats, Floats]:
        """Some times, and (joints, 3, times) torques: of gravity, others' inertia, and its own."""
        step = self.joints[0].step
        every = max(int(_POSE_SECONDS / step), len(self.grid) // _MAX_POSES + 1)
        time, positions = self.grid[::every], {}
        accelerations = np.zeros((len(time), len(self.mechanism.joints)))
        for joint in (joint for joint in self.joints if joint.model):
            slow = smoothed(joint.position, every + 1)
            positions[joint.place] = slow[::every].copy()
            accelerations[:, joint.place] = np.gradient(np.gradient(slow, step), step)[::every]
        accelerations[[0, -1]] = 0  # Smoothing bends the ends.
        loads = self.loads_at(positions, len(time))
        masses = loads.mass_matrices()
        own = np.einsum("njj->nj", masses) * accelerations
        coupled = np.einsum("nij,nj->ni", masses, accelerations) - own
        own += [joint.armature for joint in self.mechanism.joints] * accelerations
        return time, np.array([-loads.gravity, coupled, own]).transpose(2, 0, 1)

    @cached_property
    def least_inertias(self) -> Floats:
        """What each joint's servo feels at once, while the other joints give way."""
        masses = self.loads_at({}, 1).mass_matrices()[0]
        masses += np.diag([joint.armature + 1e-9 for joint in self.mechanism.joints])
        inertias: Floats = 1 / np.linalg.inv(masses).diagonal()
        return inertias


@dataclass(frozen=True, eq=False)
class JointView:
    """One measured joint. Its signals are on the run's grid, apart from those in `logged`."""

    run: RunView
    name: str
    logged: dict[str, Channel]
    model: Joint | None

    @property
    def grid(self) -> Floats:
        return self.run.grid

    def rows(self, seconds: float) -> int:
        return round(seconds / self.step)

    def clock(self, quantity: str) -> Clock:
        return self.run.clock(self.logged[quantity].time)

    @property
    def place(self) -> int:
        """Among the model's joints."""
        return self.run.mechanism.joint_names.index(self.name)

    def channel(self, quantity: str) -> str:
        return f"{self.name}.{quantity}"

    def channels(self, *quantities: str) -> tuple[str, ...]:
        return tuple(self.channel(quantity) for quantity in quantities if quantity in self.logged)

    @cached_property
    def is_slider(self) -> bool:
        units = {channel.unit for channel in self.logged.values()}
        return self.model.slides if self.model else "m" in units

    @property
    def unit(self) -> str:
        return "m" if self.is_slider else "rad"

    @property
    def size(self) -> float:
        """What a radian is to this joint, so that one threshold serves hinges and sliders."""
        limits = self.limits
        return 1.0 if not self.is_slider else (limits[1] - limits[0]) / 2 if limits else 0.2

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.model.limits if self.model else None

    @cached_property
    def step(self) -> float:
        return float(self.grid[1] - self.grid[0])

    @cached_property
    def position(self) -> Floats:
        return self.logged["position"].at(self.grid)

    @cached_property
    def speed(self) -> Floats:
        """The position's own rate of change."""
        return np.gradient(self.position, self.step)

    @cached_property
    def travel(self) -> float:
        return float(self.position.max() - self.position.min())

    @cached_property
    def target(self) -> Floats:
        return self.command("target")

    def command(self, quantity: str, default: float = 0.0) -> Floats:
        if quantity not in self.logged:
            return np.full(len(self.grid), (self.gains or {}).get(quantity, default), float)
        return self.logged[quantity].values[self.clock(quantity).held_rows]

    @cached_property
    def tracked(self) -> Flags:
        """The grid's rows at which the position is measured and ought to follow the target."""
        if "target" not in self.logged:
            return np.zeros(len(self.grid), bool)
        is_on = (self.command("enabled", 1) > 0) & (self.command("kp", 1) > 0)
        has_begun: Flags = self.grid >= self.logged["target"].time[0]
        return has_begun & is_on & self.clock("position").seen

    @cached_property
    def is_servoed(self) -> bool:
        return bool(np.count_nonzero(self.tracked) >= MIN_ROWS)

    @property
    def seconds(self) -> float:
        """For which it is servoed."""
        return np.count_nonzero(self.tracked) * self.step

    @cached_property
    def moves_both_ways(self) -> bool:
        """Only poses that are met in both directions tell friction from gravity or a delay."""
        if not self.is_servoed or self.travel < 2 * MIN_TRAVEL * self.size:
            return False
        is_high = self.target[self.tracked] > self.centres[1]
        return bool(np.count_nonzero(np.diff(is_high)) >= 2)

    @cached_property
    def tracked_travels(self) -> tuple[float, float]:
        """Of the position and of the target, where the joint is servoed."""
        return float(np.ptp(self.position[self.tracked])), float(np.ptp(self.target[self.tracked]))

    @cached_property
    def centres(self) -> tuple[float, float]:
        """Likewise their means."""
        return float(self.position[self.tracked].mean()), float(self.target[self.tracked].mean())

    @cached_property
    def response(self) -> Response | None:
        """None unless the target and the position both move."""
        if not self.is_servoed:
            return None
        if min(self.tracked_travels) == 0 or max(self.tracked_travels) < MIN_TRAVEL * self.size:
            return None
        return self.run.responses.fit(self.position, self.target, self.tracked, self.step)

    @cached_property
    def distances(self) -> tuple[Floats, Floats] | None:
        """Covered in short spans, by the positions and by the velocities."""
        velocity, span = self.logged.get("velocity"), max(self.rows(SPAN_SECONDS), 2)
        if velocity is None or min(len(velocity.time), len(self.grid) - span) < MIN_ROWS:
            return None
        path = np.zeros(len(velocity.time))
        doubled = (velocity.values[1:] + velocity.values[:-1]) * np.diff(velocity.time)
        np.cumsum(doubled, out=path[1:])
        path = np.interp(self.grid, velocity.time, path) / 2
        first, second = (x[span:] - x[:-span] for x in (self.position, path))
        if not (seen := self.clock("velocity").seen & self.clock("position").seen).all():
            whole = np.convolve(~seen, np.ones(span + 1), "valid") == 0
            first, second = first * whole, second * whole
        return (first, second) if all(x.max() > x.min() for x in (first, second)) else None

    @cached_property
    def gains(self) -> dict[str, float] | None:
        """Those stated outside the log; None where the motor's are not in SI."""
        robot, stated = self.run.robot, {}
        if robot and robot.layout.motor != PD:
            return None
        for gain in GAINS:
            in_file = getattr(robot, gain).get(self.name) if robot else None
            given = getattr(self.run.options, gain)
            stated[gain] = in_file if given is None else given
        return {gain: float(value) for gain, value in stated.items() if value is not None}

    @property
    def has_si_gains(self) -> bool:
        return self.gains is not None and ("kp" in self.logged or "kp" in self.gains)

    @property
    def has_stiffness(self) -> bool:
        has_own = self.model is not None and self.model.drive.kp is not None
        return self.has_si_gains or (self.gains is not None and has_own)

    @property
    def has_known_loads(self) -> bool:
        return self.has_stiffness and self.model is not None

    def gain(self, name: str) -> Floats:
        """In SI: the log's, else the stated one, else that of the model's own servo, else 0."""
        if self.gains is None:
            return np.zeros(len(self.grid))
        return self.command(name, (getattr(self.model.drive, name) or 0) if self.model else 0)

    def deflection(self, torque: Floats) -> Floats:
        """The error at which its servo gives that torque."""
        return torque / np.maximum(self.gain("kp"), 1e-12)

    @property
    def is_tied(self) -> bool:
        """To another joint, whose loads and motor then act on it too."""
        if self.model is None:
            return False
        mechanism = self.run.mechanism
        groups = [(own, rule[0]) for own, rule in mechanism.couplings.items()]
        shared = [item.joints for item in mechanism.actuators if len(item.joints) > 1]
        return bool(mechanism.is_coupled[self.place]) or any(
            self.place in group for group in (*groups, *shared)
        )

    @cached_property
    def natural_lag(self) -> float | None:
        """The seconds by which its stated damping makes it trail a steady motion."""
        if not (self.has_stiffness and self.is_servoed):
            return None
        kp, kd = (float(self.gain(name)[self.tracked].mean()) for name in GAINS)
        kd += self.model.damping if self.model else 0
        return kd / kp + self.own_filter if kp > 0 else None

    @cached_property
    def clipped_target(self) -> Floats:
        """The target as the servo takes it: the model's own has a range."""
        for servo in self.run.mechanism.actuators if self.model and not self.has_si_gains else ():
            if list(servo.joints) == [self.place] and servo.command == "target" and servo.scale:
                low, high = sorted(end / servo.scale for end in servo.control_range)
                return np.clip(self.target, low, high)
        return self.target

    @property
    def own_filter(self) -> float:
        """The time constant with which the model's own servo smooths a target."""
        return self.model.drive.target_filter if self.model and not self.has_si_gains else 0.0

    @cached_property
    def error(self) -> Floats:
        """From the position to the target, or to the stop that lies between them."""
        low, high = self.limits or (-np.inf, np.inf)
        # A stop is soft, so it lies at least as far out as the joint is.
        ends = np.minimum(low, self.position), np.maximum(high, self.position)
        return np.clip(self.clipped_target, *ends) - self.position

    @property
    def keeps_to_its_stops(self) -> bool:
        """Whether it mostly is where the target would put it, if no stop were in the way."""
        errors = np.abs(self.error[self.tracked])
        return self.is_servoed and bool(np.median(errors) < MIN_TRAVEL * self.size)

    @property
    def demand(self) -> Floats:
        """The torque that the PD law asks for."""
        spring = self.command("kp") * (self.target - self.position)
        damper = self.command("kd") * (self.command("target_velocity") - self.speed)
        return spring + damper + self.command("feedforward")


def channels_of(joints: Iterable[JointView], *quantities: str) -> tuple[str, ...]:
    return tuple(name for joint in joints for name in joint.channels(*quantities))
