"""The organ and the structures inside it, thinned to what can be moved and published every frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pointtta_ros.io.structures import Structure

ORGAN_FACES, STRUCTURE_FACES = 2000, 4000  # in markers and the overlay; the structures share theirs
CLOUD_POINTS = 10_000  # of the organ, and of all structures together
_CLUSTER_ABOVE_FACES = 100_000


@dataclass(frozen=True)
class Part:
    """In the model frame. A landmark has one vertex and no faces."""

    name: str
    suffix: str  # of its TF frame: unique, and safe as a frame name
    vertices: np.ndarray
    faces: np.ndarray
    centre: np.ndarray
    max_faces: int
    max_points: int

    @cached_property
    def points(self) -> np.ndarray:
        rows = np.random.default_rng(0).permutation(len(self.vertices))[: self.max_points]
        return self.vertices[np.sort(rows)]

    @cached_property
    def size_m(self) -> np.ndarray:
        """Of the box about `centre` that holds it."""
        return 2 * np.abs(self.vertices - self.centre).max(axis=0)

    @cached_property
    def coarse(self) -> tuple[np.ndarray, np.ndarray]:
        """Vertices and at most about `max_faces` faces."""
        if len(self.faces) <= self.max_faces:
            return self.vertices, self.faces
        from open3d import geometry, utility

        mesh = geometry.TriangleMesh(
            utility.Vector3dVector(self.vertices.astype(float)), utility.Vector3iVector(self.faces.astype(np.int32))
        )
        if len(self.faces) > _CLUSTER_ABOVE_FACES:  # quadrics alone would take many seconds
            mesh = mesh.simplify_vertex_clustering(np.sqrt(mesh.get_surface_area() / (5 * self.max_faces)))
        mesh = mesh.simplify_quadric_decimation(self.max_faces).remove_unreferenced_vertices()
        return np.array(mesh.vertices), np.array(mesh.triangles)


@dataclass(frozen=True)
class Anatomy:
    organ: Part
    structures: list[Part]

    @classmethod
    def of(cls, vertices: np.ndarray, faces: np.ndarray, structures: Sequence[Structure]) -> "Anatomy":
        meshes = max(1, sum(len(each.faces) > 0 for each in structures))
        limits = max(200, STRUCTURE_FACES // meshes), max(100, CLOUD_POINTS // meshes)
        parts: dict[str, Part] = {}
        for index, each in enumerate(structures, start=1):
            suffix = re.sub(r"[^A-Za-z0-9]+", "_", each.name).strip("_") or str(index)
            while suffix in parts:
                suffix += f"_{index}"
            parts[suffix] = Part(each.name, suffix, each.vertices, each.faces, each.centre, *limits)
        organ = Part("organ", "", vertices, faces, vertices.mean(axis=0), ORGAN_FACES, CLOUD_POINTS)
        return cls(organ, list(parts.values()))
