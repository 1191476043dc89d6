"""An estimate read in the caller's frames and in metres: the pose, the deformation and how wrong they may be."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.transforms import best_rigid, inverse, transformed
from pointtta_ros.geometry.voxels import voxelise
from pointtta_ros.registration.elastic.hinge_kernels import HINGE_COLUMNS, LEAST_VOLUME_RATIO, hinge_motions
from pointtta_ros.registration.elastic.jacobian import POSE_COLUMNS
from pointtta_ros.registration.elastic.solver import Estimate
from pointtta_ros.registration.organ.model import Organ, neighbourhoods
from pointtta_ros.registration.organ.modes import rigid_motions
from pointtta_ros.registration.scan import Scan

# Chosen on simulated scans, so that expected errors match true ones; the `livers` benchmark checks them.
# A moderate bend may be the visible end of a large one; a large one that is seen is mostly all there is.
BENDS, INFLATIONS = (0.0, 6.0, 12.0), (1.7, 2.0, 1.5)
UNMODELLED = 0.2  # of the deformation's RMS: what lies outside the modes
SIZE_CHANGE = 0.025  # of a living organ since its CT; relative depth takes that for a change of range
MEAN_PER_RMS, ELASTIC_MEAN_PER_RMS = 0.9, 0.8
VARIANCE_PER_MEAN_SQUARED = np.pi / 8  # of each axis of a round Gaussian, from its mean distance
CHUNK = 1024
ERROR_CELL = 10.0  # among more than a chunk of points, those this close share one error


@dataclass(frozen=True, eq=False)
class Posterior:
    organ: Organ
    estimate: Estimate
    T_scan_centred: np.ndarray
    min_error_m: float  # the mesh's and the sensor's own
    excess_variance: np.ndarray  # at each probe, of what the fit cannot know: rivals, and evidence against it
    T_reported: np.ndarray | None = None  # a rigid pose to be judged in place of the estimate's own
    camera: np.ndarray | None = None  # among the scan's points, if results are metres from there and not scan units

    @classmethod
    def of(
        cls, organ: Organ, estimate: Estimate, scan: Scan, min_error_m: float, excess_variance: np.ndarray
    ) -> "Posterior":
        camera = scan.viewpoint if scan.free_shift else None
        return cls(organ, estimate, scan.T_scan_centred, min_error_m, excess_variance, camera=camera)

    @cached_property
    def T_scan_model(self) -> np.ndarray:
        if self.T_reported is not None:
            return self.T_reported
        return self.T_scan_centred @ np.linalg.solve(self.estimate.T, self._T_turned_organ @ self.organ.T_organ_model)

    @cached_property
    def scale(self) -> float:
        return float(np.linalg.norm(self.T_scan_model[:3, 0]))

    @cached_property
    def expected_errors_m(self) -> tuple[float, float]:
        """Over the organ's volume: of the rigid pose, and of the deformed one."""
        rigid, elastic = self._errors(*self._at_probes, self.excess_variance)
        return float(rigid.mean()) * self.organ.unit_m, float(elastic.mean()) * self.organ.unit_m

    @property
    def own_rigid_error(self) -> float:
        """The rigid pose's mean error by the fit alone: how far the organ is bent, or may be."""
        variances, missed = self._at_probes
        return float(np.sqrt(MEAN_PER_RMS**2 * variances + missed).mean())

    @cached_property
    def probe_displacements(self) -> np.ndarray:
        """What the rigid pose leaves."""
        weights = self.estimate.weights
        return self._beyond_pose(self.organ.probes, self.organ.probe_modes[:, :, : len(weights)] @ weights)

    @property
    def placed_probes(self) -> np.ndarray:
        """In the caller's frame."""
        return transformed(self.T_scan_centred, self.estimate.bent(self.organ.probes, self.organ.probe_modes))

    @property
    def rms_m(self) -> float:
        return float(np.sqrt((self.probe_displacements**2).sum(1).mean())) * self.organ.unit_m

    def displacement_m(self, points: np.ndarray) -> np.ndarray:
        if not len(weights := self.estimate.weights):
            return np.zeros_like(points)
        moves = [self._beyond_pose(part, self.organ.modes.displacement(part, weights)) for part in self._chunks(points)]
        return np.concatenate(moves) * self.organ.unit_m

    def errors_m(self, points: np.ndarray, rigid: bool) -> np.ndarray:
        rows: np.ndarray | slice = slice(None)
        if len(points) > CHUNK and np.isfinite(points).all():
            cells = voxelise(transformed(self.organ.T_organ_model, points), ERROR_CELL)
            points, rows = transformed(self.organ.T_model_organ, cells.centres), cells.of_point
        errors = []
        for part in self._chunks(points):
            excess_variance = neighbourhoods(part, self.organ.probes) @ self.excess_variance
            errors.append(
                self._errors(*self._squares(part, self.organ.modes(part)), excess_variance)[0 if rigid else 1]
            )
        return np.concatenate(errors)[rows] * self.organ.unit_m

    def covariance(self) -> np.ndarray:
        """Of the model frame's position and turn, along the scan's axes."""
        motion = self._pose_motions(self.organ.T_organ_model[None, :3, 3])[0] * self.organ.unit_m
        R = self.T_scan_model[:3, :3] / self.scale
        moves = np.concatenate([R @ motion, R @ np.eye(3, POSE_COLUMNS)]) @ self.estimate.spread[:, :POSE_COLUMNS].T
        if self.estimate.hinge:  # the pose is that of the body and the lobe together
            probes, origin = self.organ.probes, self.organ.T_organ_model[:3, 3]
            axes, shifts = self._moves(probes, self.organ.probe_modes)
            shifts = self._T_turned_organ[:3, :3].T @ axes.transpose(0, 2, 1) @ shifts
            pose = np.linalg.pinv(rigid_motions(probes - origin).reshape(-1, 6)) @ shifts.reshape(3 * len(probes), -1)
            moves = np.concatenate([R @ pose[3:] * self.organ.unit_m, R @ pose[:3]])
        covariance = self.inflation**2 * moves @ moves.T
        # What the fit cannot know of is taken to be half a shift and half a turn.
        variance = (
            VARIANCE_PER_MEAN_SQUARED * (self.min_error_m**2 + self.excess_variance.mean() * self.organ.unit_m**2) / 2
        )
        arm_m2 = self.organ.probes.var(0).sum() * self.organ.unit_m**2 * 2 / 3
        about_origin = rigid_motions(self.organ.T_organ_model[None, :3, 3] - self.organ.probes.mean(0))[0]
        unknown = np.block([[R @ about_origin * np.repeat([self.organ.unit_m, 1], 3)], [R, np.zeros((3, 3))]])
        covariance += unknown * np.repeat([variance / arm_m2, variance], 3) @ unknown.T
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
        estimate = replace(self.estimate, weights=share * weights)
        if estimate.hinge:
            estimate = replace(estimate, hinge=estimate.hinge.unfolded(self.organ.inner_points))
        if share == 1 and estimate.hinge is self.estimate.hinge:
            return self
        eased, fitted = (each.bent(self.organ.probes, self.organ.probe_modes) for each in (estimate, self.estimate))
        return replace(self, estimate=estimate, excess_variance=self.excess_variance + ((eased - fitted) ** 2).sum(1))

    def start_for(self, scan: Scan, T_scan_model: np.ndarray) -> Estimate:
        """This shape at another pose, to start a fit of another scan from."""
        return replace(self.estimate, T=self._T_turned_organ @ centred_pose(self.organ, scan, T_scan_model))

    @property
    def inflation(self) -> float:
        return float(np.interp(self.estimate.bend, BENDS, INFLATIONS))

    @cached_property
    def _T_turned_organ(self) -> np.ndarray:
        """The rigid motion that is closest to the hinge's."""
        hinge, probes = self.estimate.hinge, self.organ.probes
        return best_rigid(probes, hinge(probes)) if hinge else np.eye(4)

    def _beyond_pose(self, points: np.ndarray, bending: np.ndarray) -> np.ndarray:
        """The displacements by the modes and the hinge that the rigid pose leaves."""
        if not (hinge := self.estimate.hinge):
            return bending
        return transformed(inverse(self._T_turned_organ), hinge(points + bending)) - points

    def _chunks(self, points: np.ndarray) -> list[np.ndarray]:
        return np.array_split(transformed(self.organ.T_organ_model, points), len(points) // CHUNK + 1)

    def _pose_motions(self, points: np.ndarray) -> np.ndarray:
        arms = points - self.estimate.T[:3, 3]
        # In metres from the camera, a wrong scale moves the whole organ along the view.
        growths = arms if self.camera is None else np.broadcast_to(self.estimate.T[:3, :3] @ self.camera, arms.shape)
        return np.concatenate([rigid_motions(arms), growths[:, :, None]], axis=2)

    def _moves(self, points: np.ndarray, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Three axes at each point, and N x 3 x K: its moves along them by each independent error of the fit."""
        spread, weights, hinge = self.estimate.spread.astype(np.float32), self.estimate.weights, self.estimate.hinge
        first_mode, modes = len(spread) - len(weights), modes[:, :, : len(weights)]
        moves = -(modes.reshape(3 * len(points), len(weights)) @ spread[:, first_mode:].T)
        axes, motions = np.eye(3), self._pose_motions(hinge(points) if hinge else points)
        if hinge:
            axes, rows = hinge_motions(hinge.numbers, points + modes @ weights)
            moves -= rows.reshape(-1, HINGE_COLUMNS) @ spread[:, first_mode - HINGE_COLUMNS : first_mode].T
            motions = axes @ motions
        moves += motions.reshape(-1, POSE_COLUMNS).astype(np.float32) @ spread[:, :POSE_COLUMNS].T
        return axes, moves.reshape(len(points), 3, len(spread))

    @cached_property
    def _at_probes(self) -> tuple[np.ndarray, np.ndarray]:
        return self._squares(self.organ.probes, self.organ.probe_modes)

    def _errors(
        self, variances: np.ndarray, missed: np.ndarray, excess_variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        variances, floor = variances + excess_variance, (self.min_error_m / self.organ.unit_m) ** 2
        rigid, elastic = MEAN_PER_RMS**2 * variances + missed, ELASTIC_MEAN_PER_RMS**2 * variances
        return np.sqrt(rigid + floor), np.sqrt(elastic + floor)

    def _squares(self, points: np.ndarray, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each point: the fit's variance, and the square of what the rigid pose misses."""
        moves, weights = self._moves(points, modes)[1], self.estimate.weights
        variances = self.inflation**2 * np.einsum("nij,nij->n", moves, moves) + (UNMODELLED * self.estimate.bend) ** 2
        if self.camera is not None:
            variances += SIZE_CHANGE**2 * ((points - transformed(self.estimate.T, self.camera)) ** 2).sum(1)
        missed = self._beyond_pose(points, modes[:, :, : len(weights)] @ weights)
        if self.T_reported is not None:
            T_own_reported = self.estimate.T @ np.linalg.solve(self.T_scan_centred, self.T_reported)
            T_own_reported = inverse(self._T_turned_organ) @ T_own_reported @ self.organ.T_model_organ
            missed += points - transformed(T_own_reported, points)
        return variances, (missed**2).sum(1)


def _volume_ratios(gradients: np.ndarray) -> np.ndarray:
    """The determinants of one plus each of 9 x N displacement gradients."""
    a, b, c, d, e, f, g, h, i = gradients
    a, e, i = a + 1, e + 1, i + 1
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


def centred_pose(organ: Organ, scan: Scan, T_scan_model: np.ndarray) -> np.ndarray:
    """`T_organ_centred` for a pose in the caller's frames."""
    return organ.T_organ_model @ np.linalg.solve(T_scan_model, scan.T_scan_centred)
