"""The completion node."""

import sys
from pathlib import Path
from typing import Any

from pointtta_ros.errors import InputError
from pointtta_ros.nodes.health import OK, Status
from pointtta_ros.nodes.main import completion_node
from pointtta_ros.nodes.stream_node import StreamNode
from pointtta_ros.streams.pacing import LONGEST_PERIOD_S, Pacer
from pointtta_ros.streams.settings import CompletionNodeSettings


class CompletionNode(StreamNode):
    settings_class = CompletionNodeSettings

    def __init__(self, **options: Any) -> None:
        super().__init__("completion", **options)
        self.add_trigger("~/save", self._save)

    def load(self) -> Any:
        from pointtta_ros.streams.completion import CompletionStream

        self._pacer, self._budget = Pacer(), 0.0
        return CompletionStream(self.settings)

    def budget(self) -> float:
        rate_hz = self.settings.target_rate_hz
        period_s = 1 / rate_hz if rate_hz else self.health.received.period_s
        if self.input_is_latched and period_s > LONGEST_PERIOD_S:  # a map or a file: no later frame would catch up
            self._budget = self.settings.max_objects
        else:
            self._budget = self._pacer.refresh(period_s, most=self.settings.refresh_objects)
        return self._budget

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

    def _save(self, stream: Any) -> str:
        if not self.settings.save_path:
            raise InputError("set save_path first")
        stream.completer.save(path := Path(self.settings.save_path).expanduser().resolve())
        return f"saved; load it with weights:={path}"


if __name__ == "__main__":
    sys.exit(completion_node())
