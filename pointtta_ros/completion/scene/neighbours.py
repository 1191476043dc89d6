"""Every point's nearest neighbours, and the normals that they give. Points are float32."""

from typing import Any

import numpy as np

from pointtta_ros.kernels import kernel

f32: Any = np.float32
_LEAF_POINTS = 16
_SLOTS = 256  # candidates of one leaf, at most; a slot's number fits in the low bits of a distance
_FAR = f32(1e18)


@kernel(fastmath=True)
def _leaves(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A k-d tree, split at the mean of the widest axis: leaf `n` is `order[start[n] : start[n + 1]]`."""
    order, spare = np.arange(len(points)).astype(np.uint32), np.empty(len(points), np.uint32)
    start, ends = np.zeros(len(points) + 1, np.int64), np.empty(len(points) + 1, np.int64)
    ends[0], depth, leaves = len(points), 0, 0
    while depth >= 0:
        first, end = start[leaves], ends[depth]
        if end - first <= _LEAF_POINTS:
            leaves, depth = leaves + 1, depth - 1
            start[leaves] = end
            continue
        axis, widest, middle = 0, f32(-1), f32(0)
        for each in range(3):
            low, high, total, count = _FAR, -_FAR, f32(0), 0
            for at in range(first, end, 1 + (end - first) // 24):
                value = points[order[at], each]
                low, high, total, count = min(low, value), max(high, value), total + value, count + 1
            if high - low > widest:
                axis, widest, middle = each, high - low, total / f32(count)
        below, above = first, 0
        for at in range(first, end):  # written to both sides, so that there is no branch to mispredict
            row = order[at]
            order[below], spare[above], is_below = row, row, points[row, axis] < middle
            below, above = below + is_below, above + 1 - is_below
        for at in range(above):
            order[below + at] = spare[at]
        depth += 1
        ends[depth] = below if first < below < end else (first + end) // 2
    return order, start[: leaves + 1]


@kernel(fastmath=True, inline="always")
def _next_least(keys: np.ndarray, floor: np.uint32) -> np.uint32:
    """The least key from `floor` up. Lesser ones wrap round, which leaves one SIMD minimum."""
    least = np.uint32(2**32 - 1)
    for i in range(len(keys)):
        least = min(least, np.uint32(keys[i] - floor))
    return np.uint32(least + floor)


@kernel(fastmath=True)
def _rank_keys(keys: np.ndarray, xyz: np.ndarray, x: float, y: float, z: float, mask: np.uint32) -> None:
    """Squared distances, which sort like their bits, with the column in the bits of `mask`."""
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    for i in range(len(keys)):
        bits = f32((xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2).view(np.uint32)
        keys[i] = np.uint32(bits & ~mask) | np.uint32(i)


@kernel(fastmath=True)
def nearest_neighbours(points: np.ndarray, count: int) -> np.ndarray:
    """N x `count` rows, nearest first, found among the nearest leaves. A point stands in for those that it lacks."""
    if not len(points):
        return np.empty((0, count), np.int32)
    order, start = _leaves(points)
    leaves, wanted = len(start) - 1, 96 if count <= 12 else 160
    middles, leaf_keys = np.zeros((3, leaves), f32), np.empty(leaves, np.uint32)
    for leaf in range(leaves):
        for at in range(start[leaf], start[leaf + 1]):
            for axis in range(3):
                middles[axis, leaf] += points[order[at], axis] / f32(start[leaf + 1] - start[leaf])
    leaf_mask = np.uint32((1 << int(np.log2(leaves) + 1)) - 1)
    found, xyz = np.empty((len(points), count), np.int32), np.empty((3, _SLOTS), f32)
    rows, keys = np.empty(_SLOTS, np.uint32), np.empty(wanted, np.uint32)
    for leaf in range(leaves):
        _rank_keys(leaf_keys, middles, middles[0, leaf], middles[1, leaf], middles[2, leaf], leaf_mask)
        filled, other, floor = 0, leaf, np.uint32(0)
        leaf_keys[leaf] = 2**32 - 1
        while True:
            for row in order[start[other] : start[other + 1]]:
                xyz[0, filled], xyz[1, filled], xyz[2, filled] = points[row, 0], points[row, 1], points[row, 2]
                rows[filled], filled = row, filled + 1
            if filled >= min(wanted, len(points)):
                break
            key = _next_least(leaf_keys, floor)
            other, floor = int(np.int64(key & leaf_mask)), np.uint32(key + 1)
        for slot in range(filled, wanted):
            xyz[0, slot], xyz[1, slot], xyz[2, slot] = _FAR, 0, 0
        for own in range(start[leaf + 1] - start[leaf]):
            _rank_keys(keys, xyz, xyz[0, own], xyz[1, own], xyz[2, own], np.uint32(_SLOTS - 1))
            keys[own], floor = 2**32 - 1, np.uint32(0)
            for rank in range(count):
                key = _next_least(keys, floor)
                found[rows[own], rank] = rows[np.int64(key) % _SLOTS if rank < filled - 1 else own]
                floor = np.uint32(key + 1)
    return found


@kernel(fastmath=True, error_model="numpy", inline="always")
def thinnest_axis(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """Of a covariance, by inverse iteration from (x, y, z). A line or a point leaves it as near that as it can."""
    shrink = 1 / (xx + yy + zz + 1e-30)
    xx, yy, zz = xx * shrink + 1e-3, yy * shrink + 1e-3, zz * shrink + 1e-3
    xy, xz, yz = xy * shrink, xz * shrink, yz * shrink
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    for _ in range(3):
        x, y, z = a * x + b * y + c * z, b * x + d * y + e * z, c * x + e * y + f * z
    shrink = 1 / np.sqrt(x * x + y * y + z * z + 1e-200)
    return x * shrink, y * shrink, z * shrink


@kernel(fastmath=True, error_model="numpy")
def normals_of(points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Unit normals that face the origin."""
    normals, share = np.empty((len(points), 3), f32), f32(1 / (neighbours.shape[1] + 1))
    for i in range(len(points)):
        px, py, pz = points[i, 0], points[i, 1], points[i, 2]
        sx = sy = sz = xx = xy = xz = yy = yz = zz = f32(0)
        for k in range(neighbours.shape[1]):
            j = np.uint32(neighbours[i, k])
            x, y, z = points[j, 0] - px, points[j, 1] - py, points[j, 2] - pz
            sx, sy, sz, xx, xy, xz = sx + x, sy + y, sz + z, xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
        xx, xy, xz = xx - sx * sx * share, xy - sx * sy * share, xz - sx * sz * share
        yy, yz, zz = yy - sy * sy * share, yz - sy * sz * share, zz - sz * sz * share
        normals[i, 0], normals[i, 1], normals[i, 2] = thinnest_axis(xx, xy, xz, yy, yz, zz, -px, -py, -pz)
    return normals
