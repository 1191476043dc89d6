"""What is known to be true of each frame, from a TF frame, a topic or a cloud file; all in the cloud's frame."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.recordings.settings import ScoringSettings
from pointtta_ros.evaluation.recordings.sources import BagSource, Source
from pointtta_ros.evaluation.recordings.truth_files import STAMP_TOLERANCE_S, TrueBox
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.messages import frame_id, matrix, stamp_ns
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, Cloud, decode
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.streams.markers import CUBE
from pointtta_ros.streams.recent import Recent

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream

BOX_TYPES = ("vision_msgs/msg/Detection3DArray", "visualization_msgs/msg/MarkerArray")
POSE_TYPES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
_ADD = 0


class _Markers:
    """A MarkerArray's boxes, under the header that the array itself lacks."""

    def __init__(self, message: Any) -> None:
        self.cubes = [each for each in message.markers if each.type == CUBE and each.action == _ADD]
        self.header = self.cubes[0].header if self.cubes else None


class Truth:
    """Each question gives None, or nothing, where the truth does not cover the frame; `gap` then says why."""

    def __init__(self, settings: ScoringSettings, source: Source, stream: "Stream", msgtypes: tuple[str, ...]) -> None:
        self._frame, self._tf, self._msgtype = settings.truth_frame.lstrip("/"), stream.tf, ""
        self._units, self._messages, self._is_map = stream.settings.cloud_units, Recent(64), False
        self._surface = read_cloud(settings.truth_cloud, self._units, ()).points if settings.truth_cloud else None
        self.is_given = bool(settings.truth_frame or settings.truth_topic or settings.truth_cloud)
        self.gap = ""
        if not isinstance(source, BagSource):
            if settings.truth_frame or settings.truth_topic:
                raise InputError("truth_frame and truth_topic need a bag")
            return
        source.also_waits = self._is_late
        if settings.truth_topic:
            topic = source.bag.find(settings.truth_topic, (POINT_CLOUD, *msgtypes), "--truth-topic")
            if topic == source.topic:
                raise InputError(f"{topic} cannot be both the input and the truth")
            self._msgtype = source.bag.topics[topic].msgtype
            self._is_map = self._msgtype == POINT_CLOUD and source.bag.topics[topic].count == 1
            if self._is_map:  # published once, so it holds for every frame
                self._map = source.bag.message(next(source.bag.records([topic])))
            else:
                source.listeners[topic] = self._on_message

    def pose(self, cloud: Cloud) -> np.ndarray | None:
        if self._frame:
            return self._from(self._frame, cloud)
        if self._msgtype not in POSE_TYPES or (message := self._message(cloud)) is None:
            return None
        return self._placed(message.header, getattr(message.pose, "pose", message.pose), cloud)

    def surface(self, cloud: Cloud) -> np.ndarray | None:
        if self._msgtype != POINT_CLOUD or (message := self._map if self._is_map else self._message(cloud)) is None:
            return self._surface
        try:
            true = decode(message)
        except InputError as error:
            self.gap = str(error)
            return None
        T_cloud_true = self._from(true.frame_id, cloud)
        return None if T_cloud_true is None else transformed(T_cloud_true, true.points * METRES_PER[self._units])

    def boxes(self, cloud: Cloud) -> list[TrueBox]:
        if self._frame and (T_cloud_centre := self.pose(cloud)) is not None:
            return [TrueBox(T_cloud_centre, None, "", self._frame)]
        if self._msgtype not in BOX_TYPES or (message := self._message(cloud)) is None:
            return []
        if isinstance(message, _Markers):
            given = [(each.header, each.pose, each.scale, each.ns, f"{each.ns}/{each.id}") for each in message.cubes]
        else:
            given = [
                (
                    each.header if frame_id(each.header) else message.header,
                    each.bbox.center,
                    each.bbox.size,
                    _class_of(each),
                    getattr(each, "id", ""),
                )
                for each in message.detections
            ]
        return [
            TrueBox(T_cloud_box, np.array([size.x, size.y, size.z]), kind, track)
            for header, pose, size, kind, track in given
            if (T_cloud_box := self._placed(header, pose, cloud)) is not None
        ]

    def _on_message(self, message: Any) -> None:
        message = _Markers(message) if hasattr(message, "markers") else message
        if message.header is not None:
            self._messages.add(message)

    def _is_late(self, cloud: Cloud) -> bool:
        if self._frame and self._from(self._frame, cloud) is None:
            return True
        if not self._msgtype or self._is_map:
            return False
        # One that is stamped just before the cloud may yet be followed by a nearer one.
        message = self._messages.nearest(cloud.stamp_ns + int(STAMP_TOLERANCE_S * 1e9), STAMP_TOLERANCE_S)
        return message is None or stamp_ns(message.header) < cloud.stamp_ns

    def _message(self, cloud: Cloud) -> Any:
        message = self._messages.nearest(cloud.stamp_ns, STAMP_TOLERANCE_S)
        if message is None:
            self.gap = f"no message on truth_topic is stamped within {STAMP_TOLERANCE_S} s of a cloud"
        return message

    def _from(self, frame: str, cloud: Cloud) -> np.ndarray | None:
        try:
            return self._tf.lookup(cloud.frame_id, frame or cloud.frame_id, cloud.stamp_ns)
        except InputError as error:
            self.gap = f"{error}; the bag's frames are {', '.join(sorted(self._tf.frames)[:20]) or 'none'}"
            return None

    def _placed(self, header: Any, pose: Any, cloud: Cloud) -> np.ndarray | None:
        T_cloud_header = self._from(frame_id(header), cloud)
        try:
            return None if T_cloud_header is None else T_cloud_header @ matrix(pose)
        except InputError as error:
            self.gap = str(error)
            return None


def _class_of(detection: Any) -> str:
    """Of the first hypothesis; ROS 1 gives a number."""
    first = next(iter(detection.results), None)
    return "" if first is None else str(first.hypothesis.class_id if hasattr(first, "hypothesis") else first.id)
