"""Guidance that was picked on the organ: landmarks, curves and the silhouette."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.farthest import spread_rows
from pointtta_ros.geometry.sampling import unit, voxel_means
from pointtta_ros.geometry.transforms import best_rigid, transformed
from pointtta_ros.registration.guidance.terms import Placement, Rows, Term, gaussian_rows, without_scale
from pointtta_ros.registration.local_planes import patch_planes
from pointtta_ros.registration.organ.model import Organ

SEEN_POINTS, RANKED_POINTS, RANKED_CURVE_POINTS = 40, 8, 24
KNOT_CELL, CURVE_STEP, SMOOTHING = 4.0, 2.0, 6.0
SHARED_ERROR_REACH = 12.0  # points of a curve that are this near each other were drawn with the same error
MOST_CURVE_ERRORS = 2.5  # which three quarters of a curve must lie within
RAY_SAMPLES = 48
LEAST_CURVE_ARM = 20.0


class Sightings(NamedTuple):
    """Points of the scan's frame or, with an `eye`, only the rays from there through them."""

    points: np.ndarray
    eye: np.ndarray | None = None

    def spread(self, count: int) -> "Sightings":
        places = self.points if self.eye is None else unit(self.points - self.eye)
        return self._replace(points=self.points[spread_rows(places, count)])

    def rays(self, placement: Placement) -> tuple[np.ndarray, np.ndarray]:
        assert self.eye is not None
        eye = placement.seen(self.eye)
        return eye, unit(placement.seen(self.points) - eye)

    def nearest_to(self, placement: Placement, targets: np.ndarray) -> np.ndarray:
        """In the organ's frame: the points, or where each ray comes nearest to its target."""
        if self.eye is None:
            return placement.seen(self.points)
        eye, rays = self.rays(placement)
        return eye + rays * ((targets - eye) * rays).sum(1, keepdims=True).clip(LEAST_CURVE_ARM)

    def squared_gaps(self, poses: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Poses x sightings x targets."""
        poses, targets = poses.astype(np.float32), targets.astype(np.float32)
        scales = np.linalg.norm(poses[:, :3, :1], axis=1, keepdims=True)
        origin = (self.points.mean(0) if self.eye is None else self.eye).astype(np.float32)
        # Along the scan's axes, in the organ's units.
        local = (targets - (poses[:, :3, :3] @ origin + poses[:, :3, 3])[:, None]) @ without_scale(poses)
        squares, arms = (local * local).sum(2)[:, None], (self.points - origin).astype(np.float32)
        if self.eye is None:
            return squares - 2 * scales * (arms @ local.transpose(0, 2, 1)) + scales**2 * (arms * arms).sum(1)[:, None]
        return squares - (unit(arms) @ local.transpose(0, 2, 1)).clip(0) ** 2


class Landmarks(Term):
    name, trust = "the landmarks", 2.0

    def __init__(self, organ: Organ, in_model: np.ndarray, seen: Sightings, error_m: float) -> None:
        self._points, self._seen = transformed(organ.T_organ_model, in_model), seen
        self._modes, self._deviation = organ.modes(self._points), error_m / organ.unit_m / np.sqrt(3)
        self._unit_m, self.marks_organ = organ.unit_m, len(in_model) >= 3
        self.pins_pose = self.marks_organ

    def rows(self, placement: Placement) -> Rows:
        bent = placement.bent(self._points, self._modes)
        seen, axes = self._seen.nearest_to(placement, bent), np.tile(np.eye(3), (len(bent), 1, 1))
        if self._seen.eye is not None:
            rays = self._seen.rays(placement)[1]
            axes = np.stack([across := unit(np.cross(rays, (0.3, 0.5, 0.81))), np.cross(rays, across)], 1)
        each, along = np.arange(len(bent)).repeat(axes.shape[1]), axes.reshape(-1, 3)
        slopes = placement.slopes(seen[each], self._points[each], self._modes[each], along)
        residuals = ((seen - bent)[each] * along).sum(1)
        return gaussian_rows(residuals / self._deviation, slopes / self._deviation, placement)

    def rigid_gaps(self, poses: np.ndarray) -> np.ndarray:
        some = self._seen._replace(points=self._seen.points[:RANKED_POINTS])
        return some.squared_gaps(poses, self._points[:RANKED_POINTS]).diagonal(axis1=1, axis2=2).mean(1)

    def starts(self, free_scale: bool) -> list[np.ndarray]:
        seen, spread = self._seen.points, self._seen.points.var(0).sum()
        if len(seen) < 3 or not spread:
            return []
        scale = np.sqrt(self._points.var(0).sum() / spread) if free_scale else 1 / self._unit_m
        return [best_rigid(seen * scale, self._points) @ np.diag([scale, scale, scale, 1.0])]


class _Drawn(Term):
    """A line of sightings, each matched to the nearest part of the organ that it may be."""

    def __init__(self, organ: Organ, seen: Sightings, error_m: float) -> None:
        self._seen, self._error = seen.spread(SEEN_POINTS), error_m / organ.unit_m

    def _robust_rows(self, gaps: np.ndarray, slopes: np.ndarray, places: np.ndarray, outliers: float) -> Rows:
        """`gaps` are each sighting's distance. Student's t with `outliers` as the inverse of its degrees."""
        shares = 1 / (cdist(places, places) < SHARED_ERROR_REACH).sum(1)
        squares = (gaps / self._error) ** 2
        roots = np.sqrt(shares * (1 + outliers) / (1 + outliers * squares)) / self._error
        nats = (1 + outliers) / (2 * outliers) * shares @ np.log1p(outliers * squares)
        return Rows(gaps * roots, slopes * roots[:, None], float(nats))


class Curve(_Drawn):
    """What was seen may be any part of the model's curve, in any order."""

    trust, pins_pose, marks_organ = 3.0, True, True

    def __init__(self, organ: Organ, name: str, in_model: np.ndarray, seen: Sightings, error_m: float) -> None:
        super().__init__(organ, seen, error_m)
        self.name = f"the curve {name!r}"
        self._points, self._tangents = _centre_line(transformed(organ.T_organ_model, in_model))
        self._modes = organ.modes(self._points)

    def rows(self, placement: Placement) -> Rows:
        seen, matched, offsets = self._matches(placement)
        points, along = self._points[matched], unit(offsets)
        slopes = placement.slopes(seen, points, self._modes[matched], along)
        return self._robust_rows(np.linalg.norm(offsets, axis=1), slopes, points, 1 / 4)

    def is_contradicted(self, placement: Placement, spread: np.ndarray) -> bool:
        gaps = np.linalg.norm(self._matches(placement)[2], axis=1)
        return bool(np.quantile(gaps, 0.75) > MOST_CURVE_ERRORS * self._error)

    def rigid_gaps(self, poses: np.ndarray) -> np.ndarray:
        some = self._seen._replace(points=self._seen.points[:RANKED_POINTS])
        return some.squared_gaps(poses, self._points[spread_rows(self._points, RANKED_CURVE_POINTS)]).min(2).mean(1)

    def _matches(self, placement: Placement) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each sighting's place, its point of the curve, and its offset from the curve there."""
        bent = placement.bent(self._points, self._modes)
        matched = self._seen.squared_gaps(placement.T_organ_scan[None], bent)[0].argmin(1)
        seen, tangents = self._seen.nearest_to(placement, bent[matched]), self._tangents[matched]
        if self._seen.eye is not None:
            rays = self._seen.rays(placement)[1]
            tangents = unit(tangents - rays * (tangents * rays).sum(1, keepdims=True))
        offsets = seen - bent[matched]
        # Sliding along the curve costs nothing, except past its end.
        slides = (offsets * tangents).sum(1, keepdims=True).clip(-CURVE_STEP, CURVE_STEP)
        return seen, matched, offsets - slides * tangents


class Silhouette(_Drawn):
    """Rays that graze the organ. A mask also ends where something covers it, so rays may well cut into it."""

    name = "the silhouette"

    def rows(self, placement: Placement) -> Rows:
        seen, feet, normals, gaps = self._grazing(placement)
        slopes = placement.slopes(seen, feet, placement.organ.modes(feet), normals)
        # Where it cuts deep, it is the outline of something else.
        counted = np.where(gaps < 0, np.exp(-((gaps / (2 * self._error)) ** 2) / 2), 1.0)
        return self._robust_rows(gaps * counted, slopes * counted[:, None], feet, 1 / 4)

    def is_contradicted(self, placement: Placement, spread: np.ndarray) -> bool:
        return bool(np.quantile(self._grazing(placement)[3], 0.75) > MOST_CURVE_ERRORS * self._error)

    def rigid_gaps(self, poses: np.ndarray) -> np.ndarray:
        return np.zeros(len(poses))  # too weak to rank poses by

    def _grazing(self, placement: Placement) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Where each ray is deepest in the organ or nearest to it, the surface there, and the signed distance."""
        organ, (eye, rays) = placement.organ, self._seen.rays(placement)
        ranges = np.linalg.norm(organ.surface_points[:256] - eye, axis=1)
        samples = (eye + rays[:, None] * np.linspace(ranges.min(), ranges.max(), RAY_SAMPLES)[:, None]).reshape(-1, 3)
        rest = placement.hinge.undone(organ.field, samples.astype(np.float32)) if placement.hinge else samples
        distances = organ.field(rest)[0].reshape(len(rays), -1)
        lowest = distances.argmin(1) + RAY_SAMPLES * np.arange(len(rays))
        seen, rest = samples[lowest], rest[lowest] - organ.modes.displacement(rest[lowest], placement.weights)
        gaps, normals = organ.field(rest)
        return seen, rest - gaps[:, None] * normals, unit(normals - rays * (normals * rays).sum(1)[:, None]), gaps


def _centre_line(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Even points and tangents, of sparse control points and of a painted band of vertices alike."""
    knots = voxel_means(points, KNOT_CELL)[0]
    tree = minimum_spanning_tree(cdist(knots, knots)).tocoo()
    counts = np.ceil(2 * tree.data / CURVE_STEP).astype(int) + 1
    dense = [np.linspace(knots[a], knots[b], count) for a, b, count in zip(tree.row, tree.col, counts, strict=True)]
    line = np.concatenate([knots, *dense])
    _, middles, _, axes = patch_planes(places := voxel_means(line, CURVE_STEP)[0], line, SMOOTHING)
    tangents = axes[:, :, 2]
    return middles + tangents * ((places - middles) * tangents).sum(1, keepdims=True), tangents
