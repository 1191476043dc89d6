"""The registration node."""

import sys
from typing import Any

from pointtta_ros.nodes.health import OK, WARN, Status
from pointtta_ros.nodes.main import registration_node
from pointtta_ros.nodes.stream_node import StreamNode
from pointtta_ros.streams.settings import RegistrationNodeSettings


class RegistrationNode(StreamNode):
    settings_class = RegistrationNodeSettings

    def __init__(self, **options: Any) -> None:
        super().__init__("registration", **options)

    def load(self) -> Any:
        from pointtta_ros.streams.registration import RegistrationStream

        return RegistrationStream(self.settings)

    def describe(self, frame: Any, took_s: float) -> Status:
        fit = frame.fit
        values = {
            "source": fit.source,
            "expected_error_mm": 1e3 * fit.expected_error_m,
            "inlier_share": float(fit.inlier_share),
            "scale": f"{fit.scale:.5g}",
        }
        if not fit.accepted:
            return Status(WARN, "refused", fit.reason, values)
        if frame.deformation is not None:
            values["elastic_error_mm"] = 1e3 * frame.deformation.expected_error_m
        values["lost_targets"] = len(frame.lost_targets)
        return Status(OK, "tracking", values=values)


if __name__ == "__main__":
    sys.exit(registration_node())
