"""Poses and deformations as ITK and 3D Slicer keep them.

ITK's transforms are for resampling, so they run backwards: from the scan to the model, in millimetres and LPS.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import checked_suffix, reading, replacing
from pointtta_ros.io.text import read_table
from pointtta_ros.io.units import metres_per

TRANSFORM_SUFFIXES = (".tfm", ".h5")
FIELD_SUFFIXES = (".nrrd", ".mha", ".nii", ".nii.gz")
CELLS_ACROSS, MARGIN_CELLS = 48, 3
NEWTON_STEPS, TOLERANCE_CELLS = 12, 1e-3
Map = Callable[[np.ndarray], np.ndarray]


def read_pose(path: str | os.PathLike, units: str = "mm") -> np.ndarray:
    """`T_scan_model` in metres, from a linear ITK transform, or from four rows of four numbers in `units`."""
    with reading(path) as file:
        if file.suffix.lower() not in TRANSFORM_SUFFIXES:
            table = read_table(file, ())
            if table.width != 4 or (T := table.numbers(range(4))).shape != (4, 4):
                raise InputError("a pose is four rows of four numbers")
            return np.column_stack([T[:, :3], T[:, 3] * [*[metres_per(units)] * 3, 1]])
        import SimpleITK as sitk

        transform: Any = sitk.ReadTransform(str(file))
        if not transform.IsLinear():
            raise InputError("it holds a deformation, and a pose is needed")
        origin, *ends = (np.array(transform.TransformPoint(each.tolist())) for each in np.eye(4, 3, -1))
        return np.linalg.inv(np.vstack([np.column_stack([*(ends - origin), origin / 1000]), (0, 0, 0, 1)]))


def write_transform(path: str | os.PathLike, T_scan_model: np.ndarray) -> None:
    import SimpleITK as sitk

    T = np.linalg.inv(T_scan_model)
    with _writing(path, TRANSFORM_SUFFIXES) as name:
        sitk.WriteTransform(sitk.AffineTransform(T[:3, :3].ravel().tolist(), (1000 * T[:3, 3]).tolist()), name)


def write_displacement_field(path: str | os.PathLike, apply: Map, model_points: np.ndarray) -> None:
    """The whole of `apply`, pose included, on a grid of the scan's frame around where it puts `model_points`."""
    import SimpleITK as sitk

    cell_m = float(np.ptp(model_points, axis=0).max()) / CELLS_ACROSS
    places = _grid(apply(model_points), cell_m)
    sources = _undone(apply, places.reshape(-1, 3), _grid(model_points, cell_m), cell_m).reshape(places.shape)
    field: Any = sitk.GetImageFromArray(1000 * (sources - places).transpose(2, 1, 0, 3), isVector=True)
    field.SetOrigin((1000 * places[0, 0, 0]).tolist())
    field.SetSpacing([1000 * cell_m] * 3)
    with _writing(path, FIELD_SUFFIXES) as name:
        sitk.WriteImage(field, name)


@contextlib.contextmanager
def _writing(path: str | os.PathLike, suffixes: tuple[str, ...]) -> Iterator[str]:
    with replacing(Path(path)) as partial:
        checked_suffix(partial, suffixes)
        try:
            yield str(partial)
        except RuntimeError as error:  # ITK's only kind
            raise InputError(str(error).strip().splitlines()[-1]) from error


def _grid(points: np.ndarray, cell_m: float) -> np.ndarray:
    counts = np.ceil(np.ptp(points, axis=0) / cell_m).astype(int) + 2 * MARGIN_CELLS + 1
    return points.min(0) + (np.moveaxis(np.indices(counts), 0, 3) - MARGIN_CELLS) * cell_m


def _undone(apply: Map, places: np.ndarray, grid: np.ndarray, cell_m: float) -> np.ndarray:
    """By Newton's steps from the node that lands nearest. Far outside the organ the map may fold, and have none."""
    nodes = grid.reshape(-1, 3)
    landed = apply(nodes)
    slopes = np.stack(np.gradient(landed.reshape(grid.shape), cell_m, axis=(0, 1, 2)), 4).reshape(-1, 3, 3)
    nearest = cKDTree(landed).query(places, eps=1)[1]
    sources, misses, steps = nodes[nearest], places - landed[nearest], np.linalg.pinv(slopes)[nearest]
    rows = np.arange(len(places))
    for _ in range(NEWTON_STEPS):
        tried = sources[rows] + (steps[rows] @ misses[rows, :, None])[:, :, 0]
        left = places[rows] - apply(tried)
        better = np.linalg.norm(left, axis=1) < np.linalg.norm(misses[rows], axis=1)
        sources[rows[better]], misses[rows[better]] = tried[better], left[better]
        steps[rows[~better]] /= 2
        if not len(rows := rows[np.linalg.norm(misses[rows], axis=1) > TOLERANCE_CELLS * cell_m]):
            break
    return sources
