"""Reading rosbag2 and ROS 1 recordings without ROS, one message at a time.

Storage files are opened one by one, so a bag reads the same whole, split, or without its metadata.
"""

import contextlib
import difflib
import functools
import logging
import os
import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pointtta_ros.errors import InputError
from pointtta_ros.io import livox
from pointtta_ros.io.files import cause, suffix_of
from pointtta_ros.io.messages import typestore

BAG_SUFFIXES = (".mcap", ".db3", ".bag")
STORAGE_SUFFIXES = (*BAG_SUFFIXES, ".mcap.zstd", ".db3.zstd", ".bag.active")
EMPTY_BYTES = {".mcap": 8, ".db3": 4096}  # the magic number, or a first page with no table
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    msgtype: str  # as ROS 2 spells it
    count: int
    encoding: str  # cdr or ros1
    definition: str = ""  # in .msg syntax; Humble's sqlite3 bags have none


class Record(NamedTuple):
    topic: str
    time_ns: int  # when it was recorded, which may be far from its header's stamp
    data: bytes


class StorageFile(NamedTuple):
    topics: dict[str, Topic]
    records: Callable[[Collection[str]], Iterator[Record]]


def natural_order(path: Path) -> list[Any]:
    """Sorts bag_2 before bag_10."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path.name)]


def journals_of(database: Path) -> list[Path]:
    return [database.with_name(database.name + ending) for ending in ("-wal", "-shm", "-journal")]


def storage_files(path: Path) -> list[Path]:
    """The files that hold the recording at `path`, in order; none if it is no bag."""
    folder = path.parent if path.name == "metadata.yaml" else path
    if not folder.is_dir():
        return [path] if suffix_of(path, STORAGE_SUFFIXES) else []
    try:
        listed = yaml.safe_load((folder / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        return [folder / Path(name).name for name in listed["relative_file_paths"]]
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # a recorder that was killed writes none
        return sorted((each for each in folder.iterdir() if suffix_of(each, STORAGE_SUFFIXES)), key=natural_order)


class Bag(contextlib.AbstractContextManager):
    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path).expanduser()
        self.files = storage_files(self.path)
        if not self.files:
            raise InputError(f"{self.path} is no bag: it has no {', '.join(BAG_SUFFIXES)} file")
        self.topics: dict[str, Topic] = {}
        self._parts: list[StorageFile] = []
        with contextlib.ExitStack() as stack:
            for file in self.files:
                with _naming(file):
                    self._parts.append(_open(file, stack, may_be_empty=bool(self._parts) and file == self.files[-1]))
                for name, topic in self._parts[-1].topics.items():
                    earlier = self.topics.get(name)
                    self.topics[name] = replace(earlier, count=earlier.count + topic.count) if earlier else topic
            self._stack = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def of_type(self, *msgtypes: str) -> list[str]:
        return sorted(name for name, topic in self.topics.items() if topic.msgtype in msgtypes and topic.count)

    def find(self, wanted: str, msgtypes: Collection[str], flag: str, skip: Collection[str] = ()) -> str:
        """The topic of this name, or else the only one of these types but for `skip`. The error lists the choices."""
        choices = self.of_type(*msgtypes)
        choices = [name for name in choices if wanted or name not in skip] or choices
        matches = [name for name in choices if not wanted or name.strip("/") == wanted.strip("/")]
        if len(matches) == 1:
            return matches[0]
        kinds = " or ".join(dict.fromkeys(msgtype.rpartition("/")[2] for msgtype in msgtypes))
        if not choices:
            others = ", ".join(f"{name} ({topic.msgtype})" for name, topic in sorted(self.topics.items())[:30])
            raise InputError(f"{self.path} has no {kinds} messages; its topics are: {others or 'none'}")
        if wanted:
            choices = difflib.get_close_matches(wanted, choices, len(choices), 0)
        listed = ", ".join(f"{name} ({self.topics[name].count} messages)" for name in choices)
        problem = f"no {kinds} topic {wanted}" if wanted else f"several {kinds} topics"
        raise InputError(f"{self.path} has {problem}; give {flag} with one of {listed}")

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        for file, part in zip(self.files, self._parts, strict=True):
            if present := [name for name in topics if name in part.topics]:
                with _naming(file):
                    yield from part.records(present)

    def message(self, record: Record) -> Any:
        import zstandard

        topic = self.topics[record.topic]
        try:
            store = _typestore(topic.msgtype, topic.definition)
            if topic.encoding == "ros1":
                return store.deserialize_ros1(record.data, topic.msgtype)
            if topic.encoding != "cdr":
                raise InputError(f"its encoding is {topic.encoding}")
            packed = record.data[:4] == ZSTD_MAGIC  # CDR itself starts with a zero byte
            data = zstandard.ZstdDecompressor().decompressobj().decompress(record.data) if packed else record.data
            return store.deserialize_cdr(data, topic.msgtype)
        except Exception as error:
            raise InputError(f"cannot decode a message on {record.topic}: {cause(error)}") from error


@functools.cache
def _typestore(msgtype: str, definition: str) -> Any:
    """One store a type, so that a definition that cannot be parsed spoils only its own topic."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    if not definition and msgtype not in livox.LIVOX_CLOUDS:
        return typestore()
    store = get_typestore(Stores.EMPTY if definition else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(definition or livox.definition(msgtype), msgtype))
    return store


@contextlib.contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot read {file}: {cause(error)}") from error


def _open(file: Path, stack: contextlib.ExitStack, may_be_empty: bool) -> StorageFile:
    if file.suffix.lower() == ".db3":
        file = _with_journal(file, stack)
    if file.stat().st_size <= EMPTY_BYTES.get(file.suffix.lower(), 0):
        if not may_be_empty:
            raise InputError("it is empty")
        log.warning("%s is empty, as when the recorder is killed just after a split; passing over it", file)
        return StorageFile({}, lambda names: iter(()))
    if file.suffix.lower() == ".zstd":
        import zstandard

        unpacked = _scratch(stack) / file.stem
        with zstandard.open(file) as source, unpacked.open("wb") as target:
            shutil.copyfileobj(source, target)
        file = unpacked
    if file.suffix.lower() == ".mcap":
        return _mcap_part(file)
    from rosbags import rosbag1, rosbag2

    is_ros2 = file.suffix.lower() == ".db3"
    reader: Any = stack.enter_context(rosbag2.Reader(file) if is_ros2 else rosbag1.Reader(file))
    topics: dict[str, Topic] = {}
    for each in reader.connections:
        definition = each.msgdef.data if each.msgdef.format.name == "MSG" else ""
        count = each.msgcount + (topics[each.topic].count if each.topic in topics else 0)
        topics[each.topic] = Topic(each.msgtype, count, "cdr" if is_ros2 else "ros1", definition)

    def records(names: Collection[str]) -> Iterator[Record]:
        for connection, time_ns, data in reader.messages([each for each in reader.connections if each.topic in names]):
            yield Record(connection.topic, time_ns, data)

    return StorageFile(topics, records)


def _scratch(stack: contextlib.ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pointtta-")))


def _with_journal(file: Path, stack: contextlib.ExitStack) -> Path:
    """A killed recorder leaves messages in sqlite's journal, which rosbags ignores. They are merged in a copy."""
    journals = [each for each in journals_of(file) if each.exists() and each.stat().st_size]
    if not journals:
        return file
    folder = _scratch(stack)
    for each in (file, *journals):
        shutil.copyfile(each, folder / each.name)
    with contextlib.closing(sqlite3.connect(folder / file.name)) as database:
        database.execute("PRAGMA journal_mode=DELETE")
    return folder / file.name


def _mcap_part(file: Path) -> StorageFile:
    """Through the mcap package, which unlike rosbags also reads the ROS 1 profile and files without an end."""
    from mcap.reader import NonSeekingReader, SeekingReader

    with file.open("rb") as stream:
        reader = SeekingReader(stream)
        try:
            summary = reader.get_summary()
        except Exception:
            summary = None
    is_indexed = bool(summary and summary.statistics and summary.channels and summary.chunk_indexes)

    def messages(names: Collection[str] | None) -> Iterator[tuple[Any, Any, Any]]:
        with file.open("rb") as stream:
            if is_indexed:
                yield from SeekingReader(stream).iter_messages(names)
                return
            with contextlib.suppress(Exception):  # the file ends somewhere within a record
                yield from NonSeekingReader(stream).iter_messages(names, log_time_order=False)

    counts: Counter[str] = Counter()
    described = {}
    if summary and summary.statistics and is_indexed:
        for channel in summary.channels.values():
            described[channel.topic] = summary.schemas.get(channel.schema_id), channel
            counts[channel.topic] += summary.statistics.channel_message_counts.get(channel.id, 0)
    else:
        for schema, channel, _ in messages(None):
            described[channel.topic] = schema, channel
            counts[channel.topic] += 1
        if not summary:
            log.warning("%s has no index and may be cut short; %d messages can be read", file, counts.total())
    topics = {
        name: Topic(
            re.sub(r"^(\w+)/(\w+)$", r"\1/msg/\2", schema.name),
            counts[name],
            channel.message_encoding,
            schema.data.decode() if schema.encoding in ("ros1msg", "ros2msg") else "",
        )
        for name, (schema, channel) in described.items()
        if schema
    }
    return StorageFile(topics, lambda names: (Record(c.topic, m.log_time, m.data) for _, c, m in messages(names)))
