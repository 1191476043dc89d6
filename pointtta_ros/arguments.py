"""Checks on the arrays that callers hand to a `Completer` or a `Registrar`."""

import numpy as np
from numpy.typing import ArrayLike

from pointtta_ros.errors import InputError


def checked_numbers(name: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must be an array of real numbers, not of {array.dtype}")
    return array


def checked_points(points: ArrayLike, limit: int) -> np.ndarray:
    """N x 3, float32 or float64."""
    array = checked_numbers("points", points)
    if array.size and (array.ndim != 2 or array.shape[1] != 3):
        raise InputError(f"points must be N x 3, not {array.shape}; pass the x, y, z columns only")
    if array.size > 3 * limit:
        raise InputError(f"{len(array):,} points are more than the limit of {limit:,}; crop or thin the cloud")
    return array.reshape(-1, 3).astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)


def checked_array(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A finite float64 copy."""
    array = checked_numbers(name, value)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite")
    return np.array(array, np.float64, order="C")


def checked_viewpoint(viewpoint: ArrayLike | None) -> np.ndarray | None:
    return None if viewpoint is None else checked_array("viewpoint", viewpoint, (3,))


def checked_pose(name: str, value: ArrayLike, may_scale: bool = False) -> np.ndarray:
    """A 4 x 4 pose, with the rounding taken out of its rotation."""
    T = checked_array(name, value, (4, 4))
    left, sizes, right = np.linalg.svd(T[:3, :3])
    scale, R = sizes.sum() / 3 if may_scale else 1.0, left @ right
    if max(sizes[0] - scale, scale - sizes[2]) >= 0.01 * scale or np.linalg.det(R) < 0 or abs(T[3, :3]).max() > 1e-6:
        raise InputError(f"{name} must be a rigid transform: a rotation, a translation, and a last row of 0 0 0 1")
    T[:3, :3], T[3] = scale * R, (0, 0, 0, 1)
    return T
