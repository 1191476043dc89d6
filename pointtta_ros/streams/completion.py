"""A stream of clouds in, completed objects out."""

import re
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from transforms3d.quaternions import mat2quat

from pointtta_ros.completion.completer import Completer
from pointtta_ros.completion.results import CompletedObject, SceneSummary
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.errors import InputError
from pointtta_ros.io.messages import Outgoing, frame_id, matrix, tf_message
from pointtta_ros.io.pointcloud2 import Cloud
from pointtta_ros.streams.completion_frame import OUTPUTS, CompletionFrame
from pointtta_ros.streams.settings import CompletionStreamSettings
from pointtta_ros.streams.stream import Stream

DETECTOR_SILENCE_S = 2.0  # after this long without detections, clouds no longer wait for them


class _Context(NamedTuple):
    T_world_cloud: np.ndarray | None
    T_base_cloud: np.ndarray | None
    viewpoint: np.ndarray | None
    detections: Any  # a Detection3DArray, or None
    T_cloud_boxes: list[np.ndarray]


class CompletionStream(Stream[CompletionStreamSettings, CompletionFrame]):
    outputs = OUTPUTS
    kept_companions = 64  # detections

    def __init__(self, settings: CompletionStreamSettings) -> None:
        super().__init__(settings)
        self.completer = Completer(CompletionSettings(**settings.as_dict(CompletionSettings)))
        self.refresh: float | None = None  # objects to put through the network a frame; a live node tunes it
        self.side_inputs["detections"] = ("vision_msgs/msg/Detection3DArray", self.on_detections)

    def configure(self, settings: CompletionStreamSettings) -> None:
        self.completer.configure(CompletionSettings(**settings.as_dict(CompletionSettings)))
        super().configure(settings)

    def warm_up(self) -> None:
        self.completer.warm_up()

    def reset(self) -> None:
        self.completer.reset()

    def on_detections(self, message: Any) -> None:
        self._companions.add(message)

    def on_tf(self, message: Any, static: bool = False) -> None:
        own = re.compile(rf"{re.escape(self.settings.child_frame)}_\d+")
        self.tf.add_message(message, static, unless=lambda child: bool(own.fullmatch(child)))

    def messages(self, frame: CompletionFrame, topics: Container[str] | None = None) -> Iterator[Outgoing]:
        cloud = frame.cloud
        if self.settings.publish_tf and frame.objects and self._may_send_tf(cloud.frame_id, cloud.stamp_ns):
            poses = {f"{self.settings.child_frame}_{each.id}": each.T_scan_object for each in frame.objects}
            yield tf_message(cloud.frame_id, cloud.stamp_ns, poses)
        yield from frame.messages(OUTPUTS if topics is None else topics)

    def _process(self, cloud: Cloud, time_s: float) -> CompletionFrame:
        context = self._context(cloud, patient=False)
        if self.settings.object:
            objects = [self.completer.complete(cloud.points, viewpoint=context.viewpoint, up=self._up(context))]
            return CompletionFrame(cloud, objects, [], context.viewpoint, context.T_world_cloud, SceneSummary(1, 1))
        objects = self.completer.track(
            cloud.points,
            time_s,
            context.T_world_cloud,
            None if context.detections is None else _box_rows(context),
            labels=self._labels(cloud),
            viewpoint=context.viewpoint,
            up=self._up(context),
            T_base_sensor=context.T_base_cloud,
            refresh=self.refresh,
        )
        summary, given = self.completer.summary, [] if context.detections is None else context.detections.detections
        if summary.warning:  # the completer has logged it
            self.warnings = self.warnings | {"scene": summary.warning}
        objects = [_with_class(each, given) for each in objects]
        return CompletionFrame(
            cloud, objects, given, context.viewpoint, context.T_world_cloud, summary, bool(self.settings.label_field)
        )

    def _context(self, cloud: Cloud, patient: bool) -> _Context:
        detections, viewpoint = self._detections_for(cloud, patient), self._viewpoint(cloud)
        T_cloud_boxes = []
        for each in () if detections is None else detections.detections:
            source = frame_id(each.header) or frame_id(detections.header) or cloud.frame_id
            T_cloud_boxes.append(self.tf.lookup(cloud.frame_id, source, cloud.stamp_ns) @ matrix(each.bbox.center))
        crops = bool(self.settings.region or self.settings.body)  # "up" alone can be had from the ground
        T_base_cloud = self._named_frame(self.settings.base_frame, "base_link", cloud, insist=patient or crops)
        return _Context(self._world(cloud, patient), T_base_cloud, viewpoint, detections, T_cloud_boxes)

    def _detections_for(self, cloud: Cloud, patient: bool) -> Any:
        mode = self.settings.use_detections
        if mode == "never" or self.settings.label_field:
            return None
        detections = self._companions.nearest(cloud.stamp_ns, self.settings.detection_tolerance_s)
        if detections is None and (mode == "always" or self._companions.nearest(cloud.stamp_ns, DETECTOR_SILENCE_S)):
            missing = f"no detections are stamped {cloud.stamp_s:.3f} s; see wait_s and detection_tolerance_s"
            if patient or mode == "always":
                raise InputError(missing)
            self._warn("detections", f"{missing}; finding objects in the cloud instead")
        return detections

    def _up(self, context: _Context) -> np.ndarray | None:
        axis = self.settings.up_axis
        if axis != "auto":
            return np.eye(3)["xyz".index(axis[-1])] * (-1 if axis.startswith("minus") else 1)
        return None if context.T_base_cloud is None else context.T_base_cloud[2, :3]


def _with_class(completed: CompletedObject, detections: list[Any]) -> CompletedObject:
    results = () if completed.box_index is None else detections[completed.box_index].results
    best = max((each.hypothesis for each in results), key=lambda each: each.score, default=None)
    return replace(completed, category=best.class_id) if best is not None and best.class_id else completed


def _box_rows(context: _Context) -> np.ndarray:
    rows = [
        [*T[:3, 3], each.bbox.size.x, each.bbox.size.y, each.bbox.size.z, *np.roll(mat2quat(T[:3, :3]), -1)]
        for each, T in zip(context.detections.detections, context.T_cloud_boxes, strict=True)
    ]
    return np.array(rows).reshape(-1, 10)
