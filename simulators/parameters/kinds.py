"""The table of parameter kinds, which is all that gapmeter knows about each of them.

To add a term, add a row here that names a stage, and apply the term in that stage of the actuator
law (`simulators/actuators/wiring.py`). A new stage is one more field of `Needs`. Without a stage,
MuJoCo would take the law to be linear and skip the term.

Parameter files, every engine, fits, ablation and exports then follow the row. A format that is
listed in its `exports` must also write it (`simulators/export`).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from gapmeter.core.errors import InputError
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.link_inertia import (
    CENTER,
    PAYLOAD_PLACE,
    PAYLOAD_SIZE,
    SHEAR,
    STRETCH,
    local_center,
)
from gapmeter.simulators.model.mechanism import Joint, Link

INF = math.inf
MAX_DELAY = 2.0
# A model's own servo gain may be a placeholder that is many times too stiff.
MIN_GAIN_SCALE = 1e-3

# The groups of an ablation. A kind goes with its physical effect, wherever it sits in the robot,
# so that parameters which can stand in for each other mostly leave a fit together.
CONTACT, FRICTION, ACTUATOR = "contact", "friction", "actuator dynamics"
LATENCY, INERTIA, SENSING = "latency", "inertia", "sensing"
GROUPS = (CONTACT, FRICTION, ACTUATOR, LATENCY, INERTIA, SENSING)

Bounds = tuple[float, float]

_POSITIVE, _ANY, _FRACTION, _SECONDS = (1e-12, INF), (-INF, INF), (0, 1), (0, MAX_DELAY)
# A trainer's module runs the actuator law. Only in mjlab can it set friction anew at each step.
_MJLAB, _TRAINERS = ("mjlab",), ("isaaclab", "mjlab")
_IN_MUJOCO, _WITH_ACTUATORS = ("mjcf", "mjlab"), ("mjcf", *_TRAINERS)
_EVERY_FORMAT = ("urdf", *_WITH_ACTUATORS)
_SLIDER_UNITS = (("kg·m²", "kg"), ("N·m", "N"), ("rad", "m"))


class Scale(NamedTuple):
    """The magnitudes in the model and the logs from which a parameter's search bounds follow.

    `value` is the parameter's own before the fit. The fields from `torque` on are its joint's, and
    are root mean squares unless they are peaks.

    Attributes:
        link_size: For a link's parameter, how far its centre of mass could plausibly move. For
            a contact's, the least half width of a moving box.
        on_root: Whether the link is part of a base or a free body, in a model where those float.
        lag: The seconds by which the joints typically trail their targets.
        reach: The size of the whole robot.
        least_armature: What keeps an unknown kd stable at the model's time step.
        angle: 1 for a hinge, and for a slider the metres that count as a radian.
        kp: The highest in the runs, as is `kd`.
        lowest: The lowest position that the runs reach, as `highest` is the highest.
        gain_guess: If nothing states the gains, the `kp_scale` that the logs suggest.
    """

    value: float
    total_mass: float
    link_size: float
    on_root: bool
    lag: float
    reach: float
    torque: float = math.nan
    peak_torque: float = math.nan
    speed: float = math.nan
    peak_speed: float = math.nan
    acceleration: float = math.nan
    travel: float = math.nan
    inertia: float = math.nan
    least_armature: float = 0.0
    angle: float = math.nan
    kp: float = math.nan
    kd: float = math.nan
    lowest: float = math.nan
    highest: float = math.nan
    gain_guess: float | None = None

    def behind(self, ratio: float) -> "Scale":
        """That of a motor which turns `ratio` times as fast as the joint."""
        return self._replace(
            torque=self.torque / ratio,
            speed=self.speed * ratio,
            acceleration=self.acceleration * ratio,
            inertia=self.inertia / ratio**2,
            least_armature=self.least_armature / ratio**2,
        )


def _within_factor(factor: float, s: Scale) -> Bounds:
    return (s.value / factor, s.value * factor) if s.value > 0 else (-1, 1)


_USUAL_SEARCH = partial(_within_factor, 4)


@dataclass(frozen=True)
class Kind:
    """One kind of parameter, such as the `damping` that each joint has.

    Attributes:
        owner: The first word of its parameters' names: joint, actuator, motor, link, contact
            or engine. Those of a pair of materials begin with "contact" too.
        unit: The unit on a hinge. A slider's follows from it.
        default: The stock value, at which an optional term does nothing. Infinity stands for "no
            limit", and NaN for a value that the user must state.
        limits: The physical range, outside which a value is refused.
        from_model: Reads the stock value from the joint, motor, link or mechanism, if it has one.
        search: The default bounds of a fit, which are widened to hold the starting value.
        start: Where a fit starts in place of `default`, if the cost has no slope there.
        trial: If it has no slope while it is off, a value from which model selection tries it.
        difference: How many times the usual finite difference it needs, if its effect is uneven.
        scatter: How much like parts usually differ in it, as a share. Zero if they are not alike.
        group: Its group in an ablation.
        stages: The optional stages of the actuator law that run once it leaves its default.
        exports: The formats that can carry it. Any other export reports it as dropped.
    """

    owner: str
    name: str
    unit: str = ""
    default: float = 0.0
    limits: Bounds = (0, INF)
    from_model: Callable[[Any], float] | None = None
    search: Bounds | Callable[[Scale], Bounds] = _USUAL_SEARCH
    start: Callable[[Scale, Bounds], float] | None = None
    trial: Callable[[Scale], float] | None = None
    difference: float = 1.0
    scatter: float = 0.0
    group: str = ACTUATOR
    stages: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Its name in `KINDS` and among a lane's values, where a joint has a `friction` too."""
        is_shared = self.owner in ("contact", "motor", "pair")
        return f"{self.owner}_{self.name}" if is_shared else self.name

    @property
    def is_per_joint(self) -> bool:
        return self.owner in ("joint", "actuator")

    def unit_on(self, joint: Joint) -> str:
        unit = self.unit
        for hinge_unit, slider_unit in _SLIDER_UNITS if joint.slides else ():
            unit = unit.replace(hinge_unit, slider_unit)
        return unit


def _armature_bounds(s: Scale) -> Bounds:
    return s.least_armature, 3 * max(s.torque / s.acceleration, s.inertia)


def _damping_bounds(s: Scale) -> Bounds:
    """No effect can take more torque than there was, so torque over speed bounds a damping."""
    return 0, 3 * max(s.torque / s.speed, s.value)


def _friction_bounds(s: Scale) -> Bounds:
    return 0, 2 * s.torque


def _speed_bounds(s: Scale) -> Bounds:
    return 0.2 * s.peak_speed, 20 * s.peak_speed


def _gain_bounds(s: Scale) -> Bounds:
    return (MIN_GAIN_SCALE, 10) if s.gain_guess else _within_factor(4, s)


def _inertia_bounds(factor: float, s: Scale) -> Bounds:
    return _within_factor(2 if s.on_root else factor, s)


def _mass_bounds(s: Scale) -> Bounds:
    """A light flange may carry a payload of many times its own mass."""
    low, high = _inertia_bounds(5, s) if s.value else (0, s.total_mass)
    return low, high if s.on_root else max(high, s.value + s.total_mass / 4)


def _geometric_middle(_: Scale, bounds: Bounds) -> float:
    return math.sqrt(math.prod(bounds))


def _limit(side: int, joint: Joint) -> float:
    return (joint.limits or _ANY)[side]


def _center(axis: int, link: Link) -> float:
    return float(local_center(link)[axis])


_joint = partial(Kind, "joint", group=FRICTION, exports=_MJLAB)
_load_friction = partial(_joint, stages=("varying_friction", "external_torque"))
_actuator = partial(Kind, "actuator", group=ACTUATOR, exports=_TRAINERS)
_gain = partial(_actuator, scatter=0.1, exports=_WITH_ACTUATORS)
_firmware = partial(_actuator, stages=("firmware",))
_stop = partial(Kind, "joint", unit="rad", limits=_ANY, group=ACTUATOR, exports=_EVERY_FORMAT)
_time_constant = partial(_actuator, unit="s", limits=_SECONDS, search=(0.0, 0.05))
_motor = partial(Kind, "motor", group=FRICTION, exports=("mjcf",))
_link = partial(Kind, "link", group=INERTIA, exports=_EVERY_FORMAT)
_payload = partial(_link, unit="m", limits=_ANY, search=lambda s: (-s.reach / 2, s.reach / 2))
_contact = partial(Kind, "contact", group=CONTACT, exports=_IN_MUJOCO)
# Each engine reads its own solver settings and ignores the others'. The defaults are for a URDF,
# since an MJCF has its own value for each of MuJoCo's. See docs/reference/parameters.md.
_mujoco = partial(Kind, "engine", group=CONTACT, exports=_IN_MUJOCO)
_pybullet = partial(Kind, "engine", group=CONTACT)

_CONTACT_FRICTION = _contact(
    "friction",
    from_model=lambda model: model.contact_friction,
    search=(0.02, 2.0),
    exports=_WITH_ACTUATORS,
)
_CONTACT_SPRING = (
    _contact(
        "stiffness",
        "N/m",
        INF,
        _POSITIVE,
        # From sinking by centimetres under the robot's weight to as good as rigid.
        search=lambda s: (200 * s.total_mass, 2e5 * s.total_mass),
        start=_geometric_middle,
    ),
    _contact(
        "damping",
        "N·s/m",
        search=lambda s: (2 * s.total_mass, 2000 * s.total_mass),
        start=_geometric_middle,
    ),
)

# The order of the rows is that of the parameter vector.
_ROWS = (
    _joint(
        "armature",
        "kg·m²",
        from_model=lambda joint: joint.armature,
        search=_armature_bounds,
        scatter=0.15,
        group=INERTIA,
        exports=_WITH_ACTUATORS,
    ),
    _joint(
        "damping",
        "N·m·s/rad",
        from_model=lambda joint: joint.damping,
        search=_damping_bounds,
        scatter=0.3,
        exports=_EVERY_FORMAT,
    ),
    _joint(
        "friction",
        "N·m",
        from_model=lambda joint: joint.friction,
        search=_friction_bounds,
        scatter=0.3,
        exports=_EVERY_FORMAT,
    ),
    _joint("stribeck_friction", "N·m", search=_friction_bounds, stages=("varying_friction",)),
    _joint(
        "stribeck_speed",
        "rad/s",
        0.2,
        _POSITIVE,
        search=lambda s: (0.01 * s.speed, 2 * s.peak_speed),
    ),
    _joint("stribeck_exponent", "", 1.5, (1e-12, 20), search=(0.5, 10.0)),
    _load_friction("load_friction", search=(0.0, 0.8)),
    _load_friction("load_stribeck", search=(0.0, 1.0)),
    _load_friction("motor_load_friction", search=(0.0, 0.8)),
    _load_friction("external_load_friction", search=(0.0, 0.8)),
    _load_friction("motor_load_stribeck", search=(0.0, 1.0)),
    _load_friction("external_load_stribeck", search=(0.0, 1.0)),
    _load_friction("motor_quadratic", "1/(N·m)", search=lambda s: (0, 1 / s.peak_torque)),
    _load_friction("external_quadratic", "1/(N·m)", search=lambda s: (0, 1 / s.peak_torque)),
    _stop(
        "lower_limit",
        default=-INF,
        from_model=partial(_limit, 0),
        search=lambda s: (s.lowest - s.travel, s.lowest + s.travel),
        trial=lambda s: s.lowest,
    ),
    _stop(
        "upper_limit",
        default=INF,
        from_model=partial(_limit, 1),
        search=lambda s: (s.highest - s.travel, s.highest + s.travel),
        trial=lambda s: s.highest,
    ),
    _actuator(
        "delay",
        "s",
        limits=_SECONDS,
        from_model=lambda joint: joint.drive.delay,
        search=lambda s: (0, min(max(2 * s.lag, 0.05), 0.5)),
        group=LATENCY,
        exports=_WITH_ACTUATORS,
    ),
    _actuator(
        "torque_bias",
        "N·m",
        limits=_ANY,
        from_model=lambda joint: joint.drive.bias,
        search=lambda s: (-2 * s.torque, 2 * s.torque),
        exports=_WITH_ACTUATORS,
    ),
    _actuator(
        "torque_limit",
        "N·m",
        INF,
        from_model=lambda joint: joint.drive.torque_limit,
        search=lambda s: (0.05 * s.peak_torque, 1.5 * s.peak_torque),
        trial=lambda s: min(s.value, 0.8 * s.peak_torque),
        exports=_EVERY_FORMAT,
    ),
    _actuator(
        "encoder_offset",
        "rad",
        limits=_ANY,
        search=lambda s: (-0.2 * s.angle, 0.2 * s.angle),
        group=SENSING,
        exports=_WITH_ACTUATORS,
    ),
    _actuator("effort_scale", "", 1, _POSITIVE, scatter=0.1, group=SENSING, exports=()),
    _time_constant("effort_delay", group=SENSING, exports=()),
    _gain("kp_scale", "", 1, search=_gain_bounds, start=lambda s, _: s.gain_guess or 1.0),
    _gain("kd_scale", "", 1, search=_gain_bounds, start=lambda s, _: s.gain_guess or 1.0),
    _gain("kp_step", "N·m/rad", search=lambda s: (0, max(s.kp / 2, 1e-6)), stages=("gain_steps",)),
    _gain(
        "kd_step", "N·m·s/rad", search=lambda s: (0, max(s.kd / 2, 1e-6)), stages=("gain_steps",)
    ),
    _gain("strength", "", 1),
    _firmware(
        "integral_gain",
        "N·m/(rad·s)",
        search=lambda s: (0, 20 * s.kp),
        scatter=0.1,
        exports=_WITH_ACTUATORS,
    ),
    _actuator(
        "integral_limit",
        "N·m",
        INF,
        search=lambda s: (0.01 * s.torque, 2 * s.peak_torque),
        trial=lambda s: min(s.value, 0.5 * s.torque),
        exports=_WITH_ACTUATORS,
    ),
    _actuator("integral_preload", search=(0.0, 1.5), exports=_WITH_ACTUATORS),
    _actuator(
        "gravity_compensation",
        search=(0.0, 1.5),
        stages=("firmware", "gravity"),
        exports=_WITH_ACTUATORS,
    ),
    _firmware("deadband", "rad", search=lambda s: (0, 0.1 * s.angle)),
    _firmware(
        "control_period",
        "s",
        limits=_SECONDS,
        search=(0.0, 0.05),
        trial=lambda s: s.value or 0.005,
        difference=5,  # The ticks fall elsewhere at each period, which roughens the loss.
        group=LATENCY,
    ),
    _actuator(
        "stall_torque",
        "N·m",
        INF,
        _POSITIVE,
        search=lambda s: (0.1 * s.peak_torque, 20 * s.peak_torque),
        trial=lambda s: min(s.value, 1.5 * s.peak_torque),
        stages=("speed_limit",),
    ),
    _actuator(
        "no_load_speed",
        "rad/s",
        INF,
        _POSITIVE,
        search=_speed_bounds,
        trial=lambda s: min(s.value, 1.5 * s.peak_speed),
        stages=("speed_limit",),
    ),
    _actuator(
        "target_rate_limit",
        "rad/s",
        INF,
        _POSITIVE,
        search=_speed_bounds,
        trial=lambda s: min(s.value, 1.2 * s.peak_speed),
        stages=("target_shaping",),
    ),
    # A short filter is just a delay, so it is tried at a length where the two differ.
    _time_constant(
        "target_filter",
        trial=lambda s: s.value or 0.02,
        stages=("target_shaping",),
        exports=_WITH_ACTUATORS,
    ),
    _actuator(
        "target_lead",
        "s",
        limits=_SECONDS,
        search=lambda s: (0, min(max(2 * s.lag, 0.05), 0.5)),
        stages=("target_shaping",),
    ),
    _time_constant("velocity_filter", group=SENSING, stages=("velocity_filter",)),
    _time_constant("sensor_delay", group=LATENCY, stages=("sensor_delay",)),
    _actuator(
        "backlash",
        "rad",
        search=lambda s: (0, 0.1 * s.angle),
        start=lambda _, bounds: 0.05 * bounds[1],
        trial=lambda s: s.value or 0.015 * s.angle,
        stages=("transmission",),
    ),
    _actuator(
        "series_stiffness",
        "N·m/rad",
        INF,
        _POSITIVE,
        # From a spring that gives by the whole motion to one that gives by 1% of it.
        search=lambda s: (s.peak_torque / s.travel, 100 * (s.peak_torque / s.travel)),
        start=_geometric_middle,
        stages=("transmission",),
    ),
    _actuator("series_damping", "N·m·s/rad", search=_damping_bounds),
    _actuator("output_encoder", limits=_FRACTION, search=(0.0, 1.0), group=SENSING),
    _motor(
        "armature",
        "kg·m²",
        from_model=lambda motor: motor.armature,
        search=_armature_bounds,
        group=INERTIA,
    ),
    _motor("damping", "N·m·s/rad", from_model=lambda motor: motor.damping, search=_damping_bounds),
    _motor("friction", "N·m", from_model=lambda motor: motor.friction, search=_friction_bounds),
    _link(
        "mass",
        "kg",
        from_model=lambda link: link.inertial.mass,
        # A link with no mass is a bare frame that may carry a payload.
        search=_mass_bounds,
        scatter=0.03,
    ),
    *(
        _link(
            name,
            "m",
            limits=_ANY,
            from_model=partial(_center, axis),
            search=lambda s: (s.value - s.link_size, s.value + s.link_size),
        )
        for axis, name in enumerate(CENTER)
    ),
    _link("inertia_scale", "", 1, _POSITIVE, search=partial(_inertia_bounds, 10), scatter=0.03),
    *(_link(name, "", 1, _POSITIVE, search=partial(_within_factor, 3)) for name in STRETCH),
    *(_link(name, limits=_ANY, search=(-1.0, 1.0)) for name in SHEAR),
    *map(_payload, PAYLOAD_PLACE),
    *(_payload(name, start=lambda s, _: s.reach / 40) for name in PAYLOAD_SIZE[:3]),
    *map(_payload, PAYLOAD_SIZE[3:]),
    _CONTACT_FRICTION,
    *_CONTACT_SPRING,
    _contact("restitution", limits=_FRACTION, search=(0.0, 0.95), exports=_WITH_ACTUATORS),
    _contact(
        "edge_radius", "m", search=lambda s: (0, s.link_size / 2), start=lambda _, b: 0.1 * b[1]
    ),
    # While a pair's friction or stiffness is infinite, it has that of all other contacts.
    replace(
        _CONTACT_FRICTION,
        exports=_IN_MUJOCO,
        owner="pair",
        default=INF,
        from_model=None,
        start=lambda s, _: s.value,
    ),
    *(replace(kind, owner="pair") for kind in _CONTACT_SPRING),
    # MuJoCo's own pyramidal cone and impratio of 1 let a loaded foot creep.
    _mujoco("mujoco.elliptic_cone", "", 1, _FRACTION),
    _mujoco("mujoco.impratio", "", 100, (1e-3, INF)),
    _mujoco("mujoco.noslip_iterations", "", 0, (0, 1000), exports=("mjcf",)),
    # These five can undo what makes MuJoCo agree with the other engines.
    _mujoco("mujoco.solver_iterations", "", 100, (1, 100_000)),
    _mujoco("mujoco.line_search_iterations", "", 50, (1, 100_000)),
    _mujoco("mujoco.implicit_damping", "", 1, _FRACTION),
    _mujoco("mujoco.hard_contact", "", 1, _FRACTION),
    _mujoco(
        "mujoco.sticking_friction",
        "",
        1,
        _FRACTION,
        search=_FRACTION,
        trial=lambda _: 0.0,
        group=FRICTION,
    ),
    # PyBullet's own are 0.04, 1, 50 and 1e-7. Heavy rotors on light links need the iterations.
    _pybullet("pybullet.link_damping", "1/s"),
    _pybullet("pybullet.inertia_from_shapes", "", 0, _FRACTION),
    _pybullet("pybullet.solver_iterations", "", 2000, (1, 100_000)),
    _pybullet("pybullet.solver_tolerance", "m²/s²", 1e-8),
)
KINDS = {kind.key: kind for kind in _ROWS}
MOTOR_KINDS = tuple(key for key, kind in KINDS.items() if kind.owner == "motor")
PAIR_KINDS = tuple(key for key, kind in KINDS.items() if kind.owner == "pair")
# Those that change how a torque which is sent to a joint arrives there.
BEFORE_THE_TORQUE = (
    *("delay", "control_period", "gravity_compensation"),
    *("torque_limit", "stall_torque", "no_load_speed"),
)


def kinds_with(motor: MotorModel) -> dict[str, Kind]:
    """`KINDS` with the motor model's own parameters, which follow the actuator's."""
    kinds = {key: kind for key, kind in KINDS.items() if kind.is_per_joint}
    for name, parameter in motor.parameters.items():
        if name in KINDS or not name.isidentifier():
            raise InputError(
                f"motor model {motor.name}", f"cannot call a parameter {name!r}", "Rename it"
            )
        default = math.nan if parameter.default is None else parameter.default
        is_positive = parameter.bounds[0] > 0 if parameter.bounds else not default <= 0
        search = _USUAL_SEARCH if parameter.bounds is None else parameter.bounds
        limits = _POSITIVE if is_positive else _ANY
        kinds[name] = _actuator(name, parameter.unit, default, limits, search=search)
    return kinds | KINDS


def joint_kinds(motor: MotorModel) -> list[str]:
    """The kinds that have one parameter for each joint."""
    return [*(key for key, kind in KINDS.items() if kind.is_per_joint), *motor.parameters]


def kinds_of_stage(stage: str) -> list[str]:
    return [key for key, kind in KINDS.items() if stage in kind.stages]
