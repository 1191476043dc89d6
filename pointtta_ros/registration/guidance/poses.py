"""Guidance on the pose as a whole: a rough pose, and the direction from which the organ is seen."""

import numpy as np

from pointtta_ros.geometry.measures import mean_moves
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import best_rigid, transformed
from pointtta_ros.registration.elastic.jacobian import POSE_COLUMNS
from pointtta_ros.registration.guidance.terms import Placement, Rows, Term, gaussian_rows, without_scale
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.organ.modes import rigid_motions

MOST_PINNING_ERROR = 30.0  # an RMS over the organ
MOST_VIEW_NATS = 6.0  # so that a clearly better pose still wins, and the direction is reported
TURN_ARM = 30.0  # when starts are ranked, a radian off the view's direction counts as this length


def moved_covariance(covariance: np.ndarray, offset_m: np.ndarray) -> np.ndarray:
    """A pose's 6 x 6 covariance, position then turn, at a point `offset_m` from where it was given."""
    carry = np.eye(6)
    carry[:3, 3:] = rigid_motions(offset_m[None])[0, :, :3]
    return carry @ covariance @ carry.T


def covariance_about_centre(organ: Organ, T_scan_model: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Of the model frame, from the RMS metres by which the organ's centre is off and radians by which it is turned."""
    centre_m = without_scale(T_scan_model) @ transformed(organ.T_model_organ, organ.probes.mean(0))
    return moved_covariance(np.diag(error.repeat(3) ** 2 / 3), -centre_m)


class RoughPose(Term):
    name, trust = "the initial pose", 1.5

    def __init__(self, organ: Organ, T_scan_model: np.ndarray, covariance: np.ndarray, at_camera: bool) -> None:
        """`covariance` is that of the model frame. `at_camera` holds the scan's origin, which has no scale."""
        self._organ, self._T_organ_scan = organ, organ.T_organ_model @ np.linalg.inv(T_scan_model)
        self._R_scan_organ = R = without_scale(T_scan_model)
        self._point = self._T_organ_scan[:3, 3] if at_camera else organ.probes.mean(0)
        self._seen = transformed(np.linalg.inv(self._T_organ_scan), self._point)
        covariance = moved_covariance(covariance, R @ transformed(organ.T_model_organ, self._point))
        into_organ = np.kron(np.diag([1 / organ.unit_m, 1]), R.T)
        root = np.linalg.cholesky(into_organ @ covariance @ into_organ.T)
        self._whiten, moves = np.linalg.inv(root), rigid_motions(organ.probes - self._point) @ np.roll(root, 3, 0)
        self.pins_pose = bool((moves**2).sum((1, 2)).mean() < MOST_PINNING_ERROR**2)

    def rows(self, placement: Placement) -> Rows:
        probes, seen = self._organ.probes, placement.seen(self._seen)
        T_turned = best_rigid(probes, placement.hinge(probes)) if placement.hinge else np.eye(4)
        turn = without_scale(placement.T_organ_scan) @ self._R_scan_organ @ T_turned[:3, :3].T
        errors = np.append(seen - transformed(T_turned, self._point), _rotation_vector(turn))
        slopes, arm = np.zeros((6, POSE_COLUMNS)), seen - placement.pivot
        slopes[:3, :6], slopes[:3, 6], slopes[3:, :3] = rigid_motions(arm[None])[0], arm, np.eye(3)
        return gaussian_rows(self._whiten @ errors, self._whiten @ slopes, placement)

    def rigid_gaps(self, poses: np.ndarray) -> np.ndarray:
        changes = np.zeros_like(poses)
        changes[:, :3, :3] = without_scale(poses) @ self._R_scan_organ - np.eye(3)
        changes[:, :3, 3] = poses[:, :3] @ np.append(self._seen, 1) - self._point
        return mean_moves(changes, self._organ.probes[::8] - self._point) ** 2

    def starts(self, free_scale: bool) -> list[np.ndarray]:
        return [self._T_organ_scan]


class ViewDirection(Term):
    name = "the view's direction"

    def __init__(self, in_model: np.ndarray, in_scan: np.ndarray, error_rad: float) -> None:
        self._in_model, self._in_scan, self._deviation = unit(in_model), unit(in_scan), error_rad / np.sqrt(2)

    def rows(self, placement: Placement) -> Rows:
        seen = without_scale(placement.T_organ_scan) @ self._in_scan
        slopes = rigid_motions(seen[None])[0, :, :3]
        rows = gaussian_rows((seen - self._in_model) / self._deviation, slopes / self._deviation, placement)
        return rows._replace(nats=min(rows.nats, MOST_VIEW_NATS))

    def rigid_gaps(self, poses: np.ndarray) -> np.ndarray:
        # Most poses that it allows are as good as each other, and the scan has to choose among them.
        chords = np.linalg.norm(without_scale(poses) @ self._in_scan - self._in_model, axis=1)
        return (TURN_ARM * (chords - 2 * self._deviation).clip(0)) ** 2


def _rotation_vector(R: np.ndarray) -> np.ndarray:
    """SciPy's takes longer than the rest of a step. Near a half turn only the angle is exact, which is enough."""
    skew = np.array([R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]]) + 1e-12
    return unit(skew) * np.arctan2(np.linalg.norm(skew), R.trace() - 1)
