"""What the network is given about one object, and what it gives back. One frame throughout, z up, metres."""

from dataclasses import dataclass

import numpy as np

INPUT_POINTS = 2048
OUTPUT_POINTS = 16384
HALF_CONFIDENCE_ERROR = 0.02  # of the object's size


@dataclass(frozen=True)
class ObjectScan:
    points: np.ndarray  # N x 3, finite, not all equal
    eye: np.ndarray  # where the sensor stood
    box: np.ndarray | None = None  # x, y, z, length, width, height, yaw
    support_z_m: float | None = None  # the height of the ground or table under the object
    fused: bool = False  # the points come from several views, the latest of them from `eye`
    estimated: bool = False  # the box is the scene stage's, not the caller's


@dataclass(frozen=True)
class Shape:
    """The whole surface, seen side included. Any leading slice of it is an even thinning."""

    points: np.ndarray  # OUTPUT_POINTS x 3, or fewer from the small backbone
    normals: np.ndarray  # unit length, outward
    expected_error_m: np.ndarray  # per point: the predicted distance to the true surface
    confidence: np.ndarray  # per point, 0 to 1; falls as the expected error grows against the object's size


def benchmark_scan(points: np.ndarray) -> ObjectScan:
    """A public set's partial cloud, z up. Those come centred and scaled, and do not say where the sensor was."""
    side = points.mean(0) + 1e-6
    return ObjectScan(points, 2 * side / np.linalg.norm(side), np.array([0, 0, 0, *[3**-0.5] * 3, 0]))
