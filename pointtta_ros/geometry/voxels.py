"""Single passes over a whole scan: filtering and voxels. No result depends on the order of the points."""

from typing import NamedTuple

import numpy as np

from pointtta_ros.geometry.ordering import GOLDEN, ascending
from pointtta_ros.kernels import kernel

KEY_BITS = 20  # per axis; a key is x, y, z from the highest bits down, so sorted keys run up each column
KEY_MASK = (1 << KEY_BITS) - 1
KEY_CENTRE = 1 << (KEY_BITS - 1)


class Voxels(NamedTuple):
    """The occupied voxels, sorted by key."""

    size_m: float
    keys: np.ndarray
    centres: np.ndarray  # the mean of each voxel's points
    counts: np.ndarray
    of_point: np.ndarray  # each point's voxel


def voxelise(points: np.ndarray, size_m: float) -> Voxels:
    return Voxels(size_m, *merged_by_key(points, _keys(points, 1.0 / size_m), True))


def thinned(points: np.ndarray, size_m: float) -> np.ndarray:
    """The mean of each voxel's points, in the order in which the voxels are first met."""
    return merged_by_key(points, _keys(points, 1.0 / size_m), False)[1]


@kernel()
def usable_points(points: np.ndarray, origin: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """`scale * (p - origin)` in float32, and its rows, without the NaN, inf and zeros of missed returns."""
    moved, rows = np.empty((len(points), 3), np.float32), np.empty(len(points), np.int32)
    count, a, b, c = np.uint32(0), origin[0], origin[1], origin[2]
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if 0 < abs(x) + abs(y) + abs(z) < 1e9:
            moved[count, 0], moved[count, 1], moved[count, 2] = scale * (x - a), scale * (y - b), scale * (z - c)
            rows[count], count = i, count + np.uint32(1)
    return moved[:count], rows[:count]


@kernel()
def merged_by_key(points: np.ndarray, keys: np.ndarray, sort: bool) -> tuple[np.ndarray, ...]:
    """The distinct keys, the mean and count of each one's points, and each point's row in those. Spoils `keys`."""
    of_point, keys, sums = _gather(points, keys)
    order = ascending(_from_corner(keys)) if sort else np.arange(len(keys)).astype(np.uint32)
    centres, counts = np.empty((len(order), 3), np.float32), np.empty(len(order), np.int64)
    rank, ordered = np.empty(len(order), np.int32), np.empty(len(order), np.int64)
    for new, old in enumerate(order):
        rank[old], ordered[new], counts[new] = new, keys[old], int(sums[old, 3])
        for axis in range(3):
            centres[new, axis] = sums[old, axis] / sums[old, 3]
    for i in range(len(of_point) if sort else 0):
        of_point[i] = rank[np.uint32(of_point[i])]
    return ordered, centres, counts, of_point


@kernel()
def _from_corner(keys: np.ndarray) -> np.ndarray:
    """Keys in the same order, with few bits to sort by."""
    x = y = z = KEY_MASK
    for key in keys:
        x, y, z = min(x, key >> 2 * KEY_BITS), min(y, key >> KEY_BITS & KEY_MASK), min(z, key & KEY_MASK)
    return keys - (x << 2 * KEY_BITS | y << KEY_BITS | z)


@kernel()
def _keys(points: np.ndarray, per_metre: float) -> np.ndarray:
    flat, keys = points.reshape(-1), np.empty(len(points), np.int64)
    for i in range(len(points)):  # on its own, this loop compiles to SIMD
        key = np.int64(0)
        for axis in range(3):
            key = key << KEY_BITS | np.int32(min(max(flat[3 * i + axis] * per_metre + KEY_CENTRE, 0.0), KEY_MASK))
        keys[i] = key
    return keys


@kernel()
def _gather(points: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    flat, bits, runs = points.reshape(-1), 4, 1
    for i in range(1, len(keys)):
        runs += keys[i] != keys[i - 1]
    while 1 << bits < 1.5 * runs:
        bits += 1
    table = np.zeros(1 << bits, np.uint32)  # open addressing; 0 is empty, else the voxel's number + 1
    of_point, one = np.empty(len(points), np.int32), np.uint32(1)
    count = np.uint32(0)
    for i in range(len(points)):  # the distinct keys move to the front of the array that they are read from
        key = keys[i]
        slot = (np.uint64(key) * GOLDEN) >> np.uint64(64 - bits)
        while table[slot] and keys[table[slot] - one] != key:
            slot = (slot + one) & np.uint64(len(table) - 1)
        if not table[slot]:
            keys[count], count = key, count + one
            table[slot] = count
        of_point[i] = table[slot] - one
    sums = np.zeros((np.int64(count), 4))
    for i in range(len(points)):
        voxel = np.uint32(of_point[i])
        for axis in range(3):
            sums[voxel, axis] += flat[3 * i + axis]
        sums[voxel, 3] += 1.0
    return of_point, keys[:count], sums
