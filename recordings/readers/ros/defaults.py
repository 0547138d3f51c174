"""The default mapping from ROS columns to channels, with a note on each assumption."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.readers.ros.layout import ColumnKey
from gapmeter.recordings.readers.ros.topic import Topic
from gapmeter.recordings.readers.ros.types import CONTROLLER_STATE, NUMBER_CODES, MessageType
from gapmeter.recordings.readers.table import without_index
from gapmeter.recordings.recording import DRIVING, MEASURED, split_channel

_COMMAND_WORD = re.compile(
    r"command|cmd|target|desired|goal|setpoint|reference|(?<![a-z])(des|ref)(?![a-z])"
)
_MAP_IT = "map its columns under [log] in robot.toml"
_CHOOSE = "Map the commands' columns under [log] in robot.toml"
_RECORD_STATE = "Record the controller's state topic, which holds the targets that it followed"
# A waypoint that is due within this many seconds is as good as a plain target.
_AT_ONCE = 0.05
TIME_FROM_START = {
    ColumnKey("", "points.time_from_start.sec"): 1.0,
    ColumnKey("", "points.time_from_start.nanosec"): 1e-9,
}


class Role(NamedTuple):
    """What a topic is taken for. Of two fields for one quantity, the first with data is used."""

    quantities: Mapping[str, str]
    assumption: str = ""


def _point(field: str, quantities: tuple[str, ...]) -> dict[str, str]:
    parts = (f"{field}.{part}" for part in ("positions", "velocities", "effort"))
    return dict(zip(parts, quantities, strict=True))


_STATES = Role(dict(zip(MEASURED, MEASURED, strict=True)))
_COMMANDS = Role(dict(zip(MEASURED, DRIVING, strict=True)), "its name says that it holds commands")
CONTROLLER_FIELDS = (
    _point("reference", DRIVING)
    | _point("desired", DRIVING)
    | _point("feedback", MEASURED)
    | _point("actual", MEASURED)
)
_CONTROLLER = Role(CONTROLLER_FIELDS)
_WAYPOINTS = Role(_point("points", DRIVING), "each holds from its stamp")
_NAMED_COMMAND = Role({"cmd": "target"}, "right only if the motors were in position mode")


class _Claim(NamedTuple):
    topic: str
    role: Role
    field: str
    column: str
    joint: str
    quantity: str

    @property
    def channel(self) -> str:
        return f"{self.joint}.{self.quantity}"


def role_of(topic: str, message: MessageType) -> Role | None:
    if message.name == "sensor_msgs/JointState":
        return _COMMANDS if _COMMAND_WORD.search(topic.lower()) else _STATES
    if message.name == CONTROLLER_STATE:
        return _CONTROLLER
    if message.name == "trajectory_msgs/JointTrajectory":
        return _WAYPOINTS
    types = {field.name: field.type_name for field in message.structs[message.name]}
    if types.get("name") == "string" and types.get("cmd") in NUMBER_CODES:
        return _NAMED_COMMAND
    return None


def default_channels(
    topics: list[Topic], named: frozenset[str]
) -> tuple[dict[str, dict[str, str]], list[str], list[Finding]]:
    """Each topic's `Table.channels`, the notes that explain them, and what stops a replay.

    Nothing is assumed about the `named` columns, which the mapping explains.
    """
    claims: list[_Claim] = []
    warnings, findings = [], []
    for topic in topics:
        role = role_of(topic.name, topic.message)
        if role is _WAYPOINTS and "points" in topic.left_out:
            problem = f"{topic.name} holds trajectories of several points, which give no targets"
            warnings.append(problem)
            findings.append(Finding("command", (), problem, _RECORD_STATE, stops=True))
        elif role:
            claims += _claims(topic.name, role, topic.columns())
            if unnamed := [k.field for k in topic.unused | topic.columns() if _unnamed(k, role)]:
                warnings.append(
                    f"some or all messages on {topic.name} lack one distinct name for each value "
                    f"of {listing(unnamed)}, so those values have no default: {_MAP_IT}"
                )
                if role is not _STATES:
                    problem = f"the commands on {topic.name} do not name their joints"
                    findings.append(Finding("command", (), problem, _CHOOSE, stops=True))
    claims, preferences = _drop_indirect(claims)
    claims, conflicts = _drop_ties(claims)
    ties = []
    for sources, shared in conflicts.items():
        problem = f"{sources} compete for {listing(shared)}"
        ties.append(f"{problem}, so none of them is the default: {_MAP_IT}")
        if sent := [name for name in shared if split_channel(name)[1] in DRIVING]:
            findings.append(Finding("command", tuple(sent), problem, _CHOOSE, stops=True))
    findings += filter(None, (_gradual_waypoints(topic, claims) for topic in topics))
    channels: dict[str, dict[str, str]] = defaultdict(dict)
    for claim in claims:
        channels[claim.topic][claim.column] = claim.channel
    assumed = [claim for claim in claims if without_index(claim.column).casefold() not in named]
    return dict(channels), [*_assumptions(assumed), *preferences, *ties, *warnings], findings


def _gradual_waypoints(topic: Topic, claims: list[_Claim]) -> Finding | None:
    """The path to such a point is the controller's own choice, which the bag does not hold."""
    own = [claim for claim in claims if claim.topic == topic.name and claim.role is _WAYPOINTS]
    parts = [factor * topic.columns().get(key, 0.0) for key, factor in TIME_FROM_START.items()]
    if not own or not (seconds := float(np.nanmedian(parts[0] + parts[1]))) > _AT_ONCE:
        return None
    problem = f"{topic.name} allows {seconds:.3g} s to reach each point, by an unknown path"
    channels = tuple(claim.channel for claim in own)
    return Finding("command", channels, problem, _RECORD_STATE, stops=True)


def _unnamed(key: ColumnKey, role: Role) -> bool:
    return key.field in role.quantities and not key.owner


def _claims(topic: str, role: Role, columns: dict[ColumnKey, Floats]) -> Iterator[_Claim]:
    taken = set()
    for field, quantity in role.quantities.items():
        for key, values in columns.items():
            if key.field != field or not key.owner or (key.owner, quantity) in taken:
                continue
            taken.add((key.owner, quantity))
            column = key.column(topic)
            if values.ndim == 1:
                yield _Claim(topic, role, field, column, key.owner, quantity)
                continue
            for index in range(values.shape[1]):
                joint = f"{key.owner}_{index + 1}"
                yield _Claim(topic, role, field, f"{column}[{index}]", joint, quantity)


def _drop_indirect(claims: list[_Claim]) -> tuple[list[_Claim], list[str]]:
    """A controller only repeats the driver's state, and it is what turns waypoints into targets."""
    direct = {
        (claim.joint, claim.quantity in MEASURED): claim.topic
        for claim in claims
        if (claim.role is _STATES and claim.quantity == "position")
        or (claim.role is _CONTROLLER and claim.quantity == "target")
    }
    kept, notes = [], []
    for claim in claims:
        measured = claim.quantity in MEASURED
        winner = direct.get((claim.joint, measured))
        if winner and claim.role is (_CONTROLLER if measured else _WAYPOINTS):
            what = "measured state" if measured else "targets"
            notes.append(f"preferred {winner} to {claim.topic} for the {what}")
        else:
            kept.append(claim)
    return kept, list(dict.fromkeys(notes))


def _drop_ties(claims: list[_Claim]) -> tuple[list[_Claim], dict[str, list[str]]]:
    """With the channels that each set of topics competes for."""
    by_channel: dict[str, list[_Claim]] = defaultdict(list)
    for claim in claims:
        by_channel[claim.channel.casefold()].append(claim)
    ties: dict[str, list[str]] = defaultdict(list)
    for first, *others in by_channel.values():
        if others:
            topics = dict.fromkeys(claim.topic for claim in (first, *others))
            sources = " and ".join(topics) if len(topics) > 1 else f"columns of {first.topic}"
            ties[sources].append(first.channel)
    return [first for first, *others in by_channel.values() if not others], ties


def _assumptions(claims: list[_Claim]) -> Iterator[str]:
    by_topic: dict[str, list[_Claim]] = defaultdict(list)
    for claim in claims:
        by_topic[claim.topic].append(claim)
    for topic, own in by_topic.items():
        role = own[0].role
        if role is _STATES:
            taken = "the measured state"
        elif role is _NAMED_COMMAND:
            taken = f"position targets for {listing(claim.joint for claim in own)}"
        else:
            pairs = dict.fromkeys(f"{claim.quantity} ({claim.field})" for claim in own)
            taken = listing(pairs, 6)
        yield f"took {topic} as {taken}" + (f": {role.assumption}" if role.assumption else "")
