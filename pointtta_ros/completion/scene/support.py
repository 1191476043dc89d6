"""What objects stand on: the ground, which may bend, and tables above it."""

from dataclasses import dataclass

import numpy as np

from pointtta_ros.completion.scene.levelling import LevelScan
from pointtta_ros.completion.scene.planes import Plane, largest_planes
from pointtta_ros.geometry.boxes import box_pose, fit_box, inside_box
from pointtta_ros.geometry.clusters import uncovered
from pointtta_ros.geometry.ground import ground_heights
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.geometry.voxels import Voxels


@dataclass(frozen=True)
class Support:
    ground: Plane | None
    tables: list[tuple[Plane, np.ndarray]]  # each with the box of its top
    tolerance_m: float

    def z_under(self, voxels: Voxels, scale_m: float) -> np.ndarray:
        """The height of the support under each voxel; NaN where there is none."""
        centres = voxels.centres
        z = np.full(len(centres), np.nan, np.float32)
        if self.ground is not None:
            plane = np.append(self.ground.normal, self.ground.offset_m)
            z = ground_heights(centres, uncovered(voxels.keys, 6), plane, scale_m, self.tolerance_m)
        for table, outline in self.tables:
            on_top = _over(centres, outline, 2 * voxels.size_m) & (table.heights(centres) > -4 * self.tolerance_m)
            z[on_top] = table.z_under(centres[on_top])
        return z


def find_support(scan: LevelScan, tolerance_m: float, max_size_m: float) -> Support | None:
    """None for a scan with nothing underneath, such as one object alone. A `tolerance_m` of 0 is chosen here."""
    sample = scan.sample
    # Roads have kerbs and grass; floors and tables are smooth.
    near_m = tolerance_m or scan.scale_m * float(np.interp(scan.scale_m, (1, 8), (0.008, 0.018)))
    ground, raised = None, []
    for plane in largest_planes(sample, near_m, horizontal=True):
        beneath = _share_beneath(plane, sample, near_m)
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
        near_m = max(near_m, 3 * known[0].noise_m)

    tables = []
    for plane in sorted(raised, key=lambda plane: -plane.offset_m):
        outline = _outline(plane, sample, near_m)
        if (ground is None or _is_well_above(plane, ground, near_m)) and _carries(plane, outline, sample, near_m):
            tables.append((plane, outline))
    if ground is not None and not tables and _is_part_of_an_object(ground, sample, near_m, max_size_m):
        return None
    return Support(ground, tables, near_m) if ground or tables else None


def _share_beneath(plane: Plane, sample: np.ndarray, near_m: float) -> float:
    """Allows for ground that falls away in the distance."""
    slack = 0.04 * np.linalg.norm(sample[:, :2], axis=1)
    return float((plane.heights(sample) < -2 * near_m - slack).mean())


def _is_well_above(upper: Plane, lower: Plane, near_m: float) -> bool:
    return bool(upper.normal @ lower.normal > 0.997 and lower.offset_m - upper.offset_m > 6 * near_m)


def _outline(plane: Plane, sample: np.ndarray, near_m: float) -> np.ndarray:
    """The box of the plane's own points, without the lines in which it cuts walls and legs."""
    heights = np.abs(plane.heights(sample))
    on, beside = sample[heights < near_m], sample[(heights > 2 * near_m) & (heights < 8 * near_m)]
    cells = np.floor(np.concatenate([on, beside])[:, :2] / (5 * near_m)) @ (1, 1e6)
    free = ~np.isin(cells[: len(on)], cells[len(on) :])
    return fit_box(on[free] if free.sum() > 8 else on)


def _over(points: np.ndarray, outline: np.ndarray, margin_m: float) -> np.ndarray:
    return inside_box(points, inverse(box_pose(outline)), np.append(outline[3:5] / 2 + margin_m, np.inf))


def _carries(plane: Plane, outline: np.ndarray, sample: np.ndarray, near_m: float) -> bool:
    """Whether things stand on it clear of its edges, as they do on a table and not on a seat or in a bowl."""
    heights = plane.heights(sample)
    standing = (heights > 2 * near_m) & (heights < max(8 * near_m, 0.25 * outline[4])) & _over(sample, outline, 0.0)
    inner = standing & _over(sample, outline, -0.1 * outline[4])
    return bool(plane.offset_m > 2 * near_m and inner.sum() >= max(4, 0.35 * standing.sum()))


def _is_part_of_an_object(ground: Plane, sample: np.ndarray, near_m: float, max_size_m: float) -> bool:
    """Whether the lowest plane is just the base of a lamp or the bottom of a crate: it reaches no farther than they."""
    if ground.share > 0.6 or (extent_m := np.ptp(sample[:, :2], axis=0).max()) > max_size_m:
        return False
    if extent_m > 4 and np.linalg.norm(sample[:, :2].mean(0)) < extent_m / 4:  # a room round the sensor
        return False
    outline, heights = _outline(ground, sample, near_m), ground.heights(sample)
    above = sample[heights > 2 * near_m]
    if len(above) < 4 or outline[3] * outline[4] > 1.5 * fit_box(above)[3:5].prod() + (0.3 * extent_m) ** 2:
        return False
    return ground.share < 0.2 or not _carries(ground, outline, sample, near_m)
