"""A stand-in sensor that plays generated data for ever."""

import itertools
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from scipy import ndimage

from pointtta_ros.completion.simulation.scenes import street
from pointtta_ros.io.messages import Outgoing, header
from pointtta_ros.nodes import parameters
from pointtta_ros.nodes.conversion import build, message_class
from pointtta_ros.nodes.inputs import STATIC_TF_QOS
from pointtta_ros.nodes.main import demo_node
from pointtta_ros.settings import Settings, setting
from pointtta_ros.streams.replay.demo_data import scene_messages, theatre_messages, write_theatre

WIDTH, HEIGHT = 640, 480
K = np.array([[510.0, 0, WIDTH / 2], [0, 510.0, HEIGHT / 2], [0, 0, 1]])


@dataclass(frozen=True)
class DemoSettings(Settings):
    job: str = setting("completion", "A street, or a laparoscope.", choices=("completion", "registration"))
    folder: str = setting("", "An empty folder for organ.ply and tumour.ply; empty for a temporary one.")
    rate_hz: float = setting(10.0, "Clouds a second.", unit="Hz", low=0.1, high=100)


class DemoNode(Node):
    def __init__(self) -> None:
        super().__init__("demo")
        self.settings = parameters.declare(self, DemoSettings)
        self._scratch, self._outputs = tempfile.TemporaryDirectory(prefix="pointtta_demo_"), dict[str, Any]()

    def start(self) -> bool:
        folder = Path(self.settings.folder or self._scratch.name)
        is_street = self.settings.job == "completion"
        frames = (
            list(map(street(points=60_000, moving=0).frame, range(30))) if is_street else write_theatre(folder, 100)
        )
        played = itertools.cycle([*frames, *reversed(frames)])  # so that the sensor never leaps
        self.create_timer(1 / self.settings.rate_hz, lambda: self._play(next(played), is_street))
        self.get_logger().info(f"playing generated data from {folder}")
        return True

    def _play(self, frame: Any, is_street: bool) -> None:
        time_ns = self.get_clock().now().nanoseconds
        images = [] if is_street else _camera(frame.points, header("camera", time_ns))
        for topic, msgtype, fields in [*images, *(scene_messages if is_street else theatre_messages)(frame, time_ns)]:
            if topic not in self._outputs:
                qos = STATIC_TF_QOS if topic == "/tf_static" else 5
                self._outputs[topic] = self.create_publisher(message_class(msgtype), topic, qos)
            self._outputs[topic].publish(build(msgtype, fields))


def _camera(points: np.ndarray, head: dict[str, Any]) -> list[Outgoing]:
    """The points as a picture, lit from the lens."""
    u, v = np.clip((points / points[:, 2:]) @ K[:2].T / 4, 0, (WIDTH // 4 - 1, HEIGHT // 4 - 1)).astype(int).T
    light = np.zeros((HEIGHT // 4, WIDTH // 4))
    light[v, u] = np.minimum(0.8 * np.median(points[:, 2]) / points[:, 2], 1) ** 2
    light = ndimage.gaussian_filter(ndimage.grey_dilation(light, 5), 1)
    pixels = (light[..., None] * (230, 110, 100)).astype(np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    size = {"header": head, "width": WIDTH, "height": HEIGHT}
    return [
        Outgoing("camera_info", "sensor_msgs/msg/CameraInfo", size | {"k": K.ravel()}),
        Outgoing(
            "image", "sensor_msgs/msg/Image", size | {"encoding": "rgb8", "step": 3 * WIDTH, "data": pixels.ravel()}
        ),
    ]


if __name__ == "__main__":
    sys.exit(demo_node())
