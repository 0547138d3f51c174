"""A Robot: a mechanism, how it is held, and how its logs are read. See docs/robots.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gapmeter.errors import InputError, suggest
from gapmeter.names import select
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.mapping_file import parse_mapping
from gapmeter.settings import Section, read_settings
from gapmeter.simulators.actuators.motors import MOTORS, PD, MotorModel
from gapmeter.simulators.conditions import ConditionRule, parse_conditions
from gapmeter.simulators.loading.load import load_mechanism
from gapmeter.simulators.loading.mends import Mends, parse_mends
from gapmeter.simulators.mechanism import Mechanism
from gapmeter.simulators.parameters import ParameterLayout, Parameters

BASES = ("fixed", "free")
_KEYS = (
    *("model", "base", "gravity", "gains", "weights"),
    *("log", "motor", "parameters", "conditions", "mend"),
)


@dataclass(frozen=True, eq=False)
class Robot:
    """What `load_robot` returns.

    Attributes:
        layout: The mechanism, the motor model and all their parameters.
        base: "fixed", "free", or None to follow the model file.
        kp: Stiffness by joint name, for logs that hold none. Likewise `kd`.
        weights: Each joint's factor in the norm. Empty keeps radians and metres apart.
    """

    source: str
    layout: ParameterLayout
    base: str | None = None
    mapping: LogMapping = field(default_factory=LogMapping)
    kp: Mapping[str, float] = field(default_factory=dict)
    kd: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    conditions: tuple[ConditionRule, ...] = ()
    mends: Mends = field(default_factory=Mends)

    @property
    def mechanism(self) -> Mechanism:
        return self.layout.mechanism

    def require_fixed_base(self) -> None:
        if self.base == "free":
            raise InputError(
                self.source,
                "replay with a free base is not supported",
                "If the base was held (hung, clamped or bolted), use --base fixed",
            )
        if self.base is None and self.mechanism.free_links:
            raise InputError(
                self.source,
                f"link {self.mechanism.free_links[0]} has a free joint, and only a held base "
                "can be replayed",
                'If it was held (hung, clamped or bolted), pass --base fixed or put base = "fixed" '
                "in robot.toml",
            )

    def with_base(self, base: str | None) -> "Robot":
        if base is not None and base not in BASES:
            raise InputError("--base", f"{base!r} is not known", suggest(base, BASES))
        return self if base is None else replace(self, base=base)


def read_robot(path: Path, motor: MotorModel | None = None) -> Robot:
    """From a robot.toml, or from a bare model file with defaults. `motor` overrides the file's."""
    if path.suffix.lower() != ".toml":
        return Robot(str(path), ParameterLayout(load_mechanism(path), motor or PD))
    file = read_settings(path).allowing(*_KEYS)
    model = path.parent / Path(file.text("model").replace("\\", "/")).expanduser()
    if not model.is_file():
        raise file.error("model", f"there is no file {model}", "Give its path from this file")
    mends = parse_mends(file.section("mend"))
    mechanism = load_mechanism(model, mends)
    mechanism = replace(mechanism, gravity=file.numbers("gravity", 3, mechanism.gravity))
    mapping = parse_mapping(file.section("log"), mechanism.joint_names)
    gains = file.section("gains").allowing("kp", "kd")
    stated = file.section("parameters").flattened()
    layout = ParameterLayout(
        mechanism,
        motor or (MOTORS[file.choice("motor", MOTORS)] if "motor" in file else PD),
        Parameters(
            {key: stated.number(key, finite=False) for key in stated.entries}, None, str(path)
        ),
    )
    return Robot(
        source=str(path),
        layout=layout,
        conditions=parse_conditions(file.section("conditions"), layout),
        mends=mends,
        base=file.choice("base", BASES) if "base" in file else None,
        mapping=mapping,
        kp=_by_joint(gains, "kp", mechanism),
        kd=_by_joint(gains, "kd", mechanism),
        weights=_by_joint(file, "weights", mechanism),
    )


def read_bare_mapping(path: Path) -> LogMapping | None:
    """The mapping of a robot.toml that names no model, which is enough to read logs."""
    if path.suffix.lower() != ".toml":
        return None
    file = read_settings(path).allowing(*_KEYS)
    return None if "model" in file else parse_mapping(file.section("log"))


def _by_joint(parent: Section, key: str, mechanism: Mechanism) -> dict[str, float]:
    """One number for all joints, or a table of globs in which later ones win."""
    if key not in parent:
        return {}
    if isinstance(parent.entries[key], dict):
        table = parent.section(key).flattened()
        by_glob = {pattern: table.number(pattern) for pattern in table.entries}
    else:
        by_glob = {"*": parent.number(key)}
    values: dict[str, float] = {}
    for pattern, value in by_glob.items():
        names = select(pattern, mechanism.joint_names)
        if not names:
            cure = suggest(pattern, mechanism.joint_names)
            raise parent.error(key, f"{pattern!r} matches no joint", cure)
        if value < 0:
            raise parent.error(key, f"{value} is negative", "Give zero or more")
        values |= dict.fromkeys(names, value)
    return values
