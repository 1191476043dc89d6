"""Telling objects from walls, poles, foliage and scraps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.geometry.silhouettes import roughness, silhouettes, skyline_above

REASONS = ("", "scrap", "own body", "floating", "pole", "foliage", "wall")
OBJECT, SCRAP, OWN_BODY, FLOATING, POLE, FOLIAGE, WALL = range(len(REASONS))

_LORRY_HEIGHT_M, _LORRY_WIDTH_M = 4.2, 3.2
_PERSON_HEIGHT_M = 2.1
_CAR_LENGTH_M = 5.5
_TOP_BAND = math.radians(1.1)
_SECTORS = 24


class Clusters(NamedTuple):
    boxes: np.ndarray
    points: np.ndarray  # how many each has
    support_z: np.ndarray  # NaN where there is no support
    centres: np.ndarray  # of the voxels; cluster i has centres[start[i] : start[i + 1]]
    start: np.ndarray


@dataclass(frozen=True)
class Outlook:
    """The scan as a whole, against which each cluster is judged."""

    scale_m: float
    tolerance_m: float
    eye: np.ndarray
    top_slope: float  # a cluster that reaches it may go on above the sensor's view; infinite if none can
    skyline: np.ndarray

    @classmethod
    def of(cls, scan: LevelScan, centres: np.ndarray, tolerance_m: float, eye: np.ndarray) -> "Outlook":
        x, y, z = centres[:: 1 + len(centres) // 6000].T
        sector = ((np.arctan2(y, x) / (2 * np.pi) + 1) * _SECTORS).astype(int) % _SECTORS
        order = np.argsort(elevation := np.arctan2(z, np.hypot(x, y)))
        highest = np.full(_SECTORS, -np.inf)
        highest[sector[order]] = elevation[order]
        highest = np.sort(highest[np.isfinite(highest)])
        # The top beam shows as the same greatest elevation in many directions.
        edge = highest[int(0.7 * len(highest))] if len(highest) else -1.0
        is_edge = edge > 0 and (np.abs(highest - edge) < _TOP_BAND).sum() >= max(4, 0.3 * len(highest))
        slope = math.tan(edge - _TOP_BAND) if is_edge and not eye.any() else math.inf
        return cls(scan.scale_m, tolerance_m, eye, slope, skyline_above(centres, min(slope - 0.02, 1e9)))


def background_reasons(clusters: Clusters, outlook: Outlook, settings: SceneSettings, beside_wall: bool) -> np.ndarray:
    """For each cluster, OBJECT or why it is none. What was only just parted from a wall is held to more."""
    reasons = np.full(len(clusters.boxes), SCRAP)
    rows = np.flatnonzero(clusters.points >= settings.min_points)
    boxes, support_z, scale_m = clusters.boxes[rows], clusters.support_z[rows], outlook.scale_m
    length, width, own_height = boxes[:, 3:6].T
    if not settings.skip_background:
        reasons[rows] = np.where(length > settings.max_size_m, WALL, OBJECT)
        return reasons

    bottom = boxes[:, 2] - own_height / 2
    clearance = np.maximum(bottom - np.where(np.isnan(support_z), outlook.eye[2], support_z), 0)
    height = own_height + clearance
    range_m = np.linalg.norm(boxes[:, :3] - outlook.eye, axis=1)
    slope, seen_width, low_width, room = silhouettes(clusters.centres, clusters.start, rows, outlook.skyline).T
    if outlook.eye.any():
        seen_width = low_width = length
    overhead = np.hypot(boxes[:, 0], boxes[:, 1]) < 2 * length
    seen_width = np.where(overhead, length, seen_width + 0.005 * scale_m)
    tall, thin, cut_off = height > _PERSON_HEIGHT_M, width < 0.15 * length, slope > outlook.top_slope
    stands_free = (room > 0.12 * scale_m) & (clearance < 0.3 * height) & (not beside_wall)
    on_the_robot = (range_m < 0.2 * scale_m) & ~(bottom - support_z < own_height / 2)

    rules = {
        SCRAP: (np.hypot(length, height) < 0.04 * scale_m)
        | (height < np.minimum(2.5 * outlook.tolerance_m, length / 4)),
        OWN_BODY: (range_m < width / 2 + 0.03 * scale_m) | on_the_robot,
        WALL: (length > min(settings.max_size_m, 2.0 * scale_m)) | (width > _LORRY_WIDTH_M),
        FLOATING: (clearance > 1.5 * own_height) & (clearance > 4 * outlook.tolerance_m),
        POLE: (height > 7 * seen_width) | (tall & (height > 1.8 * length)),
        FOLIAGE: tall & (low_width < 0.4 * seen_width),
    }
    wall = (
        (height > _LORRY_HEIGHT_M)
        | (cut_off & ~stands_free & ((height > 0.85 * _PERSON_HEIGHT_M) | (length > 1.0)))
        | (thin & ~(cut_off & stands_free) & ((length > _CAR_LENGTH_M) | (length * height > 0.2 * scale_m**2)))
        | ((length > _CAR_LENGTH_M) & (height < 0.22 * length))
        | ((width < 0.25 * length) & beside_wall)
    )
    reasons[rows] = np.select([*rules.values(), wall], [*rules, WALL], OBJECT)
    return reasons


def is_foliage(points: np.ndarray, box: np.ndarray) -> bool:
    """Leaves scatter a LiDAR's ranges by far more than its noise. `points` are shuffled, about the sensor."""
    return box[3] > 0.6 and roughness(points[:1024]) > 0.05 + 0.002 * math.hypot(box[0], box[1])
