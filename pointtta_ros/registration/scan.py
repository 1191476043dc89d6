"""A cloud made ready for fitting: thinned evenly, centred, shuffled and in the organ's units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack

from pointtta_ros.arguments import checked_points
from pointtta_ros.errors import InputError
from pointtta_ros.geometry.measures import median_distance, quantile
from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.ordering import ascending, shuffled_rows
from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import rigid
from pointtta_ros.geometry.voxels import usable_points, voxelise
from pointtta_ros.registration.elastic.jacobian import relief_stretch
from pointtta_ros.registration.guidance.terms import Term, pin_pose
from pointtta_ros.registration.labels import is_organ
from pointtta_ros.registration.surfaces import smooth_surfaces

VOXEL = 2.5
PATCH_CELL = 10.0
LEAST_IMAGE = 35.0  # depth bias varies no faster across a small scan than across one of this spread
FARTHEST_VIEWPOINT = 2000.0  # no camera resolves an organ from there: it is the origin of some other frame
MOST_GIVEN, MOST_READ, MOST_AVERAGED, MOST_POINTS = 50_000_000, 50_000, 12_000, 3072
SCORE_DEVIATION = 0.07  # a pose that scores this much less is e times less likely to be the right one
FULL_PATCHES = 150  # a scan with fewer patches on the organ wins by chance more easily
USUAL_DEPTH_M = 0.125
FREE_SCALE_RADIUS = 50.0  # the median distance from its middle that a scan of unknown scale is given


@dataclass(frozen=True)
class Scan:
    points: np.ndarray  # float32; any leading part is a fair sample
    viewpoint: np.ndarray | None
    T_scan_centred: np.ndarray  # back to the caller's frame and units
    free_scale: bool = False
    free_shift: bool = False  # of its inverse depth along z
    guidance: tuple[Term, ...] = ()
    surroundings: np.ndarray | None = None  # a sample of the whole cloud, if the fit itself has masked it

    @classmethod
    def of(cls, points: np.ndarray, viewpoint: np.ndarray | None, unit_m: float, free_scale: bool = False) -> "Scan":
        """`points` come from `selected`. `unit_m` is the organ's unit in the scan's own metres."""
        # Voxels are laid from the caller's origin, so that the order of the points changes nothing.
        block = 256 * VOXEL * unit_m
        origin = np.round(quantile(points[:: len(points) // 128 + 1], 0.5) / block) * block
        local = usable_points(points, origin, 1 / unit_m)[0]
        if len(local) > MOST_AVERAGED:
            local = local.take(shuffled_rows(local, MOST_AVERAGED), axis=0)
        voxels = voxelise(local, VOXEL).centres
        centre = quantile(voxels, 0.5)
        T = rigid(unit_m * np.eye(3), origin + centre * unit_m)
        eye = None if viewpoint is None else (viewpoint - T[:3, 3]) / unit_m
        eye = None if eye is None or math.hypot(*eye) > FARTHEST_VIEWPOINT else eye
        points = voxels.take(ascending((_scattered(len(voxels)) * 2**22).astype(np.int64))[:MOST_POINTS], axis=0)
        return cls(moved(rigid(np.eye(3), -centre), points), eye, T, free_scale)

    def scaled(self, factor: float) -> "Scan":
        viewpoint = None if self.viewpoint is None else self.viewpoint * factor
        T = self.T_scan_centred @ np.diag([1 / factor] * 3 + [1.0])
        return replace(self, points=self.points * np.float32(factor), viewpoint=viewpoint, T_scan_centred=T)

    def with_relief(self, log_relief: float) -> "Scan":
        """With inverse depth shifted, so that the middle stays and the relief about it grows by that factor."""
        if not log_relief or self.viewpoint is None:
            return self
        rays = self.points - self.viewpoint
        stretches = relief_stretch(rays[:, 2] / -self.viewpoint[2], log_relief)
        return replace(self, points=(self.viewpoint + rays * stretches[:, None]).astype(np.float32))

    @property
    def is_pinned(self) -> bool:
        return pin_pose(self.guidance)

    @cached_property
    def radius(self) -> float:
        """Half of the points are within this of the middle."""
        return median_distance(self.points[:512])

    @cached_property
    def patches(self) -> np.ndarray:
        """The coarse voxel of each point."""
        return voxelise(self.points, PATCH_CELL).of_point

    @cached_property
    def score_per_nat(self) -> float:
        """What other evidence is worth, beside a point's mean log likelihood."""
        return SCORE_DEVIATION / size_of(self.patches.max() + 1)

    @cached_property
    def surfaces(self) -> np.ndarray:
        """The smooth surface of each point."""
        return smooth_surfaces(self.points, self.patches)

    @cached_property
    def lens(self) -> np.ndarray:
        """The viewpoint, then two rows that take a unit ray to image coordinates of unit spread."""
        if self.viewpoint is None:
            return np.zeros((3, 3), np.float32)
        rays = unit(self.points[:256] - self.viewpoint)
        variances, axes, _ = lapack.dsyev(rays.T @ rays / len(rays))
        least = (LEAST_IMAGE / (math.hypot(*self.viewpoint) + LEAST_IMAGE)) ** 2
        rows = [axes[:, i] / math.sqrt(max(variances[i], least)) for i in range(2)]
        return np.array([self.viewpoint, *rows], np.float32)


def selected(points: np.ndarray, labels: np.ndarray | None, label: int, region: tuple[float, ...]) -> np.ndarray:
    """The real points that have the organ's label and lie in the region; a fair sample if there are very many."""
    points = checked_points(points, MOST_GIVEN)
    if labels is not None:
        labels = np.asarray(labels)
        if labels.shape != (len(points),) or labels.dtype.kind not in "biuf":
            raise InputError(f"labels must be one number for each of the {len(points)} points, not {labels.shape}")
        points = points.compress(is_organ(labels, label), axis=0)
    if region:
        points = points.compress(((points >= region[:3]) & (points <= region[3:])).all(axis=1), axis=0)
    # Thinning comes first where it can, as a depth camera's frame has far more points than a fit needs.
    for count in (MOST_READ, 8 * MOST_READ, len(points)):
        some = points if count >= len(points) else points.take((_scattered(count) * len(points)).astype(int), axis=0)
        some = np.require(some, requirements=["C", "W"])
        rows = usable_points(some, np.zeros(3), 1.0)[1]
        if len(rows) >= MOST_AVERAGED or len(some) == len(points):
            break
    return some if len(rows) == len(some) else some.take(rows, axis=0)


def size_of(patches: float) -> float:
    """How much a lead in the score counts."""
    return min(1.0, patches / FULL_PATCHES) ** 0.75


def depth_factor(points: np.ndarray, viewpoint: np.ndarray | None) -> float:
    """What brings relative depth to a usual size. A network's own factor changes from frame to frame."""
    depth = float(quantile(points[:: len(points) // 8192 + 1, 2], 0.5)) if len(points) else USUAL_DEPTH_M
    if viewpoint is None or viewpoint.any() or depth <= 0:
        raise InputError("with scale relative, the scan must be in the camera's optical frame: at the origin, z ahead")
    return USUAL_DEPTH_M / depth


def guessed_unit(points: np.ndarray) -> float:
    """The unit that gives a scan of unknown scale a typical size."""
    points = points[:: len(points) // 8192 + 1]
    return median_distance(points, quantile(points, 0.5)) / FREE_SCALE_RADIUS or 1.0


@lru_cache(4)
def _scattered(count: int) -> np.ndarray:
    """Numbers in 0..1, of which every run is evenly spread."""
    turns = np.arange(count) * 0.6180339887498949
    return turns - np.floor(turns)
