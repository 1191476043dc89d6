"""The guidance that a caller hands to `register` and `track`, checked and made into terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pointtta_ros.arguments import checked_array, checked_numbers, checked_pose
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.measures import quantile
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.guidance.marks import Curve, Landmarks, Sightings, Silhouette
from pointtta_ros.registration.guidance.poses import RoughPose, ViewDirection, covariance_about_centre
from pointtta_ros.registration.guidance.terms import Term
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.settings import RegistrationSettings

MOST_LANDMARKS, MOST_CURVES, MOST_MARK_POINTS = 256, 16, 100_000
FARTHEST_MARK = 20.0  # outside the organ's surface
LEAST_POSE_ERROR = 1e-6


@dataclass(frozen=True)
class Guidance:
    """Model points are metres in the mesh's frame. What was seen is N x 3 in the scan's frame, or N x 2 pixels."""

    initial_pose_error: ArrayLike | None = None  # metres at the organ's centre and radians, or a 6 x 6 covariance
    landmarks: tuple[ArrayLike, ArrayLike] | None = None  # paired: in the model, and as seen
    curves: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None  # the same by name, unpaired
    silhouette: ArrayLike | None = None  # pixels on the organ's outline
    intrinsics: ArrayLike | None = None  # 3 x 3, of the pixels, which are free of distortion
    T_scan_camera: ArrayLike | None = None  # of that camera's optical frame; by default it is the scan's

    def terms(
        self,
        organ: Organ,
        settings: RegistrationSettings,
        T_scan_model: np.ndarray | None,
        points: np.ndarray,
        viewpoint: np.ndarray | None,
        depth_factor: float,
    ) -> tuple[Term, ...]:
        """`points` have been multiplied by `depth_factor`."""
        terms: list[Term] = []
        relative = settings.scale == "relative"
        if self.initial_pose_error is not None:
            if T_scan_model is None:
                raise InputError("initial_pose_error needs an initial_pose")
            terms.append(
                RoughPose(organ, T_scan_model, _covariance(organ, T_scan_model, self.initial_pose_error), relative)
            )
        if self.landmarks is not None:
            in_model, seen = self._pair("landmarks", self.landmarks, organ, relative, depth_factor)
            if not len(in_model) == len(seen.points) <= MOST_LANDMARKS:
                raise InputError(
                    f"landmarks must be up to {MOST_LANDMARKS} pairs, not {len(in_model)} and {len(seen.points)} points"
                )
            terms.append(Landmarks(organ, in_model, seen, settings.landmark_error_m))
        if self.curves is not None and not (isinstance(self.curves, Mapping) and len(self.curves) <= MOST_CURVES):
            raise InputError(f"curves must be a dict of up to {MOST_CURVES} names, each with (in_model, seen)")
        for name, pair in (self.curves or {}).items():
            in_model, seen = self._pair(f"the curve {name!r}", pair, organ, relative, depth_factor)
            terms.append(Curve(organ, name, in_model, seen, settings.curve_error_m))
        if self.silhouette is not None:
            terms.append(Silhouette(organ, self._rays("silhouette", self.silhouette, relative), settings.curve_error_m))
        if settings.view_direction and len(points):
            if viewpoint is None:
                raise InputError("view_direction needs a viewpoint")
            sight = quantile(points[:: len(points) // 1024 + 1], 0.5) - viewpoint
            terms.append(ViewDirection(np.array(settings.view_direction), sight, settings.view_direction_error_rad))
        if terms and settings.method == "learned":
            raise InputError("the matcher alone takes no guidance; set method to auto or search")
        return tuple(terms)

    def _pair(
        self, name: str, pair: tuple[ArrayLike, ArrayLike], organ: Organ, relative: bool, depth_factor: float
    ) -> tuple[np.ndarray, Sightings]:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(f"{name} must be a pair: points in the model, and as they were seen")
        in_model, seen = _table(f"{name} in the model", pair[0], (3,)), _table(f"{name} as seen", pair[1], (2, 3))
        inside = transformed(organ.T_organ_model, in_model)
        beyond = np.abs(inside - inside.clip(0, (np.array(organ.field.planes.shape) - 1) * organ.field.cell))
        if beyond.any() or organ.field(inside)[0].max() > FARTHEST_MARK:
            raise InputError(f"a point of {name} lies far outside the mesh; give it in the mesh's frame: metres, LPS")
        if seen.shape[1] == 2:
            return in_model, self._rays(name, seen, relative)
        # Of a point of relative depth, only the bearing is known.
        return in_model, Sightings(seen * depth_factor, np.zeros(3) if relative else None)

    def _rays(self, name: str, pixels: ArrayLike, relative: bool) -> Sightings:
        pixels = _table(name, pixels, (2,))
        if self.intrinsics is None:
            raise InputError(f"for {name} in pixels, give the camera's intrinsics")
        K = checked_array("intrinsics", self.intrinsics, (3, 3))
        if not (K[0, 0] > 0 and K[1, 1] > 0 and np.allclose(np.tril(K, -1), 0) and K[2, 2] == 1):
            raise InputError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
        T = np.eye(4) if self.T_scan_camera is None else checked_pose("T_scan_camera", self.T_scan_camera)
        if relative and T[:3, 3].any():
            raise InputError("with scale relative, pixels must be of the camera that gave the depth")
        return Sightings(transformed(T, np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(K).T), T[:3, 3])


def is_covariance(matrix: np.ndarray) -> bool:
    """Whether it states an error for all of a pose."""
    if matrix.shape != (6, 6) or not np.isfinite(matrix).all():
        return False
    symmetric = np.allclose(matrix, matrix.T, atol=1e-6 * np.abs(matrix).max())
    return bool(symmetric and np.linalg.eigvalsh(matrix)[0] >= LEAST_POSE_ERROR**2 / 4)


def _covariance(organ: Organ, T_scan_model: np.ndarray, given: ArrayLike) -> np.ndarray:
    error = checked_numbers("initial_pose_error", given).astype(float)
    if error.shape == (2,) and (error >= LEAST_POSE_ERROR).all() and np.isfinite(error).all():
        return covariance_about_centre(organ, T_scan_model, error)
    if not is_covariance(error):
        raise InputError(
            "initial_pose_error must be (metres, radians), both above zero, or a positive definite 6 x 6 covariance"
        )
    return (error + error.T) / 2


def _table(name: str, values: ArrayLike, widths: tuple[int, ...]) -> np.ndarray:
    table = checked_numbers(name, values)
    if table.ndim != 2 or table.shape[1] not in widths or not 0 < len(table) <= MOST_MARK_POINTS:
        shapes = " or ".join(f"N x {width}" for width in widths)
        raise InputError(f"{name} must be {shapes}, with 1 to {MOST_MARK_POINTS:,} rows, not {table.shape}")
    return checked_array(name, table, table.shape)
