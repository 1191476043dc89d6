"""Rigid transforms, as 4 x 4 matrices named `T_target_source`."""

import numpy as np

_IDENTITY = np.eye(4)


def rigid(R: np.ndarray, t: np.ndarray | tuple[float, float, float] = (0.0, 0.0, 0.0)) -> np.ndarray:
    T = _IDENTITY.copy()
    T[:3, :3], T[:3, 3] = R, t
    return T


def transformed(T_target_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ T_target_source[:3, :3].T + T_target_source[:3, 3]


def inverse(T_target_source: np.ndarray) -> np.ndarray:
    R_source_target = T_target_source[:3, :3].T
    return rigid(R_source_target, -R_source_target @ T_target_source[:3, 3])


def best_rigid(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The `T_target_source` of least squares between paired points (Kabsch)."""
    before, after = source.mean(0), target.mean(0)
    left, _, right = np.linalg.svd((target - after).T @ (source - before))
    R = left * (1, 1, np.linalg.det(left @ right)) @ right
    return rigid(R, after - R @ before)


def yaw_rotation(yaw_rad: float) -> np.ndarray:
    c, s = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.array([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]])
