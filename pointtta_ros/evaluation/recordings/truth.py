"""What is known to be true of each frame, from a TF frame, a topic or a cloud file; all in the cloud's frame."""

from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.recordings.settings import ScoringSettings
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.messages import frame_id, matrix, stamp_ns
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.streams.inputs import Inputs, Match, SideInput
from pointtta_ros.streams.markers import CUBE
from pointtta_ros.streams.replay.label_files import STAMP_TOLERANCE_S, TrueBox
from pointtta_ros.streams.replay.sources import BagSource, Source

BOX_TYPES = ("vision_msgs/msg/Detection3DArray", "visualization_msgs/msg/MarkerArray")
POSE_TYPES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
_ADD = 0
MARKERS = BOX_TYPES[1]


def _cubes(markers: Any) -> list[Any]:
    return [each for each in markers.markers if each.type == CUBE and each.action == _ADD]


def _markers_stamp_ns(markers: Any) -> int:
    """The array has no header of its own. One without boxes fits no time."""
    return next((stamp_ns(each.header) for each in _cubes(markers)), -1 << 62)


class GroundTruth:
    """Each question gives None, or nothing, where the truth does not cover the frame; `gap` then says why."""

    def __init__(self, settings: ScoringSettings, source: Source, msgtypes: tuple[str, ...]) -> None:
        self._frame, self._msgtype, self._units = settings.truth_frame.lstrip("/"), "", settings.cloud_units
        self._surface = read_cloud(settings.truth_cloud, self._units, ()).points if settings.truth_cloud else None
        self.is_given = bool(settings.truth_frame or settings.truth_topic or settings.truth_cloud)
        self.gap, self._map, self.side_inputs = "", None, dict[str, SideInput]()
        if not isinstance(source, BagSource):
            if settings.truth_frame or settings.truth_topic:
                raise InputError("truth_frame and truth_topic need a bag")
        elif settings.truth_topic:
            topic = source.bag.find(settings.truth_topic, (POINT_CLOUD, *msgtypes), "--truth-topic")
            self._msgtype = source.bag.topics[topic].msgtype
            side = SideInput(self._msgtype, Match.STAMP, STAMP_TOLERANCE_S, kept=64)
            self.side_inputs["truth"] = side._replace(stamp_ns=_markers_stamp_ns) if self._msgtype == MARKERS else side
            if self._msgtype == POINT_CLOUD and source.bag.topics[topic].count == 1:  # so it holds for every frame
                self._map = source.bag.message(next(source.bag.records([topic])))

    def missing(self, inputs: Inputs) -> str:
        lacks_frame = self._frame and self._from(self._frame, inputs) is None
        return self.gap if lacks_frame or (self._msgtype and self._message(inputs) is None) else ""

    def pose(self, inputs: Inputs) -> np.ndarray | None:
        if self._frame:
            return self._from(self._frame, inputs)
        if self._msgtype not in POSE_TYPES or (message := self._message(inputs)) is None:
            return None
        return self._placed(
            message.header, message.pose.pose if "Covariance" in self._msgtype else message.pose, inputs
        )

    def surface(self, inputs: Inputs) -> np.ndarray | None:
        if self._msgtype != POINT_CLOUD or (message := self._message(inputs)) is None:
            return self._surface
        try:
            true = decode(message)
        except InputError as error:
            self.gap = str(error)
            return None
        T_cloud_true = self._from(true.frame_id, inputs)
        return None if T_cloud_true is None else transformed(T_cloud_true, true.points * METRES_PER[self._units])

    def boxes(self, inputs: Inputs) -> list[TrueBox]:
        if self._frame and (T_cloud_centre := self.pose(inputs)) is not None:
            return [TrueBox(T_cloud_centre, None, "", self._frame)]
        if self._msgtype not in BOX_TYPES or (message := self._message(inputs)) is None:
            return []
        if self._msgtype == MARKERS:
            given = [(each.header, each.pose, each.scale, each.ns, f"{each.ns}/{each.id}") for each in _cubes(message)]
        else:
            headers = [each.header if frame_id(each.header) else message.header for each in message.detections]
            given = [
                (head, each.bbox.center, each.bbox.size, _class_of(each), getattr(each, "id", ""))
                for head, each in zip(headers, message.detections, strict=True)
            ]
        return [
            TrueBox(T_cloud_box, np.array([size.x, size.y, size.z]), kind, track)
            for header, pose, size, kind, track in given
            if (T_cloud_box := self._placed(header, pose, inputs)) is not None
        ]

    def _message(self, inputs: Inputs) -> Any:
        if (message := self._map or inputs.messages.get("truth")) is None:
            self.gap = f"no message on truth_topic is stamped within {STAMP_TOLERANCE_S} s of a cloud"
        return message

    def _from(self, frame: str, inputs: Inputs) -> np.ndarray | None:
        cloud = inputs.cloud
        try:
            return inputs.tf.lookup(cloud.frame_id, frame or cloud.frame_id, cloud.stamp_ns)
        except InputError as error:
            self.gap = f"{error}; the bag's frames are {', '.join(sorted(inputs.tf.frames)[:20]) or 'none'}"
            return None

    def _placed(self, header: Any, pose: Any, inputs: Inputs) -> np.ndarray | None:
        T_cloud_header = self._from(frame_id(header), inputs)
        try:
            return None if T_cloud_header is None else T_cloud_header @ matrix(pose)
        except InputError as error:
            self.gap = str(error)
            return None


def _class_of(detection: Any) -> str:
    """Of the first hypothesis; ROS 1 gives a number."""
    first = next(iter(detection.results), None)
    return "" if first is None else str(first.hypothesis.class_id if hasattr(first, "hypothesis") else first.id)
