"""Checks on what callers hand to a `Completer`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pointtta_ros.arguments import checked_array, checked_numbers, checked_points
from pointtta_ros.completion.boxes import box_pose
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid

MAX_POINTS = 20_000_000
MAX_BOXES = 4096  # and as many distinct labels


@dataclass(frozen=True)
class GivenBox:
    T_scan_box: np.ndarray
    size: np.ndarray


def checked_cloud(points: ArrayLike) -> np.ndarray:
    """In the one memory layout for which the kernels are compiled."""
    return np.require(checked_points(points, MAX_POINTS), requirements=("C", "A", "W"))


def checked_direction(name: str, value: ArrayLike) -> np.ndarray:
    vector = checked_array(name, value, (3,))
    if not vector.any():
        raise InputError(f"{name} must be a direction, not zero")
    return vector / np.linalg.norm(vector)


def checked_labels(labels: ArrayLike | None, rows: int) -> np.ndarray | None:
    """Whole numbers, with 0 for no object. Clusterers write that as -1, and float fields as NaN."""
    if labels is None:
        return None
    numbers = np.asarray(labels)
    if numbers.dtype.kind not in "biuf" or numbers.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"labels must be one whole number for each of the {rows:,} points, not {numbers.dtype} {numbers.shape}"
        )
    numbers = np.where(numbers > 0, numbers, 0).reshape(rows)
    if numbers.max(initial=0) >= 2**32 or (numbers.dtype.kind == "f" and (numbers != np.round(numbers)).any()):
        raise InputError("labels must be whole numbers under 2^32 that name instances")
    if (count := len(np.unique(numbers[numbers > 0]))) > MAX_BOXES:
        raise InputError(f"{count:,} distinct labels are more than the limit of {MAX_BOXES:,}")
    return numbers.astype(np.int64)


def checked_boxes(boxes: ArrayLike | None) -> list[GivenBox] | None:
    if boxes is None:
        return None
    rows = checked_numbers("boxes", boxes)
    if rows.size == 0:
        return []
    if len(rows := np.atleast_2d(rows)) > MAX_BOXES:
        raise InputError(f"{len(rows):,} boxes are more than the limit of {MAX_BOXES:,}")
    return [checked_box(row) for row in rows]


def checked_box(box: ArrayLike) -> GivenBox:
    row = checked_numbers("a box", box).astype(np.float64)
    if row.shape not in ((7,), (10,)):
        raise InputError(f"a box is x, y, z, length, width, height and a yaw or quaternion, not {row.shape} numbers")
    if not np.isfinite(row).all() or (row[3:6] <= 0).any():
        raise InputError(f"a box must be finite, with a positive length, width and height, not {row.tolist()}")
    if len(row) == 7:
        return GivenBox(box_pose(row), row[3:6])
    if not row[6:].any():
        raise InputError("a box's quaternion is all zeros; for no rotation give 0, 0, 0, 1")
    return GivenBox(rigid(Rotation.from_quat(row[6:]).as_matrix(), row[:3]), row[3:6])
