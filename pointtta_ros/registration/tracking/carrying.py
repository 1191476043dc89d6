"""Guidance is given once, and the frames after it inherit the pose that it settled."""

from dataclasses import dataclass, replace

import numpy as np

from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.gate import other_surface
from pointtta_ros.registration.guidance.poses import RoughPose, covariance_about_centre
from pointtta_ros.registration.guidance.terms import Term, without_scale
from pointtta_ros.registration.scan import Scan

# Metres and radians. The first also adds up from one search to the next, so a pose that the scans do not hold fades.
DRIFT, MOTION_PER_S = np.array([0.003, 0.03]), np.array([0.05, 0.4])


@dataclass(frozen=True)
class CarriedGuidance:
    posterior: Posterior
    covariance: np.ndarray  # along the model's axes
    marks_organ: bool  # the scan alone passed for a drape even when someone had picked the organ in it
    trust: float

    @classmethod
    def of(cls, scan: Scan, posterior: Posterior) -> "CarriedGuidance":
        turn = np.kron(np.eye(2), without_scale(posterior.T_scan_model))
        covariance = turn.T @ posterior.covariance() @ turn / posterior.inflation**2  # the next fit inflates it again
        trust = sum(term.trust for term in scan.guidance)
        return cls(posterior, covariance, other_surface(scan, posterior) is not None, trust)

    def term(self, T_scan_model: np.ndarray, elapsed_s: float) -> Term:
        organ, turn = self.posterior.organ, np.kron(np.eye(2), without_scale(T_scan_model))
        moved = covariance_about_centre(organ, T_scan_model, DRIFT + MOTION_PER_S * elapsed_s)
        term = RoughPose(
            organ, T_scan_model, turn @ self.covariance @ turn.T + moved, self.posterior.camera is not None
        )
        term.name, term.marks_organ, term.trust = "the tracked pose", self.marks_organ, self.trust
        term.is_carried = True
        return term


def without_carried(scan: Scan) -> Scan:
    own = tuple(term for term in scan.guidance if not term.is_carried)
    return scan if len(own) == len(scan.guidance) else replace(scan, guidance=own)
