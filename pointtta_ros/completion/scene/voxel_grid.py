"""Voxels that grow with range, as a sensor's spacing and noise do. The sensor is at the origin."""

import math
from typing import NamedTuple

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.geometry.voxels import KEY_BITS, merged_by_key
from pointtta_ros.kernels import kernel

_WANTED_VOXELS = 15_000  # of a dense scan
_MOST_VOXELS = 150_000
_POINTS_PER_VOXEL = 4.5  # in a sparse scan, where fewer would leave noise unaveraged
_FINEST_RAD = 0.0065
_PERSON_M, _FAR_SHARE = 0.2, 0.65  # voxels that would be too large for a person grow more slowly
_SHELLS, _UNIT_SHELL = 64, 32  # each shell reaches twice the squared range of the one before
_SHELL_RANGES_M = 2 ** ((np.arange(_SHELLS) - _UNIT_SHELL + 0.5) / 2)
_SHELL_BITS = KEY_BITS - 6
_BIN_RAD = 0.12


class RangeVoxels(NamedTuple):
    centres: np.ndarray  # the mean of each one's points
    sizes_m: np.ndarray
    counts: np.ndarray
    of_point: np.ndarray


def range_voxels(scan: LevelScan) -> RangeVoxels:
    wanted = min(_WANTED_VOXELS, len(scan.points) / _POINTS_PER_VOXEL)
    angle_rad = max(math.sqrt(_solid_angle(scan.sample) / wanted), _FINEST_RAD)
    sizes_m = angle_rad * np.maximum(_SHELL_RANGES_M, 0.7 * scan.range_m)
    sizes_m = np.minimum(sizes_m, np.maximum(_FAR_SHARE * sizes_m, _PERSON_M)).astype(np.float32)
    while True:
        keys, centres, counts, of_point = merged_by_key(scan.points, _keys(scan.points, 1 / sizes_m), True)
        if len(keys) <= _MOST_VOXELS:
            return RangeVoxels(centres, sizes_m[keys >> 2 * KEY_BITS + _SHELL_BITS], counts, of_point)
        sizes_m *= 1.2 * math.sqrt(len(keys) / _MOST_VOXELS)


@kernel(fastmath=True, error_model="numpy")
def _solid_angle(points: np.ndarray) -> float:
    """Of the directions in which there are points, in bins of equal area."""
    rows, columns = int(2 / _BIN_RAD), int(2 * math.pi / _BIN_RAD)
    seen, count = np.zeros((rows + 1, columns + 1), np.bool_), 0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        row = int((z / math.sqrt(x * x + y * y + z * z + 1e-30) + 1) / 2 * rows)
        column = int((math.atan2(y, x) / (2 * math.pi) + 0.5) * columns)
        count, seen[row, column] = count + (not seen[row, column]), True
    return 4 * math.pi * count / (rows * columns)


@kernel()
def _keys(points: np.ndarray, per_metre: np.ndarray) -> np.ndarray:
    flat, keys = points.reshape(-1), np.empty(len(points), np.int64)
    middle, last = np.float32(1 << _SHELL_BITS - 1), np.float32((1 << _SHELL_BITS) - 1)
    for i in range(len(points)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        exponent = int(np.float32(x * x + y * y + z * z).view(np.int32) >> 23) - 127
        shell = min(max(exponent + _UNIT_SHELL, 0), _SHELLS - 1)
        scale, key = per_metre[shell], np.int64(0)
        for value in (x, y, z):
            key = key << KEY_BITS | np.int32(min(max(value * scale + middle, np.float32(0)), last))
        keys[i] = key | shell << 2 * KEY_BITS + _SHELL_BITS
    return keys
