"""The large planes in a sample of a scan, and which way they say is up. The sensor is at the origin."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pointtta_ros.geometry.measures import ray_spread
from pointtta_ros.geometry.plane_fits import largest_plane
from pointtta_ros.geometry.sampling import unit

Z = np.array([0.0, 0.0, 1.0])
_MAX_TILT_COS = math.cos(math.radians(20))


@dataclass(frozen=True)
class Plane:
    normal: np.ndarray
    offset_m: float  # the height of the origin above it
    share: float  # of the sample, on it
    noise_m: float

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal.astype(points.dtype) + self.offset_m

    def flipped(self) -> "Plane":
        return replace(self, normal=-self.normal, offset_m=-self.offset_m)

    def z_under(self, points: np.ndarray) -> np.ndarray:
        return points[..., 2] - self.heights(points) / float(self.normal[2])


def largest_planes(sample: np.ndarray, tolerance_m: float, *, horizontal: bool) -> Iterator[Plane]:
    """Up to three planes by RANSAC, largest first. Horizontal ones face up, others face the sensor."""
    rest = sample
    for _ in range(3):
        if len(rest) < max(12, 0.1 * len(sample)):
            return
        normal, offset, count, noise_m = largest_plane(rest, tolerance_m, _MAX_TILT_COS if horizontal else 0.0)
        if not count:
            return
        sign = math.copysign(1, normal[2] if horizontal else offset)
        yield Plane(sign * normal, sign * offset, count / len(sample), noise_m)
        rest = rest.compress(np.abs(rest @ normal + offset) > 2 * tolerance_m, axis=0)


def usual_up(sample: np.ndarray, likely_up: np.ndarray | None) -> np.ndarray:
    """z, or -y in a camera's optical frame."""
    if likely_up is not None:
        return likely_up / np.linalg.norm(likely_up)
    return np.array([0.0, -1.0, 0.0]) if _looks_along_z(sample) else Z


def find_up(sample: np.ndarray, tolerance_m: float, likely_up: np.ndarray | None) -> np.ndarray:
    """The normal of the plane that things stand on, or else the way up that the frame's convention suggests.

    A plane counts in full if a sensor in that convention would see it as a floor. Any other must dominate the scan.
    """
    optical, spins = likely_up is None and _looks_along_z(sample), is_all_round(sample, 0.6)
    usual = usual_up(sample, likely_up)
    best, best_score = usual, 0.06
    for plane in largest_planes(sample, tolerance_m, horizontal=False):
        uprightness = float(plane.normal @ usual)
        if optical:  # anything from looking ahead to looking straight down, and the more level the likelier
            weight = 0.5 + uprightness if uprightness > 0.5 else 0.2 if uprightness > -0.25 else 0.1
        elif spins:  # a spinning LiDAR is nearly level, whatever frame its points are in
            level = uprightness > 0.94 or _spins_about(sample, plane.normal, usual)
            weight = 1.0 if level else 0.3 if uprightness > 0.6 else 0.13 if uprightness > -0.9 else 0.0
        else:
            weight = 1.0 if uprightness > 0.6 else 0.13 if uprightness > -0.9 else 0.0
        if weight * plane.share > best_score:
            best, best_score = plane.normal, weight * plane.share
        if best_score > 1.5 * plane.share or (best_score > 0.25 and not optical):
            break
    return snapped(best, usual)


def snapped(up: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A plane that is nearly level is a slope under a level sensor."""
    return usual if up @ usual > math.cos(math.radians(4)) else up


def is_all_round(sample: np.ndarray, lopsidedness: float) -> bool:
    """Whether the points surround the sensor: the mean of the directions to them is shorter than `lopsidedness`."""
    return ray_spread(sample)[0] < lopsidedness


def _looks_along_z(sample: np.ndarray) -> bool:
    return ray_spread(sample)[1] > 0.95


def _spins_about(sample: np.ndarray, axis: np.ndarray, rather_than: np.ndarray) -> bool:
    rays = unit(sample[::4])
    spin_axis = np.linalg.eigh(rays.T @ rays)[1][:, 0]
    return bool(abs(spin_axis @ axis) > 0.94 > abs(spin_axis @ rather_than))
