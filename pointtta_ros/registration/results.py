"""What registration returns. Lengths are metres; errors are measured in the model frame."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import transformed

if TYPE_CHECKING:
    from pointtta_ros.registration.elastic.posterior import Posterior
    from pointtta_ros.registration.verdicts import Verdict


@dataclass(frozen=True, eq=False)
class Fit:
    """A rigid pose and the evidence for it."""

    T_scan_model: np.ndarray  # the best guess, even when refused; it includes `scale`
    accepted: bool = False
    reason: str = ""  # "code: sentence" when refused
    expected_error_m: float = 1.0  # mean error inside the organ under this rigid pose, deformation included
    covariance: np.ndarray = field(default_factory=lambda: np.eye(6))  # of `T_rigid`: position, then turn, scan axes
    scale: float = 1.0  # the scan's units in a metre
    source: str = ""  # search, learned, hint, guided, tracked or sweep
    inlier_share: float = 0.0
    residual_m: float = 0.0  # the scatter of inliers about the bent surface
    margin: float = 0.0  # by how much the best different pose lost
    repeated: bool = False  # `track` was given the same cloud as the time before
    depth_factor: float = 1.0  # of relative depth: metres are 1 / (depth_factor / depth + depth_shift_per_m)
    depth_shift_per_m: float = 0.0
    viewpoint: np.ndarray | None = field(default=None, repr=False)
    labels: np.ndarray | None = field(default=None, repr=False)
    verdict: "Verdict | None" = field(default=None, repr=False)

    @property
    def posterior(self) -> "Posterior | None":
        return self.verdict.posterior if self.verdict else None

    @property
    def T_rigid(self) -> np.ndarray:
        """The pose in the scan's frame once that is divided by `scale`."""
        return np.diag([1 / self.scale] * 3 + [1.0]) @ self.T_scan_model

    def corrected(self, points: np.ndarray) -> np.ndarray:
        """The scan's points where `apply` expects them. Only those of relative depth change."""
        points = _checked(points)
        return points / (self.depth_factor + self.depth_shift_per_m * points[..., 2:])

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Model-frame points, moved rigidly into the scan's frame."""
        return transformed(self.T_scan_model, _checked(points))

    def uncertainty_m(self, points: np.ndarray) -> np.ndarray:
        """The expected error of `apply` at each model-frame point."""
        return _uncertainty_m(self, points, rigid=True)


@dataclass(frozen=True, eq=False)
class Deformation:
    """A smooth, fold-free map of the whole organ into the scan's frame."""

    T_scan_model: np.ndarray  # its rigid part
    expected_error_m: float = 1.0  # mean error of `apply` inside the organ
    rms_m: float = 0.0  # how far it bends the organ
    posterior: "Posterior | None" = field(default=None, repr=False)

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Model-frame points at their deformed place in the scan's frame."""
        points = _checked(points)
        if self.posterior is not None:
            points = points + self.posterior.displacement_m(points.reshape(-1, 3)).reshape(points.shape)
        return transformed(self.T_scan_model, points)

    def uncertainty_m(self, points: np.ndarray) -> np.ndarray:
        """The expected error of `apply` at each model-frame point."""
        return _uncertainty_m(self, points, rigid=False)


def _uncertainty_m(result: Fit | Deformation, points: np.ndarray, rigid: bool) -> np.ndarray:
    points = _checked(points)
    if result.posterior is None:
        return np.full(points.shape[:-1], result.expected_error_m)
    return result.posterior.errors_m(points.reshape(-1, 3), rigid).reshape(points.shape[:-1])


def _checked(points: np.ndarray) -> np.ndarray:
    points = np.asarray(points, float)
    if points.shape[-1:] != (3,):
        raise InputError(f"model points must be N x 3, not {points.shape}")
    return points
