"""Planes, and ground that bends away from one. The sensor is at the origin."""

import math

import numpy as np
from numba import njit

_SECTORS = 96
_RINGS = 80
_RINGS_PER_ROOT = 54.0  # rings are evenly spaced in the fourth root of the range
_MAX_SLOPE = 0.35  # against the plane under the sensor
_MAX_BEND = 0.08  # height that the ground may gain unforeseen, per metre in which it was not seen


@njit(cache=True, nogil=True, fastmath=True)
def plane_votes(xyz: np.ndarray, planes: np.ndarray, tolerance_m: float) -> np.ndarray:
    """How many of the 3 x N points lie on each plane (a, b, c, d). All float32."""
    votes = np.zeros(len(planes), np.int32)
    tolerance = np.float32(tolerance_m)
    for k in range(len(planes)):
        a, b, c, d = planes[k, 0], planes[k, 1], planes[k, 2], planes[k, 3]
        count = 0
        for i in range(xyz.shape[1]):
            count += abs(a * xyz[0, i] + b * xyz[1, i] + c * xyz[2, i] + d) < tolerance
        votes[k] = count
    return votes


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def ground_heights(
    points: np.ndarray, level: np.ndarray, plane: np.ndarray, scale_m: float, tolerance_m: float
) -> np.ndarray:
    """The ground's z under each point, followed outwards from `plane` through a polar grid.

    Only points marked `level` (nothing stands right above them) are evidence. Where there is none, as behind an
    object, the ground carries on at its last slope.
    """
    ring, sector = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    rise, reach = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    first = np.full((_RINGS, _SECTORS), -1, np.int32)
    following = np.empty(len(points), np.int32)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        reach[i] = math.sqrt(x * x + y * y)
        rise[i] = points[i, 2] + (plane[0] * x + plane[1] * y + plane[3]) / plane[2]
        ring[i] = min((math.sqrt(math.sqrt(1 + 2 * reach[i] / scale_m)) - 1) * _RINGS_PER_ROOT, _RINGS - 1.0)
        turn = math.copysign(1 - x / (abs(x) + abs(y) + 1e-20), y) / 4  # grows with the azimuth, and needs no atan2
        sector[i] = (turn + 1) * _SECTORS
    for i in range(len(points)):
        if level[i]:
            r, s = int(ring[i]), int(sector[i]) % _SECTORS
            following[i], first[r, s] = first[r, s], i

    height, slope = _follow(first, following, rise, reach, scale_m, tolerance_m)
    middles = _ring_middles(scale_m)
    ground = np.empty(len(points), np.float32)
    for i in range(len(points)):
        r, left = int(ring[i]), int(sector[i] - 0.5)
        share, beyond = sector[i] - 0.5 - left, reach[i] - middles[r]
        a, b = left % _SECTORS, (left + 1) % _SECTORS
        lift = (1 - share) * (height[r, a] + slope[r, a] * beyond) + share * (height[r, b] + slope[r, b] * beyond)
        ground[i] = points[i, 2] - rise[i] + lift
    return ground


@njit(cache=True, nogil=True)
def _ring_middles(scale_m: float) -> np.ndarray:
    middles = np.empty(_RINGS)
    for r in range(_RINGS):
        middles[r] = (((r + 0.5) / _RINGS_PER_ROOT + 1) ** 4 - 1) * scale_m / 2
    return middles


@njit(cache=True, nogil=True, fastmath=True)
def _follow(
    first: np.ndarray, following: np.ndarray, rise: np.ndarray, reach: np.ndarray, scale_m: float, tolerance_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's height and outward slope: predicted from the ring before, then corrected by what fits."""
    height, slope = np.zeros((_RINGS, _SECTORS)), np.zeros((_RINGS, _SECTORS))
    unseen = np.zeros((_RINGS, _SECTORS))  # how far back the ground was last seen
    middles = _ring_middles(scale_m)
    for r in range(_RINGS):
        before = max(r - 1, 0)
        step = middles[r] - middles[before]
        for s in range(_SECTORS):
            total = expected = tilt = 0.0
            gap = 1e9
            for side in range(-1, 2):
                t = (s + side + _SECTORS) % _SECTORS
                distance = unseen[before, t] + step * (1 + abs(side))
                weight = 1 / (distance + 1e-3 * scale_m) ** 2
                total += weight
                expected += weight * (height[before, t] + slope[before, t] * step)
                tilt += weight * slope[before, t]
                gap = min(gap, distance)
            expected, tilt = expected / total, tilt / total
            allowed = tolerance_m + _MAX_BEND * min(gap, 0.4 * middles[r])

            lowest, i = allowed, first[r, s]
            while i >= 0:
                off = rise[i] - expected - tilt * (reach[i] - middles[r])
                if -2 * allowed < off < lowest:
                    lowest = off
                i = following[i]
            offsets, count, i = 0.0, 0, first[r, s]
            while i >= 0 and lowest < allowed:
                off = rise[i] - expected - tilt * (reach[i] - middles[r])
                if -2 * allowed < off < lowest + tolerance_m:
                    offsets, count = offsets + off, count + 1
                i = following[i]
            surprise = offsets / max(count, 1) * count / (count + 0.3)
            height[r, s], unseen[r, s] = expected + surprise, 0.0 if count else gap
            tilt = tilt + surprise / (gap + 0.3 * scale_m) if count else 0.95 * tilt
            slope[r, s] = min(max(tilt, -_MAX_SLOPE), _MAX_SLOPE)
    return height, slope
