"""The planes of the patches around some points."""

import numpy as np

from pointtta_ros.kernels import kernel


def patch_planes(
    centres: np.ndarray, points: np.ndarray, radius: float, sides: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's point count, mean, variances (thinnest first) and right-handed axes (columns, normal first).

    `sides` are normals of the centres and of the points; with them a patch keeps to its own side of a thin lobe.
    """
    facing = (np.zeros_like(centres), np.zeros_like(points)) if sides is None else sides
    arrays = [np.ascontiguousarray(each, np.float32) for each in (centres, points, *facing)]
    sums = _moments(arrays[0], arrays[1], arrays[2], arrays[3], np.float32(radius))
    counts = sums[:, 3, 3]
    sums = sums / np.maximum(counts, 1)[:, None, None]
    means = sums[:, 3, :3]
    variances, axes = np.linalg.eigh(sums[:, :3, :3] - means[:, :, None] * means[:, None])
    axes[:, :, 2] *= np.linalg.det(axes)[:, None]
    return counts, centres + means, variances, axes


@kernel(fastmath=True)
def _moments(
    centres: np.ndarray, points: np.ndarray, centre_sides: np.ndarray, sides: np.ndarray, radius: np.float32
) -> np.ndarray:
    sums = np.zeros((len(centres), 4, 4))
    for c in range(len(centres)):
        for n in range(len(points)):
            x, y, z = points[n, 0] - centres[c, 0], points[n, 1] - centres[c, 1], points[n, 2] - centres[c, 2]
            if x * x + y * y + z * z > radius * radius:
                continue
            if sides[n, 0] * centre_sides[c, 0] + sides[n, 1] * centre_sides[c, 1] < -sides[n, 2] * centre_sides[c, 2]:
                continue
            offset = (x, y, z, np.float32(1))
            for i in range(4):
                for j in range(4):
                    sums[c, i, j] += offset[i] * offset[j]
    return sums
