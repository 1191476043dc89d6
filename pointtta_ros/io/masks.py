"""Surfaces of the labels in a NIfTI or NRRD segmentation."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import check_limit
from pointtta_ros.io.units import LPS_FROM_RAS, metres_per

MASK_SUFFIXES = (".nii", ".nii.gz", ".nrrd")
MAX_LABELS = 255
METRES_PER_NIFTI_UNIT = {"meter": 1.0, "mm": 1e-3, "micron": 1e-6, "unknown": 1e-3}
NRRD_SIGNS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1.0, 1.0, 1.0)),
    **dict.fromkeys(("right-anterior-superior", "ras"), LPS_FROM_RAS),
    **dict.fromkeys(("left-anterior-superior", "las"), (1.0, -1.0, 1.0)),
}
SMOOTHING_VOXELS = 0.7
CELLS_ACROSS = 160  # finer masks are thinned to about this many cells along their longest side
MARGIN = 3


@dataclass(frozen=True)
class Mask:
    voxels: np.ndarray
    T_lps_index: np.ndarray  # affine, in metres
    counts: dict[int, int]  # voxels of each label but the background
    names: dict[int, str]  # of labels, where the file has them

    def volume_ml(self, label: int) -> float:
        return self.counts[label] * abs(float(np.linalg.det(self.T_lps_index[:3, :3]))) * 1e6

    def chosen_label(self, label: int) -> int:
        """`label`, where 0 asks for the only one there is."""
        if label in self.counts:
            return label
        if not label and len(self.counts) == 1:
            return next(iter(self.counts))
        by_size = sorted(self.counts, key=self.volume_ml, reverse=True)[:20]
        choices = ", ".join(
            f"{each} ({self.names.get(each, '')} {self.volume_ml(each):.0f} ml)".replace("( ", "(") for each in by_size
        )
        problem = f"it has no label {label}" if label else "it has several labels"
        raise InputError(f"{problem}; set mesh_label to one of {choices}")

    def surface(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        from skimage.measure import marching_cubes

        inside = self.voxels == label
        spans = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        inside = inside[tuple(slice(span[0], span[-1] + 1) for span in spans)]
        spacing_m = np.linalg.norm(self.T_lps_index[:3, :3], axis=0)
        steps = np.maximum((spacing_m * inside.shape).max() / CELLS_ACROSS / spacing_m + 0.5, 1).astype(int)
        sharp = np.pad(inside, [(MARGIN * step,) * 2 for step in steps]).astype(np.float32)
        field = ndimage.gaussian_filter(sharp, SMOOTHING_VOXELS * steps)
        # Smoothing takes the stairs off, but must not take a thin vessel or a small tumour with them.
        if (field > 0.5).sum() < 0.95 * inside.sum():
            field, steps_taken = sharp, np.ones(3, int)
        else:
            field, steps_taken = field[:: steps[0], :: steps[1], :: steps[2]], steps
        cells, faces, _, _ = marching_cubes(field, 0.5)
        index = cells.astype(np.float64) * steps_taken - MARGIN * steps + [span[0] for span in spans]
        # Faces come out wound inward, unless the affine mirrors them.
        mirrored = np.linalg.det(self.T_lps_index[:3, :3]) < 0
        return index @ self.T_lps_index[:3, :3].T + self.T_lps_index[:3, 3], faces if mirrored else faces[:, ::-1]


def read_mask(path: Path) -> Mask:
    voxels, T_lps_index, names = _read_nrrd(path) if path.suffix.lower() == ".nrrd" else _read_nifti(path)
    counts: dict[int, int] = {}
    for plane in voxels.T:  # a slice at a time, so that a CT image is refused early
        for value, count in zip(*np.unique(plane[plane != 0], return_counts=True), strict=True):
            if not float(value).is_integer() or value < 0 or len(counts) > MAX_LABELS:
                raise InputError("it is an image, not a mask of whole-number labels; segment it first")
            counts[int(value)] = counts.get(int(value), 0) + int(count)
    if not counts:
        raise InputError("the mask is empty")
    return Mask(voxels, T_lps_index, dict(sorted(counts.items())), names)


def _check_header(shape: tuple[int, ...], is_oriented: bool) -> None:
    check_limit(math.prod(shape), "voxels")
    if len(shape) < 3 or math.prod(shape[3:]) != 1:
        raise InputError(f"it has shape {shape}; a mask is one 3D volume, so export overlapping segments one by one")
    if not is_oriented:
        raise InputError("its header gives no orientation, so the organ could be mirrored; export it again with one")


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    import nibabel

    image: Any = nibabel.load(path)
    _check_header(image.shape, bool(image.header["sform_code"] or image.header["qform_code"]))
    scale = METRES_PER_NIFTI_UNIT[image.header.get_xyzt_units()[0]]
    T_lps_index = np.diag([*np.multiply(LPS_FROM_RAS, scale), 1]) @ image.affine
    return np.asanyarray(image.dataobj).reshape(image.shape[:3]), T_lps_index, {}


def _read_nrrd(path: Path) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """What 3D Slicer saves a segmentation as, with the segments' names."""
    import nrrd

    header = nrrd.read_header(str(path))
    signs = NRRD_SIGNS.get(header.get("space", "").lower())
    _check_header(tuple(header["sizes"].tolist()), signs is not None)
    T_space_index = np.eye(4)
    T_space_index[:3, :3], T_space_index[:3, 3] = (
        np.transpose(header["space directions"]),
        header.get("space origin", 0),
    )
    scale = metres_per(header.get("space units", ["mm"])[0])
    names = {
        int(header[label]): name
        for key, name in header.items()
        if key.endswith("_Name") and (label := key.replace("_Name", "_LabelValue")) in header
    }
    return nrrd.read(str(path))[0], np.diag([*np.multiply(signs or 1, scale), 1]) @ T_space_index, names
