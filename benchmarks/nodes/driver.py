"""A node in its own process, driven over DDS on this host alone: for benchmarks, soak runs and tests."""

import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from std_srvs.srv import Trigger

from pointtta_ros.allocator import keep_freed_memory
from pointtta_ros.errors import InputError
from pointtta_ros.io.messages import Outgoing, stamp_ns
from pointtta_ros.nodes.conversion import build, message_class
from pointtta_ros.nodes.inputs import STATIC_TF_QOS

START_WITHIN_S = 600.0  # the first start compiles kernels
_drivers = itertools.count()


class Heard(NamedTuple):
    message: Any
    steady_s: float


class Driver:
    """Starts `job`'s node with those parameters. Topics and services are named as in that node's namespace."""

    def __init__(
        self, job: str, parameters: dict[str, Any], name: str = "", namespace: str = "", ros_args: Sequence[str] = ()
    ) -> None:
        self._name = f"{namespace}/{name or job}"
        keep_freed_memory()
        domain = _private_domain()
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, domain_id=domain)
        self.node = rclpy.create_node("driver", context=self._context, namespace=namespace)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.publishers: dict[str, Any] = {}
        self.heard: dict[str, deque[Heard]] = defaultdict(lambda: deque(maxlen=20))
        self.status: dict[str, Any] = {}  # the latest diagnostics' values, and "level"
        self.statuses: deque[dict[str, Any]] = deque(maxlen=100)
        self._news, self._closed = threading.Condition(), False
        self.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", self._on_diagnostics)

        remaps = [f"__node:={name or job}", f"__ns:={namespace or '/'}"]
        given = [f"{key}:={json.dumps(value, default=str)}" for key, value in parameters.items() if value != ()]
        arguments = [*_each("-r", remaps), *_each("-p", given), *ros_args]
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        self.started_s = time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, "-m", f"pointtta_ros.nodes.{job}", "--ros-args", *arguments],
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env=os.environ | {"ROS_DOMAIN_ID": str(domain)},
        )
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *_: Any) -> None:
        self._closed = True
        self._executor.wake()
        self._thread.join()
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self.node.destroy_node()
            self._context.try_shutdown()
            self._log.close()

    @property
    def log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    @property
    def memory_mb(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def wait(self, condition: Callable[[], Any], within_s: float = 60.0) -> Any:
        """The condition's first true value."""
        deadline_s = time.monotonic() + within_s
        while True:
            with self._news:
                if value := self._news.wait_for(condition, 0.02):
                    return value
            if self.process.poll() is not None:
                raise InputError(f"{self._name} ended with code {self.process.returncode}:\n{self.log[-2000:]}")
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"no answer in {within_s:g} s; status {self.status}\n{self.log[-2000:]}")

    def wait_until_active(self) -> None:
        starting = (None, "unconfigured", "loading", "inactive", "cannot start")
        self.wait(lambda: self.status.get("state") not in starting, START_WITHIN_S)

    def wait_until_done(self, count: int) -> dict[str, Any]:
        """The status once that many clouds have been processed or skipped."""
        names = ("processed_frames", "skipped_frames")
        return self.wait(lambda: sum(int(self.status.get(name, 0)) for name in names) >= count and self.status)

    def wait_for_stamp(self, topic: str, time_ns: int) -> Heard:
        def stamped() -> Heard | None:
            return next(
                (each for each in reversed(self.heard[topic]) if stamp_ns(each.message.header) == time_ns), None
            )

        return self.wait(stamped)

    def listen(self, topic: str, msgtype: str, callback: Callable[[Any], None] | None = None) -> None:
        """Keeps the topic's last messages in `heard`, or hands them to `callback`."""

        def on_message(message: Any) -> None:
            heard = Heard(message, time.monotonic())
            with self._news:
                callback(message) if callback else self.heard[topic].append(heard)
                self._news.notify_all()

        self.node.create_subscription(message_class(msgtype), topic, on_message, 100)

    def connect(self, topic: str, msgtype: str, qos: QoSProfile | int = 5, wait: bool = True) -> None:
        """Makes the topic's publisher, in place of an earlier one."""
        self.disconnect(topic)
        if topic == "/tf_static":
            qos = STATIC_TF_QOS
        publisher = self.publishers[topic] = self.node.create_publisher(message_class(msgtype), topic, qos)
        if wait:
            own = sum(each.topic_name == publisher.topic_name for each in self.node.subscriptions)
            self.wait(lambda: publisher.get_subscription_count() > own)
            time.sleep(0.3)  # the reader may learn of the match later than the writer

    def disconnect(self, topic: str) -> None:
        if topic in self.publishers:
            self.node.destroy_publisher(self.publishers.pop(topic))

    def publish(self, outgoing: Outgoing) -> None:
        if outgoing.topic not in self.publishers:
            self.connect(outgoing.topic, outgoing.msgtype)
        self.publishers[outgoing.topic].publish(build(outgoing.msgtype, outgoing.fields))

    def call(self, service: str, kind: Any, **request: Any) -> Any:
        client = self.node.create_client(kind, f"{self._name}/{service}")
        try:
            self.wait(client.service_is_ready)
            time.sleep(0.05)  # as in `connect`, for the answer's way back
            future = client.call_async(kind.Request(**request))
            self.wait(future.done, START_WITHIN_S)
            return future.result()
        finally:
            self.node.destroy_client(client)

    def trigger(self, service: str) -> Any:
        return self.call(service, Trigger)

    def set(self, name: str, value: Any) -> Any:
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call("set_parameters", SetParameters, parameters=parameters).results[0]

    def transition(self, name: str) -> bool:
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.call("change_state", ChangeState, transition=transition).success

    @property
    def lifecycle_state(self) -> str:
        return self.call("get_state", GetState).current_state.label

    def _on_diagnostics(self, message: Any) -> None:
        for each in message.status:
            if each.name == self._name:
                self.status = {pair.key: pair.value for pair in each.values} | {"level": each.level[0]}
                self.statuses.append(self.status)

    def _spin(self) -> None:
        while not self._closed:
            self._executor.spin_once(timeout_sec=0.2)


def _private_domain() -> int:
    """Keeps the run off the network and away from a robot's own nodes."""
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "", "ROS_DISCOVERY_SERVER": ""}
    domains = [each for each in range(30, 100) if str(each) != os.environ.get("ROS_DOMAIN_ID")]
    return domains[(os.getpid() + 17 * next(_drivers)) % len(domains)]


def _each(flag: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
