"""Small figures of a cloud, for which numpy's overhead would be many times the work."""

import math

import numpy as np

from pointtta_ros.kernels import kernel


@kernel()
def quantile(values: np.ndarray, share: float) -> float:
    """The value with that share of the others under it, by Hoare's selection. Numba's own takes seconds to compile."""
    values, rank = values.copy(), min(int(share * len(values)), len(values) - 1)
    low, high = 0, len(values) - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high
    return values[rank]


@kernel()
def quantiles(points: np.ndarray, share: float) -> tuple[float, float, float]:
    """`quantile` along each axis."""
    x, y, z = points[:, 0].astype(np.float64), points[:, 1].astype(np.float64), points[:, 2].astype(np.float64)
    return quantile(x, share), quantile(y, share), quantile(z, share)


@kernel(fastmath=True)
def mean_of(points: np.ndarray) -> tuple[float, float, float]:
    x = y = z = 0.0
    for i in range(len(points)):
        x, y, z = x + points[i, 0], y + points[i, 1], z + points[i, 2]
    return x / len(points), y / len(points), z / len(points)


@kernel(fastmath=True)
def ray_spread(points: np.ndarray) -> tuple[float, float]:
    """Of the directions to the points: the length of their mean, and the share within 66 degrees of z."""
    x = y = z = ahead = 0.0
    for i in range(len(points)):
        shrink = 1 / math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2 + 1e-30)
        x, y, z = x + points[i, 0] * shrink, y + points[i, 1] * shrink, z + points[i, 2] * shrink
        ahead += points[i, 2] * shrink > 0.4
    count = max(len(points), 1)
    return math.sqrt(x * x + y * y + z * z) / count, ahead / count


@kernel(fastmath=True)
def distances_from(points: np.ndarray, place: tuple[float, float, float]) -> np.ndarray:
    found, (x, y, z) = np.empty(len(points)), place
    for i in range(len(points)):
        found[i] = math.sqrt((points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2)
    return found


@kernel(fastmath=True)
def mean_moves(changes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each difference of two 4 x 4 poses, the mean distance between where they put the points."""
    means = np.zeros(len(changes))
    for k, D in enumerate(changes):
        for n in range(len(points)):
            squared = 0.0
            for i in range(3):
                squared += (D[i, 0] * points[n, 0] + D[i, 1] * points[n, 1] + D[i, 2] * points[n, 2] + D[i, 3]) ** 2
            means[k] += math.sqrt(squared) / len(points)
    return means
