"""What a camera's images give a cloud: its points, a mask's labels, and colours."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.io.colours import RGB, packed_rgb
from pointtta_ros.io.images import CAMERA_INFO, IMAGE, colours, depths_m, mask_numbers
from pointtta_ros.io.messages import frame_id
from pointtta_ros.io.pointcloud2 import Cloud, checked_count
from pointtta_ros.io.units import METRES_PER
from pointtta_ros.kernels import kernel
from pointtta_ros.streams.camera import Camera
from pointtta_ros.streams.inputs import Inputs, Match, SideInput
from pointtta_ros.streams.lookups import Lookups
from pointtta_ros.streams.settings import StreamSettings

MASK = "mask"  # the side input, and the cloud's field
IMAGE_TOLERANCE_S = 0.1
_HIDDEN_RATIO = 1.05  # of depths along one ray, from which the nearer point hides the farther
_CELL_POINTS = 2.0  # in a cell of the z-buffer, so that a surface leaves no holes


def image_inputs(settings: StreamSettings) -> dict[str, SideInput]:
    return {
        "camera_info": SideInput(CAMERA_INFO, Match.LATEST),
        "image_info": SideInput(CAMERA_INFO, Match.LATEST),
        "image": SideInput(IMAGE, Match.STAMP, IMAGE_TOLERANCE_S, kept=12),
        MASK: SideInput(IMAGE, Match.STAMP, settings.mask_tolerance_s, kept=32),
    }


def labels_of(cloud: Cloud, settings: StreamSettings) -> np.ndarray | None:
    return cloud.fields.get(settings.label_field or MASK)


class Images:
    """Those of one cloud. What is needed and missing is an InputError."""

    def __init__(self, inputs: Inputs, lookups: Lookups, settings: StreamSettings) -> None:
        self._inputs, self._messages, self._lookups, self._settings = inputs, inputs.messages, lookups, settings
        self._depth, self._mask = inputs.messages.get("depth"), self._matched_mask()
        self._depth_camera = None if self._depth is None else self._camera(self._depth, "camera_info")
        self._mask_camera = None if self._mask is None else self.camera_of(self._mask)

    def camera_of(self, image: Any) -> Camera:
        """Of a mask or a colour image."""
        if "image_info" in self._messages:
            return self._camera(image, "image_info")
        own, depth_frame = frame_id(image.header), self._inputs.cloud.frame_id
        if self._depth is not None and own not in ("", depth_frame):
            raise InputError(f"an image in {own!r} goes with depth in {depth_frame!r}, and needs its own image_info")
        return self._camera(image, "camera_info")

    def cloud(self, with_colour: bool) -> Cloud:
        cloud, pixels = (self._inputs.cloud, None) if self._depth_camera is None else self._from(self._depth_camera)
        fields = dict(cloud.fields)
        if self._mask_camera is not None:
            rows, seen = self._pixels_of(cloud, pixels, self._mask_camera)
            fields[MASK] = mask_numbers(self._mask).ravel().take(rows) * seen
        image, is_calibrated = self._messages.get("image"), {"camera_info", "image_info"} & self._messages.keys()
        if with_colour and RGB not in fields and image is not None and is_calibrated:
            try:
                rows, _ = self._pixels_of(cloud, pixels, self.camera_of(image))
                fields[RGB] = packed_rgb(*colours(image).reshape(-1, 3).T).take(rows) * (rows >= 0)
            except InputError as error:
                self._lookups.warnings["colour"] = f"no colour: {error}"
        return replace(cloud, fields=fields)

    def _matched_mask(self) -> Any:
        """A cloud that its segmenter passed over is skipped: objects found in it would not be the segmenter's."""
        inputs, mode = self._inputs, self._settings.use_mask
        if mode == "never" or self._settings.label_field:
            return None
        is_expected = MASK in inputs.overdue or (self._lookups.patient and MASK in inputs.advertised)
        if MASK not in self._messages and (mode == "always" or is_expected):
            raise InputError(f"no mask is stamped {inputs.cloud.stamp_s:.3f} s; see wait_s and mask_tolerance_s")
        if MASK not in self._messages and MASK in inputs.advertised:
            self._lookups.warnings[MASK] = "mask has a publisher, but no recent message; going on without it"
        return self._messages.get(MASK)

    def _camera(self, image: Any, name: str) -> Camera:
        if (info := self._messages.get(name)) is None:
            raise InputError(f"there is an image but no {name}")
        # Drivers put a depth image's points in the image's own frame, whatever its calibration names.
        T_cloud_camera = self._lookups.T_cloud("" if self._depth and name == "camera_info" else frame_id(info.header))
        return Camera.of(info, image, self._settings.image_rectified, inverse(T_cloud_camera))

    def _from(self, camera: Camera) -> tuple[Cloud, np.ndarray]:
        """The depth image's cloud, in `cloud_units` like any other, and each point's pixel."""
        settings, unit_m = self._settings, METRES_PER[self._settings.cloud_units]
        if settings.label_field:
            raise InputError("a depth image has no fields; empty label_field, and give a mask")
        checked_count(camera.width * camera.height, settings.max_cloud_points)
        depths = depths_m(self._depth, settings.depth_step_m, unit_m)
        points, pixels = _unprojected(depths.ravel(), camera.slopes(), inverse(camera.T_camera_cloud) / unit_m)
        if not len(points):
            raise InputError(f"none of the depth image's {depths.size:,} pixels has a depth")
        return replace(self._inputs.cloud, points=points), pixels

    def _pixels_of(self, cloud: Cloud, own: np.ndarray | None, camera: Camera) -> tuple[np.ndarray, np.ndarray | bool]:
        """Each point's pixel, or -1, and whether the camera sees it. `own` are those in the depth image."""
        if own is not None and camera.is_like(self._depth_camera):
            return own, True
        points_m = cloud.points * cloud.points.dtype.type(METRES_PER[self._settings.cloud_units])
        return _z_buffered(*camera.projected(points_m), camera.width, camera.height)


def warm_up_images() -> None:
    ones = np.ones(2, np.float32)
    _unprojected(ones, np.ones((2, 2), np.float32), np.eye(4))
    _z_buffered(ones, ones, ones, 2, 2)


@kernel()
def _unprojected(depths: np.ndarray, slopes: np.ndarray, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points, pixels, count = np.empty((len(depths), 3), np.float32), np.empty(len(depths), np.int64), 0
    for pixel, z in enumerate(depths):
        x, y = slopes[pixel, 0] * z, slopes[pixel, 1] * z
        if z > 0 and abs(x + y + z) < 1e9:
            for axis in range(3):
                points[count, axis] = T[axis, 0] * x + T[axis, 1] * y + T[axis, 2] * z + T[axis, 3]
            pixels[count], count = pixel, count + 1
    return points[:count], pixels[:count]


@kernel()
def _z_buffered(
    us: np.ndarray, vs: np.ndarray, zs: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    pixels, inside = np.full(len(zs), -1), 0
    for i in range(len(zs)):
        if -0.5 <= us[i] < width - 0.5 and -0.5 <= vs[i] < height - 0.5:
            pixels[i], inside = int(vs[i] + 0.5) * width + int(us[i] + 0.5), inside + 1
    per_pixel = 1 / max(math.sqrt(_CELL_POINTS * width * height / max(inside, 1)), 1.0)
    nearest = np.full((int(height * per_pixel) + 1, int(width * per_pixel) + 1), np.inf, np.float32)
    seen = pixels >= 0
    for is_second_pass in (False, True):
        for i in range(len(zs)):
            if seen[i]:
                row, column = int((vs[i] + 0.5) * per_pixel), int((us[i] + 0.5) * per_pixel)
                nearest[row, column] = min(nearest[row, column], zs[i])
                seen[i] = not is_second_pass or zs[i] < _HIDDEN_RATIO * nearest[row, column]
    return pixels, seen
