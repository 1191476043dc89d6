"""Deformations that the elastic prior was not built from, for measuring it."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.organ.model import Organ

Field = Callable[[np.ndarray], np.ndarray]
CORNERS = np.array(list(product((0, 1), repeat=3)))
BRICK = 12.0


def waves(rng: np.random.Generator) -> Field:
    """A Gaussian random field, which keeps no volume."""
    frequencies = rng.normal(size=(3, 40)) / rng.uniform(0.05, 0.1)
    phases, heights = rng.uniform(0, 2 * np.pi, 40), rng.normal(size=(40, 3))
    return lambda points: np.sin(points @ frequencies + phases) @ heights


class BrickModel:
    """The organ as linear elastic bricks, held on one part of its surface, or on the side away from `resting`."""

    def __init__(self, organ: Organ, rng: np.random.Generator, resting: np.ndarray | None = None) -> None:
        self._organ = organ
        bricks = np.unique(np.concatenate([organ.inner_points, organ.surface_points]) // BRICK, axis=0).astype(int)
        self._nodes, of_brick = np.unique((bricks[:, None] + CORNERS).reshape(-1, 3), axis=0, return_inverse=True)
        unknowns = (3 * of_brick.reshape(-1, 8, 1) + np.arange(3)).reshape(-1, 24)
        values = np.tile(_brick_stiffness(0.45).ravel(), len(bricks))
        stiffness = sparse.coo_matrix((values, (unknowns.repeat(24, 1).ravel(), np.tile(unknowns, 24).ravel())))
        held = self._reach(rng.integers(len(organ.surface_points))) < rng.uniform(30, 60)
        if resting is not None:
            heights = self._nodes @ resting
            held = heights < np.quantile(heights, rng.uniform(0.08, 0.25))
        self._solver = splu((stiffness + sparse.diags(np.repeat(held * 1e3 + 1e-6, 3))).tocsc(), "MMD_AT_PLUS_A", 0.0)

    def pushed(self, rng: np.random.Generator) -> Field:
        """Under one to three pushes on the surface, and sometimes its own weight."""
        forces = np.zeros(self._nodes.shape) + rng.normal(0, 0.5 / len(self._nodes), 3) * (rng.random() < 0.5)
        for row in rng.integers(len(self._organ.surface_points), size=rng.integers(1, 4)):
            share = np.exp(-0.5 * (self._reach(row) / rng.uniform(10, 30)) ** 2)
            forces += np.outer(share / share.sum(), rng.normal(0, 0.5, 3) - self._organ.surface_normals[row])
        return self._response(forces)

    def dented(self, toward_camera: np.ndarray, rng: np.random.Generator) -> tuple[Field, np.ndarray]:
        """Pressed 20-40 mm deep by a blunt tool on the camera's side; also where."""
        row = rng.choice(np.flatnonzero(self._organ.surface_normals @ toward_camera > 0.7))
        share = np.exp(-0.5 * (self._reach(row) / rng.uniform(7, 14)) ** 2)
        field = self._response(np.outer(share, rng.normal(0, 0.2, 3) - toward_camera))
        tip = self._organ.surface[row, None]
        gain = rng.uniform(0.02, 0.04) / np.linalg.norm(field(tip))
        return (lambda points: gain * field(points)), tip[0]

    def _response(self, forces: np.ndarray) -> Field:
        grid = np.zeros((*(self._nodes.max(0) + 1), 3))
        grid[tuple(self._nodes.T)] = self._solver.solve(forces.ravel()).reshape(-1, 3)

        def displacement(points: np.ndarray) -> np.ndarray:
            at = transformed(self._organ.T_organ_model, points).T / BRICK
            return np.stack([ndimage.map_coordinates(grid[..., axis], at, order=1) for axis in range(3)], 1)

        return displacement

    def _reach(self, row: int | np.integer) -> np.ndarray:
        return np.linalg.norm(self._nodes * BRICK - self._organ.surface_points[row], axis=1)


def _brick_stiffness(poisson_ratio: float) -> np.ndarray:
    """Shear by eight Gauss points and bulk by one, so that nearly incompressible bricks do not lock."""

    def products(at: np.ndarray) -> np.ndarray:
        along = np.where(CORNERS, at, 1 - at)
        gradients = (2 * CORNERS - 1) * along.prod(1, keepdims=True) / along
        return np.einsum("ai,bj->aibj", gradients, gradients)

    shear = np.mean([products(0.5 + (corner - 0.5) / np.sqrt(3)) for corner in CORNERS], axis=0)
    stiffness = np.kron(np.einsum("aibi->ab", shear), np.eye(3)) + shear.transpose(0, 3, 2, 1).reshape(24, 24)
    return stiffness + 2 * poisson_ratio / (1 - 2 * poisson_ratio) * products(np.full(3, 0.5)).reshape(24, 24)
