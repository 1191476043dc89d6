"""Turning meshes and dense clouds into evenly spread points."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along the last axis scaled to length one; zero stays zero."""
    return vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors)[..., None] + 1e-30)


def even_directions(count: int) -> np.ndarray:
    """A Fibonacci lattice on the unit sphere."""
    height, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - height**2)
    return np.stack([ring * np.cos(angle), ring * np.sin(angle), height], 1)


def sample_surface(
    vertices: np.ndarray, faces: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` points spread by area, in random order, and their faces' normals."""
    a, b, c = np.asarray(vertices, float)[faces].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    area = np.cumsum(np.linalg.norm(normals, axis=1))
    face = rng.permutation(np.searchsorted(area, (np.arange(count) + 0.5) / count * area[-1]))
    reach, side = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
    return a[face] + reach * ((1 - side) * (b - a)[face] + side * (c - a)[face]), unit(normals[face])


def voxel_means(rows: np.ndarray, size: float, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean row and the total weight of each occupied voxel. Rows start with x, y, z."""
    x, y, z = (((column - column.min()) / size).astype(np.int64) for column in rows.T[:3])
    voxel = np.unique((x * (y.max() + 1) + y) * (z.max() + 1) + z, return_inverse=True)[1]
    weights = np.ones(len(rows)) if weights is None else weights
    totals = np.bincount(voxel, weights)
    return np.stack([np.bincount(voxel, column * weights) / totals for column in rows.T], 1), totals
