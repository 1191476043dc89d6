"""What a scan says is empty: the space that its rays crossed. The sensor is at the origin."""

import math

import numpy as np

from pointtta_ros.kernels import kernel

_NO_RETURN = np.float32(1e30)
_SIDE = 448  # of the octahedral map of all directions; a pixel is about half a degree


@kernel(fastmath=True, error_model="numpy", inline="always")
def _pixel(x: float, y: float, z: float) -> tuple[int, int]:
    # Folded about x, so that a level sensor's horizon is not the map's seam.
    total = abs(x) + abs(y) + abs(z) + 1e-20
    u, v = y / total, z / total
    fold = max(-x, 0.0) / total
    u, v = u + math.copysign(fold, u), v + math.copysign(fold, v)
    return int((u + 1) * (_SIDE / 2 - 1.01)) + 1, int((v + 1) * (_SIDE / 2 - 1.01)) + 1


@kernel(fastmath=True, error_model="numpy")
def depth_map(points: np.ndarray) -> np.ndarray:
    """The squared range of the nearest return in each direction."""
    pixels, ranges = np.empty(len(points), np.uint32), np.empty(len(points), np.float32)
    for i in range(len(points)):  # on its own, this loop compiles to SIMD
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u, v = _pixel(x, y, z)
        pixels[i], ranges[i] = u * _SIDE + v, x * x + y * y + z * z
    squared = np.full(_SIDE * _SIDE, _NO_RETURN)
    for i in range(len(points)):
        squared[pixels[i]] = min(squared[pixels[i]], ranges[i])
    return squared.reshape(_SIDE, _SIDE)


@kernel(fastmath=True, error_model="numpy")
def visibility(points: np.ndarray, T_sensor_points: np.ndarray, depths: np.ndarray, margin_m: float) -> np.ndarray:
    """3 x N: which points lie well before every return around their direction, well behind every one, or at one."""
    flags, T = np.zeros((3, len(points)), np.bool_), T_sensor_points
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        x = T[0, 0] * a + T[0, 1] * b + T[0, 2] * c + T[0, 3]
        y = T[1, 0] * a + T[1, 1] * b + T[1, 2] * c + T[1, 3]
        z = T[2, 0] * a + T[2, 1] * b + T[2, 2] * c + T[2, 3]
        u, v = _pixel(x, y, z)
        reach = math.sqrt(x * x + y * y + z * z)
        limit, cover = (reach + margin_m) ** 2, max(reach - margin_m, 0.0) ** 2
        beyond = before = covering = 0
        for row in range(u - 1, u + 2):
            for column in range(v - 1, v + 2):
                beyond += limit < depths[row, column] < _NO_RETURN
                before += depths[row, column] <= limit
                covering += depths[row, column] < cover
        flags[0, i] = before == 0 and beyond >= 4  # more than one ring's worth, which may just have passed over
        flags[1, i], flags[2, i] = beyond == 0 and covering == before > 0, before > covering
    return flags
