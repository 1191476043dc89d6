"""Ground that bends away from a plane. The sensor is at the origin."""

import numpy as np
from numba import njit

from pointtta_ros.geometry.ordering import grouped

f32 = np.float32
_SECTORS = 96
_RINGS = 80
_RINGS_PER_ROOT = 54.0  # rings are evenly spaced in the fourth root of the range
_MAX_SLOPE = 0.35  # against the plane under the sensor
_MAX_BEND = 0.08  # height that the ground may gain unforeseen, per metre in which it was not seen


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def ground_heights(
    points: np.ndarray, level: np.ndarray, normal: np.ndarray, offset_m: float, scale_m: float, tolerance_m: float
) -> np.ndarray:
    """The ground's z under each point, followed outwards from a plane through a polar grid.

    Only points marked `level` (nothing stands right above them) are evidence. Where there is none, as behind an
    object, the ground carries on at its last slope.
    """
    ring, sector = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    rise, reach = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    flat, one, a, b = points.reshape(-1), f32(1), f32(normal[0] / normal[2]), f32(normal[1] / normal[2])
    lift, per_scale, last_ring = f32(offset_m / normal[2]), f32(2 / scale_m), f32(0)
    for i in range(len(points)):
        x, y = flat[3 * i], flat[3 * i + 1]
        reach[i], rise[i] = np.sqrt(x * x + y * y), flat[3 * i + 2] + a * x + b * y + lift
        ring[i] = min((np.sqrt(np.sqrt(one + reach[i] * per_scale)) - one) * f32(_RINGS_PER_ROOT), f32(_RINGS - 1))
        turn = np.copysign(one - x / (abs(x) + abs(y) + f32(1e-20)), y)  # grows with the azimuth, and needs no atan2
        sector[i], last_ring = (turn * f32(0.25) + one) * f32(_SECTORS), max(last_ring, ring[i])
    cells = np.empty(len(points), np.int32)
    for i in range(len(points)):
        cells[i] = int(ring[i]) * _SECTORS + np.uint32(sector[i]) % np.uint32(_SECTORS) if level[i] else -1
    rows, start = grouped(cells, (int(last_ring) + 1) * _SECTORS)
    height, slope = _follow(start, rise[rows], reach[rows], scale_m, tolerance_m)
    middles = _ring_middles(scale_m)
    ground = np.empty(len(points), np.float32)
    for i in range(len(points)):
        r, left = np.uint32(ring[i]), np.uint32(sector[i] - f32(0.5))
        share, beyond = sector[i] - f32(0.5) - f32(left), reach[i] - middles[r]
        s, t = left % np.uint32(_SECTORS), (left + np.uint32(1)) % np.uint32(_SECTORS)
        bend = (one - share) * (height[r, s] + slope[r, s] * beyond) + share * (height[r, t] + slope[r, t] * beyond)
        ground[i] = points[i, 2] - rise[i] + bend
    return ground


@njit(cache=True, nogil=True)
def _ring_middles(scale_m: float) -> np.ndarray:
    middles = np.empty(_RINGS, f32)
    for r in range(_RINGS):
        middles[r] = (((r + 0.5) / _RINGS_PER_ROOT + 1) ** 4 - 1) * scale_m / 2
    return middles


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _follow(
    start: np.ndarray, rise: np.ndarray, reach: np.ndarray, scale_m: float, tolerance_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's height and outward slope: predicted from the ring before, then corrected by what fits."""
    rings, middles = len(start) // _SECTORS, _ring_middles(scale_m)
    height, slope = np.empty((rings, _SECTORS), f32), np.empty((rings, _SECTORS), f32)
    before = np.zeros((3, _SECTORS + 2), f32)  # the last ring, wrapped: height, slope, and how far back ground was seen
    unseen = np.empty(_SECTORS, f32)
    for r in range(rings):
        _carry_outward(before, middles[r] - middles[max(r - 1, 0)], f32(1e-3 * scale_m), height[r], slope[r], unseen)
        for s in range(_SECTORS):
            first, last = start[r * _SECTORS + s], start[r * _SECTORS + s + 1]
            allowed = tolerance_m + _MAX_BEND * min(unseen[s], 0.4 * middles[r])
            lowest, offsets, count = allowed, 0.0, 0
            for i in range(first, last):
                rise[i] -= height[r, s] + slope[r, s] * (reach[i] - middles[r])
                lowest = min(lowest, rise[i] if rise[i] > -2 * allowed else allowed)
            for i in range(first, last if lowest < allowed else first):
                fits = (rise[i] > -2 * allowed) & (rise[i] < lowest + tolerance_m)
                offsets, count = offsets + rise[i] * fits, count + fits
            if count:
                surprise = offsets / (count + 0.3)
                tilt = slope[r, s] + surprise / (unseen[s] + 0.3 * scale_m)
                height[r, s], slope[r, s], unseen[s] = (
                    height[r, s] + surprise,
                    min(max(tilt, -_MAX_SLOPE), _MAX_SLOPE),
                    0,
                )
            else:
                slope[r, s] *= f32(0.95)
            before[0, s + 1], before[1, s + 1], before[2, s + 1] = height[r, s], slope[r, s], unseen[s]
        for row in range(3):
            before[row, 0], before[row, -1] = before[row, -2], before[row, 1]
    return height, slope


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _carry_outward(
    before: np.ndarray, step_m: f32, soft_m: f32, height: np.ndarray, slope: np.ndarray, unseen: np.ndarray
) -> None:
    """Each cell from the three nearest of the ring before, weighted by how lately each saw the ground."""
    heights, slopes, gaps = before[0], before[1], before[2]
    for s in range(_SECTORS):
        left, middle, right = gaps[s] + step_m + step_m, gaps[s + 1] + step_m, gaps[s + 2] + step_m + step_m
        a, b, c = (soft_m / (left + soft_m)) ** 2, (soft_m / (middle + soft_m)) ** 2, (soft_m / (right + soft_m)) ** 2
        slope[s] = (a * slopes[s] + b * slopes[s + 1] + c * slopes[s + 2]) / (a + b + c)
        height[s] = (a * heights[s] + b * heights[s + 1] + c * heights[s + 2]) / (a + b + c) + slope[s] * step_m
        unseen[s] = min(left, middle, right)
