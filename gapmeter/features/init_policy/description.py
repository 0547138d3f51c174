"""What a trainer's files say of a policy, and its text as a policy.toml."""

from dataclasses import dataclass, field

from gapmeter.core.settings import FORMAT_VERSION, Section
from gapmeter.core.toml_document import Document, Value
from gapmeter.rollout.policy_file import UNKNOWN

GAINS_LEFT_OUT = (
    "kp and kd are those of robot.toml or of the model's servos, as the export has none for some "
    "joints. Add the gains of training here"
)


@dataclass
class Table:
    """Keys of policy.toml, and a guess to stand before some. One that is None is left out."""

    entries: dict[str, Value | None]
    guesses: dict[str, str] = field(default_factory=dict)


@dataclass
class Description:
    joints: list[str]
    head: Table
    observations: list[Table]
    action: Table


def unknown(name: str, why: str = "is no observation that gapmeter knows") -> Table:
    """A part that keeps the file from running until its user has described it."""
    guess = f"none could be made, as {name} {why}. The file is refused until you describe it here"
    return Table({"kind": UNKNOWN, "name": name}, {"kind": guess})


def observation(kind: str | None, name: str, stated: Section) -> Table:
    """From a term's settings as the managers of Isaac Lab and mjlab name them."""
    low, high = stated.numbers("clip", 2, ()) if "clip" in stated else (-0.0, 0.0)
    history = stated.number("history_length", 1)
    if kind is None:
        return unknown(name)
    if stated.entries.get("modifiers"):
        return unknown(name, f"is {kind} passed through modifiers")
    if low != -high:
        return unknown(name, f"is {kind} clipped to {low:g} to {high:g}, and not about zero")
    if history > 1 and not stated.flag("flatten_history_dim", True):
        return unknown(name, f"is {kind} with a history that is not flattened")
    entries = {"clip": high or None, "history": history if history > 1 else None}
    scale = number_or_list(stated, "scale", 1)
    return Table({"kind": kind, "scale": None if scale == 1 else scale, **entries})


def number_or_list(section: Section, key: str, default: float | None = None) -> float | list[float]:
    if isinstance(values := section.entries.get(key), list):
        return list(section.numbers(key, len(values), ()))
    return section.number(key, default)


def as_document(description: Description, network: str, sources: str) -> Document:
    document = Document()
    document.comment(f"Drafted by gapmeter init-policy from {sources}. Check each guess.")
    document.entry("format_version", FORMAT_VERSION)
    document.entry("network", network)
    head = description.head
    _write(document, Table({"joints": description.joints, **head.entries}, head.guesses))
    for table in description.observations:
        document.table("observation", is_listed=True)
        _write(document, table)
    document.table("action")
    _write(document, description.action)
    return document


def _write(document: Document, table: Table) -> None:
    for key, value in table.entries.items():
        if key in table.guesses:
            document.guess(table.guesses[key])
        if value is not None:
            document.entry(key, value)
