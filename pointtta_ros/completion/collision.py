"""Convex, padded shapes for a motion planner."""

import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection

from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import inverse, transformed
from pointtta_ros.kernels import kernel

# The normals of a 98-DOP. A polytope of n faces has at most 4 n - 12 triangles.
NORMALS = unit(np.array([each for each in product(range(-2, 3), repeat=3) if 2 in np.abs(each)], float))
_NORMALS_BY_AXIS = np.ascontiguousarray(NORMALS.T, np.float32)
_MERGED_SHARE = 1e-6  # of the size: vertices this near are one


@dataclass(eq=False)
class CollisionShape:
    """The points p of its own frame with `NORMALS @ p <= offsets_m`."""

    T_scan_shape: np.ndarray
    offsets_m: np.ndarray
    inner_point: np.ndarray  # in its own frame

    @classmethod
    def around(cls, T_scan_shape: np.ndarray, points: np.ndarray, padding_m: np.ndarray) -> "CollisionShape":
        """Holds a ball about each of the scan's `points`."""
        own = moved(inverse(T_scan_shape), points)
        offsets_m = _farthest(own, padding_m.astype(np.float32), _NORMALS_BY_AXIS)
        return cls(T_scan_shape, offsets_m.astype(float), own[:256].mean(0, float))

    @cached_property
    def own_mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """Vertices in its own frame, and at most 380 faces, closed and wound outward."""
        corners = HalfspaceIntersection(np.c_[NORMALS, -self.offsets_m], self.inner_point).intersections
        keys = np.round(corners / (_MERGED_SHARE * np.ptp(corners)))
        hull = ConvexHull(corners[np.unique(keys, axis=0, return_index=True)[1]], qhull_options="QJ")
        used, faces = np.unique(hull.simplices, return_inverse=True)
        vertices, faces = hull.points[used], faces.reshape(-1, 3)
        inward = np.linalg.det(vertices[faces] - self.inner_point) < 0
        return vertices, np.where(inward[:, None], faces[:, ::-1], faces)

    def placed(self, T_scan_shape: np.ndarray) -> "CollisionShape":
        """The same shape elsewhere, with its mesh if that is made."""
        other = copy.copy(self)
        other.T_scan_shape = T_scan_shape
        return other

    @property
    def vertices(self) -> np.ndarray:
        return transformed(self.T_scan_shape, self.own_mesh[0])

    @property
    def faces(self) -> np.ndarray:
        return self.own_mesh[1]

    def contains(self, points: np.ndarray) -> np.ndarray:
        return (transformed(inverse(self.T_scan_shape), points) @ NORMALS.T <= self.offsets_m).all(1)


@kernel(fastmath=True)
def _farthest(points: np.ndarray, radii_m: np.ndarray, normals: np.ndarray) -> np.ndarray:
    reach, xs, ys, zs = np.full(normals.shape[1], np.float32(-1e30)), normals[0], normals[1], normals[2]
    for i in range(len(points)):
        x, y, z, radius_m = points[i, 0], points[i, 1], points[i, 2], radii_m[i]
        for k in range(len(reach)):
            reach[k] = max(reach[k], xs[k] * x + ys[k] * y + zs[k] * z + radius_m)
    return reach
