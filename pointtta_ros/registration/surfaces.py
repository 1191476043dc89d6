"""The smooth surfaces of a scan: what is joined with no step or crease is likely to be of one thing."""

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.components import components
from pointtta_ros.registration.local_planes import patch_planes

PLANE_POINTS, PLANE_RADIUS, FEWEST_PLANE_POINTS = 1536, 8.0, 5
FLATNESS, SMOOTH_COS, SMOOTH_STEP = 0.15, 0.85, 2.0


def smooth_surfaces(points: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """A number for each point, from its patch's plane and those around it."""
    _, firsts, of_point = np.unique(patches, return_index=True, return_inverse=True)
    counts, middles, variances, axes = patch_planes(points[firsts], points[:PLANE_POINTS], PLANE_RADIUS)
    normals, flat = axes[:, :, 0], (counts >= FEWEST_PLANE_POINTS) & (variances[:, 0] < FLATNESS * variances[:, 1])
    a, b = np.nonzero(np.triu(cdist(middles, middles) < 2 * PLANE_RADIUS, 1))
    steps = np.abs(np.einsum("kni,ni->kn", normals[np.stack([a, b])], middles[a] - middles[b])).mean(0)
    parallel = np.abs(np.einsum("ni,ni->n", normals[a], normals[b])) > SMOOTH_COS
    joined = flat[a] & flat[b] & parallel & (steps < SMOOTH_STEP)
    return components(a[joined], b[joined], len(firsts))[of_point]
