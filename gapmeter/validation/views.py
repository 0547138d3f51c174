"""A run as the checks see it: by joint, and resampled on one even grid."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Flags, Floats
from gapmeter.playback.effective_commands import effective_commands
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.recording import JOINT_QUANTITIES, Channel, Recording, split_channel
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.model.mechanism import Joint
from gapmeter.simulators.model.robot import Robot
from gapmeter.validation.grid import Clock, Clocks, even_grid
from gapmeter.validation.response import Response, Responses
from gapmeter.validation.series import rate

MIN_ROWS = 20
# In radians: a joint that travels less shows nothing of how it follows.
MIN_TRAVEL = 0.05
SPAN_SECONDS = 0.06


@dataclass(frozen=True, eq=False)
class JointView:
    """One measured joint.

    Attributes:
        gains: Those stated outside the log; None where the motor's are not in SI.
        servo_range: To which the model's own servo clips a target.
    """

    name: str
    logged: dict[str, Channel]
    model: Joint | None
    gains: dict[str, float] | None
    clocks: Clocks
    responses: Responses
    servo_range: tuple[float, float]

    @property
    def grid(self) -> Floats:
        return self.clocks.grid

    def clock(self, quantity: str) -> Clock:
        return self.clocks.of(self.logged[quantity].time)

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
        return self.clock("position").resampled(self.logged["position"].values)

    @property
    def speed(self) -> Floats:
        """The position's own rate of change."""
        return rate(self.position, self.step)

    @cached_property
    def travel(self) -> float:
        return float(self.position.max() - self.position.min())

    @cached_property
    def target(self) -> Floats:
        return self.command("target")

    def command(self, quantity: str, default: float = 0.0) -> Floats:
        """On the grid."""
        values = self._command(quantity, default)
        return np.full(len(self.grid), values) if isinstance(values, float) else values

    def _command(self, quantity: str, default: float = 0.0) -> Floats | float:
        if quantity not in self.logged:
            return float((self.gains or {}).get(quantity, default))
        values = self.logged[quantity].values
        return float(values[0]) if len(values) == 1 else values[self.clock(quantity).held_rows]

    @cached_property
    def tracked(self) -> Flags:
        """The grid's rows at which the position is measured and ought to follow the target."""
        if "target" not in self.logged:
            return np.zeros(len(self.grid), bool)
        is_on = (self._command("enabled", 1) > 0) & (self._command("kp", 1) > 0)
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
        return self.responses.fit(self.position, self.target, self.tracked, self.step)

    @cached_property
    def distances(self) -> tuple[Floats, Floats] | None:
        """Covered in short spans, by the positions and by the velocities."""
        velocity, span = self.logged.get("velocity"), max(round(SPAN_SECONDS / self.step), 2)
        if velocity is None or min(len(velocity.time), len(self.grid) - span) < MIN_ROWS:
            return None
        clock, path = self.clock("velocity"), np.zeros(len(velocity.time))
        np.cumsum((velocity.values[1:] + velocity.values[:-1]) * clock.half_steps, out=path[1:])
        first, second = (x[span:] - x[:-span] for x in (self.position, clock.resampled(path)))
        if not (seen := clock.seen & self.clock("position").seen).all():
            whole = np.convolve(~seen, np.ones(span + 1), "valid") == 0
            first, second = first * whole, second * whole
        return (first, second) if all(x.max() > x.min() for x in (first, second)) else None

    @property
    def has_si_gains(self) -> bool:
        return self.gains is not None and ("kp" in self.logged or "kp" in self.gains)

    def _gain(self, name: str) -> Floats | float | None:
        """In SI: the log's, else the stated one, else that of the model's own servo."""
        if self.gains is None:
            return None
        if name in self.logged or name in self.gains:
            return self._command(name)
        own: float | None = getattr(self.model.drive, name) if self.model else None
        return own

    @cached_property
    def stiffness(self) -> Floats | float | None:
        return self._gain("kp")

    @property
    def damping(self) -> Floats | float:
        return 0.0 if (kd := self._gain("kd")) is None else kd

    @cached_property
    def natural_lag(self) -> float | None:
        """The seconds by which its stated damping makes it trail a steady motion."""
        if self.stiffness is None or not self.is_servoed:
            return None
        kp, kd = (
            float(np.broadcast_to(gain, self.grid.shape)[self.tracked].mean())
            for gain in (self.stiffness, self.damping)
        )
        kd += self.model.damping if self.model else 0
        return kd / kp + self.own_filter if kp > 0 else None

    @cached_property
    def clipped_target(self) -> Floats:
        """The target as the servo takes it."""
        return self.target if self.has_si_gains else np.clip(self.target, *self.servo_range)

    @property
    def own_filter(self) -> float:
        """The time constant with which the model's own servo smooths a target."""
        return self.model.drive.target_filter if self.model and not self.has_si_gains else 0.0

    @cached_property
    def equivalent_target(self) -> Floats:
        """The target that would ask for the same torque with no other command beside it."""
        if self.stiffness is None or not self.logged.keys() & {"target_velocity", "feedforward"}:
            return self.clipped_target
        push = self.damping * self.command("target_velocity") + self._command("feedforward")
        return self.clipped_target + push / np.where(self.tracked, self.stiffness, np.inf)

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

    def demand(self, velocity: Floats) -> Floats:
        """The torque that the PD law asks for, on the grid."""
        kp, kd, speed, push = (
            self._command(name) for name in ("kp", "kd", "target_velocity", "feedforward")
        )
        return kp * (self.target - self.position) + kd * (speed - velocity) + push


@dataclass(frozen=True, eq=False)
class RunView:
    """`joints` are the measured ones. `origin` is the first stamp, from which messages count."""

    recording: Recording
    channels: dict[str, Channel]
    joints: list[JointView]
    origin: float
    robot: Robot | None
    clocks: Clocks


def view_run(recording: Recording, robot: Robot | None, options: ReplayOptions) -> RunView:
    models = {joint.name.casefold(): joint for joint in robot.mechanism.joints} if robot else {}
    origin = min((float(item.time[0]) for item in recording.channels.values()), default=0.0)
    by_joint: dict[str, dict[str, Channel]] = defaultdict(dict)
    channels = {}
    span = origin + (options.start or 0), origin + (options.end or np.inf)
    for name, whole in recording.channels.items():
        owner, quantity = split_channel(name)
        if quantity in JOINT_QUANTITIES:
            owner = models[owner.casefold()].name if owner.casefold() in models else owner
            by_joint[owner][quantity] = channels[f"{owner}.{quantity}"] = whole.between(*span)
    measured = {
        name: logged
        for name, logged in by_joint.items()
        if "position" in logged and len(logged["position"].time) > 2
    }
    clocks = Clocks(even_grid([logged["position"].time for logged in measured.values()]))
    joints, responses = [], Responses()
    for name, logged in measured.items():
        model = models.get(name.casefold())
        logged = effective_commands(logged, model, robot, options)[0]
        joints.append(
            JointView(
                name,
                logged,
                model,
                _gains(name, robot, options),
                clocks,
                responses,
                _servo_range(name, robot),
            )
        )
    return RunView(recording, channels, joints, origin, robot, clocks)


def _servo_range(name: str, robot: Robot | None) -> tuple[float, float]:
    for actuator in robot.mechanism.actuators if robot else ():
        is_own = robot and [robot.mechanism.joint_names[j] for j in actuator.joints] == [name]
        if is_own and actuator.command == "target" and actuator.scale:
            low, high = sorted(end / actuator.scale for end in actuator.control_range)
            return low, high
    return -np.inf, np.inf


def _gains(name: str, robot: Robot | None, options: ReplayOptions) -> dict[str, float] | None:
    if robot and robot.layout.motor != PD:
        return None
    stated = {"kp": robot.kp.get(name), "kd": robot.kd.get(name)} if robot else {}
    stated |= {
        gain: value for gain in ("kp", "kd") if (value := getattr(options, gain)) is not None
    }
    return {gain: value for gain, value in stated.items() if value is not None}
