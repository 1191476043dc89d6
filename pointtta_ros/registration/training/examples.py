"""Batches of simulated pairs, in fixed shapes. A few organs each serve several scans, and are encoded once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch

from pointtta_ros.geometry.sampling import sample_surface, unit
from pointtta_ros.geometry.transforms import transformed
from pointtta_ros.registration.corruptions import CORRUPTIONS, SEVERITIES
from pointtta_ros.registration.learned.matcher.config import MatcherConfig
from pointtta_ros.registration.learned.matcher.pyramid import Pyramid, build_pyramid, pack
from pointtta_ros.registration.simulation import Specimen, procedural_organ, simulate_case
from pointtta_ros.registration.simulation.organs import varied

MOST_SCANS_AN_ORGAN = 8
SURFACE_POINTS = 14_000
RADII_M = (0.11, 0.16)
SCAN_SHARE = 0.33  # of the most points that a level keeps: the room that a batch has for each scan
SCALE_ERROR = 0.015
MIRRORED, WITHOUT_VIEWPOINT, UNCORRUPTED = 0.15, 0.15, 0.15

Mesh = tuple[np.ndarray, np.ndarray]
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class MatcherExamples(torch.utils.data.IterableDataset):
    meshes: Sequence[Mesh]
    config: MatcherConfig
    scans: int  # in a batch
    noise: bool
    procedural: float
    vary: bool  # stretch, bend and mirror the meshes
    padded: bool = True  # to fixed shapes, which only a CUDA graph needs

    @property
    def organs(self) -> int:
        """In a batch: the fewest that share the scans evenly."""
        return self.scans // max(each for each in range(1, MOST_SCANS_AN_ORGAN + 1) if self.scans % each == 0)

    def __iter__(self) -> Iterator[Arrays]:
        rng = np.random.default_rng(torch.initial_seed())  # differs by worker, process and resumed step
        while True:
            yield self.batch(rng)

    def batch(self, rng: np.random.Generator) -> Arrays:
        """The packed clouds, organs first, and under `truth.*` what the losses need."""
        order = ["crop", "view", "theatre"] if self.noise else ["crop", "view"]
        kinds, organs = cycle(rng.permutation(order)), [self._organ(rng) for _ in range(self.organs)]
        owners = [organ for organ, _ in organs for _ in range(self.scans // self.organs)]
        scans = [self._scan(organ, next(kinds), rng) for organ in owners]
        capacity = [8 * int(most * (self.organs + 1 + SCAN_SHARE * (self.scans - 1)) / 8) for most in self.config.most]
        while True:
            pyramids = [pyramid for _, pyramid in organs] + [pyramid for pyramid, _ in scans]
            counts = np.array([[len(level) for level in each.points] for each in pyramids])
            if (counts.sum(0) <= capacity).all():
                break
            largest = counts[self.organs :, (counts.sum(0) / capacity).argmax()].argmax()
            scans[largest] = self._scan(owners[largest], "view", rng)
        packed = pack(pyramids, self.config, capacity if self.padded else None)
        labels = np.zeros((self.scans, packed["fine_rows"].shape[1], 4), np.float32)
        for rows, (pyramid, _) in zip(labels, scans, strict=True):
            rows[: len(pyramid.extras)] = pyramid.extras
        return packed | {
            "truth.rest": labels[..., :3] / labels[..., 3:].clip(1e-6),
            "truth.organ_shares": labels[..., 3].copy(),
            "truth.pose": np.array([pose for _, pose in scans], np.float32),
            "truth.radius_m": np.array([organ.radius_m for organ in owners], np.float32),
        }

    def _organ(self, rng: np.random.Generator) -> tuple[Specimen, Pyramid]:
        made_up = not self.meshes or rng.random() < self.procedural
        vertices, faces = procedural_organ(rng) if made_up else self.meshes[int(rng.integers(len(self.meshes)))]
        if self.vary:
            vertices = varied(vertices, rng)
            if rng.random() < MIRRORED:
                vertices, faces = -vertices, faces[:, ::-1]
        # The model and its scans get samples of their own, so that sampling noise is no clue.
        points, normals = sample_surface(vertices, faces, 2 * SURFACE_POINTS, rng)
        points -= points.mean(0)
        points /= np.linalg.norm(points, axis=1).max()
        model = build_pyramid(points[SURFACE_POINTS:], normals[SURFACE_POINTS:], self.config)
        return Specimen(points[:SURFACE_POINTS] * rng.uniform(*RADII_M), normals[:SURFACE_POINTS]), model

    def _scan(self, organ: Specimen, kind: str, rng: np.random.Generator) -> tuple[Pyramid, np.ndarray]:
        """A scan's pyramid, and its true 3 x 4 pose in the network's frames."""
        corruption = str(rng.choice(CORRUPTIONS)) if self.noise and rng.random() > UNCORRUPTED else ""
        case = simulate_case(organ, kind, rng, corruption, int(rng.choice(SEVERITIES)), 0.8 * organ.points[:64])
        blind = case.viewpoint is None or rng.random() < WITHOUT_VIEWPOINT
        scale = np.exp(rng.normal(0, SCALE_ERROR)) if self.noise else 1.0
        centre, share = case.points.mean(0), case.organ_share[:, None]
        pyramid = build_pyramid(
            (case.points - centre) * scale / organ.radius_m,
            None if blind else unit(-case.points),
            self.config,
            np.c_[case.rest / organ.radius_m * share, share],
        )
        shift = (transformed(case.T_scan_model, np.zeros(3)) - centre) / organ.radius_m
        return pyramid, np.c_[case.T_scan_model[:3, :3], shift]
