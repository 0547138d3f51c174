"""Makes a plan: a waveform about a centre pose, or an earlier run's commands, inside the limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gapmeter.core.arguments import bad_value, check_positive, refuse_without
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.playback.motion_plan import MotionPlan, plan_of, row_count
from gapmeter.playback.options import POSITION, TORQUE, ReplayOptions
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.recordings.drivers.driver import Command
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.limits import Limits, limits_of
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.excitation.design import ExcitationSetup, design
from gapmeter.sysid.excitation.shaping import HEADROOM_OF_TRAVEL, within_limits
from gapmeter.sysid.excitation.waveforms import WAVEFORMS

_DEFAULT_RATE, _DEFAULT_AMPLITUDE, _DEFAULT_FREQUENCY = 500.0, 0.5, 5.0
_MIN_ROWS_PER_CYCLE = 8
# The search simulates the whole plan thousands of times.
_MAX_OPTIMISED_SECONDS = 60.0


@dataclass(frozen=True)
class ExciteOptions:
    """See `gapmeter.excite`."""

    seconds: float | None
    kp: float | None
    kd: float | None
    kind: str
    joints: tuple[str, ...]
    center: Mapping[str, float]
    amplitude: float | None
    max_frequency: float | None
    max_speed: float | None
    max_torque: float | None
    rate: float | None
    optimise: bool
    free: tuple[str, ...]
    seed: int
    conditions: Mapping[str, Condition]
    signal: str
    max_acceleration: float | None
    floor: float | None

    def __post_init__(self) -> None:
        for name in ("seconds", "amplitude", "max_frequency", "max_speed", "max_torque", "rate"):
            check_positive(name, getattr(self, name))
        check_positive("kp", self.kp)
        check_positive("max_acceleration", self.max_acceleration)
        check_positive("kd", self.kd, or_zero=True)
        if self.kind not in WAVEFORMS:
            cure = suggest(self.kind, WAVEFORMS)
            raise InputError(option("kind"), f"{self.kind!r} is not known", cure)
        if self.signal not in (POSITION, TORQUE):
            cure = suggest(self.signal, (POSITION, TORQUE))
            raise InputError(option("signal"), f"{self.signal!r} is not known", cure)
        if self.signal == TORQUE:
            self._check_for_torque()
        else:
            self._check_for_position()

    def _check_for_torque(self) -> None:
        for name in ["kind"] * (self.kind != "chirp") + ["free"] * bool(self.free):
            problem = "designs its own waveform, for all the base parameters"
            raise InputError(option("signal", TORQUE), problem, f"Leave out {option(name)}")
        is_height = isinstance(self.floor, int | float) and math.isfinite(self.floor)
        if not (self.floor is None or is_height):
            raise bad_value("floor", self.floor, "Give a height in metres")

    def _check_for_position(self) -> None:
        torque = option("signal", TORQUE)
        refuse_without(torque, max_acceleration=self.max_acceleration, floor=self.floor)
        optimise = option("optimise", True)
        if self.optimise and self.kind != "chirp":
            raise InputError(optimise, "designs its own waveform", f"Leave out {option('kind')}")
        if self.optimise and (self.seconds or 0) > _MAX_OPTIMISED_SECONDS:
            cure = f"Lower {option('seconds')}, and record it with {option('repeats')}"
            raise InputError(optimise, f"designs at most {_MAX_OPTIMISED_SECONDS:g} s", cure)
        if not self.optimise:
            refuse_without(optimise, free=self.free or None)


class Room(NamedTuple):
    """What any new plan starts from. `amplitude` is zero for a joint that holds still."""

    joints: Ints
    rate: float
    shape: tuple[int, int]
    top_frequency: float
    limits: Limits
    center: Floats
    amplitude: Floats


def room_for(robot: Robot, parameters: Parameters, options: ExciteOptions, usual: float) -> Room:
    """`usual` is the amplitude in radians where none is given. It is not cut to the ranges."""
    mechanism = robot.mechanism
    joints = np.setdiff1d(np.arange(len(mechanism.joints)), list(mechanism.couplings))
    if options.seconds is None or not len(joints):
        problem = "is missing" if len(joints) else f"cannot help: {robot.source} has no joint"
        cure = f"Give the plan's length, or an earlier run as {option('replay')}"
        raise InputError(option("seconds"), problem, cure)
    rate = options.rate or _DEFAULT_RATE
    shape = row_count(options.seconds, rate, len(joints)), len(joints)
    top = options.max_frequency or min(_DEFAULT_FREQUENCY, rate / _MIN_ROWS_PER_CYCLE)
    if top * _MIN_ROWS_PER_CYCLE > rate:
        problem = f"{top:g} Hz is too fast for {rate:g} commands a second"
        cure = f"Keep it to {rate / _MIN_ROWS_PER_CYCLE:g} Hz"
        raise InputError(option("max_frequency"), problem, cure)
    limits = limits_of(robot, parameters, options.max_speed, options.max_torque).of(joints)
    center = _center(robot, joints, limits, options.center)
    moves = np.isin(limits.names, _matching(options.joints or ("*",), limits, "joints"))
    amplitude = np.where(moves, options.amplitude or usual * limits.scale, 0.0)
    return Room(joints, rate, shape, top, limits, center, amplitude)


def make_plan(
    robot: Robot, parameters: Parameters, options: ExciteOptions, name: str, report: OnProgress
) -> tuple[MotionPlan, dict[str, float]]:
    """Return the plan, and if it was optimised, its predicted errors relative to a chirp's."""
    joints, rate, shape, top, limits, center, amplitude = room_for(
        robot, parameters, options, _DEFAULT_AMPLITUDE
    )
    travel = HEADROOM_OF_TRAVEL * np.minimum(limits.high - center, center - limits.low)
    amplitude = np.minimum(amplitude, travel)
    kp, kd = gains_of(robot, limits.names, options)
    still = Command(*(np.broadcast_to(part, shape) for part in (center, 0.0, kp, kd, 0.0)))
    plan = MotionPlan(name, joints, rate, still, options.conditions)
    random = np.random.default_rng(options.seed % 2**32)
    signal = WAVEFORMS[options.kind](plan.time, len(joints), top, random)
    simulation = PlanSimulation(robot, parameters, with_margin=True)
    plan = plan.with_targets(center + amplitude * signal)
    plan = within_limits(plan, simulation, limits, center, options.kind == "chirp")
    if not options.optimise:
        return plan, {}
    setup = ExcitationSetup(simulation, limits, center, amplitude, top)
    choices = [Choice(pattern) for pattern in options.free]
    return design(plan, setup, choices, options.seed, report)


def plan_from_run(robot: Robot, options: ExciteOptions, name: str, run: Recording) -> MotionPlan:
    """Copy a run's commands unchanged, apart from any gains that were given."""
    shaping = options.joints, options.center, options.amplitude, options.max_frequency
    if any(shaping) or options.optimise or options.kind != "chirp" or options.signal == TORQUE:
        problem = "repeats a run's commands as they were"
        raise InputError(option("replay"), problem, "Leave out the options that shape a motion")
    replay = ReplayOptions(end=options.seconds, kp=options.kp, kd=options.kd)
    plan = plan_of(run, robot, replay, options.rate)
    # A replay for scoring prefers the log's gains. A robot must get those that were asked for.
    given = {gain: getattr(options, gain) for gain in ("kp", "kd")}
    shape = plan.commands.target.shape
    gains = {gain: np.full(shape, float(own)) for gain, own in given.items() if own is not None}
    conditions = {**plan.conditions, **options.conditions}
    return replace(plan, name=name, commands=plan.commands._replace(**gains), conditions=conditions)


def _center(robot: Robot, joints: Ints, limits: Limits, stated: Mapping[str, float]) -> Floats:
    """The stated value; else the model's first keyframe, if well inside; else mid-range."""
    own = [robot.mechanism.joints[joint] for joint in joints]
    home = np.array([joint.reference if joint.home is None else joint.home for joint in own])
    width = limits.high - limits.low
    room = _DEFAULT_AMPLITUDE * limits.scale
    clear_of_one_stop = np.clip(home, limits.low + room, limits.high - room)
    with np.errstate(invalid="ignore"):
        is_inside = np.minimum(home - limits.low, limits.high - home) >= 0.2 * width
        middle = np.where(np.isfinite(width), (limits.low + limits.high) / 2, clear_of_one_stop)
    center = np.where(is_inside & [joint.home is not None for joint in own], home, middle)
    for pattern, value in stated.items():
        center[np.isin(limits.names, _matching([pattern], limits, "center"))] = value
    for place in np.flatnonzero(~((limits.low < center) & (center < limits.high))):
        problem = f"{limits.names[place]} would be at {center[place]:g}"
        cure = f"Keep it between {limits.low[place]:g} and {limits.high[place]:g}"
        raise InputError(option("center"), problem, cure)
    return center


def _matching(patterns: Sequence[str], limits: Limits, keyword: str) -> list[str]:
    for pattern in (pattern for pattern in patterns if not select(pattern, limits.names)):
        cure = suggest(pattern, limits.names)
        raise InputError(option(keyword), f"{pattern!r} matches no joint", cure)
    return [name for pattern in patterns for name in select(pattern, limits.names)]


def gains_of(robot: Robot, names: Sequence[str], options: ExciteOptions) -> list[Floats]:
    return [_gain(robot, names, gain, getattr(options, gain)) for gain in ("kp", "kd")]


def _gain(robot: Robot, names: Sequence[str], gain: str, given: float | None) -> Floats:
    """The model's own gain is never used, since it may be a far too stiff placeholder."""
    values = [getattr(robot, gain).get(name) if given is None else given for name in names]
    if None in values:
        cure = f"Pass {option('kp')} and {option('kd')}, or give [gains] in robot.toml"
        cure += f". For an arm that hides its controller, give only {option('signal', TORQUE)}"
        raise InputError(option(gain), f"is missing for {names[values.index(None)]}", cure)
    return np.array(values, float)
