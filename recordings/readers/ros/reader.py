"""Reads ROS 1 bags, ROS 2 bags and MCAP files, one table a topic, with no ROS install."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.extras import require
from gapmeter.core.names import listing
from gapmeter.core.spelling import command
from gapmeter.recordings.readers.limits import Budget
from gapmeter.recordings.readers.ros.clock import HEADER, RECEIVED, Clock, Stamps, choose_clocks
from gapmeter.recordings.readers.ros.defaults import TIME_FROM_START, default_channels, role_of
from gapmeter.recordings.readers.ros.files import METADATA, METADATA_KEY, stream_bag
from gapmeter.recordings.readers.ros.layout import ColumnKey
from gapmeter.recordings.readers.ros.storage import Connection, Sink
from gapmeter.recordings.readers.ros.topic import HEADER_KEY, Topic
from gapmeter.recordings.readers.ros.types import UndecodableError, message_type, short_name
from gapmeter.recordings.readers.table import Request, Table, without_index

# Sensor frames, maps, drawings and logs, by the type's name within its package.
_BULK_TYPES = frozenset(
    {
        *("Image", "CompressedImage", "CompressedVideo", "DisparityImage", "CameraInfo"),
        *("PointCloud", "PointCloud2", "LaserScan", "MultiEchoLaserScan", "AudioData"),
        *("OccupancyGrid", "GridMap", "Octomap", "Path", "PlanningScene", "Marker", "MarkerArray"),
        *("Log", "DiagnosticArray", "ParameterEvent"),
    }
)


def is_ros2_bag(folder: Path) -> bool:
    metadata = folder / METADATA
    try:
        if not metadata.is_file():
            return False
        with metadata.open("rb") as file:
            if METADATA_KEY.encode() in file.read(4096):
                return True
        # A recorder that is killed leaves its metadata empty.
        return any({".db3", ".mcap"} & set(entry.suffixes) for entry in folder.iterdir())
    except OSError:
        return False


def read_ros(path: Path, request: Request) -> list[Table]:
    require("rosbags.typesys", "ros", path)
    bag = _Bag(path, request)
    stream_bag(path, bag.subscribe, request.progress)
    tables = bag.tables()
    request.progress(1.0)
    return tables


class _Bag:
    """Chooses the topics to decode as they appear, and makes tables of them at the end."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        self.request = request
        self.topics: dict[str, Topic] = {}
        self.passed_over: dict[str, str] = {}
        self.faults: dict[str, UndecodableError] = {}
        self.budget = Budget(path, cure="Split it, or keep only the joints' topics")

    def subscribe(self, connection: Connection) -> Sink | None:
        name, type_name = connection.topic, short_name(connection.type_name)
        if type_name.rpartition("/")[2] in _BULK_TYPES:
            self.passed_over[name] = type_name
            return None
        try:
            message = message_type(type_name, connection.encoding, connection.definition)
        except UndecodableError as fault:
            self.faults[name] = fault
            return None
        role = role_of(name, message)
        if not (role or self.request.everything or self._is_named(name)):
            self.passed_over[name] = type_name
            return None

        def keeps(key: ColumnKey) -> bool:
            has_role = role and key.owner and key.field in role.quantities
            return bool(has_role) or key in TIME_FROM_START or self.request.wants(key.column(name))

        topic = self.topics.setdefault(name, Topic(name, message, keeps, self.budget))
        if topic.message != message:
            problem = f"carries two different types, {topic.message.name} and {message.name}"
            topic.give_up(UndecodableError(problem, "Record each on a topic of its own"))
        topic.expected_rows += connection.count
        return topic.add

    def tables(self) -> list[Table]:
        for topic in self.topics.values():
            topic.flush()
            if topic.fault:
                self.faults[topic.name] = topic.fault
        for name, fault in self.faults.items():
            if self._is_named(name):
                raise InputError(self.path, f"{name} {fault.problem}", fault.cure)
        topics = [
            topic
            for name, topic in sorted(self.topics.items())
            if name not in self.faults and len(topic.received())
        ]
        channels, notes, findings = default_channels(topics, self.request.named)
        tables = {topic.name: self._table(topic, channels.get(topic.name, {})) for topic in topics}
        for topic in topics:
            if not tables[topic.name].columns:
                self.passed_over[topic.name] = topic.message.name
                del tables[topic.name]
        skipped = [f"{name} ({kind})" for name, kind in sorted(self.passed_over.items())]
        if not tables:
            raise self._nothing_to_read(notes, skipped)

        stamps = {name: _stamps(self.topics[name]) for name in tables}
        clocks, clock_note = choose_clocks(stamps, _reference_candidates(tables))
        first, *others = (_timed(tables[name], name, stamps[name], clocks[name]) for name in tables)
        notes += [clock_note, *self._fault_notes()]
        first = replace(first, notes=tuple(notes), findings=tuple(findings))
        return [replace(first, skipped=(*first.skipped, *skipped)), *others]

    def _table(self, topic: Topic, channels: dict[str, str]) -> Table:
        mapped = {without_index(column) for column in channels}
        columns, unused = {}, list(topic.unused)
        for key, values in topic.columns().items():
            if key == HEADER_KEY:
                continue
            column = key.column(topic.name)
            if column in mapped or self.request.wants(column):
                columns[column] = values
            else:
                unused.append(key)
        brief = [ColumnKey(key.owner and "*", key.field).column(topic.name) for key in unused]
        brief += [f"{topic.name}/{field}" for field in sorted(topic.left_out)]
        return Table(self.path, columns, channels=channels, skipped=tuple(dict.fromkeys(brief)))

    def _is_named(self, topic: str) -> bool:
        return any(column.startswith(f"{topic.casefold()}/") for column in self.request.named)

    def _fault_notes(self) -> list[str]:
        notes = [f"left out {name}, which {fault.problem}" for name, fault in self.faults.items()]
        if len(notes) <= 4:
            return notes
        return [*notes[:3], f"also could not decode {listing(list(self.faults)[3:], 8)}"]

    def _nothing_to_read(self, notes: list[str], skipped: list[str]) -> InputError:
        if self.faults and not notes:
            name, fault = next(iter(self.faults.items()))
            others = listing([*list(self.faults)[1:], *skipped], 8)
            besides = f"; its other topics are {others}" if others else ""
            return InputError(self.path, f"{name} {fault.problem}{besides}", fault.cure)
        if not skipped:
            return InputError(self.path, "holds no messages", "Record it again")
        found = "; ".join([f"found {listing(skipped, 8)}", *notes])
        return InputError(
            self.path,
            f"no topic is known to hold joint states or commands ({found})",
            f"Map its columns under [log] in robot.toml; {command('init')} drafts that",
        )


def _stamps(topic: Topic) -> Stamps:
    header = topic.columns().get(HEADER_KEY)
    if header is not None:
        header[~(np.isfinite(header) & (header > 0))] = np.nan
    return Stamps(topic.received(), header)


def _reference_candidates(tables: dict[str, Table]) -> list[str]:
    """Measured positions are what is scored, so their stamps come first. Then the longest topic."""

    def rank(name: str) -> tuple[bool, int]:
        table = tables[name]
        measures = any(channel.endswith(".position") for channel in table.channels.values())
        return measures, len(next(iter(table.columns.values())))

    measured = [name for name in tables if rank(name)[0]]
    return sorted(measured or tables, key=rank, reverse=True)


def _timed(table: Table, topic: str, stamps: Stamps, clock: Clock) -> Table:
    times = {HEADER: stamps.header, RECEIVED: stamps.received, clock.column: clock.time}
    columns = {f"{topic}/{name}": time for name, time in times.items() if time is not None}
    return replace(table, columns={**columns, **table.columns}, clock=f"{topic}/{clock.column}")
