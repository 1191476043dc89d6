"""What both nodes share: the lifecycle, parameters, topics and the watchdog."""

import contextlib
import functools
import gc
import time
import traceback
from collections.abc import Callable
from typing import Any, ClassVar

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from pointtta_ros.allocator import return_freed_memory
from pointtta_ros.errors import InputError, explain
from pointtta_ros.nodes import parameters
from pointtta_ros.nodes.frame_loop import FrameLoop
from pointtta_ros.nodes.health import ERROR, OK, STALE, WARN, Health, Status
from pointtta_ros.nodes.inputs import STATIC_TF_QOS, Input
from pointtta_ros.nodes.worker import Worker
from pointtta_ros.settings import NodeSettings

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE
WATCH_PERIOD_S = 0.1
CLOUD_TOPICS = {"points": "sensor_msgs/msg/PointCloud2", "depth": "sensor_msgs/msg/Image"}
NO_CLOCK = "use_sim_time is on but /clock is silent; use `ros2 bag play --clock`"


class StreamNode(LifecycleNode):
    """Loads and warms up on configure, processes while active, and frees the GPU on cleanup."""

    settings_class: ClassVar[type[NodeSettings]]

    def __init__(self, name: str, **options: Any) -> None:
        self._threads = contextlib.ExitStack()  # Kilted also destroys a node whose constructor failed
        super().__init__(name, **options)
        self.settings: Any = parameters.declare(self, self.settings_class)
        self.health = self._threads.enter_context(contextlib.closing(Health(self)))
        self.worker = self._threads.enter_context(contextlib.closing(Worker()))
        self._loop: FrameLoop | None = None
        self._last_arrival_s = time.monotonic()
        self._clouds: list[Input] = []
        self._side_inputs: dict[str, Input] = {}
        self._tf_subscriptions: list[Any] = []
        self.add_on_set_parameters_callback(self._on_parameters)
        self.add_trigger("~/reset", self._reset)
        self.create_timer(WATCH_PERIOD_S, self._watch, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._refuse_invalid_transitions()

    def start(self) -> bool:
        """Configures and activates, unless that is left to a lifecycle manager. False if it fails."""
        return not self.settings.autostart or (self.trigger_configure() == SUCCESS == self.trigger_activate())

    def load(self) -> Any:
        """A new stream."""
        raise NotImplementedError

    def begin(self) -> float | None:
        return None

    def publish_more(self, frame: Any) -> None:
        pass

    def end(self, status: Status) -> None:
        pass

    @property
    def is_on_demand(self) -> bool:
        return False

    def wants_cloud(self) -> bool:
        return True

    @property
    def input_is_latched(self) -> bool:
        return any(each.is_latched for each in self._clouds)

    def describe(self, frame: Any, took_s: float) -> Status:
        raise NotImplementedError

    def add_trigger(self, name: str, job: Callable[[Any], str]) -> None:
        """A service that runs `job(stream)` between frames, and answers with its text."""

        def answer(_request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                if (loop := self._loop) is None:
                    raise InputError("the node is not configured")
                response.message, response.success = self.worker.call(lambda: job(loop.stream)), True
            except (InputError, OSError) as error:
                response.message = str(error)
            return response

        self.create_service(Trigger, name, answer)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.get_logger().info(", ".join(f"{name}={value!r}" for name, value in self.settings.as_dict().items()))
        self.health.set(Status(WARN, "loading", "loading and warming up; the first run also compiles kernels"))
        try:
            stream = self.worker.call(self._load_and_warm_up)
        except Exception as error:  # rclpy would swallow it without a word
            if not isinstance(error, InputError | ImportError):
                self.get_logger().error(traceback.format_exc())
            self.health.set(Status(ERROR, "cannot start", explain(error)))
            return FAILURE
        self._loop = FrameLoop(self, self.health, stream, self, self.is_on_demand)
        on_tf = self._loop.synchroniser.on_tf
        self._tf_subscriptions = [
            self.create_subscription(TFMessage, "/tf", lambda each: on_tf(each), 100),
            self.create_subscription(TFMessage, "/tf_static", lambda each: on_tf(each, True), STATIC_TF_QOS),
        ]
        self.health.set(Status(WARN, "inactive", "waiting to be activated"))
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._loop
        synchroniser = self._loop.synchroniser
        self._side_inputs = {
            name: Input(self, name, side.msgtype, functools.partial(synchroniser.on_message, name), depth=5)
            for name, side in synchroniser.side_inputs.items()
        }
        self._clouds = [Input(self, name, msgtype, self._on_cloud) for name, msgtype in CLOUD_TOPICS.items()]
        self._last_arrival_s = time.monotonic()
        self.health.set(Status(OK, "ready"))
        self._watch()
        self.get_logger().info(f"ready on {self.health.hardware}")
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        for each in (*self._clouds, *self._side_inputs.values()):
            each.close()
        self._clouds, self._side_inputs = [], {}
        if self._loop:
            self._loop.synchroniser.clear()
            self.worker.call(lambda: None)  # the frame in hand
        self.health.set(Status(WARN, "inactive", "waiting to be activated"))
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        while self._tf_subscriptions:
            self.destroy_subscription(self._tf_subscriptions.pop())
        if self._loop:
            for publisher in self._loop.publishers.values():
                self.destroy_publisher(publisher)
            self._loop = None
            self.worker.call(_free_memory)
        self.health.set(Status(WARN, "unconfigured", "waiting to be configured"))
        return SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        self.on_cleanup(state)
        self.health.set(Status(STALE, "finalized", "the node was shut down"))
        return SUCCESS

    on_error = on_shutdown

    def destroy_node(self) -> None:
        self._threads.close()
        super().destroy_node()

    def _load_and_warm_up(self) -> Any:
        from pointtta_ros.learning.devices import describe

        stream = self.load()
        stream.warm_up()
        self.health.hardware = describe(stream.device)
        gc.freeze()  # else each full collection walks all of torch, which costs a frame
        return stream

    def _on_cloud(self, message: Any) -> None:
        assert self._loop
        self._last_arrival_s = time.monotonic()
        self.health.received.tick()
        if self.wants_cloud():
            self._loop.synchroniser.on_cloud(message)
            self.worker.wake(lambda: self._loop is not None and self._loop.step())

    def _reset(self, stream: Any) -> str:
        stream.reset()
        return "tracking and adaptation are reset"

    def _on_parameters(self, requested: list[Parameter]) -> SetParametersResult:
        stream = self._loop.stream if self._loop else None
        try:
            settings = parameters.changed(self.settings, requested, running=stream is not None)
            if stream is not None and settings != self.settings:
                self.worker.call(lambda: stream.configure(settings))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _watch(self) -> None:
        if not (self._clouds and self._loop):
            return
        for each in self._side_inputs.values():
            each.match("auto")
        for each in self._clouds:
            each.match(self.settings.reliability)
        self._loop.synchroniser.advertised = frozenset(
            name for name, each in self._side_inputs.items() if each.is_advertised
        )
        no_clock = self.get_parameter("use_sim_time").value and self.get_clock().now().nanoseconds == 0
        self.health.note = NO_CLOCK if no_clock else ""
        if time.monotonic() - self._last_arrival_s > self.settings.stale_after_s:
            likeliest = max(self._clouds, key=lambda each: (each.is_advertised, each.is_remapped))
            self.health.set(Status(STALE, "no input", likeliest.why_silent()))

    def _refuse_invalid_transitions(self) -> None:
        """rclpy raises out of `spin` when asked for a transition that the present state does not have."""
        service = self._service_change_state
        change_state = service.callback

        def guarded(request: ChangeState.Request, response: ChangeState.Response) -> ChangeState.Response:
            try:
                return change_state(request, response)
            except rclpy_implementation.RCLError:
                return ChangeState.Response(success=False)

        service.callback = guarded


def _free_memory() -> None:
    import torch

    gc.unfreeze()
    gc.collect()
    torch.cuda.empty_cache()
    return_freed_memory()
