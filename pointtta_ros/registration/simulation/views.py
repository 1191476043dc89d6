"""What a laparoscope sees of a sampled surface. The camera is at the origin, looking along z."""

import numpy as np

from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import inverse, rigid

HALF_VIEW = (0.7, 0.45)  # tangents of half the field of view, in x and y
GRAZING_COSINE = 0.1


def aim_camera(target: np.ndarray, toward_camera: np.ndarray, distance_m: float, up: np.ndarray) -> np.ndarray:
    """`T_scan_model` for a camera that looks at `target`; `up` sets its roll."""
    forward = -unit(toward_camera)
    right = unit(np.cross(forward, up))
    return inverse(rigid(np.stack([right, np.cross(forward, right), forward], 1), target - forward * distance_m))


def visible_rows(points: np.ndarray, normals: np.ndarray, half_view: tuple[float, float] = HALF_VIEW) -> np.ndarray:
    """The rows that are in view, face the camera and are not hidden. Both arrays are in the camera's frame."""
    x, y, z = points.T
    facing = -np.einsum("ni,ni->n", points, normals) > GRAZING_COSINE * z
    rows = np.flatnonzero(facing & (np.abs(x) < half_view[0] * z) & (np.abs(y) < half_view[1] * z))
    if not len(rows):
        return rows
    depth = z[rows]
    # Pixels of the depth buffer are wide enough that the nearest surface leaves none empty.
    spacing = 4 * np.sqrt(points[::16].var(0).sum() / len(points))
    pitch = np.clip(2.5 * spacing / np.quantile(depth, 0.1), 0.01, 0.1)
    column, line = ((points[rows, :2] / depth[:, None] + half_view) / pitch).astype(int).T
    width, height = (int(2 * half / pitch) + 1 for half in half_view)
    pixel, nearest = line * width + column, np.full(width * height, np.inf)
    np.minimum.at(nearest, pixel, depth)
    return rows[depth < (1 + 3 * pitch) * nearest[pixel]]
