"""Planes in a sample of a scan. Points are float32."""

import math

import numpy as np
from numba import njit

from pointtta_ros.geometry.measures import quantile

_DRAWS = np.random.default_rng(0).random((3, 256))  # fixed, so that a scan always gives the same planes
_FEWEST_DRAWS, _CLEAN_DRAWS = 32, 8.0  # the search ends once so many are likely to have lain on the best plane
f32 = np.float32


@njit(cache=True, nogil=True, fastmath=True)
def largest_plane(points: np.ndarray, tolerance_m: float, least_z: float) -> tuple[np.ndarray, float, int, float]:
    """By RANSAC: the normal, the origin's height, the count of points on it (0 if too few), and their noise.

    A normal's z is at least `least_z` in size.
    """
    normal, offset = _most_voted(points, tolerance_m, least_z)
    heights, on, count = np.empty(len(points)), np.empty(len(points), np.int64), 0
    for _ in range(2):
        count, centre, spread = 0, np.zeros(3), np.zeros((3, 3))
        for i in range(len(points)):
            on[count] = i
            count += abs(_height(points, i, normal, offset)) < tolerance_m
        if count < 8:
            return normal, offset, 0, 0.0
        for a in range(3):
            total = 0.0
            for i in on[:count]:
                total += points[i, a]
            centre[a] = total / count
            for b in range(a + 1):
                total = 0.0
                for i in on[:count]:
                    total += (points[i, a] - centre[a]) * (points[i, b] - centre[b])
                spread[a, b] = spread[b, a] = total / count
        variances, axes = np.linalg.eigh(spread)
        agreement = axes[0, 0] * normal[0] + axes[1, 0] * normal[1] + axes[2, 0] * normal[2]
        if variances[1] > tolerance_m**2 and abs(agreement) > 0.97:
            normal[0], normal[1], normal[2] = axes[0, 0], axes[1, 0], axes[2, 0]
        offset = -(normal[0] * centre[0] + normal[1] * centre[1] + normal[2] * centre[2])
    for k in range(count):
        heights[k] = abs(_height(points, on[k], normal, offset))
    return normal, offset, count, quantile(heights[:count], 0.68)


@njit(cache=True, nogil=True, fastmath=True)
def _most_voted(points: np.ndarray, tolerance_m: float, least_z: float) -> tuple[np.ndarray, float]:
    xs, ys, zs = points[:, 0].copy(), points[:, 1].copy(), points[:, 2].copy()
    best, best_offset, most, tolerance = np.empty(3), 0.0, -1, f32(tolerance_m)
    for draw in range(_DRAWS.shape[1]):
        if draw >= _FEWEST_DRAWS and draw * (most / len(xs)) ** 3 > _CLEAN_DRAWS:
            break
        a, b, c = int(_DRAWS[0, draw] * len(xs)), int(_DRAWS[1, draw] * len(xs)), int(_DRAWS[2, draw] * len(xs))
        ux, uy, uz, vx, vy, vz = (
            xs[b] - xs[a],
            ys[b] - ys[a],
            zs[b] - zs[a],
            xs[c] - xs[a],
            ys[c] - ys[a],
            zs[c] - zs[a],
        )
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = f32(math.sqrt(float(x) ** 2 + float(y) ** 2 + float(z) ** 2))
        if length > 1e-30 and abs(z) >= least_z * length:
            x, y, z = x / length, y / length, z / length
        else:  # a draw that is no use becomes a level plane through one point, which finds even a sliver of floor
            x, y, z = f32(0), f32(0), f32(1)
        offset, votes = -(x * xs[a] + y * ys[a] + z * zs[a]), f32(0)
        for i in range(len(xs)):
            votes += f32(1) if abs(x * xs[i] + y * ys[i] + z * zs[i] + offset) < tolerance else f32(0)
        if votes > most:
            best[0], best[1], best[2], best_offset, most = x, y, z, offset, int(votes)
    return best, best_offset


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _height(points: np.ndarray, i: int, normal: np.ndarray, offset: float) -> float:
    return points[i, 0] * normal[0] + points[i, 1] * normal[1] + points[i, 2] * normal[2] + offset


@njit(cache=True, nogil=True, fastmath=True)
def share_beneath(points: np.ndarray, normal: np.ndarray, offset: float, fall: float) -> float:
    """The share of points under a plane that falls away by `fall` for each metre from the z axis."""
    count = 0
    for i in range(len(points)):
        count += _height(points, i, normal, offset) < -fall * math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2)
    return count / len(points)
