"""Which of this frame's objects continues which track, and how the sensor moved if nothing tells."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pointtta_ros.geometry.transforms import rigid, yaw_rotation

_MAX_SIZE_RATIO = 3.0
_VOTES = 96


def match(
    expected: np.ndarray, sizes_m: np.ndarray, gates_m: np.ndarray, centres: np.ndarray, new_sizes_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The rows of the tracks and of the new objects that pair up, and the total merit of the pairs."""
    apart = cdist(expected, centres) / gates_m[:, None]
    unlike = _unlikeness(sizes_m, new_sizes_m)
    cost = np.where((apart < 1) & (unlike < 1), apart + 0.5 * unlike, 2.0)
    tracks, objects = linear_sum_assignment(cost)
    paired = cost[tracks, objects] < 2
    return tracks[paired], objects[paired], float((2 - cost[tracks, objects]).sum())


def common_shift(
    expected: np.ndarray, sizes_m: np.ndarray, centres: np.ndarray, new_sizes_m: np.ndarray, limit_m: float
) -> np.ndarray:
    """The shift that lays most objects on ones of their size; of equals, as in a row of parked cars, the least."""
    apart = cdist(expected, centres)
    tracks, objects = np.nonzero((apart < limit_m) & (_unlikeness(sizes_m, new_sizes_m) < 0.25))
    if not len(tracks):
        return np.zeros(3)
    shifts = centres[objects] - expected[tracks]
    candidates = shifts[np.argsort(apart[tracks, objects], kind="stable")[:: 1 + len(shifts) // (4 * _VOTES)]]
    support = np.exp(-((cdist(candidates, shifts) / (0.15 * np.median(sizes_m))) ** 2)).sum(1)
    return candidates[(support * (1 - 0.3 * np.linalg.norm(candidates, axis=1) / limit_m)).argmax()]


def common_motion(before: np.ndarray, now: np.ndarray, sizes_m: np.ndarray) -> np.ndarray:
    """The level T_now_before that most of the paired centres follow; the others are moving objects."""
    T = rigid(np.eye(3), np.median(now - before, axis=0))
    for _ in range(3 if len(before) >= 4 else 0):
        off = np.linalg.norm(before @ T[:3, :3].T + T[:3, 3] - now, axis=1)
        weights = 1 / (1 + (off / (np.median(off) + 0.02 * np.median(sizes_m))) ** 2) ** 2
        weights /= weights.sum()
        a, b = before - weights @ before, now - weights @ now
        sine, cosine = weights @ (a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]), weights @ (a[:, :2] * b[:, :2]).sum(1)
        R = yaw_rotation(np.arctan2(sine, cosine))
        T = rigid(R, weights @ now - R @ (weights @ before))
    return T


def _unlikeness(sizes_m: np.ndarray, new_sizes_m: np.ndarray) -> np.ndarray:
    return np.abs(np.log(sizes_m[:, None] / new_sizes_m)) / np.log(_MAX_SIZE_RATIO)
