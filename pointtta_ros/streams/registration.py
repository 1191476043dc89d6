"""A stream of surfaces in, the organ's pose and shape out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.structures import read_structures
from pointtta_ros.registration.registrar import Registrar
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.streams.anatomy import Anatomy
from pointtta_ros.streams.guidance import CURVE_MASK, GuidanceTopics, ModelMarks, guidance_inputs
from pointtta_ros.streams.images import IMAGE_TOLERANCE_S, Images, image_inputs, labels_of, warm_up_images
from pointtta_ros.streams.inputs import Inputs, SideInput
from pointtta_ros.streams.lookups import Lookups
from pointtta_ros.streams.overlay import Overlay
from pointtta_ros.streams.registration_frame import OUTPUTS, RegistrationFrame
from pointtta_ros.streams.settings import RegistrationStreamSettings
from pointtta_ros.streams.stream import Stream


class _Context(NamedTuple):
    T_world_cloud: np.ndarray | None
    T_parent_cloud: np.ndarray
    viewpoint: np.ndarray | None


class RegistrationStream(Stream[RegistrationStreamSettings, RegistrationFrame]):
    outputs = OUTPUTS

    def __init__(self, settings: RegistrationStreamSettings) -> None:
        if not settings.mesh:
            raise InputError("set mesh to the organ's mesh or mask")
        super().__init__(settings)
        self.registrar = Registrar(settings.mesh, **settings.as_dict(RegistrationSettings))
        organ, self.device = self.registrar.organ, self.registrar.device
        structures = read_structures(settings.structures, self.registrar.mesh, settings.attached)
        self.marks = ModelMarks(settings, self.registrar.mesh)
        self.anatomy = Anatomy.of(organ.vertices, organ.faces, structures)

    @property
    def side_inputs(self) -> dict[str, SideInput]:
        return guidance_inputs(self.settings) | image_inputs(self.settings)

    def configure(self, settings: RegistrationStreamSettings) -> None:
        old, new = (each.as_dict(RegistrationSettings) for each in (self.settings, settings))
        self.registrar.update(**{name: value for name, value in new.items() if value != old[name]})
        super().configure(settings)

    def warm_up(self) -> None:
        self.registrar.warm_up()
        warm_up_images()
        for part in [self.anatomy.organ, *self.anatomy.structures]:
            _ = part.coarse, part.points

    def reset(self) -> None:
        self.registrar.reset()

    def _process(self, inputs: Inputs, lookups: Lookups, time_s: float, budget: float | None) -> RegistrationFrame:
        cloud, settings, context = inputs.cloud, self.settings, self._context(inputs, lookups)
        parent, child = settings.parent_frame or cloud.frame_id, settings.child_frame
        if settings.publish_tf and child in inputs.tf.lineage(cloud.frame_id) + inputs.tf.lineage(parent):
            raise InputError(f"publishing child_frame {child!r} would give the sensor a new parent; choose another")
        given: dict[str, Any] = {"labels": labels_of(cloud, settings), "T_world_scan": context.T_world_cloud}
        given |= GuidanceTopics(inputs, lookups, settings, self.marks).keywords()
        fit = self.registrar.track(cloud.points, time_s, context.viewpoint, **given)
        has_tf = settings.publish_tf and fit.accepted and self._may_send_tf(parent, cloud.stamp_ns, lookups)
        frame = RegistrationFrame(
            fit,
            self.registrar.deform(cloud.points, fit) if fit.accepted and settings.elastic else None,
            self.anatomy,
            settings.max_error_m,
            parent,
            overlay=self._overlay(inputs, lookups),
            cloud=replace(cloud, points=fit.corrected(cloud.points)) if settings.scale == "relative" else cloud,
            child_frame=child if has_tf else "",
            **context._asdict(),
        )
        if fit.repeated:
            lookups.warnings["repeated"] = "the cloud is the same as the last; if it is live, the camera has frozen"
        if fit.accepted and frame.lost_note:
            lookups.warnings["lost"] = frame.lost_note
        return frame

    def _context(self, inputs: Inputs, lookups: Lookups) -> _Context:
        cloud = inputs.cloud
        awaited = {*inputs.advertised, *inputs.overdue} - inputs.messages.keys()
        if lookups.patient and self.marks.curves and CURVE_MASK in awaited:
            raise InputError(f"no {CURVE_MASK} is stamped {cloud.stamp_s:.3f} s")
        T_parent_cloud = inputs.tf.lookup(self.settings.parent_frame or cloud.frame_id, cloud.frame_id, cloud.stamp_ns)
        return _Context(lookups.world(), T_parent_cloud, lookups.viewpoint() if self.settings.use_viewpoint else None)

    def _overlay(self, inputs: Inputs, lookups: Lookups) -> Overlay | None:
        try:
            if (image := inputs.messages.get("image")) is not None:
                return Overlay(image, Images(inputs, lookups, self.settings).camera_of(image))
            if "image" in inputs.overdue:
                raise InputError(f"no image is stamped within {IMAGE_TOLERANCE_S} s of the cloud")
        except InputError as error:
            lookups.warnings["overlay"] = f"no overlay: {error}"
        return None
