"""One cloud's completed objects, as arrays and as messages."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from pointtta_ros.completion.collision import CollisionShape
from pointtta_ros.completion.results import CompletedObject, SceneSummary
from pointtta_ros.io.colours import RGB
from pointtta_ros.io.messages import Outgoing, header, pose, pose_with_covariance, tf_message, xyz
from pointtta_ros.io.pointcloud2 import cloud_message, encode_parts
from pointtta_ros.streams.frame import Frame
from pointtta_ros.streams.lookups import Parent
from pointtta_ros.streams.markers import CUBE, Markers, colour_of

OUTPUTS = {
    "completed": "sensor_msgs/msg/PointCloud2",
    "unexplained": "sensor_msgs/msg/PointCloud2",
    "objects": "vision_msgs/msg/Detection3DArray",
    "object_odometry": "nav_msgs/msg/Odometry",
    "markers": "visualization_msgs/msg/MarkerArray",
}
_ARROW_S = 0.5
_UNKNOWN_TURN_RAD_S = 1.0  # one sigma


@dataclass(frozen=True)
class CompletionFrame(Frame):
    objects: list[CompletedObject]  # in the cloud's frame
    detections: Sequence[Any] = ()  # the Detection3D messages that `box_index` counts
    summary: SceneSummary = field(default_factory=SceneSummary)
    labelled: bool = False  # the objects came from a segmenter's labels
    _: KW_ONLY
    world: Parent  # the frame of the odometry, and that of the robot; each is the cloud's if TF has none
    base: Parent
    prefix: str  # of each object's name

    @property
    def unexplained(self) -> np.ndarray:
        return self.cloud.points.take(self.summary.unexplained_rows, axis=0)

    def columns(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The points of all objects, and the fields that go with them."""
        points, columns = zip(*self._parts(), strict=True)
        return np.concatenate(points), {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}

    def collision_shapes(self) -> dict[str, CollisionShape]:
        """By name, in the base's frame."""
        shapes = {f"{self.prefix}_table_{number}": each for number, each in enumerate(self.summary.tables, 1)}
        shapes |= {f"{self.prefix}_{each.id}": each.collision_shape for each in self.objects}
        return {name: each.placed(self.base.T_parent_cloud @ each.T_scan_shape) for name, each in shapes.items()}

    def messages(self, topics: Container[str] | None = None) -> Iterator[Outgoing]:
        head, topics = header(self.cloud.frame_id, self.cloud.stamp_ns), OUTPUTS if topics is None else topics
        if self.child_frame:
            poses = {f"{self.child_frame}_{each.id}": each.T_scan_object for each in self.objects}
            yield tf_message(self.cloud.frame_id, self.cloud.stamp_ns, poses)
        if "completed" in topics:
            yield Outgoing("completed", OUTPUTS["completed"], {"header": head, **encode_parts(self._parts())})
        if "unexplained" in topics:
            colour = {} if self._rgb is None else {RGB: self._rgb.take(self.summary.unexplained_rows)}
            yield cloud_message("unexplained", head, self.unexplained, **colour)
        if "objects" in topics:
            detections = [self._detection(each, head) for each in self.objects]
            yield Outgoing("objects", OUTPUTS["objects"], {"header": head, "detections": detections})
        if "object_odometry" in topics:
            yield from map(self._odometry, self.objects)
        if "markers" in topics:
            yield self._markers(head)

    def _parts(self) -> list[tuple[np.ndarray, dict[str, np.ndarray]]]:
        parts = [_part(each.points, each.normals, each.confidence, each.inferred, each.id) for each in self.objects]
        nothing = np.empty((0, 3), np.float32)
        parts = parts or [_part(nothing, nothing, nothing[:, 0], np.empty(0, bool), 0)]
        for (points, columns), each in zip_longest(parts, self.objects) if self.labelled else ():
            columns["label"] = np.full(len(points), each.label if each else 0, np.uint32)
        for (_, columns), each in zip_longest(parts, self.objects) if self._rgb is not None else ():
            columns[RGB] = each.carried(self._rgb) if each else np.empty(0, np.float32)
        return parts

    @cached_property
    def _rgb(self) -> Any:
        """As float32, which is what PCL reads."""
        packed = self.cloud.fields.get(RGB)
        return None if packed is None else packed.astype(np.uint32, copy=False).view(np.float32)

    def _odometry(self, completed: CompletedObject) -> Outgoing:
        """A twist is along the object's own axes, and against the message's frame."""
        T_world_cloud, T_cloud_object = self.world.T_parent_cloud, completed.T_scan_object
        fields = {
            "header": header(self.world.name, self.cloud.stamp_ns),
            "child_frame_id": f"{self.prefix}_{completed.id}",
            "pose": pose_with_covariance(T_world_cloud, T_cloud_object, completed.covariance),
            "twist": {
                "twist": {"linear": xyz(completed.velocity_m_s @ T_cloud_object[:3, :3])},
                "covariance": np.diag(np.repeat([completed.velocity_sigma_m_s, _UNKNOWN_TURN_RAD_S], 3) ** 2).ravel(),
            },
        }
        return Outgoing("object_odometry", OUTPUTS["object_odometry"], fields)

    def _detection(self, completed: CompletedObject, head: dict[str, Any]) -> dict[str, Any]:
        centre = {"pose": pose(completed.T_scan_object), "covariance": completed.covariance.ravel()}
        given = () if completed.box_index is None else self.detections[completed.box_index].results
        classes = [(each.hypothesis.class_id, each.hypothesis.score) for each in given]
        return {
            "header": head,
            "id": str(completed.id),
            "bbox": {"center": centre["pose"], "size": xyz(completed.box[3:6])},
            "results": [
                {"hypothesis": {"class_id": name, "score": float(score)}, "pose": centre}
                for name, score in classes or [(completed.category, completed.score)]
            ],
        }

    def _markers(self, head: dict[str, Any]) -> Outgoing:
        markers = Markers(head, lasting=self.lasting)
        for each in self.objects:
            T, size, colour = each.T_scan_object, each.box[3:6], colour_of(each.id)
            markers.solid(CUBE, ("boxes", each.id), T, size, colour, alpha=0.25)
            markers.text(("ids", each.id), T[:3, 3] + 0.7 * size[2] * T[:3, 2], 0.3 * size[2], str(each.id))
            if np.linalg.norm(each.velocity_m_s) > 2 * each.velocity_sigma_m_s:
                markers.arrow(
                    ("velocities", each.id), T[:3, 3], each.velocity_m_s * _ARROW_S, 0.05 * size.max(), colour
                )
            if each.mesh is not None:
                markers.mesh(("meshes", each.id), each.mesh.vertices, each.mesh.faces, colour, alpha=1.0)
        return markers.outgoing()


def _part(
    points: np.ndarray, normals: np.ndarray, confidence: np.ndarray, inferred: np.ndarray, id: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    columns = dict(zip(("normal_x", "normal_y", "normal_z"), normals.T, strict=True))
    ids = np.full(len(points), id, np.int32)
    return points, columns | {"confidence": confidence, "object_id": ids, "inferred": inferred.view(np.uint8)}
