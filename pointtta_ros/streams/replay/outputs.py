"""Writing a replay's frames in the format that each output's name says."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pointtta_ros.errors import InputError
from pointtta_ros.io.bag_reader import BAG_SUFFIXES, journals_of
from pointtta_ros.io.bag_writer import BagWriter
from pointtta_ros.io.clouds import CLOUD_SUFFIXES
from pointtta_ros.io.files import head_of, suffix_of
from pointtta_ros.io.messages import Outgoing, header
from pointtta_ros.io.pointcloud2 import cloud_message
from pointtta_ros.io.result_files import CsvWriter, JsonWriter
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.streams.replay.run import Step
from pointtta_ros.streams.replay.settings import SourceSettings
from pointtta_ros.streams.replay.sources import BagSource, Source
from pointtta_ros.streams.views import View

OK, WARN = 0, 1  # of DiagnosticStatus


class Job(ABC):
    """How one job's frames become files."""

    name: str
    shape_suffixes: tuple[str, ...]  # of the formats that `write_shape` takes
    csv_columns: tuple[str, ...] = ()  # of `csv_row`, where a .csv is a table of frames and no cloud

    @abstractmethod
    def write_shape(self, path: Path, frame: Any, metres_per_unit: float, comment: str) -> None: ...

    @abstractmethod
    def advice(self, frame: Any, units: str) -> str:
        """What to try, if the frame gave no result and the cause may be a setting."""

    @abstractmethod
    def record(self, frame: Any) -> dict[str, Any]: ...

    @abstractmethod
    def view(self, title: str, frame: Any) -> View: ...

    def has_shape(self, frame: Any) -> bool:
        return True

    def csv_row(self, frame: Any) -> dict[str, Any]:
        return {}


class Output(contextlib.AbstractContextManager):
    """One output. Nothing on disk changes before the first cloud has gone through."""

    def __init__(self, path: Path, job: Job, source: Source, settings: SourceSettings) -> None:
        self.path, self._job, self._source, self._settings = path.expanduser(), job, source, settings
        self.written = 0
        self._stack = contextlib.ExitStack()
        self._write: Callable[[Step], None] | None = None
        self._early: list[Step] = []
        known = (*BAG_SUFFIXES, ".json", ".png", ".jpg", *job.shape_suffixes, *[".csv"] * bool(job.csv_columns))
        self._suffix = suffix_of(self.path, known)
        if not self._suffix and re.fullmatch(r"\.[A-Za-z]\w{0,4}", self.path.suffix) and not self.path.is_dir():
            raise InputError(f"cannot write {path}: the name must end in one of {' '.join(known)}, or name a folder")
        if self._suffix and self.path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        self._is_bag = self._suffix in BAG_SUFFIXES or (not self._suffix and isinstance(source, BagSource))
        is_table = self._suffix == ".json" or (self._suffix == ".csv" and bool(job.csv_columns))
        self._is_one_file = self._is_bag or is_table

    @property
    def is_numbered(self) -> bool:
        """Whether later frames went to files beside `path`."""
        return bool(self._suffix) and not self._is_one_file and self.written > 1

    def targets(self) -> Sequence[Path]:
        """What this run replaces: its own files, and an earlier run's that would pass for them."""
        if self._is_one_file:
            return [self.path]
        own = [self._frame_path(index) for index in self._source.indices]
        folder = self.path.parent if self._suffix else self.path
        others = set(folder.iterdir() if folder.is_dir() else ()) - set(own)
        return own + sorted(filter(self._is_left_over, others))

    def write(self, step: Step) -> None:
        if self._write is None and step.frame is None:
            self._early.append(step)
            return
        with self._failing():
            self._write = self._write or self._open()
            for each in [*self._early, step]:
                self._write(each)
                self.written += self._is_one_file
        self._early.clear()

    def __exit__(self, *_: object) -> None:
        with self._failing():
            self._stack.close()

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        """A table or a database that a full disk cut short is removed. MCAP can be read up to the cut."""
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            with contextlib.suppress(OSError, sqlite3.Error):
                self._stack.close()
            if self._is_one_file and self._storage != ".mcap":
                _clear(self.path)
            self.written = 0
            raise InputError(f"cannot write {self.path}: {getattr(error, 'strerror', None) or error}") from error

    @property
    def _storage(self) -> str:
        """With no ending, that of the input: it is the one that the user's ROS is known to play."""
        return self._suffix or (".db3" if ".db3" in self._source.files[0].name else ".mcap")

    def _is_left_over(self, file: Path) -> bool:
        if not file.is_file() or (self._source.path.is_file() and not self._source.is_sequence):
            return False
        if self._suffix:
            stem = self.path.name[: -len(self._suffix)]
            return bool(re.fullmatch(rf"{re.escape(stem)}_\d{{6}}{re.escape(self._suffix)}", file.name))
        return file.name not in self._all_names and self._mark(file).encode() in head_of(file)[:200]

    @functools.cached_property
    def _all_names(self) -> set[str]:
        return {self._frame_path(index).name for index in range(len(self._source.files))}

    def _mark(self, file: Path) -> str:
        """What tells a folder's result from the user's own files, from copies, and from another input's results."""
        digest = hashlib.sha256(os.fsencode(self._source.path.resolve() / file.name)).hexdigest()
        return "" if self._suffix else f"pointtta {self._job.name} {digest[:16]}"

    def _frame_path(self, index: int) -> Path:
        if not self._suffix:
            file = self._source.files[index]
            stem = file.name[: -len(suffix_of(file, (*CLOUD_SUFFIXES, ".png"))) or None]
            return self.path / (
                stem + (".pcd" if file.suffix.lower() == ".pcd" and not self._job.csv_columns else ".ply")
            )
        if index == self._source.indices[0]:
            return self.path
        return self.path.with_name(f"{self.path.name[: -len(self._suffix)]}_{index:06d}{self._suffix}")

    def _write_frame_file(self, step: Step) -> None:
        path = self._frame_path(step.arrival.index)
        if step.frame is not None and self._suffix in (".png", ".jpg"):
            from pointtta_ros.streams.pictures import both_sides, save_picture

            title = step.arrival.name or f"frame {step.arrival.index}"
            save_picture(path, both_sides(self._job.view(title + " (refused)" * bool(step.reason), step.frame)))
        elif step.state == "ok" and self._job.has_shape(step.frame):
            self._job.write_shape(path, step.frame, METRES_PER[self._settings.cloud_units], self._mark(path))
        else:
            path.unlink(missing_ok=True)
            return
        self.written += 1

    def _open(self) -> Callable[[Step], None]:
        job, source = self._job, self._source
        if not self._is_one_file:
            for earlier in self.targets()[1:]:  # the first is replaced in one step
                earlier.unlink(missing_ok=True)
            return self._write_frame_file
        _clear(self.path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self._is_bag:
            bag = self._stack.enter_context(BagWriter(self.path, self._storage))
            return lambda step: self._write_messages(bag, step)
        if self._suffix == ".json":
            head = {"job": job.name, "input": str(source.path), "settings": self._settings.as_dict()}
            records = self._stack.enter_context(JsonWriter(self.path, head, "frames"))
            return lambda step: records.write(step.row() | (job.record(step.frame) if step.frame else {}))
        names = ["frame", "stamp_ns" if isinstance(source, BagSource) else "file", "state", "reason", *job.csv_columns]
        table = self._stack.enter_context(CsvWriter(self.path, names))
        return lambda step: table.write(step.row() | (job.csv_row(step.frame) if step.state == "ok" else {}))

    def _write_messages(self, bag: BagWriter, step: Step) -> None:
        messages = list(step.frame.messages()) if step.frame else []
        if step.frame and not isinstance(self._source, BagSource):  # there is no input bag to play beside it
            cloud = step.frame.cloud
            messages.insert(0, cloud_message("points", header(cloud.frame_id, cloud.stamp_ns), cloud.points))
        reason = step.reason or "; ".join(step.frame.warnings.values())
        status = {"level": WARN if reason else OK, "name": self._job.name, "message": reason or "ok"}
        diagnostics = {"header": header("", step.arrival.time_ns), "status": [status]}
        for message in [*messages, Outgoing("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", diagnostics)]:
            bag.write(message, step.arrival.time_ns)


def _clear(path: Path) -> None:
    """Removes a file, or what a bag's folder holds. sqlite would apply an old journal to the new database."""
    for each in list(path.iterdir()) if path.is_dir() else [path, *journals_of(path)]:
        if each.is_dir() and not each.is_symlink():
            shutil.rmtree(each)
        else:
            each.unlink(missing_ok=True)
