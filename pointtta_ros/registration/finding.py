"""Finding the organ in a cloud that is mostly other things, by making the mask that is missing."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.elastic.excess_variance import RAYS, seen_through
from pointtta_ros.registration.elastic.posterior import Posterior, centred_pose
from pointtta_ros.registration.elastic.solver import Estimate, Stage, refined
from pointtta_ros.registration.gate import LEAST_POINTS, USUAL_LOOSENESS, looseness_of, unusable
from pointtta_ros.registration.locator import Effort, Locator
from pointtta_ros.registration.observation import Observation
from pointtta_ros.registration.scan import MOST_POINTS, Scan
from pointtta_ros.registration.search.hypotheses import DIFFERENT, TRIAL, Hypotheses
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.verdicts import Cause, Source, Verdict

CLUTTERED = (Cause.TOO_LARGE, Cause.NO_MATCH, Cause.FREE_SPACE, Cause.DEGENERATE, Cause.AMBIGUOUS, Cause.UNCERTAIN)
REGIONS, REGION_RADIUS, REGION_OVERLAP, LEAST_REGION_SHARE = 8, 70.0, 0.75, 0.03
COUNTED_POINTS, REGION_CENTRES = 2048, 256
POSES_PER_REGION = 2
WIDE_BAND, BAND = 20.0, 5.0  # about the rigid surface, and about the bent one
CLOSELY = Stage(768, 64, (2.0, 1.0, 0.5, 0.0, 0.0))
MEASURED = Stage(MOST_POINTS, 64, (2.0,), pose_only=True)
MOST_SEEN_THROUGH = 0.08
# A mask flatters the fit that made it, so that fit must hold this many patches tightly, and more than any other does.
LEAST_SUPPORT, LEAST_LEAD = 50.0, 1.3
LEAST_SURROUNDINGS = 0.3  # the share of the cloud that is nowhere near the organ


class OrganFinder:
    def __init__(self, locator: Locator) -> None:
        self._locator, self._organ = locator, locator.organ

    def found(
        self, given: Observation, refused: Verdict | None, settings: RegistrationSettings
    ) -> tuple[Scan, Verdict] | None:
        """A part, and its accepted fit, of a cloud that was `refused` as a whole or was too large for a verdict."""
        if given.scale != "metric" or settings.method == "learned" or (refused and refused.cause not in CLUTTERED):
            return None
        poses = [refused.posterior.T_scan_model] if refused else []
        if refused and refused.posterior.estimate.inlier_share > 1 - LEAST_SURROUNDINGS / 2:
            return None
        poses += [T for region in self._regions(given) for T in self._proposed(region)]
        fits = [fit for T in self._distinct(poses + given.hints) if (fit := self._fitted(given, T))]
        if not fits:
            return None
        support, best = max(fits, key=lambda fit: fit[0])
        rivals = [own for own, fit in fits if self._apart(fit.T_scan_model, best.T_scan_model) > DIFFERENT]
        if support < max(LEAST_SUPPORT, LEAST_LEAD * max(rivals, default=0)):
            return None
        if (self._gaps(given.points, best.T_scan_model) > WIDE_BAND).mean() < LEAST_SURROUNDINGS:
            return None
        if not (scan := self.masked(given, best, best.T_scan_model)):
            return None
        verdict = self._locator.locate(scan, settings, [], Effort.SEARCH, best)
        is_same = self._apart(verdict.posterior.T_scan_model, best.T_scan_model) < DIFFERENT
        return (scan, replace(verdict, source=Source.SEARCH)) if is_same and not verdict.refusal else None

    def masked(self, given: Observation, known: Posterior, T_scan_model: np.ndarray) -> Scan | None:
        """The part of a cloud that lies on a known shape at about that pose."""
        if not (scan := self._around(given, T_scan_model)):
            return None
        distances = refined(self._organ, scan, known.start_for(scan, T_scan_model), MEASURED).distances
        scan = replace(scan, points=scan.points[np.abs(distances) < BAND], guidance=given.terms)
        return None if len(scan.points) < LEAST_POINTS or unusable(scan, self._organ) else scan

    def warm_up(self, given: Observation) -> None:
        self._fitted(given, given.hints[0])

    def _regions(self, given: Observation) -> list[Scan]:
        """Balls of about the organ's size, the fullest first."""
        points, radius_m = given.points, REGION_RADIUS * self._organ.unit_m
        some = points[np.random.default_rng(0).permutation(len(points))[:COUNTED_POINTS]]
        near, regions = cdist(some[:REGION_CENTRES], some) < REGION_OVERLAP * radius_m, list[np.ndarray]()
        while len(regions) < REGIONS and (counts := near.sum(1)).max() > LEAST_REGION_SHARE * len(some):
            regions.append(some[counts.argmax()])
            near &= ~near[counts.argmax()]
        crops = (points[np.linalg.norm(points - centre, axis=1) < radius_m] for centre in regions)
        scans = (Scan.of(crop, given.viewpoint, self._organ.unit_m) for crop in crops)
        return [scan for scan in scans if not unusable(scan, self._organ)]

    def _proposed(self, region: Scan) -> list[np.ndarray]:
        hypotheses = Hypotheses(self._organ, region)
        hypotheses.add_rigid(*self._locator.search(region), Source.SEARCH)
        return [self._posterior(region, each.estimate).T_scan_model for each in hypotheses.ranked[:POSES_PER_REGION]]

    def _fitted(self, given: Observation, T_scan_model: np.ndarray) -> tuple[float, Posterior] | None:
        """With its support: the patches that it holds, discounted if loosely."""
        if not (scan := self._around(given, T_scan_model)):
            return None
        estimate = refined(self._organ, scan, Estimate(centred_pose(self._organ, scan, T_scan_model)), TRIAL, CLOSELY)
        if seen_through(self._organ, scan, estimate).mean() > MOST_SEEN_THROUGH:
            return None
        support = estimate.patches_held / np.hypot(1, looseness_of(scan, estimate) / (2 * USUAL_LOOSENESS))
        return float(support), self._posterior(scan, estimate)

    def _around(self, given: Observation, T_scan_model: np.ndarray) -> Scan | None:
        points = given.points[self._gaps(given.points, T_scan_model) < WIDE_BAND]
        if len(points) < LEAST_POINTS:
            return None
        scan = Scan.of(points, given.viewpoint, self._organ.unit_m)
        some = given.points[np.random.default_rng(0).permutation(len(given.points))[: 2 * RAYS]]
        return replace(scan, surroundings=moved(np.linalg.inv(scan.T_scan_centred), some))

    def _gaps(self, points: np.ndarray, T_scan_model: np.ndarray) -> np.ndarray:
        field, inside = self._organ.field, moved(self._organ.T_organ_model @ np.linalg.inv(T_scan_model), points)
        in_grid = ((inside > 0) & (inside < np.array(field.planes.shape, np.float32) * field.cell)).all(1)
        return np.where(in_grid, np.abs(field(inside)[0]), np.inf)

    def _distinct(self, poses: list[np.ndarray]) -> list[np.ndarray]:
        kept: list[np.ndarray] = []
        for T in poses:
            if all(self._apart(T, other) > DIFFERENT / 2 for other in kept):
                kept.append(T)
        return kept

    def _apart(self, T_scan_model: np.ndarray, other: np.ndarray) -> float:
        probes = transformed(self._organ.T_model_organ, self._organ.probes)
        moves_m = transformed(T_scan_model, probes) - transformed(other, probes)
        return float(np.linalg.norm(moves_m, axis=1).mean()) / self._organ.unit_m

    def _posterior(self, scan: Scan, estimate: Estimate) -> Posterior:
        return Posterior.of(self._organ, estimate, scan, 0.0, np.zeros(len(self._organ.probes)))
