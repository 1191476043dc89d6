"""Grouping what stands on the support into objects."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from pointtta_ros.completion.scene.background import (
    OBJECT,
    REASONS,
    WALL,
    Clusters,
    Outlook,
    background_reasons,
)
from pointtta_ros.completion.scene.far_parts import hosts_of
from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.support import Support
from pointtta_ros.completion.settings import SceneSettings
from pointtta_ros.geometry.boxes import fit_boxes
from pointtta_ros.geometry.clusters import clear_of_support, connect, summed
from pointtta_ros.geometry.voxels import Voxels, voxelise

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
        gap_m = fixed_gap_m or scan.scale_m * scan.by_scale((1, 0.02), (8, 0.032))
        voxels = voxelise(scan.points, min(gap_m / _VOXELS_PER_GAP, 0.02 * scan.scale_m))
        support = support or Support(None, [], 0.0)
        support_z, tolerance_m = support.z_under(voxels, scan.scale_m), support.tolerance_m
        most_growth = 1.0 if fixed_gap_m else 3.0
        rows, gaps_m = clear_of_support(voxels.centres, support_z, tolerance_m, gap_m, most_growth, scan.scale_m)
        return cls(voxels, rows, support_z, gaps_m, tolerance_m)

    @property
    def floors(self) -> np.ndarray:
        """The height up to which each voxel's points belong to the support."""
        return self.support_z + np.float32(self.tolerance_m)

    def described(self, labels: np.ndarray, first: int, end: int) -> Clusters:
        """The clusters of those voxels whose label is in that range."""
        voxels = self.voxels
        centres, start, points, support_z = summed(labels, first, end, voxels.centres, voxels.counts, self.support_z)
        return Clusters(fit_boxes(centres, start, False, voxels.size_m / 2), points, support_z, centres, start)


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
    passes: list[tuple[np.ndarray, ...]] = []
    # Walls are tried again, less their sheer faces and with a tighter gap: one may be a car beside a hedge.
    for tightness in (1.0,) if settings.cluster_gap_m else (1.0, 0.7):
        keys, centres = voxels.keys.take(rows), voxels.centres.take(rows, axis=0)
        gaps_m = tightness * standing.gaps_m.take(rows)
        found, added = connect(keys, centres, voxels.size_m, gaps_m, _STRETCH / tightness)
        labels[rows], count = found + count, count + added
        clusters = standing.described(labels, count - added, count)
        reasons = background_reasons(clusters, outlook, settings, beside_wall=bool(passes))
        passes.append((clusters.boxes, clusters.points, clusters.support_z, reasons))
        retried = (reasons == WALL) & (clusters.boxes[:, 4] > 0.12 * scan.scale_m)
        if len(passes) == 2 or not np.count_nonzero(retried):
            break
        rows = rows[retried.take(found) & ~outlook.sheer(keys, centres)]
    boxes, points, support_z, reasons = map(np.concatenate, zip(*passes, strict=True))
    hosts = hosts_of(boxes, points, support_z, reasons)
    apart = hosts == np.arange(count)
    (objects,) = ((reasons == OBJECT) & apart).nonzero()
    numbers = np.full(count + 1, -1, np.int32)  # the last is for voxels of no cluster
    numbers[objects] = range(len(objects))
    numbers[:count] = numbers[hosts]
    labels, first = numbers.take(labels), passes[0][3]
    tally = np.bincount(first[apart[: len(first)]]).tolist()
    skipped = Counter({name: total for name, total in zip(REASONS, tally, strict=False) if name and total})
    return labels, standing.described(labels, 0, len(objects)).boxes, support_z[objects], skipped
