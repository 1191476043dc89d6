"""Sorting, grouping and shuffling the rows of a cloud in linear time."""

import numpy as np

from pointtta_ros.kernels import kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_RANKS = 2.0**33  # three digits of a radix sort; two of a few thousand values hardly ever share one


@kernel()
def ascending(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of int64 keys that are not negative: a radix sort that skips the bits which no key has."""
    order, spare = np.arange(len(keys)).astype(np.uint32), np.empty(len(keys), np.uint32)
    bits = 11 if len(keys) > 500 else 7
    places, mask, used, shift = np.empty(1 << bits, np.uint32), (1 << bits) - 1, 0, 0
    for key in keys:
        used |= key
    while shift < 63 and used >> shift:
        while not used >> shift & 1:
            shift += 1
        places[:] = 0
        for key in keys:
            places[np.uint32(key >> shift & mask)] += 1
        total = 0
        for digit in range(len(places)):
            places[digit], total = total, total + places[digit]
        for row in order:
            bucket = np.uint32(keys[row] >> shift & mask)
            spare[places[bucket]] = row
            places[bucket] += 1
        order, spare, shift = spare, order, shift + bits
    return order


@kernel()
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


@kernel()
def shuffled_rows(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows of distinct float32 points, in a random order that follows from their values alone."""
    bits, hashes = points.view(np.uint32).reshape(-1), np.empty(len(points), np.int64)
    for i in range(len(points)):
        mixed = np.uint64(0)
        for axis in range(3):
            mixed = (mixed ^ np.uint64(bits[3 * i + axis])) * GOLDEN
            mixed ^= mixed >> np.uint64(29)
        hashes[i] = np.int64((mixed * GOLDEN) >> np.uint64(20))
    drawn, keys = np.empty(len(points) + 1, np.int64), np.empty(len(points) + 1, np.int64)
    share = min(1.15 * count / max(len(points), 1), 1.0)
    while True:  # only the lowest hashes are sorted, and more of them if many turn out to be repeats
        limit, low = np.int64(share * 2.0**44), 0
        for i in range(len(points)):
            if hashes[i] < limit:
                drawn[low], keys[low] = i, np.int64(hashes[i] * (_RANKS / limit))
                low += 1
        rows, kept, last = np.empty(min(low, count), np.int64), 0, np.int64(-1)
        for at in ascending(keys[:low]):
            if keys[at] != last and kept < count:
                rows[kept], kept, last = drawn[at], kept + 1, np.int64(keys[at])
        if kept == count or share == 1:
            return rows[:kept]
        share = min(4 * share, 1.0)
