"""Scoring registration on a user's recording."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointtta_ros.errors import InputError
from pointtta_ros.evaluation.metrics import distances
from pointtta_ros.evaluation.recordings.scoring import Scorer, mean, percentile
from pointtta_ros.evaluation.recordings.self_checks import in_free_space
from pointtta_ros.evaluation.recordings.settings import RegistrationScoringSettings
from pointtta_ros.evaluation.recordings.truth import POSE_TYPES, GroundTruth
from pointtta_ros.evaluation.recordings.verdicts import REGISTRATION
from pointtta_ros.evaluation.results.tables import Table
from pointtta_ros.geometry.sampling import sample_surface
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.io.pointcloud2 import Cloud
from pointtta_ros.io.structures import Structure, near_organ
from pointtta_ros.io.units import LPS_FROM_RAS, METRES_PER
from pointtta_ros.registration.labels import is_organ
from pointtta_ros.streams.images import labels_of
from pointtta_ros.streams.replay.label_files import read_landmark_pairs
from pointtta_ros.streams.replay.run import Step
from pointtta_ros.streams.replay.sources import Source, open_source
from pointtta_ros.streams.views import TRUTH, Layer, View, registration_view, thinning

if TYPE_CHECKING:
    from pointtta_ros.streams.registration import RegistrationStream
    from pointtta_ros.streams.registration_frame import RegistrationFrame

SURFACE_POINTS = 10_000
FREE_SPACE_TOLERANCE_M = 0.005
HELD_OUT_PATCHES, HELD_OUT_SHARE = 4, 0.1


def evaluate(data: Path, options: RegistrationScoringSettings) -> list[Table | View]:
    from pointtta_ros.streams.registration import RegistrationStream

    with open_source(data, options) as source:
        # Nothing is published, and the true frame may well have the organ's own name.
        return RegistrationScorer(source, RegistrationStream(options.replace(publish_tf=False)), options).run()


class RegistrationScorer(Scorer):
    errors = ("landmark_error_mm", "tre_mm", "surface_error_mm")
    checks = ("held_out_mm", "expected_error_mm")
    scores = REGISTRATION

    def __init__(self, source: Source, stream: "RegistrationStream", settings: RegistrationScoringSettings) -> None:
        truth = GroundTruth(settings, source, POSE_TYPES)
        super().__init__(source, stream, truth, truth.is_given or bool(settings.landmarks))
        mesh, interior = stream.registrar.mesh, stream.registrar.organ.interior
        self._interior = interior[thinning(len(interior), 256)]
        self._surface, self._normals = sample_surface(
            mesh.vertices, mesh.faces, SURFACE_POINTS, np.random.default_rng(0)
        )
        self._held_out: np.ndarray | None = None
        self._true_points: np.ndarray | None = None
        self._landmarks = None
        if settings.landmarks:
            before, after, rows = read_landmark_pairs(settings.landmarks, mesh.units, settings.cloud_units)
            before = before * LPS_FROM_RAS if mesh.space == "ras" else before
            try:
                near_organ([Structure(f"row {row}", point[None]) for row, point in enumerate(before, 1)], mesh)
            except InputError as error:
                raise InputError(f"cannot use {settings.landmarks}: {error}") from None
            self._landmarks = before, after, rows

    def alter(self, cloud: Cloud, index: int) -> Cloud:
        """With no truth, a few patches of each scan are kept from the registration, to be measured against."""
        cloud = super().alter(cloud, index)
        points, self._held_out = cloud.points, None
        labels = labels_of(cloud, self.settings)
        on_organ = np.ones(len(points), bool) if labels is None else is_organ(labels, self.settings.organ_label)
        if self.has_truth or on_organ.sum() < 100:
            return cloud
        centres = points[np.random.default_rng(index).choice(np.flatnonzero(on_organ), HELD_OUT_PATCHES)]
        apart = distances(points, centres)
        is_held = apart <= np.quantile(apart[on_organ], HELD_OUT_SHARE)
        self._held_out = points[is_held & on_organ] * METRES_PER[self.settings.cloud_units]
        return replace(cloud, points=points[~is_held], fields={k: v[~is_held] for k, v in cloud.fields.items()})

    def score(self, step: Step) -> dict[str, Any]:
        frame: RegistrationFrame = step.frame
        fit, cloud = frame.fit, frame.cloud
        row: dict[str, Any] = {}
        self._true_points = None
        if (T_true := self.truth.pose(step.inputs)) is not None:
            cosine = (np.trace(T_true[:3, :3].T @ fit.T_rigid[:3, :3]) - 1) / 2
            row["tre_mm"] = _apart_mm(fit.apply(self._interior), transformed(T_true, self._interior))
            row["rotation_error_deg"] = np.degrees(np.arccos(np.clip(cosine, -1, 1)))
            self._true_points = transformed(T_true, self._surface[:3000])
        if (surface := self.truth.surface(step.inputs)) is not None:
            self._true_points = surface[thinning(len(surface), 3000)]
            row["surface_error_mm"] = 1000 * self._from_surface_m(self._true_points, frame).mean()
        if self._landmarks and len(rows := self._landmarks[2](step.arrival)):
            before, self._true_points = self._landmarks[0][rows], self._landmarks[1][rows]
            row["landmark_error_mm"] = _apart_mm(frame.apply(before), self._true_points)
            row["landmark_rigid_error_mm"] = _apart_mm(fit.apply(before), self._true_points)
        if not fit.accepted:
            return row
        row["expected_error_mm"] = 1000 * fit.expected_error_m
        if self._held_out is not None and len(self._held_out):
            row["held_out_mm"] = 1000 * np.median(self._from_surface_m(self._held_out, frame))
        if frame.viewpoint is not None:
            organ = frame.apply(self._surface[:2000])
            row["free_space_share"] = in_free_space(organ, cloud.points, frame.viewpoint, FREE_SPACE_TOLERANCE_M).mean()
        if self.source.is_sequence:
            places = {0: fit.apply(self._interior)}
            row["jitter_mm"] = 1000 * self.jitter.add(step.arrival.stamp_ns / 1e9, places, frame.T_world_cloud)
        return row

    def view(self, title: str, step: Step) -> View:
        view, points = registration_view(title, step.frame), self._true_points
        if points is None:
            return view
        return replace(view, layers=[*view.layers, Layer("truth", points, TRUTH, size=0.8 if len(points) > 200 else 5)])

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"accepted_share": mean(row["state"] == "ok" for row in self.rows)}
        names = (
            *self.errors,
            "landmark_rigid_error_mm",
            "rotation_error_deg",
            *self.checks,
            "free_space_share",
            "jitter_mm",
        )
        summary |= {name: mean(self.column(name)) for name in names if any(name in row for row in self.rows)}
        if error := next((name for name in self.errors if name in summary), ""):
            summary[error.replace("_mm", "_max_mm")] = percentile(self.column(error), 100)
            summary["wrong_accepted"] = int((self.column(error) > 1000 * self.settings.gross_error_m).sum())
        return summary

    def _from_surface_m(self, points: np.ndarray, frame: "RegistrationFrame") -> np.ndarray:
        """To small discs on the placed organ, since the distance to its samples alone would never fall below 1 mm."""
        from scipy.spatial import cKDTree

        placed = frame.apply(self._surface)
        tree = cKDTree(placed)
        apart_m, rows = tree.query(points)
        disc_m = 2 * tree.query(placed[:200], 4)[0][:, -1].mean()
        normals = self._normals[rows] @ frame.fit.T_rigid[:3, :3].T
        height_m = np.abs(np.einsum("ij,ij->i", points - placed[rows], normals))
        return np.hypot(height_m, np.maximum(np.sqrt(np.maximum(apart_m**2 - height_m**2, 0)) - disc_m, 0))


def _apart_mm(points: np.ndarray, others: np.ndarray) -> float:
    return 1000 * float(np.linalg.norm(points - others, axis=1).mean())
