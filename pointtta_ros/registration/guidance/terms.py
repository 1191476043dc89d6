"""What every kind of guidance gives a fit: residuals in units of their own error, and derivatives.

A term keeps what was seen in the caller's frame, so it serves any `Scan` of that cloud.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.elastic.hinge import Hinge
from pointtta_ros.registration.elastic.hinge_kernels import HINGE_COLUMNS, hinge_motions
from pointtta_ros.registration.elastic.jacobian import POSE_COLUMNS
from pointtta_ros.registration.organ.model import Organ

LEAST_CHANCE = 1e-3  # of so large a misfit, if the guidance were right
LEAST_REDUNDANCY = 0.1  # where a term alone holds the fit, what is left of its misfit is mostly rounding


class Rows(NamedTuple):
    residuals: np.ndarray
    slopes: np.ndarray  # by the pose's columns, then the hinge's, then the modes
    nats: float  # the negative log likelihood, from that of a perfect match


@dataclass(frozen=True)
class Placement:
    """The organ as a fit has it."""

    organ: Organ
    T_organ_scan: np.ndarray
    pivot: np.ndarray  # about which a step of the pose turns and scales, in the organ's frame
    weights: np.ndarray
    hinge: Hinge | None

    @property
    def columns(self) -> int:
        return POSE_COLUMNS + HINGE_COLUMNS * bool(self.hinge) + len(self.weights)

    def seen(self, scan_points: np.ndarray) -> np.ndarray:
        return transformed(self.T_organ_scan, scan_points)

    def bent(self, points: np.ndarray, modes: np.ndarray) -> np.ndarray:
        moved = points + modes[:, :, : len(self.weights)] @ self.weights
        return self.hinge(moved) if self.hinge else moved

    def slopes(self, seen: np.ndarray, points: np.ndarray, modes: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Of `along . (seen - bent(points))`."""
        arms, modes = seen - self.pivot, modes[:, :, : len(self.weights)]
        columns = [np.cross(arms, along), along, (arms * along).sum(1, keepdims=True)]
        if self.hinge:
            axes, motions = hinge_motions(self.hinge.numbers, points + modes @ self.weights)
            along = np.linalg.solve(axes.transpose(0, 2, 1), along[:, :, None])[:, :, 0]
            columns.append(-(along[:, None] @ motions)[:, 0])
        return np.hstack([*columns, -(along[:, None] @ modes)[:, 0]])


class Term(ABC):
    name: str  # as a sentence has it
    trust = 0.0  # the margin by which the scan alone must prefer another pose, to outvote it
    is_carried = False  # from an earlier frame
    pins_pose = False  # it leaves about one pose, where weaker guidance only rules some out
    marks_organ = False  # it was picked on the organ in this very scan, so that is no drape

    @abstractmethod
    def rows(self, placement: Placement) -> Rows: ...

    @abstractmethod
    def rigid_gaps(self, poses: np.ndarray) -> np.ndarray:
        """For each of many `T_organ_scan`, the mean squared misfit in the organ's units."""

    def is_contradicted(self, placement: Placement, spread: np.ndarray) -> bool:
        """`spread.T @ spread` is the fit's covariance. The fit gave way to the term, so the misfit is as without it."""
        residuals, slopes, _ = self.rows(placement)
        leverages, axes = np.linalg.eigh((moves := slopes @ spread.T) @ moves.T)
        squares = (residuals @ axes) ** 2 / (1 - leverages).clip(LEAST_REDUNDANCY)
        return bool(chi2.sf(squares.sum(), len(residuals)) < LEAST_CHANCE)

    def starts(self, free_scale: bool) -> list[np.ndarray]:
        """Poses `T_organ_scan` that it gives by itself."""
        return []


def gaussian_rows(residuals: np.ndarray, slopes: np.ndarray, placement: Placement) -> Rows:
    """`slopes` may leave out the columns after the pose's."""
    whole = np.zeros((len(slopes), placement.columns))
    whole[:, : slopes.shape[1]] = slopes
    return Rows(residuals, whole, float(residuals @ residuals) / 2)


def joined_rows(terms: tuple[Term, ...], placement: Placement) -> Rows:
    residuals, slopes, nats = zip(*(term.rows(placement) for term in terms), strict=True)
    return Rows(np.concatenate(residuals), np.concatenate(slopes), sum(nats))


def pin_pose(terms: tuple[Term, ...]) -> bool:
    return any(term.pins_pose for term in terms)


def without_scale(poses: np.ndarray) -> np.ndarray:
    """The rotations of one pose or many."""
    return poses[..., :3, :3] / np.linalg.norm(poses[..., :3, :1], axis=-2, keepdims=True)
