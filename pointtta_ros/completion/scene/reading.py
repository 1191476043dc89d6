"""From what a caller passed to objects in a level frame."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pointtta_ros.arguments import checked_pose, checked_viewpoint
from pointtta_ros.completion.inputs import checked_box, checked_boxes, checked_direction
from pointtta_ros.completion.results import SceneSummary
from pointtta_ros.completion.scene.levelling import LevelScan, centred_points, level_rotation, level_scan, turned
from pointtta_ros.completion.scene.locating import bearing_up, misplaced_sensor
from pointtta_ros.completion.scene.planes import Z, find_up, is_all_round, snapped, usual_up
from pointtta_ros.completion.scene.segments import (
    MIN_DISTINCT_POINTS,
    Segment,
    level_box,
    segment,
    whole_segment,
)
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.boxes import box_around
from pointtta_ros.geometry.measures import distances_from
from pointtta_ros.geometry.transforms import rigid

ORIGIN = (0.0, 0.0, 0.0)
_SMALLEST_OBJECT_M = 1e-5


@dataclass(frozen=True)
class Scene:
    scan: LevelScan
    segments: list[Segment]  # nearest first
    skipped: Counter[str]
    supported: bool
    whole: bool  # the scan is one object

    @property
    def is_furnished(self) -> bool:
        return self.supported and bool(self.segments)

    def summary(self, refreshed: int, network_s: float, refresh_spent: float) -> SceneSummary:
        support, up = "ground" if self.supported else "none", tuple(self.scan.T_scan_level[:3, 2].tolist())
        return SceneSummary(len(self.segments), refreshed, dict(self.skipped), support, up, network_s, refresh_spent)


def read_object(
    points: np.ndarray, box: ArrayLike | None, viewpoint: ArrayLike | None, up: ArrayLike | None
) -> tuple[Segment, np.ndarray]:
    """All the points as one segment, and T_scan_level."""
    given = None if box is None else checked_box(box)
    up = checked_direction("up", up) if up is not None else Z if given is None else given.T_scan_box[:3, 2]
    centred, rows, origin, sensor_known = centred_points(points, checked_viewpoint(viewpoint))
    T_scan_level = rigid(level_rotation(up), origin)
    bounds = None if given is None else level_box(given, T_scan_level)
    whole = whole_segment(turned(centred, T_scan_level[:3, :3]), rows, sensor_known, bounds)
    if len(whole.points) < MIN_DISTINCT_POINTS or box_around(whole.points, 0.0, 0)[3:6].max() < _SMALLEST_OBJECT_M:
        raise InputError(f"an object needs {MIN_DISTINCT_POINTS} or more distinct points with some extent")
    if bounds is not None and distances_from(whole.points, tuple(bounds[:3])).min() > whole.size_m:
        raise InputError("the box is nowhere near the points; give both in the same frame, in metres")
    return whole, T_scan_level


def read_scene(
    points: np.ndarray,
    settings: SceneSettings,
    boxes: ArrayLike | None = None,
    viewpoint: ArrayLike | None = ORIGIN,
    up: ArrayLike | None = None,
    T_base_sensor: ArrayLike | None = None,
    T_world_scan: np.ndarray | None = None,
) -> Scene:
    given = checked_boxes(boxes)
    T_base_scan = None if T_base_sensor is None else checked_pose("T_base_sensor", T_base_sensor)
    if up is None and T_base_scan is not None:
        up = T_base_scan[2, :3]
    if up is None and given:
        up = np.median([box.T_scan_box[:3, 2] for box in given], axis=0)
    known_up = None if up is None else checked_direction("up", up)
    origin = checked_viewpoint(viewpoint)
    scan = level_scan(points, settings, origin, T_base_scan)
    if not len(scan.points):
        return Scene(scan, [], Counter(), supported=False, whole=False)

    def cut(scan: LevelScan, up: np.ndarray) -> Scene:
        level = scan.with_up(up)
        return Scene(level, *segment(level, settings, given))

    # Readings that overrule the frame's own word must find objects to be believed.
    if (origin is None or not origin.any()) and (found := misplaced_sensor(scan, known_up)):
        moved = level_scan(points, settings, found[0], T_base_scan)
        if (
            len(moved.points)
            and (scene := cut(moved, snapped(found[1], Z) if known_up is None else known_up)).is_furnished
        ):
            return scene
    if known_up is not None:
        return cut(scan, known_up)

    likely = None if T_world_scan is None else T_world_scan[2, :3]
    up, usual = find_up(scan.sample, 0.012 * scan.scale_m, likely), usual_up(scan.sample, likely)
    first = cut(scan, up)
    if first.supported:
        return first
    unlikely = None if is_all_round(scan.sample, 0.6) else bearing_up(scan)
    if unlikely is not None and (scene := cut(scan, unlikely)).is_furnished:
        return scene
    # A plane that carries nothing is an object's side, and says nothing of up.
    return first if np.array_equal(up, usual) else cut(scan, usual)
