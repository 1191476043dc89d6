"""A CSV file of boxes, in place of a detector's topic."""

from typing import Any

from pointtta_ros.evaluation.recordings.sources import Arrival
from pointtta_ros.evaluation.recordings.truth_files import read_boxes
from pointtta_ros.io.messages import RosbagsBuilder, header, pose, typestore, xyz


class BoxFile:
    def __init__(self, path: str, units: str) -> None:
        self._boxes, self._rows_of = read_boxes(path, units)
        self._build = RosbagsBuilder(typestore())
        self.matched = False  # some cloud had a box

    def detections(self, arrival: Arrival) -> Any:
        """The Detection3DArray for that cloud, in its frame."""
        detections = [
            {
                "bbox": {"center": pose(box.T_cloud_box), "size": xyz(box.size)},
                "results": [{"hypothesis": {"class_id": box.kind, "score": 1.0}}] * bool(box.kind),
            }
            for box in (self._boxes[row] for row in self._rows_of(arrival))
        ]
        self.matched |= bool(detections)
        return self._build(
            "vision_msgs/msg/Detection3DArray", {"header": header("", arrival.stamp_ns), "detections": detections}
        )
