"""Telling objects from walls, poles, foliage and scraps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.geometry.clusters import under_towering
from pointtta_ros.geometry.silhouettes import range_scatter, sector_tops, silhouettes, skyline_above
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
        beams, tops = sector_tops(centres, 1 + len(centres) // 4000, _SECTORS)
        beam = _common_top(beams.tolist(), _TOP_BAND)
        slope = math.tan(beam - _TOP_BAND) if 0 < beam < math.inf else math.inf
        ceiling_z = _common_top(tops.tolist(), _CEILING_BAND_M) if scan.scale_m < _LARGEST_ROOM_SCALE_M else math.inf
        skyline = skyline_above(centres, min(slope - 0.02, 1e9))
        return cls(scan.scale_m, tolerance_m, slope, skyline, ceiling_z if ceiling_z > 0.8 else math.inf)

    def sheer(self, keys: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Which voxels belong to faces that go up out of view, or higher than any object."""
        return under_towering(
            keys, centres, min(self.top_slope, 1e9), min(self.ceiling_z - _CEILING_BAND_M, _LORRY_HEIGHT_M), 12
        )


def _common_top(tops: list[float], band: float) -> float:
    """The greatest value if it is much the same in many directions, as a top beam's or a ceiling's is."""
    tops = sorted(filter(math.isfinite, tops))
    if len(tops) < 4:
        return math.inf
    top = tops[int(0.7 * len(tops))]
    return top if sum(abs(each - top) < band for each in tops) >= max(4, 0.3 * len(tops)) else math.inf


def background_reasons(clusters: Clusters, outlook: Outlook, settings: SceneSettings, beside_wall: bool) -> np.ndarray:
    """For each cluster, OBJECT or why it is none. What was only just parted from a wall is held to more."""
    reasons = np.full(len(clusters.boxes), SCRAP)
    (rows,) = (clusters.points >= settings.min_points).nonzero()
    if not settings.skip_background:
        reasons[rows] = np.where(clusters.boxes[rows, 3] > settings.max_size_m, WALL, OBJECT)
        return reasons
    outlines = silhouettes(clusters.centres, clusters.start, rows, outlook.skyline)
    for row, outline in zip(rows.tolist(), outlines.tolist(), strict=True):
        lump = _Lump.of(clusters, row, outline, outlook.scale_m)
        reasons[row] = _plain_reason(lump, outlook, settings) or WALL * _is_wall(lump, outlook, settings, beside_wall)
    return reasons


class _Lump(NamedTuple):
    """One cluster's measures, in metres."""

    box: np.ndarray
    centres: np.ndarray
    points: float
    range_m: float
    length: float
    width: float
    own_height: float
    bottom: float
    support_z: float  # NaN where there is no support
    clearance: float  # with no support, above the sensor
    top_slope: float
    seen_width: float
    low_width: float
    room: float  # behind its edges

    @classmethod
    def of(cls, clusters: Clusters, row: int, outline: list[float], scale_m: float) -> "_Lump":
        box, centres = clusters.boxes[row], clusters.centres[clusters.start[row] : clusters.start[row + 1]]
        (x, y, z, length, width, own_height, _), (slope, seen_width, low_width, room) = box.tolist(), outline
        bottom, support_z = z - own_height / 2, float(clusters.support_z[row])
        clearance = max(bottom - (0.0 if math.isnan(support_z) else support_z), 0.0)
        seen_width = length if math.hypot(x, y) < 2 * length else seen_width + 0.005 * scale_m
        sizes = math.hypot(x, y, z), length, width, own_height, bottom, support_z, clearance
        return cls(box, centres, float(clusters.points[row]), *sizes, slope, seen_width, low_width, room)

    @property
    def height(self) -> float:
        return self.own_height + self.clearance


def _plain_reason(lump: _Lump, outlook: Outlook, settings: SceneSettings) -> int:
    length, height, scale_m, tolerance_m = lump.length, lump.height, outlook.scale_m, outlook.tolerance_m
    if math.hypot(length, height) < 0.025 * scale_m or height < min(2.5 * tolerance_m, length / 4):
        return SCRAP
    near = lump.range_m < (0.2 if math.isnan(lump.support_z) else 0.28) * scale_m
    supported = lump.bottom - lump.support_z < lump.own_height / 2
    if lump.range_m < lump.width / 2 + 0.03 * scale_m or (near and not supported):
        return OWN_BODY
    if length > min(settings.max_size_m, 2.0 * scale_m) or lump.width > _LORRY_WIDTH_M:
        return WALL
    from_above = -lump.bottom > 0.8 * lump.range_m  # then a top hides the sides that carry it
    if lump.clearance > max(1.5 * lump.own_height, 4 * tolerance_m) and not from_above:
        return FLOATING
    if height > 6 * lump.seen_width or height > max(_PERSON_HEIGHT_M, 1.8 * length):
        return POLE
    return FOLIAGE if height > _PERSON_HEIGHT_M and lump.low_width < 0.4 * lump.seen_width else OBJECT


def _is_wall(lump: _Lump, outlook: Outlook, settings: SceneSettings, beside_wall: bool) -> bool:
    length, width, height, scale_m = lump.length, lump.width, lump.height, outlook.scale_m
    grounded, cut_off, long = lump.clearance < 0.3 * height, lump.top_slope > outlook.top_slope, length > _CAR_LENGTH_M
    like_a_car = grounded and height <= _PERSON_HEIGHT_M and abs(length - 4.7) < 1.7 and abs(width - 1.8) < 0.5
    like_a_van = grounded and abs(length - 5.2) < 1.8 and abs(width - 2.0) < 0.5
    like_a_person = abs(height - 1.7) < 0.25 and abs(length - 0.8) < 0.3 and width > 0.28 and lump.own_height > 0.9
    like_a_person = like_a_person and lump.points > 2.5 * settings.min_points
    stands_out = grounded and width > length / 4 if scale_m < 2 else like_a_car or like_a_person
    up_to_the_ceiling = lump.bottom + lump.own_height > outlook.ceiling_z - _CEILING_BAND_M and length > 1.0
    built_in = length > 3.0 and height > 1.5 and not like_a_van and scale_m < 4.5  # longer than any furniture
    if height > _LORRY_HEIGHT_M or (long and height < 0.22 * length) or up_to_the_ceiling or built_in:
        return True
    if beside_wall and not stands_out:
        return True
    stands_free = grounded and lump.room > 0.12 * scale_m and not beside_wall
    if cut_off and stands_free and (not (long or height > 1.2 * _PERSON_HEIGHT_M) or _is_boxy(lump.centres, lump.box)):
        return False
    if cut_off and not like_a_car and (height > 0.85 * _PERSON_HEIGHT_M or length > 1.0):
        return True
    large, sheer = length * height > 0.2 * min(scale_m, 5) ** 2, width < 0.06 * length
    return width < 0.15 * length and (long or (large and (sheer or scale_m < 4)))


def _is_boxy(centres: np.ndarray, box: np.ndarray) -> bool:
    """Whether what towers out of view could be a lorry or bus, whose points lie on the sides of its box."""
    inset = box[3:5] / 2 - np.abs((centres - box[:3]) @ yaw_rotation(box[6])[:, :2])
    return bool(box[3] > 1.9 and (np.minimum(*inset.T) < 0.3).mean() > 0.75 and (box[4] > 1.6 or box[3] < 2.9))


def is_foliage(points: np.ndarray, box: np.ndarray) -> bool:
    """Leaves scatter a LiDAR's ranges by far more than its noise. `points` are shuffled, about the sensor."""
    return box[3] > 0.6 and range_scatter(points[:768]) > 0.02 + 0.0012 * math.hypot(box[0], box[1])
