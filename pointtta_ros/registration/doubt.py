"""Where in the organ a scan speaks against its fit. A fit drops such evidence as clutter, so it cannot know."""

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.sightlines import clearances
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.registration.elastic import Estimate
from pointtta_ros.registration.organ import Organ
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
    gaps = clearances(moved(T_eye_centred, placed), moved(T_eye_centred, scan.points[:RAYS]), RAY_RADIUS)
    return gaps > CLEAR_GAP + estimate.noise


def free_space_doubt(organ: Organ, scan: Scan, estimate: Estimate) -> np.ndarray:
    """A variance at each probe, from how much around it the camera saw through."""
    return SEEN_THROUGH_ERROR**2 * (organ.probe_neighbourhoods @ seen_through(organ, scan, estimate))


def unexplained_doubt(organ: Organ, scan: Scan, estimate: Estimate) -> np.ndarray:
    """A variance at each probe, from smooth surface that carries on from the fitted part and leaves the organ.

    That surface may be a part of the organ that has moved: any part that is not held where it is.
    """
    distances, held = np.abs(estimate.distances), estimate.trust > 0.5
    off = distances > CLEAR_DISTANCE
    if off.mean() < LEAST_OFF_SHARE or not held.any():
        return np.zeros(len(organ.probes))
    surfaces = scan.surfaces[: len(held)]
    off &= (np.bincount(surfaces, held - LEAST_HELD) > 0)[surfaces]
    levers = cdist(estimate.placed(organ.probes), scan.points[: len(held)][held][:HOLDING_POINTS]).min(1) / LEVER
    return (distances[off].clip(max=FARTHEST) ** 2).sum() / (held.sum() + off.sum()) * levers**2
