"""Cutting a level scan into objects, by clustering or by given boxes."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.inputs import GivenBox
from pointtta_ros.completion.scene.background import is_foliage
from pointtta_ros.completion.scene.clustering import Standing, cluster_objects, is_one_piece
from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.support import find_support
from pointtta_ros.completion.scene.viewpoints import eye_for
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.geometry.boxes import fit_box, inside_box, yaw_of
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.geometry.voxels import grouped, shuffled_rows, voxelise

KEPT_POINTS = 8192
MIN_DISTINCT_POINTS = 4
_VOXEL_SHARE = 0.01  # of the scene's scale
_BOX_MARGIN = 0.02  # of its diagonal: detectors' boxes are inexact
_LARGEST_CENTRED_OBJECT_M = 3.5


@dataclass(frozen=True, eq=False)
class Segment:
    """One object's share of a scan, in the level frame."""

    points: np.ndarray  # float32, distinct and shuffled, so that any leading slice is an even thinning
    rows: np.ndarray  # the input row of each
    all_rows: np.ndarray  # with the rows that thinning left out
    eye: np.ndarray
    bounds: np.ndarray  # the given box, or else the box of the points
    support_z_m: float | None = None
    box_index: int | None = None

    @property
    def size_m(self) -> float:
        return float(np.sqrt(self.bounds[3:6] @ self.bounds[3:6]))

    @property
    def range_m(self) -> float:
        return float(np.linalg.norm(self.bounds[:3] - self.eye))


class Segmentation(NamedTuple):
    segments: list[Segment]  # nearest first
    skipped: Counter[str]
    supported: bool = False
    whole: bool = False  # the scan is one object


def whole_segment(points: np.ndarray, rows: np.ndarray, sensor_known: bool, box: np.ndarray | None = None) -> Segment:
    kept = shuffled_rows(points, KEPT_POINTS)
    bounds = fit_box(points[kept]) if box is None else box
    eye = eye_for(points[kept], sensor_known)
    return Segment(points[kept], rows[kept], rows, eye, bounds, box_index=None if box is None else 0)


def level_box(box: GivenBox, T_scan_level: np.ndarray) -> np.ndarray:
    T_level_box = inverse(T_scan_level) @ box.T_scan_box
    return np.concatenate([T_level_box[:3, 3], box.size, [yaw_of(T_level_box)]])


def segment(scan: LevelScan, settings: SceneSettings, boxes: list[GivenBox] | None = None) -> Segmentation:
    small = np.ptp(scan.sample, axis=0).max() < _LARGEST_CENTRED_OBJECT_M
    # An object saved about its own centre has no sensor at the origin.
    centred = small and np.abs(scan.sample.max(0) + scan.sample.min(0)).max() < 0.3 * np.ptp(scan.sample, axis=0).max()
    support = None
    if not (centred and scan.sensor_known and is_one_piece(scan.sample, settings.max_size_m)):
        support = find_support(scan, settings.support_tolerance_m, settings.max_size_m)
    if support is None and boxes is None and is_one_piece(scan.sample, settings.max_size_m):
        whole = whole_segment(scan.points, scan.rows, scan.sensor_known)
        if small or np.linalg.norm(whole.bounds[:2]) > whole.bounds[4] / 2 or not scan.sensor_known:
            if len(whole.points) < settings.min_points:
                return Segmentation([], Counter(scrap=1))
            return Segmentation([whole], Counter(), whole=True)

    voxels = voxelise(scan.points, _VOXEL_SHARE * scan.scale_m)
    eye, tolerance_m = np.zeros(3), 0.0
    support_z = np.full(len(voxels.keys), np.nan, np.float32)
    if support is not None:
        support_z, tolerance_m = support.z_under(voxels, scan.scale_m), support.tolerance_m
        if support.ground is not None and (not scan.sensor_known or support.ground.offset_m < 2 * tolerance_m):
            eye[2] = 0.2 * scan.scale_m - support.ground.offset_m  # no sensor is in the floor
    standing = Standing.above(voxels, support_z, tolerance_m, scan.scale_m, eye)

    if boxes is None:
        labels, bounds, skipped = cluster_objects(scan, standing, settings)
        labels = labels.take(voxels.of_point)
        members, start = grouped(labels, len(bounds))
        groups = [members[a:b] for a, b in zip(start, start[1:], strict=False)]
    else:
        bounds, skipped = np.reshape([level_box(box, scan.T_scan_level) for box in boxes], (-1, 7)), Counter()
        groups = _members_of_boxes(scan, standing, boxes)

    segments = []
    for index in np.argsort(np.linalg.norm(bounds[:, :3] - eye, axis=1), kind="stable"):
        members = groups[index]
        under = support_z.take(voxels.of_point.take(members))
        members = members[~(scan.points[:, 2].take(members) < under + tolerance_m)]
        kept = members[shuffled_rows(scan.points.take(members, axis=0), KEPT_POINTS)]
        points = scan.points.take(kept, axis=0)
        if len(kept) < MIN_DISTINCT_POINTS:
            skipped["scrap" if boxes is None else "empty box"] += 1
        elif boxes is None and settings.skip_background and not eye.any() and is_foliage(points, bounds[index]):
            skipped["foliage"] += 1
        elif len(segments) == settings.max_objects:
            skipped["over max_objects"] += 1
        else:
            z = float(support_z[voxels.of_point[kept[:256]]].mean())
            segments.append(
                Segment(
                    points,
                    scan.rows[kept],
                    scan.rows[members],
                    eye,
                    bounds[index],
                    None if np.isnan(z) else z,
                    None if boxes is None else int(index),
                )
            )
    return Segmentation(segments, skipped, support is not None)


def _members_of_boxes(scan: LevelScan, standing: Standing, boxes: list[GivenBox]) -> list[np.ndarray]:
    voxels, groups = standing.voxels, []
    members, start = grouped(voxels.of_point, len(voxels.keys))
    for box in boxes:
        T_box_level = inverse(box.T_scan_box) @ scan.T_scan_level
        half_size = box.size / 2 + _BOX_MARGIN * np.linalg.norm(box.size)
        touched = np.flatnonzero(inside_box(voxels.centres, T_box_level, half_size + 2 * voxels.size_m))
        counts = voxels.counts[touched]
        near = members[np.repeat(start[touched] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
        groups.append(near[inside_box(scan.points.take(near, axis=0), T_box_level, half_size)])
    return groups
