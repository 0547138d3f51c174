"""Makes a plan: a waveform about a centre pose, or an earlier run's commands, inside the limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arguments import check_positive
from gapmeter.core.arrays import Floats, Ints
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import select
from gapmeter.core.progress import OnProgress
from gapmeter.features.excite.dry_run import dry_run, with_limits
from gapmeter.features.excite.result import Excitation
from gapmeter.playback.motion_plan import MotionPlan, plan_of, row_count
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.plan_simulation import PlanSimulation
from gapmeter.recordings.drivers.driver import Command
from gapmeter.recordings.recording import Condition, Recording
from gapmeter.simulators.model.limits import Limits, limits_of
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.excitation.design import Setting, design
from gapmeter.sysid.excitation.shaping import HEADROOM_OF_TRAVEL, within_limits
from gapmeter.sysid.excitation.waveforms import WAVEFORMS

USUAL_RATE, USUAL_AMPLITUDE, USUAL_FREQUENCY = 500.0, 0.5, 5.0
_ROWS_A_CYCLE = 8
# The search simulates the whole plan thousands of times.
_MAX_OPTIMISED_SECONDS = 60.0


@dataclass(frozen=True)
class Request:
    """As `gapmeter.excite` takes them."""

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

    def __post_init__(self) -> None:
        for name in ("seconds", "amplitude", "max_frequency", "max_speed", "max_torque", "rate"):
            check_positive(name, getattr(self, name))
        check_positive("kp", self.kp)
        check_positive("kd", self.kd, or_zero=True)
        if self.kind not in WAVEFORMS:
            raise InputError("--kind", f"{self.kind!r} is not known", suggest(self.kind, WAVEFORMS))
        if self.optimise and self.kind != "chirp":
            raise InputError("--optimise", "designs its own waveform", "Leave out --kind")
        if self.optimise and (self.seconds or 0) > _MAX_OPTIMISED_SECONDS:
            problem = f"designs at most {_MAX_OPTIMISED_SECONDS:g} s"
            raise InputError("--optimise", problem, "Lower --seconds, and use `record --repeats`")
        if self.free and not self.optimise:
            raise InputError("--free", "needs --optimise", "Add --optimise, or drop it")


def make_plan(
    robot: Robot, parameters: Parameters, request: Request, name: str, report: OnProgress
) -> Excitation:
    mechanism = robot.mechanism
    joints = np.setdiff1d(np.arange(len(mechanism.joints)), list(mechanism.couplings))
    if request.seconds is None or not len(joints):
        problem = "is missing" if len(joints) else f"cannot help: {robot.source} has no joint"
        raise InputError("--seconds", problem, "Give the plan's length, or --replay an earlier run")
    rate = request.rate or USUAL_RATE
    shape = row_count(request.seconds, rate, len(joints)), len(joints)
    top = request.max_frequency or min(USUAL_FREQUENCY, rate / _ROWS_A_CYCLE)
    if top * _ROWS_A_CYCLE > rate:
        problem = f"{top:g} Hz is too fast for {rate:g} commands a second"
        raise InputError("--max-frequency", problem, f"Keep it to {rate / _ROWS_A_CYCLE:g} Hz")
    limits = limits_of(robot, request.max_speed, request.max_torque).of(joints)
    center = _center(robot, joints, limits, request.center)
    room = HEADROOM_OF_TRAVEL * np.minimum(limits.high - center, center - limits.low)
    amplitude = np.minimum(request.amplitude or USUAL_AMPLITUDE * limits.scale, room)
    amplitude *= np.isin(limits.names, _matching(request.joints or ("*",), limits, "--joints"))

    kp, kd = (_gain(robot, limits.names, gain, getattr(request, gain)) for gain in ("kp", "kd"))
    still = Command(*(np.broadcast_to(part, shape) for part in (center, 0.0, kp, kd, 0.0)))
    plan = MotionPlan(name, joints, rate, still, request.conditions)
    random = np.random.default_rng(request.seed % 2**32)
    signal = WAVEFORMS[request.kind](plan.time, len(joints), top, random)
    rehearsal = PlanSimulation(robot, parameters, is_wary=True)
    plan = plan.with_targets(center + amplitude * signal)
    plan = within_limits(plan, rehearsal, limits, center, request.kind == "chirp")
    errors: dict[str, float] = {}
    if request.optimise:
        setting = Setting(rehearsal, limits, center, amplitude, top)
        choices = [Choice(pattern) for pattern in request.free]
        plan, errors = design(plan, setting, choices, request.seed, report)
    kind = "optimised" if request.optimise else request.kind
    return _finished(kind, plan, PlanSimulation(robot, parameters), request, errors)


def plan_from_run(
    robot: Robot, parameters: Parameters, request: Request, name: str, run: Recording
) -> Excitation:
    """Its commands are kept, but for the gains given, so a run that passes a limit is refused."""
    shaping = request.joints, request.center, request.amplitude, request.max_frequency
    if any(shaping) or request.optimise or request.kind != "chirp":
        problem = "repeats a run's commands as they were"
        raise InputError("--replay", problem, "Leave out the options that shape a motion")
    options = ReplayOptions(end=request.seconds, kp=request.kp, kd=request.kd)
    plan = plan_of(run, robot, options, request.rate)
    # A replay for scoring prefers the log's gains. A robot must get those that were asked for.
    given = {gain: getattr(request, gain) for gain in ("kp", "kd")}
    shape = plan.commands.target.shape
    gains = {gain: np.full(shape, float(own)) for gain, own in given.items() if own is not None}
    conditions = {**plan.conditions, **request.conditions}
    plan = replace(plan, name=name, commands=plan.commands._replace(**gains), conditions=conditions)
    return _finished(f"replay of {run.name}", plan, PlanSimulation(robot, parameters), request, {})


def _finished(
    kind: str,
    plan: MotionPlan,
    rehearsal: PlanSimulation,
    request: Request,
    errors: dict[str, float],
) -> Excitation:
    plan, limits = with_limits(plan, rehearsal.robot, request.max_speed, request.max_torque)
    stored = plan.as_recording(rehearsal.robot, f"a plan with no measurements: {kind}")
    return Excitation(kind, dry_run(plan, rehearsal, limits), errors, stored)


def _center(robot: Robot, joints: Ints, limits: Limits, stated: Mapping[str, float]) -> Floats:
    """The stated value; else the model's first keyframe, if well inside; else mid-range."""
    own = [robot.mechanism.joints[joint] for joint in joints]
    home = np.array([joint.reference if joint.home is None else joint.home for joint in own])
    width = limits.high - limits.low
    with np.errstate(invalid="ignore"):
        is_inside = np.minimum(home - limits.low, limits.high - home) >= 0.2 * width
        middle = np.where(np.isfinite(width), (limits.low + limits.high) / 2, home)
    center = np.where(is_inside & [joint.home is not None for joint in own], home, middle)
    for pattern, value in stated.items():
        center[np.isin(limits.names, _matching([pattern], limits, "--center"))] = value
    for place in np.flatnonzero(~((limits.low < center) & (center < limits.high))):
        problem = f"{limits.names[place]} would be at {center[place]:g}"
        cure = f"Keep it between {limits.low[place]:g} and {limits.high[place]:g}"
        raise InputError("--center", problem, cure)
    return center


def _matching(patterns: Sequence[str], limits: Limits, option: str) -> list[str]:
    for pattern in (pattern for pattern in patterns if not select(pattern, limits.names)):
        raise InputError(option, f"{pattern!r} matches no joint", suggest(pattern, limits.names))
    return [name for pattern in patterns for name in select(pattern, limits.names)]


def _gain(robot: Robot, names: Sequence[str], gain: str, given: float | None) -> Floats:
    """Never the model's own, which may be a placeholder many times too stiff."""
    values = [getattr(robot, gain).get(name) if given is None else given for name in names]
    if None in values:
        cure = "Pass --kp and --kd, or give [gains] in robot.toml"
        raise InputError(f"--{gain}", f"is missing for {names[values.index(None)]}", cure)
    return np.array(values, float)
