"""The completion node."""

import sys
from pathlib import Path
from typing import Any

from rclpy.lifecycle import LifecycleState, TransitionCallbackReturn

from pointtta_ros.errors import InputError
from pointtta_ros.nodes.health import OK, Status
from pointtta_ros.nodes.main import completion_node
from pointtta_ros.nodes.planning_scene import HAS_MOVEIT, PlanningScene
from pointtta_ros.nodes.requests import Requests
from pointtta_ros.nodes.stream_node import SUCCESS, StreamNode
from pointtta_ros.streams.pacing import LONGEST_PERIOD_S, Pacer
from pointtta_ros.streams.settings import CompletionNodeSettings


class CompletionNode(StreamNode):
    settings_class = CompletionNodeSettings

    def __init__(self, **options: Any) -> None:
        super().__init__("completion", **options)
        self.add_trigger("~/save", self._save)
        self._requests = Requests(self, "~/complete")
        self._planning_scene: PlanningScene | None = None

    def load(self) -> Any:
        from pointtta_ros.streams.completion import CompletionStream

        self._pacer, self._budget = Pacer(), 0.0
        return CompletionStream(self.settings)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        if (result := super().on_configure(state)) == SUCCESS and HAS_MOVEIT:
            self._planning_scene = PlanningScene(self, self.is_on_demand)
        return result

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        scene, self._planning_scene = self._planning_scene, None
        if scene is not None:
            self.worker.call(scene.close)
            self.destroy_publisher(scene.publisher)
        return super().on_cleanup(state)

    def destroy_node(self) -> None:
        self._threads.close()
        if scene := getattr(self, "_planning_scene", None):
            scene.close()
        super().destroy_node()

    @property
    def is_on_demand(self) -> bool:
        return self.settings.on_demand

    def wants_cloud(self) -> bool:
        return self._requests.waiting or not self.is_on_demand

    def begin(self) -> float:
        if self.is_on_demand:
            assert self._loop
            self._requests.serve()
            self._loop.synchroniser.clear()
            self._loop.stream.reset()  # an arm may have changed anything since the last call
            self._budget = self.settings.max_objects
            return self._budget
        rate_hz = self.settings.target_rate_hz
        period_s = 1 / rate_hz if rate_hz else self.health.received.period_s
        if self.input_is_latched and period_s > LONGEST_PERIOD_S:  # a map or a file: no later frame would catch up
            self._budget = self.settings.max_objects
        else:
            self._budget = self._pacer.refresh(period_s, most=self.settings.refresh_objects)
        return self._budget

    def publish_more(self, frame: Any) -> None:
        if self._planning_scene is not None and frame.base.name:
            self._planning_scene.show(frame, at_once=self.is_on_demand)

    def end(self, status: Status) -> None:
        text = "; ".join(filter(None, [f"{status.values.get('objects')} objects", status.reason]))
        self._requests.finish(status.state == "completing", text)

    def describe(self, frame: Any, took_s: float) -> Status:
        summary = frame.summary
        self._pacer.record(took_s, summary.network_s, summary.refresh_spent)
        values = {
            "objects": len(frame.objects),
            "refreshed_objects": summary.refreshed,
            "unexplained_points": len(summary.unexplained_rows),
            "refresh_objects": self._budget,
            "support": summary.support,
            "left_out": ", ".join(f"{count} {reason}" for reason, count in summary.skipped.items()),
        }
        return Status(OK, "completing", values=values)

    def _watch(self) -> None:
        super()._watch()
        status, settings = self.health.status, self.settings
        if not (self._clouds and self.is_on_demand):
            self._requests.refuse(0.0, "the node is not active" if self.is_on_demand else "set on_demand first")
        self._requests.refuse(
            settings.stale_after_s + settings.wait_s, f"no cloud was completed: {status.reason or 'none came'}"
        )
        if (scene := self._planning_scene) is not None:
            scene.keep_up()

    def _save(self, stream: Any) -> str:
        if not self.settings.save_path:
            raise InputError("set save_path first")
        stream.completer.save(path := Path(self.settings.save_path).expanduser().resolve())
        return f"saved; load it with weights:={path}"


if __name__ == "__main__":
    sys.exit(completion_node())
