"""A closed mesh around a completed cloud, for grasp and motion planners."""

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from pointtta_ros.completion.results import ObjectMesh

_CELLS = 64  # along the diagonal
_BRIDGED_CELLS = 2.5  # holes of up to this radius are closed
_SKIN_CELLS = 0.45  # keeps a sheet, which has no inside, from vanishing


def closed_mesh(points: np.ndarray) -> ObjectMesh:
    """Shrink-wraps the points: a ball rolls over them from outside, and whatever it cannot reach is solid."""
    cell_m = float(np.linalg.norm(np.ptp(points, axis=0))) / _CELLS
    padding = int(_BRIDGED_CELLS) + 3
    origin = points.min(0) - padding * cell_m
    cells = np.rint((points - origin) / cell_m).astype(int)
    empty = np.ones(cells.max(0) + padding + 1, bool)
    empty[tuple(cells.T)] = False

    regions, _ = ndimage.label(ndimage.distance_transform_edt(empty) > _BRIDGED_CELLS)
    depth = ndimage.distance_transform_edt(regions != regions[0, 0, 0]) - _BRIDGED_CELLS
    # The odd level keeps grid values off it, where marching cubes would make faces of no area.
    vertices, faces, _, _ = marching_cubes(
        ndimage.gaussian_filter(depth, 0.5), _SKIN_CELLS - 0.50137, gradient_direction="ascent"
    )
    return ObjectMesh(origin + vertices.astype(np.float64) * cell_m, faces.astype(np.int64))
