"""ROS messages without ROS. Incoming ones are read by attribute; outgoing ones are nested dicts of their fields."""

import functools
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid

# rosbags knows the common interfaces only, and Humble's bags carry no definitions.
_VISION_MSGS = {
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "Detection3D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\nstring id",
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}


class Outgoing(NamedTuple):
    topic: str
    msgtype: str
    fields: dict[str, Any]  # those left out keep their defaults


class IndexedPoints(NamedTuple):
    """A list of Point messages in which each vertex is made once: making them is what a mesh marker costs."""

    vertices: np.ndarray
    indices: np.ndarray

    def built(self, point_class: Any) -> list:
        points = [point_class(x=x, y=y, z=z) for x, y, z in self.vertices.tolist()]
        return [points[index] for index in self.indices.ravel().tolist()]


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec) * 1_000_000_000 + int(header.stamp.nanosec)


def frame_id(header: Any) -> str:
    return header.frame_id.lstrip("/")  # ROS 1 recordings may start names with a slash


def matrix(message: Any) -> np.ndarray:
    """The 4 x 4 matrix of a Pose or a Transform."""
    from transforms3d.quaternions import quat2mat

    is_pose = hasattr(message, "position")
    t, q = (message.position, message.orientation) if is_pose else (message.translation, message.rotation)
    translation, quaternion = np.array([t.x, t.y, t.z]), np.array([q.w, q.x, q.y, q.z])
    if not np.isfinite(translation).all() or not abs(np.linalg.norm(quaternion) - 1) < 0.05:
        raise InputError("a pose is not finite, or its quaternion is not of unit length")
    return rigid(quat2mat(quaternion), translation)


def header(frame: str, time_ns: int) -> dict[str, Any]:
    sec, nanosec = divmod(time_ns, 1_000_000_000)
    return {"frame_id": frame, "stamp": {"sec": sec, "nanosec": nanosec}}


def xyz(vector: Any) -> dict[str, float]:
    return dict(zip("xyz", map(float, vector), strict=True))


def pose(T: np.ndarray) -> dict[str, Any]:
    from transforms3d.quaternions import mat2quat

    orientation = dict(zip("wxyz", mat2quat(T[:3, :3]).tolist(), strict=True))
    return {"position": xyz(T[:3, 3]), "orientation": orientation}


def pose_with_covariance(
    T_parent_cloud: np.ndarray, T_cloud_thing: np.ndarray, covariance: np.ndarray
) -> dict[str, Any]:
    """`covariance` is along the cloud's axes."""
    turn = np.zeros((6, 6))
    turn[:3, :3] = turn[3:, 3:] = T_parent_cloud[:3, :3]
    return {"pose": pose(T_parent_cloud @ T_cloud_thing), "covariance": (turn @ covariance @ turn.T).ravel()}


def tf_message(parent: str, time_ns: int, T_parent_children: dict[str, np.ndarray]) -> Outgoing:
    transforms = [
        {
            "header": header(parent, time_ns),
            "child_frame_id": child,
            "transform": dict(zip(("translation", "rotation"), pose(T).values(), strict=True)),
        }
        for child, T in T_parent_children.items()
    ]
    return Outgoing("/tf", "tf2_msgs/msg/TFMessage", {"transforms": transforms})


@functools.cache
def typestore() -> Any:
    """The rosbags types of everything that the streams read and write."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    for name, definition in _VISION_MSGS.items():
        store.register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
    return store


class RosbagsBuilder:
    """Makes rosbags messages, which have no defaults of their own, from outgoing fields."""

    def __init__(self, store: Any) -> None:
        self._store = store

    def __call__(self, msgtype: str, fields: dict[str, Any]) -> Any:
        if msgtype == "geometry_msgs/msg/Quaternion":
            fields = {"w": 1.0} | fields
        described = dict(self._store.fielddefs[msgtype][1])
        names = described.keys() | fields.keys()
        return self._store.types[msgtype](**{name: self._value(described[name], fields.get(name)) for name in names})

    def _value(self, description: tuple, value: Any) -> Any:
        kind, detail = description
        if kind.name == "NAME":
            return self(detail, value or {})
        if kind.name == "BASE":
            return value if value is not None else "" if detail[0] == "string" else 0
        (item_kind, item_detail), length = detail
        if isinstance(value, IndexedPoints):
            return value.built(self._store.types[item_detail])
        if item_kind.name == "NAME" or item_detail[0] == "string":
            return [self._value(detail[0], item) for item in value or ()]
        if value is None:
            return np.zeros(length if kind.name == "ARRAY" else 0, item_detail[0])
        return np.asarray(value, item_detail[0])
