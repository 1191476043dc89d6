"""The console scripts. They import ROS late, so that a missing package gets a message and no traceback."""

import contextlib
import logging
import os
import signal
import sys
import threading
from importlib import import_module
from typing import Any

from pointtta_ros.allocator import keep_freed_memory
from pointtta_ros.errors import InputError, explain
from pointtta_ros.nodes.dds import PROFILE, use_large_cloud_profile

EXIT_WITHIN_S = 4.0  # ros2 launch escalates after 5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def completion_node() -> int:
    return _run("completion", "CompletionNode")


def registration_node() -> int:
    return _run("registration", "RegistrationNode")


def demo_node() -> int:
    return _run("demo", "DemoNode")


def _run(module: str, class_name: str) -> int:
    keep_freed_memory()
    # A robot's cores are shared, and an OpenMP thread that spins for long takes the core from the one it waits for.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    sys.setswitchinterval(2e-4)  # a frame gives the GIL up at every kernel, and would wait 5 ms to get it back
    stop = threading.Event()

    def interrupt(*_: Any) -> None:
        if not stop.is_set():  # a second interrupt must not break off the cleanup
            stop.set()
            raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        signal.signal(number, interrupt)
    try:
        return _spin(getattr(import_module(f"pointtta_ros.nodes.{module}"), class_name), stop)
    except (ImportError, InputError) as error:
        print(f"{module}_node: {explain(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0
    finally:
        for number in _STOP_SIGNALS:  # Python drops its handlers while it exits
            signal.signal(number, signal.SIG_IGN)


def _spin(node_class: Any, stop: threading.Event) -> int:
    import rclpy
    from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    tuned = use_large_cloud_profile()
    # rclpy's own handlers would shut the context down under a worker that is publishing.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(rclpy.try_shutdown)
        node = node_class()
        cleanup.callback(_destroy, node, stop)
        _send_logs_to(node)
        if tuned and "fast" in rclpy.get_rmw_implementation_identifier():
            node.get_logger().info(f"Fast DDS uses {PROFILE}, since no other profile is set")
        if not node.start():
            return 1
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        with contextlib.suppress(ExternalShutdownException):
            while not stop.is_set():
                executor.spin_once()
    return 0


def _destroy(node: Any, stop: threading.Event) -> None:
    # A kernel that is compiling cannot be interrupted, and holds nothing worth waiting for.
    deadline = threading.Timer(EXIT_WITHIN_S, os._exit, [0 if stop.is_set() else 1])
    deadline.daemon = True
    stop.set()
    deadline.start()
    node.destroy_node()
    deadline.cancel()


def _send_logs_to(node: Any) -> None:
    class ToRos(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno >= logging.WARNING:
                node.get_logger().warning(record.getMessage())
            else:
                node.get_logger().info(record.getMessage())

    log = logging.getLogger("pointtta_ros")
    log.setLevel(logging.INFO)
    log.addHandler(ToRos())
