"""Completes the hidden side of every object in a cloud file, a folder of them, or a bag."""

import argparse
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointtta_ros.cli.replaying import add_input_and_output, run_job
from pointtta_ros.cli.targets import check_targets
from pointtta_ros.errors import InputError
from pointtta_ros.io.clouds import WRITABLE_CLOUD_SUFFIXES, write_cloud
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.settings import add_flags, from_flags
from pointtta_ros.streams.replay.box_files import BoxFile
from pointtta_ros.streams.replay.outputs import Job
from pointtta_ros.streams.replay.settings import CompletionReplaySettings
from pointtta_ros.streams.views import View, completion_view

if TYPE_CHECKING:
    from pointtta_ros.streams.completion_frame import CompletionFrame

SOLID_SUFFIXES = (".stl", ".obj")


class CompletionJob(Job):
    name = "completion"
    shape_suffixes = (*WRITABLE_CLOUD_SUFFIXES, *SOLID_SUFFIXES)

    def write_shape(self, path: Path, frame: "CompletionFrame", metres_per_unit: float, comment: str) -> None:
        if path.suffix.lower() not in SOLID_SUFFIXES:
            points, columns = frame.columns()
            write_cloud(path, points / metres_per_unit, columns, comment)
            return
        vertices, faces = np.empty((0, 3)), np.empty((0, 3), int)
        for mesh in filter(None, (each.mesh for each in frame.objects)):
            vertices, faces = np.vstack([vertices, mesh.vertices]), np.vstack([faces, mesh.faces + len(vertices)])
        write_mesh(path, vertices / metres_per_unit, faces)

    def record(self, frame: "CompletionFrame") -> dict[str, Any]:
        objects = [
            {
                "id": each.id,
                "category": each.category,
                "label": each.label,
                "box": each.box,
                "T_scan_object": each.T_scan_object,
                "score": each.score,
                "covariance": each.covariance,
                "velocity_m_s": each.velocity_m_s,
                "velocity_sigma_m_s": each.velocity_sigma_m_s,
                "measured_points": len(each.scan_rows),
            }
            for each in frame.objects
        ]
        return {"frame_id": frame.cloud.frame_id, "objects": objects} | {
            "unexplained_points": len(frame.summary.unexplained_rows),
            "warning": frame.summary.warning,
        }

    def advice(self, frame: "CompletionFrame", units: str) -> str:
        if frame.objects:
            return ""
        return (
            f"found no object in a cloud {np.ptp(frame.cloud.points, axis=0).max():.3g} m across; "
            f"if it is not in {units}, set --cloud-units; if it is one object, add --object"
        )

    def view(self, title: str, frame: "CompletionFrame") -> View:
        return completion_view(title, frame)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_and_output(
        parser, "The points: .ply, .pcd, .csv, .xyz, .npy or .bin. Closed meshes: .stl or .obj. The boxes: .json."
    )
    parser.add_argument(
        "--boxes", default="", metavar="CSV", help="Complete these boxes: x y z length width height yaw, and a class."
    )
    parser.add_argument(
        "--save-weights", type=Path, metavar="FILE", help="Keep what --continual learned, for --weights."
    )
    add_flags(parser, CompletionReplaySettings)


def run(args: argparse.Namespace) -> int:
    settings = from_flags(CompletionReplaySettings, args, "completion")
    if any(path.suffix.lower() in SOLID_SUFFIXES for path in args.output):
        settings = settings.replace(mesh=True)
    if args.save_weights:
        if not settings.continual:
            raise InputError("--save-weights needs --continual")
        check_targets([args.save_weights], [args.input], args.overwrite)

    if args.boxes:
        if settings.object or settings.label_field or settings.mask or settings.detections_topic:
            raise InputError("--boxes cannot be used with --object, --label-field, --mask or --detections-topic")
        settings = settings.replace(use_detections="always", use_mask="never")
    boxes = BoxFile(args.boxes, settings.cloud_units) if args.boxes else None

    @functools.cache
    def make_stream() -> Any:
        from pointtta_ros.streams.completion import CompletionStream

        return CompletionStream(settings)

    other_inputs = [settings.weights, settings.scene_weights, args.boxes]
    code = run_job(
        args, CompletionJob(), settings, make_stream, _describe, other_inputs, boxes.with_detections if boxes else None
    )
    if boxes and not boxes.matched:
        raise InputError(f"no row of {args.boxes} has the stamp, file name or frame number of any cloud")
    if args.save_weights:
        make_stream().completer.save(args.save_weights)
        print(f"wrote {args.save_weights}")
    return code


def _describe(frame: "CompletionFrame") -> str:
    count, inferred = len(frame.objects), sum(int(each.inferred.sum()) for each in frame.objects)
    left = len(frame.summary.unexplained_rows)
    return f"{count} object{'s' * (count != 1)}, {inferred:,} inferred points" + f", {left:,} unexplained" * bool(left)
