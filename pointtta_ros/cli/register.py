"""Registers an organ's mesh to the surface in a cloud file, a folder of them, or a bag."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from transforms3d.quaternions import mat2quat

from pointtta_ros.cli.replaying import add_input_and_output, run_job
from pointtta_ros.errors import InputError
from pointtta_ros.io.clouds import WRITABLE_CLOUD_SUFFIXES, write_cloud
from pointtta_ros.io.files import suffix_of
from pointtta_ros.io.meshes import WRITABLE_MESH_SUFFIXES, write_mesh
from pointtta_ros.io.units import METRES_PER, organ_units
from pointtta_ros.settings import add_flags, from_flags
from pointtta_ros.streams.anatomy import Part
from pointtta_ros.streams.replay.outputs import Job
from pointtta_ros.streams.replay.settings import RegistrationReplaySettings
from pointtta_ros.streams.slicer_files import SLICER_SUFFIXES, is_lost, slicer_files, write_slicer_file
from pointtta_ros.streams.views import View, registration_view

if TYPE_CHECKING:
    from pointtta_ros.streams.registration_frame import RegistrationFrame


class RegistrationJob(Job):
    name = "registration"
    shape_suffixes = tuple(dict.fromkeys([*WRITABLE_MESH_SUFFIXES, *WRITABLE_CLOUD_SUFFIXES, *SLICER_SUFFIXES]))
    csv_columns = ("x_m", "y_m", "z_m", "qw", "qx", "qy", "qz", "scale", "expected_error_m")

    def write_shape(self, path: Path, frame: "RegistrationFrame", metres_per_unit: float, comment: str) -> None:
        organ = frame.anatomy.organ
        vertices = frame.apply(organ.vertices) / metres_per_unit
        if suffix_of(path, SLICER_SUFFIXES):
            write_slicer_file(path, frame)
        elif path.suffix.lower() in WRITABLE_MESH_SUFFIXES:
            write_mesh(path, vertices, organ.faces, comment)
        else:
            write_cloud(path, vertices, {"expected_error": frame.uncertainty_m(organ.vertices) / metres_per_unit})

    def record(self, frame: "RegistrationFrame") -> dict[str, Any]:
        fit = frame.fit
        record = {"frame_id": frame.cloud.frame_id, "accepted": fit.accepted}
        if not fit.accepted:  # under another name, so that no script takes it for a pose
            return record | {"best_guess_T_scan_model": fit.T_scan_model}
        return record | {
            "T_scan_model": fit.T_scan_model,
            "scale": fit.scale,
            "depth_factor": fit.depth_factor,
            "depth_shift_per_m": fit.depth_shift_per_m,
            "expected_error_m": fit.expected_error_m,
            "covariance": fit.covariance,
            "elastic_expected_error_m": frame.deformation and frame.deformation.expected_error_m,
            "targets": [
                {"name": each.part.name, "position_m": each.position, "expected_error_m": each.expected_error_m}
                for each in frame.held_targets
            ],
            "lost_targets": [
                {"name": each.part.name, "expected_error_m": each.expected_error_m} for each in frame.lost_targets
            ],
        }

    def csv_row(self, frame: "RegistrationFrame") -> dict[str, Any]:
        fit, T = frame.fit, frame.fit.T_rigid
        return dict(
            zip(self.csv_columns, [*T[:3, 3], *mat2quat(T[:3, :3]), fit.scale, fit.expected_error_m], strict=True)
        )

    def advice(self, frame: "RegistrationFrame", units: str) -> str:
        if frame.fit.accepted or not len(points := frame.cloud.points):
            return ""
        extent_m = float(np.ptp(np.quantile(points, [0.02, 0.98], axis=0), axis=0).max())
        better = organ_units(extent_m / METRES_PER[units])
        if better in (None, units) or 0.1 < extent_m / np.ptp(frame.anatomy.organ.vertices, axis=0).max() < 20:
            return ""
        return f"read in {units} the scan is {extent_m:.3g} m across; add --cloud-units {better}"

    def view(self, title: str, frame: "RegistrationFrame") -> View:
        return registration_view(title, frame)


class SlicerMeshJob(RegistrationJob):
    def __init__(self, part: Part) -> None:
        self._part = part

    def has_shape(self, frame: "RegistrationFrame") -> bool:
        return not is_lost(self._part, frame)

    def write_shape(self, path: Path, frame: "RegistrationFrame", metres_per_unit: float, comment: str) -> None:
        write_slicer_file(path, frame, self._part)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mesh", metavar="MESH", help="The organ: STL, OBJ, PLY, VTK, VTP, GLB, or a mask.")
    add_input_and_output(
        parser,
        "Poses and targets: .json. Poses: .csv. The organ in place: .ply, .stl or .obj, or as a cloud. "
        "For 3D Slicer and ITK, targets: .mrk.json; the pose: .tfm; the displacement field: .nrrd, .mha or .nii.gz.",
        required=False,
    )
    parser.add_argument("--slicer", type=Path, metavar="FOLDER", help="Write those three here, and each deformed mesh.")
    add_flags(parser, RegistrationReplaySettings, skip=("mesh",))


def run(args: argparse.Namespace) -> int:
    settings = from_flags(RegistrationReplaySettings, args, "registration")

    if not (args.output or args.slicer):
        raise InputError("name an output with -o, or a folder with --slicer")
    if not settings.structures and any(suffix_of(path, [".mrk.json"]) for path in args.output):
        raise InputError("markups hold the targets, so give some with --structures")

    def make_stream() -> Any:
        from pointtta_ros.streams.registration import RegistrationStream

        return RegistrationStream(settings)

    def for_slicer(stream: Any) -> dict[Path, Job]:
        files = slicer_files(stream.anatomy) if args.slicer else {}
        return {args.slicer / name: SlicerMeshJob(part) if part else RegistrationJob() for name, part in files.items()}

    own = [settings.mesh, *settings.structures, settings.model_landmarks, *settings.model_curves]
    return run_job(
        args, RegistrationJob(), settings, make_stream, _describe, own + settings.guidance_files, None, for_slicer
    )


def _describe(frame: "RegistrationFrame") -> str:
    fit = frame.fit
    lines = [f"accepted, expected error {fit.expected_error_m * 1000:.1f} mm; T_scan_model in metres:"]
    lines += ["  " + " ".join(f"{value:10.6f}" for value in row) for row in fit.T_scan_model]
    lines += [
        f"  {each.part.name}: at {np.round(each.position, 4).tolist()} m, "
        f"expected error {each.expected_error_m * 1000:.1f} mm"
        for each in frame.held_targets
    ]
    return "\n".join(lines + [f"  {frame.lost_note}"] * bool(frame.lost_note))
