"""Streams the messages of a ROS 2 bag's sqlite3 file."""

import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from gapmeter.recordings.readers.limits import Progress
from gapmeter.recordings.readers.ros.storage import MAX_RECORD_BYTES, Connection, Subscribe

MAGIC = b"SQLite format 3\0"
_ROWS_BETWEEN_REPORTS = 4096


def stream_sqlite(path: Path, subscribe: Subscribe, progress: Progress) -> None:
    with ExitStack() as stack:
        journal = path.with_name(f"{path.name}-wal")
        # Unless it is immutable, sqlite writes files beside the bag. If it is, it ignores the
        # journal in which an interrupted recording has its last messages.
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        if journal.is_file() and journal.stat().st_size:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            for source in (path, journal):
                shutil.copyfile(source, scratch / source.name)
            address = (scratch / path.name).as_uri()
        database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD_BYTES)
        database.execute("PRAGMA trusted_schema = OFF")
        _stream(database, subscribe, progress)


def _stream(database: sqlite3.Connection, subscribe: Subscribe, progress: Progress) -> None:
    # A view in a table's place would run a query of the file's choosing.
    listed = database.execute("SELECT lower(name), type, rootpage FROM sqlite_master").fetchall()
    tables = {name for name, kind, page in listed if kind == "table" and page}
    if not {"topics", "messages"} <= tables:
        raise ValueError("the database has no tables of topics and messages")
    definitions = {}
    if "message_definitions" in tables:
        query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
        definitions = dict(database.execute(query))
    counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
    sinks = {}
    query = "SELECT id, name, type, serialization_format FROM topics"
    for key, topic, type_name, encoding in database.execute(query).fetchall():
        texts = (str(topic), str(type_name), str(encoding), str(definitions.get(type_name) or ""))
        if key in counts and (sink := subscribe(Connection(*texts, counts[key]))):
            sinks[int(key)] = sink
    total = sum(counts[key] for key in sinks)
    messages = database.execute(
        "SELECT topic_id, timestamp, CAST(data AS BLOB) FROM messages NOT INDEXED "
        f"WHERE topic_id IN ({', '.join(map(str, sinks))})"
    )
    for done, (key, received, data) in enumerate(messages):
        sinks[key](received / 1e9, data)
        if not done % _ROWS_BETWEEN_REPORTS:
            progress(done / total)
