"""A Robot: a mechanism, how it is held, and how its logs are read. See docs/reference/robot.md."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.names import listing, select
from gapmeter.core.settings import Section, read_settings
from gapmeter.core.spelling import option
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.mapping_file import parse_mapping
from gapmeter.recordings.recording import Condition, Recording, split_channel
from gapmeter.recordings.transmissions import Transmission, parse_transmissions
from gapmeter.simulators.actuators.motors import MOTORS, PD, MotorModel
from gapmeter.simulators.loading.contact_pairs import parse_contact_pairs
from gapmeter.simulators.loading.load import load_mechanism
from gapmeter.simulators.loading.locks import Locks, parse_locks
from gapmeter.simulators.loading.repairs import Repairs, parse_repairs
from gapmeter.simulators.loading.scene import FLOOR, MODEL, NOTHING, Setup
from gapmeter.simulators.model.mechanism import Joint, Locked, Mechanism, Motor
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

BASES = ("fixed", "free")
# The condition of a run in which the robot hung.
HUNG = "hung"
BODY_PARTS = ("position", "rotation")
_ANSWERS = {"true": True, "yes": True, "false": False, "no": False, "": False}
_LIMITS = ("low", "high", "speed", "acceleration", "torque")
_KEYS = (
    *("transmission", "lock", "follow", "contact_pairs", "hung", "hook"),
    *("model", "base", "scene", "start", "start_lag", "gravity", "gains", "weights"),
    *("log", "motor", "parameters", "conditions", "mend", "limits", "driver", "like_joints"),
)


@dataclass(frozen=True)
class ConditionRule:
    """A run's condition, such as its load, sets a parameter to condition × scale + offset."""

    condition: str
    parameter: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Robot:
    """What `load_robot` returns.

    Attributes:
        layout: The mechanism, the motor model and all their parameters.
        base: "fixed", "free", or None to follow the model file.
        kp: Stiffness by joint name, for logs that hold none. Likewise `kd`.
        weights: Each joint's factor in the norm. Empty keeps radians and metres apart.
            Those of `<body>.position` and `.rotation` weigh a floating body in a fit.
        starts_at_impact: Whether a thrown body is replayed from just before it can first touch.
            Its velocity is then that of `start_lag` rows earlier.
        limits: For recording: "low", "high", "speed", "acceleration" and "torque", by joint name.
        driver: The settings of whatever driver records it.
        servos: By joint and "kp" or "kd": the gains that a fit took for the model's own servo.
        like_joints: Groups of joints whose values a fit pools, if robot.toml states any.
        known: The values in use that no fit found.
        following: The joints that a replay moves along the log.
        hung: Globs of the runs in which a robot with a free base hung.
        hook: Where a rope held it, in the base's frame, or empty if it was held rigidly.
    """

    source: str
    layout: ParameterLayout
    base: str | None = None
    mapping: LogMapping = field(default_factory=LogMapping)
    kp: Mapping[str, float] = field(default_factory=dict)
    kd: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    conditions: tuple[ConditionRule, ...] = ()
    repairs: Repairs = field(default_factory=Repairs)
    starts_at_impact: bool = False
    start_lag: float = 0.0
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    driver: Mapping[str, Any] = field(default_factory=dict)
    servos: Mapping[tuple[str, str], float] = field(default_factory=dict)
    known: Parameters = field(default_factory=Parameters)
    like_joints: tuple[tuple[int, ...], ...] | None = None
    locks: Locks = field(default_factory=Locks, metadata={"json": False})
    following: tuple[str, ...] = field(default=(), metadata={"json": False})
    hung: tuple[str, ...] = field(default=(), metadata={"json": False})
    hook: tuple[float, ...] = field(default=(), metadata={"json": False})

    @property
    def mechanism(self) -> Mechanism:
        return self.layout.mechanism

    @property
    def holds_its_base(self) -> bool:
        """In every run, as stated or because the model has nothing that could float."""
        can_float = self.mechanism.free_links or not self.mechanism.joints
        return self.base == "fixed" or (self.base is None and not can_float)

    def servo_gain(self, joint: Joint, gain: str) -> float | None:
        """The "kp" or "kd" of the model's own position servo. Its kd is 0 if the file has none."""
        if self.layout.motor != PD:  # Other motors' gains are not in SI.
            return None
        own: float | None = getattr(joint.drive, gain)
        return self.servos.get((joint.name, gain), 0.0 if joint.drive.kp and not own else own)

    def conditioned_values(
        self, conditions: Mapping[str, Condition], where: str
    ) -> dict[int, float]:
        """The values that a run's conditions set, by their place in the parameter vector."""
        by_folded = {name.casefold(): value for name, value in conditions.items()}
        values = {}
        for rule in self.conditions:
            stated = by_folded.get(rule.condition.casefold())
            if stated is None or isinstance(stated, str):
                raise InputError(
                    where,
                    f"has no number for its condition {rule.condition!r}, which sets "
                    f"{rule.parameter}",
                    "Add it to the log, or take it out of [conditions] in robot.toml",
                )
            for index in self.layout.matching(rule.parameter, where):
                values[index] = stated * rule.scale + rule.offset
                self.layout.check(index, values[index], f"{where}, condition {rule.condition}")
        return values

    def with_base(self, base: str | None) -> "Robot":
        _check_base(base)
        if base is None or (base == "free") == ("base" in self.mechanism.bodies):
            return replace(self, base=base or self.base)
        return self._reloaded(base)

    def _reloaded(self, base: str, swings: bool = False) -> "Robot":
        robot = read_robot(Path(self.source), self.layout.motor, base, self.repairs, swings=swings)
        return replace(robot, kp=self.kp, kd=self.kd, servos=self.servos, known=self.known)

    def is_hung(self, run: Recording) -> bool:
        """Whether a run's condition or its name says that the base was held clear of the ground."""
        stated = {name.casefold(): own for name, own in run.conditions.items()}.get(HUNG, False)
        stated = _ANSWERS.get(str(stated).casefold(), stated)
        if isinstance(stated, str):
            problem = f"its condition {HUNG!r} is {stated!r}"
            raise InputError(run.file or run.name, problem, "Give true or false, or 1 or 0")
        return bool(stated) or any(select(pattern, [run.name]) for pattern in self.hung)

    def for_runs(self, recordings: Sequence[Recording]) -> "Robot":
        """Decide an unstated base: a free joint floats if the runs on the ground record it.

        A held base that swings from a hook is a floating body too, which a replay carries.
        """
        walks = [run for run in recordings if not self.is_hung(run)]
        if self.base is None and recordings and not walks:
            return self.with_base("fixed").for_runs(recordings)
        if self.base is None and len(walks) < len(recordings) and self.holds_its_base:
            raise InputError(
                self.source,
                f"some runs hung, and nothing says how the base was in {walks[0].name}",
                f"If it stood on the ground there, pass {option('base', 'free')}; if it was held, "
                f"{option('base', 'fixed')}",
            )
        if self.hook and "base" not in self.mechanism.bodies and self.holds_its_base:
            root = self.mechanism.links[self.mechanism.roots[-1]].name
            owners = {split_channel(name)[0] for run in recordings for name in run.channels}
            if owners & {"base", root, *self.mechanism.free_links}:
                return self._reloaded("fixed", swings=True)
        free_links = self.mechanism.free_links
        is_free = self.base is None and bool(free_links or not self.mechanism.joints)
        if is_free and all(any(n.startswith("base.") for n in run.channels) for run in walks):
            return self.with_base("free")
        if is_free and free_links and len(free_links) > len(self.mechanism.bodies):
            raise InputError(
                self.source,
                f"link {free_links[0]} has a free joint, and the log does not record it",
                f"If it was held (hung, clamped or bolted), pass {option('base', 'fixed')} or put "
                'base = "fixed" in robot.toml; if it stood on the ground, pass '
                f"{option('base', 'free')}",
            )
        if not (self.mechanism.joints or self.mechanism.bodies):
            raise InputError(
                self.source, "has no hinge or slider", f"Add one, or pass {option('base', 'free')}"
            )
        return self


def read_robot(
    path: Path,
    motor: MotorModel | None = None,
    base: str | None = None,
    repairs: Repairs | None = None,
    locks: Locks | None = None,
    swings: bool = False,
) -> Robot:
    """Read a robot.toml, which the other arguments override, or a bare model with `repairs`.

    A held base that `swings` floats, and touches nothing.
    """
    _check_base(base)
    if path.suffix.lower() != ".toml":
        mechanism = load_mechanism(path, repairs, Setup(base == "free"))
        return Robot(
            str(path), ParameterLayout(mechanism, motor or PD), base, repairs=repairs or Repairs()
        )
    file = read_settings(path).allowing(*_KEYS)
    stated_base = file.choice("base", BASES) if "base" in file else None
    repairs, base = parse_repairs(file.section("mend")), base or stated_base
    # A scene that was written for a free base would catch the feet of a robot hung over it.
    scene = (
        _scene(file, path) if "scene" in file and (base, stated_base) != ("fixed", "free") else None
    )
    setup = Setup(base == "free" or swings, NOTHING if swings else scene, parse_contact_pairs(file))
    locks = locks or parse_locks(file)
    mechanism = load_mechanism(
        _file(file, "model", path), repairs, setup, partial(_motors, file), locks
    )
    mechanism = replace(mechanism, gravity=file.numbers("gravity", 3, mechanism.gravity))
    # The file may go on naming a joint that it locks.
    joints, locked = mechanism.joint_names, mechanism.locked.positions
    transmissions = parse_transmissions(file, (*joints, *locked))
    gains = file.section("gains").allowing("kp", "kd")
    stated = file.section("parameters").flattened()
    values = {
        f"actuator.{joint}.torque_limit": limit
        for joint, limit in _of_motors(transmissions, "torque_limit", joints).items()
    } | {key: stated.number(key, finite=False) for key in stated.entries}
    layout = ParameterLayout(
        mechanism,
        motor or (MOTORS[file.choice("motor", MOTORS)] if "motor" in file else PD),
        Parameters(values, None, str(path)),
    )
    parts = [f"{body}.{part}" for body in {"base", *mechanism.bodies} for part in BODY_PARTS]
    limits = file.section("limits").allowing(*_LIMITS)
    return Robot(
        limits={
            kind: _by_name(limits, kind, joints, locked, is_signed=kind in ("low", "high"))
            for kind in _LIMITS
        },
        driver=dict(file.section("driver").entries),
        like_joints=_like_joints(file, joints, locked),
        locks=locks,
        following=_following(file, joints, locked),
        hung=file.texts("hung"),
        hook=file.numbers("hook", 3, ()) if "hook" in file else (),
        source=str(path),
        layout=layout,
        conditions=_parse_conditions(file.section("conditions"), layout),
        repairs=repairs,
        base=base,
        start_lag=file.number("start_lag", 0.0),
        mapping=parse_mapping(file.section("log"), (*joints, *locked), transmissions),
        kp=_by_name(gains, "kp", joints, locked) | _of_motors(transmissions, "kp", joints),
        kd=_by_name(gains, "kd", joints, locked) | _of_motors(transmissions, "kd", joints),
        weights=_by_name(file, "weights", [*joints, *parts], locked),
        starts_at_impact="start" in file
        and file.choice("start", ("first row", "impact")) == "impact",
    )


def _motors(file: Section, joints: Sequence[str], locked: Locked) -> tuple[Motor, ...]:
    """Without those in the slots of locked joints."""
    motors, names = [], [*joints, *locked.positions]
    for item in parse_transmissions(file, names):
        slots = [names.index(joint) for joint in item.joints]
        rows = np.array(item.ratios) @ np.eye(len(names), len(joints))[slots]
        for name, slot, row in zip(item.motors, slots, rows, strict=True):
            if slot < len(joints):
                motors.append(Motor(name, slot, row, item.controls_motors))
            elif item.controls_motors and row.any():
                others = listing(joints[joint] for joint in np.flatnonzero(row).tolist())
                raise file.error(
                    "lock",
                    f"{names[slot]} is locked, but its motor drives {others} too",
                    'Lock them all, or give control = "joint" in their [[transmission]]',
                )
    return tuple(sorted(motors, key=lambda motor: motor.joint))


def _of_motors(
    transmissions: Sequence[Transmission], key: str, joints: Sequence[str]
) -> dict[str, float]:
    stated = (pair for item in transmissions for pair in item.at_joints(key).items())
    return {joint: value for joint, value in stated if joint in joints}


def _following(file: Section, joints: Sequence[str], locked: Collection[str]) -> tuple[str, ...]:
    chosen: set[str] = set()
    for pattern in file.texts("follow"):
        if not (names := select(pattern, joints)):
            if select(pattern, locked):
                raise file.error(
                    "follow", f"{pattern!r} is locked", "Lock a joint, or let it follow"
                )
            raise file.error("follow", f"{pattern!r} matches no joint", suggest(pattern, joints))
        chosen.update(names)
    return tuple(name for name in joints if name in chosen)


def _like_joints(
    file: Section, joints: Sequence[str], locked: Collection[str]
) -> tuple[tuple[int, ...], ...] | None:
    """Each entry of the table names one group, by a glob or a list of them."""
    if "like_joints" not in file:
        return None
    table, group_of = file.section("like_joints"), dict[str, str]()
    for group in table.entries:
        for pattern in table.texts(group):
            if not (names := select(pattern, [*joints, *locked])):
                raise table.error(group, f"{pattern!r} matches no joint", suggest(pattern, joints))
            for name in names:
                if group_of.setdefault(name, group) != group:
                    problem = f"{name} is also in the group {group_of[name]}"
                    raise table.error(group, problem, "Put each joint in one group at most")
    return tuple(
        tuple(place for place, name in enumerate(joints) if group_of.get(name) == group)
        for group in table.entries
    )


def _check_base(base: str | None) -> None:
    if base is not None and base not in BASES:
        raise InputError(option("base"), f"{base!r} is not known", suggest(base, BASES))


def _file(file: Section, key: str, path: Path) -> Path:
    named = path.parent / Path(file.text(key).replace("\\", "/")).expanduser()
    if not named.is_file():
        raise file.error(key, f"there is no file {named}", "Give its path from this file")
    return named


def _scene(file: Section, path: Path) -> str | Path:
    if Path(file.text("scene")).suffix:
        return _file(file, "scene", path)
    return file.choice("scene", (FLOOR, MODEL, NOTHING))


def read_bare_mapping(path: Path) -> LogMapping | None:
    """The mapping of a robot.toml that names no model, which is enough to read logs."""
    if path.suffix.lower() != ".toml":
        return None
    file = read_settings(path).allowing(*_KEYS)
    if "model" in file:
        return None
    return parse_mapping(file.section("log"), None, parse_transmissions(file))


def _by_name(
    parent: Section,
    key: str,
    known: Sequence[str],
    locked: Collection[str],
    is_signed: bool = False,
) -> dict[str, float]:
    """Read one number for all joints, or a table of globs in which later ones win."""
    if key not in parent:
        return {}
    if isinstance(parent.entries[key], dict):
        table = parent.section(key).flattened()
        by_glob = {pattern: table.number(pattern) for pattern in table.entries}
    else:
        by_glob = {"*": parent.number(key)}
    values: dict[str, float] = {}
    for pattern, value in by_glob.items():
        names = select(pattern, [*known, *locked])
        if not names:
            cure = suggest(pattern, known)
            raise parent.error(key, f"{pattern!r} matches no joint", cure)
        if value < 0 and not is_signed:
            raise parent.error(key, f"{value} is negative", "Give zero or more")
        values |= {name: value for name in names if name not in locked}
    return values


def _parse_conditions(section: Section, layout: ParameterLayout) -> tuple[ConditionRule, ...]:
    rules = []
    for name, value in section.entries.items():
        if isinstance(value, dict):
            entry = section.section(name).allowing("parameter", "scale", "offset")
            scale, offset = entry.number("scale", 1.0), entry.number("offset", 0.0)
            rules.append(ConditionRule(name, entry.text("parameter"), scale, offset))
        else:
            rules.append(ConditionRule(name, section.text(name)))
        layout.matching(rules[-1].parameter, f"{section.source}, {section.name}.{name}")
    return tuple(rules)
