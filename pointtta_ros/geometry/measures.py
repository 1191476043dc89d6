"""Small figures of a cloud."""

import numpy as np

from pointtta_ros.kernels import kernel


def quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Along the first axis, the value with that share of the others under it. It is far quicker than numpy's."""
    rank = min(int(share * len(values)), len(values) - 1)
    return np.partition(values, rank, axis=0)[rank].astype(float)


def median_distance(points: np.ndarray, place: np.ndarray | float = 0.0) -> float:
    offsets = points - np.asarray(place, float)
    return float(quantile(np.einsum("ni,ni->n", offsets, offsets), 0.5)) ** 0.5


@kernel(fastmath=True)
def mean_moves(changes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each difference of two 4 x 4 poses, the mean distance between where they put the points."""
    means = np.zeros(len(changes))
    for k, D in enumerate(changes):
        for n in range(len(points)):
            squared = 0.0
            for i in range(3):
                squared += (D[i, 0] * points[n, 0] + D[i, 1] * points[n, 1] + D[i, 2] * points[n, 2] + D[i, 3]) ** 2
            means[k] += np.sqrt(squared) / len(points)
    return means
