"""Surfaces of the labels in a NIfTI or NRRD segmentation."""

import itertools
import math
import re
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
NO_MASK = f"it is an image, not a mask of at most {MAX_LABELS} whole-number labels; segment it first"
ROUNDING = 1e-3  # by which a label stored as a float may miss its whole number


@dataclass(frozen=True)
class Mask:
    layers: list[np.ndarray]  # several, where segments overlap
    places: dict[int, tuple[int, int]]  # of each label: its layer, and its value there
    T_lps_index: np.ndarray  # affine, in metres
    counts: dict[int, int]  # voxels of each label but the background
    names: dict[int, str]  # of labels, where the file has them

    def __post_init__(self) -> None:
        if not self.counts:
            raise InputError("the mask is empty")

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

        layer, value = self.places[label]
        inside = self.layers[layer] == value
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
    return _read_nrrd(path) if path.suffix.lower() == ".nrrd" else _read_nifti(path)


def _labels(stored: np.ndarray, slope: float = 1.0, offset: float = 0.0) -> tuple[np.ndarray, dict[int, int]]:
    """The volume as whole numbers, and the voxels of each but 0."""
    is_plain = stored.dtype.kind != "f" and (slope, offset) == (1, 0)
    labels = stored if is_plain else np.empty(stored.shape, np.uint16, order="F")
    # Scaled integers are as near to a label as their step allows.
    tolerance = ROUNDING + (0 if stored.dtype.kind == "f" else min(abs(slope) / 2, 0.3))
    counts: dict[int, int] = {}
    for index, plane in enumerate(stored.T):  # a slice at a time, so that a CT image is refused early
        values = plane if is_plain else plane * slope + offset
        whole = values if is_plain else np.rint(values)
        if not (is_plain or (np.abs(values - whole).max() <= tolerance and whole.max() < 1 << 16)):
            raise InputError(NO_MASK)
        for value, count in zip(*np.unique(whole[whole != 0], return_counts=True), strict=True):
            counts[int(value)] = counts.get(int(value), 0) + int(count)
        if len(counts) > MAX_LABELS or min(counts, default=0) < 0:
            raise InputError(NO_MASK)
        if not is_plain:
            labels.T[index] = whole
    return labels, dict(sorted(counts.items()))


def _check_header(shape: tuple[int, ...], layers: int, is_oriented: bool) -> None:
    check_limit(math.prod(shape) * layers, "voxels")
    if len(shape) < 3 or math.prod(shape[3:]) != 1:
        raise InputError(f"it has shape {shape}; a mask is one 3D volume, or a .seg.nrrd of 3D Slicer")
    if not is_oriented:
        raise InputError("its header gives no orientation, so the organ could be mirrored; export it again with one")


def _read_nifti(path: Path) -> Mask:
    import nibabel

    image: Any = nibabel.load(path)
    header, shape = image.header, image.shape[:3]
    _check_header(image.shape, 1, bool(header["sform_code"] or header["qform_code"]))
    scale = METRES_PER_NIFTI_UNIT[header.get_xyzt_units()[0]]
    if header["sform_code"] and header["qform_code"]:  # programs differ in which of the two they go by
        corners = np.array(list(itertools.product(*((0, side) for side in shape), [1])))
        apart = np.linalg.norm(corners @ (header.get_sform() - header.get_qform()).T, axis=1).max()
        if apart > max(header.get_zooms()[:3]) / 2:
            raise InputError(
                f"its qform and sform are up to {1000 * scale * apart:.3g} mm apart; keep the right one, with "
                "`fslorient -copysform2qform` or `-copyqform2sform`, or with nibabel's set_qform or set_sform"
            )
    data = image.dataobj
    voxels, counts = _labels(np.asanyarray(data.get_unscaled()).reshape(shape), float(data.slope), float(data.inter))
    T_lps_index = np.diag([*np.multiply(LPS_FROM_RAS, scale), 1]) @ image.affine
    return Mask([voxels], {label: (0, label) for label in counts}, T_lps_index, counts, {})


def _read_nrrd(path: Path) -> Mask:
    """What 3D Slicer saves a segmentation as, with the segments' names. Overlapping ones lie in layers."""
    import nrrd

    with path.open("rb") as file:  # given bytes, pynrrd drops all that is not ASCII
        header = nrrd.read_header(line.decode("utf-8", "replace") for line in file)
    sizes, signs = tuple(header["sizes"].tolist()), NRRD_SIGNS.get(header.get("space", "").lower())
    segments = sorted(int(key[7:-5]) for key in header if re.fullmatch(r"Segment\d+_Name", key))
    is_layered = len(sizes) == 4 and bool(segments)
    _check_header(sizes[is_layered:], sizes[0] if is_layered else 1, signs is not None)
    T_space_index = np.eye(4)
    T_space_index[:3, :3] = np.transpose(header["space directions"][is_layered:])
    T_space_index[:3, 3] = header.get("space origin", 0)
    scale = metres_per(header.get("space units", ["mm"])[0])
    stored = nrrd.read(str(path))[0]
    layers, counts = zip(*map(_labels, stored if is_layered else [stored]), strict=True)

    names = {}
    for number in segments:  # before version 4.11, each segment had a layer to itself
        layer, value = header.get(f"Segment{number}_Layer", number), header.get(f"Segment{number}_LabelValue", 1)
        names[int(layer) * is_layered, int(value)] = header[f"Segment{number}_Name"]
    filled = [(layer, value) for layer, each in enumerate(counts) for value in each]
    if is_layered:  # values repeat between layers, so a label is the segment's place in Slicer's list
        places = {label: place for label, place in enumerate(names | dict.fromkeys(filled), 1) if place in filled}
    else:
        places = {value: (layer, value) for layer, value in filled}
    return Mask(
        list(layers),
        places,
        np.diag([*np.multiply(signs or 1, scale), 1]) @ T_space_index,
        {label: counts[layer][value] for label, (layer, value) in places.items()},
        {label: names[place] for label, place in places.items() if place in names},
    )
