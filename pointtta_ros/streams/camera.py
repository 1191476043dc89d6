"""Projecting points into a camera's image, as its CameraInfo describes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid, transformed

NEAR_M = 1e-3
_MAX_SLOPE = 10.0  # 84 degrees off the axis


@dataclass(frozen=True)
class Camera:
    T_camera_cloud: np.ndarray
    K: np.ndarray
    distortion: np.ndarray  # OpenCV's k1 k2 p1 p2 k3 k4 k5 k6, or k1 to k4 of a fisheye
    fisheye: bool

    @classmethod
    def of(cls, info: Any, image: Any, rectified: bool, T_camera_cloud: np.ndarray) -> "Camera":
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
        return cls(T_camera_cloud, _image_from_sensor(info, image) @ K, np.pad(D, (0, 8))[:8], fisheye)

    def project(self, cloud_points: np.ndarray) -> np.ndarray:
        """Pixels, N x 2. Points behind the camera are NaN."""
        x, y, z = transformed(self.T_camera_cloud, cloud_points).T
        slopes = np.array([x, y]) / np.where(z > NEAR_M, z, np.nan)
        radius = np.maximum(np.hypot(*slopes), 1e-12)
        # Far outside the image a lens polynomial folds back into it, so hold points at its turning point.
        radii = np.linspace(0, _MAX_SLOPE, 2000)
        turning = radii[np.argmax(np.append(np.diff(self._bent(radii)) <= 0, True))]
        held = np.minimum(radius, turning)
        x, y = slopes * held / radius
        x_bent, y_bent = slopes * self._bent(held) / radius
        if not self.fisheye:
            p1, p2 = self.distortion[2:4]
            x_bent = x_bent + 2 * p1 * x * y + p2 * (held**2 + 2 * x * x)
            y_bent = y_bent + 2 * p2 * x * y + p1 * (held**2 + 2 * y * y)
        return np.stack([x_bent, y_bent], axis=1) @ self.K[:2, :2].T + self.K[:2, 2]

    def _bent(self, radius: np.ndarray) -> np.ndarray:
        d, polynomial = self.distortion, np.polynomial.polynomial.polyval
        if self.fisheye:
            angle = np.arctan(radius)
            return angle * polynomial(angle**2, [1, *d[:4]])
        return radius * polynomial(radius**2, [1, d[0], d[1], d[4]]) / polynomial(radius**2, [1, *d[5:]])


def _image_from_sensor(info: Any, image: Any) -> np.ndarray:
    """Calibrated pixels to those of an image that may be a region of the sensor, binned or resized."""
    roi = info.roi
    width, height = roi.width or info.width or image.width, roi.height or info.height or image.height
    sx, sy = image.width / width, image.height / height
    if abs(sx * max(info.binning_x, 1) / (sy * max(info.binning_y, 1)) - 1) > 0.02:
        raise InputError(f"the image is {image.width} x {image.height}, but camera_info is for {width} x {height}")
    return np.array([[sx, 0, sx * (0.5 - roi.x_offset) - 0.5], [0, sy, sy * (0.5 - roi.y_offset) - 0.5], [0, 0, 1]])
