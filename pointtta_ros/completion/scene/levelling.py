"""A scan as the later stages want it: wanted points only, z up, and the sensor at the origin."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pointtta_ros.completion.boxes import inside_box
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.measures import median_distance
from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.ordering import shuffled_rows
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.geometry.voxels import usable_points

_SAMPLE_POINTS = 768
_FARTHEST_SENSOR_M = 300.0
_LARGEST_SCAN_M = 100.0  # typical range; single points may be much farther


@dataclass(frozen=True)
class LevelScan:
    points: np.ndarray  # float32
    rows: np.ndarray  # each point's row in the input
    T_scan_level: np.ndarray
    sample: np.ndarray  # a few distinct points, shuffled
    sensor_known: bool  # if not, the origin is only the middle of the points, or an estimate

    @cached_property
    def range_m(self) -> float:
        """The median distance from the origin."""
        return max(median_distance(self.sample), 1e-4)

    @cached_property
    def spread_m(self) -> float:
        """The median distance from the points' middle."""
        return max(median_distance(self.sample, self.sample.mean(0)), 1e-5)

    def with_up(self, up: np.ndarray) -> "LevelScan":
        if up[2] == 1:
            return self
        R = level_rotation(up)
        T_scan_level = self.T_scan_level @ rigid(R)
        return replace(self, points=turned(self.points, R), sample=turned(self.sample, R), T_scan_level=T_scan_level)


def level_rotation(up: np.ndarray) -> np.ndarray:
    """R_scan_level, whose z is `up` and whose x is the scan's own, unless that points up or down."""
    a, b, c = up.tolist()
    x, y, z = (1 - a * a, -a * b, -a * c) if abs(a) < 0.9 else (-c * a, -c * b, 1 - c * c)
    length = math.hypot(x, y, z)
    x, y, z = x / length, y / length, z / length
    return np.array([[x, b * z - c * y, a], [y, c * x - a * z, b], [z, a * y - b * x, c]])


def centred_points(points: np.ndarray, viewpoint: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The usable points about the sensor, their rows, that origin, and whether it really is the sensor.

    Map coordinates have their origin nowhere near the sensor, and are centred on themselves.
    """
    origin = np.zeros(3) if viewpoint is None else viewpoint
    centred, rows = usable_points(points, origin, 1.0)
    if not len(rows):
        raise InputError("the cloud is empty" if not len(points) else "every point is NaN, (0, 0, 0) or beyond 1e9 m")
    if viewpoint is not None and _is_near(centred):
        return centred, rows, origin, True
    origin = np.median(points[rows].astype(np.float64), axis=0)
    return *usable_points(points, origin, 1.0), origin, False


def _is_near(centred: np.ndarray) -> bool:
    return any(max(map(abs, point.tolist())) < _FARTHEST_SENSOR_M for point in centred[:: 1 + len(centred) // 64])


def level_scan(
    points: np.ndarray, settings: SceneSettings, viewpoint: np.ndarray | None, T_base_scan: np.ndarray | None
) -> LevelScan:
    """With the scan's own z as up. The settings may leave no point."""
    centred, rows, origin, sensor_known = centred_points(points, viewpoint)
    T_scan_level = rigid(np.eye(3), origin)
    wanted = _wanted(centred, settings, T_scan_level if T_base_scan is None else T_base_scan @ T_scan_level)
    if wanted is not None:
        centred, rows = centred[wanted], rows[wanted]
    sample = centred.take(shuffled_rows(centred, _SAMPLE_POINTS), axis=0)
    scan = LevelScan(centred, rows, T_scan_level, sample, sensor_known)
    if len(sample) and min(scan.range_m, across_m := 2 * scan.spread_m) > _LARGEST_SCAN_M:
        raise InputError(f"the scan is over {across_m:,.0f} m across; crop it, or if it is in mm divide it by 1000")
    return scan


def turned(points: np.ndarray, R_scan_level: np.ndarray) -> np.ndarray:
    return points if R_scan_level[2, 2] == 1 else moved(rigid(R_scan_level.T), points)


def _wanted(centred: np.ndarray, settings: SceneSettings, T_base_centred: np.ndarray) -> np.ndarray | None:
    tests = []
    if settings.min_range_m or settings.max_range_m:
        squared = np.einsum("ij,ij->i", centred, centred)
        tests += [squared >= settings.min_range_m**2, squared <= (settings.max_range_m or np.inf) ** 2]
    for bounds, keep_inside in ((settings.region, True), (settings.body, False)):
        if bounds:
            low, high = np.reshape(bounds, (2, 3))
            T_box_centred = rigid(np.eye(3), -(low + high) / 2) @ T_base_centred
            tests.append(inside_box(centred, T_box_centred, (high - low) / 2) == keep_inside)
    return np.logical_and.reduce(tests) if tests else None
