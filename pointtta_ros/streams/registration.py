"""A stream of surfaces in, the organ's pose and shape out."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.io.messages import Outgoing, frame_id, matrix
from pointtta_ros.io.pointcloud2 import Cloud
from pointtta_ros.io.structures import read_structures
from pointtta_ros.registration.registrar import Registrar
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.streams.anatomy import Anatomy
from pointtta_ros.streams.camera import Camera
from pointtta_ros.streams.overlay import draw_overlay
from pointtta_ros.streams.registration_frame import OUTPUTS, RegistrationFrame
from pointtta_ros.streams.settings import RegistrationStreamSettings
from pointtta_ros.streams.stream import Stream

IMAGE_TOLERANCE_S = 0.1


class _Context(NamedTuple):
    T_world_cloud: np.ndarray | None
    T_parent_cloud: np.ndarray
    viewpoint: np.ndarray | None


class RegistrationStream(Stream[RegistrationStreamSettings, RegistrationFrame]):
    outputs = OUTPUTS
    kept_companions = 12  # images

    def __init__(self, settings: RegistrationStreamSettings) -> None:
        if not settings.mesh:
            raise InputError("set mesh to the organ's mesh or NIfTI mask")
        super().__init__(settings)
        self.registrar = Registrar(settings.mesh, **settings.as_dict(RegistrationSettings))
        organ = self.registrar.organ
        structures = read_structures(settings.structures, self.registrar.mesh)
        self.anatomy = Anatomy.of(organ.vertices, organ.faces, structures)
        self._hints: list[Any] = []
        self._camera_info: Any = None
        self.side_inputs = {
            "initial_pose": ("geometry_msgs/msg/PoseWithCovarianceStamped", self.on_initial_pose),
            "image": ("sensor_msgs/msg/Image", self._companions.add),
            "camera_info": ("sensor_msgs/msg/CameraInfo", self.on_camera_info),
        }

    def configure(self, settings: RegistrationStreamSettings) -> None:
        old, new = (each.as_dict(RegistrationSettings) for each in (self.settings, settings))
        self.registrar.update(**{name: value for name, value in new.items() if value != old[name]})
        super().configure(settings)

    def warm_up(self) -> None:
        self.registrar.warm_up()
        for part in [self.anatomy.organ, *self.anatomy.structures]:
            _ = part.coarse, part.points

    def reset(self) -> None:
        self.registrar.reset()

    def on_initial_pose(self, message: Any) -> None:
        self._hints[:] = [message]

    def on_camera_info(self, message: Any) -> None:
        self._camera_info = message

    def messages(self, frame: RegistrationFrame, topics: Container[str] | None = None) -> Iterator[Outgoing]:
        topics = OUTPUTS if topics is None else topics
        sending = self.settings.publish_tf and frame.fit.accepted
        if sending and self._may_send_tf(frame.parent_frame, frame.cloud.stamp_ns):
            yield frame.tf(self.settings.child_frame)
        yield from frame.messages(topics)
        if "overlay" in topics:
            try:
                yield from self._overlay(frame)
            except InputError as error:
                self._warn("overlay", f"no overlay: {error}")

    def _process(self, cloud: Cloud, time_s: float) -> RegistrationFrame:
        context = self._context(cloud, patient=False)
        parent, child = self.settings.parent_frame or cloud.frame_id, self.settings.child_frame
        if self.settings.publish_tf and child in self.tf.lineage(cloud.frame_id) + self.tf.lineage(parent):
            raise InputError(f"publishing child_frame {child!r} would give the sensor a new parent; choose another")
        fit = self.registrar.track(
            cloud.points,
            time_s,
            viewpoint=context.viewpoint,
            initial_pose=self._take_hint(cloud),
            labels=self._labels(cloud),
            T_world_scan=context.T_world_cloud,
        )
        deformation = self.registrar.deform(cloud.points, fit) if fit.accepted and self.settings.elastic else None
        limit_m = self.settings.max_error_m
        frame = RegistrationFrame(cloud, fit, deformation, self.anatomy, limit_m, parent, **context._asdict())
        if fit.repeated:
            self._warn("repeated", "the cloud is the same as the one before; if it is live, the camera has frozen")
        if fit.accepted and frame.lost_note:
            self._warn("lost", frame.lost_note)
        return frame

    def _context(self, cloud: Cloud, patient: bool) -> _Context:
        T_parent_cloud = self.tf.lookup(self.settings.parent_frame or cloud.frame_id, cloud.frame_id, cloud.stamp_ns)
        viewpoint = self._viewpoint(cloud) if self.settings.use_viewpoint else None
        return _Context(self._world(cloud, patient), T_parent_cloud, viewpoint)

    def _take_hint(self, cloud: Cloud) -> np.ndarray | None:
        if not self._hints:
            return None
        hint = self._hints.pop()
        try:
            T_cloud_hint = self.tf.lookup(cloud.frame_id, frame_id(hint.header) or cloud.frame_id, cloud.stamp_ns)
            return T_cloud_hint @ matrix(hint.pose.pose)
        except InputError as error:
            self._warn("hint", f"initial_pose is not used: {error}")
            return None

    def _overlay(self, frame: RegistrationFrame) -> list[Outgoing]:
        cloud, info = frame.cloud, self._camera_info
        image = self._companions.nearest(cloud.stamp_ns, IMAGE_TOLERANCE_S)
        if image is None and info is None:
            return []
        if image is None:
            raise InputError(f"no image is stamped within {IMAGE_TOLERANCE_S} s of the cloud")
        if info is None:
            raise InputError("there is an image but no camera_info")
        T_camera_cloud = self.tf.lookup(frame_id(info.header) or cloud.frame_id, cloud.frame_id, cloud.stamp_ns)
        camera = Camera.of(info, image, self.settings.image_rectified, T_camera_cloud)
        return [Outgoing("overlay", OUTPUTS["overlay"], draw_overlay(image, camera, frame))]
