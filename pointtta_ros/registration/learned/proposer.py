"""The learned matcher for one organ: scans in, poses, matches and inlier weights out."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from pointtta_ros.errors import InputError
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.learning.graphs import Graphed
from pointtta_ros.registration.learned.adaptation.base import Adaptation, EncodedCloud, Pair, State
from pointtta_ros.registration.learned.adaptation.layer_norm import LayerNormCalibration
from pointtta_ros.registration.learned.adaptation.pea import EmbeddingAlignment
from pointtta_ros.registration.learned.adaptation.point_tta import PointTta
from pointtta_ros.registration.learned.adaptation.purge_gate import PurgeGate
from pointtta_ros.registration.learned.matcher.poses import Solution
from pointtta_ros.registration.learned.matcher.pyramid import FINE, Pyramid, build_pyramid, pack
from pointtta_ros.registration.learned.matcher.storage import load_matcher
from pointtta_ros.registration.learned.settings import LearnedSettings

METHODS: dict[str, type[Adaptation]] = {
    "auto": EmbeddingAlignment,
    "none": Adaptation,
    "ln": LayerNormCalibration,
    "pea": EmbeddingAlignment,
    "purge_gate": PurgeGate,
    "point_tta": PointTta,
}
MOST_POSES = 32
DISTINCT_RADII = 0.1  # poses that move the organ by less are the same pose
FARTHEST_RADII = 100.0


@dataclass(frozen=True)
class PoseProposals:
    poses: np.ndarray  # K x 4 x 4, each a T_scan_model; distinct, best first
    inlier_ratios: np.ndarray  # the share of matches that each pose explains
    inlier_weights: np.ndarray  # for each point of the scan, how likely it is to lie on the organ
    matches: tuple[np.ndarray, np.ndarray, np.ndarray]  # model points, scan points, scores


class LearnedMatcher:
    """Encodes the organ once, from points spread evenly over it and their outward normals. Lengths are metres."""

    def __init__(
        self, surface_points: np.ndarray, surface_normals: np.ndarray, settings: LearnedSettings, device: torch.device
    ) -> None:
        matcher, source = load_matcher(settings.weights)
        self._matcher, self._device = matcher.requires_grad_(False).to(device), device
        source = {name: each.to(device) for name, each in source.items()}
        self._method, self._continual = METHODS[settings.adaptation](source), settings.continual
        self._graph = Graphed(self._run, device)
        self._model: EncodedCloud | None = None
        self.set_organ(surface_points, surface_normals)

    def set_organ(self, surface_points: np.ndarray, surface_normals: np.ndarray) -> None:
        """Encodes another organ, and resets continual adaptation."""
        self._centre = surface_points.mean(0, dtype=float)
        self._radius_m = float(np.linalg.norm(surface_points - self._centre, axis=1).max())
        self._surface = (surface_points - self._centre) / self._radius_m
        packed = self._packed(build_pyramid(self._surface, surface_normals, self._matcher.config))
        model = EncodedCloud.of(self._matcher, {name: each.to(self._device) for name, each in packed.items()})
        if self._model and self._device.type == "cuda":  # the captured graph reads the first organ's memory
            for held, new in zip(self._model.tensors(), model.tensors(), strict=True):
                held.copy_(new)
        else:
            self._model = model
        self.reset()

    def reset(self) -> None:
        """Forgets what continual adaptation has seen."""
        self.state = self._method.start()
        self._pending: State | None = None

    def commit(self) -> None:
        """Lets the last proposed scan count in continual adaptation. Call it only for accepted frames."""
        if self._pending is not None:
            self.state, self._pending = self._pending, None

    def warm_up(self) -> None:
        self.propose(self._surface[self._surface[:, 0] > 0] * self._radius_m)
        self._pending = None

    def propose(
        self, points: np.ndarray, viewpoint: np.ndarray | tuple[float, float, float] | None = None
    ) -> PoseProposals:
        self._pending = None
        if points.ndim != 2 or points.shape[1] != 3 or not len(points) or not np.isfinite(points).all():
            raise InputError(f"the matcher needs N x 3 finite points; this cloud is {points.shape}")
        centre = np.median(points, 0)
        scan = (points - centre) / self._radius_m
        near = np.abs(scan).max(1) < FARTHEST_RADII
        if not near.any():
            raise InputError("the scan is far larger than the organ; check the units of both")
        shift = scan[near].mean(0)
        scan, centre = scan - shift, centre + shift * self._radius_m
        facing = None if viewpoint is None else unit(np.asarray(viewpoint) - points[near])
        pyramid = build_pyramid(scan[near], facing, self._matcher.config)
        inputs = self._packed(pyramid).values()
        solution, state = self._graph(*inputs, *self.state)
        gaps, voxels = cKDTree(pyramid.points[FINE], balanced_tree=False).query(scan)  # while a GPU works
        if self._continual and all(each.isfinite().all() for each in state):
            self._pending = tuple(each.clone() for each in state)
        voxels[gaps > 2 * self._matcher.config.voxels[FINE]] = -1
        return self._proposals(solution, voxels, centre)

    def _packed(self, pyramid: Pyramid) -> dict[str, Tensor]:
        """On a GPU, padded to one shape, so that one graph serves every cloud."""
        config = self._matcher.config
        packed = pack([pyramid], config, config.most if self._device.type == "cuda" else None)
        return {name: torch.from_numpy(each) for name, each in packed.items()}

    def _run(self, *inputs: Tensor) -> tuple[Solution, State]:
        assert self._model is not None
        packed = dict(zip(self._model.packed, inputs, strict=False))
        pair = Pair(self._matcher, self._model, EncodedCloud.of(self._matcher, packed))
        return self._method(pair, inputs[len(packed) :])

    def _proposals(self, solution: Solution, voxels: np.ndarray, centre: np.ndarray) -> PoseProposals:
        """`voxels` holds each scan point's fine point, or -1 for a stray that has none."""
        poses, ratios, model_points, scan_points, scores, shares = (each[0].cpu().double().numpy() for each in solution)
        order = np.argsort(-ratios, kind="stable")
        order = order[_distinct(poses[order], self._surface[:32])]
        found = poses[order]
        left, _, right = np.linalg.svd(found[..., :3])  # to a rotation in double precision
        T = np.tile(np.eye(4), (len(found), 1, 1))
        T[:, :3, :3] = left @ right
        T[:, :3, 3] = found[..., 3] * self._radius_m + centre - T[:, :3, :3] @ self._centre
        weights = np.where(voxels < 0, 0, shares[voxels])
        kept = scores > 0
        matched = (
            model_points[kept] * self._radius_m + self._centre,
            scan_points[kept] * self._radius_m + centre,
        )
        return PoseProposals(T, ratios[order], weights, (*matched, scores[kept]))


def _distinct(poses: np.ndarray, probes: np.ndarray) -> list[int]:
    """The first pose of each group of near ones."""
    placed = (poses[..., :3] @ probes.T + poses[..., 3:]).reshape(len(poses), -1)
    left = np.arange(len(poses))
    kept: list[int] = []
    while len(left) and len(kept) < MOST_POSES:
        kept.append(int(left[0]))
        left = left[((placed[left] - placed[left[0]]) ** 2).sum(1) > len(probes) * DISTINCT_RADII**2]
    return kept
