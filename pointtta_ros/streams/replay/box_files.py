"""A CSV file of boxes, in place of a detector's topic."""

from dataclasses import replace

from pointtta_ros.io.messages import RosbagsBuilder, header, pose, typestore, xyz
from pointtta_ros.streams.inputs import Inputs
from pointtta_ros.streams.replay.label_files import read_boxes
from pointtta_ros.streams.synchroniser import Arrival


class BoxFile:
    def __init__(self, path: str, units: str) -> None:
        self._boxes, self._rows_of = read_boxes(path, units)
        self.matched = False  # some cloud had a box

    def with_detections(self, inputs: Inputs, arrival: Arrival) -> Inputs:
        detections = [
            {
                "bbox": {"center": pose(box.T_cloud_box), "size": xyz(box.size)},
                "results": [{"hypothesis": {"class_id": box.kind, "score": 1.0}}] * bool(box.kind),
            }
            for box in (self._boxes[row] for row in self._rows_of(arrival))
        ]
        self.matched |= bool(detections)
        fields = {"header": header("", arrival.stamp_ns), "detections": detections}
        message = RosbagsBuilder(typestore())("vision_msgs/msg/Detection3DArray", fields)
        return replace(inputs, messages={**inputs.messages, "detections": message})
