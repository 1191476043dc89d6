"""What objects stand on, as slabs for a motion planner."""

import numpy as np

from pointtta_ros.completion.boxes import box_pose, fit_box
from pointtta_ros.completion.collision import CollisionShape
from pointtta_ros.completion.scene.foreground import STRAY, Foreground
from pointtta_ros.completion.scene.layout import Layout
from pointtta_ros.completion.scene.levelling import level_rotation
from pointtta_ros.completion.scene.segments import Segment
from pointtta_ros.geometry.transforms import rigid, transformed

_SAMPLE_POINTS = 6000
_FEWEST_POINTS = 20
_THICKNESS_M = 0.04
_BAND_SIGMAS, _THINNEST_BAND_M = 4.0, 0.002
_REACH_M = 3.0  # from the sensor. No arm reaches farther, and beyond it a floor or road need not be flat


def table_shapes(layout: Layout, foreground: Foreground, segments: list[Segment]) -> list[CollisionShape]:
    """A slab under each support that is within reach. It also spans the hidden ground of what stands on it."""
    scan, shapes = layout.scan, []
    rows = np.random.default_rng(0).integers(len(scan.points), size=_SAMPLE_POINTS)
    points = scan.points.take(rows[foreground.of_point.take(rows) < STRAY], axis=0)
    points = points[np.linalg.norm(points, axis=1) < _REACH_M]
    for plane in layout.supports:
        band_m = max(_BAND_SIGMAS * float(np.std(plane.inliers @ plane.normal)), _THINNEST_BAND_M)
        on_plane = np.abs(points @ plane.normal + plane.offset_m) < band_m
        if on_plane.sum() < _FEWEST_POINTS:
            continue
        T_level_plane = rigid(level_rotation(plane.normal), -plane.offset_m * plane.normal)
        standing = [
            transformed(box_pose(each.box), each.box[3:6] / 2 * [(1, 1, -1), (1, -1, -1), (-1, 1, -1), (-1, -1, -1)])
            for each in segments
            if each.range_m < _REACH_M
            if abs(each.box[:3] @ plane.normal + plane.offset_m - each.box[5] / 2) < band_m + 0.1 * each.box[5]
        ]
        if not standing and len(layout.supports) > 1 and plane is max(layout.supports, key=lambda each: each.offset_m):
            continue  # the floor, which the robot itself stands on
        top = (np.concatenate([points[on_plane], *standing]) @ T_level_plane[:3, :3]) * (1, 1, 0)
        slab = np.stack([top, top - (0, 0, _THICKNESS_M)], 1).reshape(-1, 3)
        T_scan_plane, padding_m = scan.T_scan_level @ T_level_plane, np.full(len(slab), band_m / 2)
        T_scan_slab = T_scan_plane @ box_pose(fit_box(slab, whole=True))
        shapes.append(CollisionShape.around(T_scan_slab, transformed(T_scan_plane, slab), padding_m))
        points = points[~on_plane]
    return shapes
