"""A configured node's path from a cloud to its answer: take, process, publish, report."""

import dataclasses
import time
import traceback
from typing import TYPE_CHECKING, Any, Protocol

from rclpy.node import Node

from pointtta_ros.allocator import return_freed_memory
from pointtta_ros.errors import InputError
from pointtta_ros.nodes.conversion import build, message_class
from pointtta_ros.nodes.health import ERROR, OK, WARN, Health, Status
from pointtta_ros.nodes.inputs import output_qos
from pointtta_ros.streams.synchroniser import Arrival, Synchroniser

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream

POLL_S = 0.003  # while a cloud waits for TF or detections
DEEP_QUEUES = {"/tf": 100, "object_odometry": 1024}  # many messages a frame, so none is latched
TRIM_EVERY_S = 15.0  # clouds of changing sizes leave holes in the heap


class Job(Protocol):
    def begin(self) -> float | None:
        """Before a frame; gives its budget."""

    def publish_more(self, frame: Any) -> None:
        """After the stream's own outputs."""

    def describe(self, frame: Any, took_s: float) -> Status: ...

    def end(self, status: Status) -> None:
        """After each cloud, also one that was skipped."""


class FrameLoop:
    def __init__(
        self,
        node: Node,
        health: Health,
        stream: "Stream",
        job: Job,
        latched: bool,
    ) -> None:
        self._node, self._health, self.stream, self._job, self._latched = node, health, stream, job, latched
        self.synchroniser = Synchroniser(stream, time.monotonic_ns, live=True)
        usual = output_qos(1 if latched else 5, latched)
        self.publishers = {
            topic: node.create_publisher(message_class(msgtype), topic, DEEP_QUEUES.get(topic, usual))
            for topic, msgtype in {**stream.outputs, "/tf": "tf2_msgs/msg/TFMessage"}.items()
        }
        self._trimmed_s = time.monotonic()
        # Counts go on from an earlier configuration's.
        self._rejected = health.counters.get("bad_frames", 0)
        self.synchroniser.dropped = health.counters["skipped_frames"] - self._rejected

    def step(self) -> bool:
        """Answers one cloud, if one is ready. Returns whether more are waiting."""
        health = self._health
        try:
            if (arrival := self.synchroniser.take()) is None:
                time.sleep(POLL_S * bool(len(self.synchroniser)))
                return len(self.synchroniser) > 0
            status = self._answer(arrival)
        except InputError as error:
            self._rejected += 1
            status = Status(WARN, "skipped", str(error))
        except Exception as error:  # one frame's fault must not end the node
            self._rejected += 1
            self._node.get_logger().error(traceback.format_exc(), throttle_duration_sec=10.0)
            status = Status(ERROR, "failed", repr(error))
            self.synchroniser.clear()
            self.stream.reset()
        health.counters = health.counters | {
            "processed_frames": health.processed.count,
            "skipped_frames": self.synchroniser.dropped + self._rejected,
            "bad_frames": self._rejected,
            "time_jumps": self.synchroniser.time_jumps,
        }
        health.set(status, self.stream.settings.report_every_frame)
        self._job.end(status)
        if time.monotonic() - self._trimmed_s > TRIM_EVERY_S:
            self._trimmed_s = time.monotonic()
            return_freed_memory()
        return len(self.synchroniser) > 0

    def _answer(self, arrival: Arrival) -> Status:
        start_s = time.monotonic()
        inputs = self.synchroniser.inputs(arrival)
        decoded_s = time.monotonic()
        frame = dataclasses.replace(self.stream.process(inputs, self._job.begin()), lasting=self._latched)
        processed_s = time.monotonic()
        wanted = {topic for topic, publisher in self.publishers.items() if publisher.get_subscription_count()}
        for outgoing in frame.messages(None if self._latched else wanted):
            self.publishers[outgoing.topic].publish(build(outgoing.msgtype, outgoing.fields))
        self._job.publish_more(frame)
        self._health.processed.tick()
        self._health.counters = self._health.counters | {
            "latency_ms": (time.monotonic_ns() - arrival.time_ns) / 1e6,
            "process_ms": 1e3 * (processed_s - decoded_s),
            "data_age_ms": (self._node.get_clock().now().nanoseconds - arrival.stamp_ns) / 1e6,
        }
        status = self._job.describe(frame, time.monotonic() - start_s)
        if status.level == OK and frame.warnings:
            return dataclasses.replace(status, level=WARN, reason="; ".join(frame.warnings.values()))
        return status
