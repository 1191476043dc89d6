"""The joint fit of pose, depth bias, a lobe's hinge and deformation, as a Gaussian posterior.

How noisy the scan is, how much of it is clutter and how far the organ has bent are all estimated from the frame,
so a rigid organ is given no deformation.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.transforms import best_rigid, transformed
from pointtta_ros.registration.elastic.hinge import DEVIATIONS, MOST_TURN_RAD, Hinge
from pointtta_ros.registration.elastic.hinge_kernels import HINGE_COLUMNS
from pointtta_ros.registration.elastic.inliers import roughness, weigh_inliers
from pointtta_ros.registration.elastic.jacobian import BIAS_DEGREES, POSE_COLUMNS, move_pose, surface_rows
from pointtta_ros.registration.guidance.terms import Placement, joined_rows
from pointtta_ros.registration.organ.distance_field import f32
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.organ.modes import GRID_CELL
from pointtta_ros.registration.scan import Scan

# Deviations of a camera's range, as shares of it: one for the frame, then by degree across the image.
DEPTH_BIAS = np.take((0.011, 0.005, 0.003, 0.0015), BIAS_DEGREES)
MONOCULAR_BIAS = 3.0  # depth from one image is this much worse
LOG_RELIEF_DEVIATION = 0.6  # of relative depth
BIAS_RANGE = 250.0  # a camera that is made to work from further away is taken to be no worse
STEP_DEVIATIONS = (0.3, 0.3, 0.3, 30.0, 30.0, 30.0)  # a weak prior on each step of the pose
MISFIT = 0.05  # what the modes cannot express, as a share of the deformation
LEAST_NOISE, LEAST_MISFIT = 0.15, 0.1
WAKING_BEND, USUAL_BEND, MOST_BEND = 1.0, 6.0, 16.0
USUAL_WEIGHT = 1.5  # how many well-seen modes the usual bend counts for
ROUGHNESS_WEIGHT = 4.0  # the error that patches visibly share is the part of it that the modes did not absorb
RIGID_EVIDENCE = 3.0  # the nats by which a rigid organ must win
RIGID_PATCHES = 80  # a smaller scan cannot show that the rest of the organ is rigid


class OutlierModel(NamedTuple):
    sunk: float  # how likely clutter is under the surface, against over it
    reach: float  # how far from the surface clutter tends to be
    pooling: float  # how many points' worth a patch borrows from the whole scan's share of clutter


IN_VIEW = OutlierModel(sunk=0.25, reach=5.0, pooling=0.7)  # fat and instruments come in lumps, in front
WITHOUT_VIEWPOINT = OutlierModel(sunk=1.0, reach=10.0, pooling=4.0)


class Stage(NamedTuple):
    points: int
    modes: int
    floors: tuple[float, ...]  # the least inlier width of each step; at 0 the organ may be found rigid
    pose_only: bool = False
    reweights: bool = False  # with all modes: shifts the prior toward the kind of deformation that the scan shows


@dataclass(frozen=True)
class Estimate:
    T: np.ndarray  # T_organ_centred; it may carry a scale
    bias: np.ndarray = field(default_factory=lambda: np.zeros(0))
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of the organ's leading modes
    noise: float = 2.0
    bend: float = 5.0  # the RMS deformation that the prior expects; 0 once the organ is found rigid
    bias_size: float = 1.0  # of `DEPTH_BIAS`
    spread: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # spread.T @ spread: the covariance
    inlier_chances: np.ndarray = field(default_factory=lambda: np.zeros(0))  # each point's chance of being on the organ
    likelihood: float = 0.0  # the mean log likelihood of a point
    evidence: float = math.inf  # for bending, in nats
    patches_held: float = 0.0  # how many patches of the scan lie on the organ
    distances: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of each point from the bent surface
    hinge: Hinge | None = None
    guidance_nats: float = 0.0  # how much the guidance speaks against it

    @property
    def log_relief(self) -> float:
        return float(self.bias[len(DEPTH_BIAS) :].sum())

    def placement(self, organ: Organ, scan: Scan) -> Placement:
        return Placement(organ, self.T @ np.linalg.inv(scan.T_scan_centred), self.T[:3, 3], self.weights, self.hinge)

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Points of the organ's frame in the scan's centred one, moved by the pose and the hinge but not the modes."""
        return transformed(np.linalg.inv(self.T), self.hinge(points) if self.hinge else points)

    def bent(self, points: np.ndarray, modes: np.ndarray) -> np.ndarray:
        """The same with the `modes` at those points."""
        return self.placed(points + modes[:, :, : len(self.weights)] @ self.weights.astype(f32))

    @cached_property
    def inlier_share(self) -> float:
        return float(self.inlier_chances.sum()) / max(len(self.inlier_chances), 1)

    def flexible(self) -> "Estimate":
        """Free to bend again, if it was found rigid."""
        return self if self.bend >= WAKING_BEND else replace(self, bend=WAKING_BEND)

    def fits_like(self, earlier: "Estimate") -> bool:
        return self.inlier_share > earlier.inlier_share - 0.2 and self.noise < 1.6 * earlier.noise + 0.1


def refined(organ: Organ, scan: Scan, start: Estimate, *stages: Stage, steadiness: float = 0.0) -> Estimate:
    """`steadiness` is how hard the deformation is held to the start's, against a prior of 1 that holds it to none."""
    for stage in stages:
        start = _Solver(organ, scan, start, stage).solved(steadiness)
    return start


def distinct(organ: Organ, estimates: Iterable[Estimate], least: float) -> Iterator[Estimate]:
    """Those that put the organ over `least` from where each one kept before does, on average."""
    kept: list[np.ndarray] = []
    for each in estimates:
        placed = each.placed(organ.probes)
        if all(np.linalg.norm(placed - other, axis=1).mean() > least for other in kept):
            kept.append(placed)
            yield each


def without_hinge(organ: Organ, estimate: Estimate) -> Estimate:
    """The pose and the modes that come closest to a hinged shape, as a start."""
    assert estimate.hinge
    modes = organ.sample_modes[:, :, : len(estimate.weights)]
    turned = estimate.hinge(organ.samples + modes @ estimate.weights)
    T_organ_turned = best_rigid(turned, organ.samples)
    moves, rows = transformed(T_organ_turned, turned) - organ.samples, modes.reshape(turned.size, -1)
    weights = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), moves.ravel() @ rows)
    bend = min(math.sqrt((moves**2).sum(1).mean()), MOST_BEND)
    return replace(estimate, T=T_organ_turned @ estimate.T, weights=weights, bend=bend, hinge=None)


class _Solver:
    def __init__(self, organ: Organ, scan: Scan, start: Estimate, stage: Stage) -> None:
        self.organ, self.scan, self.stage, self.prior_mixture = organ, scan, stage, organ.prior_mixture
        self.prior_shift: np.ndarray | None = None
        self.surface = (organ.field.planes, f32(organ.field.cell), organ.mode_grid, f32(GRID_CELL))
        self.outliers = WITHOUT_VIEWPOINT if scan.viewpoint is None else IN_VIEW
        self.points, self.patches = scan.points[: stage.points], scan.patches[: stage.points]
        self.crowds = np.bincount(self.patches).astype(f32)
        self.crowd, self.clutter = self.crowds[self.patches], np.full(len(self.crowds), 0.1, f32)
        self.T, self.noise, self.bend, self.bias_size = start.T.copy(), start.noise, start.bend, start.bias_size
        self.depth_bias = DEPTH_BIAS[:0]
        if scan.viewpoint is not None:
            self.depth_bias = DEPTH_BIAS * BIAS_RANGE / max(BIAS_RANGE, math.hypot(*scan.viewpoint))
            self.depth_bias *= MONOCULAR_BIAS if scan.free_scale else 1.0
        self.hinge, self.first_hinge = start.hinge, POSE_COLUMNS + len(self.depth_bias) + scan.free_shift
        self.first_mode = self.first_hinge + HINGE_COLUMNS * bool(start.hinge)
        self.values = np.zeros(self.first_mode + (stage.modes if start.bend else 0))  # the pose's stay zero
        for part, known in [(self.bias, start.bias), (self.weights, start.weights)]:
            part[: len(known)] = known[: len(part)]
        self.evidence, self.held, self.guidance_nats = math.inf, self.weights.copy(), 0.0
        self.feet = moved(self.T, self.points)
        if start.hinge:
            self.values[self.first_hinge : self.first_mode] = start.hinge.changes
            self.feet = start.hinge.undone(organ.field, self.feet)
        self.rows = np.empty((len(self.points), len(self.values)), f32)

    @property
    def bias(self) -> np.ndarray:
        return self.values[POSE_COLUMNS : self.first_hinge]

    @property
    def weights(self) -> np.ndarray:
        return self.values[self.first_mode :]

    def solved(self, steadiness: float) -> Estimate:
        self._weigh(*self._linearise(), self.stage.floors[0])  # finds the feet and the clutter
        spread = np.zeros((0, 0))
        for floor in self.stage.floors:
            distances, cosines = self._linearise()
            inlier_chances, roots, likelihoods = self._weigh(distances, cosines, floor)
            if self.stage.pose_only:
                self._step_pose(distances * roots, roots)
            else:
                may_settle = len(self.crowds) >= RIGID_PATCHES and not (floor or self.stage.reweights or self.hinge)
                spread = self._step(distances * roots, roots, steadiness, may_settle)
        state = (self.T, self.bias, self.weights, self.noise, self.bend, self.bias_size)
        likelihood, patches_held = (
            float(np.log(likelihoods).sum()) / len(inlier_chances),
            float(inlier_chances @ (1 / self.crowd)),
        )
        fit = (inlier_chances, likelihood, self.evidence, patches_held, distances)
        return Estimate(*state, spread, *fit, self.hinge, self.guidance_nats)

    def _linearise(self) -> tuple[np.ndarray, np.ndarray]:
        hinge = self.hinge.numbers if self.hinge else np.empty(0, f32)
        shape = self.T, self.points, self.scan.lens, self.bias, hinge, self.weights
        return surface_rows(*self.surface, *shape, self.feet, self.rows)

    def _weigh(self, distances: np.ndarray, cosines: np.ndarray, floor: float) -> tuple[np.ndarray, ...]:
        """Each point's trust, the root of its precision, and its likelihood."""
        width = max(self.noise, floor)
        inlier_chances, weights, likelihoods, noise = weigh_inliers(
            distances, cosines, self.patches, self.crowds, self.clutter, (width, *self.outliers)
        )
        self.noise = max(LEAST_NOISE, noise)
        # Misfit is shared by a patch's points, so more of them do not average it away.
        shared = f32(
            (MISFIT * self.bend) ** 2
            + LEAST_MISFIT**2
            + ROUGHNESS_WEIGHT * roughness(distances, weights, self.patches, self.crowds)
        )
        return inlier_chances, np.sqrt(weights / (f32(width**2) + shared * self.crowd)), likelihoods

    def _prior(self) -> np.ndarray:
        """Each unknown's deviation. Steps are solved in these units, where the prior is the unit Gaussian."""
        prior = np.full(len(self.values), self.bend)
        prior[:6], prior[6] = STEP_DEVIATIONS, 0.3 if self.scan.free_scale else 1e-14
        prior[POSE_COLUMNS : self.first_hinge] = LOG_RELIEF_DEVIATION
        prior[POSE_COLUMNS:][: len(self.depth_bias)] = self.bias_size * self.depth_bias
        if self.hinge:
            prior[self.first_hinge : self.first_mode] = DEVIATIONS
        return prior

    def _with_guidance(self, residuals: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.scan.guidance:
            return residuals, rows
        placement = Estimate(self.T, weights=self.weights, hinge=self.hinge).placement(self.organ, self.scan)
        own, slopes, self.guidance_nats = joined_rows(self.scan.guidance, placement)
        no_bias = np.zeros((len(own), len(self.bias)))
        slopes = np.hstack([slopes[:, :POSE_COLUMNS], no_bias, slopes[:, POSE_COLUMNS:]])[:, : rows.shape[1]]
        return np.concatenate([residuals, own], dtype=f32), np.concatenate([rows, slopes], dtype=f32)

    def _step_pose(self, residuals: np.ndarray, roots: np.ndarray) -> None:
        prior = self._prior()[:POSE_COLUMNS]
        residuals, rows = self._with_guidance(residuals, self.rows[:, :POSE_COLUMNS] * roots[:, None])
        rows = rows * prior
        move_pose(self.T, -prior * lapack.dposv(rows.T @ rows + np.eye(POSE_COLUMNS), residuals @ rows)[1])

    def _step(self, residuals: np.ndarray, roots: np.ndarray, steadiness: float, may_settle: bool) -> np.ndarray:
        """One Gauss-Newton step on everything. Returns a root of the covariance."""
        size, first, prior, rows = len(self.values), self.first_mode, self._prior(), self.rows
        rows *= roots[:, None]
        residuals, rows = self._with_guidance(residuals, rows)
        H = (rows.T @ rows) * prior * prior[:, None]
        pull = H @ (self.values / prior) - prior * (residuals @ rows)
        diagonal = H.reshape(-1)[:: size + 1]
        diagonal += 1 + 1e-6 * diagonal  # the small part covers float32's rounding
        if self.stage.reweights and self.bend:
            self.prior_shift = self.prior_mixture.likeliest(H, pull) if self.prior_shift is None else self.prior_shift
            H[first:, first:] += self.prior_shift
        whiten = lapack.dtrtri(lapack.dpotrf(H.T, lower=1)[0], lower=1, overwrite_c=1)[0]
        scores = whiten @ pull
        if may_settle and self.bend:
            # The modes come last, so the leading block is the rigid fit and the tail is the evidence against it.
            self.evidence = scores[first:] @ scores[first:] / 2 + np.log(whiten.diagonal()[first:]).sum()
            if self.evidence < -RIGID_EVIDENCE:
                whiten, scores, prior, self.bend = whiten[:first, :first], scores[:first], prior[:first], 0.0
                self.rows = np.empty((len(self.points), first), f32)
        unknowns = found = scores @ whiten
        if steadiness and self.bend:
            diagonal[first:] += steadiness
            pull[first:] += steadiness * self.held / self.bend
            unknowns = lapack.dposv(H.T, pull, lower=1, overwrite_a=1)[1]
        self.values = unknowns * prior
        move_pose(self.T, self.values)
        self.values[:POSE_COLUMNS] = 0
        if self.hinge:
            changes = self.values[self.first_hinge : first]
            changes[:3] *= MOST_TURN_RAD / max(math.hypot(*changes[:3]), MOST_TURN_RAD)
            self.hinge = Hinge(self.hinge.cut, changes.copy())
        self._rescale_priors(found, 1 - np.einsum("ij,ij->j", whiten, whiten))
        return whiten * prior

    def _rescale_priors(self, found: np.ndarray, learnt: np.ndarray) -> None:
        """MacKay's update: each group's prior takes the size that the scan found the visible part of it to have."""
        modes, biases = slice(self.first_mode, None), slice(POSE_COLUMNS, POSE_COLUMNS + len(self.depth_bias))
        if self.bend and not self.stage.reweights:
            # A scan too small to show bending leaves the usual bend, not none.
            squares = self.bend**2 * (found[modes] @ found[modes]) + USUAL_WEIGHT * USUAL_BEND**2
            self.bend = min(math.sqrt(squares / (max(learnt[modes].sum(), 0) + USUAL_WEIGHT)), MOST_BEND)
        growth = math.sqrt((found[biases] @ found[biases] + 0.01) / (max(learnt[biases].sum(), 0) + 0.01))
        # Bias and bending look alike, so a bent organ is never taken as proof of a perfect sensor.
        least = max(0.003, 0.8 * min(1.0, self.bend / 2))
        self.bias_size = min(max(self.bias_size * growth, least), 2.0)
