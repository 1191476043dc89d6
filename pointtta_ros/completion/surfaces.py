"""A completed shape, and its merging with measured points into a result."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pointtta_ros.completion.boxes import box_around, box_pose, fit_box, inside_box, yaw_of
from pointtta_ros.completion.objects import OUTPUT_POINTS, Shape
from pointtta_ros.completion.results import CompletedObject, ObjectMesh
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.geometry.nearby import by_axis, move_into, moved, nearest_rows
from pointtta_ros.geometry.transforms import inverse, transformed
from pointtta_ros.kernels import kernel

_OUTLINE_POINTS = 2048
_STRAY_SHARE = 0.045  # of the diagonal: a measured point farther from the shape and from all others is a stray
_FLUNG_SHARE = 0.05  # of the diagonal: an inferred point farther outside the box would be a phantom obstacle
_POINT_SPACING_RAD = 0.003  # as seen from the sensor
_FEWEST_POINTS = 512
_WHOLE_PER_SEEN = 3  # one view shows about a third of an object's surface
_MEASURED_SHARE = 4  # one point in so many of a result is a measured one, unless the shape leaves more room


@dataclass(eq=False)
class Surface:
    shape: Shape
    outline: np.ndarray  # a few of its points
    box: np.ndarray  # in the shape's frame

    @classmethod
    def of(cls, shape: Shape, segment: Segment) -> "Surface":
        """Changes `shape`: the few points that the network flung far out become copies of its last sound ones."""
        outline = shape.points[:_OUTLINE_POINTS].copy()
        yaw_rad = (fit_box(outline[:512], whole=True) if segment.box_index is None else segment.bounds)[6]
        box = box_around(outline, yaw_rad, 3)
        near = inside_box(shape.points, inverse(box_pose(box)), box[3:6] / 2 + _FLUNG_SHARE * math.hypot(*box[3:6]))
        if len(flung := np.flatnonzero(~near)):
            sound = np.resize(np.flatnonzero(near)[-len(flung) :], len(flung))
            for column in (shape.points, shape.normals, shape.expected_error_m, shape.confidence):
                column[flung] = column[sound]
            outline[:] = shape.points[:_OUTLINE_POINTS]
        return cls(shape, outline, box)

    @cached_property
    def diagonal_m(self) -> float:
        return math.hypot(*self.box[3:6].tolist())

    @cached_property
    def mesh(self) -> ObjectMesh:
        from pointtta_ros.completion.meshing import closed_mesh

        return closed_mesh(self.shape.points)


def point_counts(segments: list[Segment], diagonals_m: list[float], cap: int) -> list[int]:
    """How many points each object gets: by its apparent size, no sparser than its scan, and together at most `cap`."""
    apparent = np.divide(diagonals_m, [max(each.range_m, 1e-6) for each in segments])
    as_dense = [_WHOLE_PER_SEEN * len(each.all_rows) for each in segments]
    wanted = np.maximum(1.2 * (apparent / _POINT_SPACING_RAD) ** 2, as_dense).clip(_FEWEST_POINTS, OUTPUT_POINTS)
    if wanted.sum() > cap:
        floor = min(_FEWEST_POINTS, cap // (2 * len(segments)))
        wanted = floor + (wanted - floor) * (cap - floor * len(segments)) / (wanted - floor).sum()
    return wanted.astype(int).tolist()


def assemble(
    cloud: np.ndarray,
    segment: Segment,
    surface: Surface,
    box: np.ndarray,
    T_scan_level: np.ndarray,
    T_level_shape: np.ndarray,
    count: int,
    with_mesh: bool,
    score: float | None,
    **facts: Any,
) -> CompletedObject:
    """Up to `count` points in the scan's frame: measured ones just as they are in `cloud`, then inferred ones.

    `box` is in the shape's frame. With no `score` from the judge, it is the mean confidence of the inferred points.
    """
    shape, T_shape_level, T_scan_shape = surface.shape, inverse(T_level_shape), T_scan_level @ T_level_shape
    measured, eye = (
        moved(T_shape_level, segment.points[: max(count // _MEASURED_SHARE, count - len(shape.points))]),
        transformed(T_shape_level, segment.eye),
    )
    outline = surface.outline[: _OUTLINE_POINTS // 2]
    borrowed, sound = borrowed_normals(measured, eye, outline, shape.normals, _STRAY_SHARE * surface.diagonal_m)
    kept = sound.nonzero()[0]
    seen = len(kept)
    count = min(count, seen + len(shape.points))
    points, normals = np.empty((count, 3)), np.empty((count, 3), np.float32)
    inferred, confidence = np.empty(count, bool), np.empty(count, np.float32)
    points[:seen], inferred[:seen], confidence[:seen] = cloud.take(segment.rows[kept], axis=0), False, 1.0
    inferred[seen:], confidence[seen:] = True, shape.confidence[: count - seen]
    move_into(points[seen:], T_scan_shape, shape.points, 1.0)
    move_into(normals[:seen], T_scan_shape, borrowed.take(kept, axis=0), 0.0)
    move_into(normals[seen:], T_scan_shape, shape.normals, 0.0)
    mesh = ObjectMesh(transformed(T_scan_shape, surface.mesh.vertices), surface.mesh.faces) if with_mesh else None
    box, T_scan_box = _placed(box, T_scan_shape)
    return CompletedObject(
        points,
        normals,
        inferred,
        confidence,
        box,
        T_scan_box,
        segment.all_rows,
        cloud.take(segment.all_rows, axis=0),
        segment.rows[kept],
        box_index=segment.box_index,
        mesh=mesh,
        label=segment.label,
        score=float(confidence[seen:].mean()) if score is None else score,
        **facts,
    )


def _placed(box: np.ndarray, T_scan_frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    T_scan_box, box = T_scan_frame @ box_pose(box), box.copy()
    box[:3], box[6] = T_scan_box[:3, 3], yaw_of(T_scan_box)
    return box, T_scan_box


@kernel(fastmath=True)
def borrowed_normals(
    points: np.ndarray, eye: np.ndarray, surface: np.ndarray, normals: np.ndarray, radius_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's normal from the surface, or else towards the eye, and whether the point is no stray.

    A stray is near neither the surface nor two other points; a part that the surface lacks is many points together.
    """
    found, distances = nearest_rows(points, by_axis(surface))
    result, kept = np.empty((len(points), 3), np.float32), np.ones(len(points), np.bool_)
    apart, count = np.empty(len(points), np.int64), 0
    for i, j in enumerate(found):
        if distances[i] < radius_m:
            result[i, 0], result[i, 1], result[i, 2] = normals[j, 0], normals[j, 1], normals[j, 2]
        else:
            x, y, z = eye[0] - points[i, 0], eye[1] - points[i, 1], eye[2] - points[i, 2]
            length = math.sqrt(x * x + y * y + z * z) + 1e-20
            result[i, 0], result[i, 1], result[i, 2] = x / length, y / length, z / length
            apart[count] = i
            count += 1
    for i in apart[:count]:
        company = -1
        for j in apart[:count]:
            x, y, z = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
            company += x * x + y * y + z * z < radius_m * radius_m
            if company == 2:
                break
        kept[i] = company == 2
    return result, kept
