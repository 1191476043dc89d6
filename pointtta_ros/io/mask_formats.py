"""Reading segmentations: NIfTI, NRRD, MetaImage and DICOM SEG."""

import itertools
import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.files import check_limit, suffix_of
from pointtta_ros.io.masks import Mask
from pointtta_ros.io.units import LPS_FROM_RAS, metres_per

MASK_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha", ".mhd", ".dcm")
MAX_LABELS = 255
METRES_PER_NIFTI_UNIT = {"meter": 1.0, "mm": 1e-3, "micron": 1e-6, "unknown": 1e-3}
NRRD_SIGNS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1.0, 1.0, 1.0)),
    **dict.fromkeys(("right-anterior-superior", "ras"), LPS_FROM_RAS),
    **dict.fromkeys(("left-anterior-superior", "las"), (1.0, -1.0, 1.0)),
}
NO_MASK = f"it is an image, not a mask of at most {MAX_LABELS} whole-number labels; segment it first"
ROUNDING = 1e-3  # by which a label stored as a float may miss its whole number
METRES_FROM_MM = np.diag([1e-3, 1e-3, 1e-3, 1])


def read_mask(path: Path) -> Mask:
    readers = {".nrrd": _read_nrrd, ".mha": _read_metaimage, ".mhd": _read_metaimage, ".dcm": _read_dicom}
    return readers.get(suffix_of(path, MASK_SUFFIXES), _read_nifti)(path)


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
    return Mask([voxels], {label: (0, label) for label in counts}, T_lps_index, counts, _label_table(header))


def _label_table(header: Any) -> dict[int, str]:
    """The names that TotalSegmentator and Caret put in an extension of the header."""
    tables = [each.get_content() for each in header.extensions if each.get_code() in (0, 30)]
    roots = [ElementTree.fromstring(each.strip(b"\0 \n")) for each in tables if b"<LabelTable" in each]
    return {int(label.attrib["Key"]): (label.text or "").strip() for root in roots for label in root.iter("Label")}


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


def _read_metaimage(path: Path) -> Mask:
    import SimpleITK as sitk

    reader: Any = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    _check_header((*reader.GetSize(), reader.GetNumberOfComponents()), 1, True)
    T_lps_index = np.eye(4)
    T_lps_index[:3, :3] = np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()
    T_lps_index[:3, 3] = reader.GetOrigin()
    voxels, counts = _labels(sitk.GetArrayFromImage(reader.Execute()).T)
    return Mask([voxels], {label: (0, label) for label in counts}, METRES_FROM_MM @ T_lps_index, counts, {})


def _read_dicom(path: Path) -> Mask:
    import highdicom
    import pydicom

    if (modality := pydicom.dcmread(path, stop_before_pixels=True).get("Modality")) != "SEG":
        raise InputError(f"it is DICOM {modality}, not a segmentation; export one as DICOM SEG")
    segmentation = highdicom.seg.segread(path)
    numbers = [int(number) for number in segmentation.segment_numbers]
    if (geometry := segmentation.get_volume_geometry()) is None:
        raise InputError("its slices are not evenly spaced; resample it, or save it as NRRD")
    _check_header(geometry.spatial_shape, len(numbers), True)
    layers = [segmentation.get_volume(segment_numbers=[number]).array[..., 0] >= 0.5 for number in numbers]
    counts = {number: count for number, layer in zip(numbers, layers, strict=True) if (count := int(layer.sum()))}
    names = {number: str(segmentation.get_segment_description(number).segment_label) for number in counts}
    places = {number: (numbers.index(number), 1) for number in counts}
    return Mask(layers, places, METRES_FROM_MM @ geometry.affine, counts, names)
