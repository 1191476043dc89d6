"""A completed shape, kept in a frame of its own, and its merging with measured points into a result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pointtta_ros.completion.objects import OUTPUT_POINTS, Shape
from pointtta_ros.completion.results import CompletedObject, ObjectMesh
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.geometry.boxes import box_around, box_pose, fit_box, yaw_of
from pointtta_ros.geometry.nearby import moved, nearest_within
from pointtta_ros.geometry.transforms import inverse, transformed

_OUTLINE_POINTS = 4096
_STRAY_SHARE = 0.03  # of the diagonal: a measured point farther from the shape and from all others is a stray
_POINT_SPACING_RAD = 0.003  # as seen from the sensor
_FEWEST_POINTS = 512


@dataclass(frozen=True, eq=False)
class Surface:
    """In the frame of its box."""

    points: np.ndarray
    normals: np.ndarray
    confidence: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, shape: Shape, yaw_rad: float | None) -> tuple["Surface", np.ndarray]:
        """The surface, and its pose in the shape's frame."""
        points = np.ascontiguousarray(shape.points, np.float32)
        outline = points[:_OUTLINE_POINTS]
        box = box_around(outline, fit_box(outline)[6] if yaw_rad is None else yaw_rad, trim=0.002)
        T_box_shape = inverse(box_pose(box))
        normals = shape.normals @ T_box_shape[:3, :3].T.astype(np.float32)
        return cls(moved(T_box_shape, points), normals, shape.confidence, box[3:6]), box_pose(box)

    @cached_property
    def diagonal_m(self) -> float:
        return float(np.linalg.norm(self.size))

    @cached_property
    def mesh(self) -> ObjectMesh:
        from pointtta_ros.completion.meshing import closed_mesh

        return closed_mesh(self.points)

    def half_turned(self) -> "Surface":
        flip = np.float32([-1, -1, 1])
        return Surface(self.points * flip, self.normals * flip, self.confidence, self.size)

    def normals_at(self, points: np.ndarray, eye: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Normals for measured points, which face the eye that saw them, and which points are near the surface."""
        found, _ = nearest_within(points, self.points[:_OUTLINE_POINTS], _STRAY_SHARE * self.diagonal_m)
        normals, near = self.normals.take(found, axis=0), found >= 0
        if not near.all():
            sight = eye - points[~near]
            normals[~near] = sight / (np.linalg.norm(sight, axis=1, keepdims=True) + 1e-12)
        return normals, near


def point_counts(segments: list[Segment], diagonals_m: list[float], cap: int) -> np.ndarray:
    """How many points each object gets: by its size as seen from the sensor, and together at most `cap`."""
    apparent = np.divide(diagonals_m, [max(each.range_m, 1e-6) for each in segments])
    wanted = np.clip(1.2 * (apparent / _POINT_SPACING_RAD) ** 2, _FEWEST_POINTS, OUTPUT_POINTS)
    if wanted.sum() > cap:
        floor = min(_FEWEST_POINTS, cap // (2 * len(segments)))
        wanted = floor + (wanted - floor) * (cap - floor * len(segments)) / (wanted - floor).sum()
    return wanted.astype(int)


def assemble(
    points: np.ndarray,
    T_scan_level: np.ndarray,
    segment: Segment,
    surface: Surface,
    T_level_box: np.ndarray,
    count: int,
    with_mesh: bool,
    **facts: Any,
) -> CompletedObject:
    """`count` points in the scan's frame: up to a quarter of them measured, unchanged but for strays."""
    T_box_level = inverse(T_level_box)
    measured = moved(T_box_level, segment.points[: count // 4])
    normals, kept = surface.normals_at(measured, transformed(T_box_level, segment.eye))
    if not kept.all():
        kept[~kept] = _have_company(measured[~kept], _STRAY_SHARE * surface.diagonal_m)
    rows = segment.rows[: len(kept)][kept]
    guessed = count - len(rows)

    T_scan_box = T_scan_level @ T_level_box
    mesh = ObjectMesh(transformed(T_scan_box, surface.mesh.vertices), surface.mesh.faces) if with_mesh else None
    return CompletedObject(
        points=np.concatenate([points.take(rows, axis=0), transformed(T_scan_box, surface.points[:guessed])]),
        normals=np.concatenate([normals[kept], surface.normals[:guessed]]) @ T_scan_box[:3, :3].T.astype(np.float32),
        inferred=np.arange(count) >= len(rows),
        confidence=np.concatenate([np.ones(len(rows), np.float32), surface.confidence[:guessed]]),
        box=np.concatenate([T_scan_box[:3, 3], surface.size, [yaw_of(T_scan_box)]]),
        T_scan_object=T_scan_box,
        scan_rows=segment.all_rows,
        box_index=segment.box_index,
        mesh=mesh,
        **facts,
    )


def uncompleted(
    points: np.ndarray, T_scan_level: np.ndarray, segment: Segment, box: np.ndarray, count: int, id: int
) -> CompletedObject:
    """What can be said of an object before the network has had time for it."""
    rows = segment.rows[: max(count // 4, 1)]
    sight = (segment.eye - segment.points[: len(rows)]) @ T_scan_level[:3, :3].T
    T_scan_box = T_scan_level @ box_pose(box)
    return CompletedObject(
        points=points[rows].astype(np.float64),
        normals=(sight / (np.linalg.norm(sight, axis=1, keepdims=True) + 1e-12)).astype(np.float32),
        inferred=np.zeros(len(rows), bool),
        confidence=np.ones(len(rows), np.float32),
        box=np.concatenate([T_scan_box[:3, 3], box[3:6], [yaw_of(T_scan_box)]]),
        T_scan_object=T_scan_box,
        scan_rows=segment.all_rows,
        id=id,
        box_index=segment.box_index,
        completed=False,
        refreshed=False,
        views=0,
    )


def _have_company(points: np.ndarray, radius_m: float) -> np.ndarray:
    """A part that the network missed, such as a handle, is many points together; strays are alone."""
    company = np.zeros(len(points), int)
    for share in range(min(3, len(points))):
        found, distances = nearest_within(points, points[share::3].copy(), radius_m)
        company += (found >= 0) & (distances > 0)
    return company >= 2
