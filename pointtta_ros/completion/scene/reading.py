"""From what a caller passed to objects in a level frame."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike

from pointtta_ros.arguments import checked_pose, checked_viewpoint
from pointtta_ros.completion.boxes import box_around
from pointtta_ros.completion.collision import CollisionShape
from pointtta_ros.completion.inputs import GivenBox, checked_box, checked_boxes, checked_direction, checked_labels
from pointtta_ros.completion.scene.finding import found_segments
from pointtta_ros.completion.scene.foreground import ON_THE_GROUND, Foreground
from pointtta_ros.completion.scene.instances import boxed_segments, labelled_segments
from pointtta_ros.completion.scene.layout import Layout, LayoutFinder
from pointtta_ros.completion.scene.levelling import LevelScan, centred_points, level_rotation, level_scan, turned
from pointtta_ros.completion.scene.networks import SceneNetworks
from pointtta_ros.completion.scene.scoring import ProposalScorer
from pointtta_ros.completion.scene.segments import MIN_DISTINCT_POINTS, Segment, level_box, whole_segment
from pointtta_ros.completion.scene.tables import table_shapes
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid

ORIGIN = (0.0, 0.0, 0.0)
_Z = np.array([0.0, 0.0, 1.0])
_SMALLEST_OBJECT_M = 1e-5
_NO_SUPPORT = "no ground or table was found, so objects are less sure and all other points count as obstacles"
_NO_UP = f"{_NO_SUPPORT}; up is a guess from the frame's axes: give it, or the sensor's mount"


@dataclass(frozen=True)
class Scene:
    scan: LevelScan
    segments: list[Segment]  # nearest first
    obstacles: np.ndarray  # for each of the scan's points: it is not part of the ground
    skipped: Counter[str] = field(default_factory=Counter)
    supported: bool = False
    whole: bool = False  # the scan is one object
    warning: str = ""
    tables: list[CollisionShape] = field(default_factory=list)


def read_object(
    points: np.ndarray, box: ArrayLike | None, viewpoint: ArrayLike | None, up: ArrayLike | None
) -> tuple[Segment, np.ndarray]:
    """All the points as one segment, and T_scan_level."""
    given = None if box is None else checked_box(box)
    up = checked_direction("up", up) if up is not None else _Z if given is None else given.T_scan_box[:3, 2]
    centred, rows, origin, sensor_known = centred_points(points, checked_viewpoint(viewpoint))
    T_scan_level = rigid(level_rotation(up), origin)
    bounds = None if given is None else level_box(given, T_scan_level)
    whole = whole_segment(turned(centred, T_scan_level[:3, :3]), rows, sensor_known, bounds)
    if len(whole.points) < MIN_DISTINCT_POINTS or box_around(whole.points, 0.0, 0)[3:6].max() < _SMALLEST_OBJECT_M:
        raise InputError(f"an object needs {MIN_DISTINCT_POINTS} or more distinct points with some extent")
    if bounds is not None and np.linalg.norm(whole.points - bounds[:3], axis=1).min() > whole.size_m:
        raise InputError("the box is nowhere near the points; give both in the same frame, in metres")
    return whole, T_scan_level


class SceneReader:
    """One that is kept through a stream settles on the sensor's mount."""

    def __init__(self, networks: SceneNetworks, tracking: bool = False) -> None:
        self._networks, self._tracking = networks, tracking
        self._layouts = LayoutFinder(networks.layout)

    def expect_up(self, up: np.ndarray) -> None:
        """Odometry's z is usually up, but a frame that a camera started in need not be level."""
        self._layouts.expect_up(up)

    @torch.inference_mode()
    def read(
        self,
        points: np.ndarray,
        settings: SceneSettings,
        boxes: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        viewpoint: ArrayLike | None = ORIGIN,
        up: ArrayLike | None = None,
        T_base_sensor: ArrayLike | None = None,
    ) -> Scene:
        if boxes is not None and labels is not None:
            raise InputError("give boxes or labels, not both")
        given, numbers = checked_boxes(boxes), checked_labels(labels, len(points))
        T_base_scan = None if T_base_sensor is None else checked_pose("T_base_sensor", T_base_sensor)
        if up is None and T_base_scan is not None:
            up = T_base_scan[2, :3]
        if up is None and given:
            up = np.median([box.T_scan_box[:3, 2] for box in given], axis=0)
        known_up, origin = None if up is None else checked_direction("up", up), checked_viewpoint(viewpoint)

        scan = level_scan(points, settings, origin, T_base_scan)
        if len(scan.sample) < MIN_DISTINCT_POINTS:
            return Scene(scan, [], np.ones(len(scan.points), bool))
        layout = self._layouts.find(
            scan,
            lambda elsewhere: level_scan(points, settings, elsewhere, T_base_scan),
            known_up,
            viewpoint_given=origin is not None and bool(origin.any()),
            may_be_one_object=given is None and numbers is None and 2 * scan.spread_m < settings.max_size_m,
        )
        return _one_object(layout.scan, settings) if layout.one_object else self._cut(layout, settings, given, numbers)

    def _cut(
        self, layout: Layout, settings: SceneSettings, boxes: list[GivenBox] | None, labels: np.ndarray | None
    ) -> Scene:
        scan, foreground = layout.scan, Foreground.on(layout, settings.support_tolerance_m)
        scorer = ProposalScorer(self._networks, foreground)
        if boxes is not None:
            segments, skipped = boxed_segments(scan, scorer, boxes)
        elif labels is not None:
            segments, skipped = labelled_segments(scan, scorer, labels.take(scan.rows))
        else:
            segments, skipped = found_segments(scan, scorer, settings, self._tracking)
        segments.sort(key=lambda each: (each.faint, each.range_m))
        skipped += Counter({"over max_objects": sum(not each.faint for each in segments[settings.max_objects :])})
        nearest = sorted(segments[: settings.max_objects], key=lambda each: each.range_m)
        warning = "" if layout.supports else _NO_SUPPORT if layout.up_known else _NO_UP
        obstacles, tables = foreground.of_point != ON_THE_GROUND, table_shapes(layout, foreground, nearest)
        return Scene(scan, nearest, obstacles, skipped, bool(layout.supports), warning=warning, tables=tables)


def _one_object(scan: LevelScan, settings: SceneSettings) -> Scene:
    whole, obstacles = whole_segment(scan.points, scan.rows, scan.sensor_known), np.ones(len(scan.points), bool)
    if len(scan.points) < settings.min_points or whole.bounds[3] > settings.max_size_m:
        return Scene(
            scan, [], obstacles, Counter(["over max_size_m" if whole.bounds[3] > settings.max_size_m else "scrap"])
        )
    return Scene(scan, [whole], obstacles, whole=True)
