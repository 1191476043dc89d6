"""Where in the organ a scan speaks against its fit. A fit drops such evidence as clutter, so it cannot know."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.kernels import kernel
from pointtta_ros.registration.elastic.solver import Estimate
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.scan import Scan

RAYS, RAY_RADIUS = 1536, 4.0
CLEAR_GAP = 5.0  # beyond the noise: a ray that ends this far behind a point of the organ saw through it
SEEN_THROUGH_ERROR = 40.0  # of a region that is seen through altogether
LEAST_HELD = 0.2  # of a smooth surface, for it to be the organ's
HOLDING_POINTS = 256
CLEAR_DISTANCE, FARTHEST = 8.0, 40.0  # from the organ: nearer surface is noise or a film of fat
LEAST_OFF_SHARE = 0.02
LEVER = 50.0  # this far from the fitted surface, the organ is as wrong as the unexplained surface is off


def seen_through(organ: Organ, scan: Scan, estimate: Estimate) -> np.ndarray:
    """Which of the organ's samples lie where the camera saw nothing."""
    if scan.viewpoint is None:
        return np.zeros(len(organ.samples), bool)
    T_eye_centred, placed = rigid(np.eye(3), -scan.viewpoint), estimate.bent(organ.samples, organ.sample_modes)
    returns = scan.with_relief(estimate.log_relief).points[:RAYS] if scan.surroundings is None else scan.surroundings
    gaps = clearances(moved(T_eye_centred, placed), moved(T_eye_centred, returns), RAY_RADIUS)
    return gaps > CLEAR_GAP + estimate.noise


def free_space_variance(organ: Organ, scan: Scan, estimate: Estimate) -> np.ndarray:
    """A variance at each probe, from how much around it the camera saw through."""
    return SEEN_THROUGH_ERROR**2 * (organ.probe_neighbourhoods @ seen_through(organ, scan, estimate))


def unexplained_variance(organ: Organ, scan: Scan, estimate: Estimate) -> np.ndarray:
    """A variance at each probe, from smooth surface that carries on from the fitted part and leaves the organ.

    That surface may be a part of the organ that has moved: any part that is not held where it is.
    """
    distances, held = np.abs(estimate.distances), estimate.inlier_chances > 0.5
    off = distances > CLEAR_DISTANCE
    if off.mean() < LEAST_OFF_SHARE or not held.any():
        return np.zeros(len(organ.probes))
    surfaces = scan.surfaces[: len(held)]
    off &= (np.bincount(surfaces, held - LEAST_HELD) > 0)[surfaces]
    levers = cdist(estimate.placed(organ.probes), scan.points[: len(held)][held][:HOLDING_POINTS]).min(1) / LEVER
    return (distances[off].clip(max=FARTHEST) ** 2).sum() / (held.sum() + off.sum()) * levers**2


@kernel(fastmath=True, error_model="numpy")
def clearances(queries: np.ndarray, returns: np.ndarray, radius: float) -> np.ndarray:
    """How far beyond each query the first return lies, of those whose rays pass within `radius`; 0 without two such."""
    rays, found = np.empty((4, len(returns)), np.float32), np.zeros(len(queries), np.float32)
    xs, ys, zs, ranges = rays[0], rays[1], rays[2], rays[3]
    for i in range(len(returns)):
        ranges[i] = math.sqrt(returns[i, 0] ** 2 + returns[i, 1] ** 2 + returns[i, 2] ** 2) + 1e-9
        xs[i], ys[i], zs[i] = returns[i, 0] / ranges[i], returns[i, 1] / ranges[i], returns[i, 2] / ranges[i]
    bits = ranges.view(np.int32)  # which sort as the ranges do, in one SIMD minimum
    for q in range(len(queries)):
        x, y, z = queries[q, 0], queries[q, 1], queries[q, 2]
        squared, first, count = x * x + y * y + z * z, np.int32(2**31 - 1), np.int32(0)
        along = np.float32(math.sqrt(max(squared - radius * radius, 0.0)))
        for i in range(len(xs)):
            near = xs[i] * x + ys[i] * y + zs[i] * z > along
            first, count = min(first, np.int32(bits[i] if near else 2**31 - 1)), np.int32(count + near)
        if count > 1:
            found[q] = np.int32(first).view(np.float32) - math.sqrt(squared)
    return found
