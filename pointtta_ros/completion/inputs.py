"""Checks on what callers hand to a `Completer`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.boxes import box_pose
from pointtta_ros.geometry.transforms import rigid

MAX_POINTS = 20_000_000
MAX_BOXES = 4096


@dataclass(frozen=True)
class GivenBox:
    T_scan_box: np.ndarray
    size: np.ndarray


def checked_points(points: ArrayLike) -> np.ndarray:
    """N x 3 floats in the one memory layout for which the kernels are compiled."""
    array = _numbers("points", points)
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] != 3:
        raise InputError(f"points must be N x 3, not {array.shape}; pass the x, y, z columns only")
    if len(array) > MAX_POINTS:
        raise InputError(f"{len(array):,} points are more than the limit of {MAX_POINTS:,}; crop or thin the cloud")
    return np.require(array, np.float32 if array.dtype == np.float32 else np.float64, ("C", "A", "W"))


def checked_array(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = _numbers(name, value)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite")
    return np.array(array, np.float64, order="C")


def checked_direction(name: str, value: ArrayLike) -> np.ndarray:
    vector = checked_array(name, value, (3,))
    if not vector.any():
        raise InputError(f"{name} must be a direction, not zero")
    return vector / np.linalg.norm(vector)


def checked_pose(name: str, value: ArrayLike | None) -> np.ndarray | None:
    if value is None:
        return None
    T = checked_array(name, value, (4, 4))
    R = T[:3, :3]
    if np.abs(R @ R.T - np.eye(3)).max() > 1e-2 or np.linalg.det(R) < 0 or np.abs(T[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise InputError(f"{name} must be a rigid transform: a rotation, a translation, and a last row of 0 0 0 1")
    return T


def checked_boxes(boxes: ArrayLike | None) -> list[GivenBox] | None:
    if boxes is None:
        return None
    rows = _numbers("boxes", boxes)
    if rows.size == 0:
        return []
    if len(rows := np.atleast_2d(rows)) > MAX_BOXES:
        raise InputError(f"{len(rows):,} boxes are more than the limit of {MAX_BOXES:,}")
    return [checked_box(row) for row in rows]


def checked_box(box: ArrayLike) -> GivenBox:
    row = _numbers("a box", box).astype(np.float64)
    if row.shape not in ((7,), (10,)):
        raise InputError(f"a box is x, y, z, length, width, height and a yaw or quaternion, not {row.shape} numbers")
    if not np.isfinite(row).all() or (row[3:6] <= 0).any():
        raise InputError(f"a box must be finite, with a positive length, width and height, not {row.tolist()}")
    if len(row) == 7:
        return GivenBox(box_pose(row), row[3:6])
    if not row[6:].any():
        raise InputError("a box's quaternion is all zeros; for no rotation give 0, 0, 0, 1")
    return GivenBox(rigid(Rotation.from_quat(row[6:]).as_matrix(), row[:3]), row[3:6])


def _numbers(name: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must be an array of real numbers, not of {array.dtype}")
    return array
