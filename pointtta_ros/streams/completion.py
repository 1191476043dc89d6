"""A stream of clouds in, completed objects out."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from transforms3d.quaternions import mat2quat

from pointtta_ros.completion.completer import Completer
from pointtta_ros.completion.results import CompletedObject, SceneSummary
from pointtta_ros.completion.settings import CompletionSettings
from pointtta_ros.errors import InputError
from pointtta_ros.io.messages import frame_id, matrix
from pointtta_ros.streams.completion_frame import OUTPUTS, CompletionFrame
from pointtta_ros.streams.images import MASK, image_inputs, labels_of, warm_up_images
from pointtta_ros.streams.inputs import Inputs, Match, SideInput
from pointtta_ros.streams.lookups import Lookups
from pointtta_ros.streams.settings import CompletionStreamSettings
from pointtta_ros.streams.stream import Stream


class _Context(NamedTuple):
    T_world_cloud: np.ndarray | None
    T_base_cloud: np.ndarray | None
    viewpoint: np.ndarray | None
    detections: Any  # a Detection3DArray, or None
    T_cloud_boxes: list[np.ndarray]


class CompletionStream(Stream[CompletionStreamSettings, CompletionFrame]):
    outputs, keeps_colour = OUTPUTS, True

    def __init__(self, settings: CompletionStreamSettings) -> None:
        super().__init__(settings)
        self.completer = Completer(CompletionSettings(**settings.as_dict(CompletionSettings)))
        self.device = self.completer.device

    @property
    def side_inputs(self) -> dict[str, SideInput]:
        detections = SideInput(OUTPUTS["objects"], Match.STAMP, self.settings.detection_tolerance_s, kept=64)
        return {"detections": detections, **image_inputs(self.settings)}

    def configure(self, settings: CompletionStreamSettings) -> None:
        self.completer.configure(CompletionSettings(**settings.as_dict(CompletionSettings)))
        super().configure(settings)

    def warm_up(self) -> None:
        self.completer.warm_up()
        warm_up_images()

    def reset(self) -> None:
        self.completer.reset()

    def is_own_frame(self, child: str) -> bool:
        return bool(re.fullmatch(rf"{re.escape(self.settings.child_frame)}_\d+", child))

    def _process(self, inputs: Inputs, lookups: Lookups, time_s: float, budget: float | None) -> CompletionFrame:
        cloud, settings, context = inputs.cloud, self.settings, self._context(inputs, lookups)
        given = [] if context.detections is None else context.detections.detections
        labels = labels_of(cloud, settings)
        if settings.object and labels is None:
            objects = [self.completer.complete(cloud.points, viewpoint=context.viewpoint, up=self._up(context))]
            summary = SceneSummary(1, 1)
        else:
            objects = self.completer.track(
                cloud.points,
                time_s,
                context.T_world_cloud,
                None if context.detections is None else _box_rows(context),
                labels=labels,
                viewpoint=context.viewpoint,
                up=self._up(context),
                T_base_sensor=context.T_base_cloud,
                refresh=None if budget is None else min(budget, settings.max_objects),
            )
            summary = self.completer.summary
        lookups.warnings |= {"scene": summary.warning} if summary.warning else {}
        has_tf = settings.publish_tf and objects and self._may_send_tf(cloud.frame_id, cloud.stamp_ns, lookups)
        return CompletionFrame(
            [_with_class(each, given) for each in objects],
            given,
            summary,
            labelled=labels is not None,
            world=lookups.parent(settings.fixed_frame, "odom"),
            base=lookups.parent(settings.base_frame, "base_link"),
            prefix=settings.child_frame,
            cloud=cloud,
            viewpoint=context.viewpoint,
            T_world_cloud=context.T_world_cloud,
            child_frame=settings.child_frame if has_tf else "",
        )

    def _context(self, inputs: Inputs, lookups: Lookups) -> _Context:
        detections = self._detections(inputs, lookups)
        T_cloud_boxes = [
            lookups.T_cloud(frame_id(each.header) or frame_id(detections.header)) @ matrix(each.bbox.center)
            for each in (() if detections is None else detections.detections)
        ]
        crops = bool(self.settings.region or self.settings.body)  # "up" alone can be had from the ground
        T_base_cloud = lookups.named(self.settings.base_frame, "base_link", needed=crops)
        return _Context(lookups.world(), T_base_cloud, lookups.viewpoint(), detections, T_cloud_boxes)

    def _detections(self, inputs: Inputs, lookups: Lookups) -> Any:
        mode = self.settings.use_detections
        if (
            mode == "never"
            or self.settings.label_field
            or (MASK in inputs.messages and self.settings.use_mask != "never")
        ):
            return None
        if "detections" not in inputs.messages and (mode == "always" or "detections" in inputs.overdue):
            missing = f"no detections are stamped {inputs.cloud.stamp_s:.3f} s; see wait_s and detection_tolerance_s"
            if lookups.patient or mode == "always":
                raise InputError(missing)
            lookups.warnings["detections"] = f"{missing}; finding objects in the cloud instead"
        return inputs.messages.get("detections")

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
