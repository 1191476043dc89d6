"""Where the sensor stood, for scenes saved in a map, odometry or base frame with no word of it."""

import math
from dataclasses import replace

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan, level_rotation, turned
from pointtta_ros.completion.scene.planes import Plane, Z, is_all_round, largest_planes
from pointtta_ros.completion.scene.support import carries, outline_of
from pointtta_ros.geometry.measures import distances_from, mean_of, quantile
from pointtta_ros.geometry.ordering import shuffled_rows
from pointtta_ros.geometry.plane_fits import share_beneath
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.geometry.voxels import thinned

_LIDAR_HEIGHT_SHARE = 0.22  # of its typical range
_SMALLEST_LIDAR_SCENE_M = 2.0


def misplaced_sensor(scan: LevelScan, up: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
    """A viewpoint and the way up, in the scan's frame, if the origin cannot have seen it. None if it can have."""
    if len(scan.sample) < 50 or (scan.sensor_known and is_all_round(scan.sample, 0.35) and _is_off_the_floor(scan, up)):
        return None
    points = scan.points.take(shuffled_rows(scan.points, 3000), axis=0)
    centre = mean_of(points)
    spread_m = quantile(distances_from(points, centre), 0.5)
    near_m, even = 0.025 * spread_m, thinned(points, 0.04 * spread_m + 1e-9)
    farthest_m = max(2.0, spread_m * (12 if spread_m > 1.2 else 6))  # a LiDAR's crop may be far off; a camera's is not
    could_see = scan.sensor_known and not scan.is_centred and math.hypot(*centre) < farthest_m
    for plane in largest_planes(even, near_m, horizontal=False):
        if plane.share < 0.15 or (up is not None and abs(plane.normal @ up) < 0.9):
            continue
        if spread_m > _SMALLEST_LIDAR_SCENE_M and (foot := _spin_centre(points, even, plane, spread_m)) is not None:
            heights = plane.heights(points)
            floor = plane if (heights > 3 * near_m).sum() >= (heights < -3 * near_m).sum() else plane.flipped()
            overhead = np.linalg.norm(foot + floor.offset_m * floor.normal) < 0.4 * spread_m
            if scan.sensor_known and overhead and 2 * near_m < floor.offset_m < spread_m:
                return None
            return transformed(scan.T_scan_level, foot + _LIDAR_HEIGHT_SHARE * spread_m * floor.normal), floor.normal
        for floor in (plane, plane.flipped()):
            if (up is None or floor.normal @ up > 0) and _bears_objects(even, floor, near_m):
                if could_see and floor.offset_m > 2 * near_m:
                    return None
                # A camera's points are densest on its own side.
                nearer = centre - thinned(points, 0.3 * spread_m).mean(0)
                aside = unit(nearer - floor.normal * (nearer @ floor.normal))
                return transformed(scan.T_scan_level, centre + 1.6 * spread_m * (aside + floor.normal)), floor.normal
    return None


def bearing_up(scan: LevelScan) -> np.ndarray | None:
    """The normal of a plane that plainly has objects on the sensor's side of it, whichever way it faces."""
    near_m = 0.01 * scan.scale_m
    planes = largest_planes(scan.sample, near_m, horizontal=False)
    return next((plane.normal for plane in planes if _bears_objects(scan.sample, plane, near_m)), None)


def _is_off_the_floor(scan: LevelScan, up: np.ndarray | None) -> bool:
    under, below, not_above = (
        share_beneath(scan.sample, Z if up is None else up, depth * scan.scale_m, 0.0) for depth in (0.04, 0.02, -0.02)
    )
    return under > 0.05 and not_above - below < 0.2


def _spin_centre(points: np.ndarray, even: np.ndarray, plane: Plane, spread_m: float) -> np.ndarray | None:
    """The spot on the plane round which the points lie evenly and leave a blind circle, as a spinning LiDAR's do."""
    flat = points - np.outer(plane.heights(points), plane.normal)
    foot = flat.mean(0)
    for _ in range(20):  # the geometric median, from which the directions to the points cancel
        weights = 1 / (np.linalg.norm(flat - foot, axis=1) + 0.05 * spread_m)
        foot = weights @ flat / weights.sum()
    reach_m = np.linalg.norm(np.cross(even - foot, plane.normal), axis=1)
    evenness = np.linalg.eigvalsh(np.cov(unit(flat - foot).T))[1]
    inner, middle, outer = np.percentile(reach_m, (4, 50, 95))
    return foot if evenness > 0.35 and inner > 0.25 * middle and outer > 2.2 * middle else None


def _bears_objects(sample: np.ndarray, floor: Plane, near_m: float) -> bool:
    """Stricter than finding a support: taking a lone object's side for a table would turn it over."""
    sample, level = turned(sample, level_rotation(floor.normal)), replace(floor, normal=Z)
    outline = outline_of(level, sample, near_m)
    smooth = floor.noise_m < near_m / 2 and outline[4] > 0.4 * outline[3]
    return floor.share > 0.25 and smooth and carries(level, outline, sample, near_m)
