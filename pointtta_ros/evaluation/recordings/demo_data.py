"""Generated recordings with their truth: a drive along a street, and a laparoscope over an organ."""

from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

from pointtta_ros.completion.simulation.scenes import GeneratedScene
from pointtta_ros.evaluation.metrics import distances
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.io.bag_writer import BagWriter
from pointtta_ros.io.meshes import write_mesh
from pointtta_ros.io.messages import Outgoing, header, pose, tf_message, xyz
from pointtta_ros.io.pointcloud2 import cloud_message
from pointtta_ros.registration.simulation import Specimen, procedural_organ
from pointtta_ros.registration.simulation.sequences import laparoscope_sequence

START_NS = 1_700_000_000 * 10**9
STORAGE = ".db3"  # every distro plays it without a plugin
TUMOUR_RADIUS_M = 0.012


def write_scene_bag(path: Path, scene: GeneratedScene, frames: int) -> None:
    """`/points` in the frame `lidar`, odometry, and the true boxes on `/truth/boxes`."""
    with BagWriter(path, STORAGE) as bag:
        mount = tf_message("base_link", START_NS, {"lidar": scene.T_base_sensor})
        bag.write(mount._replace(topic="/tf_static"), START_NS)
        for frame in map(scene.frame, range(frames)):
            time_ns = START_NS + round(frame.stamp_s * 1e9)
            head, T_odom_base = header("lidar", time_ns), frame.T_world_sensor @ inverse(frame.T_base_sensor)
            detections = [
                {
                    "id": str(index),
                    "bbox": {"center": pose(T), "size": xyz(box[3:6])},
                    "results": [{"hypothesis": {"class_id": thing.kind, "score": 1.0}}],
                }
                for index, (T, box, thing) in enumerate(zip(frame.poses, frame.boxes, frame.things, strict=True))
            ]
            boxes = {"header": head, "detections": detections}
            bag.write(tf_message("odom", time_ns, {"base_link": T_odom_base}), time_ns)
            bag.write(cloud_message("/points", head, frame.points), time_ns)
            bag.write(Outgoing("/truth/boxes", "vision_msgs/msg/Detection3DArray", boxes), time_ns)


def write_theatre(folder: Path, frames: int, seed: int = 0, clutter: bool = True) -> None:
    """`organ.ply`, `tumour.ply`, the bag `theatre` with the TF frame `true_organ`, and `landmarks.csv`, in metres."""
    rng = np.random.default_rng(seed)
    vertices, faces = procedural_organ(seed)
    organ = Specimen.from_mesh(vertices, faces, rng)
    inside = organ.interior(200, rng)
    depth_m = distances(inside, organ.points)
    centre = inside[np.abs(depth_m - 2 * TUMOUR_RADIUS_M).argmin()]
    ball = unit(rng.normal(size=(300, 3)))
    write_mesh(folder / "organ.ply", vertices, faces)
    write_mesh(folder / "tumour.ply", centre + TUMOUR_RADIUS_M * ball, ConvexHull(ball).simplices)
    lines = ["stamp_ns,model_x,model_y,model_z,scan_x,scan_y,scan_z"]
    with BagWriter(folder / "theatre", STORAGE) as bag:
        for frame in laparoscope_sequence(organ, frames, seed, targets=centre[None], clutter=clutter, events=False):
            time_ns = START_NS + round(frame.stamp_s * 1e9)
            bag.write(tf_message("odom", time_ns, {"camera": frame.T_world_scan}), time_ns)
            bag.write(tf_message("camera", time_ns, {"true_organ": frame.T_scan_model}), time_ns)
            bag.write(cloud_message("/points", header("camera", time_ns), frame.points), time_ns)
            lines.append(",".join([str(time_ns), *(f"{value:.6f}" for value in (*centre, *frame.targets_scan[0]))]))
    (folder / "landmarks.csv").write_text("\n".join(lines) + "\n")
