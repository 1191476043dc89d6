"""Pairing each cloud with the TF and the other messages of its stamp, for live topics and recordings alike."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pointtta_ros.io.livox import decode_livox
from pointtta_ros.io.messages import frame_id, stamp_ns
from pointtta_ros.io.pointcloud2 import Cloud, decode
from pointtta_ros.io.tf_tree import TfTree
from pointtta_ros.stamps import jumped_back
from pointtta_ros.streams.inputs import Inputs, Match, SideInput, Subscriber
from pointtta_ros.streams.sensors import SensorChoice

if TYPE_CHECKING:
    from pointtta_ros.streams.stream import Stream

MAX_CLOUDS, MAX_BYTES = 32, 64 << 20  # that wait at once
SILENT_AFTER_S = 2.0  # a topic with no message this near a cloud's stamp is not being published

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrival:
    """A cloud that is not decoded yet, since a live node drops many."""

    read: Callable[[], Cloud]
    frame_id: str
    stamp_ns: int
    time_ns: int  # by the synchroniser's clock
    size_bytes: int = 0
    index: int = 0  # in a recording
    name: str = ""  # of its file
    messages: Callable[[], Mapping[str, Any]] = dict  # that came with it, such as a depth image

    def emptied(self) -> "Arrival":
        """Small enough to keep."""
        return replace(self, read=lambda: Cloud(np.empty((0, 3))), messages=dict)


class Synchroniser:
    """A cloud waits up to `wait_s` by `clock_ns`. Messages may arrive on another thread than the one that takes clouds.

    If `live`, the newest cloud that is ready is taken and older ones are dropped. Otherwise each is taken in turn.
    """

    def __init__(self, stream: "Stream", clock_ns: Callable[[], int], live: bool, *others: Subscriber) -> None:
        self._stream, self._subscribers, self._clock_ns, self._live = stream, (stream, *others), clock_ns, live
        self.tf = TfTree()
        self.dropped = self.time_jumps = 0
        self.advertised: frozenset[str] = frozenset()  # side inputs that have a publisher
        self._arrivals: deque[Arrival] = deque()
        self._messages: dict[str, deque[Any]] = defaultdict(deque)
        self._lock = threading.RLock()
        self._sensor = SensorChoice()
        self._start_ns = self._newest_ns = 0
        self._jumped = False
        self._frame_id_before: str | None = None

    def __len__(self) -> int:
        return len(self._arrivals)

    @property
    def side_inputs(self) -> dict[str, SideInput]:
        return {name: side for each in self._subscribers for name, side in each.side_inputs.items()}

    def on_tf(self, message: Any, static: bool = False) -> None:
        self.tf.add_message(message, static, unless=self._stream.is_own_frame)

    def on_message(self, name: str, message: Any) -> None:
        with self._lock:
            self._messages[name] = deque([*self._messages[name], message], self.side_inputs[name].kept)

    def on_cloud(self, message: Any, index: int = 0) -> None:
        """A PointCloud2, a depth Image, or Livox's CustomMsg."""
        frame, time_ns, is_depth = frame_id(message.header), stamp_ns(message.header), hasattr(message, "encoding")

        def read() -> Cloud:
            settings = self._stream.settings
            if is_depth:  # its points wait for its calibration
                return Cloud(np.empty((0, 3)), frame, time_ns)
            fields, most = filter(None, [settings.label_field]), settings.max_cloud_points
            if hasattr(message, "timebase"):
                return decode_livox(message, fields, most)
            return decode(message, fields, most, self._stream.keeps_colour)

        size_bytes, own = len(getattr(message, "data", ())), {"depth": message} if is_depth else {}
        self.add(Arrival(read, frame, time_ns, self._clock_ns(), size_bytes, index, messages=lambda: own))

    def add(self, arrival: Arrival) -> None:
        with self._lock:
            earlier = (each.stamp_ns for each in self._arrivals if each.frame_id == arrival.frame_id)
            if self._live and jumped_back(arrival.stamp_ns / 1e9, max(earlier, default=0) / 1e9):
                self.clear()
            self._arrivals.append(arrival)
            self._start_ns = self._start_ns or arrival.time_ns
            while self._live and len(self) > 2 and self._is_overfull():
                del self._arrivals[1]  # the oldest stays: its wait is the next to end
                self.dropped += 1

    def clear(self) -> None:
        with self._lock:
            self.dropped += len(self)
            self._arrivals.clear()

    def take(self, wait: bool = True) -> Arrival | None:
        with self._lock:
            for index in reversed(range(len(self) if self._live else min(len(self), 1))):
                if not wait or self._is_due(self._arrivals[index]):
                    self.dropped += index
                    return [self._arrivals.popleft() for _ in range(index + 1)][-1]
        return None

    def inputs(self, arrival: Arrival) -> Inputs:
        """Of a cloud that was taken. An InputError means: skip it, for that reason."""
        cloud, own = arrival.read(), arrival.messages()
        with self._lock:
            if (before := self._sensor.follow(cloud.frame_id)) is not None:
                self._frame_id_before = before
            inputs = self._matched(cloud, own)
        inputs = self._stream.with_images(inputs)  # if it fails, a reset or a hint waits for the next cloud
        with self._lock:
            inputs = replace(inputs, time_jumped=self._jumped, frame_id_before=self._frame_id_before)
            self._newest_ns, self._jumped, self._frame_id_before = max(cloud.stamp_ns, self._newest_ns), False, None
            for name in (name for name, side in self.side_inputs.items() if side.match is Match.ONCE):
                used = inputs.messages.get(name)
                self._messages[name] = deque(each for each in self._messages[name] if each is not used)
        return inputs

    def _is_due(self, arrival: Arrival) -> bool:
        now_ns, wait_ns = self._clock_ns(), self._stream.settings.wait_s * 1e9
        if now_ns - arrival.time_ns >= wait_ns or len(self) > MAX_CLOUDS or self._sensor.refuses(arrival.frame_id):
            return True
        inputs = self._matched(Cloud(np.empty((0, 3)), arrival.frame_id, arrival.stamp_ns), arrival.messages())
        # Waiting costs a recording nothing. At its start TF lacks frames, and a nearer message may always follow.
        if not self._live and (now_ns - self._start_ns <= wait_ns or self._lags(arrival.stamp_ns)):
            return False
        return not any(each.missing(inputs) for each in self._subscribers)

    def _lags(self, time_ns: int) -> bool:
        stamped = [(side, self._messages[name]) for name, side in self.side_inputs.items() if side.match is Match.STAMP]
        return any(side.stamp_ns(messages[-1]) < time_ns for side, messages in stamped if messages)

    def _is_overfull(self) -> bool:
        return len(self) > MAX_CLOUDS or sum(each.size_bytes for each in self._arrivals) > MAX_BYTES

    def _matched(self, cloud: Cloud, own: Mapping[str, Any]) -> Inputs:
        self._follow_jump(cloud.stamp_ns)
        messages, overdue = {}, []
        for name, side in self.side_inputs.items():
            # Of equals the latest wins, and a zero stamp fits any time.
            time_ns, kept = cloud.stamp_ns * (side.match is Match.STAMP), list(reversed(self._messages[name]))
            apart_s = [abs((side.stamp_ns(each) or time_ns) - time_ns) / 1e9 if time_ns else 0.0 for each in kept]
            if min(apart_s, default=np.inf) <= side.tolerance_s:
                messages[name] = kept[int(np.argmin(apart_s))]
            elif min(apart_s, default=np.inf) <= SILENT_AFTER_S:
                overdue.append(name)
        return Inputs(cloud, self.tf, {**messages, **own}, overdue, self.advertised)

    def _follow_jump(self, time_ns: int) -> None:
        if not (time_ns and jumped_back(time_ns / 1e9, self._newest_ns / 1e9)):
            return
        log.info("time jumped back by %.3f s: resetting", (self._newest_ns - time_ns) / 1e9)
        # Messages of the new timeline may be in already. They are nearer the new stamp than the old one.
        self.tf.clear(after_ns=(middle_ns := (time_ns + self._newest_ns) // 2))
        for name, side in self.side_inputs.items():
            if side.match is Match.STAMP:
                self._messages[name] = deque(each for each in self._messages[name] if side.stamp_ns(each) <= middle_ns)
        self._newest_ns, self._jumped, self.time_jumps = 0, True, self.time_jumps + 1
