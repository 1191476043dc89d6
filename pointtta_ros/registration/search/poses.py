"""Global pose search: lay patches of the scan on every part of the organ, descend, and keep the best."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from pointtta_ros.geometry.farthest import spread_rows
from pointtta_ros.geometry.gpu import has_triton
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.learning.graphs import Graphed
from pointtta_ros.registration.local_planes import patch_planes
from pointtta_ros.registration.organ.model import CELL, PATCH_RADIUS, Organ
from pointtta_ros.registration.scan import Scan
from pointtta_ros.registration.search.descent import descend

SPINS = 10  # about each anchor's normal
SEEDS = 2  # patches of the scan in each attempt
FREE_SCALES = (0.4, 0.52, 0.67, 0.87, 1.12, 1.45)
COARSE = 2  # the early stages read every second cell, which fits in a core's cache
DISTINCT = 8.0  # poses closer than this are twins
# Points, robust widths, and how many poses go on. From the second stage on, near twins are dropped.
STAGES = (
    (24, (20.0, 12.0, 8.0), 768),
    (64, (10.0, 8.0, 6.0, 5.0), 192),
    (128, (6.0, 5.0, 4.0, 4.0, 3.0), 32),
    (384, (4.0, 3.0, 3.0, 2.5, 2.5), 16),
)
POINTS = STAGES[-1][0]
FIXED_SCALE, LOOSE_SCALE = 1e12, 30.0  # dampings of the scale


class PoseSearch:
    """On a GPU the whole search is one CUDA graph: one upload, one launch and one download."""

    def __init__(self, organ: Organ, device: torch.device) -> None:
        device = device if has_triton(device) else torch.device("cpu")

        def held(array: np.ndarray) -> Tensor:
            return _tensor(array).to(device)

        turns = Rotation.from_rotvec(np.outer(np.arange(SPINS), (2 * np.pi / SPINS, 0, 0)))
        spins = np.stack([rigid(R) for R in turns.as_matrix()])
        self._anchors = held((organ.anchors[:, None] @ spins).reshape(-1, 4))
        self._host_fields = [torch.from_numpy(field.planes) for field in (organ.field.coarser(COARSE), organ.field)]
        self._fields = [field.to(device) for field in self._host_fields]
        self._widths = [held(np.array(widths)) for _, widths, _ in STAGES]
        # Four points with the volume's mean and spread: the distance between two poses is theirs.
        variances, axes = np.linalg.eigh(np.cov(organ.inner_points.T))
        corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * np.sqrt(variances) @ axes.T
        self._corners = held(corners + organ.inner_points.mean(0))
        self._search = Graphed(self._funnel, device)

    def __call__(self, scan: Scan, attempt: int = 0, least_width: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Distinct poses `T_organ_centred`, best first, and the share of the scan that each holds.

        Each attempt starts from other patches and points. A `least_width` keeps poses that fit only roughly.
        """
        points = np.resize(np.roll(scan.points[: 4 * POINTS], -attempt * STAGES[1][0], axis=0), (POINTS, 3))
        inputs = _tensor(_seed_frames(scan, attempt)), _tensor(points), _sensor(scan), _tensor(np.array([least_width]))
        rows = self._search(*inputs).cpu().numpy()
        rows = rows[rows[:, 12] >= 0]
        return _matrices(rows[:, :12], scan.free_scale), rows[:, 12]

    def everywhere(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """The search's thousands of poses after its first stage, for other evidence to choose among."""
        count, widths, _ = STAGES[0]
        poses = (self._anchors.cpu() @ _tensor(_seed_frames(scan, 0))).view(-1, 3, 4) / (CELL * COARSE)
        points = _tensor(np.resize(scan.points, (count, 3)))
        poses, scores = descend(poses, points, self._host_fields[0], _tensor(np.array(widths)), _sensor(scan))
        kept = scores.nan_to_num(0.0).topk(len(scores) // 2).indices
        matrices = np.tile(np.eye(4), (len(kept), 1, 1))
        matrices[:, :3] = poses[kept].nan_to_num(0.0).numpy() * CELL * COARSE
        return matrices, scores[kept].numpy()

    def polished(self, scan: Scan, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Poses from elsewhere, brought to where the search would leave them. So few are not worth a GPU launch."""
        moved, points = _tensor(poses[:, :3] / CELL), _tensor(np.resize(scan.points, (POINTS, 3)))
        for count, widths, _ in STAGES:
            count = max(count, STAGES[2][0])
            moved, scores = descend(
                moved, points[:count], self._host_fields[1], _tensor(np.array(widths)), _sensor(scan)
            )
        return _matrices(moved.numpy() * CELL, scan.free_scale), scores.numpy()

    def _funnel(self, seeds: Tensor, points: Tensor, sensor: Tensor, least_width: Tensor) -> Tensor:
        poses = (self._anchors @ seeds).view(-1, 3, 4)
        is_twin = torch.zeros_like(poses[:, 0, 0], dtype=torch.bool)
        for stage, (count, _, keep) in enumerate(STAGES):
            field, cell = (self._fields[1], CELL) if stage == len(STAGES) - 1 else (self._fields[0], CELL * COARSE)
            poses, scores = descend(
                poses / cell, points[:count], field, self._widths[stage].maximum(least_width), sensor
            )
            poses, scores = poses.nan_to_num(0.0) * cell, scores.nan_to_num(0.0)
            if stage:
                # Twins that only fill the fixed number of places stay out, or one basin would crowd out its rivals.
                scores, order = torch.where(is_twin, -1.0, scores).sort(descending=True)
                poses = poses[order]
                scores = torch.where(self._has_better_twin(poses), -1.0, scores)
            scores, best = scores.topk(keep)
            poses, is_twin = poses[best], scores < 0
        return torch.cat([poses.flatten(1), scores[:, None]], 1)

    def _has_better_twin(self, poses: Tensor) -> Tensor:
        R = poses[:, :, :3]
        placed = ((self._corners - poses[:, None, :, 3]) @ R).flatten(1)
        placed = placed / R[:, :, 0].square().sum(1, keepdim=True)
        # One product gives half of (the least distinct squared distance - the squared distance) for every pair.
        slack, ones = DISTINCT**2 - placed.square().sum(1, keepdim=True) / 2, torch.ones_like(placed[:, :1])
        return (torch.cat([placed, slack, ones], 1) @ torch.cat([placed, ones, slack], 1).T).tril_(-1).amax(1) > 0


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def _sensor(scan: Scan) -> Tensor:
    return _tensor(np.append(scan.lens[0], LOOSE_SCALE if scan.free_scale else FIXED_SCALE))


def _matrices(rows: np.ndarray, free_scale: bool) -> np.ndarray:
    """4 x 4 poses, without the rounding of float32."""
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3] = np.nan_to_num(rows).reshape(-1, 3, 4)
    left, sizes, right = np.linalg.svd(poses[:, :3, :3])
    poses[:, :3, :3] = left @ right * (sizes[:, :1, None].clip(1e-3) if free_scale else 1.0)
    return poses


def _seed_frames(scan: Scan, attempt: int) -> np.ndarray:
    """`T_patch_centred` of flat, crowded patches, the most central first; either way up without a viewpoint."""
    points = scan.points[:768]
    counts, middles, variances, axes = patch_planes(points[:64], points, PATCH_RADIUS)
    crowded = np.flatnonzero(counts >= np.median(counts))
    flatness = variances[crowded, 0] / (variances[crowded, 1] + 1e-9)
    good = crowded[np.argsort(flatness, kind="stable")[: max(1, 2 * len(crowded) // 3)]]
    good = good[np.argsort(np.linalg.norm(middles[good], axis=1), kind="stable")]
    count = SEEDS * (attempt + 1)
    chosen = np.resize(good[spread_rows(middles[good], count)], count)[-SEEDS:]
    middles, axes = middles[chosen], axes[chosen]
    if scan.viewpoint is None:
        middles, axes = np.concatenate([middles, middles]), np.concatenate([axes, axes * [-1, -1, 1]])
    else:
        axes[np.einsum("ni,ni->n", axes[:, :, 0], scan.viewpoint - middles) < 0] *= [-1, -1, 1]
    frames = np.tile(np.eye(4), (len(axes), 1, 1))
    frames[:, :3, :3], frames[:, :3, 3] = axes.transpose(0, 2, 1), -np.einsum("nij,ni->nj", axes, middles)
    if scan.free_scale:
        frames = np.concatenate([np.diag([scale, scale, scale, 1.0]) @ frames for scale in FREE_SCALES])
    return frames
