"""Short recordings held in memory, to be played to a node under any stamps: for soak runs and timing."""

import contextlib
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointtta_ros.io.bag_reader import Bag, storage_files
from pointtta_ros.io.clouds import read_cloud
from pointtta_ros.io.messages import Outgoing, frame_id, header, stamp_ns, tf_message
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, encode
from pointtta_ros.io.tf_tree import MissingTransform, TfTree

MAX_CLOUDS = 200
_LAYOUT = ("height", "width", "point_step", "row_step", "is_bigendian", "is_dense")


@dataclass(frozen=True)
class RecordedCloud:
    frame: str
    time_ns: int
    cloud: dict[str, Any]  # a PointCloud2 as recorded, without its header
    edges: dict[tuple[str, str, str], np.ndarray]  # (topic, parent, child): T, from the cloud's frame up to the root

    def messages(self, time_ns: int) -> list[Outgoing]:
        """Its TF, then the cloud."""
        edges = [
            tf_message(parent, time_ns, {child: T})._replace(topic=topic)
            for (topic, parent, child), T in self.edges.items()
        ]
        return [*edges, Outgoing("points", POINT_CLOUD, {"header": header(self.frame, time_ns), **self.cloud})]


def read_recording(path: Path, topic: str = "") -> tuple[list[RecordedCloud], TfTree]:
    """The first clouds of a bag, and its TF. A cloud file is one shot."""
    tf = TfTree(keep_s=np.inf)
    if not storage_files(path):
        return [RecordedCloud("camera", 0, encode(read_cloud(path).points), {})], tf
    with Bag(path) as bag:
        topic, clouds = bag.find(topic, [POINT_CLOUD], "--topic"), list[Any]()
        for record in bag.records([topic, *bag.of_type("tf2_msgs/msg/TFMessage")]):
            if record.topic != topic:
                tf.add_message(bag.message(record), static=record.topic.endswith("tf_static"))
            elif len(clouds) == MAX_CLOUDS:
                break
            else:
                clouds.append(bag.message(record))
    return [_recorded(message, tf) for message in clouds], tf


def generate_recording(job: str, folder: Path) -> tuple[list[RecordedCloud], TfTree]:
    """For registration it leaves organ.ply and tumour.ply in `folder`, and the TF has the frame true_organ."""
    from pointtta_ros.completion.simulation.scenes import street
    from pointtta_ros.streams.replay.demo_data import write_scene_bag, write_theatre

    if job == "completion":
        write_scene_bag(folder / "street", street(points=60_000, moving=0), frames=30)
    else:
        write_theatre(folder, frames=100)
    return read_recording(folder / ("street" if job == "completion" else "theatre"))


def to_and_fro(recording: list[RecordedCloud], index: int) -> RecordedCloud:
    """Forwards, then backwards, so that the sensor never leaps."""
    place = index % (2 * len(recording))
    return recording[min(place, 2 * len(recording) - 1 - place)]


def _recorded(message: Any, tf: TfTree) -> RecordedCloud:
    frame, time_ns = frame_id(message.header), stamp_ns(message.header)
    fields = [
        {name: getattr(each, name) for name in ("name", "offset", "datatype", "count")} for each in message.fields
    ]
    cloud = {name: getattr(message, name) for name in _LAYOUT} | {"fields": fields, "data": message.data}
    lineage, edges = tf.lineage(frame), {}
    for child, parent in itertools.pairwise(lineage):
        with contextlib.suppress(MissingTransform):  # a bag's first clouds may come before its first odometry
            edges["/tf_static" if tf.is_static(child) else "/tf", parent, child] = tf.lookup(parent, child, time_ns)
    return RecordedCloud(frame, time_ns, cloud, edges)
