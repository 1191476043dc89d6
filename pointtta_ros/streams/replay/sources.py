"""Where recorded clouds come from: a bag, or cloud files."""

import contextlib
import functools
import logging
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.bag_reader import Bag, Record, natural_order, storage_files
from pointtta_ros.io.clouds import CLOUD_SUFFIXES, TEXT_SUFFIXES, read_cloud
from pointtta_ros.io.files import suffix_of
from pointtta_ros.io.images import CAMERA_INFO, IMAGE
from pointtta_ros.io.livox import LIVOX_CLOUDS
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, Cloud
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.streams.replay.image_files import ImageFiles, is_depth_file
from pointtta_ros.streams.replay.settings import SourceSettings
from pointtta_ros.streams.synchroniser import Arrival, Synchroniser

FILE_FRAME = "sensor"
FIRST_FILE_NS = 1_000_000_000  # not zero, which means "latest" to TF
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
OTHER_CLOUD_TOPICS = ("/completed", "/unexplained", "/registered", "/structures", "/swabs")

log = logging.getLogger(__name__)


def chosen_indices(settings: SourceSettings, total: int) -> range:
    indices = range(settings.first_frame, total, settings.every)[: settings.frames or None]
    if not indices:
        raise InputError(f"first_frame is {settings.first_frame}, but there are only {total} clouds")
    return indices


class FileSource:
    now_ns = FIRST_FILE_NS  # files bring no other topic to wait for

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        self.path, self.settings, self.is_sequence = path, settings, settings.sequence
        self.files = _cloud_files(path, bool(settings.intrinsics)) if path.is_dir() else [path]
        self.indices, self._images = chosen_indices(settings, len(self.files)), ImageFiles(self.files, settings)
        self.side_files = self._images.files

    def arrivals(self, synchroniser: Synchroniser) -> Iterator[Arrival]:
        for index in self.indices:
            file, time_ns = self.files[index], FIRST_FILE_NS + round(index * 1e9 / self.settings.file_rate_hz)
            read, messages = (
                functools.partial(self._read, file, time_ns),
                functools.partial(self._images.messages, file),
            )
            yield Arrival(read, FILE_FRAME, time_ns, time_ns, 0, index, file.name, messages)

    def _read(self, file: Path, time_ns: int) -> Cloud:
        if is_depth_file(file):
            return Cloud(np.empty((0, 3)), FILE_FRAME, time_ns)
        units, label_field = self.settings.cloud_units, self.settings.label_field
        read = read_cloud(file, units, [label_field] if label_field else [], self.settings.columns, colour=True)
        scale = METRES_PER[units]  # the stream applies it, as it does to a message
        viewpoint = None if read.viewpoint is None else read.viewpoint / scale
        return Cloud(read.points / scale, FILE_FRAME, time_ns, read.fields, viewpoint)


class BagSource:
    """Its clock is when the latest message was recorded. A side input's topic is the setting NAME_topic."""

    is_sequence = True

    def __init__(self, bag: Bag, settings: SourceSettings) -> None:
        self.bag, self.path, self.files, self.now_ns = bag, bag.path, bag.files, 0
        self.side_files = list[Path]()
        if unused := [name for name in ("intrinsics", "mask", "image") if getattr(settings, name)]:
            raise InputError(f"{unused[0]} is for files, and {bag.path} is a bag; name its topics instead")
        given = {name[:-6]: topic for name, topic in settings.as_dict().items() if name.endswith("_topic") and topic}
        self._given = {name: "/" + topic.strip("/") for name, topic in given.items()}
        self.topic = _input_topic(bag, settings.topic, [*OTHER_CLOUD_TOPICS, *self._given.values()])
        beside = posixpath.join(posixpath.dirname(self.topic), "camera_info")
        if bag.topics[self.topic].msgtype == IMAGE and beside in bag.of_type(CAMERA_INFO):
            self._given.setdefault("camera_info", beside)
        self.indices = chosen_indices(settings, bag.topics[self.topic].count)

    def arrivals(self, synchroniser: Synchroniser) -> Iterator[Arrival]:
        callbacks, index = self._tf_callbacks(synchroniser) | self._side_callbacks(synchroniser), -1
        for record in self.bag.records([self.topic, *callbacks]):
            self.now_ns = record.time_ns
            index += record.topic == self.topic
            if record.topic != self.topic:
                self._hand_over(record, callbacks[record.topic])
            elif index in self.indices:
                try:
                    synchroniser.on_cloud(self.bag.message(record), index)
                except InputError as error:
                    synchroniser.add(Arrival(functools.partial(_raise, error), "", 0, record.time_ns, 0, index))
            yield from iter(lambda: synchroniser.take(wait=bool(callbacks)), None)
            if not len(synchroniser) and index >= self.indices[-1]:
                return
        yield from iter(lambda: synchroniser.take(wait=False), None)

    def _tf_callbacks(self, synchroniser: Synchroniser) -> dict[str, Callable[[Any], None]]:
        topics, on_static = self.bag.of_type(*TF_TYPES), functools.partial(synchroniser.on_tf, static=True)
        static = [name for name in topics if name.endswith("tf_static")]
        for record in self.bag.records(static):  # recorders may store these after the first clouds
            self._hand_over(record, on_static)
        replaced = {name: on_static for name in static if self.bag.topics[name].count > 1}
        return {**replaced, **{name: synchroniser.on_tf for name in topics if name.rpartition("/")[2] == "tf"}}

    def _side_callbacks(self, synchroniser: Synchroniser) -> dict[str, Callable[[Any], None]]:
        callbacks: dict[str, Callable[[Any], None]] = {}
        for name, side in synchroniser.side_inputs.items():
            if name in self._given:
                topic = self.bag.find(self._given[name], [side.msgtype], f"--{name.replace('_', '-')}-topic")
            elif (topic := f"/{name}") not in self.bag.of_type(side.msgtype) or topic in self._given.values():
                continue
            if topic in (*callbacks, self.topic):
                raise InputError(f"{topic} cannot be both an input and the truth")
            log.info("taking %s from %s", name, topic)
            callbacks[topic] = functools.partial(synchroniser.on_message, name)
        return callbacks

    def _hand_over(self, record: Record, callback: Callable[[Any], None]) -> None:
        try:
            callback(self.bag.message(record))
        except InputError as error:
            log.warning("%s", error)


def _input_topic(bag: Bag, wanted: str, skip: list[str]) -> str:
    """Unless one is named, clouds go before depth images."""
    clouds = (POINT_CLOUD, *LIVOX_CLOUDS)
    if not wanted and set(bag.of_type(*clouds)) - set(skip):
        return bag.find(wanted, clouds, "--topic", skip)
    others = [name for name in bag.of_type(IMAGE) if "depth" not in name.lower()]
    return bag.find(wanted, (*clouds, IMAGE), "--topic", [*skip, *others])


def _raise(error: InputError) -> NoReturn:
    raise error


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


def _cloud_files(folder: Path, has_intrinsics: bool) -> list[Path]:
    """Beside clouds of other formats, text files are taken for notes and labels, and PNG files for pictures."""
    shown = [each for each in folder.iterdir() if not each.name.startswith(".")]
    files, images = [each for each in shown if suffix_of(each, CLOUD_SUFFIXES)], list(filter(is_depth_file, shown))
    plain = [each for each in files if suffix_of(each, CLOUD_SUFFIXES) not in (".csv", ".tsv", ".txt")]
    files = plain or (images or files if has_intrinsics else files or images)
    if not files:
        raise InputError(f"{folder} holds no bag and no cloud files ({' '.join(CLOUD_SUFFIXES)})")
    return sorted(files, key=natural_order)
