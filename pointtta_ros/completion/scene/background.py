"""Telling objects from walls, poles, foliage and scraps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.geometry.clusters import under_towering
from pointtta_ros.geometry.silhouettes import roughness, silhouettes, skyline_above
from pointtta_ros.geometry.transforms import yaw_rotation

REASONS = ("", "scrap", "own body", "floating", "pole", "foliage", "wall")
OBJECT, SCRAP, OWN_BODY, FLOATING, POLE, FOLIAGE, WALL = range(len(REASONS))

_LORRY_HEIGHT_M, _LORRY_WIDTH_M = 4.2, 3.2
_PERSON_HEIGHT_M = 2.1
_CAR_LENGTH_M = 6.8
_TOP_BAND = math.radians(1.1)
_CEILING_BAND_M = 0.3
_LARGEST_ROOM_SCALE_M = 6.0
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
    top_slope: float  # a cluster that reaches it may go on above the sensor's view; infinite if none can
    skyline: np.ndarray
    ceiling_z: float  # infinite outdoors

    @classmethod
    def of(cls, scan: LevelScan, centres: np.ndarray, tolerance_m: float) -> "Outlook":
        x, y, z = centres[:: 1 + len(centres) // 4000].T
        sector = ((np.arctan2(y, x) / (2 * np.pi) + 1) * _SECTORS).astype(int) % _SECTORS
        beam = _common_top(np.arctan2(z, np.hypot(x, y)), sector, _TOP_BAND)
        slope = math.tan(beam - _TOP_BAND) if 0 < beam < math.inf else math.inf
        ceiling_z = _common_top(z, sector, _CEILING_BAND_M) if scan.scale_m < _LARGEST_ROOM_SCALE_M else math.inf
        skyline = skyline_above(centres, min(slope - 0.02, 1e9))
        return cls(scan.scale_m, tolerance_m, slope, skyline, ceiling_z if ceiling_z > 0.8 else math.inf)

    def sheer(self, keys: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Which voxels belong to faces that go up out of view, or higher than any object."""
        return under_towering(
            keys, centres, min(self.top_slope, 1e9), min(self.ceiling_z - _CEILING_BAND_M, _LORRY_HEIGHT_M), 12
        )


def _common_top(values: np.ndarray, sector: np.ndarray, band: float) -> float:
    """The greatest value if it is much the same in many directions, as a top beam's or a ceiling's is."""
    highest, order = np.full(_SECTORS, -np.inf), np.argsort(values)
    highest[sector[order]] = values[order]
    highest = np.sort(highest[np.isfinite(highest)])
    if len(highest) < 4:
        return math.inf
    top = highest[int(0.7 * len(highest))]
    return float(top) if (np.abs(highest - top) < band).sum() >= max(4, 0.3 * len(highest)) else math.inf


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
    clearance = np.maximum(bottom - np.nan_to_num(support_z), 0)  # with no support, above the sensor
    height = own_height + clearance
    range_m = np.linalg.norm(boxes[:, :3], axis=1)
    slope, seen_width, low_width, room = silhouettes(clusters.centres, clusters.start, rows, outlook.skyline).T
    overhead = np.hypot(boxes[:, 0], boxes[:, 1]) < 2 * length
    seen_width = np.where(overhead, length, seen_width + 0.005 * scale_m)
    tall, thin, cut_off = height > _PERSON_HEIGHT_M, width < 0.15 * length, slope > outlook.top_slope
    stands_free = (room > 0.12 * scale_m) & (clearance < 0.3 * height) & (not beside_wall)
    for i in np.flatnonzero(stands_free & cut_off & ((length > _CAR_LENGTH_M) | (height > 1.2 * _PERSON_HEIGHT_M))):
        stands_free[i] = _is_boxy(clusters.centres[clusters.start[rows[i]] : clusters.start[rows[i] + 1]], boxes[i])
    like_a_car = ~tall & (np.abs(length - 4.7) < 1.7) & (np.abs(width - 1.8) < 0.5) & (clearance < 0.3 * height)
    like_a_person = (np.abs(height - 1.7) < 0.25) & (np.abs(length - 0.8) < 0.3) & (width > 0.28) & (own_height > 0.9)
    like_a_person &= clusters.points[rows] > 2.5 * settings.min_points
    stands_out = (width > length / 4) & (clearance < 0.3 * height) if scale_m < 2 else like_a_car | like_a_person
    like_a_van = (np.abs(length - 5.2) < 1.8) & (np.abs(width - 2.0) < 0.5) & (clearance < 0.3 * height)
    built_in = (length > 3.0) & (height > 1.5) & ~like_a_van & (scale_m < 4.5)  # longer than any furniture
    from_above = -bottom > 0.8 * range_m  # then a top hides the sides that carry it
    large, sheer = length * height > 0.2 * min(scale_m, 5) ** 2, width < 0.06 * length
    on_the_robot = (range_m < np.where(np.isnan(support_z), 0.2, 0.28) * scale_m) & ~(
        bottom - support_z < own_height / 2
    )

    rules = {
        SCRAP: (np.hypot(length, height) < 0.025 * scale_m)
        | (height < np.minimum(2.5 * outlook.tolerance_m, length / 4)),
        OWN_BODY: (range_m < width / 2 + 0.03 * scale_m) | on_the_robot,
        WALL: (length > min(settings.max_size_m, 2.0 * scale_m)) | (width > _LORRY_WIDTH_M),
        FLOATING: (clearance > 1.5 * own_height) & (clearance > 4 * outlook.tolerance_m) & ~from_above,
        POLE: (height > 6 * seen_width) | (tall & (height > 1.8 * length)),
        FOLIAGE: tall & (low_width < 0.4 * seen_width),
    }
    wall = (
        (height > _LORRY_HEIGHT_M)
        | (cut_off & ~stands_free & ~like_a_car & ((height > 0.85 * _PERSON_HEIGHT_M) | (length > 1.0)))
        | (thin & ~(cut_off & stands_free) & ((length > _CAR_LENGTH_M) | (large & (sheer | (scale_m < 4)))))
        | ((length > _CAR_LENGTH_M) & (height < 0.22 * length))
        | ((bottom + own_height > outlook.ceiling_z - _CEILING_BAND_M) & (length > 1.0))
        | built_in
        | (~stands_out & beside_wall)
    )
    reasons[rows] = np.select([*rules.values(), wall], [*rules, WALL], OBJECT)
    return reasons


def _is_boxy(centres: np.ndarray, box: np.ndarray) -> bool:
    """Whether what towers out of view could be a lorry or bus, whose points lie on the sides of its box."""
    inset = box[3:5] / 2 - np.abs((centres - box[:3]) @ yaw_rotation(box[6])[:, :2])
    return bool(box[3] > 1.9 and (inset.min(1) < 0.3).mean() > 0.75 and (box[4] > 1.6 or box[3] < 2.9))


def is_foliage(points: np.ndarray, box: np.ndarray) -> bool:
    """Leaves scatter a LiDAR's ranges by far more than its noise. `points` are shuffled, about the sensor."""
    return box[3] > 0.6 and roughness(points[:768]) > 0.02 + 0.0012 * math.hypot(box[0], box[1])
