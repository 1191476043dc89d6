"""How groups of points look from the sensor at the origin, z up."""

import math

import numpy as np
from numba import njit

from pointtta_ros.geometry.measures import quantile
from pointtta_ros.geometry.nearby import ROW_MASK

_BINS = 720
_NEIGHBOURS = 7
_PROBES = 32


@njit(cache=True, nogil=True, fastmath=True)
def silhouettes(points: np.ndarray, start: np.ndarray, wanted: np.ndarray, skyline: np.ndarray) -> np.ndarray:
    """For each wanted group: its top's slope, its width, its lower third's width, and the room behind its edges.

    The room is how much farther than the group's edge the `skyline` lies just beside it, on the worse side.
    """
    table = np.zeros((len(wanted), 4))
    for row, g in enumerate(wanted):
        ax = ay = 0.0
        bottom, top = 1e30, -1e30
        for i in range(start[g], start[g + 1]):
            ax, ay = ax + points[i, 0], ay + points[i, 1]
            bottom, top = min(bottom, points[i, 2]), max(top, points[i, 2])
        distance = math.hypot(ax, ay) + 1e-20
        ax, ay = ax / distance, ay / distance
        slope = left = low_left = -1e30
        right = low_right = 1e30
        leftmost = rightmost = start[g]
        for i in range(start[g], start[g + 1]):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            reach = math.sqrt(x * x + y * y) + 1e-20
            aside, slope = (ax * y - ay * x) / reach, max(slope, z / reach)
            if aside > left:
                left, leftmost = aside, i
            if aside < right:
                right, rightmost = aside, i
            if z <= bottom + (top - bottom) / 3:
                low_left, low_right = max(low_left, aside), min(low_right, aside)
        room = 1e30
        for edge, outward in ((leftmost, 1), (rightmost, -1)):
            x, y = points[edge, 0], points[edge, 1]
            for step in range(1, 4):
                room = min(room, skyline[(_bin(x, y) + outward * step) % _BINS] - math.hypot(x, y))
        distance /= start[g + 1] - start[g]
        table[row, 0], table[row, 1] = slope, (left - right) * distance
        table[row, 2], table[row, 3] = (low_left - low_right) * distance, room
    return table


@njit(cache=True, nogil=True, fastmath=True)
def _bin(x: float, y: float) -> int:
    return int((math.atan2(y, x) / (2 * math.pi) + 1) * _BINS) % _BINS


@njit(cache=True, nogil=True, fastmath=True)
def skyline_above(points: np.ndarray, slope: float) -> np.ndarray:
    """For each half degree of azimuth, the reach of the nearest point that is seen above `slope`."""
    skyline = np.full(_BINS, 1e9)
    for i in range(len(points)):
        reach = math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2)
        if points[i, 2] > slope * reach:
            at = _bin(points[i, 0], points[i, 1])
            skyline[at] = min(skyline[at], reach)
    return skyline


@njit(cache=True, nogil=True)
def sector_tops(points: np.ndarray, stride: int, sectors: int) -> tuple[np.ndarray, np.ndarray]:
    """In each sector of azimuth, the greatest elevation in radians and the greatest z. Not finite if it is empty."""
    slopes, tops = np.full(sectors, -np.inf), np.full(sectors, -np.inf)
    for i in range(0, len(points), stride):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        at = _bin(x, y) * sectors // _BINS
        slopes[at], tops[at] = max(slopes[at], z / math.sqrt(x * x + y * y + 1e-30)), max(tops[at], z)
    for at in range(sectors):
        slopes[at] = math.atan(slopes[at]) if tops[at] > -np.inf else np.nan
    return slopes, tops


@njit(cache=True, nogil=True, fastmath=True)
def range_scatter(points: np.ndarray) -> float:
    """How much the range scatters between neighbouring rays, on the smoother parts of a few shuffled points.

    A surface gives the sensor's noise; leaves give their spacing.
    """
    count = len(points)
    rays, ranges = np.empty((3, count), np.float32), np.empty(count, np.float32)
    for i in range(count):
        ranges[i] = math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2) + 1e-9
        for axis in range(3):
            rays[axis, i] = points[i, axis] / ranges[i]
    scatter, apart = np.empty(min(_PROBES, count)), np.empty(count, np.float32)
    nearest, bits = np.empty(min(_NEIGHBOURS, count), np.int64), apart.view(np.int32)
    for p in range(len(scatter)):
        x, y, z = rays[0, p], rays[1, p], rays[2, p]
        for i in range(count):
            apart[i] = (rays[0, i] - x) ** 2 + (rays[1, i] - y) ** 2 + (rays[2, i] - z) ** 2
        for k in range(len(nearest)):
            least = np.int32(2**31 - 1)
            for i in range(count):  # as in `nearest_rows`, the row rides in the lowest bits
                least = min(least, np.int32(bits[i] & ~ROW_MASK | np.int32(i)))
            nearest[k] = least & ROW_MASK
            apart[nearest[k]] = 9.0
        scatter[p] = _plane_residual(rays, ranges, nearest)
    return quantile(scatter, 1 / 8)


@njit(cache=True, nogil=True)
def _plane_residual(rays: np.ndarray, ranges: np.ndarray, rows: np.ndarray) -> float:
    """The residual of a plane fitted to the ranges over the rays' sideways and upward offsets."""
    x, y = rays[0, rows[0]], rays[1, rows[0]]
    n = su = sv = sr = uu = uv = vv = ur = vr = rr = 0.0
    for i in rows:
        u, v = float(x * rays[1, i] - y * rays[0, i]), float(rays[2, i] - rays[2, rows[0]])
        r = float(ranges[i] - ranges[rows[0]])
        n, su, sv, sr = n + 1, su + u, sv + v, sr + r
        uu, uv, vv, ur, vr, rr = uu + u * u, uv + u * v, vv + v * v, ur + u * r, vr + v * r, rr + r * r
    uu, uv, vv = uu - su * su / n + 1e-10, uv - su * sv / n, vv - sv * sv / n + 1e-10
    ur, vr, rr = ur - su * sr / n, vr - sv * sr / n, rr - sr * sr / n
    explained = (vv * ur * ur - 2 * uv * ur * vr + uu * vr * vr) / max(uu * vv - uv * uv, 1e-30)
    return math.sqrt(max(rr - explained, 0.0) / max(n - 3, 1.0))
