"""What objects stand on: the ground, which may bend, and tables above it."""

from dataclasses import dataclass

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.planes import Plane, largest_planes
from pointtta_ros.geometry.boxes import fit_box, over_box
from pointtta_ros.geometry.clusters import connect, uncovered
from pointtta_ros.geometry.ground import ground_heights
from pointtta_ros.geometry.plane_fits import share_beneath
from pointtta_ros.geometry.voxels import Voxels, voxelise

_GROUND_FALL = 0.04  # the slope at which ground may fall away in the distance


@dataclass(frozen=True)
class Support:
    ground: Plane | None
    tables: list[tuple[Plane, np.ndarray]]  # each with the box of its top
    tolerance_m: float

    def z_under(self, voxels: Voxels, scale_m: float) -> np.ndarray:
        """The height of the support under each voxel; NaN where there is none."""
        centres = voxels.centres
        if self.ground is None:
            z = np.full(len(centres), np.nan, np.float32)
        else:
            level = uncovered(voxels.keys, 6)
            z = ground_heights(centres, level, self.ground.normal, self.ground.offset_m, scale_m, self.tolerance_m)
        for table, outline in self.tables:
            on_top = over_box(centres, outline, 2 * voxels.size_m) & (table.heights(centres) > -4 * self.tolerance_m)
            z[on_top] = table.z_under(centres[on_top])
        return z


def find_support(scan: LevelScan, tolerance_m: float, max_size_m: float) -> Support | None:
    """None for a scan with nothing underneath, such as one object alone. A `tolerance_m` of 0 is chosen here."""
    sample = scan.sample
    # Roads have kerbs and grass; floors and tables are smooth.
    near_m = tolerance_m or scan.scale_m * scan.by_scale((1, 0.008), (7, 0.019))
    ground, raised = None, []
    for plane in largest_planes(sample, near_m, horizontal=True):
        beneath = share_beneath(sample, plane.normal, plane.offset_m + 2 * near_m, _GROUND_FALL)
        if ground is None and plane.share > 0.03 and beneath < min(0.5 * plane.share, 0.12):
            ground = plane
            if beneath < 0.03 and plane.share > 0.25 and scan.scale_m > 5:
                break
        elif ground is not None and plane.share > 0.03 and beneath < 0.02 and _is_well_above(ground, plane, near_m):
            raised.append(ground)
            ground = plane
        elif plane.share > 0.1:
            raised.append(plane)
    if not tolerance_m and (known := raised or ([ground] if ground else [])):
        least_m = near_m * (1.0 if scan.scale_m > 5 else 0.35)
        near_m = max(least_m, min(7 * known[0].noise_m, near_m), 3 * known[0].noise_m)

    tables = []
    for plane in sorted(raised, key=lambda plane: -plane.offset_m):
        outline = outline_of(plane, sample, near_m)
        in_sight = plane.offset_m > 2 * near_m or not scan.sensor_known
        apart = (
            plane.share > 0.35 or scan.is_surroundings(max_size_m)
            if ground is None
            else _is_well_above(plane, ground, near_m)
        )
        if in_sight and apart and carries(plane, outline, sample, near_m):
            tables.append((plane, outline))
    if (
        ground is not None
        and not (tables and ((scan.view > 1.1 and not scan.is_centred) or tables[0][0].share > 0.35))
        and _is_part_of_an_object(ground, scan, near_m, max_size_m)
    ):
        return None
    return Support(ground, tables, near_m) if ground or tables else None


def _is_well_above(upper: Plane, lower: Plane, near_m: float) -> bool:
    return bool(upper.normal @ lower.normal > 0.997 and lower.offset_m - upper.offset_m > 6 * near_m)


def outline_of(plane: Plane, sample: np.ndarray, near_m: float) -> np.ndarray:
    """The box of the plane's own points, without the lines in which it cuts walls and legs."""
    heights = np.abs(plane.heights(sample))
    on = sample.compress(heights < near_m, axis=0)
    beside = sample.compress((heights > 2 * near_m) & (heights < 8 * near_m), axis=0)
    own, taken = (np.floor(each[:, :2] / (5 * near_m)) @ (1, 1e6) for each in (on, beside))
    taken.sort()
    free = on.compress(taken.searchsorted(own) == taken.searchsorted(own, "right"), axis=0)
    return fit_box(free if len(free) > 8 else on)


def carries(plane: Plane, outline: np.ndarray, sample: np.ndarray, near_m: float) -> bool:
    """Whether something stands on it clear of its edges, as on a table and not on a seat, a bonnet or in a bowl."""
    clear_m = max(2 * near_m, 4 * plane.noise_m)
    rises = plane.heights(sample)
    above = sample.compress((rises > clear_m) & over_box(sample, outline, 0.3 * outline[3]), axis=0)
    voxels = voxelise(above, outline[3] / 60 + 1e-9)
    gaps_m = np.full(len(voxels.keys), max(2.5 * voxels.size_m, 4 * near_m), np.float64)
    labels, count = connect(voxels.keys, voxels.centres, voxels.size_m, gaps_m, 2.0)
    heights, sizes = plane.heights(voxels.centres), np.bincount(labels, minlength=count)
    inner = np.bincount(labels, over_box(voxels.centres, outline, -0.1 * outline[4]), count)
    low = np.bincount(labels, heights < max(4 * clear_m, 0.1 * outline[4]), count)
    high = np.bincount(labels, heights > 1.5 * clear_m, count)
    standing = (sizes >= 5) & (inner >= 0.8 * sizes) & (low > 0) & (high >= 2)
    crowd = (sizes >= 2) & (inner == sizes) & (low > 0) & (high > 0)  # small things get few points of a sample
    if crowd.sum() >= 15 and plane.noise_m < near_m / 4:
        standing |= crowd
    # Noise and the far parts of an object lie on both sides of a plane; a support has nothing just under its middle.
    depths = -rises[over_box(sample, outline, -0.1 * outline[4])]
    just_under = ((depths > clear_m) & (depths < 0.25 * outline[4])).sum()
    return bool(sizes[standing].sum() >= max(1, 0.1 * len(labels), 4 * just_under))


def _is_part_of_an_object(ground: Plane, scan: LevelScan, near_m: float, max_size_m: float) -> bool:
    """Whether the plane is just a face of the one object in the scan."""
    sample, view = scan.sample, 0.0 if scan.is_centred else scan.view
    if scan.is_surroundings(max_size_m):
        return False
    if (view > 1.1 and ground.share > 0.25) or (
        view > 0.55 and (np.abs(ground.heights(sample)) < 2 * near_m).mean() > 0.97
    ):
        return False
    return ground.share < 0.35 or not carries(ground, outline_of(ground, sample, near_m), sample, near_m)
