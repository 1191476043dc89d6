"""Whether a pose may be trusted, and if not, why."""

import math

import numpy as np

from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.elastic.excess_variance import seen_through
from pointtta_ros.registration.elastic.jacobian import POSE_COLUMNS
from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.elastic.solver import Estimate
from pointtta_ros.registration.local_planes import patch_planes
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.surface_fits import quadric_misfit, sheet_misfit
from pointtta_ros.registration.verdicts import Cause, Refusal, Source, Verdict

LEAST_POINTS = 50
LEAST_RADIUS, MOST_RADIUS = 12.0, 250.0
LEAST_INLIER_SHARE = 0.28
MOST_NOISE = 5.0
MOST_HIDDEN_SHARE, HIDDEN_DEPTH = 0.15, 10.0
HIDDEN_PER_SEEN_THROUGH = 2.0
LEAST_RELIEF, LEAST_SHEET_MISFIT = 1.1, 0.8  # a simple surface's scatter, over that of the organ
DEVIATION_PER_MEDIAN = 1.48
MOST_STRAIN, USUAL_LOOSENESS, NOISE_RADIUS = 0.85, 0.3, 7.0  # under the strain of almost all other objects
GUIDED_STRAIN_FACTOR = 2.5  # near one given pose, another object seldom fits by chance
# A much bent organ fits a smooth lump too, so it needs a wider margin.
WARY_ERRORS, WARY_FACTORS = (10.0, 13.0, 16.0), (1.0, 2.0, 2.5)
CHECKED_POINTS = 128


def unusable(scan: Scan, organ: Organ) -> Refusal | None:
    """Why no pose of this scan could be trusted."""
    across_m = 2 * scan.radius * organ.unit_m
    if scan.radius > MOST_RADIUS:
        return Refusal(
            Cause.TOO_LARGE,
            f"half of the scan spreads over more than {across_m:.3g} m; give it in metres "
            "(check cloud_units), and keep only the organ by a label or a region",
        )
    if scan.radius < LEAST_RADIUS:
        return Refusal(
            Cause.TOO_SMALL, f"half of the scan lies within {across_m * 1000:.2g} mm; show more, or check its units"
        )
    return too_few(len(scan.points))


def too_few(count: int) -> Refusal | None:
    return (
        Refusal(Cause.TOO_FEW_POINTS, f"{count} usable points, and {LEAST_POINTS} are needed")
        if count < LEAST_POINTS
        else None
    )


def judged(scan: Scan, posterior: Posterior, margin: float, source: Source, settings: RegistrationSettings) -> Verdict:
    refusal = (
        _contradicted(scan, posterior)
        or _mismatch(posterior.organ, scan, posterior.estimate)
        or _ambiguous(scan, posterior, margin, settings)
        or (None if any(term.marks_organ for term in scan.guidance) else other_surface(scan, posterior))
    )
    viewpoint = None if scan.viewpoint is None else transformed(scan.T_scan_centred, scan.viewpoint)
    return Verdict(posterior, source, margin, refusal, viewpoint, scan.guidance, scan.surroundings is not None)


def _contradicted(scan: Scan, posterior: Posterior) -> Refusal | None:
    if not scan.guidance:
        return None
    estimate = posterior.estimate
    placement = estimate.placement(posterior.organ, scan)
    spread = np.delete(estimate.spread, POSE_COLUMNS + np.arange(len(estimate.bias)), 1)
    for term in scan.guidance:
        if term.is_contradicted(placement, spread):
            return Refusal(Cause.CONTRADICTED, f"no pose fits both the scan and {term.name}, within its stated error")
    return None


def _mismatch(organ: Organ, scan: Scan, estimate: Estimate) -> Refusal | None:
    unit_mm, share = organ.unit_m * 1000, estimate.inlier_share
    if not share >= LEAST_INLIER_SHARE:
        return Refusal(Cause.NO_MATCH, f"only {share:.0%} of the scan lies on the organ")
    if estimate.noise > MOST_NOISE:
        return Refusal(
            Cause.NO_MATCH, f"the scan scatters by {estimate.noise * unit_mm:.1f} mm about the organ's surface"
        )
    if (hidden := hidden_share(organ, scan, estimate)) > MOST_HIDDEN_SHARE:
        return Refusal(Cause.FREE_SPACE, f"the organ would hide {hidden:.0%} of what the camera saw")
    return None


def _ambiguous(scan: Scan, posterior: Posterior, margin: float, settings: RegistrationSettings) -> Refusal | None:
    estimate = posterior.estimate
    relief = math.inf if scan.is_pinned else quadric_misfit(_inliers(scan, estimate, 2 * CHECKED_POINTS)) * scan.radius
    if relief < LEAST_RELIEF * estimate.noise:
        return Refusal(
            Cause.DEGENERATE,
            "a plane, ball or tube fits the scan as well as the organ does; show an edge or more of it",
        )
    wariness = 1.0 if scan.is_pinned else float(np.interp(posterior.own_rigid_error, WARY_ERRORS, WARY_FACTORS))
    needed = settings.min_margin * wariness
    if margin < needed:
        return Refusal(
            Cause.AMBIGUOUS, f"a different pose fits about as well (margin {margin:.2f}, under {needed:.2f})"
        )
    return too_uncertain(posterior, settings)


def other_surface(scan: Scan, posterior: Posterior) -> Refusal | None:
    estimate = posterior.estimate
    sheet_noise = DEVIATION_PER_MEDIAN * sheet_misfit(_inliers(scan, estimate, 4 * CHECKED_POINTS)) * scan.radius
    if sheet_noise < LEAST_SHEET_MISFIT * estimate.noise:
        return Refusal(Cause.NO_MATCH, "a smooth sheet, such as a drape, fits the scan better than the bent organ")
    # Bent far enough, an organ fits part of almost any object of its size. The cheap bound is tried first.
    most = MOST_STRAIN * (GUIDED_STRAIN_FACTOR if scan.is_pinned else 1)
    looseness = looseness_of(scan, estimate) if _strain(posterior, estimate.noise) > most else 0.0
    if _strain(posterior, looseness) > most:
        return Refusal(
            Cause.NO_MATCH,
            f"the organ fits only loosely, {looseness * posterior.organ.unit_m * 1000:.1f} mm beyond the "
            f"scan's own noise, and leaves out {1 - estimate.inlier_share:.0%} of the scan",
        )
    return None


def _strain(posterior: Posterior, looseness: float) -> float:
    """How forced a fit is: uncertain, loose, and resting on few patches that are a small share of the scan."""
    estimate, error = posterior.estimate, posterior.own_rigid_error
    return error * math.sqrt((looseness + USUAL_LOOSENESS) / max(estimate.patches_held, 1.0)) / estimate.inlier_share


def looseness_of(scan: Scan, estimate: Estimate) -> float:
    """The part of the inliers' scatter about the organ that they do not also have about their own local planes."""
    counts, _, variances, _ = patch_planes(_inliers(scan, estimate, 96) * scan.radius, scan.points, NOISE_RADIUS)
    crowded = counts >= 6
    if crowded.sum() <= 8:  # too sparse to tell
        return 0.0
    own_variance = np.median(variances[crowded, 0] * counts[crowded] / (counts[crowded] - 3))
    return math.sqrt(max(estimate.noise**2 - own_variance, 0.0))


def too_uncertain(posterior: Posterior, settings: RegistrationSettings) -> Refusal | None:
    """By what is published: the deformed organ, unless that is off or the pose is the matcher's."""
    rigid_m, elastic_m = posterior.expected_errors_m
    error_m = elastic_m if settings.elastic and posterior.T_reported is None else rigid_m
    if not error_m <= settings.max_error_m:
        return Refusal(
            Cause.UNCERTAIN, f"the expected error is {error_m * 1000:.1f} mm, over {settings.max_error_m * 1000:g} mm"
        )
    return None


def hidden_share(organ: Organ, scan: Scan, estimate: Estimate) -> float:
    """The share of rays that would pass deep through the organ before they reach their point."""
    if scan.viewpoint is None:
        return 0.0
    if estimate.hinge:  # the field has the lobe where it was
        return HIDDEN_PER_SEEN_THROUGH * float(seen_through(organ, scan, estimate).mean())
    eye = transformed(estimate.T, scan.viewpoint)
    points = moved(estimate.T, scan.with_relief(estimate.log_relief).points[:CHECKED_POINTS])
    return np.count_nonzero(organ.field.depth_crossed(eye, points, 10.0) > HIDDEN_DEPTH + estimate.bend) / len(points)


def _inliers(scan: Scan, estimate: Estimate, count: int) -> np.ndarray:
    """In units of the scan's radius."""
    (rows,) = (estimate.inlier_chances >= min(0.5, estimate.inlier_share)).nonzero()
    return scan.points.take(rows[:count], axis=0).astype(float) / scan.radius
