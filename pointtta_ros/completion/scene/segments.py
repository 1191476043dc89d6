"""Cutting a level scan into objects, by clustering or by given boxes."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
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
from pointtta_ros.geometry.ordering import grouped, shuffled_rows
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.geometry.voxels import members_above

MIN_DISTINCT_POINTS = 4
_KEPT_POINTS = 4096
_BOX_MARGIN = 0.02  # of its diagonal: detectors' boxes are inexact


@dataclass(frozen=True, eq=False)
class Segment:
    """One object's share of a scan, in the level frame."""

    points: np.ndarray  # float32, distinct and shuffled, so that any leading slice is an even thinning
    rows: np.ndarray  # the input row of each
    all_rows: np.ndarray  # with those that a large object has no need of
    eye: np.ndarray
    bounds: np.ndarray  # the given box, or else the box of the points
    support_z_m: float | None = None
    box_index: int | None = None

    @cached_property
    def size_m(self) -> float:
        return math.hypot(*self.bounds[3:6].tolist())

    @cached_property
    def range_m(self) -> float:
        return math.dist(self.bounds[:3].tolist(), self.eye.tolist())


class Segmentation(NamedTuple):
    segments: list[Segment]  # nearest first
    skipped: Counter[str]
    supported: bool = False
    whole: bool = False  # the scan is one object


def whole_segment(points: np.ndarray, rows: np.ndarray, sensor_known: bool, box: np.ndarray | None = None) -> Segment:
    kept = shuffled_rows(points, _KEPT_POINTS)
    points = points.take(kept, axis=0)
    bounds, eye = fit_box(points) if box is None else box, eye_for(points, sensor_known)
    return Segment(points, rows[kept], rows, eye, bounds, box_index=None if box is None else 0)


def level_box(box: GivenBox, T_scan_level: np.ndarray) -> np.ndarray:
    T_level_box = inverse(T_scan_level) @ box.T_scan_box
    return np.concatenate([T_level_box[:3, 3], box.size, [yaw_of(T_level_box)]])


def segment(scan: LevelScan, settings: SceneSettings, boxes: list[GivenBox] | None = None) -> Segmentation:
    alone = not scan.is_surroundings(settings.max_size_m)
    centred = alone and scan.is_centred
    support = find_support(scan, settings.support_tolerance_m, settings.max_size_m)
    if support is None and boxes is None and alone and (centred or is_one_piece(scan.sample)):
        whole = whole_segment(scan.points, scan.rows, scan.sensor_known)
        if len(whole.points) < min(settings.min_points, _KEPT_POINTS):
            return Segmentation([], Counter(scrap=1))
        if whole.bounds[3] <= settings.max_size_m:
            return Segmentation([whole], Counter(), whole=True)

    standing = Standing.on(support, scan, settings.cluster_gap_m)
    if boxes is None:
        labels, bounds, support_z, skipped = cluster_objects(scan, standing, settings)
        members, labels = members_above(scan.points, standing.voxels.of_point, labels, standing.floors)
    else:
        bounds, skipped = np.reshape([level_box(box, scan.T_scan_level) for box in boxes], (-1, 7)), Counter()
        members, labels, support_z = _members_of_boxes(scan, standing, boxes)
    order, start = grouped(labels, len(bounds))
    members, segments = members.take(order), list[Segment]()
    judge_leaves = boxes is None and settings.skip_background and scan.sensor_known
    for index in sorted(range(len(bounds)), key=lambda index: math.hypot(*bounds[index, :3].tolist())):
        own = members[start[index] : start[index + 1]]
        points, rows = scan.points.take(own, axis=0), scan.rows.take(own)
        kept = shuffled_rows(points, _KEPT_POINTS)
        points = points.take(kept, axis=0)
        if len(kept) < MIN_DISTINCT_POINTS:
            skipped["scrap" if boxes is None else "empty box"] += 1
        elif judge_leaves and is_foliage(points, bounds[index]):
            skipped["foliage"] += 1
        elif len(segments) == settings.max_objects:
            skipped["over max_objects"] += 1
        else:
            z = None if math.isnan(support_z[index]) else float(support_z[index])
            box_index = None if boxes is None else index
            segments.append(Segment(points, rows.take(kept), rows, np.zeros(3), bounds[index], z, box_index))
    return Segmentation(segments, skipped, support is not None)


def _members_of_boxes(
    scan: LevelScan, standing: Standing, boxes: list[GivenBox]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows in each box that are clear of the support, their boxes, and the support's height under each box."""
    voxels, groups, support_z = standing.voxels, [np.zeros(0, int)], np.full(len(boxes), np.nan)
    own_voxel = np.arange(len(voxels.keys), dtype=np.int32)
    clear, voxel_of = members_above(scan.points, voxels.of_point, own_voxel, standing.floors)
    members, start = grouped(voxel_of, len(voxels.keys))
    for index, box in enumerate(boxes):
        T_box_level = inverse(box.T_scan_box) @ scan.T_scan_level
        half_size = box.size / 2 + _BOX_MARGIN * np.linalg.norm(box.size)
        touched = np.flatnonzero(inside_box(voxels.centres, T_box_level, half_size + 2 * voxels.size_m))
        counts = start[touched + 1] - start[touched]
        near = clear[members[np.repeat(start[touched] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]]
        groups.append(near[inside_box(scan.points.take(near, axis=0), T_box_level, half_size)])
        if len(touched):
            support_z[index] = standing.support_z[touched].mean()
    labels = np.repeat(np.arange(len(boxes), dtype=np.int32), [len(each) for each in groups[1:]])
    return np.concatenate(groups), labels, support_z
