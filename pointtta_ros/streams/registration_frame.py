"""One cloud's registration, as arrays and as messages."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.io.messages import Outgoing, header, pose, pose_with_covariance, tf_message, xyz
from pointtta_ros.io.pointcloud2 import encode
from pointtta_ros.registration.elastic.posterior import VARIANCE_PER_MEAN_SQUARED
from pointtta_ros.registration.results import Fit
from pointtta_ros.streams.anatomy import Anatomy, Part
from pointtta_ros.streams.frame import Frame
from pointtta_ros.streams.markers import SPHERE, Markers, colour_of
from pointtta_ros.streams.overlay import Outline, Overlay

OUTPUTS = {
    "pose": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "targets": "vision_msgs/msg/Detection3DArray",
    "registered": "sensor_msgs/msg/PointCloud2",
    "structures": "sensor_msgs/msg/PointCloud2",
    "markers": "visualization_msgs/msg/MarkerArray",
    "overlay": "sensor_msgs/msg/Image",
}
ORGAN_COLOUR, LOST_COLOUR = (0.8, 0.35, 0.3), (0.55, 0.55, 0.55)
LANDMARK_SIZE_M, TEXT_HEIGHT_M = 0.004, 0.008


@dataclass(frozen=True)
class Target:
    part: Part
    position: np.ndarray  # of its centre, in the cloud's frame
    expected_error_m: float
    lost: bool  # that error is too large for the position to be published
    number: int  # among all structures, from 1


@dataclass(frozen=True)
class RegistrationFrame(Frame):
    fit: Fit
    deformation: Any  # a Deformation; None if the fit was refused or elastic is off
    anatomy: Anatomy
    max_error_m: float
    parent_frame: str  # of the messages
    T_parent_cloud: np.ndarray
    overlay: Overlay | None = None

    @property
    def reason(self) -> str:
        return self.fit.reason

    def apply(self, model_points: np.ndarray) -> np.ndarray:
        """Their place in the cloud's frame."""
        return (self.deformation or self.fit).apply(model_points)

    def in_metres(self, model_points: np.ndarray) -> np.ndarray:
        """The same, freed of a scale that was unknown: TF and cameras are metric, so all messages are."""
        return self.apply(model_points) / self.fit.scale

    def uncertainty_m(self, model_points: np.ndarray) -> np.ndarray:
        return (self.deformation or self.fit).uncertainty_m(model_points)

    @cached_property
    def targets(self) -> list[Target]:
        parts = self.anatomy.structures
        if not parts:
            return []
        centres = np.array([part.centre for part in parts])
        placed = zip(parts, self.apply(centres), self.uncertainty_m(centres).tolist(), strict=True)
        return [
            Target(part, position, error_m, not error_m <= self.max_error_m, number)
            for number, (part, position, error_m) in enumerate(placed, 1)
        ]

    @property
    def held_targets(self) -> list[Target]:
        return [each for each in self.targets if not each.lost]

    @property
    def lost_targets(self) -> list[Target]:
        return [each for each in self.targets if each.lost]

    @property
    def lost_note(self) -> str:
        lost = [f"{each.part.name} ({1000 * each.expected_error_m:.0f} mm)" for each in self.lost_targets]
        return f"lost, as the expected error is over {1000 * self.max_error_m:g} mm: {', '.join(lost)}" if lost else ""

    def messages(self, topics: Container[str] | None = None) -> Iterator[Outgoing]:
        """A refused frame only takes the markers off the screen, and says so on the overlay."""
        head, topics = header(self.parent_frame, self.cloud.stamp_ns), OUTPUTS if topics is None else topics
        if child := self.child_frame:
            poses = {f"{child}_{each.part.suffix}": self._T_parent_target(each) for each in self.held_targets}
            yield tf_message(self.parent_frame, self.cloud.stamp_ns, {child: self._T_parent_model} | poses)
        makers = {"pose": self._pose, "registered": lambda: self._cloud({0: self.anatomy.organ})}
        if self.anatomy.structures:
            makers["targets"] = lambda: {"detections": [self._detection(each, head) for each in self.held_targets]}
            makers["structures"] = lambda: self._cloud({each.number: each.part for each in self.held_targets})
        for topic, msgtype in OUTPUTS.items():
            if self.fit.accepted and topic in makers and topic in topics:
                yield Outgoing(topic, msgtype, {"header": head, **makers[topic]()})
        if "markers" in topics:
            yield self._markers(head)
        if "overlay" in topics and self.overlay:
            yield self._overlay(self.overlay)

    @cached_property
    def _T_parent_model(self) -> np.ndarray:
        return self.T_parent_cloud @ self.fit.T_rigid

    def _T_parent_target(self, target: Target) -> np.ndarray:
        return rigid(self._T_parent_model[:3, :3], transformed(self.T_parent_cloud, target.position / self.fit.scale))

    def _placed(self, model_points: np.ndarray) -> np.ndarray:
        return transformed(self.T_parent_cloud, self.in_metres(model_points))

    def _pose(self) -> dict[str, Any]:
        return {"pose": pose_with_covariance(self.T_parent_cloud, self.fit.T_rigid, self.fit.covariance)}

    def _cloud(self, parts: dict[int, Part]) -> dict[str, Any]:
        points = np.concatenate([np.empty((0, 3)), *(part.points for part in parts.values())])
        ids = np.repeat(np.array(list(parts), int), [len(part.points) for part in parts.values()])
        return encode(self._placed(points), expected_error=self.uncertainty_m(points), structure_id=ids)

    def _detection(self, target: Target, head: dict[str, Any]) -> dict[str, Any]:
        centre, covariance = pose(self._T_parent_target(target)), np.zeros((6, 6))
        R = self.T_parent_cloud[:3, :3]
        covariance[:3, :3] = np.eye(3) * VARIANCE_PER_MEAN_SQUARED * target.expected_error_m**2
        covariance[3:, 3:] = R @ self.fit.covariance[3:, 3:] @ R.T
        result = {
            "hypothesis": {"class_id": target.part.name, "score": 1.0},
            "pose": {"pose": centre, "covariance": covariance.ravel()},
        }
        size = xyz(target.part.size_m)
        return {"header": head, "id": target.part.suffix, "bbox": {"center": centre, "size": size}, "results": [result]}

    def _overlay(self, overlay: Overlay) -> Outgoing:
        """A refused frame shows the reason and no anatomy."""
        if not self.fit.accepted:
            return Outgoing("overlay", OUTPUTS["overlay"], overlay.drawn([], f"NOT REGISTERED: {self.reason}"))
        vertices, faces = self.anatomy.organ.coarse
        outlines = [Outline(self.in_metres(vertices), faces)]
        for each in [*self.lost_targets, *self.held_targets]:
            (vertices, faces), radius_m = each.part.coarse, 2 * each.expected_error_m
            colour, note = (
                (LOST_COLOUR, "LOST") if each.lost else (colour_of(each.number), f"±{1000 * radius_m:.0f} mm")
            )
            centre, label = each.position / self.fit.scale, f"{each.part.name} {note}"
            outlines.append(Outline(self.in_metres(vertices), faces, colour, label, centre, radius_m))
        lost = ", ".join(each.part.name for each in self.lost_targets)
        return Outgoing("overlay", OUTPUTS["overlay"], overlay.drawn(outlines, lost and f"LOST: {lost}"))

    def _markers(self, head: dict[str, Any]) -> Outgoing:
        markers = Markers(head)
        if not self.fit.accepted:
            return markers.outgoing()
        vertices, faces = self.anatomy.organ.coarse
        markers.mesh(("organ", 0), self._placed(vertices), faces, ORGAN_COLOUR, alpha=0.4)
        if lost := [each.part.name for each in self.lost_targets]:
            middle = self._placed(self.anatomy.organ.centre[None])[0]
            markers.text(("lost", 0), middle, TEXT_HEIGHT_M, f"LOST: {', '.join(lost)}")
        for target in self.held_targets:
            index = target.number
            T, colour, (vertices, faces) = self._T_parent_target(target), colour_of(index), target.part.coarse
            if len(faces):
                markers.mesh(("structures", index), self._placed(vertices), faces, colour, alpha=1.0)
            else:
                markers.solid(SPHERE, ("structures", index), T, [LANDMARK_SIZE_M] * 3, colour, alpha=1.0)
            # 95% of errors lie within twice the expected one.
            markers.solid(SPHERE, ("uncertainty", index), T, [4 * target.expected_error_m] * 3, colour, 0.2)
            markers.text(("names", index), T[:3, 3], TEXT_HEIGHT_M, target.part.name)
        return markers.outgoing()
