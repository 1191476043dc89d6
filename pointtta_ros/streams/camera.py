"""From points to a camera's pixels and back, as its CameraInfo describes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid

NEAR_M = 1e-3
_MAX_SLOPE = 10.0  # 84 degrees off the axis
_UNDISTORTING_STEPS = 4  # each cuts the error of the tangential part a hundredfold


@dataclass(frozen=True)
class Camera:
    T_camera_cloud: np.ndarray
    K: np.ndarray
    distortion: np.ndarray  # OpenCV's k1 k2 p1 p2 k3 k4 k5 k6, or k1 to k4 of a fisheye
    fisheye: bool
    width: int
    height: int

    @classmethod
    def of(cls, info: Any, image: Any, rectified: bool, T_camera_cloud: np.ndarray) -> "Camera":
        if not image.width * image.height:
            raise InputError("the image is empty")
        # ROS 1 spells the matrices in capitals.
        K, R, P, D = (np.array(getattr(info, name if hasattr(info, "k") else name.upper()), float) for name in "krpd")
        K, R, P, T_camera_cloud = K.reshape(3, 3), R.reshape(3, 3), P.reshape(3, 4), T_camera_cloud.copy()
        if P[0, 0] > 0 and P[1, 1] > 0:
            T_camera_cloud[:2, 3] += P[:2, 3] / np.diag(P)[:2]  # the baseline of a stereo pair's second camera
            K = P[:, :3] if rectified else K
        if not rectified and R.any():  # TF gives the rectified camera, and R turns the real one into that
            T_camera_cloud = rigid(R.T) @ T_camera_cloud
        if not (K[0, 0] > 0 and K[1, 1] > 0 and np.isfinite([*K.ravel(), *R.ravel(), *P.ravel(), *D]).all()):
            raise InputError("camera_info holds no calibration")
        D = D[:0] if rectified else D
        if D.any() and (
            info.distortion_model not in ("plumb_bob", "rational_polynomial", "equidistant") or D[8:].any()
        ):
            raise InputError(f"the distortion model {info.distortion_model!r} is not known; use the rectified image")
        fisheye = not rectified and info.distortion_model == "equidistant"
        return cls(
            T_camera_cloud,
            _image_from_sensor(info, image) @ K,
            np.pad(D, (0, 8))[:8],
            fisheye,
            image.width,
            image.height,
        )

    @property
    def _lens(self) -> "_Lens":
        return _Lens(tuple(self.distortion.tolist()), self.fisheye)

    def is_like(self, other: "Camera | None") -> bool:
        """Whether a point has the same pixel in both."""
        if other is None or (self.width, self.height, self._lens) != (other.width, other.height, other._lens):
            return False
        return np.allclose(self.K, other.K) and np.allclose(self.T_camera_cloud, other.T_camera_cloud, atol=1e-6)

    def project(self, cloud_points: np.ndarray) -> np.ndarray:
        """Pixels, N x 2. Points behind the camera are NaN."""
        return np.column_stack(self.projected(cloud_points)[:2])

    def projected(self, cloud_points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their columns, rows and depths."""
        T = self.T_camera_cloud.astype(cloud_points.dtype)
        x, y, z = T[:3, :3] @ cloud_points.T + T[:3, 3:]
        z[z <= NEAR_M] = np.nan
        (x, y), ((fx, skew, cx), (_, fy, cy)) = self._lens.distorted(x / z, y / z), self.K[:2].tolist()
        return fx * x + skew * y + cx, fy * y + cy, z

    def slopes(self) -> np.ndarray:
        """Each pixel's x / z and y / z, row by row; NaN where no ray leads to it."""
        return _slopes(self._lens, tuple(self.K.ravel().tolist()), self.width, self.height)


class _Lens(NamedTuple):
    d: tuple[float, ...]
    fisheye: bool

    def distorted(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not (self.fisheye or any(self.d)):
            return x, y
        radius, (radii, _) = np.maximum(np.hypot(x, y), 1e-12), self.profile()
        held = np.minimum(radius, radii[-1])
        (dx, dy), gain = self.tangential(x * held / radius, y * held / radius), self._bent(held) / radius
        return x * gain + dx, y * gain + dy

    def profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Radii before and after. Far outside the image a lens polynomial folds back into it, so they end there."""
        bent = self._bent(radii := np.linspace(0, _MAX_SLOPE, 2000))
        end = np.argmax(np.append(np.diff(bent) <= 0, True)) + 1
        return radii[:end], bent[:end]

    def tangential(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (p1, p2), squared = (0.0, 0.0) if self.fisheye else self.d[2:4], x * x + y * y
        return 2 * p1 * x * y + p2 * (squared + 2 * x * x), 2 * p2 * x * y + p1 * (squared + 2 * y * y)

    def _bent(self, radius: np.ndarray) -> np.ndarray:
        d, polynomial = self.d, np.polynomial.polynomial.polyval
        if self.fisheye:
            angle = np.arctan(radius)
            return angle * polynomial(angle**2, [1, *d[:4]])
        return radius * polynomial(radius**2, [1, d[0], d[1], d[4]]) / polynomial(radius**2, [1, *d[5:]])


@lru_cache(maxsize=2)
def _slopes(lens: _Lens, K: tuple[float, ...], width: int, height: int) -> np.ndarray:
    rows, columns = np.divmod(np.arange(width * height), width)
    slopes = seen = np.linalg.inv(np.reshape(K, (3, 3)))[:2] @ [columns, rows, np.ones(len(rows))]
    radii, bent = lens.profile()
    for _ in range(_UNDISTORTING_STEPS if lens.fisheye or any(lens.d) else 0):
        radial = seen - lens.tangential(*slopes)
        radius = np.maximum(np.hypot(*radial), 1e-12)
        slopes = radial * np.interp(radius, bent, radii, right=np.nan) / radius
    return np.ascontiguousarray(slopes.T, np.float32)


def _image_from_sensor(info: Any, image: Any) -> np.ndarray:
    """Calibrated pixels to those of an image that may be a region of the sensor, binned or resized."""
    roi = info.roi
    width, height = roi.width or info.width or image.width, roi.height or info.height or image.height
    sx, sy = image.width / width, image.height / height
    if abs(sx * max(info.binning_x, 1) / (sy * max(info.binning_y, 1)) - 1) > 0.02:
        raise InputError(f"the image is {image.width} x {image.height}, but camera_info is for {width} x {height}")
    return np.array([[sx, 0, sx * (0.5 - roi.x_offset) - 0.5], [0, sy, sy * (0.5 - roi.y_offset) - 0.5], [0, 0, 1]])
