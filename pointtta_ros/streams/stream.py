"""What every cloud goes through before a job sees it: units, time, TF and the viewpoint."""

import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from pointtta_ros.errors import InputError
from pointtta_ros.io.messages import Outgoing
from pointtta_ros.io.pointcloud2 import Cloud, decode
from pointtta_ros.io.tf_tree import MissingTransform, TfTree
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.stamps import jumped_back
from pointtta_ros.streams.recent import Recent
from pointtta_ros.streams.sensors import SensorChoice
from pointtta_ros.streams.settings import StreamSettings

log = logging.getLogger(__name__)

AnyStreamSettings = TypeVar("AnyStreamSettings", bound=StreamSettings)
Frame = TypeVar("Frame")

WORLD_FRAMES = ("odom", "map", "world", "earth")
UNSTAMPED_PERIOD_S = 0.1  # what trackers are told when stamps are zero
GIVE_UP_S = 1.0  # TF this far from a cloud's stamp is not late: it has stopped, or runs on another clock


class Stream(ABC, Generic[AnyStreamSettings, Frame]):
    """Topics, bags and files all call `process`. Only TF and `side_inputs` may arrive on another thread."""

    outputs: Mapping[str, str]  # topic: message type
    kept_companions = 1  # messages of the topic that is matched to clouds by stamp

    def __init__(self, settings: AnyStreamSettings) -> None:
        self.settings = settings
        self.tf = TfTree()
        self.side_inputs: dict[str, tuple[str, Callable[[Any], None]]] = {}  # topic: message type, callback
        self.warnings: dict[str, str] = {}  # about the latest cloud, by kind
        self.time_jumps = 0
        self._companions = Recent(self.kept_companions)
        self._logged: set[str] = set()
        self._last_stamp_ns = 0
        self._last_tf_stamp_ns = 0
        self._unstamped = 0
        self._sensor = SensorChoice()

    @abstractmethod
    def messages(self, frame: Frame, topics: Container[str] | None = None) -> Iterator[Outgoing]:
        """What to publish for a frame, most urgent first. Each is made when asked for, and only if in `topics`."""

    @abstractmethod
    def warm_up(self) -> None: ...

    @abstractmethod
    def reset(self) -> None:
        """Forgets what was tracked and what was adapted."""

    @abstractmethod
    def _context(self, cloud: Cloud, patient: bool) -> Any:
        """All that the job needs from other topics. If `patient`, what may yet arrive is an InputError too."""

    @abstractmethod
    def _process(self, cloud: Cloud, time_s: float) -> Frame: ...

    def configure(self, settings: AnyStreamSettings) -> None:
        if (settings.fixed_frame, settings.cloud_units) != (self.settings.fixed_frame, self.settings.cloud_units):
            self.reset()
        self.settings = settings

    def on_tf(self, message: Any, static: bool = False) -> None:
        self.tf.add_message(message, static)

    def decode(self, message: Any) -> Cloud:
        return decode(message, filter(None, [self.settings.label_field]), self.settings.max_cloud_points)

    def waiting_for(self, cloud: Cloud) -> str:
        """What has not yet arrived for this cloud's frame and stamp; empty once it can be processed."""
        if self._sensor.refuses(cloud.frame_id):
            return ""
        self._follow_jump(cloud.stamp_ns)
        try:
            self._context(cloud, patient=True)
        except InputError as error:
            return str(error)
        return ""

    def process(self, cloud: Cloud) -> Frame:
        """An InputError means: skip this cloud, for that reason, and go on."""
        self.warnings = {}
        if (before := self._sensor.follow(cloud.frame_id)) is not None:
            self._warn("frame", f"the cloud's frame changed from {before!r} to {cloud.frame_id!r}; reset")
            self.reset()
        self._follow_jump(cloud.stamp_ns)
        self._last_stamp_ns = max(cloud.stamp_ns, self._last_stamp_ns)
        if cloud.frame_id and not cloud.stamp_ns:
            self._warn("stamp", "the cloud's stamp is zero: using the latest TF, and copying the stamp to outputs")
        self._unstamped += not cloud.stamp_ns
        try:
            return self._process(self._in_metres(cloud), cloud.stamp_s or self._unstamped * UNSTAMPED_PERIOD_S)
        except (torch.cuda.OutOfMemoryError, MemoryError) as error:
            kind = "memory" if isinstance(error, MemoryError) else "GPU memory"
        torch.cuda.empty_cache()  # here the traceback no longer holds the frame's tensors
        raise InputError(f"out of {kind}; free some, or send fewer points")

    def _in_metres(self, cloud: Cloud) -> Cloud:
        scale = METRES_PER[self.settings.cloud_units]
        if scale == 1:
            return cloud
        viewpoint = None if cloud.viewpoint is None else cloud.viewpoint * scale
        return dataclasses.replace(cloud, points=cloud.points * scale, viewpoint=viewpoint)

    def _labels(self, cloud: Cloud) -> np.ndarray | None:
        name = self.settings.label_field
        if name and name not in cloud.fields:
            raise InputError(f"the cloud has no field {name!r}; its fields are: {', '.join(cloud.fields) or 'x, y, z'}")
        return cloud.fields.get(name)

    def _follow_jump(self, time_ns: int) -> None:
        if not (time_ns and jumped_back(time_ns / 1e9, self._last_stamp_ns / 1e9)):
            return
        log.info("time jumped back by %.3f s: resetting", (self._last_stamp_ns - time_ns) / 1e9)
        # Messages of the new timeline may be in already. They are nearer the new stamp than the old one.
        self.tf.clear(after_ns=(middle_ns := (time_ns + self._last_stamp_ns) // 2))
        self._companions.clear(after_ns=middle_ns)
        self._last_stamp_ns = self._last_tf_stamp_ns = 0
        self.time_jumps += 1
        self.reset()

    def _warn(self, kind: str, text: str) -> None:
        self.warnings = self.warnings | {kind: text}
        if kind not in self._logged:
            self._logged.add(kind)
            log.warning("%s", text)

    def _may_send_tf(self, parent: str, time_ns: int) -> bool:
        """True once a stamp: tf2 would keep both of two poses. Zero means "latest", so that one is always sent."""
        if not parent:
            self._warn("parent", "the cloud has no frame_id, so no TF is published")
        repeated = 0 < time_ns == self._last_tf_stamp_ns
        self._last_tf_stamp_ns = time_ns
        return bool(parent) and not repeated

    def _named_frame(self, name: str, usual: str, cloud: Cloud, insist: bool) -> np.ndarray | None:
        """`T_frame_cloud` for a setting that names a frame, names none, or is `auto` for the usual one if TF has it."""
        if name != "auto":
            return self.tf.lookup(name, cloud.frame_id, cloud.stamp_ns) if name else None
        frames = self.tf.nearest_named(usual, cloud.frame_id)
        if len(frames) > 1:
            self._warn(usual, f"{' and '.join(frames)} are as near to {cloud.frame_id!r} in TF; going on without them")
        if len(frames) != 1:
            return None
        (frame,) = frames
        try:
            return self.tf.lookup(frame, cloud.frame_id, cloud.stamp_ns)
        except MissingTransform as error:
            if insist and error.late_s < GIVE_UP_S:
                raise
            self._warn(usual, f"{error}; going on without it")
            return None

    def _world(self, cloud: Cloud, patient: bool) -> np.ndarray | None:
        """Odometry that nobody asked for is worth a wait, but not a frame: the trackers also work without."""
        return self._named_frame(self.settings.fixed_frame, "odom", cloud, insist=patient)

    def _viewpoint(self, cloud: Cloud) -> np.ndarray | None:
        """Where the sensor stood. None if the cloud is in a world frame, whose origin it is not, and nothing says."""
        if self.settings.sensor_frame:
            return self.tf.lookup(cloud.frame_id, self.settings.sensor_frame, cloud.stamp_ns)[:3, 3]
        if self.settings.viewpoint:
            return np.array(self.settings.viewpoint)
        if cloud.viewpoint is not None:
            return cloud.viewpoint
        if cloud.frame_id.rpartition("/")[2] in WORLD_FRAMES or cloud.frame_id == self.settings.fixed_frame != "":
            self._warn("viewpoint", f"the cloud is in {cloud.frame_id!r}: set sensor_frame to say where the sensor is")
            return None
        return np.zeros(3)
