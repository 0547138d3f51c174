"""What a column's name says that it holds."""

import re
from dataclasses import dataclass

_KINDS = {
    "angle": "pos position positions q qpos angle angles theta",
    "speed": "vel velocity velocities speed dq qd qvel qdot omega",
    "torque": "tau torque torques trq effort efforts force moment moments",
    "current": "cur curr current currents amps iq",
    "kp": "kp stiffness",
    "kd": "kd damping",
    "enabled": "enable enabled",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_FEEDFORWARD = {"ff", "feedforward"}
COMMANDED = {
    *("target", "targets", "goal", "cmd", "command", "commands", "commanded", "des", "desired"),
    *("ref", "reference", "setpoint", "action", "actions", "con", "ctrl", "control", "plan"),
    *("tgt", "leader"),
    *_FEEDFORWARD,
}
MEASURED = {
    *("meas", "measured", "actual", "est", "present", "state", "states", "obs", "observation"),
    *("real", "feedback", "effort", "efforts"),
    *("msr", "follower"),
}
_DERIVED = {
    *("filt", "filtered", "error", "err", "noise", "min", "max", "avg", "mean", "fric"),
    *("acc", "accel", "temp", "temperature", "imu", "base", "limit", "raw", "x", "y", "z"),
    *("qdd", "ddq", "voltage", "tcp", "ext", "external", "wrench"),
}
_FILLERS = {"joint", "joints", "j", "dof", "motor", "motors", "robot", "field", "data", "main"}
_TIME = {"time", "t", "stamp", "stamps", "timestamp", "timestamps", "times", "seconds", "clock"}
UNIT_WORDS = {"deg": "deg", "rad": "rad", "rpm": "rpm", "mm": "mm"}
UNIT_WORDS |= {unit: unit for unit in ("s", "ms", "us", "ns")}
_KNOWN = _KIND_OF.keys() | COMMANDED | MEASURED | _FILLERS | UNIT_WORDS.keys()
_PARTS = _KNOWN - UNIT_WORDS.keys()


@dataclass(frozen=True)
class Reading:
    """What one name says.

    Attributes:
        quantity: A channel's quantity, a motor's "current", or "torque" if nothing says measured
            or commanded.
        rest: The words left over, which may name the joint.
        is_plain_torque: Commanded, but not called feed-forward, so perhaps a PD's own output.
    """

    quantity: str
    rest: tuple[str, ...]
    unit: str
    is_plain_torque: bool = False


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def name_words(name: str) -> tuple[str, ...]:
    """A joint's name without the words that any joint might have."""
    return tuple(word for word in words_of(name) if word not in _FILLERS)


def names_time(name: str) -> bool:
    return bool(_TIME.intersection(words_of(name)))


def spelled_out(words: list[str]) -> list[str]:
    """`jointpos` and `qdes` as two words each, and the `d` of `q_d` or `tau_J_d` as desired."""
    spelled: list[str] = []
    for word in words:
        if word == "d" and _KIND_OF.keys() & [own for own in spelled if own not in _FILLERS][-1:]:
            word = "desired"
        cuts = range(len(word)) if word not in _KNOWN else ()
        halves = ([word[:cut], word[cut:]] for cut in cuts)
        spelled += next((pair for pair in halves if _PARTS.issuperset(pair)), [word])
    return spelled


def read_words(words: list[str], side: str = "") -> Reading | None:
    """`side` is "commanded" or "measured" if the file's name says so."""
    found = set(words)
    kinds = {_KIND_OF[word] for word in found & _KIND_OF.keys()}
    is_commanded = bool(found & COMMANDED) or side == "commanded"
    is_measured = bool(found & MEASURED) or side == "measured"
    if len(kinds) > 1 or is_commanded:  # As in `current_position`, and `torque_from_current`.
        is_asked_for, kinds = kinds == {"current"}, kinds - {"current"}
        if is_asked_for:
            return None
    if "enabled" in kinds:
        kinds = {"enabled"}
    elif found & _FEEDFORWARD:
        kinds = {"torque"}
    elif not kinds and found & (COMMANDED | MEASURED):
        kinds = {"angle"}
    if len(kinds) != 1 or found & _DERIVED:
        return None
    kind = kinds.pop()
    quantity = {
        "angle": "target" if is_commanded else "position",
        "speed": "target_velocity" if is_commanded else "velocity",
        "torque": "feedforward" if is_commanded else "effort" if is_measured else "torque",
    }.get(kind, kind)
    unit = next((UNIT_WORDS[word] for word in words if word in UNIT_WORDS), "")
    is_plain = quantity == "feedforward" and not found & _FEEDFORWARD and not side
    return Reading(quantity, tuple(word for word in words if word not in _KNOWN), unit, is_plain)
