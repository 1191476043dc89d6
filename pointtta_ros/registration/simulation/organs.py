"""Organs to scan: procedural liver-like meshes, and dense samples of any mesh."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.spatial import ConvexHull, cKDTree

from pointtta_ros.geometry.sampling import even_directions, sample_surface, unit
from pointtta_ros.registration.simulation.deformation import Field, random_field


@dataclass(frozen=True)
class Specimen:
    """An organ's surface as evenly spread points, in random order, with outward normals."""

    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def from_mesh(
        cls, vertices: np.ndarray, faces: np.ndarray, rng: int | np.random.Generator = 0, count: int = 30_000
    ) -> "Specimen":
        return cls(*sample_surface(vertices, faces, count, np.random.default_rng(rng)))

    @cached_property
    def centre(self) -> np.ndarray:
        return self.points.mean(0)

    @cached_property
    def radius_m(self) -> float:
        return float(np.linalg.norm(self.points - self.centre, axis=1).max())

    def deformed(self, moved: Field) -> "Specimen":
        first = 1e-4 * unit(np.cross(self.normals, (0.3, 0.5, 0.81)))
        points = moved(self.points)
        along, across = (moved(self.points + step) - points for step in (first, np.cross(self.normals, first)))
        return Specimen(points, unit(np.cross(along, across)))

    def interior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points spread through the organ's volume."""
        tried = rng.uniform(self.points.min(0), self.points.max(0), (20 * count, 3))
        rows = cKDTree(self.points[:6000]).query(tried)[1]
        inward = np.einsum("ni,ni->n", unit(self.points[rows] - tried), self.normals[rows])
        return tried[np.argsort(inward < 0.9, kind="stable")[:count]]


def varied(vertices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another patient's organ: these vertices stretched and bent."""
    size = np.sqrt(vertices.var(0).sum())
    shift = random_field(vertices, 1.7 * size, rng)(vertices)
    bent = vertices + shift * size * rng.uniform(0, 0.16) / np.sqrt(shift.var(0).sum())
    return bent @ (np.eye(3) + rng.normal(0, 0.08, (3, 3)))


def procedural_organ(rng: int | np.random.Generator = 0, vertex_count: int = 3000) -> tuple[np.ndarray, np.ndarray]:
    """A closed liver-like mesh, wound outward, in LPS axes: a domed wedge with a hollow underside and a fissure."""
    rng = np.random.default_rng(rng)
    directions, faces = _sphere(vertex_count)
    relief = np.zeros(vertex_count)
    for count, widths, height in [(8, (0.4, 0.7), 0.14), (30, (0.15, 0.35), 0.08), (60, (0.07, 0.15), 0.03)]:
        closeness = (directions @ unit(rng.normal(size=(count, 3))).T - 1) / rng.uniform(*widths, count) ** 2
        relief += np.exp(closeness) @ rng.normal(0, height, count)
    off_fissure = directions @ unit(np.array([1.0, 0, 0]) + rng.normal(0, 0.15, 3)) - rng.uniform(0.1, 0.45)
    relief -= rng.uniform(0.1, 0.3) * np.exp(-((off_fissure / 0.1) ** 2) + directions @ [0, -0.5, -0.7] - 0.4)
    x, y, z = (directions * np.exp(relief)[:, None]).T
    # Each step moves one coordinate monotonically, so the surface never crosses itself.
    z = z * np.exp(-rng.uniform(0.4, 0.7) * x + rng.uniform(0, 0.3) * y)
    y = y * np.exp(-rng.uniform(0.0, 0.3) * x)
    z = np.where(z < 0, z * rng.uniform(0.3, 0.6), z * 1.4)
    z = z + rng.uniform(0.2, 0.5) * x - rng.uniform(0.3, 0.6) * (x * x + y * y)
    y = y - rng.uniform(0.2, 0.5) * x + rng.uniform(0, 0.4) * x * x
    vertices = np.stack([x, y, z], 1) * np.array([0.100, 0.062, 0.052]) * rng.uniform(0.88, 1.12, 3)
    return vertices - vertices.mean(0), faces.copy()


@cache
def _sphere(count: int) -> tuple[np.ndarray, np.ndarray]:
    points = even_directions(count)
    faces = ConvexHull(points).simplices.astype(np.int64)
    return points, np.where(np.linalg.det(points[faces])[:, None] > 0, faces, faces[:, ::-1])
