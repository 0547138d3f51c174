"""Bags are written by rosbags and by the mcap libraries, and read by gapmeter's own decoder."""

import json
import os
import random
import resource
import shutil
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
from mcap.writer import CompressionType, IndexType
from mcap.writer import Writer as McapWriter
from mcap_ros2.writer import Writer as McapRos2Writer
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import gapmeter
from gapmeter.core.errors import InputError
from gapmeter.recordings.readers import limits
from gapmeter.recordings.readers.ros.reader import is_ros2_bag, read_ros
from gapmeter.recordings.readers.table import Request

import rigs

EPOCH = 1_700_000_000
EVERYTHING = Request(everything=True)
JOINT_STATE = "sensor_msgs/msg/JointState"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"
SINGLE, GROUP, LOW_STATE = "arm/msg/Single", "arm/msg/Group", "dog/msg/LowState"
POINTS = ("reference", "feedback", "error", "output", "desired", "actual")
CUSTOM_TYPES = {
    SINGLE: "string name\nfloat32 cmd",
    GROUP: "string name\nfloat32[] cmd",
    CONTROLLER: "std_msgs/Header header\nstring[] joint_names\n"
    + "".join(f"trajectory_msgs/JointTrajectoryPoint {point}\n" for point in POINTS),
    "dog/msg/Motor": "uint8 mode\nfloat32 q\nfloat64 tau\nuint32[2] reserve",
    LOW_STATE: "uint8 level\nstring text\nfloat64[] spare\nint16[] feet\nMotor[3] motor_state\n"
    "bool on\nint64 tick\nuint8[] blob",
}
FORMATS = [
    *("ros1", "ros1-bz2", "ros1-lz4"),
    *("sqlite3", "sqlite3-file", "sqlite3-message"),
    *("mcap", "mcap-file", "mcap-message", "mcap-storage"),
]


def typestore(which):
    store = get_typestore(which)
    for name, text in CUSTOM_TYPES.items():
        store.register(get_types_from_msg(text, name))
    return store


ROS1, ROS2 = typestore(Stores.ROS1_NOETIC), typestore(Stores.ROS2_HUMBLE)


def build(store, node, given):
    """A field's value from plain Python, with whatever is not given zero or empty."""
    kind, detail = node
    if kind.name == "BASE":
        return given if given is not None else "" if detail[0] == "string" else 0
    if kind.name == "NAME":
        return message(store, detail, given or {})
    (inner, length), items = detail, given
    items = [build(store, inner, item) for item in ([None] * length if items is None else items)]
    is_numeric = inner[0].name == "BASE" and inner[1][0] != "string"
    return np.array(items, inner[1][0]) if is_numeric else items


def message(store, type_name, given):
    fields = store.fielddefs[type_name][1]
    return store.types[type_name](*(build(store, node, given.get(name)) for name, node in fields))


def header(seconds):
    whole, part = divmod(round(seconds * 1e6), 10**6)
    return {"header": {"stamp": {"sec": whole, "nanosec": part * 1000}}}


def write_bag(folder, rows, form="ros1", little_endian=True):
    """`rows` are (topic, type, receive time, fields)."""
    storage, _, compression = form.partition("-")
    if storage == "ros1":
        path, store = folder / "run.bag", ROS1
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 4096
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
    else:
        path, store = folder / "run", ROS2
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if compression:
            mode = rosbag2.CompressionMode[compression.upper()]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, type_name, received, fields in sorted(rows, key=lambda row: row[2]):
            if (topic, type_name) not in connections:
                connections[topic, type_name] = writer.add_connection(
                    topic, type_name, typestore=store
                )
            if isinstance(fields, bytes):
                data = fields
            elif store is ROS1:
                data = store.serialize_ros1(message(store, type_name, fields), type_name)
            else:
                built = message(store, type_name, fields)
                data = store.serialize_cdr(built, type_name, little_endian=little_endian)
            writer.write(connections[topic, type_name], round(received * 1e6) * 1000, data)
    return path


def write_mcap(folder, channels, **options):
    """`channels` are (topic, type, definition, encoding, serialised messages)."""
    path = folder / "run.mcap"
    with path.open("wb") as file:
        writer = McapWriter(file, **options)
        writer.start()
        for topic, type_name, definition, encoding, messages in channels:
            language = {"cdr": "ros2msg", "ros1": "ros1msg"}.get(encoding, "jsonschema")
            schema = writer.register_schema(type_name, language, definition.encode())
            channel = writer.register_channel(topic, encoding, schema)
            for row, data in enumerate(messages):
                writer.add_message(channel, EPOCH * 10**9 + row * 10**7, bytes(data), 0)
        writer.finish()
    return path


def states(topic="/joint_states", rows=20, stamp=lambda t: EPOCH + t, names=("hip", "knee")):
    """At 100 Hz, received 1 ms late. A position is its row's number, plus 100 for each joint."""
    return [
        (
            topic,
            JOINT_STATE,
            EPOCH + row / 100 + 0.001,
            header(stamp(row / 100))
            | {"name": names, "position": [row + 100 * joint for joint in range(len(names))]},
        )
        for row in range(rows)
    ]


def commands(rows=10):
    return [
        ("/single", SINGLE, EPOCH + row / 50 + 0.001, {"name": "hip", "cmd": row / 4})
        for row in range(rows)
    ]


def state_channel(encoding="cdr"):
    store = ROS1 if encoding == "ros1" else ROS2
    serialize = store.serialize_ros1 if encoding == "ros1" else store.serialize_cdr
    messages = [serialize(message(store, JOINT_STATE, row[3]), JOINT_STATE) for row in states()]
    definition, _ = store.generate_msgdef(JOINT_STATE, ros_version=1 if store is ROS1 else 2)
    return "/joint_states", JOINT_STATE, definition, encoding, messages


class Read:
    """All of a bag's tables as one."""

    def __init__(self, path, request=None):
        tables = read_ros(path, request or Request())
        self.columns = {name: table.read(name) for table in tables for name in table.columns}
        self.sources = {to: name for table in tables for name, to in table.channels.items()}
        self.clocks = {table.clock.rpartition("/")[0]: table.read(table.clock) for table in tables}
        self.clock_names = [table.clock for table in tables]
        self.notes = "\n".join(note for table in tables for note in table.notes)
        self.skipped = [name for table in tables for name in table.skipped]


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def assert_has_states(path):
    read = Read(path)
    assert_same(read.columns[read.sources["knee.position"]], 100 + np.arange(20))
    assert_same(read.clocks["/joint_states"], EPOCH + np.arange(20) / 100)
    return read


def listing_of(folder):
    return {entry: entry.stat().st_mtime_ns for entry in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("form", FORMATS)
def test_every_storage_gives_the_same_run(tmp_path, form):
    path = write_bag(tmp_path, states() + commands(), form)
    before = listing_of(tmp_path)
    assert is_ros2_bag(path) == (not form.startswith("ros1"))
    for source in [path, *path.glob("run*")]:
        assert_has_states(source)
    (run,) = gapmeter.load_runs(path)
    assert set(run.channels) == {"hip.position", "knee.position", "hip.target"}
    target, position = run.channels["hip.target"], run.channels["hip.position"]
    assert_same(target.values, np.arange(10) / 4)
    assert_same(target.time - position.time[0], np.arange(10) / 50 + 0.001)
    assert any("took /single as position targets" in note for note in run.notes)
    assert listing_of(tmp_path) == before


def test_the_import_command_reads_a_bag(tmp_path, command):
    write_bag(tmp_path, states() + commands(), "sqlite3")
    assert command("import", "run", "--out", "out").returncode == 0
    (run,) = gapmeter.load_runs(tmp_path / "out")
    assert_same(run.channels["knee.position"].values, 100 + np.arange(20))


def test_an_mcap_file_from_the_ros2_support_library(tmp_path):
    with McapRos2Writer(str(tmp_path / "run.mcap")) as writer:
        schema = writer.register_msgdef(JOINT_STATE, state_channel()[2])
        for topic, _, received, fields in states():
            whole = fields | {"name": list(fields["name"]), "velocity": [], "effort": [1.5, 2.5]}
            whole["position"] = [float(value) for value in whole["position"]]
            writer.write_message(topic, schema, whole, log_time=round(received * 1e9))
    assert_same(assert_has_states(tmp_path / "run.mcap").columns["/joint_states/knee.effort"], 2.5)


@pytest.mark.parametrize("encoding", ["cdr", "ros1"])
@pytest.mark.parametrize(
    "options",
    [
        {"compression": CompressionType.LZ4, "chunk_size": 300},
        {"use_chunking": False},
        {"repeat_schemas": False},
        {
            "index_types": IndexType.NONE,
            **dict.fromkeys(["repeat_channels", "repeat_schemas"], False),
            **dict.fromkeys(["use_statistics", "use_summary_offsets"], False),
        },
    ],
)
def test_mcap_files_of_any_structure(tmp_path, encoding, options):
    assert_has_states(write_mcap(tmp_path, [state_channel(encoding)], **options))


def test_a_split_bag_in_a_folder_with_an_awkward_name(tmp_path):
    rows, folder = states(), tmp_path / "50% #1?"
    folder.mkdir()
    for part in range(2):
        written = write_bag(tmp_path / str(part), rows[10 * part : 10 * part + 10], "sqlite3")
        shutil.move(written / "run.db3", folder / f"run_{part}.db3")
    (folder / "metadata.yaml").write_text(
        "rosbag2_bagfile_information:\n  relative_file_paths: [old/run_0.db3, run_1.db3]\n"
    )
    assert_has_states(folder)
    (folder / "run_1.db3").unlink()
    with pytest.raises(InputError, match=r"run_1\.db3: no such file"):
        Read(folder)
    (folder / "metadata.yaml").write_text("{[")
    assert is_ros2_bag(folder)
    with pytest.raises(InputError, match="ros2 bag reindex"):
        Read(folder)


def test_messages_in_a_write_ahead_journal_are_read(tmp_path):
    path = write_bag(tmp_path, states(), "sqlite3")
    with closing(sqlite3.connect(path / "run.db3")) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 5").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 5; PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        database.commit()
        killed = shutil.copytree(path, tmp_path / "killed", ignore=shutil.ignore_patterns("*-shm"))
    before = listing_of(killed)
    assert_has_states(killed)
    assert listing_of(killed) == before


@pytest.mark.parametrize("form", ["ros1", "mcap"])
def test_joints_are_matched_by_name_in_every_message(tmp_path, form):
    names = [["aa", "bb"], ["bb", "aa"], ["cc"], ["cc", "aa"], ["aa", "bb"]]
    value = {"aa": 1, "bb": 2, "cc": 3}
    rows = [
        ("/js", JOINT_STATE, EPOCH + row, {"name": some, "position": [value[n] for n in some]})
        for row, some in enumerate(names)
    ]
    read = Read(write_bag(tmp_path, rows, form))
    for name, number in value.items():
        expected = [number if name in some else np.nan for some in names]
        assert_same(read.columns[f"/js/{name}.position"], expected)


def test_columns_may_appear_and_widen_late_in_a_long_topic(tmp_path):
    def serialised(name, cmd):
        return ROS2.serialize_cdr(message(ROS2, GROUP, {"name": name, "cmd": cmd}), GROUP)

    messages = [serialised("arm", [1])] * 3000 + [serialised("arm", [2, 3])] * 3000
    channel = ("/g", GROUP, CUSTOM_TYPES[GROUP], "cdr", [*messages, serialised("leg", [4])])
    read = Read(write_mcap(tmp_path, [channel], use_statistics=False))
    expected = [[1, np.nan]] * 3000 + [[2, 3]] * 3000 + [[np.nan, np.nan]]
    assert_same(read.columns["/g/arm.cmd"], expected)
    assert_same(read.columns["/g/leg.cmd"][:, 0], [np.nan] * 6000 + [4])
    assert read.sources["arm_2.target"] == "/g/arm.cmd[1]"


@pytest.mark.parametrize(("form", "little"), [("ros1", True), ("mcap", True), ("mcap", False)])
def test_nested_fields_and_arrays_of_structs(tmp_path, form, little):
    def fields(row):
        motors = [{"mode": 7, "q": row + motor / 4, "tau": -motor} for motor in range(3)]
        return {
            **{"text": "x" * row, "feet": [-row, 2], "motor_state": motors},
            **{"on": True, "tick": -(2**40), "blob": [1] * 2000},
        }

    rows = [("/low", LOW_STATE, EPOCH + row, fields(row)) for row in range(9)]
    path = write_bag(tmp_path, rows, form, little)
    read = Read(path, EVERYTHING)
    assert_same(read.columns["/low/motor_state.q"], np.add.outer(range(9), [0, 0.25, 0.5]))
    assert_same(read.columns["/low/motor_state.tau"], [[0, -1, -2]] * 9)
    assert_same(read.columns["/low/feet"][:, 0], -np.arange(9))
    assert_same(read.columns["/low/on"], 1)
    assert_same(read.columns["/low/tick"], -(2**40))
    assert read.skipped == ["/low/blob", "/low/motor_state.reserve"]

    read = Read(path, Request(named=frozenset({"/low/motor_state.q"})))
    assert list(read.columns) == ["/low/@received", "/low/motor_state.q"]
    assert "/low/tick" in read.skipped
    with pytest.raises(InputError, match=r"no topic is known.*/low \(dog/LowState\)"):
        Read(path)


def test_unwanted_topics_are_not_decoded(tmp_path):
    rows = [*states(), ("/camera", "sensor_msgs/msg/Image", EPOCH, b"?")]
    path = write_bag(tmp_path, [*rows, ("/low", LOW_STATE, EPOCH, b"?")])
    read = Read(path)
    assert read.skipped == ["/camera (sensor_msgs/Image)", "/low (dog/LowState)"]
    assert "left out" not in read.notes
    assert "left out /low, which has a message that is damaged" in Read(path, EVERYTHING).notes
    with pytest.raises(InputError, match="/low has a message that is damaged"):
        Read(path, Request(named=frozenset({"/low/tick"})))


def controller_rows():
    def fields(row):
        wanted = {"positions": [row], "velocities": [2]}
        reached = {"positions": [row - 0.5], "effort": [3]}
        points = dict(zip(POINTS, [wanted, reached, {}, {}, wanted, reached], strict=True))
        return header(EPOCH + row / 100) | {"joint_names": ["hip"]} | points

    return [("/jtc", CONTROLLER, EPOCH + row / 100, fields(row)) for row in range(20)]


def waypoint_rows(points=1):
    fields = {"joint_names": ["hip", "knee"], "points": [{"positions": [1, 2]}] * points}
    return [("/path", TRAJECTORY, EPOCH + row / 100, fields) for row in range(5)]


@pytest.mark.parametrize(
    ("rows", "sources", "note"),
    [
        (
            states("/arm/joint_cmd", names=["hip"]),
            {"hip.target": "/arm/joint_cmd/hip.position"},
            "took /arm/joint_cmd as target (position): its name says",
        ),
        (
            controller_rows(),
            {
                "hip.target": "/jtc/hip.reference.positions",
                "hip.target_velocity": "/jtc/hip.reference.velocities",
                "hip.position": "/jtc/hip.feedback.positions",
                "hip.effort": "/jtc/hip.feedback.effort",
            },
            "took /jtc as target (reference.positions)",
        ),
        (
            controller_rows() + states(names=["hip"]) + waypoint_rows(),
            {
                "hip.target": "/jtc/hip.reference.positions",
                "hip.target_velocity": "/jtc/hip.reference.velocities",
                "hip.position": "/joint_states/hip.position",
                "knee.target": "/path/knee.points.positions",
            },
            "preferred /joint_states to /jtc for the measured state",
        ),
        (
            states(names=["hip"]) + waypoint_rows() + waypoint_rows(points=2),
            {"hip.position": "/joint_states/hip.position"},
            "/path holds trajectories of several points",
        ),
        (
            states("/left") + states("/right", names=["hip"]),
            {"knee.position": "/left/knee.position"},
            "/left and /right compete for hip.position",
        ),
        (
            states(names=["hip", "hip"]) + commands(),
            {"hip.target": "/single/hip.cmd"},
            "messages on /joint_states lack one distinct name",
        ),
    ],
)
def test_default_channels(tmp_path, rows, sources, note):
    read = Read(write_bag(tmp_path, rows))
    assert read.sources == sources
    assert note in read.notes


def test_a_mapped_column_needs_no_assumption(tmp_path):
    request = Request(named=frozenset({"/single/hip.cmd"}))
    assert "took" not in Read(write_bag(tmp_path, commands()), request).notes


def test_a_bag_with_nothing_but_rivals_says_so(tmp_path):
    with pytest.raises(InputError, match="/left and /right compete"):
        Read(write_bag(tmp_path, states("/left") + states("/right")))


def test_a_sqlite_bag_without_definitions(tmp_path):
    path = write_bag(tmp_path, states() + controller_rows() + commands(), "sqlite3")
    with closing(sqlite3.connect(path / "run.db3")) as database:
        database.execute("DROP TABLE message_definitions")
    read = assert_has_states(path)
    assert_same(read.columns[read.sources["hip.target"]], np.arange(20))
    assert "left out /single, which needs the unknown type arm/Single" in read.notes


@pytest.mark.parametrize("distribution", ["humble", "foxy"])
def test_a_controllers_older_state_topic_needs_no_definition(tmp_path, distribution):
    """Humble's fills `desired` and `actual`, which come last. Foxy's has them first, of three."""
    filled = POINTS[4:] if distribution == "humble" else POINTS[:2]
    points = dict(zip(filled, [{"positions": [1]}, {"positions": [2]}], strict=True))
    state = message(ROS2, CONTROLLER, {"joint_names": ["hip"]} | points)
    data = bytes(ROS2.serialize_cdr(state, CONTROLLER))
    data = data if distribution == "humble" else data[: -3 * 24]
    read = Read(write_mcap(tmp_path, [("/jtc/state", CONTROLLER, "", "cdr", [data] * 2)]))
    assert_same(read.columns[read.sources["hip.target"]], [1, 1])
    assert_same(read.columns[read.sources["hip.position"]], [2, 2])


def test_definitions_in_idl_or_with_odd_constants(tmp_path):
    idl = "module arm { module msg { struct Single { string name; float cmd; }; }; };\n"
    loose = "uint8 lower_case=1\nstring NOTE = a # b\n\nstring name # = who\r\nfloat32 cmd 0.5"
    data = [ROS2.serialize_cdr(message(ROS2, SINGLE, {"name": "a", "cmd": 2}), SINGLE)]
    title = f"{'=' * 80}\nIDL: {SINGLE}\n"
    for definition in (title + idl, f'{title}#include "std_msgs/msg/Header.idl"\n\n{idl}', loose):
        read = Read(write_mcap(tmp_path, [("/s", SINGLE, definition, "cdr", data)]))
        assert_same(read.columns["/s/a.cmd"], [2])


def test_standard_type_with_no_definition_is_humbles(tmp_path):
    sonar = "sensor_msgs/msg/Range"  # Later versions have one more field.
    data = [ROS2.serialize_cdr(message(ROS2, sonar, {"range": 1.5}), sonar)]
    read = Read(write_mcap(tmp_path, [("/s", sonar, "", "cdr", data)]), EVERYTHING)
    assert_same(read.columns["/s/range"], [1.5])


@pytest.mark.parametrize(
    ("stamp", "note"),
    [
        (lambda t: EPOCH + t, "arrives 1.0 ms after"),
        (lambda t: EPOCH + t - 3, "3.001 s behind"),
        (lambda t: EPOCH + t + 0.02, "0.019 s ahead of"),
        (lambda t: 10 + t / 2, "0.50 times as fast"),
        (lambda t: t, "zeros filled in"),
    ],
)
def test_headerless_commands_land_on_the_clock_of_the_states(tmp_path, stamp, note):
    read = Read(write_bag(tmp_path, states(rows=200, stamp=stamp) + commands(100)))
    np.testing.assert_allclose(
        read.clocks["/single"], stamp(np.arange(100) / 50), rtol=0, atol=0.0011
    )
    assert_same(read.clocks["/joint_states"], stamp(np.arange(200) / 100))
    assert_same(read.columns["/joint_states/@received"], EPOCH + np.arange(200) / 100 + 0.001)
    assert note in read.notes


@pytest.mark.parametrize(
    ("stamp", "flaw"),
    [
        (lambda t: 0, "are zero"),
        (lambda t: EPOCH + int(t), "stand still"),
        (lambda t: 5 + t % 1.5, "jump back"),
        (lambda t: 5 + t * 1000, "leap, or do not count seconds"),
    ],
)
def test_unsound_header_stamps_give_way_to_receive_times(tmp_path, stamp, flaw):
    read = Read(write_bag(tmp_path, states(rows=200, stamp=stamp) + commands()))
    assert read.clock_names == ["/joint_states/@received", "/single/@received"]
    assert "/joint_states/@header" in read.columns
    assert f"its header stamps {flaw}" in read.notes


def test_a_stalled_link_does_not_move_the_commands(tmp_path):
    def held_up(received):
        return EPOCH + 4 + (received - EPOCH) / 1e4 if 2 < received - EPOCH < 4 else received

    rows = [(topic, kind, held_up(at), fields) for topic, kind, at, fields in states(rows=600)]
    read = Read(write_bag(tmp_path, rows + commands(300)))
    assert read.clock_names == ["/joint_states/@header", "/single/@received"]


def test_a_second_header_is_used_only_if_it_agrees(tmp_path):
    rows = states(stamp=lambda t: 7 + t) + states("/cmd", stamp=lambda t: 7 + t, names=["hip"])
    read = Read(write_bag(tmp_path, rows + states("/goal", names=["knee"])))
    assert read.clock_names == ["/cmd/@header", "/goal/@aligned", "/joint_states/@header"]
    assert_same(read.clocks["/goal"], read.clocks["/joint_states"])
    assert "/goal (its header is on another clock)" in read.notes


@pytest.mark.parametrize("form", ["ros1", "sqlite3-file", "mcap"])
def test_progress_rises_to_one(tmp_path, form):
    shares = []
    Read(write_bag(tmp_path, states(rows=200), form), Request(progress=shares.append))
    assert len(shares) > 1
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
def test_damage_is_refused_or_survived(tmp_path, form):
    path = write_bag(tmp_path, states() + commands(), form)
    file = path if path.is_file() else next(path.glob("run*"))
    whole, draw = file.read_bytes(), random.Random(0)
    for length in (0, 5, 40, len(whole) // 2, len(whole) * 3 // 4):
        file.write_bytes(whole[:length])
        with pytest.raises(InputError, match=file.name):
            Read(path)
    places = [place for place, byte in enumerate(whole) if byte not in b"\0 "]
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[draw.choice(places) - draw.randrange(4)] = draw.choice([0, 1, 127, 255])
        file.write_bytes(damaged)
        with suppress(InputError):
            Read(path, EVERYTHING)


@pytest.mark.parametrize("form", ["ros1", "sqlite3", "mcap"])
def test_an_empty_bag(tmp_path, form):
    with pytest.raises(InputError, match="holds no messages"):
        Read(write_bag(tmp_path, [], form))


def test_an_unindexed_bag(tmp_path):
    path = write_bag(tmp_path, states())
    before, key, after = path.read_bytes().partition(b"index_pos=")
    path.write_bytes(before + key + bytes(8) + after[8:])
    with pytest.raises(InputError, match="rosbag reindex"):
        Read(path)


def test_one_topic_with_two_types(tmp_path):
    rows = [*states(), *commands(), ("/single", GROUP, EPOCH, {"name": "hip", "cmd": [1]})]
    assert "/single, which carries two different types" in Read(write_bag(tmp_path, rows)).notes


def test_other_encodings_in_mcap(tmp_path):
    foreign = ("/pose", "Pose", "{}", "json", [json.dumps({"x": 1}).encode()])
    with pytest.raises(InputError, match="/pose is encoded as json"):
        Read(write_mcap(tmp_path, [foreign]))
    assert (
        "left out /pose"
        in assert_has_states(write_mcap(tmp_path, [foreign, state_channel()])).notes
    )


@pytest.mark.parametrize(
    ("type_name", "definition"),
    [
        ("a/msg/B:\n    pass\nopen('ran', 'w')\nclass C", "float64 x"),
        ("a/msg/B", "string S=\"+str(open('ran', 'w'))+\"\nfloat64 x=open('ran','w')\nB b"),
        ("a/msg/B", "B[1000000000] again"),
        ("a/msg/B", "std_msgs/Empty[4000000000] nothing"),
        ("a/msg/B", "float64[4000000000] x"),
    ],
)
def test_a_definition_cannot_run_code_or_run_away(tmp_path, monkeypatch, type_name, definition):
    monkeypatch.chdir(tmp_path)
    path = write_mcap(tmp_path, [("/b", type_name, definition, "ros1", [bytes(8)])])
    with pytest.raises(InputError, match="/b "):
        Read(path, EVERYTHING)
    assert not (tmp_path / "ran").exists()


def test_the_limit_on_numbers_holds_without_an_index(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 50)
    with pytest.raises(InputError, match="numbers, over the limit of 50"):
        Read(write_mcap(tmp_path, [state_channel()], use_statistics=False))


def test_small_files_with_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    def altered(name, path, old, new):
        assert old in path.read_bytes()
        (tmp_path / name).write_bytes(path.read_bytes().replace(old, new))
        return tmp_path / name

    bag = write_bag(tmp_path, states(), "ros1-lz4")
    size = bag.read_bytes().partition(b"size=")[2][:4]
    mcap = write_mcap(tmp_path, [state_channel()], compression=CompressionType.NONE)
    counted = struct.pack("<IHQ", 10, 1, 20)
    claims = {
        altered("chunk.bag", bag, b"size=" + size, b"size=\xff\xff\xff\xff"): "limit of 256 MB",
        altered("head.bag", bag, bag.read_bytes()[:17], b"#ROSBAG V2.0\n\0\0\0\x0f"): "past the",
        altered("count.mcap", mcap, counted, struct.pack("<IHQ", 10, 1, 2**40)): "numbers",
        altered("some.mcap", mcap, counted, struct.pack("<IHQ", 10, 1, 10**8)): "more memory",
    }
    array = ("/g", GROUP, CUSTOM_TYPES[GROUP], "ros1", [bytes(4) + b"\xff" * 4])
    claims[write_mcap(tmp_path, [array])] = "does not fit the definition"
    script = (
        "import sys, pathlib, gapmeter\n"
        "from gapmeter.recordings.readers import table\n"
        "from gapmeter.recordings.formats import read_tables\n"
        "for name in sys.argv[1:]:\n"
        "    try: read_tables(pathlib.Path(name), table.Request())\n"
        "    except gapmeter.InputError as error: print(error)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *claims],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
        capture_output=True,
        text=True,
        check=True,
    )
    for line, expected in zip(result.stdout.splitlines(), claims.values(), strict=True):
        assert expected in line


def test_a_chunk_is_not_unpacked_beyond_its_stated_size(tmp_path):
    path = write_bag(tmp_path, states(), "ros1-bz2")
    before, key, after = path.read_bytes().partition(b"size=")
    path.write_bytes(before + key + struct.pack("<I", 10) + after[4:])
    with pytest.raises(InputError, match="does not have the size that it states"):
        Read(path)


def test_the_real_waist_bag(real_data):
    path = real_data / "interbotix-bags/bag/waist_diagnostics.bag"
    read = Read(path, EVERYTHING)
    assert {topic: len(time) for topic, time in read.clocks.items()} == {
        "/wx200/commands/joint_single": 1002,
        "/wx200/joint_states": 10598,
        "/wx200/temperatures/joint_group": 21,
    }
    with AnyReader([path]) as peer:
        wanted = peer.topics["/wx200/joint_states"].connections
        decoded = [peer.deserialize(data, JOINT_STATE) for _, _, data in peer.messages(wanted)]
    assert decoded[0].name[::7] == ["waist", "right_finger"]
    for quantity in ("position", "velocity", "effort"):
        ours = [read.columns[read.sources[f"{joint}.{quantity}"]] for joint in decoded[0].name]
        assert np.array_equal(np.transpose(ours), [getattr(one, quantity) for one in decoded])

    (run,) = gapmeter.load_runs(path)
    position, target = run.channels["waist.position"], run.channels["waist.target"]
    assert np.ptp(position.time) == pytest.approx(106, abs=0.1)
    assert target.time[[0, -1]] - position.time[0] == pytest.approx([1.2, 102.1], abs=0.1)
    assert np.abs(target.values).max() == pytest.approx(np.pi, abs=0.01)
    exported = pd.read_csv(path.parents[1] / "data/waist_diagnostics.csv", usecols=range(8))
    thinned = exported["Position [rad]"].dropna()
    assert_same(position.values[::9][: len(thinned)], thinned)


def test_the_real_bag_of_commands(real_data):
    (run,) = gapmeter.load_runs(real_data / "interbotix-bags/bag/duck_dunk.bag")
    assert set(run.channels) == {"gripper.target", *(f"arm_{n}.target" for n in range(1, 6))}
    assert {len(channel.time) for channel in run.channels.values()} == {1194}
    gripper = run.channels["gripper.target"]
    assert np.ptp(gripper.time) == pytest.approx(23.8, abs=0.1)
    assert (gripper.values.min(), gripper.values.max()) == pytest.approx((0.043, 0.072), abs=1e-3)


def slow_waypoints(nanoseconds):
    point = {"positions": [1], "time_from_start": {"nanosec": nanoseconds}}
    fields = {"joint_names": ["hip"], "points": [point]}
    return [("/path", TRAJECTORY, EPOCH + row / 100, fields) for row in range(5)]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (waypoint_rows(points=2), "trajectories of several points"),
        (slow_waypoints(500_000_000), "0.5 s to reach each point"),
        (commands() + states("/cmd", names=["hip"]), "compete for hip.target"),
        (slow_waypoints(10_000_000), None),
        (slow_waypoints(500_000_000) + controller_rows(), None),
        (waypoint_rows(points=2) + controller_rows(), None),
    ],
)
def test_commands_that_cannot_be_told_are_not_replayed_as_a_free_swing(tmp_path, rows, problem):
    bag = write_bag(tmp_path, states(names=["hip"]) + rows)
    if problem is None:
        assert not gapmeter.load_runs(bag)[0].findings
        return
    model = rigs.write(tmp_path, "p.urdf", rigs.pendulum().replace("j1", "hip"))
    with pytest.raises(InputError, match=problem):
        gapmeter.gap(model, bag, kp=10, kd=1)
    chosen = rigs.write(tmp_path, "r.toml", '[log.channels]\n"hip.target" = "/single/hip.cmd"')
    assert bool(gapmeter.load_runs(bag, robot=chosen)[0].findings) != ("compete" in problem)
