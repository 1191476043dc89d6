"""Single passes over a whole scan: filtering, sampling and voxels. No result depends on the order of the points."""

from dataclasses import dataclass

import numpy as np
from numba import njit

KEY_BITS = 20  # per axis; a key is x, y, z from the highest bits down, so sorted keys run up each column
KEY_MASK = (1 << KEY_BITS) - 1
KEY_CENTRE = 1 << (KEY_BITS - 1)
_HASH_BITS = 44
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Voxels:
    """The occupied voxels, sorted by key."""

    size_m: float
    keys: np.ndarray
    centres: np.ndarray  # the mean of each voxel's points
    counts: np.ndarray
    of_point: np.ndarray  # each point's voxel


def voxelise(points: np.ndarray, size_m: float) -> Voxels:
    of_point, keys, sums = _gather(points, 1.0 / size_m)
    order = np.argsort(keys)
    return Voxels(size_m, keys[order], *_in_order(order, sums, of_point))


def thinned(points: np.ndarray, size_m: float) -> np.ndarray:
    """The mean of each voxel's points, in the order in which the voxels are first met."""
    of_point, keys, sums = _gather(points, 1.0 / size_m)
    return _in_order(np.arange(len(keys)), sums, of_point)[0]


def shuffled_rows(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows of distinct float32 points, in a random order that follows from their values alone."""
    return shuffled_groups(points, np.arange(len(points)), np.array([0, len(points)]), count)[0][:count]


def shuffled_groups(
    points: np.ndarray, rows: np.ndarray, start: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`shuffled_rows` for each group `rows[start[g] : start[g + 1]]` at once, as new rows and starts.

    A large group keeps a few more than `count`.
    """
    shares = np.minimum(1.15 * count / np.maximum(np.diff(start), 1), 1.0)
    while True:
        drawn, keys = _lowest_hashes(points.view(np.uint32), rows, start, shares)
        order = _distinct_order(keys)
        new_start = np.searchsorted(keys[order], np.arange(len(start)) << _HASH_BITS)
        short = (shares < 1) & (np.diff(new_start) < count)  # many of its points were repeats
        if not short.any():
            return drawn[order], new_start
        shares[short] = np.minimum(4 * shares[short], 1.0)


def _distinct_order(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys)
    ranked, distinct = keys[order], np.ones(len(keys), bool)
    distinct[1:] = ranked[1:] != ranked[:-1]
    return order[distinct]


@njit(cache=True, nogil=True)
def members_above(
    points: np.ndarray, voxel_of_point: np.ndarray, labels: np.ndarray, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and labels of the points whose voxel has a label, and which are not under its floor (NaN for none)."""
    rows, own = np.empty(len(points), np.int64), np.empty(len(points), np.int32)
    count = 0
    for i, voxel in enumerate(voxel_of_point):
        if labels[voxel] >= 0 and not points[i, 2] < floors[voxel]:
            rows[count], own[count] = i, labels[voxel]
            count += 1
    return rows[:count], own[:count]


@njit(cache=True, nogil=True)
def usable_points(points: np.ndarray, origin: np.ndarray, R: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`R @ (p - origin)` in float32, and the rows it came from, without the NaN, inf and zeros of missed returns."""
    moved, rows = np.empty((len(points), 3), np.float32), np.empty(len(points), np.int32)
    count = 0
    for i in range(len(points)):
        if 0 < abs(points[i, 0]) + abs(points[i, 1]) + abs(points[i, 2]) < 1e9:
            x, y, z = points[i, 0] - origin[0], points[i, 1] - origin[1], points[i, 2] - origin[2]
            for axis in range(3):
                moved[count, axis] = R[axis, 0] * x + R[axis, 1] * y + R[axis, 2] * z
            rows[count] = i
            count += 1
    return moved[:count], rows[:count]


@njit(cache=True, nogil=True)
def grouped(labels: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Group `g` is `rows[start[g] : start[g + 1]]`, in ascending order. Negative labels belong to none."""
    start = np.zeros(groups + 2, np.int64)
    for label in labels:
        if label >= 0:
            start[label + 2] += 1
    for group in range(groups):
        start[group + 2] += start[group + 1]
    rows = np.empty(start[-1], np.int64)
    for i, label in enumerate(labels):
        if label >= 0:
            rows[start[label + 1]] = i
            start[label + 1] += 1
    return rows, start[:-1]


@njit(cache=True, nogil=True)
def _lowest_hashes(
    bits: np.ndarray, rows: np.ndarray, start: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's share of its rows, and their keys: the group, then the point's hash."""
    drawn, keys = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    count = 0
    for group in range(len(shares)):
        limit = np.int64(shares[group] * 2.0**_HASH_BITS)
        for i in rows[start[group] : start[group + 1]]:
            mixed = np.uint64(0)
            for axis in range(3):
                mixed = (mixed ^ np.uint64(bits[i, axis])) * _GOLDEN
                mixed ^= mixed >> np.uint64(29)
            value = np.int64((mixed * _GOLDEN) >> np.uint64(64 - _HASH_BITS))
            if value <= limit:
                drawn[count], keys[count] = i, group << _HASH_BITS | value
                count += 1
    return drawn[:count], keys[:count]


@njit(cache=True, nogil=True)
def _in_order(order: np.ndarray, sums: np.ndarray, of_point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    centres, counts = np.empty((len(order), 3), np.float32), np.empty(len(order), np.int64)
    rank = np.empty(len(order), np.int32)
    for new, old in enumerate(order):
        rank[old], counts[new] = new, int(sums[old, 3])
        for axis in range(3):
            centres[new, axis] = sums[old, axis] / sums[old, 3]
    for i in range(len(of_point)):
        of_point[i] = rank[of_point[i]]
    return centres, counts, of_point


@njit(cache=True, nogil=True)
def _gather(points: np.ndarray, per_metre: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bits = 4
    while 1 << bits < 1.3 * len(points):
        bits += 1
    table = np.zeros(1 << bits, np.int32)  # open addressing; 0 is empty, else the voxel's number + 1
    of_point, keys = np.empty(len(points), np.int32), np.empty(len(points), np.int64)
    sums = np.empty((len(points), 4))
    count, last_key, voxel = 0, -1, 0
    for i in range(len(points)):
        key = 0
        for axis in range(3):
            key = key << KEY_BITS | int(min(max(points[i, axis] * per_metre + KEY_CENTRE, 0.0), KEY_MASK))
        if key != last_key:
            slot = np.int64((np.uint64(key) * _GOLDEN) >> np.uint64(64 - bits))
            while table[slot] and keys[table[slot] - 1] != key:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                keys[count] = key
                for axis in range(4):
                    sums[count, axis] = 0.0
                count += 1
                table[slot] = count
            last_key, voxel = key, table[slot] - 1
        of_point[i] = voxel
        for axis in range(3):
            sums[voxel, axis] += points[i, axis]
        sums[voxel, 3] += 1.0
    return of_point, keys[:count], sums[:count]
