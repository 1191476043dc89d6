"""What a node reports on /diagnostics."""

import itertools
import math
import re
import statistics
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

OK, WARN, ERROR, STALE = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR, DiagnosticStatus.STALE
PERIOD_S = 1.0
LOG_EVERY_S = 5.0


@dataclass(frozen=True)
class Status:
    level: bytes
    state: str
    reason: str = ""
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> tuple:
        """What stays the same while only the figures change."""
        return self.level, self.state, re.sub(r"[\d.,]+", "", self.reason)


class Rate:
    """The times of the last few events."""

    def __init__(self) -> None:
        self.count = 0
        self._times_s: deque[float] = deque(maxlen=20)

    def tick(self) -> None:
        self.count += 1
        self._times_s.append(time.monotonic())

    @property
    def period_s(self) -> float:
        """The usual gap, which a pause or a burst does not move."""
        gaps = [later - earlier for earlier, later in itertools.pairwise(self._times_s.copy())]
        return statistics.median(gaps) if gaps else math.inf

    @property
    def hz(self) -> float:
        """It falls towards zero when events stop."""
        times_s = self._times_s.copy()
        if len(times_s) < 2:
            return 0.0
        return (len(times_s) - 1) / max(times_s[-1] - times_s[0], time.monotonic() - times_s[1], 1e-9)


class Health:
    """Reports each second, and at once when the state changes.

    It has its own thread, so it speaks while the node loads, and when simulated time stands still.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.status = Status(WARN, "unconfigured", "waiting to be configured")
        self.hardware = ""
        self.note = ""  # a standing warning, added to whatever the status is
        self.received, self.processed = Rate(), Rate()
        self.counters: dict[str, Any] = {"processed_frames": 0, "skipped_frames": 0}  # sent with each later status
        self._logged_s: dict[str, float] = {}
        self._changed: deque[Status] = deque(maxlen=8)
        self._wake, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._report, name="diagnostics", daemon=True)
        self._thread.start()

    def set(self, status: Status, report_now: bool = False) -> None:
        status = replace(status, values=self.counters | status.values)
        if self.note:
            reason = "; ".join(filter(None, [status.reason, self.note]))
            status = replace(status, level=max(status.level, WARN), reason=reason)
        before, self.status = self.status, status
        if report_now or status.kind != before.kind:
            self._changed.append(status)
            self._wake.set()
        if status.level != OK and status.state not in ("loading", "inactive", "unconfigured"):
            self._log(status)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join()

    def _log(self, status: Status) -> None:
        if time.monotonic() - self._logged_s.get(status.state, -math.inf) < LOG_EVERY_S:
            return
        self._logged_s[status.state] = time.monotonic()
        if status.level == ERROR:
            self._node.get_logger().error(f"{status.state}: {status.reason}")
        else:
            self._node.get_logger().warning(f"{status.state}: {status.reason}")

    def _report(self) -> None:
        while not self._closed:
            self._wake.clear()
            while self._changed:
                if (passed := self._changed.popleft()) is not self.status:
                    self._publish(passed)
            self._publish(self.status)
            self._wake.wait(PERIOD_S)

    def _publish(self, status: Status) -> None:
        values = {
            "state": status.state,
            "reason": status.reason,
            "rate_hz": self.processed.hz,
            "input_rate_hz": self.received.hz,
            "received_frames": self.received.count,
        }
        entry = DiagnosticStatus(
            level=status.level,
            name=self._node.get_fully_qualified_name(),
            message=f"{status.state}: {status.reason}" if status.reason else status.state,
            hardware_id=self.hardware,
            values=[
                KeyValue(key=key, value=f"{value:.2f}" if isinstance(value, float) else str(value))
                for key, value in (values | status.values).items()
            ],
        )
        message = DiagnosticArray(status=[entry])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
