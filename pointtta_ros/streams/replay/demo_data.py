"""Generated recordings with their truth: a drive along a street, and a laparoscope over an organ."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, cKDTree

from pointtta_ros.completion.simulation.scenes import GeneratedScene, SceneFrame
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.io.bag_writer import BagWriter
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.io.messages import Outgoing, header, pose, tf_message, xyz
from pointtta_ros.io.pointcloud2 import cloud_message
from pointtta_ros.registration.simulation import Specimen, procedural_organ
from pointtta_ros.registration.simulation.sequences import SequenceFrame, laparoscope_sequence

START_NS = 1_700_000_000 * 10**9
STORAGE = ".db3"  # every distro plays it without a plugin
TUMOUR_RADIUS_M = 0.012


def scene_messages(frame: SceneFrame, time_ns: int) -> list[Outgoing]:
    """The mount, odometry, `points` in the frame `lidar`, and the true boxes on `truth/boxes`."""
    head, T_odom_base = header("lidar", time_ns), frame.T_world_sensor @ inverse(frame.T_base_sensor)
    detections = [
        {
            "id": str(index),
            "bbox": {"center": pose(T), "size": xyz(box[3:6])},
            "results": [{"hypothesis": {"class_id": thing.kind, "score": 1.0}}],
        }
        for index, (T, box, thing) in enumerate(zip(frame.poses, frame.boxes, frame.things, strict=True))
    ]
    return [
        tf_message("base_link", time_ns, {"lidar": frame.T_base_sensor})._replace(topic="/tf_static"),
        tf_message("odom", time_ns, {"base_link": T_odom_base}),
        cloud_message("points", head, frame.points),
        Outgoing("truth/boxes", "vision_msgs/msg/Detection3DArray", {"header": head, "detections": detections}),
    ]


def theatre_messages(frame: SequenceFrame, time_ns: int) -> list[Outgoing]:
    """Odometry, the TF frame `true_organ`, and `points` in the frame `camera`."""
    return [
        tf_message("odom", time_ns, {"camera": frame.T_world_scan}),
        tf_message("camera", time_ns, {"true_organ": frame.T_scan_model}),
        cloud_message("points", header("camera", time_ns), frame.points),
    ]


def write_scene_bag(path: Path, scene: GeneratedScene, frames: int) -> None:
    _write_bag(path, map(scene.frame, range(frames)), scene_messages)


def write_theatre(folder: Path, frames: int, seed: int = 0, clutter: bool = True) -> list[SequenceFrame]:
    """`organ.ply`, `tumour.ply`, the bag `theatre` with the TF frame `true_organ`, and `landmarks.csv`, in metres."""
    rng = np.random.default_rng(seed)
    vertices, faces = procedural_organ(seed)
    organ = Specimen.from_mesh(vertices, faces, rng)
    inside = organ.interior(200, rng)
    depth_m = cKDTree(organ.points).query(inside)[0]
    centre = inside[np.abs(depth_m - 2 * TUMOUR_RADIUS_M).argmin()]
    ball = unit(rng.normal(size=(300, 3)))
    write_mesh(folder / "organ.ply", vertices, faces)
    write_mesh(folder / "tumour.ply", centre + TUMOUR_RADIUS_M * ball, ConvexHull(ball).simplices)
    views = list(laparoscope_sequence(organ, frames, seed, targets=centre[None], clutter=clutter, events=False))
    _write_bag(folder / "theatre", views, theatre_messages)
    rows = [f"{_time_ns(each)}," + ",".join(f"{x:.6f}" for x in (*centre, *each.targets_scan[0])) for each in views]
    (folder / "landmarks.csv").write_text(
        "\n".join(["stamp_ns,model_x,model_y,model_z,scan_x,scan_y,scan_z", *rows, ""])
    )
    return views


def _time_ns(frame: SceneFrame | SequenceFrame) -> int:
    return START_NS + round(frame.stamp_s * 1e9)


def _write_bag(path: Path, frames: Iterable[Any], messages: Callable[[Any, int], list[Outgoing]]) -> None:
    with BagWriter(path, STORAGE) as bag:
        for frame in frames:
            for message in messages(frame, _time_ns(frame)):
                bag.write(message, _time_ns(frame))
