"""The registration node."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from pointtta_ros.errors import InputError
from pointtta_ros.nodes.health import OK, WARN, Status
from pointtta_ros.nodes.main import registration_node
from pointtta_ros.nodes.stream_node import StreamNode
from pointtta_ros.streams.settings import RegistrationNodeSettings


class RegistrationNode(StreamNode):
    settings_class = RegistrationNodeSettings

    def __init__(self, **options: Any) -> None:
        super().__init__("registration", **options)
        self._latest: Any = None
        self.add_trigger("~/export", self._export)

    def load(self) -> Any:
        from pointtta_ros.streams.registration import RegistrationStream

        self._latest = None
        return RegistrationStream(self.settings)

    def publish_more(self, frame: Any) -> None:
        self._latest = frame

    def _export(self, _stream: Any) -> str:
        from pointtta_ros.streams.slicer_files import is_lost, slicer_files, write_slicer_file

        if not self.settings.export_dir:
            raise InputError("set export_dir to a folder first")
        if (frame := self._latest) is None or not frame.fit.accepted:
            raise InputError(f"the latest frame was refused: {frame.reason}" if frame else "no cloud has come yet")
        (parent := Path(self.settings.export_dir).expanduser()).mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{frame.cloud.stamp_ns}_", dir=parent))
        for name, part in slicer_files(frame.anatomy).items():
            if not is_lost(part, frame):
                write_slicer_file(folder / name, frame, part)
        return f"wrote {folder}"

    def describe(self, frame: Any, took_s: float) -> Status:
        fit = frame.fit
        values = {
            "source": fit.source,
            "expected_error_mm": 1e3 * fit.expected_error_m,
            "inlier_share": float(fit.inlier_share),
            "scale": f"{fit.scale:.5g}",
        }
        if self.settings.scale == "relative":
            values |= {"depth_factor": f"{fit.depth_factor:.5g}", "depth_shift_per_m": f"{fit.depth_shift_per_m:.5g}"}
        if not fit.accepted:
            return Status(WARN, "refused", fit.reason, values)
        if frame.deformation is not None:
            values["elastic_error_mm"] = 1e3 * frame.deformation.expected_error_m
        values["lost_targets"] = len(frame.lost_targets)
        return Status(OK, "tracking", values=values)


if __name__ == "__main__":
    sys.exit(registration_node())
