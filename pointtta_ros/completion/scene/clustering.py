"""Grouping what stands on the support into objects."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from pointtta_ros.completion.scene.background import (
    FLOATING,
    OBJECT,
    REASONS,
    SCRAP,
    WALL,
    Clusters,
    Outlook,
    background_reasons,
)
from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.support import Support
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.geometry.boxes import fit_boxes
from pointtta_ros.geometry.clusters import connect
from pointtta_ros.geometry.voxels import Voxels, grouped, voxelise

_VOXELS_PER_GAP = 2.0
_STRETCH = 2.0  # a LiDAR's rings are farther apart than the points along them


@dataclass(frozen=True)
class Standing:
    """The voxels that are clear of the support."""

    voxels: Voxels
    rows: np.ndarray
    support_z: np.ndarray  # under each of all voxels; NaN where there is no support
    gaps_m: np.ndarray  # that part each of all voxels from another object
    tolerance_m: float

    @classmethod
    def on(cls, support: Support | None, scan: LevelScan, fixed_gap_m: float) -> "Standing":
        gap_m = fixed_gap_m or scan.scale_m * float(np.interp(scan.scale_m, (1, 8), (0.02, 0.032)))
        voxels = voxelise(scan.points, min(gap_m / _VOXELS_PER_GAP, 0.02 * scan.scale_m))
        tolerance_m, support_z = 0.0, np.full(len(voxels.keys), np.nan, np.float32)
        if support is not None:
            support_z, tolerance_m = support.z_under(voxels, scan.scale_m), support.tolerance_m
        # Noise, the spacing of rays and the error of the ground all grow with range.
        growth = np.sqrt(np.sqrt(np.square(voxels.centres) @ np.ones(3, np.float32)) / np.float32(scan.scale_m))
        rows = np.flatnonzero(~(voxels.centres[:, 2] < support_z + tolerance_m * np.clip(0.7 * growth, 1, 2)))
        gaps_m = gap_m * np.clip(growth, 1, 1 if fixed_gap_m else 3).astype(np.float64)
        return cls(voxels, rows, support_z, gaps_m, tolerance_m)

    @property
    def floors(self) -> np.ndarray:
        """The height up to which each voxel's points belong to the support."""
        return self.support_z + np.float32(self.tolerance_m)


def is_one_piece(sample: np.ndarray) -> bool:
    """Whether the points could be one object: they have no second part of any size."""
    low, high = np.percentile(sample, (1, 99), axis=0)
    size_m = max(float(np.linalg.norm(high - low)), 1e-6)
    voxels = voxelise(sample, size_m / 50)
    gap_m = size_m * max(0.07, 1.5 / np.sqrt(len(voxels.keys)))
    labels, _ = connect(
        voxels.keys, voxels.centres, voxels.size_m, np.full(len(voxels.keys), gap_m, np.float64), _STRETCH
    )
    return bool(np.bincount(labels).max() > 0.7 * len(labels))


def cluster_objects(
    scan: LevelScan, standing: Standing, settings: SceneSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Counter[str]]:
    """Each voxel's object or -1, each object's box and support height, and why other clusters were skipped."""
    voxels, rows = standing.voxels, standing.rows
    labels, count = np.full(len(voxels.keys), -1, np.int32), 0
    outlook = Outlook.of(scan, voxels.centres.take(rows, axis=0), standing.tolerance_m)
    passes: list[tuple[Clusters, np.ndarray]] = []
    # Walls are tried again, less their sheer faces and with a tighter gap: one may be a car beside a hedge.
    for tightness in (1.0,) if settings.cluster_gap_m else (1.0, 0.7):
        keys, centres = voxels.keys[rows], voxels.centres.take(rows, axis=0)
        gaps_m = tightness * standing.gaps_m[rows]
        found, added = connect(keys, centres, voxels.size_m, gaps_m, _STRETCH / tightness)
        labels[rows], count = found + count, count + added
        clusters = _described(found, added, rows, standing)
        reasons = background_reasons(clusters, outlook, settings, beside_wall=bool(passes))
        passes.append((clusters, reasons))
        retried = ((reasons == WALL) & (clusters.boxes[:, 4] > 0.12 * scan.scale_m))[found]
        rows = rows[retried & ~outlook.sheer(keys, centres)]

    reasons = np.concatenate([reasons for _, reasons in passes])
    boxes, points, support_z = (np.concatenate([each[field] for each, _ in passes]) for field in range(3))
    hosts = _hosts(boxes, points, support_z, reasons)
    joined = hosts != np.arange(count)
    objects = np.flatnonzero((reasons == OBJECT) & ~joined)
    labels = _renumbered(np.append(hosts, -1)[labels], objects, count)
    rows = np.flatnonzero(labels >= 0)
    first = passes[0][1][~joined[: len(passes[0][1])]]
    skipped = Counter({name: int(n) for name, n in zip(REASONS, np.bincount(first), strict=False) if name and n})
    return labels, _described(labels[rows], len(objects), rows, standing).boxes, support_z[objects], skipped


def _renumbered(labels: np.ndarray, kept: np.ndarray, count: int) -> np.ndarray:
    new = np.full(count + 1, -1, np.int32)
    new[kept] = np.arange(len(kept))
    return new[labels]


def _described(labels: np.ndarray, count: int, rows: np.ndarray, standing: Standing) -> Clusters:
    voxels = standing.voxels
    members, start = grouped(labels, count)
    centres = voxels.centres.take(rows[members], axis=0)
    boxes = fit_boxes(centres, start, False)
    boxes[:, 3:6] += voxels.size_m / 2
    support_z = np.bincount(labels, standing.support_z[rows], count) / np.diff(start)
    return Clusters(boxes, np.bincount(labels, voxels.counts[rows], count), support_z, centres, start)


def _hosts(boxes: np.ndarray, points: np.ndarray, support_z: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    """Each cluster's own number, or that of the object of which it is a far part.

    A roof behind a windscreen and the far rim of a cup come apart from the front, but lie in its shadow and reach no
    support of their own.
    """
    hosts, objects = np.arange(len(boxes)), np.flatnonzero(reasons == OBJECT)
    candidates = np.flatnonzero((reasons == OBJECT) | (reasons == SCRAP) | (reasons == FLOATING))
    bottom, top = boxes[:, 2] - boxes[:, 5] / 2, boxes[:, 2] + boxes[:, 5] / 2
    foot = np.fmin(support_z, bottom)
    height = top - foot
    # Few rays on something the size of a vehicle's end leave its top and side in strips that reach down anywhere.
    in_strips = (points < 400) & (height > 0.7) & (boxes[:, 3] > 1.3) & (boxes[:, 3] < 3.2)
    reach_m = np.maximum(np.maximum(1.4 * height, 0.6 * boxes[:, 3]), 2.3 * in_strips)
    widest_m = np.maximum(np.maximum(1.15 * boxes[:, 4], 1.4 * height), 2.1 * in_strips)
    apart = cdist(boxes[objects, :2], boxes[candidates, :2])
    near = np.nonzero(apart < reach_m[objects, None])
    host, part, apart = objects[near[0]], candidates[near[1]], apart[near]

    offset, yaw, turn = boxes[part, :2] - boxes[host, :2], boxes[host, 6], boxes[part, 6] - boxes[host, 6]
    along = (
        offset[:, 0] * np.cos(yaw) + offset[:, 1] * np.sin(yaw),
        offset[:, 1] * np.cos(yaw) - offset[:, 0] * np.sin(yaw),
    )
    cos, sin = np.abs(np.cos(turn)), np.abs(np.sin(turn))
    spans = cos * boxes[part, 3] + sin * boxes[part, 4], sin * boxes[part, 3] + cos * boxes[part, 4]
    own = boxes[host, 3:5].T
    joint = np.maximum(own, np.abs(along) + (own + spans) / 2)
    behind = (offset * boxes[host, :2]).sum(1) / (np.hypot(*boxes[host, :2].T) + 1e-9)
    fits = (
        ((behind > 0.6 * apart) | (joint < 1.1 * own).all(0))
        & (joint.min(0) < widest_m[host])
        & (points[part] < 0.7 * points[host])
        & ((bottom[part] > foot[host] + 0.3 * height[host]) | (in_strips[host] & (behind > 0.85 * apart)))
        & (top[part] < foot[host] + 1.7 * height[host])
    )
    farthest_first = np.flatnonzero(fits)[np.argsort(-apart[fits], kind="stable")]
    hosts[part[farthest_first]] = host[farthest_first]
    while (hosts[hosts] != hosts).any():
        hosts = hosts[hosts]
    return hosts
