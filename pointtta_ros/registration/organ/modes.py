"""The elastic prior: the ways an organ is likely to bend, most likely first.

Every candidate prior is a covariance over one smooth basis, so they can be compared and mixed.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.farthest import spread_rows

MODE_COUNT, CENTRE_COUNT = 128, 160
BASIS_WIDTH = 32.0
GRID_CELL = 10.0
POISSON_RATIO = 0.45
PRIOR = {"gaussian": 0.3, "kelvinlets": 0.3, "finite_elements": 0.4}
GAUSSIAN_WIDTHS = (45.0, 80.0)
KELVINLET_WIDTHS = (30.0, 60.0)
FORCE_WIDTH, SPRING = 25.0, 2e-5


class Modes(NamedTuple):
    """Displacement fields. With independent unit weights they move the organ's volume by 1 RMS, none of it rigid."""

    centres: np.ndarray  # M x 3
    coefficients: np.ndarray  # (M + 4) x 3 x K
    families: np.ndarray  # F x K x K: the weights' covariance under each of the mixed priors alone

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """N x 3 x K"""
        flat = self.coefficients.reshape(len(self.coefficients), -1)
        return (_basis(points, self.centres).astype(np.float32) @ flat).reshape(
            len(points), *self.coefficients.shape[1:]
        )

    def displacement(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _basis(points, self.centres) @ (self.coefficients[:, :, : len(weights)] @ weights)

    def on_grid(self, extent: np.ndarray) -> np.ndarray:
        shape = np.ceil(extent / GRID_CELL).astype(int) + 1
        return self(np.indices(shape).reshape(3, -1).T * GRID_CELL).reshape(*shape, 3, -1)


def build_modes(interior: np.ndarray, surface: np.ndarray, prior: Mapping[str, float] | None = None) -> Modes:
    """From samples of the volume and of the surface, in random order. `prior` weighs the covariances by name."""
    interior, surface = interior[:2000].astype(float), surface[:600].astype(float)
    body = np.concatenate([interior, surface])
    centres = body[spread_rows(body, CENTRE_COUNT)]
    raw = _basis(body, centres)
    sizes, directions = np.linalg.eigh(raw.T @ raw / len(body))
    whiten = (directions / np.sqrt(sizes.clip(1e-30)))[:, sizes > 1e-6]

    def scalar(points: np.ndarray) -> np.ndarray:
        return _basis(points, centres) @ whiten

    # Coordinates are (basis function, axis). A field sampled on the body is brought into them by `project`.
    project, inner = scalar(body).T / len(body), scalar(interior)
    mass = np.kron(inner.T @ inner / len(interior), np.eye(3))
    rigid = np.einsum("mn,ndk->mdk", project, rigid_motions(body - interior.mean(0))).reshape(-1, 6)
    bend = np.eye(len(mass)) - rigid @ np.linalg.solve(rigid.T @ mass @ rigid, rigid.T @ mass)
    prior, families = prior or PRIOR, []
    for name in prior:
        if name == "gaussian":
            parts = [_gaussian(project, body, width) for width in GAUSSIAN_WIDTHS]
        elif name == "kelvinlets":
            parts = [_kelvinlets(project, body, centres, width) for width in KELVINLET_WIDTHS]
        else:
            gradients = [scalar(interior + step) - scalar(interior - step) for step in np.eye(3) / 2]
            parts = [
                _elastic_body(np.stack(gradients, 2), mass, _gaussian(scalar(surface).T, surface, FORCE_WIDTH), bend)
            ]
        parts = [bend @ part @ bend.T for part in parts]
        families.append(np.mean([part / np.sum(part * mass) for part in parts], axis=0))
    variances, shapes = np.linalg.eigh(np.average(families, axis=0, weights=list(prior.values())))
    shapes = (shapes * np.sqrt(variances.clip(0)))[:, ::-1][:, :MODE_COUNT]
    shapes = shapes / np.sqrt(np.sum(shapes * (mass @ shapes)))
    coefficients = whiten @ shapes.reshape(whiten.shape[1], -1)
    weighing = shapes / (shapes**2).sum(0)
    return Modes(
        centres, coefficients.reshape(len(whiten), 3, -1).astype(np.float32), weighing.T @ np.array(families) @ weighing
    )


def rigid_motions(arms: np.ndarray) -> np.ndarray:
    """N x 3 x 6: how points move with a small turn about the origin, then with a shift."""
    motions = np.zeros((len(arms), 3, 6))
    for axis in range(3):
        second, third = (axis + 1) % 3, (axis + 2) % 3
        motions[:, second, axis], motions[:, third, axis] = -arms[:, third], arms[:, second]
        motions[:, axis, 3 + axis] = 1
    return motions


def _basis(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Gaussian bumps at the centres, then an affine part."""
    points, centres = ((each - centres.mean(0)) / BASIS_WIDTH for each in (points, centres))
    ones, halved = np.ones((len(points), 1)), np.einsum("ni,ni->n", points, points)[:, None] / 2
    factors = np.concatenate([centres.T, -np.ones((1, len(centres))), -(centres**2).sum(1)[None] / 2])
    basis = np.concatenate([points, halved, ones], axis=1) @ np.pad(factors, ((0, 0), (0, 4)))
    np.exp(basis, out=basis)
    basis[:, -4:-1], basis[:, -1] = points * (BASIS_WIDTH / 100), 1
    return basis


def _gaussian(project: np.ndarray, points: np.ndarray, width: float) -> np.ndarray:
    """A Gaussian process on each axis."""
    kernel = np.exp((cdist(points, points, "sqeuclidean") / (-2 * width**2)).astype(np.float32))
    return np.kron(project @ kernel @ project.T, np.eye(3))


def _kelvinlets(project: np.ndarray, points: np.ndarray, sources: np.ndarray, width: float) -> np.ndarray:
    """Random soft pushes in an endless elastic solid (de Goes and James, 2017)."""
    offsets, b = points[:, None] - sources, 1 / (4 * (1 - POISSON_RATIO))
    inverse = 1 / np.sqrt((offsets**2).sum(2) + width**2)
    fields = np.einsum("nsi,nsj->nisj", offsets, offsets * (b * inverse**3)[:, :, None])
    for axis in range(3):
        fields[:, axis, :, axis] += (1 - b) * inverse + width**2 / 2 * inverse**3
    responses = (project @ fields.reshape(len(points), -1)).reshape(3 * len(project), -1)
    return responses @ responses.T


def _elastic_body(gradients: np.ndarray, mass: np.ndarray, forces: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """The organ itself as a linear elastic body on weak springs, under random surface forces (a Ritz solution)."""
    count, size = gradients.shape[:2]
    flat = gradients.reshape(count, -1)
    products = (flat.T @ flat / count).reshape(size, 3, size, 3)
    stiffness = np.kron(np.einsum("idjd->ij", products), np.eye(3)) + products.transpose(0, 3, 2, 1).reshape(mass.shape)
    stiffness += 2 * POISSON_RATIO / (1 - 2 * POISSON_RATIO) * products.reshape(mass.shape)
    response = np.linalg.solve(stiffness + SPRING * (mass + 0.01 * np.eye(len(mass))), bend.T)
    return response @ forces @ response.T
