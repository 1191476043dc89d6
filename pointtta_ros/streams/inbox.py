"""Newest frame only, without starving when TF or detections lag behind the clouds."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.io.messages import frame_id, stamp_ns
from pointtta_ros.io.pointcloud2 import Cloud
from pointtta_ros.stamps import jumped_back

MAX_CLOUDS, MAX_BYTES = 16, 64 << 20


class Arrival(NamedTuple):
    message: Any
    label: Cloud  # its frame and stamp, with no points
    steady_s: float


class Inbox:
    """Clouds that have arrived. Taking one drops all older ones."""

    def __init__(self) -> None:
        self._arrivals: deque[Arrival] = deque()
        self._lock = threading.Lock()
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._arrivals)

    def put(self, message: Any) -> None:
        label = Cloud(np.empty((0, 3)), frame_id(message.header), stamp_ns(message.header))
        with self._lock:
            if self._arrivals and jumped_back(label.stamp_s, self._arrivals[-1].label.stamp_s):
                self._drop(len(self._arrivals))
            self._arrivals.append(Arrival(message, label, time.monotonic()))
            while len(self._arrivals) > 2 and self._is_overfull():
                del self._arrivals[1]  # the oldest stays: its wait is the next to end
                self.dropped += 1

    def take(self, waiting_for: Callable[[Cloud], str], wait_s: float) -> Arrival | None:
        """The newest that is ready or has waited long enough."""
        with self._lock:
            for index in reversed(range(len(self._arrivals))):
                arrival = self._arrivals[index]
                if time.monotonic() - arrival.steady_s >= wait_s or not waiting_for(arrival.label):
                    self._drop(index)
                    return self._arrivals.popleft()
        return None

    def clear(self) -> None:
        with self._lock:
            self._drop(len(self._arrivals))

    def _is_overfull(self) -> bool:
        return len(self._arrivals) > MAX_CLOUDS or sum(len(each.message.data) for each in self._arrivals) > MAX_BYTES

    def _drop(self, count: int) -> None:
        self.dropped += count
        for _ in range(count):
            self._arrivals.popleft()
