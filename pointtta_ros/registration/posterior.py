"""An estimate read in the caller's frames and in metres: the pose, the deformation and how wrong they may be."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.surface_rows import POSE_COLUMNS
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.geometry.voxels import voxelise
from pointtta_ros.registration.elastic import Estimate
from pointtta_ros.registration.modes import rigid_motions
from pointtta_ros.registration.organ import Organ
from pointtta_ros.registration.scan import Scan

# Chosen on simulated scans, so that expected errors match true ones; `pointtta eval livers` checks them.
INFLATION = 1.7
UNMODELLED = 0.35  # of the deformation's RMS: what lies outside the modes
MEAN_PER_RMS, ELASTIC_MEAN_PER_RMS = 0.9, 0.8
LEAST_ERROR = 0.06
LEAST_VOLUME_RATIO = 0.25  # how far any part of the organ may be squeezed
CHUNK = 1024
ERROR_CELL = 10.0  # among more than a chunk of points, those this close share one error


@dataclass(frozen=True, eq=False)
class Posterior:
    organ: Organ
    estimate: Estimate
    T_scan_centred: np.ndarray
    rivalry: float = 0.0  # the mean distance to other poses, by their chance of being the right one
    T_reported: np.ndarray | None = None  # a rigid pose to be judged in place of the estimate's own

    @cached_property
    def T_scan_model(self) -> np.ndarray:
        if self.T_reported is not None:
            return self.T_reported
        return self.T_scan_centred @ np.linalg.solve(self.estimate.T, self.organ.T_organ_model)

    @cached_property
    def scale(self) -> float:
        return float(np.linalg.norm(self.T_scan_model[:3, 0]))

    @cached_property
    def expected_errors_m(self) -> tuple[float, float]:
        """Over the organ's volume: of the rigid pose, and of the deformed one."""
        errors = self._errors(self.organ.probes, self.organ.probe_modes)
        rigid, elastic = (float(each.mean()) * self.organ.unit_m for each in errors)
        return rigid, elastic

    @property
    def rms_m(self) -> float:
        weights = self.estimate.weights
        moves = self.organ.probe_modes[:, :, : len(weights)] @ weights
        return float(np.sqrt((moves**2).sum(1).mean())) * self.organ.unit_m

    def displacement_m(self, points: np.ndarray) -> np.ndarray:
        if not len(self.estimate.weights):
            return np.zeros_like(points)
        moves = [self.organ.modes.displacement(part, self.estimate.weights) for part in self._chunks(points)]
        return np.concatenate(moves) * self.organ.unit_m

    def errors_m(self, points: np.ndarray, rigid: bool) -> np.ndarray:
        rows: np.ndarray | slice = slice(None)
        if len(points) > CHUNK and np.isfinite(points).all():
            cells = voxelise(transformed(self.organ.T_organ_model, points), ERROR_CELL)
            points, rows = transformed(self.organ.T_model_organ, cells.centres), cells.of_point
        errors = [self._errors(part, self.organ.modes(part))[0 if rigid else 1] for part in self._chunks(points)]
        return np.concatenate(errors)[rows] * self.organ.unit_m

    def covariance(self) -> np.ndarray:
        """Of the model frame's position and turn, along the scan's axes."""
        motion = self._pose_motions(self.organ.T_organ_model[None, :3, 3])[0] * self.organ.unit_m
        R = self.T_scan_model[:3, :3] / self.scale
        moves = np.concatenate([R @ motion, R @ np.eye(3, POSE_COLUMNS)]) @ self.estimate.spread[:, :POSE_COLUMNS].T
        covariance = INFLATION**2 * moves @ moves.T
        if self.T_reported is not None:
            own = replace(self, T_reported=None).T_scan_model
            turn = Rotation.from_matrix(self.T_reported[:3, :3] @ own[:3, :3].T).as_rotvec()
            offset = np.concatenate([self.T_reported[:3, 3] - own[:3, 3], turn])
            covariance += np.outer(offset, offset)
        return covariance

    def unfolded(self) -> "Posterior":
        """With the deformation eased, if it must be, until no part of the organ is near turning inside out."""
        weights = self.estimate.weights
        gradients = np.tensordot(weights.astype(np.float32), self.organ.mode_gradients[: len(weights)], 1)
        share = 1.0
        while _volume_ratios(share * gradients).min() < LEAST_VOLUME_RATIO:
            share *= 0.9
        return self if share == 1 else replace(self, estimate=replace(self.estimate, weights=share * weights))

    def start_for(self, scan: Scan, T_scan_model: np.ndarray) -> Estimate:
        """This shape at another pose, to start a fit of another scan from."""
        return replace(self.estimate, T=centred_pose(self.organ, scan, T_scan_model))

    def _chunks(self, points: np.ndarray) -> list[np.ndarray]:
        return np.array_split(transformed(self.organ.T_organ_model, points), len(points) // CHUNK + 1)

    def _pose_motions(self, points: np.ndarray) -> np.ndarray:
        arms = points - self.estimate.T[:3, 3]
        return np.concatenate([rigid_motions(arms), arms[:, :, None]], axis=2)

    def _errors(self, points: np.ndarray, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spread, weights = self.estimate.spread.astype(np.float32), self.estimate.weights
        modes = modes[:, :, : len(weights)].reshape(3 * len(points), len(weights))
        moves = self._pose_motions(points).reshape(-1, POSE_COLUMNS).astype(np.float32) @ spread[:, :POSE_COLUMNS].T
        moves -= modes @ spread[:, len(spread) - len(weights) :].T
        variances = INFLATION**2 * np.einsum("ij,ij->i", moves, moves).reshape(-1, 3).sum(1)
        variances += (UNMODELLED * self.estimate.bend) ** 2 + LEAST_ERROR**2 + self.rivalry**2
        missed = (modes @ weights).reshape(-1, 3)
        if self.T_reported is not None:
            T_own_reported = self.estimate.T @ np.linalg.solve(self.T_scan_centred, self.T_reported)
            missed += points - transformed(T_own_reported @ self.organ.T_model_organ, points)
        return np.sqrt(MEAN_PER_RMS**2 * variances + (missed**2).sum(1)), ELASTIC_MEAN_PER_RMS * np.sqrt(variances)


def _volume_ratios(gradients: np.ndarray) -> np.ndarray:
    """The determinants of one plus each of 9 x N displacement gradients."""
    a, b, c, d, e, f, g, h, i = gradients
    a, e, i = a + 1, e + 1, i + 1
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


def centred_pose(organ: Organ, scan: Scan, T_scan_model: np.ndarray) -> np.ndarray:
    """`T_organ_centred` for a pose in the caller's frames."""
    return organ.T_organ_model @ np.linalg.solve(T_scan_model, scan.T_scan_centred)
