"""Timing a node from publish to answer, over DDS and between two processes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.nodes.driver import Driver
from pointtta_ros.io.messages import header, stamp_ns
from pointtta_ros.io.pointcloud2 import POINT_CLOUD, cloud_message
from pointtta_ros.nodes.conversion import build
from pointtta_ros.nodes.dds import use_large_cloud_profile
from pointtta_ros.streams.completion_frame import OUTPUTS as COMPLETION_OUTPUTS
from pointtta_ros.streams.registration_frame import OUTPUTS as REGISTRATION_OUTPUTS

OUTPUTS = {"completion": COMPLETION_OUTPUTS, "registration": REGISTRATION_OUTPUTS}
ANSWERS = {"completion": "completed", "registration": "pose"}
PERIOD_NS = 100_000_000


@dataclass
class NodeTimes:
    ready_s: float  # from starting the process
    memory_mb: float = 0.0
    answer_s: list[float] = field(default_factory=list)  # of each answered cloud: from publish to its answer
    call_s: list[float] = field(default_factory=list)  # of that, the Python call inside the node

    @property
    def overhead_s(self) -> np.ndarray:
        return np.subtract(self.answer_s, self.call_s)


def time_node(job: str, clouds: Sequence[np.ndarray], untimed: int = 0, **parameters: Any) -> NodeTimes:
    """Sends the clouds as a 10 Hz stream would be stamped, each once the one before is done.

    The first `untimed` are left out, and so is a cloud that is refused, which has no answer.
    """
    topic = ANSWERS[job]
    use_large_cloud_profile()  # as a driver should
    with Driver(job, parameters | {"report_every_frame": True}) as driver:
        driver.listen(topic, OUTPUTS[job][topic])
        driver.wait_until_active()
        times = NodeTimes(time.monotonic() - driver.started_s)
        driver.connect("points", POINT_CLOUD)
        for count, points in enumerate(clouds, start=1):
            message = build(*cloud_message("points", header("sensor", count * PERIOD_NS), points)[1:])
            start_s = time.monotonic()
            driver.publishers["points"].publish(message)
            status = driver.wait_until_done(count)
            if count > untimed and status["state"] in ("completing", "tracking"):
                heard = driver.wait_for_stamp(topic, stamp_ns(message.header))
                times.answer_s.append(heard.steady_s - start_s)
                times.call_s.append(float(status["process_ms"]) / 1e3)
            times.memory_mb = max(times.memory_mb, driver.memory_mb)
    return times
