"""Where recorded clouds come from: a bag, or cloud files."""

import contextlib
import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.recordings.settings import SourceSettings
from pointtta_ros.io.bag_reader import Bag, Record, natural_order, storage_files
from pointtta_ros.io.clouds import CLOUD_SUFFIXES, TEXT_SUFFIXES, read_cloud
from pointtta_ros.io.files import suffix_of
from pointtta_ros.io.messages import stamp_ns
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, Cloud
from pointtta_ros.io.units import METRES_PER

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream

FILE_FRAME = "sensor"
FIRST_FILE_NS = 1_000_000_000  # not zero, which means "latest" to TF
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
OWN_CLOUD_TOPICS = ("/completed", "/unexplained", "/registered", "/structures")
MAX_HELD = 32  # clouds, should a bag's clock stand still

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrival:
    index: int
    name: str  # of the file, if it is one
    time_ns: int  # when it was recorded
    cloud: Cloud | None
    problem: str = ""  # why there is no cloud

    @property
    def stamp_ns(self) -> int:
        return self.cloud.stamp_ns if self.cloud else self.time_ns


def chosen_indices(settings: SourceSettings, total: int) -> range:
    indices = range(settings.first_frame, total, settings.every)[: settings.frames or None]
    if not indices:
        raise InputError(f"first_frame is {settings.first_frame}, but there are only {total} clouds")
    return indices


class FileSource:
    def __init__(self, path: Path, settings: SourceSettings) -> None:
        self.path, self.settings, self.is_sequence = path, settings, settings.sequence
        self.files = _cloud_files(path) if path.is_dir() else [path]
        self.indices = chosen_indices(settings, len(self.files))

    def arrivals(self, stream: "Stream") -> Iterator[Arrival]:
        units, label_field = stream.settings.cloud_units, stream.settings.label_field
        scale = METRES_PER[units]  # the stream applies it, as it does to a message
        for index in self.indices:
            file, time_ns = self.files[index], FIRST_FILE_NS + round(index * 1e9 / self.settings.file_rate_hz)
            try:
                read = read_cloud(file, units, [label_field] if label_field else [], self.settings.columns)
            except InputError as error:
                yield Arrival(index, file.name, time_ns, None, str(error))
                continue
            viewpoint = None if read.viewpoint is None else read.viewpoint / scale
            yield Arrival(
                index, file.name, time_ns, Cloud(read.points / scale, FILE_FRAME, time_ns, read.fields, viewpoint)
            )


class BagSource:
    is_sequence = True

    def __init__(self, bag: Bag, settings: SourceSettings) -> None:
        self.bag, self.path, self.files, self.settings = bag, bag.path, bag.files, settings
        truth = getattr(settings, "truth_topic", "")
        self._truth_topics = [name for name in bag.topics if truth and name.strip("/") == truth.strip("/")]
        self.topic = bag.find(settings.topic, [POINT_CLOUD], "--topic", skip=[*OWN_CLOUD_TOPICS, *self._truth_topics])
        self.indices = chosen_indices(settings, bag.topics[self.topic].count)
        self.listeners: dict[str, Callable[[Any], None]] = {}  # for topics that are no input of the stream
        self.also_waits: Callable[[Cloud], bool] = lambda cloud: False

    def arrivals(self, stream: "Stream") -> Iterator[Arrival]:
        """Each cloud once the TF and side inputs of its stamp are in, or `wait_s` of the bag's time has passed."""
        callbacks, stamped = self._subscribe(stream)
        wait_ns = stream.settings.wait_s * 1e9
        newest_ns = dict.fromkeys(stamped, -math.inf)
        held: deque[Arrival] = deque()
        index, start_ns = -1, None

        def is_ready(arrival: Arrival, now_ns: int) -> bool:
            if arrival.cloud is None or not callbacks or now_ns - arrival.time_ns > wait_ns or len(held) > MAX_HELD:
                return True
            # At the start, frames that TF will have are not there to be waited for yet.
            if (
                now_ns - (start_ns or 0) <= wait_ns
                or min(newest_ns.values(), default=math.inf) < arrival.cloud.stamp_ns
            ):
                return False
            return not (stream.waiting_for(arrival.cloud) or self.also_waits(arrival.cloud))

        for record in self.bag.records([self.topic, *callbacks]):
            start_ns = record.time_ns if start_ns is None else start_ns
            if record.topic == self.topic:
                index += 1
                if index in self.indices:
                    held.append(self._arrival(index, record, stream))
            elif (message := self._decoded(record)) is not None:
                callbacks[record.topic](message)
                if record.topic in newest_ns and hasattr(message, "header"):
                    newest_ns[record.topic] = stamp_ns(message.header)
            while held and is_ready(held[0], record.time_ns):
                yield held.popleft()
            if not held and index >= self.indices[-1]:
                return
        yield from held

    def _subscribe(self, stream: "Stream") -> tuple[dict[str, Callable[[Any], None]], list[str]]:
        """The callback of each topic, and the topics that bring one message a cloud."""
        callbacks, stamped = dict(self.listeners), list(self.listeners)
        tf_topics = self.bag.of_type(*TF_TYPES)
        static = [name for name in tf_topics if name.endswith("tf_static")]
        for record in self.bag.records(static):  # recorders may store these after the first clouds
            if (message := self._decoded(record)) is not None:
                stream.on_tf(message, True)
        for name in tf_topics:
            if name in static and self.bag.topics[name].count > 1:  # a later one may replace an earlier one
                callbacks[name] = lambda message: stream.on_tf(message, True)
            elif name.rpartition("/")[2] == "tf":
                callbacks[name] = stream.on_tf
        for name, (msgtype, callback) in stream.side_inputs.items():
            if given := getattr(self.settings, f"{name}_topic", ""):
                topic = self.bag.find(given, [msgtype], f"--{name.replace('_', '-')}-topic")
            elif (topic := f"/{name}") not in self.bag.of_type(msgtype) or topic in self._truth_topics:
                continue
            if topic in callbacks:
                raise InputError(f"{topic} cannot be both an input and the truth")
            log.info("taking %s from %s", name, topic)
            callbacks[topic] = callback
            stamped += [topic] * (name in ("detections", "image"))
        return callbacks, stamped

    def _arrival(self, index: int, record: Record, stream: "Stream") -> Arrival:
        try:
            return Arrival(index, "", record.time_ns, stream.decode(self.bag.message(record)))
        except InputError as error:
            return Arrival(index, "", record.time_ns, None, str(error))

    def _decoded(self, record: Record) -> Any:
        try:
            return self.bag.message(record)
        except InputError as error:
            log.warning("%s", error)
            return None


Source = FileSource | BagSource


@contextlib.contextmanager
def open_source(path: Path, settings: SourceSettings) -> Iterator[Source]:
    path = path.expanduser()
    if not path.exists():
        raise InputError(f"cannot read {path}: no such file or folder")
    # A folder of clouds may hold a bag too; a bag's folder holds no clouds but for tables that describe it.
    holds_clouds = path.is_dir() and any(
        suffix_of(each, CLOUD_SUFFIXES) not in ("", *TEXT_SUFFIXES) for each in path.iterdir()
    )
    if storage_files(path) and (not holds_clouds or (path / "metadata.yaml").exists()):
        with Bag(path) as bag:
            yield BagSource(bag, settings)
    elif settings.topic:
        raise InputError(f"topic is set, but {path} is no bag")
    else:
        yield FileSource(path, settings)


def _cloud_files(folder: Path) -> list[Path]:
    """Beside clouds of other formats, text files are taken for notes and labels."""
    files = [each for each in folder.iterdir() if suffix_of(each, CLOUD_SUFFIXES) and not each.name.startswith(".")]
    files = [each for each in files if suffix_of(each, CLOUD_SUFFIXES) not in (".csv", ".tsv", ".txt")] or files
    if not files:
        raise InputError(f"{folder} holds no bag and no cloud files ({' '.join(CLOUD_SUFFIXES)})")
    return sorted(files, key=natural_order)
