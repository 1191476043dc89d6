"""Registering a preoperative organ to live scans of its surface."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from pointtta_ros.arguments import checked_array, checked_pose
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.transforms import rigid, transformed
from pointtta_ros.learning.devices import choose_device
from pointtta_ros.registration.blas import one_blas_thread
from pointtta_ros.registration.elastic.posterior import Posterior
from pointtta_ros.registration.elastic.solver import Stage, refined
from pointtta_ros.registration.finding import OrganFinder
from pointtta_ros.registration.gate import LEAST_POINTS, too_few, unusable
from pointtta_ros.registration.guidance.given import Guidance
from pointtta_ros.registration.locator import Locator
from pointtta_ros.registration.observation import Observation
from pointtta_ros.registration.organ.mesh import organ_mesh
from pointtta_ros.registration.organ.model import Organ
from pointtta_ros.registration.organ.modes import MODE_COUNT
from pointtta_ros.registration.results import Deformation, Fit
from pointtta_ros.registration.scan import Scan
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
        self._finder = OrganFinder(self._locator)
        self._tracker, self._freezing = OrganTracker(self._locator, self._finder), FreezeWatch()

    def register(
        self,
        points: np.ndarray,
        viewpoint: Viewpoint = (0.0, 0.0, 0.0),
        initial_pose: np.ndarray | None = None,
        labels: np.ndarray | None = None,
        **guidance: Any,
    ) -> Fit:
        """The organ's pose in one scan. `viewpoint` is None if unknown; keywords are the fields of `Guidance`.

        `initial_pose` is only a hint, unless it has an `initial_pose_error`.
        """
        given = Observation.of(self.organ, self.settings, points, viewpoint, initial_pose, labels, Guidance(**guidance))
        if refusal := too_few(len(given.points)):
            return self._unfitted(given, refusal)
        scan = given.scan(None)
        refusal = unusable(scan, self.organ)
        with one_blas_thread():
            verdict = None if refusal else self._locator.locate(scan, self.settings, given.hints)
            if found := self._finder.found(given, verdict, self.settings):
                verdict = found[1]
            return self._fit(verdict, given) if verdict else self._unfitted(given, refusal)

    def track(
        self,
        points: np.ndarray,
        stamp_s: float,
        viewpoint: Viewpoint = (0.0, 0.0, 0.0),
        initial_pose: np.ndarray | None = None,
        labels: np.ndarray | None = None,
        T_world_scan: np.ndarray | None = None,
        **guidance: Any,
    ) -> Fit:
        """As `register`, from the last accepted pose; it searches again when lost. `T_world_scan` is odometry."""
        stamp_s = float(checked_array("stamp_s", stamp_s, ()))
        odometry = None if T_world_scan is None else checked_pose("T_world_scan", T_world_scan)
        given = Observation.of(self.organ, self.settings, points, viewpoint, initial_pose, labels, Guidance(**guidance))
        motion = self._tracker.advance(stamp_s, odometry, self.settings)
        points = given.points
        if refusal := too_few(len(points)) or self._freezing.check(points, odometry, self._tracker.scale or 1.0):
            self._tracker.lose()
            return self._unfitted(given, refusal)
        with one_blas_thread():
            verdict = self._tracker.track(given, motion, self.settings)
            fit = self._fit(verdict, given) if isinstance(verdict, Verdict) else self._unfitted(given, verdict)
        return replace(fit, repeated=self._freezing.repeated)

    def deform(self, points: np.ndarray, fit: Fit) -> Deformation:
        """The organ bent to the scan, starting from any fit of it. The fit's guidance holds for this too."""
        if not isinstance(fit, Fit):
            raise InputError(f"fit must be a Fit, not a {type(fit).__name__}; for a bare pose, give Fit(T_scan_model)")
        T_scan_model = checked_pose("fit.T_scan_model", fit.T_scan_model, may_scale=True)
        viewpoint = np.zeros(3) if self.settings.scale == "relative" else fit.viewpoint
        given = Observation.of(self.organ, self.settings, points, viewpoint, None, fit.labels)
        if len(given.points) < LEAST_POINTS:
            return Deformation(T_scan_model)
        known = fit.verdict if fit.verdict and self._is_own(fit, fit.verdict.posterior) else None
        start = known.posterior.T_scan_model if known else given.in_scan_units(T_scan_model)
        given = replace(given, terms=known.guidance if known else ())
        scan = self._finder.masked(given, known.posterior, start) if known and known.masks_itself else None
        scan = scan or given.scan(float(np.linalg.norm(start[:3, 0])))
        if unusable(scan, self.organ) and fit.source != Source.SWEEP.value:
            return Deformation(T_scan_model)
        with one_blas_thread():
            posterior = self._bent(scan, known, start).unfolded()
            return Deformation(_reported(posterior), posterior.expected_errors_m[1], posterior.rms_m, posterior)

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
        eye = self.organ.surface.mean(0) - (0, 0, 250 * self.organ.unit_m)
        T, facing = rigid(np.eye(3), -eye), np.einsum("ni,ni->n", self.organ.surface - eye, self.organ.surface_normals)
        front = self.organ.surface[facing < 0]
        points, settings = np.resize(front - eye, (20_000, 3)), self.settings
        self.settings = replace(settings, region=(), view_direction=())
        try:
            for viewpoint, kind in [((0.0, 0.0, 0.0), np.float32), (None, np.float64)]:
                self.reset()
                viewpoint = (0.0, 0.0, 0.0) if settings.scale == "relative" else viewpoint
                for stamp_s in (0.0, 0.0):
                    fit = self.track(points.astype(kind), stamp_s, viewpoint, T)
                self.deform(points, fit).uncertainty_m(self.organ.surface)
                given = Observation.of(self.organ, self.settings, points.astype(kind), viewpoint, T, None)
                self._finder.warm_up(given)
            if settings.method != "learned":
                marks = {"curves": {"": (front[:8], points[:8])}, "initial_pose_error": (0.01, 0.1)}
                self.register(points, (0, 0, 0), T, None, silhouette=[(0, 0)], intrinsics=np.eye(3), **marks)
            self._locator.warm_up()
        finally:
            self.settings = settings
            self.reset()

    def _is_own(self, fit: Fit, posterior: Posterior) -> bool:
        """Whether the fit still has the pose that this registrar gave it."""
        is_same = posterior.organ is self.organ and np.array_equal(_reported(posterior), fit.T_scan_model)
        return is_same and posterior.T_reported is None

    def _bent(self, scan: Scan, verdict: Verdict | None, T_scan_model: np.ndarray) -> Posterior:
        if verdict:
            known = verdict.posterior
            if verdict.source is Source.SWEEP:  # it was bent to more than this scan shows
                return known
            start = known.start_for(scan, T_scan_model).flexible()
            if verdict.source is Source.TRACKED:
                estimate = refined(self.organ, scan, start, DEFORM_TRACKED, steadiness=STEADINESS)
            else:
                estimate = refined(self.organ, scan, start, *(DEFORM if known.estimate.bend else DEFORM[1:]))
            if estimate.fits_like(known.estimate):
                return Posterior.of(self.organ, estimate, scan, known.min_error_m, known.excess_variance)
        found = self._locator.bent_from(scan, T_scan_model, self.settings)
        return replace(found, estimate=refined(self.organ, scan, found.estimate.flexible(), *DEFORM))

    def _fit(self, verdict: Verdict, given: Observation) -> Fit:
        posterior, estimate = verdict.posterior, verdict.posterior.estimate
        return Fit(
            T_scan_model=_reported(posterior),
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
            labels=given.labels,
            verdict=verdict,
            **given.depth_correction(posterior),
        )

    def _unfitted(self, given: Observation, refusal: Refusal | None) -> Fit:
        """A refusal that no pose was fitted for: the initial pose, or the organ put where the points are."""
        middle = transformed(self.organ.T_model_organ, self.organ.probes.mean(0))
        T = rigid(np.eye(3), np.median(given.points, axis=0) - middle) if len(given.points) else np.eye(4)
        return Fit(T if given.initial_pose is None else given.initial_pose, reason=str(refusal))


def _reported(posterior: Posterior) -> np.ndarray:
    """In the scan's units or, for relative depth, in metres."""
    T = posterior.T_scan_model
    return T if posterior.camera is None else np.diag([1 / posterior.scale] * 3 + [1.0]) @ T
