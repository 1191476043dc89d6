"""Whether a pose may be trusted, and if not, why."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyvander2d

from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.elastic import Estimate
from pointtta_ros.registration.organ import Organ
from pointtta_ros.registration.posterior import Posterior
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.settings import RegistrationSettings

LEAST_POINTS = 50
LEAST_RADIUS, MOST_RADIUS = 12.0, 250.0
LEAST_INLIER_SHARE = 0.28
MOST_NOISE = 5.0
MOST_HIDDEN_SHARE, HIDDEN_DEPTH = 0.15, 10.0
LEAST_RELIEF, LEAST_SHEET_MISFIT = 1.1, 0.8
FORCED_SHARE, FORCED_MARGIN, FORCED_ERROR = 0.8, 3.0, 15.0
CHECKED_POINTS = 128


@dataclass(frozen=True)
class Verdict:
    posterior: Posterior
    source: str
    margin: float
    reason: str
    viewpoint: np.ndarray | None  # in the caller's frame, if it was used

    @property
    def code(self) -> str:
        return self.reason.partition(":")[0]


def unusable(scan: Scan, organ: Organ) -> str:
    """Why no pose of this scan could be trusted, or ""."""
    across_m = 2 * scan.radius * organ.unit_m
    if scan.radius > MOST_RADIUS:
        return (
            f"too_large: half of the scan spreads over more than {across_m:.3g} m; give it in metres "
            "(check cloud_units), and keep only the organ by a label or a region"
        )
    if scan.radius < LEAST_RADIUS:
        return f"too_small: half of the scan lies within {across_m * 1000:.2g} mm; show more, or check its units"
    return too_few(len(scan.points))


def too_few(count: int) -> str:
    return f"too_few_points: {count} usable points, and {LEAST_POINTS} are needed" if count < LEAST_POINTS else ""


def judged(scan: Scan, posterior: Posterior, margin: float, source: str, settings: RegistrationSettings) -> Verdict:
    reason = _mismatch(posterior.organ, scan, posterior.estimate) or _doubt(scan, posterior, margin, settings)
    if not reason and source != "tracked":
        reason = _something_else(scan, posterior, margin)
    viewpoint = None if scan.viewpoint is None else transformed(scan.T_scan_centred, scan.viewpoint)
    return Verdict(posterior, source, margin, reason, viewpoint)


def _mismatch(organ: Organ, scan: Scan, estimate: Estimate) -> str:
    unit_mm, share = organ.unit_m * 1000, float(estimate.trust.mean())
    if not share >= LEAST_INLIER_SHARE:
        return f"no_match: only {share:.0%} of the scan lies on the organ"
    if estimate.noise > MOST_NOISE:
        return f"no_match: the scan scatters by {estimate.noise * unit_mm:.1f} mm about the organ's surface"
    if (hidden := hidden_share(organ, scan, estimate)) > MOST_HIDDEN_SHARE:
        return f"free_space: the organ would hide {hidden:.0%} of what the camera saw"
    return ""


def _doubt(scan: Scan, posterior: Posterior, margin: float, settings: RegistrationSettings) -> str:
    if relief(scan, posterior.estimate) < LEAST_RELIEF:
        return "degenerate: a plane, ball or tube fits the scan as well as the organ does; show an edge or more of it"
    if margin < settings.min_margin:
        return f"ambiguous: a different pose fits about as well (margin {margin:.2f}, under {settings.min_margin:g})"
    return too_uncertain(posterior, settings)


def _something_else(scan: Scan, posterior: Posterior, margin: float) -> str:
    if sheet_misfit(scan, posterior.estimate) < LEAST_SHEET_MISFIT:
        return "no_match: a smooth sheet, such as a drape, fits the scan better than the bent organ"
    # Bent far enough, an organ fits part of almost any object of its size.
    share, error = float(posterior.estimate.trust.mean()), posterior.expected_errors_m[0] / posterior.organ.unit_m
    if share < FORCED_SHARE and margin < FORCED_MARGIN and error > FORCED_ERROR * share:
        return f"no_match: the organ fits only loosely, and only by leaving out {1 - share:.0%} of the scan"
    return ""


def too_uncertain(posterior: Posterior, settings: RegistrationSettings) -> str:
    if not (error_m := posterior.expected_errors_m[0]) <= settings.max_error_m:
        return f"uncertain: the expected error is {error_m * 1000:.1f} mm, over {settings.max_error_m * 1000:g} mm"
    return ""


def hidden_share(organ: Organ, scan: Scan, estimate: Estimate) -> float:
    """The share of rays that would pass deep through the organ before they reach their point."""
    if scan.viewpoint is None:
        return 0.0
    R, t = estimate.T[:3, :3], estimate.T[:3, 3]
    depths = organ.field.depth_crossed(R @ scan.viewpoint + t, scan.points[:CHECKED_POINTS] @ R.T + t, 10.0)
    return float(np.mean(depths > HIDDEN_DEPTH + estimate.bend))


def _inliers(scan: Scan, estimate: Estimate, count: int) -> np.ndarray:
    """In units of the scan's radius."""
    kept = estimate.trust >= min(0.5, estimate.trust.mean())
    return scan.points[: len(kept)][kept][:count] / np.float64(scan.radius)


def sheet_misfit(scan: Scan, estimate: Estimate) -> float:
    """The inliers' distance from the best quintic height field, over their distance from the organ."""
    points = _inliers(scan, estimate, 4 * CHECKED_POINTS)
    points -= points.mean(0)
    heights, u, v = (points @ np.linalg.eigh(points.T @ points)[1]).T
    terms = polyvander2d(u, v, (5, 5))[:, np.add.outer(np.arange(6), np.arange(6)).ravel() <= 5]
    misses = heights - terms @ np.linalg.solve(terms.T @ terms + 1e-9 * np.eye(21), heights @ terms)
    return 1.48 * float(np.median(np.abs(misses))) * scan.radius / estimate.noise


def relief(scan: Scan, estimate: Estimate) -> float:
    """The inliers' distance from the best quadric surface, over their distance from the organ."""
    points = _inliers(scan, estimate, 2 * CHECKED_POINTS)
    first, second = np.triu_indices(3)
    terms = np.concatenate([points[:, first] * points[:, second], points], axis=1)
    terms -= terms.mean(0)
    slopes = np.zeros((len(points), 3, 9))
    slopes[:, first, np.arange(6)] += points[:, second]
    slopes[:, second, np.arange(6)] += points[:, first]
    slopes[:, :, 6:] = np.eye(3)
    rows = slopes.reshape(-1, 9)
    # Taubin's fit: the least ratio of the polynomial's squared values to its squared slopes.
    whiten = np.linalg.inv(np.linalg.cholesky(rows.T @ rows + 1e-9 * np.eye(9)))
    least = np.linalg.eigvalsh(whiten @ (terms.T @ terms) @ whiten.T)[0]
    return float(np.sqrt(max(least, 0.0))) * scan.radius / estimate.noise
