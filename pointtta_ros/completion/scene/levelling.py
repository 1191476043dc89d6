"""A scan as the later stages want it: wanted points only, z up, the sensor at the origin, and its scale known."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pointtta_ros.completion.scene.planes import is_all_round
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.boxes import inside_box
from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.geometry.voxels import shuffled_rows, usable_points, voxelise

_SAMPLE_POINTS = 3000
_FARTHEST_SENSOR_M = 300.0
_SMALLEST_ROOM_M = 4.0
_LARGEST_SCAN_M = 100.0  # typical range; single points may be much farther
_LARGEST_SCALE_M = 12.0  # farther sensors see the same things


@dataclass(frozen=True)
class LevelScan:
    points: np.ndarray  # float32
    rows: np.ndarray  # each point's row in the input
    T_scan_level: np.ndarray
    scale_m: float  # the typical range, of which every threshold is a share
    sample: np.ndarray  # a few points, spread evenly over the surfaces
    sensor_known: bool  # if not, the origin is only the middle of the points

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        by_axis = self.sample.T.copy()
        return by_axis.min(1), by_axis.max(1)

    @property
    def view(self) -> float:
        """The scan's diagonal over its distance: above 1 where a background fills the sensor's view."""
        low, high = self.bounds
        return math.dist(low, high) / (math.hypot(*(low + high)) / 2 + 1e-9) if self.sensor_known else 0.0

    @property
    def is_centred(self) -> bool:
        """Whether the origin is in its middle, as it is in files of single objects."""
        return self.view > 6

    def is_surroundings(self, max_size_m: float) -> bool:
        """Whether it is too large for one object, or a room round the sensor (which is never in its exact middle)."""
        diagonal_m = math.dist(*self.bounds)
        return diagonal_m > 1.3 * max_size_m or (diagonal_m > _SMALLEST_ROOM_M and 3 < self.view < 40)

    def with_up(self, up: np.ndarray) -> "LevelScan":
        R = level_rotation(up)
        T_scan_level = self.T_scan_level @ rigid(R)
        return replace(self, points=turned(self.points, R), sample=turned(self.sample, R), T_scan_level=T_scan_level)


def level_rotation(up: np.ndarray) -> np.ndarray:
    """R_scan_level, whose z is `up` and whose x is the scan's own, unless that points up or down."""
    ahead = np.eye(3)[0 if abs(up[0]) < 0.9 else 2]
    x = ahead - up * (ahead @ up)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(up, x), up])


def centred_points(points: np.ndarray, viewpoint: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The usable points about the sensor, their rows, that origin, and whether it really is the sensor.

    Map coordinates have their origin nowhere near the sensor, and are centred on themselves.
    """
    origin = np.zeros(3) if viewpoint is None else viewpoint
    centred, rows = usable_points(points, origin, np.eye(3))
    if not len(rows):
        raise InputError("the cloud is empty" if not len(points) else "every point is NaN, (0, 0, 0) or beyond 1e9 m")
    if viewpoint is not None and np.abs(centred[:: 1 + len(centred) // 64]).max(1).min() < _FARTHEST_SENSOR_M:
        return centred, rows, origin, True
    origin = np.median(points[rows].astype(np.float64), axis=0)
    return *usable_points(points, origin, np.eye(3)), origin, False


def level_scan(
    points: np.ndarray, settings: SceneSettings, viewpoint: np.ndarray | None, T_base_scan: np.ndarray | None
) -> LevelScan:
    """With the scan's own z as up. The settings may leave no point."""
    centred, rows, origin, sensor_known = centred_points(points, viewpoint)
    T_scan_level = rigid(np.eye(3), origin)
    wanted = _wanted(centred, settings, T_scan_level if T_base_scan is None else T_base_scan @ T_scan_level)
    if wanted is not None:
        centred, rows = centred[wanted], rows[wanted]
    sample = centred[shuffled_rows(centred, _SAMPLE_POINTS)]
    scale_m = _scale(sample) if len(sample) else 1.0
    return LevelScan(centred, rows, T_scan_level, scale_m, voxelise(sample, 0.02 * scale_m).centres, sensor_known)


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


def _scale(sample: np.ndarray) -> float:
    ranges = np.linalg.norm(sample, axis=1)
    # Most returns of a spinning LiDAR can come from its own mount.
    if is_all_round(sample, 0.6) and (beyond := ranges > 1.0).mean() > 0.15:
        sample, ranges = sample[beyond], ranges[beyond]
    spread_m = float(np.median(np.linalg.norm(sample - sample.mean(0), axis=1)))
    range_m = float(np.median(ranges))
    if min(range_m, 2 * spread_m) > _LARGEST_SCAN_M:
        raise InputError(f"the scan is over {2 * spread_m:,.0f} m across; crop it, or if it is in mm divide it by 1000")
    return float(np.clip(min(range_m, 6 * spread_m, 3 * spread_m + 0.4), 1e-4, _LARGEST_SCALE_M))
