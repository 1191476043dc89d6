"""The one thread that touches a node's stream."""

import dataclasses
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from pointtta_ros.allocator import return_freed_memory
from pointtta_ros.errors import InputError
from pointtta_ros.nodes.conversion import build
from pointtta_ros.nodes.health import ERROR, OK, WARN, Status
from pointtta_ros.streams.inbox import Arrival, Inbox

if TYPE_CHECKING:
    from pointtta_ros.nodes.stream_node import StreamNode
    from pointtta_ros.streams.stream import Stream

Result = TypeVar("Result")

POLL_S = 0.003  # while a cloud waits for TF or detections
TRIM_EVERY_S = 15.0  # clouds of changing sizes leave holes in the heap


class Worker:
    """Frames, resets and changes of settings take turns here, so none sees another half done.

    Warm-up runs here too, since torch's thread pools and GPU handles belong to a thread.
    """

    def __init__(self, node: "StreamNode") -> None:
        self._node, self._health = node, node.health
        self._thread = ThreadPoolExecutor(1, "frames")
        self._inbox = Inbox()
        self._rejected = 0
        self._scheduled = False
        self.stream: Stream | None = None
        self.publishers: dict[str, Any] = {}
        self.last_arrival_s = self._trimmed_s = time.monotonic()

    def call(self, job: Callable[[], Result]) -> Result:
        """Runs after the frame in hand."""
        return self._thread.submit(job).result()

    def on_cloud(self, message: Any) -> None:
        self.last_arrival_s = time.monotonic()
        self._health.received.tick()
        self._inbox.put(message)
        self._schedule()

    def drain(self) -> None:
        self._inbox.clear()
        self.call(lambda: None)

    def close(self) -> None:
        self._inbox.clear()
        self._thread.shutdown(cancel_futures=True)

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._thread.submit(self._step)

    def _step(self) -> None:
        self._scheduled = False
        if (stream := self.stream) is None:
            return
        try:
            arrival = self._next(stream)
            status = self._answer(stream, arrival) if arrival else None
        except InputError as error:
            self._rejected += 1
            status = Status(WARN, "skipped", str(error))
        except Exception as error:  # one frame's fault must not end the node
            self._rejected += 1
            self._node.get_logger().error(traceback.format_exc(), throttle_duration_sec=10.0)
            status = Status(ERROR, "failed", repr(error))
            self._inbox.clear()
            self._thread.submit(stream.reset)
        if status is not None:
            self._health.counters = self._health.counters | {
                "processed_frames": self._health.processed.count,
                "skipped_frames": self._inbox.dropped + self._rejected,
                "bad_frames": self._rejected,
                "time_jumps": stream.time_jumps,
            }
            self._health.set(status, stream.settings.report_every_frame)
        if time.monotonic() - self._trimmed_s > TRIM_EVERY_S:
            self._trimmed_s = time.monotonic()
            return_freed_memory()
        if self._inbox:
            self._schedule()

    def _next(self, stream: "Stream") -> Arrival | None:
        while self._inbox:
            if arrival := self._inbox.take(stream.waiting_for, stream.settings.wait_s):
                return arrival
            time.sleep(POLL_S)
        return None

    def _answer(self, stream: "Stream", arrival: Arrival) -> Status:
        start_s = time.monotonic()
        self._node.prepare(stream)
        cloud = stream.decode(arrival.message)
        decoded_s = time.monotonic()
        frame = stream.process(cloud)
        processed_s = time.monotonic()
        wanted = {topic for topic, publisher in self.publishers.items() if publisher.get_subscription_count()}
        for outgoing in stream.messages(frame, wanted):
            self.publishers[outgoing.topic].publish(build(outgoing.msgtype, outgoing.fields))
        end_s = time.monotonic()
        self._health.processed.tick()
        self._health.counters = self._health.counters | {
            "latency_ms": 1e3 * (end_s - arrival.steady_s),
            "process_ms": 1e3 * (processed_s - decoded_s),
            "data_age_ms": (self._node.get_clock().now().nanoseconds - arrival.label.stamp_ns) / 1e6,
        }
        status = self._node.describe(stream, frame, end_s - start_s)
        if status.level == OK and stream.warnings:
            return dataclasses.replace(status, level=WARN, reason="; ".join(stream.warnings.values()))
        return status
