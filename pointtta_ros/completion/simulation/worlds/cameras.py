"""Random depth cameras: structured light, stereo and time of flight. z is ahead and y down."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from pointtta_ros.completion.simulation.worlds.world import STRAY, World, log_uniform, pick

_FAR_M = 50.0


def _field(rng: Generator, shape: tuple[int, ...], grain_px: float) -> np.ndarray:
    """Noise of about unit variance that is alike within `grain_px`."""
    from PIL import Image

    coarse = rng.standard_normal([int(side / max(grain_px, 1)) + 2 for side in shape], np.float32)
    return 1.15 * np.asarray(Image.fromarray(coarse).resize((shape[1], shape[0]), Image.Resampling.BICUBIC))


def _blurred(depth: np.ndarray, sigma_px: float, jump: float) -> np.ndarray:
    """Smoothed as a matching window does, but not where that moves a pixel by more than `jump` of its depth."""
    smooth = 1 / ndimage.gaussian_filter(1 / depth, sigma_px)
    return np.where(np.abs(smooth - depth) < jump * depth, smooth, depth)


def camera_scan(world: World, T_world_sensor: np.ndarray, half_view: float) -> tuple[np.ndarray, np.ndarray]:
    """Points in the optical frame, and each one's body. `half_view` is the tangent of half the field's width."""
    rng, u = world.rng, world.rng.uniform
    width = pick(rng, {128: 0.6, 224: 1, 320: 3, 424: 3, 640: 2})
    shape = (round(width * rng.choice([0.75, 0.5625])), width)
    focal_px, px = width / 2 / half_view, width / 640
    rows, columns = np.indices(shape, np.float32)
    rays = np.stack([(columns - width / 2) / focal_px, (rows - shape[0] / 2) / focal_px, np.ones_like(rows)], 2)
    kind = pick(rng, {"structured": 5, "stereo": 3, "flight": 1.5, "clean": 0.7})
    wobble = 0.0 if kind in ("clean", "flight") else u(0.3, 1.3) * px / focal_px  # edges are ragged
    cast = rays + wobble * np.stack([_field(rng, shape, 4 * px), _field(rng, shape, 4 * px), 0 * rows], 2)
    lengths = np.linalg.norm(cast, axis=2)
    found = world.cast(T_world_sensor[:3, 3], (cast / lengths[..., None]).reshape(-1, 3) @ T_world_sensor[:3, :3].T)
    ranges, bodies, facing, dark = (each.reshape(shape) for each in found)
    depth = (ranges / lengths).clip(0.05, _FAR_M)
    valid = depth < min(_FAR_M, np.median(depth) * u(3, 10))
    if kind != "clean":
        valid &= facing > u(0.05, 0.3) * (1 + 0.4 * _field(rng, shape, 6 * px))
        valid &= _field(rng, shape, u(6, 30) * px) < 3.5 - 6 * dark
    if kind in ("structured", "stereo"):
        # What the projector or the second eye cannot see has no depth.
        seen_at = (columns + focal_px * u(0.02, 0.08) / depth)[:, ::-1]
        valid &= (seen_at <= np.minimum.accumulate(seen_at, axis=1) + 0.5)[:, ::-1]
    exact, depth = depth, _spoilt(rng, kind, depth, px)
    bodies = np.where(np.abs(depth - exact) > (0.02 + 0.008 * exact) * exact, STRAY, bodies)
    if kind != "clean" and rng.random() < 0.6:  # the driver drops pixels at jumps
        jumps = ndimage.maximum_filter(depth, 3) - ndimage.minimum_filter(depth, 3) > u(0.02, 0.08) / px**0.5 * depth
        valid &= ~(jumps & (_field(rng, shape, 5 * px) > u(-2, 0.5)))
    return rays[valid] * np.round(depth[valid], 3 if rng.random() < 0.8 else 5)[:, None], bodies[valid]


def _spoilt(rng: Generator, kind: str, depth: np.ndarray, px: float) -> np.ndarray:
    u, shape = rng.uniform, depth.shape
    if kind == "clean":
        return depth + u(0, 0.001) * _field(rng, shape, 1)
    if kind == "flight":  # light that bounces twice rounds corners, and pixels on an edge fly
        depth = _blurred(depth, u(0.3, 0.7), 1.0)
        depth = depth + u(0, 0.6) * (ndimage.gaussian_filter(depth, 8 * px) - depth).clip(0, 0.02)
        return depth + log_uniform(rng, 0.0007, 0.004) * np.sqrt(depth) * _field(rng, shape, 1)
    # Errors are even in disparity, so they grow with the square of the depth. Farther scenes get wider baselines.
    per_m = 1 / max(1.0, float(np.median(depth)) / 4)
    depth = _blurred(
        depth, u(0.6, 2 if kind == "structured" else 3) * px, u(0.003, 0.01 if kind == "structured" else 0.04)
    )
    warp = u(0, 0.002) * _field(rng, shape, 250 * px)
    if kind == "stereo":
        ripples = log_uniform(rng, 0.0007, 0.004) * _field(rng, shape, u(6, 20) * px)
        return 1 / (1 / depth + per_m * (warp + ripples + 0.0004 * _field(rng, shape, 2 * px))).clip(1 / _FAR_M)
    step = per_m * u(0.0012, 0.0035)
    noise = step * u(0.15, 0.55) * _field(rng, shape, u(2, 5) * px)
    return 1 / (np.round((1 / depth + per_m * warp + noise) / step) * step).clip(1 / _FAR_M)
