"""Connected groups of voxels."""

import math

import numpy as np
from numba import njit

from pointtta_ros.geometry.ordering import grouped
from pointtta_ros.geometry.voxels import KEY_BITS

_MAX_REACH = 24  # voxels


@njit(cache=True, nogil=True)
def _root(parents: np.ndarray, i: np.uint32) -> np.uint32:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@njit(cache=True, nogil=True, fastmath=True)
def connect(
    keys: np.ndarray, centres: np.ndarray, size_m: float, gaps_m: np.ndarray, stretch: float
) -> tuple[np.ndarray, int]:
    """A label for each of the sorted voxels, and how many labels there are.

    Voxels join within their own gap sideways and `stretch` times that vertically. Each column's unbroken runs are
    linked instead of its voxels, which makes a wall as cheap as its footprint.
    """
    run_of, columns = np.empty(len(keys), np.int32), np.empty(len(keys) + 1, np.int64)
    runs = np.empty((len(keys), 6), np.float32)  # x, y, bottom, top, gap, voxels
    count, squash = 0, np.float32(1 / stretch)
    for i in range(len(keys)):
        column, z = keys[i] >> KEY_BITS, centres[i, 2]
        if count == 0 or column != columns[count - 1] or z - runs[count - 1, 3] > stretch * gaps_m[i]:
            columns[count] = column
            runs[count, 0], runs[count, 1], runs[count, 2], runs[count, 4], runs[count, 5] = 0, 0, z, gaps_m[i], 0
            count += 1
        run = run_of[i] = count - 1
        runs[run, 3] = z
        runs[run, 5] += 1
        for axis in range(2):
            runs[run, axis] += (centres[i, axis] - runs[run, axis]) / runs[run, 5]

    parents = np.arange(count).astype(np.uint32)
    columns[count] = 1 << 62  # ends every search
    cursors = np.zeros(_MAX_REACH + 1, np.uint32)  # one for each row ahead: where the last search in it began
    one = np.uint32(1)
    for a in range(count):
        x, y, bottom, top, gap = runs[a, 0], runs[a, 1], runs[a, 2], runs[a, 3], runs[a, 4]
        reach, after, root = min(int(gap / size_m + 0.999), _MAX_REACH), np.uint32(a + 1), _root(parents, np.uint32(a))
        for ahead in range(reach + 1):
            middle = columns[a] + (ahead << KEY_BITS)
            b = max(cursors[ahead], after)
            while b > after and columns[b - one] >= middle - reach:
                b = np.uint32(b - one)
            while columns[b] < middle - reach:
                b = np.uint32(b + one)
            cursors[ahead] = b
            while columns[b] <= middle + reach:
                dx, dy = x - runs[b, 0], y - runs[b, 1]
                dz = max(bottom - runs[b, 3], runs[b, 2] - top, np.float32(0)) * squash
                if (parents[b] != root) & (dx * dx + dy * dy + dz * dz <= gap * gap):
                    other = _root(parents, b)
                    root, other = min(root, other), max(root, other)
                    parents[other] = parents[b] = root
                b = np.uint32(b + one)
    label_of, labels = np.empty(count, np.int32), 0
    for a in range(count):
        if parents[a] == a:
            label_of[a] = labels
            labels += 1
        else:
            label_of[a] = label_of[_root(parents, np.uint32(a))]
    for i in range(len(keys)):
        run_of[i] = label_of[run_of[i]]
    return run_of, labels


@njit(cache=True, nogil=True, fastmath=True)
def under_towering(keys: np.ndarray, centres: np.ndarray, slope: float, height_z: float, step: int) -> np.ndarray:
    """Which of the sorted voxels reach up, in steps of at most `step`, to above `slope` or `height_z`: sheer walls."""
    towering = np.zeros(len(keys), np.bool_)
    for i in range(len(keys) - 1, -1, -1):
        x, y, z = centres[i, 0], centres[i, 1], centres[i, 2]
        carried = i + 1 < len(keys) and towering[i + 1] and keys[i + 1] - keys[i] <= step
        towering[i] = carried or z > height_z or z > slope * math.sqrt(x * x + y * y)
    return towering


@njit(cache=True, nogil=True)
def uncovered(keys: np.ndarray, clearance: int) -> np.ndarray:
    """Which of the sorted voxels have no other from 2 to `clearance` voxels above: ground, not the foot of a wall."""
    free = np.ones(len(keys), np.bool_)
    for step in (1, 2):
        above = keys[step:]
        for i in range(len(above)):
            free[i] &= (above[i] - keys[i] < 2) | (above[i] - keys[i] > clearance)
    return free


@njit(cache=True, nogil=True)
def clear_of_support(
    centres: np.ndarray, support_z: np.ndarray, tolerance_m: float, gap_m: float, most_growth: float, scale_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the voxels that stand clear of their support (NaN for none), and every voxel's gap.

    Noise, the spacing of rays and the error of the ground all grow with range, and so do the gap and the tolerance.
    """
    flat, gaps_m = centres.reshape(-1), np.empty(len(centres))
    clear, per_scale = np.empty(len(centres), np.bool_), np.float32(1 / scale_m)
    for i in range(len(centres)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        growth = np.sqrt(np.sqrt(x * x + y * y + z * z) * per_scale)
        clear[i] = not z < support_z[i] + tolerance_m * min(max(0.7 * growth, 1.0), 2.0)
        gaps_m[i] = gap_m * min(max(growth, 1.0), most_growth)
    return clear.nonzero()[0], gaps_m


@njit(cache=True, nogil=True)
def summed(
    labels: np.ndarray, first: int, end: int, centres: np.ndarray, counts: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For the labels from `first` to `end`: the centres as in `grouped`, and each one's total count and mean value."""
    rows, start = grouped((labels - first).astype(np.int32), end - first)
    ordered, totals, means = np.empty((len(rows), 3), np.float32), np.zeros(end - first), np.zeros(end - first)
    for g in range(end - first):
        total = value = 0.0
        for at in range(start[g], start[g + 1]):
            i = np.uint32(rows[at])
            ordered[at, 0], ordered[at, 1], ordered[at, 2] = centres[i, 0], centres[i, 1], centres[i, 2]
            total, value = total + counts[i], value + values[i]
        totals[g], means[g] = total, value / (start[g + 1] - start[g])
    return ordered, start, totals, means
