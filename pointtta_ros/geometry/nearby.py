"""Nearest points, and moves, for the small clouds of single objects. All float32."""

import math

import numpy as np

from pointtta_ros.kernels import kernel

MAX_POINTS = 2048
ROW_MASK = np.int32(MAX_POINTS - 1)
_BLOCK = 64


@kernel()
def by_axis(points: np.ndarray) -> np.ndarray:
    """The leading MAX_POINTS points as 3 x N, for `nearest_rows`."""
    xyz = np.empty((3, min(len(points), MAX_POINTS)), np.float32)
    for i in range(xyz.shape[1]):
        xyz[0, i], xyz[1, i], xyz[2, i] = points[i, 0], points[i, 1], points[i, 2]
    return xyz


@kernel(fastmath=True)
def nearest_rows(queries: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each query's nearest point and its distance. At these sizes SIMD over all pairs beats a tree or a grid."""
    found, distances = np.empty(len(queries), np.int32), np.empty(len(queries), np.float32)
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    for q in range(len(queries)):
        x, y, z = queries[q, 0], queries[q, 1], queries[q, 2]
        least = np.int32(2**31 - 1)
        for i in range(len(xs)):
            # Positive floats sort like their bits, whose lowest can carry the row through one integer minimum.
            bits = np.float32((xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2).view(np.int32)
            least = min(least, np.int32(bits & ~ROW_MASK | np.int32(i)))
        j = found[q] = least & ROW_MASK
        distances[q] = math.sqrt((xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2)
    return found, distances


@kernel(fastmath=True)
def move_into(result: np.ndarray, T_target_source: np.ndarray, rows: np.ndarray, w: float) -> np.ndarray:
    """Fills `result` with transformed points (`w` = 1) or directions (`w` = 0), without numpy's temporaries."""
    T = T_target_source
    a, b, c, d, e, f, g, h, k = T[0, 0], T[0, 1], T[0, 2], T[1, 0], T[1, 1], T[1, 2], T[2, 0], T[2, 1], T[2, 2]
    tx, ty, tz = w * T[0, 3], w * T[1, 3], w * T[2, 3]
    for i in range(len(result)):
        x, y, z = rows[i, 0], rows[i, 1], rows[i, 2]
        result[i, 0] = a * x + b * y + c * z + tx
        result[i, 1] = d * x + e * y + f * z + ty
        result[i, 2] = g * x + h * y + k * z + tz
    return result


@kernel()
def moved(T_target_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    return move_into(np.empty((len(points), 3), np.float32), T_target_source, points, 1.0)


@kernel(fastmath=True)
def far_from(queries: np.ndarray, points: np.ndarray, reach_m: float) -> np.ndarray:
    """Which queries have no point within reach. It suits queries that come in the order of a scan."""
    far, last = np.ones(len(queries), np.bool_), 0
    xs, ys, zs, limit = points[:, 0].copy(), points[:, 1].copy(), points[:, 2].copy(), np.float32(reach_m**2)
    blocks = -(-len(points) // _BLOCK)
    for q in range(len(queries)):
        x, y, z = queries[q, 0], queries[q, 1], queries[q, 2]
        for step in range(blocks):  # from the block that served the query before
            block, near = (last + step) % blocks, 0
            a, b, c = xs[block * _BLOCK :], ys[block * _BLOCK :], zs[block * _BLOCK :]
            for i in range(min(_BLOCK, len(a))):
                near += (a[i] - x) ** 2 + (b[i] - y) ** 2 + (c[i] - z) ** 2 < limit
            if near:
                far[q], last = False, block
                break
    return far
