"""A track's earlier scans, and finding where they belong in the present one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise

import numpy as np

from pointtta_ros.completion.objects import INPUT_POINTS
from pointtta_ros.completion.tracking.sightlines import visibility
from pointtta_ros.completion.tracking.upright_icp import aligned, misfit, probe_normals
from pointtta_ros.geometry.nearby import moved
from pointtta_ros.geometry.transforms import inverse
from pointtta_ros.geometry.voxels import thinned

NEW_VIEW_RAD = math.radians(3)
_PROBE_POINTS = 224
_TARGET_POINTS = 1024
_REACH_SHARE = 0.06  # of the object's diagonal, as are the next two
_EMPTY_MARGIN_SHARE, _COVER_MARGIN_SHARE = 0.03, 0.08
_LEAST_COVERED = 0.4  # a sparse sensor has no return at all in many directions
_GOOD_MISFIT, _WORST_MISFIT = 0.33, 0.6
_MOST_CONTRADICTED = 0.06


@dataclass(frozen=True, eq=False)
class TrackView:
    """In the track's own frame."""

    points: np.ndarray
    eye: list[float]


class Presence(Enum):
    SEEN = "found in this scan"
    HIDDEN = "behind something"
    OVERLOOKED = "not found, though there are returns in its place"
    GONE = "seen through, or out of view"


@dataclass(frozen=True)
class FreeSpace:
    """The space that one scan saw to be empty."""

    depths: np.ndarray
    T_sensor_points: np.ndarray

    def contradicts(self, points: np.ndarray, size_m: float) -> np.ndarray:
        return visibility(points, self.T_sensor_points, self.depths, _EMPTY_MARGIN_SHARE * size_m)[0]

    def presence(self, points: np.ndarray, size_m: float) -> Presence:
        """Of an object that was not found, and whose near side would be at these points."""
        through, hidden, met = visibility(points, self.T_sensor_points, self.depths, _COVER_MARGIN_SHARE * size_m)
        if _share(through) > _MOST_CONTRADICTED or _share(hidden | met) < _LEAST_COVERED:
            return Presence.GONE
        return Presence.HIDDEN if _share(hidden) > _share(met) else Presence.OVERLOOKED


def angle_between(eye: list[float], other: list[float]) -> float:
    """How far the eye has moved, as an angle at the object; coming nearer counts too."""
    return math.dist(eye, other) / max(min(math.hypot(*eye), math.hypot(*other)), 1e-9)


def _share(flags: np.ndarray) -> float:
    return np.count_nonzero(flags) / len(flags)


@dataclass
class Memory:
    views: list[TrackView] = field(default_factory=list)  # oldest first

    def add(self, view: TrackView, limit: int) -> None:
        """The newest view is always kept; it takes the place of the one before unless that shows something else."""
        views = self.views
        repeats = len(views) > 1 and angle_between(views[-1].eye, views[-2].eye) < NEW_VIEW_RAD
        if views and (repeats or angle_between(view.eye, views[-1].eye) < NEW_VIEW_RAD / 10):
            views.pop()
        views.append(view)
        while len(views) > limit:
            steps = [angle_between(a.eye, b.eye) for a, b in pairwise(views)]
            redundancy = [before + after for before, after in zip([2 * steps[0], *steps], steps, strict=False)]
            views.pop(int(np.argmin(redundancy)))

    def locate(
        self,
        points: np.ndarray,
        guesses: Iterable[np.ndarray],
        T_level_still: np.ndarray | None,
        size_m: float,
        depths: np.ndarray | None,
        earlier: FreeSpace | None,
    ) -> tuple[np.ndarray, bool]:
        """T_level_track for the new `points`, and whether it is sure enough to fuse them.

        `T_level_still` is where odometry puts an object that has not moved. It holds even if the views barely
        overlap, unless another pose fits clearly better or one scan saw through what the other saw.
        """
        each = _TARGET_POINTS // len(self.views)
        target = np.concatenate([view.points[:each] for view in self.views])
        probes, reach_m = points[:_PROBE_POINTS], _REACH_SHARE * size_m
        normals = probe_normals(points[:_TARGET_POINTS], _PROBE_POINTS, 0.8 * reach_m)

        def misfit_of(T_level_track: np.ndarray) -> float:
            return misfit(probes, normals, inverse(T_level_track), target, reach_m)

        def agrees(T_level_track: np.ndarray) -> bool:
            shares = [0.0]
            if depths is not None:
                shares.append(_share(FreeSpace(depths, T_level_track).contradicts(target[::6].copy(), size_m)))
            if earlier is not None:
                shares.append(_share(earlier.contradicts(moved(inverse(T_level_track), probes), size_m)))
            return max(shares) < _MOST_CONTRADICTED

        still = math.inf if T_level_still is None or not agrees(T_level_still) else misfit_of(T_level_still)
        best, least = np.eye(4), math.inf
        for guess in guesses if still > _GOOD_MISFIT / 2 else ():
            found = inverse(aligned(probes, normals, inverse(guess), target, reach_m))
            if (cost := misfit_of(found)) < least - 0.03:
                best, least = found, cost
            if least < _GOOD_MISFIT:
                break
        if T_level_still is not None and still < math.inf and not least < min(0.7 * still, 0.4):
            return T_level_still, True
        return best, least < _WORST_MISFIT and agrees(best)

    def fused(self, newest: np.ndarray, size_m: float, free_space: FreeSpace | None) -> np.ndarray:
        """The views and the `newest` points as one cloud of even density, less what is now seen to be empty."""
        earlier = np.concatenate([view.points[: 2 * INPUT_POINTS // len(self.views)] for view in self.views])
        if free_space is not None:
            earlier = earlier.compress(~free_space.contradicts(earlier, size_m), axis=0)
        return thinned(np.concatenate([newest[: INPUT_POINTS // 2], earlier]), size_m / 100)
