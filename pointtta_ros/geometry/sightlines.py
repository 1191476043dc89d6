"""What a scan says is empty: the space that its rays crossed. The sensor is at the origin."""

import math

import numpy as np
from numba import njit

_SIDE = 448  # of the octahedral map of all directions; a pixel is about half a degree


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _pixel(x: float, y: float, z: float) -> tuple[int, int]:
    # Folded about x, so that a level sensor's horizon is not the map's seam.
    total = abs(x) + abs(y) + abs(z) + 1e-20
    u, v = y / total, z / total
    if x < 0:
        u, v = math.copysign(1 - abs(v), u), math.copysign(1 - abs(u), v)
    return int((u + 1) * (_SIDE / 2 - 1.01)) + 1, int((v + 1) * (_SIDE / 2 - 1.01)) + 1


@njit(cache=True, nogil=True, fastmath=True)
def depth_map(points: np.ndarray) -> np.ndarray:
    """The squared range of the nearest return in each direction; 0 where there was none."""
    squared = np.zeros((_SIDE, _SIDE), np.float32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u, v = _pixel(x, y, z)
        own = x * x + y * y + z * z
        if squared[u, v] == 0 or own < squared[u, v]:
            squared[u, v] = own
    return squared


@njit(cache=True, nogil=True, fastmath=True)
def seen_through(points: np.ndarray, T_sensor_points: np.ndarray, depths: np.ndarray, margin_m: float) -> np.ndarray:
    """Which points lie well in front of every return around their direction."""
    through, T = np.zeros(len(points), np.bool_), T_sensor_points
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        x = T[0, 0] * a + T[0, 1] * b + T[0, 2] * c + T[0, 3]
        y = T[1, 0] * a + T[1, 1] * b + T[1, 2] * c + T[1, 3]
        z = T[2, 0] * a + T[2, 1] * b + T[2, 2] * c + T[2, 3]
        u, v = _pixel(x, y, z)
        limit = (math.sqrt(x * x + y * y + z * z) + margin_m) ** 2
        beyond = before = 0
        for row in range(u - 1, u + 2):
            for column in range(v - 1, v + 2):
                beyond += depths[row, column] > limit
                before += 0 < depths[row, column] <= limit
        through[i] = before == 0 and beyond >= 4  # more than one ring's worth, which may just have passed over
    return through
