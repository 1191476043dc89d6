"""What stands clear of the support, as surfels, patches and their graph."""

from dataclasses import dataclass

import numpy as np

from pointtta_ros.completion.scene.graph import Graph, patch_graph
from pointtta_ros.completion.scene.layout import Layout
from pointtta_ros.completion.scene.patches import NO_SUPPORT_M, Patches, Surfels, cut_into_patches
from pointtta_ros.completion.scene.support import BANDS_BENEATH, support_under
from pointtta_ros.completion.scene.voxel_grid import range_voxels
from pointtta_ros.kernels import kernel

ON_THE_GROUND, ON_A_TABLE, STRAY = -3, -2, -1  # in place of a point's surfel
_TALLEST_M = 5.0  # above the support; what is higher is an obstacle, and no part of an object


@dataclass(frozen=True)
class Foreground:
    surfels: Surfels
    patches: Patches
    graph: Graph
    of_point: np.ndarray  # each point's surfel

    @classmethod
    def on(cls, layout: Layout, tolerance_m: float) -> "Foreground":
        scan = layout.scan
        voxels = range_voxels(scan)
        support = support_under(voxels.centres, layout.supports, tolerance_m)
        heights_m = voxels.centres[:, 2] - support.z_m
        beneath = ~(heights_m > -BANDS_BENEATH * support.tolerance_m)
        overhead = heights_m > _TALLEST_M
        clear = np.flatnonzero((beneath | (heights_m > support.tolerance_m)) & ~overhead)
        heights_m[beneath] = NO_SUPPORT_M
        surfels = Surfels(*(each.take(clear, axis=0) for each in (*voxels[:3], heights_m)))
        of_voxel = np.where(support.raised, np.int32(ON_A_TABLE), np.int32(ON_THE_GROUND))
        of_voxel[overhead], of_voxel[clear] = STRAY, np.arange(len(clear))
        of_point = _surfels_of_points(scan.points, voxels.of_point, of_voxel, support.z_m, support.tolerance_m)
        patches = cut_into_patches(surfels)
        return cls(surfels, patches, patch_graph(surfels, patches, scan.range_m), of_point)

    @property
    def patch_points(self) -> np.ndarray:
        """How many points each patch has."""
        totals = np.append(0, np.cumsum(self.surfels.counts.take(self.patches.members)))
        return np.diff(totals.take(self.patches.start))

    def of_points(self, of_patch: np.ndarray) -> np.ndarray:
        """Each point's number from its patch's; -1 for a point of none."""
        of_surfel = np.append(of_patch, -1).astype(np.int32).take(self.patches.of_surfel)
        return np.append(of_surfel, np.full(-ON_THE_GROUND, -1, np.int32)).take(self.of_point)


@kernel()
def _surfels_of_points(
    points: np.ndarray, voxel_of_point: np.ndarray, of_voxel: np.ndarray, z_m: np.ndarray, tolerances_m: np.ndarray
) -> np.ndarray:
    """A voxel may straddle the top of the support, so its points are asked one by one."""
    for i in range(len(points)):
        voxel = np.uint32(voxel_of_point[i])
        surfel, height = of_voxel[voxel], points[i, 2] - z_m[voxel]
        if surfel < 0 and height > 1.5 * tolerances_m[voxel]:
            surfel = STRAY
        elif surfel >= 0 and abs(height) < 0.5 * tolerances_m[voxel]:
            surfel = ON_THE_GROUND
        voxel_of_point[i] = surfel
    return voxel_of_point
