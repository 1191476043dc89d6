"""A scan as the later stages want it: wanted points only, z up, the sensor at the origin, and its scale known."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pointtta_ros.completion.scene.planes import is_all_round
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.boxes import box_around, inside_box
from pointtta_ros.geometry.measures import distances_from, mean_of, quantile
from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.ordering import shuffled_rows
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.geometry.voxels import usable_points, voxelise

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
    def bounds(self) -> list[float]:
        """The sample's box."""
        return box_around(self.sample, 0.0, 0).tolist()

    @cached_property
    def view(self) -> float:
        """The scan's diagonal over its distance: above 1 where a background fills the sensor's view."""
        return math.hypot(*self.bounds[3:6]) / (math.hypot(*self.bounds[:3]) + 1e-9) if self.sensor_known else 0.0

    @property
    def is_centred(self) -> bool:
        """Whether the origin is in its middle, as it is in files of single objects."""
        return self.view > 6

    def by_scale(self, small: tuple[float, float], large: tuple[float, float]) -> float:
        """Between two values, each given with the scale at which it holds."""
        share = min(max((self.scale_m - small[0]) / (large[0] - small[0]), 0.0), 1.0)
        return small[1] + share * (large[1] - small[1])

    def is_surroundings(self, max_size_m: float) -> bool:
        """Whether it is too large for one object, or a room round the sensor (which is never in its exact middle)."""
        diagonal_m = math.hypot(*self.bounds[3:6])
        return diagonal_m > 1.3 * max_size_m or (diagonal_m > _SMALLEST_ROOM_M and 3 < self.view < 40)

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
    ranges = distances_from(sample, (0.0, 0.0, 0.0))
    # Most returns of a spinning LiDAR can come from its own mount.
    if is_all_round(sample, 0.6) and 0.15 * len(sample) < np.count_nonzero(beyond := ranges > 1.0) < len(sample):
        sample, ranges = sample.compress(beyond, axis=0), ranges[beyond]
    spread_m, range_m = quantile(distances_from(sample, mean_of(sample)), 0.5), quantile(ranges, 0.5)
    if min(range_m, 2 * spread_m) > _LARGEST_SCAN_M:
        raise InputError(f"the scan is over {2 * spread_m:,.0f} m across; crop it, or if it is in mm divide it by 1000")
    return max(min(range_m, 6 * spread_m, 3 * spread_m + 0.4, _LARGEST_SCALE_M), 1e-4)
