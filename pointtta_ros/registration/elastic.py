"""The joint fit of pose, depth bias and deformation, as a Gaussian posterior.

How noisy the scan is, how much of it is clutter and how far the organ has bent are all estimated from the frame,
so a rigid organ is given no deformation.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.spatial.transform import Rotation

from pointtta_ros.geometry.distance_field import f32
from pointtta_ros.geometry.inliers import weigh_inliers
from pointtta_ros.geometry.surface_rows import BIAS_DEGREES, POSE_COLUMNS, surface_rows
from pointtta_ros.registration.modes import GRID_CELL
from pointtta_ros.registration.organ import Organ
from pointtta_ros.registration.scan import Scan

DEPTH_BIAS = (0.012, 0.005, 0.0025, 0.001)  # deviations of range, as shares of it, by degree across the image
STEP_DEVIATIONS = (0.3, 0.3, 0.3, 30.0, 30.0, 30.0)  # a weak prior on each step of the pose
LEAST_NOISE, LEAST_BEND, MOST_BEND = 0.15, 0.05, 16.0
RIGID_EVIDENCE = 4.0  # nats that deformation must earn to be kept
MISFIT = 0.08
MISFIT_EYE = 0.2
SUNK = 0.1
REACH = 5.0
POOL = 0.7
TOP = 0.95
BEND_PRIOR = 2.0
BIAS_FLOOR = 0.8
BLIND = 0.5
FAINT = 0.1


class Stage(NamedTuple):
    points: int
    modes: int
    floors: tuple[float, ...]  # the least inlier width of each step
    settles: bool = False  # may conclude that the organ is rigid
    rigid: bool = False  # moves the pose alone


@dataclass(frozen=True)
class Estimate:
    T: np.ndarray  # T_organ_centred; it may carry a scale
    bias: np.ndarray = field(default_factory=lambda: np.zeros(0))
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of the organ's leading modes
    noise: float = 2.0
    bend: float = 5.0  # the RMS deformation that the prior expects; 0 once the organ is found rigid
    bias_size: float = 1.0  # of `DEPTH_BIAS`
    # What the last step found:
    spread: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # spread.T @ spread: the covariance
    trust: np.ndarray = field(default_factory=lambda: np.zeros(0))  # each point's chance of being on the organ
    likelihood: float = 0.0  # the mean log likelihood of a point
    patches_held: float = 0.0  # how many patches of the scan lie on the organ


def refined(organ: Organ, scan: Scan, start: Estimate, *stages: Stage, steadiness: float = 0.0) -> Estimate:
    """`steadiness` is how hard the deformation is held to the start's, against a prior of 1 that holds it to none."""
    for stage in stages:
        start = _Solver(organ, scan, start, stage).solved(steadiness)
    return start


class _Solver:
    def __init__(self, organ: Organ, scan: Scan, start: Estimate, stage: Stage) -> None:
        self.organ, self.scan, self.stage = organ, scan, stage
        self.points, self.patches = scan.points[: stage.points], scan.patches[: stage.points]
        self.crowds = np.bincount(self.patches).astype(f32)
        self.crowd, self.clutter = self.crowds[self.patches], np.full(len(self.crowds), 0.1, f32)
        self.T, self.noise, self.bend, self.bias_size = start.T.copy(), start.noise, start.bend, start.bias_size
        self.bias_sizes = np.take(DEPTH_BIAS, BIAS_DEGREES)[: 0 if scan.viewpoint is None else None]
        self.first_mode = POSE_COLUMNS + len(self.bias_sizes)
        self.values = np.zeros(self.first_mode + (stage.modes if start.bend else 0))  # the pose's stay zero
        for part, known in [(self.bias, start.bias), (self.weights, start.weights)]:
            part[: len(known)] = known[: len(part)]
        self.held = self.weights.copy()
        left, sizes, right = np.linalg.svd(self.T[:3, :3])
        self.T[:3, :3] = left @ right * (sizes.mean() if scan.free_scale else 1.0)
        self.feet = self.points @ self.T[:3, :3].T.astype(f32) + self.T[:3, 3].astype(f32)
        self.rows = np.empty((len(self.points), len(self.values)), f32)

    @property
    def bias(self) -> np.ndarray:
        return self.values[POSE_COLUMNS : self.first_mode]

    @property
    def weights(self) -> np.ndarray:
        return self.values[self.first_mode :]

    def solved(self, steadiness: float) -> Estimate:
        self._weigh(*self._linearise(), self.stage.floors[0])
        for floor in self.stage.floors:
            distances, cosines = self._linearise()
            trust, precisions, likelihoods = self._weigh(distances, cosines, floor)
            spread = self._step(distances, precisions, steadiness)
        state = (self.T, self.bias, self.weights, self.noise, self.bend, self.bias_size)
        return Estimate(*state, spread, trust, float(np.log(likelihoods).mean()), float(trust @ (1 / self.crowd)))

    def _linearise(self) -> tuple[np.ndarray, np.ndarray]:
        surface = (self.organ.field.planes, f32(self.organ.field.cell), self.organ.mode_grid, f32(GRID_CELL))
        state = (self.scan.lens, self.bias.astype(f32), self.weights.astype(f32), self.feet, self.rows)
        return surface_rows(*surface, self.T.astype(f32), self.points, *state)

    def _weigh(self, distances: np.ndarray, cosines: np.ndarray, floor: float) -> tuple[np.ndarray, ...]:
        blind = self.scan.viewpoint is None
        width = max(self.noise, floor)
        trust, weights, likelihoods, noise = weigh_inliers(
            distances,
            cosines,
            self.patches,
            self.crowds,
            self.clutter,
            f32(width),
            f32(BLIND if blind else SUNK),
            f32(REACH),
            f32(POOL),
            f32(TOP),
        )
        self.noise = max(LEAST_NOISE, float(noise))
        # What the modes cannot express is shared by a patch's points, so more of them do not average it away.
        misfit = ((MISFIT if blind else MISFIT_EYE) * self.bend) ** 2 + FAINT**2
        return trust, weights / (f32(width**2) + f32(misfit) * self.crowd), likelihoods

    def _step(self, distances: np.ndarray, precisions: np.ndarray, steadiness: float) -> np.ndarray:
        """One Gauss-Newton step, in unknowns scaled so that their prior is the unit Gaussian."""
        size, first, roots = len(self.values), self.first_mode, np.sqrt(precisions)
        rows = self.rows
        rows *= roots[:, None]
        prior = np.full(size, self.bend)
        prior[:6], prior[6] = STEP_DEVIATIONS, 0.3 if self.scan.free_scale else 1e-12
        prior[POSE_COLUMNS:first] = self.bias_size * self.bias_sizes
        if self.stage.rigid:
            return self._step_pose(
                rows[:, :POSE_COLUMNS] * prior[:POSE_COLUMNS], distances * roots, prior[:POSE_COLUMNS]
            )
        H = (rows.T @ rows) * prior * prior[:, None]
        pull = H @ (self.values / prior) - prior * ((distances * roots) @ rows)
        H.flat[:: size + 1] += 1 + 1e-6 * H.diagonal()  # the small part covers float32's rounding
        factor = lapack.dpotrf(H.T, lower=1)[0]
        narrowing = np.log(factor.diagonal())
        whiten = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        scores = whiten @ pull
        # The modes come last, so the leading block is the rigid fit and the tail is the evidence against it.
        gain = (scores[first:] ** 2 / 2 - narrowing[first:]).sum()
        if self.stage.settles and self.bend and gain < RIGID_EVIDENCE:
            whiten, scores, prior, self.bend = whiten[:first, :first], scores[:first], prior[:first], 0.0
            self.rows = np.empty((len(self.points), first), f32)
        found = scores @ whiten
        unknowns, learnt = found, 1 - np.einsum("ij,ij->j", whiten, whiten)
        if steadiness and self.bend:
            H.flat[first * (size + 1) :: size + 1] += steadiness
            pull[first:] += steadiness * self.held / self.bend
            unknowns = lapack.dposv(H.T, pull, lower=1, overwrite_a=1)[1]
        self._move(unknowns * prior)
        self._rescale_priors(found, learnt)
        return whiten * prior

    def _step_pose(self, rows: np.ndarray, residuals: np.ndarray, prior: np.ndarray) -> np.ndarray:
        self.values[:POSE_COLUMNS] = -prior * lapack.dposv(rows.T @ rows + np.eye(POSE_COLUMNS), residuals @ rows)[1]
        self._move(self.values)
        return np.zeros((0, 0))

    def _move(self, values: np.ndarray) -> None:
        self.T[:3, :3] = math.exp(values[6]) * Rotation.from_rotvec(values[:3]).as_matrix() @ self.T[:3, :3]
        self.T[:3, 3] += values[3:6]
        values[:POSE_COLUMNS] = 0
        self.values = values

    def _rescale_priors(self, found: np.ndarray, learnt: np.ndarray) -> None:
        """MacKay's update: each group's prior takes the size that the part of it seen by the scan turned out to have."""

        def growth(group: slice, inertia: float) -> float:
            return math.sqrt((found[group] @ found[group] + inertia) / (max(learnt[group].sum(), 0) + inertia))

        if self.bend:
            self.bend = min(max(self.bend * growth(slice(self.first_mode, None), BEND_PRIOR), LEAST_BEND), MOST_BEND)
        # Bias and bending look alike, so a bent organ is never taken as proof of a perfect sensor.
        least = max(0.003, BIAS_FLOOR * min(1.0, self.bend / 2))
        self.bias_size = min(max(self.bias_size * growth(slice(POSE_COLUMNS, self.first_mode), 0.01), least), 2.0)
