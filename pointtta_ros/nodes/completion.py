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

    def load(self) -> tuple[Any, Any]:
        from pointtta_ros.streams.completion import CompletionStream

        stream, self._pacer = CompletionStream(self.settings), Pacer()
        return stream, stream.completer.device

    def describe(self, stream: Any, frame: Any, took_s: float) -> Status:
        summary = frame.summary
        self._pacer.record(took_s, summary.network_s, summary.refresh_spent)
        values = {
            "objects": len(frame.objects),
            "waiting_objects": sum(not each.completed for each in frame.objects),
            "unexplained_points": len(summary.unexplained_rows),
            "refresh_objects": stream.refresh,
            "support": summary.support,
            "left_out": ", ".join(f"{count} {reason}" for reason, count in summary.skipped.items()),
        }
        return Status(OK, "completing", values=values)

    def prepare(self, stream: Any) -> None:
        rate_hz = self.settings.target_rate_hz
        period_s = 1 / rate_hz if rate_hz else self.health.received.period_s
        if self.input_is_latched and period_s > LONGEST_PERIOD_S:  # a map or a file: no later frame would catch up
            stream.refresh = self.settings.max_objects
        else:
            stream.refresh = self._pacer.refresh(period_s, most=self.settings.refresh_objects)

    def _save(self, stream: Any) -> str:
        if not self.settings.save_path:
            raise InputError("set save_path first")
        stream.completer.save(path := Path(self.settings.save_path).expanduser().resolve())
        return f"saved; load it with weights:={path}"


if __name__ == "__main__":
    sys.exit(completion_node())
