"""A run as the checks see it: by joint, and resampled on one even grid."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.checks.response import Response, fit_response
from gapmeter.playback.held import Held
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.plausibility import unwrapped
from gapmeter.playback.start_state import has_sample_near
from gapmeter.recordings.recording import JOINT_QUANTITIES, Channel, Recording, split_channel
from gapmeter.simulators.actuators.motors import PD
from gapmeter.simulators.mechanism import Joint
from gapmeter.simulators.robot import Robot

_FINEST_STEP, _MOST_ROWS = 0.01, 400_000
FEWEST_ROWS = 20
# In radians: a joint that travels less shows nothing of how it follows.
LEAST_TRAVEL = 0.05


@dataclass(frozen=True, eq=False)
class JointView:
    """`gains` are those stated outside the log; None where the motor's are not in SI."""

    name: str
    logged: dict[str, Channel]
    model: Joint | None
    gains: dict[str, float] | None
    grid: Floats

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
        limits = self.model and self.model.limits
        return 1.0 if not self.is_slider else (limits[1] - limits[0]) / 2 if limits else 0.2

    @property
    def step(self) -> float:
        return float(self.grid[1] - self.grid[0])

    @cached_property
    def position(self) -> Floats:
        return np.interp(self.grid, self.logged["position"].time, self.logged["position"].values)

    @cached_property
    def target(self) -> Floats:
        return self.command("target", self.grid)

    def command(self, quantity: str, time: Floats, default: float = 0.0) -> Floats:
        if quantity not in self.logged:
            return np.full(len(time), (self.gains or {}).get(quantity, default))
        return Held(self.logged[quantity].time, self.logged[quantity].values).at(time)

    def is_driven(self, time: Floats) -> Flags:
        """Whether the motor is on and pulls towards a target."""
        if "target" not in self.logged:
            return np.zeros(len(time), bool)
        is_on = (self.command("enabled", time, 1) > 0) & (self.command("kp", time, 1) > 0)
        is_driven: Flags = is_on & (time >= self.logged["target"].time[0])
        return is_driven

    @cached_property
    def tracked(self) -> Flags:
        """The grid's rows at which the position is measured and ought to follow the target."""
        return self.is_driven(self.grid) & has_sample_near(self.logged["position"], self.grid)

    @property
    def is_servoed(self) -> bool:
        return bool(self.tracked.sum() >= FEWEST_ROWS)

    @cached_property
    def response(self) -> Response | None:
        """None unless the target and the position both move."""
        if not self.is_servoed:
            return None
        travels = np.ptp(self.position[self.tracked]), np.ptp(self.target[self.tracked])
        if min(travels) == 0 or max(travels) < LEAST_TRAVEL * self.size:
            return None
        return fit_response(self.position, self.target, self.tracked, self.step)

    @property
    def has_si_gains(self) -> bool:
        return self.gains is not None and ("kp" in self.logged or "kp" in self.gains)

    def demand(self, velocity: Floats) -> Floats:
        """The torque that the PD law asks for, on the grid."""
        kp, kd, speed, push = (
            self.command(name, self.grid) for name in ("kp", "kd", "target_velocity", "feedforward")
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


def view_run(recording: Recording, robot: Robot | None, options: ReplayOptions) -> RunView:
    models = {joint.name.casefold(): joint for joint in robot.mechanism.joints} if robot else {}
    origin = min((float(item.time[0]) for item in recording.channels.values()), default=0.0)
    by_joint: dict[str, dict[str, Channel]] = defaultdict(dict)
    channels = {}
    for name, whole in recording.channels.items():
        owner, quantity = split_channel(name)
        if quantity in JOINT_QUANTITIES:
            owner = models[owner.casefold()].name if owner.casefold() in models else owner
            by_joint[owner][quantity] = channels[f"{owner}.{quantity}"] = _cut(
                whole, origin + (options.start or 0), origin + (options.end or np.inf)
            )
    measured = {
        name: logged
        for name, logged in by_joint.items()
        if "position" in logged and len(logged["position"].time) > 2
    }
    grid = _grid([logged["position"].time for logged in measured.values()])
    joints = []
    for name, logged in measured.items():
        model = models.get(name.casefold())
        if model and not (model.slides or model.limits):
            logged = unwrapped(logged) or logged
        joints.append(JointView(name, logged, model, _gains(name, robot, options), grid))
    return RunView(recording, channels, joints, origin, robot)


def _cut(channel: Channel, start: float, end: float) -> Channel:
    """With the sample before `start`, which may be a command that still holds."""
    first = max(int(np.searchsorted(channel.time, start, side="right")) - 1, 0)
    last = max(int(np.searchsorted(channel.time, end, side="right")), first + 1)
    if last - first == len(channel.time):
        return channel
    return Channel(channel.time[first:last], channel.values[first:last], channel.unit)


def _grid(clocks: list[Floats]) -> Floats:
    if not clocks:
        return np.empty(0)
    start, end = min(time[0] for time in clocks), max(time[-1] for time in clocks)
    period, length = float(np.median(np.diff(clocks[0]))), end - start
    finest = min(_FINEST_STEP, length / 1000)
    step = period * max(int(finest / period), 1)
    return np.linspace(start, end, int(np.clip(round(length / step) + 1, 3, _MOST_ROWS)))


def _gains(name: str, robot: Robot | None, options: ReplayOptions) -> dict[str, float] | None:
    if robot and robot.layout.motor != PD:
        return None
    stated = {"kp": robot.kp.get(name), "kd": robot.kd.get(name)} if robot else {}
    stated |= {
        gain: value for gain in ("kp", "kd") if (value := getattr(options, gain)) is not None
    }
    return {gain: value for gain, value in stated.items() if value is not None}
