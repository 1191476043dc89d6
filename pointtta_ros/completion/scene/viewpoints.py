"""Where an object was seen from, when its frame does not say."""

import math

import numpy as np

from pointtta_ros.geometry.boxes import box_around
from pointtta_ros.geometry.voxels import voxelise

_AZIMUTHS, _ELEVATIONS = np.meshgrid(np.radians(np.arange(0, 360, 15)), np.radians([5, 25, 45, 65]))
_DIRECTIONS = np.stack(
    [np.cos(_ELEVATIONS) * np.cos(_AZIMUTHS), np.cos(_ELEVATIONS) * np.sin(_AZIMUTHS), np.sin(_ELEVATIONS)], -1
).reshape(-1, 3)
_PIXELS = 14  # along the object's diagonal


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
