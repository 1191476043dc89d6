"""Depth and mask topics through a running completion node: its scores on real frames, and its rate on a moving view."""

import argparse
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.nodes.driver import Driver
from benchmarks.studies.depth_frames import DepthFrame, read_frames, surface_scores
from pointtta_ros.completion.simulation.scenes import table_top
from pointtta_ros.io.images import CAMERA_INFO, IMAGE, image_fields
from pointtta_ros.io.messages import Outgoing, header, stamp_ns
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, decode
from pointtta_ros.nodes.dds import use_large_cloud_profile
from pointtta_ros.nodes.planning_scene import HAS_MOVEIT
from pointtta_ros.streams.collision_objects import COLLISION_OBJECT

PIXELS, OBJECTS, VIEWS = 640 * 480, 10, 15


def messages(frame: DepthFrame, time_ns: int) -> list[Outgoing]:
    head, (height, width) = {"header": header("camera", time_ns)}, frame.mask.shape
    return [
        Outgoing(
            "camera_info", CAMERA_INFO, head | {"width": width, "height": height, "k": frame.K.ravel().astype(float)}
        ),
        Outgoing("depth", IMAGE, head | image_fields(frame.depth_mm.astype(np.uint16))),
        Outgoing("mask", IMAGE, head | image_fields(frame.mask.astype(np.uint8))),
    ]


def connect(driver: Driver) -> None:
    driver.wait_until_active()
    for topic, msgtype in (("camera_info", CAMERA_INFO), ("depth", IMAGE), ("mask", IMAGE)):
        driver.connect(topic, msgtype)


def scores(data: Path, on_demand: bool) -> None:
    """Each frame is shown at 10 Hz: until the service answers, or for five seconds."""
    rows, time_ns = defaultdict(list), 0
    with Driver("completion", {"on_demand": on_demand}) as driver:
        driver.listen("completed", POINT_CLOUD)
        connect(driver)
        for frame in read_frames(data):
            time_ns += 10**10
            wait = threading.Thread(target=driver.trigger, args=["complete"]) if on_demand else threading.Timer(5, int)
            wait.start()
            while wait.is_alive():
                for outgoing in messages(frame, time_ns := time_ns + 10**8):
                    driver.publish(outgoing)
                time.sleep(0.1)
            time.sleep(0.5)
            done = decode(driver.heard["completed"][-1].message, ["label"])
            for label, truth in enumerate(frame.surfaces, 1):
                rows[frame.kind].append([*surface_scores(done.points[done.fields["label"] == label], truth).values()])
    for kind, each in rows.items():
        print("{}: {} objects, {:.2f} mm, F-score {:.3f}".format(kind, len(each), *np.mean(each, axis=0)))


def rate(rate_hz: float, seconds: float) -> None:
    """A camera sways at 0.3 rad/s about a generated table, with a listener on each output that an arm needs."""
    scene = table_top(objects=OBJECTS, points=PIXELS, turn_rad_s=3 / rate_hz)
    views = [
        DepthFrame("", depth, K, mask, []) for depth, mask, K in (scene.frame(i).images(PIXELS) for i in range(VIEWS))
    ]
    views, sent_s, waits_s = views + views[-2:0:-1], dict[int, float](), list[float]()

    def on_answer(message: Any) -> None:
        waits_s.append(time.monotonic() - sent_s[stamp_ns(message.header)])

    with Driver("completion", {}) as driver:
        driver.listen("completed", POINT_CLOUD, on_answer)
        driver.listen("unexplained", POINT_CLOUD)
        if HAS_MOVEIT:
            driver.listen("collision_object", COLLISION_OBJECT)
        connect(driver)
        start_s, count = time.monotonic(), round(seconds * rate_hz)
        for index in range(count):
            time.sleep(max(0.0, start_s + index / rate_hz - time.monotonic()))
            sent_s[time_ns := round((index + 1) * 1e9 / rate_hz)] = time.monotonic()
            for outgoing in messages(views[index % len(views)], time_ns):
                driver.publish(outgoing)
        time.sleep(1)
        print(f"{len(waits_s)} of {count} frames answered: {len(waits_s) / seconds:.1f} Hz, {driver.memory_mb:.0f} MB")
        print("publish to answer: p50 {:.0f} ms, p99 {:.0f} ms".format(*1000 * np.percentile(waits_s, [50, 99])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="Frames to score, as for `tables`. Without: the rate.")
    parser.add_argument("--on-demand", action="store_true")
    parser.add_argument("--rate-hz", type=float, default=15.0)
    parser.add_argument("--seconds", type=float, default=20.0)
    args = parser.parse_args()
    use_large_cloud_profile()
    scores(args.data, args.on_demand) if args.data else rate(args.rate_hz, args.seconds)
