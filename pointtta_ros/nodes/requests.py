"""Calls of a Trigger service that wait for a cloud."""

import math
import threading
import time

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger


class Requests:
    """The service's answer is awaited, so the executor goes on hearing clouds meanwhile."""

    def __init__(self, node: Node, service: str) -> None:
        self._node, self._lock = node, threading.Lock()
        self._waiting: list[tuple[float, Future]] = []
        self._served: list[tuple[float, Future]] = []
        node.create_service(Trigger, service, self._answer, callback_group=ReentrantCallbackGroup())

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    def serve(self) -> None:
        """The cloud in hand is for all who have asked so far."""
        with self._lock:
            self._served, self._waiting = self._served + self._waiting, []

    def finish(self, success: bool, text: str) -> None:
        """After a failure they wait for another cloud."""
        with self._lock:
            served, self._served = self._served, []
            self._waiting += [] if success else served
        for _, future in served if success else ():
            future.set_result((True, text))

    def refuse(self, older_than_s: float, text: str) -> None:
        with self._lock:
            now_s = -math.inf if self._served else time.monotonic()  # a frame in hand is no lack of clouds
            late = [each for each in self._waiting if now_s - each[0] >= older_than_s]
            self._waiting = [each for each in self._waiting if each not in late]
        for _, future in late:
            future.set_result((False, text))

    async def _answer(self, _request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        future = Future(executor=self._node.executor)
        with self._lock:
            self._waiting.append((time.monotonic(), future))
        response.success, response.message = await future
        return response
