"""The completion node's objects as MoveIt's collision objects."""

import time
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node

from pointtta_ros.io.messages import Outgoing
from pointtta_ros.nodes.conversion import build, message_class
from pointtta_ros.nodes.inputs import output_qos

HAS_MOVEIT = find_spec("moveit_msgs") is not None
_BURST, _PAUSE_S = 5, 0.02  # MoveIt's subscription holds 10 messages, and drops the oldest
_RENEW_EVERY_S = 1.0


class PlanningScene:
    """Call it from the worker's thread. It does no work while nobody listens."""

    def __init__(self, node: Node, latched: bool) -> None:
        from pointtta_ros.streams.collision_objects import COLLISION_OBJECT, TOPIC, CollisionObjects

        self.publisher = node.create_publisher(message_class(COLLISION_OBJECT), TOPIC, output_qos(1024, latched))
        self._objects = CollisionObjects()
        self._frame: Any = None
        self._listeners, self._renewed_s = 0, time.monotonic()

    def show(self, frame: Any) -> None:
        self._frame = frame
        if self.publisher.get_subscription_count():
            self._send(self._changes())

    def keep_up(self) -> None:
        before, self._listeners = self._listeners, self.publisher.get_subscription_count()
        if self._listeners > before and self._frame is not None:
            self._send([*self._objects.again(), *self._changes()])
        elif self._listeners and time.monotonic() - self._renewed_s > _RENEW_EVERY_S:
            self._renewed_s = time.monotonic()
            self._send(self._objects.again(1))

    def _changes(self) -> Iterable[Outgoing]:
        frame = self._frame
        return self._objects.changes(frame.collision_shapes(), frame.base.name, frame.cloud.stamp_ns)

    def _send(self, messages: Iterable[Outgoing]) -> None:
        for count, outgoing in enumerate(messages, 1):
            self.publisher.publish(build(outgoing.msgtype, outgoing.fields))
            time.sleep(0 if count % _BURST else _PAUSE_S)
