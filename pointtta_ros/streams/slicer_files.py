"""A registration as the files that 3D Slicer opens: all in millimetres, in the scan's frame taken as LPS."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointtta_ros.io.files import suffix_of
from pointtta_ros.io.itk_transforms import FIELD_SUFFIXES, TRANSFORM_SUFFIXES, write_displacement_field, write_transform
from pointtta_ros.io.markups import write_markups
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.streams.anatomy import Anatomy, Part

if TYPE_CHECKING:
    from pointtta_ros.streams.registration_frame import RegistrationFrame

SLICER_SUFFIXES = (".mrk.json", *TRANSFORM_SUFFIXES, *FIELD_SUFFIXES)


def slicer_files(anatomy: Anatomy) -> dict[str, Part | None]:
    """The names of a whole export, each mesh's with its part. The number keeps names apart on any file system."""
    meshes = {f"{n}_{part.suffix}.ply": part for n, part in enumerate(anatomy.structures, 1) if len(part.faces)}
    others = ["pose.tfm", "deformation.nrrd", *["targets.mrk.json"] * bool(anatomy.structures)]
    return {"organ.ply": anatomy.organ, **meshes, **dict.fromkeys(others)}


def is_lost(part: Part | None, frame: "RegistrationFrame") -> bool:
    return any(each.part is part for each in frame.lost_targets)


def write_slicer_file(path: Path, frame: "RegistrationFrame", part: Part | None = None) -> None:
    """A part's mesh, or else what the name's ending says."""
    if part:
        write_mesh(path, 1000 * frame.in_metres(part.vertices), part.faces, "SPACE=LPS")
    elif suffix_of(path, TRANSFORM_SUFFIXES):
        write_transform(path, frame.fit.T_rigid)
    elif suffix_of(path, FIELD_SUFFIXES):
        write_displacement_field(path, frame.in_metres, frame.anatomy.organ.vertices)
    else:
        targets = frame.targets
        points = np.array([each.position / frame.fit.scale * (np.nan if each.lost else 1) for each in targets])
        notes = [f"{'lost, ' * each.lost}expected error {1000 * each.expected_error_m:.1f} mm" for each in targets]
        write_markups(path, [each.part.name for each in targets], points, notes)
