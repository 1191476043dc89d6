"""Registering a preoperative organ to live scans of its surface."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from pointtta_ros.arguments import checked_array, checked_pose, checked_viewpoint
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.learning.devices import choose_device
from pointtta_ros.registration.blas import one_blas_thread
from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.elastic.solver import Stage, refined
from pointtta_ros.registration.gate import LEAST_POINTS, too_few, unusable
from pointtta_ros.registration.locator import Locator
from pointtta_ros.registration.organ.mesh import organ_mesh
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.organ.modes import MODE_COUNT
from pointtta_ros.registration.results import Deformation, Fit
from pointtta_ros.registration.scan import Scan, guessed_unit, selected
from pointtta_ros.registration.settings import RegistrationSettings
from pointtta_ros.registration.tracking.freezing import FreezeWatch
from pointtta_ros.registration.tracking.tracker import STEADINESS, OrganTracker
from pointtta_ros.registration.verdicts import Refusal, Source, Verdict

Viewpoint = tuple[float, float, float] | np.ndarray | None

DEFORM = (
    Stage(768, 96, (3.0, 2.0, 1.5, 1.0)),
    Stage(1536, MODE_COUNT, (0.5, 0.0)),
    Stage(2048, MODE_COUNT, (0.0, 0.0, 0.0), reweights=True),
)
DEFORM_TRACKED = Stage(768, 96, (0.0, 0.0))


class Registrar:
    """Finds an organ's pose and shape in point clouds, and says how far to trust them.

    `mesh` is a file or a (vertices, faces) pair; `settings` are the fields of `RegistrationSettings`.
    Points are N x 3, in metres. One registrar serves one thread at a time.
    """

    def __init__(
        self, mesh: str | os.PathLike | tuple[np.ndarray, np.ndarray], mesh_units: str = "auto", **settings: Any
    ) -> None:
        self.settings = RegistrationSettings.from_mapping({"mesh_units": mesh_units, **settings})
        self.device = choose_device(self.settings.device)
        self.mesh = organ_mesh(mesh, self.settings)
        with one_blas_thread():
            self.organ = Organ(self.mesh, self.settings.cache_dir)
        self._locator = Locator(self.organ, self.device, self.settings)
        self._tracker, self._freezing = OrganTracker(self._locator), FreezeWatch()

    def register(
        self,
        points: np.ndarray,
        viewpoint: Viewpoint = (0.0, 0.0, 0.0),
        initial_pose: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> Fit:
        """The organ's pose in one scan. `viewpoint` is None if unknown; `initial_pose` is only a hint."""
        viewpoint, hints = checked_viewpoint(viewpoint), self._hints(initial_pose)
        points = self._selected(points, labels)
        if refusal := too_few(len(points)):
            return self._unfitted(points, refusal, hints)
        scan = self._scan(points, viewpoint, None)
        if refusal := unusable(scan, self.organ):
            return self._unfitted(points, refusal, hints)
        with one_blas_thread():
            return self._fit(self._locator.locate(scan, self.settings, hints), labels)

    def track(
        self,
        points: np.ndarray,
        stamp_s: float,
        viewpoint: Viewpoint = (0.0, 0.0, 0.0),
        initial_pose: np.ndarray | None = None,
        labels: np.ndarray | None = None,
        T_world_scan: np.ndarray | None = None,
    ) -> Fit:
        """As `register`, from the last accepted pose; it searches again when lost. `T_world_scan` is odometry."""
        stamp_s = float(checked_array("stamp_s", stamp_s, ()))
        viewpoint, hints = checked_viewpoint(viewpoint), self._hints(initial_pose)
        odometry = None if T_world_scan is None else checked_pose("T_world_scan", T_world_scan)
        points = self._selected(points, labels)
        motion = self._tracker.advance(stamp_s, odometry, self.settings.max_gap_s)
        if refusal := too_few(len(points)) or self._freezing.check(points, odometry, self._tracker.scale or 1.0):
            self._tracker.lose()
            return self._unfitted(points, refusal, hints)
        scan = self._scan(points, viewpoint, self._tracker.scale)
        with one_blas_thread():
            verdict = self._tracker.track(scan, hints, motion, self.settings)
            fit = self._fit(verdict, labels) if verdict else self._unfitted(points, unusable(scan, self.organ), hints)
        return replace(fit, repeated=self._freezing.repeated)

    def deform(self, points: np.ndarray, fit: Fit) -> Deformation:
        """The organ bent to the scan, starting from any fit of it."""
        if not isinstance(fit, Fit):
            raise InputError(f"fit must be a Fit, not a {type(fit).__name__}; for a bare pose, give Fit(T_scan_model)")
        T_scan_model = checked_pose("fit.T_scan_model", fit.T_scan_model, may_scale=True)
        points = self._selected(points, fit.labels)
        if len(points) < LEAST_POINTS:
            return Deformation(T_scan_model)
        scan = self._scan(points, fit.viewpoint, float(np.linalg.norm(T_scan_model[:3, 0])))
        if unusable(scan, self.organ) and fit.source != Source.SWEEP.value:
            return Deformation(T_scan_model)
        with one_blas_thread():
            posterior = self._bent(scan, fit, T_scan_model).unfolded()
            error_m = posterior.expected_errors_m[1]
            return Deformation(posterior.T_scan_model, error_m, posterior.rms_m, posterior)

    def reset(self) -> None:
        """Forgets the tracked pose, the sweep and continual adaptation."""
        self._tracker.reset()
        self._freezing.reset()
        self._locator.reset()

    def update(self, **changes: Any) -> None:
        """Changes live settings; if one is refused, none changes."""
        settings = RegistrationSettings.from_mapping({**self.settings.as_dict(), **changes})
        for name, spec in settings.specs().items():
            if not spec.live and getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"{name} cannot change once the organ is loaded; make a new Registrar")
        self.settings = settings

    def warm_up(self) -> None:
        """Compiles and captures all that a frame may need. It resets the registrar."""
        eye = self.organ.surface.mean(0) + 250 * self.organ.unit_m * np.array([0.0, -0.8, 0.6])
        points = self.organ.surface - eye
        points = points[np.einsum("ni,ni->n", points, self.organ.surface_normals) < 0]
        settings, self.settings = self.settings, replace(self.settings, region=())
        try:
            for viewpoint, kind in [((0.0, 0.0, 0.0), np.float32), (None, np.float64)]:
                self.reset()
                for stamp_s in (0.0, 0.0):
                    fit = self.track(
                        np.resize(points, (20_000, 3)).astype(kind), stamp_s, viewpoint, rigid(np.eye(3), -eye)
                    )
                self.deform(points, fit).uncertainty_m(self.organ.surface)
            self._locator.warm_up()
        finally:
            self.settings = settings
            self.reset()

    def _selected(self, points: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        return selected(points, labels, self.settings.organ_label, self.settings.region)

    def _hints(self, pose: np.ndarray | None) -> list[np.ndarray]:
        return [] if pose is None else [checked_pose("initial_pose", pose, self.settings.scale == "unknown")]

    def _scan(self, points: np.ndarray, viewpoint: np.ndarray | None, scale: float | None) -> Scan:
        if self.settings.scale == "metric":
            return Scan.of(points, viewpoint, self.organ.unit_m)
        return Scan.of(points, viewpoint, scale * self.organ.unit_m if scale else guessed_unit(points), True)

    def _bent(self, scan: Scan, fit: Fit, T_scan_model: np.ndarray) -> Posterior:
        known = fit.posterior
        if known and known.organ is self.organ and known.T_reported is None and known.T_scan_model is fit.T_scan_model:
            if fit.source == Source.SWEEP.value:  # it was bent to more than this scan shows
                return known
            start = known.start_for(scan, T_scan_model).flexible()
            if fit.source == Source.TRACKED.value:
                estimate = refined(self.organ, scan, start, DEFORM_TRACKED, steadiness=STEADINESS)
            else:
                estimate = refined(self.organ, scan, start, *(DEFORM if known.estimate.bend else DEFORM[1:]))
            if estimate.fits_like(known.estimate):
                return replace(known, estimate=estimate, T_scan_centred=scan.T_scan_centred)
        found = self._locator.bent_from(scan, T_scan_model, self.settings)
        return replace(found, estimate=refined(self.organ, scan, found.estimate.flexible(), *DEFORM))

    def _fit(self, verdict: Verdict, labels: np.ndarray | None) -> Fit:
        posterior, estimate = verdict.posterior, verdict.posterior.estimate
        return Fit(
            T_scan_model=posterior.T_scan_model,
            accepted=not verdict.refusal,
            reason=str(verdict.refusal or ""),
            expected_error_m=posterior.expected_errors_m[0],
            covariance=posterior.covariance(),
            scale=posterior.scale if self.settings.scale == "unknown" else 1.0,
            source=verdict.source.value,
            inlier_share=estimate.inlier_share,
            residual_m=estimate.noise * self.organ.unit_m,
            margin=verdict.margin,
            viewpoint=verdict.viewpoint,
            labels=labels,
            posterior=posterior,
        )

    def _unfitted(self, points: np.ndarray, refusal: Refusal | None, hints: list[np.ndarray]) -> Fit:
        """A refusal that no pose was fitted for: the hint, or the organ put where the points are."""
        middle = transformed(self.organ.T_model_organ, self.organ.probes.mean(0))
        T = rigid(np.eye(3), np.median(points, axis=0) - middle) if len(points) else np.eye(4)
        return Fit(hints[0] if hints else T, reason=str(refusal))
