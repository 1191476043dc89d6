"""The completion node's objects as MoveIt's collision objects."""

import time
import traceback
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node

from pointtta_ros.io.messages import Outgoing
from pointtta_ros.nodes.conversion import build, message_class
from pointtta_ros.nodes.inputs import output_qos
from pointtta_ros.nodes.worker import Worker

HAS_MOVEIT = find_spec("moveit_msgs") is not None
_BURST, _PAUSE_S = 5, 0.02  # MoveIt's subscription holds 10 messages, and drops the oldest
_UPDATE_EVERY_S, _RENEW_EVERY_S = 0.19, 1.0


class PlanningScene:
    """It sends on a thread of its own, since it must pause for MoveIt, and does no work while nobody listens."""

    def __init__(self, node: Node, latched: bool) -> None:
        from pointtta_ros.streams.collision_objects import COLLISION_OBJECT, TOPIC, CollisionObjects

        self.publisher = node.create_publisher(message_class(COLLISION_OBJECT), TOPIC, output_qos(1024, latched))
        self._objects, self._sender, self._logger = CollisionObjects(), Worker(), node.get_logger()
        self._frame: Any = None
        self._shown: Any = None
        self._listeners, self._renewed_s, self._stepped_s = 0, time.monotonic(), 0.0

    def show(self, frame: Any, at_once: bool) -> None:
        """Unless `at_once`, the next `keep_up` sends whichever frame is then the latest."""
        self._frame = frame
        if at_once:
            self._sender.call(self._step)

    def keep_up(self) -> None:
        if time.monotonic() - self._stepped_s > _UPDATE_EVERY_S:
            self._stepped_s = time.monotonic()
            self._sender.wake(self._step)

    def close(self) -> None:
        self._sender.close()

    def _step(self) -> bool:
        before, self._listeners = self._listeners, self.publisher.get_subscription_count()
        if not self._listeners or self._frame is None:
            return False
        if self._listeners > before:
            self._send(self._objects.again())
        elif time.monotonic() - self._renewed_s > _RENEW_EVERY_S:
            self._renewed_s = time.monotonic()
            self._send(self._objects.again(1))
        if (frame := self._frame) is not self._shown:
            self._shown = frame
            try:
                self._send(self._objects.changes(frame.collision_shapes(), frame.base.name, frame.cloud.stamp_ns))
            except Exception:  # nobody else would hear of it
                self._logger.error(traceback.format_exc(), throttle_duration_sec=10.0)
        return False

    def _send(self, messages: Iterable[Outgoing]) -> None:
        for count, outgoing in enumerate(messages, 1):
            self.publisher.publish(build(outgoing.msgtype, outgoing.fields))
            time.sleep(0 if count % _BURST else _PAUSE_S)
