"""Connected groups of voxels."""

import math

import numpy as np
from numba import njit

from pointtta_ros.geometry.voxels import KEY_BITS, KEY_MASK

_MAX_REACH = 24  # voxels


@njit(cache=True, nogil=True)
def _root(parents: np.ndarray, i: int) -> int:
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
    run_of, columns = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
    runs = np.empty((len(keys), 6), np.float32)  # x, y, bottom, top, gap, voxels
    count = 0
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

    parents = np.arange(count)
    cursors = np.zeros(_MAX_REACH + 1, np.int64)  # one for each row ahead: where the last search in it began
    for a in range(count):
        gap = runs[a, 4]
        reach = min(int(gap / size_m + 0.999), _MAX_REACH)
        for ahead in range(reach + 1):
            middle = columns[a] + (ahead << KEY_BITS)
            b = max(cursors[ahead], a + 1)
            while b > a + 1 and columns[b - 1] >= middle - reach:
                b -= 1
            while b < count and columns[b] < middle - reach:
                b += 1
            cursors[ahead] = b
            while b < count and columns[b] <= middle + reach:
                dx, dy = runs[a, 0] - runs[b, 0], runs[a, 1] - runs[b, 1]
                dz = max(runs[a, 2] - runs[b, 3], runs[b, 2] - runs[a, 3], 0.0) / stretch
                if dx * dx + dy * dy + dz * dz <= gap * gap and parents[a] != parents[b]:
                    one, other = _root(parents, a), _root(parents, b)
                    parents[max(one, other)] = min(one, other)
                b += 1

    label_of, labels = np.empty(count, np.int32), 0
    for a in range(count):
        if parents[a] == a:
            label_of[a] = labels
            labels += 1
        else:
            label_of[a] = label_of[_root(parents, a)]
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
    for i in range(len(keys)):
        for j in range(i + 1, min(i + 3, len(keys))):
            if 2 <= keys[j] - keys[i] <= min(clearance, KEY_MASK):
                free[i] = False
    return free
