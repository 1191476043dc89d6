"""Eight corruptions of an intraoperative cloud, at five severities. Lengths are metres."""

from collections.abc import Callable

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.sampling import voxel_means

SEVERITIES = (1, 2, 3, 4, 5)
FEWEST_POINTS = 10
IMPULSE_M = 0.010

Rng = np.random.Generator


def corrupt(points: np.ndarray, name: str, severity: int, seed: int | Rng = 0, voxel_m: float = 0.0) -> np.ndarray:
    """A corrupted copy of `points`. Columns after x, y, z travel with their point; added points have zeros there.

    With `voxel_m` it follows the P2P protocol: noise comes before voxel means and holes after them,
    and `global_density` widens the voxel. Without, `global_density` keeps a random share, as P2ILReg does.
    """
    if name not in _STEPS:
        raise InputError(f"corruption must be one of {', '.join(CORRUPTIONS)}, not {name!r}")
    if severity not in SEVERITIES:
        raise InputError(f"severity must be 1, 2, 3, 4 or 5, not {severity!r}")
    points = np.array(points, float)
    if points.ndim != 2 or points.shape[1] < 3 or not len(points) or not np.isfinite(points).all():
        raise InputError(f"a cloud to corrupt must be N x 3, finite and not empty; this one is {points.shape}")
    step, amounts = _STEPS[name]
    amount, rng = amounts[int(severity) - 1], np.random.default_rng(seed)
    if not voxel_m:
        return step(points, amount, rng)
    if name == "global_density":
        return voxel_means(points, amount * voxel_m)[0]
    if name in _HOLES:
        return step(voxel_means(points, voxel_m)[0], amount, rng)
    return voxel_means(step(points, amount, rng), voxel_m)[0]


def _uniform(points: np.ndarray, half_width_m: float, rng: Rng) -> np.ndarray:
    points[:, :3] += rng.uniform(-half_width_m, half_width_m, (len(points), 3))
    return points


def _gaussian(points: np.ndarray, sigma_m: float, rng: Rng) -> np.ndarray:
    points[:, :3] += sigma_m * rng.normal(size=(len(points), 3)).clip(-2, 2)
    return points


def _background(points: np.ndarray, one_in: float, rng: Rng) -> np.ndarray:
    centre = points[:, :3].mean(0)
    radius = np.linalg.norm(points[:, :3] - centre, axis=1).max()
    added = np.zeros((int(len(points) // one_in), points.shape[1]))
    added[:, :3] = centre + rng.uniform(-radius, radius, (len(added), 3))
    return np.concatenate([points, added])


def _impulse(points: np.ndarray, one_in: float, rng: Rng) -> np.ndarray:
    moved = rng.choice(len(points), int(len(points) // one_in), replace=False)
    points[moved, :3] += rng.choice([-IMPULSE_M, IMPULSE_M], (len(moved), 3))
    return points


def _global_density(points: np.ndarray, spacing_factor: float, rng: Rng) -> np.ndarray:
    return points[np.sort(rng.choice(len(points), max(1, round(len(points) / spacing_factor**2)), replace=False))]


def _thin_clusters(points: np.ndarray, clusters: float, size: int, dropped_share: float, rng: Rng) -> np.ndarray:
    for _ in range(int(clusters)):
        offsets = points[:, :3] - points[rng.integers(len(points)), :3]
        cluster = np.einsum("ni,ni->n", offsets, offsets).argsort()[:size]
        points = np.delete(points, rng.permutation(cluster)[: int(size * dropped_share)], 0)
    return points


def _local_density(points: np.ndarray, clusters: float, rng: Rng) -> np.ndarray:
    return _thin_clusters(points, clusters, len(points) // 10, 0.75, rng)


def _cutout(points: np.ndarray, clusters: float, rng: Rng) -> np.ndarray:
    return _thin_clusters(points, clusters, len(points) // 30, 1.0, rng)


def _occlusion(points: np.ndarray, width_m: float, rng: Rng) -> np.ndarray:
    centred = points[:, :3] - points[:, :3].mean(0)
    flat = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :0:-1]
    angle, offset = rng.uniform(0, np.pi / 2), rng.uniform(-0.1, 0.1) * np.ptp(flat, axis=0).max()
    kept = np.abs(flat @ [-np.sin(angle), np.cos(angle)] - offset) > width_m / 2
    return points[kept] if kept.sum() >= FEWEST_POINTS else points


_STEPS: dict[str, tuple[Callable[[np.ndarray, float, Rng], np.ndarray], tuple[float, ...]]] = {
    "uniform": (_uniform, (0.001, 0.002, 0.003, 0.004, 0.005)),
    "gaussian": (_gaussian, (0.001, 0.0015, 0.002, 0.0025, 0.003)),
    "background": (_background, (100, 50, 30, 15, 5)),
    "impulse": (_impulse, (45, 30, 20, 10, 4)),
    "global_density": (_global_density, (1.5, 2, 2.5, 3, 3.5)),
    "local_density": (_local_density, (1, 2, 4, 6, 8)),
    "cutout": (_cutout, (2, 3, 5, 7, 10)),
    "occlusion": (_occlusion, (0.006, 0.012, 0.018, 0.024, 0.030)),
}
_HOLES = ("local_density", "cutout", "occlusion")
CORRUPTIONS = tuple(_STEPS)
