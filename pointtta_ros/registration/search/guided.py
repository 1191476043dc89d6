"""Searching where guidance points, and weighing the result against what the scan says alone."""

import math
from dataclasses import replace

import numpy as np

from pointtta_ros.registration.elastic.solver import Estimate, Stage, distinct, refined
from pointtta_ros.registration.guidance.terms import joined_rows
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.search.hypotheses import DIFFERENT, SAME, UNIT_MARGIN, Hypotheses, Hypothesis
from pointtta_ros.registration.search.poses import PoseSearch
from pointtta_ros.registration.verdicts import Cause, Refusal, Source

GAP_PER_SHARE = 40.0  # in ranking, holding the whole scan makes up for missing the guidance by this
RANKED, STARTS, TRIALS, RIVALS = 64, 10, 5, 3
PLACED = Stage(96, 0, (10.0, 8.0, 6.0, 4.0, 3.0), pose_only=True)


def guided_hypotheses(organ: Organ, search: PoseSearch, scan: Scan) -> Hypotheses:
    poses, shares = search.everywhere(scan)
    T_centred_scan = np.linalg.inv(scan.T_scan_centred)
    gaps = np.sqrt(sum(term.rigid_gaps(poses @ T_centred_scan).clip(0) for term in scan.guidance))
    ranked = poses[np.argsort(gaps - GAP_PER_SHARE * shares, kind="stable")[:RANKED]]
    own = [T @ scan.T_scan_centred for term in scan.guidance for T in term.starts(scan.free_scale)]
    if scan.free_shift:  # those have the camera's place and turn, but not the depth's factor
        own = [_at_scale(T, ranked[0], scan) for T in own]
    starts = list(distinct(organ, map(Estimate, [*own, *ranked]), 2 * SAME))[:STARTS]
    fits = [refined(organ, scan, start, PLACED) for start in starts]
    fits.sort(key=lambda fit: scan.score_per_nat * fit.guidance_nats - fit.likelihood)
    if scan.free_scale:
        scale = float(np.linalg.norm(fits[0].T[:3, 0]))
        scan, fits = scan.scaled(scale), [Estimate(fit.T @ np.diag([1 / scale] * 3 + [1.0])) for fit in fits]
    hypotheses = Hypotheses(organ, scan)
    for fit in list(distinct(organ, fits, SAME))[:TRIALS]:
        hypotheses.add_bent(Estimate(fit.T), Source.GUIDED)
    return hypotheses


def add_rivals(guided: Hypotheses, free: Hypotheses) -> None:
    """Enters the fits of the scan alone that are best, with the guidance's cost and without."""

    def cost(entry: Hypothesis) -> float:
        nats = joined_rows(guided.scan.guidance, entry.estimate.placement(guided.organ, guided.scan)).nats
        return guided.scan.score_per_nat * nats - entry.score

    best, *others = free.ranked
    for entry in [best, *sorted(others, key=cost)[:RIVALS]]:
        guided.add_bent(entry.estimate, Source.GUIDED)


def weighed(guided: Hypotheses, free: Hypotheses) -> tuple[float, Refusal | None]:
    """The guided fit's margin, and a refusal if the scan alone clearly prefers another pose."""
    organ, scan, own = guided.organ, guided.scan, guided.best
    trust = sum(term.trust for term in scan.guidance)
    margin, refusal = min(guided.tried_margin, 1 + trust), None
    for rival in free.ranked:
        if (apart := float(organ.apart(own.estimate.T, rival.estimate.T))) > DIFFERENT:
            lead = (rival.score - own.score) * guided.size / UNIT_MARGIN
            if lead > trust or own.estimate.inlier_share < rival.estimate.inlier_share / 2:
                names = " and ".join(term.name for term in scan.guidance)
                sentence = f"the scan fits better {apart * organ.unit_m * 1000:.0f} mm from where {names} put the organ"
                refusal = Refusal(Cause.CONTRADICTED, sentence)
            return max(min(margin, 1 + trust - lead), 0.0), refusal
    return margin, None


def unguided(scan: Scan) -> Scan:
    return replace(scan, guidance=())


def _at_scale(T: np.ndarray, like: np.ndarray, scan: Scan) -> np.ndarray:
    """Scaled about the camera."""
    assert scan.viewpoint is not None
    factor = math.hypot(*like[:3, 0]) / math.hypot(*T[:3, 0])
    about_camera = np.diag([factor, factor, factor, 1.0])
    about_camera[:3, 3] = (1 - factor) * scan.viewpoint
    return T @ about_camera
