"""One call's cloud, viewpoint and guidance, checked."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pointtta_ros.arguments import checked_pose, checked_viewpoint
from pointtta_ros.geometry.measures import quantile
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.guidance.given import Guidance
from pointtta_ros.registration.guidance.terms import Term
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.scan import USUAL_DEPTH_M, Scan, depth_factor, guessed_unit, selected
from pointtta_ros.registration.settings import RegistrationSettings

NEAR_SIDE_SHARE = 0.1  # of the organ's surface, that lies nearer than the middle of what a camera sees


@dataclass(frozen=True)
class Observation:
    organ: Organ
    scale: str
    points: np.ndarray  # those selected, times `factor`
    factor: float
    viewpoint: np.ndarray | None
    labels: np.ndarray | None
    initial_pose: np.ndarray | None
    binds: bool  # that pose is among the terms
    terms: tuple[Term, ...]

    @classmethod
    def of(
        cls,
        organ: Organ,
        settings: RegistrationSettings,
        points: np.ndarray,
        viewpoint: ArrayLike | None,
        initial_pose: ArrayLike | None,
        labels: np.ndarray | None,
        guidance: Guidance | None = None,
    ) -> "Observation":
        eye, scale, factor = checked_viewpoint(viewpoint), settings.scale, 1.0
        T = None if initial_pose is None else checked_pose("initial_pose", initial_pose, scale == "unknown")
        points = selected(points, labels, settings.organ_label, settings.region)
        if scale == "relative":
            points = points * points.dtype.type(factor := depth_factor(points, eye))
        terms = guidance.terms(organ, settings, T, points, eye, factor) if guidance else ()
        binds = guidance is not None and guidance.initial_pose_error is not None
        return cls(organ, scale, points, factor, eye, labels, T, binds, terms)

    @property
    def hints(self) -> list[np.ndarray]:
        return [] if self.initial_pose is None or self.binds else [self.in_scan_units(self.initial_pose)]

    def in_scan_units(self, T_scan_model: np.ndarray) -> np.ndarray:
        """A pose for relative depth is in metres. Its near side is put at the scan's depth."""
        if self.scale != "relative":
            return T_scan_model
        depth_m = float(quantile(transformed(T_scan_model, self.organ.surface[:512])[:, 2], NEAR_SIDE_SHARE))
        return np.diag([USUAL_DEPTH_M / max(depth_m, self.organ.unit_m)] * 3 + [1.0]) @ T_scan_model

    def scan(self, scale: float | None) -> Scan:
        """`scale` is the scan's units in a metre, if that is free and about known."""
        unit_m = self.organ.unit_m
        if self.scale != "metric":
            unit_m = scale * unit_m if scale else guessed_unit(self.points)
        scan = Scan.of(self.points, self.viewpoint, unit_m, self.scale != "metric")
        return replace(scan, free_shift=self.scale == "relative" and scan.viewpoint is not None, guidance=self.terms)

    def depth_correction(self, posterior: Posterior) -> dict[str, Any]:
        """The fields of a `Fit` that take relative depth to metres."""
        if posterior.camera is None:
            return {}
        relief, per_m = math.exp(posterior.estimate.log_relief), posterior.scale / (1 + posterior.estimate.bias[0])
        return {
            "depth_factor": per_m * relief / self.factor,
            "depth_shift_per_m": per_m * (1 - relief) / posterior.T_scan_centred[2, 3],
        }
