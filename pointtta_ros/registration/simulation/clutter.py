"""What spoils a view in theatre.

A scan has x, y, z in the camera's frame, then any columns that describe the organ; clutter has zeros in those.
"""

import numpy as np
from scipy.spatial import cKDTree

from pointtta_ros.geometry.sampling import unit

Rng = np.random.Generator


def add_fat(scan: np.ndarray, share: float, rng: Rng) -> np.ndarray:
    """Lumps that stand 3-15 mm proud of `share` of the surface."""
    count, points = rng.integers(1, 4), scan[:, :3]
    centres = points[rng.integers(len(points), size=count)]
    reach = np.linalg.norm(points[:, None] - centres, axis=2) * rng.uniform(0.7, 1.4, count)
    reach = reach.min(1) * (1 + 0.15 * _ripple(points / 0.015, rng))
    edge = np.quantile(reach, share)
    covered = reach < edge
    profile = np.minimum(1, rng.uniform(0, 1) + np.sqrt(1 - (reach[covered] / edge) ** 2))
    lift = rng.uniform(0.004, 0.014) * profile + rng.uniform(0, 0.0015) * _ripple(points[covered] / 0.005, rng)
    return np.concatenate([scan[~covered], _foreign(points[covered] - unit(points[covered]) * lift[:, None], scan)])


def add_leak(scan: np.ndarray, share: float, rng: Rng) -> np.ndarray:
    """Tissue beside and behind the organ that the mask let through: about `share` as many points again."""
    image, depth = scan[:, :2] / scan[:, 2:3], scan[:, 2]
    few = rng.integers(len(scan), size=400)
    spread = np.sqrt(image.var(0).sum())
    edge = image[(image @ rng.normal(size=2)).argmax()]
    count = int(share * len(scan))
    tried = edge + spread * rng.uniform(0.5, 1.2) * rng.uniform(-1, 1, (4 * count + 1, 2))
    gap, beside = cKDTree(image[few]).query(tried)
    outside = np.flatnonzero(gap > 0.12 * spread)
    kept = outside[(gap + 0.3 * np.linalg.norm(tried - edge, axis=1))[outside].argsort()[:count]]
    behind = rng.uniform(0.003, 0.035) + rng.uniform(0, 0.005) * _ripple(tried[kept] / (0.4 * spread), rng)
    level = depth[few][beside[kept]]
    level = level if rng.random() < 0.5 or not len(kept) else np.full(len(kept), np.median(level))
    closer = unit(image[few][beside[kept]] - tried[kept]) * spread * rng.uniform(0.04, 0.12)
    points = np.c_[tried[kept] + closer, np.ones(len(kept))] * (level + behind)[:, None]
    return np.concatenate([scan, _foreign(points, scan)])


def add_instrument(scan: np.ndarray, rng: Rng) -> np.ndarray:
    """A shaft 5-10 mm thick that reaches for the organ and hides what is behind it."""
    points, rays = scan[:, :3], unit(scan[:, :3])
    aim = rng.integers(len(scan))
    tip, radius = points[aim] - rays[aim] * rng.uniform(0.003, 0.025), rng.uniform(0.0025, 0.005)
    axis = unit(unit(np.cross(rays[aim], rng.normal(size=3))) - rays[aim] * rng.uniform(0.2, 1.0))
    length = rng.uniform(0.3, 0.7) * np.linalg.norm(tip)
    # Where each ray meets the cylinder: a quadratic in the plane across the axis.
    across, foot = rays - np.outer(rays @ axis, axis), tip - (tip @ axis) * axis
    a, b = np.einsum("ni,ni->n", across, across), across @ foot
    discriminant = b * b - a * (foot @ foot - radius**2)
    hits = rays * ((b - np.sqrt(discriminant.clip(0))) / a)[:, None]
    along = (hits - tip) @ axis
    hidden = (discriminant > 0) & (along > 0) & (along < length)
    return np.concatenate([scan[~hidden], _foreign(hits[hidden], scan)])


def add_stereo_error(
    scan: np.ndarray, rng: Rng, scale: float = 0.01, smooth: float = 0.008, white: float = 0.003
) -> np.ndarray:
    """Depth errors, each a deviation in proportion to range: one for the frame, a smooth one, one for each point."""
    error = scale * rng.normal() + smooth * _ripple(3 * scan[:, :2] / scan[:, 2:3], rng)
    error += white * rng.normal(size=len(scan))
    return np.c_[scan[:, :3] * (1 + error[:, None]), scan[:, 3:]]


def _ripple(at: np.ndarray, rng: Rng, waves: int = 5) -> np.ndarray:
    """Smooth noise of unit variance that changes over about one unit."""
    phase = at @ rng.normal(size=(at.shape[1], waves)) + rng.uniform(0, 2 * np.pi, waves)
    return np.sin(phase.astype(np.float32)).sum(1) * np.sqrt(2 / waves)


def _foreign(points: np.ndarray, scan: np.ndarray) -> np.ndarray:
    return np.c_[points, np.zeros((len(points), scan.shape[1] - 3))]
