"""Where an object or a scene was seen from, when its frame does not say."""

import math

import numpy as np

from pointtta_ros.completion.boxes import box_around
from pointtta_ros.completion.scene.levelling import LevelScan, level_rotation
from pointtta_ros.completion.scene.neighbours import nearest_neighbours, normals_of
from pointtta_ros.geometry.voxels import voxelise

_AZIMUTHS, _ELEVATIONS = np.meshgrid(np.radians(np.arange(0, 360, 15)), np.radians([5, 25, 45, 65]))
_DIRECTIONS = np.stack(
    [np.cos(_ELEVATIONS) * np.cos(_AZIMUTHS), np.cos(_ELEVATIONS) * np.sin(_AZIMUTHS), np.sin(_ELEVATIONS)], -1
).reshape(-1, 3)
_PIXELS = 14  # along the object's diagonal
_USUAL_HEIGHT_M, _USUAL_HEIGHT_SHARE = 1.8, 1.5  # of a sensor above its support: the lesser, the second in spreads
_PRIOR_WEIGHTS = np.array([0.002, 0.002, 0.01], np.float32)  # they settle clouds of even density, such as maps
_STEPS = np.stack(np.meshgrid(*[np.arange(-1, 2, dtype=np.float32)] * 3), -1).reshape(-1, 3)


def eye_for(points: np.ndarray, sensor_known: bool) -> np.ndarray:
    """The origin, unless that is unknown or in the midst of the object, as it is in files of single objects."""
    box = box_around(points[:512], 0.0, min(len(points), 512) // 50)
    centre, size_m = box[:3], math.hypot(*box[3:6])
    if size_m == 0 or (sensor_known and math.hypot(*centre) > 0.3 * size_m):
        return np.zeros(3)
    return centre + 2.5 * size_m * _facing(voxelise(((points - centre) / size_m).astype(np.float32), 0.03).centres)


def _facing(points: np.ndarray) -> np.ndarray:
    """The direction from which the points hide each other least, show the most area, and bulge towards the eye."""
    across = np.cross((0, 0, 1), _DIRECTIONS)
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    u, v, nearness = across @ points.T, np.cross(_DIRECTIONS, across) @ points.T, _DIRECTIONS @ points.T
    column, row = (np.clip((axis + 0.5) * _PIXELS, 0, _PIXELS - 1).astype(int) for axis in (u, v))
    pixel = (np.arange(len(_DIRECTIONS))[:, None] * _PIXELS + column) * _PIXELS + row
    front = np.full((len(_DIRECTIONS), _PIXELS**2), -np.inf)
    np.maximum.at(front.reshape(-1), pixel, nearness)
    visible = (nearness > front.reshape(-1)[pixel] - 1.5 / _PIXELS).mean(1)
    area = np.isfinite(front).sum(1)
    outward = u**2 + v**2
    bulge = -((outward - outward.mean(1, keepdims=True)) * nearness).mean(1) / (outward.std(1) + 1e-9)
    return _DIRECTIONS[(visible + 0.3 * area / area.max() + bulge).argmax()]


def sensor_above(scan: LevelScan, normal: np.ndarray, offset_m: float) -> np.ndarray:
    """The place on the upper side of a plane, in the level frame, that best explains how the points thin out."""
    R = level_rotation(normal)
    points = ((scan.sample @ R + (0, 0, offset_m)) / scan.spread_m).astype(np.float32)
    middle = np.append(np.median(points[:, :2], axis=0), np.float32(0))
    points -= middle
    neighbours = nearest_neighbours(points, 6)
    normals = normals_of(points, neighbours)
    spacings = np.log(np.square(points[neighbours[:, -1]] - points).sum(1) + 1e-12)
    usual = min(_USUAL_HEIGHT_M / scan.spread_m, _USUAL_HEIGHT_SHARE)

    def eyes(places: np.ndarray) -> np.ndarray:
        return np.c_[places[:, :2], np.float32(usual) * np.exp(places[:, 2])]

    # A return covers an area that grows with the squared range, and with the slant of the surface.
    place, step = np.zeros(3, np.float32), np.array([1.2, 1.2, 0.6], np.float32)
    for _ in range(10):
        places = place + _STEPS * step
        eye = eyes(places)
        squared = np.square(eye).sum(1)[:, None] - 2 * eye @ points.T + np.square(points).sum(1) + 1e-3
        facing = np.abs(eye @ normals.T - (points * normals).sum(1)) / np.sqrt(squared)
        costs = (spacings - np.log(squared / (facing + 0.15))).var(1) / 4 + np.square(places) @ _PRIOR_WEIGHTS
        place, step = places[costs.argmin()], step * np.float32(0.65)
    return R @ ((eyes(place[None])[0] + middle) * scan.spread_m - (0, 0, offset_m))
