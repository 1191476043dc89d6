"""Keeping MoveIt's planning scene in step, with as few CollisionObject messages as will do."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pointtta_ros.completion.collision import NORMALS, CollisionShape
from pointtta_ros.geometry.transforms import inverse, transformed
from pointtta_ros.io.messages import Outgoing, header, pose

TOPIC, COLLISION_OBJECT = "collision_object", "moveit_msgs/msg/CollisionObject"
ADD, REMOVE, MOVE = b"\0", b"\1", b"\3"
_SLACK_M, _SLACK_SHARE = 0.001, 0.015  # of a shape's width. A smaller change stays well within its padding


class CollisionObjects:
    def __init__(self) -> None:
        self._sent: dict[str, CollisionShape] = {}  # the oldest first
        self._header = header("", 0)

    def changes(self, shapes: Mapping[str, CollisionShape], frame: str, time_ns: int) -> Iterator[Outgoing]:
        """Nothing is removed before its successor is there."""
        is_same_frame, self._header = frame == self._header["frame_id"], header(frame, time_ns)
        for name, shape in shapes.items():
            sent, slack_m = self._sent.get(name), _SLACK_M + _SLACK_SHARE * (shape.offsets_m + shape.offsets_m[::-1])
            if sent is None or (spare_m := slack_m - np.abs(shape.offsets_m - sent.offsets_m)).min() < 0:
                yield self._add(name, shape)
            elif not is_same_frame or (_shift_m(sent, shape) > spare_m).any():
                self._sent[name] = sent.placed(shape.T_scan_shape)
                yield self._message(name, MOVE, pose=pose(shape.T_scan_shape))
        for name in [name for name in self._sent if name not in shapes]:
            del self._sent[name]
            yield self._message(name, REMOVE)

    def again(self, count: int | None = None) -> list[Outgoing]:
        """Adds all anew, for a listener that came late, or the `count` oldest, for one that missed a message."""
        return [self._add(name, shape) for name, shape in list(self._sent.items())[:count]]

    def _add(self, name: str, shape: CollisionShape) -> Outgoing:
        self._sent.pop(name, None)
        self._sent[name], (vertices, faces) = shape, shape.own_mesh
        mesh = {
            "vertices": [dict(zip("xyz", vertex, strict=True)) for vertex in vertices.tolist()],
            "triangles": [{"vertex_indices": face} for face in faces.astype(np.uint32)],
        }
        return self._message(name, ADD, pose=pose(shape.T_scan_shape), meshes=[mesh], mesh_poses=[pose(np.eye(4))])

    def _message(self, name: str, operation: bytes, **fields: Any) -> Outgoing:
        return Outgoing(TOPIC, COLLISION_OBJECT, {"header": self._header, "id": name, "operation": operation, **fields})


def _shift_m(sent: CollisionShape, shape: CollisionShape) -> np.ndarray:
    """How far the sent shape would move along each normal."""
    vertices = sent.own_mesh[0]
    return np.abs((transformed(inverse(sent.T_scan_shape) @ shape.T_scan_shape, vertices) - vertices) @ NORMALS.T).max(
        0
    )
