"""Scores that need no truth."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
from scipy.spatial import cKDTree

from pointtta_ros.geometry.sampling import unit
from pointtta_ros.geometry.transforms import transformed

RAYS = 4
MAX_GAP_S = 1.0
BRIEF_FRAMES = 3


def in_free_space(points: np.ndarray, scan: np.ndarray, eye: np.ndarray, tolerance_m: np.ndarray | float) -> np.ndarray:
    """Which points the sensor saw through: a ray passed within the tolerance, and the nearest rays all went on."""
    rays, sights = scan - eye, points - eye
    reach_m, range_m = np.linalg.norm(rays, axis=1), np.linalg.norm(sights, axis=1)
    angles, rows = cKDTree(unit(rays), balanced_tree=False, compact_nodes=False).query(unit(sights), RAYS)
    nearest_return_m = np.append(reach_m, np.inf)[rows].min(axis=1)
    return (angles[:, 0] * range_m < tolerance_m) & (nearest_return_m > range_m + tolerance_m)


class Jitter:
    """How far things stray from steady motion: each place against the line between the one before and the one after."""

    def __init__(self) -> None:
        self._recent: list[tuple[float, Mapping[int, np.ndarray]]] = []

    def add(self, time_s: float, places: Mapping[int, np.ndarray], T_world_cloud: np.ndarray | None) -> float:
        """The median over the things seen in the last three frames, in metres; NaN if there are none."""
        if T_world_cloud is not None:
            places = {key: transformed(T_world_cloud, points) for key, points in places.items()}
        if self._recent and not 0 < time_s - self._recent[-1][0] <= MAX_GAP_S:
            self._recent.clear()
        self._recent = [*self._recent[-2:], (time_s, places)]
        if len(self._recent) < 3:
            return np.nan
        (start_s, before), (middle_s, middle), (end_s, after) = self._recent
        share = (middle_s - start_s) / (end_s - start_s)
        strays = [
            np.linalg.norm(middle[key] - (1 - share) * before[key] - share * after[key], axis=-1).mean()
            for key in middle
            if key in before and key in after
        ]
        return float(np.median(strays)) if strays else np.nan


class Churn:
    """How many tracks do not last."""

    def __init__(self) -> None:
        self._frames, self._count, self._alive = Counter[int](), 0, set[int]()

    def add(self, ids: Collection[int]) -> float:
        """The share of these ids that are new; NaN in the first frame."""
        new = sum(each not in self._frames for each in ids)
        self._count, self._alive = self._count + 1, set(ids)
        self._frames.update(self._alive)
        return new / len(ids) if ids and self._count > 1 else np.nan

    @property
    def share(self) -> float:
        """Of all ids, those that ended early. NaN while the recording is too short to tell."""
        brief = sum(count <= BRIEF_FRAMES and each not in self._alive for each, count in self._frames.items())
        return brief / len(self._frames) if self._frames and self._count > BRIEF_FRAMES else np.nan
